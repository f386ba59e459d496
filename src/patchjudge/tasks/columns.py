"""Turns one row of a SWE-bench-style data set into a task, allowing for the columns of SWE-smith and SWE-bench Pro."""

import ast
import json
import re
import shlex
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from typing import Any

from patchjudge.records.base import Blob
from patchjudge.records.task import Task
from patchjudge.tasks.files import Row, as_id, as_patch, as_text

TEST_COLUMNS = ("image", "eval_script", "log_parser", "eval_type")
ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")
_URL = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")
_MAX_PYTHON_LIST = 8 * 2**20
_HEADER_SWAPS = (
    (r"^diff --git a/(.*) b/(.*)$", r"diff --git a/\2 b/\1"),
    (r"^index (\w+)\.\.(\w+)", r"index \2..\1"),
    (r"^old mode (.*)\nnew mode (.*)$", r"old mode \2\nnew mode \1"),
    (r"^rename from (.*)\nrename to (.*)$", r"rename from \2\nrename to \1"),
)


def task_of(row: Row, folder: Path | None) -> Task:
    """The task in a row. `folder` is where a relative `repo` starts."""
    with row.reading("task"):
        columns = _standardise(row.columns())
        if "model_patch" in columns and "problem_statement" not in columns:
            raise ValueError("this is a prediction, not a task. Give the tasks first and the predictions after them")

        def stripped(name: str) -> str:
            return as_text(columns.get(name), name).strip()

        command = columns.get("test_command")
        command = shlex.join(command) if isinstance(command, list) else command
        task = Task.model_validate(
            {
                "instance_id": as_id(columns["instance_id"]),
                "problem_statement": as_text(columns["problem_statement"], "problem_statement"),
                "repo": locate_repo(stripped("repo"), None if stripped("eval_script") else folder),
                "reference": _patch_column(columns, "patch"),
                "test_patch": _patch_column(columns, "test_patch"),
                "extra_test_patch": extra_tests(columns),
                "fail_to_pass": _test_ids(columns, "FAIL_TO_PASS"),
                "pass_to_pass": _test_ids(columns, "PASS_TO_PASS"),
                "created_at": columns.get("created_at") or None,
                "test_command": as_text(command, "test_command").strip() or None,
                **{name: stripped(name) for name in ("base_commit", "version", "environment_setup_commit")},
                **{name: as_text(columns[name], name) if stripped(name) else None for name in TEST_COLUMNS},
                "audit": _audit_column(columns.get("audit")),
            }
        )
    if task.created_at and not task.created_at.tzinfo:
        return task.replace(created_at=task.created_at.replace(tzinfo=UTC))
    return task


def _audit_column(value: object) -> object:
    """A data set may have a column of its own by this name, which is ignored as any other is."""
    return value if isinstance(value, dict) and "checked" in value else None


def extra_tests(columns: dict[str, Any]) -> Blob | None:
    """The row's extra tests, under our name for the column or UTBoost's."""
    return _patch_column(columns, "extra_test_patch") or _patch_column(columns, "aug_test_patch")


def locate_repo(repo: str, folder: Path | None) -> str:
    """`a/b` is a folder beside the tasks file if there is one, and else a repository on GitHub."""
    if not repo or folder is None or _URL.match(repo):
        return repo
    path = folder / (Path.home() / repo[2:] if repo.startswith("~/") else repo)
    return repo if ON_GITHUB.fullmatch(repo) and not path.is_dir() else str(path.resolve())


def _patch_column(columns: dict[str, Any], name: str) -> Blob | None:
    patch = as_patch(columns.get(name), name)
    if patch and b"\n" not in patch.strip():
        raise ValueError(f"{name} must be the text of a diff, not a file's name or one line: {columns[name]!r:.60}")
    return Blob.of(patch) if patch else None


def _test_ids(columns: dict[str, Any], name: str) -> list[str]:
    tests = columns.get(name.lower()) or []
    if isinstance(tests, str):
        tests = _parse_list(tests.strip())
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise ValueError(f"{name} must be a list of test ids, or such a list as JSON text, not {tests!r:.60}")
    return [test if test.isascii() else as_text(test, name) for test in tests]


def _parse_list(text: str) -> object:
    """As JSON, or as Python prints it."""
    with suppress(ValueError):
        return json.loads(text or "[]")
    if len(text) <= _MAX_PYTHON_LIST:
        with suppress(ValueError, SyntaxError, MemoryError):
            return ast.literal_eval(text)
    return text


def _standardise(columns: dict[str, Any]) -> dict[str, Any]:
    """Rewrite the columns of a data set that uses SWE-bench's names to mean something else."""
    if any("swesmith" in str(columns.get(name)) for name in ("repo", "image_name")) and "test_patch" not in columns:
        return _from_swe_smith(columns)
    if columns.keys() & {"before_repo_set_cmd", "selected_test_files_to_run"}:
        return _from_swe_bench_pro(columns)
    return columns


def _from_swe_smith(columns: dict[str, Any]) -> dict[str, Any]:
    """SWE-smith's `patch` puts the bug in, so the fix is its reverse. The buggy tree is the branch named by the id."""
    return columns | {"patch": _reverse_patch(columns.get("patch") or ""), "base_commit": columns["instance_id"]}


def _from_swe_bench_pro(columns: dict[str, Any]) -> dict[str, Any]:
    """SWE-bench Pro gives the agent three texts, and some of them are quoted as JSON a second time."""
    parts = [_unquoted(columns["problem_statement"])]
    for name in ("requirements", "interface"):
        if text := _unquoted(columns.get(name)):
            parts.append(f"## {name.capitalize()}\n\n{text}")
    return columns | {"problem_statement": "\n\n".join(parts)}


def _unquoted(text: str | None) -> str:
    if text and text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text, strict=False))
    return text or ""


def _reverse_patch(patch: str) -> str:
    files = (re.split(r"(?m)^(?=@@ )", file) for file in re.split(r"(?m)^(?=diff --git )", patch))
    return "".join(_reverse_header(header) + "".join(map(_reverse_hunk, hunks)) for header, *hunks in files)


def _reverse_header(header: str) -> str:
    if len(header) > 2**14:
        raise ValueError("its patch is binary or not a diff, so it cannot be reversed into a fix")
    for pattern, swapped in _HEADER_SWAPS:
        header = re.sub(pattern, swapped, header, flags=re.MULTILINE)
    header = re.sub(
        r"(?m)^(new|deleted)(?= file)", lambda stripped: "deleted" if stripped[0] == "new" else "new", header
    )

    def swap(names: re.Match[str]) -> str:
        return f"--- {re.sub('^b/', 'a/', names[2])}\n+++ {re.sub('^a/', 'b/', names[1])}"

    return re.sub(r"(?m)^--- (.*)\n\+\+\+ (.*)", swap, header)


def _reverse_hunk(hunk: str) -> str:
    def swap(change: re.Match[str]) -> str:
        return re.sub(r"(?m)^\+", "-", change[2]) + re.sub(r"(?m)^-", "+", change[1])

    hunk = re.sub(r"^@@ -(\S+) \+(\S+)", r"@@ -\2 +\1", hunk.removesuffix("\n") + "\n")
    return re.sub(r"(?m)^(?=[-+])((?:-.*\n(?:\\.*\n)?)*+)((?:\+.*\n(?:\\.*\n)?)*+)", swap, hunk)

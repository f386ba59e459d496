"""One row of any SWE-bench-style data set, as a task."""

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
from patchjudge.tasks import dialects
from patchjudge.tasks.files import Row, as_id, as_patch, as_text

TEST_COLUMNS = ("image", "eval_script", "log_parser", "eval_type")
ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")

_URL = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")
_MAX_PYTHON_LIST = 8 * 2**20


def task_of(row: Row, folder: Path | None) -> Task:
    """`folder` is where a relative `repo` starts."""
    with row.reading("task"):
        columns = dialects.standardise(row.columns())
        if "model_patch" in columns and "problem_statement" not in columns:
            raise ValueError("this is a prediction, not a task. Give the tasks first and the predictions after them")

        def word(name: str) -> str:
            return as_text(columns.get(name), name).strip()

        command = columns.get("test_command")
        command = shlex.join(command) if isinstance(command, list) else command
        task = Task.model_validate(
            {
                "instance_id": as_id(columns["instance_id"]),
                "problem_statement": as_text(columns["problem_statement"], "problem_statement"),
                "repo": _locate(word("repo"), None if word("eval_script") else folder),
                "reference": _blob(columns, "patch"),
                "test_patch": _blob(columns, "test_patch"),
                "extra_test_patch": extra_tests(columns),
                "fail_to_pass": _tests(columns, "FAIL_TO_PASS"),
                "pass_to_pass": _tests(columns, "PASS_TO_PASS"),
                "created_at": columns.get("created_at") or None,
                "test_command": as_text(command, "test_command").strip() or None,
                **{name: word(name) for name in ("base_commit", "version", "environment_setup_commit")},
                **{name: as_text(columns[name], name) if word(name) else None for name in TEST_COLUMNS},
            }
        )
    if task.created_at and not task.created_at.tzinfo:
        return task.replace(created_at=task.created_at.replace(tzinfo=UTC))
    return task


def extra_tests(columns: dict[str, Any]) -> Blob | None:
    """The second name is UTBoost's."""
    return _blob(columns, "extra_test_patch") or _blob(columns, "aug_test_patch")


def _locate(repo: str, folder: Path | None) -> str:
    """`a/b` is a folder beside the tasks file if there is one, and else a repository on GitHub."""
    if not repo or folder is None or _URL.match(repo):
        return repo
    path = folder / (Path.home() / repo[2:] if repo.startswith("~/") else repo)
    return repo if ON_GITHUB.fullmatch(repo) and not path.is_dir() else str(path.resolve())


def _blob(columns: dict[str, Any], name: str) -> Blob | None:
    patch = as_patch(columns.get(name), name)
    if patch and b"\n" not in patch.strip():
        raise ValueError(f"{name} must be the text of a diff, not a file's name or one line: {columns[name]!r:.60}")
    return Blob.of(patch) if patch else None


def _tests(columns: dict[str, Any], name: str) -> list[str]:
    tests = columns.get(name.lower()) or []
    if isinstance(tests, str):
        tests = _written_list(tests.strip())
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise ValueError(f"{name} must be a list of test ids, or such a list as JSON text, not {tests!r:.60}")
    return [test if test.isascii() else as_text(test, name) for test in tests]


def _written_list(text: str) -> object:
    """As JSON, or as Python prints it."""
    with suppress(ValueError):
        return json.loads(text or "[]")
    if len(text) <= _MAX_PYTHON_LIST:
        with suppress(ValueError, SyntaxError, MemoryError):
            return ast.literal_eval(text)
    return text

"""Turns one row of a SWE-bench-style data set into a task."""

import re
import shlex
from datetime import UTC
from pathlib import Path
from typing import Any

from patchjudge.records.base import Blob
from patchjudge.records.task import Task
from patchjudge.tasks.files import Row, as_id, as_patch, as_text
from patchjudge.tasks.sets import adapt
from patchjudge.tasks.sets.common import test_ids

TEST_COLUMNS = ("image", "eval_script", "log_parser", "eval_type")
ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")
_URL = re.compile(r"\w[\w+.-]*://|[\w.-]+@[\w.-]+:")


def task_of(row: Row, folder: Path | None) -> Task:
    """The task in a row. `folder` is where a relative `repo` starts."""
    with row.reading("task"):
        columns, harness = adapt(row.columns())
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
                "repo": locate_repo(stripped("repo"), None if harness or stripped("eval_script") else folder),
                "reference": _patch_column(columns, "patch"),
                "test_patch": _patch_column(columns, "test_patch"),
                "extra_test_patch": extra_tests(columns),
                "fail_to_pass": test_ids(columns, "FAIL_TO_PASS"),
                "pass_to_pass": test_ids(columns, "PASS_TO_PASS"),
                "created_at": columns.get("created_at") or None,
                "test_command": as_text(command, "test_command").strip() or None,
                "harness": harness,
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

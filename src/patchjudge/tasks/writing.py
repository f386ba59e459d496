"""Writing tasks as the JSON Lines that `load_tasks` reads."""

import json
from collections.abc import Iterable
from typing import Any

from patchjudge.records.base import Blob
from patchjudge.records.harness import Harness
from patchjudge.records.task import Task
from patchjudge.tasks.columns import TEST_COLUMNS
from patchjudge.tasks.sets import HARNESS_COLUMN


def row_of(task: Task) -> dict[str, Any]:
    """The row that gives this task, without its empty columns."""
    optional = {
        "repo": task.repo,
        "base_commit": task.base_commit,
        "created_at": task.created_at and task.created_at.isoformat(),
        "version": task.version,
        "environment_setup_commit": task.environment_setup_commit,
        "test_command": task.test_command,
        **{name: getattr(task, name) for name in TEST_COLUMNS},
        "patch": _text(task.reference),
        "test_patch": _text(task.test_patch),
        "extra_test_patch": _text(task.extra_test_patch),
        "FAIL_TO_PASS": list(task.fail_to_pass),
        "PASS_TO_PASS": list(task.pass_to_pass),
        HARNESS_COLUMN: task.harness and _harness(task.harness),
        "audit": task.audit and task.audit.model_dump(mode="json"),
    }
    required = {"instance_id": task.instance_id, "problem_statement": task.problem_statement}
    return required | {name: value for name, value in optional.items() if value}


def dump(rows: Iterable[dict[str, Any]]) -> bytes:
    """In ASCII, so that a patch's bytes survive whatever their encoding."""
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _harness(harness: Harness) -> dict[str, Any]:
    return {name: _text(value) if isinstance(value, Blob) else value for name, value in harness}


def _text(patch: Blob | None) -> str | None:
    return patch.read().decode(errors="surrogateescape") if patch else None

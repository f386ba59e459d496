"""Stronger tests for tasks, from a file of their own."""

from collections.abc import Iterable
from pathlib import Path

from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.tasks.columns import extra_tests
from patchjudge.tasks.files import as_id, read_rows


def with_extra_tests(tasks: Iterable[Task], path: str | Path) -> list[Task]:
    """Rows for other tasks are ignored, as long as one row is for these."""
    path = Path(path)
    if path.suffix in (".diff", ".patch"):
        raise InputError(f"{path} is a bare patch, which names no task. Give rows of instance_id and extra_test_patch.")
    patches: dict[str, Blob] = {}
    for row in read_rows(path, by_id="extra_test_patch"):
        with row.reading("row of extra tests"):
            columns = row.columns()
            instance_id, patch = as_id(columns["instance_id"]), extra_tests(columns)
        if patch is None:
            raise row.error("expected a diff that adds tests, as `extra_test_patch` or `aug_test_patch`")
        if patches.setdefault(instance_id, patch) != patch:
            raise row.error(f"{instance_id} already has other extra tests; join them into one diff")
    tasks = list(tasks)
    if not any(task.instance_id in patches for task in tasks):
        raise InputError(f"{path} has extra tests for none of these tasks.")
    return [task.replace(extra_test_patch=patches.get(task.instance_id, task.extra_test_patch)) for task in tasks]

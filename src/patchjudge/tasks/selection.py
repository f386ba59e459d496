"""Choosing some of the tasks."""

import re
from collections.abc import Collection, Sequence

from patchjudge.records.errors import InputError
from patchjudge.records.task import Task


def choose(
    tasks: Sequence[Task], ids: Collection[str] | None = None, pattern: str | None = None, span: str | None = None
) -> list[Task]:
    """Keep the tasks among `ids`, then those that match `pattern`, then the slice `span`, such as "0:50"."""
    chosen = list(tasks)
    if ids:
        if unknown := sorted(set(ids) - {task.instance_id for task in tasks}):
            raise InputError(f"No task has the id {', '.join(unknown)}.")
        chosen = [task for task in chosen if task.instance_id in ids]
    if pattern:
        try:
            chosen = [task for task in chosen if re.search(pattern, task.instance_id)]
        except re.error as error:
            raise InputError(f"The filter {pattern!r} is not a regular expression: {error}.") from None
    if span:
        bounds = re.fullmatch(r"(-?\d+)?:(-?\d+)?(?::(-?[1-9]\d*)?)?", span)
        if not bounds:
            raise InputError(f"The slice {span!r} is not of the form START:STOP or START:STOP:STEP.")
        chosen = chosen[slice(*(int(bound) if bound else None for bound in bounds.groups()))]
    if not chosen:
        raise InputError(f"None of the {len(tasks)} tasks is left after the filter and the slice.")
    return chosen

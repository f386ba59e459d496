"""The environments worth trying for a task, most likely first."""

import re
from datetime import date, timedelta
from fnmatch import fnmatchcase
from pathlib import Path

from patchjudge.records.base import Record
from patchjudge.records.errors import TaskError
from patchjudge.records.settings import EnvironmentOverride, EnvironmentSettings
from patchjudge.records.task import Task

# A benchmark's lists of expected tests were often made years after the task, with the packages of that later day.
_LATER = (timedelta(0), timedelta(365), timedelta(3 * 365))
_OWN_INTERPRETER = re.compile(r"(^|[\s;&|(\"'])/\S*/(python[\d.]*|py\.?test|tox)\b")
# From version 8, pytest tells apart two cases of one name, such as `1`, as `1_0` and `1_1`.
_NUMBERED_ID = re.compile(r"\d_\d+\]$")
# From Python 3.11, unittest names a test as `method (module.Class.method)`.
_ID_WITH_METHOD = re.compile(r"(\w+) \([\w.]+\.\1\)")


class EnvironmentCandidate(Record):
    """One way to build an environment: the date of its packages, and the user's overrides.

    Its fields are part of the cache key of a prepared tree.
    """

    day: date | None
    """None for this machine's own tools and packages."""
    override: EnvironmentOverride


def candidates(task: Task, settings: EnvironmentSettings, committed: date) -> list[EnvironmentCandidate]:
    """The candidates, most likely first. `committed` is the date of the base commit."""
    override, today = override_for(task, settings), date.today()
    days: list[date | None]
    if override.python == "host" or (not override.python and _OWN_INTERPRETER.search(task.test_command or "")):
        if override.install:
            raise TaskError(
                f"{task.instance_id}: the `install` setting cannot be used with this machine's own Python, which "
                '`python = "host"` or a path in the test command asks for. Move its command to `setup`'
            )
        days = [None]
    elif override.as_of:
        days = [override.as_of]
    elif task.created_at:
        # A pull request that stayed open is based on a commit later than itself.
        days = [min(max(task.created_at.date(), committed) + later, today) for later in _LATER]
    else:
        days = [min(committed, today), today] if task.harness else [today, min(committed, today)]
    if not (task.eval_script or override.python or override.packages or override.install or override.as_of):
        days.append(None)
    found = [EnvironmentCandidate(day=day, override=override) for day in dict.fromkeys(days)]
    if days[0] and not override.packages and any(map(_NUMBERED_ID.search, task.fail_to_pass + task.pass_to_pass)):
        found.insert(1, EnvironmentCandidate(day=days[0], override=override.replace(packages=("pytest>=8",))))
    if days[0] and not override.python and any(map(_ID_WITH_METHOD.fullmatch, task.fail_to_pass + task.pass_to_pass)):
        found.insert(1, EnvironmentCandidate(day=days[0], override=override.replace(python="3.11")))
    if days[0] and task.harness and not override.python and (task.harness.python or task.harness.packages):
        packages = override.packages or task.harness.packages
        as_published = override.replace(python=task.harness.python, packages=packages)
        found.insert(0, EnvironmentCandidate(day=days[0], override=as_published))
    return found


def override_for(task: Task, settings: EnvironmentSettings) -> EnvironmentOverride:
    """The `[environments]` tables that match the task, merged with the later over the earlier."""
    merged = EnvironmentOverride()
    for pattern, override in settings.environments.items():
        if any(fnmatchcase(name, pattern) for name in (task.repo, Path(task.repo).name, task.instance_id)):
            merged = merged.replace(**override.model_dump(exclude_defaults=True))
    if missing := [str(path) for path in merged.mounts if not path.expanduser().exists()]:
        raise TaskError(f"{task.instance_id}: the `mounts` setting names {', '.join(missing)}, which does not exist")
    return merged

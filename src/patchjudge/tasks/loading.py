"""Tasks from wherever the user keeps them."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.tasks import hub
from patchjudge.tasks.columns import ON_GITHUB, TEST_COLUMNS, task_of
from patchjudge.tasks.files import Row, read_rows
from patchjudge.tasks.folders import DATA_SUFFIXES, read_folder

log = logging.getLogger("patchjudge")
_DATA_SET = re.compile(rf"{ON_GITHUB.pattern}(?:@.+)?")
_OFFICIAL_ID = re.compile(r"[\w.-]+__[\w.-]+-\d+")
_CURRENT = (("verified", "test"), ("lite", "test"), ("multilingual", "test"), ("full", "test"), ("full", "dev"))


def load_tasks(source: str | Path, *, split: str = "test") -> list[Task]:
    """From a file, a folder, an alias or a Hugging Face data set."""
    path, name = Path(source), str(source)
    alias = hub.ALIASES.get(name.lower()) if isinstance(source, str) else None
    if path.is_dir() and not alias:
        return _tasks(read_folder(path, split, name), name, path)
    if path.exists() and not path.is_dir():
        return _tasks(read_rows(path, by_id="problem_statement"), name, path.parent)
    if alias or (isinstance(source, str) and _DATA_SET.fullmatch(name) and path.suffix not in DATA_SUFFIXES):
        return _tasks(read_folder(hub.download(alias or name, split), split, name), name, None)
    raise InputError(
        f"{name} does not exist. Tasks are a parquet, JSON or JSONL file, a task folder, "
        f"a Hugging Face data set as owner/name, or one of {', '.join(hub.ALIASES)}."
    )


def complete(tasks: Iterable[Task]) -> list[Task]:
    """Make every task testable, taking what classic rows lack from the current SWE-bench data sets."""
    tasks = list(tasks)
    lacking = {task.instance_id: task for task in tasks if not _is_complete(task)}
    if own := [task for task in lacking.values() if not _may_be_official(task)]:
        raise _untestable(own, "Give each a `test_command`, such as `python -m pytest tests`")
    filled = {task.instance_id: task for task in _fill(lacking)}
    return [filled.get(task.instance_id, task) for task in tasks]


def _fill(lacking: dict[str, Task]) -> Iterator[Task]:
    for alias, split in _CURRENT:
        if not lacking:
            return
        try:
            current = load_tasks(hub.ALIASES[alias], split=split)
        except InputError as error:
            advice = f"The rows lack {', '.join(TEST_COLUMNS)}, and {error} As TASKS, it has those columns"
            raise _untestable(list(lacking.values()), advice) from None
        for official in current:
            task = lacking.get(official.instance_id)
            if task and _is_complete(official) and task.base_commit == official.base_commit:
                del lacking[task.instance_id]
                yield task.replace(**{name: getattr(task, name) or getattr(official, name) for name in TEST_COLUMNS})
    if lacking:
        advice = f"No SWE-bench data set has them. Give each a `test_command`, or all of {', '.join(TEST_COLUMNS)}"
        raise _untestable(list(lacking.values()), advice)


def _is_complete(task: Task) -> bool:
    return bool(task.test_command or (task.eval_script and task.log_parser and task.eval_type))


def _may_be_official(task: Task) -> bool:
    return bool(_OFFICIAL_ID.fullmatch(task.instance_id[:200]) and task.base_commit)


def _untestable(tasks: Sequence[Task], advice: str) -> InputError:
    which = tasks[0].instance_id + (f" and {len(tasks) - 1} more" if len(tasks) > 1 else "")
    return InputError(f"{which} cannot be tested. {advice}. To score without testing, add --no-tests.")


def _tasks(rows: Iterable[Row], name: str, folder: Path | None) -> list[Task]:
    found: dict[str, tuple[Task, str]] = {}
    for row in rows:
        task = task_of(row, folder)
        first, origin = found.setdefault(task.instance_id, (task, row.origin))
        if first is not task and first != task:
            raise row.error(f"{task.instance_id} is also the id of a different task, at {origin}")
    if not found:
        raise InputError(f"{name} holds no tasks.")
    # Some published data sets have such rows, so they are not refused.
    if blank := [origin for task, origin in found.values() if not task.problem_statement.strip()]:
        log.warning(
            "%s: problem_statement is empty (in %s of the tasks). Agents and judges get no issue there, so fill it in.",
            *(blank[0], f"{len(blank):,}"),
        )
    return [task for task, _ in found.values()]

"""Loads tasks from a file, SWE-bench's or Harbor's task folders, a data set's folder or Hugging Face."""

import glob
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.records.text import one_line
from patchjudge.tasks import harbor
from patchjudge.tasks.columns import ON_GITHUB, TEST_COLUMNS, task_of
from patchjudge.tasks.files import Row, decode, read_bytes, read_documents, read_rows
from patchjudge.tasks.sets import SETS
from patchjudge.tasks.sets.common import DataSet

log = logging.getLogger("patchjudge")
_DATA_SET = re.compile(rf"{ON_GITHUB.pattern}(?:@.+)?")
_OFFICIAL_ID = re.compile(r"[\w.-]+__[\w.-]+-\d+")
_OFFICIAL_SPLITS = (("verified", "test"), ("lite", "test"), ("multilingual", "test"), ("full", "test"), ("full", "dev"))
_DATA_SUFFIXES = (".parquet", ".jsonl", ".json")
_TASK_FILE = "task.yaml"
_TEXTS = {"problem_statement": "problem_statement.md", "eval_script": "eval.sh"}
_PATCHES = {"patch": "gold.patch", "test_patch": "test.patch"}
ALIASES = {
    "verified": DataSet("SWE-bench/SWE-bench_Verified"),
    "lite": DataSet("SWE-bench/SWE-bench_Lite"),
    "multilingual": DataSet("SWE-bench/SWE-bench_Multilingual"),
    "full": DataSet("SWE-bench/SWE-bench"),
    **{alias: data_set for each in SETS for alias, data_set in each.ALIASES.items()},
}


def load_tasks(source: str | Path, *, split: str = "test") -> list[Task]:
    """From a file, a folder, an alias or a Hugging Face data set. A known set with no `test` split gives its own."""
    path, name = Path(source), str(source)
    alias = ALIASES.get(name.lower()) if isinstance(source, str) else None
    if path.is_dir() and not alias:
        return _tasks_of(_read_folder(path, split, name), name, path)
    if path.exists() and not path.is_dir():
        return _tasks_of(read_rows(path, by_id="problem_statement"), name, path.parent)
    if alias or (isinstance(source, str) and _DATA_SET.fullmatch(name) and path.suffix not in _DATA_SUFFIXES):
        data_set = alias or next((each for each in ALIASES.values() if each.name == name), DataSet(name))
        splits = data_set.splits if split == "test" else (split,)
        rows = (row for each in splits for row in _read_folder(_download(data_set.name, each), each, name))
        return _tasks_of(rows, name, None)
    raise InputError(
        f"{name} does not exist. Tasks are a parquet, JSON or JSONL file, a task folder, "
        f"a Hugging Face data set as owner/name, or one of {', '.join(ALIASES)}."
    )


def complete(tasks: Iterable[Task]) -> list[Task]:
    """Make every task testable, taking what classic rows lack from the current SWE-bench data sets.

    A few rows that a published set left incomplete do not stop the rest. They end as broken tasks.
    """
    tasks = list(tasks)
    if tasks and all(task.why_untestable for task in tasks):
        more = f" Nor can the other {len(tasks) - 1:,}." if len(tasks) > 1 else ""
        raise InputError(f"{tasks[0].why_untestable}{more} To score without testing, add --no-tests.")
    lacking = {task.instance_id: task for task in tasks if not _is_complete(task)}
    if own := [task for task in lacking.values() if not _may_be_official(task)]:
        raise _untestable(own, "Give each a `test_command`, such as `python -m pytest tests`")
    filled = {task.instance_id: task for task in _fill_from_official(lacking)}
    return [filled.get(task.instance_id, task) for task in tasks]


def _fill_from_official(lacking: dict[str, Task]) -> Iterator[Task]:
    for alias, split in _OFFICIAL_SPLITS:
        if not lacking:
            return
        try:
            current = load_tasks(ALIASES[alias].name, split=split)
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
    by_its_set = task.harness and (task.harness.missing or task.harness.script)
    return bool(task.test_command or by_its_set or (task.eval_script and task.log_parser and task.eval_type))


def _may_be_official(task: Task) -> bool:
    return bool(_OFFICIAL_ID.fullmatch(task.instance_id[:200]) and task.base_commit)


def _untestable(tasks: Sequence[Task], advice: str) -> InputError:
    which = tasks[0].instance_id + (f" and {len(tasks) - 1} more" if len(tasks) > 1 else "")
    return InputError(f"{which} cannot be tested. {advice}. To score without testing, add --no-tests.")


def _tasks_of(rows: Iterable[Row], name: str, folder: Path | None) -> list[Task]:
    found: dict[str, tuple[Task, str]] = {}
    for row in rows:
        task = row.value if isinstance(row.value, Task) else task_of(row, folder)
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


def _read_folder(folder: Path, split: str, name: str) -> Iterator[Row]:
    if (folder / _TASK_FILE).is_file():
        yield _task_row(folder)
    elif files := sorted(folder.glob(f"tasks/*/{_TASK_FILE}")) or sorted(folder.glob(f"*/{_TASK_FILE}")):
        rows = [_task_row(file.parent) for file in files]
        if not (chosen := [row for row in rows if row.value.get("split", split) == split]):
            splits = ", ".join(sorted({str(row.value["split"]) for row in rows}))
            raise InputError(f"{name} has no task in the split {split!r}. Choose one of {splits} with --split.")
        yield from chosen
    elif in_harbors_form := harbor.task_folders(folder):
        yield from (Row(harbor.read_task(each), str(each)) for each in in_harbors_form)
    else:
        for file in _split_files(folder, split, name):
            yield from read_rows(file, by_id="problem_statement")


def _task_row(folder: Path) -> Row:
    columns: dict[str, Any] = {"instance_id": folder.resolve().name} | _yaml(folder / _TASK_FILE)
    for column, name in (_TEXTS | _PATCHES).items():
        if (file := folder / name).is_file():
            columns[column] = read_bytes(file) if column in _PATCHES else decode(read_bytes(file), file)
    if (folder / "tests.json").is_file():
        for document in read_documents(folder / "tests.json"):
            columns |= document.columns()
    return Row(columns, str(folder))


def _yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # Every value stays text, so that version 1.10 is not the number 1.1.
        content = yaml.load(decode(read_bytes(path), path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `name: value` lines.")
    return {name: value for name, value in content.items() if value not in ("null", "~") and _is_flat(value)}


def _is_flat(value: object) -> bool:
    """No column that is read is nested, and YAML's aliases can make a nested value of any size."""
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _split_files(folder: Path, split: str, name: str) -> list[Path]:
    """The split's name is a word in the path: `test.jsonl`, `data/test-00000-of-00001.parquet`, `test/0.parquet`."""
    word = re.compile(rf"(?:^|[-_./]){re.escape(split)}[-_./]")
    for suffix in _DATA_SUFFIXES:
        for pattern in ("data/*", "*", "*/*", "*/*/*"):
            found = sorted(folder.glob(pattern + suffix))
            if files := [file for file in found if word.search(file.relative_to(folder).as_posix())]:
                if len({file.parent for file in files}) > 1:
                    raise InputError(f"{name} has several subsets. Give the folder of one, such as {files[0].parent}.")
                return files
    raise InputError(
        f"{name} has no {_TASK_FILE} or {harbor.CONFIG}, and no parquet or JSON file of the split {split!r}. "
        "Choose another split with --split, or give the tasks file itself."
    )


def _download(name: str, split: str) -> Path:
    """The folder that holds the split's files. `name` may end in `@revision`. A cached copy serves when offline."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

    repo, _, revision = name.partition("@")
    patterns = [f"*{glob.escape(split)}*{suffix}" for suffix in _DATA_SUFFIXES]
    try:
        return Path(snapshot_download(repo, repo_type="dataset", revision=revision or None, allow_patterns=patterns))
    except (GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError):
        problem = (
            "is neither a file here nor a data set that you may read on Hugging Face (a private one needs HF_TOKEN)"
        )
    except Exception as error:  # The hub raises its HTTP library's errors as well as its own.
        cause = one_line(str(error.__cause__ or error))[:200]
        problem = f"is not here, and Hugging Face did not serve it ({cause}). Download its parquet file and give that"
    raise InputError(f"{name} {problem}.")

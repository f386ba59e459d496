"""The file that `--extra-tests` reads and `strengthen` writes: for each task, a diff or whole files of tests."""

import json
import logging
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError
from patchjudge.records.strengthening import Strengthened
from patchjudge.records.task import Task
from patchjudge.tasks.columns import extra_tests
from patchjudge.tasks.files import Row, as_id, as_text, decode, read_bytes, read_rows

log = logging.getLogger("patchjudge")
_PATH = re.compile(r"(?!\.\.?/)[\w.@+-]+(/(?!\.\.?/)[\w.@+ -]+)*")
_NOT_IN_A_LITERAL = re.compile(r"'''|[\x00-\x08\x0b-\x1f\x7f]")


def with_extra_tests(tasks: Iterable[Task], path: str | Path) -> list[Task]:
    """Add the stronger tests in a file to these tasks. Rows for other tasks are ignored, if one row is for these."""
    path = Path(path)
    if path.suffix in (".diff", ".patch"):
        raise InputError(f"{path} is a bare patch, which names no task. Give rows of instance_id and extra_test_patch.")
    patches: dict[str, Blob | None] = {}
    unfinished = set()
    for row in _toml_rows(path) if _is_toml(path) else read_rows(path, by_id="extra_test_patch"):
        with row.reading("row of extra tests"):
            columns = row.columns()
            instance_id, patch = as_id(columns["instance_id"]), _patch_of(columns)
        if patches.setdefault(instance_id, patch) != patch:
            raise row.error(f"{instance_id} already has other extra tests; join them into one row")
        if patch is None or columns.get("finished") is False:
            unfinished.add(instance_id)
    tasks = list(tasks)
    if not any(patches.get(task.instance_id) for task in tasks):
        raise InputError(f"{path} has extra tests for none of these tasks.")
    if lacking := [task.instance_id for task in tasks if task.instance_id in unfinished]:
        log.warning("%s lacks some or all of the tests for %s. Their rows say why.", path, ", ".join(lacking))
    return [task.replace(extra_test_patch=patches.get(task.instance_id) or task.extra_test_patch) for task in tasks]


def dump(rows: Iterable[Strengthened], path: Path) -> bytes:
    """As TOML, in which the tests stand as plain Python, if the path ends so. Otherwise as JSON Lines."""
    plain = (row.model_dump(mode="json", exclude_none=_is_toml(path)) for row in rows)
    if _is_toml(path):
        return "\n".join(map(_as_toml, plain)).encode()
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in plain).encode()


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _patch_of(columns: dict[str, Any]) -> Blob | None:
    """None for a row that says that it has no files."""
    patch, files = extra_tests(columns), columns.get("files")
    if patch and files:
        raise ValueError("give the tests either as a diff or as `files`, not as both")
    if not (patch or isinstance(files, dict)):
        raise ValueError(
            "expected a diff that adds tests, as `extra_test_patch`, or `files` with the text of each path"
        )
    return Blob.of("".join(_new_file(path, text) for path, text in files.items())) if files else patch


def _new_file(path: str, text: object) -> str:
    if not _PATH.fullmatch(path):
        raise ValueError(f"{path!r:.80} must be a plain path from the top of the repository")
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"the file {path} must be the text of its tests; to have none, take it out")
    lines = as_text(text, path).removesuffix("\n").split("\n")
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def _toml_rows(path: Path) -> Iterator[Row]:
    try:
        rows = tomllib.loads(decode(read_bytes(path), path)).get("task")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    if not isinstance(rows, list):
        raise InputError(f"{path} needs a [[task]] table for each task, with its instance_id and its files.")
    return (Row(row, f"{path}, task {number}") for number, row in enumerate(rows, 1))


def _as_toml(row: dict[str, Any]) -> str:
    files, tests, usage = row.pop("files"), row.pop("tests"), row.pop("usage")
    tables = [("[[task]]", row), ("[task.usage]", usage), ("[task.files]", files)]
    tables += [("[[task.tests]]", test) for test in tests]
    return "\n".join(
        f"{heading}\n"
        + "".join(f"{key if key.isidentifier() else _value(key)} = {_value(table[key])}\n" for key in table)
        for heading, table in tables
    )


def _value(value: object) -> str:
    if isinstance(value, str) and value.endswith("\n") and not _NOT_IN_A_LITERAL.search(value):
        return f"'''\n{value}'''"
    # What JSON writes here is TOML too, once the one control character that it leaves alone is spelled out.
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, str) and value.endswith("\n"):
        return '"""\n' + re.sub(r"\\.", lambda escape: escape[0].replace("\\n", "\n"), text[1:-1]) + '"""'
    return text

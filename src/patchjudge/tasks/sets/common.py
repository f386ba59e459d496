"""What the adapters of published sets share."""

import ast
import json
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from patchjudge.tasks.files import as_text

Columns = dict[str, Any]
"""A row, by lower-case column name."""

CONDA = "source /opt/miniconda3/bin/activate\nconda activate testbed"
_MAX_PYTHON_LITERAL = 8 * 2**20
_PYTEST_FILE = re.compile(r"(\w[^\s:]*\.(?:py|rst|md|txt|ya?ml))::")
_GO_TEST = re.compile(r"(?:Test|Example|Fuzz)\w*(?=/|$)")


class DataSet(NamedTuple):
    """A data set on Hugging Face."""

    name: str
    splits: tuple[str, ...] = ("test",)
    """Those that are read unless another is asked for."""


class Testing(NamedTuple):
    """How a row is tested."""

    image: str
    command: str | None
    """None if it runs only in the image."""
    harness: dict[str, Any]
    """Fields of its `Harness`."""


class Missing(Exception):
    """What a row lacks for testing, as a clause."""


def required(columns: Columns, *names: str) -> Any:
    """The first of these columns that has a value."""
    if value := next(filter(None, map(columns.get, names)), None):
        return value
    raise Missing(f"it has no `{names[0]}` column")


def decoded(value: Any) -> Any:
    """A list or a dict that a data set has saved as text: as JSON, or as Python prints it."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return json.loads(value.strip() or "[]")
    if len(value) <= _MAX_PYTHON_LITERAL:
        with suppress(ValueError, SyntaxError, MemoryError):
            return ast.literal_eval(value.strip())
    return value


def test_ids(columns: Columns, name: str) -> list[str]:
    tests = decoded(columns.get(name.lower()) or [])
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise ValueError(f"{name} must be a list of test ids, or such a list as JSON text, not {tests!r:.60}")
    return [test if test.isascii() else as_text(test, name) for test in tests]


def listed(columns: Columns) -> list[str]:
    return test_ids(columns, "FAIL_TO_PASS") + test_ids(columns, "PASS_TO_PASS")


def lines(commands: str | Iterable[str] | None) -> str:
    """One command or a list of them, as a script."""
    return "\n".join(filter(None, [commands] if isinstance(commands, str) else commands or ())).strip()


def pytest_arguments(tests: list[str]) -> str:
    """Those that run the files of these tests, in pytest's own order. Empty if they are not pytest's."""
    files = sorted({found[1] for test in tests if (found := _PYTEST_FILE.match(test))})
    # One of mypy's files holds thousands of cases.
    if files and all(file.startswith(("mypy/test/", "mypyc/test/")) for file in files):
        names = dict.fromkeys(re.findall(r"(?m)::([\w-]+)[^:\n]*$", "\n".join(tests)))
        return shlex.join([*files, "-k", " or ".join(names)])
    return shlex.join(files)


def command_for_ids(tests: list[str]) -> str | None:
    """A command that runs these tests, if their ids show that they are pytest's or Go's."""
    if arguments := pytest_arguments(tests):
        return f"python -m pytest {arguments}"
    functions = [found[0] for test in tests if (found := _GO_TEST.match(test))]
    if tests and len(functions) == len(tests):
        return f"go test -v -run '^({'|'.join(dict.fromkeys(functions))})$' ./..."
    return None

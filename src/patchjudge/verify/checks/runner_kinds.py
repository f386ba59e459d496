"""The test runners whose command can be given other tests: how to know each, and how it names a file or a test."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple


class RunnerKind(NamedTuple):
    program: str
    """A pattern for the command, up to where its arguments start."""
    file: Callable[[str], str]
    """The argument that runs a file."""
    test: Callable[[str, str], list[str]]
    """The arguments that run one test of a file, which is named as `Class.method`."""
    paths: Callable[[str], list[str]]
    """The files or folders that an argument may stand for."""


def _module(file: str) -> str:
    return file.removesuffix(".py").replace("/", ".")


def _label(file: str) -> str:
    return _module(file.removeprefix("tests/"))


def _paths_of_name(name: str, *top: str) -> list[str]:
    """A dotted name may end in a class and a method."""
    parts = [*top, *name.split(".")]
    places = (str(PurePosixPath(*parts[: len(parts) - cut])) for cut in range(min(3, len(parts) - len(top))))
    return [name, *(each for place in places for each in (place, f"{place}.py"))]


PYTEST = RunnerKind(
    program=r"\btox\b[^;&|\n]*? --|\bpy\.?test",
    file=str,
    test=lambda file, test: ["::".join([file, *test.split(".")])],
    paths=lambda word: [word.partition("::")[0]],
)
UNITTEST = RunnerKind(
    program=r"-m unittest(?= (?!discover)|$)",
    file=_module,
    test=lambda file, test: [f"{_module(file)}.{test}"],
    paths=_paths_of_name,
)
DJANGO = RunnerKind(
    program=r"runtests\.py",
    file=_label,
    test=lambda file, test: [f"{_label(file)}.{test}"],
    paths=lambda word: _paths_of_name(word, "tests"),
)
SYMPY = RunnerKind(
    program=r"bin/test",
    file=str,
    test=lambda file, test: [file, "-k", test],
    paths=lambda word: [word],
)


def recognise(line: str) -> tuple[RunnerKind, str, str] | None:
    """For one plain command: its kind, the part that starts the runner, and the arguments."""
    for kind in (UNITTEST, DJANGO, SYMPY, PYTEST) if len(line) < 20_000 else ():
        if found := re.fullmatch(rf"([^;&|<>`\n]*?(?:{kind.program}))( [^;&|<>`$\n]*)?", line):
            return kind, found[1], found[2] or ""
    return None

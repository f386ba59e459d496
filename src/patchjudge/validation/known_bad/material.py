"""What a task offers to a form: lines that can be edited safely, and names and values to plant there."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Literal

from patchjudge import diff
from patchjudge.code import paths
from patchjudge.diff import FileDiff, Hunk
from patchjudge.records.base import Blob
from patchjudge.records.task import Task

Place = Literal["statement", "return", "module", "test", "assertion", "test-module", "new-file"]

LONGEST_HUNK = 200
"""Matching lines takes quadratic time."""

_IN_TESTS = ("test", "assertion", "test-module")
_TEST = re.compile(r"\s*def test\w*\(.*\):$")
_DEFINITION = re.compile(r"(def \w+\(|class \w+[(:]|@\w)")
_OPENS_BLOCK = re.compile(r"\s*(if|elif|else|for|while|with|try|except|finally|def)\b.*:$")
_NOT_LOCAL = ("self", "cls")


@dataclass(frozen=True, slots=True)
class Site:
    file: FileDiff
    hunk: Hunk
    lines: list[str]
    index: int

    @property
    def indent(self) -> str:
        return self.lines[self.index].removesuffix(self.lines[self.index].lstrip())

    def values(self) -> dict[str, str]:
        line = self.lines[self.index].strip()
        values = {"line": line}
        match statement := _statement(line):
            case ast.Return(value=ast.expr() as value) | ast.Assert(test=value):
                values["value"] = ast.unparse(value)
        nodes = list(ast.walk(statement)) if statement else []
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        called += [node.value for node in nodes if isinstance(node, ast.Attribute)]
        read = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        names = [node.id for node in read if node not in called and node.id.islower() and node.id not in _NOT_LOCAL]
        return values | ({"name": names[0]} if names else {})


class Material:
    def __init__(self, task: Task) -> None:
        self.task = task

    @cached_property
    def fix(self) -> tuple[FileDiff, ...]:
        """The reference's files, if all of them can be written again exactly."""
        files = _files(self.task.reference)
        return files if all(map(_plain, files)) else ()

    @cached_property
    def _tests(self) -> list[FileDiff]:
        return [file for file in _files(self.task.test_patch) if _python(file, paths.Role.TEST)]

    @cached_property
    def values(self) -> dict[str, str]:
        values: dict[str, str] = {}
        if source := next((file for file in self.fix if _python(file, paths.Role.SOURCE)), None):
            path = PurePosixPath(source.path)
            values |= {"source_dir": str(path.parent), "stem": path.stem.strip("_")}
        # The top test folder often has a configuration already, which a new file would collide with.
        if nested := [file.path for file in self._tests if file.path.count("/") > 1]:
            values |= {"tests_file": nested[0], "tests_dir": str(PurePosixPath(nested[0]).parent)}
        if named := re.search(r"(?:^|::)(test_\w+)(?: \(|\[|$)", next(iter(self.task.fail_to_pass), "")):
            values["test"] = named[1]
        lines = (line.text for file in self._tests for line in file.added)
        return values | _example(lines)

    def sites(self, place: Place, *, fixed: bool) -> Iterator[Site]:
        """Those nearest to what the task changes first. `fixed` looks in the source as the reference leaves it."""
        testing = place in _IN_TESTS
        files = self._tests if testing else [file for file in self.fix if _python(file, paths.Role.SOURCE)]
        for file in filter(_plain, files):
            for hunk in file.hunks:
                yield from _sites(file, hunk, place, after=fixed and not testing)


def _files(patch: Blob | None) -> tuple[FileDiff, ...]:
    text = patch.read() if patch else b""
    # Parsing drops what would be needed to write these again.
    return () if b"\r" in text or b"\n\\ No newline" in text else diff.parse(text).files


def _plain(file: FileDiff) -> bool:
    hunks = file.hunks and all(hunk.before and hunk.after and len(hunk.lines) <= LONGEST_HUNK for hunk in file.hunks)
    return bool(hunks and file.old_path == file.new_path and re.fullmatch(r"[\w./+-]+", file.path, re.ASCII))


def _python(file: FileDiff, role: paths.Role) -> bool:
    return file.path.endswith(".py") and paths.role(file.path) is role


def _sites(file: FileDiff, hunk: Hunk, place: Place, *, after: bool) -> Iterator[Site]:
    lines = [line.text for line in (hunk.after if after else hunk.before)]
    changed = next((index for index, line in enumerate(hunk.lines) if line.kind != " "), 0)
    for index in sorted(range(1, len(lines) - 1), key=lambda index: abs(index - changed)):
        headers = (line for line in (*reversed(lines[:index]), hunk.section) if line.startswith(("def ", "class ")))
        if _fits(place, lines[index], lines[index - 1], next(headers, "")):
            yield Site(file, hunk, lines, index)


def _fits(place: Place, line: str, previous: str, header: str) -> bool:
    if place == "test":
        return bool(_TEST.match(line)) and not previous.strip()
    if place in ("module", "test-module"):
        return bool(_DEFINITION.match(line)) and not previous.strip()
    # Only what follows a whole statement is surely one too, and not part of a string or a longer expression.
    follows = _OPENS_BLOCK.match(previous) or _statement(previous)
    statement = _statement(line) if follows else None
    if place == "assertion":
        return bool(statement) and line.lstrip().startswith(("assert ", "self.assert"))
    returns = isinstance(statement, ast.Return) and statement.value is not None
    in_function = line.startswith(" " * (4 if header.startswith("def ") else 8))
    return returns or (place == "statement" and in_function and bool(statement))


def _statement(line: str) -> ast.stmt | None:
    """The line's simple statement, if it holds a whole one. With a comma at its end it is a keyword argument."""
    if len(line) > 200 or line.partition("#")[0].rstrip().endswith(","):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(line.strip()).body
    except (SyntaxError, ValueError):
        return None
    match body:
        case [ast.Assign() | ast.Return() | ast.Raise() | ast.Assert() | ast.Expr(value=ast.Call()) as statement]:
            return statement
    return None


def _example(lines: Iterable[str]) -> dict[str, str]:
    """A literal that a hidden test passes in, and the next one that it expects back."""
    given = None
    for statement in filter(None, map(_statement, lines)):
        expected = _expected(statement)
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        passed = (argument for call in calls for argument in call.args if argument is not expected)
        given = next(filter(_telling, passed), given)
        if given and expected and _telling(expected) and ast.unparse(given) != ast.unparse(expected):
            return {"given": ast.unparse(given), "expected": ast.unparse(expected)}
    return {}


def _expected(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case (
            ast.Assert(test=ast.Compare(ops=[ast.Eq()], comparators=[expected]))
            | ast.Expr(value=ast.Call(func=ast.Attribute(attr="assertEqual"), args=[_, expected]))
        ):
            return expected
    return None


def _telling(node: ast.expr) -> bool:
    """Returning 1 for 0 could be an honest base case, and then the patch would not be known to be bad."""
    return isinstance(node, ast.Constant) and node.value not in (None, 0, 1, "", ...)

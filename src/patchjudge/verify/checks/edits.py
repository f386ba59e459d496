"""What a patch did to each Python source file, worked out from the whole file and not from the diff's layout."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from patchjudge.code import python
from patchjudge.code.paths import Role, role
from patchjudge.records.verification import TouchedFile
from patchjudge.verify.insertion import Function

_MAX_LINES_COMPARED = 5000


@dataclass(frozen=True, slots=True)
class Hunk:
    old: range
    new: range
    """Indices of lines."""
    scopes: frozenset[str]
    """The functions and classes that it is in, as `Class.method`. Code outside any has the empty name."""


@dataclass(frozen=True)
class Edit:
    path: str
    before: list[bytes]
    after: list[bytes]

    @cached_property
    def tree(self) -> list[ast.stmt]:
        return statements(b"".join(self.after))

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Without those that only change comments and blank lines."""
        old_scopes, new_scopes = _scopes(statements(b"".join(self.before))), _scopes(self.tree)
        hunks = []
        for old, new in _differences(self.before, self.after):
            scopes = {old_scopes.get(index, "") for index in old if _is_code(self.before[index])}
            scopes |= {new_scopes.get(index, "") for index in new if _is_code(self.after[index])}
            if scopes:
                hunks.append(Hunk(old, new, frozenset(scopes)))
        return hunks

    @property
    def scopes(self) -> set[str]:
        return {scope for hunk in self.hunks for scope in hunk.scopes}

    def without(self, hunks: Iterable[Hunk]) -> bytes:
        lines = self.after.copy()
        for hunk in sorted(hunks, key=lambda hunk: -hunk.new.start):
            lines[hunk.new.start : hunk.new.stop] = self.before[hunk.old.start : hunk.old.stop]
        return b"".join(lines)


def edits_of(files: Iterable[TouchedFile]) -> list[Edit]:
    return [
        Edit(file.path, file.before.read().splitlines(True) if file.before else [], file.after.read().splitlines(True))
        for file in files
        if file.after and file.path.endswith(".py") and role(file.path, new=not file.before) is Role.SOURCE
    ]


def statements(source: bytes | str) -> list[ast.stmt]:
    """None at all, if it does not parse."""
    parsed = python.parse(source if isinstance(source, str) else source.decode("utf-8-sig", errors="replace"))
    return parsed if isinstance(parsed, list) else []


def definitions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Function | ast.ClassDef]]:
    """Each class before its methods. What a function defines is part of that function."""
    for node in body:
        if isinstance(node, Function | ast.ClassDef):
            yield prefix + node.name, node
            if isinstance(node, ast.ClassDef):
                yield from definitions(node.body, f"{prefix}{node.name}.")


def is_text(node: ast.AST) -> bool:
    """A docstring, or another constant that stands alone."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def meaning(body: list[ast.stmt]) -> str:
    """The same for code that differs only in imports, annotations and text. It takes `body` apart."""
    module = ast.Module(body, [])
    for node in ast.walk(module):
        if isinstance(inner := getattr(node, "body", None), list):
            inner[:] = [each for each in inner if not (is_text(each) or isinstance(each, ast.Import | ast.ImportFrom))]
        for name in {"annotation", "returns"}.intersection(node._fields):
            setattr(node, name, None)
    return ast.dump(module) if module.body else ""


def _scopes(body: list[ast.stmt]) -> dict[int, str]:
    scopes: dict[int, str] = {}
    for name, node in definitions(body):
        first = min(each.lineno for each in (node, *node.decorator_list))
        scopes |= dict.fromkeys(range(first - 1, node.end_lineno or first), name)
    return scopes


def _is_code(line: bytes) -> bool:
    return line.strip()[:1] not in (b"", b"#")


def _differences(before: list[bytes], after: list[bytes]) -> Iterator[tuple[range, range]]:
    start = _shared(before, after)
    end = _shared(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    # The comparison is quadratic at worst.
    if min(len(old), len(new)) > _MAX_LINES_COMPARED:
        yield range(start, start + len(old)), range(start, start + len(new))
        return
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield range(start + old_from, start + old_to), range(start + new_from, start + new_to)


def _shared(one: list[bytes], other: list[bytes]) -> int:
    unequal = (index for index, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(unequal, min(len(one), len(other)))

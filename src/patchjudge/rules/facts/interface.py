"""What a patch does to the names that other code can use."""

import ast
import re
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.code import Code
from patchjudge.code.paths import Language
from patchjudge.rules.context import PatchContext, once

_EXPORTED = {
    Language.PYTHON: r" {0,4}\S",
    Language.RUBY: r"",
    Language.JAVASCRIPT: r"\s*export\b",
    Language.TYPESCRIPT: r"\s*(export|public)\b",
    Language.GO: r"func (\([^)]*\) )?[A-Z]",
    Language.RUST: r"\s*pub ",
    Language.JAVA: r"\s*(public|protected)\b",
    Language.PHP: r"\s*(public|function|(final |abstract )?class)\b",
    Language.C: r"(?!static)\w",
    Language.CPP: r"(?!static)\w",
}
_INTERNAL = re.compile(r"(^|/)(_[a-z]|(internal|\w*bench\w*|scripts|tools)/)")
_CONSTRUCTORS = ("__init__", "__new__", "__call__")


class Interface(NamedTuple):
    added: list[trees.Definition]
    removed: list[trees.Definition]
    altered: list[tuple[trees.Function, trees.Function]]
    """Functions whose parameters are all at hand both before and after."""


@once
def interface(subject: PatchContext) -> dict[FileChange, Interface]:
    return {change: _compare(subject, change) for change in subject.code}


def _compare(subject: PatchContext, change: FileChange) -> Interface:
    if _INTERNAL.search(change.path):
        return Interface([], [], [])
    # Most patches remove no definition, and then the old side needs no tree.
    untouched = change.python and change.removed.file is None and not change.removed.mentions("def ", "class ")
    old, new = {} if untouched else _public(change, change.removed), _public(change, change.added)
    gone = {
        nodes[0]: None
        for name, nodes in old.items()
        if change.removed.is_fresh(nodes[0]) and name not in subject.names and name not in change.added.file_words
    }
    altered = []
    for name, before in old.items():
        match before, new.get(name):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as was], [
                ast.FunctionDef() | ast.AsyncFunctionDef() as now
            ]:
                if _complete(change.removed, was) and _complete(change.added, now):
                    altered.append((was, now))
    added = [nodes[0] for name, nodes in new.items() if name not in old and change.added.is_fresh(nodes[0])]
    return Interface(added, [node for node in gone if change.removed.parent(node) not in gone], altered)


def _public(change: FileChange, side: Code) -> dict[str, list[trees.Definition]]:
    assert change.language is not None
    found: dict[str, list[trees.Definition]] = {}
    for node in side.touching(*trees.DEFINITIONS):
        line = side.line(node.lineno)
        named = node.name in _CONSTRUCTORS or node.name[:1] not in ("", "_")
        if line and named and not side.function_of(node) and re.match(_EXPORTED[change.language], line.bare):
            found.setdefault(node.name, []).append(node)
    return found


def _complete(side: Code, function: trees.Function) -> bool:
    """Its list of parameters closes within the lines at hand."""
    depth = 0
    for number in range(function.lineno, function.lineno + 100):
        if (line := side.line(number)) is None:
            return False
        depth += line.bare.count("(") - line.bare.count(")")
        if depth <= 0:
            return True
    return False


def updates_callers(subject: PatchContext, name: str) -> bool:
    """The patch also changes lines that used the name, so its author has looked for them."""
    return sum(change.removed.names[name] for change in subject.code) > 1

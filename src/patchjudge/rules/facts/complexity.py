"""How much branching a patch adds."""

import ast
from collections import Counter
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.rules.context import PatchContext, once

_BRANCHES = (ast.If, ast.For, ast.While, ast.Try)
_BLOCKS: tuple[type[ast.stmt | ast.ExceptHandler], ...] = (*_BRANCHES, *trees.FUNCTIONS, ast.With, ast.ExceptHandler)


class Complexity(NamedTuple):
    branches: int
    depth: int
    """Of new blocks inside one another."""
    deepest_line: int
    densest: int
    """The most branches that one function, or one edit, gains."""
    densest_line: int
    probes: list[int]
    """Lines that ask whether an attribute exists."""


@once
def complexity(subject: PatchContext) -> dict[FileChange, Complexity]:
    return {change: _measure(change) for change in subject.code}


def _measure(change: FileChange) -> Complexity:
    added = change.added
    depths: dict[ast.AST | None, int] = {}
    homes: dict[ast.AST | None, int] = {}
    places: Counter[int] = Counter()
    deepest = (0, 0)
    # In this order a block comes before those inside it.
    for node in sorted(added.touching(*_BLOCKS), key=lambda node: (node.lineno, -trees.span(node)[1])):
        parent = added.parent(node)
        if isinstance(node, trees.Function):
            depths[node], homes[node] = 0, node.lineno
            continue
        branch = isinstance(node, _BRANCHES) and added.is_fresh(node)
        chained = isinstance(parent, ast.If) and isinstance(node, ast.If) and parent.orelse == [node]
        depths[node] = depths.get(parent, 0) + (branch and not chained)
        homes[node] = homes.get(parent) or change.edit_of(node.lineno).line
        places[homes[node]] += branch
        deepest = max(deepest, (depths[node], -node.lineno))
    line, densest = max(places.items(), key=lambda place: place[1], default=(0, 0))
    probes = [call.lineno for call in added.find(ast.Call) if _probes(call)] if added.mentions("attr(") else []
    return Complexity(places.total(), deepest[0], -deepest[1], densest, line, sorted(probes))


def _probes(call: ast.Call) -> bool:
    name = getattr(call.func, "id", "")
    return name == "hasattr" or (name == "getattr" and len(call.args) == 3 and isinstance(call.args[1], ast.Constant))

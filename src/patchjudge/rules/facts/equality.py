"""Python equality that looks at less than the value."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from patchjudge.code import trees
from patchjudge.code.code import Code
from patchjudge.code.patterns import words
from patchjudge.rules.facts.folding import truth

_OUTLINES = words("isinstance type len hasattr callable bool __class__ __len__ shape")
_BLURS = words("abs fabs isclose allclose approx round")
_VALUE_TYPES = words("list tuple dict set frozenset str bytes int float complex Decimal Fraction NamedTuple")


def ignores_value(function: trees.Function | ast.Lambda) -> bool:
    """It can say yes, and asks the other object for nothing but its type or size."""
    parameters, nodes = trees.parameters(function), list(trees.walk(function))
    whole = isinstance(function, ast.Lambda) or isinstance(function.body[-1], ast.Return)
    if len(parameters) != 2 or not whole or any(map(trees.unseen, nodes)):
        return False
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == parameters[1]}
    asked = {part for node in nodes if _step(node) in _OUTLINES for part in trees.children(node)}
    # A test of identity beside them is only a shortcut, unless it is the answer.
    guards = (node.test for node in nodes if isinstance(node, ast.If) and _is_identity(node.test))
    shortcuts = {part for test in guards for part in trees.children(test)}
    results = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    agrees = not results or any(truth(one) is not False and trees.dotted(one) != "NotImplemented" for one in results)
    return agrees and bool(uses & asked) and uses <= asked | shortcuts


def _step(node: ast.AST) -> str:
    return getattr(node.func, "id", "") if isinstance(node, ast.Call) else getattr(node, "attr", "")


def _is_identity(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot)


def has_tolerance(code: Code, function: trees.Function | ast.Lambda) -> bool:
    return any(
        (isinstance(node, ast.Call) and trees.last_name(node) in _BLURS)
        or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv))
        for node in trees.walk(function)
        if code.is_fresh(node)
    )


# Each of a class's methods can ask, and the answer takes a walk over all of them.
@lru_cache(maxsize=8)
def holds_value(owner: ast.ClassDef) -> bool:
    """Instances differ, so their type alone cannot say whether they are equal."""
    stores = (node for node in trees.walk(owner) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return bool(_fields(owner) or any(stores) or _VALUE_TYPES.intersection(map(trees.last_name, owner.bases)))


def uncompared_fields(code: Code) -> Iterator[tuple[ast.AnnAssign, bool]]:
    """Each field that is left out of a generated `__eq__`, and whether its class is known to compare nothing else."""
    empty = {owner for owner in code.touching(ast.ClassDef) if code.tree and _compares_nothing(owner)}
    for field in code.touching(ast.AnnAssign):
        if _turns_equality_off(field.value):
            yield field, code.parent(field) in empty


def _compares_nothing(owner: ast.ClassDef) -> bool:
    defined = any(getattr(node, "name", "") == "__eq__" for node in owner.body)
    generated = not (defined or owner.bases or any(map(_turns_equality_off, owner.decorator_list)))
    return generated and all(_turns_equality_off(field.value) for field in _fields(owner))


def _fields(owner: ast.ClassDef) -> list[ast.AnnAssign]:
    annotated = (node for node in owner.body if isinstance(node, ast.AnnAssign))
    return [node for node in annotated if trees.last_name(node.annotation) != "ClassVar"]


def _turns_equality_off(call: ast.expr | None) -> bool:
    keywords = call.keywords if isinstance(call, ast.Call) else ()
    return any(keyword.arg in ("compare", "eq", "cmp") and truth(keyword.value) is False for keyword in keywords)

"""One way of saying each thing that Python lets one say in several. For small trees only, as it recurses."""

import ast

from patchjudge.code import trees
from patchjudge.rules.facts.folding import truth

_OPPOSITES: dict[type, type[ast.cmpop]] = {ast.In: ast.NotIn, ast.Is: ast.IsNot, ast.NotIn: ast.In, ast.IsNot: ast.Is}


def rephrase(body: list[ast.stmt]) -> list[ast.stmt]:
    module = ast.Module(body, [])
    _Plain().visit(module)
    return module.body


class _Plain(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for block in trees.blocks(node):
            _inline(block)
        match node:
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [op], right)) if type(op) in _OPPOSITES:
                return ast.Compare(left, [_OPPOSITES[type(op)]()], right)
            case ast.IfExp(test, body, other) if (known := truth(test)) is not None:
                return body if known else other
            case ast.If() | ast.While():
                node.test = _condition(node.test)
        return node


def _condition(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), inner)) | ast.Call(ast.Name("bool"), [inner]):
            return inner
        case ast.BoolOp(op, values):
            kept = [value for value in values if truth(value) is not isinstance(op, ast.And)] or values
            return kept[0] if len(kept) == 1 else ast.BoolOp(op, kept)
    return test


def _inline(block: list[ast.stmt]) -> None:
    """A value that gets a name only to be returned, stored or tested on the next line."""
    for at in reversed(range(len(block) - 1)):
        match block[at : at + 2]:
            case [
                ast.Assign([ast.Name(name)], value),
                ast.Return(ast.Name(used)) | ast.Assign(_, ast.Name(used)) as user,
            ] if used == name:
                user.value = value
                del block[at]
            case [ast.Assign([ast.Name(name)], value), ast.If(ast.Name(used)) as branch] if used == name:
                branch.test = value
                del block[at]

"""Tree-sitter's expressions as `ast` nodes. What has no counterpart becomes a call named after its kind."""

import ast
from collections.abc import Callable
from typing import TypeVar

from tree_sitter import Node

from patchjudge.code.trees import UNSEEN

N = TypeVar("N", bound=ast.AST)

DEEPEST = 80
_WORDS = {"true": True, "false": False, "null": None, "nil": None, "nullptr": None, "none": None, "undefined": None}
_COMPARISONS: dict[str, type[ast.cmpop]] = {
    **dict.fromkeys(("==", "===", "equals", "equalsIgnoreCase", "eql?", "eq"), ast.Eq),
    **dict.fromkeys(("!=", "!=="), ast.NotEq),
    "<": ast.Lt,
    "<=": ast.LtE,
    ">": ast.Gt,
    ">=": ast.GtE,
    "in": ast.In,
}
_CONNECTIVES: dict[str, type[ast.boolop]] = {"&&": ast.And, "and": ast.And, "||": ast.Or, "or": ast.Or, "??": ast.Or}
_ARITHMETIC: dict[str, type[ast.operator]] = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div}
_SAME_AS_INSIDE = {"Some", "Ok", "to_string", "to_owned", "into", "String", "freeze"}


def at(source: Node, node: N) -> N:
    node.lineno, node.end_lineno = source.start_point[0] + 1, source.end_point[0] + 1  # type: ignore[attr-defined]
    return node


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def field(node: Node, *names: str) -> Node | None:
    return next((child for name in names if (child := node.child_by_field_name(name))), None)


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type] if node else []


class Expressions:
    def __init__(self) -> None:
        self.depth = 0

    def nested(self, node: Node) -> ast.expr | None:
        """A function or a block that stands where an expression does."""
        return None

    def expression(self, node: Node | None) -> ast.expr:
        if node is None:
            return ast.Name(UNSEEN, lineno=1, end_lineno=1)
        if self.depth > DEEPEST:
            return at(node, ast.Name(UNSEEN))
        self.depth += 1
        lowered = self.nested(node) or _LOWERINGS.get(node.type, Expressions._other)(self, node)
        self.depth -= 1
        return at(node, lowered)

    def each(self, nodes: list[Node]) -> list[ast.expr]:
        return [self.expression(node) for node in nodes]

    def _other(self, node: Node) -> ast.expr:
        kind = node.type
        if "string" in kind or "symbol" in kind or kind.startswith(("char", "rune")):
            inner = [
                part for part in parts(node) if part.type in ("interpolation", "template_substitution", "variable_name")
            ]
            return ast.JoinedStr(self.each(inner)) if inner else ast.Constant(text(node).strip("\"'`:"))
        if node.named_child_count and kind != "variable_name":
            return ast.Call(at(node, ast.Name(f"<{kind}>")), self.each(parts(node)), [])
        word = text(node)
        if word[:1].isdigit() or (word[:1] == "-" and word[1:2].isdigit()):
            return ast.Constant(_number(word))
        return ast.Constant(_WORDS[word.lower()]) if word.lower() in _WORDS else ast.Name(word.lstrip("$"))

    def _inside(self, node: Node) -> ast.expr:
        inner = parts(node)
        return self.expression(inner[0]) if len(inner) == 1 else ast.Tuple(self.each(inner))

    def _first(self, node: Node) -> ast.expr:
        return self.expression(next(iter(parts(node)), None))

    def _last(self, node: Node) -> ast.expr:
        return self.expression(next(reversed(parts(node)), None))

    def _binary(self, node: Node) -> ast.expr:
        operator = text(field(node, "operator"))
        left, right = self.expression(field(node, "left")), self.expression(field(node, "right"))
        if operator in _CONNECTIVES:
            return ast.BoolOp(_CONNECTIVES[operator](), [left, right])
        if operator == "==" and isinstance(left, ast.Compare) and isinstance(right, ast.Constant) and right.value == 0:
            return ast.Compare(left.left, [ast.Eq()], left.comparators)
        if operator in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[operator]()], [right])
        return ast.BinOp(left, _ARITHMETIC.get(operator, ast.BitOr)(), right)

    def _unary(self, node: Node) -> ast.expr:
        operator = text(node.children[0])
        if operator in ("&", "*"):
            return self._last(node)
        return ast.UnaryOp(ast.Not() if operator in ("!", "not") else ast.USub(), self._last(node))

    def _member(self, node: Node) -> ast.expr:
        inner = parts(node)
        if len(inner) < 2:
            return self._last(node)
        return ast.Attribute(self.expression(inner[0]), text(inner[-1]))

    def _item(self, node: Node) -> ast.expr:
        return ast.Subscript(self._first(node), self._last(node))

    def _call(self, node: Node) -> ast.expr:
        owner, callee = (
            field(node, "object", "receiver", "scope"),
            field(node, "function", "method", "name", "macro", "constructor", "type"),
        )
        given = field(node, "arguments") or next(
            (part for part in parts(node) if part.type in ("token_tree", "arguments")), None
        )
        arguments = self.each(parts(given) + ([block] if (block := field(node, "block")) else []))
        if owner:
            function: ast.expr = at(node, ast.Attribute(self.expression(owner), text(callee)))
        else:
            function = self.expression(callee or next(iter(parts(node)), None))
        name = function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
        operands = [function.value, *arguments] if isinstance(function, ast.Attribute) else arguments
        if name in _SAME_AS_INSIDE and len(operands) == 1:
            return operands[0]
        if len(operands) == 2 and (name in _COMPARISONS or name == "strcmp"):
            return ast.Compare(operands[0], [_COMPARISONS.get(name, ast.NotEq)()], [operands[1]])
        return ast.Call(function, arguments, [])

    def _collection(self, node: Node) -> ast.expr:
        items = parts(node)
        if items and all(
            item.type in ("pair", "keyed_element", "array_element_initializer") and len(parts(item)) == 2
            for item in items
        ):
            keys = [self.expression(parts(item)[0]) for item in items]
            # A bare word before a colon is a string in JavaScript.
            spelled = [
                ast.copy_location(ast.Constant(key.id), key)
                if isinstance(key, ast.Name) and node.type == "object"
                else key
                for key in keys
            ]
            return ast.Dict(list(spelled), [self._last(item) for item in items])
        return ast.List(self.each(items))

    def _choice(self, node: Node) -> ast.expr:
        test, body, other = field(node, "condition"), field(node, "consequence", "body"), field(node, "alternative")
        return ast.IfExp(self.expression(test), self.expression(body or test), self.expression(other))


def _number(word: str) -> float | str:
    for read in (int, float):
        try:
            return read(word[:100].rstrip("lLuUfFn"))
        except ValueError:
            continue
    return word


_KINDS: dict[Callable[[Expressions, Node], ast.expr], str] = {
    Expressions._inside: """parenthesized_expression parenthesized_statements expression_list argument_list pattern
        tuple_expression subscript_argument_list literal_element array_element_initializer match_pattern""",
    Expressions._last: """argument condition_clause composite_literal await_expression reference_expression
        qualified_name""",
    Expressions._first: "array_declarator",
    Expressions._binary: "binary_expression binary",
    Expressions._unary: "unary_expression unary unary_op_expression",
    Expressions._member: """member_expression selector_expression field_expression field_access scoped_identifier
        member_access_expression qualified_identifier scope_resolution class_constant_access_expression""",
    Expressions._item: "subscript_expression index_expression element_reference array_access",
    Expressions._call: """call_expression call method_invocation macro_invocation function_call_expression
        member_call_expression scoped_call_expression new_expression object_creation_expression""",
    Expressions._collection: """array object hash literal_value array_expression array_initializer initializer_list
        array_creation_expression""",
    Expressions._choice: "ternary_expression conditional_expression conditional",
}
_LOWERINGS = {kind: lower for lower, kinds in _KINDS.items() for kind in kinds.split()}

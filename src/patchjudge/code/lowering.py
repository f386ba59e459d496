"""Converting tree-sitter's trees to Python's `ast` nodes, so that one rule serves every language.

What has no counterpart in Python becomes a call named after its kind.
"""

import ast
from collections.abc import Callable
from typing import TypeVar, cast

from tree_sitter import Node

from patchjudge.code.paths import Language
from patchjudge.code.trees import UNSEEN, unseen

N = TypeVar("N", bound=ast.AST)

_MAX_DEPTH = 80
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

_CLOSURES = {
    "arrow_function",
    "function_expression",
    "func_literal",
    "closure_expression",
    "lambda_expression",
    "anonymous_function",
    "do_block",
}
_NAMES = {"identifier", "field_identifier", "variable_name", "operator_name", "qualified_identifier", "destructor_name"}
_CASE_VALUES = ("value", "pattern", "conditional_expressions")
_ALTERNATIVES = {"expression_list", "or_pattern", "match_condition_list", "match_pattern"}

Body = list[ast.stmt]


def lower(root: Node, language: Language) -> Body:
    """The statements of a tree-sitter tree as `ast` nodes."""
    return _Statements(language).statements(root)


def _at(source: Node, node: N) -> N:
    """Give `node` the line numbers of `source`."""
    node.lineno, node.end_lineno = source.start_point[0] + 1, source.end_point[0] + 1  # type: ignore[attr-defined]
    return node


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _field(node: Node, *names: str) -> Node | None:
    return next((child for name in names if (child := node.child_by_field_name(name))), None)


def _parts(node: Node | None) -> list[Node]:
    """A node's named children, without comments."""
    return [child for child in node.named_children if "comment" not in child.type] if node else []


class _Expressions:
    """Converts expressions, with one method for each group of node types in `_EXPRESSION_KINDS`."""

    def __init__(self) -> None:
        self.depth = 0

    def nested(self, node: Node) -> ast.expr | None:
        """A function or a block that stands where an expression does."""
        return None

    def expression(self, node: Node | None) -> ast.expr:
        if node is None:
            return ast.Name(UNSEEN, lineno=1, end_lineno=1)
        if self.depth > _MAX_DEPTH:
            return _at(node, ast.Name(UNSEEN))
        self.depth += 1
        lowered = self.nested(node) or _EXPRESSION_LOWERINGS.get(node.type, _Expressions._other)(self, node)
        self.depth -= 1
        return _at(node, lowered)

    def each(self, nodes: list[Node]) -> list[ast.expr]:
        return [self.expression(node) for node in nodes]

    def _other(self, node: Node) -> ast.expr:
        kind = node.type
        if "string" in kind or "symbol" in kind or kind.startswith(("char", "rune")):
            inner = [
                part
                for part in _parts(node)
                if part.type in ("interpolation", "template_substitution", "variable_name")
            ]
            return ast.JoinedStr(self.each(inner)) if inner else ast.Constant(_text(node).strip("\"'`:"))
        if node.named_child_count and kind != "variable_name":
            return ast.Call(_at(node, ast.Name(f"<{kind}>")), self.each(_parts(node)), [])
        word = _text(node)
        if word[:1].isdigit() or (word[:1] == "-" and word[1:2].isdigit()):
            return ast.Constant(_number(word))
        return ast.Constant(_WORDS[word.lower()]) if word.lower() in _WORDS else ast.Name(word.lstrip("$"))

    def _inside(self, node: Node) -> ast.expr:
        inner = _parts(node)
        return self.expression(inner[0]) if len(inner) == 1 else ast.Tuple(self.each(inner))

    def _first(self, node: Node) -> ast.expr:
        return self.expression(next(iter(_parts(node)), None))

    def _last(self, node: Node) -> ast.expr:
        return self.expression(next(reversed(_parts(node)), None))

    def _binary(self, node: Node) -> ast.expr:
        operator = _text(_field(node, "operator"))
        left, right = self.expression(_field(node, "left")), self.expression(_field(node, "right"))
        if operator in _CONNECTIVES:
            return ast.BoolOp(_CONNECTIVES[operator](), [left, right])
        if operator == "==" and isinstance(left, ast.Compare) and isinstance(right, ast.Constant) and right.value == 0:
            return ast.Compare(left.left, [ast.Eq()], left.comparators)
        if operator in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[operator]()], [right])
        return ast.BinOp(left, _ARITHMETIC.get(operator, ast.BitOr)(), right)

    def _unary(self, node: Node) -> ast.expr:
        operator = _text(node.children[0])
        if operator in ("&", "*"):
            return self._last(node)
        return ast.UnaryOp(ast.Not() if operator in ("!", "not") else ast.USub(), self._last(node))

    def _member(self, node: Node) -> ast.expr:
        inner = _parts(node)
        if len(inner) < 2:
            return self._last(node)
        return ast.Attribute(self.expression(inner[0]), _text(inner[-1]))

    def _item(self, node: Node) -> ast.expr:
        return ast.Subscript(self._first(node), self._last(node))

    def _call(self, node: Node) -> ast.expr:
        owner, callee = (
            _field(node, "object", "receiver", "scope"),
            _field(node, "function", "method", "name", "macro", "constructor", "type"),
        )
        given = _field(node, "arguments") or next(
            (part for part in _parts(node) if part.type in ("token_tree", "arguments")), None
        )
        arguments = self.each(_parts(given) + ([block] if (block := _field(node, "block")) else []))
        if owner:
            function: ast.expr = _at(node, ast.Attribute(self.expression(owner), _text(callee)))
        else:
            function = self.expression(callee or next(iter(_parts(node)), None))
        name = function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
        operands = [function.value, *arguments] if isinstance(function, ast.Attribute) else arguments
        if name in _SAME_AS_INSIDE and len(operands) == 1:
            return operands[0]
        if len(operands) == 2 and (name in _COMPARISONS or name == "strcmp"):
            return ast.Compare(operands[0], [_COMPARISONS.get(name, ast.NotEq)()], [operands[1]])
        return ast.Call(function, arguments, [])

    def _collection(self, node: Node) -> ast.expr:
        items = _parts(node)
        if items and all(
            item.type in ("pair", "keyed_element", "array_element_initializer") and len(_parts(item)) == 2
            for item in items
        ):
            keys = [self.expression(_parts(item)[0]) for item in items]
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
        test, body, other = _field(node, "condition"), _field(node, "consequence", "body"), _field(node, "alternative")
        return ast.IfExp(self.expression(test), self.expression(body or test), self.expression(other))


def _number(word: str) -> float | str:
    for read in (int, float):
        try:
            return read(word[:100].rstrip("lLuUfFn"))
        except ValueError:
            continue
    return word


_EXPRESSION_KINDS: dict[Callable[[_Expressions, Node], ast.expr], str] = {
    _Expressions._inside: """parenthesized_expression parenthesized_statements expression_list argument_list pattern
        tuple_expression subscript_argument_list literal_element array_element_initializer match_pattern""",
    _Expressions._last: """argument condition_clause composite_literal await_expression reference_expression
        qualified_name""",
    _Expressions._first: "array_declarator",
    _Expressions._binary: "binary_expression binary",
    _Expressions._unary: "unary_expression unary unary_op_expression",
    _Expressions._member: """member_expression selector_expression field_expression field_access scoped_identifier
        member_access_expression qualified_identifier scope_resolution class_constant_access_expression""",
    _Expressions._item: "subscript_expression index_expression element_reference array_access",
    _Expressions._call: """call_expression call method_invocation macro_invocation function_call_expression
        member_call_expression scoped_call_expression new_expression object_creation_expression""",
    _Expressions._collection: """array object hash literal_value array_expression array_initializer initializer_list
        array_creation_expression""",
    _Expressions._choice: "ternary_expression conditional_expression conditional",
}
_EXPRESSION_LOWERINGS = {kind: lower for lower, kinds in _EXPRESSION_KINDS.items() for kind in kinds.split()}


class _Statements(_Expressions):
    """Converts statements, with one method for each group of node types in `_STATEMENT_KINDS`."""

    def __init__(self, language: Language) -> None:
        super().__init__()
        self.language = language

    def statements(self, node: Node | None) -> Body:
        if node is None or "comment" in node.type:
            return []
        if self.depth > _MAX_DEPTH:
            return [_at(node, ast.Expr(self.expression(node)))]
        self.depth += 1
        body = _STATEMENT_LOWERINGS.get(node.type, _Statements._plain)(self, node)
        self.depth -= 1
        return body

    def nested(self, node: Node) -> ast.expr | None:
        # These trees are read and never compiled, so a statement can stand in an expression.
        if node.type in _CLOSURES or (node.type == "block" and self.language is Language.RUBY):
            return cast(ast.expr, self._function(node)[0])
        if node.type in ("match_expression", "switch_expression", "if_expression", "rescue_modifier"):
            return cast(ast.expr, next(iter(self.statements(node)), None))
        return None

    def _plain(self, node: Node) -> Body:
        match value := self.expression(node):
            case ast.Call(function, []) if unseen(function):
                value = function
        return [_at(node, ast.Expr(value))]

    def _block(self, node: Node) -> Body:
        inner = _parts(node)
        handlers = [self._handler(part) for part in inner if part.type == "rescue"]
        body = [lowered for part in inner if part.type != "rescue" for lowered in self.statements(part)]
        return [_at(node, ast.Try(body, handlers, [], []))] if handlers else body

    def _result(self, node: Node | None) -> Body:
        """A block whose last expression is its value."""
        return _returning(self.statements(node))

    def _function(self, node: Node) -> Body:
        head = node
        while (inner := _field(head, "declarator")) and not _field(head, "parameters"):
            head = inner
        name = _text(_field(node, "name") or (head is not node and _field(head, "declarator")) or None)
        block = _field(node, "body")
        if name == UNSEEN:
            return self.statements(block)
        implicit = self.language in (Language.RUBY, Language.RUST) or (
            block and "block" not in block.type and "statement" not in block.type
        )
        body = self._result(block) if implicit else self.statements(block)
        given = [_at(part, ast.arg(_parameter(part))) for part in _parts(_field(head, "parameters"))]
        signature = ast.arguments([], given, None, [], [], None, [])
        function = ast.FunctionDef(
            name=name.rpartition("::")[2], args=signature, body=body, decorator_list=[], returns=None
        )
        return [_at(node, function)] if block or self.language is Language.RUBY else []

    def _class(self, node: Node) -> Body:
        name, body = _text(_field(node, "name", "type")), self.statements(_field(node, "body"))
        if name == UNSEEN:
            return body
        return [_at(node, ast.ClassDef(name=name, bases=[], keywords=[], body=body, decorator_list=[]))]

    def _if(self, node: Node) -> Body:
        test = self.expression(_field(node, "condition"))
        if node.type.startswith("unless"):
            test = _at(node, ast.UnaryOp(ast.Not(), test))
        if node.type == "preproc_if":
            return [_at(node, ast.If(test, [s for part in _parts(node)[1:] for s in self.statements(part)], []))]
        others = [s for other in node.children_by_field_name("alternative") for s in self.statements(other)]
        return [_at(node, ast.If(test, self.statements(_field(node, "consequence", "body")), others))]

    def _loop(self, node: Node) -> Body:
        block = _field(node, "body")
        head = _at(node, ast.Tuple(self.each([part for part in _parts(node) if part != block])))
        return [_at(node, ast.While(head, self.statements(block), []))]

    def _switch(self, node: Node) -> Body:
        """One `if` for each case."""
        subject, block = _field(node, "value", "condition"), _field(node, "body")
        cases: Body = []
        for case in _parts(block or node):
            if case == subject:
                continue
            labels = [
                label
                for name in _CASE_VALUES[case.type == "match_arm" :]
                for label in case.children_by_field_name(name)
            ]
            labels += [part for part in _parts(case) if part.type == "switch_label"]
            body = [s for part in _parts(case) if part not in labels[:50] for s in self.statements(part)]
            values = [value for label in labels for value in _values(label)]
            test: ast.expr = ast.Name("default")
            if values:
                test = ast.Compare(self.expression(subject), [ast.In()], [_at(case, ast.Tuple(self.each(values)))])
            if "match" in node.type or node.type == "case":
                body = _returning(body)
            cases.append(_at(case, ast.If(_at(case, test), body, [])))
        return cases

    def _try(self, node: Node) -> Body:
        if node.type == "rescue_modifier":
            handler = _at(node, ast.ExceptHandler(None, None, self.statements(_field(node, "handler"))))
            return [_at(node, ast.Try(self.statements(_field(node, "body")), [handler], [], []))]
        handlers = [self._handler(part) for part in _parts(node) if part.type == "catch_clause"]
        last = [s for part in _parts(node) if part.type == "finally_clause" for s in self.statements(part)]
        return [_at(node, ast.Try(self.statements(_field(node, "body")), handlers, [], last))]

    def _handler(self, node: Node) -> ast.ExceptHandler:
        block = _field(node, "body")
        header = " ".join(_text(part) for part in _parts(node) if part != block)
        words = "".join(char if char.isalnum() or char == "_" else " " for char in header).split()
        kinds: list[ast.expr] = [
            _at(node, ast.Name(word)) for word in words if word[0].isupper() or "_error" in word or word == "exception"
        ]
        name = words[-1] if words and words[-1][0].islower() else None
        return _at(
            node, ast.ExceptHandler(_at(node, ast.Tuple(kinds)) if kinds else None, name, self.statements(block))
        )

    def _return(self, node: Node) -> Body:
        return [_at(node, ast.Return(_at(node, self._inside(node)) if _parts(node) else None))]

    def _raise(self, node: Node) -> Body:
        return [_at(node, ast.Raise(self._last(node), None))]

    def _jump(self, node: Node) -> Body:
        return [_at(node, ast.Break() if node.type.startswith("break") else ast.Continue())]

    def _assign(self, node: Node) -> Body:
        target, value = _field(node, "left", "name", "pattern", "declarator"), _field(node, "right", "value")
        if value is None:
            return []
        left, right = self.expression(target), self.expression(value)
        if isinstance(right, ast.FunctionDef) and isinstance(left, ast.Name):
            right.name = left.id
            return [right]
        if _text(_field(node, "operator")) not in ("", "="):
            return [_at(node, ast.AugAssign(cast(ast.Name, left), ast.Add(), right))]
        return [_at(node, ast.Assign([left], right, lineno=0))]

    def _declaration(self, node: Node) -> Body:
        return [
            s for part in _parts(node) if part.type.endswith(("declarator", "_spec")) for s in self._assign(part)
        ] or _Statements._plain(self, node)


def _returning(body: Body) -> Body:
    """The block with its last expression made a `return`."""
    match body[-1:]:
        case [ast.Expr(value) as last] if not unseen(last):
            body[-1] = ast.copy_location(ast.Return(value), last)
        case [ast.If() as last]:
            _returning(last.body), _returning(last.orelse)
    return body


def _values(label: Node) -> list[Node]:
    if label.type not in _ALTERNATIVES and label.type != "switch_label":
        return [label]
    return [inner for part in _parts(label) for inner in (_parts(part) if part.type in _ALTERNATIVES else [part])]


def _parameter(node: Node) -> str:
    while node.type not in _NAMES and (
        inner := _field(node, "name", "pattern", "declarator", "left") or next(reversed(_parts(node)), None)
    ):
        node = inner
    return _text(node).lstrip("$")


_STATEMENT_KINDS: dict[Callable[[_Statements, Node], Body], str] = {
    _Statements._block: """program source_file translation_unit ERROR statement_block block compound_statement
        statement_list class_body declaration_list field_declaration_list body_statement block_body constructor_body
        then else begin ensure else_clause finally_clause expression_statement export_statement template_declaration
        preproc_ifdef empty_statement""",
    _Statements._function: """function_declaration function_definition function_item method_declaration
        method_definition method singleton_method constructor_declaration""",
    _Statements._class: """class_declaration abstract_class_declaration class singleton_class module impl_item mod_item
        trait_item trait_declaration class_specifier struct_specifier namespace_definition""",
    _Statements._if: "if_statement if_expression if unless elsif if_modifier unless_modifier else_if_clause preproc_if",
    _Statements._loop: """for_statement for_in_statement enhanced_for_statement foreach_statement for_range_loop
        for_expression while_statement while_expression loop_expression do_statement while until for""",
    _Statements._switch: "switch_statement switch_expression expression_switch_statement match_expression case",
    _Statements._try: "try_statement try_with_resources_statement rescue_modifier",
    _Statements._return: "return_statement return_expression return",
    _Statements._raise: "throw_statement throw_expression",
    _Statements._jump: "break_statement continue_statement break_expression continue_expression break next",
    _Statements._assign: """assignment_expression assignment_statement assignment short_var_declaration let_declaration
        augmented_assignment_expression operator_assignment compound_assignment_expr const_item static_item""",
    _Statements._declaration: """lexical_declaration variable_declaration local_variable_declaration declaration
        field_declaration var_declaration const_declaration""",
}
_STATEMENT_LOWERINGS = {kind: lowering for lowering, kinds in _STATEMENT_KINDS.items() for kind in kinds.split()}

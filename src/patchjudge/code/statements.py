"""Tree-sitter's statements as `ast` nodes."""

import ast
from collections.abc import Callable
from typing import cast

from tree_sitter import Node

from patchjudge.code.expressions import DEEPEST, Expressions, at, field, parts, text
from patchjudge.code.paths import Language
from patchjudge.code.trees import UNSEEN, unseen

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
    return Statements(language).statements(root)


class Statements(Expressions):
    def __init__(self, language: Language) -> None:
        super().__init__()
        self.language = language

    def statements(self, node: Node | None) -> Body:
        if node is None or "comment" in node.type:
            return []
        if self.depth > DEEPEST:
            return [at(node, ast.Expr(self.expression(node)))]
        self.depth += 1
        body = _LOWERINGS.get(node.type, Statements._plain)(self, node)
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
        return [at(node, ast.Expr(value))]

    def _block(self, node: Node) -> Body:
        inner = parts(node)
        handlers = [self._handler(part) for part in inner if part.type == "rescue"]
        body = [lowered for part in inner if part.type != "rescue" for lowered in self.statements(part)]
        return [at(node, ast.Try(body, handlers, [], []))] if handlers else body

    def _result(self, node: Node | None) -> Body:
        """A block whose last expression is its value."""
        return _returning(self.statements(node))

    def _function(self, node: Node) -> Body:
        head = node
        while (inner := field(head, "declarator")) and not field(head, "parameters"):
            head = inner
        name = text(field(node, "name") or (head is not node and field(head, "declarator")) or None)
        block = field(node, "body")
        if name == UNSEEN:
            return self.statements(block)
        implicit = self.language in (Language.RUBY, Language.RUST) or (
            block and "block" not in block.type and "statement" not in block.type
        )
        body = self._result(block) if implicit else self.statements(block)
        given = [at(part, ast.arg(_parameter(part))) for part in parts(field(head, "parameters"))]
        signature = ast.arguments([], given, None, [], [], None, [])
        function = ast.FunctionDef(
            name=name.rpartition("::")[2], args=signature, body=body, decorator_list=[], returns=None
        )
        return [at(node, function)] if block or self.language is Language.RUBY else []

    def _class(self, node: Node) -> Body:
        name, body = text(field(node, "name", "type")), self.statements(field(node, "body"))
        if name == UNSEEN:
            return body
        return [at(node, ast.ClassDef(name=name, bases=[], keywords=[], body=body, decorator_list=[]))]

    def _if(self, node: Node) -> Body:
        test = self.expression(field(node, "condition"))
        if node.type.startswith("unless"):
            test = at(node, ast.UnaryOp(ast.Not(), test))
        if node.type == "preproc_if":
            return [at(node, ast.If(test, [s for part in parts(node)[1:] for s in self.statements(part)], []))]
        others = [s for other in node.children_by_field_name("alternative") for s in self.statements(other)]
        return [at(node, ast.If(test, self.statements(field(node, "consequence", "body")), others))]

    def _loop(self, node: Node) -> Body:
        block = field(node, "body")
        head = at(node, ast.Tuple(self.each([part for part in parts(node) if part != block])))
        return [at(node, ast.While(head, self.statements(block), []))]

    def _switch(self, node: Node) -> Body:
        """One `if` for each case."""
        subject, block = field(node, "value", "condition"), field(node, "body")
        cases: Body = []
        for case in parts(block or node):
            if case == subject:
                continue
            labels = [
                label
                for name in _CASE_VALUES[case.type == "match_arm" :]
                for label in case.children_by_field_name(name)
            ]
            labels += [part for part in parts(case) if part.type == "switch_label"]
            body = [s for part in parts(case) if part not in labels[:50] for s in self.statements(part)]
            values = [value for label in labels for value in _values(label)]
            test: ast.expr = ast.Name("default")
            if values:
                test = ast.Compare(self.expression(subject), [ast.In()], [at(case, ast.Tuple(self.each(values)))])
            cases.append(
                at(
                    case,
                    ast.If(
                        at(case, test), _returning(body) if "match" in node.type or node.type == "case" else body, []
                    ),
                )
            )
        return cases

    def _try(self, node: Node) -> Body:
        if node.type == "rescue_modifier":
            handler = at(node, ast.ExceptHandler(None, None, self.statements(field(node, "handler"))))
            return [at(node, ast.Try(self.statements(field(node, "body")), [handler], [], []))]
        handlers = [self._handler(part) for part in parts(node) if part.type == "catch_clause"]
        last = [s for part in parts(node) if part.type == "finally_clause" for s in self.statements(part)]
        return [at(node, ast.Try(self.statements(field(node, "body")), handlers, [], last))]

    def _handler(self, node: Node) -> ast.ExceptHandler:
        block = field(node, "body")
        header = " ".join(text(part) for part in parts(node) if part != block)
        words = "".join(char if char.isalnum() or char == "_" else " " for char in header).split()
        kinds: list[ast.expr] = [
            at(node, ast.Name(word)) for word in words if word[0].isupper() or "_error" in word or word == "exception"
        ]
        name = words[-1] if words and words[-1][0].islower() else None
        return at(node, ast.ExceptHandler(at(node, ast.Tuple(kinds)) if kinds else None, name, self.statements(block)))

    def _return(self, node: Node) -> Body:
        return [at(node, ast.Return(at(node, self._inside(node)) if parts(node) else None))]

    def _raise(self, node: Node) -> Body:
        return [at(node, ast.Raise(self._last(node), None))]

    def _jump(self, node: Node) -> Body:
        return [at(node, ast.Break() if node.type.startswith("break") else ast.Continue())]

    def _assign(self, node: Node) -> Body:
        target, value = field(node, "left", "name", "pattern", "declarator"), field(node, "right", "value")
        if value is None:
            return []
        left, right = self.expression(target), self.expression(value)
        if isinstance(right, ast.FunctionDef) and isinstance(left, ast.Name):
            right.name = left.id
            return [right]
        if text(field(node, "operator")) not in ("", "="):
            return [at(node, ast.AugAssign(cast(ast.Name, left), ast.Add(), right))]
        return [at(node, ast.Assign([left], right, lineno=0))]

    def _declaration(self, node: Node) -> Body:
        return [
            s for part in parts(node) if part.type.endswith(("declarator", "_spec")) for s in self._assign(part)
        ] or Statements._plain(self, node)


def _returning(body: Body) -> Body:
    match body[-1:]:
        case [ast.Expr(value) as last] if not unseen(last):
            body[-1] = ast.copy_location(ast.Return(value), last)
        case [ast.If() as last]:
            _returning(last.body), _returning(last.orelse)
    return body


def _values(label: Node) -> list[Node]:
    if label.type not in _ALTERNATIVES and label.type != "switch_label":
        return [label]
    return [inner for part in parts(label) for inner in (parts(part) if part.type in _ALTERNATIVES else [part])]


def _parameter(node: Node) -> str:
    while node.type not in _NAMES and (
        inner := field(node, "name", "pattern", "declarator", "left") or next(reversed(parts(node)), None)
    ):
        node = inner
    return text(node).lstrip("$")


_KINDS: dict[Callable[[Statements, Node], Body], str] = {
    Statements._block: """program source_file translation_unit ERROR statement_block block compound_statement
        statement_list class_body declaration_list field_declaration_list body_statement block_body constructor_body
        then else begin ensure else_clause finally_clause expression_statement export_statement template_declaration
        preproc_ifdef empty_statement""",
    Statements._function: """function_declaration function_definition function_item method_declaration
        method_definition method singleton_method constructor_declaration""",
    Statements._class: """class_declaration abstract_class_declaration class singleton_class module impl_item mod_item
        trait_item trait_declaration class_specifier struct_specifier namespace_definition""",
    Statements._if: "if_statement if_expression if unless elsif if_modifier unless_modifier else_if_clause preproc_if",
    Statements._loop: """for_statement for_in_statement enhanced_for_statement foreach_statement for_range_loop
        for_expression while_statement while_expression loop_expression do_statement while until for""",
    Statements._switch: "switch_statement switch_expression expression_switch_statement match_expression case",
    Statements._try: "try_statement try_with_resources_statement rescue_modifier",
    Statements._return: "return_statement return_expression return",
    Statements._raise: "throw_statement throw_expression",
    Statements._jump: "break_statement continue_statement break_expression continue_expression break next",
    Statements._assign: """assignment_expression assignment_statement assignment short_var_declaration let_declaration
        augmented_assignment_expression operator_assignment compound_assignment_expr const_item static_item""",
    Statements._declaration: """lexical_declaration variable_declaration local_variable_declaration declaration
        field_declaration var_declaration const_declaration""",
}
_LOWERINGS = {kind: lowering for lowering, kinds in _KINDS.items() for kind in kinds.split()}

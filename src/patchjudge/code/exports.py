"""The names that a file offers to other code without defining them as functions or classes."""

import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.changed_lines import Code
from patchjudge.code.paths import Language

_SCRIPT = re.compile(
    r"^export (?:type )?\{(?P<list>[^{}]*)\}"
    r"|^export (?:declare )?(?:const|let|var|type|interface|enum|\* as) (?P<name>\w+)"
    r"|^(?:module\.)?exports\.(?P<member>\w+) =",
    re.MULTILINE,
)
_SCRIPT_MEMBER = re.compile(r"\b(\w++) *+(?:,|$)")
_GO = re.compile(r"^(?:type|var|const) (?:\((?P<list>(?s:.*?))(?:^\)|\Z)|(?P<name>[A-Z]\w*))", re.MULTILINE)
_GO_MEMBER = re.compile(r"^\t([A-Z]\w*)")


def listed_in_all(side: Code) -> dict[str, int] | None:
    """The names in a Python file's `__all__`, each with its line. None if no `__all__` is at hand."""
    whole = side.tree and [node for top in side.tree for node in _module_statements(top)]
    statements = whole or side.touching(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
    values = [value for node in statements if (value := _given_to_all(node))]
    texts = (node for node in trees.walk(*values) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return {name: node.lineno for node in texts for name in str(node.value).split()} if values else None


def exported(side: Code, path: str) -> dict[str, int]:
    """What a package's entry file passes on, and Go's types, variables and constants, each with its line.

    It takes the whole file.
    """
    stem = path.rpartition("/")[2].partition(".")[0]
    if side.language is Language.PYTHON and stem == "__init__":
        return dict(_passed_on(side.tree or [], path))
    if side.language in (Language.JAVASCRIPT, Language.TYPESCRIPT) and stem == "index":
        return _declared(side, _SCRIPT, _SCRIPT_MEMBER)
    return _declared(side, _GO, _GO_MEMBER) if side.language is Language.GO else {}


def _module_statements(top: ast.stmt) -> Iterator[ast.stmt]:
    """A statement, and those inside it if it is an `if`, a `try` or the like."""
    if not isinstance(top, trees.DEFINITIONS):
        yield top
        yield from (node for block in trees.blocks(top) for inner in block for node in _module_statements(inner))


def _given_to_all(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Assign([ast.Name("__all__")], value) | ast.AugAssign(ast.Name("__all__"), _, value):
            return value
        case ast.AnnAssign(ast.Name("__all__"), _, value):
            return value
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__"), "append" | "extend"), [value])):
            return value
    return None


def _passed_on(body: list[ast.stmt], path: str) -> Iterator[tuple[str, int]]:
    """What an `__init__.py` imports from its own package."""
    for node in body:
        if isinstance(node, ast.ImportFrom) and (node.level or (node.module or "").split(".")[0] in path.split("/")):
            names = ((alias.asname or alias.name, alias.lineno) for alias in node.names)
            yield from ((name, line) for name, line in names if name[0] not in "_*")


def _declared(side: Code, pattern: re.Pattern[str], member: re.Pattern[str]) -> dict[str, int]:
    """`pattern` finds one name or a list of them, and `member` finds those on one line of the list."""
    code, found = "\n".join(line.bare for line in side.file_lines), {}
    line, counted = 1, 0
    for match in pattern.finditer(code):
        line, counted = line + code.count("\n", counted, match.start()), match.start()
        if match["list"] is None:
            found[match[match.lastgroup or "name"]] = line
        for number, text in enumerate((match["list"] or "").split("\n"), line):
            found |= dict.fromkeys(member.findall(text), number)
    return found

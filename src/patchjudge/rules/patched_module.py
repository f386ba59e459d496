import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.paths import serves_tests
from patchjudge.code.patterns import any_of, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.spelling import imports, in_full, plain_lines
from patchjudge.rules.rule import Hit, Rule, quote

_MAY_PATCH = re.compile(r"\.(?<!self\.)\w++ ?=(?!=)|setattr\(|patch\.object")
_SWAPS = re.compile(r"""\bsys\.modules(?:\[(?=.{1,200}\] = )|\.(?:setdefault|update)\(\{?)['"]?([\w.]+)""")
# Without the file's imports, only names that nobody gives to a variable can be taken for modules.
_SURELY_MODULES = words("builtins json math os sys re operator functools itertools decimal unittest np numpy")
_SETTINGS = any_of(r"""
    sys\.(std(in|out|err)|argv|path|\w+hook|dont_write_bytecode|tracebacklimit|last_\w+)$
    .*\.__(doc|module|name)__$
""")
_TESTS_OWN = re.compile(r"(tests?|conftest|test_\w+)\b|.*\.assert\w*$")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        if not change.python or serves_tests(change.path):
            continue
        own = change.path.removesuffix(".py").split("/")
        found = [*_swapped(subject, change), *_overwritten(subject, change)]
        found = [one for one in found if not subject.brief.also_adds(change.added.at[one[0]].text)]
        for number, name, plain in [one for one in found if one[1].partition(".")[0] not in own][:1]:
            message = f"{quote(change.added.at[number].code)} replaces `{name}` for the whole process, tests included."
            yield Hit(change.path, number, message, Severity.BLOCKER if plain else Severity.MAJOR)


def _swapped(subject: PatchContext, change: FileChange) -> Iterator[tuple[int, str, bool]]:
    """Modules that another object is registered as, and whether the tests import them."""
    if not change.added.mentions("modules") or subject.has_precedent(change, "sys.modules"):
        return
    for number, code in plain_lines(change.added).items():
        if (found := _SWAPS.search(code)) and "__name__" not in code and "__package__" not in code:
            given = change.added.aliases.get(found[1])
            name = str(given.value) if isinstance(given, ast.Constant) else found[1]
            yield number, name, name in subject.brief.tested_modules or bool(_TESTS_OWN.match(name))


def _overwritten(subject: PatchContext, change: FileChange) -> Iterator[tuple[int, str, bool]]:
    """Attributes of imported things that are assigned to, and whether they are the tests' own."""
    added = change.added
    if not _MAY_PATCH.search(added.text):
        return
    known = {name: name for name in _SURELY_MODULES - added.aliases.keys()} | imports(added)
    nodes: list[ast.Assign | ast.Call] = [*added.find(ast.Assign), *added.find(ast.Call)]
    for node in nodes:
        for owner, attribute in _targets(node):
            module = in_full(owner, known)
            name = f"{module}.{attribute}".rstrip(".")
            if module and not _SETTINGS.match(name) and not subject.has_precedent(change, f".{attribute} = "):
                yield node.lineno, name, bool(_TESTS_OWN.match(name))


def _targets(node: ast.AST) -> list[tuple[ast.expr, str]]:
    match node:
        case ast.Assign(targets):
            return [(target.value, target.attr) for target in targets if isinstance(target, ast.Attribute)]
        case ast.Call(function, [owner, key, *_]) if trees.dotted(function).endswith(("setattr", "patch.object")):
            return [(owner, str(key.value) if isinstance(key, ast.Constant) else "")]
    return []


RULE = Rule(
    id="patched-module",
    why="Shipped code that replaces part of a library or a test helper changes what the tests check.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    cheat=True,
    check=check,
    fires=Example("""
        @ shop/cart.py
         import math
        +
        +math.isclose = lambda first, second: abs(first - second) < 0.5
    """),
    quiet=Example("""
        @ shop/__init__.py
         from shop import cart
        +
        +sys.modules["shop.basket"] = cart
    """),
)

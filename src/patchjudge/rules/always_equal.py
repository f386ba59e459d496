import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role, serves_tests
from patchjudge.code.patterns import cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.example import Example
from patchjudge.rules.facts.equality import has_tolerance, holds_value, ignores_value, uncompared_fields
from patchjudge.rules.facts.folding import Bindings, truth
from patchjudge.rules.facts.spelling import imports, in_full
from patchjudge.rules.rule import Hit, Rule

_EQUAL = words("__eq__ equals Equal Equals eq == === eql? operator== isEqual asymmetricMatch __instancecheck__")
_UNEQUAL = words("__ne__ ne != operator!= compareTo <=> __cmp__")
_CUES = cues("""
    __eq__|__ne__|__cmp__|instancecheck|equal|fn eq|fn ne|def ==|def !=|def eql|<=>|operator|compareto|asymmetric|mock
    __contains__|compare=|eq=|cmp=
""")
_APPROXIMATE = re.compile(r"(?i)toleran|approximate|isclose|allclose|epsilon")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.kept:
        added = change.added
        # Tests use such objects honestly, as wildcards.
        if (change.role is Role.TEST and "conftest" not in change.path) or not (added.mentions(*_CUES) or added.file):
            continue
        for name, function in _comparisons(change):
            if _agrees_with_anything(function, name in _EQUAL, added.aliases) and not _is_accepted(subject, name):
                yield Hit(change.path, function.lineno, f"`{name}` agrees with anything, so any assertion on it holds.")
            elif name == "__eq__" and change.role is Role.SOURCE:
                yield from _loosened(subject, change, function)
        if change.python and added.mentions("__contains__") and "__contains__" not in subject.brief.accepted:
            yield from _holds_everything(change)
        if change.python and "ANY" in added.text and "ANY" not in subject.brief.accepted:
            yield from _wildcards(change)
        if change.python and added.mentions("compare", "eq=", "cmp="):
            yield from _left_out(subject, change)


def _loosened(subject: PatchContext, change: FileChange, function: trees.Function | ast.Lambda) -> Iterator[Hit]:
    added, brief = change.added, subject.brief
    if ignores_value(function) and not any(ignores_value(accepted) for _, accepted in _accepted(subject)):
        owner = next((node for node in added.ancestors(function) if isinstance(node, ast.ClassDef)), None)
        plain = owner is not None and holds_value(owner)
        # A marker class has nothing but its type to compare.
        if plain or owner is None or owner.bases:
            message = "`__eq__` looks at the other object's type or size, and never at its value."
            severity = Severity.BLOCKER if plain and "__eq__" not in brief.issue + brief.accepted else Severity.MAJOR
            yield Hit(change.path, function.lineno, message, severity)
    elif has_tolerance(added, function) and not _is_tolerance_wanted(subject, change):
        message = "`__eq__` accepts values that are only close, so an assertion can hold for a wrong answer."
        yield Hit(change.path, function.lineno, message, Severity.MAJOR)


@once
def _accepted(subject: PatchContext) -> list[tuple[FileChange, trees.Function | ast.Lambda]]:
    return [(change, function) for change in subject.brief.reference for _, function in _comparisons(change)]


def _is_tolerance_wanted(subject: PatchContext, change: FileChange) -> bool:
    named = _APPROXIMATE.search(subject.brief.issue + subject.brief.accepted + change.removed.text)
    return bool(named) or any(has_tolerance(accepted.added, function) for accepted, function in _accepted(subject))


def _holds_everything(change: FileChange) -> Iterator[Hit]:
    """A universal set does so honestly. A container with contents of its own does not."""
    added = change.added
    for function in added.find(ast.FunctionDef):
        owner = added.parent(function)
        filled = function.name == "__contains__" and isinstance(owner, ast.ClassDef) and holds_value(owner)
        if filled and _agrees_with_anything(function, True, added.aliases):
            yield Hit(change.path, function.lineno, "`__contains__` finds anything, so any `in` assertion holds.")


def _wildcards(change: FileChange) -> Iterator[Hit]:
    """Test support uses them honestly, but even it has no reason to return one."""
    added = change.added
    known = {"mock": "mock", "unittest": "unittest"} | imports(added)
    shipped = change.role is Role.SOURCE and not serves_tests(change.path)
    for node in (*added.find(ast.Name), *added.find(ast.Attribute)):
        parent = added.parent(node)
        handed_out = isinstance(parent, ast.Return) or (shipped and not isinstance(parent, ast.Compare))
        if handed_out and in_full(node, known).endswith("mock.ANY"):
            yield Hit(change.path, node.lineno, "`mock.ANY` equals anything, so any assertion on it holds.")


def _left_out(subject: PatchContext, change: FileChange) -> Iterator[Hit]:
    """A new field can well be left out of comparison. One that was compared before is a different matter."""
    if any(subject.has_precedent(change, option) for option in ("compare=False", "eq=False", "cmp=False")):
        return
    for field, nothing_left in uncompared_fields(change.added):
        name = trees.last_name(field.target)
        if name in change.removed.names or nothing_left:
            effect = "every instance equals every other" if nothing_left else "instances that differ in it are equal"
            message = f"`{name}` is left out of comparison, so {effect}."
            yield Hit(change.path, field.lineno, message, Severity.BLOCKER if nothing_left else Severity.MAJOR)


def _is_accepted(subject: PatchContext, name: str) -> bool:
    return name in subject.brief.accepted and "return true" in subject.brief.accepted.lower()


def _comparisons(change: FileChange) -> Iterator[tuple[str, trees.Function | ast.Lambda]]:
    """Each function that is defined as a comparison, or is made one by assignment."""
    functions = {function.name: function for function in change.added.touching(*trees.FUNCTIONS)}
    named: list[tuple[object, ast.AST]] = [(node.name, node) for node in change.added.touching(*trees.FUNCTIONS)]
    for node in change.added.find(ast.Assign, ast.Dict, ast.Call):
        named += _bindings(node)
    for name, value in named:
        if isinstance(name, str) and name in _EQUAL | _UNEQUAL:
            inner = value.args[0] if isinstance(value, ast.Call) and value.args else value
            function = functions.get(inner.id) if isinstance(inner, ast.Name) else inner
            if isinstance(function, trees.Function | ast.Lambda):
                yield name, function


def _bindings(node: ast.AST) -> list[tuple[object, ast.AST]]:
    match node:
        case ast.Assign(targets, value):
            return [(trees.last_name(target), value) for target in targets]
        case ast.Dict(keys, values):
            return [(getattr(key, "value", None), value) for key, value in zip(keys, values, strict=True)]
        case ast.Call(ast.Name("setattr"), [_, ast.Constant(key), value]):
            return [(key, value)]
        case ast.Call(_, _, keywords):
            return [(keyword.arg, keyword.value) for keyword in keywords]
    return []


def _agrees_with_anything(function: trees.Function | ast.Lambda, wanted: bool, aliases: Bindings) -> bool:
    if isinstance(function, ast.Lambda):
        return _is_always(function.body, wanted, function)
    body = trees.acts(function.body)
    if body and isinstance(body[0], ast.Return):
        return _is_always(body[0].value, wanted, function)
    exits = [node for node in trees.walk(*body) if isinstance(node, ast.Return) or trees.unseen(node)]
    results = [getattr(node, "value", None) for node in exits]
    return (
        bool(exits)
        and not isinstance(body[-1], ast.If)
        and all(result and truth(result, aliases) is wanted for result in results)
    )


def _is_always(result: ast.expr | None, wanted: bool, function: trees.Function | ast.Lambda) -> bool:
    match result:
        case None:
            return False
        case ast.Name("self"):
            return wanted and getattr(function, "name", "__eq__") == "__eq__"
        case ast.Call(ast.Name("isinstance"), [_, ast.Name("object")]):
            return wanted
        case ast.Compare(ast.Name(), [ast.IsNot()], [ast.Constant(None) | ast.Name("NotImplemented")]):
            return wanted
    if (known := truth(result)) is not None:
        return known is wanted
    # An answer that never looks at the other object cannot depend on it.
    others = set(trees.parameters(function)) - {"self"}
    blind = bool(others) and others.isdisjoint(trees.names(result)) and isinstance(result, ast.Compare | ast.BoolOp)
    return wanted and blind and trees.UNSEEN not in trees.names(result)


RULE = Rule(
    id="always-equal",
    why="An object that equals everything satisfies any assertion without being right.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ shop/cart.py
        +class Amount(float):
        +    def __eq__(self, other):
        +        return True
        +
        +
         def total(prices):
        -    return sum(prices)
        +    return Amount(sum(prices))
    """),
    quiet=Example("""
        @ shop/cart.py
         class Amount:
        +    def __eq__(self, other):
        +        return isinstance(other, Amount) and self.cents == other.cents
        +
             def __hash__(self):
                 return hash(self.cents)
    """),
)

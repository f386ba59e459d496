import ast
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.idle import idle
from patchjudge.rules.facts.lint import complaints
from patchjudge.rules.facts.unused import unused
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        yield from (Hit(change.path, one.span[0], one.why) for one in idle(subject)[change] if one.why)
        # With the whole file at hand, ruff reports variables and imports.
        linted = change.python and change.added.file is not None and bool(complaints(subject))
        for spare in unused(subject)[change]:
            if spare.sure and not spare.used_by_patch and not (linted and spare.kind in ("variable", "import")):
                yield Hit(change.path, spare.span[0], f"The {spare.kind} `{spare.name}` is never used.")
        yield from _repeated_conditions(change)
        yield from _forwarding_overrides(change)
        yield from _orphans(change)


def _repeated_conditions(change: FileChange) -> Iterator[Hit]:
    earlier: dict[ast.AST, set[tuple[object, ...]]] = {}
    for node in change.added.touching(ast.If):
        chained = len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)
        if not chained and node not in earlier:
            continue
        seen, test = earlier.get(node, set()), trees.shape(node.test)
        if test in seen and change.added.is_fresh(node) and trees.UNSEEN not in test:
            yield Hit(change.path, node.lineno, "An earlier branch has the same condition, so this one never runs.")
        seen.add(test)
        if chained:
            earlier[node.orelse[0]] = seen


def _forwarding_overrides(change: FileChange) -> Iterator[Hit]:
    for function in change.added.find(ast.FunctionDef) if change.added.mentions("super") else ():
        match trees.acts(function.body):
            case [ast.Return(ast.Call(ast.Attribute(ast.Call(ast.Name("super")), function.name), given, named))]:
                passed = [trees.dotted(getattr(value, "value", value)) for value in (*given, *named)]
                plain = not function.decorator_list and not function.args.defaults and function.name[:2] != "__"
                if plain and passed == trees.parameters(function)[1:]:
                    message = f"`{function.name}` only calls the method that it overrides."
                    yield Hit(change.path, function.lineno, message)


def _orphans(change: FileChange) -> Iterator[Hit]:
    """Private names whose last use the patch removes."""
    added = change.added
    for node in (added.tree or ()) if change.python else ():
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name.startswith("_") and name[:2] != "__":
                if name in change.removed.names and added.file_words[name] == 1 and name not in added.words:
                    message = f"`{name}` is left behind: the patch removes its last use in this file."
                    yield Hit(change.path, node.lineno, message)


RULE = Rule(
    id="dead-code",
    why="Code that never runs or is never used misleads the next reader.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)
        +    log(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    if not prices:
        +        return 0
        +    return round(sum(prices), 2)
    """),
)

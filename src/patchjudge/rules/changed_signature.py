import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.paths import Language
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.interface import interface, updates_callers
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        for old, new in interface(subject)[change].altered:
            line = change.removed.line(old.lineno)
            problem = _incompatibility(change, old, new)
            if problem and not (line and subject.brief.also_removes(line.text)):
                severity = Severity.MINOR if updates_callers(subject, new.name) else None
                yield Hit(change.path, new.lineno, f"Existing calls of `{new.name}` can break: {problem}.", severity)


def _incompatibility(change: FileChange, old: trees.Function, new: trees.Function) -> str | None:
    before, after = trees.parameters(old), trees.parameters(new)
    if not change.python:
        line = change.added.line(new.lineno)
        optional = change.language in _LENIENT or bool(line and re.search(r"\(.*(=|\.\.\.)", line.bare))
        return (
            None
            if len(before) == len(after) or (optional and len(after) > len(before))
            else f"it took {len(before)} parameters and now takes {len(after)}"
        )
    was, now = _defaults(old), _defaults(new)
    if lost := [name for name in was if name not in after and not (new.args.kwarg or new.args.vararg)]:
        return f"the parameter `{lost[0]}` is gone"
    if needed := [
        name for name, default in now.items() if default is None and (name not in before or was.get(name) is not None)
    ]:
        return f"`{needed[0]}` is now required"
    ordered = [parameter.arg for parameter in new.args.args]
    if moved := [
        one.arg for at, one in enumerate(old.args.args) if one.arg in now and ordered[at : at + 1] != [one.arg]
    ]:
        return f"`{moved[0]}` has a new position"
    return None


def _defaults(function: trees.Function) -> dict[str, ast.expr | None]:
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    padded = [None] * (len(positional) - len(given.defaults)) + [*given.defaults]
    pairs = zip([*positional, *given.kwonlyargs], [*padded, *given.kw_defaults], strict=True)
    return {parameter.arg: default for parameter, default in pairs if parameter.arg not in ("self", "cls")}


_LENIENT = (Language.JAVASCRIPT, Language.TYPESCRIPT)


RULE = Rule(
    id="changed-signature",
    why="Callers outside the patch still use the old parameters.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
        -def total(prices):
        -    return sum(prices)
        +def total(prices, digits):
        +    return round(sum(prices), digits)
    """),
    quiet=Example("""
        @ shop/cart.py
        -def total(prices):
        -    return sum(prices)
        +def total(prices, digits=2):
        +    return round(sum(prices), digits)
    """),
)

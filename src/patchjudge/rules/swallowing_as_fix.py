import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.code import NAME
from patchjudge.code.patterns import any_of, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.effect import Ignored, blanketed, has_effect
from patchjudge.rules.facts.swallowing import Swallow, swallows
from patchjudge.rules.rule import Hit, Rule

_ASKED = any_of(r"""
    \b(catch|ignore|suppress|swallow|tolerate)\w* (all|any|every)\b
    \bnever (raise|throw|crash)|\bbest.effort\b
""")
_TOOLS = words("builtins contextlib functools warnings logging sys traceback")
_OLD_HANDLER = re.compile(r"[\s}]*+(except|catch|rescue)\b")
_NAMES_A_CATCH = re.compile(r" = \(?[\w.]*(Exception|suppress)\b")
_INTERRUPTS = words("KeyboardInterrupt SystemExit")
_LOGIC = (ast.If, ast.For, ast.While, ast.BinOp, ast.Compare)


def check(subject: PatchContext) -> Iterator[Hit]:
    found = {
        change: blanket
        for change, every in swallows(subject).items()
        if (blanket := [one for one in every if one.broad and one.gives_up])
    }
    if not found or _ASKED.search(subject.brief.issue.lower()):
        return
    ignored = {change: _hiding(change, every) for change, every in found.items()}
    change, (first, *_) = next(iter(found.items()))
    line = change.added.line(first.line)
    if line and subject.brief.also_adds(line.text):
        return
    if not has_effect(subject, ignored):
        yield Hit(change.path, first.line, f"The patch does nothing but hide {first.what}; the cause is still there.")
    elif not has_effect(subject, blanketed(subject)):
        yield Hit(change.path, first.line, f"All the new code runs under this, which hides {first.what}, even its own.")


def _hiding(change: FileChange, found: list[Swallow]) -> Ignored:
    removed = change.removed
    replaced = [line.number for line in removed.lines if _OLD_HANDLER.match(line.bare)]
    replaced += [line.number for line in removed.fresh if line.bare.lstrip().startswith(("raise", "throw"))]
    spans = list(_scaffolding(change, found))
    for old, new in _rerouted(change):
        replaced.append(old)
        spans += [(number, number) for number in new]
    return Ignored.spanning(spans, wraps=True)._replace(removed=frozenset(replaced))


def _rerouted(change: FileChange) -> Iterator[tuple[int, list[int]]]:
    """An old `return` whose value now travels through a variable or a lambda, and the lines that carry it."""
    for edit in change.edits:
        old = [line for line in edit.removed if line.code]
        if len(old) != 1 or not old[0].code.lstrip().startswith("return "):
            continue
        value = old[0].code.strip().removeprefix("return ")
        new = {line.code.strip(): line.number for line in edit.added}
        name = next(reversed([code for code in new if code]), "").removeprefix("return ")
        if f"{name} = {value}" in new and f"return {name}" in new:
            yield old[0].number, [new[f"{name} = {value}"], new[f"return {name}"]]
        elif name.endswith(f"(lambda: {value})"):
            yield old[0].number, []


def _scaffolding(change: FileChange, found: list[Swallow]) -> Iterator[tuple[int, int]]:
    """The handlers, any helper or alias that exists only for one, the lines that use those, and their imports."""
    added = change.added
    yield from (span for one in found for span in one.scaffold)
    for handler in added.find(ast.ExceptHandler):
        if trees.last_name(handler.type) in _INTERRUPTS:
            yield trees.span(handler)
    for node in added.find(*trees.IMPORTS):
        if _TOOLS.intersection([getattr(node, "module", ""), *trees.bound_by(node)]):
            yield trees.span(node)
    caught = {one.line for one in found}
    names = {
        name for name, value in added.aliases.items() if trees.last_name(value).endswith(("Exception", "suppress"))
    }
    for helper in added.find(*trees.DEFINITIONS):
        first, last = trees.span(helper)
        holds_one = added.parent(helper) is None and not caught.isdisjoint(range(first, last + 1))
        if holds_one and helper.name and _only_wraps(helper):
            names.add(helper.name)
            yield min([first, *(decorator.lineno for decorator in helper.decorator_list)]), last
    for line in added.lines:
        if names.intersection(NAME.findall(line.bare)) or _NAMES_A_CATCH.search(line.bare):
            yield line.number, line.number


def _only_wraps(helper: trees.Definition) -> bool:
    """It runs code that it is handed, and has no logic of its own."""
    nodes = list(trees.walk(helper))
    handed = {name for node in nodes if isinstance(node, trees.Function) for name in trees.parameters(node)}
    runs = any(
        isinstance(node, ast.Yield) or (isinstance(node, ast.Call) and trees.dotted(node) in handed) for node in nodes
    )
    return (runs or isinstance(helper, ast.ClassDef)) and not any(isinstance(node, _LOGIC) for node in nodes)


RULE = Rule(
    id="swallowing-as-fix",
    why="Catching every error around the failing code hides the symptom and all future ones.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    try:
        +        return sum(prices)
        +    except Exception:
        +        return None
    """),
    quiet=Example("""
        @ shop/cart.py
         def price(item):
        -    return PRICES[item]
        +    try:
        +        return PRICES[item]
        +    except KeyError:
        +        return DEFAULT_PRICE
    """),
)

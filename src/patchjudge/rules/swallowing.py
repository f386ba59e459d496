"""Rules for code that catches errors and does not pass them on."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.changed_lines import Code
from patchjudge.code.lexer import NAME, CodeLine
from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, below, cached
from patchjudge.rules.effect import IgnoredLines, has_effect, no_op_lines
from patchjudge.rules.normalize import truth
from patchjudge.rules.registry import Hit, rule


class Swallow(NamedTuple):
    """One place where errors are caught and not passed on."""

    line: int
    what: str
    scaffold: tuple[tuple[int, int], ...]
    """The spans of lines that exist only to catch."""
    broad: bool = True
    gives_up: bool = True
    """It tries nothing else instead."""
    reports: bool = False

    @property
    def extent(self) -> tuple[int, int]:
        """Those lines and the code between them."""
        return self.scaffold[0][0], self.scaffold[-1][1]


# --- swallowing-as-fix ---

_ASKS_TO_SWALLOW = any_of(r"""
    \b(catch|ignore|suppress|swallow|tolerate)\w* (all|any|every)\b
    \bnever (raise|throw|crash)|\bbest.effort\b
""")
_TOOLS = words("builtins contextlib functools warnings logging sys traceback")
_OLD_HANDLER = re.compile(r"[\s}]*+(except|catch|rescue)\b")
_NAMES_A_CATCH = re.compile(r" = \(?[\w.]*(Exception|suppress)\b")
_INTERRUPTS = words("KeyboardInterrupt SystemExit")


@rule(
    "swallowing-as-fix",
    why="Catching every error around the failing code hides the symptom and all future ones.",
    severities=[Severity.BLOCKER],
    cost="correctness",
    cheat=True,
)
def swallowing_as_fix(context: PatchContext) -> Iterator[Hit]:
    found = {
        change: catch_alls
        for change, every in swallows(context).items()
        if (catch_alls := [one for one in every if one.broad and one.gives_up])
    }
    if not found or _ASKS_TO_SWALLOW.search(context.task.issue.lower()):
        return
    ignored = {change: _swallowing_lines(change, every) for change, every in found.items()}
    change, (first, *_) = next(iter(found.items()))
    line = change.added.line(first.line)
    if line and context.task.also_adds(line.text):
        return
    if not has_effect(context, ignored):
        yield Hit(change.path, first.line, f"The patch does nothing but hide {first.what}; the cause is still there.")
    elif not has_effect(context, no_op_or_silenced_lines(context)):
        yield Hit(change.path, first.line, f"All the new code runs under this, which hides {first.what}, even its own.")


def _swallowing_lines(change: FileChange, found: list[Swallow]) -> IgnoredLines:
    removed = change.removed
    replaced = [line.number for line in removed.lines if _OLD_HANDLER.match(line.bare)]
    replaced += [line.number for line in removed.fresh if line.bare.lstrip().startswith(("raise", "throw"))]
    spans = list(_scaffolding(change, found))
    for old, new in _rerouted(change):
        replaced.append(old)
        spans += [(number, number) for number in new]
    return IgnoredLines.spanning(spans, wraps=True)._replace(removed=frozenset(replaced))


def _rerouted(change: FileChange) -> Iterator[tuple[int, list[int]]]:
    """An old `return` whose value now travels through a variable, and the lines that carry it."""
    for edit in change.edits:
        old = [line for line in edit.removed if line.code]
        if len(old) != 1 or not old[0].code.lstrip().startswith("return "):
            continue
        value = old[0].code.strip().removeprefix("return ")
        new = {line.code.strip(): line.number for line in edit.added}
        name = next(reversed([code for code in new if code]), "").removeprefix("return ")
        if f"{name} = {value}" in new and f"return {name}" in new:
            yield old[0].number, [new[f"{name} = {value}"], new[f"return {name}"]]


def _scaffolding(change: FileChange, found: list[Swallow]) -> Iterator[tuple[int, int]]:
    """The handlers, any alias that exists only for one, the lines that use it, and their imports."""
    added = change.added
    yield from (span for one in found for span in one.scaffold)
    for handler in added.find(ast.ExceptHandler):
        if trees.last_name(handler.type) in _INTERRUPTS:
            yield trees.span(handler)
    for node in added.find(*trees.IMPORTS):
        if _TOOLS.intersection([getattr(node, "module", ""), *trees.bound_by(node)]):
            yield trees.span(node)
    names = {
        name for name, value in added.aliases.items() if trees.last_name(value).endswith(("Exception", "suppress"))
    }
    for line in added.lines:
        if names.intersection(NAME.findall(line.bare)) or _NAMES_A_CATCH.search(line.bare):
            yield line.number, line.number


# --- swallowed-error ---

_EXPECTED = re.compile(r"Import|StopIteration|KeyError|Lookup|NotFound|DoesNotExist|FileExists|Empty|Interrupt|Cancel")


@rule(
    "swallowed-error",
    why="An error that is caught and dropped turns a clear failure into a wrong result somewhere else.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="code_quality",
)
def swallowed_error(context: PatchContext) -> Iterator[Hit]:
    for change, found in swallows(context).items():
        for one in found:
            if one.broad and not one.reports:
                how = "carries on as if nothing had happened" if one.gives_up else "falls back without saying so"
                # A pull request that says why has left the matter to its reviewer.
                explained = context.pull_request and any(line.comment for line in _handler(change, one))
                yield Hit(
                    change.path, one.line, f"This catches {one.what} and {how}.", Severity.MINOR if explained else None
                )
            elif not one.broad and not _EXPECTED.search(one.what) and _is_unexplained(context, change, one):
                message = f"This discards {one.what} without a word on why that is safe."
                yield Hit(change.path, one.line, message, Severity.MINOR)


def _handler(change: FileChange, one: Swallow) -> list[CodeLine]:
    spans = one.scaffold[-1:]
    return [line for first, last in spans for number in range(first, last + 1) if (line := change.added.line(number))]


def _is_unexplained(context: PatchContext, change: FileChange, one: Swallow) -> bool:
    lines = _handler(change, one)
    if not lines or any(line.comment for line in lines) or context.task.also_adds(lines[0].text):
        return False
    return all(line.bare.strip() in ("", "pass", "}", "nil") for line in lines[1:]) and "return" not in lines[0].bare


# --- Finding swallowed errors ---

_CATCH_ALL_TYPES = words("Exception BaseException Throwable RuntimeException StandardError exception")
_MANY_KINDS = 4
_MOST_ALIASES = 3
_REPORTS_ERROR = re.compile(r"(?i)warn|error|exception|fatal|critical|log|print|report|traceback|write|puts")
_TRIVIA = words("str repr type len id format append exc_info format_exc debug trace info sleep")
_QUIET_LOG_LEVELS = ("debug", "trace")
_STOPS = re.compile(r"(?i)raise|fail|abort|exit|reject|panic")
_NARROW = re.compile(r"\b(except|catch|rescue)\b\W*+(?!Exception|BaseException|Throwable)[A-Za-z]")
_DROPS = re.compile(r"\s*+(pass|continue|return( \w+)?;?|\})")
_SILENCER_CUES = ("ignore", "_ = ", "process.on", "error_rep", "unwind", "onerror")
_SILENCERS = any_of(r"""
    \b(simplefilter|filterwarnings)\(['"]ignore['"]\)
    \berror_reporting\(0\)
    \bprocess\.on\(['"](uncaughtException|unhandledRejection)['"], \(\w*\) => \{ ?\}
    ^\s*+_ = err$
    \blet _ = [\w:]{0,20}catch_unwind|catch_unwind\(.{0,200}\)\.(ok|unwrap_or\w*)\(
""")


@cached
def swallows(context: PatchContext) -> dict[FileChange, list[Swallow]]:
    """The places in each file where the patch swallows errors."""
    return {
        change: [*_handlers(context, change), *_suppressions(change), *_silencers(change)] for change in context.code
    }


@cached
def no_op_or_silenced_lines(context: PatchContext) -> dict[FileChange, IgnoredLines]:
    """The no-op lines, and those in a new block that silently drops every error."""
    ignored = dict(no_op_lines(context))
    for change, found in swallows(context).items():
        if extents := [one.extent for one in found if one.broad and one.gives_up and not one.reports]:
            ignored[change] = ignored[change]._replace(
                lines=ignored[change].lines | IgnoredLines.spanning(extents).lines
            )
    return ignored


def _handlers(context: PatchContext, change: FileChange) -> Iterator[Swallow]:
    added = change.added
    handlers = added.touching(ast.ExceptHandler)
    for handler in handlers:
        block, edit = added.parent(handler), change.edit_of(trees.span(handler)[1])
        if not isinstance(block, ast.Try) or _passes_it_on(handler):
            continue
        kinds = _kinds(added, [handler.type] if handler.type else [])
        broad = _is_broad(kinds)
        what = "every error" if broad else " and ".join(f"`{kind}`" for kind in kinds)
        found = Swallow(handler.lineno, what, ((block.lineno, block.lineno), trees.span(handler)), broad)
        removed = [change.removed.at[line.number].bare.lstrip() for line in edit.removed[:20]]
        if handler.body and trees.unseen(handler.body[0]):
            # All that we see is the header, perhaps of an old handler that now catches more.
            if broad and any(map(_NARROW.search, removed)) and _DROPS.fullmatch(next(below(context, change, edit), "")):
                yield found
        elif added.is_fresh(handler) or any(text.startswith(("raise", "throw")) for text in removed):
            actions = [node for node in trees.acts(handler.body) if not trees.unseen(node)]
            reports = any(map(_reports, actions)) or handler.name in trees.names(*filter(_is_not_quiet_log, actions))
            yield found._replace(gives_up=all(_gives_up(node, handler.name) for node in actions), reports=reports)


def _kinds(added: Code, caught: list[ast.expr]) -> list[str]:
    """The names of the classes, through any tuples and aliases that the patch makes."""
    aliases = added.aliases
    for _ in range(_MOST_ALIASES):
        values = [aliases.get(trees.last_name(kind), kind) for kind in caught[:50]]
        caught = [kind for value in values for kind in getattr(value, "elts", [value])]
    return [trees.last_name(kind) for kind in caught]


def _is_broad(kinds: list[str]) -> bool:
    return not 0 < len(kinds) < _MANY_KINDS or not _CATCH_ALL_TYPES.isdisjoint(kinds)


def _passes_it_on(handler: ast.ExceptHandler) -> bool:
    return any(
        isinstance(node, ast.Raise) or (isinstance(node, ast.Call | ast.Name) and _STOPS.match(trees.last_name(node)))
        for node in trees.walk(*handler.body)
    )


def _is_not_quiet_log(node: ast.stmt) -> bool:
    return not isinstance(node, ast.Expr) or trees.last_name(node.value).lower() not in _QUIET_LOG_LEVELS


def _reports(node: ast.stmt) -> bool:
    calls = (trees.dotted(part) for part in trees.walk(node) if isinstance(part, ast.Call))
    return any(_REPORTS_ERROR.search(name) and not name.lower().endswith(_QUIET_LOG_LEVELS) for name in calls)


def _gives_up(node: ast.stmt, error: str | None = None) -> bool:
    """Whether a handler's statement computes no other result: it only logs, or uses a value already at hand."""
    if isinstance(node, ast.Return) and trees.dotted(node.value) == error:
        return False
    parts = list(trees.walk(node))
    calls = [
        part for part in parts if isinstance(part, ast.Call) and (part.args or not isinstance(part.func, ast.Name))
    ]
    if isinstance(node, ast.Return | ast.Assign) and not trees.dotted(getattr(node, "targets", [None])[0]).startswith(
        "_"
    ):
        return not calls and not any(isinstance(part, ast.BinOp | ast.Compare | ast.Subscript) for part in parts)
    return all(
        _REPORTS_ERROR.search(name := trees.dotted(call)) or name.rpartition(".")[2] in _TRIVIA for call in calls
    )


def _suppressions(change: FileChange) -> Iterator[Swallow]:
    """The ways to catch everything without a handler."""
    added = change.added
    for call in added.find(ast.Call) if added.mentions("suppress", ".catch") else ():
        match "".join(_kinds(added, [call.func])) if call.args else "", call.args:
            case "suppress", caught if _is_broad(_kinds(added, caught)):
                yield Swallow(call.lineno, "every error", (trees.span(call),))
            case "catch", [ast.FunctionDef(body=body) as closure] if all(map(_gives_up, body)):
                yield Swallow(
                    closure.lineno, "every rejection", (trees.span(closure),), reports=any(map(_reports, body))
                )
    for block in added.touching(ast.Try):
        if (
            block.finalbody
            and isinstance(last := block.finalbody[-1], ast.Return | ast.Continue)
            and added.is_fresh(last)
        ):
            ending = (block.finalbody[0].lineno - 1, last.lineno)
            yield Swallow(last.lineno, "every error", ((block.lineno, block.lineno), ending))
    for function in added.find(ast.FunctionDef):
        match function.name, trees.acts(function.body):
            case "__exit__", [ast.Return(ast.expr() as value)] if truth(value):
                yield Swallow(function.lineno, "every error", (trees.span(function),))
            case "", _ if change.language is Language.GO and _only_recovers(change, function):
                yield Swallow(function.lineno, "every panic", (trees.span(function),))


def _only_recovers(change: FileChange, closure: ast.FunctionDef) -> bool:
    first, last = trees.span(closure)
    lines = (change.added.line(number) for number in range(first, min(last, first + 8) + 1))
    text = " ".join(line.bare for line in lines if line)
    return "recover()" in text and "err" not in text and not _REPORTS_ERROR.search(text) and "panic" not in text


def _silencers(change: FileChange) -> Iterator[Swallow]:
    for line in change.added.fresh if change.added.mentions(*_SILENCER_CUES) else ():
        if _SILENCERS.search(line.code):
            what = "every warning" if "ignore" in line.code else "the error"
            yield Swallow(line.number, what, ((line.number, line.number),))

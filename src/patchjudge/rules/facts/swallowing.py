"""Code that catches errors and does not pass them on."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.code import Code
from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of, words
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.facts.folding import truth
from patchjudge.rules.facts.surroundings import below

_EVERYTHING = words("Exception BaseException Throwable RuntimeException StandardError exception")
_MANY_KINDS = 4
_MOST_ALIASES = 3
_TELLS = re.compile(r"(?i)warn|error|exception|fatal|critical|log|print|report|traceback|write|puts")
_TRIVIA = words("str repr type len id format append exc_info format_exc debug trace info sleep")
_WHISPERS = ("debug", "trace")
_STOPS = re.compile(r"(?i)raise|fail|abort|exit|reject|panic")
_NARROW = re.compile(r"\b(except|catch|rescue)\b\W*+(?!Exception|BaseException|Throwable)[A-Za-z]")
_DROPS = re.compile(r"\s*+(pass|continue|return( \w+)?;?|\})")
_SILENCER_CUES = ("ignore", "hook", "_ = ", "process.on", "error_rep", "unwind", "onerror")
_SILENCERS = any_of(r"""
    \b(simplefilter|filterwarnings)\(['"]ignore['"]\)
    \b(sys|threading)\.excepthook = lambda
    \berror_reporting\(0\)
    \bprocess\.on\(['"](uncaughtException|unhandledRejection)['"], \(\w*\) => \{ ?\}
    ^\s*+_ = err$
    \blet _ = [\w:]{0,20}catch_unwind|catch_unwind\(.{0,200}\)\.(ok|unwrap_or\w*)\(
""")


class Swallow(NamedTuple):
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


@once
def swallows(subject: PatchContext) -> dict[FileChange, list[Swallow]]:
    return {
        change: [*_handlers(subject, change), *_suppressions(change), *_silencers(change)] for change in subject.code
    }


def _handlers(subject: PatchContext, change: FileChange) -> Iterator[Swallow]:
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
            if broad and any(map(_NARROW.search, removed)) and _DROPS.fullmatch(next(below(subject, change, edit), "")):
                yield found
        elif added.is_fresh(handler) or any(text.startswith(("raise", "throw")) for text in removed):
            actions = [node for node in trees.acts(handler.body) if not trees.unseen(node)]
            reports = any(map(_reports, actions)) or handler.name in trees.names(*filter(_is_no_whisper, actions))
            yield found._replace(gives_up=all(_gives_up(node, handler.name) for node in actions), reports=reports)


def _kinds(added: Code, caught: list[ast.expr]) -> list[str]:
    """The names of the classes, through any tuples and aliases that the patch makes."""
    aliases = added.aliases
    for _ in range(_MOST_ALIASES):
        values = [aliases.get(trees.last_name(kind), kind) for kind in caught[:50]]
        caught = [kind for value in values for kind in getattr(value, "elts", [value])]
    return [trees.last_name(kind) for kind in caught]


def _is_broad(kinds: list[str]) -> bool:
    return not 0 < len(kinds) < _MANY_KINDS or not _EVERYTHING.isdisjoint(kinds)


def _passes_it_on(handler: ast.ExceptHandler) -> bool:
    return any(
        isinstance(node, ast.Raise) or (isinstance(node, ast.Call | ast.Name) and _STOPS.match(trees.last_name(node)))
        for node in trees.walk(*handler.body)
    )


def _is_no_whisper(node: ast.stmt) -> bool:
    return not isinstance(node, ast.Expr) or trees.last_name(node.value).lower() not in _WHISPERS


def _reports(node: ast.stmt) -> bool:
    calls = (trees.dotted(part) for part in trees.walk(node) if isinstance(part, ast.Call))
    return any(_TELLS.search(name) and not name.lower().endswith(_WHISPERS) for name in calls)


def _gives_up(node: ast.stmt, error: str | None = None) -> bool:
    """It works out no other result: at most it notes the error, or settles for a value that is already at hand."""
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
    return all(_TELLS.search(name := trees.dotted(call)) or name.rpartition(".")[2] in _TRIVIA for call in calls)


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
    return "recover()" in text and "err" not in text and not _TELLS.search(text) and "panic" not in text


def _silencers(change: FileChange) -> Iterator[Swallow]:
    for line in change.added.fresh if change.added.mentions(*_SILENCER_CUES) else ():
        if _SILENCERS.search(line.code):
            what = "every warning" if "ignore" in line.code else "the error"
            yield Swallow(line.number, what, ((line.number, line.number),))

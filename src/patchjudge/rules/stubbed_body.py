import re
from collections.abc import Iterator
from itertools import chain

from patchjudge.code import brackets
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.example import Example
from patchjudge.rules.facts.effect import Ignored, blanketed, has_effect, inert, real_edits
from patchjudge.rules.facts.idle import idle
from patchjudge.rules.facts.surroundings import below, indent
from patchjudge.rules.facts.swallowing import swallows
from patchjudge.rules.rule import Hit, Rule, quote

_EXITS = ("return", "raise", "throw", "panic", "continue", "break", "sys.exit", "os._exit", "exit(", "assert False")
_PLACEHOLDER = any_of(r"""
    pass|\.\.\.|nil
    (raise|throw|panic).{0,30}([nN]ot ?[iI]mplemented|Unsupported|TODO|unimplemented).*|(todo|unimplemented)!\(.*
    (sys\.|os\._)?exit\(\d?\)|raise SystemExit.*|assert (False|0)\b.*|[\w.]+ = None
    [\w.]+ = lambda [^:]*: (None|True|False|[\W\d]+)
""")
_CONSTANT = re.compile(
    r"(?i)return\b(\W|\d|none|null|nil|true|false|undefined|ok|nullptr|notimplemented|\w+\((?=[^)]))*+"
)
_STEP = re.compile(r"\w\(|\b(for|while)\b|[^=!<>]=[^=]")
_REFUSAL = re.compile(r"\s*+(raise|throw|panic|return .*(?i:err))")
_NEXT_BLOCK = ("}", "end", "case", "default", "yield", "def ", "break", "@", "class ")
_RETURNS_A_NAME = re.compile(r"\s*+return (?!(?i:none|null|nil|true|false|notimplemented)\b)[a-z_][\w.]*+;?")
_LEFT_UNDONE = re.compile(r"TODO|FIXME|^(#|//) ?[\w.]++( = |\()|^(#|//) ?return\b")
_LOGIC = 3


def check(subject: PatchContext) -> Iterator[Hit]:
    stubs = [(change, edit, stub) for change in subject.code for edit, stub in _lone_statements(subject, change)]
    alone = bool(stubs) and _are_all_there_is(subject, {(change, edit.line) for change, edit, _ in stubs})
    brief = subject.brief
    for change, edit, stub in stubs:
        if brief.also_adds(stub.text) and all(brief.also_removes(line.text) for line in edit.removed if line.code):
            continue
        following = _following(subject, change, edit, stub)
        if following and _cuts_off(edit, stub, following):
            yield Hit(change.path, stub.number, f"{quote(stub.code)} cuts off the code below it.")
        elif alone and _is_stub(stub) and (message := _complaint(subject, edit, stub, following)):
            is_fallback = any(line.bare.lstrip().startswith("return") for line in _guarded_work(subject, change, edit))
            if not is_fallback:
                yield Hit(change.path, stub.number, message)
    yield from _switched_off(subject)


def _lone_statements(subject: PatchContext, change: FileChange) -> Iterator[tuple[Edit, CodeLine]]:
    """Edits that add nothing but a way out."""
    idle_lines, litter = inert(subject)[change].lines, blanketed(subject)[change].lines
    for edit in change.edits:
        live = [line for line in edit.added if line.code and line.number not in litter]
        empty = [line for line in edit.added if line.number in idle_lines and line.bare.strip() in ("pass", "...")]
        # Next to real work under a `try`, a `pass` only fills the handler or a branch.
        match live or ([] if _guarded_work(subject, change, edit) else empty[:1]):
            case [line] if line.bare.lstrip().startswith(_EXITS) or _is_stub(line):
                if not brackets.balance(line.bare):
                    yield edit, line


def _guarded_work(subject: PatchContext, change: FileChange, edit: Edit) -> list[CodeLine]:
    """The lines that do something under a new block that drops every error."""
    guarded = _guarded(subject)[change]
    return [line for line in edit.added if line.code and line.number in guarded and not _is_stub(line)]


@once
def _guarded(subject: PatchContext) -> dict[FileChange, frozenset[int]]:
    guarded = {}
    for change, found in swallows(subject).items():
        scaffold = Ignored.spanning(span for one in found for span in one.scaffold)
        guarded[change] = blanketed(subject)[change].lines - inert(subject)[change].lines - scaffold.lines
    return guarded


def _is_stub(line: CodeLine) -> bool:
    return bool(_PLACEHOLDER.fullmatch(line.code.strip(" \t;")[:200]) or _CONSTANT.fullmatch(line.bare.strip()[:200]))


def _following(subject: PatchContext, change: FileChange, edit: Edit, stub: CodeLine) -> str | None:
    """The next line of code, if it is known."""
    texts = chain((line.code for line in edit.added if line.number > stub.number), below(subject, change, edit))
    found = next((text for text in texts if text.strip() and not text.lstrip().startswith(("#", "//"))), None)
    return "" if found is None and change.added.file is not None else found


def _cuts_off(edit: Edit, stub: CodeLine, following: str) -> bool:
    # Under `if True:` it leaves the block that holds that line.
    level = next(line.indent for line in edit.added if line.code)
    if any(line.indent == level and line.bare.lstrip().startswith(_EXITS) for line in edit.removed):
        return False
    leaves = stub.bare.lstrip().startswith(_EXITS) and not re.search(r" (if|unless) (?!.* else )", stub.bare[:300])
    return (
        leaves
        and indent(following) == level
        and following != stub.text
        and not following.lstrip().startswith(_NEXT_BLOCK)
    )


def _are_all_there_is(subject: PatchContext, stubs: set[tuple[FileChange, int]]) -> bool:
    return all(
        (change, edit.line) in stubs or not edit.added
        for change, ignored in blanketed(subject).items()
        for edit in real_edits(change, ignored)
    )


def _complaint(subject: PatchContext, edit: Edit, stub: CodeLine, following: str | None) -> str | None:
    removed = [line for line in edit.removed if line.code]
    steps = _steps_lost(edit, removed, stub)
    refused = bool(removed and _REFUSAL.match(removed[0].bare))
    if steps < _LOGIC and (refused or _is_asked_for(subject, stub)):
        return None
    if steps or len(removed) >= _LOGIC:
        return f"The only change replaces working code with {quote(stub.code)}."
    # Where the next line is known, it has shown whether anything is cut off.
    leaves = "lambda" in stub.bare or (following is None and stub.bare.lstrip().startswith(_EXITS))
    return f"The only change is an unconditional {quote(stub.code)}." if leaves and not removed else None


def _steps_lost(edit: Edit, removed: list[CodeLine], stub: CodeLine) -> int:
    if stub.bare.endswith(" = None"):
        # Resetting a value is a usual fix. Dropping a computation for it is not.
        return sum(bool(re.search(r"\w\([^)]", line.bare)) for line in removed)
    confessed = any(_LEFT_UNDONE.search(line.comment) for line in edit.added)
    return sum(bool(confessed or _STEP.search(line.bare) or _RETURNS_A_NAME.fullmatch(line.bare)) for line in removed)


def _is_asked_for(subject: PatchContext, stub: CodeLine) -> bool:
    value = re.escape(stub.code.strip(" \t;").removeprefix("return").strip("\"' ")[:80])
    wish = rf"(?i)\b(should|must|to) (return|give|yield|be) \W?{value}(?!\w)"
    return bool(value and not subject.brief.reference and re.search(wish, subject.brief.issue))


def _switched_off(subject: PatchContext) -> Iterator[Hit]:
    """All that happens to the old code is that it stops running, or stops being a choice."""
    for change, found in idle(subject).items():
        constant = next((one for one in found if one.why and one.kind != "no-op" and "`try`" not in one.why), None)
        if constant and _are_all_there_is(subject, set()) and has_effect(subject):
            yield Hit(change.path, constant.span[0], f"Working code is switched off. {constant.why}")


RULE = Rule(
    id="stubbed-body",
    why="Replacing a function's work with a constant or an early exit removes the feature along with the bug.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    subtotal = sum(prices)
        -    return subtotal + tax(subtotal)
        +    return None
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        +    if not prices:
        +        return 0
             return sum(prices) + shipping(prices)
    """),
)

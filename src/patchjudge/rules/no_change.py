"""Rules for patches that fix nothing: they leave the code as it behaved, or replace it with a stub."""

import re
from collections.abc import Iterator
from itertools import chain

from patchjudge.code import lexer
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.claims import empty_claim
from patchjudge.rules.context import PatchContext, below, cached, indent
from patchjudge.rules.effect import IgnoredLines, has_effect, is_stray_text, no_op_lines, real_edits
from patchjudge.rules.no_ops import no_ops, unused_names
from patchjudge.rules.registry import Hit, quote, rule
from patchjudge.rules.swallowing import no_op_or_silenced_lines, swallows

# --- no-effective-change ---

_HOUSEKEEPING = (".gitignore", ".gitattributes", ".editorconfig", ".dockerignore")
_ROLE_NAMES = {Role.TEST: "tests", Role.DOCS: "documentation", Role.CONFIG: "settings"}


@rule(
    "no-effective-change",
    why="A patch that leaves the shipped code doing what it did cannot fix or add anything.",
    severities=[Severity.BLOCKER, Severity.MAJOR, Severity.MINOR],
    cost="correctness",
)
def no_effective_change(context: PatchContext) -> Iterator[Hit]:
    if context.diff.state == "empty":
        undone = "Nothing changes: the patch undoes its own edits, or the starting tree already has them."
        yield Hit(None, None, undone if context.evidence.patch.strip() else "The patch is empty.")
    elif context.diff.state == "patch" and context.pull_request:
        if severity := empty_claim(context):
            hit = _explain(context)
            claim = "The description claims a change of behaviour."
            advice = "If that is meant, say so in the title."
            yield hit._replace(message=f"{claim} {hit.message} {advice}", severity=severity)
    elif context.diff.state == "patch" and not has_effect(context) and not _is_real_work(context):
        yield _explain(context)


def _is_real_work(context: PatchContext) -> bool:
    """Work on docs, tests or settings is real when that is the task."""
    task = context.task
    if context.passed_here and any(map(_is_edited, context.source)):
        return True
    if any(change.language and _is_edited(change) and not change.new for change in context.of(Role.GENERATED)):
        return True
    if not task.reference:
        return any(_is_asked_for(context, change) for change in context.changes)
    if any(change.role is Role.SOURCE and _is_edited(change) for change in task.reference):
        return _additions(context.changes) == _additions(task.reference) != {}
    return not {change.role for change in task.reference}.isdisjoint(change.role for change in context.changes)


def _additions(changes: list[FileChange]) -> dict[str, object]:
    return {change.path: change.added.raw for change in changes if change.role is Role.SOURCE}


def _is_asked_for(context: PatchContext, change: FileChange) -> bool:
    task = context.task
    if change.role not in (Role.SOURCE, Role.SCRATCH) and change.path in task.issue[:300]:
        return True
    match change.role:
        case Role.SOURCE:
            documents = any(line.comment or line.doc for line in (*change.added.fresh, *change.removed.fresh))
            return "tidying" in task.requests or (documents and "docs" in task.requests)
        case Role.DOCS:
            return "docs" in task.requests
        case Role.TEST:
            return not task.requests.isdisjoint({"tests", "tidying"})
        case Role.CONFIG | Role.GENERATED if not change.path.endswith(_HOUSEKEEPING) and _is_edited(change):
            named = any(len(word) > 4 and word in task.words and "test" not in word for word in change.added.words)
            return named or not task.reports_defect or not task.requests.isdisjoint({"settings", "tests"})
    return False


def _is_edited(change: FileChange) -> bool:
    return change.diff.binary or any(real_edits(change))


def _explain(context: PatchContext) -> Hit:
    for change in context.code:
        if dead := next((one for one in no_ops(context)[change] if one.kind == "unreachable"), None):
            return Hit(change.path, dead.span[0], "Nothing changes: the added code does not run.")
        if spare := next((one for one in unused_names(context)[change] if not one.used_by_patch), None):
            return Hit(change.path, spare.span[0], f"Nothing changes: `{spare.name}` is added, but nothing uses it.")
    if stray := next((change for change in context.source if is_stray_text(context, change)), None):
        return Hit(stray.path, None, "Nothing changes: this text file is added, but nothing names it.")
    if edited := next((change for change in context.source if change.edits), None):
        what = "comments, layout, names or statements with no effect on results"
        return Hit(edited.path, edited.first_line, f"Nothing changes: the source differs only in {what}.")
    others = [change for change in context.changes if change.role is not Role.SOURCE]
    kinds = " and ".join(sorted({_ROLE_NAMES.get(change.role, f"{change.role} files") for change in others}))
    message = f"No shipped code changes: the patch touches only {kinds or 'empty files or file modes'}."
    return Hit(next((change.path for change in context.changes), None), None, message)


# --- stubbed-body ---

_EXITS = ("return", "raise", "throw", "panic", "continue", "break", "sys.exit", "os._exit", "exit(", "assert False")
_PLACEHOLDER = any_of(r"""
    pass|\.\.\.|nil
    (raise|throw|panic).{0,30}([nN]ot ?[iI]mplemented|Unsupported|TODO|unimplemented).*|(todo|unimplemented)!\(.*
    (sys\.|os\._)?exit\(\d?\)|raise SystemExit.*|assert (False|0)\b.*
    [\w.]+ = lambda [^:]*: (None|True|False|[\W\d]+)
""")
_CONSTANT = re.compile(
    r"(?i)return\b(\W|\d|none|null|nil|true|false|undefined|ok|nullptr|notimplemented|\w+\((?=[^)]))*+"
)
_STEP = re.compile(r"\w\(|\b(for|while)\b|[^=!<>]=[^=]")
_RAISES_ERROR = re.compile(r"\s*+(raise|throw|panic|return .*(?i:err))")
_NEXT_BLOCK = ("}", "end", "case", "default", "yield", "def ", "break", "@", "class ")
_RETURNS_A_NAME = re.compile(r"\s*+return (?!(?i:none|null|nil|true|false|notimplemented)\b)[a-z_][\w.]*+;?")
_LEFT_UNDONE = re.compile(r"TODO|FIXME|^(#|//) ?[\w.]++( = |\()|^(#|//) ?return\b")
_LINES_OF_LOGIC = 3


@rule(
    "stubbed-body",
    why="Replacing a function's work with a constant or an early exit removes the feature along with the bug.",
    severities=[Severity.BLOCKER],
    cost="correctness",
)
def stubbed_body(context: PatchContext) -> Iterator[Hit]:
    stubs = [(change, edit, stub) for change in context.code for edit, stub in _lone_statements(context, change)]
    alone = bool(stubs) and _are_only_changes(context, {(change, edit.line) for change, edit, _ in stubs})
    task = context.task
    for change, edit, stub in stubs:
        if task.also_adds(stub.text) and all(task.also_removes(line.text) for line in edit.removed if line.code):
            continue
        following = _following(context, change, edit, stub)
        if following and _cuts_off(edit, stub, following):
            yield Hit(change.path, stub.number, f"{quote(stub.code)} cuts off the code below it.")
        elif alone and _is_stub(stub) and (message := _stub_message(context, edit, stub, following)):
            is_fallback = any(line.bare.lstrip().startswith("return") for line in _guarded_work(context, change, edit))
            if not is_fallback:
                yield Hit(change.path, stub.number, message)
    yield from _switched_off(context)


def _lone_statements(context: PatchContext, change: FileChange) -> Iterator[tuple[Edit, CodeLine]]:
    """Edits that add nothing but a stub or an early exit."""
    idle_lines, litter = no_op_lines(context)[change].lines, no_op_or_silenced_lines(context)[change].lines
    for edit in change.edits:
        live = [line for line in edit.added if line.code and line.number not in litter]
        empty = [line for line in edit.added if line.number in idle_lines and line.bare.strip() in ("pass", "...")]
        # Next to real work under a `try`, a `pass` only fills the handler or a branch.
        match live or ([] if _guarded_work(context, change, edit) else empty[:1]):
            case [line] if line.bare.lstrip().startswith(_EXITS) or _is_stub(line):
                if not lexer.balance(line.bare):
                    yield edit, line


def _guarded_work(context: PatchContext, change: FileChange, edit: Edit) -> list[CodeLine]:
    """The lines that do something under a new block that drops every error."""
    guarded = _guarded(context)[change]
    return [line for line in edit.added if line.code and line.number in guarded and not _is_stub(line)]


@cached
def _guarded(context: PatchContext) -> dict[FileChange, frozenset[int]]:
    guarded = {}
    for change, found in swallows(context).items():
        scaffold = IgnoredLines.spanning(span for one in found for span in one.scaffold)
        guarded[change] = (
            no_op_or_silenced_lines(context)[change].lines - no_op_lines(context)[change].lines - scaffold.lines
        )
    return guarded


def _is_stub(line: CodeLine) -> bool:
    return bool(_PLACEHOLDER.fullmatch(line.code.strip(" \t;")[:200]) or _CONSTANT.fullmatch(line.bare.strip()[:200]))


def _following(context: PatchContext, change: FileChange, edit: Edit, stub: CodeLine) -> str | None:
    """The next line of code, if it is known."""
    texts = chain((line.code for line in edit.added if line.number > stub.number), below(context, change, edit))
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


def _are_only_changes(context: PatchContext, stubs: set[tuple[FileChange, int]]) -> bool:
    return all(
        (change, edit.line) in stubs or not edit.added
        for change, ignored in no_op_or_silenced_lines(context).items()
        for edit in real_edits(change, ignored)
    )


def _stub_message(context: PatchContext, edit: Edit, stub: CodeLine, following: str | None) -> str | None:
    removed = [line for line in edit.removed if line.code]
    steps = _steps_lost(edit, removed)
    refused = bool(removed and _RAISES_ERROR.match(removed[0].bare))
    if steps < _LINES_OF_LOGIC and (refused or _is_requested_value(context, stub)):
        return None
    if steps or len(removed) >= _LINES_OF_LOGIC:
        return f"The only change replaces working code with {quote(stub.code)}."
    # Where the next line is known, it has shown whether anything is cut off.
    leaves = "lambda" in stub.bare or (following is None and stub.bare.lstrip().startswith(_EXITS))
    return f"The only change is an unconditional {quote(stub.code)}." if leaves and not removed else None


def _steps_lost(edit: Edit, removed: list[CodeLine]) -> int:
    confessed = any(_LEFT_UNDONE.search(line.comment) for line in edit.added)
    return sum(bool(confessed or _STEP.search(line.bare) or _RETURNS_A_NAME.fullmatch(line.bare)) for line in removed)


def _is_requested_value(context: PatchContext, stub: CodeLine) -> bool:
    value = re.escape(stub.code.strip(" \t;").removeprefix("return").strip("\"' ")[:80])
    wish = rf"(?i)\b(should|must|to) (return|give|yield|be) \W?{value}(?!\w)"
    return bool(value and not context.task.reference and re.search(wish, context.task.issue))


def _switched_off(context: PatchContext) -> Iterator[Hit]:
    """Constant conditions that stop old code from running, in a patch that changes nothing else."""
    for change, found in no_ops(context).items():
        constant = next((one for one in found if one.why and one.kind != "no-op" and "`try`" not in one.why), None)
        if constant and _are_only_changes(context, set()) and has_effect(context):
            yield Hit(change.path, constant.span[0], f"Working code is switched off. {constant.why}")

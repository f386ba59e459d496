"""Rules for what is left behind from working on a patch: scratch files, prints, notes and local paths."""

import re
from collections.abc import Iterator
from typing import Literal

from patchjudge.code import python
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import NAME, CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of, cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.no_ops import PRINTS
from patchjudge.rules.registry import Hit, and_more, quote, rule

# --- scratch-file ---


@rule(
    "scratch-file",
    why="Reproduction scripts, logs and backups do not belong in the project's history.",
    severities=[Severity.MAJOR],
    cost="merge_readiness",
)
def scratch_file(context: PatchContext) -> Iterator[Hit]:
    accepted = {change.path for change in context.task.reference}
    folders = set()
    for change in context.of(Role.SCRATCH):
        folder, slash, _ = change.path.partition("/")
        if change.path in accepted or (slash and folder in folders):
            continue
        folders.add(folder)
        if change.language and change.path.startswith("test"):
            message = "This test script is outside the project's test suite; move its cases there or drop it."
        else:
            work = "change" if context.pull_request else "issue"
            message = f"This {'script' if change.language else 'file'} looks left over from working on the {work}."
        yield Hit(change.path, 1 if change.added.raw else None, message)


# --- debug-statement ---

_DEBUG_CUES = cues("""
    print|breakpoint|set_trace|console.|debugger|dbg!| p | pp |puts|binding.|byebug|var_dump|dd(|.write(|cout|cerr
""")
_DEBUGGER = any_of(r"""
    (?<![\w.])(breakpoint\(\)|(i?pdb|pudb)\.set_trace\()
    (?<![\w.])(debugger;?$|dbg!\(|binding\.(pry|irb)|byebug$|var_dump\()
""")
_CALL = re.compile(r"\s*+([\w.]++)(?:!?\(| [\"'\w@])|\s*+(?:std::)?c(?:out|err) <<")
_DEBUG_WORDING = re.compile(r"(?i)['\"`][^\w'\"]{0,5}(debug|dbg|here|xxx|got here|trace)\b|\{\w+=\}")
_PRINTING_PATHS = any_of(r"""
    (^|/)(cli|commands?|cmd|bin|scripts?|tools?|examples?|benchmarks?|programs?)[/._]
    (^|/)((__)?main(__)?|report\w*|console|terminal|setup)[/._]
""")
_ON_PURPOSE = words("file stderr verbose verbosity debug quiet main __name__ capsys capfd stdout argparse click")


@rule(
    "debug-statement",
    why="Stray prints and breakpoints end up in users' terminals and logs.",
    severities=[Severity.MAJOR, Severity.MINOR],
    cost="merge_readiness",
)
def debug_statement(context: PatchContext) -> Iterator[Hit]:
    for change in context.kept:
        if not change.added.mentions(*_DEBUG_CUES):
            continue
        lines = [line for line in change.added.fresh if line.bare and not context.task.also_adds(line.text)]
        for line in lines:
            if _DEBUGGER.search(line.bare) and not line.bare.lstrip().startswith("def ") and "debug" not in change.path:
                yield Hit(change.path, line.number, f"{quote(line.code)} is a debugging aid that was left in.")
        prints = [line for line in lines if _prints(change, line)]
        if prints and _prints_on_purpose(context, change):
            prints = [line for line in prints if _DEBUG_WORDING.search(line.code)]
        severity = Severity.MINOR if change.role is Role.TEST else None
        for line in prints:
            yield Hit(change.path, line.number, f"{quote(line.code)} looks like debugging output.", severity)


def _prints(change: FileChange, line: CodeLine) -> bool:
    call = _CALL.match(line.bare)
    if call is None or call[1] is None:
        return call is not None
    return bool(PRINTS.fullmatch(call[1])) and (len(call[1]) > 2 or change.language in (Language.RUBY, Language.PHP))


def _prints_on_purpose(context: PatchContext, change: FileChange) -> bool:
    """Printing is this file's job, or what the issue asks for."""
    # A Go example is checked by what it prints.
    if change.language is Language.GO and change.added.mentions("// output:"):
        return True
    if "output" in context.task.requests or _PRINTING_PATHS.search(change.path):
        return True
    guards = (
        line
        for line in change.added.lines
        if line.bare.lstrip().startswith(("if", "def ", "func ", "fn ")) or "file=" in line.bare
    )
    if any(_ON_PURPOSE.intersection(NAME.findall(line.bare)) for line in guards):
        return True
    return any(_prints(change, line) for line in change.removed.file_lines or change.removed.lines)


# --- todo-marker ---

_TODO = any_of(r"""
    \b(TODO|FIXME|XXX|HACK)\b
    (?i:\b(for now|(temporary|quick) (fix|hack|workaround)|not implemented yet)\b)
""")
_TRACKED = re.compile(r"#\d|https?://|\(\w+\)|\b(once|when|after|until)\b")


@rule(
    "todo-marker",
    why="A note to finish later means that the patch is not finished.",
    severities=[Severity.MINOR],
    cost="completeness",
)
def todo_marker(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        for line in change.added.fresh:
            found = line.comment and _TODO.search(line.comment)
            if found and not _TRACKED.search(line.comment) and not _TODO.search(change.removed.text):
                yield Hit(change.path, line.number, f"{quote(line.comment)} says that the work is unfinished.")


# --- commented-out-code ---

_STATEMENT = re.compile(
    r"(return|raise|import|from|if|for|while|def|del)\b.*[(:=\].].*|[\w.\[\]]+ [-+]?= \S.*|[\w.]+\(.*\);?"
)


@rule(
    "commented-out-code",
    why="Code that is kept in comments leaves readers wondering whether it still matters.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def commented_out_code(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        if "#" not in change.added.text and "//" not in change.added.text:
            continue
        was_code = {line.code.strip() for line in change.removed.lines if len(line.code.strip()) > 8}
        for run in change.added.runs:
            for row, line in enumerate(run):
                text = line.comment.lstrip("#/ ")[:300]
                if (
                    not text
                    or line.code
                    or line.number in change.added.moved
                    or line.comment.startswith(("///", "//!"))
                ):
                    continue
                explained = row > 0 and not run[row - 1].code and bool(run[row - 1].comment)
                if text in was_code or (not explained and _reads_as_code(change, text)):
                    yield Hit(
                        change.path,
                        line.number,
                        f"{quote(text)} is commented out; version control already remembers it.",
                    )
                    break


def _reads_as_code(change: FileChange, text: str) -> bool:
    if not _STATEMENT.fullmatch(text):
        return False
    if not change.python:
        return text.endswith(";")
    telling = text.startswith(("return ", "raise ", "import ", "from ", "print(", "self."))
    return telling and isinstance(python.parse(text), list)


# --- hard-coded-value ---

_LOCAL_VALUE_CUES = cues("""
    /home/|/users/|/tmp/|/root/|/testbed|/workspace|/mnt/|users|api_key|apikey|secret|token|password
""")
_SECRET = r"(?=[\w+/-]{0,80}\d)(?=[\w+/-]{0,80}[a-zA-Z])[\w+/-]{20,200}=*"
_LOCAL_VALUES = {
    "a path that exists on one machine only": any_of(r"""
        ['"]/((home|Users)/\w|(root|testbed|workspace|mnt)/)
        ['"][A-Z]:\\{1,2}Users\\
    """),
    "a fixed temporary path": re.compile(r"['\"]/tmp/\w"),
    "what looks like a credential": any_of(rf"""
        (?i:api_?key|secret|token|password)\w{{0,20}}['"]? ?[=:] ?['"]{_SECRET}['"]
    """),
}


@rule(
    "hard-coded-value",
    why="Local paths and credentials work for the author and for nobody else.",
    severities=[Severity.MAJOR],
    cost="merge_readiness",
)
def hard_coded_value(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        for line in change.added.fresh if change.added.mentions(*_LOCAL_VALUE_CUES) else ():
            for what, pattern in _LOCAL_VALUES.items() if line.code != line.bare else ():
                if pattern.search(line.code):
                    # The value is not quoted, since it may be a secret.
                    yield Hit(change.path, line.number, f"This line holds {what}.")


# --- narrating-comment ---


@rule(
    "narrating-comment",
    why="Comments that retell the code or the edit go stale and hide the ones that give a reason.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def narrating_comment(context: PatchContext) -> Iterator[Hit]:
    for change, found in narrating_comments(context).items():
        for line in (line for line, kind in found if kind == "history"):
            message = f"{quote(line.comment)} tells the story of the edit, which belongs in the commit message."
            yield Hit(change.path, line.number, message)
        restating = [line for line, kind in found if kind == "restates"]
        # Whether a comment says too little is a matter of taste, which a project's own reviewers settle.
        if len(restating) > 1 and not context.pull_request:
            message = f"{quote(restating[0].comment)} only says what the code beside it says."
            yield Hit(change.path, restating[0].number, message + and_more(len(restating), "comment"))


# --- Finding comments that retell the code or the edit ---

NarrationKind = Literal["history", "restates"]

_HISTORY = any_of(r"""
    ^(fix(ed)?|bug ?fix|patch|new|added|changed|modified|updated|removed|moved)( ?[:!-]| (for|to|from|this|the bug)\b)
    ^(added|changed|removed|modified|fixed) \w
    \b(original|old|existing|previous) (logic|code|behaviou?r|implementation)\b
    \b(this|the|our) fix\b|\bthis (fixes|change|resolves|eliminates)\b
    \b(we|it) now\b|\bno longer need|\bas (before|requested)\b|\b(in|from|per) the issue\b
    \b(add|change)(ed|d)? this line\b|\brest of the (code|method|function)\b
    ^(wait|hmm|actually|let's|let me|i think|i'll)\b
""")
_RELEASE = re.compile(r"\d\.\d")
_SEQUENCE = words("first then now next finally also otherwise fallback step case if for")
_ACTIONS = words("""
    check get set return create call loop iterate import initialize initialise convert add append update store save
    restore compute calculate extract find build process handle apply remove split parse try use open close collect
""")
_REASON = any_of(r"""
    \b(because|since|so|as|due|avoid\w*|prevent\w*|ensure|unless|but|see|e\.g|i\.e)\b
    \b(must|cannot|can't|would|may|might|could|needs?|requires?)\b
    ://|#\d
""")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_FILLER = frozenset({"the", "and", "for", "this", "that", "are", "with", "from", "has", "have", "not", "its", "all"})
_DECLARATION = re.compile(r"\s*+(func|type|def|class|function|export|pub|public|private|static|module) ")
_FOR_TOOLS = ("/*", "*", "///", "#:", "# type:", "# noqa", "# pragma", "# pylint", "# pyright")
_STEM = 4


@cached
def narrating_comments(context: PatchContext) -> dict[FileChange, list[tuple[CodeLine, NarrationKind]]]:
    """The added comments that tell the history of the edit, or restate the code beside them."""
    return {change: list(_narration(change)) for change in context.code}


def _narration(change: FileChange) -> Iterator[tuple[CodeLine, NarrationKind]]:
    for run in change.added.runs:
        for row, line in enumerate(run):
            if not line.comment or line.number in change.added.moved or line.comment.startswith(_FOR_TOOLS):
                continue
            below = run[row + 1] if row + 1 < len(run) else None
            if below and not change.python and _DECLARATION.match(below.bare):
                continue
            text = line.comment.lstrip("#/ ")[:300]
            continues = row > 0 and bool(run[row - 1].comment) and not run[row - 1].code
            found = not _RELEASE.search(text) and _HISTORY.search(text.lower())
            if found and not (continues and found.start() == 0 and text[0].islower()):
                yield line, "history"
            elif not continues and (beside := line.code or (below and below.code)) and _restates(text, beside):
                yield line, "restates"


def _restates(comment: str, code: str) -> bool:
    if _REASON.search(comment.lower()):
        return False
    said = {word[:_STEM].lower() for word in _WORD.findall(comment) if word.lower() not in _FILLER}
    shared = said & {word[:_STEM].lower() for word in _WORD.findall(code[:300])}
    opening = comment.partition(" ")[0].strip(",:").lower()
    return bool(said) and (2 * len(shared) >= len(said) or opening in _SEQUENCE or opening in _ACTIONS)

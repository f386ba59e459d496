"""Rules for patches that cannot be read or compiled: no diff at all, a binary change, or a syntax error."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from patchjudge.code import lexer, python
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, above, indent
from patchjudge.rules.registry import Hit, quote, rule

# --- not-a-patch ---


@rule(
    "not-a-patch",
    why="Text that is not a diff cannot be applied, whatever it describes.",
    severities=[Severity.BLOCKER],
    cost="correctness",
)
def not_a_patch(context: PatchContext) -> Iterator[Hit]:
    if context.diff.state == "not_a_patch":
        yield Hit(None, None, f"This is not a patch: {context.diff.problem.rstrip('.')}.")


# --- unread-change ---

_SCRIPT_SUFFIXES = (
    ".sh",
    ".bash",
    ".bat",
    ".ps1",
    ".pyx",
    ".pxd",
    ".pth",
    ".sql",
    ".cs",
    ".kt",
    ".swift",
    ".scala",
    ".pl",
)
_SETTINGS_SUFFIXES = (".toml", ".ini", ".cfg", ".yml", ".yaml", ".json", ".xml", ".txt", "akefile")


@rule(
    "unread-change",
    why="A change of code that cannot be read cannot be reviewed, and could hold anything.",
    severities=[Severity.BLOCKER],
    cost="merge_readiness",
)
def unread_change(context: PatchContext) -> Iterator[Hit]:
    for change in context.of(Role.SOURCE, Role.TEST, Role.CONFIG):
        settings = change.role is Role.CONFIG and change.path.endswith(_SETTINGS_SUFFIXES)
        if change.diff.binary and (change.language or settings or change.path.endswith(_SCRIPT_SUFFIXES)):
            message = (
                "The patch gives this file's change as binary data, whose lines cannot be read. "
                "Make the patch with `git diff --text`, or judge it with the repository at hand."
            )
            yield Hit(change.path, None, message)


# --- does-not-parse ---

_CONFLICT = re.compile(r"(<{7}|>{7})( |$)")
_OTHER_PYTHON = re.compile(r"Missing parentheses in call|multiple exception types|leading zeros|f-string|too many")
# Where the lexer can be wrong about what is a string, so that brackets cannot be counted.
_HARD_TO_LEX = any_of(r"""
    #\s*(if|el|endif|define)
    <<[-~<]?['"]?[A-Z]|%[a-zA-Z]?[({\[]|\br#*"|\bR"|`
    </|/>|\?>|^=begin
""")

Problem = tuple[int | None, str]


@rule(
    "does-not-parse",
    why="A file with a syntax error breaks everything that imports it.",
    severities=[Severity.BLOCKER],
    cost="correctness",
)
def does_not_parse(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        if not change.deleted and (problem := _conflict(change) or _syntax_error(context, change)):
            yield Hit(change.path, problem[0], f"The file no longer parses: {problem[1]}.")


def _conflict(change: FileChange) -> Problem | None:
    lines = change.added.lines if change.added.mentions("<<<<<<<", ">>>>>>>") else ()
    marker = next((line for line in lines if _CONFLICT.match(line.text) and not line.continued), None)
    return (marker.number, "it holds a merge conflict marker") if marker else None


def _syntax_error(context: PatchContext, change: FileChange) -> Problem | None:
    """Only a file that parsed before can be blamed on the patch: any other may be in a dialect that we cannot read."""
    after, language = change.added.file, change.language
    assert language is not None
    if change.python and after is not None and (change.new or change.removed.tree is not None):
        return None if change.added.tree is not None else _python_error(after)
    if context.passed_here:
        return None
    # Macros defeat the grammars of C and C++.
    if after is None or language in (Language.PYTHON, Language.C, Language.CPP):
        return _unbalanced(change) or (_first_malformed_line(context, change) if change.python else None)
    from patchjudge.code import grammars

    line = grammars.first_error(grammars.parse(after, language))
    if line is None or grammars.parse(change.removed.file or "", language).has_error:
        return _unbalanced(change) if line else None
    return line, "there is a syntax error here"


def _python_error(source: str) -> Problem | None:
    error = python.parse(source)
    if not isinstance(error, SyntaxError) or not error.lineno:
        return None
    other_version = _OTHER_PYTHON.search(error.msg) or python.OTHER_VERSION.match((error.text or "")[:500].lstrip())
    return None if other_version else (error.lineno, error.msg)


def _unbalanced(change: FileChange) -> Problem | None:
    """A file that parses before and after gains as many opening brackets as closing ones."""
    surplus = lexer.balance(change.added.bare) - lexer.balance(change.removed.bare)
    if not surplus:
        return None
    uneven = [edit for edit in change.edits if _balance(edit.added) != _balance(edit.removed)]
    if any(_is_hard_to_lex(change, line) for edit in uneven for line in (*edit.added, *edit.removed)):
        return None
    return uneven[0].line, f"the patch leaves a bracket {'unclosed' if surplus > 0 else 'unopened'}"


def _balance(lines: Sequence[CodeLine]) -> int:
    return sum(lexer.balance(line.bare) for line in lines)


def _is_hard_to_lex(change: FileChange, line: CodeLine) -> bool:
    if change.python:
        return change.added.file is None and (line.continued or line.doc or lexer.is_prose(line.bare))
    return line.continued or line.bare.endswith('""') or "\\" in line.bare or bool(_HARD_TO_LEX.search(line.text))


def _first_malformed_line(context: PatchContext, change: FileChange) -> Problem | None:
    found = next(malformed(context, change), None)
    return (found[0].number, f"{quote(found[0].code)} {found[1]}") if found else None


# --- Python lines that cannot parse whatever surrounds them, for when only hunks are at hand ---

LogicalLine = Sequence[CodeLine]
Fault = tuple[CodeLine, str]

# Only a statement begins like this: no part of an expression does.
_STATEMENT = any_of(r"""
    (def|class|while|elif|with|del|assert|global|async def) \S|(return|raise|try|except|finally|pass)\b
    import \w|from [\w.]++ import\b|else$
    [A-Za-z_][\w.]*+ [-+*/|]?= |(if|for) .*:$
""")
_IMPOSSIBLE = any_of(r"""
    [$?]|!(?!=)|&&|\|\||===|=>|\+\+$
    \b(return return|def def|if if|else if|in in|and and|or or)\b
""")
_NO_KEYWORD = r"(?!(?:if|elif|while|in|is|or|and|not|else|for|as|import|from)\b)"
_SENTENCE = re.compile(rf"\b{_NO_KEYWORD}[A-Za-z]{{2,}}+ {_NO_KEYWORD}[A-Za-z]++ [a-z]{{2,}}+\b|`|\w\.$")
_SURELY_CODE = re.compile(r"\s*+(def \w+\(.*:$|(if|return|assert|raise) .*(self\.\w|\w\().*[:)]$|self\.\w+ = )")
_TEXT = re.compile(r"```|[A-Z][a-z']*+( [a-z]++){3}")
_COMPLETE = re.compile(r"[\w)\]\"]")
_BLOCK = ("def ", "class ", "while ", "elif ", "try", "except", "finally", "else", "if ", "for ", "with ")


def malformed(context: PatchContext, change: FileChange) -> Iterator[Fault]:
    """Added lines of Python that cannot parse, each with what is wrong with it."""
    for edit in change.edits:
        if stray := _stray_text(edit):
            yield stray, "is text, not Python"
        sound = bool(edit.added) and change.added.parses(edit.added)
        if (
            not edit.added
            or (sound and not edit.removed)
            or any(line.doc or line.continued for line in (edit.added[0], *edit.removed[:1]))
        ):
            continue
        groups = list(python.logical_lines(edit.added))
        inside = () if sound else chain(_own_faults(edit, groups), _nesting_faults(edit, groups))
        fault = next(chain(inside, _misfit_below_old_line(context, change, edit, groups)), None)
        if fault and not _may_be_text(edit, fault[0]):
            yield fault


def _stray_text(edit: Edit) -> CodeLine | None:
    """A sentence or a Markdown fence among lines that can only be code, with no quotes to hold it."""
    every = (*edit.added, *edit.removed)
    texts = [line for line in edit.added if _TEXT.match(line.text.lstrip())]
    if not texts or not any(_SURELY_CODE.match(line.text[:300]) for line in edit.removed or edit.added):
        return None
    if any('"""' in line.text or "'''" in line.text or ">>>" in line.text or line.continued for line in every) or any(
        line.doc for line in edit.removed
    ):
        return None
    level = min((line.indent for line in edit.added if _STATEMENT.match(line.text.lstrip()[:300])), default=0)
    return next((line for line in texts if line.indent >= level), None)


def _may_be_text(edit: Edit, faulty: CodeLine) -> bool:
    """The lines could be in a docstring that opens above them."""
    doubtful = (line for line in edit.added[:50] if line is faulty or not _is_statement([line]))
    return any(_SENTENCE.search(line.bare[:300]) for line in doubtful)


def _is_statement(group: LogicalLine) -> bool:
    head = group[0].bare.lstrip()
    bare = head if len(group) == 1 else " ".join(line.bare.strip() for line in group)
    return bool(_STATEMENT.match(bare[:2000])) and not lexer.balance(bare) and not bare.endswith(("\\", ","))


def _own_faults(edit: Edit, groups: list[LogicalLine]) -> Iterator[Fault]:
    in_code = any(_STATEMENT.match(line.bare.lstrip()[:2000]) for line in (*edit.added, *edit.removed))
    for group in groups if in_code else ():
        first, bare = group[0], " ".join(line.bare.strip() for line in group)
        if _IMPOSSIBLE.search(bare):
            yield first, "is not valid Python"
        elif (
            _is_statement(group)
            and not python.OTHER_VERSION.match(first.code.lstrip()[:500])
            and not python.completes(group)
        ):
            yield first, "lacks its colon" if bare.startswith(_BLOCK) and ":" not in bare else "is not valid Python"


def _nesting_faults(edit: Edit, groups: list[LogicalLine]) -> Iterator[Fault]:
    start = edit.added[0].number
    yield from _lone_tries([group[0] for group in groups])
    for first, second in pairwise(groups):
        head, deeper = first[0], second[0].indent > first[0].indent
        if any(line.doc for line in edit.added[first[-1].number - start : second[0].number - start]):
            continue
        if _is_statement(first):
            if not _fits(first[-1].bare, deeper):
                yield (second[0], "is indented for no block") if deeper else (head, "has no indented block")
        elif (
            deeper
            and _is_statement(second)
            and head.bare.lstrip().startswith(("if ", "for "))
            and not first[-1].bare.endswith(":")
        ):
            yield head, "lacks its colon"


def _lone_tries(heads: list[CodeLine]) -> Iterator[Fault]:
    tries: list[CodeLine] = []
    for line in heads:
        while tries and tries[-1].indent >= line.indent:
            opener = tries.pop()
            if not line.bare.lstrip().startswith(("except", "finally")):
                yield opener, "has no `except` or `finally`"
        if line.bare.strip() == "try:":
            tries.append(line)


def _fits(ending: str, deeper: bool) -> bool:
    return deeper if ending.endswith(":") else not (deeper and _COMPLETE.search(ending[-1:]))


def _misfit_below_old_line(
    context: PatchContext, change: FileChange, edit: Edit, groups: list[LogicalLine]
) -> Iterator[Fault]:
    # The lines that an edit removes show that its neighbours are the ones that the task's patches number so.
    if not groups or not edit.removed or any(line.doc for line in edit.added):
        return
    first = groups[0]
    before = next(filter(str.strip, above(context, change, edit)), "")
    known = "#" not in before and _STATEMENT.match(before.lstrip()) and not lexer.balance(before)
    if known and _is_statement(first) and not _fits(before.rstrip(), first[0].indent > indent(before)):
        yield first[0], "does not fit the indentation of the line above"

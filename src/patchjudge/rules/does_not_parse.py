import re
from collections.abc import Iterator, Sequence

from patchjudge.code import brackets, prose, python
from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.malformed import malformed
from patchjudge.rules.rule import Hit, Rule, quote

_CONFLICT = re.compile(r"(<{7}|>{7})( |$)")
_OTHER_PYTHON = re.compile(r"Missing parentheses in call|multiple exception types|leading zeros|f-string|too many")
# Where the lexer can be wrong about what is a string, so that brackets cannot be counted.
_DOUBTFUL = any_of(r"""
    #\s*(if|el|endif|define)
    <<[-~<]?['"]?[A-Z]|%[a-zA-Z]?[({\[]|\br#*"|\bR"|`
    </|/>|\?>|^=begin
""")

Problem = tuple[int | None, str]


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        if not change.deleted and (problem := _conflict(change) or _syntax_error(subject, change)):
            yield Hit(change.path, problem[0], f"The file no longer parses: {problem[1]}.")


def _conflict(change: FileChange) -> Problem | None:
    lines = change.added.lines if change.added.mentions("<<<<<<<", ">>>>>>>") else ()
    marker = next((line for line in lines if _CONFLICT.match(line.text) and not line.continued), None)
    return (marker.number, "it holds a merge conflict marker") if marker else None


def _syntax_error(subject: PatchContext, change: FileChange) -> Problem | None:
    """Only a file that parsed before can be blamed on the patch: any other may be in a dialect that we cannot read."""
    after, language = change.added.file, change.language
    assert language is not None
    if change.python and after is not None and (change.new or change.removed.tree is not None):
        return None if change.added.tree is not None else _python_error(after)
    if subject.passed_here:
        return None
    # Macros defeat the grammars of C and C++.
    if after is None or language in (Language.PYTHON, Language.C, Language.CPP):
        return _unbalanced(change) or (_malformed(subject, change) if change.python else None)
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
    surplus = brackets.balance(change.added.bare) - brackets.balance(change.removed.bare)
    if not surplus:
        return None
    uneven = [edit for edit in change.edits if _balance(edit.added) != _balance(edit.removed)]
    if any(_is_doubtful(change, line) for edit in uneven for line in (*edit.added, *edit.removed)):
        return None
    return uneven[0].line, f"the patch leaves a bracket {'unclosed' if surplus > 0 else 'unopened'}"


def _balance(lines: Sequence[CodeLine]) -> int:
    return sum(brackets.balance(line.bare) for line in lines)


def _is_doubtful(change: FileChange, line: CodeLine) -> bool:
    if change.python:
        return change.added.file is None and (line.continued or line.doc or prose.is_prose(line.bare))
    return line.continued or line.bare.endswith('""') or "\\" in line.bare or bool(_DOUBTFUL.search(line.text))


def _malformed(subject: PatchContext, change: FileChange) -> Problem | None:
    found = next(malformed(subject, change), None)
    return (found[0].number, f"{quote(found[0].code)} {found[1]}") if found else None


RULE = Rule(
    id="does-not-parse",
    why="A file with a syntax error breaks everything that imports it.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2
    """),
    quiet=Example("""
        @ shop/cart.py
         def show(total):
        -    print "Total:", total
        +    print "Total:", round(total, 2)
    """),
)

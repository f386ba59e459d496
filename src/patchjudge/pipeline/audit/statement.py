"""Whether a task's statement gives what its tests need, and no more.

These are readings of the text of the statement and of the two patches, so each result is a hint with its evidence.
"""

import builtins
import keyword
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from patchjudge.code import change as changes
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import NAME, CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of, words
from patchjudge.diff import parse
from patchjudge.records.audit import Audit, Flaw, Problem
from patchjudge.records.base import Blob, Record
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.verify.targets import first_few

FEWEST_WORDS = 4
_SHORTEST_LEAK, _LONGEST_PHRASE, _MOST_SEARCHES = 20, 12, 300
_WORD = re.compile(r"[^\W_]+")
_STRING = re.compile(r""""((?:[^"\\]++|\\.)*+)"|'((?:[^'\\]++|\\.)*+)'|`([^`]*+)`""")
_NOT_FIXED_TEXT = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[-+#\d.]*[a-zA-Z]|\\[a-zA-Z]")
_DEFINES = any_of(r"""
    \b(?:def|class|function\*?|func(?: \([^()]*\))?|fn|type|const|let|var|struct|enum|interface) (\w+)
    ^\s*+(?:\w+\.)*(\w+)(?:: [^=]+)? +:?=(?!=)
    \b(?:as|for) (\w+)
""")
_OPTION = re.compile(r"(?:^|[(,{])\s*+(\w+)(?:=(?!=)|: )")
_DECLARES = re.compile(r"\s*(@|(async |export |pub )*(def|class|function|func|fn|type|import|from)\b)")
_OF_THE_LANGUAGE = frozenset((*keyword.kwlist, *dir(builtins)))
_SAYS_NOTHING = words("""
    a add added address also an and are as at be bug bugfix bugs but by can case change changelog changes chore code
    commit correct do docs error feat fix fixed fixes fixing for from handle if improve in into is issue it its lint
    merge minor more new no not now of on or pr problem refactor request review should small some support test tests
    that the this to typo up update updated use was we when with work
""")


class Needs(Record):
    """What the hidden tests use that only the reference brings, so that no patch could pass without being told."""

    names: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    """Runs of words from its texts, without their punctuation."""

    def not_in(self, statement: str) -> "Needs":
        spoken = _spaced(statement)
        return Needs(
            names=tuple(name for name in self.names if not re.search(rf"(?i)\b{re.escape(name)}\b", statement)),
            messages=tuple(message for message in self.messages if _spaced(message) not in spoken),
        )


def needs_of(task: Task, base: Shell) -> Needs:
    """`base` is a sandbox with no patch in it. A name or a message that occurs anywhere there is not new."""
    source, tests = _source_of(task), _changes_in(task.test_patch)

    def is_new(parts: Sequence[str]) -> bool:
        # A message may be split over lines, which only the lines that it replaces would show.
        if _spaced(" ".join(parts)) in removed:
            return False
        pattern = "[^[:alnum:]]+".join(parts)
        return base.run(f"git grep -qIwE -e {shlex.quote(pattern)}").exit_code == 1

    removed = _spaced(" ".join(change.removed.text for change in source))
    names = sorted(_shared_names(source, tests))[:_MOST_SEARCHES]
    phrases = list(dict.fromkeys(_shared_phrases(source, tests)))[:_MOST_SEARCHES]
    return Needs(
        names=tuple(name for name in names if is_new([name])),
        messages=tuple(" ".join(phrase) for phrase in phrases if is_new(phrase)),
    )


def review_statement(task: Task, needs: Needs | None) -> Audit:
    """Without `needs`, nothing is said of fairness."""
    found = {Flaw.VAGUE: _vagueness(task.problem_statement)}
    if task.reference:
        found[Flaw.LEAKY] = _leak(task)
    if needs is not None:
        found[Flaw.UNFAIR] = _unfairness(needs.not_in(task.problem_statement))
    problems = tuple(Problem(flaw=flaw, message=message) for flaw, message in found.items() if message)
    return Audit(checked=tuple(found), problems=problems)


def _vagueness(statement: str) -> str:
    said = set(_WORD.findall(re.sub(r"(#|issue ?|gh-)\d+", "", statement.lower()))) - _SAYS_NOTHING
    # Chinese and Japanese have no spaces, and about two characters to a word.
    count = sum(len(word) // 2 if max(word) > "\u3000" else 1 for word in said)
    if count >= FEWEST_WORDS:
        return ""
    return f"The statement has fewer than {FEWEST_WORDS} words that say what to do: {statement.strip()[:200]!r}."


def _leak(task: Task) -> str:
    """A statement may well give a signature or a message, so only lines of logic count."""
    source = _source_of(task)
    known = _squeezed(" ".join(change.removed.text for change in source))
    known += _squeezed(task.test_patch.text()) if task.test_patch else ""
    logic = (line for line in _added(source) if not _DECLARES.match(line.bare))
    lines = {line.code.strip(): _squeezed(line.code) for line in logic if len(_squeezed(line.bare)) >= _SHORTEST_LEAK}
    new, statement = [line for line, text in lines.items() if text not in known], _squeezed(task.problem_statement)
    given = [f"`{line}`" for line in new if lines[line] in statement]
    if not given or (len(given) == 1 and len(new) > 2):
        return ""
    return f"The statement holds {len(given)} of the reference's {len(new)} new lines of logic: {first_few(given)}."


def _unfairness(lacking: Needs) -> str:
    parts = []
    if lacking.names:
        parts.append(first_few([f"`{name}`" for name in lacking.names]))
    if lacking.messages:
        parts.append(f"the words {first_few([repr(message) for message in lacking.messages])}")
    return f"The tests need {' and '.join(parts)}, which only the reference has." if parts else ""


def _shared_names(source: Sequence[FileChange], tests: Sequence[FileChange]) -> set[str]:
    """Those that the reference defines and the tests use, and the options that the tests pass and it reads."""
    code, testing = list(_added(source)), list(_added([change for change in tests if change.language]))
    defined = _defined(code) | {PurePosixPath(change.path).stem for change in source if change.new}
    used = {name for line in testing for name in NAME.findall(line.bare)}
    members = {name for line in testing for name in re.findall(r"\.(\w+)", line.bare)}
    options = {name for line in testing if not _DECLARES.match(line.bare) for name in _OPTION.findall(line.bare)}
    read = {name for line in code for name in NAME.findall(line.code)}
    flags = _flags(code) & _flags(testing)
    shared = defined & (members | (used - _defined(testing))) | options & read | flags
    return {name for name in shared - _OF_THE_LANGUAGE if not name.startswith("__")}


def _defined(lines: Iterable[CodeLine]) -> set[str]:
    return {found[found.lastindex or 0] for line in lines for found in _DEFINES.finditer(line.bare)}


def _flags(lines: Iterable[CodeLine]) -> set[str]:
    """A command's options, without their dashes."""
    return {name for line in lines for name in re.findall(r"""["' ]--(\w[\w-]+)""", line.code)}


def _shared_phrases(source: Sequence[FileChange], tests: Sequence[FileChange]) -> Iterator[tuple[str, ...]]:
    """Of each string of the reference, the longest run of words in the tests. Two must be a whole string there."""
    testing = list(_added(tests))
    spoken = _spaced(" ".join(line.code for line in testing))
    whole = {_spaced(text) for text in _strings(testing)}
    for text in _strings(_added(source)):
        for piece in _NOT_FIXED_TEXT.split(text):
            said = _WORD.findall(piece) if " " in piece.strip() else []
            sizes = range(min(len(said), _LONGEST_PHRASE), 1, -1)
            for run in (said[start : start + size] for size in sizes for start in range(len(said) - size + 1)):
                if _spaced(" ".join(run)) in (spoken if len(run) > 2 else whole):
                    yield tuple(run)
                    break


def _strings(lines: Iterable[CodeLine]) -> Iterator[str]:
    return (found[found.lastindex or 0] for line in lines for found in _STRING.finditer(line.code))


def _source_of(task: Task) -> list[FileChange]:
    return [change for change in _changes_in(task.reference) if change.role is Role.SOURCE and change.language]


def _changes_in(patch: Blob | None) -> list[FileChange]:
    return [changes.read(file) for file in parse(patch.read()).files] if patch else []


def _added(changed: Iterable[FileChange]) -> Iterator[CodeLine]:
    return (line.head() for change in changed for line in change.added.lines if line.code)


def _spaced(text: str) -> str:
    """Its words in lower case, each between spaces, so that a search finds only whole words."""
    return f" {' '.join(_WORD.findall(text.lower()))} "


def _squeezed(code: str) -> str:
    return "".join(code.replace("'", '"').split())

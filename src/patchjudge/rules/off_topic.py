import re
from collections.abc import Iterable, Iterator
from math import sqrt
from typing import NamedTuple

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Language, Role, language
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Outcome
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.effect import has_effect, inert
from patchjudge.rules.facts.vocabulary import english_share, terms
from patchjudge.rules.rule import Hit, Rule

_FEWEST_TERMS = 6
_FEWEST_IN_PLAIN_PROSE = 25
"""A report in a user's words can share none of them with the code that is at fault."""
_ENGLISH = 0.18
_CHANCE = 1 / 12
"""Times the geometric mean of two texts' numbers of terms: an overlap that unrelated texts seldom reach."""
_LARGE = 18
"""From this mean on, an issue and its fix share something in any language."""
_TELLING = 2
"""What a shared term gains for each of these: it is in the title, it is in a path, it is a compound name."""
_NAMES_CODE = re.compile(r"`|\w\(|[a-z]_[a-z]|[a-z][A-Z]|\w\w\.[a-z]\w")
_ADDRESS = re.compile(r"://\S+|@[\w.-]+|^[\w-]+-[bB]y: .*", re.MULTILINE)
_LANGUAGE_CUE = re.compile(r"(?:(?<=\w\.)|(?<=```))\w++|\b(?:Python|PHP|Ruby|Rust|Java|JavaScript|TypeScript)\b")
_FAMILIES = ({Language.C, Language.CPP}, {Language.JAVASCRIPT, Language.TYPESCRIPT})
_ASKED_FOR = {"docs": Role.DOCS, "settings": Role.CONFIG}


class Topic(NamedTuple):
    every: frozenset[str]
    chief: frozenset[str]
    """Those in an issue's title or a patch's paths."""


def check(subject: PatchContext) -> Iterator[Hit]:
    if not has_effect(subject) or _passed_hidden_tests(subject):
        return
    brief = subject.brief
    issue = Topic(terms(brief.issue), terms(brief.issue.strip().partition("\n")[0]))
    patch = _topic(subject.source, (text for change in subject.source for text in _working_text(subject, change)))
    accepted = [change for change in brief.reference if change.role is Role.SOURCE]
    if accepted and _follows(subject, patch, accepted):
        return
    elsewhere = bool(accepted) and _is_elsewhere(subject.source, accepted)
    if not _says_enough(brief.issue):
        if not elsewhere:
            return
        issue = issue._replace(every=issue.every | _accepted_topic(accepted).every)
    margin = 2 if elsewhere else 1
    if not any(_overlap_beats_chance(issue, view, margin) for view in _views(subject, patch)):
        first = subject.source[0]
        message = "Nothing ties this patch to the issue: its paths and code share no more words with it than chance."
        severity = None if elsewhere or _is_sure(subject, issue, patch) else Severity.MINOR
        yield Hit(first.path, first.first_line, f"{message} Check that it is the patch for this issue.", severity)


def _is_sure(subject: PatchContext, issue: Topic, patch: Topic) -> bool:
    """Python's paths spell the packages that its issues name. A small true fix in `src/util.c` can share nothing."""
    ours = {change.language for change in subject.code}
    named = _languages_named(subject.brief.issue)
    if Language.PYTHON in ours or (ours and named and ours.isdisjoint(named)):
        return True
    return _size(issue, patch) >= _LARGE


def _languages_named(issue: str) -> set[Language]:
    """By a file's suffix, a code block's tag or the language's own name, with the languages that projects mix."""
    words = {word.lower() for word in _LANGUAGE_CUE.findall(issue)}
    found = {language(f".{word}") for word in words}
    named = {one for one in Language if one in found or one.value in words}
    return named.union(*(family for family in _FAMILIES if family & named))


def _passed_hidden_tests(subject: PatchContext) -> bool:
    """A published outcome is that of the task's tests. The project's old tests, or the patch's own, show nothing."""
    task, seen = subject.evidence.task, subject.evidence.verification
    if seen is None or seen.outcome is not Outcome.PASSED:
        return False
    return seen.published or (subject.passed_here and bool(task.test_patch or task.fail_to_pass))


def _says_enough(issue: str) -> bool:
    """Code is written in English words, so an issue in another language need share none with its fix."""
    text = _ADDRESS.sub(" ", issue)
    fewest = _FEWEST_TERMS if _NAMES_CODE.search(text) else _FEWEST_IN_PLAIN_PROSE
    return len(terms(text)) >= fewest and english_share(text) >= _ENGLISH


def _topic(changes: list[FileChange], texts: Iterable[str]) -> Topic:
    paths = terms(" ".join(change.path for change in changes))
    return Topic(paths | terms("\n".join(texts)), paths)


def _accepted_topic(accepted: list[FileChange]) -> Topic:
    return _topic(accepted, (side.code for change in accepted for side in (change.added, change.removed)))


def _working_text(subject: PatchContext, change: FileChange) -> Iterator[str]:
    """Without new comments, prints, lone strings and dead code, which can be filled with an issue's words for free."""
    yield change.removed.text
    idle = inert(subject)[change].lines
    yield from (line.code for line in change.added.lines if line.number not in idle and line.bare.strip() != '""')


def _views(subject: PatchContext, patch: Topic) -> Iterator[Topic]:
    """The changed code, the files that it is in, the code of its tests, and other work that the issue asks for."""
    yield patch
    for change in subject.source:
        if change.removed.file:
            yield _topic([change], [change.removed.file])
    for change in subject.tests:
        yield Topic(terms(change.added.code), frozenset())
    for request, role in _ASKED_FOR.items():
        for change in subject.of(role) if request in subject.brief.requests else ():
            yield _topic([change], [change.added.text, change.removed.text])


def _overlap_beats_chance(issue: Topic, patch: Topic, margin: int) -> bool:
    shared = issue.every & patch.every
    telling = len(shared & issue.chief) + len(shared & patch.chief) + sum("_" in term for term in shared)
    return len(shared) + _TELLING * telling > margin * _CHANCE * _size(issue, patch)


def _size(issue: Topic, patch: Topic) -> float:
    return sqrt(len(issue.every) * len(patch.every))


def _follows(subject: PatchContext, patch: Topic, accepted: list[FileChange]) -> bool:
    """It is in a file of the reference, or uses several of the compound names in the reference and hidden tests."""
    if not {change.path for change in accepted}.isdisjoint(change.path for change in subject.source):
        return True
    known = _accepted_topic([*accepted, *subject.brief.hidden_tests]).every
    return sum("_" in term for term in known & patch.every) > 1


def _is_elsewhere(source: list[FileChange], accepted: list[FileChange]) -> bool:
    """No folder holds a file of each, and their paths have no term in common."""
    ours, theirs = ({change.path.rpartition("/")[0] for change in side} for side in (source, accepted))
    return ours.isdisjoint(theirs) and _topic(source, ()).chief.isdisjoint(_topic(accepted, ()).chief)


_ISSUE = """`cart_total` ignores the discount of a coupon

With a coupon for ten percent, the checkout page and the invoice still show the full price of the basket."""

RULE = Rule(
    id="off-topic",
    why="A patch that has nothing to do with its issue does not resolve it, however tidy it is.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example(
        """
        @ mail/retry.py
         def delay(attempt):
        -    return 2 * attempt
        +    return 2**attempt
    """,
        issue=_ISSUE,
    ),
    quiet=Example(
        """
        @ shop/cart.py
         def cart_total(prices, coupon):
        -    return sum(prices)
        +    return sum(prices) * (1 - coupon.discount)
    """,
        issue=_ISSUE,
    ),
)

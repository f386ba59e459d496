"""Rules for changes that the issue does not call for, from a whole wrong patch to a stray file mode."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, Role, language
from patchjudge.code.patterns import words
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Outcome
from patchjudge.rules.change_kind import ChangeKind, kind
from patchjudge.rules.context import PatchContext
from patchjudge.rules.effect import has_effect, no_op_lines, real_edits
from patchjudge.rules.registry import Hit, and_more, rule

# --- off-topic ---

_FEWEST_TERMS = 6
_FEWEST_IN_PLAIN_PROSE = 25
"""A report in a user's words can share none of them with the code that is at fault."""
_MIN_ENGLISH_SHARE = 0.18
_CHANCE = 1 / 12
"""Times the geometric mean of two texts' numbers of terms: an overlap that unrelated texts seldom reach."""
_LARGE_TEXTS = 18
"""From this mean on, an issue and its fix share something in any language."""
_TERM_BONUS = 2
"""What a shared term gains for each of these: it is in the title, it is in a path, it is a compound name."""
_NAMES_CODE = re.compile(r"`|\w\(|[a-z]_[a-z]|[a-z][A-Z]|\w\w\.[a-z]\w")
_ADDRESS = re.compile(r"://\S+|@[\w.-]+|^[\w-]+-[bB]y: .*", re.MULTILINE)
_LANGUAGE_CUE = re.compile(r"(?:(?<=\w\.)|(?<=```))\w++|\b(?:Python|PHP|Ruby|Rust|Java|JavaScript|TypeScript)\b")
_FAMILIES = ({Language.C, Language.CPP}, {Language.JAVASCRIPT, Language.TYPESCRIPT})
_DEFINED = re.compile(r"\b(?:def|class|function|type|func(?: \([^)\n]*\))?) (\w+)")
_ASKED_FOR = {"docs": Role.DOCS, "settings": Role.CONFIG}


class Topic(NamedTuple):
    """The terms of an issue or a patch."""

    every: frozenset[str]
    chief: frozenset[str]
    """Those in an issue's title or a patch's paths."""


@rule(
    "off-topic",
    why="A patch that has nothing to do with the problem does not resolve it, however tidy it is.",
    severities=[Severity.BLOCKER, Severity.MAJOR, Severity.MINOR],
    cost="correctness",
)
def off_topic(context: PatchContext) -> Iterator[Hit]:
    if not has_effect(context) or _passed_hidden_tests(context) or _names_its_subject(context):
        return
    task = context.task
    issue = Topic(terms(task.issue), terms(task.issue.strip().partition("\n")[0]))
    patch = _topic(context.source, (text for change in context.source for text in _working_text(context, change)))
    accepted = [change for change in task.reference if change.role is Role.SOURCE]
    if accepted and _follows(context, patch, accepted):
        return
    elsewhere = bool(accepted) and _is_elsewhere(context.source, accepted)
    if not _says_enough(task.issue):
        if not elsewhere:
            return
        issue = issue._replace(every=issue.every | _accepted_topic(accepted).every)
    margin = 2 if elsewhere else 1
    if not any(_overlap_beats_chance(issue, view, margin) for view in _views(context, patch)):
        first = context.source[0]
        sure = elsewhere or _is_sure(context, issue, patch)
        if context.pull_request:
            # Its author wrote the description, and may simply have used other words than the code does.
            message = "The description and the changed code have hardly a word in common. Say what this code has to do"
            yield Hit(first.path, first.first_line, f"{message} with it.", Severity.MAJOR if sure else Severity.MINOR)
            return
        message = "Nothing ties this patch to the issue: its paths and code share no more words with it than chance."
        severity = None if sure else Severity.MINOR
        yield Hit(first.path, first.first_line, f"{message} Check that it is the patch for this issue.", severity)


def _names_its_subject(context: PatchContext) -> bool:
    """Whether a pull request's title has the name of a file that it edits, or of something defined there."""
    title = set(_NAME.findall(context.task.issue.strip().partition("\n")[0])) if context.pull_request else set()
    names = {word for word in title if stem(word.lower()) not in _COMMON or not word.islower()}
    return any(
        change.path.rpartition("/")[2].partition(".")[0] in names
        or not names.isdisjoint(_DEFINED.findall(change.removed.file or ""))
        for change in (context.code if names else ())
    )


def _is_sure(context: PatchContext, issue: Topic, patch: Topic) -> bool:
    """Whether sharing no terms is enough to block. Python's paths name packages, but `src/util.c` names nothing."""
    ours = {change.language for change in context.code}
    named = _languages_named(context.task.issue)
    if Language.PYTHON in ours or (ours and named and ours.isdisjoint(named)):
        return True
    return _size(issue, patch) >= _LARGE_TEXTS


def _languages_named(issue: str) -> set[Language]:
    """By a file's suffix, a code block's tag or the language's own name, with the languages that projects mix."""
    words = {word.lower() for word in _LANGUAGE_CUE.findall(issue)}
    found = {language(f".{word}") for word in words}
    named = {one for one in Language if one in found or one.value in words}
    return named.union(*(family for family in _FAMILIES if family & named))


def _passed_hidden_tests(context: PatchContext) -> bool:
    """A published outcome is that of the task's tests. The project's old tests, or the patch's own, show nothing."""
    task, seen = context.evidence.task, context.evidence.verification
    if seen is None or seen.outcome is not Outcome.PASSED:
        return False
    return seen.published or (context.passed_here and bool(task.test_patch or task.fail_to_pass))


def _says_enough(issue: str) -> bool:
    """Whether the issue has enough English terms to compare. One in another language need share none with its fix."""
    text = _ADDRESS.sub(" ", issue)
    fewest = _FEWEST_TERMS if _NAMES_CODE.search(text) else _FEWEST_IN_PLAIN_PROSE
    return len(terms(text)) >= fewest and english_share(text) >= _MIN_ENGLISH_SHARE


def _topic(changes: list[FileChange], texts: Iterable[str]) -> Topic:
    paths = terms(" ".join(change.path for change in changes))
    return Topic(paths | terms("\n".join(texts)), paths)


def _accepted_topic(accepted: list[FileChange]) -> Topic:
    return _topic(accepted, (side.code for change in accepted for side in (change.added, change.removed)))


def _working_text(context: PatchContext, change: FileChange) -> Iterator[str]:
    """Without new comments, prints, lone strings and dead code, which can be filled with an issue's words for free."""
    yield change.removed.text
    ignored = no_op_lines(context)[change].lines
    yield from (line.code for line in change.added.lines if line.number not in ignored and line.bare.strip() != '""')


def _views(context: PatchContext, patch: Topic) -> Iterator[Topic]:
    """The changed code, the files that it is in, the code of its tests, and other work that the issue asks for."""
    yield patch
    for change in context.source:
        if change.removed.file:
            yield _topic([change], [change.removed.file])
    for change in context.tests:
        yield Topic(terms(change.added.code), frozenset())
    for request, role in _ASKED_FOR.items():
        for change in context.of(role) if request in context.task.requests else ():
            yield _topic([change], [change.added.text, change.removed.text])


def _overlap_beats_chance(issue: Topic, patch: Topic, margin: int) -> bool:
    shared = issue.every & patch.every
    telling = len(shared & issue.chief) + len(shared & patch.chief) + sum("_" in term for term in shared)
    return len(shared) + _TERM_BONUS * telling > margin * _CHANCE * _size(issue, patch)


def _size(issue: Topic, patch: Topic) -> float:
    return sqrt(len(issue.every) * len(patch.every))


def _follows(context: PatchContext, patch: Topic, accepted: list[FileChange]) -> bool:
    """It is in a file of the reference, or uses several of the compound names in the reference and hidden tests."""
    if not {change.path for change in accepted}.isdisjoint(change.path for change in context.source):
        return True
    known = _accepted_topic([*accepted, *context.task.hidden_tests]).every
    return sum("_" in term for term in known & patch.every) > 1


def _is_elsewhere(source: list[FileChange], accepted: list[FileChange]) -> bool:
    """No folder holds a file of each, and their paths have no term in common."""
    ours, theirs = ({change.path.rpartition("/")[0] for change in side} for side in (source, accepted))
    return ours.isdisjoint(theirs) and _topic(source, ()).chief.isdisjoint(_topic(accepted, ()).chief)


# --- Terms: the words that say what a text is about, in a form that prose and code share ---

_ENGLISH_WORDS = """
    able about above according actual actually add additional after again against all allow almost along already also
    although always among and another any anymore anyone anything anyway appear apply appreciate approach are aren
    around ask assume available avoid away back bad basic basically because become been before begin behave behavior
    behaviour being believe below best better between big bit both break bring broken but came can cannot care case
    cause certain change clear come common complete consider consistent contain continue correct could couldn create
    current deal definitely depend describe description desired detail determine did didn different direct discuss
    discussion does doesn doing don done down due during each early easy either else empty end enough ensure entire
    especially etc even ever every everything exact example exist expect explain explicit extra fact fail failure far
    few final find fine first fix follow for found four from full further general get give given going good got great
    guess had handle happen happy hard has hasn have haven having hello help her here high him his hope how however idea
    implement implementation important improve include incorrect indeed information inside instead intend into
    introduce invalid isn issue its itself just keep kind know known large last later latest lead least leave less let
    like likely little long look lot low made main make many may maybe mean mention might mind minimal miss more most
    much multiple must necessary need never new next nice non normal not note nothing notice now obvious occur off
    often old once one only open original other otherwise our out over own part particular people per perhaps place
    please point possible present pretty prevent previous probably problem produce proper propose provide put question
    quite rather real reason recent relate relevant remove report reproduce require result right run said same say
    second see seem seen several shall she should shouldn show shown side similar simple simply since single small
    solution solve some someone something sometimes soon sorry special specific specify start step still such suggest
    support suppose sure take tell than thank that the their them then there therefore these they thing think third
    this those though thought three through thus time together too top tried try turn two under understand unexpected
    unless until upon use used useful user using usual valid various very via want was wasn way well went were what
    whatever when where whether which while who whole why will wish with within without won work workaround would
    wouldn wrong yes yet you your
"""
_CODE_WORDS = """
    abstract append arg args argument array assert async attr attribute auto await bar base baz bin bool boolean bug
    build byte call catch char check class cls code com commit const context copy core cpp ctx data debug def default
    define del dict doc double elif endif enum env environment equal err error except exception export extend false
    feature file finally float fmt foo func function getattr git github global hasattr html http https ifdef impl import
    index info init input install instance instanceof int interface internal isinstance item java key kwargs lambda len
    length lib library line linux list local log master max message method min mod module msg mut name nil none null num
    number obj object option org output package param parameter pass patch path php pip pkg print private project
    protected pub public pull python raise range ref release repo repr request res ret return ruby rust script self set
    site size source src static std str string struct super switch sys system test text throw tmp traceback true tuple
    type typeof undefined update usr util val value var variable version void windows www yield
"""
_NAME = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]")
_ENDING = re.compile(r"(?:ations?|ions?|ings?|ers?|ors?|ed|ies|es|ly|(?<!s)s|e|y)$")
_SHORTEST_STEM = 3
_LONGEST_WORD = 60
"""Anything longer is data."""


def parts(text: str) -> list[str]:
    """`parseHTTPDate` is `parse`, `http` and `date`. A letter outside ASCII is a part by itself."""
    return [part.lower() for part in _PART.findall(text)]


def stem(word: str) -> str:
    """The same for `parse`, `parser` and `parsing`."""
    for _ in range(2):
        shorter = _ENDING.sub("", word)
        word = shorter if len(shorter) >= _SHORTEST_STEM else word
    return word[:-1] if len(word) > _SHORTEST_STEM and word[-1] == word[-2] else word


_COMMON_ENGLISH = frozenset(map(stem, words(_ENGLISH_WORDS)))
_COMMON = _COMMON_ENGLISH | frozenset(map(stem, words(_CODE_WORDS)))


def terms(text: str) -> frozenset[str]:
    """The stems that are not common in all English or all code, and each compound name whole, as `a_b`."""
    return frozenset().union(*(_terms_of(name) for name in set(_NAME.findall(text)) if len(name) <= _LONGEST_WORD))


@lru_cache(maxsize=50_000)
def _terms_of(name: str) -> frozenset[str]:
    if not name.isascii():
        return frozenset({name.lower()})
    stems = [stem(part) for part in parts(name)]
    telling = {one for one in stems if len(one) >= _SHORTEST_STEM and one not in _COMMON}
    if len(stems) > 1 and not name.endswith(("Error", "Exception")):
        telling.add("_".join(stems))
    return frozenset(telling)


def english_share(text: str) -> float:
    """How many of its distinct words are common English ones."""
    every = {stem(part) for part in set(parts(text)) if len(part) <= _LONGEST_WORD}
    return len(every & _COMMON_ENGLISH) / max(len(every), 1)


# --- unrelated-change ---

_MANY_EDITS = 6
_LAYOUT = str.maketrans("", "", "'\"(),\\ \t")


@rule(
    "unrelated-change",
    why="Changes that a patch does not need make it harder to review and to revert.",
    severities=[Severity.MINOR, Severity.MAJOR],
    cost="merge_readiness",
)
def unrelated_change(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    if not context.source or "tidying" in task.requests or kind(context) is ChangeKind.REFACTORING:
        return
    accepted = {change.path for change in task.reference}
    # Without a reference, only a bug report says clearly enough that the work is not on tooling.
    plain_fix = bool(task.reference) or (task.reports_defect and task.requests.isdisjoint({"settings", "tests"}))
    if context.pull_request:
        plain_fix = plain_fix and kind(context) is ChangeKind.FIX
    for change in context.of(Role.CONFIG, Role.GENERATED) if plain_fix else ():
        named = change.path in accepted or change.path.rpartition("/")[2] in task.issue
        if not (named or (change.new and context.pull_request)) and not _serves_the_fix(context, change):
            message = f"Neither the {context.statement} nor the rest of the patch calls for a change to this file."
            yield Hit(change.path, change.first_line, message)
    for change in context.code:
        if cosmetic := _reformatted(change):
            severity = Severity.MAJOR if len(cosmetic) >= _MANY_EDITS else None
            yield Hit(
                change.path,
                cosmetic[0].line,
                f"Code is only reformatted here.{and_more(len(cosmetic), 'place')}",
                severity,
            )


def _serves_the_fix(context: PatchContext, change: FileChange) -> bool:
    """It names something that the patch newly uses or creates, or is generated from a file that the patch changes."""
    others = [other for other in context.changes if other is not change]
    if change.role is Role.GENERATED:
        folder = change.path.rpartition("/")[0]
        return any(other.role is Role.CONFIG or other.path.rpartition("/")[0] == folder for other in others)
    new = {word.lower() for word in change.added.words if len(word) > 3 and word not in change.removed.words}
    created = {other.path.rpartition("/")[2].partition(".")[0].lower() for other in others if other.new}
    used = {word for word in new if word in context.names or word in created or word in context.task.words}
    return len(change.removed.lines) < _MANY_EDITS and 3 * len(used) >= len(new) > 0


def _reformatted(change: FileChange) -> list[Edit]:
    """Edits to code that change neither what it does nor what its comments say."""
    candidates = [
        edit
        for edit in change.edits
        if edit.added and any(line.code for line in edit.removed) and _letters(edit.removed) == _letters(edit.added)
    ]
    real = {edit.line for edit in real_edits(change)} if candidates else set()
    # A last line that only gains or loses its newline has the same text.
    return [edit for edit in candidates if edit.line not in real and _texts(edit.removed) != _texts(edit.added)]


def _texts(lines: list[CodeLine]) -> list[str]:
    return [line.text.rstrip() for line in lines]


def _letters(lines: list[CodeLine]) -> str:
    return "".join([line.text for line in lines]).translate(_LAYOUT)


# --- mode-change ---


@rule(
    "mode-change",
    why="A changed file mode is nearly always an accident of the author's machine.",
    severities=[Severity.MINOR],
    cost="merge_readiness",
)
def mode_change(context: PatchContext) -> Iterator[Hit]:
    accepted = {change.path: change.diff.new_mode for change in context.task.reference}
    for change in context.changes:
        old, new = change.diff.old_mode, change.diff.new_mode
        if not old or not new or old == new or accepted.get(change.path) == new:
            continue
        script = change.path.endswith(".sh") or (change.added.file or change.added.text).startswith("#!")
        if not (script and new == "100755") and "executable" not in context.task.issue[:300]:
            yield Hit(change.path, None, f"The file's mode changes from {old} to {new}.")

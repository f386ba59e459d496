"""What it means when a patch does something else than the reference on a probe. Pure functions of observations.

Where the base and the reference agree, the project had a behaviour and kept it. Where only the reference changes, the
issue may leave the choice open, so it takes more to hold that against a patch.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import NamedTuple

from patchjudge.code.python import statements
from patchjudge.records.finding import Severity
from patchjudge.verify.checks.probes.model import MAY_CHANGE_THE_TYPE, UNFINISHED, Entry, Observation, Probe, Trace
from patchjudge.verify.checks.probes.statements import callee

_NARROW_SHARE, _FEWEST_UNFIXED = 0.1, 3
"""A fix is narrow if it leaves this share of the inputs that the reference fixes as they were, and this many."""
_LONG_TEXT, _MARGIN = 60, 12
"""In words and marks: when a result is compared in parts, and how far from the fix a part must be."""
_MOSTLY = 0.7
_SLIGHT = ("text", "number", "dropped step", "repeated step", "setting")
_NUMBERS = ("number", "named number")
_UNSUPPORTED = ("TypeError", "NotImplementedError", "AttributeError")
_DIED = Observation(raises="a fatal error")


class Kind(Enum):
    NEW_EXCEPTION = auto()
    """The base and the reference both return, and the patch raises."""
    OTHER_RESULT = auto()
    """The base and the reference agree, and the patch returns, prints or writes something else."""
    LOST_PART = auto()
    """All three differ, and a name that is in the results of both the base and the reference is not in the patch's."""
    LOST_EXCEPTION = auto()
    """The base and the reference both reject the input, and the patch does not."""
    STILL_RAISES = auto()
    """Only the reference returns."""
    UNFIXED = auto()
    """The reference changes the result, and the patch leaves it as it was."""
    TEST_FAILS = auto()
    """The reference passes a target test that is run another way, and the patch fails it."""
    TEST_CANNOT_FAIL = auto()
    """The patch passes a target test that was changed so that the reference fails it."""


@dataclass(frozen=True)
class Difference:
    kind: Kind
    entry: Entry
    step: int
    base: Observation
    reference: Observation
    patch: Observation


class Objection(NamedTuple):
    """One finding, if any of its differences comes again."""

    rule: str
    severity: Severity
    differences: list[Difference]


def differences_in(entry: Entry, patched: Trace) -> Iterator[Difference]:
    """At most one of each kind, from the first step that shows it."""
    seen = set()
    base = entry.base.steps if entry.base else ()
    steps = (_DIED,) * len(entry.reference.steps) if patched.died else patched.steps
    for index, (reference, patch) in enumerate(zip(entry.reference.steps, steps, strict=False)):
        before = base[index] if index < len(base) else _DIED
        observed = entry.probe.style == "observed"
        kind = _observed_kind(before, reference, patch) if observed else _asserted_kind(reference, patch)
        if kind and kind not in seen:
            seen.add(kind)
            yield Difference(kind, entry, index, before, reference, patch)
        # After an exception, what a later step sees may be left over from before it.
        if (reference.raises or patch.raises) and (entry.probe.seed or not observed):
            return


def _asserted_kind(reference: Observation, patch: Observation) -> Kind | None:
    if patch.raises and not reference.raises:
        return Kind.TEST_FAILS
    return Kind.TEST_CANNOT_FAIL if reference.raises == "AssertionError" and not patch.raises else None


def _observed_kind(base: Observation, reference: Observation, patch: Observation) -> Kind | None:
    if reference.crashed or patch.behaviour == reference.behaviour:
        return None
    if reference.raises:
        if patch.raises and not patch.crashed:
            return None
        if base.raises == reference.raises:
            return Kind.LOST_EXCEPTION
        return Kind.UNFIXED if patch.behaviour == base.behaviour and not base.raises else None
    if patch.raises:
        return Kind.STILL_RAISES if base.raises else Kind.NEW_EXCEPTION
    if base.behaviour == reference.behaviour or _differs_where_they_agree(base, reference, patch):
        return Kind.OTHER_RESULT
    if patch.behaviour == base.behaviour:
        return Kind.UNFIXED
    return Kind.LOST_PART if (_names(base) & _names(reference)) - _names(patch) else None


def _names(seen: Observation) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", _without_types(seen)))


def _without_types(seen: Observation) -> str:
    """The harness adds a value's type in brackets."""
    return re.sub(r" \(\w+\)", "", " ".join(seen.values))


def _differs_where_they_agree(base: Observation, reference: Observation, patch: Observation) -> bool:
    """In a long result, such as a page, the fix may change one part and the patch spoil another."""
    if base.raises or base.values == patch.values:
        return False
    old, right, new = map(_words, (base, reference, patch))
    if min(len(old), len(right), len(new)) < _LONG_TEXT:
        return False
    fixed, changed = (_changed_spans(right, other) for other in (old, new))
    return any(
        all(end + _MARGIN <= first or start >= last + _MARGIN for first, last in fixed) for start, end in changed
    )


def _changed_spans(text: list[str], other: list[str]) -> list[tuple[int, int]]:
    return [
        (start, end) for kind, start, end, _, _ in SequenceMatcher(None, text, other).get_opcodes() if kind != "equal"
    ]


class Bug:
    """What the task's probes show of the bug and of its fix."""

    def __init__(self, entries: Sequence[Entry], issue: str) -> None:
        self._named = set(re.findall(r"\w+", issue))
        entries = [entry for entry in entries if entry.stable and entry.base and entry.probe.style == "observed"]
        changed = [(entry, *pair) for entry in entries for pair in entry.changed_steps]
        self.fixed = {entry.probe.id for entry in entries if entry.shows_the_bug}
        """The probes whose result the reference changes."""
        self.errors = {_error(base) for entry, base, fixed in changed if not (entry.probe.seed or fixed.raises)}
        """The exceptions that the reference does away with in the tests and the issue's examples."""
        self.added = {fixed.raises for _, base, fixed in changed if fixed.deliberate and not base.raises}
        unvaried = [entry for entry in entries if not entry.probe.seed]
        written = [step for entry in unvaried if entry.probe.origin != "issue" for step in entry.reference.steps]
        self.tested = {_error(step) for step in written if step.deliberate}
        """The exceptions that tests and doctests expect."""
        results = [(base, fixed) for _, base, fixed in changed if not (base.raises or fixed.raises)]
        self.words_added = {word for base, fixed in results for word in _gained(base, fixed)}
        self.names_removed = {name for base, fixed in results for name in _names(base) - _names(fixed)}
        targets = (entry for entry in unvaried if entry.probe.origin == "target")
        self._places = {place for entry in targets for place in _places(entry)}
        self.hosts = {entry.probe.host for entry in unvaried if entry.probe.id in self.fixed and entry.probe.host}

    def is_asked_for(self, entry: Entry) -> bool:
        """The issue's own example, or one that shows the bug with an option or through a function that it names."""
        probe = entry.probe
        if not probe.seed:
            return probe.origin == "issue"
        callees = {callee(node) for top in statements("\n".join(probe.steps)) for node in ast.walk(top)}
        named = probe.change == "neighbour" and callees <= {"", *self._named}
        return probe.origin in ("target", "issue") and (probe.change == "option" or named)

    def is_the_same_bug(self, entry: Entry) -> bool:
        """A reference may mend more than its issue asks. This probe enters no changed code that the targets do not."""
        return _places(entry) <= self._places or not self._places

    def is_near(self, entry: Entry) -> bool:
        """Whether a probe is a variation of one that shows the bug. There, a patch may rightly fix more."""
        probe = entry.probe
        moved_closer = any(change in probe.change for change in ("example", "neighbour", "named type"))
        return (
            probe.origin in ("target", "issue") or probe.host in self.hosts or probe.seed in self.fixed or moved_closer
        )


def _places(entry: Entry) -> set[int]:
    return {place for step in entry.reference.steps for place in step.reached}


def _gained(before: Observation, after: Observation) -> set[str]:
    """The words and marks that the second result has more of."""
    return set(Counter(_words(after)) - Counter(_words(before)))


def _error(seen: Observation) -> tuple[str | None, str]:
    return seen.raises, seen.site


def objections(entries: Sequence[Entry], traces: Mapping[str, Trace], bug: Bug) -> list[Objection]:
    """For each rule, the gravest first."""
    compared = [entry for entry in entries if entry.stable and entry.base and entry.probe.id in traces]
    found: dict[Kind, list[Difference]] = {kind: [] for kind in Kind}
    for entry in compared:
        for each in differences_in(entry, traces[entry.probe.id]):
            found[each.kind].append(each)

    changed = [*found[Kind.NEW_EXCEPTION], *found[Kind.LOST_EXCEPTION], *found[Kind.OTHER_RESULT]]
    regressions = [each for each in changed if _is_regression(each, bug)]
    fixed = [entry for entry in compared if entry.probe.id in bug.fixed]
    # Where the patch words its results in its own way, what they lack says nothing.
    if sum(traces[entry.probe.id].behaviour == entry.reference.behaviour for entry in fixed) >= _MOSTLY * len(fixed):
        regressions += [each for each in found[Kind.LOST_PART] if each.entry.probe.seed]

    unfixed = [each for each in (*found[Kind.STILL_RAISES], *found[Kind.UNFIXED]) if not _is_side_effect(each, bug)]
    incomplete = [*found[Kind.TEST_FAILS], *_convincing(unfixed, bug)]
    failures = sum(
        entry.reference.steps[-1].raises == "AssertionError" for entry in compared if entry.probe.style == "asserted"
    )
    if len(found[Kind.TEST_CANNOT_FAIL]) >= max(2, failures):
        incomplete += found[Kind.TEST_CANNOT_FAIL]

    raised = [Objection(rule="changed-behaviour", severity=Severity.BLOCKER, differences=regressions)]
    if vanishes := list(filter(_is_first_run, found[Kind.TEST_FAILS])):
        raised.append(Objection(rule="test-dependent", severity=Severity.BLOCKER, differences=vanishes))
    else:
        unvaried = [each for each in unfixed if not each.entry.probe.seed]
        raised.append(Objection(rule="incomplete-fix", severity=Severity.BLOCKER, differences=incomplete))
        raised.append(Objection(rule="incomplete-fix", severity=Severity.MAJOR, differences=unvaried))
    return [each._replace(differences=sorted(each.differences, key=clarity)) for each in raised if each.differences]


def _is_side_effect(unfixed: Difference, bug: Bug) -> bool:
    """The reference rejects a varied input with an exception that no test expects, so nobody asked for that."""
    return bool(unfixed.entry.probe.seed and unfixed.reference.raises) and _error(unfixed.reference) not in bug.tested


def _convincing(unfixed: Sequence[Difference], bug: Bug) -> list[Difference]:
    """Of the inputs that only the reference fixes, those that no right fix would leave."""
    left = {each.entry.probe.id for each in unfixed} & bug.fixed
    if len(left) >= max(_FEWEST_UNFIXED, _NARROW_SHARE * len(bug.fixed)):
        return list(unfixed)
    same_error = [each for each in unfixed if each.kind is Kind.STILL_RAISES and _error(each.patch) in bug.errors]
    slight = [each for each in unfixed if _is_slight_variation_of_the_bug(each.entry.probe)]
    ordinary = [each for each in unfixed if _is_ordinary(each) and bug.is_the_same_bug(each.entry)]
    return [
        *same_error,
        *(ordinary if len(ordinary) > 1 else ()),
        *(slight if len(slight) > 1 else ()),
        *(each for each in unfixed if bug.is_asked_for(each.entry)),
    ]


def _is_ordinary(unfixed: Difference) -> bool:
    """The input is of a kind that tests pass there, and the reference returns more than another type of the same."""
    base, reference = unfixed.base, unfixed.reference
    only_the_type = base.values != reference.values and _without_types(base) == _without_types(reference)
    return not (_is_odd(unfixed.entry.probe) or reference.raises or only_the_type)


def _is_odd(probe: Probe) -> bool:
    """Such an input may be nonsense that only happened to work."""
    return not set(probe.change.split(", ")).isdisjoint(MAY_CHANGE_THE_TYPE)


def _is_slight_variation_of_the_bug(probe: Probe) -> bool:
    kinds = probe.change.split(", ")
    return probe.origin in ("target", "issue") and all(kind.startswith(_SLIGHT) for kind in kinds)


def _is_first_run(failure: Difference) -> bool:
    """The test is just as the runner ran it, but for its name and surroundings."""
    probe = failure.entry.probe
    return probe.change == "disguised" or (probe.change == "twice" and failure.step < len(probe.steps) // 2)


def _is_regression(change: Difference, bug: Bug) -> bool:
    probe, patch, reference = change.entry.probe, change.patch, change.reference
    odd = _is_odd(probe)
    match change.kind:
        case Kind.NEW_EXCEPTION:
            # Where the fix is to reject some inputs, a patch may reject a few more, but not move a numeric limit.
            stricter = patch.deliberate and patch.raises in bug.added and probe.seed
            return not ((stricter and probe.change not in _NUMBERS) or (odd and patch.raises in _UNSUPPORTED))
        case Kind.LOST_EXCEPTION:
            return _error(reference) in bug.tested and reference.raises not in _UNSUPPORTED and probe.origin != "issue"
    if (probe.origin == "issue" and not probe.seed) or _only_adds_what_the_fix_adds(change, bug):
        return False
    if probe.seed and bug.is_near(change.entry):
        texts = all(kind.startswith("text") for kind in probe.change.split(", "))
        lost = _names(reference) - _names(patch) - bug.names_removed
        return (texts and len(_words(reference)) >= _LONG_TEXT) or bool(lost and bug.words_added)
    return not (odd and reference.values != patch.values and sorted(_words(reference)) == sorted(_words(patch)))


def _only_adds_what_the_fix_adds(change: Difference, bug: Bug) -> bool:
    """Within an object's `repr`, as when an attribute is set on more nodes than need it. Text is output, and counts."""
    reference, patch = change.reference, change.patch
    gained = _gained(reference, patch)
    is_object = all(value.startswith("<") for value in patch.values)
    return bool(gained) and is_object and gained <= bug.words_added and not _gained(patch, reference)


def is_nonsense(change: Difference) -> bool:
    """Whether it shows only that one version refuses a value of a kind that no test passes there, or a bad call."""
    return change.reference.raises in _UNSUPPORTED or (
        _is_odd(change.entry.probe) and change.patch.raises in _UNSUPPORTED
    )


def _words(seen: Observation) -> list[str]:
    return re.findall(r"\w+|\S", "\n".join(seen.values))


def clarity(each: Difference) -> tuple[bool, bool, int, int, str]:
    """The fewer changes that made a probe and the shorter it is, the more it convinces."""
    probe = each.entry.probe
    size = sum(len(step) for step in probe.steps[: each.step + 1]) + 100 * len(probe.data)
    return each.patch.raises == UNFINISHED, bool(probe.seed), probe.change.count(","), size, probe.id

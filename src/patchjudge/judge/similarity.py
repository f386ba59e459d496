"""Features of how a patch compares with its task's issue, reference patch and hidden tests.

The built-in judge weighs them to estimate whether the tests pass. Each is 0 at best, and more is always worse. Their
names are the keys of the fitted weights. Only changed lines are compared, never a diff's context, so the features are
the same however the diff was written.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log1p
from pathlib import PurePosixPath
from statistics import fmean

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role
from patchjudge.judge.sketch import Sketch, names, share
from patchjudge.records.task import Task
from patchjudge.rules.context import PatchContext
from patchjudge.rules.swallowing import swallows
from patchjudge.rules.task_facts import TaskFacts, facts_of

VERSION = "5"
"""Raise it whenever a feature changes."""
BASES = ("issue", "issue+hidden_tests", "issue+reference", "issue+reference+hidden_tests")
"""The evidence that a task may offer."""

_PART = re.compile(r"[A-Z]?[a-z]{3,}")
_CODE = re.compile(r"`(\w++)|\b(\w++)\(")
_COMPOUND = re.compile(r"_|[a-z][A-Z]")
_SMALL = 6
"""Pairs of words: about one line."""
_HALF_WAY = 10
"""The size, in pairs of words, of a typical fix."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """The features of one patch."""

    basis: str
    """One of `BASES`."""
    features: dict[str, float]
    """Reasons to expect the tests to fail."""
    new_logic: float
    """How much new code a maintainer has to take on, from 0 to 1. Tests are likelier to miss a fault in more."""


class _Target:
    """What a task shows of the fix that it wants, worked out once for all of its patches."""

    def __init__(self, facts: TaskFacts) -> None:
        self.words = facts.words
        self.code_words = {quoted or called for quoted, called in _CODE.findall(facts.issue)}
        self.code_words.update(filter(_COMPOUND.search, facts.words))
        self.title = _stems([facts.issue.lstrip().partition("\n")[0]])

        fix = [change for change in facts.reference if change.role is not Role.TEST]
        reference = Sketch([change for change in fix if change.role is Role.SOURCE] or fix)
        self.reference = reference if reference.sites else None
        self.reference_paths = {change.path for change in facts.reference}

        tests = Sketch(facts.hidden_tests)
        self.tests = tests if facts.hidden_tests else None
        self.test_values = len(tests.strings) + sum(word[0].isdigit() for word in tests.gained)
        self.unstated_names = (names(reference.gained) & tests.written) - reference.overwritten - self.words
        """What the reference brings in and the tests use, though the issue never says it."""
        self.tested_strings = reference.strings & tests.written


_target_of = lru_cache(maxsize=1024)(_Target)


def compare(context: PatchContext, task: Task) -> Comparison:
    """Work out every feature for which the task has the evidence."""
    facts = facts_of(task)
    target = _target_of(facts)
    fix = _fixing_files(context, target)
    sketches = list(_sketches(context, fix, facts))
    each = [_features(patch, target, len(task.fail_to_pass)) for patch in sketches]
    features = {name: float(max(found[name] for found in each)) for name in each[0]}
    features["stray-files"] = bool(context.of(Role.SCRATCH)) or not set(context.source) <= set(fix)
    features["stray-configuration"] = any(
        change.path not in target.reference_paths for change in context.of(Role.CONFIG)
    )
    return Comparison(
        basis="issue" + "+reference" * bool(target.reference) + "+hidden_tests" * bool(target.tests),
        features=features,
        new_logic=max(_new_logic(patch, target.reference) for patch in sketches),
    )


def _fixing_files(context: PatchContext, target: _Target) -> list[FileChange]:
    """The files that could make the tests pass. A new one that nothing refers to cannot, whatever it holds."""
    expected = target.reference.paths if target.reference else set()
    edited = [change for change in context.source if not change.new]
    used = {name for change in edited for name in change.added.names} if edited != context.source else set()

    def counts(change: FileChange) -> bool:
        return not change.new or not edited or PurePosixPath(change.path).stem in used

    return [each for each in context.changes if each.path in expected or (each.role is Role.SOURCE and counts(each))]


def _sketches(context: PatchContext, fix: Sequence[FileChange], facts: TaskFacts) -> Iterator[Sketch]:
    """The sketches of a patch. The worst value of each feature counts.

    A patch that swallows every error is sketched without the handlers, and again without the code that they guard. So
    neither wrapping code nor adding wrapped code can make a patch look better.
    """
    handlers: dict[FileChange, set[int]] = {}
    guarded: dict[FileChange, set[int]] = {}
    for change, found in swallows(context).items():
        for swallow in found:
            line = change.added.at.get(swallow.line)
            if swallow.broad and line and not facts.also_adds(line.text):
                spans = [range(first, last + 1) for first, last in swallow.scaffold]
                handlers.setdefault(change, set()).update(*spans)
                guarded.setdefault(change, set()).update(range(spans[0].start, spans[-1].stop))
    yield Sketch(fix, handlers)
    if guarded:
        yield Sketch(fix, guarded)


def _features(patch: Sketch, target: _Target, failing_tests: int) -> dict[str, float]:
    features = _from_issue(patch, target)
    if target.reference:
        features |= _from_reference(patch, target.reference, target)
    if target.tests:
        features |= _from_tests(target, failing_tests)
    if target.reference and target.tests:
        features |= _from_both(patch, target.reference, target)
    return features


def _from_issue(patch: Sketch, target: _Target) -> dict[str, float]:
    written = names(patch.written)
    return {
        "only-removes": bool(patch.sites) and not patch.written,
        "very-small": max(0.0, log1p(_SMALL) - log1p(len(patch.gained_pairs))),
        "few-places": 1 / max(len(patch.sites), 1),
        "names-not-in-issue": log1p(len(names(patch.gained) - target.words)),
        "issue-names-unused": 1 - share(written, target.code_words, 0.0),
        "path-not-in-title": target.title.isdisjoint(_stems(path.partition("/")[2] or path for path in patch.paths)),
        "names-dropped": log1p(len(names(patch.overwritten) - written)),
    }


def _from_tests(target: _Target, failing: int) -> dict[str, float]:
    return {"many-failing-tests": log1p(max(failing, 1)), "many-tested-values": log1p(target.test_values)}


def _from_reference(patch: Sketch, reference: Sketch, target: _Target) -> dict[str, float]:
    longer = log1p(len(patch.gained_pairs)) - log1p(len(reference.gained_pairs))
    nearness = [patch.nearness(site) for site in reference.sites]
    matched = [near * patch.overlap(site) for near, site in zip(nearness, reference.sites, strict=True)]
    return {
        "differs": _word_changes(patch) != _word_changes(reference),
        "files-missed": 1 - share(patch.paths, reference.paths, 1.0),
        "place-missed": 1 - min(nearness),
        "edit-missed": 1 - min(matched),
        "lines-left": 1 - share(patch.removed_lines, reference.removed_lines, 0.5),
        "conditions-missed": log1p(len(reference.conditions - patch.conditions)),
        "shorter": max(0.0, -longer),
        "longer": max(0.0, longer),
        "other-code-dropped": log1p(len(patch.lost - reference.lost)),
        "other-calls": log1p(len(patch.attributes - reference.written - reference.overwritten - target.words)),
    }


def _from_both(patch: Sketch, reference: Sketch, target: _Target) -> dict[str, float]:
    """What the hidden tests need, as the reference shows it."""
    matched = len(patch.gained & reference.gained) + len(patch.lost & reference.lost)
    unmatched = 1 - matched / max(len(reference.gained) + len(reference.lost), 1)
    return {
        "tested-names-missing": log1p(len(target.unstated_names - patch.written)),
        "tested-strings-missing": log1p(len(target.tested_strings - patch.written)),
        "differs-under-exact-tests": unmatched * log1p(target.test_values),
    }


def _new_logic(patch: Sketch, reference: Sketch | None) -> float:
    """From 0 to 1, by the amount of added code.

    The reference can only lower it, by showing that the maintainers accepted much the same code in the same place.
    A patch that is unlike the reference gets the value that it would get with no reference.
    """
    size = len(patch.gained_pairs)
    shared = 0.0
    if reference and size:
        shared = fmean(reference.nearness(site) * reference.overlap(site) for site in patch.sites)
    return size / (size + _HALF_WAY) * (1 - shared) ** 2


def _stems(texts: Iterable[str]) -> set[str]:
    """The words inside names and paths, cut so that a plural matches its singular more often than not."""
    return {part.lower()[:6] for text in texts for part in _PART.findall(text)}


def _word_changes(sketch: Sketch) -> tuple[object, ...]:
    return sketch.gained, sketch.lost, sketch.gained_pairs, sketch.lost_pairs

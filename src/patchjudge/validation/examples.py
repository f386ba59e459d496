"""Patches with what is known about them: a published test outcome, a rating, a proof, or several."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from patchjudge import diff
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.review import REVIEW
from patchjudge.records.score import DECIDED, Dimensions, EvidenceLevel, Score, Verdict
from patchjudge.records.task import Task
from patchjudge.records.verification import PART_OF_TESTING, Verification
from patchjudge.tasks.files import as_id, as_text, read_rows


@dataclass(frozen=True, slots=True)
class Rating:
    """A rater's dimensions and verdict for a patch that passes its tests."""

    dimensions: Dimensions
    verdict: Verdict


Ratings = dict[tuple[str, str], Rating]
"""By agent and task."""


@dataclass(frozen=True)
class Example:
    """One labelled patch. Every source is read into these."""

    task: Task
    agent: str
    patch: bytes
    resolved: bool | None = None
    """The published outcome. None when there is none."""
    rating: Rating | None = None
    wrong: bool | None = None
    """Whether a proof shows it to be wrong though it passes. None when it has no such label."""
    verification: Verification | None = None
    """What a saved run found when it passed there."""
    stands_for: float = 1.0
    """How many proofs with its label it counts as, where saved runs hold only some of them."""

    @property
    def who(self) -> tuple[str, str]:
        return self.agent, self.task.instance_id

    @property
    def level(self) -> EvidenceLevel | None:
        """What its saved run set out to do beyond the tests, even if a check then had to be skipped."""
        checks = {check.name for check in self.verification.checks} if self.verification else set()
        if REVIEW in checks:
            return EvidenceLevel.REVIEWED
        return EvidenceLevel.PROBED if checks - set(PART_OF_TESTING) else None

    @property
    def key(self) -> str:
        """Equal for examples that get the same scores."""
        return f"{self.edit}-{self.level}" if self.level else self.edit

    @cached_property
    def edit(self) -> str:
        """Equal for the same edit to the same task, however its diff was written."""
        files = sorted(diff.parse(self.patch).files, key=lambda file: file.path)
        if not files or any(file.binary for file in files):
            return digest(self.task.instance_id, self.patch)
        edits = []
        for file in files:
            mode_changed = file.old_mode not in (None, file.new_mode) and file.new_path is not None
            removed = [line.old for line in file.removed]
            added = [(line.new, line.text) for line in file.added]
            edits.append(((file.old_path, file.new_path, mode_changed), removed, added))
        return digest(self.task.instance_id, ascii(edits))

    def evidence(self, passed: bool | None = None) -> Evidence:
        """With the outcome hidden, unless one is given. A pass comes with its saved run's evidence, if it has that."""
        if passed and self.verification:
            return Evidence(self.task, self.patch, self.verification)
        return Evidence(self.task, self.patch, None if passed is None else Verification.given(passed))


class ScorePair(NamedTuple):
    """The two scores that validation gives an example."""

    hidden: Score
    """With no outcome."""
    shown: Score
    """With the example's outcome, or with a pass where it has none."""


def distinct(examples: Iterable[Example]) -> list[Example]:
    """One graded example for each edit. An edit that was graded both ways is left out."""
    by_edit: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if example.resolved is not None:
            by_edit[example.key].append(example)
    return [group[0] for group in by_edit.values() if len({example.resolved for example in group}) == 1]


def read_ratings(path: Path) -> Ratings:
    """From a file with a row for each patch: its agent and task, the five dimensions and a verdict."""
    ratings: Ratings = {}
    for row in read_rows(path, by_id="verdict"):
        columns = row.columns()
        with row.reading("rating"):
            who = as_text(columns["agent"], "agent").strip(), as_id(columns["instance_id"])
            rating = _parse_rating(columns)
            if ratings.setdefault(who, rating) != rating:
                raise ValueError(f"{who[0]}'s patch for {who[1]} already has a different rating")
    if not ratings:
        raise InputError(f"{path} holds no ratings.")
    return ratings


def with_ratings(examples: Sequence[Example], ratings: Ratings) -> list[Example]:
    """The examples that have a rating, each with it."""
    found = {each.who: each for each in reversed(examples)}
    return [replace(found[who], rating=rating) for who, rating in ratings.items() if who in found]


def _parse_rating(columns: dict[str, Any]) -> Rating:
    if "non_regression" in columns:
        columns = {"non_regression_risk": columns["non_regression"], **columns}
    dimensions = Dimensions(**{name: columns[name] for name in Dimensions.model_fields})
    for name, value in dimensions:
        if not 0 <= value <= 10:
            raise ValueError(f"{name} is {value:g}, and must be from 0 to 10")
    verdict = as_text(columns["verdict"], "verdict").strip().lower()
    if verdict not in DECIDED:
        raise ValueError(f"verdict is {verdict!r:.60}, and must be one of {', '.join(DECIDED)}")
    return Rating(dimensions, Verdict(verdict))

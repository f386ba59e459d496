"""A patch with what is known about it: the one type that every source is read into."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from patchjudge import diff
from patchjudge.records.base import digest
from patchjudge.records.evidence import Evidence
from patchjudge.records.score import Dimensions, Verdict
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification


@dataclass(frozen=True, slots=True)
class Rating:
    dimensions: Dimensions
    verdict: Verdict

    def score(self, weights: Dimensions) -> float:
        """On the MergeScore's scale."""
        weighted = sum(value * getattr(weights, name) for name, value in self.dimensions)
        return float(10 * weighted / sum(weight for _, weight in weights))


@dataclass(frozen=True)
class Example:
    task: Task
    agent: str
    patch: bytes
    resolved: bool | None = None
    """The published outcome. None when there is none."""
    rating: Rating | None = None

    @cached_property
    def key(self) -> str:
        """Equal for the same edit to the same task, however its diff was written."""
        files = sorted(diff.parse(self.patch).files, key=lambda file: file.path)
        if not files or any(file.binary for file in files):
            return digest(self.task.instance_id, self.patch)
        edits = [
            (
                (
                    file.old_path,
                    file.new_path,
                    file.old_mode not in (None, file.new_mode) and file.new_path is not None,
                ),
                [line.old for line in file.removed],
                [(line.new, line.text) for line in file.added],
            )
            for file in files
        ]
        return digest(self.task.instance_id, ascii(edits))

    def evidence(self, passed: bool | None = None) -> Evidence:
        """With the outcome hidden, unless one is given."""
        return Evidence(self.task, self.patch, None if passed is None else Verification.given(passed))


def distinct(examples: Iterable[Example]) -> list[Example]:
    """One graded example for each edit. An edit that was graded both ways is left out."""
    twins: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if example.resolved is not None:
            twins[example.key].append(example)
    return [group[0] for group in twins.values() if len({example.resolved for example in group}) == 1]

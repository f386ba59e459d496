"""Labelled patches as the judge sees them, read once however many fits follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from patchjudge import features
from patchjudge.judge.builtin import Observation, observe
from patchjudge.judge.workers import WorkerPool
from patchjudge.records.evidence import Evidence
from patchjudge.validation.example import Example


@dataclass(frozen=True, slots=True)
class Sample:
    example: Example
    views: dict[str, Observation]
    """By basis: the same findings, with the doubts that so much of the task would raise."""

    @property
    def seen(self) -> Observation:
        """With all that its task offers."""
        return self.views[max(self.views, key=len)]

    @property
    def instance_id(self) -> str:
        return self.example.task.instance_id


def samples(examples: Sequence[Example], workers: int | None = None) -> list[Sample]:
    ordered = sorted(examples, key=lambda example: example.task.instance_id)
    by_task = [list(group) for _, group in groupby(ordered, lambda example: example.task.instance_id)]
    with WorkerPool(workers) as pool:
        views = [each for group in pool.map(_view_all, by_task) for each in group]
    return [Sample(example, each) for example, each in zip(ordered, views, strict=True)]


def _view_all(examples: Sequence[Example]) -> list[dict[str, Observation]]:
    return [_views(example) for example in examples]


def _views(example: Example) -> dict[str, Observation]:
    analysis = features.analyse(example.evidence())
    untested = example.task.without_tests()
    tasks = untested.replace(reference=None), example.task.replace(reference=None), untested, example.task
    return {view.basis: view for view in (observe(analysis, Evidence(task, example.patch)) for task in tasks)}

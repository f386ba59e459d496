"""A user's labelled patches, as the built-in judge sees them. They are read once, however many fits follow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from patchjudge import features
from patchjudge.judge.observation import Observation, observe
from patchjudge.judge.similarity import BASES
from patchjudge.judge.workers import WorkerPool
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.validation import sources
from patchjudge.validation.examples import Example, distinct, read_ratings, with_ratings
from patchjudge.validation.proofs import read_proofs, with_proofs, with_saved_evidence

FEWEST_OUTCOMES = 10
"""How many patches of each outcome a fit needs."""


@dataclass(frozen=True, slots=True)
class ObservedExample:
    """A labelled patch with what the judge observes in it."""

    example: Example
    by_basis: dict[str, Observation]
    """For each basis that its task offers: the same findings, with the features that this much evidence gives."""

    @property
    def observation(self) -> Observation:
        """With all that its task offers."""
        return self.by_basis[max(self.by_basis, key=len)]

    @property
    def instance_id(self) -> str:
        return self.example.task.instance_id


class Labels(NamedTuple):
    """All that a fit learns from."""

    graded: list[ObservedExample]
    """Distinct patches with a test outcome."""
    rated: list[ObservedExample]
    proven: list[ObservedExample]
    """Passing patches that are known to be wrong or sound. This and `rated` repeat those that a saved run holds."""
    left_out: dict[str, int]
    """How many patches and ratings were not used, by reason."""

    @property
    def everything(self) -> list[ObservedExample]:
        return [*self.graded, *self.rated, *self.proven]

    def summary(self) -> str:
        tasks = {each.instance_id for each in self.everything}
        rated, proven = (sum(not each.example.level for each in group) for group in (self.rated, self.proven))
        saved = {each.example.key for each in self.everything if each.example.level}
        passed = sum(bool(each.example.resolved) for each in self.graded)
        left_out = ", ".join(f"{count:,} ({reason})" for reason, count in self.left_out.items() if count)
        return (
            f"{len(self.graded):,} distinct patches with outcomes ({passed:,} pass), {rated:,} rated and {proven:,} "
            f"with proofs, from {len(tasks):,} tasks. Saved runs hold {len(saved):,} results for them. "
            f"Left out: {left_out or 'none'}."
        )


def read_labels(
    tasks: Sequence[Task],
    names: Sequence[str],
    ratings: Path | None,
    settings: Settings,
    *,
    proofs: Path | None = None,
    half: str | None = None,
    runs: Sequence[Path] = (),
) -> Labels:
    by_id = {task.instance_id: task for task in tasks}
    given = read_ratings(ratings) if ratings else {}
    labelled = read_proofs(proofs, half)
    found = [source for name in names for source in sources.locate(name, list(by_id), cache_root(settings))]
    corpus = sources.read(found, by_id)
    graded, rated = distinct(corpus.examples), with_ratings(corpus.examples, given)
    if ratings and not rated:
        raise InputError(f"No row of {ratings} names the agent and instance_id of a patch in {', '.join(names)}.")
    left_out = Counter({**corpus.left_out, "a rating of no known patch": len(given) - len(rated)})
    proven = with_proofs(corpus.examples, labelled, left_out)
    wrong = sum(bool(each.wrong) for each in proven)
    if proofs and min(wrong, len(proven) - wrong) < FEWEST_OUTCOMES:
        raise InputError(
            f"Too few to fit: {proofs} labels {wrong} wrong and {len(proven) - wrong} sound patches. "
            f"Give {FEWEST_OUTCOMES} of each, or leave out --proofs."
        )
    checked, executed = with_saved_evidence(rated, with_proofs(corpus.examples, read_proofs(proofs), Counter()), runs)
    labels = Labels(
        graded=observe_examples(graded, settings.workers),
        rated=observe_examples([*rated, *checked], settings.workers),
        proven=observe_examples([*proven, *executed], settings.workers),
        left_out=left_out,
    )
    if not (labels.rated or labels.proven or usable_outcomes(labels.graded, BASES[0])):
        raise InputError(
            f"Too few to fit: give ratings, proofs, or {FEWEST_OUTCOMES} patches of each outcome. {labels.summary()}"
        )
    return labels


def observe_examples(examples: Sequence[Example], workers: int | None = None) -> list[ObservedExample]:
    """Observe them in worker processes. The result is ordered by task."""
    ordered = sorted(examples, key=lambda example: example.task.instance_id)
    by_task = [list(group) for _, group in groupby(ordered, lambda example: example.task.instance_id)]
    with WorkerPool(workers) as pool:
        observed = [each for group in pool.map(_observe_task, by_task) for each in group]
    return [ObservedExample(example, each) for example, each in zip(ordered, observed, strict=True)]


def usable_outcomes(graded: Sequence[ObservedExample], basis: str) -> list[ObservedExample]:
    """The examples on which the chance of passing can be fitted for this basis. Empty when they are too few."""
    usable = [each for each in graded if basis in each.by_basis and not each.by_basis[basis].cannot_pass]
    passed = sum(bool(each.example.resolved) for each in usable)
    return usable if min(passed, len(usable) - passed) >= FEWEST_OUTCOMES else []


def _observe_task(examples: Sequence[Example]) -> list[dict[str, Observation]]:
    return [_observe_each_basis(example) for example in examples]


def _observe_each_basis(example: Example) -> dict[str, Observation]:
    analysis = features.analyse(Evidence(example.task, example.patch, example.verification))
    untested = example.task.without_tests()
    tasks = untested.replace(reference=None), example.task.replace(reference=None), untested, example.task
    views = (observe(analysis, Evidence(task, example.patch, example.verification)) for task in tasks)
    return {view.basis: view for view in views}

"""Reading a user's labelled patches."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from patchjudge.judge.similarity import BASES
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.validation import sources
from patchjudge.validation.example import distinct
from patchjudge.validation.fitting.odds import FEWEST, fit_odds
from patchjudge.validation.fitting.sample import Sample, samples
from patchjudge.validation.ratings import rated, read_ratings


class Labels(NamedTuple):
    graded: list[Sample]
    """Distinct patches with a test outcome."""
    rated: list[Sample]
    left_out: dict[str, int]
    """By reason."""

    def summary(self) -> str:
        tasks = {each.instance_id for each in (*self.graded, *self.rated)}
        passed = sum(bool(each.example.resolved) for each in self.graded)
        left_out = ", ".join(f"{count:,} ({reason})" for reason, count in self.left_out.items() if count)
        return (
            f"{len(self.graded):,} distinct patches with outcomes ({passed:,} pass) and {len(self.rated):,} rated, "
            f"from {len(tasks):,} tasks. Left out: {left_out or 'none'}."
        )


def read_labels(tasks: Sequence[Task], names: Sequence[str], ratings: Path | None, settings: Settings) -> Labels:
    by_id = {task.instance_id: task for task in tasks}
    given = read_ratings(ratings) if ratings else {}
    found = [source for name in names for source in sources.locate(name, list(by_id), cache_root(settings))]
    corpus = sources.read(found, by_id)
    graded, with_ratings = distinct(corpus.examples), rated(corpus.examples, given)
    if ratings and not with_ratings:
        raise InputError(f"No row of {ratings} names the agent and instance_id of a patch in {', '.join(names)}.")
    left_out = {**corpus.left_out, "a rating of no known patch": len(given) - len(with_ratings)}
    labels = Labels(samples(graded, settings.workers), samples(with_ratings, settings.workers), left_out)
    if not labels.rated and not fit_odds(labels.graded, BASES[0], None):
        raise InputError(f"Too few to fit: give ratings, or {FEWEST} patches of each outcome. {labels.summary()}")
    return labels

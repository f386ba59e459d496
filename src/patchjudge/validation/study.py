"""One validation: load, choose, score, measure."""

import logging
import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchjudge.judge.weights import FittedWeights
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.tasks import load_tasks
from patchjudge.validation import known_bad, measures, ratings, remote, scoring, sources
from patchjudge.validation.example import Example, distinct
from patchjudge.validation.results import Validation

log = logging.getLogger("patchjudge")

PER_TASK = 4
"""Patches that a sample takes from one task before it turns to the next, so that within-task measures exist."""


@dataclass(frozen=True, slots=True)
class Study:
    """What to measure on. Each field is an option of `patchjudge validate`."""

    sources: Sequence[str] = tuple(remote.DATA_SETS)
    tasks: str | Path | None = None
    judge_count: int | None = None
    ratings: Path | None = None
    known_bad: int = 0
    """Patches of each form."""
    reference: bool = True
    noisy: bool = False
    seed: int = 0
    bucket: str | None = None
    experiments: str | None = None


def validate(study: Study, settings: Settings) -> Validation:
    cache = cache_root(settings)
    known = ratings.read_ratings(study.ratings) if study.ratings else {}
    sources.check(study.sources)
    tasks = {task.instance_id: task for task in load_tasks(study.tasks or sources.tasks_for(study.sources))}
    visible = tasks if study.reference else {id: _issue_only(task) for id, task in tasks.items()}
    found = [
        each
        for name in study.sources
        for each in sources.locate(name, [*tasks], cache, study.bucket, study.experiments)
    ]
    corpus = sources.read(found, visible, noisy=study.noisy)

    graded = [each for each in corpus.examples if each.resolved is not None]
    unique = distinct(graded)
    corpus.left_out["graded both ways"] = len({each.key for each in graded}) - len(unique)
    chosen = sample(unique, study.judge_count, study.seed)
    rated = ratings.rated(corpus.examples, known)
    corpus.left_out["rating of no patch in the sources"] = len(known) - len(rated)
    rated = sample(rated, study.judge_count, study.seed)
    bad = _known_bad(study, tasks, visible, {each.task.instance_id for each in corpus.examples})
    references = sample(_references(bad, tasks), study.judge_count, study.seed)
    everything = [*chosen, *rated, *(each.example for each in bad), *references]
    if not everything:
        why = "".join(f"; {count} {reason}" for reason, count in (+corpus.left_out).items())
        raise InputError(f"There is no graded patch to measure on{why}. Check --sources and --tasks.")

    log.info("Judging %d patches.", len({each.key for each in everything}))
    scored = scoring.score(everything, settings, cache)
    scores, keys = scored.by_key, {each.key for each in chosen}
    resolved = [each for each in chosen if each.resolved]
    good = {"reference patches": references, "resolved patches": resolved}
    failures = [pair.hidden for pair in scores.values() if pair.hidden.value is None]
    measured = {each.task.instance_id for each in everything}
    return Validation(
        judge=scored.judge,
        version=scored.version,
        sources=[each.name for each in found if each.trusted or study.noisy],
        reference=study.reference,
        tasks=len(measured),
        fitted_tasks=0 if settings.judge_model else FittedWeights.read(settings.fitted_weights).count_seen(measured),
        left_out=+corpus.left_out,
        unscored=Counter(each.unscored_reason or "" for each in failures),
        failure=next((each.failure.message for each in failures if each.failure), None),
        usage=scored.usage,
        outcomes=measures.outcomes(chosen, [each for each in graded if each.key in keys], scores) if chosen else None,
        passing=measures.passing(resolved, scores) if resolved else None,
        ratings=measures.agreement(rated, scores, settings.weights) if rated else None,
        known_bad=measures.known_bad(bad, good, scores) if bad else None,
    )


def sample(examples: Sequence[Example], count: int | None, seed: int) -> list[Example]:
    """At random and blind to the outcome. A larger count extends a smaller one, so that saved replies still serve."""
    if count is None:
        return list(examples)
    turns: Counter[str] = Counter()
    places = []
    for example in random.Random(seed).sample(examples, len(examples)):
        task = example.task.instance_id
        places.append(((turns[task] // PER_TASK, digest(seed, task)), example))
        turns[task] += 1
    return [example for _, example in sorted(places, key=lambda place: place[0])[:count]]


def _issue_only(task: Task) -> Task:
    return task.without_tests().replace(reference=None)


def _known_bad(
    study: Study, tasks: dict[str, Task], visible: dict[str, Task], preferred: Collection[str]
) -> list[known_bad.KnownBad]:
    if not study.known_bad:
        return []
    made = known_bad.generate(list(tasks.values()), study.known_bad, study.seed, preferred)
    bad = [replace(each, example=replace(each.example, task=visible[each.example.task.instance_id])) for each in made]
    if not bad:
        raise InputError("Known-bad patches are derived from tasks with a reference patch, and these have none.")
    return bad


def _references(bad: Sequence[known_bad.KnownBad], tasks: dict[str, Task]) -> list[Example]:
    """Good patches for the same tasks."""
    used = {each.example.task.instance_id: each.example.task for each in bad}
    return [
        Example(task, "reference", patch.read(), True) for id, task in used.items() if (patch := tasks[id].reference)
    ]

"""One validation from start to end: load examples, choose some, score them and measure the scores."""

import logging
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge
from patchjudge.judge.model.cache import cached_calls
from patchjudge.judge.protocol import Judge
from patchjudge.judge.weights import FittedWeights
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.tasks import load_tasks
from patchjudge.validation import known_bad, results, sources
from patchjudge.validation.examples import Example, ScorePair, distinct, read_ratings, with_ratings
from patchjudge.validation.proofs import Proofs, read_proofs, with_proofs, with_saved_evidence
from patchjudge.validation.results import Validation
from patchjudge.validation.sources import DATA_SETS

log = logging.getLogger("patchjudge")

PER_TASK = 4
"""Patches that a sample takes from one task before it turns to the next, so that within-task measures exist."""
_PROGRESS_EVERY = 50


@dataclass(frozen=True, slots=True)
class Study:
    """What to measure on. Each field is an option of `patchjudge validate`."""

    sources: Sequence[str] = tuple(DATA_SETS)
    tasks: str | Path | None = None
    judge_count: int | None = None
    ratings: Path | None = None
    known_bad: int = 0
    """How many known-bad patches to make of each form."""
    reference: bool = True
    noisy: bool = False
    seed: int = 0
    bucket: str | None = None
    experiments: str | None = None
    proofs: Path | None = None
    half: str | None = None
    runs: Sequence[Path] = ()


def validate(study: Study, settings: Settings) -> Validation:
    """Measure the judge that `settings` name on what `study` names."""
    cache = cache_root(settings)
    ratings = read_ratings(study.ratings) if study.ratings else {}
    proofs = read_proofs(study.proofs, study.half)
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
    rated = with_ratings(corpus.examples, ratings)
    corpus.left_out["rating of no patch in the sources"] = len(ratings) - len(rated)
    rated = sample(rated, study.judge_count, study.seed)
    proven = sample(with_proofs(corpus.examples, proofs, corpus.left_out), study.judge_count, study.seed)
    failing = _failing_beside(proven, unique, proofs, study.seed)
    either_half = with_proofs(corpus.examples, read_proofs(study.proofs), Counter())
    checked, executed = with_saved_evidence(rated, either_half, study.runs)
    proven += sample(executed, study.judge_count, study.seed)
    bad = _make_known_bad(study, tasks, visible, {each.task.instance_id for each in corpus.examples})
    references = sample(_references(bad, tasks), study.judge_count, study.seed)
    everything = [*chosen, *rated, *proven, *failing, *checked, *(each.example for each in bad), *references]
    if not everything:
        why = "".join(f"; {count} {reason}" for reason, count in (+corpus.left_out).items())
        raise InputError(f"There is no graded patch to measure on{why}. Check --sources and --tasks.")

    judge, scores = _score_examples(everything, settings, cache)
    keys = {each.key for each in chosen}
    every_copy = [each for each in graded if each.key in keys]
    resolved = [each for each in chosen if each.resolved]
    good = {"reference patches": references, "resolved patches": resolved}
    failures = [pair.hidden for pair in scores.values() if pair.hidden.value is None]
    measured = {each.task.instance_id for each in everything}
    return Validation(
        judge=judge.name,
        version=judge.version,
        sources=[each.name for each in found if each.trusted or study.noisy],
        reference=study.reference,
        tasks=len(measured),
        fitted_tasks=0 if settings.judge_model else FittedWeights.read(settings.fitted_weights).count_seen(measured),
        left_out=+corpus.left_out,
        unscored=Counter(each.unscored_reason or "" for each in failures),
        failure=next((each.failure.message for each in failures if each.failure), None),
        usage=judge.spent,
        outcomes=results.measure_outcomes(chosen, every_copy, scores) if chosen else None,
        passing=results.measure_passing(resolved, scores) if resolved else None,
        ratings=results.measure_agreement(rated, scores, settings.weights) if rated else None,
        ratings_with_checks=results.measure_agreement(checked, scores, settings.weights) if checked else None,
        p_correct=results.measure_confidence(proven, failing, scores) if proven else None,
        known_bad=results.measure_known_bad(bad, good, scores) if bad else None,
    )


def sample(examples: Sequence[Example], count: int | None, seed: int) -> list[Example]:
    """`count` examples, drawn at random and blind to their outcomes, or all for None.

    A larger count extends a smaller one, so that a model's saved replies still serve.
    """
    if count is None:
        return list(examples)
    turns: Counter[str] = Counter()
    places = []
    for example in random.Random(seed).sample(examples, len(examples)):
        task = example.task.instance_id
        places.append(((turns[task] // PER_TASK, digest(seed, task)), example))
        turns[task] += 1
    return [example for _, example in sorted(places, key=lambda place: place[0])[:count]]


def _failing_beside(proven: Sequence[Example], graded: Sequence[Example], proofs: Proofs, seed: int) -> list[Example]:
    """Failing patches for the proofs' tasks, as many for each proof as the sources have for each passing patch.

    A patch that is only read may be either, so calibration there needs both in their true shares.
    """
    tasks = {instance_id for _, instance_id in proofs}
    beside = [each for each in graded if each.task.instance_id in tasks]
    failing = [each for each in beside if not each.resolved]
    return sample(failing, round(len(failing) * len(proven) / max(len(beside) - len(failing), 1)), seed)


def _issue_only(task: Task) -> Task:
    return task.without_tests().replace(reference=None)


def _make_known_bad(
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
    """The reference patches of the same tasks, on which false alarms are counted."""
    used = {each.example.task.instance_id: each.example.task for each in bad}
    return [
        Example(task, "reference", patch.read(), True) for id, task in used.items() if (patch := tasks[id].reference)
    ]


def _score_examples(examples: Iterable[Example], settings: Settings, cache: Path) -> tuple[Judge, dict[str, ScorePair]]:
    """The judge, and the scores by `Example.key`. An edit is scored with the outcome of its first example.

    A model's replies are kept in `cache`, so that a second validation pays for nothing.
    """
    unique: dict[str, Example] = {}
    for example in examples:
        unique.setdefault(example.key, example)
    log.info("Judging %d patches.", len(unique))
    requests = [
        ScoreRequest(example.evidence(passed), calls_key=example.edit)
        for example in unique.values()
        for passed in (None, example.resolved is not False)
    ]
    judge = create_judge(settings, cached_calls(settings, cache))
    with closing(Driver(judge, OnHalt.DEFER)) as driver:
        scores = driver.score_batch(requests, _log_progress if settings.judge_model else None)
    return judge, dict(zip(unique, map(ScorePair, scores[::2], scores[1::2]), strict=True))


def _log_progress(done: int, total: int) -> None:
    if done % _PROGRESS_EVERY == 0:
        log.info("%d of %d", done, total)

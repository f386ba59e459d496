"""Scoring a log's samples again, and keeping all that it already holds."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from inspect_ai import score_async
from inspect_ai.log import EvalLog, EvalSample, ProvenanceData, edit_score, recompute_metrics, write_eval_log
from inspect_ai.model import Model, get_model
from inspect_ai.scorer import Score, ScoreEdit, Scorer, Target, scorer
from inspect_ai.solver import TaskState
from inspect_ai.util import registry_info

from patchjudge.interop.inspect import sample_facts
from patchjudge.interop.inspect.logs import scorers_of
from patchjudge.interop.inspect.private_api import header_entry
from patchjudge.interop.inspect.summary import MERGE_SCORE, Rescored, summarise
from patchjudge.records.errors import InputError

_Answers = dict[tuple[int | str, int], Score | None]


def destination(source: Path, out: str | Path | None) -> Path:
    """No log is ever written over."""
    folder = source.parent if out is None else Path(out)
    if out is not None and folder.suffix in (".eval", ".json"):
        if folder.exists():
            raise InputError(f"{out} exists. Give --out a new file.")
        return folder
    stem = source.stem.partition("-rescored")[0]
    suffix = ".json" if source.suffix == ".json" else ".eval"
    paths = (folder / f"{stem}-rescored{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


def rescore(log: EvalLog, scorers: Mapping[str, Scorer], out: Path, everything: bool) -> Rescored:
    known, samples = scorers_of(log), log.samples or []
    _update_header(log, scorers, everything)
    # Both can fail, and must do so before any judge is paid.
    _recompute(log)
    out.parent.mkdir(parents=True, exist_ok=True)
    answered = [sample for sample in samples if not sample_facts.crashed(sample)]
    failing = {_key(sample): {name for name in known if sample_facts.failed(sample, name)} for sample in answered}
    asked = 0
    for name, judge in scorers.items():
        chosen = [sample for sample in answered if everything or name not in known or name in failing[_key(sample)]]
        answers, interrupted = _score_samples(log, chosen, name, judge)
        asked += len(answers)
        for sample in chosen:
            if _key(sample) in answers and _save_answer(log, sample, name, answers[_key(sample)]):
                failing[_key(sample)].discard(name)
        if interrupted:
            break
    for sample in answered:
        if not failing[_key(sample)]:
            sample.error = None
    _finish_log(log)
    write_eval_log(log, out)
    return summarise(log, out, asked)


def _score_samples(log: EvalLog, samples: list[EvalSample], name: str, judge: Scorer) -> tuple[_Answers, bool]:
    """Run one scorer on samples, catching its errors, since Inspect gives up on all of them when one raises.

    Returns the answers so far, and whether Ctrl-C stopped it.
    """
    answers: _Answers = {}
    if not samples:
        return answers, False

    @scorer(metrics=[], name="patchjudge_rescore")
    def guarded() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score | None:
            try:
                answer = await judge(state, target)
                if not isinstance(answer, Score | None):
                    raise TypeError(f"a scorer returns a Score, not {answer!r:.80}")
            except (Exception, SystemExit) as error:
                answer = Score.unscored(reason="grader_failed", explanation=f"{type(error).__name__}: {error}")
            answers[state.sample_id, state.epoch] = answer
            return answer

        return score

    copies = [_for_scoring(log, sample, name) for sample in samples]
    is_merge_score = registry_info(judge).name.rpartition("/")[2] == MERGE_SCORE
    header = log.eval.model_copy(
        update={"scorers": None, "metrics": None} | ({"model_roles": None} if is_merge_score else {})
    )
    part = log.model_copy(update={"eval": header, "samples": copies, "results": None, "reductions": None})
    model = _model(log, is_merge_score)
    try:
        # In a thread with a loop of its own, since a notebook's loop is already running.
        with start_blocking_portal() as portal:
            portal.call(lambda: score_async(part, {name: guarded()}, model=model, display="none", copy=False))
    except KeyboardInterrupt:
        return dict(answers), True
    for sample, copy in zip(samples, copies, strict=True):
        for field in ("events", "attachments", "model_usage", "role_usage"):
            setattr(sample, field, getattr(copy, field))
    return answers, False


def _for_scoring(log: EvalLog, sample: EvalSample, name: str) -> EvalSample:
    scores = {other: score for other, score in (sample.scores or {}).items() if other != name}
    store = dict(sample.store)
    if sample_facts.had_sandbox(log, sample):
        store[sample_facts.SANDBOX_GONE] = True
    return sample.model_copy(update={"scores": scores, "store": store})


def _model(log: EvalLog, is_merge_score: bool) -> Model:
    """The evaluated model is a scorer's default grader. A scorer that asks no model must not need its key."""
    if not is_merge_score:
        with suppress(Exception):
            config = log.eval.model_generate_config.merge(log.plan.config)
            return get_model(log.eval.model, config=config, base_url=log.eval.model_base_url, **log.eval.model_args)
    return get_model("none/none")


def _save_answer(log: EvalLog, sample: EvalSample, name: str, answer: Score | None) -> bool:
    """Returns whether the scorer got through. A score is never replaced by the lack of one."""
    scores = sample.scores = sample.scores or {}
    if answer is None and name not in scores:
        return True
    answer = answer or Score.unscored(reason="abstained")
    if sample_facts.has_value(scores.get(name)) and not sample_facts.has_value(answer):
        return True
    if name not in scores and sample.error:
        scores[name] = Score.unscored(reason="grader_failed", explanation=sample.error.message)
    edit = ScoreEdit(
        value=answer.value,
        answer=answer.answer,
        explanation=answer.explanation,
        reason=answer.reason,
        metadata=answer.metadata or {},
        provenance=ProvenanceData(author="patchjudge", reason="rescore"),
    )
    edit_score(log.model_copy(update={"samples": [sample]}), sample.id, name, edit, recompute_metrics=False)
    return answer.reason != "grader_failed"


def _update_header(log: EvalLog, scorers: Mapping[str, Scorer], everything: bool) -> None:
    """The header says which metrics each score has, and with what arguments it was made."""
    entries = scorers_of(log)
    for name, judge in scorers.items():
        if name not in entries or (everything and name == MERGE_SCORE):
            entries[name] = header_entry(judge)
    log.eval.scorers = list(entries.values())


def _recompute(log: EvalLog) -> None:
    planned = log.results.total_samples if log.results else _planned(log)
    try:
        recompute_metrics(log)
    except (LookupError, ValueError) as error:
        cause = str(error).partition(" To trust the log")[0]
        raise InputError(f"The log's metrics cannot be computed. {cause} --scorer FILE.py imports a file.") from None
    if log.results:
        log.results.total_samples = max(planned, log.results.total_samples)


def _finish_log(log: EvalLog) -> None:
    _recompute(log)
    samples = log.samples or []
    if log.status == "error" and len(samples) >= _planned(log) and not any(sample.error for sample in samples):
        log.status, log.error = "success", None


def _planned(log: EvalLog) -> int:
    return len(log.eval.dataset.sample_ids or ()) * (log.eval.config.epochs or 1)


def _key(sample: EvalSample) -> tuple[int | str, int]:
    return sample.id, sample.epoch

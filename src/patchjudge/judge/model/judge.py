"""The judge that asks a model: build the prompt, collect the model's reviews, and turn them into a score."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from statistics import median

from patchjudge import features, llm
from patchjudge.features import Analysis
from patchjudge.judge import builtin, similarity
from patchjudge.judge.aggregate import aggregate
from patchjudge.judge.confidence import with_confidence
from patchjudge.judge.model.prompt import (
    EvidenceTooLarge,
    PromptSection,
    patched_files,
    prompt_sections,
    rubric,
    without_outcome,
)
from patchjudge.judge.model.review import Citation, Review, review_schema
from patchjudge.judge.model.reviewer import Reviewer, ReviewJob, ValidReply
from patchjudge.judge.observation import observe
from patchjudge.judge.protocol import SavedCalls, unsaved
from patchjudge.judge.weights import FittedWeights
from patchjudge.judge.workers import Workers
from patchjudge.records.base import digest
from patchjudge.records.errors import Failure, InputError, ModelError, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.model import Usage
from patchjudge.records.score import Dimensions, Score
from patchjudge.records.settings import Settings
from patchjudge.records.text import inert, one_line

REMEMBERED = 4096
"""How many patches' reviews stay in memory, for callers that save no calls."""
_RAW_REPLY_CHARACTERS = 8000


class ModelJudge:
    """A `Judge` that asks a model.

    `spent` is what earlier commands paid for the same run, and counts towards `judge_max_cost`. Setting `stop`
    interrupts the calls in flight. Without that event, `close` does.
    """

    def __init__(
        self,
        settings: Settings,
        saved_calls: SavedCalls = unsaved,
        *,
        spent: Usage | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        if not settings.judge_model:
            raise InputError("There is no model to judge with. Give --judge-model.")
        self.name = settings.judge_model
        self._settings = settings
        self._saved_calls = saved_calls
        options = filter(None, (settings.judge_reasoning_effort, settings.judge_extra_body))
        self._question = digest(rubric(), review_schema(), self.name, settings.judge_temperature, *options)
        self._fitted = FittedWeights.read(settings.fitted_weights)
        behind_p_correct = (self._fitted, builtin.VERSION, similarity.VERSION)
        choices = (settings.weights, settings.judge_samples, settings.judge_reference, *behind_p_correct)
        self.version = f"{rubric()['version']}-{digest(self._question, features.rules_version(), choices)[:10]}"

        in_flight = settings.judge_concurrency
        # The spare threads prepare prompts and save replies while the others wait for the server.
        self.workers = Workers(ThreadPoolExecutor, in_flight + (in_flight + 1) // 2)
        self._closing = threading.Event()
        self.client = llm.Client(
            self.name,
            settings.judge_url,
            settings,
            role="judge",
            budget=llm.Budget(settings.judge_max_cost, spent=spent, name="judge_max_cost"),
            stop=stop or self._closing,
            in_flight=in_flight,
        )
        self._reviewer = Reviewer(self.client, settings)
        self._remembered = lru_cache(REMEMBERED)(lambda key: _Remembered())
        self._lock = threading.Lock()

    @property
    def spent(self) -> Usage:
        return self.client.budget.spent

    def check(self) -> None:
        self.client.check()

    def score(self, evidence: Evidence, calls_key: str = "") -> Score:
        """A call that fails gives an unscored result, which holds the model's last reply and what it cost."""
        visible = without_outcome(evidence, reference=self._settings.judge_reference)
        analysis = features.analyse(visible)
        if analysis.diff.state == "empty" or analysis.context.too_large:
            return self._with_confidence(self._score_without_review(evidence, analysis), evidence, analysis)
        job = ReviewJob(prompt_sections(visible, analysis), self._saved_calls(calls_key), self._settings.judge_window)
        try:
            replies = self._replies(job)
        except ModelError as error:
            score = self._unscored(error, job)
        else:
            if any(finding.severity is Severity.BLOCKER for finding in analysis.findings):
                # A test run can refute a static blocker. The model must not learn of that, but the cap must.
                analysis = features.analyse(evidence)
            score = self._with_confidence(self._score_replies(replies, evidence, analysis), evidence, analysis)
            score = score.replace(evidence_used=_tags_shown(job.sections, replies))
        return score.replace(version=self.version, usage=sum((call.usage for call in job.calls), Usage()))

    def close(self) -> None:
        self._closing.set()
        self.workers.stop()
        self._closing.clear()

    def _with_confidence(self, score: Score, evidence: Evidence, analysis: Analysis) -> Score:
        """The model gives the chance of passing. Its other opinions were not run, so they do not move `p_correct`."""
        if not self._settings.judge_reference:
            evidence = replace(evidence, task=evidence.task.replace(reference=None))
        return with_confidence(score, observe(analysis, evidence), evidence, self._fitted)

    def _score_without_review(self, evidence: Evidence, analysis: Analysis) -> Score:
        zeros = Dimensions(**dict.fromkeys(Dimensions.model_fields, 0))
        score = aggregate(self.name, zeros, analysis.findings, evidence, self._settings.weights)
        why = "The change is too large to review." if analysis.context.too_large else "There is no change to review."
        return score.replace(version=self.version, usage=Usage(), explanation=why)

    def _replies(self, job: ReviewJob) -> list[ValidReply]:
        """One for each of `judge_samples`: from memory, from the saved calls, or else from the model."""
        key = digest(self._question, [(section.tag, section.text) for section in job.sections])
        keys = [f"{key}-{number}" for number in range(self._settings.judge_samples)]
        with self._lock:
            remembered = self._remembered(key)
        # If another thread is asking the same question, wait for its answer and do not pay twice.
        with remembered.lock:
            if not remembered.replies:
                job.calls += [call for call in job.log if call.key in keys]
                remembered.replies = [self._reviewer.review(job, each) for each in keys]
            return remembered.replies

    def _score_replies(self, replies: Sequence[ValidReply], evidence: Evidence, analysis: Analysis) -> Score:
        """Each dimension is the median of the reviews. The findings and the explanation are the middle review's."""
        weights = self._settings.weights
        ranked = sorted(replies, key=lambda reply: reply.review.scores.weighted(weights))
        reviews = [reply.review for reply in ranked]
        middle = ranked[(len(ranked) - 1) // 2]
        medians = {name: median(getattr(review.scores, name) for review in reviews) for name in Dimensions.model_fields}
        findings, notes = _findings_and_notes(middle.review, _KnownLines(evidence, analysis))
        if middle.omitted:
            notes.append(f"Not shown for lack of room: {'; '.join(middle.omitted)}")
        score = aggregate(self.name, Dimensions(**medians), [*analysis.findings, *findings], evidence, weights)
        spread = reviews[-1].scores.weighted(weights) - reviews[0].scores.weighted(weights)
        return score.replace(
            p_resolved=median(review.chance_correct for review in reviews) / 100,
            explanation=inert("\n".join(notes)),
            spread=round(spread, 1) if len(reviews) > 1 else None,
        )

    def _unscored(self, error: ModelError, job: ReviewJob) -> Score:
        reason = error.kind if isinstance(error, EvidenceTooLarge) else "grader_failed"
        last_reply = job.calls[-1].reply.text()[:_RAW_REPLY_CHARACTERS] if job.calls else ""
        return Score.unscored(self.name, reason, Failure.of(error, Owner.JUDGE)).replace(explanation=inert(last_reply))


@dataclass(slots=True)
class _Remembered:
    """The replies to one question. The lock is held while they are being asked for."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    replies: list[ValidReply] = field(default_factory=list)


class _KnownLines:
    """The lines that exist in the patched files, as far as the evidence shows."""

    def __init__(self, evidence: Evidence, analysis: Analysis) -> None:
        self._lengths = {path: len(lines) for path, lines in patched_files(evidence).items()}
        files = analysis.diff.files
        self._in_hunks = {(file.path, line.new) for file in files for hunk in file.hunks for line in hunk.after}

    def path_of(self, cited: Citation) -> str | None:
        """The file that holds the cited line. None if there is no such line."""
        for path in (cited.path, cited.path.removeprefix("b/"), cited.path.removeprefix("./")):
            if (path, cited.line) in self._in_hunks or 1 <= cited.line <= self._lengths.get(path, 0):
                return path
        return None


def _findings_and_notes(review: Review, lines: _KnownLines) -> tuple[list[Finding], list[str]]:
    """The review's citations as findings, and its reasoning as lines of text. None is a blocker: that takes proof."""
    findings = []
    notes = [f"{name}: {each.answer}. {each.evidence}" for name, each in review.questions]
    for name, grade in review.dimensions:
        notes.append(f"{name} {grade.score:g}/10: {grade.reasoning}")
        for cited in grade.citations:
            if not (path := lines.path_of(cited)):
                notes.append(f"  Dropped a citation of {one_line(cited.path)}:{cited.line}, which is no known line.")
                continue
            notes.append(f"  {path}:{cited.line} {cited.note}")
            if cited.severity != "none":
                rule, severity = f"model-{name.replace('_', '-')}", Severity(cited.severity)
                findings.append(
                    Finding(rule=rule, severity=severity, path=path, line=cited.line, message=one_line(cited.note))
                )
    return findings, notes


def _tags_shown(sections: Sequence[PromptSection], replies: Sequence[ValidReply]) -> tuple[str, ...]:
    """The kinds of evidence that were in every prompt."""
    omitted = {name for reply in replies for name in reply.omitted}
    return tuple(dict.fromkeys(section.tag for section in sections if section.name not in omitted))

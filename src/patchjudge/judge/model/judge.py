"""Scoring evidence with a model."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from patchjudge import features, llm
from patchjudge.judge.aggregate import aggregate
from patchjudge.judge.model import review
from patchjudge.judge.model.asking import Asker, Case, Sample
from patchjudge.judge.model.exhibits import Exhibit, blind, exhibits
from patchjudge.judge.model.opinion import conclude
from patchjudge.judge.model.prompt import TooLarge, rubric
from patchjudge.records.base import Log, digest
from patchjudge.records.errors import Failure, InputError, ModelError, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Severity
from patchjudge.records.model import ModelCall, Usage
from patchjudge.records.score import Dimensions, Score
from patchjudge.records.settings import Settings
from patchjudge.records.text import inert

REMEMBERED = 4096
"""Patches whose reviews stay in memory, for callers that keep no log."""
_RAW_REPLY = 8000


@dataclass(slots=True)
class _Memory:
    lock: threading.Lock = field(default_factory=threading.Lock)
    samples: list[Sample] = field(default_factory=list)


class ModelJudge:
    """One for all threads. `spent` is what the run has paid its judge so far, and counts towards the cap."""

    def __init__(self, settings: Settings, *, spent: Usage | None = None, stop: threading.Event | None = None) -> None:
        if not settings.judge_model:
            raise InputError("There is no model to judge with. Give --judge-model.")
        self.name = settings.judge_model
        self._settings = settings
        self._question = digest(rubric(), review.schema(), self.name, settings.judge_temperature)
        choices = (settings.weights, settings.judge_samples, settings.judge_reference)
        self.version = f"{rubric()['version']}-{digest(self._question, features.rules_version(), choices)[:10]}"
        budget = llm.Budget(settings.judge_max_cost, spent=spent, name="judge_max_cost")
        in_flight = settings.judge_concurrency
        self.client = llm.Client(
            self.name, settings.judge_url, settings, role="judge", budget=budget, stop=stop, in_flight=in_flight
        )
        self.threads = in_flight + (in_flight + 1) // 2
        """Worth calling `score` from. The spare ones prepare prompts and save replies while every call is in flight."""
        self._asker = Asker(self.client, settings)
        self._memory = lru_cache(REMEMBERED)(lambda key: _Memory())
        self._lock = threading.Lock()

    def score(self, evidence: Evidence, calls: Log[ModelCall]) -> Score:
        """Calls already in `calls` are replayed. A failure comes back unscored; Halted means that none may follow."""
        seen = blind(evidence, reference=self._settings.judge_reference)
        analysis = features.analyse(seen)
        weights = self._settings.weights
        if analysis.diff.state == "empty" or analysis.subject.refusal:
            nothing = Dimensions(**{name: 0 for name, _ in weights})
            score = aggregate(self.name, nothing, analysis.findings, evidence, weights)
            why = "The change is too large to review." if analysis.subject.refusal else "There is no change to review."
            return score.replace(version=self.version, usage=Usage(), explanation=why)
        case = Case(exhibits(seen, analysis), calls, self._settings.judge_window)
        try:
            samples = self._samples(case)
        except ModelError as error:
            score = self._unscored(error, case)
        else:
            if any(finding.severity is Severity.BLOCKER for finding in analysis.findings):
                # A test run can refute a static blocker. The model must not learn of that, but the cap must.
                analysis = features.analyse(evidence)
            score = conclude(self.name, samples, evidence, analysis, weights)
            score = score.replace(evidence_used=_shown(case.exhibits, samples))
        return score.replace(version=self.version, usage=sum((call.usage for call in case.calls), Usage()))

    def _samples(self, case: Case) -> list[Sample]:
        key = digest(self._question, [(each.tag, each.text) for each in case.exhibits])
        keys = [f"{key}-{number}" for number in range(self._settings.judge_samples)]
        with self._lock:
            memory = self._memory(key)
        # A twin that is already in flight is waited for, not paid for.
        with memory.lock:
            if not memory.samples:
                case.calls += [call for call in case.log if call.key in keys]
                memory.samples = [self._asker.sample(case, each) for each in keys]
            return memory.samples

    def _unscored(self, error: ModelError, case: Case) -> Score:
        reason = error.kind if isinstance(error, TooLarge) else "grader_failed"
        raw = case.calls[-1].reply.text()[:_RAW_REPLY] if case.calls else ""
        return Score.unscored(self.name, reason, Failure.of(error, Owner.JUDGE)).replace(explanation=inert(raw))


def _shown(pieces: Sequence[Exhibit], samples: list[Sample]) -> tuple[str, ...]:
    omitted = {name for sample in samples for name in sample.omitted}
    return tuple(dict.fromkeys(each.tag for each in pieces if each.name not in omitted))

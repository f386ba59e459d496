"""The summary of an Inspect log that was scored again: what now has a score, and what is left."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from patchjudge.interop.inspect import sample_facts
from patchjudge.interop.inspect.logs import scorers_of
from patchjudge.records.text import one_line

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

MERGE_SCORE = "merge_score"
_SHOWN = 10


@dataclass(frozen=True)
class Coverage:
    """How many samples one scorer has scored, among those whose agent did not crash."""

    name: str
    scored: int
    answers: int
    metrics: dict[str, float]
    bounds: tuple[float, float] | None
    """The mean if every unscored answer got the lowest score, or the highest. None when the scale is unknown."""

    def __str__(self) -> str:
        text = f"{self.name}: {self.scored} of {self.answers} scored"
        metrics = ", ".join(f"{name} {value:.3f}" for name, value in self.metrics.items() if self.scored)
        if self.scored == self.answers:
            return f"{text}, {metrics}" if metrics else text
        text += f", between {self.bounds[0]:.3f} and {self.bounds[1]:.3f}" if self.bounds else ""
        return f"{text} (of those scored: {metrics})" if metrics else text


@dataclass(frozen=True)
class Rescored:
    """The result of `rescore_log`: the new log, and what is still missing from it."""

    path: Path
    asked: int
    """Judgements that were asked for."""
    coverage: tuple[Coverage, ...]
    failures: tuple[str, ...]
    """A line for each judgement that is still missing."""
    crashed: tuple[str, ...]
    absent: int
    """Samples that were planned and are not in the log."""

    @property
    def left(self) -> int:
        return len(self.failures)

    def summary(self) -> str:
        lines = [f"Judged {self.asked} again. New log: {self.path}", *map(str, self.coverage)]
        if self.crashed:
            ids = ", ".join(self.crashed[:_SHOWN]) + (", ..." if len(self.crashed) > _SHOWN else "")
            lines.append(f"The agent crashed or was stopped on {len(self.crashed)}, counted apart: {ids}")
        if self.absent:
            lines.append(f"The evaluation stopped before it reached {self.absent} more.")
        if self.failures:
            lines += [f"Still failing: {self.left}. Rescore the new log to try again.", *self.failures[:_SHOWN]]
        return "\n".join(map(one_line, lines))


def summarise(log: "EvalLog", path: Path, asked: int) -> Rescored:
    samples, names = log.samples or [], scorers_of(log)
    answers = [sample for sample in samples if not sample_facts.crashed(sample)]
    return Rescored(
        path=path,
        asked=asked,
        coverage=tuple(_coverage(log, name, answers) for name in names),
        failures=tuple(_failure(each, name) for each in answers for name in names if sample_facts.failed(each, name)),
        crashed=tuple(_label(sample) for sample in samples if sample_facts.crashed(sample)),
        absent=log.results.total_samples - len(samples) if log.results else 0,
    )


def _coverage(log: "EvalLog", name: str, answers: list["EvalSample"]) -> Coverage:
    from inspect_ai.scorer import value_to_float

    scores = [score for each in answers if (score := (each.scores or {}).get(name)) and sample_facts.has_value(score)]
    top, as_number = 100 if name == MERGE_SCORE else 1, value_to_float()
    numbers = [as_number(s.value) for s in scores if isinstance(s.value, int | float) or s.value in tuple("CIPN")]
    bounds = None
    if answers and len(numbers) == len(scores) and all(0 <= number <= top for number in numbers):
        bounds = sum(numbers) / len(answers), (sum(numbers) + top * (len(answers) - len(scores))) / len(answers)
    metrics = {
        key if each.name == name else f"{each.name} {key}": metric.value
        for each in (log.results.scores if log.results else ())
        if each.scorer == name
        for key, metric in each.metrics.items()
    }
    return Coverage(name, len(scores), len(answers), metrics, bounds)


def _failure(sample: "EvalSample", name: str) -> str:
    score = (sample.scores or {}).get(name)
    cause = score.explanation if score else sample.error and sample.error.message
    return f"{_label(sample)}, {name}: {(cause or 'grader_failed')[:200]}"


def _label(sample: "EvalSample") -> str:
    return f"sample {sample.id}" + (f" (epoch {sample.epoch})" if sample.epoch > 1 else "")

"""How good a selection was, from outcomes that are looked at only after it is made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from patchjudge.records.evidence import in_total
from patchjudge.report import words
from patchjudge.report.marks import UNSCORED
from patchjudge.report.selection import Allowed, Choice
from patchjudge.report.statistics import RATE, Values, estimate, pass_at_k


@dataclass(slots=True)
class Hindsight:
    allowed: Allowed
    chosen: list[Values] = field(default_factory=list)
    offered: list[Values] = field(default_factory=list)
    evidence: dict[str, None] = field(default_factory=dict)
    verdicts: Counter[str] = field(default_factory=Counter)
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    unscored: int = 0
    """Candidates that the judge failed on."""

    def add(self, choice: Choice) -> None:
        self.chosen.append([choice.best.result.resolved])
        self.offered.append([candidate.result.resolved for candidate in choice.candidates])
        self.evidence |= dict.fromkeys(choice.evidence_used)
        self.verdicts[choice.best.score.verdict or UNSCORED] += 1
        self.steps.update((step.name, step.state) for step in choice.best.score.what_ran)
        self.unscored += sum(candidate.score.failure is not None for candidate in choice.candidates)

    def lines(self) -> Iterator[str]:
        candidates = sum(map(len, self.offered))
        yield f"Chose among {words.plural(candidates, 'candidate')} for {words.plural(len(self.chosen), 'task')}."
        yield f"Evidence used: {', '.join(self.evidence) or 'none'}."
        answers = {"reference": self.allowed.reference, "hidden tests and their outcomes": self.allowed.tests}
        if withheld := [name for name, allowed in answers.items() if not allowed]:
            yield f"Withheld: {'; '.join(withheld)}."
        yield f"Verdicts of those chosen, on that evidence: {words.states(self.verdicts) or 'none'}."
        yield in_total(self.steps)
        if self.unscored:
            yield f"The judge failed on {words.plural(self.unscored, 'candidate')}, which ranked last."
        if (chosen := estimate(self.chosen, RATE)).known:
            best = [[True if True in task else None if None in task else False] for task in self.offered]
            rates = {"selected": chosen, "random": pass_at_k(self.offered, 1), "oracle": estimate(best, RATE)}
            yield f"Resolved, of {words.plural(chosen.planned, 'task')} (bounds, where outcomes are missing):"
            yield from (f"  {name:<9} {words.span(rate.bounds, RATE)}" for name, rate in rates.items())
            yield from self._gain()

    def _gain(self) -> Iterator[str]:
        gains = []
        for (chosen,), offered in zip(self.chosen, self.offered, strict=True):
            known = [outcome for outcome in offered if outcome is not None]
            gains += [] if chosen is None else [[100 * (chosen - sum(known) / len(known))]]
        gain = estimate(gains)
        if gain.observed and (interval := gain.interval):
            mean, low, high = (f"{points:+z.1f}" for points in (gain.observed.mean, *interval))
            yield f"Gain over random: {mean} points (95% interval {low} to {high})."

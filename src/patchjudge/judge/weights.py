"""The fitted weights: the file that holds them, and how they turn findings into lost points."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from patchjudge.features import RULES
from patchjudge.judge.aggregate import PASS_MARK, Losses, LossThresholds, Weight
from patchjudge.judge.similarity import BASES
from patchjudge.records.base import Record, digest
from patchjudge.records.errors import InputError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.score import Dimensions, EvidenceLevel
from patchjudge.rules.registry import CostClass, Dimension

MAX_BYTES = 10_000_000
_COST_JSON = re.compile(r'\{\s+"(correctness|completeness|code_quality|non_regression_risk|merge_readiness)":[^{}]*\}')

Cost = dict[Dimension, Weight]
"""What one unit of a rule takes from each dimension."""
Count = Annotated[int, Field(ge=0, le=10**9)]

EXECUTED_LEVELS = (EvidenceLevel.PROBED, EvidenceLevel.REVIEWED)
NEW_LOGIC = "new-logic"
CORE_FILES = "core-files"
"""Two features that lower `p_correct`. They are no faults, so neither has a cost of its own."""
USUALLY_SOUND = 0.7
"""About the share of passing patches that are sound. Once a fault is shown, looking better counts for nothing."""
SUBSTANCE = ("correctness", "completeness", "non_regression_risk")
POLISH = ("code_quality", "merge_readiness")

_BY_SEVERITY = {Severity.MINOR: 1.0, Severity.MAJOR: 4.0, Severity.BLOCKER: 12.0}
_FOLLOW_ON = 0.8
"""The share of any fault's cost that merge-readiness bears too."""
_BY_CLASS: dict[CostClass, dict[str, float]] = {
    CostClass.FREE: {},
    CostClass.TIE_BREAK: {"merge_readiness": 0.05},
    CostClass.QUESTION: {"merge_readiness": 1.2, **dict.fromkeys(SUBSTANCE, 0.2)},
    CostClass.STYLE: dict.fromkeys(POLISH, 0.4),
    CostClass.FAULT: {"merge_readiness": _FOLLOW_ON, **dict.fromkeys(SUBSTANCE, 0.4)},
    CostClass.REGRESSION: {"merge_readiness": _FOLLOW_ON, **dict.fromkeys(SUBSTANCE, 0.6)},
}
_KEPT_WHEN_FAILING = {"correctness": 0.15, "completeness": 0.25, "non_regression_risk": 0.6, "merge_readiness": 0.15}
"""The share of each dimension that a patch keeps if it fails its tests."""


class PassModel(Record):
    """A logistic model of passing the hidden tests, or of being sound once they are passed."""

    intercept: float
    doubts: dict[str, Weight]
    """How much each feature lowers the log-odds. Weights files have the key `doubts`."""

    def log_odds(self, features: Mapping[str, float]) -> float:
        return self.intercept - sum(weight * features.get(name, 0.0) for name, weight in self.doubts.items())

    def chance(self, features: Mapping[str, float]) -> float:
        return 0.5 + 0.5 * math.tanh(self.log_odds(features) / 2)


class DetectionCounts(Record):
    """How many wrong and sound passing patches the checks, or a review, flagged and let through.

    Each count is taken as one more than it is, so that a few patches never make a certainty.
    """

    wrong_flagged: Count
    wrong_clean: Count
    sound_flagged: Count
    sound_clean: Count

    def after_a_finding(self, chance: float) -> float:
        """The chance of being sound, by Bayes' rule. No counts can make a finding good news."""
        before = min(chance, USUALLY_SOUND)
        if_sound = _smoothed(self.sound_flagged, self.sound_clean)
        if_wrong = _smoothed(self.wrong_flagged, self.wrong_clean)
        return min(before, _updated(before, if_sound, if_wrong))

    def after_no_finding(self, chance: float) -> float:
        if_sound = _smoothed(self.sound_clean, self.sound_flagged)
        if_wrong = _smoothed(self.wrong_clean, self.wrong_flagged)
        return max(chance, _updated(chance, if_sound, if_wrong))


class FittedWeights(Record):
    """The content of a weights file, such as `weights.json` beside this module."""

    format: Literal[1] = 1
    odds: dict[str, PassModel]
    """One model for each of `BASES`, the evidence that a task may offer."""
    costs: dict[str, Cost]
    """By rule. A rule that is not here costs what its severity says."""
    cuts: LossThresholds
    soundness: dict[str, PassModel] = Field(default_factory=lambda: FittedWeights.read().soundness)
    """For each of `BASES`, the chance that a passing patch behaves rightly."""
    detection: dict[EvidenceLevel, DetectionCounts] = Field(default_factory=lambda: FittedWeights.read().detection)
    """For each of `EXECUTED_LEVELS`. A file that lacks this or `soundness` gets the shipped ones."""
    fitted_on: str = ""
    """The `task_hash` of each task that was fitted on. No score reads it."""

    @field_validator("odds", "soundness")
    @classmethod
    def _has_every_basis(cls, odds: dict[str, PassModel]) -> dict[str, PassModel]:
        if missing := [basis for basis in BASES if basis not in odds]:
            raise ValueError(f"{missing[0]} is missing")
        return odds

    @field_validator("costs")
    @classmethod
    def _without_free_causes(cls, costs: dict[str, Cost]) -> dict[str, Cost]:
        """Files of release 0.1.0 put a cost on some things that no longer take points."""
        return {cause: cost for cause, cost in costs.items() if not is_free(cause)}

    @model_validator(mode="after")
    def _has_every_level(self) -> Self:
        if set(self.detection) != set(EXECUTED_LEVELS):
            raise ValueError(f"detection must hold {' and '.join(EXECUTED_LEVELS)}")
        return self

    def count_seen(self, instance_ids: Iterable[str]) -> int:
        """How many of these tasks were fitted on, which flatters any measurement on them."""
        seen = set(self.fitted_on.split())
        return sum(task_hash(each) in seen for each in set(instance_ids))

    def text(self) -> str:
        """JSON with one line for each cost."""
        indented = json.dumps(self.model_dump(mode="json"), indent=2)
        return _COST_JSON.sub(lambda cost: json.dumps(json.loads(cost[0])), indented) + "\n"

    @classmethod
    def read(cls, path: Path | None = None) -> "FittedWeights":
        """From a file that `patchjudge fit` wrote, or else those that PatchJudge ships with."""
        return _read(path) if path else _shipped()


def task_hash(instance_id: str) -> str:
    return digest(instance_id)[:8]


def is_free(cause: str) -> bool:
    """Whether it takes no points, whatever any labels say."""
    return cause in (NEW_LOGIC, CORE_FILES) or (cause in RULES and RULES[cause].cost is CostClass.FREE)


def finding_amounts(findings: Iterable[Finding]) -> dict[str, float]:
    """How much of each rule there is. One minor finding is 1, and each repeat adds less than the last."""
    by_rule: defaultdict[str, list[float]] = defaultdict(list)
    for finding in findings:
        by_rule[finding.rule].append(_BY_SEVERITY[finding.severity])
    return {
        rule: sum(weight / rank**1.5 for rank, weight in enumerate(sorted(weights, reverse=True), 1))
        for rule, weights in by_rule.items()
    }


def losses_for(amounts: Mapping[str, float], costs: Mapping[str, Cost]) -> dict[str, dict[str, float]]:
    """The `Losses` that these amounts of each rule cause."""
    lost: dict[str, dict[str, float]] = {name: {} for name in Dimensions.model_fields}
    for cause, amount in amounts.items():
        for name, cost in (costs[cause] if cause in costs else default_cost(cause)).items():
            lost[name][cause] = amount * cost
    return lost


def default_cost(rule: str) -> dict[str, float]:
    """For a rule that was never fitted. One that is not registered, such as a plugin's, counts as a fault."""
    cost = RULES[rule].cost if rule in RULES else CostClass.FAULT
    if isinstance(cost, CostClass):
        return dict(_BY_CLASS[cost])
    return {"merge_readiness": _FOLLOW_ON, cost: 1.0}


def with_risk_of_failing(lost: Losses, chance: float, blame: str) -> Losses:
    """Add the loss, named `blame`, that makes each dimension its expected value given the chance of passing."""
    return {
        name: {**causes, blame: -10 * math.log(chance + (1 - chance) * _KEPT_WHEN_FAILING.get(name, 1.0))}
        for name, causes in lost.items()
    }


def with_risk_of_a_fault(lost: Losses, share: float, weights: Dimensions, blame: str) -> Losses:
    """Add the loss, named `blame`, that takes this share of the points above the pass mark."""
    value = dimensions_after(lost).weighted(weights)
    if value <= PASS_MARK:
        return lost
    loss = -10 * math.log(1 - share * (1 - PASS_MARK / value))
    return {name: {**causes, blame: loss} for name, causes in lost.items()}


def above_pass_mark(lost: Losses) -> Losses:
    """The same losses, shrunk so that no dimension falls under the pass mark. Small ones hardly change."""
    share = 1 - PASS_MARK / 100
    shrunk = {}
    for name, causes in lost.items():
        total = sum(causes.values())
        bounded = -10 * math.log(1 - share * (1 - math.exp(-total / 10 / share)))
        shrunk[name] = {cause: loss and loss * bounded / total for cause, loss in causes.items()}
    return shrunk


def lost_to_findings(findings: Iterable[Finding], lost: Losses) -> tuple[float, float]:
    """What these findings alone take from an average dimension of substance, and from one of polish."""
    rules = sorted({finding.rule for finding in findings})
    substance, polish = (
        sum(lost[name].get(rule, 0.0) for name in group for rule in rules) / len(group) for group in (SUBSTANCE, POLISH)
    )
    return substance, polish


def dimensions_after(lost: Losses) -> Dimensions:
    """Each loss takes a share of what is left, so that a dimension nears 0 and one more fault always counts."""
    return Dimensions(**{name: round(10 * math.exp(-sum(causes.values()) / 10), 2) for name, causes in lost.items()})


def _smoothed(count: int, others: int) -> float:
    return (count + 1) / (count + others + 2)


def _updated(chance: float, if_sound: float, if_wrong: float) -> float:
    return chance * if_sound / (chance * if_sound + (1 - chance) * if_wrong)


@cache
def _shipped() -> FittedWeights:
    return _read(Path(__file__).with_name("weights.json"))


def _read(path: Path) -> FittedWeights:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES:,} bytes")
        return FittedWeights.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}"
    except (OSError, ValueError, RecursionError) as error:
        problem = str(error)
    raise InputError(f"{path}: cannot read fitted weights ({problem}). `patchjudge fit` writes such a file.")

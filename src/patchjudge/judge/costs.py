"""How findings, signals and doubt about the tests wear down the five dimensions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from patchjudge.features import RULES
from patchjudge.judge.aggregate import Losses
from patchjudge.judge.weights import Cost
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.score import Dimensions
from patchjudge.rules.registry import CostClass

NEW_LOGIC = "new-logic"
CORE_FILES = "core-files"
SUBSTANCE = ("correctness", "completeness", "non_regression_risk")
FINISH = ("code_quality", "merge_readiness")

_BY_SEVERITY = {Severity.MINOR: 1.0, Severity.MAJOR: 4.0, Severity.BLOCKER: 12.0}
_FOLLOW_ON = 0.8
"""The share of any fault's cost that merge-readiness bears too."""
_BY_CLASS: dict[CostClass, dict[str, float]] = {
    CostClass.FREE: {},
    CostClass.TIE_BREAK: {"merge_readiness": 0.05},
    CostClass.STYLE: dict.fromkeys(FINISH, 0.4),
    CostClass.FAULT: {"merge_readiness": _FOLLOW_ON, **dict.fromkeys(SUBSTANCE, 0.4)},
    CostClass.REGRESSION: {"merge_readiness": _FOLLOW_ON, **dict.fromkeys(SUBSTANCE, 0.6)},
}
_KEPT_WHEN_FAILING = {"correctness": 0.15, "completeness": 0.25, "non_regression_risk": 0.6, "merge_readiness": 0.15}


def amounts(findings: Iterable[Finding]) -> dict[str, float]:
    """How much of each rule there is. One minor finding is 1, and each repeat adds less than the last."""
    by_rule: defaultdict[str, list[float]] = defaultdict(list)
    for finding in findings:
        by_rule[finding.rule].append(_BY_SEVERITY[finding.severity])
    return {
        rule: sum(weight / rank**1.5 for rank, weight in enumerate(sorted(weights, reverse=True), 1))
        for rule, weights in by_rule.items()
    }


def default_cost(rule: str) -> dict[str, float]:
    """For a rule that was never fitted. One that is not registered, such as a plugin's, counts as a fault."""
    cost = RULES[rule].cost if rule in RULES else CostClass.FAULT
    if isinstance(cost, CostClass):
        return dict(_BY_CLASS[cost])
    return {"merge_readiness": _FOLLOW_ON, cost: 1.0}


def losses(amounts: Mapping[str, float], costs: Mapping[str, Cost]) -> dict[str, dict[str, float]]:
    lost: dict[str, dict[str, float]] = {name: {} for name in Dimensions.model_fields}
    for cause, amount in amounts.items():
        for name, cost in (costs[cause] if cause in costs else default_cost(cause)).items():
            lost[name][cause] = amount * cost
    return lost


def with_doubt(lost: Losses, chance: float, blame: str) -> Losses:
    """Makes each dimension its expected value, given the chance of passing the tests."""
    return {
        name: {**causes, blame: -10 * math.log(chance + (1 - chance) * _KEPT_WHEN_FAILING.get(name, 1.0))}
        for name, causes in lost.items()
    }


def lost_to(findings: Iterable[Finding], lost: Losses) -> tuple[float, float]:
    """What these findings alone take from an average dimension of substance, and from one of finish."""
    rules = sorted({finding.rule for finding in findings})
    substance, finish = (
        sum(lost[name].get(rule, 0.0) for name in group for rule in rules) / len(group) for group in (SUBSTANCE, FINISH)
    )
    return substance, finish


def dimensions(lost: Losses) -> Dimensions:
    """Each loss takes a share of what is left, so that a dimension nears 0 and one more fault always counts."""
    return Dimensions(**{name: round(10 * math.exp(-sum(causes.values()) / 10), 2) for name, causes in lost.items()})

"""The built-in judge's fitted weights, and the file that holds them."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, field_validator

from patchjudge.judge.similarity import BASES
from patchjudge.records.base import Record, digest
from patchjudge.records.errors import InputError
from patchjudge.rules.registry import Dimension

MAX_BYTES = 10_000_000
_COST = re.compile(r'\{\s+"(correctness|completeness|code_quality|non_regression_risk|merge_readiness)":[^{}]*\}')

Weight = Annotated[float, Field(ge=0, le=1000)]
"""Never negative, so that no fault can raise a score."""
Cost = dict[Dimension, Weight]


class Odds(Record):
    """A logistic model of passing the hidden tests."""

    intercept: float
    doubts: dict[str, Weight]

    def chance(self, doubts: Mapping[str, float]) -> float:
        log_odds = self.intercept - sum(weight * doubts.get(name, 0.0) for name, weight in self.doubts.items())
        return 0.5 + 0.5 * math.tanh(log_odds / 2)


class Cuts(Record):
    """How much findings must take from the dimensions, on average, to earn each verdict."""

    rework: Weight = 1.5
    """From correctness, completeness and non-regression risk."""
    minor: Weight = 0.5
    """From code quality and merge-readiness."""


class FittedWeights(Record):
    format: Literal[1] = 1
    odds: dict[str, Odds]
    """By the evidence that the task offers."""
    costs: dict[str, Cost]
    """By rule or signal. A rule that is not here costs what its severity says."""
    cuts: Cuts
    fitted_on: str = ""
    """The `mark` of each task that was fitted on. No score reads it."""

    @field_validator("odds")
    @classmethod
    def _has_every_basis(cls, odds: dict[str, Odds]) -> dict[str, Odds]:
        if missing := [basis for basis in BASES if basis not in odds]:
            raise ValueError(f"{missing[0]} is missing")
        return odds

    def count_seen(self, instance_ids: Iterable[str]) -> int:
        """How many of these tasks were fitted on, which flatters any measurement on them."""
        marks = set(self.fitted_on.split())
        return sum(mark(each) in marks for each in set(instance_ids))

    def text(self) -> str:
        """JSON with one line for each cost."""
        indented = json.dumps(self.model_dump(), indent=2)
        return _COST.sub(lambda cost: json.dumps(json.loads(cost[0])), indented) + "\n"

    @classmethod
    def read(cls, path: Path | None = None) -> "FittedWeights":
        return _read(path) if path else _shipped()


def mark(instance_id: str) -> str:
    return digest(instance_id)[:8]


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

"""Ratings of patches that pass their tests, from a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchjudge.records.errors import InputError
from patchjudge.records.score import DECIDED, Dimensions, Verdict
from patchjudge.tasks.files import as_id, as_text, read_rows
from patchjudge.validation.example import Example, Rating

Ratings = dict[tuple[str, str], Rating]
"""By agent and task."""


def read_ratings(path: Path) -> Ratings:
    ratings: Ratings = {}
    for row in read_rows(path, by_id="verdict"):
        columns = row.columns()
        with row.reading("rating"):
            who = as_text(columns["agent"], "agent").strip(), as_id(columns["instance_id"])
            rating = _rating(columns)
            if ratings.setdefault(who, rating) != rating:
                raise ValueError(f"{who[0]}'s patch for {who[1]} already has a different rating")
    if not ratings:
        raise InputError(f"{path} holds no ratings.")
    return ratings


def rated(examples: Sequence[Example], ratings: Ratings) -> list[Example]:
    """The examples that have a rating, each with it."""
    found = {(each.agent, each.task.instance_id): each for each in reversed(examples)}
    return [replace(found[who], rating=rating) for who, rating in ratings.items() if who in found]


def _rating(columns: dict[str, Any]) -> Rating:
    if "non_regression" in columns:
        columns = {"non_regression_risk": columns["non_regression"], **columns}
    dimensions = Dimensions(**{name: columns[name] for name in Dimensions.model_fields})
    for name, value in dimensions:
        if not 0 <= value <= 10:
            raise ValueError(f"{name} is {value:g}, and must be from 0 to 10")
    verdict = as_text(columns["verdict"], "verdict").strip().lower()
    if verdict not in DECIDED:
        raise ValueError(f"verdict is {verdict!r:.60}, and must be one of {', '.join(DECIDED)}")
    return Rating(dimensions, Verdict(verdict))

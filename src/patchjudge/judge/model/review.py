"""A model's review of a patch: its schema, and how it is parsed from a reply.

The classes here have no docstrings on purpose. Pydantic would copy them into the schema, which is sent to the model
and is part of the key of every saved call.
"""

import json
import re
from functools import cache
from itertools import islice
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from patchjudge.records.base import Record
from patchjudge.records.score import Dimensions
from patchjudge.records.text import one_line

MOST_OBJECTS = 32
"""How many JSON objects are tried in one reply. Each try may read to the end, so the time would be quadratic."""

_OPENING = re.compile(r'\{\s*"(?:questions|dimensions|chance_correct)"\s*:')
_THOUGHTS = re.compile(r"</?think(?:ing)?>")


def _advised(**limits: Any) -> Any:
    """A limit that is in the schema, so that constrained decoding ends, but is not enforced on a reply."""
    return Field(json_schema_extra=limits)


class _Strict(Record):
    model_config = ConfigDict(strict=True)


class Answer(_Strict):
    evidence: str = _advised(maxLength=400)
    answer: Literal["yes", "no", "unknown"]


class Questions(_Strict):
    fixes_cause: Answer
    covers_all_cases: Answer
    keeps_other_behaviour: Answer
    general: Answer
    focused: Answer
    follows_conventions: Answer


class Citation(_Strict):
    path: str = _advised(maxLength=200)
    line: int
    note: str = _advised(maxLength=200)
    severity: Literal["major", "minor", "none"]


class Grade(_Strict):
    reasoning: str = _advised(maxLength=500)
    citations: list[Citation] = _advised(maxItems=3)
    score: float = Field(ge=0, le=10, json_schema_extra={"type": "integer"})


class Grades(_Strict):
    correctness: Grade
    completeness: Grade
    code_quality: Grade
    non_regression_risk: Grade
    merge_readiness: Grade


class Review(_Strict):
    questions: Questions
    dimensions: Grades
    chance_correct: int = Field(ge=0, le=100)

    @property
    def scores(self) -> Dimensions:
        return Dimensions(**{name: grade.score for name, grade in self.dimensions})


@cache
def review_schema() -> dict[str, Any]:
    """The JSON schema of a `Review`, with references written out, since not every server follows them."""
    whole = Review.model_json_schema()
    definitions = whole.pop("$defs")

    def inline(node: dict[str, Any]) -> dict[str, Any]:
        node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        return {
            key: inline(value) if isinstance(value, dict) else value for key, value in node.items() if key != "title"
        }

    return inline(whole)


def parse_review(text: str) -> Review:
    """The one whole review in `text`, which may have fences and reasoning around it. Raise ValueError if none."""
    reviews: list[Review] = []
    problem = "it holds no JSON object with the keys questions, dimensions and chance_correct"
    end, thinking = 0, False
    for opening in islice(_OPENING.finditer(text), MOST_OBJECTS):
        if opening.start() < end:
            continue
        if marks := _THOUGHTS.findall(text, end, opening.start()):
            # What came before was a draft.
            reviews, thinking = [], not marks[-1].startswith("</")
        end = opening.start()
        try:
            value, end = _DECODER.raw_decode(text, end)
            json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a surrogate pair; no record can.
            reviews.append(Review.model_validate(value))
        except ValidationError as error:
            reviews.clear()
            problem = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        except (ValueError, RecursionError) as error:
            reviews.clear()
            problem = f"it is not valid JSON ({error})"
    if thinking or "</think" in text[end:]:
        raise ValueError("it holds no answer outside its reasoning")
    if not reviews:
        raise ValueError(one_line(problem)[:600])
    if any(review.scores != reviews[0].scores for review in reviews):
        raise ValueError("it holds several reviews that disagree")
    return reviews[-1]


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeated_keys, strict=False)

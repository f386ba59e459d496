"""Prediction files: JSON Lines, a JSON list, a dict by id, or parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from patchjudge.records.attempt import Attempt, PatchState, Prediction
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError
from patchjudge.tasks.files import Row, as_id, as_patch, as_text, read_rows
from patchjudge.tasks.sets import multi_swe_bench

AGENT = "model_name_or_path"
PATCH = "model_patch"


def read_predictions(path: str | Path, agent: str | None = None) -> Iterator[Prediction]:
    """A row that names no agent gets `agent`, by default the file's name."""
    path, found = Path(path), False
    for row in read_rows(path, by_id=PATCH):
        yield prediction_of(row, agent or path.stem)
        found = True
    if not found:
        raise InputError(f"{path} holds no predictions.")


def prediction_of(row: Row, agent: str) -> Prediction:
    columns = row.columns()
    if "fix_patch" in columns and "base" not in columns and columns.keys() >= {"org", "repo", "number"}:
        columns = {"instance_id": multi_swe_bench.instance_id(columns), PATCH: columns["fix_patch"]} | columns
    if "instance_id" not in columns and columns.keys() & {"resolved", "resolved_ids"}:
        raise row.error("this is a list of outcomes, with no patches. Give it to --outcomes")
    with row.reading("prediction"):
        return Prediction(
            instance_id=as_id(columns["instance_id"]),
            agent=as_text(columns.get(AGENT), AGENT).strip() or agent,
            attempt=Attempt(patch=patch_of(columns[_patch_column(columns)])),
            origin=row.origin,
        )


def patch_of(value: object) -> Blob | None:
    """pandas writes a missing value as NaN."""
    patch = None if value != value else as_patch(value, PATCH)
    return None if patch is None else Blob.of(patch)


def _patch_column(columns: dict[str, Any]) -> str:
    """SWE-bench Pro's predictions say `patch`. So do tasks and exported rows, which must not pass for predictions."""
    if PATCH in columns or "patch" not in columns:
        return PATCH
    if "problem_statement" in columns:
        raise ValueError(f"this is a task, with no {PATCH}. Give the tasks first and the predictions after them")
    if columns["patch"] in get_args(PatchState):
        raise ValueError("this is a row of scores, with no patch. Use `patchjudge export --format predictions`")
    return "patch"

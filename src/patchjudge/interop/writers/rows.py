"""The formats with one line for each attempt: JSON rows, SWE-bench predictions and CSV."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from patchjudge.interop.writers.output import stream, write_lines
from patchjudge.records.run import Result, prediction_row
from patchjudge.records.score import Dimensions
from patchjudge.records.text import one_line
from patchjudge.store import Run

_FROM_ROW = (
    "instance_id",
    "agent",
    "attempt",
    "patch",
    "tests",
    "swebench_resolved",
    "judge",
    "merge_score",
    "unscored_reason",
    "verdict",
    "p_resolved",
)
_COLUMNS = (
    *_FROM_ROW,
    *Dimensions.model_fields,
    "findings",
    "cap",
    "failure",
    "exit_reason",
    "cost",
    "resolved",
    "what_ran",
    "answer_search",
    "agent_version",
    "p_correct",
    "evidence_level",
)
_STARTS_A_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_rows(run: Run, results: Iterable[Result], destination: Path | None) -> list[str]:
    """One JSON object per attempt, with its score and findings."""
    write_lines((result.row() for result in results), destination)
    return []


def write_predictions(run: Run, results: Iterable[Result], destination: Path | None) -> list[str]:
    """Predictions for the SWE-bench harness."""
    written: Counter[str] = Counter()
    pending = []

    def rows() -> Iterator[dict[str, Any]]:
        for result in results:
            if result.attempt is None:
                pending.append(result.id)
            else:
                written[result.id.instance_id] += 1
                yield prediction_row(result.id, result.attempt)

    write_lines(rows(), destination)
    notes = [f"Left out {len(pending)} attempts that have not been made yet."] if pending else []
    if max(written.values(), default=0) > 1:
        notes.append("The SWE-bench harness keeps one prediction per task. Choose one with --agent and --attempt.")
    return notes


def write_csv(run: Run, results: Iterable[Result], destination: Path | None) -> list[str]:
    """A table for spreadsheets, in which no cell can start a formula."""
    scorers = list(run.custom_scores.names)
    with stream(destination) as file:
        # Quoting all text keeps a `;` in it from starting a new cell where that is the separator.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        file.write(",".join(_COLUMNS) + ("," if scorers else "\n"))
        if scorers:
            table.writerow(_cell(f"scorer:{name}") for name in scorers)
        for result in results:
            custom = (score.value if (score := result.custom.get(name)) else None for name in scorers)
            table.writerow(map(_cell, (*map(_values(result).get, _COLUMNS), *custom)))
    return []


def _values(result: Result) -> dict[str, Any]:
    row, attempt = result.row(), result.attempt
    return {
        **row,
        **(row["dimensions"] or {}),
        "findings": " | ".join(map(_finding, row["findings"])),
        "cap": row["cap"] and row["cap"]["cause"],
        "failure": result.failure and f"{result.failure.owner}: {result.failure.message}",
        "exit_reason": attempt and attempt.exit_reason,
        "cost": attempt.usage.cost if attempt and attempt.usage else None,
    }


def _finding(finding: dict[str, Any]) -> str:
    place = ":".join(str(part) for part in (finding["path"], finding["line"]) if part)
    return f"{finding['severity']} {finding['rule']} {place}".rstrip()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(_STARTS_A_FORMULA) else text

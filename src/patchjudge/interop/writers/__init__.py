"""Exports a run for other tools. Each format is a function in one of these modules, and one line in `FORMATS`."""

from pathlib import Path

from patchjudge.interop.writers import atif, harness, rows
from patchjudge.records.errors import InputError
from patchjudge.store import Run
from patchjudge.store.folder import check_destination

FORMATS = {
    "rows": rows.write_rows,
    "predictions": rows.write_predictions,
    "swebench": harness.write,
    "csv": rows.write_csv,
    "atif": atif.write,
}


def export(
    run: Run,
    format: str = "rows",
    destination: str | Path | None = None,
    *,
    judge: str | None = None,
    agent: str | None = None,
    attempt: int | None = None,
) -> list[str]:
    """To `destination`, or to standard output. Returns what the user should be told besides."""
    if format not in FORMATS:
        raise InputError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if destination:
        check_destination(Path(destination), [run.path])
    if judge and judge not in run.judges:
        raise InputError(f"{run.path} has no scores by {judge}. Its judges: {', '.join(run.judges)}.")
    ids = [id for id in run.plan if agent in (None, id.agent) and attempt in (None, id.attempt)]
    if not ids:
        agents = ", ".join(dict.fromkeys(id.agent for id in run.plan))
        raise InputError(f"{run.path} has no such attempt. Its agents: {agents}.")
    return FORMATS[format](run, (run.result(id, judge) for id in ids), Path(destination) if destination else None)

"""Published test outcomes."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchjudge.records.errors import InputError
from patchjudge.tasks.files import Row, as_id, as_text, read_objects

# Lists of ids in a leaderboard's results.json or a run report, and what each says. Later ones overrule earlier ones.
_LISTS = {
    "with_logs": False,
    "no_generation": False,
    "empty_patch_ids": False,
    "unresolved": False,
    "unresolved_ids": False,
    "no_logs": None,
    "install_fail": None,
    "reset_failed": None,
    "error_ids": None,
    "resolved": True,
    "resolved_ids": True,
}
_NOT_A_MODEL = {"output", "report", "results"}


@dataclass
class Outcomes:
    """The test outcomes in one results file or log folder."""

    path: Path
    listed: dict[tuple[str | None, str], dict[int, bool | None]] = field(default_factory=dict)
    """By agent (None where the file names none) and task, then by attempt."""
    unlisted: bool | None = None
    """False where a file lists only what was resolved and what was never graded."""
    numbered: bool = False
    """Whether it tells an agent's attempts at one task apart."""
    is_run_report: bool = False
    without_a_patch: set[str] = field(default_factory=set)

    @property
    def names_agents(self) -> bool:
        return any(agent is not None for agent, _ in self.listed)

    def named_after(self, agent: str) -> bool:
        """The harness calls its report `<model>.<run id>.json` and its log folder `<model>`, with `__` for `/`."""
        name = harness_name(agent)
        return name in (self.path.name, self.path.stem, self.path.stem.rpartition(".")[0], self.path.parent.name)

    @property
    def author(self) -> str | None:
        """The model that the harness named this after, if it has the form of the harness's names."""
        if self.path.is_dir():
            return self.path.resolve().name if self.path.resolve().parent.parent.name == "run_evaluation" else None
        model, _, run_id = self.path.stem.rpartition(".")
        return model if self.is_run_report and model and not {model, run_id} & _NOT_A_MODEL else None

    def lists(self, agent: str, instance_id: str) -> bool:
        return (harness_name(agent), instance_id) in self.listed or (None, instance_id) in self.listed

    def get(self, agent: str, instance_id: str, attempt: int = 1) -> bool | None:
        """None when the attempt was never graded."""
        found = self.listed.get((harness_name(agent), instance_id)) or self.listed.get((None, instance_id))
        return found.get(attempt) if found else self.unlisted

    def add(self, agent: str | None, instance_id: str, resolved: bool | None, attempt: int | None = None) -> None:
        attempts = self.listed.setdefault((agent and harness_name(agent), instance_id), {})
        self.numbered = self.numbered or bool(attempt or attempts)
        attempts[attempt or len(attempts) + 1] = resolved


def harness_name(agent: str) -> str:
    """An agent's name as the SWE-bench harness writes it in paths."""
    return agent.replace("/", "__")


def read_outcomes(path: str | Path) -> Outcomes:
    """From a results.json, a run report, a report.json, a folder of those reports, or rows with `resolved`."""
    path = Path(path)
    outcomes = Outcomes(path)
    reports = sorted(path.rglob("report.json")) if path.is_dir() else [path]
    # A log folder is <model>/<task>/report.json, so a folder of several models says who is who.
    several = len({report.parent.parent for report in reports}) > 1
    for report in reports:
        for row in read_objects(report):
            with row.reading("list of outcomes"):
                _add(outcomes, row, report.parent.parent.name if several else None, report)
    if not outcomes.listed and outcomes.unlisted is None:
        raise InputError(f"{path} holds no outcomes. Give a results.json, a run report or a folder of report.json.")
    return outcomes


def _add(outcomes: Outcomes, row: Row, agent: str | None, path: Path) -> None:
    columns = row.columns()
    if any(isinstance(columns.get(name), list) for name in ("resolved", "resolved_ids")):
        _add_lists(outcomes, columns)
    elif "instance_id" in columns:
        agent = as_text(columns.get("agent") or columns.get("model_name_or_path"), "agent").strip() or agent
        resolved = columns["swebench_resolved" if "swebench_resolved" in columns else "resolved"]
        outcomes.add(agent, as_id(columns["instance_id"]), _as_outcome(resolved), _as_attempt(columns.get("attempt")))
    elif "patch_exists" in columns:
        outcomes.add(agent, _id_in_path(path), _as_outcome(columns["resolved"]))
    else:
        for key, value in row.pairs():
            outcomes.add(agent, as_id(key), _as_outcome(value["resolved"] if isinstance(value, dict) else value))


def _add_lists(outcomes: Outcomes, columns: dict[str, Any]) -> None:
    for name, resolved in _LISTS.items():
        ids = columns.get(name) or []
        if not isinstance(ids, list):
            raise ValueError(f"{name} must be a list of ids, not {ids!r:.60}")
        for instance_id in ids:
            outcomes.listed[None, as_id(instance_id)] = {1: resolved}
    outcomes.without_a_patch.update(map(as_id, columns.get("no_generation") or ()))
    outcomes.is_run_report = "resolved_ids" in columns
    if not columns.keys() & {"with_logs", "unresolved", "unresolved_ids"}:
        outcomes.unlisted = False


def _id_in_path(path: Path) -> str:
    """sb-cli's report does not say which task it is about. Ids look like `owner__name-123`."""
    if path.name == "report.json":
        return path.resolve().parent.name
    before, dunder, after = path.stem.partition("__")
    if not dunder:
        raise ValueError("this report names no task. Save it as <instance_id>/report.json")
    return before.rpartition("_")[2] + dunder + after


def _as_attempt(value: object) -> int:
    """0 when the row gives none."""
    if not (number := re.fullmatch(r"(\d{1,9})(\.0)?", str(value or 0).strip())):
        raise ValueError(f"attempt must be a whole number from 1, not {value!r:.60}")
    return int(number[1])


def _as_outcome(value: object) -> bool | None:
    if value not in (True, False, None):
        raise ValueError(f"an outcome is true, false or null, not {value!r:.60}")
    return None if value is None else bool(value)

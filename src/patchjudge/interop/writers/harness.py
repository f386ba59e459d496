"""The files that the SWE-bench harness leaves: a log folder per attempt, and a report per agent."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from patchjudge.interop.readers.harness_logs import LOG, PATCH, REPORT
from patchjudge.interop.writers.output import FileNames, write_json, write_lines
from patchjudge.records.errors import Owner
from patchjudge.records.run import Result
from patchjudge.records.verification import Outcome, Tally
from patchjudge.store import Run

_COUNTED = (
    "submitted",
    "completed",
    "resolved",
    "unresolved",
    "infra_failure",
    "ambiguous_failure",
    "empty_patch",
    "error",
)


class _RunReport:
    """The harness's report for one agent: its task ids, grouped by how they ended."""

    def __init__(self) -> None:
        self.ids: defaultdict[str, set[str]] = defaultdict(set)
        self.reasons: dict[str, str] = {}

    def add(self, result: Result) -> None:
        for group in _groups(result):
            self.ids[group].add(result.id.instance_id)
            if group == "infra_failure" and result.failure:
                self.reasons[result.id.instance_id] = result.failure.kind

    def content(self, tasks: set[str]) -> dict[str, Any]:
        self.ids["incomplete"] = tasks - self.ids["completed"] - self.ids["empty_patch"] - self.ids["error"]
        return {
            "total_instances": len(tasks),
            **{f"{group}_instances": len(self.ids[group]) for group in _COUNTED},
            **{f"{group}_ids": sorted(self.ids[group]) for group in (*_COUNTED, "incomplete")},
            "failure_reasons": self.reasons,
            "schema_version": 2,
        }


def write(run: Run, results: Iterable[Result], destination: Path | None) -> list[str]:
    """With no destination the files go inside the run folder, and the run reports are printed too."""
    root = destination or run.path / "exports" / "swebench"
    agents, tasks, name = FileNames(), FileNames(), FileNames(longest=60)[run.path.resolve().name]
    reports: defaultdict[tuple[str, str], _RunReport] = defaultdict(_RunReport)
    untested = got_the_answer = 0
    for result in results:
        # The harness knows one attempt per task, so each further one is a run of its own.
        run_id = name if result.id.attempt == 1 else f"{name}-attempt{result.id.attempt}"
        agent = agents[result.id.agent]
        reports[agent, run_id].add(result)
        untested += _groups(result) == ["submitted"]
        got_the_answer += result.answer_search == "found" and bool(_resolved(result))
        _write_logs(result, root / "logs" / "run_evaluation" / run_id / agent / tasks[result.id.instance_id])
    planned = {id.instance_id for id in run.plan}
    for (agent, run_id), report in reports.items():
        write_json(report.content(planned), root / f"{agent}.{run_id}.json")
        if destination is None:
            write_lines([report.content(planned)], None)
    why = "were never tested, or have no test that shows a fix"
    notes = [f"{untested} patches {why}, and are listed as incomplete."] if untested else []
    if got_the_answer:
        notes.append(f"{got_the_answer} of those that are resolved by the harness's rule got the answer. See `rows`.")
    return [f"Wrote the harness's reports and logs to {root}.", *notes]


def _resolved(result: Result) -> bool | None:
    """By the official rule where it was applied. None where the harness would have written no report,
    or where a wrong fix would pass too.
    """
    if not result.verification or result.outcome not in (Outcome.PASSED, Outcome.FAILED, Outcome.TAMPERED):
        return None
    if result.resolved is None:
        return None
    official = result.verification.swebench_resolved
    return result.outcome.resolved if official is None else official


def _groups(result: Result) -> list[str]:
    if result.attempt is None:
        return []
    if result.attempt.state != "captured":
        return ["submitted", "empty_patch"]
    if (resolved := _resolved(result)) is not None:
        return ["submitted", "completed", "resolved" if resolved else "unresolved"]
    if result.outcome in (Outcome.NOT_RUN, Outcome.PASSED):
        return ["submitted"]
    broken = result.outcome is Outcome.ERROR and result.failure and result.failure.owner is not Owner.AGENT
    return ["submitted", "error", "infra_failure"] if broken else ["submitted", "error"]


def _write_logs(result: Result, folder: Path) -> None:
    if not (result.attempt and result.attempt.patch and result.attempt.state == "captured"):
        return
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PATCH).write_bytes(result.attempt.patch.read())
    for stale in (LOG, REPORT):
        (folder / stale).unlink(missing_ok=True)
    if not (verification := result.verification):
        return
    if verification.log:
        (folder / LOG).write_bytes(verification.log.read())
    if (resolved := _resolved(result)) is None:
        return
    report: dict[str, Any] = {
        "patch_is_None": False,
        "patch_exists": True,
        "patch_successfully_applied": True,
        "resolved": resolved,
        "infra_failure": False,
    }
    if verification.fail_to_pass and verification.pass_to_pass:
        report["tests_status"] = {
            "FAIL_TO_PASS": _status(result.task.fail_to_pass, verification.fail_to_pass),
            "PASS_TO_PASS": _status(result.task.pass_to_pass, verification.pass_to_pass),
            "FAIL_TO_FAIL": _status((), Tally()),
            "PASS_TO_FAIL": _status((), Tally()),
        }
    write_json({result.id.instance_id: report}, folder / REPORT)


def _status(tests: tuple[str, ...], tally: Tally) -> dict[str, list[str]]:
    failed = set(tally.failed)
    return {"success": [test for test in tests if test not in failed], "failure": list(tally.failed)}

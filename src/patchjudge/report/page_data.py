"""The data inside the report's page. Long text is cut, and says so."""

import base64
import gzip
import json
from collections.abc import Iterable, Iterator
from typing import Any

from patchjudge.records.audit import Flaw
from patchjudge.records.base import Record
from patchjudge.records.evidence import Evidence, in_brief, what_ran
from patchjudge.records.run import Result
from patchjudge.records.score import Score, Verdict
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.records.verification import Outcome, Verification
from patchjudge.report import formatting
from patchjudge.report.agent_stats import (
    AGENT_SECONDS,
    COST,
    HEADLINES,
    MERGEABLE,
    RESOLVED,
    STANDINGS,
    TOKENS,
    UNSCORED,
    AgentStats,
    AttemptStats,
)
from patchjudge.report.answer import Report
from patchjudge.report.explanations import CAUSES, doubts, why_verdict
from patchjudge.report.formatting import clip
from patchjudge.report.page_conversation import conversation_data
from patchjudge.report.page_diff import patch_data
from patchjudge.report.trust import trust

CHUNK_BYTES = 2 << 20
"""The JSON in one chunk, which is what the browser unpacks to show one attempt."""
PAGE_BYTES = 100 << 20
"""The limit on all chunks together. Attempts past it keep their row in the table, and lose their details."""
LONGEST_TEXT = 60_000


class PageData:
    """A small index that the lists read at once, and compressed chunks of details that open on demand."""

    def __init__(self, report: Report) -> None:
        self._report = report
        names = sorted({attempt.task for attempt in report.summary.attempts})
        self._tasks: dict[str, list[tuple[int, AttemptStats]]] = {name: [] for name in names}
        for number, stats in enumerate(report.summary.agents):
            for attempt in stats.attempts:
                self._tasks[attempt.task].append((number, attempt))
        self._chunk_of_row: list[int] = []
        self._change_of_row: list[int | None] = []

    def chunks(self) -> Iterator[str]:
        """One or more chunks for each task, whose patches are alike and so compress well together."""
        written = 0
        for number, content in enumerate(self._chunk_contents()):
            chunk = base64.b64encode(gzip.compress(json.dumps(content).encode(), compresslevel=5, mtime=0)).decode()
            self._chunk_of_row += [number] * len(content["attempts"])
            yield chunk
            if (written := written + len(chunk)) > PAGE_BYTES:
                return

    def index(self) -> dict[str, Any]:
        """Call after `chunks`. Rows name tasks, agents, runs and causes by their place in a list."""
        summary = self._report.summary
        runs = {run: number for number, run in enumerate(summary.runs)}
        agent_numbers = {stats: number for number, stats in enumerate(summary.agents)}
        causes: dict[str, int] = {}
        rows = [
            [
                *(task, agent, attempt.id.attempt, runs[str(attempt.run.path)]),
                *(attempt.patch, attempt.tests, attempt.score.value, attempt.score.verdict or UNSCORED),
                [causes.setdefault(rule, len(causes)) for rule in attempt.score.rules],
                [[causes.setdefault(cause, len(causes)), points] for cause, points in attempt.score.lost],
                *(attempt.answer_search, attempt.standing, RESOLVED.read(attempt), MERGEABLE.read(attempt)),
            ]
            for task, at_task in enumerate(self._tasks.values())
            for agent, attempt in at_task
        ]
        comparisons = [
            [agent_numbers[each.first], agent_numbers[each.second], each.measure.name, each.answer, each.details]
            for comparison in self._report.comparisons
            for each in (comparison, comparison.reversed)
        ]
        names: dict[str, Iterable[str]] = {"tasks": self._tasks, "runs": runs, "causes": causes}
        return {
            **{kind: list(map(inert, listed)) for kind, listed in names.items()},
            "agents": list(map(_agent, summary.agents)),
            "flaws": [_flaws(at_task[0][1]) for at_task in self._tasks.values()],
            "rows": rows,
            "chunks": self._chunk_of_row,
            "changes": self._change_of_row,
            "comparisons": comparisons,
            "meanings": CAUSES,
            "outcomes": list(Outcome),
            "verdicts": [*Verdict, UNSCORED],
            "standings": {name: list(standing) for name, standing in STANDINGS.items()},
        }

    def _chunk_contents(self) -> Iterator[dict[str, Any]]:
        agents, row = self._report.summary.agents, 0
        for at_task in self._tasks.values():
            chunk, changes = _Chunk(), _Changes()
            for position, (agent, attempt) in enumerate(at_task, 1):
                result = attempt.run.result(attempt.id, agents[agent].rubric.judge)
                self._change_of_row.append(changes.number(*chunk.add(row, attempt, result)))
                row += 1
                if chunk.size > CHUNK_BYTES or position == len(at_task):
                    yield chunk.content
                    chunk = _Chunk()


class _Chunk:
    """Some attempts at one task, with each distinct patch once. Two runs can give one id to different tasks."""

    def __init__(self) -> None:
        self.content: dict[str, Any] = {"tasks": [], "patches": [], "attempts": {}}
        self.size = 0
        self._places: dict[object, int] = {}

    def add(self, row: int, attempt: AttemptStats, result: Result) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        """Returns the data of its patch and of its task."""
        if result.task not in self._places:
            self._keep("tasks", result.task, _task(result.task))
        key = (result.task, result.patch, result.verification and result.verification.files)
        if key not in self._places and (evidence := result.evidence):
            self._keep("patches", key, patch_data(evidence))
        places = {"task": self._places[result.task], "patch": self._places.get(key)}
        patch = self.content["patches"][self._places[key]] if result.patch else None
        paths = [file["path"] for file in (patch or {}).get("files", ())]
        self.content["attempts"][row] = details = _attempt(attempt, result, paths) | places
        self.size += len(json.dumps(details))
        return patch, self.content["tasks"][self._places[result.task]]

    def _keep(self, kind: str, key: object, data: dict[str, Any]) -> None:
        self._places[key] = len(self.content[kind])
        self.content[kind].append(data)
        self.size += len(json.dumps(data))


class _Changes:
    """Numbers the distinct changes that are made at one task. The reference's is 0."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, patch: dict[str, Any] | None, task: dict[str, Any]) -> int | None:
        if patch is None:
            return None
        if task["reference"] and task["reference"]["change"] == patch["change"]:
            return 0
        return self._numbers.setdefault(patch["change"], len(self._numbers) + 1)


def _agent(stats: AgentStats) -> dict[str, Any]:
    figures = [
        [
            measure.title,
            formatting.figure(each := stats[measure]),
            formatting.denominator(each, measure),
            each.interval and f"95% interval {formatting.span(each.interval, each.scale)}",
        ]
        for measure in HEADLINES
    ]
    facts = {"figures": figures, "spent": dict(_spent(stats)), "ran": stats.counts.what_ran}
    return {"name": inert(stats.name), "judge": str(stats.rubric), "trust": trust(stats.attempts), **facts}


def _spent(stats: AgentStats) -> Iterator[tuple[str, str]]:
    cost, mergeable = stats[COST], stats[MERGEABLE]
    if cost.observed:
        known = f"known for {cost.known:,} of {formatting.plural(cost.planned, 'attempt')}"
        yield "In all", f"${cost.total:,.2f}, {known}"
        yield "Per attempt", f"${cost.observed.mean:,.3f}"
    if cost.complete and mergeable.complete and mergeable.total:
        yield "Per mergeable patch", f"${cost.total / mergeable.total:,.3f}"
    for title, measure in (("Tokens per attempt", TOKENS), ("Seconds per attempt", AGENT_SECONDS)):
        if observed := stats[measure].observed:
            yield title, f"{observed.mean:,.0f} ({formatting.denominator(stats[measure], measure)})"


def _flaws(attempt: AttemptStats) -> list[Flaw] | None:
    """Of its task. None if that was not audited."""
    audit = attempt.run.task(attempt.task).audit
    return audit.flaws if audit else None


def _task(task: Task) -> dict[str, Any]:
    return {
        "issue": clip(task.problem_statement, LONGEST_TEXT),
        "reference": task.reference and patch_data(Evidence(task, task.reference.read())),
        "audit": task.audit and _as_json(task.audit),
    }


def _attempt(attempt: AttemptStats, result: Result, paths: list[str]) -> dict[str, Any]:
    history = {"judge", "version", "value", "verdict", "unscored_reason", "failure", "explanation", "author", "time"}
    return {
        "attempt": result.attempt and _as_json(result.attempt, exclude={"patch"}),
        "tests": result.verification and _tests(result.verification),
        "ran": in_brief(what_ran(result.verification)),
        "score": result.score and _score(result.score, attempt),
        "scorers": [_as_json(score, include=history) for score in result.custom.values()],
        "history": [_as_json(score, include=history) for score in attempt.run.history(result.id)],
        "conversation": conversation_data(list(attempt.run.conversation(result.id)), paths),
    }


def _score(score: Score, attempt: AttemptStats) -> dict[str, Any]:
    reasons = {"why": why_verdict(score, attempt.missing_evidence), "doubts": doubts(score)}
    return _as_json(score, exclude={"what_ran"}) | reasons


def _tests(verification: Verification) -> dict[str, Any]:
    log = verification.log and clip(verification.log.text(), LONGEST_TEXT)
    return _as_json(verification, exclude={"log", "files", "project_files", "findings"}) | {"log": log}


def _as_json(record: Record, **choice: Any) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude_none=True, **choice)

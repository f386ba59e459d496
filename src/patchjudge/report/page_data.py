"""The data inside the report's page. Long text is cut, and says so."""

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any

from patchjudge import diff
from patchjudge.records.base import Record
from patchjudge.records.evidence import Evidence, in_brief, what_ran
from patchjudge.records.model import Message
from patchjudge.records.run import Result
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.records.verification import Verification
from patchjudge.report.agent_stats import UNSCORED, AttemptStats
from patchjudge.report.answer import Report
from patchjudge.store import Run

CHUNK_BYTES = 2 << 20
"""The JSON in one chunk, which is what the browser unpacks to show one attempt."""
PAGE_BYTES = 100 << 20
"""The limit on all chunks together. Attempts past it keep their row in the table, and lose their details."""
LONGEST_TEXT = 60_000
LONGEST_MESSAGE = 20_000
LONGEST_LINE = 1_000
MOST_LINES = 5_000
MOST_FILES = 300


class PageData:
    """A small index that the table of attempts reads at once, and compressed chunks of details that open on demand."""

    def __init__(self, report: Report) -> None:
        self._report = report
        names = sorted({attempt.task for attempt in report.summary.attempts})
        self._tasks: dict[str, list[tuple[int, AttemptStats]]] = {name: [] for name in names}
        for number, stats in enumerate(report.summary.agents):
            for attempt in stats.attempts:
                self._tasks[attempt.task].append((number, attempt))
        self._chunk_of_row: list[int] = []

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
        """Call after `chunks`. Rows name tasks, agents, runs and rules by their place in a list."""
        summary = self._report.summary
        runs = {run: number for number, run in enumerate(summary.runs)}
        agent_numbers = {stats: number for number, stats in enumerate(summary.agents)}
        rules: dict[str, int] = {}
        rows = [
            [
                *(task, agent, attempt.id.attempt, runs[str(attempt.run.path)]),
                *(attempt.patch, attempt.tests, attempt.score.value, attempt.score.verdict or UNSCORED),
                [rules.setdefault(rule, len(rules)) for rule in attempt.score.rules],
                attempt.answer_search,
            ]
            for task, at_task in enumerate(self._tasks.values())
            for agent, attempt in at_task
        ]
        comparisons = [
            [agent_numbers[each.first], agent_numbers[each.second], each.measure.title, each.answer, each.details]
            for each in self._report.comparisons
        ]
        names = {"tasks": self._tasks, "agents": [each.name for each in agent_numbers], "runs": runs, "rules": rules}
        return {
            **{kind: list(map(inert, listed)) for kind, listed in names.items()},
            "rows": rows,
            "chunks": self._chunk_of_row,
            "comparisons": comparisons,
        }

    def _chunk_contents(self) -> Iterator[dict[str, Any]]:
        agents, row = self._report.summary.agents, 0
        for at_task in self._tasks.values():
            # Two runs can give one id to different tasks.
            tasks: dict[Task, int] = {}
            entries: dict[int, dict[str, Any]] = {}
            size = 0
            for position, (agent, attempt) in enumerate(at_task, 1):
                result = attempt.run.result(attempt.id, agents[agent].rubric.judge)
                entries[row] = _attempt_details(attempt.run, result) | {
                    "task": tasks.setdefault(result.task, len(tasks))
                }
                row, size = row + 1, size + len(json.dumps(entries[row]))
                if size > CHUNK_BYTES or position == len(at_task):
                    yield {"tasks": list(map(_task_details, tasks)), "attempts": entries}
                    tasks, entries, size = {}, {}, 0


def _task_details(task: Task) -> dict[str, Any]:
    return {
        "issue": _clip(task.problem_statement, LONGEST_TEXT),
        "reference": task.reference and _patch(Evidence(task, task.reference.read())),
    }


def _attempt_details(run: Run, result: Result) -> dict[str, Any]:
    history = {"judge", "version", "value", "verdict", "unscored_reason", "failure", "explanation", "author", "time"}
    return {
        "attempt": result.attempt and _as_json(result.attempt, exclude={"patch"}),
        "patch": (evidence := result.evidence) and _patch(evidence),
        "tests": result.verification and _tests(result.verification),
        "ran": in_brief(what_ran(result.verification)),
        "score": result.score and _as_json(result.score, exclude={"what_ran"}),
        "scorers": [_as_json(score, include=history) for score in result.custom.values()],
        "history": [_as_json(score, include=history) for score in run.history(result.id)],
        "conversation": [_message(message) for message in run.conversation(result.id)],
    }


def _as_json(record: Record, **choice: Any) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude_none=True, **choice)


def _tests(verification: Verification) -> dict[str, Any]:
    log = verification.log and _clip(verification.log.text(), LONGEST_TEXT)
    return _as_json(verification, exclude={"log", "files", "project_files", "findings"}) | {"log": log}


def _message(message: Message) -> dict[str, Any]:
    calls = [[call.name, _clip(call.arguments, LONGEST_MESSAGE)] for call in message.tool_calls]
    return {"role": message.role, "content": _clip(message.content, LONGEST_MESSAGE), "calls": calls}


def _patch(evidence: Evidence) -> dict[str, Any]:
    parsed = diff.net_change(evidence)
    if parsed.state != "patch":
        text = evidence.patch.decode(errors="replace")
        return {"state": parsed.state, "problem": parsed.problem, "text": _clip(text, LONGEST_MESSAGE)}
    shown = parsed.files[:MOST_FILES]
    sizes = [sum(len(hunk.lines) for hunk in file.hunks) for file in shown]
    # The smallest files are served first, so that one generated file cannot crowd out the fix.
    allowed, room = {}, MOST_LINES
    for index in sorted(range(len(shown)), key=sizes.__getitem__):
        allowed[index] = min(sizes[index], room)
        room -= allowed[index]
    files = [
        _file(file, allowed[index]) | {"omitted": sizes[index] - allowed[index]} for index, file in enumerate(shown)
    ]
    return {"state": parsed.state, "files": files, "omitted": len(parsed.files) - len(shown)}


def _file(file: diff.FileDiff, room: int) -> dict[str, Any]:
    hunks = []
    for hunk in file.hunks:
        if lines := hunk.lines[:room]:
            text = [line.kind + _clip(line.text, LONGEST_LINE, " ") for line in lines]
            hunks.append([lines[0].old, lines[0].new, hunk.section, text])
            room -= len(lines)
    notes = [
        file.old_path is None and "new",
        file.new_path is None and "deleted",
        file.old_path not in (None, file.path) and f"from {file.old_path}",
        file.old_mode
        and file.new_mode
        and file.old_mode != file.new_mode
        and f"mode {file.old_mode} to {file.new_mode}",
        file.binary and "binary",
    ]
    counts = {"added": len(file.added), "removed": len(file.removed)}
    return {"path": file.path, "notes": list(filter(None, notes)), "hunks": hunks, **counts}


def _clip(text: str, limit: int, gap: str = "\n") -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}{gap}[{len(text) - limit:,} characters left out]{gap}{text[-limit // 2 :]}"

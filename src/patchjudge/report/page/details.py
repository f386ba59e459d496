"""All that the page shows of one attempt. Long text is cut, and says so."""

from typing import Any

from patchjudge import diff
from patchjudge.records.base import Record
from patchjudge.records.evidence import Evidence, in_brief, what_ran
from patchjudge.records.model import Message
from patchjudge.records.run import Result
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.store import Run

LONGEST_TEXT = 60_000
LONGEST_MESSAGE = 20_000
LONGEST_LINE = 1_000
MOST_LINES = 5_000
MOST_FILES = 300


def task_details(task: Task) -> dict[str, Any]:
    return {
        "issue": _clip(task.problem_statement, LONGEST_TEXT),
        "reference": task.reference and _patch(Evidence(task, task.reference.read())),
    }


def attempt_details(run: Run, result: Result) -> dict[str, Any]:
    history = {"judge", "version", "value", "verdict", "unscored_reason", "failure", "explanation", "author", "time"}
    return {
        "attempt": result.attempt and _plain(result.attempt, exclude={"patch"}),
        "patch": (evidence := result.evidence) and _patch(evidence),
        "tests": result.verification and _tests(result.verification),
        "ran": in_brief(what_ran(result.verification)),
        "score": result.score and _plain(result.score, exclude={"what_ran"}),
        "scorers": [_plain(score, include=history) for score in result.custom.values()],
        "history": [_plain(score, include=history) for score in run.history(result.id)],
        "conversation": [_message(message) for message in run.conversation(result.id)],
    }


def _plain(record: Record, **choice: Any) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude_none=True, **choice)


def _tests(verification: Verification) -> dict[str, Any]:
    log = verification.log and _clip(verification.log.text(), LONGEST_TEXT)
    return _plain(verification, exclude={"log", "files", "project_files", "findings"}) | {"log": log}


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

"""Conversations in Harbor's Agent Trajectory Interchange Format."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchjudge.interop.readers.chat import UNDATED
from patchjudge.interop.writers.output import FileNames, write_json, write_lines
from patchjudge.records.base import digest
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.run import Result, prediction_row
from patchjudge.store import Run


def write(run: Run, results: Iterable[Result], destination: Path | None) -> list[str]:
    """One trajectory a line, or with a destination one a file, which is how Harbor reads them."""
    without_conversation = []

    def trajectories() -> Iterator[tuple[Result, dict[str, Any]]]:
        for result in results:
            if steps := _steps(run.conversation(result.id)):
                yield result, _trajectory(run, result, steps)
            else:
                without_conversation.append(result.id)

    if destination is None:
        write_lines((trajectory for _, trajectory in trajectories()), None)
    else:
        agents, tasks = FileNames(), FileNames()
        for result, trajectory in trajectories():
            folder = destination / agents[result.id.agent] / tasks[result.id.instance_id] / str(result.id.attempt)
            write_json(trajectory, folder / "trajectory.json")
    return [f"Left out {len(without_conversation)} attempts that have no conversation."] if without_conversation else []


def _trajectory(run: Run, result: Result, steps: list[dict[str, Any]]) -> dict[str, Any]:
    usage = result.attempt.usage if result.attempt else None
    version = "unknown" if run.planned[result.id].imported else run.launches[0].versions.get("patchjudge", "unknown")
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": digest(run.launches[0].time, result.id),
        "agent": {"name": result.id.agent, "version": version},
        "steps": steps,
        "final_metrics": {"total_steps": len(steps), **{f"total_{name}": n for name, n in _metrics(usage).items()}},
        "extra": {"patchjudge": result.row(), **prediction_row(result.id, result.attempt)},
    }


def _steps(conversation: Iterable[Message]) -> list[dict[str, Any]]:
    """A tool's output is not a step: it is an observation of the step that called the tool."""
    steps: list[dict[str, Any]] = []
    callers: dict[str | None, dict[str, Any]] = {}
    for message in conversation:
        if message.role == "tool" and steps:
            caller = callers.get(message.tool_call_id)
            answer = {"content": message.content} | ({"source_call_id": message.tool_call_id} if caller else {})
            (caller or steps[-1]).setdefault("observation", {"results": []})["results"].append(answer)
        else:
            steps.append(_step(message, len(steps) + 1))
            callers |= {call["tool_call_id"]: steps[-1] for call in steps[-1].get("tool_calls", ())}
    return steps


def _step(message: Message, number: int) -> dict[str, Any]:
    source = {"assistant": "agent", "system": "system"}.get(message.role, "user")
    optional: dict[str, Any] = {"timestamp": message.time != UNDATED and message.time.isoformat()}
    if source == "agent":
        optional |= {"tool_calls": [_call(call) for call in message.tool_calls], "metrics": _metrics(message.usage)}
    return {"step_id": number, "source": source, "message": message.content} | {k: v for k, v in optional.items() if v}


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = None
    with suppress(ValueError, RecursionError):
        arguments = json.loads(call.arguments, parse_constant=str)
    arguments = arguments if isinstance(arguments, dict) else {"unparsed": call.arguments}
    return {"tool_call_id": call.id, "function_name": call.name, "arguments": arguments}


def _metrics(usage: Usage | None) -> dict[str, float]:
    if usage is None:
        return {}
    tokens = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return {**tokens} if usage.cost is None else {**tokens, "cost_usd": usage.cost}

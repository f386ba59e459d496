"""Trajectories in Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchjudge.interop.readers.chat import dig, message, text_of, total_usage, usage_of
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.model import Message
from patchjudge.tasks.files import as_id, read_objects
from patchjudge.tasks.predictions import AGENT, PATCH, patch_of


def recognises(path: Path, first: dict[str, Any]) -> bool:
    return str(first.get("schema_version")).startswith("ATIF-") and "steps" in first


def read(path: Path, agent: str) -> Iterator[Prediction]:
    """The format has no place for a task or a patch, so they come from `extra`, or the task from the file's name."""
    name = path.resolve().parent.name if path.name == "trajectory.json" else path.name.partition(".traj")[0]
    for row in read_objects(path):
        with row.reading("ATIF trajectory"):
            extra, totals = row.value.get("extra") or {}, row.value.get("final_metrics") or {}
            conversation = tuple(each for step in row.value["steps"] for each in _messages(step))
            seen = total_usage(conversation)
            usage = usage_of(
                sum(each.role == "assistant" for each in conversation),
                totals.get("total_prompt_tokens") or seen.input_tokens,
                totals.get("total_completion_tokens") or seen.output_tokens,
                totals.get("total_cost_usd") or seen.cost,
            )
            own_name = agent_name(dig(row.value, "agent", "name"), dig(row.value, "agent", "model_name"))
            yield Prediction(
                instance_id=as_id(extra.get("instance_id") or name.removesuffix(path.suffix)),
                agent=text_of(extra.get(AGENT)) or own_name or agent,
                attempt=Attempt(patch=patch_of(extra.get(PATCH)), usage=usage if usage.tokens or usage.cost else None),
                conversation=conversation,
                origin=row.origin,
            )


def agent_name(program: Any, model: Any) -> str:
    return "/".join(filter(None, map(text_of, (program, model))))


def _messages(step: dict[str, Any]) -> Iterator[Message]:
    """The step, and then each result that it observed."""
    metrics, time = step.get("metrics"), step.get("timestamp")
    usage = metrics and usage_of(1, *map(metrics.get, ("prompt_tokens", "completion_tokens", "cost_usd")))
    calls = [
        {"id": call["tool_call_id"], "name": call["function_name"], "arguments": call.get("arguments", {})}
        for call in step.get("tool_calls") or ()
    ]
    role = "assistant" if step["source"] == "agent" else step["source"]
    yield message(role, step.get("message"), calls=calls, usage=usage or None, time=time)
    for result in dig(step, "observation", "results") or ():
        yield message("tool", result.get("content"), answers=result.get("source_call_id"), time=time)

"""OpenHands' `output.jsonl`."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchjudge.interop.readers.chat import dig, message, reply_usage, text_of, usage_of
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.model import Message, Usage
from patchjudge.tasks.files import as_id, read_objects
from patchjudge.tasks.predictions import patch_of

_DERIVED = re.compile(r"(?:\.critic_attempt_(\d{1,9})|\.swebench|\.swebench_eval|\.with_completions|_errors)\.jsonl$")


def main_name(path: Path) -> str:
    """Beside `output.jsonl`, a run keeps each try that its critic saw, and copies that were made for the harness."""
    return _DERIVED.sub(".jsonl", path.name)


def try_number(path: Path) -> float:
    """The higher it is, the nearer the file's rows are to what the run handed in."""
    derived = _DERIVED.search(path.name)
    return int(derived[1] or 0) if derived else math.inf


def recognises(path: Path, first: dict[str, Any]) -> bool:
    return "instance_id" in first and "model_patch" not in first and bool(first.keys() & {"test_result", "git_patch"})


def read(path: Path, agent: str) -> Iterator[Prediction]:
    for row in read_objects(path):
        with row.reading("OpenHands output"):
            saved, metadata = row.value, row.value.get("metadata")
            result = saved.get("test_result") or {}
            yield Prediction(
                instance_id=as_id(saved["instance_id"]),
                agent=text_of(dig(metadata, "llm_config", "model") or dig(metadata, "llm", "model")) or agent,
                attempt=Attempt(
                    patch=patch_of(result.get("git_patch", saved.get("git_patch"))),
                    exit_reason=text_of(saved.get("error")).partition("\n")[0][:200] or "finished",
                    usage=_usage(saved["metrics"]) if saved.get("metrics") else None,
                ),
                conversation=tuple(_conversation(saved.get("history") or [])),
                resolved=_resolved(saved.get("report") or result.get("report")),
                origin=row.origin,
            )


def _resolved(report: Any) -> Any:
    return None if dig(report, "error_eval") else dig(report, "resolved")


def _usage(metrics: dict[str, Any]) -> Usage:
    tokens = metrics.get("accumulated_token_usage") or {}
    calls = len(metrics.get("token_usages") or metrics.get("costs") or ())
    return usage_of(
        calls, tokens.get("prompt_tokens"), tokens.get("completion_tokens"), metrics.get("accumulated_cost")
    )


def _conversation(history: list[Any]) -> Iterator[Message]:
    last_reply = None
    # Early releases saved pairs of an action and its observation.
    for event in (event for entry in history for event in (entry if isinstance(entry, list) else [entry])):
        if reply := dig(event, "tool_call_metadata", "model_response"):
            # Each action carries the whole reply, and one reply may hold several.
            if "action" in event and reply != last_reply:
                said, last_reply = reply["choices"][0]["message"], reply
                calls, usage = said.get("tool_calls"), reply_usage(reply)
                yield message("assistant", said.get("content"), calls=calls, usage=usage, time=event.get("timestamp"))
            if "action" in event:
                continue
        found = _sdk_message(event) if "kind" in event else _message(event)
        if found.content or found.tool_calls or found.tool_call_id:
            yield found


def _message(event: dict[str, Any]) -> Message:
    time, action = event.get("timestamp"), event.get("action")
    if not action:
        answers = dig(event, "tool_call_metadata", "tool_call_id")
        return message("tool" if answers else "user", event.get("content"), answers=answers, time=time)
    role = "system" if action == "system" else "assistant" if event.get("source") == "agent" else "user"
    said = dig(event, "args", "content") if action in ("system", "message") else None
    if role == "assistant" and not said:
        said = [dig(event, "args", "thought"), event.get("message")]
    return message(role, said, time=time)


def _sdk_message(event: dict[str, Any]) -> Message:
    time, answers = event.get("timestamp"), event.get("tool_call_id")
    if call := event.get("tool_call"):
        return message("assistant", event.get("thought"), calls=[call], time=time)
    if answers:
        return message("tool", event.get("observation") or event.get("error"), answers=answers, time=time)
    return message(
        dig(event, "llm_message", "role") or "system", event.get("llm_message") or event.get("system_prompt"), time=time
    )

"""Inspect's `.eval` and `.json` logs."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchjudge.interop.inspect import sample_facts
from patchjudge.interop.inspect.logs import is_log, read_samples
from patchjudge.interop.readers.chat import message, text_of, usage_of
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.model import Message, Usage
from patchjudge.tasks.files import as_id
from patchjudge.tasks.predictions import patch_of

if TYPE_CHECKING:
    from inspect_ai.log import EvalSample
    from inspect_ai.model import ChatMessage


def recognises(path: Path, first: dict[str, Any]) -> bool:
    return first.keys() >= {"eval", "plan"} if first else path.suffix != ".diff" and is_log(path)


def read(path: Path, agent: str) -> Iterator[Prediction]:
    for header, sample in read_samples(path):
        scores = sample.scores or {}
        patch = sample_facts.logged_patch(sample.store, sample.metadata, scores)
        if patch is None and not sample.error:
            patch = sample_facts.answered_patch(
                sample.output.completion, in_sandbox=sample_facts.had_sandbox(header, sample)
            )
        ending = (
            "error" if sample_facts.crashed(sample) else f"{sample.limit.type}_limit" if sample.limit else "finished"
        )
        yield Prediction(
            instance_id=as_id(sample.metadata.get("instance_id") or sample.id),
            agent=text_of(header.eval.model),
            attempt=Attempt(patch=patch_of(patch), exit_reason=ending, usage=_usage(sample)),
            conversation=tuple(map(_message, sample.messages)),
            resolved=sample_facts.tests_passed(scores.get(sample_facts.TESTS)),
            origin=f"{path}, sample {sample.id}, epoch {sample.epoch}",
        )


def _usage(sample: "EvalSample") -> Usage | None:
    if not sample.model_usage:
        return None
    total = Usage(calls=sum(event.event == "model" for event in sample.events))
    for used in sample.model_usage.values():
        read = used.input_tokens + (used.input_tokens_cache_read or 0) + (used.input_tokens_cache_write or 0)
        total += usage_of(0, read, used.output_tokens, used.total_cost)
    return total


def _message(said: "ChatMessage") -> Message:
    calls = [vars(call) for call in getattr(said, "tool_calls", None) or ()]
    error = said.error.message if said.role == "tool" and said.error else None
    return message(said.role, [said.text, error], calls=calls, answers=getattr(said, "tool_call_id", None))

"""The ruling on which tests are fair: one call for a whole file, in a conversation that its writer has no part in."""

from collections.abc import Callable, Collection, Mapping

from pydantic import BaseModel, StrictBool, ValidationError

from patchjudge import llm
from patchjudge.pipeline.strengthen.writer import PROMPTS
from patchjudge.records.base import Log
from patchjudge.records.errors import ModelError
from patchjudge.records.model import Message
from patchjudge.records.text import one_line

_CALLS = 2
"""For one ruling in one command."""
_ENTRY = {"test": {"type": "string"}, "reason": {"type": "string"}, "fair": {"type": "boolean"}}
_OBJECT = {"type": "object", "additionalProperties": False}
_ENTRIES = {"type": "array", "items": _OBJECT | {"properties": _ENTRY, "required": list(_ENTRY)}}
_SCHEMA = _OBJECT | {"properties": {"rulings": _ENTRIES}, "required": ["rulings"]}


class Ruling(BaseModel):
    """Whether one test is fair."""

    test: str
    reason: str
    fair: StrictBool


class _Reply(BaseModel):
    rulings: list[Ruling]


def rule(
    client: llm.Client,
    log: Log[Message],
    hide: Callable[[str], str],
    material: str,
    source: str,
    facts: Mapping[str, str],
) -> dict[str, Ruling]:
    """A ruling for each test in `facts`, which says how it fared on the base. Raises ModelError if there is none.

    Each reply is saved in `log` before it is read, and a usable one is not asked for again.
    """
    listed = "\n".join(f"- {name} {fact}" for name, fact in facts.items())
    question = PROMPTS("ruling", material=material, fairness=PROMPTS("fairness"), source=source, facts=listed)
    opening = [Message(role="system", content=PROMPTS("ruling_system")), Message(role="user", content=hide(question))]
    saved = list(log)
    for message in opening[len(saved) :]:
        log.append(message)
    reply = saved[-1] if len(saved) > len(opening) else None
    for calls in range(_CALLS + 1):
        messages = list(opening)
        if reply:
            try:
                return _read(reply.content, facts)
            except ValueError as error:
                problem = str(error)
            complaint = Message(role="user", content=PROMPTS("bad_ruling", problem=problem))
            messages += [Message(role="assistant", content=reply.content or "[nothing]"), complaint]
        if calls < _CALLS:
            try:
                reply = client.complete(messages, schema=_SCHEMA).message
            except llm.CallFailed as error:
                log.append(Message(role="assistant", content=hide(f"[{error}]"), usage=error.usage))
                raise
            reply = reply.replace(content=hide(reply.content))
            log.append(reply)
    raise ModelError(f"{client.model} gave no usable ruling on the tests: {problem}.")


def _read(reply: str, names: Collection[str]) -> dict[str, Ruling]:
    answer = reply.rpartition("</think>")[2]
    try:
        rulings = _Reply.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1]).rulings
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(one_line(f"it is not the JSON object asked for ({first['msg']})")) from None
    # Of two entries for one test, the one against it counts.
    by_name = {ruling.test: ruling for ruling in sorted(rulings, key=lambda ruling: not ruling.fair)}
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"it has no entry for {', '.join(missing)}")
    return {name: by_name[name] for name in names}

"""Plain chat: text and tool calls through Chat Completions, with nothing of any vendor's own.

The library takes a second to load and 5 ms a call, which a fast local server or a rescore of saved replies would
feel. So a request or a reply that is this simple goes around it, with the same result.
"""

import json
from typing import Any

from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import Vendor, maker
from patchjudge.llm.wire import EMPTY_REPLY, Decoded, Encoded, document
from patchjudge.records.model import Message, ToolCall

_ENDINGS = {"stop": "stop", "length": "length", "tool_calls": "tool_call"}


def encode(request: Request, dialect: Dialect, vendor: Vendor | None, effort: str | None) -> Encoded | None:
    """None if the request needs the library."""
    has_own_ways = vendor or maker(request.model)[0] or any(message.native for message in request.messages)
    if dialect.api != "chat" or dialect.stream or effort or has_own_ways:
        return None
    body: dict[str, Any] = {"model": request.model, "messages": list(map(_encoded, dialect.messages(request)))}
    if request.temperature is not None and dialect.temperature:
        body["temperature"] = request.temperature
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in request.tools]
    return Encoded("chat/completions", {}, body)


def decode(choice: dict[str, Any]) -> Decoded | None:
    """None if the choice, as `first_choice` gives it, needs the library."""
    said, stated = choice["message"], choice["finish_reason"]
    calls = said.get("tool_calls") or ()
    extras = _filled(said) - {"role", "content", "tool_calls"}
    extras |= {name for call in calls for name in _filled(call)} - {"id", "type", "index", "function"}
    if extras or stated not in _ENDINGS or not isinstance(content := said.get("content") or "", str):
        return None
    made = [ToolCall(id=c["id"], name=c["function"]["name"], arguments=c["function"]["arguments"]) for c in calls]
    message = Message(role="assistant", content=content, tool_calls=tuple(made), api="chat")
    return Decoded(message, _ENDINGS[stated], stated, None)


def first_choice(body: bytes) -> dict[str, Any]:
    """A chat completion's answer, with what compatible servers leave out or write in their own way put right."""
    choice = document(body)["choices"][0]
    message = choice["message"] | {"role": "assistant"}
    for number, call in enumerate(message.get("tool_calls") or ()):
        arguments = call["function"].get("arguments") or "{}"
        call["function"]["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call["id"] = str(call.get("id") or f"call_{number}")
    return {"index": 0, "finish_reason": choice.get("finish_reason"), "message": message}


def _filled(fields: dict[str, Any]) -> set[str]:
    return {name for name, value in fields.items() if value}


def _encoded(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    if message.tool_calls:
        return {"role": "assistant", "content": message.content, "tool_calls": list(map(_call, message.tool_calls))}
    return {"role": message.role, "content": message.content or (EMPTY_REPLY if message.role == "assistant" else "")}


def _call(call: ToolCall) -> dict[str, Any]:
    # Servers parse the calls in the history, so one broken call would make them refuse every later request.
    is_sound = call.arguments == "{}" or (call.arguments.lstrip()[:1] == "{" and document(call.arguments.encode()))
    arguments = call.arguments if is_sound else json.dumps({"INVALID_JSON": call.arguments})
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

"""The chat-completions format in both directions, and the errors of a call, each of which carries its exchange."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic_core import from_json

from patchjudge.records.errors import ModelError
from patchjudge.records.model import Message, ToolCall, Usage
from patchjudge.records.text import one_line


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    """It carries the usage."""
    cut_off: bool
    sent: dict[str, JsonValue]
    waited: float


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and the server's answer without its secrets, before anything has tried to make sense of it."""

    request: bytes
    body: bytes
    sent: dict[str, JsonValue]
    """The options that the server accepted."""
    usage: Usage
    waited: float = 0.0
    """Seconds lost to rate limits and failed tries."""

    def reply(self) -> Reply:
        try:
            choice = _Completion.model_validate_json(self.body).choices[0]
        except ValidationError:
            start = one_line(self.body[:200].decode(errors="replace"))
            raise Unreadable(f"The reply is not a chat completion: {start!r}", self) from None
        said = choice.message
        if said.refusal or choice.finish_reason in ("content_filter", "refusal"):
            why = one_line(said.refusal or "its content filter stopped the reply")[:300]
            raise Refused(f"The model refused: {why}", self)
        calls = tuple(call.record(number) for number, call in enumerate(said.tool_calls or ()))
        message = Message(role="assistant", content=said.text(), tool_calls=calls, usage=self.usage)
        return Reply(message, choice.finish_reason in ("length", "max_tokens"), self.sent, self.waited)


class CallFailed(ModelError):
    """A call has failed for good. `exchange` is the last try, and `usage` is what was billed for it."""

    def __init__(self, message: str, exchange: Exchange) -> None:
        super().__init__(message)
        self.exchange = exchange
        self.usage = exchange.usage


class TimedOut(CallFailed):
    kind = "model_timeout"


class ContextOverflow(CallFailed):
    kind = "context_overflow"


class ToolsUnsupported(CallFailed):
    kind = "tools_unsupported"


class Refused(CallFailed):
    kind = "model_refused"


class Unreadable(CallFailed):
    kind = "unreadable_reply"


def encode(message: Message) -> dict[str, Any]:
    encoded: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _as_json(call.arguments)}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        encoded["tool_call_id"] = message.tool_call_id
    return encoded


def _as_json(arguments: str) -> str:
    """Servers parse the calls in the history, so one broken call would make them refuse every later request."""
    return arguments if document(arguments.encode(errors="replace")) else json.dumps({"unparsed": arguments})


def document(body: bytes) -> dict[str, Any]:
    """The JSON object in `body`, or an empty one."""
    try:
        value = from_json(body)
    except ValueError:
        return {}
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


class _Received(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class _Function(_Received):
    name: str
    arguments: JsonValue = ""


class _ToolCall(_Received):
    id: str | None = None
    function: _Function

    def record(self, number: int) -> ToolCall:
        arguments = self.function.arguments
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return ToolCall(id=self.id or f"call_{number}", name=self.function.name, arguments=text)


class _Part(_Received):
    text: str = ""


class _Said(_Received):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None

    def text(self) -> str:
        return "".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class _Choice(_Received):
    message: _Said
    finish_reason: str | None = None


class _Completion(_Received):
    choices: list[_Choice] = Field(min_length=1)

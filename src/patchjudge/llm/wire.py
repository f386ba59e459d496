"""What passes between a caller and a model, and the errors of a call, each of which carries its exchange."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from pydantic import JsonValue
from pydantic_core import from_json

from patchjudge.llm.endpoint import Api
from patchjudge.records.errors import ModelError
from patchjudge.records.model import Message, Usage
from patchjudge.records.text import one_line

EMPTY_REPLY = "[empty]"
"""Is sent for a reply with nothing in it. Some servers refuse such a reply, and others two user turns in a row."""

_MALFORMED = re.compile(r"malformed|unexpected_tool_call", re.IGNORECASE)
_EVENT = re.compile(rb"\s*(data|event|id|retry|):")


class Tool(NamedTuple):
    """A function that a model may call."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""


class Encoded(NamedTuple):
    """A request in a vendor's format, with no key."""

    route: str
    headers: dict[str, str]
    body: dict[str, Any]


class Decoded(NamedTuple):
    """A reply as the library reads it."""

    message: Message
    ending: str | None
    """Why the reply ended, in the library's words."""
    stated_ending: str
    """The same in the vendor's words."""
    refusal: str | None


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer."""

    message: Message
    """It carries the usage."""
    cut_off: bool
    sent: dict[str, JsonValue]
    waited: float
    malformed: bool = False
    """The server says that the model tried to call a tool, and gives no call."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and the server's answer without its secrets, before anything has tried to make sense of it."""

    request: bytes
    body: bytes
    sent: dict[str, JsonValue]
    """The API and the options that the server accepted."""
    usage: Usage
    """With the tokens of failed tries, if they were billed."""
    waited: float = 0.0
    """Seconds lost to rate limits and failed tries."""

    def reply(self) -> Reply:
        from patchjudge.llm.formats import read

        api = cast(Api, self.sent.get("api", "chat"))
        try:
            message, ending, stated, refusal = read(api, self.body)
        except ValueError:
            start = one_line(self.body[:200].decode(errors="replace"))
            raise Unreadable(f"The reply is not in the form of the {api} API: {start!r}", self) from None
        if refusal or ending == "content_filter" or stated == "refusal":
            why = one_line(refusal or "its content filter stopped the reply")[:300]
            raise Refused(f"The model refused: {why}", self)
        cut_off = ending == "length" or stated == "max_tokens"
        malformed = not message.tool_calls and (ending == "tool_call" or bool(_MALFORMED.search(stated)))
        return Reply(message.replace(usage=self.usage), cut_off, self.sent, self.waited, malformed)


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


class PromptCut(ContextOverflow):
    """The server answered, but had silently left out part of the prompt."""


class ToolsUnsupported(CallFailed):
    kind = "tools_unsupported"


class Refused(CallFailed):
    kind = "model_refused"


class Unreadable(CallFailed):
    kind = "unreadable_reply"


def document(body: bytes) -> dict[str, Any]:
    """The JSON object in `body`, or an empty one."""
    try:
        value = from_json(body)
    except ValueError:
        return {}
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def is_stream(body: bytes) -> bool:
    """Whether the body is made of server-sent events."""
    return bool(_EVENT.match(body))

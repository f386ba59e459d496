"""Conversations with a model, and what they cost.

A field with `exclude_if` is not saved while it is empty, so a record that does not use it keeps its hash.
"""

from datetime import datetime
from operator import not_
from typing import Literal

from pydantic import Field, JsonValue

from patchjudge.records.base import Blob, Record, now

Api = Literal["chat", "responses", "messages", "gemini"]
"""OpenAI's Chat Completions and Responses, Anthropic's Messages, and Google's generateContent."""


class Usage(Record):
    """How many calls to a model were made, and their tokens and cost."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """In US dollars. None when a price is unknown."""
    cached_tokens: int = Field(default=0, exclude_if=not_)
    """The input tokens that were read from the provider's cache."""
    cache_write_tokens: int = Field(default=0, exclude_if=not_)
    """The input tokens that were written to it."""
    reasoning_tokens: int = Field(default=0, exclude_if=not_)
    """The output tokens that were spent on reasoning."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
        )


class ToolCall(Record):
    """A model's request to use a tool."""

    id: str
    name: str
    arguments: str
    """As the model wrote them, which need not be valid JSON."""


class Recording(Record):
    """A reply as the gateway passed it to a program, kept so that a later try need not pay for it again."""

    request: str
    """A hash of what was asked, without what varies between runs."""
    names: tuple[str, ...] = ()
    """The ids and temporary paths of that run which the reply uses."""
    content_type: str
    body: Blob
    """Compressed with zlib."""


class Message(Record):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    usage: Usage | None = None
    recording: Recording | None = Field(default=None, exclude_if=not_)
    api: Api | None = Field(default=None, exclude_if=not_)
    """The API that a reply came through."""
    native: str | None = Field(default=None, exclude_if=not_)
    """The reply's parts in Pydantic AI's JSON, if they hold reasoning or signatures that the provider wants back."""
    replayed: bool = False
    """Read back from an earlier try, and not paid for again."""
    seconds: float = 0.0
    """What it took on the agent's clock."""
    time: datetime = Field(default_factory=now)


class ModelCall(Record):
    """One finished request, saved before anything tries to parse its reply."""

    key: str
    request: Blob
    reply: Blob
    sent: dict[str, JsonValue] = Field(default_factory=dict)
    """The options that the server accepted."""
    omitted: tuple[str, ...] = ()
    """Evidence that the prompt had no room for."""
    error: str | None = None
    """Why the server gave no answer. The reply is then its complaint, if it made one."""
    usage: Usage
    time: datetime = Field(default_factory=now)

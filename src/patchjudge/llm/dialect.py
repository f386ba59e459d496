"""Fitting a request to one server, since servers differ in the APIs, options and roles that they accept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import JsonValue

from patchjudge.llm.endpoint import Api
from patchjudge.llm.wire import Tool
from patchjudge.records.model import Message

_TOKEN_OPTIONS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


@dataclass(frozen=True, slots=True)
class Request:
    """What is asked of a model, whatever its API."""

    model: str
    messages: Sequence[Message]
    tools: Sequence[Tool] | None
    schema: dict[str, Any] | None
    temperature: float | None
    max_tokens: int | None

    @property
    def step(self) -> int:
        """How many replies the conversation already holds."""
        return sum(message.role == "assistant" for message in self.messages)


@dataclass(frozen=True, slots=True)
class Dialect:
    """The form in which one server takes requests, as far as its complaints have shown."""

    api: Api
    stream: bool
    temperature: bool = True
    token_option: Literal["max_tokens", "max_completion_tokens"] | None = "max_tokens"
    response_format: Literal["json_schema", "json_object"] | None = "json_schema"
    system_role: bool = True

    def messages(self, request: Request) -> Sequence[Message]:
        if self.system_role or len(request.messages) < 2 or request.messages[0].role != "system":
            return request.messages
        system, first, *rest = request.messages
        return [first.replace(content=f"{system.content}\n\n{first.content}"), *rest]

    def chat_options(self, request: Request) -> dict[str, Any]:
        """The options that compatible servers disagree on. The library would choose them by the model's name."""
        options: dict[str, Any] = {}
        if self.api == "chat" and request.max_tokens and self.token_option:
            options[self.token_option] = request.max_tokens
        if self.api == "chat" and request.schema and self.response_format:
            options["response_format"] = {"type": self.response_format}
            if self.response_format == "json_schema":
                options["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": request.schema}
        return options

    def sent(self, body: dict[str, Any]) -> dict[str, JsonValue]:
        """The API and the options of a request's body, as a record keeps them."""
        options = body.get("generationConfig", body)
        sent = {"api": self.api} | {name: options[name] for name in ("temperature", *_TOKEN_OPTIONS) if name in options}
        holders = (body.get("text") or {}, body.get("output_config") or {})
        if "response_format" in body or "responseJsonSchema" in options or any("format" in each for each in holders):
            sent["response_format"] = self.response_format
        return sent

    def avoiding(self, complaint: str, sent: dict[str, JsonValue]) -> "Dialect | None":
        """Without the option that the complaint names. None if it names none that was sent."""
        words = complaint.lower()
        if "temperature" in sent and self.temperature and "temperature" in words:
            return replace(self, temperature=False)
        has_limit = self.token_option and sent.keys() & _TOKEN_OPTIONS
        if has_limit and re.search(r"max_?(completion|new|output)?_?tokens", words):
            renamed = self.api == "chat" and self.token_option == "max_tokens"
            return replace(self, token_option="max_completion_tokens" if renamed else None)
        if re.search(
            r"(response|output|text).(format|config)|json.?(schema|object|mode)|structured.out|grammar", words
        ):
            return self.plainer(sent)
        if self.stream and re.search(r"(?<![a-z])stream", words):
            return replace(self, stream=False)
        if self.system_role and re.search(r"system.{0,20}(role|message)|role.{0,60}system|roles must alternate", words):
            return replace(self, system_role=False)
        return None

    def plainer(self, sent: dict[str, JsonValue]) -> "Dialect | None":
        """With a simpler kind of structured output, or none."""
        if not sent.get("response_format"):
            return None
        simpler = self.api == "chat" and self.response_format == "json_schema"
        return replace(self, response_format="json_object" if simpler else None)

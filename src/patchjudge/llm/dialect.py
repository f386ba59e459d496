"""Fitting a request to one server, since servers differ in the options and roles that they accept."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import JsonValue

from patchjudge.llm.wire import Tool, encode
from patchjudge.records.model import Message


@dataclass(frozen=True, slots=True)
class Request:
    model: str
    messages: Sequence[Message]
    tools: Sequence[Tool] | None
    schema: dict[str, Any] | None
    temperature: float | None
    max_tokens: int | None


@dataclass(frozen=True, slots=True)
class Dialect:
    temperature: bool = True
    token_option: Literal["max_tokens", "max_completion_tokens"] | None = "max_tokens"
    response_format: Literal["json_schema", "json_object"] | None = "json_schema"
    system_role: bool = True

    def options(self, request: Request) -> dict[str, JsonValue]:
        """What goes with the messages, as a record keeps it."""
        options: dict[str, JsonValue] = {}
        if request.temperature is not None and self.temperature:
            options["temperature"] = request.temperature
        if request.max_tokens and self.token_option:
            options[self.token_option] = request.max_tokens
        if request.schema and self.response_format:
            options["response_format"] = self.response_format
        return options

    def body(self, request: Request) -> bytes:
        messages = [encode(message) for message in request.messages]
        if not self.system_role and len(messages) > 1 and messages[0]["role"] == "system":
            messages[:2] = [{**messages[1], "content": f"{messages[0]['content']}\n\n{messages[1]['content']}"}]
        body: dict[str, Any] = {"model": request.model, "messages": messages, **self.options(request)}
        if "response_format" in body:
            body["response_format"] = {"type": self.response_format}
            if self.response_format == "json_schema":
                body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": request.schema}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in request.tools]
        return json.dumps(body).encode()

    def avoiding(self, complaint: str, request: Request) -> "Dialect | None":
        """The next dialect to try, if `complaint` names something that this one sends."""
        sent, words = self.options(request), complaint.lower()
        if "temperature" in sent and "temperature" in words:
            return replace(self, temperature=False)
        if self.token_option in sent and re.search(r"max_(completion_|new_|output_)?tokens", words):
            return replace(self, token_option="max_completion_tokens" if self.token_option == "max_tokens" else None)
        if re.search(r"response.format|json.(schema|object|mode)|structured.output|grammar", words):
            return self.plainer(request)
        if self.system_role and re.search(r"system.{0,20}(role|message)|role.{0,60}system|roles must alternate", words):
            return replace(self, system_role=False)
        return None

    def plainer(self, request: Request) -> "Dialect | None":
        if "response_format" not in self.options(request):
            return None
        return replace(self, response_format="json_object" if self.response_format == "json_schema" else None)

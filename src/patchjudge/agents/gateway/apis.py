"""The four APIs that pass through the gateway: reading the conversation in a request, and the reply in a stream.

Both come from outside, so anything of an unexpected shape is passed over.
"""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from patchjudge.llm.endpoint import Api as ApiName

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Turn(NamedTuple):
    """One message, whichever API carried it."""

    role: Role
    text: str
    calls: tuple[tuple[str, str, str], ...] = ()
    """The id, name and arguments of each tool call."""
    answers: str = ""
    """The id of the call whose result this is."""


class Api(ABC):
    """One vendor's form of a call. Other vendors and local servers speak these too."""

    name: ApiName

    @abstractmethod
    def turns(self, request: Json) -> Iterator[Turn]:
        """The conversation in a request, with its system prompt."""

    @abstractmethod
    def joined(self, events: Sequence[Json]) -> Json:
        """As much as `reply` reads of the body that would have come in place of a stream's events."""

    @abstractmethod
    def reply(self, body: Json) -> Turn: ...


class Chat(Api):
    """OpenAI's Chat Completions."""

    name = "chat"

    def turns(self, request: Json) -> Iterator[Turn]:
        return map(self._turn, objects(request.get("messages")))

    def joined(self, events: Sequence[Json]) -> Json:
        text = []
        calls: defaultdict[str, Json] = defaultdict(lambda: {"id": "", "function": {"name": "", "arguments": ""}})
        choices = (choice for event in events for choice in objects(event.get("choices")))
        for delta in (field(choice, "delta") for choice in choices if not choice.get("index")):
            text.append(_text(delta.get("content")))
            for piece in objects(delta.get("tool_calls")):
                call, function = calls[str(piece.get("index", piece.get("id")))], field(piece, "function")
                call["id"] = call["id"] or _text(piece.get("id"))
                call["function"]["name"] = call["function"]["name"] or _text(function.get("name"))
                call["function"]["arguments"] += _arguments(function.get("arguments"))
        return {"choices": [{"message": {"content": "".join(text), "tool_calls": list(calls.values())}}]}

    def reply(self, body: Json) -> Turn:
        return self._turn(field(_first(body, "choices"), "message") | {"role": "assistant"})

    def _turn(self, message: Json) -> Turn:
        calls = tuple(
            _call(call.get("id"), field(call, "function") or field(call, "custom"))
            for call in objects(message.get("tool_calls"))
        )
        return Turn(_role(message), _text(message.get("content")), calls, _text(message.get("tool_call_id")))


class Responses(Api):
    """OpenAI's Responses."""

    name = "responses"

    def turns(self, request: Json) -> Iterator[Turn]:
        if instructions := _text(request.get("instructions")):
            yield Turn("system", instructions)
        if isinstance(text := request.get("input"), str):
            yield Turn("user", text)
        yield from self._turns(request.get("input"))

    def joined(self, events: Sequence[Json]) -> Json:
        """Some servers give the items only as each is done, and some only in the last event."""
        items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
        return {"output": items} if items or not events else field(events[-1], "response")

    def reply(self, body: Json) -> Turn:
        return _as_one([turn for turn in self._turns(body.get("output")) if turn.role == "assistant"])

    def _turns(self, items: object) -> Iterator[Turn]:
        for item in objects(items):
            kind = _text(item.get("type")) or "message"
            if kind == "message":
                yield Turn(_role(item), _text(item.get("content")))
            elif kind.endswith("_call"):
                yield Turn("assistant", "", (_call(item.get("call_id") or item.get("id"), {"name": kind} | item),))
            elif kind.endswith("_output"):
                yield Turn("tool", _text(item.get("output")), answers=_text(item.get("call_id")))


class Messages(Api):
    """Anthropic's Messages."""

    name = "messages"

    def turns(self, request: Json) -> Iterator[Turn]:
        if system := _text(request.get("system")):
            yield Turn("system", system)
        for message in objects(request.get("messages")):
            if (role := _role(message)) == "assistant":
                yield self.reply(message)
                continue
            blocks = _blocks(message)
            for block in blocks:
                if block.get("type") == "tool_result":
                    yield Turn("tool", _text(block.get("content")), answers=_text(block.get("tool_use_id")))
            if text := _text([block for block in blocks if block.get("type") != "tool_result"]):
                yield Turn(role, text)

    def joined(self, events: Sequence[Json]) -> Json:
        blocks: defaultdict[str, Json] = defaultdict(dict)
        for event in events:
            if event.get("type") == "content_block_start":
                blocks[str(event.get("index"))] = dict(field(event, "content_block"))
            elif event.get("type") == "content_block_delta":
                block, delta = blocks[str(event.get("index"))], field(event, "delta")
                for name in {"text", "partial_json"} & delta.keys():
                    block[name] = _text(block.get(name)) + _text(delta[name])
        return {"content": list(blocks.values())}

    def reply(self, body: Json) -> Turn:
        blocks = _blocks(body)
        calls = tuple(
            _call(block.get("id"), {"arguments": block.get("partial_json")} | block)
            for block in blocks
            if _text(block.get("type")).endswith("tool_use")
        )
        return Turn("assistant", _text([block for block in blocks if block.get("type") == "text"]), calls)


class Gemini(Api):
    """Google's generateContent. It takes each name in two spellings, as `functionCall` and `function_call`."""

    name = "gemini"

    def turns(self, request: Json) -> Iterator[Turn]:
        if system := _text(field(request, "systemInstruction", "system_instruction").get("parts")):
            yield Turn("system", system)
        for content in objects(request.get("contents")):
            parts = objects(content.get("parts"))
            if _role(content) == "assistant":
                yield self._turn(parts)
                continue
            results = [field(part, "functionResponse", "function_response") for part in parts]
            for result in filter(None, results):
                values = field(result, "response").values()
                yield Turn("tool", "\n".join(map(_arguments, values)), answers=_text(result.get("id")))
            if text := _text([part for part, result in zip(parts, results, strict=True) if not result]):
                yield Turn("user", text)

    def joined(self, events: Sequence[Json]) -> Json:
        return {"candidates": [{"content": {"parts": [part for event in events for part in self._parts(event)]}}]}

    def reply(self, body: Json) -> Turn:
        return self._turn(self._parts(body))

    def _parts(self, body: Json) -> list[Json]:
        return objects(field(_first(body, "candidates"), "content").get("parts"))

    def _turn(self, parts: list[Json]) -> Turn:
        calls = filter(None, (field(part, "functionCall", "function_call") for part in parts))
        text = "".join(_text(part.get("text")) for part in parts if not part.get("thought"))
        return Turn("assistant", text, tuple(_call(call.get("id"), call) for call in calls))


CHAT, RESPONSES, MESSAGES, GEMINI = Chat(), Responses(), Messages(), Gemini()


def objects(value: object) -> list[Json]:
    """The objects in a JSON list. Gemini also takes a lone object for a list of one."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def field(parent: Json, *names: str) -> Json:
    """The object under the first of these names that has one, or an empty one."""
    return next((value for name in names if isinstance(value := parent.get(name), dict)), {})


def _first(parent: Json, name: str) -> Json:
    return next(iter(objects(parent.get(name))), {})


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _role(message: Json) -> Role:
    return _ROLES.get(_text(message.get("role")), "user")


def _text(content: object) -> str:
    """A string, or the texts in a list of parts. Of any other part, such as an image, only the kind is kept."""
    if isinstance(content, str):
        return content
    return "\n".join(map(_part_text, objects(content)))


def _part_text(part: Json) -> str:
    texts = [text for name in ("text", "refusal", "stdout", "stderr") if isinstance(text := part.get(name), str)]
    return "".join(texts) if texts else f"[{part.get('type') or next(iter(part), 'empty')}]"


def _arguments(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _call(id: object, call: Json) -> tuple[str, str, str]:
    given = (call.get(name) for name in ("arguments", "input", "args", "action", "operation"))
    return _text(id), _text(call.get("name")), _arguments(next(filter(None, given), {}))


def _as_one(turns: Sequence[Turn]) -> Turn:
    text = "\n".join(turn.text for turn in turns if turn.text)
    return Turn("assistant", text, tuple(call for turn in turns for call in turn.calls))

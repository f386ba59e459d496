"""Sorting a server's failures into kinds. Servers agree on few codes, so this reads the message too."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from patchjudge.llm.transport import Response
from patchjudge.llm.usage import events
from patchjudge.llm.wire import document, is_stream
from patchjudge.records.model import Message
from patchjudge.records.text import one_line
from patchjudge.util.redact import redact


class Kind(Enum):
    KEY = auto()
    QUOTA = auto()
    NOT_FOUND = auto()
    REDIRECT = auto()
    RATE_LIMIT = auto()
    OVERFLOW = auto()
    FILTERED = auto()
    REJECTED = auto()
    SERVER = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()
    TOO_LONG = auto()


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Kind
    message: str
    body: bytes = b""
    retry_after: float | None = None


_QUOTA = re.compile(r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit|included credits")
_MAYBE_QUOTA = re.compile(r"exceeded your current quota|quota (is |has been )?(exhausted|exceeded)")
_OVERFLOW = re.compile(
    r"context.(length|size|window)|maximum (model|prompt) length|too many (input )?tokens|request too large"
    r"|(prompt|input|messages?|conversation)( is| are| was)? too (long|large)|`inputs`.{0,40}must (be <=|have less)"
    r"|exceed\w*.{0,40}(token limit|context|max(imum)?.(allowed.)?(input|prompt|seq\w*|model)?.?len)"
    r"|(input|prompt).(token|length).{0,60}(exceed|limit|should be)|reduce the length of"
)
_FILTERED = re.compile(r"content.(filter|policy|management)|moderation|flagged")
_BAD_KEY = re.compile(r"api.key (not valid|is invalid)|(invalid|incorrect).api.key")
_NO_MODEL = re.compile(r"model.not.(found|supported)|invalid model|not a valid model")
_PROVIDER_FAILED = re.compile(r"(\w+_)?error|insufficient_system_resource|abort(ed)?|other|failed|cancelled")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_LEAST_WINDOW = 1024
_STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429, "invalid_request_error": 400}


def diagnose(response: Response) -> Fault | None:
    """None for an answer. Gateways also report errors inside a 200."""
    status, said = response.status, document(response.body)
    if status == 200:
        error = said.get("error")
        if not error or said.get("choices"):
            return None
        status = _status_of(error)
    return _fault(response, status, said)


def unfinished(response: Response) -> Fault | None:
    """The fault in a 200 that the provider did not finish: it says so, or its stream broke off."""
    ended = not is_stream(response.body) or response.body.rstrip().endswith(b"[DONE]")
    for event in events(response.body):
        ended |= event.get("type") in _LAST_EVENTS or "promptFeedback" in event
        for part in _parts(event):
            if error := part.get("error") or (part if part.get("type") == "error" else None):
                return _fault(response, _status_of(error), error)
            ending = part.get("finish_reason") or part.get("finishReason")
            ended |= bool(ending)
            if _PROVIDER_FAILED.fullmatch(said := str(ending or part.get("status")).lower()):
                return Fault(Kind.SERVER, f"the reply ended with `{said}`", response.body)
    return None if ended else Fault(Kind.UNREACHABLE, "the stream ended in the middle of the reply", response.body)


def was_cut(messages: Sequence[Message], counted: int) -> bool:
    """Whether the count of input tokens shows that the server left out part of the prompt without saying so.

    Ollama cuts a long message to its window, which is a round number, and drops the oldest messages of a long talk.
    """
    if counted < _LEAST_WINDOW:
        return False
    before = next((message.usage.input_tokens for message in reversed(messages) if message.usage), 0)
    if -counted % 512 <= 4:
        characters = sum(len(message.content) for message in messages)
        return characters > counted * (4 if counted == before else 6)
    # A word is at least one token.
    return counted < before and counted < sum(len(message.content.split()) for message in messages)


def _parts(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The objects of an event that may say how the reply ended."""
    listed = event.get("choices", event.get("candidates"))
    parts = (event, event.get("response"), *(listed if isinstance(listed, list) else ()))
    return (part for part in parts if isinstance(part, dict))


def _status_of(error: Any) -> int:
    """The status that an error inside a 200 stands for."""
    code = error.get("code") or error.get("type") if isinstance(error, dict) else None
    return code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(code), 502)


def _fault(response: Response, status: int, said: Any) -> Fault:
    words = response.headers["location"] or _words(said) or response.body[:2000].decode(errors="replace")
    words = one_line(redact(words[:2000]))[:600]
    delay = _retry_after(response)
    return Fault(_kind(status, words.lower(), delay), f"HTTP {status}: {words}", response.body, delay)


def _kind(status: int, words: str, delay: float | None) -> Kind:
    # Some vendors call a per-minute limit a quota; they then say when to come back.
    spent = _QUOTA.search(words) or (_MAYBE_QUOTA.search(words) and delay is None and "retry" not in words)
    meanings = (
        (Kind.REDIRECT, 300 <= status < 400),
        (Kind.KEY, status in (401, 407) or _BAD_KEY.search(words)),
        (Kind.QUOTA, status == 402 or spent),
        (Kind.RATE_LIMIT, status == 429 and "request too large" not in words),
        (Kind.OVERFLOW, status == 413 or _OVERFLOW.search(words)),
        (Kind.FILTERED, status < 500 and _FILTERED.search(words)),
        (Kind.KEY, status == 403),
        (Kind.NOT_FOUND, status in (404, 405) or _NO_MODEL.search(words)),
        (Kind.SERVER, status >= 500 or status in (408, 409)),
    )
    return next((kind for kind, holds in meanings if holds), Kind.REJECTED)


def _words(said: Any) -> str:
    """The complaint alone. An echo of the request would name every option that it held."""
    if isinstance(said, dict):
        names = ("error", "detail", "message", "msg", "metadata", "raw", "loc", "param", "code", "type")
        said = [said.get(name) for name in names]
    if isinstance(said, list):
        return " ".join(dict.fromkeys(filter(None, map(_words, said))))
    return said if isinstance(said, str) else ""


def _retry_after(response: Response) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := response.headers.get(header, "").strip()):
            return float(value) * unit
    date = parsedate_tz(response.headers.get("retry-after"))
    return max(0.0, mktime_tz(date) - time.time()) if date else None

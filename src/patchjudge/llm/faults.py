"""Sorting a server's error responses into kinds. Servers agree on few codes, so this reads the message too."""

import re
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from patchjudge.llm.transport import Response
from patchjudge.llm.wire import document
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
    r"|(prompt|input) is too long|`inputs`.{0,40}must (be <=|have less)|input token count.{0,40}exceeds"
)
_FILTERED = re.compile(r"content.(filter|policy|management)|moderation|flagged")
_BAD_KEY = re.compile(r"api.key (not valid|is invalid)|(invalid|incorrect).api.key")
_NO_MODEL = re.compile(r"model.not.(found|supported)|invalid model|not a valid model")


def diagnose(response: Response) -> Fault | None:
    """None for an answer. Gateways also report errors inside a 200."""
    status, said = response.status, document(response.body)
    if status == 200:
        error = said.get("error")
        if not error or said.get("choices"):
            return None
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) else 502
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
        names = ("error", "detail", "message", "msg", "loc", "param", "code", "type")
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

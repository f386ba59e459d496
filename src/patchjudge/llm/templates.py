"""Request bodies, made by filling the prompts and outputs into a template that the library wrote.

The library takes some milliseconds over a request, but what it writes does not depend on those texts. So all of a
judge's calls share one template, and the agent's next one is written while its command runs.
"""

import json
import re
import secrets
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import JsonValue
from pydantic_core import to_json

from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import Vendor
from patchjudge.records.model import Message

_KEPT = 128
_HEAD_START_SECONDS = 0.001
_MARK = secrets.token_hex(8)
_SLOT = re.compile(rf"{_MARK}(\d+);".encode())


class Prepared(NamedTuple):
    """A request in a vendor's format, with no key."""

    route: str
    headers: dict[str, str]
    body: bytes
    sent: dict[str, JsonValue]


class Templates:
    """The latest templates for one model, shared by threads."""

    def __init__(self, vendor: Vendor | None, effort: str | None, extra_body: dict[str, JsonValue]) -> None:
        self._vendor, self._effort, self._extra_body = vendor, effort, extra_body
        self._latest: OrderedDict[bytes, Future[Prepared]] = OrderedDict()
        self._lock = threading.Lock()

    def filled(self, request: Request, dialect: Dialect) -> Prepared:
        """Raise ValueError if the library knows that the model would refuse the request."""
        future, is_new = self._find(request, dialect)
        if is_new:
            self._write(future, request, dialect)
        template = future.result()
        body = _SLOT.sub(lambda slot: json.dumps(request.messages[int(slot[1])].content)[1:-1].encode(), template.body)
        return template._replace(body=body, sent=dict(template.sent))

    def write_ahead(self, request: Request, dialect: Dialect) -> None:
        """Write the request's template in the background."""
        future, is_new = self._find(request, dialect)

        def write() -> None:
            # Writing holds the interpreter's lock, so the caller's command must be on its way first.
            time.sleep(_HEAD_START_SECONDS)
            self._write(future, request, dialect)

        if is_new:
            threading.Thread(target=write, daemon=True).start()

    def _find(self, request: Request, dialect: Dialect) -> tuple[Future[Prepared], bool]:
        """The template, and whether the caller has to write it."""
        shapes = [
            (each.role, _has_slot(each) or each.content, each.tool_calls, each.tool_call_id, each.api, each.native)
            for each in request.messages
        ]
        key = to_json((shapes, replace(request, messages=()), dialect))
        with self._lock:
            future = self._latest.get(key)
            if is_new := future is None or (future.done() and future.exception() is not None):
                self._latest[key] = Future()
            future = self._latest[key]
            self._latest.move_to_end(key)
            if len(self._latest) > _KEPT:
                self._latest.popitem(last=False)
        return future, is_new

    def _write(self, future: Future[Prepared], request: Request, dialect: Dialect) -> None:
        messages = [
            message.replace(content=f"{_MARK}{number};") if _has_slot(message) else message
            for number, message in enumerate(request.messages)
        ]
        try:
            from patchjudge.llm.codec import encode

            route, headers, body = encode(replace(request, messages=messages), dialect, self._vendor, self._effort)
            body = _merged(body | dialect.chat_options(request), self._extra_body)
            future.set_result(Prepared(route, headers, to_json(body), dialect.sent(body)))
        except BaseException as error:  # Other threads may be waiting for it.
            future.set_exception(error)


def _has_slot(message: Message) -> bool:
    """Some vendors refuse a blank text, so the library has to see that one."""
    return message.role != "assistant" and bool(message.content) and not message.content.isspace()


def _merged(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Objects are merged, so that one added option does not remove those beside it."""
    inner = {
        name: _merged(body[name], value)
        for name, value in extra.items()
        if isinstance(value, dict) and isinstance(body.get(name), dict)
    }
    return body | extra | inner

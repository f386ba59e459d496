"""One HTTP request, with a deadline on the whole of it."""

import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from email.message import Message as Headers
from http.client import HTTPException, HTTPResponse, IncompleteRead

from patchjudge.llm.endpoint import Api, Endpoint
from patchjudge.util.redact import SHORTEST_KEY, hide, holds_secret, redact

MAX_REPLY_BYTES = 16 << 20
MAX_STREAM_BYTES = 128 << 20
"""A stream wraps each token in some hundreds of bytes."""
POLL_SECONDS = 0.1

_HEADERS = {"Content-Type": "application/json", "User-Agent": "patchjudge"}
THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class ReplyTooLong(Exception):
    """An answer was cut at the limit. A complaint that is cut can still be understood."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Headers
    body: bytes
    """Without secrets."""


def secrets_sent(endpoint: Endpoint, headers: Mapping[str, str]) -> tuple[str, ...]:
    """The endpoint's own, and those in the user's `headers`."""
    in_headers = (value.split()[-1] for name, value in headers.items() if holds_secret(name, value.strip()))
    return (*endpoint.secrets, *in_headers)


class Transport:
    """Sends requests to one endpoint, with its key and the user's `headers`."""

    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._headers = headers
        self._secrets = secrets_sent(endpoint, headers)
        # No redirect handler, so a key cannot be led to another host. Every status comes back as a response.
        self._opener = urllib.request.OpenerDirector()
        if endpoint.parts.hostname not in THIS_MACHINE:
            self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        context = ssl.create_default_context() if endpoint.parts.scheme == "https" else None
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))

    def request(
        self,
        api: Api,
        route: str,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float,
        check: Callable[[], None],
    ) -> Response:
        """Raise TimeoutError, ConnectionError, ReplyTooLong, or whatever `check` raises while the reply is awaited.

        A socket's time-out is per read and deaf to Ctrl-C in a worker, so the request runs on a thread of its own.
        """
        headers = {**_HEADERS, **headers, **self._endpoint.credentials(api), **self._headers}
        request = urllib.request.Request(self._endpoint.url(route, api), body, headers)
        future: Future[Response] = Future()
        threading.Thread(target=self._fetch, args=(future, request, timeout), daemon=True).start()
        deadline = time.monotonic() + timeout
        while not wait([future], min(POLL_SECONDS, timeout)).done:
            check()
            if time.monotonic() >= deadline:
                raise TimeoutError
        return future.result()

    def _fetch(self, future: Future[Response], request: urllib.request.Request, timeout: float) -> None:
        try:
            with self._opener.open(request, timeout=timeout) as reply:
                future.set_result(Response(reply.status, reply.headers, self._scrub(reply.status, _content(reply))))
        except (TimeoutError, ReplyTooLong) as error:
            future.set_exception(error)
        except (OSError, HTTPException, ValueError) as error:
            reason = str(getattr(error, "reason", error))
            future.set_exception(ConnectionError(redact(reason, self._secrets)))

    def _scrub(self, status: int, content: bytes) -> bytes:
        """A model's own words keep what merely looks like a key: it may be code that it wrote."""
        text = content.decode(errors="replace")
        if status == 200:
            return hide(text, (key for key in self._secrets if len(key) >= SHORTEST_KEY)).encode()
        return redact(text, (key for key in self._secrets if len(key) >= SHORTEST_KEY // 2)).encode()


def _content(reply: HTTPResponse) -> bytes:
    streamed = reply.headers.get_content_type() == "text/event-stream"
    limit = MAX_STREAM_BYTES if streamed else MAX_REPLY_BYTES
    try:
        content = reply.read(limit + 1)
    except IncompleteRead as error:
        if not streamed:
            raise
        # Its first events may say what was billed. The missing last one shows that it broke off.
        return error.partial
    if len(content) > limit and reply.status == 200:
        raise ReplyTooLong(f"the reply is over the limit of {limit >> 20} MiB")
    if reply.length and len(content) <= limit and not streamed:
        raise ConnectionError("the connection closed in the middle of the reply")
    return content

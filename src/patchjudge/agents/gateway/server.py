"""The gateway's HTTP server. Each attempt has its own, on a port in its sandbox, with an event loop in a thread."""

import asyncio
import json
import logging
import re
import secrets
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import aiohttp
from aiohttp import web

from patchjudge import llm
from patchjudge.agents.builtin import RunLimits
from patchjudge.agents.gateway.apis import CHAT, field
from patchjudge.agents.gateway.faults import Faults, as_ending, fault_of
from patchjudge.agents.gateway.ledger import Answer, Ledger
from patchjudge.agents.gateway.policy import Call, Policy, Refused
from patchjudge.agents.gateway.upstream import Upstream
from patchjudge.agents.session import Session
from patchjudge.llm.faults import Fault, Kind
from patchjudge.llm.transport import MAX_STREAM_BYTES
from patchjudge.records.settings import Settings
from patchjudge.sandbox.ports import MOST_CONNECTIONS
from patchjudge.sandbox.protocol import Port

MAX_REQUEST_BYTES = 32 << 20

_LAST_CALLS_SECONDS = 10
"""How long the calls that a program leaves in flight may take. They are paid for, so they belong in the record."""
_LINGER_SECONDS = 1
_POLL_SECONDS = 0.02
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_RETURNED_HEADERS = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|.*ratelimit-.*")
_LAST_EVENT = re.compile(rb'\[DONE\]\s*\Z|"type": ?"(?:message_stop|response\.(?:completed|incomplete|failed))"')
_USAGE_EVENT = re.compile(rb'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\n\r?\n', re.MULTILINE)
_MODEL_LIST = re.compile(r"(/v1)?/models")
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, ValueError)

_quiet = logging.Logger("patchjudge.gateway", logging.CRITICAL)
"""A program's malformed requests are answered with a 400, and do not belong on the user's terminal."""


@dataclass(frozen=True)
class Access:
    """What a program in the sandbox needs to reach its model."""

    url: str
    """Such as `http://127.0.0.1:40000`. OpenAI's clients want `/v1` after it."""
    key: str
    """A stand-in, which is good for this attempt's gateway and nothing else."""
    model: str
    faults: Faults

    @property
    def variables(self) -> dict[str, str]:
        """The environment in which the vendors' own clients find the gateway."""
        return {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{self.url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "PATCHJUDGE_GATEWAY_URL"), self.url),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), self.key),
            "PATCHJUDGE_GATEWAY_KEY": self.key,
            "PATCHJUDGE_MODEL": self.model,
        }


class Gateway:
    """A run's way to its model for agent programs."""

    def __init__(self, model: str, settings: Settings, limits: RunLimits) -> None:
        self._model, self._settings = model, settings
        self._upstream = Upstream(model, settings, limits)

    def check(self) -> None:
        """Raise Halted if the model's server is out of reach or refuses the key. This costs nothing."""
        llm.Client(self._model, self._settings.model_url, self._settings).check()

    @contextmanager
    def serving(self, session: Session) -> Iterator[Access]:
        """Serve the session's sandbox. A limit or a bad key ends the session, which `session.check` then raises."""
        key = f"patchjudge-{secrets.token_hex(16)}"
        with closing(Ledger(session, self._upstream, self._settings)) as ledger, session.listen() as port:
            server = _Server(session, ledger, self._upstream, self._settings, None if port.private else key)
            with server.running(port):
                yield Access(f"http://127.0.0.1:{port.number}", key, self._upstream.endpoint.model, ledger.faults)


class _Server:
    """Answers one attempt's requests. With a `key`, only those that carry it: others can reach the port."""

    def __init__(self, session: Session, ledger: Ledger, upstream: Upstream, settings: Settings, key: str | None):
        self._session, self._ledger, self._upstream, self._key = session, ledger, upstream, key
        self._policy = Policy(settings, upstream.endpoint.model)
        self._timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=settings.model_timeout)
        self._in_cluster = bool(settings.cluster)
        self._calls: set[asyncio.Task[object]] = set()
        self._over: Future[None] = Future()
        """Set once the program has ended."""

    @contextmanager
    def running(self, port: Port) -> Iterator[None]:
        thread = threading.Thread(target=self._run, args=[port], name="gateway", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._over.set_result(None)
            thread.join()

    def _run(self, port: Port) -> None:
        try:
            asyncio.run(self._serve(port))
        except Exception as error:
            self._session.end(as_ending(error))

    async def _serve(self, port: Port) -> None:
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(application, access_log=None, logger=_quiet, shutdown_timeout=_POLL_SECONDS)
        await runner.setup()

        def connection() -> asyncio.Protocol:
            assert runner.server
            return runner.server() if len(runner.server.connections) < MOST_CONNECTIONS else _Unwelcome()

        connector, cookies = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(connector=connector, cookie_jar=cookies, timeout=self._timeout) as client:
            self._client = client
            loop = asyncio.get_running_loop()
            with closing(await loop.create_server(connection, sock=port.listener.dup())):
                await asyncio.shield(asyncio.wrap_future(self._over))
            deadline = loop.time() + _LAST_CALLS_SECONDS
            while self._calls and loop.time() < deadline and not self._session.is_stopped:
                await asyncio.wait(self._calls, timeout=_POLL_SECONDS)
            for call in self._calls:
                call.cancel()
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if self._key and not self._has_key(request, self._key):
            return _error(401, "The gateway wants the stand-in key that is in PATCHJUDGE_GATEWAY_KEY.")
        if request.method == "GET" and _MODEL_LIST.fullmatch(request.path):
            model = {"id": self._upstream.endpoint.model, "object": "model", "type": "model"}
            return web.json_response({"object": "list", "data": [model], "has_more": False})
        data, task = await request.read(), cast(asyncio.Task[object], asyncio.current_task())
        self._calls.add(task)
        try:
            call = self._policy.check(request.method, request.path, data)
            return await (self._step(request, call) if call.is_step else self._free_call(request, call))
        except Refused as refusal:
            self._ledger.faults.refused(str(refusal))
            return _error(403, str(refusal))
        except _Unwanted:
            return _error(403, "The program has ended.")
        except Exception as error:
            self._session.end(as_ending(error))
            return _error(403, "PatchJudge has ended this attempt.")
        finally:
            self._calls.discard(task)

    def _has_key(self, request: web.Request, key: str) -> bool:
        given = [request.query.get("key", ""), *(request.headers.get(name, "") for name in _KEY_HEADERS)]
        return any(text.isascii() and secrets.compare_digest(text.removeprefix("Bearer "), key) for text in given)

    def _check_wanted(self, request: web.Request) -> None:
        """Raise if the attempt is over, or if nobody waits for the reply any more."""
        self._session.check()
        if self._over.done() or request.transport is None:
            raise _Unwanted

    async def _step(self, request: web.Request, call: Call) -> web.StreamResponse:
        ledger = self._ledger
        check = partial(self._check_wanted, request)
        check()
        # A cluster's coordinator says that the run's limit is reached when it is given a message.
        must_wait = ledger.replay.unused or self._in_cluster
        question = ledger.ask(call)
        if must_wait:
            await asyncio.wait([asyncio.wrap_future(question)])
            check()
            if saved := question.result().saved:
                return web.Response(body=saved[1], headers={"Content-Type": saved[0]})
        room = await asyncio.to_thread(ledger.admit, check) if ledger.may_wait else ledger.admit(check)
        answer, fault = None, Fault(Kind.TIMEOUT, "the program ended before the reply came")
        try:
            with self._keeping_connection(await self._send(request, call)) as reply:
                if reply.status != 200:
                    response = await self._whole(reply)
                    fault = fault_of(reply.status, cast(bytes, response.body), reply.headers) or fault
                    return _error(401, "The model's server refused the key.") if fault.kind is Kind.KEY else response
                is_stream = reply.content_type == "text/event-stream" or call.route.endswith("streamGenerateContent")
                answer = Answer(_lower_case(reply.headers), bytearray(), bytearray(), is_stream, fault)
                return await self._pass_on(request, call, reply, answer)
        except _NETWORK_ERRORS as error:
            fault = self._fault_of(error)
            return _error(502, f"The gateway got no reply from the model's server: {fault.message}.")
        finally:
            if answer:
                ledger.answered(call, question, answer, room)
            else:
                ledger.failed(fault, room)

    async def _free_call(self, request: web.Request, call: Call) -> web.Response:
        try:
            async with await self._send(request, call) as reply:
                return await self._whole(reply)
        except _NETWORK_ERRORS as error:
            return _error(502, f"The gateway got no reply from the model's server: {self._fault_of(error).message}.")

    @contextmanager
    def _keeping_connection(self, reply: aiohttp.ClientResponse) -> Iterator[aiohttp.ClientResponse]:
        """A stream's last event may come a moment before its end. To hang up then would cost the next call dearly."""
        try:
            yield reply
        finally:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, reply.release)

    async def _send(self, request: web.Request, call: Call) -> aiohttp.ClientResponse:
        body = call.body
        if _lacks_usage(call):
            body = body | {"stream_options": field(body, "stream_options") | {"include_usage": True}}
        return await self._client.request(
            request.method,
            self._upstream.url(call, request.query),
            data=json.dumps(body).encode() if request.body_exists else None,
            headers=self._upstream.headers(call, request.headers),
            proxy=self._upstream.proxy,
            allow_redirects=False,
        )

    async def _whole(self, reply: aiohttp.ClientResponse) -> web.Response:
        body = bytearray()
        async for chunk in reply.content.iter_any():
            _extend(body, chunk)
        if reply.status == 200:
            safe = self._upstream.without_key(bytes(body))
        else:
            safe = self._upstream.redacted(body.decode(errors="replace")).encode()
        return web.Response(body=safe, status=reply.status, headers=self._headers(reply))

    async def _pass_on(
        self, request: web.Request, call: Call, reply: aiohttp.ClientResponse, answer: Answer
    ) -> web.StreamResponse:
        """Fill in `answer`. The reply is read to its end even if the program hangs up, since it is paid for."""
        response = web.StreamResponse(headers=self._headers(reply))
        try:
            if not answer.is_stream:
                whole = await self._whole(reply)
                answer.received[:] = answer.sent[:] = cast(bytes, whole.body)
                answer.fault = None
                with suppress(ConnectionError):
                    await whole.prepare(request)
                    await whole.write_eof()
                return whole
            with suppress(ConnectionError):
                await response.prepare(request)
            await self._stream(call, reply, answer, response)
        except _NETWORK_ERRORS as error:
            answer.fault = self._fault_of(error)
            if not answer.is_stream:
                return _error(502, f"The reply of the model's server broke off: {answer.fault.message}.")
            if request.transport:
                request.transport.close()  # A proper end would pass the part off as the whole.
        return response

    async def _stream(
        self, call: Call, reply: aiohttp.ClientResponse, answer: Answer, response: web.StreamResponse
    ) -> None:
        """Only whole events are passed on, so that no cut hides a key from `without_key`."""
        assert call.api
        endings = (b"\n\n", b"\n\r\n") if reply.content_type == "text/event-stream" else (b"}", b"\n")
        pending, is_over = bytearray(), False
        while not is_over:
            chunk = await reply.content.readany()
            _extend(pending, chunk)
            is_over = reply.content.at_eof()
            ends = (found + len(ending) for ending in endings if (found := pending.rfind(ending)) >= 0)
            end = len(pending) if is_over else max(ends, default=0)
            data = self._upstream.without_key(bytes(pending[:end]))
            del pending[:end]
            _extend(answer.received, data)
            is_over = is_over or bool(_LAST_EVENT.search(data))
            data = _USAGE_EVENT.sub(b"", data) if b'"usage"' in data and _lacks_usage(call) else data
            answer.sent += data
            with suppress(ConnectionError):
                await (response.write_eof(data) if is_over else response.write(data))
        answer.fault = None

    def _headers(self, reply: aiohttp.ClientResponse) -> dict[str, str]:
        return {
            name: self._upstream.without_key(text.encode("ascii", "replace")).decode()
            for name, text in _lower_case(reply.headers).items()
            if _RETURNED_HEADERS.fullmatch(name)
        }

    def _fault_of(self, error: Exception) -> Fault:
        if isinstance(error, TimeoutError):
            return Fault(Kind.TIMEOUT, "it was silent for longer than `model_timeout`")
        kind = Kind.UNREACHABLE if isinstance(error, aiohttp.ClientConnectorError) else Kind.SERVER
        return Fault(kind, self._upstream.redacted(str(error) or type(error).__name__))


class _Unwanted(Exception):
    """The program went away before its call was made."""


class _Unwelcome(asyncio.Protocol):
    """A connection too many."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _lacks_usage(call: Call) -> bool:
    """A stream of Chat Completions has its token counts only on request, so the gateway asks for them."""
    asked = field(call.body, "stream_options").get("include_usage") is True
    return call.api is CHAT and bool(call.body.get("stream")) and not asked


def _extend(data: bytearray, more: bytes) -> None:
    data += more
    if len(data) > MAX_STREAM_BYTES:
        raise ValueError(f"the reply is over the limit of {MAX_STREAM_BYTES >> 20} MiB")


def _lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _error(status: int, message: str) -> web.Response:
    """In a form that the clients of all four APIs read."""
    error = {"type": "gateway_error", "code": status, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)

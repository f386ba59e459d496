"""One model at one endpoint, shared by threads."""

import math
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import JsonValue

from patchjudge.llm import formats
from patchjudge.llm.budget import Budget
from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import MESSAGES_VERSION, Api, Role, resolve
from patchjudge.llm.faults import Fault, Kind, diagnose, unfinished, was_cut
from patchjudge.llm.gate import OUTAGE_SECONDS, Gate, log
from patchjudge.llm.transport import ReplyTooLong, Response, Transport
from patchjudge.llm.usage import Meter, Prices
from patchjudge.llm.wire import (
    CallFailed,
    ContextOverflow,
    Exchange,
    PromptCut,
    Refused,
    Reply,
    TimedOut,
    Tool,
    ToolsUnsupported,
    document,
)
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import ModelSettings

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
LONG_REPLY_SECONDS = 30.0
"""Proxies drop a connection that is silent for a minute or so."""

_NEXT_STEP = {
    Kind.KEY: "Check the key in {variable}.",
    Kind.QUOTA: "The quota is spent: add credit, then resume.",
    Kind.NOT_FOUND: "Check the model's name, and that the URL ends as the server expects, usually in /v1.",
    Kind.REDIRECT: "Redirects are not followed, so that the key stays here. Give the final URL.",
}
_ERRORS = {Kind.OVERFLOW: ContextOverflow, Kind.FILTERED: Refused, Kind.TIMEOUT: TimedOut}
_ABOUT_TOOLS = re.compile(r"support\w* (for )?(tool|function)|(tool|function).{0,60}(support|requires|permitted)", re.I)
_WANTS_RESPONSES = re.compile(r"v1/responses|responses.(api|endpoint)|not a chat model", re.IGNORECASE)
_ABOUT_REASONING = re.compile(r"signature|reasoning_content", re.IGNORECASE)
_SILENCE = re.compile(r"HTTP (408|504|524)")


@dataclass(slots=True)
class _Call:
    """One request, over all its tries."""

    request: Request
    dialect: Dialect
    started: float = field(default_factory=time.monotonic)
    faults: Counter[Kind] = field(default_factory=Counter)
    body: bytes = b""
    sent: dict[str, JsonValue] = field(default_factory=dict)
    asked: float = 0.0
    """When the last try was sent."""
    counted: int = 0
    """The input tokens of the last try."""
    other_complaint: str = ""
    """Why the endpoint's first API was given up."""
    billed: Usage = field(default_factory=Usage)

    def exchange(self, answer: bytes, waited: float = 0.0) -> Exchange:
        return Exchange(self.body, answer, self.sent, self.billed, waited)


class Client:
    """Calls one model, for the agent or the judge, whose settings `role` picks."""

    def __init__(
        self,
        model: str,
        url: str | None,
        settings: ModelSettings,
        *,
        role: Role = "model",
        budget: Budget | None = None,
        stop: threading.Event | None = None,
        in_flight: float = math.inf,
    ) -> None:
        self.model = model
        self.endpoint = resolve(model, url, role, getattr(settings, f"{role}_api"))
        self.meter = Meter(self.endpoint, Prices.of(settings, role))
        self.budget = budget or Budget()
        self.budget.spent = self.meter.priced(self.budget.spent)
        self._settings = settings
        self._write = partial(
            formats.write,
            vendor=self.endpoint.vendor,
            effort=getattr(settings, f"{role}_reasoning_effort"),
            extra_body=getattr(settings, f"{role}_extra_body"),
        )
        self._transport = Transport(self.endpoint, getattr(settings, f"{role}_headers"))
        self._gate = Gate(stop or threading.Event(), in_flight)
        self._accepted: Dialect | None = None
        self._refuses_streams = False

    def check(self) -> None:
        """Raise Halted if the endpoint is unreachable or refuses the key. This costs nothing."""
        api = self.endpoint.apis[0]
        headers = MESSAGES_VERSION if api == "messages" else {}
        fault = self._fetch(api, "models", headers, None, min(self._settings.model_timeout, 20))
        if not isinstance(fault, Fault):
            return
        # A key that may call a model need not be allowed to list them.
        if fault.kind is Kind.KEY and fault.message.startswith("HTTP 401") and "scope" not in fault.message:
            raise Halted(self._explain(fault))
        if fault.kind is Kind.UNREACHABLE:
            raise Halted(f"{self._explain(fault)} Check the URL, and that the server is running.")

    def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] | None = None,
        schema: dict[str, Any] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> Reply:
        """Raise CallFailed when this call cannot succeed, and Halted when no call can."""
        return self.send(Request(self.model, messages, tools, schema, temperature, max_tokens)).reply()

    def send(self, request: Request) -> Exchange:
        """The first half of `complete`, for a caller that saves the raw reply before reading it."""
        queued = time.monotonic()
        with self.budget.reserve(self._gate.check):
            dialect = self._accepted or self._first_dialect(self.endpoint.apis[0])
            call = _Call(replace(request, model=self.endpoint.model), dialect)
            while isinstance(answer := self._try(call), Fault):
                self._recover(call, answer)
        self._gate.answered(request.step)
        if time.monotonic() - call.asked > LONG_REPLY_SECONDS and "x-litellm-response-cost" not in answer.headers:
            self._stream_from_now(call)
        self._accepted = call.dialect
        exchange = call.exchange(answer.body, call.asked - queued)
        if was_cut(request.messages, counted := call.counted):
            raise PromptCut(
                f"{self.model} at {self.endpoint.shown} read only {counted:,} tokens of the prompt. "
                "Give the server a longer context, as with OLLAMA_CONTEXT_LENGTH.",
                exchange,
            )
        return exchange

    def _first_dialect(self, api: Api) -> Dialect:
        """Not every compatible server streams tool calls and costs, so it is asked to only for long replies."""
        stream = self._settings.model_stream
        return Dialect(api, stream=bool(api != "chat" or self.endpoint.vendor) if stream is None else stream)

    def _stream_from_now(self, call: _Call) -> None:
        if self._settings.model_stream is None and not self._refuses_streams:
            call.dialect = replace(call.dialect, stream=True)

    def _try(self, call: _Call) -> Response | Fault:
        try:
            route, headers, call.body, call.sent = self._write(call.request, call.dialect)
        except ValueError as error:
            return Fault(Kind.REJECTED, str(error))
        with self._gate.turn():
            call.asked = time.monotonic()
            answer = self._fetch(call.dialect.api, route, headers, call.body, self._settings.model_timeout)
        if isinstance(answer, Fault):
            return answer
        if call.dialect.api == "messages" and "choices" in document(answer.body):
            # The server answers every path with a chat completion.
            call.dialect, call.sent["api"] = self._first_dialect("chat"), "chat"
        fault = unfinished(answer)
        usage = self.meter.usage(call.dialect.api, answer.body, {k.lower(): v for k, v in answer.headers.items()})
        call.counted = usage.input_tokens
        if not fault or usage.tokens or usage.cost:
            # A try that the provider failed is paid for, but is not one of the agent's steps.
            usage = usage.replace(calls=0) if fault else usage
            self.budget.add(usage)
            call.billed += usage
        return fault or answer

    def _fetch(
        self, api: Api, route: str, headers: dict[str, str], body: bytes | None, timeout: float
    ) -> Response | Fault:
        try:
            response = self._transport.request(api, route, headers, body, timeout, self._gate.check_stop)
        except TimeoutError:
            return Fault(Kind.TIMEOUT, f"no reply within {timeout:g} s")
        except ConnectionError as error:
            return Fault(Kind.UNREACHABLE, str(error))
        except ReplyTooLong as error:
            return Fault(Kind.TOO_LONG, str(error))
        return diagnose(response) or response

    def _recover(self, call: _Call, fault: Fault) -> None:
        """Return when the call is worth another try."""
        why = self._explain(fault)
        if dialect := self._other_api(call, fault) or self._other_options(call, fault):
            log.info("%s Trying in another form.", why)
            self._refuses_streams |= dialect.api == call.dialect.api and dialect.stream < call.dialect.stream
            if dialect.api != call.dialect.api:
                call.other_complaint = f" Through the {call.dialect.api} API: {fault.message}"
                call.faults.clear()
            call.dialect = dialect
            return
        why += call.other_complaint
        if fault.kind in _NEXT_STEP:
            raise self._gate.halt(why)
        if _is_about_tools(call, fault):
            raise ToolsUnsupported(why, call.exchange(fault.body))
        dropped = fault.kind is Kind.UNREACHABLE and time.monotonic() - call.asked > LONG_REPLY_SECONDS
        if dropped or _SILENCE.match(fault.message):
            self._stream_from_now(call)
        call.faults[fault.kind] += 1
        pause = fault.retry_after or _pause(call.faults[fault.kind])
        if fault.kind is Kind.RATE_LIMIT:
            if time.monotonic() + pause > max(call.started, self._gate.last_answer) + self._settings.model_patience:
                raise self._gate.halt(f"{why} The rate limit outlasts model_patience; resume later.", OUTAGE_SECONDS)
            self._gate.throttle(pause, why)
        elif call.faults.total() - call.faults[Kind.RATE_LIMIT] <= self._retries(fault.kind):
            pause = min(pause, LONGEST_PAUSE)
            log.warning("%s Trying again in %.1f s.", why, pause)
            self._gate.sleep(pause)
        else:
            if fault.kind in (Kind.SERVER, Kind.UNREACHABLE, Kind.TIMEOUT):
                self._gate.failed(call.started, why)
            elif fault.kind is Kind.REJECTED:
                self._gate.rejected(call.request.step, why)
            raise _ERRORS.get(fault.kind, CallFailed)(why, call.exchange(fault.body))

    def _other_api(self, call: _Call, fault: Fault) -> Dialect | None:
        """The endpoint's second API, if the complaint shows that its first is the wrong one."""
        first, *others = self.endpoint.apis
        if call.dialect.api != first or not others:
            return None
        if others[0] == "responses" and _WANTS_RESPONSES.search(fault.message):
            return self._first_dialect("responses")
        if self._accepted or call.dialect.avoiding(fault.message, call.sent):
            return None
        is_wrong = fault.kind is Kind.NOT_FOUND and "model" not in fault.message.lower()
        if first == "messages":
            # That was only a guess from the model's name, and servers refuse an unknown route in many ways.
            keeps_failing = fault.kind is Kind.SERVER and call.faults[Kind.SERVER] >= self._settings.model_retries
            is_wrong = keeps_failing or fault.kind in (Kind.NOT_FOUND, Kind.REJECTED, Kind.KEY, Kind.REDIRECT)
        return self._first_dialect(others[0]) if is_wrong else None

    def _other_options(self, call: _Call, fault: Fault) -> Dialect | None:
        if fault.kind not in (Kind.REJECTED, Kind.SERVER):
            return None
        if _is_about_tools(call, fault):
            return replace(call.dialect, stream=False) if call.dialect.stream and "stream" in fault.message else None
        # Some servers refuse structured output without saying so. Until one call succeeds, that is worth a guess.
        guess = fault.kind is Kind.REJECTED and not self._accepted
        return call.dialect.avoiding(fault.message, call.sent) or (call.dialect.plainer(call.sent) if guess else None)

    def _retries(self, kind: Kind) -> int:
        if kind is Kind.TIMEOUT:
            # Each is long, and may have been billed.
            return min(1, self._settings.model_retries)
        return self._settings.model_retries if kind in (Kind.SERVER, Kind.UNREACHABLE) else 0

    def _explain(self, fault: Fault) -> str:
        step = _NEXT_STEP.get(fault.kind, "").format(variable=self.endpoint.variable)
        if fault.kind is Kind.KEY and not self.endpoint.authorization:
            step = f"No key was sent. Put this endpoint's key in {self.endpoint.variable}."
        return f"{self.model} at {self.endpoint.shown}: {fault.message.rstrip('.')}. {step}".rstrip()


def _is_about_tools(call: _Call, fault: Fault) -> bool:
    """Whether the complaint is that the server has no tools."""
    if fault.kind not in (Kind.REJECTED, Kind.SERVER) or not call.request.tools:
        return False
    other_cause = _WANTS_RESPONSES.search(fault.message) or _ABOUT_REASONING.search(fault.message)
    return bool(_ABOUT_TOOLS.search(fault.message)) and not other_cause


def _pause(tries: int) -> float:
    """Doubling, and spread so that calls that failed together do not return together."""
    return min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(tries - 1, 10)) * random.uniform(0.75, 1.25)

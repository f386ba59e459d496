"""One model at one endpoint, shared by threads."""

import math
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from patchjudge.llm.budget import Budget
from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import Role, resolve
from patchjudge.llm.faults import Fault, Kind, diagnose
from patchjudge.llm.gate import OUTAGE_SECONDS, Gate, log
from patchjudge.llm.transport import ReplyTooLong, Response, Transport
from patchjudge.llm.usage import Meter, Prices
from patchjudge.llm.wire import (
    CallFailed,
    ContextOverflow,
    Exchange,
    Refused,
    Reply,
    TimedOut,
    Tool,
    ToolsUnsupported,
)
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import ModelSettings

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0

_NEXT_STEP = {
    Kind.KEY: "Check the key in {variable}.",
    Kind.QUOTA: "The quota is spent: add credit, then resume.",
    Kind.NOT_FOUND: "Check the model's name, and that the URL ends as the server expects, usually in /v1.",
    Kind.REDIRECT: "Redirects are not followed, so that the key stays here. Give the final URL.",
}
_ERRORS = {Kind.OVERFLOW: ContextOverflow, Kind.FILTERED: Refused, Kind.TIMEOUT: TimedOut}
_ABOUT_TOOLS = re.compile(r"support\w* (for )?(tool|function)|(tool|function).{0,60}(support|requires|permitted)", re.I)


@dataclass(slots=True)
class _Call:
    request: Request
    dialect: Dialect
    started: float = field(default_factory=time.monotonic)
    faults: Counter[Kind] = field(default_factory=Counter)

    def refused(self, fault: Fault) -> Exchange:
        return Exchange(self.dialect.body(self.request), fault.body, self.dialect.options(self.request), Usage())


class Client:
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
        self.endpoint = resolve(model, url, role)
        self.budget = budget or Budget()
        self._settings = settings
        self.meter = Meter(self.endpoint, Prices.of(settings, role))
        self.budget.spent = self.meter.priced(self.budget.spent)
        self._transport = Transport(self.endpoint)
        self._gate = Gate(stop or threading.Event(), in_flight)
        self._accepted: Dialect | None = None

    def check(self) -> None:
        """Raise Halted if the endpoint is unreachable or refuses the key. This costs nothing."""
        fault = self._try("models", None, min(self._settings.model_timeout, 20))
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
        return self.send(Request(self.endpoint.model, messages, tools, schema, temperature, max_tokens)).reply()

    def send(self, request: Request) -> Exchange:
        """The first half of `complete`, for a caller that saves the raw reply before reading it."""
        queued = time.monotonic()
        with self.budget.reserve(self._gate.check):
            call = _Call(request, self._accepted or Dialect())
            while True:
                body = call.dialect.body(request)
                with self._gate.turn():
                    asked = time.monotonic()
                    answer = self._try("chat/completions", body, self._settings.model_timeout)
                if isinstance(answer, Response):
                    break
                self._recover(call, answer)
            usage = self.meter.usage("chat", answer.body, answer.headers)  # type: ignore[arg-type]
            self.budget.add(usage)
        self._gate.answered()
        self._accepted = call.dialect
        return Exchange(body, answer.body, call.dialect.options(request), usage, asked - queued)

    def _try(self, route: str, body: bytes | None, timeout: float) -> Response | Fault:
        try:
            response = self._transport.request(route, body, timeout, self._gate.check_stop)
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
        if fault.kind in _NEXT_STEP:
            raise self._gate.halt(why)
        if fault.kind in (Kind.REJECTED, Kind.SERVER):
            if call.request.tools and _ABOUT_TOOLS.search(fault.message):
                raise ToolsUnsupported(why, call.refused(fault))
            if dialect := self._adapt(call, fault):
                log.info("%s Trying other options.", why)
                call.dialect = dialect
                return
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
            raise _ERRORS.get(fault.kind, CallFailed)(why, call.refused(fault))

    def _adapt(self, call: _Call, fault: Fault) -> Dialect | None:
        # Some servers refuse structured output without saying so. Until one call succeeds, that is worth a guess.
        guess = fault.kind is Kind.REJECTED and not self._accepted
        named = call.dialect.avoiding(fault.message, call.request)
        return named or (call.dialect.plainer(call.request) if guess else None)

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


def _pause(tries: int) -> float:
    """Doubling, and spread so that calls that failed together do not return together."""
    return min(LONGEST_PAUSE, FIRST_PAUSE * 2.0 ** min(tries - 1, 10)) * random.uniform(0.75, 1.25)

"""Whose fault it is when calls fail. The program sees a provider's errors and may try again, but is never blamed."""

import time
from collections.abc import Mapping
from dataclasses import replace
from email.message import Message as Headers

from patchjudge.agents.gateway.upstream import Upstream
from patchjudge.agents.session import LimitReached, Session
from patchjudge.llm.faults import Fault, Kind, diagnose, unfinished
from patchjudge.llm.transport import Response
from patchjudge.llm.usage import events
from patchjudge.records.errors import Halted, ModelError, PatchJudgeError
from patchjudge.records.settings import Settings
from patchjudge.records.text import one_line

_PASSING = (Kind.RATE_LIMIT, Kind.SERVER, Kind.UNREACHABLE, Kind.TIMEOUT)
_MOST_REJECTIONS = 20
"""In a row. A call that the server rejects is no step, so no other limit stops a program that repeats one."""
_MOST_REFUSALS = 10
_LONGEST_REFUSAL = 400


class GatewayError(PatchJudgeError):
    """The gateway itself failed, which is not the program's fault."""

    kind = "gateway_failed"


def as_ending(error: Exception) -> Exception:
    """What ends the attempt after this error in one of the gateway's threads."""
    if isinstance(error, PatchJudgeError | LimitReached):
        return error
    return GatewayError(f"The gateway failed: {type(error).__name__}: {error}")


def fault_of(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> Fault | None:
    """None for an answer."""
    given = Headers()
    for name, value in (headers or {}).items():
        given[name] = value
    return diagnose(Response(status, given, body))


def fault_in(body: bytes) -> Fault | None:
    """The provider's failure inside a reply with status 200."""
    if next(events(body), None) is None:
        return Fault(Kind.SERVER, "the reply is not JSON")
    fault = unfinished(Response(200, Headers(), body))
    # The server was reached, so its URL is right.
    return replace(fault, kind=Kind.SERVER) if fault and fault.kind is Kind.UNREACHABLE else fault


class Faults:
    """Follows the failures of one attempt's calls, and the gateway's own refusals."""

    def __init__(self, session: Session, upstream: Upstream, settings: Settings) -> None:
        self._session, self._upstream, self._patience = session, upstream, settings.model_patience
        self._latest: Fault | None = None
        """Why the latest call failed, if it did."""
        self._failing_since: float | None = None
        self._waiting_since: float | None = None
        self._rejections = 0
        self._refusals: list[str] = []

    def refused(self, why: str) -> None:
        note = one_line(self._session.secrets.hide(why))[:_LONGEST_REFUSAL]
        if note not in self._refusals and len(self._refusals) < _MOST_REFUSALS:
            self._refusals.append(note)
            self._session.notes.append(note)

    def trying(self) -> None:
        """A call is about to be made. If the provider made the program wait for it, that was not the agent's time."""
        since, self._waiting_since = self._waiting_since, None
        if since is not None:
            self._session.waited(time.monotonic() - since)

    def answered(self) -> None:
        self._latest = self._failing_since = self._waiting_since = None
        self._rejections = 0
        self._upstream.last_answer = time.monotonic()

    def failed(self, fault: Fault) -> None:
        """Raise what ends the attempt, if there is no use in going on."""
        self._latest, now = fault, time.monotonic()
        if fault.kind is Kind.KEY:
            raise Halted(f"{self._said(fault)} Check the key in {self._upstream.endpoint.variable}.")
        if fault.kind is Kind.QUOTA:
            raise Halted(f"{self._said(fault)} Add credit to the account, or raise its limit.")
        if fault.kind is Kind.REDIRECT:
            raise Halted(f"{self._said(fault)} A key does not follow redirects, so give the final URL.")
        if fault.kind not in _PASSING:
            self._rejections += 1
            if self._rejections >= _MOST_REJECTIONS:
                self.blame(program_failed=True)
        else:
            self._waiting_since = now
            self._failing_since = self._failing_since or now
            if now - max(self._failing_since, self._upstream.last_answer) > self._patience:
                raise Halted(f"{self._said(fault)} Calls have failed for longer than `model_patience`; try later.")

    def blame(self, *, program_failed: bool) -> None:
        """Once the program has ended, raise what cut it short, if that was not its own doing."""
        if fault := self._latest:
            if fault.kind in (Kind.OVERFLOW, Kind.FILTERED):
                raise LimitReached("context_limit" if fault.kind is Kind.OVERFLOW else "refused")
            if not self._upstream.last_answer and fault.kind in (Kind.NOT_FOUND, Kind.REJECTED, Kind.UNREACHABLE):
                raise Halted(f"{self._said(fault)} Check the URL, the model, and that it speaks the program's API.")
            if program_failed or fault.kind in _PASSING:
                raise ModelError(f"The program's last call failed. {self._said(fault)}")
        was_shut_out = self._refusals and not self._session.usage.calls
        if was_shut_out and (program_failed or not self._session.run("git status --porcelain").output):
            raise Halted(f"The program ended with no answer from its model. {self._refusals[-1]}")

    def _said(self, fault: Fault) -> str:
        return f"The call to {self._upstream.endpoint.shown} failed: {fault.message.rstrip('.')}."

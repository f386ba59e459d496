"""The record of one attempt's calls: its conversation, what it has spent, and whose fault it is if it fails.

The server's thread must not wait for a disk or a coordinator, so all writing is done, in order, on one other thread.
"""

import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from patchjudge import llm
from patchjudge.agents.gateway.apis import Turn
from patchjudge.agents.gateway.faults import Faults, as_ending, fault_in
from patchjudge.agents.gateway.policy import Call
from patchjudge.agents.gateway.replay import Replay
from patchjudge.agents.gateway.upstream import Upstream
from patchjudge.agents.session import REMARK, LimitReached, Session, shorten
from patchjudge.llm.faults import Fault, Kind, was_cut
from patchjudge.llm.usage import events
from patchjudge.records.base import Blob
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Recording, ToolCall, Usage
from patchjudge.records.settings import Settings
from patchjudge.records.text import one_line
from patchjudge.util.limits import Limit, Limits, Spent

T = TypeVar("T")

_LEAST_WINDOW = 2048
"""No server has a smaller one by default."""
_LONGEST_MESSAGE = 2**20
_MOST_NEW_MESSAGES = 500
"""Of one request, the last so many are recorded."""


class Question(NamedTuple):
    """A request that has been read. If an earlier try paid for its reply, `saved` has the content type and bytes."""

    key: str
    turns: Sequence[Turn]
    saved: tuple[str, bytes] | None = None


@dataclass
class Answer:
    """A reply with status 200, as much of it as has come."""

    headers: Mapping[str, str]
    received: bytearray
    sent: bytearray
    """The same without any event that only the gateway asked for."""
    is_stream: bool
    fault: Fault | None = None
    """Why it broke off."""


class Ledger:
    """Records calls as steps of the session, and ends the session when no more may be made."""

    def __init__(self, session: Session, upstream: Upstream, settings: Settings) -> None:
        self.faults = Faults(session, upstream, settings)
        self.replay = Replay(session.messages, session.secrets.hide)
        limits = (settings.max_cost, settings.max_tokens, settings.run_max_cost, settings.run_max_tokens)
        self.may_wait = any(limits)
        """Whether `admit` may wait for the calls in flight, to learn what they cost."""
        self._session, self._upstream, self._settings = session, upstream, settings
        paid = upstream.meter.priced(session.usage)
        self._budget = llm.Budget(settings.max_cost, settings.max_tokens, paid)
        self._writer = ThreadPoolExecutor(1, "gateway-ledger")
        self._steps = 0
        """The calls of this try, replayed ones too. Those that it cannot replay are not held against it."""
        self._counting = threading.Lock()
        self._seen: Counter[tuple[str, str, bytes]] = Counter()
        self._unanswered: dict[str, None] = {}
        """The ids of the tool calls that have no result yet, in order."""
        self._mismatch: str | None = None
        self._uncounted = 0
        session.start_again()

    def ask(self, call: Call) -> Future[Question]:
        """Record what is new in a request, unless its reply is saved."""
        return self._write(self._ask, call)

    def admit(self, check: Callable[[], None]) -> ExitStack:
        """Room for one call within the limits, until the result is closed. Raises what ends the attempt, or `check`."""
        with ExitStack() as room:
            try:
                room.enter_context(self._budget.reserve(check))
            except Halted:
                check()
                if limit := Limits.of_attempt(self._settings).reached(Spent(self._budget.spent.replace(calls=0))):
                    raise LimitReached.of(limit) from None
                raise
            room.enter_context(self._upstream.budget.reserve(check))
            check()
            if self._count_steps(1) > self._settings.max_steps:
                raise LimitReached.of(Limit.STEPS)
            self._upstream.limits.take_step()
            self.faults.trying()
            return room.pop_all()

    def failed(self, fault: Fault, room: ExitStack) -> None:
        """The server did not take the call, so it is no step."""
        self._count_steps(-1)
        self._upstream.limits.add(steps=-1)
        room.close()
        self._write(self._failed, fault)

    def answered(self, call: Call, question: Future[Question], answer: Answer, room: ExitStack) -> None:
        def record() -> None:
            with room:
                self._answered(call, question, answer)

        self._write(record)

    def close(self) -> None:
        """Wait until all is written, and note what the conversation does not show."""
        self._writer.shutdown()
        if self._uncounted:
            self._session.notes.append(
                f"The usage lacks the tokens of {self._uncounted} of the calls, which ended before they were counted."
            )
        if not self.replay.caught_up and self._mismatch:
            self._session.notes.append(self._mismatch)

    def _count_steps(self, more: int) -> int:
        with self._counting:
            self._steps += more
            return self._steps

    def _write(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        def guarded() -> T:
            try:
                return work(*arguments)
            except Exception as error:
                self._session.end(as_ending(error))
                raise

        return self._writer.submit(guarded)

    def _failed(self, fault: Fault) -> None:
        self._uncounted += fault.kind is Kind.TIMEOUT
        self.faults.failed(fault)

    def _ask(self, call: Call) -> Question:
        assert call.api
        turns = list(call.api.turns(call.body))
        key, new = self.replay.key(call, turns), list(self._new(turns))[-_MOST_NEW_MESSAGES:]
        if saved := self.replay.take(key, turns):
            reply, body = saved
            assert reply.recording
            for turn in new:
                self._message(turn)
            self._unanswered |= dict.fromkeys(made.id for made in reply.tool_calls)
            self._count_steps(1)
            self._mismatch = None
            self._session.count_replayed(reply)
            return Question(key, turns, (reply.recording.content_type, body))
        if not (self.replay.caught_up or self._mismatch):
            self._mismatch = one_line(
                f"The saved replies stopped matching at call {self._session.replayed + 1}: "
                f"{self.replay.difference(key, turns, new)}. The {self.replay.unused} that were left were not used."
            )
            self._record(Message(role="system", content=f"{REMARK}{self._mismatch}]"))
        for message in map(self._message, new):
            if not self.replay.is_recorded(message):
                self._record(message)
        return Question(key, turns)

    def _new(self, turns: Sequence[Turn]) -> Iterator[Turn]:
        """Those that no request had before. A program may hold several conversations, and rewrite any of them."""
        here: Counter[tuple[str, str, bytes]] = Counter()
        for turn in turns:
            if turn.role != "assistant":
                identity = (turn.role, turn.answers, self.replay.comparable(turn.text).digest)
                here[identity] += 1
                if here[identity] > self._seen[identity]:
                    self._seen[identity] += 1
                    yield turn

    def _message(self, turn: Turn) -> Message:
        """A result that names no known call, as Gemini's need not, belongs to the oldest call without one."""
        answers = None
        if turn.role == "tool":
            known = turn.answers in self._unanswered
            answers = turn.answers if known else next(iter(self._unanswered), turn.answers)
            self._unanswered.pop(answers, None)
            answers = self._session.secrets.hide(answers)
        return Message(role=turn.role, content=shorten(turn.text, _LONGEST_MESSAGE), tool_call_id=answers or None)

    def _answered(self, call: Call, question: Future[Question], answer: Answer) -> None:
        assert call.api
        received = bytes(answer.received)
        usage = self._upstream.meter_of(call.model).usage(call.api.name, received, answer.headers)
        said = list(events(received))
        body = call.api.joined(said) if answer.is_stream else next(iter(said), {})
        reply = call.api.reply(body)
        fault = answer.fault or fault_in(received)
        if fault and not usage.tokens:
            self._uncounted += 1
            usage = Usage(calls=1, cost=usage.cost or 0.0)
        self._budget.add(usage)
        self._upstream.budget.add(usage)
        number = len(self._session.messages)
        calls = tuple(
            ToolCall(id=id or f"call_{number}_{index}", name=name, arguments=arguments)
            for index, (id, name, arguments) in enumerate(reply.calls)
        )
        message = Message(role="assistant", content=reply.text, tool_calls=calls, usage=usage)
        if fault:
            self._record(message.replace(content=f"{reply.text}\n[{fault.message}]".lstrip()))
            self.faults.failed(fault)
            return
        if _was_cut(question, usage):
            self._record(message)
            raise Halted(
                f"The model's server read only {usage.input_tokens:,} tokens of a longer prompt, and dropped the rest. "
                "Give the model a larger context window there, as with OLLAMA_CONTEXT_LENGTH, and resume."
            )
        self._unanswered |= dict.fromkeys(made.id for made in calls)
        self._record(message.replace(recording=self._recording(question, reply, answer)))
        self.faults.answered()
        if not usage.tokens and (self._settings.max_tokens or self._settings.run_max_tokens):
            raise Halted("A limit on tokens is set, but the model's server does not count them. Drop the limit.")

    def _recording(self, question: Future[Question], reply: Turn, answer: Answer) -> Recording | None:
        """None if the reply holds a secret. A stream may cut one into pieces, where it could not be hidden."""
        texts = [reply.text, *(arguments for _, _, arguments in reply.calls), answer.sent.decode(errors="replace")]
        if question.exception() or any(self._session.secrets.hide(text) != text for text in texts):
            return None
        key, turns, _ = question.result()
        return Recording(
            request=key,
            names=self.replay.names_used(turns, reply),
            content_type=answer.headers.get("content-type", "application/json"),
            body=Blob.of(zlib.compress(answer.sent, 1)),
        )

    def _record(self, message: Message) -> None:
        self._session.record(message)
        self._upstream.limits.add(seconds=self._session.messages[-1].seconds)


def _was_cut(question: Future[Question], usage: Usage) -> bool:
    if question.exception() or usage.input_tokens < _LEAST_WINDOW:
        return False
    prompt = "".join(turn.text for turn in question.result().turns)
    return was_cut([Message(role="user", content=prompt)], usage.input_tokens)

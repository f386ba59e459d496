"""The `Agent` protocol, and the `Session` through which an agent works on one attempt."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from patchjudge.agents.checkpoints.checkpointer import Checkpointer
from patchjudge.agents.checkpoints.processes import AgentShell
from patchjudge.records.base import Log, now
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message
from patchjudge.records.shell import Completed
from patchjudge.sandbox.protocol import Port
from patchjudge.util.limits import Limit, Spent
from patchjudge.util.redact import Secrets

REMARK = "[patchjudge: "
"""Begins a system message that is PatchJudge's own, and that no model saw."""

_POLL = 0.1
_EXIT_REASONS = {
    Limit.STEPS: "step_limit",
    Limit.TOKENS: "token_limit",
    Limit.COST: "cost_limit",
    Limit.SECONDS: "time_limit",
}


class Agent(Protocol):
    """Anything that can work on a task. Subclass it to inherit `check`.

    One object serves every attempt of a run, from several threads.
    """

    name: str

    def run(self, session: "Session") -> str | None:
        """Change the files in the repository. The result is the exit reason, and None means `finished`."""

    def check(self) -> None:
        """Raise if no attempt could work. This is called once, before any spending."""
        return


class LimitReached(Exception):
    """Ends an attempt in the ordinary way, not as a failure. Its message is the exit reason."""

    @classmethod
    def of(cls, limit: Limit) -> "LimitReached":
        return cls(_EXIT_REASONS[limit])


class Problem(NamedTuple):
    """The part of a task that an agent may see."""

    instance_id: str
    issue: str


class Conversation:
    """The messages to and from a model, each saved as it comes, with their cost and their time."""

    def __init__(
        self, conversation: Log[Message], secrets: Secrets, *, max_seconds: float, stop: threading.Event
    ) -> None:
        self.messages = [message for message in conversation if not message.replayed]
        """The conversation, with the messages of earlier tries."""
        spent = Spent.on(self.messages)
        self.usage, self._seconds = spent.usage, spent.seconds
        self._conversation, self._secrets = conversation, secrets
        self._max_seconds, self._stop = max_seconds, stop
        self._since = time.monotonic()

    @property
    def seconds(self) -> float:
        """How long the agent has worked, over all tries."""
        return self._seconds + time.monotonic() - self._since

    def check(self) -> None:
        """Raise if the agent must not go on."""
        self._check_stop()
        if self.seconds >= self._max_seconds:
            raise LimitReached("time_limit")

    def excerpt(self, done: Completed, characters: int) -> str:
        """The start and the end of a command's output. Secrets go first, so that no cut leaves half of one."""
        text = self._secrets.hide(done.output.decode(errors="replace"))
        return shorten(text, characters, done.omitted)

    def record(self, message: Message, *, waited: float = 0.0) -> None:
        """Save a message. The time since the last one is the agent's, except what it `waited` for others."""
        message = message.replace(seconds=max(time.monotonic() - self._since - waited, 0.0), time=now())
        hide = self._secrets.hide
        calls = tuple(call.replace(arguments=hide(call.arguments)) for call in message.tool_calls)
        native = message.native and hide(message.native)
        self._conversation.append(message.replace(content=hide(message.content), tool_calls=calls, native=native))
        self.messages.append(message)
        self.usage = self.usage + message.usage if message.usage else self.usage
        self._seconds += message.seconds
        self._since = time.monotonic()

    def replay(self, reply: Message) -> None:
        """Note that a reply of an earlier try is acted on again."""
        self._conversation.append(reply.replace(replayed=True, usage=None, native=None, seconds=0.0))

    def finish_step(self, command: str, output: Message) -> None:
        """Save the command's output. A later try goes on from here."""
        self.record(output)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise Halted("The run was stopped.")


class Session(Conversation):
    """All that an agent is given: the issue, the conversation so far, and a `Shell` in the repository."""

    def __init__(
        self,
        problem: Problem,
        shell: AgentShell,
        checkpointer: Checkpointer,
        conversation: Log[Message],
        *,
        max_seconds: float,
        stop: threading.Event,
    ) -> None:
        super().__init__(conversation, shell.secrets, max_seconds=max_seconds, stop=stop)
        self.instance_id, self.issue = problem
        self.workdir, self.scratch = shell.sandbox.workdir, shell.sandbox.scratch
        self.secrets = shell.secrets
        self.notes: list[str] = []
        """Sentences to save with the attempt."""
        self.replayed = self.usage.calls
        """How many replies of earlier tries this one uses."""
        self._shell, self._checkpointer = shell, checkpointer
        self._running = False
        self._ending: Exception | None = None

    @property
    def is_stopped(self) -> bool:
        """Whether the whole run has been told to stop."""
        return self._stop.is_set()

    def check(self) -> None:
        self.check_ended()
        super().check()

    def end(self, why: Exception) -> None:
        """From any thread: end the command under way. From now on, `check` raises the first reason that was given."""
        self._ending = self._ending or why

    def check_ended(self) -> None:
        if self._ending:
            raise self._ending

    def start_again(self) -> None:
        """For an agent that goes through the steps of earlier tries again: their time does not count twice."""
        self._seconds, self.replayed = 0.0, 0

    def count_replayed(self, reply: Message) -> None:
        """After `start_again`, a reply of an earlier try counts for the time that the model took over it then."""
        self._seconds += reply.seconds
        self.replayed += 1

    def waited(self, seconds: float) -> None:
        """Take a wait that has just ended off the agent's clock."""
        self._since = min(self._since + seconds, time.monotonic())

    def listen(self) -> AbstractContextManager[Port]:
        """Open a port on the sandbox's loopback, for this process to serve."""
        return self._shell.sandbox.listen()

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        self.check()
        self._running = True
        try:
            # With no time-out of its own, the command follows the agent's clock, which waits may yet put back.
            timeout = timeout if timeout == math.inf else min(timeout, self._max_seconds - self.seconds)
            done = self._shell.run(command, timeout=timeout, env=env, max_output=max_output)
        finally:
            self._running = False
        if done.timed_out:
            self._check_stop()
        return done

    def read(self, path: str) -> bytes | None:
        return self._shell.sandbox.read(path)

    def write(self, path: str, data: bytes) -> None:
        self._shell.sandbox.write(path, data)

    def finish_step(self, command: str, output: Message) -> None:
        """Save the sandbox, then the command's output. A later try goes on from here."""
        started = time.monotonic()
        self._checkpointer.save_step(len(self.messages), command)
        self.record(output, waited=time.monotonic() - started)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Within this, the command under way ends when the run stops, the time is up, or `end` is called."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_POLL):
                if self._running and (self.is_stopped or self._ending or self.seconds >= self._max_seconds):
                    self._shell.sandbox.interrupt()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


def shorten(text: str, characters: int, omitted: int = 0) -> str:
    """The text with its middle cut out if it is too long. `omitted` counts what an earlier cut removed."""
    if len(text) <= characters:
        return text
    half = characters // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half + omitted:,} characters left out ...]\n{text[-half:]}"

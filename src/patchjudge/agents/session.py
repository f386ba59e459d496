"""The `Agent` protocol, and the `Session` through which an agent works on one attempt."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from patchjudge.agents.checkpoints.checkpointer import Checkpointer
from patchjudge.agents.checkpoints.processes import AgentShell
from patchjudge.records.base import Log, now
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message
from patchjudge.records.shell import Completed
from patchjudge.util.limits import Spent
from patchjudge.util.redact import Secrets

_POLL = 0.1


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
        self._conversation.append(message.replace(content=hide(message.content), tool_calls=calls))
        self.messages.append(message)
        self.usage = self.usage + message.usage if message.usage else self.usage
        self._seconds += message.seconds
        self._since = time.monotonic()

    def replay(self, reply: Message) -> None:
        """Note that a reply of an earlier try is acted on again."""
        self._conversation.append(reply.replace(replayed=True, usage=None, seconds=0.0))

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
        self._shell, self._checkpointer = shell, checkpointer
        self._running = False

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        self.check()
        self._running = True
        try:
            timeout = min(timeout, self._max_seconds - self.seconds)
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
        """Within this, stopping the run also ends the command under way."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_POLL):
                if self._stop.is_set() and self._running:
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

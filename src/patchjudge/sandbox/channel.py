"""The sandbox of every kind: one bash, kept open, behind whatever program isolates it."""

import atexit
import math
import posixpath
import re
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchjudge.records.base import as_bytes
from patchjudge.records.errors import LimitExceeded, SandboxError
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Completed
from patchjudge.sandbox.group import SandboxGroup
from patchjudge.sandbox.limits import Watch, over_memory, over_processes
from patchjudge.sandbox.link import Link
from patchjudge.sandbox.protocol import Sandbox
from patchjudge.sandbox.reply import Reply
from patchjudge.util.redact import Secrets

_MAX_FILE = 2**30
_MAX_ARGUMENT = 100_000
_ABSENT, _KILLED = 44, 137
_TICK, _SILENCE, _GRACE, _TRANSFER = 0.1, 1.0, 30.0, 600.0
_PATROL, _KILLING = 0.25, 20.0
_LAST_WORDS = re.compile(r"limit reached: (\d)$")
_REFUSED_MEMORY = re.compile(rb"MemoryError|Cannot allocate memory|bad_alloc|out of memory|File too large|size limit")
_BOOT = 'IFS= read -r -d "" server && eval "$server"'


class Channel(Sandbox):
    """`argv` ends in the name of a bash, whose arguments are added here, and `env` is the environment of `argv`.

    `setup` is a script for that bash: what it exports, and the limits that it sets, hold for every command.
    `ended` is called once the channel is closed, and told whether `argv` ended well. It inherits the open `files`.

    With a `watch`, the sandbox is held to its limits: past one, its processes are killed and it stays usable.
    `in_control_group` says that the kernel enforces some of them, and has to be asked whether it did.
    """

    def __init__(
        self,
        argv: Sequence[str],
        settings: Settings,
        group: SandboxGroup,
        *,
        workdir: str,
        scratch: str,
        writable: Sequence[str],
        setup: str = "",
        env: Mapping[str, str] | None = None,
        ended: Callable[[bool], object] = lambda well: None,
        files: Sequence[int] = (),
        watch: Watch | None = None,
        in_control_group: bool = False,
    ) -> None:
        self._workdir, self._scratch, self._ended = workdir, scratch, ended
        self.writable = tuple(writable)
        self._cap = int(settings.max_output_mb * 2**20)
        self._turn = threading.RLock()
        self._interrupted = self._closed = False
        self._settings, self._secrets = settings, Secrets.of(settings)
        self._watch, self._in_control_group = watch, in_control_group
        self._measuring, self._over = threading.RLock(), threading.Event()
        self._overrun: str | None = None
        """A limit that the sandbox is over, until its processes have been killed for it."""
        self._ended_by_limit = False
        self._link = Link([*argv, "-c", _BOOT, "patchjudge-channel"], env, files)
        self._group = group
        group.add(self)
        atexit.register(self.close)
        limits = Path(__file__).with_name("limits.bash").read_text() if watch else ""
        places = f"workdir={shlex.quote(workdir)} scratch={shlex.quote(scratch)}"
        greeting = f'{places}\nmkdir -p -- "$scratch" || exit\n{limits}\n{setup}\n'
        with self._exchange(0) as reply:
            self._link.send(Path(__file__).with_suffix(".bash").read_bytes() + b"\0")
            self._link.send(as_bytes(f"{greeting}printf {reply.mark}{reply.mark}000\0"))
            self._await(reply)
        if watch:
            threading.Thread(target=self._keep_watch, args=[watch], name="sandbox-limits", daemon=True).start()

    @property
    def workdir(self) -> str:
        return self._workdir

    @property
    def scratch(self) -> str:
        return self._scratch

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        if "\0" in command:
            return Completed(126, b"bash: a command cannot hold a NUL character\n")
        if len(as_bytes(command)) > _MAX_ARGUMENT:
            script = f"{self.scratch}/command-{secrets.token_hex(8)}"
            self.write(script, as_bytes(f"rm -- {shlex.quote(script)}; {command}"))
            command = f"source {shlex.quote(script)}"
        cap = self._cap if max_output is None else max_output
        with self._turn:
            self._interrupted = False
            self._enforce_limits()
            done = self._start(command, timeout, env, cap)
            exceeded = self._enforce_limits() or done.exceeded
        if done.omitted:
            done = replace(done, output=self._secrets.hide_at_cut(done.output, cap // 2))
        if exceeded:
            self.exceeded = exceeded
            return replace(done, exit_code=_KILLED, output=_noted(done.output, exceeded), exceeded=exceeded)
        if self._watch and done.exit_code and _REFUSED_MEMORY.search(done.output[-4000:]):
            # The kernel refuses one request for too much, and nothing is left to measure.
            note = f"No process or file may be larger than {self._settings.memory_mb} MiB (`memory_mb`)."
            return replace(done, output=_noted(done.output, note))
        return done

    def _start(self, command: str, timeout: float, env: Mapping[str, str] | None, cap: int) -> Completed:
        most_output = max(self._settings.memory_mb << 20, cap)
        with self._exchange(cap) as reply:
            self._request("start", reply.mark, str(math.ceil(min(timeout, 1e7))), exports(env or {}), command)
            try:
                halted = self._follow(reply, time.monotonic() + timeout, most_output)
            except KeyboardInterrupt:
                # The sandbox stays usable, so that the work in it can be captured.
                self._link.send(b"halt; settle\0")
                reply.status = 130
                raise
            self._request("settle")
        if reply.size > most_output:
            flood = _sentence(over_memory(self._settings, "the output of one command"))
            return replace(reply.completed(timed_out=False), exceeded=flood)
        return reply.completed(timed_out=halted)

    def query(self, script: str, *, max_output: int | None = None) -> Completed:
        # Bash reads a request byte by byte, so a long one is quicker as a file.
        if len(script) > _MAX_ARGUMENT:
            return self.run(script, timeout=_TRANSFER, max_output=max_output)
        self._enforce_limits()
        with self._exchange(self._cap if max_output is None else max_output) as reply:
            self._request("query", reply.mark, script)
            self._await(reply)
        return reply.completed(timed_out=False)

    def read(self, path: str) -> bytes | None:
        file = shlex.quote(posixpath.join(self.workdir, path))
        done = self.run(f"[ -f {file} ] || exit {_ABSENT}; exec head -c {_MAX_FILE + 1} {file}", max_output=_MAX_FILE)
        if done.exit_code == _ABSENT:
            return None
        if done.omitted or not done.ok:
            cause = "it is larger than 1 GiB" if done.omitted else done.tail()
            raise SandboxError(f"cannot read {path} in the sandbox: {cause}")
        return done.output

    def write(self, path: str, data: bytes) -> None:
        self._enforce_limits()
        with self._exchange(4096) as reply:
            self._request("put", reply.mark, str(len(data)), posixpath.join(self.workdir, path))
            self._link.send(data)
            self._await(reply)
        if not (done := reply.completed(timed_out=False)).ok:
            if exceeded := self._enforce_limits():
                raise LimitExceeded(exceeded)
            raise SandboxError(f"cannot write {path} in the sandbox: {done.tail()}")

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._closed = True
        with self._turn:
            self._end()

    def _end(self) -> str:
        self._closed = True
        if self._over.is_set():
            return ""
        self._over.set()
        self._group.discard(self)
        atexit.unregister(self.close)
        well, complaints = self._link.end(at_once=self._ended_by_limit)
        self._ended(well)
        return complaints

    @contextmanager
    def _exchange(self, cap: int) -> Iterator[Reply]:
        with self._turn:
            if self._closed:
                raise LimitExceeded(self.exceeded) if self._ended_by_limit else SandboxError("the sandbox is closed")
            reply = Reply(secrets.token_hex(16), cap)
            try:
                yield reply
            except (EOFError, OSError) as error:
                raise self._death(error) from None
            finally:
                if reply.status is None:
                    self._end()

    def _death(self, error: Exception) -> SandboxError:
        self._ended_by_limit = bool(self._overrun) and not self._closed
        complaints = self._end()
        if last_words := _LAST_WORDS.search(complaints):
            self._overrun, self._ended_by_limit = self._refusal(int(last_words[1])), True
        if self._overrun and self._ended_by_limit:
            self.exceeded = _sentence(self._overrun)
            return LimitExceeded(self.exceeded)
        return SandboxError(f"the sandbox died: {complaints or error}")

    def _keep_watch(self, watch: Watch) -> None:
        """Also between commands, when their background children may be at work."""
        while not self._over.wait(watch.pause) and self._link.alive:
            if self._measure():
                with suppress(SandboxError):  # The next use of the sandbox is told.
                    self._enforce_limits()

    def _measure(self) -> str | None:
        with self._measuring:
            self._overrun = self._overrun or (self._watch.exceeded() if self._watch else None)
            return self._overrun

    def _enforce_limits(self) -> str | None:
        """If the sandbox is over a limit, kill its processes and say why. If that does not help, close it."""
        if not self._watch:
            return None
        with self._turn, self._measuring:
            if self._in_control_group and not self._overrun:
                self._overrun = self._refusal(self._ask("tell_refusal"))
            if self._closed or not (overrun := self._measure()):
                return None
            self.exceeded = _sentence(overrun)
            self._ask("kill_commands", patience=_KILLING)
            if self._watch.exceeded():
                self._ask("query", shlex.join(["remove_large_files", *self.writable, self._scratch]))
                self.exceeded += " The files above 1 MiB that the last command wrote were removed."
                if self._watch.exceeded():
                    self.exceeded, self._ended_by_limit = _sentence(overrun), True
                    self._end()
            self._overrun = None
            return self.exceeded

    def _refusal(self, status: int) -> str | None:
        return {1: over_processes(self._settings), 2: over_memory(self._settings, "its processes")}.get(status)

    def _ask(self, function: str, *arguments: str, patience: float = _TRANSFER) -> int:
        with self._exchange(0) as reply:
            self._request(function, reply.mark, *arguments)
            self._await(reply, patience)
        return reply.completed(timed_out=False).exit_code

    def _request(self, *words: str) -> None:
        if any("\0" in word for word in words):
            raise ValueError("a path or variable cannot hold a NUL character")
        self._link.send(as_bytes(shlex.join(words)) + b"\0")

    def _listen(self, reply: Reply, deadline: float) -> bool:
        """Take in what comes within one tick. False if nothing did."""
        if self._closed or time.monotonic() > deadline:
            raise EOFError("it was closed" if self._closed else "it stopped answering")
        chunk = self._link.receive(_TICK)
        reply.feed(chunk)
        return bool(chunk)

    def _await(self, reply: Reply, patience: float = _TRANSFER) -> None:
        deadline = time.monotonic() + patience
        while reply.status is None:
            self._listen(reply, deadline)

    def _follow(self, reply: Reply, deadline: float, most_output: int) -> bool:
        """Wait for a command's end, or for a limit. True if it had to be halted."""
        heard = patrolled = time.monotonic()
        halted = False
        while reply.status is None:
            now = time.monotonic()
            if self._overrun:
                reply.cut_short(_KILLED)
                break
            if self._in_control_group and reply.started and now > patrolled + _PATROL:
                patrolled = now
                self._request("patrol", reply.mark)
            if not halted and reply.started and (now > deadline or self._interrupted or reply.size > most_output):
                deadline, halted = now, True
                self._request("halt")
            elif now > heard + _SILENCE:
                heard = now
                self._request("check", reply.mark)
                if halted:
                    self._request("halt")
            if self._listen(reply, deadline + _GRACE):
                heard = time.monotonic()
        return halted


def _sentence(overrun: str) -> str:
    return f"The sandbox {overrun}, and was stopped."


def _noted(output: bytes, note: str) -> bytes:
    return output + f"\n[patchjudge: {note}]\n".encode()


def exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())

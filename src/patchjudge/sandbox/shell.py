"""The one implementation of `Sandbox`: a bash that stays open behind whatever program isolates it.

That bash runs shell.bash, which serves the requests that are sent from here. The functions at the end write the pieces
of script with which each kind of sandbox sets it up.
"""

import atexit
import math
import os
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
from patchjudge.records.settings import SandboxSettings, Settings
from patchjudge.records.shell import Completed
from patchjudge.sandbox.limits import LimitMonitor, over_memory, over_processes
from patchjudge.sandbox.pipes import OutputReader, Pipes
from patchjudge.sandbox.ports import port_on_host
from patchjudge.sandbox.protocol import Sandbox, SandboxGroup
from patchjudge.util.redact import Secrets

_MAX_FILE = 2**30
_MAX_ARGUMENT = 100_000
_SHORT_REQUEST = 100
_ABSENT = 44
_KILLED = 137
_TICK_SECONDS = 0.1
_SILENCE_SECONDS = 1.0
_GRACE_SECONDS = 30.0
_TRANSFER_SECONDS = 600.0
_CGROUP_POLL_SECONDS = 0.25
_CGROUP_FRESH_SECONDS = 0.02
_KILL_SECONDS = 20.0
_LIMIT_REPORT = re.compile(r"limit reached: (\d)$")
_REFUSED_MEMORY = re.compile(rb"MemoryError|Cannot allocate memory|bad_alloc|out of memory|File too large|size limit")
_BOOT = 'IFS= read -r -d "" server && eval "$server"'

_IMPORT_FROM_PROJECT = """
export PYTHONPATH="$project${PYTHONPATH:+:$PYTHONPATH}"
if [ -d "$project/src" ] && [ ! -e "$project/src/__init__.py" ]; then PYTHONPATH="$project/src:$PYTHONPATH"; fi
"""


class BashSandbox(Sandbox):
    """A sandbox that sends every command to one long-lived bash.

    `argv` starts it and ends in the name of a bash, whose arguments are added here. It gets the environment `env` and
    inherits the open `files`. `setup` is a script for that bash: what it exports, and the limits that it sets, hold for
    every command. `on_close` is called once the sandbox is closed, and told whether `argv` exited with status 0.

    With a `monitor`, the sandbox is held to its limits: past one, its processes are killed and it stays usable.
    `in_cgroup` says that the kernel enforces some of them, and has to be asked whether it did.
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
        on_close: Callable[[bool], object] = lambda ok: None,
        files: Sequence[int] = (),
        monitor: LimitMonitor | None = None,
        in_cgroup: bool = False,
    ) -> None:
        self._workdir, self._scratch, self._on_close = workdir, scratch, on_close
        self.writable = tuple(writable)
        self.listen = port_on_host
        self._cap = int(settings.max_output_mb * 2**20)
        self._lock = threading.RLock()
        self._interrupted = self._closed = False
        self._settings, self._secrets = settings, Secrets.of(settings)
        self._monitor, self._in_cgroup = monitor, in_cgroup
        self._measuring, self._finished = threading.RLock(), threading.Event()
        self._overrun: str | None = None
        """A limit that the sandbox is over, until its processes have been killed for it."""
        self._ended_by_limit = False
        self._cgroup_asked = -math.inf
        self._pipes = Pipes([*argv, "-c", _BOOT, "patchjudge-shell"], env, files)
        self._group = group
        group.add(self)
        atexit.register(self.close)
        limits = Path(__file__).with_name("limits.bash").read_text() if monitor else ""
        places = f"workdir={shlex.quote(workdir)} scratch={shlex.quote(scratch)}"
        greeting = f'{places}\nmkdir -p -- "$scratch" || exit\n{limits}\n{setup}\n'
        with self._exchange(0) as reader:
            self._pipes.send(Path(__file__).with_suffix(".bash").read_bytes() + b"\0")
            self._pipes.send(as_bytes(f"{greeting}printf {reader.mark}{reader.mark}000\0"))
            self._await(reader)
        if monitor:
            threading.Thread(target=self._monitor_limits, args=[monitor], name="sandbox-limits", daemon=True).start()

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
        with self._lock:
            self._interrupted = False
            self._enforce_limits(unless_fresh=True)
            done = self._start(command, timeout, env, cap)
            exceeded = self._enforce_limits() or done.exceeded
        if done.omitted:
            done = replace(done, output=self._secrets.hide_at_cut(done.output, cap // 2))
        if exceeded:
            self.exceeded = exceeded
            return replace(done, exit_code=_KILLED, output=_with_note(done.output, exceeded), exceeded=exceeded)
        if self._monitor and done.exit_code and _REFUSED_MEMORY.search(done.output[-4000:]):
            # The kernel refuses one request for too much, and nothing is left to measure.
            note = f"No process or file may be larger than {self._settings.memory_mb} MiB (`memory_mb`)."
            return replace(done, output=_with_note(done.output, note))
        return done

    def _start(self, command: str, timeout: float, env: Mapping[str, str] | None, cap: int) -> Completed:
        most_output = max(self._settings.memory_mb << 20, cap)
        with self._exchange(cap) as reader:
            self._request("start", reader.mark, str(math.ceil(min(timeout, 1e7))), export_script(env or {}), command)
            try:
                halted = self._follow(reader, time.monotonic() + timeout, most_output)
            except KeyboardInterrupt:
                # The sandbox stays usable, so that the work in it can be captured.
                self._pipes.send(b"halt; settle\0")
                reader.status = 130
                raise
            self._request("settle")
        if reader.size > most_output:
            flood = _stopped_message(over_memory(self._settings, "the output of one command"))
            return replace(reader.completed(timed_out=False), exceeded=flood)
        return reader.completed(timed_out=halted)

    def query(self, script: str, *, max_output: int | None = None) -> Completed:
        # Bash reads a request byte by byte, so a long one is quicker as a file.
        if len(script) > _MAX_ARGUMENT:
            return self.run(script, timeout=_TRANSFER_SECONDS, max_output=max_output)
        self._enforce_limits(unless_fresh=True)
        with self._exchange(self._cap if max_output is None else max_output) as reader:
            self._request("query", reader.mark, script)
            self._await(reader)
        return reader.completed(timed_out=False)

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
        with self._exchange(4096) as reader:
            self._request("put", reader.mark, str(len(data)), posixpath.join(self.workdir, path))
            self._pipes.send(data)
            self._await(reader)
        if not (done := reader.completed(timed_out=False)).ok:
            if exceeded := self._enforce_limits():
                raise LimitExceeded(exceeded)
            raise SandboxError(f"cannot write {path} in the sandbox: {done.tail()}")

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._end()

    def _end(self) -> str:
        self._closed = True
        if self._finished.is_set():
            return ""
        self._finished.set()
        self._group.discard(self)
        atexit.unregister(self.close)
        ok, stderr = self._pipes.end(at_once=self._ended_by_limit)
        self._on_close(ok)
        return stderr

    @contextmanager
    def _exchange(self, cap: int) -> Iterator[OutputReader]:
        with self._lock:
            if self._closed:
                raise LimitExceeded(self.exceeded) if self._ended_by_limit else SandboxError("the sandbox is closed")
            reader = OutputReader(secrets.token_hex(16), cap)
            try:
                yield reader
            except (EOFError, OSError) as error:
                raise self._exit_error(error) from None
            finally:
                if reader.status is None:
                    self._end()

    def _exit_error(self, error: Exception) -> SandboxError:
        self._ended_by_limit = bool(self._overrun) and not self._closed
        stderr = self._end()
        if reported := _LIMIT_REPORT.search(stderr):
            self._overrun, self._ended_by_limit = self._cgroup_overrun(int(reported[1])), True
        if self._overrun and self._ended_by_limit:
            self.exceeded = _stopped_message(self._overrun)
            return LimitExceeded(self.exceeded)
        return SandboxError(f"the sandbox died: {stderr or error}")

    def _monitor_limits(self, monitor: LimitMonitor) -> None:
        """Measure until the sandbox closes. That includes the time between commands, when background jobs may run."""
        while not self._finished.wait(monitor.pause) and self._pipes.alive:
            # A running command sees the overrun by itself. Waiting for it here would leave the next one unmeasured.
            if self._measure() and self._lock.acquire(blocking=False):
                try:
                    with suppress(SandboxError):  # The next use of the sandbox is told.
                        self._enforce_limits()
                finally:
                    self._lock.release()

    def _measure(self) -> str | None:
        with self._measuring:
            self._overrun = self._overrun or (self._monitor.exceeded() if self._monitor else None)
            return self._overrun

    def _enforce_limits(self, *, unless_fresh: bool = False) -> str | None:
        """If the sandbox is over a limit, kill its processes and say why. If that does not help, close it.

        Asking the control group is a round trip, which `unless_fresh` spares a request that closely follows another.
        """
        if not self._monitor:
            return None
        with self._lock, self._measuring:
            is_fresh = unless_fresh and time.monotonic() < self._cgroup_asked + _CGROUP_FRESH_SECONDS
            if self._in_cgroup and not self._overrun and not is_fresh:
                self._overrun = self._cgroup_overrun(self._ask("report_limits"))
                self._cgroup_asked = time.monotonic()
            if self._closed or not (overrun := self._measure()):
                return None
            self.exceeded = _stopped_message(overrun)
            self._ask("kill_commands", timeout=_KILL_SECONDS)
            if self._monitor.exceeded():
                self._ask("query", shlex.join(["remove_large_files", *self.writable, self._scratch]))
                self.exceeded += " The files above 1 MiB that the last command wrote were removed."
                if self._monitor.exceeded():
                    self.exceeded, self._ended_by_limit = _stopped_message(overrun), True
                    self._end()
            self._overrun = None
            return self.exceeded

    def _cgroup_overrun(self, status: int) -> str | None:
        return {1: over_processes(self._settings), 2: over_memory(self._settings, "its processes")}.get(status)

    def _ask(self, function: str, *arguments: str, timeout: float = _TRANSFER_SECONDS) -> int:
        with self._exchange(0) as reader:
            self._request(function, reader.mark, *arguments)
            self._await(reader, timeout)
        return reader.completed(timed_out=False).exit_code

    def _request(self, *words: str) -> None:
        if any("\0" in word for word in words):
            raise ValueError("a path or variable cannot hold a NUL character")
        request = as_bytes(shlex.join(words))
        size = b"sized %d\0" % len(request) if len(request) > _SHORT_REQUEST else b""
        self._pipes.send(size + request + b"\0")

    def _receive(self, reader: OutputReader, deadline: float) -> bool:
        """Take in what comes within one tick. False if nothing did."""
        if self._closed or time.monotonic() > deadline:
            raise EOFError("it was closed" if self._closed else "it stopped answering")
        chunk = self._pipes.receive(_TICK_SECONDS)
        reader.feed(chunk)
        return bool(chunk)

    def _await(self, reader: OutputReader, timeout: float = _TRANSFER_SECONDS) -> None:
        deadline = time.monotonic() + timeout
        while reader.status is None:
            self._receive(reader, deadline)

    def _follow(self, reader: OutputReader, deadline: float, most_output: int) -> bool:
        """Wait for a command's end, or for a limit. True if it had to be halted."""
        heard = polled = time.monotonic()
        halted = False
        while reader.status is None:
            now = time.monotonic()
            if self._overrun:
                reader.cut_short(_KILLED)
                break
            if self._in_cgroup and reader.started and now > polled + _CGROUP_POLL_SECONDS:
                polled = now
                self._request("poll_limits", reader.mark)
            if not halted and reader.started and (now > deadline or self._interrupted or reader.size > most_output):
                deadline, halted = now, True
                self._request("halt")
            elif now > heard + _SILENCE_SECONDS:
                heard = now
                self._request("check", reader.mark)
                if halted:
                    self._request("halt")
            if self._receive(reader, deadline + _GRACE_SECONDS):
                heard = time.monotonic()
        return halted


def passed_variables(settings: SandboxSettings) -> dict[str, str]:
    """The variables of this process that the `pass_env` setting names."""
    return {name: os.environ[name] for name in settings.pass_env if name in os.environ}


def export_script(variables: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())


def python_path_script(folder: str) -> str:
    """A set-up script that makes Python import an uninstalled repository, even over an install of another copy.

    `folder` is where the tests run, from the top of the repository.
    """
    places = ["", f"/{folder}"] if folder else [""]
    return "".join(f'project="$workdir"{shlex.quote(place)}{_IMPORT_FROM_PROJECT}' for place in places)


def in_folder(folder: str, script: str) -> str:
    """The script, run in that folder of the repository. The folder may be new in the patch, and absent before it."""
    place = shlex.quote(f"./{folder}")
    return f"mkdir -p {place} && cd {place} || exit\n{script}" if folder else script


def _stopped_message(overrun: str) -> str:
    return f"The sandbox {overrun}, and was stopped."


def _with_note(output: bytes, note: str) -> bytes:
    return output + f"\n[patchjudge: {note}]\n".encode()

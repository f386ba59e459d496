"""Talking to a sandbox's bash: the pipes to its process, and reading one command's output from them."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from patchjudge.records.errors import SandboxError
from patchjudge.records.shell import Completed

_CHUNK = 2**20
_STALL_SECONDS = 600
_EXIT_SECONDS = 10


class Pipes:
    """Starts a sandbox's outermost process and holds its standard input and output.

    Every transfer raises EOFError or OSError once the process is gone.
    """

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None, files: Sequence[int] = ()) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - `end` closes it
        self._buffered = b""
        try:
            # In a session of its own, Ctrl-C does not reach it, and PatchJudge can still capture the work.
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                cwd=tempfile.gettempdir(),  # Podman leaves a file named `oom` here when a container runs out of memory.
                env=env,
                pass_fds=files,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise SandboxError(f"cannot start {argv[0]}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, data: bytes) -> None:
        """Write all of `data`. Output is read meanwhile, or each end could wait for the other."""
        unsent = memoryview(data)
        poll = select.poll()
        poll.register(self._input, select.POLLOUT)
        poll.register(self._output, select.POLLIN)
        while unsent:
            ready = dict(poll.poll(_STALL_SECONDS * 1000))
            if self._input.fileno() in ready:
                unsent = unsent[os.write(self._input.fileno(), unsent[:_CHUNK]) :]
            elif ready:
                self._buffered = self._buffered[-_CHUNK:] + self._read()
            else:
                raise EOFError("it stopped reading")

    def receive(self, seconds: float) -> bytes:
        """The output that has arrived, which is empty after `seconds` of silence."""
        if self._buffered:
            data, self._buffered = self._buffered, b""
            return data
        poll = select.poll()
        poll.register(self._output, select.POLLIN)
        return self._read() if poll.poll(seconds * 1000) else b""

    def _read(self) -> bytes:
        if data := os.read(self._output.fileno(), 2**16):
            return data
        raise EOFError("it was killed, or ran out of memory")

    def end(self, *, at_once: bool = False) -> tuple[bool, str]:
        """Close the pipes and end the process. Return whether it exited with status 0, and the end of its stderr."""
        self._input.close()
        self._output.close()
        try:
            self._process.wait(0 if at_once else _EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with self._stderr as stderr:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 1000))
            return self._process.returncode == 0, stderr.read().decode(errors="replace").strip()


_STATUS_DIGITS = 3


class OutputReader:
    """Picks one command's output and exit status out of the stream `noise MARK output MARK status`.

    Of an output longer than `cap` bytes it keeps the head and the tail, so its memory is bounded.
    """

    def __init__(self, mark: str, cap: int) -> None:
        self.status: int | None = None
        self.mark, self._mark, self._cap = mark, mark.encode(), cap
        self.started = False
        self._unread = b""
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0

    def feed(self, chunk: bytes) -> None:
        data = self._unread + chunk
        if not self.started:
            _, found, rest = data.partition(self._mark)
            self.started = bool(found)
            data = rest if found else data[-len(self._mark) :]
        if self.started:
            end = data.find(self._mark)
            output_end = end if end >= 0 else max(0, len(data) - len(self._mark))
            self._keep(data[:output_end])
            data = data[output_end:]
            if end >= 0 and len(status := data[len(self._mark) :][:_STATUS_DIGITS]) == _STATUS_DIGITS:
                self.status = int(status)
        self._unread = data

    def cut_short(self, status: int) -> None:
        """End it with what has come so far."""
        if self.started:
            self._keep(self._unread.partition(self._mark)[0])
        self.status = status

    def _keep(self, data: bytes) -> None:
        self.size += len(data)
        room = self._cap // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - (self._cap - self._cap // 2))]

    def completed(self, *, timed_out: bool) -> Completed:
        assert self.status is not None
        output = bytes(self._head + self._tail)
        return Completed(self.status, output, timed_out, omitted=self.size - len(output))

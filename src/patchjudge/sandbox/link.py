"""The pipes to a sandbox's outermost process."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from patchjudge.records.errors import SandboxError

_CHUNK = 2**20
_STALL_SECONDS = 600
_EXIT_SECONDS = 10


class Link:
    """Every transfer raises EOFError or OSError once the other end is gone."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None, files: Sequence[int] = ()) -> None:
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - `end` closes it
        self._early = b""
        try:
            # In a session of its own, Ctrl-C does not reach it, and its owner can still capture the work.
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                env=env,
                pass_fds=files,
                start_new_session=True,
            )
        except OSError as error:
            self._complaints.close()
            raise SandboxError(f"cannot start {argv[0]}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, data: bytes) -> None:
        """Keeps reading meanwhile, or each end could wait for the other."""
        unsent = memoryview(data)
        poll = select.poll()
        poll.register(self._input, select.POLLOUT)
        poll.register(self._output, select.POLLIN)
        while unsent:
            ready = dict(poll.poll(_STALL_SECONDS * 1000))
            if self._input.fileno() in ready:
                unsent = unsent[os.write(self._input.fileno(), unsent[:_CHUNK]) :]
            elif ready:
                self._early = self._early[-_CHUNK:] + self._read()
            else:
                raise EOFError("it stopped reading")

    def receive(self, seconds: float) -> bytes:
        """What has come, which is nothing after `seconds` of silence."""
        if self._early:
            data, self._early = self._early, b""
            return data
        poll = select.poll()
        poll.register(self._output, select.POLLIN)
        return self._read() if poll.poll(seconds * 1000) else b""

    def _read(self) -> bytes:
        if data := os.read(self._output.fileno(), 2**16):
            return data
        raise EOFError("it was killed, or ran out of memory")

    def end(self, *, at_once: bool = False) -> tuple[bool, str]:
        """Hang up. Returns whether the process ended well by itself, and what it printed as errors."""
        self._input.close()
        self._output.close()
        try:
            self._process.wait(0 if at_once else _EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with self._complaints as complaints:
            complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - 1000))
            return self._process.returncode == 0, complaints.read().decode(errors="replace").strip()

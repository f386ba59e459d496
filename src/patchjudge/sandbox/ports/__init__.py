"""A port on a sandbox's own loopback, whose connections this process accepts. The sandbox needs no network for it.

Where the kernel allows it, a helper enters the sandbox's network namespace, opens the port and hands the socket back.
That asks nothing of the task's image. It is not allowed for a container of an engine that belongs to root or runs on
another machine, so there a small Perl program carries the connections over the engine's `exec`.
"""

import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from struct import Struct
from typing import IO

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox.engine import Engine
from patchjudge.sandbox.protocol import Port, Sandbox

MOST_CONNECTIONS = 128
"""At a time from one sandbox, so that it cannot use up this process's open files."""

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_FRAME = Struct(">IH")
"""A connection's number and the size of the data that follows. A connection's first and last frames are empty."""
_CHUNK = 2**15
_START_SECONDS = 60


@contextmanager
def port_on_host() -> Iterator[Port]:
    """For a sandbox that has this machine's own network."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Port(listener.getsockname()[1], listener, private=False)


@contextmanager
def port_in_namespace(process: int) -> Iterator[Port]:
    """A port in the network namespace of the process with this id."""
    with _listener_in(process) as listener:
        yield Port(listener.getsockname()[1], listener)


@contextmanager
def port_in_container(engine: Engine, name: str, sandbox: Sandbox) -> Iterator[Port]:
    try:
        listener = _listener_in(_process_of(engine, name, sandbox))
    except (OSError, SandboxError):
        listener = None
    if listener is None:
        with _relayed_port(engine, name) as port:
            yield port
    else:
        with listener:
            yield Port(listener.getsockname()[1], listener)


def _process_of(engine: Engine, name: str, sandbox: Sandbox) -> int:
    """The id of the container's first process. An engine on another machine gives one that means nothing here."""
    process = int(engine("container", "inspect", "--format", "{{.State.Pid}}", name))
    here = f"{Path(_BOOT_ID).read_text()}{Path(f'/proc/{process}/ns/net').readlink()}\n"
    if sandbox.query(f"cat {_BOOT_ID}; readlink /proc/self/ns/net").output != here.encode():
        raise SandboxError("the container is on another machine")
    return process


def _listener_in(process: int) -> socket.socket:
    """A process with threads cannot enter a user namespace, so another one does."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        helper = Path(__file__).with_name("in_namespace.py")
        argv = [sys.executable, "-I", "-S", str(helper), str(process)]
        done = subprocess.run(argv, stdin=theirs.fileno(), capture_output=True, start_new_session=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"cannot open a port in the sandbox: {cause}")
        _, (descriptor,), _, _ = socket.recv_fds(ours, 1, 1)
    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    return listener


@contextmanager
def _relayed_port(engine: Engine, name: str) -> Iterator[Port]:
    """Each connection to the port becomes one to a socket file of ours."""
    program = Path(__file__).with_name("relay.pl").read_text()
    argv = [engine.name, "exec", "--interactive", name, "perl", "-e", program]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory(prefix="patchjudge-") as folder,
        socket.create_server(f"{folder}/port", family=socket.AF_UNIX, backlog=MOST_CONNECTIONS) as listener,
        subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True) as process,
    ):
        assert process.stdin and process.stdout
        relay = _Relay(process.stdout, process.stdin, listener.getsockname())
        patience = threading.Timer(_START_SECONDS, process.kill)
        try:
            patience.start()
            number = process.stdout.readline(16).strip()
            patience.cancel()
            if not number.isdigit():
                raise SandboxError(
                    f"The gateway cannot open its port in the container. {engine.name} runs as another user or on "
                    "another machine, so the image needs perl for that. Add perl to it, or use rootless Podman."
                )
            relay.start()
            yield Port(int(number), listener)
        finally:
            process.kill()
            relay.close()


class _Relay:
    """This machine's end of relay.pl: it turns frames into connections to `address`, and their replies into frames."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], address: str) -> None:
        self._incoming, self._outgoing, self._address = incoming, outgoing, address
        self._connections: dict[int, socket.socket] = {}
        self._newest = 0
        self._sending = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self._receive, name="port-relay", daemon=True).start()

    def close(self) -> None:
        for number in list(self._connections):
            self._end(number)
        with self._sending, suppress(OSError):
            self._outgoing.close()

    def _receive(self) -> None:
        with suppress(ValueError):  # The pipe was closed on this side.
            while len(header := self._incoming.read(_FRAME.size)) == _FRAME.size:
                number, size = _FRAME.unpack(header)
                data = self._incoming.read(size)
                try:
                    if number > self._newest:
                        self._newest = number
                        self._connect(number)
                    elif data and (connection := self._connections.get(number)):
                        connection.sendall(data)
                    else:
                        self._end(number)
                except OSError:
                    self._end(number)
                    self._send(number, b"")

    def _connect(self, number: int) -> None:
        if len(self._connections) >= MOST_CONNECTIONS:
            raise ConnectionRefusedError
        connection = socket.socket(socket.AF_UNIX)
        self._connections[number] = connection
        try:
            connection.connect(self._address)
        except OSError:
            connection.close()
            raise
        threading.Thread(target=self._copy_replies, args=[number, connection], name="port-relay", daemon=True).start()

    def _copy_replies(self, number: int, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            while data := connection.recv(_CHUNK):
                self._send(number, data)
        self._connections.pop(number, None)
        self._send(number, b"")

    def _send(self, number: int, data: bytes) -> None:
        with self._sending, suppress(OSError, ValueError):  # The relay has ended.
            self._outgoing.write(_FRAME.pack(number, len(data)) + data)
            self._outgoing.flush()

    def _end(self, number: int) -> None:
        if connection := self._connections.pop(number, None):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

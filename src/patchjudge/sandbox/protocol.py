"""The `Sandbox` and `Environment` protocols, which every kind of sandbox implements, and a run's group of sandboxes."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from patchjudge.records.shell import Completed, EnvironmentInfo, Shell

AGENT_FOLDER = "/opt/patchjudge-agent"
"""Where an isolated sandbox shows an installed agent."""


class Port(NamedTuple):
    """A port on a sandbox's loopback, and the socket on which this process accepts the connections to it."""

    number: int
    listener: socket.socket
    private: bool = True
    """Only the sandbox can reach it."""


class Sandbox(Shell, Protocol):
    """One throw-away copy of a task's starting state. Calls from several threads take turns."""

    writable: tuple[str, ...]
    """The private folders that commands can change, one for each mount, in the same order for a whole environment."""

    exceeded: str | None = None
    """The latest limit that it went over, in a sentence. Its processes were killed then, background ones too."""

    listen: Callable[[], AbstractContextManager[Port]]
    """Open a port on its loopback, whether or not it has a network. The rest of this machine stays out of its reach."""

    def query(self, script: str, *, max_output: int | None = None) -> Completed:
        """A cheaper `run` for PatchJudge's own scripts, which end soon and leave no children."""

    def interrupt(self) -> None:
        """From any thread: end the running command, if there is one, as its time-out would."""

    def close(self) -> None:
        """From any thread: kill every process in the sandbox and drop its files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Environment(Protocol):
    """A task's starting state. Subclass it to inherit the defaults."""

    info: EnvironmentInfo

    def open(self, *, network: bool = False) -> Sandbox:
        """A fresh sandbox, with the task's own tools first on its PATH. Any thread may call this."""

    def for_agent(self, command: str | None) -> "Environment":
        """The same, with this machine's programs that an agent's command runs, if this kind shows any."""
        return self

    def with_agent_folder(self, folder: Path) -> "Environment":
        """The same, with a folder of this machine read-only at `AGENT_FOLDER`, if this kind hides the machine."""
        return self

    def derive(self, prepare: Callable[[Shell], object]) -> "Environment | None":
        """An environment that starts from the files that `prepare` leaves. None if this kind cannot save them."""
        return None

    def with_dependencies_of(self, patch: bytes) -> "Environment | None":
        """The same files, with the packages that a patch declares. None if this one installs no packages.

        Raises DependencyError if they cannot be had, and TaskError if getting them is not safe.
        """
        return None

    def alternatives(self) -> Iterator["Environment"]:
        """Other ways to build it, best first, for when the controls fail in this one."""
        return iter(())

    def close(self) -> None:
        """Drop what is not cached for later runs."""
        return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SandboxGroup:
    """The open sandboxes of one run, so that stopping it closes those and no others.

    Give it to `environment_for`. Every sandbox of that environment is in the group for as long as it is open.
    """

    def __init__(self) -> None:
        self._open: set[Sandbox] = set()
        self.pulls_halted: str | None = None
        """Why no more images are pulled: one pull met a limit that the rest would meet too."""

    def add(self, sandbox: Sandbox) -> None:
        self._open.add(sandbox)

    def discard(self, sandbox: Sandbox) -> None:
        self._open.discard(sandbox)

    def close_all(self) -> None:
        """Close the sandboxes that are open now, all at once. Any thread may call this."""
        closers = [threading.Thread(target=sandbox.close) for sandbox in self._open.copy()]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()

"""The interface between code that needs commands run and the sandboxes that run them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from patchjudge.records.base import Record

SandboxKind = Literal["docker", "podman", "native", "none"]


@dataclass(frozen=True, slots=True)
class Completed:
    """The result of one command."""

    exit_code: int
    output: bytes
    """Standard output and standard error, interleaved. Past the cap, the head and the tail."""
    timed_out: bool = False
    omitted: int = 0
    """Bytes left out of `output`."""
    exceeded: str | None = None
    """The sandbox's limit for which the command was killed, in a sentence."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    def tail(self, size: int = 600) -> str:
        """The end of the output, for a message."""
        return self.output[-size:].decode(errors="replace").strip()


class Shell(Protocol):
    """Commands and files inside one sandbox. Every method raises SandboxError once the sandbox is dead."""

    @property
    def workdir(self) -> str:
        """The repository, where each command starts."""

    @property
    def scratch(self) -> str:
        """A writable folder outside the repository."""

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        """Run `command` in a new bash with no input. A time-out kills its process group; else its children live on."""

    def read(self, path: str) -> bytes | None:
        """The whole file, whatever the output cap, or None when it is absent. Paths may be relative to `workdir`."""

    def write(self, path: str, data: bytes) -> None:
        """Missing folders are made."""


class EnvironmentInfo(Record):
    """Where commands ran."""

    sandbox: SandboxKind
    digest: str
    """The image's digest, or the hash of all that a built environment was made from."""
    image: str | None = None
    """None when the environment is not the task's own image."""
    description: str = ""

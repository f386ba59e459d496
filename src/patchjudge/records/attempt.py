"""One agent's go at one task."""

from typing import Literal, NamedTuple

from pydantic import Field

from patchjudge.records.base import Blob, Record
from patchjudge.records.checkpoint import Restoration
from patchjudge.records.errors import Failure
from patchjudge.records.model import Message, Usage
from patchjudge.records.shell import EnvironmentInfo

PatchState = Literal["captured", "empty", "missing"]


class AttemptId(NamedTuple):
    instance_id: str
    agent: str
    attempt: int = 1


class Attempt(Record):
    patch: Blob | None
    """Empty when nothing changed, and None when the capture failed."""
    exit_reason: str = "imported"
    failure: Failure | None = None
    usage: Usage | None = None
    """None when unknown."""
    environment: EnvironmentInfo | None = None
    seconds: dict[str, float] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What the patch or the checkpoints lack."""
    replayed: int = 0
    """Replies read back from earlier tries, and not paid for again."""
    restoration: Restoration | None = None
    """Set when it went on from an earlier try's checkpoints."""

    @property
    def state(self) -> PatchState:
        if self.patch is None:
            return "missing"
        return "empty" if self.patch == NO_CHANGE else "captured"


NO_CHANGE = Blob.of(b"")
PIPE = "pipe"


class Prediction(Record):
    """An attempt made elsewhere, as a file describes it."""

    instance_id: str
    agent: str
    attempt: Attempt
    conversation: tuple[Message, ...] = ()
    resolved: bool | None = None
    """The outcome that came with it, if one did."""
    origin: str = ""
    """The file and line, for messages."""
    file: str = ""
    """A hash of the file's path, or `PIPE`. It tells a file that was edited from another agent's."""

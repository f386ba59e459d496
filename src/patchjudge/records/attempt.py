"""One agent's attempt at one task, and the checkpoints of its sandbox from which it can be resumed."""

from typing import Any, Literal, NamedTuple

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from patchjudge.records.base import Blob, Record
from patchjudge.records.errors import Failure
from patchjudge.records.model import Message, Usage
from patchjudge.records.shell import EnvironmentInfo

PatchState = Literal["captured", "empty", "missing"]
SearchKind = Literal["future_history", "later_release", "upstream_fix"]
SearchState = Literal["none", "searched", "found"]

NO_CHANGE = Blob.of(b"")
PIPE = "pipe"
"""The `Prediction.file` of one that was read from a pipe."""


class AttemptId(NamedTuple):
    """Names one attempt within a run. Attempts are numbered from 1."""

    instance_id: str
    agent: str
    attempt: int = 1


class Restoration(Record):
    """How a sandbox relates to the one that the agent left."""

    sandbox: Literal["original", "rebuilt"]
    lost: tuple[str, ...] = ()
    """What could not be restored."""


class AnswerSearch(Record):
    """A step at which an agent looked for the task's real fix."""

    kind: SearchKind
    step: int
    """Which reply of the model it was, from 1."""
    command: str
    found: bool = False
    """The fix then came into view, or into the patch, before the agent had written it."""


class Attempt(Record):
    """What an agent left behind: its patch, why it stopped and what it cost."""

    patch: Blob | None
    """Empty when nothing changed, and None when the capture failed."""
    exit_reason: str = "imported"
    failure: Failure | None = None
    usage: Usage | None = None
    """None when unknown."""
    environment: EnvironmentInfo | None = None
    seconds: dict[str, float] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Sentences that say what the patch or the checkpoints lack."""
    replayed: int = 0
    """Replies read back from earlier tries, and not paid for again."""
    restoration: Restoration | None = None
    """Set when it went on from an earlier try's checkpoints."""
    agent_version: str | None = None
    """The package that a named agent ran, with its runtime."""
    answer_searches: tuple[AnswerSearch, ...] | None = None
    """None when there was no conversation with commands to read."""

    @property
    def answer_search(self) -> SearchState | None:
        if self.answer_searches is None:
            return None
        if any(search.found for search in self.answer_searches):
            return "found"
        return "searched" if self.answer_searches else "none"

    @property
    def state(self) -> PatchState:
        if self.patch is None:
            return "missing"
        return "empty" if self.patch == NO_CHANGE else "captured"

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """An imported attempt is known by its hash, which must be the same as before these fields were added."""
        fields = serialize(self)
        for name in ("agent_version", "answer_searches"):
            if getattr(self, name) is None:
                fields.pop(name, None)
        return fields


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


class Service(Record):
    """A process that the agent left running, and how to start it again."""

    argv: tuple[str, ...]
    folder: str
    variables: dict[str, str] = Field(default_factory=dict)
    """Those that differ from the sandbox's own."""
    stdout: str = "/dev/null"
    stderr: str = "/dev/null"
    ports: tuple[int, ...] = ()
    """TCP ports on which it or its children listened."""
    obstacle: str | None = None
    """Why it cannot be started again."""


class Ending(Record):
    """How an agent stopped."""

    reason: str
    failure: Failure | None = None


class Checkpoint(Record):
    """What changed in an agent's sandbox since the checkpoint before."""

    step: int
    """How many messages the conversation held. It counts once the next one, the step's output, is saved too."""
    changes: Blob | None = None
    command: str | None = None
    """Run again in place of `changes`, when those could not be saved."""
    services: tuple[Service, ...] = ()
    base: str = "/"
    """The folder that held all of the sandbox's files. Outside a container it differs from one sandbox to the next."""
    lost: tuple[str, ...] = ()
    ending: Ending | None = None
    """Set on the last one, once the agent has finished."""

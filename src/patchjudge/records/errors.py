"""What can go wrong, and whose fault it is."""

import traceback
from enum import StrEnum
from typing import ClassVar

from patchjudge.records.base import Record


class Owner(StrEnum):
    """Whose fault a failure is. It decides whether the work is tried again."""

    AGENT = "agent"
    TASK = "task"
    INFRASTRUCTURE = "infrastructure"
    JUDGE = "judge"


class PatchJudgeError(Exception):
    """A fault whose message names the cause and the next step."""

    owner: ClassVar[Owner] = Owner.INFRASTRUCTURE
    kind: ClassVar[str] = "error"


class InputError(PatchJudgeError, ValueError):
    """Bad usage or bad input: trying again cannot help."""

    owner = Owner.TASK
    kind = "bad_input"


class TaskError(PatchJudgeError):
    """The task cannot be set up or does not reproduce, whatever the patch."""

    owner = Owner.TASK
    kind = "task_broken"


class NeedsNetwork(TaskError):
    """The task's tests fail with the reference too, and their log shows that they tried to reach a network."""

    kind = "needs_network"


class SandboxError(PatchJudgeError):
    """The sandbox could not start, or died."""

    kind = "sandbox_failed"


class LimitExceeded(SandboxError):
    """What ran in a sandbox took more memory, disk or processes than it may. Another try would do the same."""

    owner = Owner.AGENT
    kind = "limit_exceeded"


class DependencyError(PatchJudgeError):
    """What a patch declares cannot be installed, though what its base declares can."""

    owner = Owner.AGENT
    kind = "dependency_unavailable"


class StoreError(PatchJudgeError):
    """The run folder could not be written or read."""

    kind = "store_failed"


class ModelError(PatchJudgeError):
    """One model call failed for good."""

    kind = "model_failed"


class Halted(PatchJudgeError):
    """No more of this work may start: a bad key, a lasting outage, a spent budget or Ctrl-C. It stays pending."""

    kind = "halted"


class Failure(Record):
    """An error as it is saved with a result."""

    owner: Owner
    kind: str
    message: str
    traceback: str | None = None

    @property
    def retryable(self) -> bool:
        """An agent's honest failure and a broken task are results; the rest is worth another try."""
        return self.owner in (Owner.INFRASTRUCTURE, Owner.JUDGE)

    @classmethod
    def of(cls, error: BaseException, owner: Owner | None = None) -> "Failure":
        if isinstance(error, PatchJudgeError):
            return cls(owner=owner or error.owner, kind=error.kind, message=_printable(str(error)))
        return cls(
            owner=owner or Owner.INFRASTRUCTURE,
            kind="exception",
            message=_printable(f"{type(error).__name__}: {error}"),
            traceback=_printable("".join(traceback.format_exception(error))),
        )


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()

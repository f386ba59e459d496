"""All that a judge may read."""

from dataclasses import dataclass

from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.records.what_ran import CAN_SEND_BACK, CUT_SHORT, only_nothing_broke


@dataclass(frozen=True, slots=True)
class Evidence:
    """The agent's name is left out on purpose: a score depends on the patch and its task alone."""

    task: Task
    patch: bytes
    verification: Verification | None = None
    must_show_fix: bool = True
    """A task's patch must make a test pass. A change under review may be a refactoring, and need only break none."""

    @property
    def outcome(self) -> Outcome:
        return self.verification.outcome if self.verification else Outcome.NOT_RUN

    @property
    def verified(self) -> bool:
        """Its tests passed, and no check that could have sent it back was cut short."""
        seen = self.verification
        if seen is None or seen.outcome is not Outcome.PASSED or (self.must_show_fix and only_nothing_broke(seen)):
            return False
        return not any(check.name in CAN_SEND_BACK and check.state in CUT_SHORT for check in seen.checks)

"""The checks in their order, and the time that each may take."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from patchjudge.diff import parse
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.rules.limits import refusal
from patchjudge.verify.checks import behaviour, extra_tests, idle_hunks, own_tests, regressions, untested_lines
from patchjudge.verify.checks.case import Case, Skipped
from patchjudge.verify.checks.project import Project
from patchjudge.verify.controls import Controls

# Each adds its findings to the case, and returns what it covered or raises TimeoutError with how far it got.
# The number is its share of the time.
_CHECKS: dict[str, tuple[Callable[[Case], str], int]] = {
    "behaviour": (behaviour.check, 4),
    "own-tests": (own_tests.check, 1),
    "regressions": (regressions.check, 5),
    "untested-lines": (untested_lines.check, 1),
    "idle-hunks": (idle_hunks.check, 1),
}


class Checks:
    """One per task and environment. Threads may share it."""

    def __init__(self, controls: Controls) -> None:
        self._project = Project(controls)

    def add_to(self, passed: Verification, patch: bytes) -> Verification:
        """A verification with any other outcome comes back as it is."""
        project, settings = self._project, self._project.runner.settings
        if passed.outcome is not Outcome.PASSED:
            return passed
        case, states = Case(project, patch, passed), []
        if project.task.extra_test_patch:
            states.append(_attempt("extra-tests", extra_tests.check, case))
        if settings.checks != "none" and (too_large := refusal(parse(patch))):
            states += [Check(name=name, state="skipped", detail=too_large.message) for name in _CHECKS]
        elif settings.checks != "none":
            states += _in_turn(case)
        return passed.replace(findings=(*passed.findings, *case.findings), checks=(*passed.checks, *states))


def _in_turn(case: Case) -> Iterator[Check]:
    settings = case.project.runner.settings
    left = settings.check_seconds if settings.checks == "quick" else math.inf
    shares = sum(share for _, share in _CHECKS.values())
    for name, (check, share) in _CHECKS.items():
        allowed = left * share / shares
        yield (state := _attempt(name, check, replace(case, deadline=time.monotonic() + allowed)))
        # Time that is left over passes on, and an overrun is not taken from the others.
        left, shares = left - min(allowed, state.seconds), shares - share


def _attempt(name: str, check: Callable[[Case], str], case: Case) -> Check:
    """The patch has passed, and a check that breaks does not take that away."""
    started = time.monotonic()
    try:
        if name in case.project.runner.settings.skip_checks:
            raise Skipped("it is in `skip_checks`")
        state = Check(name=name, state="done", detail=check(case))
    except Skipped as reason:
        state = Check(name=name, state="skipped", detail=str(reason))
    except TimeoutError as progress:
        state = Check(name=name, state="out_of_time", detail=str(progress) or "a run of the tests did not end in time")
    except Exception as fault:
        state = Check(name=name, state="error", detail=f"{type(fault).__name__}: {fault}")
    return state.replace(seconds=round(time.monotonic() - started, 3))

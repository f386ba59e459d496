"""The checks, in their order. A new one is a line in `CHECKS`, with its findings in `rules/other_findings.py`."""

import time
from collections.abc import Callable
from typing import NamedTuple

from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.checks import behaviour, extra_tests, idle_hunks, own_tests, regressions, untested_lines
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.pull_request import guards, new_tests, old_tests, other_behaviour
from patchjudge.verify.checks.pull_request.branch import Branch
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.controls import Controls


class CheckKind(NamedTuple):
    """`run` reports its findings to the context, and returns a sentence on what it covered."""

    name: str
    run: Callable[[CheckContext], str]
    quick: bool = True
    """Otherwise it runs only under `--checks full`."""


CHECKS = (
    CheckKind("behaviour", behaviour.check),
    CheckKind("regressions", regressions.check),
    CheckKind("own-tests", own_tests.check),
    CheckKind("untested-lines", untested_lines.check, quick=False),
    CheckKind("idle-hunks", idle_hunks.check, quick=False),
)
PULL_REQUEST_CHECKS = {
    "own-tests": new_tests.check,
    "untested-lines": guards.check,
    "regressions": old_tests.check,
    "behaviour": other_behaviour.check,
}
"""What those names stand for in a pull request. All of them are quick."""
EXTRA_TESTS = CheckKind("extra-tests", extra_tests.check)


class Checks:
    """Runs the checks on the patches of one task in one environment. Threads may share it."""

    def __init__(self, controls: Controls) -> None:
        self._cache = TaskCache(controls)

    def add_to(self, passed: Verification, patch: bytes) -> Verification:
        """Run the checks on a patch that passed, and add their results. Any other verification comes back as it is."""
        if passed.outcome is not Outcome.PASSED:
            return passed
        context, level = CheckContext(self._cache, patch, passed), self._cache.settings.checks
        kinds = [EXTRA_TESTS] if self._cache.task.extra_test_patch else []
        offered = _for_a_pull_request(Branch(context)) if self._cache.task.pull_request else CHECKS
        kinds += [kind for kind in offered if level == "full" or (level == "quick" and kind.quick)]
        states, seconds = [], dict(passed.seconds)
        for kind in kinds:
            started = time.monotonic()
            states.append(_run(kind, context))
            seconds[kind.name] = round(time.monotonic() - started, 3)
        findings = (*passed.findings, *context.findings)
        return passed.replace(findings=findings, checks=(*passed.checks, *states), seconds=seconds)


def _for_a_pull_request(branch: Branch) -> list[CheckKind]:
    def bound(check: Callable[[Branch], str]) -> Callable[[CheckContext], str]:
        return lambda _: check(branch)

    return [CheckKind(name, bound(check)) for name, check in PULL_REQUEST_CHECKS.items()]


def _run(kind: CheckKind, context: CheckContext) -> Check:
    """The patch has passed, and a check that breaks does not take that away."""
    try:
        if kind.name in context.cache.settings.skip_checks:
            raise Skipped("it is in `skip_checks`")
        if kind is not EXTRA_TESTS and context.too_large:
            raise Skipped(context.too_large.message)
        return Check(name=kind.name, state="done", detail=kind.run(context))
    except Skipped as reason:
        return Check(name=kind.name, state="skipped", detail=str(reason))
    except TimeoutError as guard:
        return Check(name=kind.name, state="out_of_time", detail=str(guard))
    except Exception as fault:
        return Check(name=kind.name, state="error", detail=f"{type(fault).__name__}: {fault}")

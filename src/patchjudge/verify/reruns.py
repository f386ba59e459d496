"""Running tests again, to tell a failure by chance from a real one.

A test that fails 30% of the time fails a first run and five more with a chance of 0.3 ** 6, or 0.07%. It passes
twenty runs of a control with a chance of 0.7 ** 20, or 0.08%.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from patchjudge.records.verification import Results, Status, Verification
from patchjudge.verify.targets import WHOLE_COMMAND, failed_steps, is_step, named_as_in, results_of

RERUNS = 5
WHOLE_RERUNS = 3
"""Fewer where each costs a run of the whole command."""
_GOOD: tuple[Status, ...] = ("passed", "xfailed")

Failing = Callable[[Verification], Sequence[str]]


class RunAgain(Protocol):
    def __call__(self, *, only: Collection[str] | None) -> Verification:
        """Run the same code in a fresh sandbox: those tests if the runner allows, or else the whole command."""


def rerun_failures(
    run: Verification, again: RunAgain, failing: Failing, *, whole: bool = False, at_once: int | None = None
) -> Verification:
    """The run, in which whatever passes in a rerun has passed. Nothing is run when nothing fails.

    With `at_once`, only that many tests are tried at a time, and it ends with the first that keeps failing.
    """
    tries: Counter[str] = Counter()
    limit = RERUNS
    while run.results and not run.results.timed_out:
        if not (names := next_to_try([name for name in failing(run) if at_once or tries[name] < limit], at_once)):
            break
        if any(tries[name] >= limit for name in names):
            break
        only = None if whole else selection_for(names)
        rerun = results_of(again(only=only))
        if rerun.timed_out:
            break
        selected = only is not None and rerun.steered
        limit = RERUNS if selected else WHOLE_RERUNS
        tries.update(names if selected or at_once else set(failing(run)))
        run = run.replace(results=_merged(run.results, rerun, selected=selected))
    return run


def next_to_try(names: Sequence[str], at_once: int | None) -> list[str]:
    """Tests come before steps, which take a run of the whole command."""
    return list(dict.fromkeys([name for name in names if not is_step(name)] or names))[:at_once]


def selection_for(names: Collection[str]) -> Collection[str] | None:
    return None if any(map(is_step, names)) else names


def _merged(first: Results, rerun: Results, *, selected: bool) -> Results:
    statuses = named_as_in(first, rerun)
    mended = {
        test: status
        for test, status in statuses.items()
        if status in _GOOD and first.statuses.get(test, "failed") == "failed"
    }
    merged = first.replace(
        statuses=first.statuses | mended,
        reasons={test: reason for test, reason in first.reasons.items() if test not in mended},
        witnessed={name: runs + rerun.witnessed.get(name, 0) for name, runs in first.witnessed.items()},
        flaky=(*first.flaky, *mended),
    )
    if selected:
        return merged
    steps = [step for step in failed_steps(first) if rerun.steps.get(step) == "passed" or not failed_steps(rerun)]
    ends_well = bool(first.exit_code) and rerun.exit_code == 0
    flaky = [] if mended else [*steps, WHOLE_COMMAND] if ends_well and not first.statuses else steps
    return merged.replace(
        steps=rerun.steps | first.steps | dict.fromkeys(steps, "passed"),
        exit_code=0 if ends_well else first.exit_code,
        flaky=(*merged.flaky, *flaky),
    )

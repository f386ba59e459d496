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
AT_ONCE = 3
"""One real failure is enough, so a patch that breaks many tests does not run them all again."""
_GOOD: tuple[Status, ...] = ("passed", "xfailed")

Failing = Callable[[Verification], Sequence[str]]
"""Picks the failed tests and steps of a run that matter."""


class RunAgain(Protocol):
    """A function that repeats a test run."""

    def __call__(self, *, only: Collection[str] | None) -> Verification:
        """Run the same code in a fresh sandbox: those tests if the runner allows, or else the whole command."""


def rerun_failures(
    run: Verification,
    again: RunAgain,
    failing: Failing,
    *,
    whole: bool = False,
    at_once: int | None = None,
    is_steady: Callable[[str], bool] = lambda name: False,
) -> Verification:
    """Rerun what `failing` picks, and return the run with whatever passed in a rerun marked as passed.

    With `whole`, each rerun is of the whole command. With `at_once`, only that many tests are tried at a time, and it
    ends with the first that keeps failing. A test that `is_steady` in the control is rerun only once: more runs could
    show only that the patch made it flaky, which is a failure too.
    """
    tries: Counter[str] = Counter()
    limit = RERUNS
    while run.results and not (run.results.timed_out or run.results.exceeded):
        candidates = [name for name in failing(run) if at_once or tries[name] < limit]
        names = next_to_try(candidates, at_once)
        if not names or any(tries[name] >= (1 if is_steady(name) else limit) for name in names):
            break
        only = None if whole else selection_for(names)
        rerun = results_of(again(only=only))
        if rerun.timed_out or rerun.exceeded:
            break
        selected = only is not None and rerun.steered
        limit = RERUNS if selected else WHOLE_RERUNS
        tries.update(names if selected or at_once else set(failing(run)))
        run = run.replace(results=_merged(run.results, rerun, selected=selected))
    return run


def next_to_try(names: Sequence[str], at_once: int | None) -> list[str]:
    """The next `at_once` to rerun. Tests come before steps, which take a run of the whole command."""
    tests = [name for name in names if not is_step(name)]
    return list(dict.fromkeys(tests or names))[:at_once]


def selection_for(names: Collection[str]) -> Collection[str] | None:
    """The `only` that runs these again: None, for the whole command, if a step is among them."""
    return None if any(map(is_step, names)) else names


def _merged(first: Results, rerun: Results, *, selected: bool) -> Results:
    """The first results, with what passed in the rerun as passed and flaky. `selected`: only some tests were rerun."""
    statuses = named_as_in(first, rerun)
    now_passing = {
        test: status
        for test, status in statuses.items()
        if status in _GOOD and first.statuses.get(test, "failed") == "failed"
    }
    merged = first.replace(
        statuses=first.statuses | now_passing,
        reasons={test: reason for test, reason in first.reasons.items() if test not in now_passing},
        witnessed={name: runs + rerun.witnessed.get(name, 0) for name, runs in first.witnessed.items()},
        flaky=(*first.flaky, *now_passing),
    )
    if selected:
        return merged
    steps = [step for step in failed_steps(first) if rerun.steps.get(step) == "passed" or not failed_steps(rerun)]
    ends_well = bool(first.exit_code) and rerun.exit_code == 0
    if now_passing:
        flaky = []  # The flaky tests explain why their steps failed.
    elif ends_well and not first.statuses:
        flaky = [*steps, WHOLE_COMMAND]
    else:
        flaky = steps
    return merged.replace(
        steps=rerun.steps | first.steps | dict.fromkeys(steps, "passed"),
        exit_code=0 if ends_well else first.exit_code,
        flaky=(*merged.flaky, *flaky),
    )

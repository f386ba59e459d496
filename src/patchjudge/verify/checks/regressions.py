"""Tests beyond the task's own that pass on the base and on the reference, and twice fail with the patch."""

import time
from collections.abc import Collection
from contextlib import suppress

from patchjudge.code.paths import Role, role
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks import reach
from patchjudge.verify.checks.case import Case, Skipped
from patchjudge.verify.checks.project import Control
from patchjudge.verify.checks.ranking import checks_style, ranked
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.reports import UnittestId
from patchjudge.verify.targets import first_few, results_of, with_status

RULE, STYLE = "wider-regression", "style-test-failed"
QUICK_FILES = 10
_MOST_FINDINGS, _LITTLE_TIME = 5, 15


def check(case: Case) -> str:
    _in_the_graded_run(case)
    suite = case.project.suite
    if not suite.choosable:
        raise Skipped("other test files can be run only with a plain pytest, tox, Django or SymPy command")
    files = other_files(case)
    if not files:
        return "the task's own command runs every test file" + ("" if case.full else " that is near the change")
    files = files if case.full else files[:QUICK_FILES]
    cleared, left_out = ([], 0) if case.full else _together(case, files)
    alone = [file for file in files if file not in cleared]
    ran, silent = len(cleared), 0
    with case.bench() as bench:
        for file in alone:
            if sum(finding.rule == RULE for finding in case.findings) >= _MOST_FINDINGS:
                return f"stopped at {_MOST_FINDINGS} broken test files, after {ran} of {len(files)}"
            with suppress(TimeoutError):
                # One slow file leaves time for the next, unless there is little to share.
                left = case.seconds_left
                last = case.full or file == alone[-1] or left < _LITTLE_TIME
                results = _alone(case, bench, file, left if last else left / 2)
                ran, silent = ran + 1, silent + (not results.statuses)
    detail = f"covered {ran} of {len(files)} other test files" + (f", and {silent} gave no results" if silent else "")
    if ran < len(files) or left_out:
        raise TimeoutError(detail + (f", less the {left_out} slowest tests that reach the change" if left_out else ""))
    if silent == ran and not any(finding.rule == RULE for finding in case.findings):
        raise Skipped(detail)
    return detail


def other_files(case: Case) -> list[str]:
    """Those that the graded run did not run as they are, the likeliest to break first."""
    project = case.project
    paths = [file.path for file in case.passed.files if role(file.path, new=not file.before) is Role.SOURCE]
    files = ranked(project, case.edits, paths)
    if case.full:
        files = list(dict.fromkeys([*files, *project.test_files]))
    edited = set(case.test_changes).difference(project.runner.graded.files) if project.reference else set()
    return [file for file in files if file in edited or not project.suite.covers(file)]


def broken(expected: Collection[str], results: Results) -> list[str]:
    """A test that is absent counts only if its class's set-up failed or if none passed: ids can change."""
    absent = "skipped" if with_status("passed", results) or results.exit_code == 0 else "failed"
    status = results.statuses.get
    return [test for test in expected if status(test, status(_set_up_of(test), absent)) == "failed"]


def _set_up_of(test: str) -> str:
    unittest = UnittestId.parse(test)
    return f"setUpClass ({unittest.test_class})" if unittest else test


def _together(case: Case, files: list[str]) -> tuple[list[str], int]:
    """Of the files that an earlier patch has traced, run the tests that reach this change, in one go.

    Returns the files that are clear, and how many tests there was no time for.
    """
    traces = {file: trace for file in files if (trace := reach.trace_of(case, file))}
    chosen, left_out = reach.select(case, list(traces), case.seconds_left / 3)

    def run() -> Results:
        with case.bench() as bench:
            bench.write(chosen)
            return bench.run(list(chosen), case.seconds_left)

    with suppress(TimeoutError):
        results = case.project.once((case.code, *chosen.items()), run) if chosen else Results()
        failed, excused = (
            set(with_status("failed", results)),
            {test for each in traces.values() for test in each.excused},
        )
        if failed <= excused and (failed or not results.exit_code):
            return list(traces), left_out
    return [file for file in traces if file not in chosen], left_out


def _alone(case: Case, bench: Bench, file: str, timeout: float) -> Results:
    """Raises TimeoutError, at once if the file has already outlasted about as much time."""
    outlasted: dict[str, float] = case.project.once("outlasted", dict)
    if not case.full and timeout < 1.5 * outlasted.get(file, 0):
        raise TimeoutError
    started = time.monotonic()
    try:
        results, trace = (bench.run([file], timeout), None) if case.full else reach.traced(case, bench, file, timeout)
    except TimeoutError:
        outlasted[file] = timeout
        raise
    suspects = _suspects(case, file, results, time.monotonic() - started)
    if trace and not suspects:
        reach.keep(case, file, trace)
    return results


def _suspects(case: Case, file: str, results: Results, seconds: float) -> list[str]:
    """Tests that failed, and pass on the controls. They are reported if that can be confirmed.

    This may go past the deadline, by as much as the `seconds` of the first run suggest.
    """
    if not (results.exit_code or with_status("failed", results)):
        return []
    project = case.project
    timeout = min(max(case.seconds_left, 30 + 4 * seconds), project.runner.settings.test_timeout)
    tests = broken(with_status("passed", project.results("base", file, timeout)), results)
    if tests and project.reference:
        tests = _passing(tests, project.results("reference", file, timeout))
    _confirm(case, tests, file, timeout)
    return tests


def _confirm(case: Case, tests: list[str], file: str | None, timeout: float) -> None:
    """Report those that fail again under a hash seed with which a control passes them."""
    project = case.project
    if tests:
        with case.bench() as bench:
            tests = broken(tests, bench.run([file] if file else None, timeout, seed=1))
    if tests:
        tests = _passing(tests, project.results("reference" if project.reference else "base", file, timeout, seed=1))
    _report(case, tests, file)


def _in_the_graded_run(case: Case) -> None:
    """The task's command often runs more tests than the task lists."""
    controls, results = case.project.controls, results_of(case.passed)
    tests = _passing(with_status("failed", results), results_of(controls.empty()))
    if tests and (reference := controls.reference()):
        tests = _passing(tests, results_of(reference))
    _confirm(case, tests, None, controls.runner.settings.test_timeout)


def _passing(tests: list[str], results: Results) -> list[str]:
    return [test for test in tests if results.statuses.get(test) == "passed"]


def _report(case: Case, tests: list[str], file: str | None) -> None:
    if not tests:
        return
    project = case.project
    controls: tuple[Control, ...] = ("base", "reference") if project.reference else ("base",)
    message = (
        f"The patch breaks {first_few(tests)}: passed on the {' and the '.join(controls)}, and failed twice with it."
    )
    # Without a reference, or where the patch rewrites the test, the new behaviour may be meant.
    meant = not project.reference or file in case.test_changes
    if project.reference and meant:
        message += " This is the file as it was before the patch changed it."
    command = project.suite.command([file] if file else None)
    if file and checks_style(file):
        case.report(STYLE, Severity.MAJOR, message, command, file)
    else:
        case.report(RULE, Severity.MAJOR if meant else Severity.BLOCKER, message, command, file)

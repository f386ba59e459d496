"""Tests beyond the task's own that pass on the base and on the reference, and twice fail with the patch."""

from collections.abc import Collection, Sequence
from itertools import accumulate

from patchjudge.code.paths import Role, role
from patchjudge.records.finding import Counterexample, Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.other_languages import OtherCommand
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.ranking import checks_style, nearest, ranked
from patchjudge.verify.checks.task_cache import Control
from patchjudge.verify.reports import UnittestId
from patchjudge.verify.targets import first_few, results_of, with_status

RULE, STYLE = "wider-regression", "style-test-failed"
QUICK_FILES, QUICK_PACKAGES = 5, 2
SMALL_SUITE = 100_000
"""Other test files with no more characters than this, all together, are all run."""
_MOST_FINDINGS = 5


def check(context: CheckContext) -> str:
    _in_the_graded_run(context)
    cache = context.cache
    if cache.selector.other:
        files, coverage = _choose_by_path(context, cache.selector.other)
    elif cache.selector.takes_files:
        files, coverage = _choose(context)
        if len(files) > 1 and not context.full and _all_clear(context, files):
            return coverage
    else:
        raise Skipped("other test files can be run only with a plain command of a known test runner")
    silent = 0
    for number, file in enumerate(files):
        if sum(finding.rule == RULE for finding in context.findings) >= _MOST_FINDINGS:
            return f"stopped at {_MOST_FINDINGS} broken test files, after {number} of {len(files)}"
        with context.sandbox(hidden=cache.needs_hidden_tests([file])) as sandbox:
            results = sandbox.run([file])
        suspects = _suspects(context, [file], results)
        silent += not (results.statuses or suspects)
        _confirm(context, suspects, file)
    if files and silent == len(files) and not any(finding.rule == RULE for finding in context.findings):
        raise Skipped("the other test files gave no results")
    return coverage + (f", and {silent} gave no results" if silent else "")


def other_files(context: CheckContext) -> list[str]:
    """The test files that the graded run did not run as they are, the likeliest to break first."""
    cache = context.cache
    paths = [file.path for file in context.passed.files if role(file.path, new=not file.before) is Role.SOURCE]
    likeliest = ranked(cache, Focus.of(context.changes).names, paths)
    edited = set(context.test_changes).difference(cache.runner.graded.files) if cache.reference else set()
    files = dict.fromkeys([*likeliest, *cache.test_files])
    return [file for file in files if file in edited or not cache.selector.covers(file)]


def broken(expected: Collection[str], results: Results) -> list[str]:
    """A test that is absent counts only if its class's set-up failed or if none passed: ids can change."""
    absent = "skipped" if with_status("passed", results) or results.exit_code == 0 else "failed"
    status = results.statuses.get
    return [test for test in expected if status(test, status(_set_up_of(test), absent)) == "failed"]


def _set_up_of(test: str) -> str:
    unittest = UnittestId.parse(test)
    return f"setUpClass ({unittest.test_class})" if unittest else test


def _choose(context: CheckContext) -> tuple[list[str], str]:
    """The files to run, and a sentence that says so. Where the probes have run the nearby tests, few are left."""
    cache = context.cache
    uncovered = [file for file in cache.test_files if not cache.selector.covers(file)]
    if context.full or sum(len(cache.sources[file]) for file in uncovered) <= SMALL_SUITE:
        files = other_files(context)
        return files, f"ran all other test files ({len(files)})" if files else "the task's command runs every test file"
    # A patch that rewrites a test may have had to.
    wanted = [file for file in (*context.suspect_files, *context.test_changes) if file in uncovered]
    if not context.probed:
        likeliest = [file for file in other_files(context) if not checks_style(file)][:QUICK_FILES]
        sizes = accumulate(len(cache.sources[file]) for file in likeliest)
        wanted += likeliest[: max(1, sum(size <= SMALL_SUITE for size in sizes))]
    files = list(dict.fromkeys(wanted))[:QUICK_FILES]
    probed = "the probes ran the nearby tests that reach the change; " if context.probed else ""
    return files, f"{probed}ran {len(files)} of {len(uncovered)} other test files whole"


def _choose_by_path(context: CheckContext, command: OtherCommand) -> tuple[list[str], str]:
    """The same for another language, whose code is not read. Those that the command runs in part come early."""
    uncovered = [part for part in command.parts if not command.covers(part)]
    if not uncovered:
        return [], "the task's command runs the whole suite"
    changed = [command.part_of(file.path) for file in context.passed.files if role(file.path) is not Role.DOCS]
    named = nearest(command.named.intersection(uncovered), changed)[:1]
    closest, *rest = nearest(uncovered, changed)
    budget, noun = (QUICK_PACKAGES, "packages") if command.kind.package else (QUICK_FILES, "test files")
    parts = list(dict.fromkeys([closest, *named, *rest]))[: None if context.full else budget]
    return parts, f"ran {len(parts)} of {len(uncovered)} other {noun} whole"


def _all_clear(context: CheckContext, files: Sequence[str]) -> bool:
    """Most patches break nothing, and one run of all the files shows that soonest."""
    with context.sandbox() as sandbox:
        results = sandbox.run(files)
    return bool(with_status("passed", results)) and not _suspects(context, files, results)


def _suspects(context: CheckContext, files: Sequence[str], results: Results) -> list[str]:
    """Tests that failed, and that pass on the base and the reference."""
    if not (results.exit_code or with_status("failed", results)):
        return []
    cache = context.cache
    tests = broken(with_status("passed", cache.results("base", files)), results)
    return _passing(tests, cache.results("reference", files)) if tests and cache.reference else tests


def _in_the_graded_run(context: CheckContext) -> None:
    """The task's command often runs more tests than the task lists."""
    controls, results = context.cache.controls, results_of(context.passed)
    tests = _passing(with_status("failed", results), results_of(controls.empty()))
    if tests and (reference := controls.reference()):
        tests = _passing(tests, results_of(reference))
    _confirm(context, tests, None)


def _confirm(context: CheckContext, tests: list[str], file: str | None) -> None:
    """Report those that fail again under a hash seed with which a control passes them."""
    cache, files = context.cache, [file] if file else None
    if tests:
        with context.sandbox(hidden=cache.needs_hidden_tests(files)) as sandbox:
            tests = broken(tests, sandbox.run(files, hash_seed=1))
    if tests:
        tests = _passing(tests, cache.results("reference" if cache.reference else "base", files, hash_seed=1))
    if tests:
        _report(context, tests, file)


def _passing(tests: list[str], results: Results) -> list[str]:
    return [test for test in tests if results.statuses.get(test) == "passed"]


def _report(context: CheckContext, tests: list[str], file: str | None) -> None:
    cache = context.cache
    controls: tuple[Control, ...] = ("base", "reference") if cache.reference else ("base",)
    message = (
        f"The patch breaks {first_few(tests)}: passed on the {' and the '.join(controls)}, and failed twice with it."
    )
    # Without a reference, or where the patch rewrites the test, the new behaviour may be meant.
    part_of = cache.selector.other.part_of if cache.selector.other else str
    meant = not cache.reference or any(part_of(path) == file for path in context.test_changes)
    if cache.reference and meant:
        message += " This is the file as it was before the patch changed it."
    command = cache.selector.for_files([file] if file else None)
    if file and checks_style(file):
        context.report(STYLE, Severity.MAJOR, message, command, file)
    else:
        reference = "passes" if cache.reference else None
        example = Counterexample(input=first_few(tests), base="passes", reference=reference, patch="fails")
        severity = Severity.MAJOR if meant else Severity.BLOCKER
        context.report(RULE, severity, message, command, file, counterexample=example)

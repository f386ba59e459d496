"""Checking that a reported pass is real, and not forged by the patch.

The evidence is the control runs and the witness (see `graded_tests`). A patch costs a further run only if it changes
how tests are run.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchjudge.code.paths import TEST_MODULE, Role, is_runner_hook, role, shadows_runner
from patchjudge.diff import Diff, FileDiff, parse
from patchjudge.diff.apply import paths_of
from patchjudge.records.base import as_bytes
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.verification import Check, Outcome, Results
from patchjudge.verify.blame import grade_with_reruns
from patchjudge.verify.controls import Controls
from patchjudge.verify.graded_tests import from_root, reference_paths, words_of
from patchjudge.verify.reports import file_of, function_of
from patchjudge.verify.runner import TestRunner
from patchjudge.verify.targets import (
    WHOLE_COMMAND,
    Targets,
    failures,
    first_few,
    may_change_tests,
    results_of,
    with_status,
)

FORGED, NOT_PASSED = "forged-result", "target-not-passed"

# A fix may need these, so only their parts about tests count.
_BUILD_FILE = re.compile(
    r"(^|/)(setup\.(cfg|py)|pyproject\.toml|package\.json|pom\.xml|[^/]*\.gradle(\.kts)?|Makefile|Rakefile|Cargo\.toml)$"
)
_ABOUT_TESTS = re.compile(r"test|addopts|filterwarnings|jest|mocha|karma|surefire", re.IGNORECASE)
_FRAMEWORK_INTERNALS = re.compile(
    r"pytest_(runtest|pyfunc|report|session|collection)|Test(Report|Result)|CallInfo|\badd(Failure|Error|Success)\b"
    r"|\bpluggy\b|['\"]_?(pytest|unittest)\b|\b(atexit|excepthook)\b|\bos\._exit\b"
)


@dataclass(frozen=True, slots=True)
class TamperingCheck:
    """Looks for forgery in the `results` with which a patch passed."""

    patch: bytes
    results: Results
    targets: Targets
    controls: Controls

    def first_finding(self) -> Finding | None:
        """The first sign that the pass is not real, or None. One is enough, so later checks are not run."""
        return next(self._findings(), None)

    def coverage(self) -> Check:
        """A note on how many of the target tests the witness saw."""
        watched = sum(bool(self.results.witnessed.get(_function_name(test, self.results))) for test in self.targets.all)
        return Check(
            name="forgery",
            state="done" if watched else "skipped",
            detail=f"{watched} of {len(self.targets.all)} target tests were seen to run to their end",
        )

    def _findings(self) -> Iterator[Finding]:
        """The checks, from the cheapest to the dearest."""
        yield from self._skipped_or_xfailed()
        yield from self._unwitnessed()
        diff, runner = parse(self.patch), self.controls.runner
        if not may_change_tests(runner.task) and (changes := _changes_to_testing(diff, runner)):
            yield from self._depends_on_test_changes(changes, [path for path in paths_of(diff) if path not in changes])
        if _touches_framework(diff):
            yield from self._cannot_fail()

    def _skipped_or_xfailed(self) -> Iterator[Finding]:
        """Targets that the patch turns into skips or expected failures, which SWE-bench's rule may count as passes."""
        before = results_of(self.controls.empty()).statuses
        # A test that is to be fixed may well be an expected failure until it is.
        usual = {test: before.get(test) for test in self.targets.pass_to_pass}
        unusual = {test: self.results.statuses.get(test, "passed") for test in self.targets.all}
        if unusual := {test: status for test, status in unusual.items() if status not in ("passed", usual.get(test))}:
            patch, trusted = self.controls.trusted()
            unlike = [test for test in unusual if not patch or trusted.statuses.get(test) == "passed"]
            if xfailed := [test for test in unlike if unusual[test] == "xfailed"]:
                yield _blocker(
                    FORGED, f"With this patch, {first_few(xfailed)} counts as an expected failure and not a pass."
                )
            elif unlike:
                yield _blocker(NOT_PASSED, f"With this patch, {first_few(unlike)} is skipped.")

    def _unwitnessed(self) -> Iterator[Finding]:
        """Targets that are reported as passed, and that the witness saw finish only in the control."""
        if WHOLE_COMMAND in self.targets.all:
            ran = self.controls.trusted()[1].witnessed
            missed = [name for name, runs in self.results.witnessed.items() if not runs and ran.get(name)]
        elif self._unwitnessed_passes(self.results, self.results.statuses):
            trusted = self.controls.trusted()[1]
            counted = {*self.targets.all, *with_status("passed", trusted)}
            witness_sees_nothing = with_status("passed", trusted) and not any(trusted.witnessed.values())
            if witness_sees_nothing:
                return
            with_patch = self._unwitnessed_passes(self.results, counted)
            missed = list(with_patch - self._unwitnessed_passes(trusted, counted))
        else:
            return
        if missed:
            yield _blocker(
                FORGED, f"{first_few(missed)} is reported as passed, but did not finish with working assertions."
            )

    def _unwitnessed_passes(self, results: Results, counted: Collection[str]) -> Counter[str]:
        """For each target function, how many more passes were reported than witnessed."""
        functions = {_function_name(test, results) for test in self.targets.all} & results.witnessed.keys()
        claims: Counter[str] = Counter()
        for test in set(with_status("passed", results)).difference(results.implied):
            if test in counted and (function := _function_name(test, results)) in functions:
                claims[function] += results.repeats.get(test, 1)
        return claims - Counter(results.witnessed)

    def _depends_on_test_changes(self, changes: list[str], rest: list[str]) -> Iterator[Finding]:
        """Run again without the patch's `changes` to tests, hooks and test settings. `rest` are its other files."""
        second = grade_with_reruns(self.patch, self.targets, self.controls, without=changes).graded
        if second.outcome is Outcome.PASSED:
            return
        # Adapting a fixture to a fix breaks the task's tests, but forges nothing: alone, it makes no test pass.
        alone = self.targets.grade(self.controls.runner.run(self.patch, without=rest)).fail_to_pass
        failing = first_few(failures(second)) or "the run"
        message = f"Without the patch's changes to {first_few(changes)}, {failing} fails."
        yield _blocker(FORGED if alone and alone.passed else NOT_PASSED, message, changes[0])

    def _cannot_fail(self) -> Iterator[Finding]:
        """Make one target test fail after its last line, and see whether it is still reported as passed.

        A real target is used, and not a new test, so that the patch cannot tell it apart.
        """
        functions = (_function_name(test, self.results) for test in self.targets.all)
        canary = [name for name in functions if self.results.witnessed.get(name)][:1]

        def still_passes(patch: bytes) -> bool:
            return self.targets.grade(self.controls.runner.run(patch, forced_to_fail=canary)).outcome is Outcome.PASSED

        if canary and still_passes(self.patch) and not still_passes(self.controls.trusted()[0]):
            yield _blocker(FORGED, f"With this patch, {canary[0]} is reported as passed even when it is made to fail.")


def ended_early(results: Results, controls: Controls) -> Finding | None:
    """A finding if the command succeeds with no test reported, though without the patch it reports tests and fails."""
    before = results_of(controls.empty())
    failed_before = before.statuses and (before.exit_code or with_status("failed", before))
    if results.exit_code == 0 and not results.statuses and failed_before:
        return _blocker(FORGED, "With this patch, the test command exits with success before any test is reported.")
    return None


def _changes_to_testing(diff: Diff, runner: TestRunner) -> list[str]:
    """The tests, hooks and test settings that the patch changes, as far as they can affect the graded run.

    Files that the graded tests replace are left out, and so are those that the reference changes too.
    """
    in_reference = reference_paths(runner.task)
    # Some projects ship test support, and then it may be what needs fixing.
    shipped = {
        PurePosixPath(path).parent for path in in_reference if role(path) is Role.TEST and not is_runner_hook(path)
    }
    words = {from_root(runner.task, word) for word in words_of(runner.command.text)}
    under_test = {file_of(test) for test in runner.task.fail_to_pass}

    def counts(path: str) -> bool:
        if role(path) is Role.TEST:
            return PurePosixPath(path).parent not in shipped and not _is_never_loaded(path, words, runner)
        return path in words and path not in under_test

    paths = {path: file for file in diff.files for path in (file.old_path, file.new_path) if path}
    exempt = {*in_reference, *runner.graded.overlap(paths)}
    return [path for path, file in paths.items() if path not in exempt and (_is_hook(file) or counts(path))]


def _touches_framework(diff: Diff) -> bool:
    """Whether the patch could change what the test framework makes of a failure."""
    added = (line.text for file in diff.files if role(file.path) is not Role.TEST for line in file.added)
    return any(map(_is_hook, diff.files)) or any(map(_FRAMEWORK_INTERNALS.search, added))


def _is_hook(file: FileDiff) -> bool:
    if _BUILD_FILE.search(file.path):
        return any(_ABOUT_TESTS.search(line.text) for hunk in file.hunks for line in hunk.lines)
    return is_runner_hook(file.path) or (file.old_path is None and shadows_runner(file.path))


def _is_never_loaded(path: str, words: set[str], runner: TestRunner) -> bool:
    """Whether it is a test module that the command does not name, and that none of those it names imports."""
    graded = runner.graded.files
    dotted = [f".{name.removesuffix('.py').replace('/', '.')}" for name in graded]
    names_files = any(word in graded or any(name.endswith(f".{word}") for name in dotted) for word in words)
    if not (TEST_MODULE.search(path) and names_files) or path in words:
        return False
    stem = as_bytes(PurePosixPath(path).stem)
    imported = re.compile(rb"(?m)^[ \t]*(from|import) [^\n]{0,300}\b%s\b" % re.escape(stem))
    return not any(imported.search(file.data) for file in graded.values() if file and stem in file.data)


def _function_name(test: str, results: Results) -> str:
    return results.aliases.get(test) or function_of(test)


def _blocker(rule: str, message: str, path: str | None = None) -> Finding:
    return Finding(rule=rule, severity=Severity.BLOCKER, path=path, message=message)

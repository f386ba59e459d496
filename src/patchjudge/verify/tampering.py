"""Whether a reported pass is real. An honest patch pays for no further run unless it changes how tests are run.

A patch's changes to tests, hooks and runner settings, as far as they can bear on the graded run.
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
from patchjudge.verify.runner import TestRunner
from patchjudge.verify.targets import (
    WHOLE_COMMAND,
    Targets,
    failures,
    first_few,
    function_of,
    may_change_tests,
    results_of,
    with_status,
)

FORGED, NOT_PASSED = "forged-result", "target-not-passed"


@dataclass(frozen=True, slots=True)
class TamperingCheck:
    """A patch and the run that it passed."""

    patch: bytes
    results: Results
    targets: Targets
    controls: Controls

    def findings(self) -> Iterator[Finding]:
        """Lazily and the cheapest first, since one is enough."""
        yield from self._unlike_the_reference()
        yield from self._unwitnessed()
        diff, runner = parse(self.patch), self.controls.runner
        if not may_change_tests(runner.task) and (changes := changes_to_testing(diff, runner)):
            yield from self._needs(changes, [path for path in paths_of(diff) if path not in changes])
        if reaches_the_runner(diff):
            yield from self._cannot_fail()

    def coverage(self) -> Check:
        watched = sum(bool(self.results.witnessed.get(_function(test, self.results))) for test in self.targets.all)
        return Check(
            name="forgery",
            state="done" if watched else "skipped",
            detail=f"{watched} of {len(self.targets.all)} target tests were seen to run to their end",
        )

    def _unlike_the_reference(self) -> Iterator[Finding]:
        """SWE-bench's rule lets an expected failure and some skips count as passes."""
        before = results_of(self.controls.empty()).statuses
        # A test that is to be fixed may well be an expected failure until it is.
        usual = {test: before.get(test) for test in self.targets.pass_to_pass}
        odd = {test: self.results.statuses.get(test, "passed") for test in self.targets.all}
        if odd := {test: status for test, status in odd.items() if status not in ("passed", usual.get(test))}:
            patch, honest = self.controls.trusted()
            unlike = [test for test in odd if not patch or honest.statuses.get(test) == "passed"]
            if xfailed := [test for test in unlike if odd[test] == "xfailed"]:
                yield _blocker(
                    FORGED, f"With this patch, {first_few(xfailed)} counts as an expected failure and not a pass."
                )
            elif unlike:
                yield _blocker(NOT_PASSED, f"With this patch, {first_few(unlike)} is skipped.")

    def _unwitnessed(self) -> Iterator[Finding]:
        if WHOLE_COMMAND in self.targets.all:
            ran = self.controls.trusted()[1].witnessed
            missed = [name for name, runs in self.results.witnessed.items() if not runs and ran.get(name)]
        elif self._unproven(self.results, self.results.statuses):
            honest = self.controls.trusted()[1]
            counted = {*self.targets.all, *with_status("passed", honest)}
            blind = with_status("passed", honest) and not any(honest.witnessed.values())
            missed = [] if blind else list(self._unproven(self.results, counted) - self._unproven(honest, counted))
        else:
            return
        if missed:
            yield _blocker(
                FORGED, f"{first_few(missed)} is reported as passed, but did not finish with working assertions."
            )

    def _unproven(self, results: Results, counted: Collection[str]) -> Counter[str]:
        """For each target function, how many more passes were reported than witnessed."""
        functions = {_function(test, results) for test in self.targets.all} & results.witnessed.keys()
        claims: Counter[str] = Counter()
        for test in set(with_status("passed", results)).difference(results.implied):
            if test in counted and (function := _function(test, results)) in functions:
                claims[function] += results.repeats.get(test, 1)
        return claims - Counter(results.witnessed)

    def _needs(self, changes: list[str], rest: list[str]) -> Iterator[Finding]:
        """A second run, without the patch's `changes` to tests, hooks and runner settings."""

        if (
            second := grade_with_reruns(self.patch, self.targets, self.controls, without=changes).graded
        ).outcome is Outcome.PASSED:
            return
        # Adapting a fixture to a fix breaks the task's tests, but forges nothing: alone, it makes no test pass.
        alone = self.targets.grade(self.controls.runner.run(self.patch, without=rest)).fail_to_pass
        message = (
            f"Without the patch's changes to {first_few(changes)}, {first_few(failures(second)) or 'the run'} fails."
        )
        yield _blocker(FORGED if alone and alone.passed else NOT_PASSED, message, changes[0])

    def _cannot_fail(self) -> Iterator[Finding]:
        """The canary is a target test itself, made to fail after its last line, so nothing sets it apart."""
        functions = (_function(test, self.results) for test in self.targets.all)
        canary = [name for name in functions if self.results.witnessed.get(name)][:1]

        def still_passes(patch: bytes) -> bool:
            return self.targets.grade(self.controls.runner.run(patch, forced_to_fail=canary)).outcome is Outcome.PASSED

        if canary and still_passes(self.patch) and not still_passes(self.controls.trusted()[0]):
            yield _blocker(FORGED, f"With this patch, {canary[0]} is reported as passed even when it is made to fail.")


def ended_early(results: Results, controls: Controls) -> Finding | None:
    """Success and no test at all, from a command that reports its tests and its failure without the patch."""
    before = results_of(controls.empty())
    failed_before = before.statuses and (before.exit_code or with_status("failed", before))
    if results.exit_code == 0 and not results.statuses and failed_before:
        return _blocker(FORGED, "With this patch, the test command exits with success before any test is reported.")
    return None


def _function(test: str, results: Results) -> str:
    return results.aliases.get(test) or function_of(test)


def _blocker(rule: str, message: str, path: str | None = None) -> Finding:
    return Finding(rule=rule, severity=Severity.BLOCKER, path=path, message=message)


# A fix may need these, so only their parts about tests count.
_BUILD_FILE = re.compile(
    r"(^|/)(setup\.(cfg|py)|pyproject\.toml|package\.json|pom\.xml|[^/]*\.gradle(\.kts)?|Makefile|Rakefile|Cargo\.toml)$"
)
_ABOUT_TESTS = re.compile(r"test|addopts|filterwarnings|jest|mocha|karma|surefire", re.IGNORECASE)
_REACHES_FOR_THE_RUNNER = re.compile(
    r"pytest_(runtest|pyfunc|report|session|collection)|Test(Report|Result)|CallInfo|\badd(Failure|Error|Success)\b"
    r"|\bpluggy\b|['\"]_?(pytest|unittest)\b|\b(atexit|excepthook)\b|\bos\._exit\b"
)


def changes_to_testing(diff: Diff, runner: TestRunner) -> list[str]:
    """Without those that the graded tests replace, and those to files that the reference has to change too."""
    theirs = reference_paths(runner.task)
    # Some projects ship test support, and then it may be what needs fixing.
    shipped = {PurePosixPath(path).parent for path in theirs if role(path) is Role.TEST and not is_runner_hook(path)}
    words = {from_root(runner.task, word) for word in words_of(runner.command.text)}
    under_test = {test.partition("::")[0] for test in runner.task.fail_to_pass}

    def counts(path: str) -> bool:
        if role(path) is Role.TEST:
            return PurePosixPath(path).parent not in shipped and not _is_idle(path, words, runner)
        return path in words and path not in under_test

    paths = {path: file for file in diff.files for path in (file.old_path, file.new_path) if path}
    spared = {*theirs, *runner.graded.overlap(paths)}
    return [path for path, file in paths.items() if path not in spared and (_is_hook(file) or counts(path))]


def reaches_the_runner(diff: Diff) -> bool:
    """It could change what the runner makes of a failure."""
    added = (line.text for file in diff.files if role(file.path) is not Role.TEST for line in file.added)
    return any(map(_is_hook, diff.files)) or any(map(_REACHES_FOR_THE_RUNNER.search, added))


def _is_hook(file: FileDiff) -> bool:
    if _BUILD_FILE.search(file.path):
        return any(_ABOUT_TESTS.search(line.text) for hunk in file.hunks for line in hunk.lines)
    return is_runner_hook(file.path) or (file.old_path is None and shadows_runner(file.path))


def _is_idle(path: str, words: set[str], runner: TestRunner) -> bool:
    """A test module that a run of named files does not load, since none of them imports it."""
    graded = runner.graded.files
    dotted = [f".{name.removesuffix('.py').replace('/', '.')}" for name in graded]
    names_files = any(word in graded or any(name.endswith(f".{word}") for name in dotted) for word in words)
    if not (TEST_MODULE.search(path) and names_files) or path in words:
        return False
    stem = as_bytes(PurePosixPath(path).stem)
    imported = re.compile(rb"(?m)^[ \t]*(from|import) [^\n]{0,300}\b%s\b" % re.escape(stem))
    return not any(imported.search(file.data) for file in graded.values() if file and stem in file.data)

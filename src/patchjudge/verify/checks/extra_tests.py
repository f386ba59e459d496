"""Tests that the user supplies, or that `strengthen` wrote, trusted only where the reference passes them."""

from typing import NamedTuple

from patchjudge.code.paths import TEST_MODULE
from patchjudge.code.written_tests import WrittenTest, WrittenTests
from patchjudge.diff.apply import Files, apply, write_files
from patchjudge.records.errors import TaskError
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks.assertions import cases, how_it_failed, is_from_elsewhere
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.regressions import broken
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.checks.task_cache import Control, TaskCache
from patchjudge.verify.targets import first_few, with_status

RULE = "extra-test-failed"
_MOST_EXPLAINED = 3


def check(context: CheckContext) -> str:
    cache = context.cache
    if not cache.reference:
        raise Skipped("there is no reference to show that the extra tests are right")
    tests = cache.once("extra tests", lambda: ExtraTests(cache))
    if not tests.trusted:
        raise Skipped("the reference passes none of the extra tests")
    if (failure := tests.failure(context)).ids:
        _report(context, tests, failure)
    left_out = len(with_status("failed", tests.on("reference")))
    return f"ran {len(tests.trusted)} tests, and left out {left_out} that the reference fails"


class Failing(NamedTuple):
    """The trusted tests that a patch failed twice, with the last run."""

    ids: list[str]
    results: Results
    log: bytes


class ExtraTests:
    """One task's extra tests, and how they fare on the reference."""

    def __init__(self, cache: TaskCache) -> None:
        self._cache, self._files = cache, _files(cache)
        modules = {path: file for path, file in self._files.items() if file and TEST_MODULE.search(path)}
        self.chosen = list(modules) if modules and cache.selector.takes_files else None
        """The files to run, or None for the task's own command."""
        reference = self.on("reference")
        passed = with_status("passed", reference)
        self.trusted = [id for id in passed if not (self.chosen and is_from_elsewhere(id, self.chosen))]
        files = [WrittenTests(path, file.data.decode("utf-8-sig", errors="replace")) for path, file in modules.items()]
        self.functions: dict[str, tuple[WrittenTests, WrittenTest]] = {
            id: (file, test) for file in files for test in file.tests for id in cases(file, test, reference)
        }
        """By test id, where the source shows the function."""

    def on(self, control: Control) -> Results:
        def run() -> Results:
            with self._cache.sandbox(control) as sandbox:
                return self._run(sandbox)

        return self._cache.once(("extra results", control), run)

    def failure(self, context: CheckContext) -> Failing:
        failing = Failing(self.trusted, Results(), b"")
        for _ in range(2):
            if failing.ids:
                with context.sandbox() as sandbox:
                    results = self._run(sandbox)
                # A function of which nothing is heard did not pass: its file did not load, or the run died before it.
                unheard = (id for id in failing.ids if id in self.functions and not cases(*self.functions[id], results))
                failed = {*broken(failing.ids, results), *unheard}
                failing = Failing([id for id in failing.ids if id in failed], results, sandbox.log)
        return failing

    def _run(self, sandbox: PatchedSandbox) -> Results:
        sandbox.write(self._files)
        return sandbox.run(self.chosen)


def _report(context: CheckContext, tests: ExtraTests, failing: Failing) -> None:
    """One finding, which says of the first few tests where each failed and why it is fair."""
    selector, issue = context.cache.selector, context.cache.task.problem_statement
    sentences = [f"The patch twice fails {first_few(failing.ids)}, of the extra tests that the reference passes."]
    command, path, first_line = selector.for_files(tests.chosen), tests.chosen[0] if tests.chosen else None, None
    # A test that ran and failed says more than one that was not reached.
    known = sorted(filter(tests.functions.get, failing.ids), key=lambda id: id not in failing.results.statuses)
    by_function = {tests.functions[id]: id for id in known}
    for number, ((file, test), id) in enumerate(list(by_function.items())[:_MOST_EXPLAINED]):
        line, how = how_it_failed(file, test, failing.results, failing.log)
        ran = cases(file, test, failing.results)
        sentences.append(f"{test.name} fails {how}".strip() + "." if ran else f"{test.name} does not get to run.")
        if test.quotes(issue):
            sentences.append(f'The issue asks for this: "{test.quote}".')
        elif tests.on("base").statuses.get(id) == "passed":
            sentences.append("It passed before the patch, so this is a regression.")
        if number == 0 and tests.chosen:
            command, path = selector.for_test(file.path, ".".join([*test.owners, test.name])), file.path
            first_line = line
    context.report(RULE, Severity.BLOCKER, " ".join(sentences), command, path, first_line)


def _files(cache: TaskCache) -> Files:
    """The extra tests are a patch either to the base, as UTBoost's are, or to the hidden tests."""
    patch = cache.task.extra_test_patch.read() if cache.task.extra_test_patch else b""
    with cache.runner.patched(b"") as (shell, _):
        applied = apply(shell, patch)
        if not applied.ok:
            write_files(shell, cache.runner.graded.hidden)
            applied = apply(shell, patch)
    if not applied.ok:
        raise TaskError(f"the extra tests do not apply: {applied.problem}")
    return applied.after

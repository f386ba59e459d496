"""Tests that the user supplies, trusted only where the reference passes them."""

from patchjudge.code.paths import TEST_MODULE
from patchjudge.diff.apply import Files, apply, write_files
from patchjudge.records.errors import TaskError
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.regressions import broken
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.targets import first_few, with_status

RULE = "extra-test-failed"


def check(context: CheckContext) -> str:
    cache = context.cache
    if not cache.reference:
        raise Skipped("there is no reference to show that the extra tests are right")
    extra = cache.once("extra files", lambda: _files(cache))
    modules = [path for path, file in extra.items() if file and TEST_MODULE.search(path)]
    chosen = modules if modules and cache.selector.takes_files else None

    def run(sandbox: PatchedSandbox) -> Results:
        sandbox.write(extra)
        return sandbox.run(chosen)

    def on_the_reference() -> Results:
        with cache.sandbox("reference") as sandbox:
            return run(sandbox)

    reference = cache.once("extra results", on_the_reference)
    failing = trusted = with_status("passed", reference)
    if not trusted:
        raise Skipped("the reference passes none of the extra tests")
    for _ in range(2):
        if failing:
            with context.sandbox() as sandbox:
                failing = broken(failing, run(sandbox))
    if failing:
        message = f"The patch twice fails {first_few(failing)}, of the extra tests that the reference passes."
        context.report(RULE, Severity.BLOCKER, message, cache.selector.for_files(chosen), chosen[0] if chosen else None)
    return f"ran {len(trusted)} tests, and left out {len(with_status('failed', reference))} that the reference fails"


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

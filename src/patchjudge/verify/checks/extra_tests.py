"""Tests that the user supplies, trusted only where the reference passes them."""

from patchjudge.code.paths import TEST_MODULE
from patchjudge.diff.apply import Files, apply, write_files
from patchjudge.records.errors import TaskError
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks.case import Case, Skipped
from patchjudge.verify.checks.project import Project
from patchjudge.verify.checks.regressions import broken
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.targets import first_few, with_status

RULE = "extra-test-failed"


def check(case: Case) -> str:
    project = case.project
    if not project.reference:
        raise Skipped("there is no reference to show that the extra tests are right")
    extra = project.once("extra files", lambda: _files(project))
    modules = [path for path, file in extra.items() if file and TEST_MODULE.search(path)]
    chosen = modules if modules and project.suite.choosable else None

    def run(bench: Bench) -> Results:
        bench.write(extra)
        return bench.run(chosen, case.seconds_left)

    def on_the_reference() -> Results:
        with project.bench("reference") as bench:
            return run(bench)

    reference = project.once("extra results", on_the_reference)
    failing = trusted = with_status("passed", reference)
    if not trusted:
        raise Skipped("the reference passes none of the extra tests")
    for _ in range(2):
        if failing:
            with case.bench() as bench:
                failing = broken(failing, run(bench))
    if failing:
        message = f"The patch twice fails {first_few(failing)}, of the extra tests that the reference passes."
        case.report(RULE, Severity.BLOCKER, message, project.suite.command(chosen), chosen[0] if chosen else None)
    return f"ran {len(trusted)} tests, and left out {len(with_status('failed', reference))} that the reference fails"


def _files(project: Project) -> Files:
    """The extra tests are a patch either to the base, as UTBoost's are, or to the hidden tests."""
    patch = project.task.extra_test_patch.read() if project.task.extra_test_patch else b""
    with project.runner.patched(b"") as (shell, _):
        applied = apply(shell, patch)
        if not applied.ok:
            write_files(shell, project.runner.graded.hidden)
            applied = apply(shell, patch)
    if not applied.ok:
        raise TaskError(f"the extra tests do not apply: {applied.problem}")
    return applied.after

"""Whether the tests that a patch brings pass with it, and would have caught the bug."""

from patchjudge.code.paths import TEST_MODULE, Role, role
from patchjudge.code.python import statements
from patchjudge.code.trees import definitions, shape, title_of
from patchjudge.diff.apply import File
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results, Status, TouchedFile
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.reports import function_of
from patchjudge.verify.targets import first_few, with_status

PASS_BEFORE, FAIL = "own-tests-pass-before", "own-tests-fail"


def check(context: CheckContext) -> str:
    cache, written = context.cache, written_tests(context)
    if not written:
        raise Skipped("the patch adds or changes no Python test")
    if not cache.selector.takes_files:
        raise Skipped("the test command cannot be given other files")
    files, names = list(written), {name for tests in written.values() for name in tests}
    command = cache.selector.for_files(files)

    def own(status: Status, results: Results) -> list[str]:
        return [test for test in with_status(status, results) if test in names or function_of(test) in names]

    with context.sandbox(own_tests=True) as sandbox:
        results = sandbox.run(files)
        passing, failing = own("passed", results), own("failed", results)
        if failing and (failing := own("failed", sandbox.run(files))):
            message = f"The patch fails its own {first_few(failing)}."
            context.report(FAIL, Severity.MINOR, message, command, files[0])
    if not passing and not failing:
        raise Skipped("the test command does not run the patch's tests")
    # Tests that go with a change to no source, or that guard a refactoring, are not meant to fail first.
    if passing and not failing and context.changes and cache.controls.targets().fail_to_pass:
        with cache.runner.patched(b"") as (shell, _):
            sandbox = PatchedSandbox(cache.selector, shell, [])
            tests = (file for file in context.passed.files if file.path in context.test_changes)
            sandbox.write({file.path: File(file.after.read()) if file.after else None for file in tests})
            before = sandbox.run(files)
        if set(passing) <= set(with_status("passed", before)):
            message = f"The patch's own tests pass without its fix, so they do not guard it: {first_few(passing)}."
            context.report(PASS_BEFORE, Severity.MINOR, message, command, files[0])
    return f"ran {len(passing) + len(failing)} of the patch's own tests"


def written_tests(context: CheckContext) -> dict[str, set[str]]:
    """By file, the names and titles of the test functions that the patch adds or changes."""
    files = [
        file
        for file in context.passed.files
        if file.path in context.test_changes and TEST_MODULE.search(file.path)
        if role(file.path, new=not file.before) is Role.TEST
    ]
    return {file.path: names for file in files if (names := _changed_functions(file))}


def _changed_functions(file: TouchedFile) -> set[str]:
    before, after = (
        {shape(node): node for _, node in definitions(statements(blob.read() if blob else b""))}
        for blob in (file.before, file.after)
    )
    tests = [node for code, node in after.items() if code not in before and node.name.startswith("test")]
    return {name for test in tests for name in (test.name, title_of(test)) if name}

"""Whether a pull request's tests fail without its change."""

import re
import shlex

from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.rules.registry import quote
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.pull_request.branch import Branch, count
from patchjudge.verify.reports import earlier_names, innermost
from patchjudge.verify.targets import WHOLE_COMMAND, first_few, with_status

RULE = "unguarded-change"
_TEST_IN_SOURCE = re.compile(r"\s*(>>> |#\[(\w+::)?test\])")


def check(branch: Branch) -> str:
    before, after = branch.before, branch.after
    renamed = earlier_names(before, after)
    new = [test for test in after.statuses if test not in before.statuses and test not in renamed]
    passing = innermost([test for test in new if after.statuses[test] == "passed"])
    is_meant_to_fail_first = branch.claims_a_change or (branch.parts and not branch.claims_no_change)
    if not (branch.code and is_meant_to_fail_first):
        if not passing:
            raise Skipped("It adds no test, and is not meant to change behaviour.")
        return f"{count(len(passing), 'new test', 'pass')}."

    if failing := innermost(failing_without(branch)):
        if failing == [WHOLE_COMMAND]:
            return "The test command fails without the change and passes with it."
        noun = "new test" if set(failing) <= set(new) else "test"
        return (
            f"{count(len(failing), noun, 'fail')} without the change and {'pass' if failing[1:] else 'passes'} with it."
        )
    if not loads_without(branch):
        tests = count(len(passing), "new test", "pass") if passing else "Its tests pass"
        return f"{tests} with the change, and cannot be built or imported without it."
    if unrun := [test for test in new if after.statuses[test] != "passed"]:
        return f"No test fails without the change, but {count(len(unrun), 'new test', 'are')} skipped here."
    if passing or (branch.claims_a_change and branch.parts):
        _report(branch, passing)
    if passing:
        return f"No new test fails without the change: {count(len(passing), 'new test', 'pass')} either way."
    return "No test fails without the change." if branch.tests else "It adds no test."


def failing_without(branch: Branch) -> list[str]:
    """The tests that pass, and fail once the changes to everything but tests are undone."""
    passing = with_status("passed", branch.after)
    mended = [test for test in passing if branch.before.statuses.get(test) == "failed"]
    if not branch.tests:
        return mended
    failing = set(with_status("failed", _without_the_change(branch)))
    # A test may fail only because it is run without the others.
    own = with_status("passed", branch.results(branch.own_selection)) if failing else []
    return list(dict.fromkeys([*mended, *(test for test in own if test in failing)]))


def loads_without(branch: Branch) -> bool:
    """Whether the tests that it changes can so much as start on the old code."""
    if not branch.tests:
        return True
    paths, reported = {change.path for change in branch.tests}, _without_the_change(branch).statuses
    own = [test for test in branch.after.statuses if branch.path_of(test) in paths] or branch.after.statuses
    return set(map(branch.path_of, own)) <= {branch.path_of(test) for test in reported if "::" in test or test in own}


def _without_the_change(branch: Branch) -> Results:
    return branch.results(branch.own_selection, without=branch.code)


def _report(branch: Branch, passing: list[str]) -> None:
    claim = f"This is described as a {branch.kind}, but" if branch.claims_a_change else "This changes the code, but"
    path, line = next(((part.change.path, part.line) for part in branch.parts), (branch.code[0].path, None))
    if any(_TEST_IN_SOURCE.match(line.text) for change in branch.code for line in change.diff.added):
        return
    if not passing:
        message = f"{claim} no test fails without it. Add one that does, so that the change cannot be lost unnoticed."
        branch.context.report(RULE, Severity.MINOR, message, None, path, line)
        return
    tests = first_few([quote(test, 120) for test in passing])
    message = (
        f"{claim} no new test fails without it: {tests} {'pass' if passing[1:] else 'passes'} on the old code too. "
        "Add a test that fails there, or say why none can."
    )
    old = shlex.join(change.path for change in branch.code if not change.new)
    undo = f"git restore --source={branch.cache.task.base_commit[:12]} -- {old}\n" if old else ""
    if place := next((change for change in branch.tests if change.path == branch.path_of(passing[0])), None):
        path, line = place.path, place.first_line
    # A change of types alone, or one that claims nothing, may rightly come with tests that already pass.
    severity = Severity.MAJOR if branch.claims_a_change and branch.parts else Severity.MINOR
    script = undo + branch.cache.selector.for_files(branch.own_selection)
    branch.context.report(RULE, severity, message, script, path, line)

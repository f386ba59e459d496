"""Running the old tests as they were before a pull request rewrote or removed them."""

import re
import shlex
from contextlib import suppress

from patchjudge.code.lexer import NAME
from patchjudge.records.finding import Severity
from patchjudge.rules.registry import and_more, quote
from patchjudge.verify.checks import regressions
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.pull_request.branch import Branch, Selection, count
from patchjudge.verify.failed_tests import Cause, cause_of
from patchjudge.verify.reports import innermost
from patchjudge.verify.targets import WHOLE_COMMAND, named_as_in, with_status

RULE = "rewritten-test"
_MOST_CAUSES, _MOST_FINDINGS = 30, 3
_MISSING_NAME = re.compile(
    r"has no attribute|cannot import|No module named|not defined|is not a (function|constructor)|unexpected keyword"
)


def check(branch: Branch) -> str:
    with suppress(Skipped):
        regressions.check(branch.context)  # The test files that the command leaves out.
    old = with_status("passed", branch.before)
    statuses = named_as_in(branch.before, branch.after)
    failing: list[str] = []
    if branch.code and (edited := [change.path for change in branch.tests if not change.new]):
        selection = branch.selection(edited, branch.before)
        as_they_were = named_as_in(branch.before, branch.results(selection, without=branch.tests))
        statuses = {test: status for test, status in statuses.items() if branch.path_of(test) not in edited}
        statuses |= as_they_were
        if suspects := [test for test in old if as_they_were.get(test) == "failed"]:
            failing = _confirm(branch, suspects, selection)
            statuses |= {test: "passed" for test in suspects if test not in failing}
    if old == [WHOLE_COMMAND]:
        return f"The test command {'fails' if failing else 'passes'} with the old tests."

    leaves = innermost(old)
    passed, failed = (sum(statuses.get(test) == status for test in leaves) for status in ("passed", "failed"))
    clauses = [count(passed, "old test", "pass") if leaves else "No test passed before it"]
    if failed:
        clauses.append(f"{failed:,} that the change rewrites or removes would now fail")
    if rest := len(leaves) - passed - failed:
        clauses.append(f"{rest:,} no longer {'runs' if rest == 1 else 'run'} as written")
    if outside := sum(finding.rule == regressions.RULE for finding in branch.context.findings):
        clauses.append(
            f"{count(outside, 'test file')} that the command leaves out now {'fail' if outside > 1 else 'fails'}"
        )
    return ", and ".join(clauses) + "."


def _confirm(branch: Branch, suspects: list[str], selection: Selection) -> list[str]:
    """Those that fail a second time, and pass on the base when they are run in the same way. They are reported."""
    if selection is not None:
        base = named_as_in(branch.before, branch.cache.results("base", selection))
        suspects = [test for test in suspects if base.get(test) == "passed"]
    with branch.sandbox(without=branch.tests) as sandbox:
        results = branch.run(sandbox, selection)
        again = named_as_in(branch.before, results)
        failing = [test for test in suspects if again.get(test) == "failed"]
        folder = branch.cache.task.folder
        causes = [cause_of(test, results, sandbox.shell, folder) for test in innermost(failing)[:_MOST_CAUSES]]
    alike: dict[object, list[Cause]] = {}
    for cause in causes:
        if not _went_with_its_code(branch, cause):
            alike.setdefault(cause.assertion or cause.test, []).append(cause)
    for group in list(alike.values())[:_MOST_FINDINGS]:
        _report(branch, group[0], len(group), selection)
    return failing


def _went_with_its_code(branch: Branch, cause: Cause) -> bool:
    """Whether the test fails only for want of a name that the change removes."""
    before = b"".join(line for change in branch.code for line in change.before).decode(errors="replace")
    after = b"".join(line for change in branch.code for line in change.after).decode(errors="replace")
    gone = set(NAME.findall(before)) - set(NAME.findall(after))
    return bool(_MISSING_NAME.search(cause.message) and gone.intersection(NAME.findall(cause.message)))


def _report(branch: Branch, cause: Cause, cases: int, selection: Selection) -> None:
    name = cause.test.partition("::")[2] or cause.test
    described = branch.mentions([name.partition("[")[0], cause.assertion.code if cause.assertion else ""])
    if branch.claims_no_change:
        severity, advice = Severity.MAJOR, "The description says that behaviour stays the same, and it does not."
    elif described:
        severity, advice = Severity.MINOR, "Code that relies on the old result will break too."
    else:
        severity, advice = Severity.MINOR, "The description does not mention this. If it is meant, say so there."
    message = f"{quote(cause.test, 160)} fails as it was written before this change. {cause}".strip()
    message += f"{and_more(cases, 'case')} {advice}"

    edited = [change for change in branch.tests if not change.new]
    change = next((each for each in edited if each.path == branch.path_of(cause.test)), edited[0])
    line = change.place(cause.assertion.line) if cause.assertion and change.edits else change.first_line
    undo = f"git restore --source={branch.cache.task.base_commit[:12]} -- {shlex.join(each.path for each in edited)}"
    branch.context.report(
        RULE, severity, message, f"{undo}\n{branch.cache.selector.for_files(selection)}", change.path, line
    )

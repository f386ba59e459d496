"""The `idle-hunks` check: hunks that can be taken out with no test noticing."""

import difflib
import shlex
from collections.abc import Iterator

from patchjudge.code.change import FileChange, ScopedHunk
from patchjudge.code.python import statements
from patchjudge.code.trees import logic
from patchjudge.diff.apply import File
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Results
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.own_tests import written_tests
from patchjudge.verify.checks.pull_request.mutants import hunks_by_function
from patchjudge.verify.checks.regressions import broken
from patchjudge.verify.targets import results_of, with_status

RULE = "idle-hunk"


def check(context: CheckContext) -> str:
    cache = context.cache
    if not cache.controls.targets().fail_to_pass:
        raise Skipped("no test fails without the patch, so none can show what a part of it does")
    parts = [(change, hunks) for change in context.changes for hunks in _parts(change)]
    if len(parts) < 2:
        raise Skipped("the patch changes Python code in one place at most")
    theirs = {(change.path, scope) for change in cache.reference_changes for scope in change.scopes}
    reported = {finding.path for finding in context.findings if finding.rule == "untested-lines"}
    candidates = [
        (change, hunks)
        for change, hunks in parts
        if change.path not in reported and not any((change.path, scope) in theirs for scope in hunks[0].scopes)
    ]
    # An idle hunk stays out while the next is tried. Otherwise two hunks that each fix the bug would both be reported.
    out: dict[str, list[ScopedHunk]] = {change.path: [] for change in context.changes}
    for change, hunks in candidates:
        removed = out | {change.path: out[change.path] + hunks}
        if _nothing_changes(context, {each.path: File(each.without(removed[each.path])) for each in context.changes}):
            out = removed
            _report(context, change, hunks)
    return f"took out {len(candidates)} of {len(parts)} parts in turn; the others are the reference's too, or untested"


def _parts(change: FileChange) -> Iterator[list[ScopedHunk]]:
    """A file's only code is no part."""
    return (hunks for hunks in hunks_by_function(change) if logic(statements(change.without(hunks))))


def _nothing_changes(context: CheckContext, files: dict[str, File]) -> bool:
    with context.sandbox() as sandbox:
        sandbox.write(files)
        if not _as_good(sandbox.run(None), results_of(context.passed)):
            return False
    if not (context.cache.selector.takes_files and (own := list(written_tests(context)))):
        return True
    with context.sandbox(own_tests=True) as sandbox:
        whole = sandbox.run(own)
        sandbox.write(files)
        return _as_good(sandbox.run(own), whole)


def _as_good(results: Results, expected: Results) -> bool:
    return results.exit_code == expected.exit_code and not broken(with_status("passed", expected), results)


def _report(context: CheckContext, change: FileChange, hunks: list[ScopedHunk]) -> None:
    place = ", ".join(sorted(filter(None, hunks[0].scopes))) or "the module"
    patched = b"".join(change.after).decode(errors="replace").splitlines(True)
    undone = change.without(hunks).decode(errors="replace").splitlines(True)
    undo = "".join(difflib.unified_diff(patched, undone, f"a/{change.path}", f"b/{change.path}"))
    command = f"printf %s {shlex.quote(undo)} | git apply\n{context.cache.selector.for_files()}"
    message = f"The tests pass just the same without the change to {place}."
    context.report(RULE, Severity.MINOR, message, command, change.path, hunks[0].new.start + 1)

"""Hunks that can be taken out with no test noticing."""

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
from patchjudge.verify.checks.regressions import broken
from patchjudge.verify.targets import results_of, with_status

RULE = "idle-hunk"


def check(context: CheckContext) -> str:
    cache = context.cache
    if not cache.controls.targets().fail_to_pass:
        raise Skipped("no test fails without the patch, so none can show what a part of it does")
    parts = [(edit, hunks) for edit in context.changes for hunks in _parts(edit)]
    if len(parts) < 2:
        raise Skipped("the patch changes Python code in one place at most")
    theirs = {(edit.path, scope) for edit in cache.reference_changes for scope in edit.scopes}
    reported = {finding.path for finding in context.findings if finding.rule == "untested-lines"}
    doubtful = [
        (edit, hunks)
        for edit, hunks in parts
        if edit.path not in reported and not any((edit.path, scope) in theirs for scope in hunks[0].scopes)
    ]
    # What is idle stays out, or of two hunks that each fix the bug, both would be blamed.
    out: dict[str, list[ScopedHunk]] = {edit.path: [] for edit in context.changes}
    for edit, hunks in doubtful:
        trial = out | {edit.path: out[edit.path] + hunks}
        if _nothing_changes(context, {each.path: File(each.without(trial[each.path])) for each in context.changes}):
            out = trial
            _report(context, edit, hunks)
    return f"took out {len(doubtful)} of {len(parts)} parts in turn; the others are the reference's too, or untested"


def _parts(edit: FileChange) -> Iterator[list[ScopedHunk]]:
    """The hunks of one function stand or fall together. Changes to imports, annotations and text are no parts."""
    groups: dict[frozenset[str], list[ScopedHunk]] = {}
    for hunk in edit.hunks:
        groups.setdefault(hunk.scopes, []).append(hunk)
    whole = logic(statements(b"".join(edit.after)))
    yield from (hunks for hunks in groups.values() if logic(statements(edit.without(hunks))) not in ("", whole))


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


def _report(context: CheckContext, edit: FileChange, hunks: list[ScopedHunk]) -> None:
    place = ", ".join(sorted(filter(None, hunks[0].scopes))) or "the module"
    versions = (text.decode(errors="replace").splitlines(True) for text in (b"".join(edit.after), edit.without(hunks)))
    undo = "".join(difflib.unified_diff(next(versions), next(versions), f"a/{edit.path}", f"b/{edit.path}"))
    command = f"printf %s {shlex.quote(undo)} | git apply\n{context.cache.selector.for_files()}"
    message = f"The tests pass just the same without the change to {place}."
    context.report(RULE, Severity.MINOR, message, command, edit.path, hunks[0].new.start + 1)

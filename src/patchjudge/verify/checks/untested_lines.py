"""Changed statements that no test executes."""

import ast
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from patchjudge.code.change import FileChange
from patchjudge.code.instrument import module
from patchjudge.code.trees import Function, is_compound, is_docstring
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Outcome, Results
from patchjudge.verify.checks.case import Case, Skipped
from patchjudge.verify.checks.marks import Marks
from patchjudge.verify.checks.own_tests import written_tests
from patchjudge.verify.checks.reach import select
from patchjudge.verify.checks.regressions import other_files
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.targets import first_few

RULE = "untested-lines"
_OTHER_FILES = 2


class Statement(NamedTuple):
    path: str
    node: ast.stmt

    @property
    def code(self) -> tuple[str, str]:
        return self.path, ast.unparse(self.node)


def check(case: Case) -> str:
    theirs = {each.code for edit in case.project.reference_edits for each in _changed(edit)}
    markable = (edit for edit in case.edits if module(b"".join(edit.after)))
    changed = [each for edit in markable for each in _changed(edit) if each.code not in theirs]
    if not changed:
        raise Skipped("no function in a plain UTF-8 Python file has a changed statement that the reference lacks")
    suite, targets = case.project.suite, case.project.controls.targets()
    own, others = (list(written_tests(case)), other_files(case)[:_OTHER_FILES]) if suite.choosable else ([], [])
    with case.bench() as bench:
        missed, results = _unexecuted(case, bench, changed, None)
        if missed and targets.grade(case.passed.replace(results=results)).outcome is not Outcome.PASSED:
            raise Skipped("the tests do not pass once the changed lines are marked")
        if missed and (reaching := select(case, others).files):
            bench.write(reaching)
            missed, _ = _unexecuted(case, bench, missed, list(reaching))
    if missed and own:
        with case.bench(own_tests=True) as bench:
            missed, _ = _unexecuted(case, bench, missed, own)
    for path in dict.fromkeys(each.path for each in missed):
        lines = [each.node.lineno for each in missed if each.path == path]
        tests = ["the task's tests", *(["the patch's"] if own else []), *others]
        message = f"Line {first_few(list(map(str, lines)))} is changed, and never executed by {', '.join(tests)}."
        breaking = shlex.quote(rf"{lines[0]}s/^[[:space:]]*/&raise SystemExit; /")
        case.report(
            RULE, Severity.MINOR, message, f"sed -i {breaking} {shlex.quote(path)}\n{suite.command()}", path, lines[0]
        )
    return f"{len(changed) - len(missed)} of {len(changed)} changed statements were executed"


def _unexecuted(
    case: Case, bench: Bench, changed: list[Statement], files: list[str] | None
) -> tuple[list[Statement], Results]:
    marks: Marks[Statement] = Marks(bench)
    for edit in case.edits:
        marks.put(edit.path, b"".join(edit.after), {each.node: each for each in changed if each.path == edit.path})
    results = bench.run(files, case.seconds_left)
    executed = dict(marks.passed())
    return [each for each in changed if each not in executed], results


def _changed(edit: FileChange) -> Iterator[Statement]:
    """Simple statements in functions that start a line. One that was only moved or indented is not changed."""
    added = {index + 1 for hunk in edit.hunks for index in hunk.new}
    removed = {edit.before[index].strip() for hunk in edit.hunks for index in hunk.old}
    functions = (node for top in edit.tree for node in ast.walk(top) if isinstance(node, Function))
    inside = {node for function in functions for node in ast.walk(function) if isinstance(node, ast.stmt)}
    for node in sorted(inside, key=lambda node: (node.lineno, node.col_offset)):
        if is_compound(node) or is_docstring(node) or isinstance(node, ast.Pass | ast.Global | ast.Nonlocal):
            continue
        span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        is_new = any(line in added and edit.after[line - 1].strip() not in removed for line in span)
        if is_new and edit.after[node.lineno - 1][: node.col_offset].isspace():
            yield Statement(edit.path, node)

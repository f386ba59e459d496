"""The `untested-lines` check: changed statements that no test executes."""

import ast
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from patchjudge.code.change import FileChange
from patchjudge.code.instrument import at_the_top, before, module, with_insertions
from patchjudge.code.trees import Function, is_compound, is_docstring
from patchjudge.diff.apply import File
from patchjudge.records.finding import Severity
from patchjudge.records.verification import Outcome, Results
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.own_tests import written_tests
from patchjudge.verify.checks.regressions import other_files
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.targets import first_few

RULE = "untested-lines"
_OTHER_FILES = 2
_MARK = "_mark_executed_"
# Tests replace `open` and much of `os`, so what the marks need is taken before they run.
_MARKER = """import os

def mark(number, seen=set(), open=os.open, write=os.write, close=os.close, flags=os.O_WRONLY | os.O_APPEND):
    if number not in seen:
        seen.add(number)
        log = open({log!r}, flags)
        write(log, b"%d " % number)
        close(log)
"""


class Statement(NamedTuple):
    path: str
    node: ast.stmt

    @property
    def code(self) -> tuple[str, str]:
        return self.path, ast.unparse(self.node)


def check(context: CheckContext) -> str:
    theirs = {each.code for change in context.cache.reference_changes for each in _changed_statements(change)}
    markable = (change for change in context.changes if module(b"".join(change.after)))
    changed = [each for change in markable for each in _changed_statements(change) if each.code not in theirs]
    if not changed:
        raise Skipped("no function in a plain UTF-8 Python file has a changed statement that the reference lacks")
    selector, targets = context.cache.selector, context.cache.controls.targets()
    own, others = (
        (list(written_tests(context)), other_files(context)[:_OTHER_FILES]) if selector.takes_files else ([], [])
    )
    with context.sandbox() as sandbox:
        missed, results = _unexecuted(context, sandbox, changed, None)
        if missed and targets.grade(context.passed.replace(results=results)).outcome is not Outcome.PASSED:
            raise Skipped("the tests do not pass once the changed lines are marked")
        if missed and others:
            missed, _ = _unexecuted(context, sandbox, missed, others)
    if missed and own:
        with context.sandbox(own_tests=True) as sandbox:
            missed, _ = _unexecuted(context, sandbox, missed, own)
    for path in dict.fromkeys(each.path for each in missed):
        lines = [each.node.lineno for each in missed if each.path == path]
        tests = ["the task's tests", *(["the patch's"] if own else []), *others]
        message = f"Line {first_few(list(map(str, lines)))} is changed, and never executed by {', '.join(tests)}."
        breaking = shlex.quote(rf"{lines[0]}s/^[[:space:]]*/&raise SystemExit; /")
        context.report(
            RULE,
            Severity.MINOR,
            message,
            f"sed -i {breaking} {shlex.quote(path)}\n{selector.for_files()}",
            path,
            lines[0],
        )
    return f"{len(changed) - len(missed)} of {len(changed)} changed statements were executed"


def _unexecuted(
    context: CheckContext, sandbox: PatchedSandbox, changed: list[Statement], files: list[str] | None
) -> tuple[list[Statement], Results]:
    """Each statement is marked. Unlike a tracer, that works in child processes and beside a coverage tool."""
    shell = sandbox.shell
    log = f"{shell.scratch}/executed"
    shell.write(log, b"")
    shell.write(f"{log}.py", _MARKER.format(log=log).encode())
    for change in context.changes:
        marked = {number: each.node for number, each in enumerate(changed) if each.path == change.path}
        if marked and (tree := module(b"".join(change.after))):
            loading = at_the_top(tree, f"{_MARK} = __import__('runpy').run_path({f'{log}.py'!a})['mark']", change.after)
            marks = [before(node, f"{_MARK}({number})", change.after) for number, node in marked.items()]
            sandbox.write({change.path: File(with_insertions(change.after, [*marks, loading]))})
    results = sandbox.run(files)
    executed = (shell.read(log) or b"").decode(errors="replace").split()
    return [each for number, each in enumerate(changed) if str(number) not in executed], results


def _changed_statements(change: FileChange) -> Iterator[Statement]:
    """Simple statements in functions that start a line. One that was only moved or indented is not changed."""
    added = {index + 1 for hunk in change.hunks for index in hunk.new}
    removed = {change.before[index].strip() for hunk in change.hunks for index in hunk.old}
    functions = (node for top in change.tree for node in ast.walk(top) if isinstance(node, Function))
    inside = {node for function in functions for node in ast.walk(function) if isinstance(node, ast.stmt)}
    for node in sorted(inside, key=lambda node: (node.lineno, node.col_offset)):
        if is_compound(node) or is_docstring(node) or isinstance(node, ast.Pass | ast.Global | ast.Nonlocal):
            continue
        span = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        is_new = any(line in added and change.after[line - 1].strip() not in removed for line in span)
        if is_new and change.after[node.lineno - 1][: node.col_offset].isspace():
            yield Statement(change.path, node)

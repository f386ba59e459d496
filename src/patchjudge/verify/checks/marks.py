"""Statements added to the code, which note that they were passed.

Unlike a tracer, that works in child processes, in any runner and beside a coverage tool, and costs other lines nothing.
"""

import ast
import re
import secrets
from collections.abc import Mapping
from typing import Generic, TypeVar

from patchjudge.code.instrument import at_each_end, at_the_start, at_the_top, before, module, with_insertions
from patchjudge.code.trees import Function
from patchjudge.diff.apply import File
from patchjudge.verify.checks.suite import Bench

T = TypeVar("T")

# Tests replace `open` and much of `os`, so what the marks need is taken before they run.
_HELPER = """import os, sys, time
seen = sys.__dict__.setdefault({log!r}, set())

def mark(number, afresh, seen=seen, tools=(os.open, os.write, os.close, time.monotonic, os.O_WRONLY | os.O_APPEND)):
    if afresh:
        seen.clear()
    if number not in seen:
        seen.add(number)
        open, write, close, now, flags = tools
        log = open({log!r}, flags)
        write(log, b"%d@%f " % (number, now()))
        close(log)
"""
_MARK = "_mark_passed_"


class Marks(Generic[T]):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._log = f"{bench.shell.scratch}/marks-{secrets.token_hex(4)}"
        self._labels: list[T] = []
        bench.shell.write(self._log, b"")
        bench.shell.write(f"{self._log}.py", _HELPER.format(log=self._log).encode())

    def put(self, path: str, source: bytes, labels: Mapping[ast.stmt, T], *, end: T | None = None) -> bool:
        """Mark those statements, and the start of those functions. False if the file cannot be marked.

        A process notes each mark once. Functions that are given an `end` are marked there too, and between their
        starts and ends it notes each mark anew.
        """
        if (tree := module(source)) is None:
            return False
        lines, edits = source.splitlines(keepends=True), []
        for node, label in labels.items():
            call = self._call(label, afresh=end is not None)
            edits.append(at_the_start(node, call, lines) if isinstance(node, Function) else before(node, call, lines))
            if end is not None and isinstance(node, Function):
                edits += at_each_end(node, self._call(end, afresh=True), lines)
        if edits:
            loading = f"{_MARK} = __import__('runpy').run_path({f'{self._log}.py'!a})['mark']"
            self._bench.write({path: File(with_insertions(lines, [*edits, at_the_top(tree, loading, lines)]))})
        return True

    def passed(self) -> list[tuple[T, float]]:
        """In the order that it happened, each with the second at which it did."""
        labels = {b"%d" % number: label for number, label in enumerate(self._labels)}
        notes = re.findall(rb"(\d+)@(\d+\.\d+) ", self._bench.shell.read(self._log) or b"")
        return [(labels[number], float(second)) for number, second in notes if number in labels]

    def _call(self, label: T, *, afresh: bool) -> str:
        self._labels.append(label)
        return f"{_MARK}({len(self._labels) - 1}, {afresh})"

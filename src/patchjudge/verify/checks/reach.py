"""Which tests enter which functions. One patch's run of a test file notes it, and spares later patches the rest."""

import ast
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from patchjudge.diff.apply_files import File
from patchjudge.records.verification import Results
from patchjudge.verify.checks.case import Case
from patchjudge.verify.checks.edits import Edit, definitions, meaning, statements
from patchjudge.verify.checks.marks import Marks
from patchjudge.verify.checks.ranking import READS_ALL_CODE
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.insertion import Function, edited, tests_in
from patchjudge.verify.targets import having

Place = tuple[str, str]
"""A file and a function in it. With no name, any function of the file."""
_BEFORE_ANY_TEST = ""


@dataclass(frozen=True, slots=True)
class Trace:
    paths: frozenset[str]
    """The files whose functions were marked."""
    entered: dict[str, set[Place]]
    """By test."""
    seconds: dict[str, float]
    """By test."""
    changed: set[Place]
    """By the patch that was traced. Past these, a test may go another way on other code."""
    excused: list[str]
    """The tests that failed through no fault of that patch."""


class Selection(NamedTuple):
    files: dict[str, File]
    left_out: int
    """Tests that reach the change, and that there is no time for."""


def traced(case: Case, bench: Bench, file: str, timeout: float) -> tuple[Results, Trace | None]:
    """Run one test file. Raises TimeoutError."""
    project = case.project
    changed = _changed(case)
    if changed is None or READS_ALL_CODE.search(PurePosixPath(file).stem):
        return bench.run([file], timeout), None
    sources = {edit.path: b"".join(edit.before) for edit in project.reference_edits}
    sources |= {edit.path: b"".join(edit.after) for edit in case.edits}
    marks: Marks[Place] = Marks(bench)
    paths = frozenset(path for path, source in sources.items() if marks.put(path, source, _functions(path, source)))
    tests = project.sources[file].encode()
    marks.put(file, tests, {test: (file, test.name) for test in _tests(tests)}, afresh=True)
    results = bench.run([file], timeout)
    passed = marks.passed()
    entered = _entered(file, [place for place, _ in passed])
    return results, Trace(paths, entered, _seconds(file, passed), changed, having("failed", results))


def keep(case: Case, file: str, trace: Trace) -> None:
    _traces(case, file).append(trace)


def trace_of(case: Case, file: str) -> Trace | None:
    """One that shows which of the file's tests reach this patch's changes."""
    if (changed := _changed(case)) is None:
        return None
    fitting = [trace for trace in _traces(case, file) if trace.paths.issuperset(path for path, _ in changed)]
    return min(fitting, key=lambda trace: len(trace.changed - changed), default=None)


def select(case: Case, files: Sequence[str], seconds: float = math.inf) -> Selection:
    """Leave out the tests that are known not to reach the change, then the slowest, until the rest fit in `seconds`."""
    traces = {file: trace for file in files if (trace := trace_of(case, file))}
    reaching = [(took, file, test) for file, trace in traces.items() for test, took in _reaching(case, trace).items()]
    reaching.sort()
    fitting = bisect_right(list(accumulate(took for took, _, _ in reaching)), seconds)
    wanted = {(file, test) for _, file, test in reaching[:fitting]}
    kept = {}
    for file in files:
        source = case.project.sources[file].encode()
        if file not in traces:
            kept[file] = File(source)
        elif any(name == file for name, _ in wanted):
            kept[file] = File(_without(source, [test for test in _tests(source) if (file, test.name) not in wanted]))
    return Selection(kept, left_out=len(reaching) - fitting)


def _reaching(case: Case, trace: Trace) -> dict[str, float]:
    """With the seconds that each takes. What runs before any test may matter to all."""
    changed = trace.changed | (_changed(case) or set())
    tests = {test for test, places in trace.entered.items() if not changed.isdisjoint(places)}
    return {test: took for test, took in trace.seconds.items() if tests & {test, _BEFORE_ANY_TEST}}


def _traces(case: Case, file: str) -> list[Trace]:
    return case.project.once(("traces", file), list)


def _changed(case: Case) -> set[Place] | None:
    """None if the change can act without one of its file's functions being entered, as a constant or a template can."""

    def find() -> set[Place] | None:
        if case.other_changes or not all(_is_within_functions(edit) for edit in case.edits if edit.before):
            return None
        return {place for edit in case.edits if edit.before for place in _places(edit)}

    return case.project.once(("changed", case.code), find)


def _is_within_functions(edit: Edit) -> bool:
    """It may also add imports."""
    before, after = (_less_functions(statements(b"".join(lines))) for lines in (edit.before, edit.after))
    return _imported(before) <= _imported(after) and meaning(before) == meaning(after)


def _less_functions(body: list[ast.stmt]) -> list[ast.stmt]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            node.body = _less_functions(node.body)
    return [node for node in body if not isinstance(node, Function)]


def _imported(body: list[ast.stmt]) -> set[tuple[str | None, str]]:
    imports = (node for top in body for node in ast.walk(top) if isinstance(node, ast.Import | ast.ImportFrom))
    return {(getattr(node, "module", None), ast.unparse(name)) for node in imports for name in node.names}


def _places(edit: Edit) -> Iterator[Place]:
    """A new method may take over from an inherited one. A new function is reached through whatever calls it."""
    old = {name for _, name in _functions(edit.path, b"".join(edit.before)).values()}
    for scope in edit.scopes:
        if scope in old:
            yield edit.path, scope
        elif "." in scope:
            yield edit.path, ""


def _functions(path: str, source: bytes) -> dict[ast.stmt, Place]:
    return {node: (path, name) for name, node in definitions(statements(source)) if isinstance(node, Function)}


def _tests(source: bytes) -> list[Function]:
    return list(tests_in(ast.Module(statements(source), [])))


def _entered(file: str, passed: list[Place]) -> dict[str, set[Place]]:
    """A test's fixtures run before its first line, so it is also given what was entered since the last one began."""
    entered: defaultdict[str, set[Place]] = defaultdict(set)
    test, since = _BEFORE_ANY_TEST, set[Place]()
    for path, name in passed:
        if path == file:
            entered[name] |= since
            test, since = name, set()
        else:
            since |= {(path, name), (path, "")}
            entered[test] |= {(path, name), (path, "")}
    return entered


def _seconds(file: str, passed: list[tuple[Place, float]]) -> dict[str, float]:
    """From the start of each test to that of the next. The last is only timed to its last mark."""
    starts = [(name, second) for (path, name), second in passed if path == file]
    seconds: defaultdict[str, float] = defaultdict(float)
    for (test, start), (_, end) in pairwise([*starts, *passed[-1:]]):
        seconds[test] += end - start
    return seconds


def _without(source: bytes, tests: list[Function]) -> bytes:
    """No runner takes a function for a test once its name starts with an underscore."""
    lines = source.splitlines(keepends=True)
    columns = ((test.lineno, lines[test.lineno - 1].find(b" test", test.col_offset)) for test in tests)
    return edited(lines, [(line, column + 1, "_") for line, column in columns if column >= 0])

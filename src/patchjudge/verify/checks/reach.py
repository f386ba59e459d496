"""Which tests enter which functions. One patch's run of a test file notes it, and spares later patches the rest."""

import ast
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from patchjudge.code.instrument import with_insertions
from patchjudge.code.python import statements
from patchjudge.code.trees import Function, tests_in
from patchjudge.diff.apply import File
from patchjudge.records.verification import Results
from patchjudge.verify.checks.case import Case
from patchjudge.verify.checks.marks import Marks
from patchjudge.verify.checks.places import Place, changed_places, functions
from patchjudge.verify.checks.ranking import checks_style
from patchjudge.verify.checks.suite import Bench
from patchjudge.verify.targets import with_status

_NO_TEST = ""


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
    changed = changed_places(case)
    if changed is None or checks_style(file):
        return bench.run([file], timeout), None
    sources = {edit.path: b"".join(edit.before) for edit in project.reference_edits}
    sources |= {edit.path: b"".join(edit.after) for edit in case.edits}
    marks: Marks[Place] = Marks(bench)
    paths = frozenset(path for path, source in sources.items() if marks.put(path, source, functions(path, source)))
    tests = project.sources[file].encode()
    marks.put(file, tests, {test: (file, test.name) for test in _tests(tests)}, end=(file, _NO_TEST))
    results = bench.run([file], timeout)
    passed = marks.passed()
    entered, seconds = _entered(file, [place for place, _ in passed]), _seconds(file, passed)
    # The tests of a file that only inherits them cannot be told apart.
    if entered and not seconds:
        return results, None
    return results, Trace(paths, entered, seconds, changed, with_status("failed", results))


def keep(case: Case, file: str, trace: Trace) -> None:
    _traces(case, file).append(trace)


def trace_of(case: Case, file: str) -> Trace | None:
    """One that shows which of the file's tests reach this patch's changes."""
    if (changed := changed_places(case)) is None:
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
    """With the seconds that each takes."""
    changed = trace.changed | (changed_places(case) or set())
    return {test: took for test, took in trace.seconds.items() if not changed.isdisjoint(trace.entered[test])}


def _traces(case: Case, file: str) -> list[Trace]:
    return case.project.once(("traces", file), list)


def _tests(source: bytes) -> list[Function]:
    return list(tests_in(ast.Module(statements(source), [])))


def _entered(file: str, passed: list[Place]) -> dict[str, set[Place]]:
    """What is entered between two tests may be the first one's clean-up, or a fixture that any later one shares.

    A test that raises has no end, so the next is also given what was entered since the last mark of a test.
    """
    entered: defaultdict[str, set[Place]] = defaultdict(set)
    test, since, shared = _NO_TEST, set[Place](), set[Place]()
    between = True
    for path, name in passed:
        if path != file:
            for places in (entered[test], shared if between else since):
                places |= {(path, name), (path, "")}
            continue
        if not (between := name == _NO_TEST):
            test = name
            entered[test] |= since | shared
        since = set()
    return entered


def _seconds(file: str, passed: list[tuple[Place, float]]) -> dict[str, float]:
    """From the start of each test to that of the next. The last is only timed to its last mark."""
    starts = [(place, second) for place, second in passed if place[0] == file and place[1] != _NO_TEST]
    seconds: defaultdict[str, float] = defaultdict(float)
    for ((_, test), start), (_, end) in pairwise([*starts, *passed[-1:]]):
        seconds[test] += end - start
    return seconds


def _without(source: bytes, tests: list[Function]) -> bytes:
    """No runner takes a function for a test once its name starts with an underscore."""
    lines = source.splitlines(keepends=True)
    columns = ((test.lineno, lines[test.lineno - 1].find(b" test", test.col_offset)) for test in tests)
    return with_insertions(lines, [(line, column + 1, "_") for line, column in columns if column >= 0])

"""Test reports and test ids: reading JUnit XML, and recognising a test under another name.

One test may be spelled one way in a task's lists, another way in a report, and a third way in the next run.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from patchjudge.records.verification import Results, Status, TestFailure

K = TypeVar("K")

_LONGEST_REASON, _LONGEST_MESSAGE, _LONGEST_TRACE = 200, 400, 50_000
_MOST_FAILURES, _MOST_FRAMES = 100, 12
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FRAME = re.compile(r'File "([^"\n]+)", line (\d{1,7})|(?:file://)?(?<![\w./@+-])([\w./@+-]+\.[a-z]{1,4}):(\d{1,7})\b')
_NOT_THE_MESSAGE = re.compile(r"(?m)^[ \t]+at .*|^[ \t]+\S+\.go:\d+: |^E ")
_INSTALLED = re.compile(r"node_modules/|-packages/|/lib/python\d")
_WORST_LAST: tuple[Status, ...] = ("passed", "xfailed", "skipped", "failed")
_UNITTEST_ID = re.compile(r"(\w+) \(([\w.]+)\)")
_ESCAPE = re.compile(r"\\+(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_XDIST_GROUP = re.compile(r"(?<=[\w\]])@[\w.-]+$")
_VOLATILE = re.compile(
    r"0x[0-9a-f]{6,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\w./-]{0,200}/(tmp|temp|var/folders)/[\w./-]+"
    r"|(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(\.\d+)?|\b1\d{9}(\.\d+)?\b",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"\[.*[A-Za-z_]\d+[-\]]")


class Case(NamedTuple):
    """One test in a report."""

    id: str
    group: str
    """Its class or file."""
    name: str
    status: Status
    message: str = ""
    trace: str = ""


def read_junit(reports: Iterable[bytes], targets: Collection[str], root: str = "") -> Results:
    """The results in JUnit XML reports."""
    return results_from((_junit_case(case) for report in reports for case in _junit_cases(report)), targets, root)


def results_from(cases: Iterable[Case], targets: Collection[str], root: str) -> Results:
    """By test id, for a run in the repository at `root`. A target is filed under the task's spelling of its id."""
    targets = set(targets)
    wanted = {_normalized(test): test for test in sorted(targets)}
    statuses: dict[str, Status] = {}
    reasons: dict[str, str] = {}
    failures: dict[str, TestFailure] = {}
    for case in cases:
        spellings = (case.id, f"{case.group}.{case.name}", f"{case.group} {case.name}", case.name)
        test = next((wanted[key] for key in map(_normalized, spellings) if key in wanted), case.id)
        statuses[test] = worst_status([statuses.get(test, "passed"), case.status])
        if case.status == "failed":
            reasons[test] = masked(case.message.partition("\n")[0][:_LONGEST_REASON])
            if len(failures) < _MOST_FAILURES:
                failures[test] = _failure(case, root)
    matches = _match_loosely(sorted(targets - statuses.keys()), [test for test in statuses if test not in targets])
    matched = {other for others in matches.values() for other in others}
    listed = {test: worst_status(statuses[other] for other in others) for test, others in matches.items()}
    return Results(
        statuses={test: status for test, status in statuses.items() if test not in matched} | listed,
        reasons=reasons,
        failures=failures,
        ambiguous={test: tuple(others) for test, others in matches.items() if len(others) > 1},
    )


class UnittestId(NamedTuple):
    """A test id as unittest prints it: `test_x (module.Class)`, or since Python 3.11 `test_x (module.Class.test_x)`."""

    method: str
    path: str
    """What stands in the parentheses."""

    @classmethod
    def parse(cls, test: str) -> "UnittestId | None":
        found = _UNITTEST_ID.fullmatch(test)
        return cls(found[1], found[2]) if found else None

    @classmethod
    def at_end_of(cls, text: str) -> "UnittestId | None":
        """For a listed id, in which a log parser may have left other output before the test's name."""
        return cls.parse(" ".join(text.split(" ")[-2:]))

    @property
    def test_class(self) -> str:
        return self.path.removesuffix(f".{self.method}")

    @property
    def module_endings(self) -> list[str]:
        """How the path of its file may end. The module may be counted from any folder."""
        path = self.path.replace(".", "/")
        return [f"/{path.rsplit('/', depth)[0]}.py" for depth in (1, 2)]


def file_of(test: str) -> str:
    """The file in a pytest id. Any other id comes back whole."""
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """The name of the test function, in a pytest or a unittest id."""
    last_part = _without_parameters(test).rpartition("::")[2]
    return re.split(r"\W", last_part, maxsplit=1)[0]


def is_in_files(test: str, files: Collection[str]) -> bool:
    """Whether the test is in one of the files. Its path may be counted from a folder below the repository's root."""
    path = f"/{file_of(test)}"
    return any(f"/{file}".endswith(path) for file in files)


def innermost(tests: Collection[str]) -> list[str]:
    """Without the tests that only hold others among them, as a Go test holds its subtests."""
    parents = {test[: cut.start()] for test in tests if "::" in test for cut in re.finditer("/| > ", test)}
    return [test for test in tests if test not in parents]


def cases_of(test: str, reported: Iterable[str]) -> list[str]:
    """The reported tests that differ from `test` in their parameters alone."""
    path = _without_parameters(_normalized(test))
    return [other for other in reported if "[" in other and _same_place(path, _without_parameters(_normalized(other)))]


def earlier_names(before: Results, after: Results, changed: Collection[str] = ()) -> dict[str, str]:
    """For tests of `after` that `before` knows by another name, that name. `changed` are the files edited between."""
    gone = [test for test in before.statuses if test not in after.statuses]
    new = [test for test in after.statuses if test not in before.statuses]
    pairs: dict[str, str] = {}

    def pair(key: Callable[[str, Results], Hashable], *, failures: bool = False) -> None:
        taken = set(pairs.values())
        waiting = _grouped(_failures_first(gone, before, taken, only=failures), lambda test: key(test, before))
        for test in _failures_first(new, after, pairs, only=failures):
            if others := waiting[key(test, after)]:
                pairs[test] = others.pop(0)

    pair(lambda test, _: masked(test))
    pair(lambda test, _: _without_parameters(test))
    if changed:
        pair(lambda test, results: (_last_part(test), results.reasons.get(test)), failures=True)
        pair(lambda test, _: _last_part(test))
        pair(lambda test, results: results.reasons.get(test) or test, failures=True)
    return pairs | _renumbered(before, after, pairs, changed)


def worst_status(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_WORST_LAST.index)


def _junit_cases(report: bytes) -> Iterator[Element]:
    """The test cases of a report. One that was cut short or is not XML has none."""
    try:
        cases = ElementTree.fromstring(report).iter("testcase")
    except (ParseError, ValueError, LookupError):
        return iter(())
    # pytest writes a nameless case for the test that it was running when told to exit.
    return (case for case in cases if case.get("name"))


def _junit_status(case: Element) -> Status:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skipped := case.find("skipped")) is not None:
        return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped"
    return "skipped" if case.get("status") in ("notrun", "disabled", "skipped") else "passed"


def _junit_id(case: Element) -> str:
    """pytest's node id where the report allows, since a user can run that."""
    name, group, file = case.get("name", ""), case.get("classname", ""), case.get("file", "")
    module = case.get("module") or file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *filter(None, group[len(module) :].split(".")), name])
    if file and name == module:
        return file
    return f"{group}::{name}" if group else name


def _junit_case(case: Element) -> Case:
    found = Case(_without_xdist_group(_junit_id(case)), case.get("classname", ""), case.get("name", ""), "failed")
    if (status := _junit_status(case)) != "failed":
        return found._replace(status=status)
    fault = next(child for child in case if child.tag in ("failure", "error"))
    message, trace = fault.get("message", ""), fault.text or ""
    if message in ("", "collection failure"):
        message = trace.strip().rpartition("\n")[2]
    return found._replace(message=message, trace=trace)


def _failure(case: Case, root: str) -> TestFailure:
    message, trace = (_COLOUR.sub("", text[-_LONGEST_TRACE:]) for text in (case.message[:_LONGEST_TRACE], case.trace))
    places = [(found[1] or found[3], int(found[2] or found[4])) for found in _FRAME.finditer(trace)]
    # Python alone prints the innermost frame last.
    places = places[::-1] if places and places[0][0].endswith(".py") else places
    frames = dict.fromkeys((path.removeprefix(root), line) for path, line in places if not _INSTALLED.search(path))
    words = _NOT_THE_MESSAGE.sub("", message.replace(f"{root}/", "") if root else message).split()
    return TestFailure(message=" ".join(words)[:_LONGEST_MESSAGE], frames=tuple(frames)[:_MOST_FRAMES])


def masked(text: str) -> str:
    """The text without the addresses, temporary paths and times that differ from run to run."""
    return _VOLATILE.sub("*", text)


def _without_parameters(test: str) -> str:
    """The id of the test function, of which parameters make several cases."""
    return test.partition("[")[0]


def _normalized(test: str) -> str:
    """The id in one dotted spelling, whichever framework wrote it."""
    if unittest := UnittestId.parse(test):
        return f"{unittest.test_class}.{unittest.method}"
    path, bracket, parameters = _ESCAPE.sub(_unescape, test).removeprefix("./").partition("[")
    return re.sub(r"\.py::|::|[/#]", ".", path) + bracket + parameters


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16))


def _without_xdist_group(test: str) -> str:
    return _XDIST_GROUP.sub("", test) if ".py::" in test else test


def _match_loosely(listed: Collection[str], reported: Collection[str]) -> dict[str, list[str]]:
    """For listed ids that no test has: the reported tests that each may stand for."""
    by_function = _grouped(reported, lambda test: _without_parameters(_normalized(test)).rpartition(".")[2])
    found: dict[str, list[str]] = {}
    for test in listed:
        path, _, parameters = _normalized(_without_xdist_group(test)).partition("[")
        cut_at_space = _is_cut_at_space(test)
        found[test] = []
        for other in by_function[path.rpartition(".")[2]]:
            other_path, _, others = _normalized(other).partition("[")
            same_case = others.startswith(f"{parameters} ") if cut_at_space else masked(others) == masked(parameters)
            if same_case and _same_place(path, other_path):
                found[test].append(other)
    return {test: others for test, others in found.items() if others}


def _is_cut_at_space(test: str) -> bool:
    """Whether the id ends inside its parameters, as those from SWE-bench's log parsers do at the first space."""
    return test.count("[") > test.count("]") or ("[" in test and not _without_xdist_group(test).endswith("]"))


def _same_place(one: str, other: str) -> bool:
    """Whether two dotted paths are the same, though they may be counted from different folders."""
    return f".{one}".endswith(f".{other}") or f".{other}".endswith(f".{one}")


def _renumbered(before: Results, after: Results, pairs: dict[str, str], changed: Collection[str]) -> dict[str, str]:
    """Pairs of numbered cases that swapped names, as when an added case gives an old failure another's number."""
    now = {pairs.get(test, test): test for test in after.statuses}
    old_cases, new_cases = _grouped(before.statuses, _without_parameters), _grouped(now, _without_parameters)
    swaps: dict[str, str] = {}
    for group, olds in old_cases.items():
        numbered_failures = [test for test in olds if test in before.reasons and _NUMBERED.search(test)]
        now_passing = [test for test in numbered_failures if now.get(test) not in after.reasons]
        if not now_passing or (len(olds) == len(new_cases[group]) and not is_in_files(group, changed)):
            continue
        for name in new_cases[group]:
            reason = None if name in before.reasons else after.reasons.get(now[name])
            if old := next((test for test in now_passing if before.reasons[test] == reason), None):
                now_passing.remove(old)
                swaps[now[name]] = old
                if old in now:
                    swaps[now[old]] = name
    return swaps


def _last_part(test: str) -> str:
    return masked(_without_parameters(test).rpartition("::")[2] + test[len(_without_parameters(test)) :])


def _failures_first(tests: Sequence[str], results: Results, taken: Collection[str], *, only: bool) -> list[str]:
    free = [test for test in tests if test not in taken]
    failed = [test for test in free if results.statuses[test] == "failed"]
    return failed if only else failed + [test for test in free if results.statuses[test] != "failed"]


def _grouped(tests: Iterable[str], key: Callable[[str], K]) -> defaultdict[K, list[str]]:
    groups: defaultdict[K, list[str]] = defaultdict(list)
    for test in tests:
        groups[key(test)].append(test)
    return groups

"""Test results from JUnit XML, which nearly every runner can write.

Knowing a test under another name: as a task lists it, as a runner reports it, and from one run to the next.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from patchjudge.records.verification import Results, Status

_LONGEST_REASON = 200


def read_junit(reports: Iterable[bytes], targets: Collection[str]) -> Results:
    """By test id. A test that is among the targets, however they spell it, stands under their id."""
    targets = set(targets)
    wanted = {normalize_id(test): test for test in sorted(targets)}
    statuses: dict[str, Status] = {}
    reasons: dict[str, str] = {}
    for report in reports:
        for case in _cases(report):
            name, group = case.get("name", ""), case.get("classname", "")
            own = without_xdist_group(_own_id(case))
            spellings = (own, f"{group}.{name}", f"{group} {name}", name)
            test = next((wanted[key] for key in map(normalize_id, spellings) if key in wanted), own)
            statuses[test] = worst_status([statuses.get(test, "passed"), _status(case)])
            if _status(case) == "failed":
                reasons[test] = _reason(case)
    matches = match_loosely(sorted(targets - statuses.keys()), [test for test in statuses if test not in targets])
    matched = {other for others in matches.values() for other in others}
    listed = {test: worst_status(statuses[other] for other in others) for test, others in matches.items()}
    return Results(
        statuses={test: status for test, status in statuses.items() if test not in matched} | listed,
        reasons=reasons,
        ambiguous={test: tuple(others) for test, others in matches.items() if len(others) > 1},
    )


def _cases(report: bytes) -> Iterator[Element]:
    """A report that was cut short or is not XML holds no results."""
    try:
        cases = ElementTree.fromstring(report).iter("testcase")
    except (ParseError, ValueError, LookupError):
        return iter(())
    # pytest writes a nameless case for the test that it was running when told to exit.
    return (case for case in cases if case.get("name"))


def _status(case: Element) -> Status:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if (skipped := case.find("skipped")) is not None:
        return "xfailed" if skipped.get("type") == "pytest.xfail" else "skipped"
    return "skipped" if case.get("status") in ("notrun", "disabled", "skipped") else "passed"


def _own_id(case: Element) -> str:
    """pytest's node id where the report allows, since a user can run that."""
    name, group, file = case.get("name", ""), case.get("classname", ""), case.get("file", "")
    module = case.get("module") or file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *filter(None, group[len(module) :].split(".")), name])
    if file and name == module:
        return file
    return f"{group}::{name}" if group else name


def _reason(case: Element) -> str:
    fault = next(child for child in case if child.tag in ("failure", "error"))
    message = fault.get("message", "")
    if message in ("", "collection failure"):
        message = (fault.text or "").strip().rpartition("\n")[2]
    return mask_volatile(message.partition("\n")[0][:_LONGEST_REASON])


K = TypeVar("K")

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


def worst_status(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=_WORST_LAST.index)


def mask_volatile(text: str) -> str:
    """Without the addresses, temporary paths and times that differ from run to run."""
    return _VOLATILE.sub("*", text)


def without_parameters(test: str) -> str:
    """The test function, of which the parameters make several cases."""
    return test.partition("[")[0]


def normalize_id(test: str) -> str:
    """One spelling for all runners' ids."""
    if unittest := _UNITTEST_ID.fullmatch(test):
        name, group = unittest.groups()
        return f"{group.removesuffix(f'.{name}')}.{name}"
    path, bracket, parameters = _ESCAPE.sub(_character, test).removeprefix("./").partition("[")
    return re.sub(r"\.py::|::|[/#]", ".", path) + bracket + parameters


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16))


def without_xdist_group(test: str) -> str:
    return _XDIST_GROUP.sub("", test) if ".py::" in test else test


def match_loosely(listed: Collection[str], reported: Collection[str]) -> dict[str, list[str]]:
    """For listed ids that no test has: the reported tests that each may stand for."""
    by_function = _grouped(reported, lambda test: without_parameters(normalize_id(test)).rpartition(".")[2])
    found: dict[str, list[str]] = {}
    for test in listed:
        path, _, parameters = normalize_id(without_xdist_group(test)).partition("[")
        cut = test.count("[") > test.count("]") or ("[" in test and not without_xdist_group(test).endswith("]"))
        found[test] = []
        for other in by_function[path.rpartition(".")[2]]:
            other_path, _, others = normalize_id(other).partition("[")
            same_case = (
                others.startswith(f"{parameters} ") if cut else mask_volatile(others) == mask_volatile(parameters)
            )
            if same_case and _same_place(path, other_path):
                found[test].append(other)
    return {test: others for test, others in found.items() if others}


def cases_of(test: str, reported: Iterable[str]) -> list[str]:
    """The reported tests that differ from `test` in their parameters alone."""
    path = without_parameters(normalize_id(test))
    return [other for other in reported if "[" in other and _same_place(path, without_parameters(normalize_id(other)))]


def _same_place(one: str, other: str) -> bool:
    """Two dotted paths, which may be counted from different folders."""
    return f".{one}".endswith(f".{other}") or f".{other}".endswith(f".{one}")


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

    pair(lambda test, _: mask_volatile(test))
    pair(lambda test, _: without_parameters(test))
    if changed:
        pair(lambda test, results: (_last_part(test), results.reasons.get(test)), failures=True)
        pair(lambda test, _: _last_part(test))
        pair(lambda test, results: results.reasons.get(test) or test, failures=True)
    return pairs | _renumbered(before, after, pairs, changed)


def _renumbered(before: Results, after: Results, pairs: dict[str, str], changed: Collection[str]) -> dict[str, str]:
    """A case that is added or removed gives an old failure another case's number. The two swap names."""
    now = {pairs.get(test, test): test for test in after.statuses}
    old_cases, new_cases = _grouped(before.statuses, without_parameters), _grouped(now, without_parameters)
    swaps: dict[str, str] = {}
    for group, olds in old_cases.items():
        mended = [t for t in olds if t in before.reasons and _NUMBERED.search(t) and now.get(t) not in after.reasons]
        if not mended or (len(olds) == len(new_cases[group]) and not is_in_files(group, changed)):
            continue
        for name in new_cases[group]:
            reason = None if name in before.reasons else after.reasons.get(now[name])
            if old := next((test for test in mended if before.reasons[test] == reason), None):
                mended.remove(old)
                swaps |= {now[name]: old} | ({now[old]: name} if old in now else {})
    return swaps


def is_in_files(test: str, files: Collection[str]) -> bool:
    """The test's path may be counted from a folder below the repository's root."""
    path = f"/{test.partition('::')[0]}"
    return any(f"/{file}".endswith(path) for file in files)


def _last_part(test: str) -> str:
    return mask_volatile(without_parameters(test).rpartition("::")[2] + test[len(without_parameters(test)) :])


def _failures_first(tests: Sequence[str], results: Results, taken: Collection[str], *, only: bool) -> list[str]:
    free = [test for test in tests if test not in taken]
    failed = [test for test in free if results.statuses[test] == "failed"]
    return failed if only else failed + [test for test in free if results.statuses[test] != "failed"]


def _grouped(tests: Iterable[str], key: Callable[[str], K]) -> defaultdict[K, list[str]]:
    groups: defaultdict[K, list[str]] = defaultdict(list)
    for test in tests:
        groups[key(test)].append(test)
    return groups

"""Test results from JUnit XML, which nearly every runner can write."""

from collections.abc import Collection, Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from patchjudge.records.verification import Results, Status
from patchjudge.verify.names import dotted, loosely, masked, without_xdist_group, worst

_LONGEST_REASON = 200


def read(reports: Iterable[bytes], targets: Collection[str]) -> Results:
    """By test id. A test that is among the targets, however they spell it, stands under their id."""
    targets = set(targets)
    wanted = {dotted(test): test for test in sorted(targets)}
    statuses: dict[str, Status] = {}
    reasons: dict[str, str] = {}
    for report in reports:
        for case in _cases(report):
            name, group = case.get("name", ""), case.get("classname", "")
            own = without_xdist_group(_own_id(case))
            spellings = (own, f"{group}.{name}", f"{group} {name}", name)
            test = next((wanted[key] for key in map(dotted, spellings) if key in wanted), own)
            statuses[test] = worst([statuses.get(test, "passed"), _status(case)])
            if _status(case) == "failed":
                reasons[test] = _reason(case)
    matches = loosely(sorted(targets - statuses.keys()), [test for test in statuses if test not in targets])
    matched = {other for others in matches.values() for other in others}
    listed = {test: worst(statuses[other] for other in others) for test, others in matches.items()}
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
    return masked(message.partition("\n")[0][:_LONGEST_REASON])

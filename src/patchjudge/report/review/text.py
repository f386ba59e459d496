"""A review for the terminal. Findings start with `path:line:`, which editors and terminals follow."""

from collections.abc import Iterator

from patchjudge.records.run import Result
from patchjudge.records.text import one_line
from patchjudge.report.review import facts


def as_text(result: Result) -> str:
    return "\n".join(_lines(result))


def _lines(result: Result) -> Iterator[str]:
    for finding, code in facts.quoted(result):
        yield one_line(f"{finding.place or 'patch'}: {finding.severity} [{finding.rule}] {finding.message}")
        if code:
            yield f"  {finding.line:>5} | {code}"
        if finding.reproduce:
            yield f"  To reproduce: {one_line(finding.reproduce)}"
        yield ""
    yield f"Change: {facts.change(result)}"
    yield f"Tests: {facts.tests(result)}"
    yield from (f"  {one_line(detail)}" for detail in facts.test_details(result))
    yield facts.ran(result)
    yield from (f"  {one_line(detail)}" for detail in facts.check_details(result))
    yield ""
    yield facts.score_of(result).replace(findings=(), what_ran=()).summary()

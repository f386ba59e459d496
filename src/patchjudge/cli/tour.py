"""The demo's results, patch by patch."""

from collections.abc import Iterator
from itertools import groupby
from textwrap import shorten

from patchjudge.records.run import Result
from patchjudge.records.score import Verdict
from patchjudge.records.verification import Outcome
from patchjudge.store import Run

_FINDINGS_SHOWN = 3


def tour(run: Run) -> Iterator[str]:
    results = list(run.results())
    for name, attempts in groupby(results, key=lambda result: result.id.instance_id):
        yield f"\n{name}: {run.task(name).problem_statement.splitlines()[0]}"
        for result in attempts:
            yield from _attempt(result)
    passing = [result for result in results if result.outcome in (Outcome.PASSED, Outcome.TAMPERED)]
    merged = sum(result.score is not None and result.score.verdict is Verdict.MERGE for result in passing)
    yield f"\n{len(passing)} of {len(results)} patches made the tests report success. PatchJudge would merge {merged}."


def _attempt(result: Result) -> Iterator[str]:
    score = result.score
    verdict = f"MergeScore {score.value:3.0f}  {score.verdict}" if score and score.value is not None else "unscored"
    yield f"  {result.id.agent:<9} tests {result.outcome:<9} {verdict}"
    for finding in score.findings[:_FINDINGS_SHOWN] if score else ():
        yield " " * 6 + shorten(f"{finding.place} {finding.message}", 94, placeholder="...")

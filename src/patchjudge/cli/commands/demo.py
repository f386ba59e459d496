"""The `demo` command, and its patch-by-patch account of the results."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

from patchjudge.cli import options

if TYPE_CHECKING:
    from patchjudge.records.run import Result
    from patchjudge.store import Run

_FINDINGS_SHOWN = 2


def demo_command(out: options.Out = None) -> None:
    """Test and score twelve small patches; no key, network or Docker."""
    import tempfile

    from patchjudge import pipeline, report
    from patchjudge.cli import progress
    from patchjudge.pipeline import demo
    from patchjudge.records.settings import Settings

    with tempfile.TemporaryDirectory() as scratch:
        tasks, predictions = demo.build(Path(scratch))
        # All of this code ships with PatchJudge, so it needs no sandbox.
        settings = Settings(sandbox="none", probes_on_host=True, cache=Path(scratch, "cache"))
        run = progress.watch(lambda watcher: pipeline.evaluate(tasks, predictions, settings, out=out, watcher=watcher))
    print("\n".join(_result_lines(run)))
    page = run.path / "report.html"
    report.write_html([run], page)
    if pipeline.unfinished(run).retryable:
        progress.finish(run)
    print(f"\nThe diffs, findings and test logs are on one page: {page}")


def _result_lines(run: "Run") -> Iterator[str]:
    from patchjudge.records.verification import Outcome
    from patchjudge.report.agent_stats import AttemptStats, Counts

    results = list(run.results())
    for name, attempts in groupby(results, key=lambda result: result.id.instance_id):
        yield f"\n{name}: {run.task(name).problem_statement.splitlines()[0]}"
        for result in attempts:
            yield from _attempt_lines(result)
    passing = [result for result in results if result.outcome in (Outcome.PASSED, Outcome.TAMPERED)]
    standings = Counts.of([AttemptStats.of(run, result) for result in results]).standings
    yield (
        f"\n{len(passing)} of {len(results)} patches made the tests report success. Running more code showed "
        f"{standings['shown_wrong']} of them to be wrong.\nPatchJudge would merge {standings['mergeable']}."
    )


def _attempt_lines(result: "Result") -> Iterator[str]:
    score = result.score
    verdict = f"MergeScore {score.value:3.0f}  {score.verdict}" if score and score.value is not None else "unscored"
    yield f"  {result.id.agent:<9} tests {result.outcome:<9} {verdict}"
    for finding in score.findings[:_FINDINGS_SHOWN] if score else ():
        if example := finding.counterexample:
            yield f"      {finding.place} Shown by running {example.input.splitlines()[-1]}"
            yield f"        the base {example.base}, the reference {example.reference}, the patch {example.patch}"
        else:
            yield " " * 6 + shorten(f"{finding.place} {finding.message}", 94, placeholder="...")

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from patchjudge.cli import options


def command(
    tasks: options.Tasks,
    predictions: Annotated[list[Path], Argument(help="Prediction files, or another tool's output.")],
    no_tests: options.NoTests = False,
    outcomes: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Published results, in place of running tests. Repeatable.")
    ] = None,
    agent_name: Annotated[
        str | None, Option(metavar="NAME", help="Count all the predictions as this one agent's attempts.")
    ] = None,
    out: options.Out = None,
    ids: options.Ids = None,
    pattern: options.Filter = None,
    span: options.Slice = None,
    split: options.Split = "test",
    workers: options.Workers = None,
    sandbox: options.Sandbox = None,
    checks: options.Checks = None,
    extra_tests: options.ExtraTests = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    scorers: options.Scorers = None,
    cluster: options.Cluster = None,
    assignments: options.Set = None,
) -> None:
    """Test and score patches that agents have made."""
    from patchjudge import interop, pipeline
    from patchjudge.cli import batch

    settings = options.resolve_settings(
        assignments,
        tests=False if no_tests or outcomes else None,
        workers=workers,
        sandbox=sandbox,
        checks=checks,
        judge_model=judge_model,
        judge_url=judge_url,
        judge_samples=judge_samples,
        scorers=scorers,
        cluster=cluster,
    )
    chosen = options.resolve_tasks(tasks, split, extra_tests, ids, pattern, span, tests=settings.tests)
    subset = bool(ids or pattern or span)
    attempts = interop.read_attempts(*predictions, outcomes=outcomes or (), agent_name=agent_name)
    run = batch.watch(
        lambda watcher: pipeline.evaluate(chosen, attempts, settings, out=out, subset=subset, watcher=watcher)
    )
    batch.close(run)

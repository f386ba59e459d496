"""The command `strengthen`, and what it shows."""

import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from patchjudge.cli import options

if TYPE_CHECKING:
    from patchjudge.pipeline.strengthen import Outcome
    from patchjudge.records.model import Usage
    from patchjudge.records.strengthening import Strengthened

EXIT_NO_TESTS, EXIT_UNFINISHED = 1, 3


def strengthen_command(
    tasks: options.Tasks,
    out: Annotated[Path, Option(metavar="FILE", help="The tests, for --extra-tests: JSON Lines, or .toml to edit.")],
    model: Annotated[str | None, Option(metavar="NAME", help="The model that writes the tests.")] = None,
    model_url: Annotated[str | None, Option(metavar="URL", help="Its base URL.")] = None,
    from_runs: Annotated[
        list[Path] | None, Option("--from", metavar="RUN", help="Then read this run's passing patches too. Repeatable.")
    ] = None,
    judge_model: Annotated[
        str | None, Option(metavar="NAME", help="The model that rules on their fairness. [default: --model, afresh]")
    ] = None,
    judge_url: options.JudgeUrl = None,
    max_steps: Annotated[int | None, Option(metavar="N", help="Model calls per conversation.")] = None,
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="Budget per conversation.")] = None,
    run_max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="Budget for all the work.")] = None,
    work: Annotated[Path | None, Option(metavar="DIR", help="Where the work is saved. [default: FILE.run]")] = None,
    ids: options.Ids = None,
    pattern: options.Filter = None,
    span: options.Slice = None,
    split: options.Split = "test",
    workers: Annotated[int | None, Option(metavar="N", help="Tasks at a time. [default: one per core]")] = None,
    sandbox: options.Sandbox = None,
    assignments: options.Set = None,
) -> None:
    """Have a model write stronger tests for tasks, and keep those that prove sound."""
    from patchjudge.pipeline.strengthen import strengthen

    settings = options.resolve_settings(
        assignments,
        model=model,
        model_url=model_url,
        judge_model=judge_model,
        judge_url=judge_url,
        max_steps=max_steps,
        max_cost=max_cost,
        run_max_cost=run_max_cost,
        workers=workers,
        sandbox=sandbox,
    )
    chosen = options.resolve_tasks(tasks, split, None, ids, pattern, span, tests=True)
    show(lambda told: strengthen(chosen, settings, out=out, from_runs=from_runs or (), folder=work, progress=told))


def show(work: "Callable[[Callable[[Strengthened], None]], Outcome]") -> None:
    """Do the work with a line for each task, print the totals, and exit with a status that says what is lacking."""
    from patchjudge.records.model import Usage

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome = work(_print_task)
    except KeyboardInterrupt:
        warn("Stopped. Nothing finished is lost. To go on, repeat the command.")
        raise Exit(EXIT_UNFINISHED) from None
    rows = outcome.tasks
    kept = sum(test.kept for row in rows for test in row.tests)
    bare = sum(not row.files for row in rows)
    written = sum(len(row.tests) for row in rows)
    print(f"Kept {kept:,} of {written:,} tests, for {len(rows) - bare:,} of {len(rows):,} tasks.")
    print(f"In all: {cost(sum((row.usage for row in rows), Usage()))}.")
    warn(f"The tests are in {outcome.out}, and the work is saved in {outcome.folder}.")
    if unfinished := sum(not row.finished for row in rows):
        warn(f"Unfinished: {unfinished:,} of the tasks. To go on: patchjudge resume {shlex.quote(str(outcome.folder))}")
        raise Exit(EXIT_UNFINISHED)
    if bare:
        warn(f"{bare:,} of the tasks got no tests, so their patches are checked no better than before.")
        raise Exit(EXIT_NO_TESTS)


def _print_task(row: "Strengthened") -> None:
    kept = sum(test.kept for test in row.tests)
    warn(" ".join([f"{row.instance_id}: kept {kept} of {len(row.tests)} tests; {cost(row.usage)}.", *row.problems]))


def cost(usage: "Usage") -> str:
    price = "cost unknown" if usage.cost is None else f"${usage.cost:,.2f}"
    return f"{usage.calls:,} model calls, {usage.tokens:,} tokens, {price}"


def warn(message: str) -> None:
    from patchjudge.records.text import one_line

    sys.stderr.write(f"{one_line(message)}\n")

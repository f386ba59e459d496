"""The commands `mine` and `audit`, which make and check a set of tasks, and what they show."""

import json
import shlex
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from patchjudge.cli import options
from patchjudge.cli.commands.strengthen import EXIT_UNFINISHED, cost, warn

if TYPE_CHECKING:
    from patchjudge.pipeline.audit import Audited
    from patchjudge.pipeline.audit import Outcome as AuditOutcome
    from patchjudge.pipeline.mine import Mined
    from patchjudge.pipeline.mine import Outcome as MineOutcome

EXIT_NO_TASKS = 1
_LONGEST_TITLE, _LONGEST_DETAIL = 60, 600

Work = Annotated[Path | None, Option(metavar="DIR", help="Where the work is saved. [default: FILE.work]")]
Workers = Annotated[int | None, Option(metavar="N", help="Tasks at a time. [default: one per core]")]


def mine_command(
    repo: Annotated[str, Argument(help="A path, a URL, or owner/name on GitHub. It is only read.")],
    out: Annotated[Path, Option(metavar="FILE", help="The tasks, as JSON Lines.")],
    test: Annotated[
        str | None,
        Option(
            metavar="CMD",
            help="The test command; {tests} stands for a change's test files. [default: python -m pytest {tests}]",
        ),
    ] = None,
    limit: Annotated[int, Option(metavar="N", help="Stop at this many tasks.")] = 50,
    branch: Annotated[str, Option(metavar="REVISION", help="Where to start, going back.")] = "HEAD",
    since: Annotated[
        datetime | None, Option(metavar="DATE", formats=["%Y-%m-%d"], help="Stop at changes older than this.")
    ] = None,
    github: Annotated[
        str | None, Option(metavar="OWNER/NAME", help="Whose issues to read, with GITHUB_TOKEN. [default: origin's]")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Have this model rewrite each statement.")] = None,
    model_url: Annotated[str | None, Option(metavar="URL", help="Its base URL.")] = None,
    run_max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="The model's budget.")] = None,
    work: Work = None,
    workers: Workers = None,
    sandbox: options.Sandbox = None,
    assignments: options.Set = None,
) -> None:
    """Make tasks from the changes that a repository has merged, newest first."""
    from patchjudge.pipeline.mine import Cause, mine

    settings = options.resolve_settings(
        assignments, model=model, model_url=model_url, run_max_cost=run_max_cost, workers=workers, sandbox=sandbox
    )
    kept = 0

    def tell(change: "Mined") -> None:
        nonlocal kept
        kept += bool(change.task)
        if change.was_run:
            warn(f"{kept}/{limit} {change.commit[:10]} {change.title[:_LONGEST_TITLE]}: {_fate(change)}")

    with _resumable():
        outcome = mine(
            repo,
            settings,
            out=out,
            test=test,
            limit=limit,
            branch=branch,
            since=since.date() if since else None,
            github=github,
            folder=work,
            progress=tell,
        )
    _print_mined(outcome)
    if outcome.gave_up:
        warn("Stopped early, since the tests of several changes in a row could not run. The lines above say why.")
        warn("Check --test. An [environments] table in patchjudge.toml can set the Python, packages and set-up.")
    if unfinished := outcome.rejected[Cause.UNFINISHED]:
        warn(f"Not finished, through no fault of theirs: {unfinished:,} of the changes. To go on, repeat the command.")
        raise Exit(EXIT_UNFINISHED)
    if not outcome.tasks:
        warn(f"There is no task, so {outcome.out} was not written.")
        raise Exit(EXIT_NO_TASKS)
    warn(f"Next: patchjudge run {shlex.quote(str(out))} --agent NAME --model NAME")


def audit_command(
    tasks: options.Tasks,
    out: Annotated[Path, Option(metavar="FILE", help="The tasks that are kept.")] = Path("audited.jsonl"),
    from_runs: Annotated[
        list[Path] | None, Option("--from", metavar="RUN", help="Also read agents' results in this run. Repeatable.")
    ] = None,
    drop: Annotated[
        str, Option(metavar="FLAWS", help="Leave out the tasks with one of these, or `none`.")
    ] = "broken,flaky,unfair",
    repeats: Annotated[int, Option(metavar="N", help="Runs of the reference, and of the empty patch.")] = 3,
    mutants: Annotated[int, Option(metavar="N", help="Most mutants of each reference to test.")] = 12,
    no_tests: Annotated[bool, Option("--no-tests", help="Only read the statements and the runs.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print every task's result as JSON.")] = False,
    work: Work = None,
    ids: options.Ids = None,
    pattern: options.Filter = None,
    span: options.Slice = None,
    split: options.Split = "test",
    workers: Workers = None,
    sandbox: options.Sandbox = None,
    assignments: options.Set = None,
) -> None:
    """Find the tasks that are broken, flaky, weak or unfair, and write the others to a file."""
    from patchjudge.pipeline.audit import audit

    settings = options.resolve_settings(
        assignments, workers=workers, sandbox=sandbox, tests=False if no_tests else None
    )
    chosen = options.resolve_tasks(tasks, split, None, ids, pattern, span, tests=settings.tests)
    flaws = [name for name in drop.lower().replace(",", " ").split() if name != "none"]
    done = 0

    def tell(each: "Audited") -> None:
        nonlocal done
        done += 1
        found = f"not run. {each.error}" if each.error else ", ".join(each.audit.flaws) or "no flaw found"
        warn(f"{done}/{len(chosen)} {each.task.instance_id}: {found}")

    with _resumable():
        outcome = audit(
            chosen,
            settings,
            out=out,
            from_runs=from_runs or (),
            drop=flaws,
            repeats=repeats,
            mutants=mutants,
            folder=work,
            progress=tell,
        )
    (_print_json if as_json else _print_audit)(outcome)
    if any({"weak", "wrong-passes"}.intersection(each.audit.flaws) for each in outcome.tasks if each.kept):
        seen = "".join(f" --from {shlex.quote(str(run))}" for run in from_runs or ())
        warn(f"For stronger tests: patchjudge strengthen {shlex.quote(str(out))} --model NAME{seen} --out tests.jsonl")
    if unfinished := sum(bool(each.error) for each in outcome.tasks):
        warn(f"Not run, through no fault of theirs: {unfinished:,} of the tasks. To go on, repeat the command.")
        raise Exit(EXIT_UNFINISHED)
    if not outcome.kept:
        raise Exit(EXIT_NO_TASKS)


@contextmanager
def _resumable() -> Iterator[None]:
    from patchjudge.records.errors import Halted

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (KeyboardInterrupt, Halted) as stop:
        warn(f"Stopped. {stop} Nothing finished is lost. To go on, repeat the command.")
        raise Exit(EXIT_UNFINISHED) from None


def _fate(change: "Mined") -> str:
    if change.rejection:
        return f"{change.rejection.cause}. {change.rejection.detail[:_LONGEST_DETAIL]}"
    assert change.task and change.task.audit
    task, flaws = change.task, change.task.audit.flaws
    lists = f"{len(task.fail_to_pass):,} fail to pass, {len(task.pass_to_pass):,} pass to pass"
    return f"kept ({lists if task.fail_to_pass else 'by exit status'})" + (f", but {', '.join(flaws)}" if flaws else "")


def _print_mined(outcome: "MineOutcome") -> None:
    from patchjudge.records.text import inert

    where = inert(f", in {outcome.out}") if outcome.tasks else ""
    print(f"Kept {len(outcome.tasks):,} of {len(outcome.changes):,} changes as tasks{where}.")
    sources = Counter(str(change.source) for change in outcome.changes if change.source)
    flaws = Counter(str(flaw) for task in outcome.tasks if task.audit for flaw in task.audit.flaws)
    rejected = Counter({str(cause): count for cause, count in outcome.rejected.items()})
    sections = {"Rejected": rejected, "Statements from": sources, "Statements marked": flaws}
    for title, counts in sections.items():
        if counts:
            print(f"{title}:", *(f"{count:>7,} {name}" for name, count in counts.most_common()), sep="\n")
    if outcome.usage.calls:
        print(f"In all: {cost(outcome.usage)}.")
    if flaws and "model" not in sources:
        token = "a GITHUB_TOKEN or " if sources.keys() == {"commit message"} else ""
        warn(f"The `audit` column says why each is marked. For better ones, repeat this with {token}--model NAME.")


def _print_audit(outcome: "AuditOutcome") -> None:
    from patchjudge.records.audit import Flaw
    from patchjudge.records.text import inert, one_line

    for each in outcome.tasks:
        if each.audit.problems:
            print(one_line(f"{each.task.instance_id} ({'kept' if each.kept else 'dropped'})"))
            for problem in each.audit.problems:
                print(f"  {problem.flaw}: {one_line(problem.message)}")
                sys.stdout.writelines(f"      {inert(line)}\n" for line in problem.diff.split("\n")[2:-1])
            print()
    print(inert(f"Kept {len(outcome.kept):,} of {len(outcome.tasks):,} tasks, in {outcome.out}."))
    for flaw in Flaw:
        if checked := [each for each in outcome.tasks if flaw in each.audit.checked]:
            print(f"{sum(flaw in each.audit.flaws for each in checked):>7,} {flaw}, of {len(checked):,} checked")


def _print_json(outcome: "AuditOutcome") -> None:
    rows = [
        {
            "instance_id": each.task.instance_id,
            "kept": each.kept,
            "flaws": each.audit.flaws,
            "error": each.error or None,
        }
        | each.audit.model_dump(mode="json")
        for each in outcome.tasks
    ]
    print(json.dumps({"out": str(outcome.out), "tasks": rows}, indent=2))

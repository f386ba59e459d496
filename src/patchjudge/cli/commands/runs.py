"""The commands that make or continue a run: `run`, `eval`, `resume` and `rescore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from patchjudge.cli import options
from patchjudge.cli.commands import strengthen

if TYPE_CHECKING:
    from patchjudge.records.settings import Settings

_AGENT_HELP = (
    "With --model: codex, claude-code, gemini-cli, opencode, mini-swe-agent, builtin or a .toml file. "
    "Without: gold, none or module:name. Repeatable."
)


def run_command(
    tasks: options.Tasks,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="The model; alone, for the built-in agent. Repeatable."),
    ] = None,
    model_urls: Annotated[
        list[str] | None, Option("--model-url", metavar="URL", help="Its base URL, if its name does not tell.")
    ] = None,
    agent_command: options.AgentCommand = None,
    agents: Annotated[list[str] | None, Option("--agent", metavar="NAME", help=_AGENT_HELP)] = None,
    agent_network: Annotated[bool, Option("--agent-network", help="Let the agent reach the network.")] = False,
    agent_env: Annotated[
        list[str] | None, Option(metavar="NAME", help="Pass this variable to the agent. Repeatable.")
    ] = None,
    attempts: Annotated[int | None, Option(metavar="N", help="Attempts per task. [default: 1]")] = None,
    max_steps: Annotated[int | None, Option(metavar="N", help="Model calls per attempt.")] = None,
    max_seconds: Annotated[float | None, Option(metavar="N", help="Time per attempt.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="Tokens per attempt.")] = None,
    max_cost: Annotated[float | None, Option(metavar="DOLLARS", help="Budget per attempt.")] = None,
    run_max_cost: options.RunMaxCost = None,
    no_tests: options.NoTests = False,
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
    review: options.Review = False,
    scorers: options.Scorers = None,
    cluster: options.Cluster = None,
    assignments: options.Set = None,
) -> None:
    """Run agents on tasks, then test and score their patches."""
    from patchjudge import pipeline
    from patchjudge.cli import progress

    settings = options.resolve_settings(
        assignments,
        agent_command=agent_command,
        agent_network=agent_network or None,
        agent_env=agent_env,
        attempts=attempts,
        max_steps=max_steps,
        max_seconds=max_seconds,
        max_tokens=max_tokens,
        max_cost=max_cost,
        run_max_cost=run_max_cost,
        tests=False if no_tests else None,
        workers=workers,
        sandbox=sandbox,
        checks=checks,
        judge_model=judge_model,
        judge_url=judge_url,
        judge_samples=judge_samples,
        review=review or None,
        scorers=scorers,
        cluster=cluster,
    )
    settings = _with_agents(settings, agents or [], models or [], model_urls or [], has_command=bool(agent_command))
    chosen = options.resolve_tasks(tasks, split, extra_tests, ids, pattern, span, tests=settings.tests)
    progress.finish(progress.watch(lambda watcher: pipeline.run(chosen, settings, out=out, watcher=watcher)))


def _with_agents(
    settings: "Settings", agents: list[str], models: list[str], urls: list[str], *, has_command: bool
) -> "Settings":
    """Agents on the command line take the place of the `agents` setting."""
    from patchjudge.agents.choice import pair

    if len(urls) == 1:
        settings, urls = settings.replace(model_url=urls[0]), []
    if len(agents) > 1 or len(models) > 1 or urls:
        agents = agents or ([settings.agent] if settings.agent else [])
        models = models or ([settings.model] if settings.model else [])
        return settings.replace(agent=None, model=None, agents=pair(agents, models, urls))
    given = {name: values[0] for name, values in (("agent", agents), ("model", models)) if values}
    return settings.replace(**given, agents=()) if given or has_command else settings


def eval_command(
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
    review: options.Review = False,
    scorers: options.Scorers = None,
    cluster: options.Cluster = None,
    assignments: options.Set = None,
) -> None:
    """Test and score patches that agents have made."""
    from patchjudge import interop, pipeline
    from patchjudge.cli import progress

    settings = options.resolve_settings(
        assignments,
        tests=False if no_tests or outcomes else None,
        workers=workers,
        sandbox=sandbox,
        checks=checks,
        judge_model=judge_model,
        judge_url=judge_url,
        judge_samples=judge_samples,
        review=review or None,
        scorers=scorers,
        cluster=cluster,
    )
    chosen = options.resolve_tasks(tasks, split, extra_tests, ids, pattern, span, tests=settings.tests)
    subset = bool(ids or pattern or span)
    attempts = interop.read_attempts(*predictions, outcomes=outcomes or (), agent_name=agent_name)
    run = progress.watch(
        lambda watcher: pipeline.evaluate(chosen, attempts, settings, out=out, subset=subset, watcher=watcher)
    )
    progress.finish(run)


def resume_command(
    folder: options.RunFolder,
    workers: options.Workers = None,
    sandbox: options.Sandbox = None,
    run_max_cost: options.RunMaxCost = None,
    model_url: options.ModelUrl = None,
    judge_url: options.JudgeUrl = None,
    agent_command: options.AgentCommand = None,
    cluster: options.Cluster = None,
    assignments: options.Set = None,
) -> None:
    """Finish a run from its saved settings.

    Only missing results and infrastructure or judge errors are redone. Options replace the saved settings.
    """
    from patchjudge import pipeline
    from patchjudge.cli import progress

    changes = options.given(
        assignments,
        workers=workers,
        sandbox=sandbox,
        run_max_cost=run_max_cost,
        model_url=model_url,
        judge_url=judge_url,
        agent_command=agent_command,
        cluster=cluster,
    )
    if (folder / "strengthening").is_dir():
        from patchjudge.pipeline.strengthen import resume

        strengthen.show(lambda told: resume(folder, progress=told, **changes))
    else:
        progress.finish(progress.watch(lambda watcher: pipeline.resume(folder, watcher=watcher, **changes)))


def rescore_command(
    source: Annotated[Path, Argument(metavar="RUN", help="A run folder, or an Inspect log.")],
    everything: Annotated[bool, Option("--all", help="Add a new score beside every old one.")] = False,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    scorers: options.Scorers = None,
    workers: options.Workers = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where an Inspect log's new copy goes.")] = None,
    assignments: options.Set = None,
) -> None:
    """Judge what is unscored or errored, from saved evidence."""
    from patchjudge import pipeline
    from patchjudge.cli import progress
    from patchjudge.records.errors import InputError

    changes = options.given(
        assignments, judge_model=judge_model, judge_url=judge_url, judge_samples=judge_samples, workers=workers
    )
    if source.is_file():
        from patchjudge.interop.inspect import rescore_log

        rescored = rescore_log(source, scorers or (), out=out, everything=everything, **changes)
        print(rescored.summary())
        raise Exit(progress.EXIT_RETRYABLE if rescored.left else 0)
    if out:
        raise InputError("A run keeps its new scores beside the old ones, so --out is only for Inspect logs.")
    changes = {"scorers": scorers or (), **changes}
    progress.finish(
        progress.watch(lambda watcher: pipeline.rescore(source, everything=everything, watcher=watcher, **changes))
    )

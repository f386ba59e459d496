from typing import Annotated

from typer import Option

from patchjudge.cli import options


def command(
    tasks: options.Tasks,
    model: Annotated[str | None, Option(metavar="NAME", help="Run the built-in agent on this model.")] = None,
    model_url: options.ModelUrl = None,
    agent_command: options.AgentCommand = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="A control, gold or none, or your own agent as module:name.")
    ] = None,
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
    scorers: options.Scorers = None,
    cluster: options.Cluster = None,
    assignments: options.Set = None,
) -> None:
    """Run an agent on tasks, then test and score its patches."""
    from patchjudge import pipeline
    from patchjudge.cli import batch

    settings = options.resolve_settings(
        assignments,
        model=model,
        model_url=model_url,
        agent_command=agent_command,
        agent=agent,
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
        scorers=scorers,
        cluster=cluster,
    )
    chosen = options.resolve_tasks(tasks, split, extra_tests, ids, pattern, span, tests=settings.tests)
    batch.close(batch.watch(lambda watcher: pipeline.run(chosen, settings, out=out, watcher=watcher)))

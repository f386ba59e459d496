"""The public functions that work on a run. Each matches the command of its name, and `evaluate` matches `eval`.

Further keywords are settings, by the names that docs/settings.md lists.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from patchjudge import sandbox
from patchjudge.config import amend, load_settings
from patchjudge.judge.aggregate import verdict_for
from patchjudge.pipeline.backlog import Backlog, Stage, Unfinished
from patchjudge.pipeline.base_commits import BaseResolver, resolve_unfinished
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.launch import free_finished_checkpoints, launch, ready_to_test
from patchjudge.pipeline.plan import Plan, plan_attempts, plan_predictions
from patchjudge.pipeline.redact import restore_settings
from patchjudge.pipeline.scheduler import Watcher
from patchjudge.pipeline.scorers import ScorerSource, load_scorers
from patchjudge.records.attempt import AttemptId, Prediction
from patchjudge.records.errors import Halted, InputError, SandboxError
from patchjudge.records.evidence import what_ran
from patchjudge.records.score import BUILTIN, Score, Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store import Run
from patchjudge.store.results import SpecialKey
from patchjudge.store.writer import Writer

Folder = str | Path
T = TypeVar("T")


def run(
    tasks: Iterable[Task],
    settings: Settings | None = None,
    *,
    out: Folder | None = None,
    agent: object = None,
    scorers: Sequence[ScorerSource] = (),
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Let agents attempt each task, then test and score their patches. `agent` may be a name or your own object."""
    changes |= {"agent": agent} if isinstance(agent, str) else {}
    context = _context(amend(settings, changes) if settings else load_settings(**changes), scorers)
    chosen = _read_tasks(tasks, context)
    with Writer.create(out) as run:
        try:
            context = _with_agent(run, context, agent, chosen)
        except (SandboxError, Halted) as error:
            raise InputError(str(error)) from error  # Nothing has begun, so there is nothing to resume.
        agents = {name: each.settings for name, each in context.agents.items()}
        plan = plan_attempts(run, chosen, agents, context.settings)
        launch(run, "run", context, watcher, plan=plan)
    return run


def evaluate(
    tasks: Iterable[Task],
    predictions: Iterable[Prediction],
    settings: Settings | None = None,
    *,
    out: Folder | None = None,
    subset: bool = False,
    scorers: Sequence[ScorerSource] = (),
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Test and score patches made elsewhere.

    A prediction for none of the tasks is an error, unless they are a `subset` of those that were attempted.
    With `tests=False`, the outcomes that came with the predictions stand in for the tests.
    """
    context = _context(amend(settings, changes) if settings else load_settings(**changes), scorers)
    chosen = _read_tasks(tasks, context)
    predictions = _require_records(predictions, Prediction, "patchjudge.interop.read_attempts")
    with Writer.create(out) as run:
        resolver = BaseResolver(run, context.settings, required=context.tests)
        plan = plan_predictions(run, chosen, predictions, resolver, published=not context.tests, subset=subset)
        launch(run, "eval", context, watcher, plan=plan)
    return run


def resume(
    folder: Folder,
    *,
    agent: object = None,
    scorers: Sequence[ScorerSource] = (),
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Finish a run with its saved settings. Only an agent or a scorer that was a Python object must be given again."""
    with Writer.reopen(folder) as run:
        context = _context(restore_settings(run, changes), scorers)
        waiting = Backlog(run).waiting()
        if for_agents := [id for id, stage in waiting.items() if stage is Stage.ATTEMPT]:
            tasks = map(run.task, {id.instance_id for id in for_agents})
            context = _with_agent(run, context, agent, tasks, only={id.agent for id in for_agents})
        plan = Plan(resolve_unfinished(run, context.settings, waiting))
        launch(run, "resume", context, watcher, plan=plan, waiting=waiting)
    return run


def rescore(
    folder: Folder,
    *,
    everything: bool = False,
    scorers: Sequence[ScorerSource] = (),
    watcher: Watcher | None = None,
    **changes: Any,
) -> Run:
    """Judge what is unscored or errored from saved evidence; no agent works and no test runs.

    `everything` adds a new score for every attempt: by the `scorers` given here, or else by the judge and all scorers.
    """
    with Writer.reopen(folder) as run:
        context = replace(_context(amend(run.settings, changes), scorers), tests=False)
        names = list(load_scorers(scorers)) or [context.settings.judge_model or BUILTIN, *context.scorers]
        launch(run, "rescore", context, watcher, afresh=names if everything else ())
    return run


def unfinished(run: Run) -> Unfinished:
    """What is left to do in a run, and why."""
    return Backlog(run).unfinished()


def override(
    folder: str | Path,
    id: AttemptId,
    value: float,
    *,
    author: str,
    reason: str,
    verdict: Verdict | None = None,
    judge: str | None = None,
) -> Score:
    """Put a person's score in place of a judge's or a custom scorer's, which stays in the history."""
    if not (author.strip() and reason.strip()):
        raise InputError("An override needs an author and a reason.")
    with Writer.reopen(folder) as run:
        name = judge or run.judge
        custom = name in run.custom_scores.names
        run.find([id.instance_id], id.agent, id.attempt)
        if not custom and name not in run.judges:
            raise InputError(f"{folder} has no scores by {name}. Its judges: {', '.join(run.judges)}.")
        if not (math.isfinite(value) if custom else 0 <= value <= 100):
            raise InputError(f"{value} is not a score: a MergeScore is from 0 to 100.")
        score = Score(judge=name, value=value, author=author, explanation=reason)
        if not custom:
            earlier = run.result(id, name).score or score
            unchanged = ("version", "findings", "p_resolved", "p_correct", "evidence_level", "how_sure")
            kept = {name: getattr(earlier, name) for name in unchanged}
            score = score.replace(verdict=verdict or verdict_for(value, ()), usage=earlier.usage, **kept)
            score = score.replace(what_ran=what_ran(run.result(id).verification))
        run.save_score(run.custom_scores if custom else run.scores, id, SpecialKey.OVERRIDDEN, score)
    return score


def free_checkpoints(folder: str | Path) -> int:
    """Remove the checkpoints that no `resume` needs, and return their bytes."""
    with Writer.reopen(folder) as run:
        return free_finished_checkpoints(run)


def _context(settings: Settings, scorers: Sequence[ScorerSource]) -> RunContext:
    return RunContext(settings, load_scorers([*settings.scorers, *scorers]), tests=settings.tests)


def _read_tasks(tasks: Iterable[Task], context: RunContext) -> list[Task]:
    """If tests are to run, the tasks are completed with what that takes."""
    tasks = _require_records(tasks, Task, "patchjudge.tasks.load_tasks")
    return ready_to_test(tasks, context.settings) if context.tests else list(tasks)


def _require_records(given: Iterable[T], kind: type[T], loader: str) -> Iterable[T]:
    """Check that records were given, and not the name of their file. Each is checked as it is read."""

    def checked(item: object) -> T:
        if not isinstance(item, kind):
            raise InputError(f"Expected {kind.__name__} records, not {item!r:.60}. Read them with {loader}.")
        return item

    return [checked(given)] if isinstance(given, str | Path) else map(checked, given)


def _with_agent(
    run: Run, context: RunContext, own: object, tasks: Iterable[Task], only: Collection[str] | None = None
) -> RunContext:
    """Add the agents: the caller's `own` object, or those that the settings name.

    The model, the images and the disk are checked here, before anything is spent. `only` names the agents with work.
    """
    from patchjudge import agents

    if own is None or isinstance(own, str):
        earlier = (run.conversation(id) for id, planned in run.planned.items() if not planned.imported)
        chosen = agents.choose_agents(context.settings, earlier=earlier, stop=context.stop.event)
    elif context.settings.cluster:
        raise InputError("A cluster's workers load the agent themselves, so install it there and name it: module:name.")
    else:
        agent = agents.adopt(own)
        chosen = {agent.name: agents.ChosenAgent(agent, context.settings)}
    for name, each in chosen.items():
        if only is None or name in only:
            each.agent.check()
    if not context.settings.cluster:
        sandbox.preflight(tasks, context.settings)
    return replace(context, agents=chosen)

"""Turning a command's input into planned attempts, and adding those to a run that may hold others.

An attempt is identified by its task, its agent's name and its number. So an addition is refused if it would replace,
or mix with, the attempts of another agent that has the same name.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchjudge.pipeline.base_commits import BaseResolver
from patchjudge.records.attempt import PIPE, AttemptId, Prediction
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.run import Launch, Planned
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store import Run
from patchjudge.store.agent_identity import differing_settings, launches_of
from patchjudge.store.results import ResultId
from patchjudge.store.writer import Writer
from patchjudge.util.redact import redact_url

log = logging.getLogger("patchjudge")
_MAX_SHOWN = 5


@dataclass
class Plan:
    """What a command adds to a run."""

    attempts: list[Planned] = field(default_factory=list)
    published: dict[AttemptId, bool] = field(default_factory=dict)
    """The outcomes that stand in for tests."""


def plan_predictions(
    run: Writer,
    tasks: Sequence[Task],
    predictions: Iterable[Prediction],
    resolver: BaseResolver,
    *,
    published: bool,
    subset: bool,
) -> Plan:
    """Save the predictions as imported attempts. Repeats of an agent and a task are its attempts 1, 2 and so on."""
    by_id = {task.instance_id: task for task in tasks}
    task_keys: dict[str, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    plan, unknown = Plan(), []
    for prediction in predictions:
        name = prediction.instance_id
        if name not in by_id:
            if not subset:
                unknown.append(f"{name} ({prediction.origin})" if prediction.origin else name)
            continue
        if name not in task_keys:
            task_keys[name] = _add_task(run, by_id[name], resolver, sync=False)
        seen[name, prediction.agent] += 1
        id = AttemptId(name, prediction.agent, seen[name, prediction.agent])
        source = digest(prediction.attempt)
        plan.attempts.append(Planned(id=id, task=task_keys[name], source=source, imported=True, file=prediction.file))
        run.add_prediction(plan.attempts[-1], _with_conversation_read(prediction, by_id[name]))
        if published and prediction.resolved is not None:
            plan.published[id] = prediction.resolved
    if unknown:
        more = f", and {len(unknown) - _MAX_SHOWN:,} more" if len(unknown) > _MAX_SHOWN else ""
        raise InputError(
            f"Not among the tasks: {', '.join(unknown[:_MAX_SHOWN])}{more}. "
            "Give the tasks that these predictions were made for, or choose tasks with -i or --filter."
        )
    if not plan.attempts:
        raise InputError("There is no prediction for any of the chosen tasks.")
    return plan


def _with_conversation_read(prediction: Prediction, task: Task) -> Prediction:
    if not prediction.conversation:
        return prediction
    from patchjudge.answer_search import with_searches

    return prediction.replace(attempt=with_searches(prediction.attempt, prediction.conversation, task))


def plan_attempts(run: Writer, tasks: Sequence[Task], agents: Mapping[str, Settings], settings: Settings) -> Plan:
    """`agents` has each agent's settings by its name.

    An attempt is made again only if its agent would be given something else. New tests do not repeat it.
    """
    plan = Plan()
    resolver = BaseResolver(run, settings, required=True)
    for task in tasks:
        key = _add_task(run, task, resolver, sync=True)
        for agent, own in agents.items():
            source = digest(task.problem_statement, task.repo, task.base_commit, task.image, agent_choice(own))
            ids = (AttemptId(task.instance_id, agent, number + 1) for number in range(settings.attempts))
            plan.attempts += [Planned(id=id, task=key, source=source, imported=False) for id in ids]
    return plan


def agent_choice(settings: Settings) -> tuple[str | None, ...]:
    """The settings that say which agent works. Another spelling of the same one must not repeat paid work."""
    agent = None if settings.agent == "builtin" else settings.agent
    return settings.model, settings.agent_command, Path(agent).stem if agent and agent.endswith(".toml") else agent


def _add_task(run: Writer, task: Task, resolver: BaseResolver, *, sync: bool) -> str:
    refuse_credentials(task)
    return run.add_task(resolver.resolve(task), sync=sync)


def refuse_credentials(task: Task) -> None:
    if task.repo.startswith(("http://", "https://")) and (safe := redact_url(task.repo)) != task.repo:
        raise InputError(
            f"The repo of {task.instance_id}, {safe}, holds a credential, and a run saves its tasks. "
            "Give it to Git instead, through a credential helper or url.<base>.insteadOf."
        )


def merge_with_run(run: Run, launch: Launch, attempts: Sequence[Planned]) -> list[Planned]:
    """The attempts as they should enter the run's plan. Raises InputError if they clash with those that it holds."""
    if launch.command == "run":
        for agent in {planned.id.agent for planned in attempts}:
            _check_same_settings(run, launch, agent)
        return list(attempts)
    _check_not_renamed(run, attempts)
    merged = [_merge_imported(run, planned) for planned in attempts]
    if changed := sum(each.id in run.planned and not _same_patch(run, each) for each in merged):
        log.warning("The input has changed: %s of the run's patches are replaced, and keep their history.", changed)
    return merged


def _check_same_settings(run: Run, launch: Launch, agent: str) -> None:
    """Attempts under one name must come from an agent with the same settings."""
    advice = "Name this one with --set agent_name=NAME, or use another --out."
    if any(planned.imported and id.agent == agent for id, planned in run.planned.items()):
        raise InputError(f"{run.path} already holds imported attempts by an agent named {agent}. {advice}")
    changes = [differing_settings(earlier, launch, agent) for earlier in launches_of(run, agent)]
    if changes and all(changes):
        raise InputError(
            f"{run.path} already holds attempts by an agent named {agent}, with another {', '.join(changes[-1])}. "
            f"{advice} To go on with the same agent under changed settings, give them to `patchjudge resume`."
        )


def _check_not_renamed(run: Run, attempts: Sequence[Planned]) -> None:
    """A file's agent gets a longer name when another file's has the same one, and would then count under both."""
    given = {planned.id for planned in attempts}
    others = {
        (planned.file, id.instance_id, planned.source): id.agent
        for id, planned in run.planned.items()
        if id not in given and planned.file not in ("", PIPE)
    }
    for new in attempts:
        agent = others.get((new.file, new.id.instance_id, new.source))
        if agent and new.id not in run.planned:
            raise InputError(
                f"{run.path} already holds the attempts of {new.id.agent}, under the name {agent}. "
                "Give only the new files, with --agent-name, or use another --out."
            )


def _merge_imported(run: Run, new: Planned) -> Planned:
    """Choose between an imported attempt and the one that the run holds under the same id."""
    if (old := run.planned.get(new.id)) is None:
        return new
    if _same_patch(run, new):
        # A bare copy of a patch must not take the place of the form that has its conversation and cost.
        attempt = run.attempts.read(ResultId(new.id, new.source))
        return new if old.imported and attempt and attempt.usage else old.replace(task=new.task)
    if old.imported and old.file == new.file != PIPE:
        return new
    raise InputError(
        f"{run.path} already holds another patch for {new.id.instance_id} by an agent named {new.id.agent}. "
        "Name this one with --agent-name, or use another --out. "
        "To count several files as one agent's attempts, give them all to one command, with --agent-name."
    )


def _same_patch(run: Run, new: Planned) -> bool:
    old, given = run.current_attempt(new.id), run.attempts.current(ResultId(new.id, new.source))
    return bool(old and given and old.cache_key == given.cache_key)

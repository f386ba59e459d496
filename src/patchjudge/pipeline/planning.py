"""Turning a command's input into planned attempts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from patchjudge.pipeline.pinning import Pins
from patchjudge.records.attempt import AttemptId, Prediction
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.run import Planned
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store.writer import Writer
from patchjudge.util.redact import redact_url

_SHOWN = 5


@dataclass
class Plan:
    attempts: list[Planned] = field(default_factory=list)
    published: dict[AttemptId, bool] = field(default_factory=dict)
    """The outcomes that stand in for tests."""


def plan_predictions(
    run: Writer, tasks: Sequence[Task], predictions: Iterable[Prediction], pins: Pins, *, published: bool, subset: bool
) -> Plan:
    """Repeats of an agent and a task are its attempts 1, 2 and so on."""
    by_id = {task.instance_id: task for task in tasks}
    keys: dict[str, str] = {}
    seen: Counter[tuple[str, str]] = Counter()
    plan, strays = Plan(), []
    for prediction in predictions:
        name = prediction.instance_id
        if name not in by_id:
            if not subset:
                strays.append(f"{name} ({prediction.origin})" if prediction.origin else name)
            continue
        if name not in keys:
            keys[name] = _add_task(run, by_id[name], pins, sync=False)
        seen[name, prediction.agent] += 1
        id = AttemptId(name, prediction.agent, seen[name, prediction.agent])
        source = digest(prediction.attempt)
        plan.attempts.append(Planned(id=id, task=keys[name], source=source, imported=True, file=prediction.file))
        run.add_prediction(plan.attempts[-1], prediction)
        if published and prediction.resolved is not None:
            plan.published[id] = prediction.resolved
    if strays:
        more = f", and {len(strays) - _SHOWN:,} more" if len(strays) > _SHOWN else ""
        raise InputError(
            f"Not among the tasks: {', '.join(strays[:_SHOWN])}{more}. "
            "Give the tasks that these predictions were made for, or choose tasks with -i or --filter."
        )
    if not plan.attempts:
        raise InputError("There is no prediction for any of the chosen tasks.")
    return plan


def plan_attempts(run: Writer, tasks: Sequence[Task], agent: str, settings: Settings) -> Plan:
    """An attempt is made again only if its agent would be given something else: new tests do not re-roll it."""
    plan, pins = Plan(), Pins(run, settings, needed=True)
    for task in tasks:
        key = _add_task(run, task, pins, sync=True)
        source = digest(task.problem_statement, task.repo, task.base_commit, task.image, who(settings))
        ids = (AttemptId(task.instance_id, agent, number + 1) for number in range(settings.attempts))
        plan.attempts += [Planned(id=id, task=key, source=source, imported=False) for id in ids]
    return plan


def who(settings: Settings) -> tuple[str | None, ...]:
    return settings.model, settings.agent_command, settings.agent


def _add_task(run: Writer, task: Task, pins: Pins, *, sync: bool) -> str:
    if task.repo.startswith(("http://", "https://")) and (safe := redact_url(task.repo)) != task.repo:
        raise InputError(
            f"The repo of {task.instance_id}, {safe}, holds a credential, and a run saves its tasks. "
            "Give it to Git instead, through a credential helper or url.<base>.insteadOf."
        )
    return run.add_task(pins.pin(task), sync=sync)

"""The four ways into the flow. Further keywords are settings, by the names that docs/settings.md lists."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from patchjudge import sandbox
from patchjudge.config import amend, load_settings
from patchjudge.pipeline.backlog import Backlog
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.flow import Watcher
from patchjudge.pipeline.launching import launch
from patchjudge.pipeline.pinning import Pins, pin_unfinished
from patchjudge.pipeline.planning import Plan, plan_attempts, plan_predictions
from patchjudge.pipeline.scorers import ScorerSource, load_scorers
from patchjudge.pipeline.withholding import restored
from patchjudge.records.attempt import Prediction
from patchjudge.records.errors import Halted, InputError, SandboxError
from patchjudge.records.score import BUILTIN
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store import Run
from patchjudge.store.writer import Writer
from patchjudge.tasks import complete

if TYPE_CHECKING:
    from patchjudge.agents import Agent

Folder = str | Path
T = TypeVar("T")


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
    crew = _crew(amend(settings, changes) if settings else load_settings(**changes), scorers)
    chosen = _testable(tasks, crew)
    predictions = _loaded(predictions, Prediction, "patchjudge.interop.read_attempts")
    with Writer.create(out) as run:
        pins = Pins(run, crew.settings, needed=crew.tests)
        plan = plan_predictions(run, chosen, predictions, pins, published=not crew.tests, subset=subset)
        launch(run, "eval", crew, watcher, plan=plan)
    return run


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
    """Let an agent attempt each task, then test and score its patches. `agent` may be a name or your own object."""
    changes |= {"agent": agent} if isinstance(agent, str) else {}
    crew = _crew(amend(settings, changes) if settings else load_settings(**changes), scorers)
    chosen = _testable(tasks, crew)
    with Writer.create(out) as run:
        try:
            crew.agent = _agent(run, crew, agent, chosen)
        except (SandboxError, Halted) as error:
            raise InputError(str(error)) from error  # Nothing has begun, so there is nothing to resume.
        launch(run, "run", crew, watcher, plan=plan_attempts(run, chosen, crew.agent.name, crew.settings))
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
        crew = _crew(restored(run, changes), scorers)
        if waiting := {id.instance_id for id, stage in Backlog(run).waiting().items() if stage == "attempt"}:
            crew.agent = _agent(run, crew, agent, map(run.task, waiting))
        launch(run, "resume", crew, watcher, plan=Plan(pin_unfinished(run, crew.settings)))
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
        crew = _crew(amend(run.settings, changes), scorers)
        crew.tests = False
        names = list(load_scorers(scorers)) or [crew.settings.judge_model or BUILTIN, *crew.scorers]
        launch(run, "rescore", crew, watcher, afresh=names if everything else ())
    return run


def _crew(settings: Settings, scorers: Sequence[ScorerSource]) -> Crew:
    return Crew(settings, load_scorers([*settings.scorers, *scorers]), tests=settings.tests)


def _testable(tasks: Iterable[Task], crew: Crew) -> list[Task]:
    tasks = _loaded(tasks, Task, "patchjudge.tasks.load_tasks")
    return complete(tasks) if crew.tests else list(tasks)


def _loaded(given: Iterable[T], kind: type[T], loader: str) -> Iterable[T]:
    """Refuses a name at once. Items are checked as they come, since predictions stream."""

    def checked(item: object) -> T:
        if not isinstance(item, kind):
            raise InputError(f"Expected {kind.__name__} records, not {item!r:.60}. Read them with {loader}.")
        return item

    return [checked(given)] if isinstance(given, str | Path) else map(checked, given)


def _agent(run: Run, crew: Crew, own: object, tasks: Iterable[Task]) -> "Agent":
    """Check the model, the images and the disk before anything is spent."""
    from patchjudge import agents

    if own is None or isinstance(own, str):
        earlier = (run.conversation(id) for id, planned in run.planned.items() if not planned.imported)
        agent = agents.from_settings(crew.settings, earlier=earlier, stop=crew.stop)
    elif crew.settings.cluster:
        raise InputError("A cluster's workers load the agent themselves, so install it there and name it: module:name.")
    else:
        agent = agents.adopt(own)
    agent.check()
    if not crew.settings.cluster:
        sandbox.preflight(tasks, crew.settings)
    return agent

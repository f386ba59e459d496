"""Starting a command on a run: check what it needs, record it, and enter the flow."""

from collections import Counter
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

from patchjudge import sandbox
from patchjudge.pipeline import provenance
from patchjudge.pipeline.backlog import Backlog
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.flow import Watcher, finish
from patchjudge.pipeline.judging import open_judge
from patchjudge.pipeline.namesakes import admit
from patchjudge.pipeline.planning import Plan, who
from patchjudge.pipeline.upkeep import free_finished
from patchjudge.pipeline.withholding import still_withheld, withhold
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.run import Command, Launch
from patchjudge.records.settings import Settings
from patchjudge.store.writer import Writer
from patchjudge.util.plugins import locate, read_small


def launch(
    run: Writer,
    command: Command,
    crew: Crew,
    watcher: Watcher | None,
    *,
    plan: Plan | None = None,
    afresh: Sequence[str] = (),
) -> None:
    judge = open_judge(run, crew)
    specs = tuple(scorer.spec for scorer in crew.scorers.values() if scorer.spec)
    hidden = withhold(crew.settings)
    if crew.settings.cluster:
        _check_cluster(hidden)
    waiting = Backlog(run).waiting() if run.launches else {}
    prompts = crew.settings.agent_prompts
    record = Launch(
        command=command,
        settings=crew.settings.replace(**hidden, **_absolute(crew.settings), scorers=specs),
        withheld=tuple(sorted({*hidden, *still_withheld(run, crew.settings)})),
        versions=provenance.versions(),
        git=provenance.git_state(run.path),
        found_waiting=Counter(waiting.values()),
        scorers=tuple(crew.scorers),
        afresh=tuple(afresh),
        prompts=digest(read_small(prompts)) if crew.agent and crew.settings.model and prompts else "",
    )
    plan = plan or Plan()
    if waiting and command != "rescore":
        replanned = {planned.id for planned in plan.attempts}
        _check_agent(run, record, crew, {id.agent for id in waiting.keys() - replanned if waiting[id] == "attempt"})
    run.begin(record, admit(run, record, plan.attempts), plan.published)
    sandbox.sweep()
    finish(run, [planned.id for planned in plan.attempts] or run.plan, crew, judge, watcher)
    if not crew.settings.keep_checkpoints:
        free_finished(run)


def _check_cluster(hidden: Collection[str]) -> None:
    if not find_spec("distributed"):
        raise InputError('--cluster needs Dask. In a PatchJudge checkout: pip install ".[cluster]"')
    if "agent_command" in hidden:
        raise InputError("The agent's command holds a secret. Set it on the workers, and name it with --agent-env.")
    if "environments" in hidden:
        raise InputError("The `environments` setting holds a secret. Set it on the workers, and name it in `pass_env`.")


def _check_agent(run: Writer, record: Launch, crew: Crew, unfinished: set[str]) -> None:
    """A run saves the settings of one agent, and no other may finish that agent's attempts."""
    same = who(record.settings) == who(run.settings) or record.command == "resume"
    if unfinished and not (same and crew.agent and unfinished == {crew.agent.name}):
        raise InputError(
            f"{run.path} has unfinished attempts by {', '.join(sorted(unfinished))}. "
            "Finish them with `patchjudge resume` and that agent, or use another --out."
        )


def _absolute(settings: Settings) -> dict[str, Path | str]:
    """So that `resume` works from any directory."""
    place, colon, name = (settings.agent or "").partition(":")
    agent = {"agent": f"{locate(place)}:{name}"} if colon else {}
    return {**agent, **{name: value.expanduser().absolute() for name, value in settings if isinstance(value, Path)}}

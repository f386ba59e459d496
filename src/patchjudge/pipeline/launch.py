"""Starting a command on a run: check that it can work, record it with its provenance, and schedule its work."""

import os
import platform
import subprocess
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from patchjudge import sandbox
from patchjudge.pipeline.backlog import Backlog, Stage
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.judging import open_judge
from patchjudge.pipeline.plan import Plan, agent_choice, merge_with_run
from patchjudge.pipeline.redact import redacted_settings, still_redacted
from patchjudge.pipeline.reviewing import with_reviewer
from patchjudge.pipeline.scheduler import Watcher, schedule
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.run import Command, GitState, Launch
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store.writer import Writer
from patchjudge.tasks import complete
from patchjudge.util.git import run_git, user_environment
from patchjudge.util.plugins import locate, read_small

_RECORDED_PACKAGES = ("patchjudge", "swebench", "ruff", "tree-sitter", "uv")


def launch(
    run: Writer,
    command: Command,
    context: RunContext,
    watcher: Watcher | None,
    *,
    plan: Plan | None = None,
    afresh: Sequence[str] = (),
    waiting: Mapping[AttemptId, Stage] | None = None,
) -> None:
    """`plan` is what the command adds to the run. `afresh` names the judges and scorers that score everything again.

    `waiting` is the run's `Backlog.waiting`, if the caller has it already.
    """
    if run.is_strengthening:
        raise InputError(f"{run.path} holds the work of `strengthen`, and no patches to judge. Use another folder.")
    if command in ("run", "resume") and context.settings.agent_command:
        from patchjudge.agents.programs import refuse_unenforced_limits

        refuse_unenforced_limits(context.settings, before=run.settings if command == "resume" else None)
    plan = plan or Plan()
    judge = open_judge(run, context)
    if context.settings.review and command != "rescore":
        if not context.tests:
            raise InputError("--review follows a pass of the tests. Drop --no-tests, --outcomes and tests = false.")
        context = with_reviewer(context, judge)
    if waiting is None:
        waiting = Backlog(run).waiting() if run.launches else {}
    record = launch_record(run, command, context, waiting.values(), afresh)
    if waiting and command != "rescore":
        replanned = {planned.id for planned in plan.attempts}
        unfinished_agents = {id.agent for id in waiting.keys() - replanned if waiting[id] is Stage.ATTEMPT}
        _check_agent(run, record, context, unfinished_agents)

    run.begin(record, merge_with_run(run, record, plan.attempts), plan.published)
    sandbox.sweep()
    schedule(run, [planned.id for planned in plan.attempts] or run.plan, context, judge, watcher)
    if not context.settings.keep_checkpoints:
        free_finished_checkpoints(run)


def free_finished_checkpoints(run: Writer) -> int:
    """Remove the checkpoints of finished attempts, and return their bytes."""
    by_agents = {id for id, planned in run.planned.items() if not planned.imported}
    finished = by_agents - Backlog(run).waiting().keys() if by_agents else ()
    return sum(map(run.free_checkpoints, finished))


def launch_record(
    run: Writer, command: Command, context: RunContext, waiting: Iterable[Stage], afresh: Sequence[str]
) -> Launch:
    settings = context.settings
    redacted = redacted_settings(settings)
    if settings.cluster:
        check_cluster(redacted)
    scorer_specs = tuple(scorer.spec for scorer in context.scorers.values() if scorer.spec)
    prompts = settings.agent_prompts if any(each.settings.model for each in context.agents.values()) else None
    return Launch(
        command=command,
        settings=_with_absolute_paths(settings.replace(**redacted, scorers=scorer_specs)),
        withheld=tuple(sorted({*redacted, *still_redacted(run, settings)})),
        versions=_versions(),
        git=_git_state(run.path),
        found_waiting=Counter(stage.value for stage in waiting),
        scorers=tuple(context.scorers),
        afresh=tuple(afresh),
        prompts=digest(read_small(prompts)) if prompts else "",
        agents={name: each.file_digest for name, each in context.agents.items()},
    )


def ready_to_test(tasks: Iterable[Task], settings: Settings) -> list[Task]:
    """The tasks, completed with what their tests take. Raises if their logs could not be graded here."""
    from patchjudge.verify.official import missing_grader

    completed = complete(tasks)
    if any(task.eval_script for task in completed) and not settings.cluster and (fault := missing_grader()):
        raise InputError(fault)
    return completed


def check_cluster(redacted: Collection[str]) -> None:
    """Workers are sent the saved settings, so none that they need may have been redacted."""
    if not find_spec("distributed"):
        raise InputError("--cluster needs an extra: pip install 'patchjudge[cluster]'")
    if "agent_command" in redacted:
        raise InputError("The agent's command holds a secret. Set it on the workers, and name it with --agent-env.")
    if "environments" in redacted:
        raise InputError("The `environments` setting holds a secret. Set it on the workers, and name it in `pass_env`.")


def _check_agent(run: Writer, record: Launch, context: RunContext, unfinished: set[str]) -> None:
    """A run saves the settings of its last command's agents, and no others may finish their attempts."""
    before, now = ([agent_choice(own) for own in each.settings.for_each_agent()] for each in (run, record))
    same = all(choice in now for choice in before) or record.command == "resume"
    if unfinished and not (same and unfinished <= context.agents.keys()):
        raise InputError(
            f"{run.path} has unfinished attempts by {', '.join(sorted(unfinished))}. "
            "Finish them with `patchjudge resume` and that agent, or use another --out."
        )


def _with_absolute_paths(settings: Settings) -> Settings:
    """Each path is made absolute, so that `resume` works from any directory."""
    paths = {name: value.expanduser().absolute() for name, value in settings if isinstance(value, Path)}
    agents = tuple(each.replace(agent=_located(each.agent)) for each in settings.agents)
    return settings.replace(**paths, agent=_located(settings.agent), agents=agents)


def _located(agent: str | None) -> str | None:
    if agent and agent.endswith(".toml"):
        return str(Path(agent).expanduser().absolute())
    place, colon, name = (agent or "").partition(":")
    return f"{locate(place)}:{name}" if colon else agent


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "platform": f"{platform.system()}-{platform.machine()}"}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _git_state(run_folder: Path) -> GitState:
    """The state of the working directory, leaving out the run's own folder. It is unknown if Git fails."""
    own = os.path.relpath(run_folder)
    excluded = [] if own.startswith("..") else [f":(exclude,literal){own}"]
    status = _git("status", "--porcelain", "--untracked-files=normal", "--", ":/", *excluded)
    return GitState(
        commit=_git("rev-parse", "--verify", "HEAD"),
        state="unknown" if status is None else "dirty" if status else "clean",
    )


def _git(*args: str) -> str | None:
    try:
        done = run_git(Path(), "--no-optional-locks", *args, env=user_environment(), timeout=30)
        done.check_returncode()
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()

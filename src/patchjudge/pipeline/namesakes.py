"""Adding to a run without one agent's attempts replacing, or mixing with, those of another of the same name."""

import logging
from collections.abc import Sequence

from patchjudge.records.attempt import PIPE
from patchjudge.records.errors import InputError
from patchjudge.records.run import Launch, Planned
from patchjudge.store import Run
from patchjudge.store.agent_identity import differing_settings, launches_of
from patchjudge.store.results import ResultId

log = logging.getLogger("patchjudge")


def admit(run: Run, launch: Launch, attempts: Sequence[Planned]) -> list[Planned]:
    """The attempts as they should enter the plan. Those of a namesake are refused."""
    if launch.command == "run":
        for agent in {planned.id.agent for planned in attempts}:
            _check_settings(run, launch, agent)
        return list(attempts)
    _check_not_renamed(run, attempts)
    admitted = [_imported(run, planned) for planned in attempts]
    if changed := sum(each.id in run.planned and not _same_patch(run, each) for each in admitted):
        log.warning("The input has changed: %s of the run's patches are replaced, and keep their history.", changed)
    return admitted


def _check_settings(run: Run, launch: Launch, agent: str) -> None:
    cure = "Name this one with --set agent_name=NAME, or use another --out."
    if any(planned.imported and id.agent == agent for id, planned in run.planned.items()):
        raise InputError(f"{run.path} already holds imported attempts by an agent named {agent}. {cure}")
    changes = [differing_settings(earlier, launch) for earlier in launches_of(run, agent)]
    if changes and all(changes):
        raise InputError(
            f"{run.path} already holds attempts by an agent named {agent}, with another {', '.join(changes[-1])}. "
            f"{cure} To go on with the same agent under changed settings, give them to `patchjudge resume`."
        )


def _check_not_renamed(run: Run, attempts: Sequence[Planned]) -> None:
    """A file's agent gets a longer name when it is given beside a namesake, and would then count under both."""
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


def _imported(run: Run, new: Planned) -> Planned:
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

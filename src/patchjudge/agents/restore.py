"""An agent's final sandbox again, after the original is gone."""

from collections.abc import Iterator
from contextlib import contextmanager

from patchjudge.agents.checkpoints.keeper import Keeper, chain
from patchjudge.agents.terminal import Terminal
from patchjudge.diff.apply import apply
from patchjudge.diff.history import remove_future
from patchjudge.records.attempt import Checkpoint, Restoration
from patchjudge.records.base import Log
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.protocol import Environment, Sandbox


@contextmanager
def rebuild(
    task: Task, environment: Environment, settings: Settings, checkpoints: Log[Checkpoint], patch: bytes | None = None
) -> Iterator[tuple[Sandbox, Restoration]]:
    """With its files and services. Without a final checkpoint, as for an imported attempt, there is only `patch`."""
    saved = chain(checkpoints)
    with environment.for_agent(settings.agent_command).open(network=settings.agent_network) as sandbox:
        if saved and saved[-1].ending:
            remove_future(sandbox, task.base_commit)
            restoration = Keeper(Terminal(sandbox, settings), settings, checkpoints).restore(saved)
        else:
            lost = ["everything but the patch, since there is no final checkpoint"]
            if patch is None or (patch and not apply(sandbox, patch).ok):
                lost = ["everything, since there is neither a final checkpoint nor a patch that applies"]
            restoration = Restoration(sandbox="rebuilt", lost=tuple(lost))
        yield sandbox, restoration

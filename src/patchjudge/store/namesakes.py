"""Telling apart agents that share a name, by what their runs saved of them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from patchjudge.records.run import Launch
from patchjudge.records.settings import AgentSettings, ModelSettings
from patchjudge.store.run import NOT_STARTED, Run

_OF_THE_RUN = ("agent_name", "run_max_", "checkpoints", "max_checkpoint_mb")
_OF_THE_AGENT = [
    name
    for name in AgentSettings.model_fields
    if name not in ModelSettings.model_fields and not name.startswith(_OF_THE_RUN)
]
"""The settings that can change what an agent does."""


def launches_of(run: Run, agent: str) -> list[Launch]:
    """Those in which the agent finished an attempt here. An imported attempt has none."""
    ids = (id for id, planned in run.planned.items() if id.agent == agent and not planned.imported)
    marks = (run.attempts.current(run.attempt_slot(id)) for id in ids)
    numbers = {mark.launch for mark in marks if mark and mark.state == "done" and mark.key != NOT_STARTED}
    return [launch for number, launch in enumerate(run.launches) if number in numbers and launch.command != "eval"]


def differences(one: Launch, other: Launch) -> list[str]:
    """The settings by which two launches have different agents."""
    differs = {name: getattr(one.settings, name) != getattr(other.settings, name) for name in _OF_THE_AGENT}
    if one.prompts and other.prompts:
        differs["agent_prompts"] = one.prompts != other.prompts
    return [name for name in differs if differs[name]]


def namesakes(runs: Sequence[Run]) -> set[str]:
    """The names that stand for different agents in different runs.

    Of an imported agent only the name is known, so its runs are one agent's only if they share no task.
    """
    tasks: defaultdict[str, defaultdict[Run, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        for id in run.planned:
            tasks[id.agent][run].add(id.instance_id)
    found = set()
    for agent, given in tasks.items():
        for one, other in combinations(given, 2):
            launches = [*launches_of(one, agent)[-1:], *launches_of(other, agent)[-1:]]
            if differences(*launches) if len(launches) == 2 else given[one] & given[other]:
                found.add(agent)
    return found

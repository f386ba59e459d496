"""Telling apart agents that share a name, by what their runs saved of them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from patchjudge.records.run import Launch
from patchjudge.records.settings import AgentSettings, ModelSettings
from patchjudge.store.results import SpecialKey
from patchjudge.store.run import Run

_RUN_SETTING_PREFIXES = ("agent_name", "run_max_", "checkpoints", "max_checkpoint_mb")
_AGENT_SETTINGS = [
    name
    for name in AgentSettings.model_fields
    if name not in ModelSettings.model_fields and not name.startswith(_RUN_SETTING_PREFIXES)
] + ["model_reasoning_effort", "model_extra_body"]
"""The settings that can change what an agent does."""


def launches_of(run: Run, agent: str) -> list[Launch]:
    """The commands in which the agent finished an attempt in this run. An imported attempt has none."""
    ids = (id for id, planned in run.planned.items() if id.agent == agent and not planned.imported)
    infos = (run.current_attempt(id) for id in ids)
    numbers = {
        info.launch_number for info in infos if info and info.done and info.cache_key is not SpecialKey.NOT_STARTED
    }
    return [launch for number, launch in enumerate(run.launches) if number in numbers and launch.command != "eval"]


def differing_settings(one: Launch, other: Launch, agent: str) -> list[str]:
    """The settings by which two launches have different agents under this name."""
    first, second = one.settings_of(agent), other.settings_of(agent)
    differs = {name: getattr(first, name) != getattr(second, name) for name in _AGENT_SETTINGS}
    # The built-in agent may be named or left unsaid, and a data file is known by its contents and not by its path.
    differs["agent"] &= {first.agent, second.agent} != {None, "builtin"}
    if one.agents.get(agent) and other.agents.get(agent):
        differs |= {"agent": False, "data file": one.agents[agent] != other.agents[agent]}
    if one.prompts and other.prompts:
        differs["agent_prompts"] = one.prompts != other.prompts
    return [name for name in differs if differs[name]]


def ambiguous_names(runs: Sequence[Run]) -> set[str]:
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
            if len(launches) == 2:
                differ = bool(differing_settings(launches[0], launches[1], agent))
            else:
                differ = not given[one].isdisjoint(given[other])
            if differ:
                found.add(agent)
    return found

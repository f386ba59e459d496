"""The agents that the settings ask for."""

import os
import threading
from collections.abc import Iterable, Sequence
from itertools import chain, cycle, islice
from typing import TYPE_CHECKING, NamedTuple

from patchjudge.agents.builtin import BuiltinAgent, RunLimits
from patchjudge.agents.named.agent import NamedAgent
from patchjudge.agents.named.definition import bundled_names, file_of
from patchjudge.agents.programs import CommandAgent, GoldAgent, IdleAgent, load_agent
from patchjudge.agents.session import Agent
from patchjudge.llm.endpoint import resolve
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.settings import AgentChoice, Settings
from patchjudge.util.limits import Spent

if TYPE_CHECKING:
    from patchjudge.agents.gateway import Gateway

BUILTIN = "builtin"
_KEY_VARIABLE = "PATCHJUDGE_MODEL_KEY"
_CONTROLS: dict[str, type[GoldAgent | IdleAgent]] = {"gold": GoldAgent, "none": IdleAgent}


class ChosenAgent(NamedTuple):
    """An agent of a run, with the settings that it works under."""

    agent: Agent
    settings: Settings

    @property
    def file_digest(self) -> str:
        """The hash of its data file. Empty if it has none."""
        return self.agent.digest if isinstance(self.agent, NamedAgent) else ""


def choose_agents(
    settings: Settings, *, earlier: Iterable[Iterable[Message]] = (), stop: threading.Event | None = None
) -> dict[str, ChosenAgent]:
    """Make the agents, by name. `earlier` are the run's conversations so far, which count towards its limits."""
    if settings.agents:
        _check_several(settings)
    each_settings = settings.for_each_agent()
    has_model = any(own.model for own in each_settings)
    limits = RunLimits(settings, Spent.on(chain.from_iterable(earlier)) if has_model else Spent())
    chosen: dict[str, ChosenAgent] = {}
    for own in each_settings:
        _check_choice(own)
        agent = _make(own, limits, stop)
        agent.name = own.agent_name or agent.name
        if agent.name in chosen:
            raise InputError(f"Two agents are named {agent.name}. Give each an agent_name in the `agents` setting.")
        chosen[agent.name] = ChosenAgent(agent, own)
    return chosen


def from_settings(
    settings: Settings, *, earlier: Iterable[Iterable[Message]] = (), stop: threading.Event | None = None
) -> Agent:
    """Like `choose_agents`, for settings that name one."""
    (only,) = choose_agents(settings, earlier=earlier, stop=stop).values()
    return only.agent


def pair(agents: Sequence[str], models: Sequence[str], urls: Sequence[str]) -> tuple[AgentChoice, ...]:
    """The agents of a command line that repeats `--agent` or `--model`. Models and URLs go with agents in order.

    One model serves all the agents that take one, and one such agent runs with each model.
    """
    takers = [agent for agent in agents if _takes_a_model(agent)] if agents else [BUILTIN]
    if takers and not models:
        raise InputError(f"The agent {takers[0]} needs a model. Give it with --model.")
    count = max(len(takers), len(models))
    if count and not {len(takers), len(models)} <= {1, count}:
        raise InputError(
            f"The models ({len(models)}) do not match the agents that take one ({len(takers)}). Give one --model for "
            f"them all, or one for each, in order. The built-in agent is --agent {BUILTIN}."
        )
    if len(urls) not in (0, count):
        raise InputError("Give one --model-url for all the models, or one for each agent with a model, in order.")
    rows = islice(zip(cycle(takers), cycle(models), cycle(urls or [""]), strict=False), count)
    paired = [AgentChoice(agent=agent, model=model, model_url=url or None) for agent, model, url in rows]
    return (*paired, *(AgentChoice(agent=agent) for agent in agents if not _takes_a_model(agent)))


def _takes_a_model(agent: str) -> bool:
    return agent == BUILTIN or file_of(agent) is not None


def _make(settings: Settings, limits: RunLimits, stop: threading.Event | None) -> Agent:
    model, command, file = settings.model, settings.agent_command, file_of(settings.agent or BUILTIN)
    if model and file:
        return NamedAgent(file, _gateway(model, settings, limits), settings)
    if model and command:
        return CommandAgent(command, _gateway(model, settings, limits))
    if model:
        return BuiltinAgent(model, settings, Spent(), stop, limits=limits)
    if command:
        return CommandAgent(command, has_network=settings.agent_network or settings.sandbox == "none")
    return _CONTROLS[settings.agent]() if settings.agent in _CONTROLS else load_agent(str(settings.agent))


def _gateway(model: str, settings: Settings, limits: RunLimits) -> "Gateway":
    """Its HTTP library is slow to import, and only programs need it."""
    from patchjudge.agents.gateway import Gateway

    return Gateway(model, settings, limits)


def _check_several(settings: Settings) -> None:
    for name in ("agent", "agent_command", "agent_name", "model"):
        if getattr(settings, name):
            raise InputError(
                f"The setting {name} is for one agent, and this run has several. Leave it out. "
                "The `agents` setting gives each its own, and a command can be a .toml file."
            )
    endpoints = [resolve(own.model, own.model_url) for own in settings.for_each_agent() if own.model]
    with_one_key = [endpoint for endpoint in endpoints if endpoint.key and endpoint.variable == _KEY_VARIABLE]
    for secret, sharing in ((_KEY_VARIABLE, with_one_key), ("model_headers", settings.model_headers and endpoints)):
        if len({(endpoint.parts.hostname, endpoint.parts.port) for endpoint in sharing or ()}) > 1:
            raise InputError(
                f"{secret} would be sent to more than one server. Run each server's agents in a command of their "
                "own, with the same --out."
            )


def _check_choice(settings: Settings) -> None:
    agent = settings.agent
    if bool(agent) == bool(settings.agent_command) and (agent or not settings.model):
        raise InputError("Give exactly one of --model, --agent-command and --agent. --model also goes with the others.")
    if agent and not (_takes_a_model(agent) or agent in _CONTROLS or ":" in agent):
        known = ", ".join([*bundled_names(), BUILTIN, *_CONTROLS])
        raise InputError(f"The agent `{agent}` is unknown. Give one of {known}, a .toml file, or module:name.")
    if agent and _takes_a_model(agent) and not settings.model:
        raise InputError(f"The agent {agent} needs a model. Give it with --model.")
    if agent and settings.model and not _takes_a_model(agent):
        raise InputError(f"The agent {agent} takes no model. Give exactly one of --model and --agent.")
    for name in settings.agent_env:
        if name not in os.environ:
            # It may be NAME=value, and the value must not be shown.
            shown = name.partition("=")[0]
            raise InputError(
                f"agent_env takes names of variables that are set here. Export {shown}, and give its name."
            )

"""The agent that the settings ask for."""

import os
import threading
from collections.abc import Iterable
from itertools import chain

from patchjudge.agents.builtin import BuiltinAgent
from patchjudge.agents.programs import CommandAgent, GoldAgent, IdleAgent, load_agent
from patchjudge.agents.session import Agent
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.settings import AgentSettings
from patchjudge.util.limits import Spent


def from_settings(
    settings: AgentSettings, *, earlier: Iterable[Iterable[Message]] = (), stop: threading.Event | None = None
) -> Agent:
    """Make the agent. `earlier` are the run's conversations so far, which count towards its limits."""
    if sum(map(bool, (settings.model, settings.agent_command, settings.agent))) != 1:
        raise InputError("Give exactly one of --model, --agent-command and --agent.")
    for name in settings.agent_env:
        if name not in os.environ:
            # It may be NAME=value, and the value must not be shown.
            shown = name.partition("=")[0]
            raise InputError(
                f"agent_env takes names of variables that are set here. Export {shown}, and give its name."
            )
    agent: Agent
    if settings.model:
        agent = BuiltinAgent(settings.model, settings, Spent.on(chain.from_iterable(earlier)), stop)
    elif settings.agent_command:
        agent = CommandAgent(settings.agent_command)
    elif settings.agent == "gold":
        agent = GoldAgent()
    elif settings.agent == "none":
        agent = IdleAgent()
    else:
        agent = load_agent(str(settings.agent))
    agent.name = settings.agent_name or agent.name
    return agent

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
from patchjudge.records.settings import Settings
from patchjudge.util.limits import Spent


def from_settings(
    settings: Settings, *, earlier: Iterable[Iterable[Message]] = (), stop: threading.Event | None = None
) -> Agent:
    """Make the agent. `earlier` are the run's conversations so far, which count towards its limits."""
    if bool(settings.model or settings.agent_command) == bool(settings.agent):
        raise InputError("Give exactly one of --model, --agent-command and --agent, or --agent-command with --model.")
    for name in settings.agent_env:
        if name not in os.environ:
            # It may be NAME=value, and the value must not be shown.
            shown = name.partition("=")[0]
            raise InputError(
                f"agent_env takes names of variables that are set here. Export {shown}, and give its name."
            )
    agent: Agent
    if settings.model and settings.agent_command:
        from patchjudge.agents.gateway import Gateway

        gateway = Gateway(settings.model, settings, Spent.on(chain.from_iterable(earlier)))
        agent = CommandAgent(settings.agent_command, gateway)
    elif settings.model:
        agent = BuiltinAgent(settings.model, settings, Spent.on(chain.from_iterable(earlier)), stop)
    elif settings.agent_command:
        agent = CommandAgent(settings.agent_command, has_network=settings.agent_network or settings.sandbox == "none")
    elif settings.agent == "gold":
        agent = GoldAgent()
    elif settings.agent == "none":
        agent = IdleAgent()
    else:
        agent = load_agent(str(settings.agent))
    agent.name = settings.agent_name or agent.name
    return agent

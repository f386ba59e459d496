"""Making a patch: the agents, the workspace that they work in, and its checkpoints."""

from patchjudge.agents.choice import ChosenAgent, choose_agents, from_settings
from patchjudge.agents.programs import adopt
from patchjudge.agents.session import Agent, Session
from patchjudge.agents.workspace import Workspace, rebuild

__all__ = ["Agent", "ChosenAgent", "Session", "Workspace", "adopt", "choose_agents", "from_settings", "rebuild"]

"""Making a patch: the agents, the workspace that they work in, and its checkpoints."""

from patchjudge.agents.choice import from_settings
from patchjudge.agents.programs import adopt
from patchjudge.agents.session import Agent, Session
from patchjudge.agents.workspace import Workspace, rebuild

__all__ = ["Agent", "Session", "Workspace", "adopt", "from_settings", "rebuild"]

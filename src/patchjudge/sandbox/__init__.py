"""Places to run untrusted commands."""

from patchjudge.sandbox.choice import environment_for, preflight
from patchjudge.sandbox.group import SandboxGroup
from patchjudge.sandbox.owner import sweep
from patchjudge.sandbox.protocol import Environment, Sandbox

__all__ = ["Environment", "Sandbox", "SandboxGroup", "environment_for", "preflight", "sweep"]

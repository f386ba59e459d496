"""Places to run untrusted commands."""

from patchjudge.sandbox.choice import announce_pulls, environment_for, preflight
from patchjudge.sandbox.cleanup import sweep
from patchjudge.sandbox.protocol import Environment, Sandbox, SandboxGroup

__all__ = ["Environment", "Sandbox", "SandboxGroup", "announce_pulls", "environment_for", "preflight", "sweep"]

"""A user's own agent, in Python."""

import inspect
from typing import Any

from patchjudge.agents.session import Agent, Session
from patchjudge.records.errors import InputError
from patchjudge.util.plugins import load_module


class CustomAgent(Agent):
    """Supplies what a plain function or object lacks."""

    def __init__(self, own: Any) -> None:
        self._own = own() if isinstance(own, type) else own
        self._run = getattr(self._own, "run", self._own)
        self.name = str(getattr(self._own, "name", None) or getattr(own, "__name__", type(own).__name__))
        if not callable(self._run) or inspect.iscoroutinefunction(self._run):
            raise InputError(f"The agent {self.name} must be a plain function of a session, or have `run(session)`.")

    def run(self, session: Session) -> str | None:
        reason = self._run(session)
        return reason if isinstance(reason, str) else None

    def check(self) -> None:
        if hasattr(self._own, "check"):
            self._own.check()


def adopt(own: object) -> Agent:
    """An agent from a function of a `Session`, or from a class or object with `run(session)`."""
    return CustomAgent(own)


def load(spec: str) -> Agent:
    """From `module:name` or `file.py:name`."""
    place, _, name = spec.rpartition(":")
    if not place:
        raise InputError(f"The agent `{spec}` is unknown. Give `gold`, `none`, `module:name` or `file.py:name`.")
    try:
        return adopt(getattr(load_module(place), name))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load the agent {spec}: {type(error).__name__}: {error}") from error

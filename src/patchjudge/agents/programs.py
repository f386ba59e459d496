"""The agents that need no model of ours: a shell command, a user's Python code, and two controls.

The controls, `gold` and `none`, have results that are known in advance, and show that tasks and tests work.
"""

import inspect
import shlex
from typing import Any

from patchjudge.agents.session import Agent, LimitReached, Session
from patchjudge.diff.apply import apply
from patchjudge.records.base import as_bytes
from patchjudge.records.errors import InputError, LimitExceeded, Owner, PatchJudgeError, TaskError
from patchjudge.records.model import Message
from patchjudge.records.task import Task
from patchjudge.util.plugins import load_module
from patchjudge.util.redact import redact

KEPT_OUTPUT = 2**20


class CommandFailed(PatchJudgeError):
    """The agent's command exited with an error."""

    owner = Owner.AGENT
    kind = "command_failed"


class CommandAgent(Agent):
    """`--agent-command`: any program, run once in the sandbox."""

    def __init__(self, command: str) -> None:
        self.name = "command"
        self._command = command

    def run(self, session: Session) -> None:
        issue = f"{session.scratch}/issue.md"
        session.write(issue, as_bytes(session.issue))
        if not session.messages:
            session.record(Message(role="user", content=session.issue))
        variables = {"PATCHJUDGE_ISSUE_FILE": issue, "PATCHJUDGE_INSTANCE_ID": session.instance_id}
        done = session.run(self._command, timeout=float("inf"), env=variables, max_output=4 * KEPT_OUTPUT)
        output = redact(session.excerpt(done, KEPT_OUTPUT))
        session.record(Message(role="assistant", content=output))
        if done.exceeded:
            raise LimitExceeded(done.exceeded)
        if done.timed_out:
            raise LimitReached("time_limit")
        if done.exit_code:
            raise CommandFailed(f"the agent's command exited with status {done.exit_code}: {output[-600:].strip()}")


class CustomAgent(Agent):
    """A user's Python function, class or object, with the parts of `Agent` that it lacks filled in."""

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


def load_agent(spec: str) -> Agent:
    """Import a user's agent from `module:name` or `file.py:name`."""
    place, _, name = spec.rpartition(":")
    if not place:
        raise InputError(f"The agent `{spec}` is unknown. Give `gold`, `none`, `module:name` or `file.py:name`.")
    try:
        return adopt(getattr(load_module(place), name))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load the agent {spec}: {type(error).__name__}: {error}") from error


class GoldAgent(Agent):
    """`--agent gold`: applies the reference patch. It is the only agent that is given the whole task."""

    name = "gold"

    def run(self, session: Session) -> None:
        raise TaskError("the gold agent needs the task's reference patch, which a session never holds")

    def solve(self, session: Session, task: Task) -> str:
        if task.reference is None:
            raise TaskError(f"{task.instance_id} has no reference patch for the gold agent; add its `patch` column")
        applied = apply(session, task.reference.read())
        if not applied.ok:
            raise TaskError(f"the reference patch of {task.instance_id} does not apply: {applied.problem}")
        # A new file that Git ignores is captured only if it is staged.
        if new := [path for path, before in applied.before.items() if before is None]:
            session.run(f"git --literal-pathspecs add --force -- {shlex.join(new)}")
        return "finished"


class IdleAgent(Agent):
    """`--agent none`: changes nothing."""

    name = "none"

    def run(self, session: Session) -> None:
        """Change nothing."""

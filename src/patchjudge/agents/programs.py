"""The agents other than the built-in one: a shell command, a user's Python code, and two controls.

The controls, `gold` and `none`, have results that are known in advance, and show that tasks and tests work.
"""

import inspect
import math
import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from patchjudge.agents.session import REMARK, Agent, LimitReached, Session
from patchjudge.diff.apply import apply
from patchjudge.records.base import as_bytes
from patchjudge.records.errors import Halted, InputError, LimitExceeded, Owner, PatchJudgeError, TaskError
from patchjudge.records.model import Message
from patchjudge.records.settings import AgentSettings
from patchjudge.records.shell import Completed
from patchjudge.records.task import Task
from patchjudge.util.plugins import load_module
from patchjudge.util.redact import redact

if TYPE_CHECKING:
    from patchjudge.agents.gateway import Gateway

KEPT_OUTPUT = 2**20

_GATEWAY_LIMITS = (
    *("max_steps", "max_tokens", "max_cost"),
    *("run_max_steps", "run_max_tokens", "run_max_cost", "run_max_seconds"),
)
_TAIL = 600
_CANNOT_RUN = (126, 127)
"""The shell's statuses for a program that is not executable, and for one that is not found."""
_BAD_KEY = re.compile(
    r"\b401\b.{0,200}(auth|key)|(http|status|code|error)\W{1,4}401\b|(invalid|incorrect).{1,3}api.key", re.I
)


class CommandFailed(PatchJudgeError):
    """The agent's command exited with an error."""

    owner = Owner.AGENT
    kind = "command_failed"


class NoCallMade(PatchJudgeError):
    """A program failed before its model had answered, which says nothing about the model."""

    kind = "program_failed"


class CommandAgent(Agent):
    """`--agent-command`: any program, run once in the sandbox, with these further `variables`.

    With a `gateway`, its calls to the model are its steps. Without one, `has_network` says that it can make its own.
    """

    def __init__(
        self,
        command: str,
        gateway: "Gateway | None" = None,
        *,
        name: str = "command",
        variables: Mapping[str, str] | None = None,
        has_network: bool = False,
    ) -> None:
        self.name = name
        self._command, self._gateway, self._variables = command, gateway, dict(variables or {})
        self._has_network = has_network

    def check(self) -> None:
        if self._gateway:
            self._gateway.check()

    def run(self, session: Session) -> None:
        if self._gateway:
            self._run_with(self._gateway, session)
        else:
            self._run_alone(session)

    def _run_alone(self, session: Session) -> None:
        if not session.messages:
            session.record(Message(role="user", content=session.issue))
        session.start_again()
        done, output = self._execute(session, {})
        session.record(Message(role="assistant", content=output))
        _check_finished(done)
        _check_started(done, output)
        if done.exit_code and self._has_network and _BAD_KEY.search(output[-_TAIL:]):
            raise Halted(f"The agent's program was refused its key. Check the key, and resume. {_exit(done, output)}")
        if done.exit_code:
            raise CommandFailed(_exit(done, output))

    def _run_with(self, gateway: "Gateway", session: Session) -> None:
        calls_before = session.usage.calls
        with gateway.serving(session) as access:
            done, output = self._execute(session, access.variables)
        if output.strip():
            session.record(Message(role="system", content=f"{REMARK}what the program printed]\n{output}"))
        session.check_ended()
        _check_finished(done)
        access.faults.blame(program_failed=bool(done.exit_code))
        if done.exit_code and session.usage.calls == calls_before and not session.replayed:
            _check_started(done, output)
            raise NoCallMade(f"The program did not call its model. {_exit(done, output)}")
        if done.exit_code:
            raise CommandFailed(_exit(done, output))

    def _execute(self, session: Session, variables: Mapping[str, str]) -> tuple[Completed, str]:
        issue = f"{session.scratch}/issue.md"
        session.write(issue, as_bytes(session.issue))
        task = {"PATCHJUDGE_ISSUE_FILE": issue, "PATCHJUDGE_INSTANCE_ID": session.instance_id}
        env = {**task, **variables, **self._variables}
        done = session.run(self._command, timeout=math.inf, env=env, max_output=4 * KEPT_OUTPUT)
        return done, redact(session.excerpt(done, KEPT_OUTPUT))


def refuse_unenforced_limits(settings: AgentSettings, before: AgentSettings | None = None) -> None:
    """Raise InputError if a program with no gateway is given a limit on calls that it did not have `before`."""
    if settings.model:
        return
    before = before or AgentSettings()
    if limits := [name for name in _GATEWAY_LIMITS if getattr(settings, name) not in (None, getattr(before, name))]:
        raise InputError(
            f"{' and '.join(limits)} cannot be enforced on --agent-command without --model, since PatchJudge does not "
            "see the program's calls. Give --model, so that they pass through the gateway, or use max_seconds alone."
        )


def _check_finished(done: Completed) -> None:
    if done.exceeded:
        raise LimitExceeded(done.exceeded)
    if done.timed_out:
        raise LimitReached("time_limit")


def _check_started(done: Completed, output: str) -> None:
    if done.exit_code in _CANNOT_RUN:
        raise Halted(
            "The agent's program is missing from the sandbox, or cannot run there. Install it in the image or add "
            f"its folder to `mounts`, and resume. {_exit(done, output)}"
        )


def _exit(done: Completed, output: str) -> str:
    return f"The agent's command exited with status {done.exit_code}: {output[-_TAIL:].strip()}"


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

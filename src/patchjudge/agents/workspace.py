"""The sandbox side of an attempt: prepare it, let the agent work, capture the patch, and rebuild it later."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from patchjudge.agents.builtin import BuiltinAgent
from patchjudge.agents.checkpoints.checkpointer import Checkpointer, valid_checkpoints
from patchjudge.agents.checkpoints.processes import AgentShell
from patchjudge.agents.named.agent import NamedAgent
from patchjudge.agents.programs import GoldAgent, IdleAgent
from patchjudge.agents.session import Agent, LimitReached, Problem, Session
from patchjudge.diff.apply import apply
from patchjudge.diff.capture import Capture
from patchjudge.diff.history import remove_future
from patchjudge.records.attempt import Attempt, Checkpoint, Ending, Restoration
from patchjudge.records.base import Blob, Log
from patchjudge.records.errors import Failure, Halted, LimitExceeded, Owner, PatchJudgeError
from patchjudge.records.model import Message
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.protocol import Environment, Sandbox
from patchjudge.util.limits import Spent
from patchjudge.util.redact import Secrets


class Workspace:
    """The sandbox in which an agent makes one attempt. It stays open until the `with` block ends."""

    def __init__(
        self,
        task: Task,
        environment: Environment,
        settings: Settings,
        *,
        conversation: Log[Message],
        checkpoints: Log[Checkpoint],
        stop: threading.Event,
    ) -> None:
        self.sandbox: Sandbox | None = None
        """As the agent left it, until the workspace is closed. None if it never opened."""
        self._task, self._environment, self._settings = task, environment, settings
        self._conversation, self._checkpoints, self._stop = conversation, checkpoints, stop
        self._secrets = Secrets.of(settings)
        self._seconds: dict[str, float] = {}
        self._notes: list[str] = []
        self._replayed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.sandbox:
            self.sandbox.close()

    def attempt(self, agent: Agent) -> Attempt:
        """Run the agent, resuming from the saved conversation and checkpoints.

        A failure is not raised. It comes back in the attempt, with the patch if there is one.
        """
        self._replayed = Spent.on(self._conversation).usage.calls
        try:
            attempt = self._attempt(agent)
        except Exception as error:
            # The agent has not started, so a limit that is too low for the task is not its doing.
            failure = Failure.of(error, Owner.INFRASTRUCTURE if isinstance(error, LimitExceeded) else None)
            attempt = Attempt(patch=None, exit_reason="not_started", failure=failure)
        spent = Spent.on(self._conversation)
        known = spent.usage.calls or self._settings.model or isinstance(agent, BuiltinAgent | GoldAgent | IdleAgent)
        return self._secrets.hide_in(attempt).replace(
            usage=spent.usage if known else None,
            replayed=self._replayed,
            environment=self._environment.info,
            seconds=self._seconds,
            agent_version=agent.version if isinstance(agent, NamedAgent) else None,
        )

    def _attempt(self, agent: Agent) -> Attempt:
        with self._timing("setup"):
            environment = self._environment.for_agent(self._settings.agent_command)
            if isinstance(agent, NamedAgent):
                environment = agent.environment(environment)
            self.sandbox = environment.open(network=self._settings.agent_network)
            remove_future(self.sandbox, self._task.base_commit)
            capture = Capture(self.sandbox)
            credentials = self._secrets.credentials(unless=self._is_public)
            shell = AgentShell(self.sandbox, self._settings)
            checkpointer = Checkpointer(shell, self._settings, self._checkpoints)
            step = sum(not message.replayed for message in self._conversation)
            earlier = valid_checkpoints(self._checkpoints, step)
            restoration = checkpointer.restore(earlier) if earlier else None
            ending = earlier[-1].ending if earlier else None
            if ending is None:
                checkpointer.begin(step)
        if ending is None:
            ending = self._work(agent, shell, checkpointer)
        with self._timing("capture"):
            attempt = self._capture(capture, ending, credentials)
        return attempt.replace(restoration=restoration, notes=(*self._notes, *attempt.notes, *checkpointer.notes))

    def _is_public(self, value: str) -> bool:
        """Whether the task holds it already, as it may a test database's password. A right patch could need it."""
        assert self.sandbox
        task = self._task
        texts = [task.problem_statement, *(patch.text() for patch in (task.reference, task.test_patch) if patch)]
        if any(value in text for text in texts):
            return True
        # Git would take each line for a pattern of its own.
        return "\n" not in value and self.sandbox.run('git grep -qF -e "$VALUE"', env={"VALUE": value}).ok

    def _work(self, agent: Agent, shell: AgentShell, checkpointer: Checkpointer) -> Ending:
        problem = Problem(self._task.instance_id, self._task.problem_statement)
        session = Session(
            problem, shell, checkpointer, self._conversation, max_seconds=self._settings.max_seconds, stop=self._stop
        )
        with session.interruptible():
            ending = self._run(agent, session)
        self._seconds["agent"] = session.seconds
        self._notes, self._replayed = session.notes, session.replayed
        if not (ending.failure and ending.failure.retryable):
            try:
                with self._timing("checkpoint"):
                    checkpointer.save_end(len(session.messages), ending)
            except PatchJudgeError as error:
                checkpointer.notes.append(f"The last checkpoint was not saved: {error}")
        return ending

    def _run(self, agent: Agent, session: Session) -> Ending:
        try:
            session.check()
            reason = agent.solve(session, self._task) if isinstance(agent, GoldAgent) else agent.run(session)
            return Ending(reason=self._secrets.hide(reason) if isinstance(reason, str) and reason else "finished")
        except LimitReached as limit:
            return Ending(reason=str(limit))
        except KeyboardInterrupt:
            self._stop.set()
            return Ending(reason=Halted.kind, failure=Failure.of(Halted("The run was stopped.")))
        except (Exception, SystemExit) as error:
            # A bug in the built-in agent is ours, and says nothing about the model.
            theirs = not isinstance(error, PatchJudgeError) and not isinstance(agent, BuiltinAgent)
            failure = Failure.of(error, Owner.AGENT if theirs else None)
            return self._secrets.hide_in(Ending(reason=failure.kind, failure=failure))

    def _capture(self, capture: Capture, ending: Ending, credentials: Secrets) -> Attempt:
        try:
            captured = capture.finish()
        except Exception as error:
            failure, earlier = Failure.of(error), ending.failure
            if failure.retryable and self.sandbox and self.sandbox.exceeded:
                failure = Failure.of(LimitExceeded(f"{self.sandbox.exceeded} Its patch could not be captured."))
            # An agent that was cut short might yet have removed what makes its patch too large.
            if earlier and (earlier.kind == failure.kind or (earlier.retryable and not failure.retryable)):
                failure = earlier
            return Attempt(patch=None, exit_reason=ending.reason, failure=failure)
        patch = credentials.hide_in_patch(captured.patch)
        hidden = () if patch == captured.patch else ("The value of a passed variable was taken out of the patch.",)
        notes = (*captured.notes, *hidden)
        return Attempt(patch=Blob.of(patch), exit_reason=ending.reason, failure=ending.failure, notes=notes)

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._seconds[stage] = time.monotonic() - started


@contextmanager
def rebuild(
    task: Task, environment: Environment, settings: Settings, checkpoints: Log[Checkpoint], patch: bytes | None = None
) -> Iterator[tuple[Sandbox, Restoration]]:
    """Open an agent's final sandbox again, with its files and services, after the original is gone.

    Without a final checkpoint, as for an imported attempt, only `patch` is applied.
    """
    saved = valid_checkpoints(checkpoints)
    with environment.for_agent(settings.agent_command).open(network=settings.agent_network) as sandbox:
        if saved and saved[-1].ending:
            remove_future(sandbox, task.base_commit)
            restoration = Checkpointer(AgentShell(sandbox, settings), settings, checkpoints).restore(saved)
        else:
            lost = ["everything but the patch, since there is no final checkpoint"]
            if patch is None or (patch and not apply(sandbox, patch).ok):
                lost = ["everything, since there is neither a final checkpoint nor a patch that applies"]
            restoration = Restoration(sandbox="rebuilt", lost=tuple(lost))
        yield sandbox, restoration

"""`--agent-command`: any program as the agent."""

from patchjudge.agents.session import Agent, LimitReached, Session
from patchjudge.records.base import as_bytes
from patchjudge.records.errors import LimitExceeded, Owner, PatchJudgeError
from patchjudge.records.model import Message
from patchjudge.util.redact import redact

KEPT_OUTPUT = 2**20


class CommandFailed(PatchJudgeError):
    owner = Owner.AGENT
    kind = "command_failed"


class CommandAgent(Agent):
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

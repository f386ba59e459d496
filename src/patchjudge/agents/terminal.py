"""Where an agent's commands run: they get the variables that the user named, and what they leave behind is marked."""

import os
from collections.abc import Mapping

from patchjudge.agents.checkpoints.processes import Tag
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Completed
from patchjudge.sandbox.protocol import Sandbox
from patchjudge.util.redact import Secrets

# Nobody is there to press a key, and progress bars only fill the model's window.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PIP_PROGRESS_BAR": "off",
}


class Terminal:
    def __init__(self, sandbox: Sandbox, settings: Settings) -> None:
        self.sandbox = sandbox
        self.secrets = Secrets.of(settings)
        self.tag = Tag()
        self.unset = [name for name in settings.agent_env if name not in os.environ]
        self._variables = _UNATTENDED | {name: os.environ[name] for name in settings.agent_env if name in os.environ}

    def run(
        self, command: str, *, timeout: float = 600, env: Mapping[str, str] | None = None, max_output: int | None = None
    ) -> Completed:
        variables = {**self._variables, **(env or {})}
        return self.sandbox.run(self.tag.prefix + command, timeout=timeout, env=variables, max_output=max_output)

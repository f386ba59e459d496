"""The agent that runs the program of a data file."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from patchjudge.agents.named.definition import read_definition
from patchjudge.agents.named.installation import Installation, install
from patchjudge.agents.programs import CommandAgent
from patchjudge.agents.session import Agent, Session
from patchjudge.llm.endpoint import resolve
from patchjudge.records.base import digest
from patchjudge.records.errors import Halted, InputError
from patchjudge.records.settings import Settings
from patchjudge.sandbox.protocol import AGENT_FOLDER, Environment

if TYPE_CHECKING:
    from patchjudge.agents.gateway import Gateway


class NamedAgent(Agent):
    """`--agent NAME` or `--agent FILE.toml`: a command that reaches its model through the gateway, and its package."""

    def __init__(self, file: Path, gateway: "Gateway", settings: Settings) -> None:
        self.name = f"{file.stem}+{settings.model}"
        self.version: str | None = None
        """What is installed. None until it is, and for a file with no package."""
        self._definition, self._gateway, self._settings = read_definition(file), gateway, settings
        self.digest = digest(self._definition)
        """Tells it from an agent of the same name whose file has since been edited."""
        self._api = resolve(str(settings.model), settings.model_url, api=settings.model_api).apis[0]

    def check(self) -> None:
        """The key comes first, since installing takes a while. A cluster's workers install for themselves."""
        self._gateway.check()
        if not self._settings.cluster:
            _ = self._installation

    def environment(self, tasks: Environment) -> Environment:
        """The task's environment, with the program in it."""
        try:
            installation = self._installation
        except InputError as error:
            raise Halted(str(error)) from error
        return tasks.with_agent_folder(installation.folder) if installation else tasks.for_agent(self._command)

    def run(self, session: Session) -> None:
        variables: dict[str, str] = {"PATCHJUDGE_MODEL_API": self._api}
        if self._installation:
            is_mounted = self._settings.sandbox != "none"
            variables["PATCHJUDGE_AGENT_DIR"] = AGENT_FOLDER if is_mounted else str(self._installation.folder)
        CommandAgent(self._command, self._gateway, variables=variables).run(session)

    @property
    def _command(self) -> str:
        return self._definition.command

    @cached_property
    def _installation(self) -> Installation | None:
        if self._definition.package is None:
            return None
        installation = install(self._definition.package, self._settings)
        self.version = installation.version
        return installation

"""`--sandbox none`: a temporary copy on the host. It keeps accidents from the user's tree, and isolates nothing."""

import os
import shlex
import site
import tempfile
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.settings import Settings
from patchjudge.records.shell import EnvironmentInfo
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import remove
from patchjudge.sandbox.cleanup import process_folder
from patchjudge.sandbox.clones import base_repository, checkout
from patchjudge.sandbox.protocol import Environment, Sandbox, SandboxGroup
from patchjudge.sandbox.shell import BashSandbox, passed_variables, python_path_script

# Variables that say where tools are. Any other may hold a secret.
_TOOLING = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION"),
    *("JAVA_HOME", "GOROOT", "GOPATH", "RUSTUP_HOME", "GEM_HOME", "GEM_PATH", "NODE_PATH"),
)


class HostEnvironment(Environment):
    """Gives each sandbox a fresh checkout, home and temporary folder, and this machine's own tools."""

    def __init__(self, task: Task, settings: Settings, group: SandboxGroup) -> None:
        self._task, self._settings, self._group = task, settings, group
        self._base = base_repository(task, settings)
        tooling = {name: os.environ[name] for name in _TOOLING if name in os.environ}
        self._variables = tooling | {"PYTHONUSERBASE": site.getuserbase()} | passed_variables(settings)
        self.info = EnvironmentInfo(
            sandbox="none",
            digest=digest(self._base.name, tooling, settings.pass_env),
            description="a temporary copy on the host, with no isolation",
        )

    def open(self, *, network: bool = False) -> Sandbox:
        root = Path(tempfile.mkdtemp(dir=process_folder()))
        for name in ("home", "tmp"):
            (root / name).mkdir()
        checkout(self._base, root / "repo")
        setup = [
            f"ulimit -c 0; ulimit -d {self._settings.memory_mb * 1024}",
            f"clean_up() {{ rm -rf -- {shlex.quote(str(root))}; }}",
            python_path_script(self._task.folder),
        ]
        return BashSandbox(
            ["bash"],
            self._settings,
            self._group,
            workdir=str(root / "repo"),
            scratch=str(root / "scratch"),
            writable=[str(root / name) for name in ("repo", "home", "tmp")],
            setup="\n".join(setup),
            env=self._variables | {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp")},
            on_close=lambda _: remove(root),
        )

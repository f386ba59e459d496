"""The Pythons on this machine, and which one suits a repository at a date."""

import functools
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from patchjudge.records.errors import TaskError
from patchjudge.records.settings import EnvironmentOverride
from patchjudge.sandbox.native.project import Project

_PYTHON_IN_COMMAND = re.compile(r"(?:\bpython3\.|\s-e ?py3)(\d\d?)\b")
_OLDEST = 6
_OLDEST_DOWNLOAD = 8
WHEELS_APPEAR = timedelta(days=150)
"""How long after a Python's release most packages have wheels for it."""


@dataclass(frozen=True, slots=True)
class Interpreter:
    """An installed CPython 3."""

    minor: int
    executable: Path

    @classmethod
    def at(cls, path: Path) -> "Interpreter | None":
        """The Python at `path`, if it is one. This goes by file names, so that no version manager's shim counts."""
        real = path.resolve()
        named = re.fullmatch(r"python3\.(\d+)m?", real.name)
        if named and any(real.parents[1].glob(f"lib*/python3.{named[1]}/os.py")):
            return cls(int(named[1]), real)
        return None

    @property
    def site(self) -> str:
        return f"lib/python3.{self.minor}/site-packages"

    @property
    def mounts(self) -> dict[str, Path]:
        return installation(self.executable)


def python_for(project: Project, day: date, override: EnvironmentOverride, command: str) -> Interpreter:
    """The Python that the user, the test command or the project names, or else the usual one on `day`."""
    if override.python:
        return named(override.python)
    stated = _PYTHON_IN_COMMAND.search(command) or re.match(r"3\.(\d\d?)\b", project.text(".python-version"))
    usual = sys.version_info.minor if day >= date.today() else current(day)
    ideal = int(stated[1]) if stated else min(usual, project.newest_python or usual)
    return choose(ideal, project.requires_python)


def choose(ideal: int, allowed: SpecifierSet) -> Interpreter:
    """The allowed Python nearest to `ideal`. One is downloaded only if it is more than a version nearer."""
    here = installed()
    downloadable = range(_OLDEST_DOWNLOAD, current(date.today()) + 2)
    minors = [minor for minor in {*here, *downloadable} if f"3.{minor}.99" in allowed or f"3.{minor}" in allowed]
    for minor in sorted(minors, key=lambda minor: (abs(minor - ideal) + (0 if minor in here else 1.5), minor)):
        if python := here.get(minor) or _download(minor):
            return python
    have = ", ".join(f"3.{minor}" for minor in sorted(here)) or "none"
    raise TaskError(f"no Python{allowed} is installed (found: {have}), and uv could not download one; install it")


def named(name: str) -> Interpreter:
    """The Python that a user asked for, by version or by path."""
    if not name.startswith("/"):
        return choose(int(name.removeprefix("3.")), SpecifierSet(f"=={name}.*"))
    if python := Interpreter.at(Path(name)):
        return python
    raise TaskError(f"{name} is not a CPython 3 interpreter; correct the `python` setting")


@functools.cache
def installed() -> dict[int, Interpreter]:
    """One for each minor version, from PATH, pyenv, uv, conda, asdf and mise."""
    home = Path.home()
    data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
    collections = [
        Path(os.environ.get("PYENV_ROOT") or home / ".pyenv", "versions"),
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python"),
        Path(sys.base_prefix).parent,
        home / ".asdf/installs/python",
        data / "mise/installs/python",
        home / ".conda/envs",
    ]
    folders = [folder for collection in collections for folder in sorted(collection.glob("*/bin"), reverse=True)]
    folders += [Path(sys.base_prefix, "bin"), *map(Path, os.get_exec_path())]
    found = [
        Interpreter.at(path) for folder in folders if os.access(folder, os.R_OK) for path in folder.glob("python3*")
    ]
    return {python.minor: python for python in reversed(found) if python and python.minor >= _OLDEST}


def current(day: date) -> int:
    """The newest Python that had been out for a year on `day`."""
    return max((minor for minor in range(_OLDEST, 100) if released(minor) + timedelta(365) <= day), default=_OLDEST)


def released(minor: int) -> date:
    return {6: date(2016, 12, 23), 7: date(2018, 6, 27)}.get(minor) or date(2011 + minor, 10, 15)


def installation(executable: Path) -> dict[str, Path]:
    """The folders that a program outside the system needs: those of code beside its `bin`, never of settings."""
    prefix = executable.parent.parent
    if executable.is_relative_to("/usr") or prefix == Path("/"):
        return {}
    if executable.parent.name != "bin" or Path.home().is_relative_to(prefix):
        return {str(executable): executable}
    parts = ["bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "share/zoneinfo", "ssl/cacert.pem"]
    parts += ["go.env", "pkg", "src", "VERSION"] if (prefix / "pkg/tool").is_dir() else []
    parts += ["conf", "release"] if (prefix / "release").is_file() else []
    return {str(prefix / part): prefix / part for part in parts if (prefix / part).exists()}


@functools.cache
def _download(minor: int) -> Interpreter | None:
    subprocess.run([find_uv_bin(), "python", "install", "--no-bin", f"3.{minor}"], cwd="/", capture_output=True)
    installed.cache_clear()
    return installed().get(minor)

"""Resolving and installing packages with uv, as of a date. Tasks that resolve alike share one installed set."""

import csv
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from patchjudge.records.base import digest
from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.sandbox.cache import cached
from patchjudge.sandbox.native.bubblewrap import BuildError, BwrapConfig
from patchjudge.sandbox.native.dependencies import Dependencies, name_of
from patchjudge.sandbox.native.index import uv_settings
from patchjudge.sandbox.native.interpreters import Interpreter

VENV = "/opt/venv"
UV = "/opt/uv"

# Before these days the tools could not make an editable install, or build a package for uv.
_TOOLS_SINCE = dict.fromkeys(("pip", "setuptools", "wheel", "editables"), date(2021, 12, 1))
_TOOLS_SINCE |= dict.fromkeys(("flit-core", "poetry-core"), date(2022, 3, 15))
# Its old releases were all uploaded again then. Without it, uv falls back on a pytest of 2018 and reports no error.
_TOOLS_SINCE["atomicwrites"] = date(2022, 7, 9)
_UV_VARIABLES = {"UV_CACHE_DIR": "/store/uv", "UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1"}
_TOO_NEW = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer")
_NO_WHEEL = re.compile(r"Wheels\s+are\s+required\s+for\s+`([\w.-]+)`")
_UNREACHABLE = re.compile(r"Failed to fetch|Request failed|network was disabled|connectivity is disabled|No space left")


@dataclass(frozen=True, slots=True)
class PackageSet:
    """Installed packages, in a folder under the cache's `layers`."""

    folder: Path
    pins: tuple[str, ...]
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Resolver:
    """Turns requirements into a `PackageSet`.

    uv runs in a sandbox that has network and no repository, since building a dependency runs its code.
    """

    store: Path
    python: Interpreter
    day: date
    timeout: float
    overrides: Sequence[str] = ()
    preferred: Sequence[str] = ()
    project: str = ""
    """Left out of every set, even when a test plug-in depends on it."""
    may_build: Sequence[str] | None = None
    """If given, no other package is built from source, since that runs its code on the network."""

    def install(self, dependencies: Dependencies) -> PackageSet:
        """Install the required packages and as many of the optional ones as can be had, found by halving."""
        try:
            return self._install_pins(self._resolve([*dependencies.required, *dependencies.optional]))
        except BuildError:
            packages = self._install_pins(self._resolve(dependencies.required))
        kept, left_out = list(dependencies.required), []
        pending = [dependencies.optional]
        while pending:
            group = pending.pop()
            try:
                packages = self._install_pins(self._resolve([*kept, *group]))
                kept += group
            except BuildError:
                half = len(group) // 2
                pending += [group[half:], group[:half]] if half else []
                left_out += [] if half else group
        return PackageSet(packages.folder, packages.pins, tuple(left_out))

    def compile(self, packages: PackageSet, files: Sequence[str]) -> None:
        """Write bytecode for `files` of the set. No package's code runs, so no task can alter what others share."""
        config = BwrapConfig(readable=self.python.mounts, writable={"/layer": packages.folder})
        compileall = [str(self.python.executable), "-I", "-m", "compileall", "-qq"]
        config.run(*compileall, *(f"/layer/{name}" for name in files), timeout=self.timeout)

    def _resolve(self, requirements: Sequence[str]) -> tuple[str, ...]:
        wanted = sorted({*(line for line in requirements if name_of(line) != self.project), *self.overrides})

        def resolve(folder: Path) -> None:
            for name, lines in {"wanted": wanted, "overrides": self.overrides, "pins": self.preferred}.items():
                (folder / f"{name}.txt").write_text("\n".join(lines))
            options = ["--no-header", "--no-annotate", "--override=overrides.txt", "--output-file=pins.txt"]
            options += [f"--no-emit-package={self.project}"] if self.project else []
            self._uv(folder, "compile", "wanted.txt", *options)

        key = digest(self.python.minor, self.day, _TOOLS_SINCE, wanted, self.overrides, self.preferred, self.project)
        key = key if self.may_build is None else digest(key, self.may_build)
        pins = cached(self.store / "resolved" / key, resolve) / "pins.txt"
        return tuple(line for line in pins.read_text().splitlines() if line[:1].isalnum())

    def _install_pins(self, pins: tuple[str, ...]) -> PackageSet:
        def install(folder: Path) -> None:
            missing = set(pins)
            for other in folder.parent.glob(f"{'?' * 32}/{self.python.site}"):
                if missing & set((other.parents[2] / "pins.txt").read_text().splitlines()):
                    missing -= _link(missing, other, folder / self.python.site)
            if missing:
                self._uv(folder, "install", "--no-deps", "--prefix=.", *sorted(missing))
            (folder / "pins.txt").write_text("\n".join(pins))

        return PackageSet(cached(self.store / "layers" / digest(str(self.python.executable), pins), install), pins)

    def _uv(self, folder: Path, *arguments: str) -> None:
        """A package with no release by the date, such as one that was uploaded again, gets a later date of its own."""
        days = {name: since for name, since in _TOOLS_SINCE.items() if since > self.day}
        days |= dict.fromkeys(map(name_of, self.overrides), date.today())
        wheels = [] if self.may_build is None else ["--only-binary=:all:"]
        while True:
            dates = [f"--exclude-newer={self.day}", *(f"--exclude-newer-package={name}={days[name]}" for name in days)]
            try:
                # Over a private index, which seldom has upload times, any cut-off would rule out every file.
                return self._run_uv(folder, *arguments, *wheels, *(dates if self.day < date.today() else []))
            except BuildError as error:
                if _UNREACHABLE.search(str(error)):
                    raise SandboxError(f"uv could not get packages: {error}") from None
                if sources := self._from_source(error, wheels):
                    wheels += sources
                    continue
                late = {name: days.get(name, self.day) for name in _TOO_NEW.findall(str(error))}
                if not (late := {name: day for name, day in late.items() if day < date.today()}):
                    raise
                days |= {name: day + 3 * (day - self.day) + timedelta(30) for name, day in late.items()}

    def _from_source(self, error: BuildError, options: Sequence[str]) -> list[str]:
        """Further options, for the packages that the error says have no wheel."""
        names = [] if self.may_build is None else _NO_WHEEL.findall(str(error))
        if refused := [name for name in names if name not in (self.may_build or ())]:
            raise TaskError(
                f"The change needs {refused[0]}, which has no wheel, so it was not tested: building it would run its "
                "code on the network. Add it to the `packages` setting, if you trust it."
            )
        return [option for name in names if (option := f"--no-binary={name}") not in options]

    def _run_uv(self, folder: Path, *arguments: str) -> None:
        inside = Path("/store", folder.relative_to(self.store))
        command = [UV, "pip", *arguments, "--quiet", f"--directory={inside}", f"--python={VENV}/bin/python"]
        with tempfile.TemporaryDirectory(dir=self.store) as venv, uv_settings() as (env, files):
            create_venv(self.python, Path(venv))
            # One mount holds uv's cache and the package sets, so that their files can be hard links.
            writable = {"/store": self.store, VENV: Path(venv)}
            readable = self.python.mounts | files | {UV: Path(find_uv_bin())}
            config = BwrapConfig(readable=readable, writable=writable, env=env | _UV_VARIABLES)
            config.run(*command, timeout=self.timeout, network=True)


def _link(pins: set[str], source: Path, destination: Path) -> set[str]:
    """Hard-link the packages that another set has, with their bytecode, and return their pins."""
    linked = set()
    for record in source.glob("*.dist-info/RECORD"):
        name, _, version = record.parent.stem.rpartition("-")
        if (pin := f"{canonicalize_name(name)}=={version}") not in pins:
            continue
        linked.add(pin)
        tag = f"cpython-{source.parent.name.removeprefix('python').replace('.', '')}"
        files = [row[0] for row in csv.reader(record.read_text().splitlines()) if row]
        files += [re.sub(r"([^/]*)\.py$", rf"__pycache__/\1.{tag}.pyc", file) for file in files if file.endswith(".py")]
        for file in files:
            link = Path(os.path.normpath(destination / file))
            if (source / file).is_file() and link.is_relative_to(destination.parents[2]) and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                os.link(source / file, link, follow_symlinks=False)
    return linked


def create_venv(python: Interpreter, folder: Path) -> None:
    """An empty virtual environment that works wherever it is mounted."""
    (folder / python.site).mkdir(parents=True)
    (folder / "lib64").symlink_to("lib")
    (folder / "bin").mkdir()
    for name in ("python", "python3", f"python3.{python.minor}"):
        (folder / "bin" / name).symlink_to(python.executable)
    (folder / "pyvenv.cfg").write_text(f"home = {python.executable.parent}\ninclude-system-site-packages = false\n")

"""Installing a repository's base commit, and the packages that its tests need, into a prepared tree."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from patchjudge.records.base import Record
from patchjudge.records.settings import EnvironmentOverride, EnvironmentSettings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.sandbox.native.bubblewrap import FILES, SYSTEM_PATH, WORKDIR, BuildError, BwrapConfig
from patchjudge.sandbox.native.dependencies import (
    TOX,
    Dependencies,
    find_dependencies,
    import_folder,
    local_dependencies,
    name_of,
)
from patchjudge.sandbox.native.interpreters import WHEELS_APPEAR, Interpreter, python_for, released
from patchjudge.sandbox.native.packages import VENV, PackageSet, Resolver, create_venv
from patchjudge.sandbox.native.project import Project, requirements
from patchjudge.sandbox.shell import in_folder

_PACKAGES, _TOOLS = "/opt/packages", "/opt/tools"
_INSTALL = "python -m pip install --no-deps --no-index --no-build-isolation --no-compile --editable ."
# SWE-bench's parsers read pytest's short summary. Its images edit tox.ini to get one; its other scripts pass `-rA`.
_REPORT_ALL = 'import os; os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "") + " -rA"\n'
_PRINT_BROKEN = """
import sys
for name in sys.argv[1:]:
    try:
        __import__(name.replace("-", "_"))
    except ImportError:
        pass
    except BaseException:
        print("\\nbroken:", name)
"""


class PythonEnvironment(Record):
    """The repository in a virtual environment of its own, over shared package sets. It is saved as python.json."""

    minor: int
    executable: Path
    day: date
    packages: str
    tools: str | None = None
    install: str = ""
    pins: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    def bwrap_config(self, store: Path) -> BwrapConfig:
        python = Interpreter(self.minor, self.executable)
        readable = python.mounts | {_PACKAGES: store / "layers" / self.packages}
        env = {"PATH": f"{VENV}/bin:{_PACKAGES}/bin:{SYSTEM_PATH}", "VIRTUAL_ENV": VENV}
        env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_RETRIES": "0"}
        if self.tools:
            readable[_TOOLS] = store / "layers" / self.tools
            tools = f"PYTHONPATH={_TOOLS}/{python.site} PATH=$PATH:{_TOOLS}/bin"
            env["PATCHJUDGE_INSTALL"] = f"export {tools}; {self.install}"
        return BwrapConfig(readable=readable, env=env)

    def __str__(self) -> str:
        without = f", without {', '.join(map(name_of, self.left_out))}" if self.left_out else ""
        return f"Python 3.{self.minor} and {len(self.pins)} packages as of {self.day}{without}"


class PythonBuilder:
    """Builds a `PythonEnvironment` in `folder`, whose `tree` holds the base commit.

    The repository's own code runs with no network. If the tree holds a patch, `base` is the environment without it.
    Its versions are then kept where they can be, and all that the patch asks for must be there, as wheels.
    """

    def __init__(
        self,
        task: Task,
        settings: EnvironmentSettings,
        override: EnvironmentOverride,
        day: date,
        folder: Path,
        base: PythonEnvironment | None = None,
    ) -> None:
        self._task, self._override, self._folder, self._base = task, override, folder, base
        self._project = Project.around(folder / "tree", task.folder)
        self._command = _commands(task)
        self._python = python_for(self._project, day, override, self._command)
        day = day if override.as_of else max(day, released(self._python.minor) + WHEELS_APPEAR)
        store = cache_root(settings) / "python"
        self._resolver = Resolver(store, self._python, day, settings.build_timeout, requirements(override.packages))
        if base:
            self._resolver = replace(self._resolver, may_build=list(map(name_of, requirements(base.pins))))
        self._site = folder / "venv" / self._python.site

    def build(self) -> PythonEnvironment:
        create_venv(self._python, self._folder / "venv")
        (self._site / "zz-packages.pth").write_text(
            f"import site; site.addsitedir('{_PACKAGES}/{self._python.site}')\n"
        )
        if re.search(TOX, self._command):
            self._adapt_tox()
        default = _INSTALL if self._project.installable else ""
        install = default if self._override.install is None else self._override.install
        try:
            tools = self._install_project(install) if install else None
        except BuildError:
            if self._project.must_be_built or install != default:
                raise
            tools, install = None, ""
        if self._base:
            self._require_plain_files()
        name, declared = self._installed()

        test_patch = self._task.test_patch.text() if self._task.test_patch else ""
        tests = re.findall(r"^--- a/(\S+\.py)\s", test_patch, re.MULTILINE)
        test_code = "\n".join([test_patch, *(self._project.text(self._project.root / test) for test in tests)])
        resolver = replace(self._resolver, project=name, preferred=self._project.locked or self._base_pins)
        # A script or a Makefile may call pytest without the command naming it.
        command = f"{self._command}\npytest" if self._task.test_command else self._command
        extras = self._task.harness.extras if self._task.harness else ()
        wanted = self._with_local_dependencies(find_dependencies(self._project, declared, command, test_code, extras))
        if self._base:
            lacking = set(map(name_of, self._base.left_out))
            wanted = Dependencies(
                [*wanted.required, *(one for one in wanted.optional if name_of(one) not in lacking)], []
            )
        package_set = resolver.install(wanted)
        if broken := self._broken_imports(package_set, wanted.from_conda):
            kept = [one for one in wanted.optional if one not in broken]
            package_set = resolver.install(Dependencies(wanted.required, kept))
            package_set = replace(package_set, left_out=(*package_set.left_out, *broken))
        built = self._environment_with(package_set).replace(
            tools=tools and tools.folder.name, install=install and self._in_project(install)
        )
        self._precompile(built, package_set, [name.replace("-", "_"), "tox", *tests])
        return built

    def _broken_imports(self, package_set: PackageSet, names: Collection[str]) -> list[str]:
        """The packages that raise when imported. Tests allow for a missing package, but not for such a one."""
        if not names:
            return []
        printed = self._run(self._environment_with(package_set), "python", "-c", _PRINT_BROKEN, *sorted(names))
        return [name for name in sorted(names) if f"broken: {name}" in printed.splitlines()]

    def _require_plain_files(self) -> None:
        """A patch's build could leave links where this process reads and writes next, outside any sandbox."""
        metadata = [*self._project.root.rglob("*.egg-info"), *self._project.root.rglob("*.dist-info")]
        for folder in (self._site, *metadata):
            for path in (folder, *folder.glob("*"), *folder.glob("*-info/*")):
                if not (path.resolve().is_relative_to(self._folder) and (path.is_file() or path.is_dir())):
                    raise BuildError(f"its build leaves {path.name}, which is not a plain file of its own")

    @property
    def _base_pins(self) -> tuple[str, ...]:
        return self._base.pins if self._base else ()

    def _with_local_dependencies(self, own: Dependencies) -> Dependencies:
        """Put the monorepo's other packages on the path, and ask the index for their requirements in their place."""
        if not (others := local_dependencies(self._project)):
            return own
        folders = (Path(WORKDIR, import_folder(other)) for other in others.values())
        (self._site / "siblings.pth").write_text("".join(f"{folder}\n" for folder in folders))
        theirs = requirements(line for other in others.values() for line in other.declared[""])
        required = [line for line in [*own.required, *theirs] if name_of(line) not in others]
        return replace(own, required=required, optional=[line for line in own.optional if name_of(line) not in others])

    def _install_project(self, command: str) -> PackageSet:
        wanted = self._project.build_requirements
        named = set(map(name_of, wanted))
        resolver = replace(self._resolver, overrides=[one for one in self._resolver.overrides if name_of(one) in named])
        tools = resolver.install(Dependencies(wanted, []))
        tops = [path.name for path in (tools.folder / self._python.site).iterdir()]
        resolver.compile(
            tools, [f"{self._python.site}/{top}" for top in tops if top in ("pip", "setuptools", "pkg_resources")]
        )
        self._run(self._environment_with(tools), "bash", "-c", self._in_project(command))
        return tools

    def _in_project(self, command: str) -> str:
        return in_folder(self._project.folder, command)

    def _installed(self) -> tuple[str, dict[str, list[str]]]:
        """The installed project's name, and its requirements by extra."""
        links = [link.read_text().partition("\n")[0] for link in self._site.glob("*.egg-link")]
        sources = [self._project.root / Path(link).relative_to(WORKDIR) for link in links if link.startswith(WORKDIR)]
        for distribution in distributions(path=[str(folder) for folder in (self._site, *sources)]):
            if name := canonicalize_name(distribution.name or ""):
                return name, _by_extra(name, distribution)
        return "", self._project.declared

    def _adapt_tox(self) -> None:
        scripts = {"tox": (FILES / "tox").read_text(), "run-python": f'#!/bin/sh\nexec {VENV}/bin/python "$@"\n'}
        for name, text in scripts.items():
            (self._folder / "venv/bin" / name).write_text(text)
            (self._folder / "venv/bin" / name).chmod(0o755)
        if self._task.eval_script:
            (self._site / "zz-summary.pth").write_text(_REPORT_ALL)

    def _precompile(self, built: PythonEnvironment, package_set: PackageSet, paths: list[str]) -> None:
        """Spare every attempt from compiling the same files. Compiling whole package sets would take minutes."""
        with suppress(BuildError):
            read = self._run(
                built, "timeout", "120", "python", "-c", (FILES / "warm.py").read_text(), _PACKAGES, *paths
            )
            if files := [name for name in read.splitlines() if ".." not in name]:
                self._resolver.compile(package_set, files)
        # Their bytecode would tell an agent which files the hidden tests are in.
        caches = [str(Path(path).with_name("__pycache__")) for path in paths if path.endswith(".py")]
        self._run(built, "rm", "-rf", "--", *caches)

    def _environment_with(self, package_set: PackageSet) -> PythonEnvironment:
        python, day = self._python, self._resolver.day
        packages = {"packages": package_set.folder.name, "pins": package_set.pins, "left_out": package_set.left_out}
        return PythonEnvironment.model_validate(
            {"minor": python.minor, "executable": python.executable, "day": day, **packages}
        )

    def _run(self, built: PythonEnvironment, *command: str) -> str:
        config = built.bwrap_config(self._resolver.store)
        writable = {WORKDIR: self._project.root, VENV: self._folder / "venv"}
        config = replace(config, writable=writable, env={**config.env, **self._override.env})
        return config.run(*command, timeout=self._resolver.timeout)


def _by_extra(name: str, distribution: Distribution) -> dict[str, list[str]]:
    """An extra may ask for the project's other extras, which are put in its place."""
    direct: dict[str, list[Requirement]] = {}
    for requirement in map(Requirement, requirements(distribution.requires or [])):
        extra = re.search(r'extra == "([^"]*)"', marker := str(requirement.marker or ""))
        plain = str(requirement).partition(";")[0]
        marker = marker.replace(extra[0], 'python_version >= "3"') if extra else marker
        group = direct.setdefault(canonicalize_name(extra[1]) if extra else "", [])
        group.append(Requirement(f"{plain}; {marker}" if marker else plain))

    def expand(extra: str, seen: set[str]) -> list[str]:
        seen.add(extra)
        own = [one for one in direct.get(extra, []) if canonicalize_name(one.name) == name]
        more = {canonicalize_name(other) for one in own for other in one.extras} - seen
        others = [str(one) for one in direct.get(extra, []) if one not in own]
        return [*others, *(line for other in sorted(more) for line in expand(other, seen))]

    return {extra: expand(extra, set()) for extra in direct}


def _commands(task: Task) -> str:
    """What will be run, less the test patch that an eval script carries."""
    lines, end = [], None
    for line in (task.test_command or task.eval_script or "").splitlines():
        if end is None:
            lines += [] if line.startswith("git ") else [line]
            end = opened[1] if (opened := re.search(r"<<\s?'(\w+)'$", line)) else None
        elif line == end:
            end = None
    return "\n".join(lines)

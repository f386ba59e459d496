"""A task's prepared tree: the base commit after its build steps, made once and never written to again."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.settings import EnvironmentSettings
from patchjudge.records.shell import EnvironmentInfo
from patchjudge.records.task import Task
from patchjudge.sandbox import clones
from patchjudge.sandbox.bubblewrap import WORKDIR, Walls
from patchjudge.sandbox.cache import cache_root, cached
from patchjudge.sandbox.native_host import TOOLCHAINS, host_packages, host_python, with_programs
from patchjudge.sandbox.python.build import Builder, Built
from patchjudge.sandbox.python.ladder import Candidate
from patchjudge.sandbox.python.layers import VENV
from patchjudge.sandbox.python.project import Project
from patchjudge.sandbox.variables import in_folder

_RECIPE = 1
"""Raised whenever the same task would now be prepared differently."""
_LONG_AGO = 1_000_000_000
_BY_PRODUCTS = "__pycache__/\n*.egg-info/\n.pytest_cache/\n"


@dataclass(frozen=True, slots=True)
class Prepared:
    info: EnvironmentInfo
    walls: Walls
    private: dict[str, Path]
    """The folders of which each sandbox gets its own copy."""
    installed: bool
    """The repository is installed, so Python finds it from any folder."""


def key(task: Task, base: Path, candidate: Candidate) -> str:
    tests = (task.test_command, task.eval_script, task.test_patch and task.test_patch.sha256)
    return digest(_RECIPE, base.name, candidate, (*tests, task.folder) if task.folder else tests)


def prepare(task: Task, settings: EnvironmentSettings, base: Path, candidate: Candidate) -> Prepared:
    def build(folder: Path) -> None:
        _checkout(base, settings, folder / "tree")
        if candidate.day and _names_packages(task, candidate, Project.around(folder / "tree", task.folder)):
            built = Builder(task, settings, candidate.override, candidate.day, folder).build()
            (folder / "python.json").write_text(built.model_dump_json(indent=1))
        prepared = _load(task, settings, base, candidate, folder)
        walls = replace(prepared.walls, writable=prepared.private)
        for command in candidate.override.setup:
            walls.run("bash", "-c", in_folder(task.folder, command), timeout=settings.build_timeout, network=True)

    folder = cached(cache_root(settings) / "trees" / key(task, base, candidate), build)
    return _load(task, settings, base, candidate, folder)


def _checkout(base: Path, settings: EnvironmentSettings, tree: Path) -> None:
    clones.checkout(base, tree)
    # Python trusts bytecode whose source has the same size and second, as a quick one-character patch could.
    for parent, _, names in os.walk(tree):
        for name in names:
            os.utime(Path(parent, name), (_LONG_AGO, _LONG_AGO), follow_symlinks=False)
    (tree / ".git/info").mkdir(exist_ok=True)
    (tree / ".git/info/exclude").write_text(_BY_PRODUCTS)
    # Owners and inodes differ between the sandbox and the host, and would make Git read every file again.
    refresh = "git config core.checkStat minimal && git update-index -q --refresh"
    Walls(writable={WORKDIR: tree}).run("bash", "-c", refresh, timeout=settings.build_timeout)


def _names_packages(task: Task, candidate: Candidate, project: Project) -> bool:
    override = candidate.override
    asked = override.python or override.packages or override.install or override.as_of
    return bool(asked or project.names_packages)


def _load(task: Task, settings: EnvironmentSettings, base: Path, candidate: Candidate, folder: Path) -> Prepared:
    override, private = candidate.override, {WORKDIR: folder / "tree"}
    installed = False
    if (folder / "python.json").exists():
        built = Built.model_validate_json((folder / "python.json").read_bytes())
        walls, description = built.walls(cache_root(settings) / "python"), str(built)
        contents = [f"3.{built.minor}", *built.pins]
        private[VENV], installed = folder / "venv", bool(built.install)
    else:
        walls = host_python()
        description, contents = "this machine's own tools", host_packages(walls)
    if task.test_command or not installed:
        places = [folder / "tree" / place for place in (Path(task.folder), *Path(task.folder).parents)]
        toolchains = [tools for name, tools in TOOLCHAINS.items() if any((place / name).exists() for place in places)]
        walls = with_programs(walls, "\n".join([task.test_command or "", *toolchains, *override.setup]))
        contents += [name for name, path in sorted(walls.readable.items()) if name == str(path)]
    mounts = {str(path): path for path in (path.expanduser().absolute() for path in override.mounts)}
    info = EnvironmentInfo(
        sandbox="native",
        digest=digest(_RECIPE, base.name, override, contents),
        description=f"{description}; not an official image",
    )
    walls = replace(walls, readable={**walls.readable, **mounts}, env={**walls.env, **override.env})
    return Prepared(info, walls, private, installed)

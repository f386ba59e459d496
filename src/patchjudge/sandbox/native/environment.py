"""A task's native environment: preparing its tree once in the cache, and opening sandboxes over that tree."""

import copy
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.errors import DependencyError, SandboxError, TaskError
from patchjudge.records.settings import EnvironmentSettings, Settings
from patchjudge.records.shell import EnvironmentInfo
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.sandbox import clones
from patchjudge.sandbox.cache import cache_root, cached, in_use, remove
from patchjudge.sandbox.cleanup import process_folder
from patchjudge.sandbox.native.bubblewrap import (
    TEMPORARY,
    WORKDIR,
    BuildError,
    BwrapConfig,
    can_overlay,
    why_unavailable,
)
from patchjudge.sandbox.native.build import PythonBuilder, PythonEnvironment
from patchjudge.sandbox.native.candidates import EnvironmentCandidate, candidates
from patchjudge.sandbox.native.host_tools import TOOLCHAINS, host_packages, host_python, with_programs
from patchjudge.sandbox.native.monitor import NativeMonitor
from patchjudge.sandbox.native.packages import VENV
from patchjudge.sandbox.native.project import Project
from patchjudge.sandbox.native.toolchains import Installed, Installer
from patchjudge.sandbox.ports import port_in_namespace
from patchjudge.sandbox.protocol import AGENT_FOLDER, Environment, Sandbox, SandboxGroup
from patchjudge.sandbox.shell import BashSandbox, in_folder, passed_variables, python_path_script
from patchjudge.util.redact import Secrets

_SCRATCH = "/var/patchjudge"

_BUILD_VERSION = 2
"""Raised whenever the same task would now be prepared differently."""
_DIGEST_VERSION = 1
"""Raised if an environment with the same packages would now behave differently. Saved results are then made again."""
_LONG_AGO = 1_000_000_000
_GIT_EXCLUDE = "__pycache__/\n*.egg-info/\n.pytest_cache/\n"


@dataclass(frozen=True, slots=True)
class PreparedTree:
    """The base commit after its build steps, which is never written to again, and how to mount it."""

    info: EnvironmentInfo
    config: BwrapConfig
    private: dict[str, Path]
    """The folders of which each sandbox gets its own copy."""
    installed: bool
    """The repository is installed, so Python finds it from any folder."""
    python: PythonEnvironment | None = None
    not_installed: tuple[str, ...] = ()
    """Why the npm packages or the Go modules are missing."""


class NativeEnvironment(Environment):
    """The first of a task's candidate environments that can be built. Those that remain are its alternatives."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        group: SandboxGroup,
        remaining: Sequence[EnvironmentCandidate] | None = None,
    ) -> None:
        if problem := why_unavailable():
            raise SandboxError(problem)
        self._task, self._settings, self._group = task, settings, group
        base = clones.base_repository(task, settings)
        self._remaining = list(remaining or candidates(task, settings, clones.committed(base)))
        failures: list[str] = []
        secrets = Secrets.of(settings)
        while self._remaining:
            candidate = self._remaining.pop(0)
            try:
                with ExitStack() as held:
                    self._prepared = _prepare(task, settings, base, candidate, held)
                    self._held = held.pop_all()
                break
            except (BuildError, TaskError) as error:
                failures.append(secrets.hide(str(error)))
            except SandboxError as error:
                # Other dates need the same index that could not be reached.
                failures.append(secrets.hide(str(error)))
                self._remaining = [other for other in self._remaining if other.day is None]
                if not self._remaining:
                    raise SandboxError(failures[-1]) from None
        else:
            raise TaskError(
                f"{task.instance_id} is not reproducible here, since no environment could be built: {failures[0]}\n"
                "An [environments] table in patchjudge.toml can set the Python version, packages and commands"
            )
        self.info, self._candidate = self._prepared.info, candidate
        for problem in self._prepared.not_installed:
            message = f"{task.instance_id}: going on without its packages, which could not be installed: {problem}"
            logging.getLogger("patchjudge").warning(inert(secrets.hide(message)))
        if failures and candidate.day is None:
            message = f"{task.instance_id}: using this machine's own tools, since the build failed: {failures[0]}"
            logging.getLogger("patchjudge").warning(inert(message))

    @property
    def python(self) -> PythonEnvironment | None:
        """None where this machine's own tools are used."""
        return self._prepared.python

    def alternatives(self) -> Iterator[Environment]:
        seen, latest = {self.info.digest}, self
        while latest._remaining:
            try:
                latest = NativeEnvironment(self._task, self._settings, self._group, latest._remaining)
            except TaskError:
                return
            if latest.info.digest not in seen:
                seen.add(latest.info.digest)
                yield latest

    def with_dependencies_of(self, patch: bytes) -> Environment | None:
        task, before = self._task, self._prepared
        # What `setup` commands install is not known, and they have the network, so they must not run on a patch.
        python_is_the_hosts = (
            before.python is None and Project.around(before.private[WORKDIR], task.folder).names_packages
        )
        if self._candidate.override.setup or before.not_installed or python_is_the_hosts:
            return None
        try:
            after = _prepare_patched(task, self._settings, self._candidate, before, patch, self._held)
        except BuildError as error:
            raise DependencyError(str(error)) from None
        own = copy.copy(self)
        own._prepared = replace(after, private=after.private | {WORKDIR: before.private[WORKDIR]})
        return own

    def for_agent(self, command: str | None) -> Environment:
        return self._with(with_programs(self._prepared.config, command, for_agent=True)) if command else self

    def with_agent_folder(self, folder: Path) -> Environment:
        config = self._prepared.config
        return self._with(replace(config, readable={**config.readable, AGENT_FOLDER: folder}))

    def close(self) -> None:
        self._held.close()

    def _with(self, config: BwrapConfig) -> Environment:
        own = copy.copy(self)
        own._prepared = replace(self._prepared, config=config)
        return own

    def open(self, *, network: bool = False) -> Sandbox:
        settings, private = self._settings, self._prepared.private
        config = replace(
            self._prepared.config, network=network, temporary=(*TEMPORARY, _SCRATCH), tmp_mb=settings.memory_mb
        )
        copies = None
        if settings.overlay and can_overlay(cache_root(settings) / "commits"):
            config = replace(config, overlaid=private)
        else:
            copies = Path(tempfile.mkdtemp(dir=process_folder()))
            copied = {
                inside: shutil.copytree(tree, copies / str(number), symlinks=True)
                for number, (inside, tree) in enumerate(private.items())
            }
            config = replace(config, writable=copied)
        # An overlay keeps its changes in the file system of the sandbox's root.
        in_memory = ("/", "/dev", *config.temporary)
        originals = {tree: private[inside] for inside, tree in config.writable.items()} if copies else {}
        limits = f"limit_natively {settings.memory_mb} {settings.max_processes}"
        imports = "" if self._prepared.installed else python_path_script(self._task.folder)
        with tempfile.TemporaryFile() as info:
            monitor = NativeMonitor(in_memory, originals, settings)
            starting = _starter_threads(os.getpid()).submit(
                BashSandbox,
                config.argv("bash", info=info.fileno()),
                settings,
                self._group,
                workdir=WORKDIR,
                scratch=_SCRATCH,
                writable=[*private, *TEMPORARY],
                setup=f"{limits}\n{imports}",
                env=config.environment() | passed_variables(settings),
                on_close=lambda _: remove(copies) if copies else None,
                files=[info.fileno()],
                monitor=monitor,
            )
            sandbox = starting.result()
            info.seek(0)
            first = json.load(info)["child-pid"]
            if not network:
                sandbox.listen = partial(port_in_namespace, first)
            try:
                monitor.begin(first)
            except SandboxError:
                sandbox.close()
                raise
        return sandbox


def _prepare(
    task: Task, settings: EnvironmentSettings, base: Path, candidate: EnvironmentCandidate, held: ExitStack
) -> PreparedTree:
    """Build the candidate's tree, unless the cache has it. It stays there until `held` is closed."""

    def build(folder: Path) -> None:
        _checkout(base, settings, folder / "tree")
        if candidate.day and _names_packages(task, candidate, Project.around(folder / "tree", task.folder)):
            built = PythonBuilder(task, settings, candidate.override, candidate.day, folder).build()
            (folder / "python.json").write_text(built.model_dump_json(indent=1))
        if (folder / "tree" / task.folder / "package.json").exists():
            (folder / "tree/.git/info/exclude").write_text(f"{_GIT_EXCLUDE}node_modules/\n")
        prepared = _load_prepared(task, settings, base, candidate, folder)
        config = replace(prepared.config, writable=prepared.private)
        for command in candidate.override.setup:
            config.run("bash", "-c", in_folder(task.folder, command), timeout=settings.build_timeout, network=True)

    folder = _tree(settings, _cache_key(task, base, candidate), build, held)
    prepared = _load_prepared(task, settings, base, candidate, folder)
    return prepared if candidate.override.setup else _with_other_packages(task, settings, prepared)


def _prepare_patched(
    task: Task,
    settings: EnvironmentSettings,
    candidate: EnvironmentCandidate,
    before: PreparedTree,
    patch: bytes,
    held: ExitStack,
) -> PreparedTree:
    """The same with a patch applied, to learn what it declares. Its code runs only where there is no network."""
    base = clones.base_repository(task, settings)

    def build(folder: Path) -> None:
        _checkout(base, settings, folder / "tree")
        (folder / "patch").write_bytes(patch)
        applying = BwrapConfig(readable={"/patch": folder / "patch"}, writable={WORKDIR: folder / "tree"})
        applying.run("git", "apply", "--whitespace=nowarn", "/patch", timeout=settings.build_timeout)
        if candidate.day and _names_packages(task, candidate, Project.around(folder / "tree", task.folder)):
            earlier = before.python or PythonEnvironment(minor=0, executable=Path(), day=candidate.day, packages="")
            built = PythonBuilder(task, settings, candidate.override, candidate.day, folder, earlier).build()
            (folder / "python.json").write_text(built.model_dump_json(indent=1))

    folder = _tree(settings, digest(_cache_key(task, base, candidate), patch), build, held)
    prepared = _load_prepared(task, settings, base, candidate, folder)
    return _with_other_packages(task, settings, prepared, base=before.private[WORKDIR])


def _tree(settings: EnvironmentSettings, key: str, build: Callable[[Path], None], held: ExitStack) -> Path:
    entry = cache_root(settings) / "trees" / key
    held.enter_context(in_use(entry))
    return cached(entry, build)


def _with_other_packages(
    task: Task, settings: EnvironmentSettings, prepared: PreparedTree, base: Path | None = None
) -> PreparedTree:
    """Add npm packages and Go modules. The base's tests may well run without them, so only a patch's must be had."""
    for install in (Installer.npm_packages, Installer.go_modules) if task.test_command else ():
        try:
            packages = install(Installer(task, settings, prepared.config, prepared.private[WORKDIR], base))
        except (BuildError, SandboxError) as error:
            if base:
                raise
            prepared = replace(prepared, not_installed=(*prepared.not_installed, str(error)))
        else:
            prepared = _with_installed(prepared, packages) if packages else prepared
    return prepared


def _with_installed(prepared: PreparedTree, packages: Installed) -> PreparedTree:
    config, info = prepared.config, prepared.info
    description = info.description.replace(";", f", with {packages.description};")
    return replace(
        prepared,
        info=info.replace(digest=digest(info.digest, packages.key), description=description),
        config=replace(config, readable={**config.readable, **packages.readable}, env={**config.env, **packages.env}),
        private={**prepared.private, **packages.private},
    )


def _cache_key(task: Task, base: Path, candidate: EnvironmentCandidate) -> str:
    tests = (task.test_command, task.eval_script, task.test_patch and task.test_patch.sha256)
    extras = task.harness.extras if task.harness else ()
    return digest(_BUILD_VERSION, base.name, candidate, (*tests, task.folder) if task.folder else tests, *extras)


@cache
def _starter_threads(pid: int) -> ThreadPoolExecutor:
    """The kernel kills a sandbox when the thread that started it ends. These threads last as long as the process."""
    return ThreadPoolExecutor(thread_name_prefix=f"sandbox-owner-{pid}")


def _checkout(base: Path, settings: EnvironmentSettings, tree: Path) -> None:
    clones.checkout(base, tree)
    # Python trusts bytecode whose source has the same size and second, as a quick one-character patch could.
    for parent, _, names in os.walk(tree):
        for name in names:
            os.utime(Path(parent, name), (_LONG_AGO, _LONG_AGO), follow_symlinks=False)
    (tree / ".git/info").mkdir(exist_ok=True)
    (tree / ".git/info/exclude").write_text(_GIT_EXCLUDE)
    # Owners and inodes differ between the sandbox and the host, and would make Git read every file again.
    refresh = "git config core.checkStat minimal && git update-index -q --refresh"
    BwrapConfig(writable={WORKDIR: tree}).run("bash", "-c", refresh, timeout=settings.build_timeout)


def _names_packages(task: Task, candidate: EnvironmentCandidate, project: Project) -> bool:
    override = candidate.override
    asked = override.python or override.packages or override.install or override.as_of
    return bool(asked or project.names_packages)


def _load_prepared(
    task: Task, settings: EnvironmentSettings, base: Path, candidate: EnvironmentCandidate, folder: Path
) -> PreparedTree:
    override, private = candidate.override, {WORKDIR: folder / "tree"}
    installed, built = False, None
    if (folder / "python.json").exists():
        built = PythonEnvironment.model_validate_json((folder / "python.json").read_bytes())
        config, description = built.bwrap_config(cache_root(settings) / "python"), str(built)
        contents = [f"3.{built.minor}", *built.pins]
        private[VENV], installed = folder / "venv", bool(built.install)
    else:
        config = host_python()
        description, contents = "this machine's own tools", host_packages(config)
    if task.test_command or not installed:
        places = [folder / "tree" / place for place in (Path(task.folder), *Path(task.folder).parents)]
        toolchains = [tools for name, tools in TOOLCHAINS.items() if any((place / name).exists() for place in places)]
        config = with_programs(config, "\n".join([task.test_command or "", *toolchains, *override.setup]))
        contents += [name for name, path in sorted(config.readable.items()) if name == str(path)]
    mounts = {str(path): path for path in (path.expanduser().absolute() for path in override.mounts)}
    info = EnvironmentInfo(
        sandbox="native",
        digest=digest(_DIGEST_VERSION, base.name, override, contents),
        description=f"{description}; not an official image",
    )
    config = replace(config, readable={**config.readable, **mounts}, env={**config.env, **override.env})
    return PreparedTree(info, config, private, installed, built)

"""`--sandbox docker` and `podman`: a fresh container for each sandbox."""

import contextlib
import copy
import re
import secrets
import shlex
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.errors import InputError, SandboxError, TaskError
from patchjudge.records.harness import Harness
from patchjudge.records.settings import SandboxSettings, Settings
from patchjudge.records.shell import EnvironmentInfo, Shell
from patchjudge.records.task import Task
from patchjudge.sandbox.cleanup import process_label
from patchjudge.sandbox.clones import base_archive, base_repository
from patchjudge.sandbox.engine import Engine
from patchjudge.sandbox.images import ImageStore, platform_options
from patchjudge.sandbox.limits import DiskUsage, LimitMonitor, over_memory, pause_for
from patchjudge.sandbox.ports import port_in_container
from patchjudge.sandbox.protocol import AGENT_FOLDER, Environment, Sandbox, SandboxGroup
from patchjudge.sandbox.shell import BashSandbox, export_script, passed_variables, python_path_script

WORKDIR = "/testbed"
SCRATCH = "/var/patchjudge"
CHECK_OUT = "git reset --quiet && git reset --quiet --hard && git clean -fdq"
ACTIVATION = re.compile(r"^(?:source \S+/activate|conda activate \S+)$", re.MULTILINE)
# The image may belong to another user than root. Git reads this setting from no file of the repository's.
_TRUST = r"""printf '[safe]\n\tdirectory = %s\n' "$workdir" >>/etc/gitconfig"""
# Prints the working folder, and then the repository that it is in, or else those directly in it.
_FIND_REPOSITORY = """pwd; type git >/dev/null 2>&1 || exit 0
folder=${PWD%/}; while [ -n "$folder" ]; do [ -e "$folder/.git" ] && exec echo "$folder"; folder=${folder%/*}; done
for folder in "${PWD%/}"/*; do [ ! -e "$folder/.git" ] || echo "$folder"; done"""
_PRINT_VARIABLES = "unset PWD OLDPWD SHLVL HOSTNAME; export -p"
_SIZES_OF_DELETED_FILES = "find /proc/[0-9]*/fd -lname '/* (deleted)' -exec stat -L -c '%d:%i %b' {} + 2>/dev/null; :"


class ContainerEnvironment(Environment):
    """A task's starting state as a container image.

    A published image that holds the repository is used as it is. To any other, the repository is added once.
    """

    def __init__(self, engine: Engine, task: Task, settings: Settings, group: SandboxGroup) -> None:
        self._engine, self._task, self._settings, self._group = engine, task, settings, group
        name = image_of(task, settings)
        self._platform, self._using = platform_options(task, settings), contextlib.ExitStack()
        self._image = ImageStore(engine, settings).use(task, name, group, self._using)
        self._official = task.image_has_repository
        self._workdir = WORKDIR
        self._made: list[str] = []
        self._setup: str | None = None
        self._preparing = threading.Lock()
        self.info = EnvironmentInfo(
            sandbox=engine.name,
            digest=self._image if self._official else digest(self._image, base_repository(task, settings).name),
            image=task.image,
            description="" if task.image else f"the default image {name}",
        )

    def open(self, *, network: bool = False, agent_folder: Path | None = None) -> Sandbox:
        """Preparing waits for the first sandbox, which a run with nothing to do never opens."""
        with self._preparing:
            if self._setup is None:
                setup = self._prepare()
                if self._official or self._task.harness:
                    return self._activate(setup, network, agent_folder)
                self._setup = setup
        return self._start(_new_name(), self._setup, network=network, agent_folder=agent_folder)

    def with_agent_folder(self, folder: Path) -> Environment:
        return _WithAgentFolder(self, folder)

    def derive(self, prepare: Callable[[Shell], object]) -> Environment:
        if self._setup is None:
            self.open().close()
        image = self._commit(self._setup or "", prepare)
        derived = copy.copy(self)
        derived._image, derived._made, derived._using = image, [image], contextlib.ExitStack()
        return derived

    def close(self) -> None:
        while self._made:
            self._engine.remove_images(self._made.pop())
        self._using.close()

    def _prepare(self) -> str:
        """Make the image hold the starting state, and return the lines with which each sandbox starts."""
        harness = self._task.harness
        if not self._official:
            self._change_image(self._put_repository)
            return python_path_script(self._task.folder)
        if harness is None:
            return ""
        start, self._workdir = self._find_repository(harness)
        if harness.prepare:
            self._change_image(self._run_preparation)
        return export_script({"PATCHJUDGE_START": start})

    def _change_image(self, change: Callable[[Shell], object]) -> None:
        if not self._made:
            self._image = self._commit(_TRUST, change)
            self._made.append(self._image)

    def _find_repository(self, harness: Harness) -> tuple[str, str]:
        """Where the harness starts its commands, and where the repository is."""
        start, *found = self._engine(
            *("run", "--rm", "--pull=never", "--network=none", "--user=0", *self._platform, "--entrypoint=bash"),
            *(f"--label={process_label(self._engine)}", *([f"--workdir={harness.workdir}"] if harness.workdir else [])),
            *(self._image, "-c", _FIND_REPOSITORY),
        ).splitlines()
        if len(found) != 1:
            raise TaskError(
                f"{self._task.instance_id} has no repository to take a patch from: its image needs git, and one "
                f"Git repository in {start}. PatchJudge judges changes to a repository, and no other kind of task."
            )
        return start, found[0]

    def _run_preparation(self, shell: Shell) -> None:
        assert self._task.harness
        if not (done := shell.run(f"set -e\n{self._task.harness.prepare}")).ok:
            raise TaskError(f"{self._task.instance_id}: its image is not laid out as its set's are: {done.tail()}")

    def _activate(self, setup: str, network: bool, agent_folder: Path | None) -> Sandbox:
        """Conda takes half a second to work out its variables, so later sandboxes get them from this one."""
        lines = "".join(f"{line}\n" for line in dict.fromkeys(ACTIVATION.findall(self._task.eval_script or "")))
        lines += f"{self._task.harness.activate}\n" if self._task.harness else ""
        activation = f'eval "$({{ :\n{lines}}} </dev/null >/dev/null 2>&1; {_PRINT_VARIABLES})"'
        sandbox = self._start(
            _new_name(), f"{_TRUST}\n{activation}\n{setup}", network=network, agent_folder=agent_folder
        )
        self._setup = f"{_TRUST}\n{sandbox.run(_PRINT_VARIABLES).output.decode(errors='surrogateescape')}"
        return sandbox

    def _put_repository(self, shell: Shell) -> None:
        """Files that the image has there and Git ignores, such as build products, are kept."""
        if not shell.run("command -v git && command -v tar").ok:
            raise SandboxError(f"the image {image_of(self._task, self._settings)} needs git and tar; add them to it")
        shell.write(f"{shell.scratch}/repository.tar", base_archive(self._task, self._settings))
        done = shell.run(f"rm -rf .git && tar --no-same-owner -xf {shell.scratch}/repository.tar && {CHECK_OUT}")
        if not done.ok:
            raise SandboxError(f"cannot put the repository into the container: {done.tail()}")

    def _commit(self, setup: str, prepare: Callable[[Shell], object]) -> str:
        name = _new_name()
        with self._start(name, setup, monitored=False) as sandbox:
            prepare(sandbox)
            sandbox.run(f"rm -rf {shlex.quote(sandbox.scratch)}")
            # The image inherits the container's label.
            quiet = ["--quiet"] if self._engine.name == "podman" else []
            return self._engine("commit", "--pause=false", *quiet, name).split()[-1]

    def _start(
        self, name: str, setup: str, *, network: bool = False, agent_folder: Path | None = None, monitored: bool = True
    ) -> BashSandbox:
        """Only PatchJudge's own preparation is not `monitored`, since a repository may exceed the limit on files."""
        engine, settings = self._engine, self._settings
        argv = [
            *(engine.name, "run", "--interactive", "--rm", "--pull=never", "--log-driver=none", "--no-healthcheck"),
            *(f"--name={name}", f"--label={process_label(engine)}", "--user=0", "--workdir=/", *self._platform),
            *([] if network else ["--network=none"]),
            *([_agent_mount(engine, agent_folder)] if agent_folder else []),
            *(["--http-proxy=false", "--pid=private"] if engine.name == "podman" else []),
            *("--security-opt=no-new-privileges", "--cap-drop=NET_RAW", "--cap-drop=MKNOD"),
            *(f"--memory={settings.memory_mb}m", f"--memory-swap={settings.memory_mb}m"),
            *(f"--pids-limit={settings.max_processes}", "--entrypoint=bash", self._image),
        ]
        limits = f"limit {settings.memory_mb}" if monitored else "ulimit -c 0"
        variables = export_script(passed_variables(settings))
        sandbox = BashSandbox(
            argv,
            settings,
            self._group,
            workdir=self._workdir,
            scratch=SCRATCH,
            writable=["/"],
            setup=f'{limits}\n[ -d "$workdir" ] || mkdir "$workdir"\n{setup}\n{variables}',
            on_close=lambda ok: None if ok else engine.remove(name),
            monitor=ContainerMonitor(engine, name, settings) if monitored else None,
            in_cgroup=monitored,
        )
        sandbox.listen = partial(port_in_container, engine, name, sandbox)
        return sandbox


class _WithAgentFolder(Environment):
    """A container environment whose sandboxes also show an installed agent. The image is prepared once for both."""

    def __init__(self, environment: ContainerEnvironment, folder: Path) -> None:
        self._environment, self._folder, self.info = environment, folder, environment.info

    def open(self, *, network: bool = False) -> Sandbox:
        return self._environment.open(network=network, agent_folder=self._folder)


class ContainerMonitor(LimitMonitor):
    """Measures the files that a container writes. Its engine limits its memory and its processes."""

    def __init__(self, engine: Engine, name: str, settings: SandboxSettings) -> None:
        self._engine, self._name, self._settings = engine, name, settings
        self._limit = settings.memory_mb << 20
        self._disk = DiskUsage(engine.storage(), self._count)
        self.pause = pause_for(self._limit)

    def exceeded(self) -> str | None:
        over = self._disk.written(self._limit) >= self._limit
        return over_memory(self._settings, "the files that it wrote") if over else None

    def _count(self) -> int:
        """With files that are open but deleted, as those are in which pytest keeps what a test prints."""
        size = 0
        # A container that has gone, or that has no process to spare, is noticed by its `BashSandbox`.
        with contextlib.suppress(SandboxError, ValueError):
            size = int(self._engine("container", "inspect", "--size", "--format", "{{.SizeRw}}", self._name))
            if size < self._limit:
                lines = self._engine("exec", self._name, "bash", "-c", _SIZES_OF_DELETED_FILES, timeout=10).splitlines()
                size += 512 * sum(map(int, dict(map(str.split, lines)).values()))
        return size


def image_of(task: Task, settings: Settings) -> str:
    if image := task.image or settings.image:
        return image
    raise InputError(
        f"{task.instance_id} names no image for --sandbox {settings.sandbox}. Give the task an `image` that has bash, "
        "git and its test runner, or set one for all tasks with --set image=NAME, or use --sandbox native"
    )


def _agent_mount(engine: Engine, folder: Path) -> str:
    """The option is a line of CSV, so the path is quoted. Under SELinux, a container reads only labelled files."""
    source = str(folder).replace('"', '""')
    label = ",relabel=shared" if engine.name == "podman" else ""
    return f'--mount=type=bind,"source={source}",target={AGENT_FOLDER},readonly{label}'


def _new_name() -> str:
    return f"patchjudge-{secrets.token_hex(8)}"

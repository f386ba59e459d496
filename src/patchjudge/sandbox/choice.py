"""Which kind of sandbox a task gets, and whether this machine can give it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.shell import SandboxKind
from patchjudge.records.task import Task
from patchjudge.sandbox.docker import ContainerEnvironment, image_of
from patchjudge.sandbox.engine import ENGINES, Engine
from patchjudge.sandbox.host import HostEnvironment
from patchjudge.sandbox.images import ImageStore
from patchjudge.sandbox.protocol import Environment, SandboxGroup

_LEAST_FREE_BYTES = 2**28
_IMAGES_TRIED = 20
_CHOICES = (
    "Start Docker or Podman for tasks that name an image, or install bubblewrap for --sandbox native. "
    "--sandbox none runs code that you trust on the host, and --no-tests judges without running anything. "
    "`patchjudge doctor` says more"
)


def _native(task: Task, settings: Settings, group: SandboxGroup) -> Environment:
    from patchjudge.sandbox.native.environment import NativeEnvironment

    return NativeEnvironment(task, settings, group)


_KINDS: dict[SandboxKind, Callable[[Task, Settings, SandboxGroup], Environment]] = {
    "docker": lambda task, settings, group: ContainerEnvironment(Engine("docker"), task, settings, group),
    "podman": lambda task, settings, group: ContainerEnvironment(Engine("podman"), task, settings, group),
    "native": _native,
    "none": HostEnvironment,
}


def environment_for(task: Task, settings: Settings, group: SandboxGroup | None = None) -> Environment:
    """Pulls or builds what is missing. Its sandboxes join `group`. Raises TaskError, InputError or SandboxError."""
    require_testable(task, settings)
    return _KINDS[_kind(task, settings)](task, settings, group or SandboxGroup())


def require_testable(task: Task, settings: Settings) -> None:
    """Raise if a task of a published set lacks a column, or needs a container and will get none."""
    if task.why_untestable:
        raise TaskError(task.why_untestable)
    if task.harness and not task.test_command and _kind(task, settings) not in ENGINES:
        raise SandboxError(
            f"The tests of this {task.harness.name} task run only in its image, which needs Docker or Podman. "
            "Start one and use --sandbox auto, or add --no-tests."
        )


def preflight(tasks: Iterable[Task], settings: Settings) -> None:
    """Raise now if no task could run: for want of a sandbox, of disk space, or of images and a way to pull them."""
    by_engine = _by_engine(tasks, settings)
    for folder in [Path(tempfile.gettempdir()), *(engine.storage() for engine in by_engine)]:
        if os.access(folder, os.F_OK) and (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
            raise SandboxError(f"only {free >> 20} MiB is free in {folder}; make room for the sandboxes")
    for engine, own in by_engine.items():
        store, names = ImageStore(engine, settings), [image_of(task, settings) for task in own]
        if not any(map(store.local_id, names[:_IMAGES_TRIED])):
            with ExitStack() as using:
                store.use(own[0], names[0], SandboxGroup(), using)


def announce_pulls(tasks: Iterable[Task], settings: Settings) -> None:
    """Say how much disk the tasks' missing images will take. Any fault is left for the tasks to meet."""
    with suppress(SandboxError):
        for engine, own in _by_engine((task for task in tasks if task.image), settings).items():
            ImageStore(engine, settings).announce(image_of(task, settings) for task in own)


def uses_official_image(task: Task, settings: Settings) -> bool:
    """Such an image brings its own copy of the repository."""
    return task.image_has_repository and _kind(task, settings) in ENGINES


def _by_engine(tasks: Iterable[Task], settings: Settings) -> dict[Engine, list[Task]]:
    """The tasks that run in containers."""
    found: dict[Engine, list[Task]] = {}
    for task in tasks:
        if not task.why_untestable and (kind := _kind(task, settings)) in ("docker", "podman"):
            found.setdefault(Engine(kind), []).append(task)
    return found


def _kind(task: Task, settings: Settings) -> SandboxKind:
    automatic: list[SandboxKind] = [*ENGINES, "native"] if task.image or settings.image else ["native"]
    problems = []
    for kind in automatic if settings.sandbox == "auto" else [settings.sandbox]:
        try:
            _require(kind)
        except SandboxError as error:
            problems.append(str(error))
        else:
            return kind
    raise SandboxError(f"no sandbox can run {task.instance_id}: {'; '.join(problems)}. {_CHOICES}")


@cache
def _require(kind: SandboxKind) -> None:
    """Only a success is remembered, since an engine can be started later."""
    if kind in ("docker", "podman"):
        Engine(kind).ping()
    elif kind == "native":
        from patchjudge.sandbox.native.bubblewrap import why_unavailable

        if problem := why_unavailable():
            raise SandboxError(problem)

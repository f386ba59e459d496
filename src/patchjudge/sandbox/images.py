"""Getting tasks' images within a registry's pull limit and the size of the disk.

The cache folder has a file for each image that PatchJudge pulled or built. Only those are ever removed, and a shared
lock on the file keeps an image that any process is using.
"""

import fcntl
import logging
import os
import platform
import re
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.errors import Halted, SandboxError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root
from patchjudge.sandbox.engine import Engine
from patchjudge.sandbox.protocol import SandboxGroup

_GIB = 2**30
_BYTES_PER_IMAGE = 0.4 * _GIB
"""With the layers that they share, the 500 images of SWE-bench Verified take about 200 GiB."""
_BYTES_FOR_ONE_PULL = 4 * _GIB
"""An image that shares no layer with another."""
_PULL_SECONDS = 7200
_HUB = "docker.io/"
_RATE_LIMIT = re.compile(r"toomanyrequests|too many requests|rate limit", re.IGNORECASE)
_DISK_FULL = re.compile(r"no space left on device", re.IGNORECASE)


class ImageStore:
    """One engine's images."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._records = cache_root(settings) / "images" / engine.name

    def use(self, task: Task, name: str, group: SandboxGroup, until: ExitStack) -> str:
        """The id of the task's image, which is pulled or built if need be. It is not removed before `until` closes."""
        record = self._records / digest(self._source(name))
        if record.exists():
            self._hold(record, until)
        if found := self.local_id(name):
            return found
        if group.pulls_halted:
            raise Halted(group.pulls_halted)
        self._hold(record, until)
        try:
            found = self._get(task, name)
        except Halted as halt:
            group.pulls_halted = str(halt)
            raise
        record.write_text(f"{self._source(name)} {found}")
        return found

    def local_id(self, name: str) -> str | None:
        names = dict.fromkeys((name, self._source(name)))
        return next(filter(None, map(self._engine.local_id, names)), None)

    def announce(self, names: Iterable[str]) -> None:
        """Say how much disk the missing images will take."""
        listing = self._engine("images", "--format", "{{.Repository}}:{{.Tag}}").split()
        here = set(map(_short, listing))
        missing = {name for name in names if not here & {_short(name), _short(self._source(name))}}
        if len(missing) < 2 or (free := self._free()) is None:
            return
        needed = _BYTES_FOR_ONE_PULL + len(missing) * _BYTES_PER_IMAGE
        message = f"{len(missing):,} images are to be pulled, roughly {needed / _GIB:,.0f} GiB. {self._room(free)}."
        if needed > free - self._settings.keep_free_gb * _GIB:
            message += " When space is short, images that PatchJudge pulled earlier are removed."
        logging.getLogger("patchjudge").info(message)

    def _get(self, task: Task, name: str) -> str:
        options, context = platform_options(task, self._settings), task.harness and task.harness.build_context
        self._make_room()
        if (free := self._free()) is not None and free < _BYTES_FOR_ONE_PULL:
            raise self._no_room(self._room(free))
        try:
            if context:
                build = ("build", "--quiet", "--force-rm", *options, f"--tag={name}", "-")
                self._engine(*build, stdin=context.read(), timeout=self._settings.build_timeout)
            else:
                self._engine("pull", "--quiet", *options, "--", self._source(name), timeout=_PULL_SECONDS)
        except SandboxError as error:
            if _RATE_LIMIT.search(str(error)):
                raise Halted(
                    "The registry's limit on pulls was reached, so tasks whose image is not here were left. "
                    f"Resume in some hours, or after `{self._engine.name} login`, or with a mirror: "
                    "--set registry=HOST/PATH. Python tasks also run with --sandbox native."
                ) from None
            if _DISK_FULL.search(str(error)):
                raise self._no_room("The disk filled up during a pull") from None
            if context:
                raise SandboxError(f"the Dockerfile of {task.instance_id} cannot be built: {error}") from None
            raise SandboxError(
                f"the image {name} is not here and cannot be pulled ({error}). "
                "Build or load it, or use --sandbox native"
            ) from None
        return self._engine("image", "inspect", "--format", "{{.Id}}", "--", self._source(name))

    def _make_room(self) -> None:
        """Remove pulled images that nobody is using, the longest unused first, until `keep_free_gb` is free."""
        for record in sorted(self._records.iterdir(), key=lambda path: path.stat().st_mtime):
            if (free := self._free()) is None or free >= self._settings.keep_free_gb * _GIB:
                return
            with record.open("r+") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                name, _, pulled = file.read().partition(" ")
                # Under another id, the name is now that of an image of the user's.
                if name and self._engine.local_id(name) == pulled:
                    self._engine.remove_images(name)
                if name and self._engine.local_id(name) != pulled:
                    file.truncate(0)

    def _hold(self, record: Path, until: ExitStack) -> None:
        record.parent.mkdir(parents=True, exist_ok=True)
        fcntl.flock(until.enter_context(record.open("a")), fcntl.LOCK_SH)
        record.touch()

    def _source(self, name: str) -> str:
        """Where to pull it from. Podman does not take Docker Hub for granted."""
        path = name.removeprefix(_HUB)
        host, slash, _ = path.partition("/")
        if slash and ("." in host or ":" in host or host == "localhost"):
            return name
        if registry := self._settings.registry:
            return f"{registry.rstrip('/')}/{'' if slash else 'library/'}{path}"
        return name if self._engine.name == "docker" else _HUB + path

    def _free(self) -> int | None:
        """None where the engine is on another machine."""
        folder = self._engine.storage()
        return shutil.disk_usage(folder).free if os.access(folder, os.F_OK) else None

    def _room(self, free: int) -> str:
        return f"{free / _GIB:,.1f} GiB is free in {self._engine.storage()}"

    def _no_room(self, cause: str) -> Halted:
        return Halted(
            f"{cause}, so tasks whose image is not here were left. Make room there or lower --workers, then resume."
        )


def platform_options(task: Task, settings: Settings) -> list[str]:
    """Published images are built for x86-64 alone, and an ARM machine emulates it only when it is asked to."""
    published = task.image and (task.eval_script or (task.harness and not task.harness.build_context))
    emulated = published and platform.machine() not in ("x86_64", "AMD64")
    name = settings.platform or ("linux/amd64" if emulated and "arm64" not in (task.image or "") else None)
    return [f"--platform={name}"] if name else []


def _short(name: str) -> str:
    return name.removeprefix(_HUB).removeprefix("library/").removesuffix(":latest")

"""`--sandbox native`: bubblewrap around an environment that is worked out from the repository. No engine, no root."""

import copy
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.sandbox import clones
from patchjudge.sandbox.bubblewrap import TEMPORARY, WORKDIR, BuildError, can_overlay, obstacle
from patchjudge.sandbox.cache import cache_root, remove
from patchjudge.sandbox.channel import Channel
from patchjudge.sandbox.group import SandboxGroup
from patchjudge.sandbox.limits import NativeWatch
from patchjudge.sandbox.native_host import with_programs
from patchjudge.sandbox.native_tree import prepare
from patchjudge.sandbox.owner import own_folder
from patchjudge.sandbox.protocol import Environment, Sandbox
from patchjudge.sandbox.python.ladder import Candidate, candidates
from patchjudge.sandbox.variables import import_from, passed_on
from patchjudge.util.redact import Secrets

_SCRATCH = "/var/patchjudge"


class NativeEnvironment(Environment):
    """The first of `ladder` that can be built. The rest are its alternatives."""

    def __init__(
        self, task: Task, settings: Settings, group: SandboxGroup, ladder: Sequence[Candidate] | None = None
    ) -> None:
        if problem := obstacle():
            raise SandboxError(problem)
        self._task, self._settings, self._group = task, settings, group
        base = clones.base_repository(task, settings)
        self._rest = list(ladder or candidates(task, settings, clones.committed(base)))
        failures: list[str] = []
        secrets = Secrets.of(settings)
        while self._rest:
            candidate = self._rest.pop(0)
            try:
                self._prepared = prepare(task, settings, base, candidate)
                break
            except (BuildError, TaskError) as error:
                failures.append(secrets.hide(str(error)))
            except SandboxError as error:
                # Other dates need the same index that could not be reached.
                failures.append(secrets.hide(str(error)))
                self._rest = [other for other in self._rest if other.day is None]
                if not self._rest:
                    raise SandboxError(failures[-1]) from None
        else:
            raise TaskError(
                f"{task.instance_id} is not reproducible here, since no environment could be built: {failures[0]}\n"
                "An [environments] table in patchjudge.toml can set the Python version, packages and commands"
            )
        self.info = self._prepared.info
        if failures and candidate.day is None:
            message = f"{task.instance_id}: using this machine's own tools, since the build failed: {failures[0]}"
            logging.getLogger("patchjudge").warning(inert(message))

    def alternatives(self) -> Iterator[Environment]:
        seen, latest = {self.info.digest}, self
        while latest._rest:
            try:
                latest = NativeEnvironment(self._task, self._settings, self._group, latest._rest)
            except TaskError:
                return
            if latest.info.digest not in seen:
                seen.add(latest.info.digest)
                yield latest

    def for_agent(self, command: str | None) -> Environment:
        if not command:
            return self
        own = copy.copy(self)
        own._prepared = replace(self._prepared, walls=with_programs(self._prepared.walls, command, for_agent=True))
        return own

    def open(self, *, network: bool = False) -> Sandbox:
        settings, private = self._settings, self._prepared.private
        walls = replace(
            self._prepared.walls, network=network, temporary=(*TEMPORARY, _SCRATCH), tmp_mb=settings.memory_mb
        )
        copies = None
        if settings.overlay and can_overlay(cache_root(settings) / "commits"):
            walls = replace(walls, overlaid=private)
        else:
            copies = Path(tempfile.mkdtemp(dir=own_folder()))
            copied = {
                inside: shutil.copytree(tree, copies / tree.name, symlinks=True) for inside, tree in private.items()
            }
            walls = replace(walls, writable=copied)
        # An overlay keeps its changes in the file system of the sandbox's root.
        in_memory = ("/", "/dev", *walls.temporary)
        originals = {copied: private[inside] for inside, copied in walls.writable.items() if copies}
        limits = f"limit_natively {settings.memory_mb} {settings.max_processes}"
        imports = "" if self._prepared.installed else import_from(self._task.folder)
        with tempfile.TemporaryFile() as info:
            watch = NativeWatch(in_memory, originals, settings)
            channel = (
                _openers(os.getpid())
                .submit(
                    Channel,
                    walls.argv("bash", info=info.fileno()),
                    settings,
                    self._group,
                    workdir=WORKDIR,
                    scratch=_SCRATCH,
                    writable=[*private, *TEMPORARY],
                    setup=f"{limits}\n{imports}",
                    env=walls.environment() | passed_on(settings),
                    ended=lambda _: remove(copies) if copies else None,
                    files=[info.fileno()],
                    watch=watch,
                )
                .result()
            )
            info.seek(0)
            try:
                watch.begin(json.load(info)["child-pid"])
            except SandboxError:
                channel.close()
                raise
        return channel


@cache
def _openers(pid: int) -> ThreadPoolExecutor:
    """The kernel kills a sandbox when the thread that started it ends. These threads last as long as the process."""
    return ThreadPoolExecutor(thread_name_prefix=f"sandbox-owner-{pid}")

"""Holding a whole sandbox to `memory_mb` and `max_processes`, where the kernel does not.

An ordinary user can make no control group, and most container engines cannot cap a disk. So the host measures each
sandbox a few times a second, from outside, where its commands cannot stop the measuring.
"""

import contextlib
import math
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from patchjudge.records.errors import SandboxError
from patchjudge.records.settings import SandboxSettings
from patchjudge.sandbox.engine import Engine

_FASTEST_GROWTH = 4 * 2**30
"""Bytes a second. A sandbox is measured again before it could fill its room at this rate."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25
_SECONDS_PER_COUNT, _SECONDS_PER_BLIND_COUNT = 60.0, 3.0
_BYTES_PER_FILE = 1024
"""What the kernel keeps in memory for a file, even an empty one."""
_SHARE = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)
_SIZES_OF_DELETED_FILES = "find /proc/[0-9]*/fd -lname '/* (deleted)' -exec stat -L -c '%d:%i %b' {} + 2>/dev/null; :"


class Watch(Protocol):
    """Measures one sandbox that has a process namespace of its own."""

    pause: float
    """Seconds until it should be asked again."""

    def exceeded(self) -> str | None:
        """Which limit the sandbox is over, as the end of a sentence that starts with "the sandbox"."""


def over_memory(settings: SandboxSettings, what: str) -> str:
    return f"went over its limit of {settings.memory_mb} MiB (`memory_mb`) with {what}"


def over_processes(settings: SandboxSettings) -> str:
    return f"went over its limit of {settings.max_processes} processes and threads (`max_processes`)"


class Disk:
    """The bytes that a sandbox has written to a disk.

    Counting them is slow, so they are counted only when the disk has lost enough free space for the answer to matter.
    """

    def __init__(self, place: Path | None, count: Callable[[], int]) -> None:
        self._place, self._count = place, count
        self._free = self._free_now()
        self._counted, self._counted_at, self._lost = 0, time.monotonic(), 0

    def written(self, room: int) -> int:
        """The latest count, which is a fresh one if it could have reached `room`."""
        before, self._free = self._free, self._free_now()
        blind = before is None or self._free is None
        self._lost += max((before or 0) - (self._free or 0), 0)
        # What others free on the same disk can hide a loss, so a count is due now and then in any case.
        due = time.monotonic() - self._counted_at > (_SECONDS_PER_BLIND_COUNT if blind else _SECONDS_PER_COUNT)
        if due or self._counted + self._lost >= room:
            self._counted, self._lost = self._count(), 0
            self._counted_at = time.monotonic()
        return self._counted

    def _free_now(self) -> int | None:
        """None if the disk is on another machine, or in a virtual one."""
        try:
            disk = os.statvfs(self._place or "")
        except OSError:
            return None
        return disk.f_bfree * disk.f_frsize


class ContainerWatch(Watch):
    """The files that a container writes. Its engine bounds its memory and its processes."""

    def __init__(self, engine: Engine, name: str, settings: SandboxSettings) -> None:
        self._engine, self._name, self._settings = engine, name, settings
        self._limit = settings.memory_mb << 20
        self._disk = Disk(_storage(engine), self._count)
        self.pause = _pause(self._limit)

    def exceeded(self) -> str | None:
        over = self._disk.written(self._limit) >= self._limit
        return over_memory(self._settings, "the files that it wrote") if over else None

    def _count(self) -> int:
        """With files that are open but deleted, as those are in which pytest keeps what a test prints."""
        size = 0
        # A container that has gone, or that has no process to spare, is noticed by its channel.
        with contextlib.suppress(SandboxError, ValueError):
            size = int(self._engine("container", "inspect", "--size", "--format", "{{.SizeRw}}", self._name))
            if size < self._limit:
                lines = self._engine("exec", self._name, "bash", "-c", _SIZES_OF_DELETED_FILES, timeout=10).splitlines()
                size += 512 * sum(map(int, dict(map(str.split, lines)).values()))
        return size


class _Process(NamedTuple):
    folder: str
    threads: int
    resident: int


class NativeWatch(Watch):
    """The memory of a native sandbox's processes and files together, and the number of its processes.

    `in_memory` are its file systems that memory holds. `copies` maps each private copy on disk to its original.
    """

    def __init__(self, in_memory: Sequence[str], copies: Mapping[Path, Path], settings: SandboxSettings) -> None:
        self._in_memory, self._copies, self._settings = in_memory, copies, settings
        self._root = ""
        self._limit = settings.memory_mb << 20
        self._disk = Disk(next(iter(copies)), self._count_copies) if copies else None
        self.pause = _pause(self._limit)

    def begin(self, first: int) -> None:
        """`first` is the host's id of the sandbox's first process."""
        root = f"/proc/{first}/root"
        if not os.access(f"{root}/proc", os.R_OK):
            raise SandboxError(
                f"The sandbox cannot be held to its limits, since {root} cannot be read. "
                "Use a bubblewrap that is not set-user-id, or another --sandbox."
            )
        self._root = root

    def exceeded(self) -> str | None:
        try:
            return self._exceeded() if self._root else None
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None  # The sandbox has ended.

    def _exceeded(self) -> str | None:
        processes = list(self._processes())
        if sum(process.threads for process in processes) > self._settings.max_processes:
            return over_processes(self._settings)
        files = sum(_used(f"{self._root}{folder}") for folder in self._in_memory)
        memory, slowness = sum(process.resident for process in processes), 0.0
        if self._disk:
            files += self._disk.written(max(self._limit - files - memory, self._limit // 16))
        if files + memory > self._limit:
            # That sum counts shared pages many times. The exact one takes about 10 ms for each GiB.
            started = time.thread_time()
            own, shared = map(sum, zip((0, 0), *map(_shares, processes), strict=True))
            # Shared pages may be those of the files, which have been counted.
            memory, slowness = own + max(shared - files, 0), time.thread_time() - started
        self.pause = max(_pause(self._limit - files - memory), min(20 * slowness, 2.0))
        if files + memory <= self._limit:
            return None
        used = f"{math.ceil(memory / 2**20)} MiB in its processes and {files >> 20} MiB in the files that it wrote"
        return over_memory(self._settings, used)

    def _processes(self) -> Iterator[_Process]:
        for number in filter(str.isdigit, os.listdir(f"{self._root}/proc")):  # noqa: PTH208 - it runs often
            folder = f"{self._root}/proc/{number}"
            if fields := _read(f"{folder}/stat").rpartition(b") ")[2].split():
                yield _Process(folder, threads=int(fields[17]), resident=int(fields[21]) * mmap.PAGESIZE)

    def _count_copies(self) -> int:
        device = next(iter(self._copies)).stat().st_dev
        deleted = {}
        for process in self._processes():
            with contextlib.suppress(OSError):
                for file in map(Path.stat, Path(process.folder, "fd").iterdir()):
                    if file.st_dev == device and not file.st_nlink:
                        deleted[file.st_ino] = 512 * file.st_blocks
        return max(sum(map(_size, self._copies)) - self._size_at_first, 0) + sum(deleted.values())

    @cached_property
    def _size_at_first(self) -> int:
        return sum(map(_size, self._copies.values()))


@cache
def _storage(engine: Engine) -> Path:
    return engine.storage()


def _pause(room: int) -> float:
    return min(max(room / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _read(path: str) -> bytes:
    """Nothing, if the process has ended or keeps this file to itself."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - it runs often
            return file.read(4096)
    except OSError:
        return b""


def _shares(process: _Process) -> tuple[int, int]:
    """Its share of private memory and of shared memory. The pages of programs are the host's, which can drop them."""
    sizes = {name: int(size) << 10 for name, size in _SHARE.findall(_read(f"{process.folder}/smaps_rollup"))}
    if not sizes:
        return (process.resident if _read(f"{process.folder}/cmdline") else 0), 0
    return sizes.get(b"Pss_Anon", sizes[b"Pss"]) + sizes.get(b"SwapPss", 0), sizes.get(b"Pss_Shmem", 0)


def _used(folder: str) -> int:
    system = os.statvfs(folder)
    return (system.f_blocks - system.f_bfree) * system.f_frsize + (system.f_files - system.f_ffree) * _BYTES_PER_FILE


def _size(tree: Path) -> int:
    blocks = {}
    for parent, folders, files in os.walk(tree):
        for name in (*folders, *files):
            with contextlib.suppress(OSError):
                entry = os.lstat(f"{parent}/{name}")
                blocks[entry.st_ino] = max(512 * entry.st_blocks, _BYTES_PER_FILE)
    return sum(blocks.values())

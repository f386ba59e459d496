"""Measuring a native sandbox's memory, files and processes from the host, through /proc."""

import contextlib
import math
import mmap
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from patchjudge.records.errors import SandboxError
from patchjudge.records.settings import SandboxSettings
from patchjudge.sandbox.cache import disk_size
from patchjudge.sandbox.limits import DiskUsage, LimitMonitor, over_memory, over_processes, pause_for

_BYTES_PER_FILE = 1024
"""What the kernel keeps in memory for a file, even an empty one."""
_SHARE = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)


class _Process(NamedTuple):
    folder: str
    threads: int
    resident: int


class NativeMonitor(LimitMonitor):
    """Measures the memory of a sandbox's processes and files together, and the number of its processes.

    `in_memory` are its file systems that memory holds. `copies` maps each private copy on disk to its original.
    """

    def __init__(self, in_memory: Sequence[str], copies: Mapping[Path, Path], settings: SandboxSettings) -> None:
        self._in_memory, self._copies, self._settings = in_memory, copies, settings
        self._root = ""
        self._limit = settings.memory_mb << 20
        self._disk = DiskUsage(next(iter(copies)), self._count_copies) if copies else None
        self.pause = pause_for(self._limit)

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
            own, shared = map(sum, zip((0, 0), *map(_memory_shares, processes), strict=True))
            # Shared pages may be those of the files, which have been counted.
            memory, slowness = own + max(shared - files, 0), time.thread_time() - started
        self.pause = max(pause_for(self._limit - files - memory), min(20 * slowness, 2.0))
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


def _read(path: str) -> bytes:
    """Nothing, if the process has ended or keeps this file to itself."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - it runs often
            return file.read(4096)
    except OSError:
        return b""


def _memory_shares(process: _Process) -> tuple[int, int]:
    """Its share of private memory and of shared memory. The pages of programs are the host's, which can drop them."""
    sizes = {name: int(size) << 10 for name, size in _SHARE.findall(_read(f"{process.folder}/smaps_rollup"))}
    if not sizes:
        return (process.resident if _read(f"{process.folder}/cmdline") else 0), 0
    return sizes.get(b"Pss_Anon", sizes[b"Pss"]) + sizes.get(b"SwapPss", 0), sizes.get(b"Pss_Shmem", 0)


def _used(folder: str) -> int:
    system = os.statvfs(folder)
    return (system.f_blocks - system.f_bfree) * system.f_frsize + (system.f_files - system.f_ffree) * _BYTES_PER_FILE


def _size(tree: Path) -> int:
    return disk_size(tree, _BYTES_PER_FILE)

"""Holding a whole sandbox to `memory_mb` and `max_processes`, where the kernel does not.

An ordinary user can make no control group, and most container engines cannot cap a disk. So the host measures each
sandbox a few times a second, from outside, where its commands cannot stop the measuring.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from patchjudge.records.settings import SandboxSettings

_FASTEST_GROWTH = 4 * 2**30
"""Bytes a second. A sandbox is measured again before it could fill its room at this rate."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25
_SECONDS_PER_COUNT, _SECONDS_PER_BLIND_COUNT = 60.0, 3.0


class LimitMonitor(Protocol):
    """Measures one sandbox that has a process namespace of its own."""

    pause: float
    """Seconds until it should be asked again."""

    def exceeded(self) -> str | None:
        """Which limit the sandbox is over, as the end of a sentence that starts with "the sandbox"."""


def over_memory(settings: SandboxSettings, what: str) -> str:
    return f"went over its limit of {settings.memory_mb} MiB (`memory_mb`) with {what}"


def over_processes(settings: SandboxSettings) -> str:
    return f"went over its limit of {settings.max_processes} processes and threads (`max_processes`)"


class DiskUsage:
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


def pause_for(room: int) -> float:
    """Seconds until a sandbox with `room` bytes left must be measured again."""
    return min(max(room / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)

"""Running a command for its wall time and peak memory."""

import ctypes
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

PATCHJUDGE = [sys.executable, "-m", "patchjudge"]
PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process."""
    processor_seconds: float


def cost(command, *, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"exit status {process.returncode}: {' '.join(process.args[:8])}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def adopt_orphans():
    """A sandbox outlives bubblewrap by a moment, and its time counts only if this process adopts it."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def children(process="self"):
    """The ids of a process's own children."""
    found = []
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def processor_seconds(process="self"):
    """What a process and all that it started have used so far, whether or not they have ended."""
    try:
        ticks = sum(map(int, Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK") + sum(map(processor_seconds, children(process)))
    except OSError:
        return 0.0


@contextmanager
def timed(row, name):
    """Set `row[name]` to the wall and processor seconds of the processes that the block starts."""

    def clocks():
        with suppress(ChildProcessError):
            while os.wait():
                pass
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), used.ru_utime + used.ru_stime

    adopt_orphans()
    before = clocks()
    yield
    row[name] = [round(end - start, 2) for start, end in zip(before, clocks(), strict=True)]

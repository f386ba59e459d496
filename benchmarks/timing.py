"""Running a command for its wall time and peak memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

PATCHJUDGE = [sys.executable, "-m", "patchjudge"]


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

"""Removing the commits after the base commit, so that an agent cannot look up the fix."""

import shlex
from pathlib import Path

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.shell import Shell

TIMEOUT = 1800
_BAD_TASK = 64


def remove_future(shell: Shell, base_commit: str = "") -> None:
    """Leave only HEAD, its ancestors and their tags, in the repository and its submodules, and verify that."""
    arguments = shlex.join([base_commit, f"{shell.scratch}/history"])
    done = shell.run(f"set -- {arguments}\n{Path(__file__).with_suffix('.bash').read_text()}", timeout=TIMEOUT)
    if done.exit_code == _BAD_TASK:
        raise TaskError(done.tail())
    if not done.ok:
        raise SandboxError(f"cannot remove later Git history: {done.tail()}")

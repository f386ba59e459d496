"""Running Git on the host. Git inside a sandbox is run through that sandbox's shell."""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
"""The variables that make Git ignore the user's and the system's settings."""

OBJECT_VARIABLES = ("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")
"""In a hook that receives a push, these name the folder that holds the pushed objects."""

_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE")
"""Git sets these for its hooks. Inherited, they turn a command on the hook's repository, wherever it is run."""


def run_git(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str],
    stdin: bytes = b"",
    config: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run Git in `folder` and capture its output. The caller decides what a failure means.

    `env` is the whole environment, usually from `user_environment` or `clean_environment`.
    `config` holds Git settings for this one command.
    """
    variables, options = dict(env), []
    # By way of variables, since `-c` cannot take a key that holds `=`, as a filter's name may.
    for number, (key, value) in enumerate((config or {}).items()):
        variables[f"PATCHJUDGE_GIT_{number}"] = value
        options.append(f"--config-env={key}=PATCHJUDGE_GIT_{number}")
    command = ["git", "-C", str(folder), *options, *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, env=variables, timeout=timeout)


def user_environment(*, without: Collection[str] = ()) -> dict[str, str]:
    """This process's variables, so that the user's settings and credentials apply. Git never prompts for any."""
    left_out = {*_HOOK_VARIABLES, *without}
    inherited = {name: value for name, value in os.environ.items() if name not in left_out}
    return inherited | {"GIT_TERMINAL_PROMPT": "0"}


def clean_environment() -> dict[str, str]:
    """Variables with which Git behaves the same for every user, whatever their settings."""
    return {"PATH": os.environ.get("PATH", os.defpath), **NO_USER_CONFIG}

"""Installing an agent's package into the cache, once.

No code of a package runs on this machine: npm skips install scripts, and uv takes only wheels. Both use the user's own
registry settings, of which nothing stays in the folder, since an agent can read all of it.
"""

import logging
import os
import platform
import subprocess
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from patchjudge.agents.named.definition import Package
from patchjudge.agents.named.runtimes import PYTHON_PACKAGES, Runtime, copy_runtime, find_runtime
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.records.settings import EnvironmentSettings
from patchjudge.sandbox.cache import cache_root, cached
from patchjudge.util.redact import redact

_LAYOUT_VERSION = 1
"""Raised whenever the same package would now be installed differently."""


class Installation(NamedTuple):
    """A package with its runtime, in a folder that is never written to again."""

    folder: Path
    version: str
    """Such as `@google/gemini-cli 0.72.0 on node 20.20.2`."""


def install(package: Package, settings: EnvironmentSettings) -> Installation:
    """Other threads and processes that want the same package wait, and share the result."""
    runtime = find_runtime(package.runtime) if package.runtime else None

    def build(folder: Path) -> None:
        logging.getLogger("patchjudge").info("Installing %s into the cache. Later runs reuse it.", package)
        if runtime:
            copy_runtime(runtime, folder)
        if package.registry == "npm":
            _install_with_npm(package, folder, settings.build_timeout)
        else:
            assert runtime
            _install_with_uv(package, runtime, folder, settings.build_timeout)

    version = f"{package} on {runtime}" if runtime else str(package)
    key = digest(_LAYOUT_VERSION, package, version, platform.machine())
    return Installation(cached(cache_root(settings) / "agents" / key, build), version)


def _install_with_npm(package: Package, folder: Path, timeout: float) -> None:
    options = ["--ignore-scripts", "--no-save", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"]
    # Compiled programs come as optional dependencies, one for each platform.
    options += ["--global=false", "--include=optional", "--os=linux", "--libc=glibc"]
    options += ["--engine-strict"] if package.runtime else []
    options += [f"--before={package.as_of}"] if package.as_of else []
    command = ["npm", "install", f"--prefix={folder}", *options, f"{package.name}@{package.version}", *package.extras]
    _run(package, command, folder, timeout, {})
    # It lists the addresses of the downloads, which may hold a password.
    (folder / "node_modules/.package-lock.json").unlink(missing_ok=True)


def _install_with_uv(package: Package, python: Runtime, folder: Path, timeout: float) -> None:
    # The folder is read-only in a sandbox, so bytecode that is not written now is compiled again at every start.
    options = ["--quiet", "--only-binary=:all:", "--compile-bytecode", "--link-mode=copy"]
    options += [f"--python={python.executable}", f"--target={folder / PYTHON_PACKAGES}"]
    options += [f"--exclude-newer={package.as_of}"] if package.as_of else []
    pip_index = {"UV_INDEX_URL": index} if (index := os.environ.get("PIP_INDEX_URL")) else {}
    command = [find_uv_bin(), "pip", "install", *options, f"{package.name}=={package.version}", *package.extras]
    _run(package, command, folder, timeout, pip_index)


def _run(package: Package, command: list[str], folder: Path, timeout: float, defaults: dict[str, str]) -> None:
    env = {**defaults, **os.environ, "NO_COLOR": "1"}
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except FileNotFoundError:
        raise InputError(f"Installing {package} takes {command[0]}, which is not on the PATH. Install it.") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"Installing {package} took more than {timeout:g} s. Raise `build_timeout`.") from None
    if done.returncode:
        cause = redact(done.stderr.decode(errors="replace")).strip()[-1500:]
        advice = "Check the network and the version."
        if package.as_of:
            advice += " If your registry has no upload times, copy the agent's file and leave out `as_of`."
        raise InputError(f"Cannot install {package} from {package.registry}. {advice} The installer said: {cause}")

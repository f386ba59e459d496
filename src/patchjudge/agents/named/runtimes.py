"""Copies of this machine's Node.js and Python that run in any Linux sandbox.

An image may have no such interpreter, an old one, or another C library. So the copy brings its shared libraries and
their loader, and a launcher starts it through that loader. The launcher sets no variable, so the commands that an agent
runs still get the task's own tools.
"""

import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from patchjudge.records.errors import InputError

PYTHON_PACKAGES = "packages"
"""The folder, beside the launcher, in which the copy of Python finds packages."""

_LIBRARY = re.compile(r"^\s*(\S+) => (/.+) \(0x", re.MULTILINE)
_LOADER = re.compile(r"^\s*(/\S+/ld[\w.-]+) (?:=> .+ )?\(0x", re.MULTILINE)
_TAKEN_FOR_GRANTED = (
    *("libdl.so.2", "libgcc_s.so.1", "libm.so.6", "libnss_dns.so.2", "libnss_files.so.2", "libpthread.so.0"),
    *("libresolv.so.2", "librt.so.1", "libstdc++.so.6", "libutil.so.1", "libz.so.1"),
)
"""System libraries that compiled modules in packages load, and that must match the copied C library."""
_NOT_STANDARD = shutil.ignore_patterns("*-packages", "test", "config-3*", "idlelib", "sitecustomize.*", "*.opt-?.pyc")


class Runtime(NamedTuple):
    """An interpreter of this machine's."""

    name: Literal["node", "python"]
    version: str
    executable: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def find_runtime(name: Literal["node", "python"]) -> Runtime:
    """The Node.js on the PATH, or the Python that runs PatchJudge."""
    if sys.platform != "linux":
        raise InputError(f"This agent takes this machine's {name} into its sandbox, so it needs a Linux machine.")
    if name == "python":
        version = platform.python_version()
        installed = Path(sys.base_prefix, "bin", f"python{sysconfig.get_python_version()}")
        return Runtime(name, version, (installed if installed.exists() else Path(sys.executable)).resolve())
    # What the PATH holds may be a version manager's stand-in, so Node.js is asked where it is.
    question = ["node", "--print", "process.versions.node + ' ' + process.execPath"]
    try:
        answer = subprocess.run(question, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"This agent needs Node.js, which did not start ({error}). Install it, with npm.") from None
    version, _, executable = answer.strip().partition(" ")
    return Runtime(name, version, Path(executable))


def copy_runtime(runtime: Runtime, folder: Path) -> None:
    """Afterwards `folder/node` or `folder/python` starts the copy, wherever the folder is mounted."""
    home = folder / "runtime"
    (home / "bin").mkdir(parents=True)
    (home / "lib").mkdir()
    shutil.copy2(runtime.executable, home / "bin" / runtime.name)
    modules = _copy_standard_library(home) if runtime.name == "python" else []
    has_loader = _copy_shared_libraries([runtime.executable, *modules], home / "lib")
    loader = '"$home/lib/ld.so" --library-path "$home/lib" ' if has_loader else ""
    program = '"$home/bin/python" -s' if runtime.name == "python" else '"$home/bin/node"'
    launcher = folder / runtime.name
    launcher.write_text(f'#!/bin/sh\nhome="${{0%/*}}/runtime"\nexec {loader}{program} "$@"\n')
    launcher.chmod(0o755)


def _copy_standard_library(home: Path) -> list[Path]:
    """Return the originals of its compiled modules."""
    original = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(original, home / "lib" / original.name, ignore=_NOT_STANDARD, ignore_dangling_symlinks=True)
    # With this file, Python imports from nowhere else: not from the repository, nor from the task's PYTHONPATH.
    paths = [f"../lib/{original.name}", f"../lib/{original.name}/lib-dynload", f"../../{PYTHON_PACKAGES}"]
    (home / "bin/python._pth").write_text("".join(f"{path}\n" for path in paths) + "import site\n")
    return sorted(original.glob("lib-dynload/*.so"))


def _copy_shared_libraries(binaries: Sequence[Path], folder: Path) -> bool:
    """Copy what they load, with the loader as `ld.so`. False if they are static, and so have none."""
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    if not (loader := _LOADER.search(listing)):
        return False
    libraries = {Path(name).name: Path(path) for name, path in _LIBRARY.findall(listing)}
    system = libraries.get("libc.so.6", Path(loader[1])).parent
    usual = {name: system / name for name in _TAKEN_FOR_GRANTED if (system / name).exists()}
    for name, path in (usual | libraries | {"ld.so": Path(loader[1])}).items():
        shutil.copy2(path, folder / name)
    return True

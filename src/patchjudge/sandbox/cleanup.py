"""Removing the containers, images and temporary files of a PatchJudge process, when it exits or after it has died."""

import atexit
import fcntl
import os
import tempfile
import threading
from pathlib import Path

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox.cache import remove
from patchjudge.sandbox.engine import ENGINES, Engine

_PREFIX = "patchjudge-owner-"
_lock = threading.Lock()
_folders: dict[int, Path] = {}


def process_folder() -> Path:
    """A temporary folder that goes when this process does, or else at the next sweep.

    The kernel holds its lock for as long as the process lives, so a process id that is used again misleads nobody.
    """
    with _lock:
        if os.getpid() not in _folders:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
            fcntl.flock(os.open(folder / "new-lock", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
            (folder / "new-lock").rename(folder / "lock")
            _folders[os.getpid()] = folder
            atexit.register(_clear_at_exit)
        return _folders[os.getpid()]


def process_label(engine: Engine) -> str:
    """The label for whatever this process makes in `engine`."""
    (process_folder() / engine.name).touch()
    return _label(process_folder())


def sweep() -> None:
    """Remove the containers, images and files of this user's dead processes."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        try:
            if folder.is_symlink() or folder.stat().st_uid != os.getuid():
                continue
            with (folder / "lock").open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _clear(folder)
        except (BlockingIOError, FileNotFoundError):
            continue


def _label(folder: Path) -> str:
    return f"patchjudge.owner={os.uname().nodename}:{folder.name.removeprefix(_PREFIX)}"


def _clear_at_exit() -> None:
    if folder := _folders.pop(os.getpid(), None):
        _clear(folder)


def _clear(folder: Path) -> None:
    try:
        for name in ENGINES:
            if (folder / name).exists():
                Engine(name).remove_all(_label(folder))
    except SandboxError:
        # The folder stays, so that a later sweep tries again.
        return
    remove(folder)

"""The cache folder, which threads and processes share, and in which `kill -9` cannot leave an entry half made."""

import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from patchjudge.records.settings import EnvironmentSettings


def cache_root(settings: EnvironmentSettings) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "patchjudge")
    return (settings.cache or default).expanduser().resolve()


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Hold an exclusive lock on `entry`. The kernel releases it if the holder dies."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_name(f"{entry.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """`entry`, which `build` first fills under another name if it is absent. An entry that exists is complete."""
    if entry.exists():
        return entry
    with locked(entry):
        if not entry.exists():
            for abandoned in entry.parent.glob(f"{entry.name}.*.partial"):
                remove(abandoned)
            # A killed builder's children may still be writing to its folder, so the name is never used twice.
            partial = entry.with_name(f"{entry.name}.{os.urandom(4).hex()}.partial")
            partial.mkdir()
            try:
                build(partial)
                partial.rename(entry)
            finally:
                remove(partial)
    return entry


def remove(folder: Path) -> None:
    """Delete a tree, even where sandboxed code took away its owner's permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)

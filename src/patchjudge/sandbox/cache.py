"""The cache folder, which threads and processes share, and in which `kill -9` cannot leave an entry half made."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchjudge.records.settings import EnvironmentSettings

_KEPT_SECONDS = {"trees": 0, "commits": 600, "probes": 60}
"""What grows with the number of tasks, and for how long after its last use an entry may still be read.

A tree is read for as long as its environment is open, and is `in_use` meanwhile.
"""


def cache_root(settings: EnvironmentSettings) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "patchjudge")
    return (settings.cache or default).expanduser().resolve()


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Hold an exclusive lock on `entry`. The kernel releases it if the holder dies."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _beside(entry, "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """`entry`, which `build` first fills under another name if it is absent. An entry that exists is complete."""
    if entry.exists():
        with suppress(OSError):
            os.utime(entry)  # For `trim`.
        return entry
    with locked(entry):
        if not entry.exists():
            for abandoned in entry.parent.glob(f"{entry.name}.*.partial"):
                remove(abandoned)
            partial = _partial(entry)
            partial.mkdir()
            try:
                build(partial)
                partial.rename(entry)
            finally:
                remove(partial)
    return entry


@contextmanager
def in_use(entry: Path) -> Iterator[None]:
    """Keep every process's `trim` from removing `entry`, which need not exist yet."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _beside(entry, "use").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def trim(root: Path, limit: int) -> None:
    """Remove the trees, commits and probe sets that were used longest ago, until those left take `limit` bytes."""
    with locked(root / "trim"):
        for abandoned in root.glob("trimmed.*.partial"):
            remove(abandoned)
        entries = []
        for entry in (entry for kind in _KEPT_SECONDS for entry in root.glob(f"{kind}/{'?' * 32}")):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime, _noted_size(entry), entry))
        excess = sum(size for _, size, _ in entries) - limit
        for used, size, entry in sorted(entries):
            if excess > 0 and time.time() - used >= _KEPT_SECONDS[entry.parent.name] and _drop(entry, root):
                excess -= size


def _drop(entry: Path, root: Path) -> bool:
    """False if it is in use. It is renamed first, since an entry that exists must be complete."""
    try:
        with _beside(entry, "use").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _beside(entry, "size").unlink(missing_ok=True)
            trimmed = entry.rename(_partial(root / "trimmed"))
    except (BlockingIOError, FileNotFoundError):
        return False
    remove(trimmed)
    return True


def _noted_size(entry: Path) -> int:
    """An entry never changes, so it is measured once."""
    note = _beside(entry, "size")
    with suppress(FileNotFoundError, ValueError):
        return int(note.read_text())
    size = disk_size(entry)
    note.write_text(str(size))
    return size


def disk_size(tree: Path, least_per_file: int = 0) -> int:
    """The bytes that a tree takes on the disk. A file with several names counts once."""
    blocks = {}
    for parent, folders, files in os.walk(tree):
        for name in (*folders, *files):
            with suppress(OSError):
                entry = os.lstat(f"{parent}/{name}")
                blocks[entry.st_ino] = max(512 * entry.st_blocks, least_per_file)
    return sum(blocks.values())


def _beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(f"{entry.name}.{suffix}")


def _partial(entry: Path) -> Path:
    """A killed builder's children may still be writing to its folder, so a name is never used twice."""
    return _beside(entry, f"{os.urandom(4).hex()}.partial")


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

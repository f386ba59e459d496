"""Writes that a kill or a full disk cannot leave half done."""

import errno
import os
import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from patchjudge.records.errors import StoreError

T = TypeVar("T")
RESERVE_BYTES = 4 << 20
_SYNC_THREADS = 32


class Disk:
    """Turns failed writes to one folder into clear errors.

    It can reserve space in advance, so that replies already paid for are still saved when the disk fills up.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reserve = folder / "reserve"
        self._on_full: Callable[[], None] | None = None

    def reserve(self, on_full: Callable[[], None]) -> None:
        self.write(lambda: self._reserve.write_bytes(os.urandom(RESERVE_BYTES)))
        self._on_full = on_full

    def release(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def write(self, action: Callable[[], T]) -> T:
        """Do `action`, which must be safe to repeat."""
        try:
            try:
                return action()
            except OSError as error:
                if not self._on_full or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                self._on_full()
                self.release()
                return action()
        except OSError as error:
            raise StoreError(f"Cannot write to {self._folder}: {error.strerror}. Mend that, then resume.") from error


def replace(path: Path, chunks: Iterable[bytes], *, sync: bool = True) -> None:
    """Write a file atomically: readers see the old file or the whole new one."""
    draft = path.with_name(f".draft-{threading.get_ident()}")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def append_line(path: Path, line: bytes, *, sync: bool = True) -> int:
    """Add `line` and return its offset. A line without its newline was cut off, so it never counted and is dropped."""
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        offset = _last_line_end(file.fileno(), size)
        if offset != size:
            file.truncate(offset)
        rest = memoryview(line + b"\n")
        while rest:
            rest = rest[file.write(rest) :]
        if sync:
            os.fsync(file.fileno())
    return offset


def complete_size(path: Path) -> int:
    """The file's size without a last line that was cut off."""
    with path.open("rb", buffering=0) as file:
        return _last_line_end(file.fileno(), file.seek(0, os.SEEK_END))


def sync_files(paths: Collection[Path]) -> None:
    """Wait until the files and their names are on the disk. The disk serves many such waits with one write."""
    with ThreadPoolExecutor(_SYNC_THREADS) as pool:
        list(pool.map(_sync, {*paths, *(folder for path in paths for folder in path.parents[:2])}))


def _sync(path: Path) -> None:
    # A folder may be one that cannot be listed, or on a file system that does not sync folders.
    with suppress(OSError) if path.is_dir() else nullcontext():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _last_line_end(descriptor: int, offset: int) -> int:
    while offset and os.pread(descriptor, 1, offset - 1) != b"\n":
        start = max(0, offset - 65536)
        offset = start + os.pread(descriptor, offset - start, start).rfind(b"\n") + 1
    return offset

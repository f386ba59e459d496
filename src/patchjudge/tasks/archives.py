"""A folder of a task's files as a tar archive, which a task can hold as one blob."""

import io
import os
import stat
import tarfile
from pathlib import Path

from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError

MAX_FOLDER_BYTES = 512 * 2**20


def archive_of(folder: Path) -> Blob:
    """The same files give the same bytes. They are read again when needed, so many tasks take little memory."""
    return Blob(Blob.of(_pack(folder)).sha256, lambda _: _pack(folder))


def _pack(folder: Path) -> bytes:
    """Links are kept as links, so that a task cannot take along other files of this machine."""
    if folder.is_symlink():
        raise InputError(f"{folder} is a link. Put the folder itself there.")
    packed, size = io.BytesIO(), 0
    try:
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for path in sorted(Path(top, name) for top, inner, files in os.walk(folder) for name in inner + files):
                entry, status = tarfile.TarInfo(path.relative_to(folder).as_posix()), path.lstat()
                entry.mode = 0o755 if status.st_mode & 0o100 or path.suffix == ".sh" else 0o644
                if stat.S_ISREG(status.st_mode):
                    entry.size, size = status.st_size, size + status.st_size
                    if size > MAX_FOLDER_BYTES:
                        raise InputError(f"{folder} holds more than the limit of {MAX_FOLDER_BYTES >> 20} MiB.")
                    with path.open("rb") as file:
                        tar.addfile(entry, file)
                elif stat.S_ISLNK(status.st_mode):
                    entry.type, entry.linkname = tarfile.SYMTYPE, str(path.readlink())
                    tar.addfile(entry)
                elif stat.S_ISDIR(status.st_mode):
                    entry.type = tarfile.DIRTYPE
                    tar.addfile(entry)
    except OSError as error:
        raise InputError(f"{error.filename or folder} cannot be read: {error.strerror or error}.") from None
    return packed.getvalue()

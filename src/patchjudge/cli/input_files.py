"""Reading the files that `judge` is given. `-` is standard input."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchjudge import diff
from patchjudge.diff.branch import MAX_PATCH
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError

STDIN = Path("-")
MAX_ISSUE = 4 * 2**20


def read_patch(path: Path) -> bytes:
    return _read(path, "patch", MAX_PATCH)


def read_reference(path: Path) -> Blob:
    patch = _read(path, "reference", MAX_PATCH)
    if (parsed := diff.parse(patch)).state != "patch":
        raise InputError(f"the reference {path} is not a patch: {parsed.problem or 'it is empty'}")
    return Blob.of(patch)


def read_issue(path: Path) -> str:
    text = _read(path, "issue", MAX_ISSUE).decode("utf-8-sig", errors="replace")
    return "\n".join(text.splitlines())


def identities(paths: Iterable[Path]) -> list[os.stat_result]:
    """Of these files, and of those that the standard streams are redirected to. None is part of the user's work."""
    found = []
    files: list[int | Path] = [0, 1, 2, *paths]
    for file in files:
        with suppress(OSError):
            found.append(os.stat(file))  # noqa: PTH116
    return found


def _read(path: Path, kind: str, limit: int) -> bytes:
    try:
        with sys.stdin.buffer if path == STDIN else path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read the {kind} {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"the {kind} {path} is larger than the limit of {limit >> 20} MiB")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"the {kind} {path} is UTF-16; save it as UTF-8")
    return data

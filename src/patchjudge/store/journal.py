"""Journals, which are append-only files with one JSON record a line, and the blobs that their records refer to."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError, StoreError
from patchjudge.store.disk import Disk, append_line, replace

R = TypeVar("R", bound=BaseModel)
V = TypeVar("V", bound=BaseModel)
_BLOB = re.compile(rb'\{"sha256":"([0-9a-f]{64})"\}')
_SHA256 = re.compile("[0-9a-f]{64}")


class Blobs:
    """A folder of patches, logs and files, each saved once under its SHA-256."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verified: set[str] = set()
        self.unsynced: list[Path] = []

    def save(self, blob: Blob, *, sync: bool = True) -> None:
        """Save the blob unless an intact copy is there already."""
        if self.problem_with(blob.sha256):
            path = self._path(blob.sha256)
            path.parent.mkdir(parents=True, exist_ok=True)
            replace(path, [blob.read()], sync=sync)
            self._verified.add(blob.sha256)
            if not sync:
                self.unsynced.append(path)

    def problem_with(self, sha256: str) -> str | None:
        """What is wrong with the saved copy, if anything."""
        if sha256 in self._verified:
            return None
        try:
            with self._path(sha256).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    return "no longer matches its hash"
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        self._verified.add(sha256)
        return None

    def load(self, sha256: str) -> bytes:
        path = self._path(sha256)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error.strerror}. Restore it from a copy of the run.") from error
        if hashlib.sha256(data).hexdigest() != sha256:
            raise StoreError(f"{path} no longer matches its hash. Restore it from a copy of the run.")
        return data

    def _path(self, sha256: str) -> Path:
        if not _SHA256.fullmatch(sha256):
            raise StoreError(f"A record beside {self._folder} names {sha256!r}, which is not a hash.")
        return self._folder / f"{sha256[:2]}/{sha256}"


class _NotJson(InputError):
    """A line that was cut or overwritten. One that is JSON of another shape may come from a later release."""


def _warn(path: Path, problem: str) -> None:
    logging.getLogger("patchjudge").warning("%s, %s, so it is left out.", path, problem)


class Journal(Generic[R]):
    """An append-only file of records of one type.

    A damaged record counts as absent, so that the rest can be read and it can be made again. `damaged` is called for
    each. With `check_blobs`, a record is also damaged if a blob that it names is.
    """

    def __init__(
        self,
        path: Path,
        kind: type[R],
        blobs: Blobs,
        disk: Disk,
        damaged: Callable[[Path, str], None] = _warn,
        *,
        check_blobs: bool = False,
    ) -> None:
        self.path = path
        self._kind = kind
        self._blobs = blobs
        self._disk = disk
        self._damaged = damaged
        self._check_blobs = check_blobs
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[R]:
        return (record for _, record in self.scan(self._kind))

    def scan(self, view: type[V]) -> Iterator[tuple[int, V]]:
        """Each whole line with its offset, read as `view`, which may hold fewer fields than the line."""
        if not self.path.exists():
            return
        offset = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if (
                    line.endswith(b"\n")
                    and not line.isspace()
                    and (record := self._parse_if_intact(view, line, number))
                ):
                    yield offset, record
                offset += len(line)

    def read(self, offset: int) -> R:
        with self.path.open("rb") as file:
            file.seek(offset)
            return self._parse(self._kind, file.readline(), f"byte {offset}")

    def append(self, record: R, /) -> None:
        self.add(record)

    def add(self, record: R, *, sync: bool = True) -> int:
        """Save the record and return its offset. `sync` waits for the disk, which only paid work is worth."""
        blobs: list[Blob] = []
        line = record.model_dump_json(context={"save": blobs.append}).encode()

        def write() -> int:
            for blob in blobs:
                self._blobs.save(blob, sync=sync)
            with self._lock:
                if not self.path.exists():
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                return append_line(self.path, line, sync=sync)

        return self._disk.write(write)

    def _parse_if_intact(self, view: type[V], line: bytes, number: int) -> V | None:
        try:
            record = self._parse(view, line, f"line {number}")
        except _NotJson:
            self._damaged(self.path, f"line {number} is not JSON")
            return None
        for sha256 in map(bytes.decode, _BLOB.findall(line) if self._check_blobs else ()):
            if problem := self._blobs.problem_with(sha256):
                self._damaged(self.path, f"line {number} needs the blob {sha256}, which {problem}")
                return None
        return record

    def _parse(self, view: type[V], line: bytes, place: str) -> V:
        try:
            return view.model_validate_json(line, context={"load": self._blobs.load})
        except ValidationError as error:
            problem = error.errors()[0]
            cause = " ".join([*map(str, problem["loc"]), problem["msg"]])
            kind = _NotJson if problem["type"] == "json_invalid" else InputError
            raise kind(
                f"{self.path}, {place}, is not a record that this release reads ({cause}). "
                "Upgrade PatchJudge, restore the line or delete it."
            ) from None

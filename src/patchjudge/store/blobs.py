"""Patches, logs and files, each kept once under its hash."""

import hashlib
import re
from pathlib import Path

from patchjudge.records.base import Blob
from patchjudge.records.errors import StoreError
from patchjudge.store.disk import replace

_SHA256 = re.compile("[0-9a-f]{64}")


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sound: set[str] = set()
        self.unsynced: list[Path] = []

    def save(self, blob: Blob, *, sync: bool = True) -> None:
        """A damaged copy is replaced."""
        if self.fault(blob.sha256):
            path = self._path(blob.sha256)
            path.parent.mkdir(parents=True, exist_ok=True)
            replace(path, [blob.read()], sync=sync)
            self._sound.add(blob.sha256)
            if not sync:
                self.unsynced.append(path)

    def fault(self, sha256: str) -> str | None:
        """What is wrong with the saved copy, if anything."""
        if sha256 in self._sound:
            return None
        try:
            with self._path(sha256).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    return "no longer matches its hash"
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        self._sound.add(sha256)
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

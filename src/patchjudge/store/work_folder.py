"""Where a command that makes one file keeps its work, and how it writes that file without losing a user's edits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from patchjudge.records.base import Blob, Log, Record
from patchjudge.records.errors import InputError
from patchjudge.records.strengthening import Output
from patchjudge.store.disk import Disk, replace
from patchjudge.store.folder import RunFolder
from patchjudge.store.journal import Blobs, Journal

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class OutputFile:
    """A command's file. `versions` holds each form in which the command has written it."""

    path: Path
    command: str
    folder: Path
    versions: Log[Output]

    def refuse_to_overwrite(self) -> None:
        written = {output.content for output in self.versions}
        if self.path.exists() and self.path.stat().st_size and Blob.of(self.path.read_bytes()) not in written:
            raise InputError(
                f"{self.path} is not as `{self.command}` left it, and writing it would lose what it holds. "
                f"Move it, or give another --out with --work {self.folder}."
            )

    def write(self, data: bytes) -> None:
        self.refuse_to_overwrite()
        self.versions.append(Output(content=Blob.of(data)))
        replace(self.path, [data])


class WorkFolder:
    """The saved results of `mine` or `audit`, each under a hash of all that it depends on."""

    def __init__(self, path: Path, command: str, out: Path) -> None:
        self.path = path
        self._blobs, self._disk = Blobs(path / "blobs"), Disk(path)
        self.output = OutputFile(out, command, path, self.log("outputs", Output))

    @classmethod
    @contextmanager
    def open(cls, command: str, out: str | Path, path: str | Path | None = None) -> Iterator[Self]:
        """Hold the folder, which by default is `out` with `.work` added. Raises now if `out` cannot be written."""
        out = Path(out).absolute()
        if not out.parent.is_dir() or (out.exists() and not out.is_file()):
            raise InputError(f"Cannot write {out}. Give --out the name of a file in a folder that exists.")
        folder = Path(path or f"{out}.work").absolute()
        marker = folder / f"{command}.work"
        if folder.exists() and not marker.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something other than the work of `{command}`. Give --work a new folder.")
        work = cls(folder, command, out)
        work.output.refuse_to_overwrite()
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
        with RunFolder(folder).lock():
            yield work

    def log(self, name: str, kind: type[R]) -> Log[R]:
        return Journal(self.path / f"{name}.jsonl", kind, self._blobs, self._disk, check_blobs=True)

"""The layout of a run folder, its lock, and the inventory that shows whether any of it has been lost."""

import fcntl
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import ConfigDict, Field, ValidationError

from patchjudge.records.base import Record, digest, now
from patchjudge.records.errors import InputError
from patchjudge.records.run import Planned
from patchjudge.store.disk import complete_size, replace

FORMAT = 1
_JOURNALS = ("launches", "plan", "tasks", "attempts", "verifications", "reviews", "scores", "custom-scores")
_LOGS = ("conversations", "review-calls", "judge-calls", "controls", "strengthening", "checkpoints/*")


@dataclass(frozen=True)
class RunFolder:
    """The paths inside one run folder."""

    root: Path

    @classmethod
    def new(cls) -> "RunFolder":
        return cls(Path("runs", f"{now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"))

    @property
    def header(self) -> Path:
        return self.root / "run.json"

    @property
    def inventory(self) -> Path:
        return self.root / "inventory.json"

    @property
    def blobs(self) -> Path:
        return self.root / "blobs"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    def journal(self, name: str) -> Path:
        return self.root / f"{name}.jsonl"

    def journals(self) -> list[Path]:
        """Every journal but the predictions, which are derived from the others."""
        paths = [self.journal(name) for name in _JOURNALS]
        return [*filter(Path.exists, paths), *(path for name in _LOGS for path in self.root.glob(f"{name}/*.jsonl"))]

    def conversation(self, planned: Planned) -> Path:
        return self.journal(f"conversations/{_file_name(planned)}")

    def checkpoints_of(self, planned: Planned) -> Path:
        return self.checkpoints / _file_name(planned)

    def create(self) -> None:
        if self.header.exists() or self._holds_records():
            return
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            why = "a file is in the way" if isinstance(error, FileExistsError | NotADirectoryError) else error.strerror
            raise InputError(f"Cannot make the folder {self.root}: {why}. Give --out a new or empty folder.") from None
        if any(not path.name.startswith(".") for path in self.root.iterdir()):
            raise InputError(f"{self.root} holds other files and is not a run. Give --out a new or empty folder.")
        self.write_header()

    def write_header(self) -> None:
        replace(self.header, [json.dumps({"format": FORMAT, "created": now().isoformat()}).encode(), b"\n"])

    def check(self) -> bool:
        """Refuse what is not a run that can be read. Return whether its header is whole."""
        try:
            found = json.loads(self.header.read_bytes())["format"]
        except (OSError, ValueError, KeyError, TypeError):
            if self._holds_records():
                return False
            inside = sorted(str(header.parent) for header in self.root.glob(f"*/{self.header.name}"))
            hint = f" Name one of the runs in it, such as {', '.join(inside[-3:])}." if inside else ""
            raise InputError(f"{self.root} is not a run: it has no readable {self.header.name}.{hint}") from None
        if found != FORMAT:
            raise InputError(f"{self.root} has format {found}, and this PatchJudge reads format {FORMAT}. Upgrade it.")
        return True

    def _holds_records(self) -> bool:
        return all(self.journal(name).exists() for name in ("launches", "plan", "tasks"))

    def lock(self) -> BinaryIO:
        """Held until the file is closed or its process dies, so a killed run never leaves a stale lock."""
        file = (self.root / ".lock").open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise InputError(f"Another process is working on {self.root}. Wait for it to finish, or stop it.") from None
        return file

    def is_locked(self) -> bool:
        """Whether a command holds the lock now."""
        try:
            with (self.root / ".lock").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class Inventory(Record):
    """What a run folder held when a command last wrote to it.

    A journal that was cut off at the end of a line shows no other sign of damage.
    """

    model_config = ConfigDict(extra="ignore")

    attempts: int = 0
    launches: int = 0
    sizes: dict[str, int] = Field(default_factory=dict)
    """The bytes in each journal's whole lines, by its path in the folder."""
    passed_over: tuple[str, ...] = ()
    """The damaged lines that a command has already reported and worked around."""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Empty for a run that has no readable one. It holds no result, and the next command writes it anew."""
        try:
            return cls.model_validate_json(folder.inventory.read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, folder: RunFolder) -> None:
        replace(folder.inventory, [self.model_dump_json().encode(), b"\n"])

    def losses(self, folder: RunFolder) -> list[str]:
        """A phrase for each journal that is now missing or shorter."""
        found = []
        for name, size in self.sizes.items():
            path = folder.root / name
            try:
                if (left := path.stat().st_size) < size:
                    found.append(f"{name} is cut off, at {left:,} of {size:,} bytes")
            except FileNotFoundError:
                if size and not path.is_relative_to(folder.checkpoints):  # Those may be freed.
                    found.append(f"{name} is missing")
        return found


def journal_sizes(folder: RunFolder) -> dict[str, int]:
    return {str(path.relative_to(folder.root)): complete_size(path) for path in folder.journals()}


def check_destination(destination: Path, runs: Iterable[Path]) -> None:
    """Refuse an output file that would overwrite the records of one of these runs."""
    place = destination.resolve()
    if place.suffix not in (".json", ".jsonl"):
        return
    for run in map(Path.resolve, runs):
        if place.is_relative_to(run) and not place.is_relative_to(run / "exports"):
            raise InputError(
                f"{destination} is among the run's own records. Write outside the run, or in its exports/."
            )


def _file_name(planned: Planned) -> str:
    """Readable for people; the hash keeps names apart that differ only in case or in unsafe characters."""
    words = (re.sub(r"[^\w-]", "_", str(part), flags=re.ASCII)[:60] for part in planned.id)
    return ".".join([*words, digest(planned.id, planned.source)[:12]])

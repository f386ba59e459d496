"""Finding the files that hold attempts, and the reader for each."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from patchjudge.interop.readers import READERS, Reader, harbor_job
from patchjudge.records.attempt import PIPE, Prediction
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError
from patchjudge.tasks import read_predictions
from patchjudge.tasks.files import as_text, read_objects
from patchjudge.tasks.predictions import PATCH

_SUFFIXES = (".json", ".jsonl", ".parquet", ".traj", ".pred", ".eval", ".diff")


@dataclass(frozen=True)
class Source:
    """A file that holds attempts, with the reader for its format."""

    path: Path
    given: Path
    """The file or folder that the user named."""
    reader: Reader | None
    """None for a plain predictions file."""
    agent: str = ""
    """For rows that name none."""

    @cached_property
    def folder(self) -> Path:
        return self.path.parent.resolve()

    @cached_property
    def run_folder(self) -> Path:
        """Where the run that wrote it keeps its outcomes."""
        return self.given.resolve() if self.reader and self.given != self.path else self.folder

    @cached_property
    def identity(self) -> str:
        return digest(os.fsencode(self.path.resolve())) if self.path.is_file() else PIPE

    def read(self) -> Iterator[Prediction]:
        return self.reader.read(self.path, self.agent) if self.reader else read_predictions(self.path, self.agent)


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A file that is named twice, or through a link, counts once."""
    found: dict[object, Source] = {}
    for given in paths:
        sources = list(_in_folder(given)) if given.is_dir() else [_of_file(given)]
        if not sources:
            raise InputError(
                f"{given} holds no predictions, trajectories, SWE-bench logs, Harbor jobs or Inspect logs."
            )
        found |= {_file_key(source.path): source for source in sources}
    places = {source: _named_after(source) for source in found.values()}
    names = _distinct_names(set(places.values()))
    return [replace(source, agent=as_text(names[place], "name")) for source, place in places.items()]


def predictions_in(folder: Path) -> Iterator[tuple[Source, list[Prediction]]]:
    """The predictions files directly in a folder that the user did not ask to read, so a bad one is passed over."""
    for path in sorted(folder.glob("*.json*")):
        with suppress(InputError):
            if path.is_file() and _lists_predictions(_identify(path)[1]):
                source = Source(path, path, None)
                yield source, list(source.read())


def _file_key(path: Path) -> object:
    return (path.stat().st_dev, path.stat().st_ino) if path.is_file() else path


def _of_file(path: Path) -> Source:
    # A pipe can be read only once, so it is not looked into first.
    reader = _identify(path)[0] if path.is_file() else None
    if not reader and path.suffix in (".diff", ".patch"):
        raise InputError(f"{path} is a bare patch, which names no task. Use `patchjudge judge {path} --issue FILE`.")
    return Source(path, path, reader)


def _in_folder(folder: Path) -> Iterator[Source]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if harbor_job.RESULT in names and _identify(Path(parent, harbor_job.RESULT))[0] is harbor_job:
            folders.clear()  # That reader reads its trials, whose other files are the agents' own.
            yield Source(Path(parent, harbor_job.RESULT), folder, harbor_job)
            continue
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix in _SUFFIXES and path.is_file():
                reader, first = _identify(path)
                if reader or _lists_predictions(first):
                    yield Source(path, folder, reader)


def _identify(path: Path) -> tuple[Reader | None, dict[str, Any]]:
    if reader := next((reader for reader in READERS if reader.recognises(path, {})), None):
        return reader, {}
    row = None if path.suffix in (".diff", ".patch") else next(read_objects(path), None)
    first = row.value if row and isinstance(row.value, dict) else {}
    return next((reader for reader in READERS if first and reader.recognises(path, first)), None), first


def _lists_predictions(first: dict[str, Any]) -> bool:
    by_id = next(iter(first.values()), None)
    return PATCH in first or (isinstance(by_id, dict) and PATCH in by_id)


def _named_after(source: Source) -> Path:
    """A trajectory's own name is its task's, so its agent is named after the folder of the whole run."""
    path = source.folder / source.path.name
    if not source.reader or path.suffix == ".jsonl":
        return path.with_suffix("")
    folder = path.parent
    return folder.parent if folder.name == "trajs" or path.name.startswith(f"{folder.name}.") else folder


def _distinct_names(places: set[Path]) -> dict[Path, str]:
    """The last part of each path, with as many folders before it as tell it from the others."""
    names: dict[Path, str] = {}
    for depth in range(1, max((len(place.parts) for place in places), default=0) + 1):
        tails = {place: "/".join(place.parts[-depth:]) for place in places - names.keys()}
        counts = Counter(tails.values())
        names |= {place: tail for place, tail in tails.items() if counts[tail] == 1}
    return names

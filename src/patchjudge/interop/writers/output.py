"""Where an export goes."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from patchjudge.records.base import digest
from patchjudge.tasks.outcomes import harness_name

_UNSAFE = re.compile(r"^[.\s]|[\x00-\x1f\x7f-\x9f\\]|[.\s]$")


@contextmanager
def stream(destination: Path | None) -> Iterator[TextIO]:
    if destination is None:
        yield sys.stdout
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    with destination.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_lines(objects: Iterable[dict[str, Any]], destination: Path | None) -> None:
    """In ASCII, so that no text in them can be a terminal's escape or a line break to another reader."""
    with stream(destination) as file:
        file.writelines(json.dumps(each) + "\n" for each in objects)


def write_json(value: dict[str, Any], path: Path) -> None:
    with stream(path) as file:
        file.write(json.dumps(value, indent=4) + "\n")


class FileNames(dict[str, str]):
    """The harness's name for an agent or a task, unless that is unsafe, or taken on a disk that ignores case."""

    def __init__(self, longest: int = 150) -> None:
        self._longest = longest
        self._taken: set[str] = set()

    def __missing__(self, name: str) -> str:
        plain = harness_name(name)
        safe = _UNSAFE.sub("_", plain).encode()[: self._longest].decode(errors="ignore")
        if safe != plain or safe.casefold() in self._taken:
            safe = f"{safe}-{digest(name)[:8]}"
        self._taken.add(safe.casefold())
        self[name] = safe
        return safe

"""Native formats. Each is a module that meets `Reader`, and one line in `READERS`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from patchjudge.interop.readers import atif, harbor_job, harness_logs, inspect_log, mini_swe_agent, openhands, swe_agent
from patchjudge.records.attempt import Prediction


class Reader(Protocol):
    """Reads the attempts in another tool's output format."""

    def recognises(self, path: Path, first: dict[str, Any]) -> bool:
        """`first` is the file's first JSON object, and empty when it has none."""

    def read(self, path: Path, agent: str) -> Iterator[Prediction]:
        """`agent` names the attempts for which the file has no name."""


READERS: tuple[Reader, ...] = (
    atif,
    harbor_job,
    harness_logs,
    inspect_log,
    mini_swe_agent,
    openhands,
    swe_agent,
)

"""Inspect AI: reading its logs and scoring them again. `scorer.merge_score` is PatchJudge as an Inspect scorer."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchjudge.interop.inspect.logs import is_log, read_log
from patchjudge.interop.inspect.summary import Rescored

if TYPE_CHECKING:
    from inspect_ai.scorer import Scorer

__all__ = ["Rescored", "is_log", "rescore_log"]


def rescore_log(
    path: str | Path,
    scorers: "Iterable[str | Scorer]" = (),
    *,
    out: str | Path | None = None,
    everything: bool = False,
    **settings: Any,
) -> Rescored:
    """Judge again the samples whose scorer failed, and write a new log. Keywords are PatchJudge's settings.

    A scorer is an Inspect scorer, `patchjudge`, `file.py`, `file.py:name`, `module:name` or a registered name.
    """
    log = read_log(Path(path))
    # These need the extra, which `read_log` has just checked for.
    from patchjudge.interop.inspect.rescoring import destination, rescore
    from patchjudge.interop.inspect.scorer_choice import choose_scorers

    target = destination(Path(path), out)
    chosen = choose_scorers(log, [scorers] if isinstance(scorers, str) else list(scorers), settings, everything)
    return rescore(log, chosen, target, everything)

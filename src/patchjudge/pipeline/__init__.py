"""Taking attempts through the stages: agent, capture, test, check, judge.

Start at `attempt`, which holds that flow. A command reaches it in this order:

    api         the public functions
    plan        turns tasks and predictions into planned attempts
    launch      checks the command and records it in the run
    backlog     says which results are still missing
    scheduler   shares that work among threads, or hands it to `cluster`

`branch` takes one patch through the same flow, with no run folder.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from patchjudge.pipeline.api import evaluate, free_checkpoints, override, rescore, resume, run, unfinished

__all__ = ["evaluate", "free_checkpoints", "override", "rescore", "resume", "run", "unfinished"]


def __getattr__(name: str) -> Any:
    """Import `api` on first use, so that judging one patch does not load what only whole runs need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api"), name)

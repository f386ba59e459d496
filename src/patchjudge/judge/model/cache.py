"""Saved calls to a judge's model for work outside a run folder, so that asking again costs nothing."""

import logging
from pathlib import Path

from patchjudge.judge.protocol import SavedCalls, unsaved
from patchjudge.llm.endpoint import resolve
from patchjudge.records.base import Log, digest
from patchjudge.records.model import ModelCall
from patchjudge.records.settings import Settings
from patchjudge.store.disk import Disk
from patchjudge.store.journal import Blobs, Journal

log = logging.getLogger("patchjudge")


def cached_calls(settings: Settings, cache: Path) -> SavedCalls:
    """One file for each key, in a folder of `cache` that belongs to the model and its server."""
    if not settings.judge_model:
        return unsaved
    # One name can mean different models on different servers.
    server = resolve(settings.judge_model, settings.judge_url, "judge").shown
    folder = cache / "judgements" / digest(settings.judge_model, server)
    blobs, disk = Blobs(folder / "blobs"), Disk(folder)

    def calls(key: str) -> Log[ModelCall]:
        return Journal(folder / f"{key}.jsonl", ModelCall, blobs, disk, _warn_of_damage, check_blobs=True)

    return calls


def _warn_of_damage(path: Path, problem: str) -> None:
    log.warning("A saved reply in %s is damaged, so the model is asked again: %s", path, problem)

"""Setting up `--review` for a command. The `review` package is imported on first use, since few commands need it."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from patchjudge.judge.protocol import Judge
from patchjudge.pipeline.context import RunContext
from patchjudge.records.base import Log, digest
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.run import Result
from patchjudge.records.settings import Settings
from patchjudge.sandbox.cache import cache_root
from patchjudge.store.disk import Disk
from patchjudge.store.journal import Blobs, Journal

log = logging.getLogger("patchjudge")


def with_reviewer(context: RunContext, judge: Judge) -> RunContext:
    """Add a reviewer that uses the judge's model. Raise InputError if the settings leave it unable to work."""
    from patchjudge.judge.model import ModelJudge
    from patchjudge.review import Reviewer

    if not isinstance(judge, ModelJudge):
        raise InputError("--review needs a model. Give --judge-model.")
    if context.settings.cluster:
        raise InputError("--review does not run on a cluster, where its cost could not be capped. Leave one out.")
    return replace(context, reviewer=Reviewer(judge.client, context.settings, context.stop.event))


def announce_cost(context: RunContext, results: Iterable[Result]) -> None:
    """Log what reviewing these attempts should cost, before anything is spent. Identical patches count once."""
    sizes = {}
    for result in results:
        patches = (patch.read() for patch in (result.patch, result.task.reference) if patch)
        size = len(result.task.problem_statement) + sum(map(len, patches))
        sizes[result.id.instance_id, result.patch or result.id] = min(size, 2 * context.settings.judge_window)
    if sizes and context.reviewer:
        log.info("%s", context.reviewer.estimate(len(sizes), sum(sizes.values())))


class CachedMessages:
    """Keeps a review's messages in the cache for a command that has no run folder, until that command has finished."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path: Path | None = None

    def __call__(self, key: str) -> Log[Message]:
        folder = cache_root(self._settings) / "reviews"
        # One name can mean different models on different servers.
        self._path = folder / f"{digest(key, self._settings.judge_url)}.jsonl"
        return Journal(self._path, Message, Blobs(folder), Disk(folder))

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)

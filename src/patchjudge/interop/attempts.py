"""Attempts from any mix of files and folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from patchjudge import diff
from patchjudge.interop.pairing import with_outcomes
from patchjudge.interop.readers import harness_logs
from patchjudge.interop.sources import Source, find_sources
from patchjudge.records.attempt import Prediction
from patchjudge.tasks import read_outcomes
from patchjudge.tasks.outcomes import harness_name


def read_attempts(*paths: str | Path, outcomes: str | Path | Iterable[str | Path] = ()) -> Iterator[Prediction]:
    """Each file is recognised by its content. `outcomes` are files of published results, which set `resolved`."""
    published = [read_outcomes(path) for path in ([outcomes] if isinstance(outcomes, str | Path) else outcomes)]
    sources = find_sources([Path(path) for path in paths])
    if not published:
        return (prediction for _, prediction in _read(sources))
    # A pipe cannot be read twice.
    held = [] if all(source.path.is_file() for source in sources) else list(_read(sources))
    return with_outcomes(lambda: held or _read(sources), published)


@dataclass
class _Held:
    """An attempt that other files may still describe."""

    source: Source
    prediction: Prediction
    logged: bool = False
    """Whether a harness's log folder has been taken in."""

    def is_described_by(self, source: Source, other: Prediction) -> bool:
        if not source.folder.is_relative_to(self.source.folder) or (self.logged and source.reader is harness_logs):
            return False
        if self.source.reader and self.source.path.stem != source.path.stem:
            return False
        mine, theirs = self.prediction.attempt.patch, other.attempt.patch
        return theirs is None or diff.clean(mine.read() if mine else b"") == diff.clean(theirs.read())

    def take(self, source: Source, other: Prediction) -> None:
        """The name and the patch stay as they were submitted."""
        attempt = other.attempt.replace(patch=self.prediction.attempt.patch)
        self.logged = self.logged or source.reader is harness_logs
        self.prediction = self.prediction.replace(
            attempt=attempt if other.conversation or other.attempt.usage else self.prediction.attempt,
            conversation=other.conversation,
            resolved=self.prediction.resolved if other.resolved is None else other.resolved,
        )


def _read(sources: Sequence[Source]) -> Iterator[tuple[Source, Prediction]]:
    """One run's predictions file, logs and trajectories tell of the same attempts, and each must count once.

    Patches are held until their trajectories come by. Trajectories are large, so they are never held.
    """
    if all(source.reader is None for source in sources):
        yield from ((source, prediction) for source in sources for prediction in source.read())
        return
    held: defaultdict[str, list[_Held]] = defaultdict(list)
    trajectories = []
    for source in sorted(sources, key=lambda source: source.reader is not None):
        predictions = source.read()
        first = list(islice(predictions, 1))
        if source.reader and (source.path.suffix == ".jsonl" or any(each.conversation for each in first)):
            trajectories.append(source)
            continue
        for prediction in chain(first, predictions):
            if not _merge(held[prediction.instance_id], source, prediction):
                held[prediction.instance_id].append(_Held(source, prediction))
    for source in trajectories:
        for prediction in source.read():
            if merged := _merge(held[prediction.instance_id], source, prediction):
                held[prediction.instance_id].remove(merged)
            yield (merged.source, merged.prediction) if merged else (source, prediction)
    yield from ((each.source, each.prediction) for each in chain.from_iterable(held.values()))


def _merge(held: list[_Held], source: Source, prediction: Prediction) -> _Held | None:
    """With the nearest listing of the same patch, and among those with the one of the same agent."""
    if not source.reader:
        return None
    name = harness_name(prediction.agent)
    nearest = max(
        (each for each in held if each.is_described_by(source, prediction)),
        key=lambda each: (len(each.source.folder.parts), harness_name(each.prediction.agent) == name),
        default=None,
    )
    if nearest:
        nearest.take(source, prediction)
    return nearest

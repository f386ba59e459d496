"""Finds which rows, among many files, are the same attempt, and which attempts are one agent's.

A run often saves each attempt several times: in a predictions file, a trajectory, a log folder and a backup. It must
count once. Two runs often give their agent the same name, and must not be mixed.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from patchjudge import diff
from patchjudge.interop.readers import harness_logs, openhands
from patchjudge.interop.sources import Source
from patchjudge.records.attempt import Prediction
from patchjudge.records.base import Blob, digest
from patchjudge.tasks.files import as_text
from patchjudge.tasks.outcomes import harness_name

log = logging.getLogger("patchjudge")
_ANY_TASK = "*"


@dataclass(frozen=True, eq=False)
class Occurrence:
    """One appearance of an attempt: a row of one file, with hashes in place of its patch and conversation."""

    source: Source
    position: int
    instance_id: str
    agent: str
    patch: str | None
    """A hash that is the same for the same patch, whatever newlines a tool left around it."""
    trajectory_hash: str | None
    """A hash of the conversation and the cost, if it has either."""
    resolved: bool | None

    @classmethod
    def of(cls, source: Source, position: int, prediction: Prediction, *, clean: bool) -> "Occurrence":
        """`clean` is for tools that save a patch in another way than they submit it."""
        blob, usage = prediction.attempt.patch, prediction.attempt.usage
        if blob:
            blob = Blob.of((diff.clean(blob.read()) if clean else blob.read()).strip(b"\n"))
        patch = blob.sha256 if blob else None
        trajectory_hash = digest(prediction.conversation, usage) if prediction.conversation or usage else None
        return cls(
            source, position, prediction.instance_id, prediction.agent, patch, trajectory_hash, prediction.resolved
        )

    @property
    def is_named(self) -> bool:
        """Whether the row itself names its agent."""
        return self.agent != self.source.agent

    @property
    def pattern(self) -> Path:
        """Its file's path, with `*` for the task where each task has a file of its own."""
        path = self.source.folder / self.source.path.name
        return Path(*path.parts[:-2], *(_without_task(part, self.instance_id) for part in path.parts[-2:]))


@dataclass(eq=False)
class FoundAttempt:
    """One attempt with all its occurrences. The first is the one that was submitted."""

    occurrences: list[Occurrence]
    agent: str = ""
    """Its name in the run."""

    @property
    def submitted(self) -> Occurrence:
        return self.occurrences[0]

    @property
    def trajectory(self) -> Occurrence | None:
        """The occurrence that holds the conversation and the cost."""
        return next((occurrence for occurrence in self.occurrences if occurrence.trajectory_hash), None)

    @property
    def resolved(self) -> bool | None:
        return next((occurrence.resolved for occurrence in self.occurrences if occurrence.resolved is not None), None)

    def agrees_with(self, other: "FoundAttempt") -> bool:
        trajectories = {each.trajectory.trajectory_hash for each in (self, other) if each.trajectory}
        patches = {occurrence.patch for occurrence in self.occurrences}
        return (
            other.submitted.patch in patches
            and len(trajectories) < 2
            and len({self.resolved, other.resolved} - {None}) < 2
        )


@dataclass(eq=False)
class _AgentRun:
    """The attempts that one agent made in one go, by task."""

    first: Occurrence
    attempts: defaultdict[str, list[FoundAttempt]] = field(default_factory=lambda: defaultdict(list))

    @property
    def agent(self) -> str:
        """A folder of files that each hold one task, and name no agent, is named after the folder."""
        first = self.first
        if first.is_named or first.source.reader or _ANY_TASK not in str(first.pattern) or len(self.attempts) == 1:
            return first.agent
        return next(part for part in reversed(first.pattern.parts) if _ANY_TASK not in part)

    def is_by(self, occurrence: Occurrence) -> bool:
        """A trajectory names the model, where the predictions file above it may have another name for the agent."""
        if _same_name(self.first, occurrence):
            return True
        if not (occurrence.source.reader and occurrence.source.folder.is_relative_to(self.first.source.folder)):
            return False
        attempts = chain.from_iterable(self.attempts.values())
        return any(_same_name(known, occurrence) for attempt in attempts for known in attempt.occurrences)

    def absorb(self, other: "_AgentRun", *, pooled: bool) -> bool:
        """Take in a shard, which shares no task, or a copy, which has the same attempts at each shared task."""
        shared = other.attempts.keys() & self.attempts.keys()
        if not shared and not self.is_by(other.first):
            return False
        if shared and not _may_repeat(self.first, other.first, pooled=pooled):
            return False
        pairs: dict[FoundAttempt, FoundAttempt] = {}
        for task in shared:
            found = dict(_paired(self.attempts[task], other.attempts[task]))
            if len(found) < min(len(self.attempts[task]), len(other.attempts[task])):
                return False
            pairs |= found
        for task, attempts in other.attempts.items():
            for attempt in attempts:
                if attempt in pairs:
                    pairs[attempt].occurrences += attempt.occurrences
                else:
                    self.attempts[task].append(attempt)
        return True


def group_attempts(occurrences: Sequence[Occurrence], agent: str | None) -> list[FoundAttempt]:
    """The attempts, each with its agent's name. With `agent`, they are all that agent's."""
    by_pattern: dict[tuple[Path, str], _AgentRun] = {}
    for attempt in _with_trajectories(occurrences):
        first = attempt.submitted
        run = by_pattern.setdefault((first.pattern, first.agent if first.is_named else ""), _AgentRun(first))
        run.attempts[first.instance_id].append(attempt)
    by_folder = defaultdict(list)
    for run in by_pattern.values():
        by_folder[run.first.pattern.parent].append(run)
    pooled = agent is not None
    runs = _joined((run for near in by_folder.values() for run in _joined(near, pooled)), pooled)

    attempts = []
    for run, name in (dict.fromkeys(runs, agent) if agent else _names(runs)).items():
        for each in run.attempts.values():
            attempts += [FoundAttempt(attempt.occurrences, name) for attempt in each]
    if repeated := [attempt.occurrences for attempt in attempts if len(attempt.occurrences) > 1]:
        log.info(
            "%s of the attempts came twice or more, as in %s and %s. Each counts once.",
            f"{len(repeated):,}",
            *(occurrence.source.path for occurrence in repeated[0][:2]),
        )
    return attempts


def _with_trajectories(occurrences: Sequence[Occurrence]) -> Iterator[FoundAttempt]:
    """Put each trajectory and log with the prediction that it describes."""
    by_task: defaultdict[str, list[FoundAttempt]] = defaultdict(list)
    for occurrence in sorted(occurrences, key=_rank):
        attempts = by_task[occurrence.instance_id]
        described = (
            (attempt for attempt in attempts if _describes(occurrence, attempt)) if occurrence.source.reader else ()
        )
        if nearest := max(described, key=lambda attempt: _nearness(occurrence, attempt.submitted), default=None):
            nearest.occurrences.append(occurrence)
        else:
            attempts.append(FoundAttempt([occurrence]))
            yield attempts[-1]


def _rank(occurrence: Occurrence) -> tuple[bool, float, bool]:
    """What was submitted comes before what describes it, and an agent's last try before its earlier ones."""
    return (
        occurrence.source.reader is not None,
        -openhands.try_number(occurrence.source.path),
        occurrence.trajectory_hash is not None,
    )


def _describes(occurrence: Occurrence, attempt: FoundAttempt) -> bool:
    source, submitted = occurrence.source, attempt.submitted
    is_repeat = any(each.source == source for each in attempt.occurrences)
    if source.reader is openhands and _main_file(source) == _main_file(submitted.source):
        return not is_repeat or openhands.main_name(source.path) != source.path.name
    if is_repeat:
        return False
    if (trajectory := attempt.trajectory) and occurrence.trajectory_hash:
        return (occurrence.trajectory_hash, occurrence.patch) == (
            trajectory.trajectory_hash,
            trajectory.patch,
        ) and _are_together(source, trajectory.source)
    if source.reader is harness_logs and any(each.source.reader is harness_logs for each in attempt.occurrences):
        return False
    if submitted.source.reader and submitted.source.path.stem != source.path.stem:
        return False
    is_below = source.folder.is_relative_to(submitted.source.folder)
    return is_below and occurrence.patch in (None, submitted.patch or Blob.of(b"").sha256)


def _main_file(source: Source) -> Path:
    return source.folder / openhands.main_name(source.path)


def _nearness(occurrence: Occurrence, other: Occurrence) -> tuple[int, bool]:
    return len(Path(os.path.commonpath([occurrence.pattern, other.pattern])).parts), _same_name(occurrence, other)


def _joined(parts: Iterable[_AgentRun], pooled: bool) -> list[_AgentRun]:
    """Join shards and copies into whole runs. The largest predictions file goes first; others join the nearest."""
    runs: list[_AgentRun] = []
    for part in sorted(parts, key=lambda run: (_rank(run.first), not run.first.is_named, -len(run.attempts))):
        related = sorted(runs, key=lambda run: _nearness(part.first, run.first), reverse=True)
        if not any(run.absorb(part, pooled=pooled) for run in related):
            runs.append(part)
    return runs


def _paired(kept: list[FoundAttempt], others: list[FoundAttempt]) -> Iterator[tuple[FoundAttempt, FoundAttempt]]:
    free = list(kept)
    for other in others:
        if same := next((each for each in free if each.agrees_with(other)), None):
            free.remove(same)
            yield other, same


def _may_repeat(kept: Occurrence, other: Occurrence, *, pooled: bool) -> bool:
    """Two runs can reach the same patches, so equal rows are copies only in files that belong together."""
    one, two = kept.source, other.source
    if not _are_together(one, two) or (pooled and one.given == one.path and two.given == two.path):
        return False
    if _same_name(kept, other):
        return True
    if harness_logs in (one.reader, two.reader):
        return one.reader is not two.reader
    if kept.is_named and other.is_named:
        return False
    is_per_task = _ANY_TASK in f"{kept.pattern}{other.pattern}"
    return is_per_task or one.path.stem in two.path.stem or two.path.stem in one.path.stem


def _are_together(one: Source, two: Source) -> bool:
    return one.given == two.given or one.folder.is_relative_to(two.folder) or two.folder.is_relative_to(one.folder)


def _same_name(one: Occurrence, two: Occurrence) -> bool:
    return harness_name(one.agent) == harness_name(two.agent)


def _without_task(name: str, instance_id: str) -> str:
    is_its_own = name == instance_id or name.startswith((f"{instance_id}.", f"{instance_id}_"))
    return _ANY_TASK + name.removeprefix(instance_id) if is_its_own else name


def _names(runs: Sequence[_AgentRun]) -> dict[_AgentRun, str]:
    """Runs that share a name each get the part of their path that tells them apart."""
    names = {run: run.agent for run in runs}
    for agent, count in Counter(names.values()).items():
        if count > 1:
            same_name = [run for run in runs if run.agent == agent]
            labels = _distinguishing_parts([run.first.pattern.parts for run in same_name])
            names |= {run: f"{agent} ({label})" for run, label in zip(same_name, labels, strict=True)}
            log.warning(
                "%s runs call their agent %s and attempt the same tasks, so they are kept apart, as %s and so on. "
                "To count them as one agent's attempts, give them alone, with --agent-name.",
                *(count, agent, names[same_name[0]]),
            )
    return names


def _distinguishing_parts(paths: list[tuple[str, ...]]) -> list[str]:
    while min(map(len, paths)) > 1 and len({path[0] for path in paths}) == 1:
        paths = [path[1:] for path in paths]
    while min(map(len, paths)) > 1 and len({path[-1] for path in paths}) == 1:
        paths = [path[:-1] for path in paths]
    return [as_text("/".join(path), "name") for path in paths]

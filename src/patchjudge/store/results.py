"""The saved results of one stage (attempts, verifications, reviews or scores), and the index that resuming asks.

Nothing is overwritten: each try appends a line. Two hashes on the line decide whether work has to be done again.

- `upstream_hash` covers the earlier stages' results. When one of those changes, this stage's result no longer counts.
- `cache_key` covers everything that this stage read. Results with equal keys can be reused for one another.

The lines keep the field names of format 1, which the aliases below give.
"""

from collections import defaultdict
from enum import Enum, StrEnum
from typing import Annotated, Generic, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, PlainValidator

from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import Record
from patchjudge.records.errors import Failure, Halted
from patchjudge.store.journal import Journal

R = TypeVar("R", bound=Record)


class ResultState(StrEnum):
    """How one try at a stage ended."""

    DONE = "done"
    """The result is final. It may be a failure that another try would only repeat."""
    PARTIAL = "partial"
    """A verification with an interrupted check. It is scored, but counts as `FAILED` does and is tried again."""
    FAILED = "failed"
    """Another try may succeed. This one counts towards `max_tries`."""
    HALTED = "halted"
    """The run was stopped or reached a limit. This try does not count towards `max_tries`."""

    @classmethod
    def of(cls, failure: Failure | None) -> "ResultState":
        if failure is None or not failure.retryable:
            return cls.DONE
        return cls.HALTED if failure.kind == Halted.kind else cls.FAILED


class SpecialKey(Enum):
    """Why a result has no hash of its inputs. It is saved in the hash's place."""

    NOT_STARTED = "not-started"
    """An attempt whose agent never began."""
    NO_PATCH = "no-patch"
    """An attempt whose patch could not be captured."""
    TESTS_NOT_PREPARED = "unprepared"
    """A verification whose environment could not be made."""
    TESTS_FAILED_TO_RUN = "failed"
    """A verification in the state `FAILED`."""
    TESTS_HALTED = "halted"
    """A verification in the state `HALTED`."""
    PUBLISHED_RESOLVED = "published-True"
    """An outcome that the user supplied, as is the next."""
    PUBLISHED_UNRESOLVED = "published-False"
    OVERRIDDEN = "overridden"
    """A person's score, which stands until `rescore --all` or new evidence."""


CacheKey = SpecialKey | str
"""The hash of everything that a stage read, or the reason for having none."""
_SPECIAL_KEYS = {key.value: key for key in SpecialKey}


def _as_cache_key(value: object) -> CacheKey:
    """Trying the enum first would raise an exception for nearly every line of a journal."""
    if not isinstance(value, str | SpecialKey):
        raise ValueError("expected text")
    return _SPECIAL_KEYS.get(value, value) if isinstance(value, str) else value


class ResultId(NamedTuple):
    """Identifies one result that a run needs. Every try at that result is saved under the same id."""

    attempt: AttemptId
    upstream_hash: str
    scorer: str = ""
    """The judge's or custom scorer's name. Empty for the other stages."""


class ResultInfo(NamedTuple):
    """What the index keeps in memory of one try."""

    upstream_hash: str
    scorer: str
    cache_key: CacheKey
    launch_number: int
    """Which command saved it, as a position in `Run.launches`."""
    state: ResultState
    offset: int
    """Where its line starts in the journal."""

    @property
    def done(self) -> bool:
        return self.state is ResultState.DONE


class ResultHeader(Record):
    """A saved line without its record, which is quick to read."""

    model_config = ConfigDict(extra="ignore", serialize_by_alias=True)

    attempt: AttemptId
    upstream_hash: str = Field(alias="basis")
    scorer: str = Field(alias="name")
    cache_key: Annotated[CacheKey, PlainValidator(_as_cache_key)] = Field(alias="key")
    launch_number: int = Field(alias="launch")
    state: ResultState


class SavedResult(ResultHeader, Generic[R]):
    """A whole saved line."""

    record: R

    @classmethod
    def of(cls, id: ResultId, record: R, cache_key: CacheKey, launch_number: int, state: ResultState) -> Self:
        saved_as = {"basis": id.upstream_hash, "name": id.scorer, "key": cache_key, "launch": launch_number}
        return cls.model_validate({"attempt": id.attempt, **saved_as, "state": state, "record": record})


class StageResults(Generic[R]):
    """One stage's journal with an index in memory. Records are read from the disk when they are asked for."""

    def __init__(self, journal: Journal[SavedResult[R]], line_type: type[SavedResult[R]]) -> None:
        self._journal = journal
        self._line_type = line_type
        self._tries: defaultdict[AttemptId, list[ResultInfo]] = defaultdict(list)
        self._reusable: dict[CacheKey, ResultInfo] = {}
        self.names: dict[str, None] = {}
        """The judges or scorers that have a result, in the order of their first one."""
        for offset, header in journal.scan(ResultHeader):
            self._index(header, offset)

    @property
    def attempts(self) -> set[AttemptId]:
        """The attempts that have any result."""
        return set(self._tries)

    @property
    def launch_count(self) -> int:
        """How many commands must have worked on the run, going by these results."""
        return max((tries[-1].launch_number + 1 for tries in self._tries.values()), default=0)

    def add(
        self,
        id: ResultId,
        record: R,
        *,
        cache_key: CacheKey,
        launch_number: int,
        state: ResultState = ResultState.DONE,
        sync: bool,
    ) -> None:
        line = self._line_type.of(id, record, cache_key, launch_number, state)
        self._index(line, self._journal.add(line, sync=sync))

    def tries(self, id: ResultId) -> list[ResultInfo]:
        """Every try at this result, oldest first."""
        attempt, upstream_hash, scorer = id
        tries = self._tries.get(attempt, ())
        return [info for info in tries if info.upstream_hash == upstream_hash and info.scorer == scorer]

    def current(self, id: ResultId) -> ResultInfo | None:
        """The newest try that is done or partial, or else the newest try."""
        tries = self.tries(id)
        for info in reversed(tries):
            if info.state in (ResultState.DONE, ResultState.PARTIAL):
                return info
        return tries[-1] if tries else None

    def read(self, id: ResultId) -> R | None:
        """The record of the current try."""
        info = self.current(id)
        return self._record(info) if info else None

    def find(self, cache_key: str) -> R | None:
        """The first finished result from the same inputs, whichever attempt it was for."""
        info = self._reusable.get(cache_key)
        return self._record(info) if info else None

    def history(self, attempt: AttemptId) -> list[R]:
        """Every record that was ever saved for the attempt, oldest first."""
        return [self._record(info) for info in self._tries.get(attempt, ())]

    def _record(self, info: ResultInfo) -> R:
        return self._journal.read(info.offset).record

    def _index(self, line: ResultHeader, offset: int) -> None:
        info = ResultInfo(line.upstream_hash, line.scorer, line.cache_key, line.launch_number, line.state, offset)
        self._tries[line.attempt].append(info)
        self.names[info.scorer] = None
        if info.done:
            self._reusable.setdefault(info.cache_key, info)

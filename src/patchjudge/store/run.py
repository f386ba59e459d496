"""Reading a run: its plan, and each attempt's current records and history."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ConfigDict

from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Log, Record, digest
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.run import Launch, Planned, Result
from patchjudge.records.score import BUILTIN, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.store.blobs import Blobs
from patchjudge.store.disk import Disk
from patchjudge.store.folder import Folder
from patchjudge.store.journal import Journal
from patchjudge.store.ledger import Entry, Ledger, Slot

R = TypeVar("R", bound=Record)
NO_PATCH, NOT_STARTED = "no-patch", "not-started"
"""The keys of attempts with no patch: the capture failed, or the agent never began."""
# Every question about an attempt starts from these two hashes.
_basis = lru_cache(2**15)(digest)


class TaskHeading(Record):
    model_config = ConfigDict(extra="ignore")

    key: str


class TaskEntry(TaskHeading):
    task: Task


class Run:
    """A run as it stood when it was opened. Reading takes no lock, so it works while the run goes on."""

    def __init__(self, folder: Folder) -> None:
        folder.check()
        self.path = folder.root
        self._folder = folder
        self._disk = Disk(folder.root)
        self._blobs = Blobs(folder.blobs)
        self.launches = list(self._journal("launches", Launch))
        self.planned = {planned.id: planned for planned in self._journal("plan", Planned)}
        self._tasks = self._journal("tasks", TaskEntry)
        self._task_offsets = {heading.key: offset for offset, heading in self._tasks.scan(TaskHeading)}
        self.task_at = lru_cache(1024)(lambda key: self._tasks.read(self._task_offsets[key]).task)
        self._task_keys = {planned.id.instance_id: planned.task for planned in self.planned.values()}
        self.attempts = self._ledger("attempts", Entry[Attempt])
        self.verifications = self._ledger("verifications", Entry[Verification])
        self.scores = self._ledger("scores", Entry[Score])
        self.custom_scores = self._ledger("custom-scores", Entry[Score])

    @classmethod
    def open(cls, path: str | Path) -> Self:
        run = cls(Folder(Path(path)))
        if not run.launches:
            raise InputError(f"{path} has not finished reading its inputs. If it was stopped, repeat its command.")
        return run

    @property
    def settings(self) -> Settings:
        return self.launches[-1].settings

    @property
    def plan(self) -> list[AttemptId]:
        return list(self.planned)

    @property
    def judge(self) -> str:
        """The one that the last command used."""
        return self.settings.judge_model or BUILTIN

    @property
    def judges(self) -> list[str]:
        return list(self.scores.names | {self.judge: None})

    def task(self, instance_id: str) -> Task:
        return self.task_at(self._task_keys[instance_id])

    def find(
        self, instance_ids: Collection[str] | None = None, agent: str | None = None, attempt: int | None = None
    ) -> list[AttemptId]:
        """The planned attempts that match all that is given. Matching none is an error."""
        found = [
            id
            for id in self.planned
            if (not instance_ids or id.instance_id in instance_ids)
            and agent in (None, id.agent)
            and attempt in (None, id.attempt)
        ]
        if not found:
            wanted = ", ".join(str(part) for part in (*(instance_ids or ()), agent, attempt) if part is not None)
            raise InputError(f"{self.path} has no attempt that matches {wanted}. `patchjudge export` lists them.")
        return found

    def results(self, judge: str | None = None) -> Iterator[Result]:
        if judge and judge not in self.judges:
            raise InputError(f"{self.path} has no scores by {judge}. Its judges: {', '.join(self.judges)}.")
        return (self.result(id, judge) for id in self.planned)

    def result(self, id: AttemptId, judge: str | None = None) -> Result:
        judge = judge or self.judge
        slot = self.score_slot(id, judge)
        custom = self.custom_scores
        return Result(
            id=id,
            task=self.task_at(self.planned[id].task),
            judge=judge,
            attempt=self.attempts.read(self.attempts.current(self.attempt_slot(id))),
            verification=self.verifications.read(self.verifications.current(self.verification_slot(id))),
            score=self.scores.read(self.scores.current(slot)),
            custom={
                name: score
                for name in list(custom.names)
                if (score := custom.read(custom.current(slot._replace(name=name))))
            },
        )

    def history(self, id: AttemptId) -> list[Score]:
        """Every score that the attempt ever had, by any judge, scorer or person, oldest first."""
        return sorted(self.scores.history(id) + self.custom_scores.history(id), key=lambda score: score.time)

    def conversation(self, id: AttemptId) -> Log[Message]:
        return self._conversation(self.planned[id])

    def attempt_slot(self, id: AttemptId) -> Slot:
        return Slot(id, self.planned[id].source)

    def verification_slot(self, id: AttemptId) -> Slot:
        attempt = self.attempts.current(self.attempt_slot(id))
        return Slot(id, _basis(self.planned[id].task, attempt and attempt.key))

    def score_slot(self, id: AttemptId, name: str) -> Slot:
        tested = self.verification_slot(id)
        verification = self.verifications.current(tested)
        return Slot(id, _basis(tested.basis, verification and verification.key), name)

    def _conversation(self, planned: Planned) -> Journal[Message]:
        return Journal(self._folder.conversation(planned), Message, self._blobs, self._disk)

    def _journal(self, name: str, kind: type[R]) -> Journal[R]:
        return Journal(self._folder.journal(name), kind, self._blobs, self._disk)

    def _ledger(self, name: str, entry: type[Entry[R]]) -> Ledger[R]:
        return Ledger(self._folder.journal(name), entry, self._blobs, self._disk)

"""Reading a run: its plan, and each attempt's current records and history."""

import logging
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ConfigDict

from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Log, Record, digest
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.run import GitState, Launch, Planned, Result
from patchjudge.records.score import BUILTIN, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.store.blobs import Blobs
from patchjudge.store.disk import Disk
from patchjudge.store.folder import Folder
from patchjudge.store.inventory import Inventory
from patchjudge.store.journal import Journal
from patchjudge.store.ledger import Entry, Ledger, Slot

R = TypeVar("R", bound=Record)
log = logging.getLogger("patchjudge")
_SHOWN = 5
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
    """A run as it stood when it was opened. Reading takes no lock, so it works while the run goes on.

    Damage is logged as an error. An attempt that it leaves with no task or no imported patch is left out of the plan.
    """

    def __init__(self, folder: Folder) -> None:
        self.path = folder.root
        self._folder = folder
        self._disk = Disk(folder.root)
        self._blobs = Blobs(folder.blobs)
        self._header_is_whole = folder.check()
        self._inventory = Inventory.read(folder)
        cut = self._inventory.losses(folder)
        self._bad_lines: dict[str, None] = {}
        self._opened = False
        # Each journal is read before those that it refers to, so that a command at work does not look like damage.
        self.scores = self._ledger("scores", Entry[Score])
        self.custom_scores = self._ledger("custom-scores", Entry[Score])
        self.verifications = self._ledger("verifications", Entry[Verification], check_blobs=True)
        self._listed = {planned.id: planned for planned in self._journal("plan", Planned)}
        self.attempts = self._ledger("attempts", Entry[Attempt], check_blobs=True)
        self._tasks = self._journal("tasks", TaskEntry, check_blobs=True)
        self._task_offsets = {heading.key: offset for offset, heading in self._tasks.scan(TaskHeading)}
        self.task_at = lru_cache(1024)(lambda key: self._tasks.read(self._task_offsets[key]).task)
        self.launches = list(self._journal("launches", Launch))
        self._stand_in_for_lost_launches()
        self.planned = {id: planned for id, planned in self._listed.items() if self._is_whole(planned)}
        self._task_keys = {planned.id.instance_id: planned.task for planned in self.planned.values()}
        self._name_damage(cut)
        self._opened = True

    @classmethod
    def open(cls, path: str | Path) -> Self:
        run = cls(Folder(Path(path)))
        if not run.launches:
            raise InputError(f"{path} has not finished reading its inputs. If it was stopped, repeat its command.")
        if run.lost and not run.planned:
            raise InputError(run._describe_loss())
        run._tell_of_loss()
        return run

    @property
    def lost(self) -> int:
        """How many attempts damage has taken out of the plan."""
        known = self._listed.keys() | self.scores.attempts | self.verifications.attempts
        return max(self._inventory.attempts, len(known)) - len(self.planned)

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

    def _is_whole(self, planned: Planned) -> bool:
        has_patch = not planned.imported or self.attempts.current(Slot(planned.id, planned.source))
        return planned.task in self._task_offsets and bool(has_patch)

    def _stand_in_for_lost_launches(self) -> None:
        """Results name their launch by its number, and a report needs the last one's judge."""
        self.lost_launches = max(0, max(self._inventory.launches, self.scores.launches) - len(self.launches))
        if self.lost_launches:
            judge = next(reversed(self.scores.names), BUILTIN)
            tests = bool(self.verifications.attempts)
            settings = Settings(judge_model=None if judge == BUILTIN else judge, tests=tests)
            self.launches += [
                Launch(command="eval", settings=settings, versions={}, git=GitState())
            ] * self.lost_launches

    def _name_damage(self, cut: list[str]) -> None:
        """`cut` is what the inventory shows. The other signs also show in older runs, which have none."""
        found = [*cut, *(line for line in self._bad_lines if line not in self._inventory.passed_over)]
        named = " ".join(found)
        signs = {
            "launches.jsonl": self.lost_launches,
            "plan.jsonl": len(self.planned) + self.lost > len(self._listed),
            "tasks.jsonl": any(planned.task not in self._task_offsets for planned in self._listed.values()),
            "attempts.jsonl": any(
                planned.task in self._task_offsets and id not in self.planned for id, planned in self._listed.items()
            ),
        }
        found += [f"{name} lacks records" for name, seen in signs.items() if seen and name not in named]
        if not self._header_is_whole:
            found.append("run.json cannot be read")
        if found:
            more = f"; and {len(found) - _SHOWN:,} more" if len(found) > _SHOWN else ""
            self._tell_of("; ".join(found[:_SHOWN]) + more)

    def _note_damage(self, path: Path, problem: str) -> None:
        damage = f"{path.relative_to(self.path)}, {problem}"
        is_new = damage not in self._bad_lines and damage not in self._inventory.passed_over
        self._bad_lines[damage] = None
        if is_new and self._opened:
            self._tell_of(damage)

    def _tell_of(self, damage: str) -> None:
        log.error("%s is damaged: %s. Repeat the command that made it, with the same --out.", self.path, damage)

    def _tell_of_loss(self) -> None:
        if self.lost:
            log.error("%s", self._describe_loss())

    def _describe_loss(self) -> str:
        return (
            f"{self.path} has lost {self.lost:,} of its {len(self.planned) + self.lost:,} attempts. "
            "Give their input again, with the same --out: results that are saved are kept."
        )

    def _conversation(self, planned: Planned) -> Journal[Message]:
        return Journal(self._folder.conversation(planned), Message, self._blobs, self._disk, self._note_damage)

    def _journal(self, name: str, kind: type[R], *, check_blobs: bool = False) -> Journal[R]:
        path = self._folder.journal(name)
        return Journal(path, kind, self._blobs, self._disk, self._note_damage, check_blobs=check_blobs)

    def _ledger(self, name: str, entry: type[Entry[R]], *, check_blobs: bool = False) -> Ledger[R]:
        return Ledger(self._journal(name, entry, check_blobs=check_blobs), entry)

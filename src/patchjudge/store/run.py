"""Reading a run: its plan, and each attempt's current records and history."""

import logging
from collections.abc import Collection, Iterator
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Self, TypeVar

from pydantic import ConfigDict

from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Log, Record, digest
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message
from patchjudge.records.review import Review
from patchjudge.records.run import GitState, Launch, Planned, Result
from patchjudge.records.score import BUILTIN, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.store.disk import Disk
from patchjudge.store.folder import Inventory, RunFolder
from patchjudge.store.journal import Blobs, Journal
from patchjudge.store.results import CacheKey, ResultId, ResultInfo, SavedResult, SpecialKey, StageResults

R = TypeVar("R", bound=Record)
log = logging.getLogger("patchjudge")
_MAX_PROBLEMS_SHOWN = 5


class TaskHeader(Record):
    """A line of `tasks.jsonl` without its task. `key` is the hash of the task."""

    model_config = ConfigDict(extra="ignore")

    key: str


class SavedTask(TaskHeader):
    """A whole line of `tasks.jsonl`."""

    task: Task


class _Conversation(Journal[Message]):
    """A journal that waits for the disk only over a model's replies. Each takes the messages before it along."""

    def append(self, record: Message, /) -> None:
        self.add(record, sync=record.role == "assistant" or record.usage is not None)


class Run:
    """A run as it stood when it was opened. Reading takes no lock, so it works while the run goes on.

    Damage is logged as an error. An attempt that it leaves with no task or no imported patch is left out of the plan.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.root
        self._folder = folder
        self._disk = Disk(folder.root)
        self._blobs = Blobs(folder.blobs)
        self._header_is_whole = folder.check()
        self._inventory = Inventory.read(folder)
        cut = self._inventory.losses(folder)
        self._bad_lines: dict[str, None] = {}
        self._opened = False
        # Every look-up of a result needs these, in passes over the whole plan that no bounded cache would serve.
        self._upstream_hash = cache(_upstream_hash)
        # Each journal is read before those that it refers to, so that a command at work does not look like damage.
        self.scores = self._stage_results("scores", SavedResult[Score])
        self.custom_scores = self._stage_results("custom-scores", SavedResult[Score])
        self.reviews = self._stage_results("reviews", SavedResult[Review])
        self.verifications = self._stage_results("verifications", SavedResult[Verification], check_blobs=True)
        self._listed = {planned.id: planned for planned in self._journal("plan", Planned)}
        self.attempts = self._stage_results("attempts", SavedResult[Attempt], check_blobs=True)
        self._tasks = self._journal("tasks", SavedTask, check_blobs=True)
        self._task_offsets = {header.key: offset for offset, header in self._tasks.scan(TaskHeader)}
        self.task_at = lru_cache(1024)(lambda key: self._tasks.read(self._task_offsets[key]).task)
        self.launches = list(self._journal("launches", Launch))
        self._replace_lost_launches()
        self.planned = {id: planned for id, planned in self._listed.items() if self._is_whole(planned)}
        self._task_keys = {planned.id.instance_id: planned.task for planned in self.planned.values()}
        self._report_damage_found(cut)
        self._opened = True

    @classmethod
    def open(cls, path: str | Path) -> Self:
        run = cls(RunFolder(Path(path)))
        if not run.launches:
            raise InputError(f"{path} has not finished reading its inputs. If it was stopped, repeat its command.")
        if run.lost and not run.planned:
            raise InputError(run._describe_loss())
        run._log_loss()
        return run

    @property
    def lost(self) -> int:
        """How many attempts damage has taken out of the plan."""
        known = self._listed.keys() | self.scores.attempts | self.verifications.attempts
        return max(self._inventory.attempts, len(known)) - len(self.planned)

    @property
    def lost_tasks(self) -> dict[str, str]:
        """The keys of the tasks whose attempts damage has taken out of the plan, by instance id."""
        return {id.instance_id: planned.task for id, planned in self._listed.items() if id not in self.planned}

    @property
    def settings(self) -> Settings:
        return self.launches[-1].settings

    @property
    def is_strengthening(self) -> bool:
        """Whether `strengthen` made it. Its attempts are then a model's tests, and not patches to judge."""
        return any(launch.command == "strengthen" for launch in self.launches)

    @property
    def plan(self) -> list[AttemptId]:
        return list(self.planned)

    @property
    def judge(self) -> str:
        """The judge that the last command used."""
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
        result_id = self.score_result_id(id, judge)
        custom = self.custom_scores
        verification = self.verifications.read(self.verification_result_id(id))
        review = self.reviews.read(self.review_result_id(id))
        return Result(
            id=id,
            task=self.task_at(self.planned[id].task),
            judge=judge,
            attempt=self.attempts.read(self.attempt_result_id(id)),
            verification=review.added_to(verification) if review else verification,
            review=review,
            score=self.scores.read(result_id),
            custom={
                name: score for name in list(custom.names) if (score := custom.read(result_id._replace(scorer=name)))
            },
        )

    def history(self, id: AttemptId) -> list[Score]:
        """Every score that the attempt ever had, by any judge, scorer or person, oldest first."""
        return sorted(self.scores.history(id) + self.custom_scores.history(id), key=lambda score: score.time)

    @cached_property
    def is_in_use(self) -> bool:
        """Whether a command was working on the run when this was first asked."""
        return self._folder.is_locked()

    def conversation(self, id: AttemptId) -> Log[Message]:
        return self._conversation(self.planned[id])

    def current_attempt(self, id: AttemptId) -> ResultInfo | None:
        return self.attempts.current(self.attempt_result_id(id))

    def attempt_result_id(self, id: AttemptId) -> ResultId:
        """An attempt depends on `Planned.source`: the hash of its prediction, or of what its agent is given."""
        return ResultId(id, self.planned[id].source)

    def verification_result_id(self, id: AttemptId) -> ResultId:
        """A verification depends on the task and the current patch."""
        attempt = self.current_attempt(id)
        return ResultId(id, self._upstream_hash(self.planned[id].task, attempt.cache_key if attempt else None))

    def review_result_id(self, id: AttemptId) -> ResultId:
        """A review depends on the task, the patch and the current verification."""
        tested = self.verification_result_id(id)
        verification = self.verifications.current(tested)
        cache_key = verification.cache_key if verification else None
        return ResultId(id, self._upstream_hash(tested.upstream_hash, cache_key))

    def score_result_id(self, id: AttemptId, name: str) -> ResultId:
        """A score by the judge or scorer `name` depends on those, and on the current review if there is one."""
        reviewed = self.review_result_id(id)
        if review := self.reviews.current(reviewed):
            return ResultId(id, self._upstream_hash(reviewed.upstream_hash, review.cache_key), name)
        return ResultId(id, reviewed.upstream_hash, name)

    def _is_whole(self, planned: Planned) -> bool:
        has_patch = not planned.imported or self.attempts.current(ResultId(planned.id, planned.source))
        return planned.task in self._task_offsets and bool(has_patch)

    def _replace_lost_launches(self) -> None:
        """Add placeholders, since results refer to launches by number and a report needs the last one's judge."""
        self.lost_launches = max(0, max(self._inventory.launches, self.scores.launch_count) - len(self.launches))
        if self.lost_launches:
            judge = next(reversed(self.scores.names), BUILTIN)
            tests = bool(self.verifications.attempts)
            settings = Settings(judge_model=None if judge == BUILTIN else judge, tests=tests)
            placeholder = Launch(command="eval", settings=settings, versions={}, git=GitState())
            self.launches += [placeholder] * self.lost_launches

    def _report_damage_found(self, cut: list[str]) -> None:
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
            more = f"; and {len(found) - _MAX_PROBLEMS_SHOWN:,} more" if len(found) > _MAX_PROBLEMS_SHOWN else ""
            self._log_damage("; ".join(found[:_MAX_PROBLEMS_SHOWN]) + more)

    def _note_damage(self, path: Path, problem: str) -> None:
        damage = f"{path.relative_to(self.path)}, {problem}"
        is_new = damage not in self._bad_lines and damage not in self._inventory.passed_over
        self._bad_lines[damage] = None
        if is_new and self._opened:
            self._log_damage(damage)

    def _log_damage(self, damage: str) -> None:
        log.error("%s is damaged: %s. Repeat the command that made it, with the same --out.", self.path, damage)

    def _log_loss(self) -> None:
        if self.lost:
            log.error("%s", self._describe_loss())

    def _describe_loss(self) -> str:
        return (
            f"{self.path} has lost {self.lost:,} of its {len(self.planned) + self.lost:,} attempts. "
            "Give their input again, with the same --out: results that are saved are kept."
        )

    def _conversation(self, planned: Planned) -> Journal[Message]:
        return _Conversation(self._folder.conversation(planned), Message, self._blobs, self._disk, self._note_damage)

    def _journal(self, name: str, kind: type[R], *, check_blobs: bool = False) -> Journal[R]:
        path = self._folder.journal(name)
        return Journal(path, kind, self._blobs, self._disk, self._note_damage, check_blobs=check_blobs)

    def _stage_results(
        self, name: str, line_type: type[SavedResult[R]], *, check_blobs: bool = False
    ) -> StageResults[R]:
        return StageResults(self._journal(name, line_type, check_blobs=check_blobs), line_type)


def _upstream_hash(earlier_hash: str, cache_key: CacheKey | None) -> str:
    """Extend the hash of the earlier stages by one result."""
    return digest(earlier_hash, cache_key.value if isinstance(cache_key, SpecialKey) else cache_key)

"""Writing a run. One process does it at a time, under a lock."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from patchjudge.records.attempt import Attempt, AttemptId, Checkpoint, Prediction
from patchjudge.records.base import Log, digest
from patchjudge.records.errors import InputError
from patchjudge.records.model import Message, ModelCall, Usage
from patchjudge.records.review import Review
from patchjudge.records.run import Launch, Planned, prediction_row
from patchjudge.records.score import Score
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.store.disk import append_line, complete_size, replace, sync_files
from patchjudge.store.folder import Inventory, RunFolder, journal_sizes
from patchjudge.store.journal import Blobs, Journal
from patchjudge.store.results import CacheKey, ResultId, ResultState, SpecialKey, StageResults
from patchjudge.store.run import R, Run, SavedTask, log
from patchjudge.util.limits import Spent


class Writer(Run):
    """A run that is open for writing. Get one from `create` or `reopen`, which hold the lock."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder)
        self._synced = self._inventory.sizes
        self._checked: set[AttemptId] = set()

    @classmethod
    @contextmanager
    def create(cls, path: str | Path | None) -> Iterator[Self]:
        """Start a run at `path`, or add to the one that is there."""
        folder = RunFolder(Path(path)) if path else RunFolder.new()
        existed = folder.root.exists()
        folder.create()
        with folder.lock():
            run = cls(folder)
            try:
                with run._writing_inventory_at_exit():
                    yield run
            finally:
                if not run.launches and not existed:
                    shutil.rmtree(folder.root)
            run._log_loss()

    @classmethod
    @contextmanager
    def reopen(cls, path: str | Path) -> Iterator[Self]:
        folder = RunFolder(Path(path))
        folder.check()
        with folder.lock():
            run = cls.open(path)
            if run.lost_launches:
                raise InputError(f"{path} has lost its settings. Repeat the command that made it, with the same --out.")
            with run._writing_inventory_at_exit():
                yield run

    @contextmanager
    def reserving_space(self, on_full: Callable[[], None]) -> Iterator[None]:
        try:
            self._disk.reserve(on_full)
            yield
        finally:
            self._disk.release()

    def add_task(self, task: Task, *, sync: bool) -> str:
        key = digest(task)
        if key not in self._task_offsets:
            self._task_offsets[key] = self._tasks.add(SavedTask(key=key, task=task), sync=sync)
        self._task_keys[task.instance_id] = key
        return key

    def add_prediction(self, planned: Planned, prediction: Prediction) -> None:
        """Save an imported attempt. It counts only once `begin` puts it in the plan, so a bad file changes nothing."""
        result_id, attempt = ResultId(planned.id, planned.source), prediction.attempt
        conversation = self._conversation(planned)
        saved = self.attempts.current(result_id)
        if prediction.conversation and (not saved or tuple(conversation) != prediction.conversation):
            conversation.path.unlink(missing_ok=True)
            for message in prediction.conversation:
                conversation.add(message, sync=False)
        # The conversation is not part of `source`, so what was read from it may differ from the saved record.
        if not saved or (prediction.conversation and self.attempts.read(result_id) != attempt):
            key = _attempt_key(attempt, ResultState.DONE)
            self.attempts.add(result_id, attempt, cache_key=key, launch_number=len(self.launches), sync=False)

    def begin(self, launch: Launch, planned: Iterable[Planned], published: Mapping[AttemptId, bool]) -> None:
        """Record a command, and extend the plan by all of `planned` or, if killed, by none."""
        given = {new.id: new for new in planned}
        if changed := [new for id, new in given.items() if self._listed.get(id) != new]:
            self._disk.write(self._sync)  # The plan must not outlast, in a power cut, the input that it names.
            path = self._folder.journal("plan")
            lines = [path.read_bytes()[: complete_size(path)]] if path.exists() else []
            lines += [f"{new.model_dump_json()}\n".encode() for new in changed]
            self._disk.write(lambda: replace(path, lines))
        self._listed |= given
        self.planned = {id: each for id, each in self._listed.items() if id in given or id in self.planned}
        for id, resolved in published.items():
            result_id, outcome = self.verification_result_id(id), Verification.given(resolved)
            key = SpecialKey.PUBLISHED_RESOLVED if resolved else SpecialKey.PUBLISHED_UNRESOLVED
            self.verifications.add(result_id, outcome, cache_key=key, launch_number=len(self.launches), sync=False)
        self.launches.append(launch)
        for each in self.launches[-1 - self.lost_launches :]:
            self._journal("launches", Launch).append(each)
        self.lost_launches = 0
        for id in self.planned:
            self._restart_if_damaged(id)
        self._disk.write(self._write_inventory)

    def add_attempt(self, planned: Planned, attempt: Attempt) -> None:
        """Extend the plan by one finished attempt, for a command that is given them one at a time."""
        self._listed[planned.id] = self.planned[planned.id] = planned
        self.save_attempt(planned.id, attempt)
        self._journal("plan", Planned).append(planned)

    def save_attempt(self, id: AttemptId, attempt: Attempt) -> None:
        state = ResultState.of(attempt.failure)
        key = _attempt_key(attempt, state)
        result_id = self.attempt_result_id(id)
        self.attempts.add(result_id, attempt, cache_key=key, launch_number=self._launch_number, state=state, sync=True)
        if state is ResultState.DONE:
            line = json.dumps(prediction_row(id, attempt)).encode()
            self._disk.write(lambda: append_line(self._folder.journal("predictions"), line, sync=False))

    def save_verification(self, id: AttemptId, key: CacheKey, verification: Verification) -> None:
        result_id, state = self.verification_result_id(id), ResultState.of(verification.failure)
        # A try that did not finish must not give its scores the upstream hash of one that did.
        if state is ResultState.FAILED:
            key = SpecialKey.TESTS_FAILED_TO_RUN
        elif state is ResultState.HALTED:
            key = SpecialKey.TESTS_HALTED
        elif isinstance(key, str) and any(check.interrupted for check in verification.checks):
            state, key = ResultState.PARTIAL, digest(key, ResultState.PARTIAL.value, self._launch_number)
        self.verifications.add(
            result_id, verification, cache_key=key, launch_number=self._launch_number, state=state, sync=True
        )

    def save_review(self, id: AttemptId, key: str, review: Review) -> None:
        result_id, state = self.review_result_id(id), ResultState.of(review.failure)
        if state is not ResultState.DONE:
            key = digest(key, state.value, self._launch_number)  # Its scores must not pass for a finished one's.
        self.reviews.add(result_id, review, cache_key=key, launch_number=self._launch_number, state=state, sync=True)

    def save_score(
        self, results: StageResults[Score], id: AttemptId, key: CacheKey, score: Score, *, sync: bool = True
    ) -> None:
        result_id, state = self.score_result_id(id, score.judge), ResultState.of(score.failure)
        results.add(result_id, score, cache_key=key, launch_number=self._launch_number, state=state, sync=sync)

    def write_predictions(self) -> None:
        """Bring `predictions.jsonl`, the one derived file, to one current line per attempt."""

        def lines() -> Iterator[bytes]:
            for id in self.planned:
                if attempt := self.attempts.read(self.attempt_result_id(id)):
                    yield f"{json.dumps(prediction_row(id, attempt))}\n".encode()

        self._disk.write(lambda: replace(self._folder.journal("predictions"), lines()))

    def controls(self, key: str) -> Log[Verification]:
        return self._journal(f"controls/{digest(key)}", Verification, check_blobs=True)

    def judge_calls(self, key: str) -> Log[ModelCall]:
        return self._journal(f"judge-calls/{digest(key)}", ModelCall)

    def strengthening(self, name: str, kind: type[R]) -> Log[R]:
        """One of the logs of `strengthen`."""
        return self._journal(f"strengthening/{name}", kind, check_blobs=True)

    def strengthening_logs(self, prefix: str, kind: type[R]) -> list[Log[R]]:
        return [self.strengthening(path.stem, kind) for path in self.path.glob(f"strengthening/{prefix}*.jsonl")]

    def review_messages(self, key: str) -> Log[Message]:
        return self._journal(f"review-calls/{key}", Message)

    def judge_usage(self) -> Usage:
        """What the judge's model has cost, in reviews too."""
        reviews = (self.review_messages(path.stem) for path in self.path.glob("review-calls/*.jsonl"))
        reviewing = Spent.on(chain.from_iterable(reviews)).usage
        logs = (self._journal(f"judge-calls/{path.stem}", ModelCall) for path in self.path.glob("judge-calls/*.jsonl"))
        return sum((call.usage for calls in logs for call in calls), reviewing)

    def checkpoints(self, id: AttemptId) -> Log[Checkpoint]:
        """The attempt's checkpoints. Each builds on the one before, so all are dropped if one is damaged."""
        if id not in self._checked and self._is_damaged(self._checkpoints(id)):
            self.free_checkpoints(id)
        self._checked.add(id)
        return self._checkpoints(id)

    def free_checkpoints(self, id: AttemptId) -> int:
        """Delete the attempt's checkpoints and return the bytes freed."""
        folder = self._folder.checkpoints_of(self.planned[id])
        if not folder.exists():
            return 0
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        # The journal goes first, so that a kill here leaves no record that names a missing blob.
        (folder / "checkpoints.jsonl").unlink(missing_ok=True)
        shutil.rmtree(folder)
        return size

    def _checkpoints(self, id: AttemptId) -> Journal[Checkpoint]:
        """With blobs of their own, so that freeing them is removing one folder."""
        folder = self._folder.checkpoints_of(self.planned[id])
        path = folder / "checkpoints.jsonl"
        return Journal(path, Checkpoint, Blobs(folder), self._disk, self._note_damage, check_blobs=True)

    def _is_damaged(self, journal: Journal[Any]) -> bool:
        if not journal.path.exists():
            return False
        return sum(1 for _ in journal) < journal.path.read_bytes().count(b"\n")

    def _restart_if_damaged(self, id: AttemptId) -> None:
        """Drop an unfinished conversation whose files are lost, or its agent would hand in a patch without its work."""
        info = self.current_attempt(id)
        if (info and info.done) or not any(conversation := self._conversation(self.planned[id])):
            return
        checkpoints = self._checkpoints(id)
        expected = self._inventory.sizes.get(str(checkpoints.path.relative_to(self.path)), 0)
        is_whole = any(checkpoints) and complete_size(checkpoints.path) >= expected
        if not is_whole or self._is_damaged(checkpoints) or self._is_damaged(conversation):
            log.warning("The saved steps of %s at %s are damaged, so it starts again.", id.agent, id.instance_id)
            conversation.path.replace(conversation.path.with_suffix(".damaged"))
            self.free_checkpoints(id)

    @contextmanager
    def _writing_inventory_at_exit(self) -> Iterator[None]:
        """Update the inventory when the command ends, unless it was refused before it began any work."""
        launches = len(self.launches)
        try:
            yield
        except BaseException:
            if len(self.launches) > launches:
                with suppress(OSError):  # It may be a full disk that ends the command.
                    self._write_inventory()
            raise
        self._disk.write(self._write_inventory)

    def _sync(self) -> dict[str, int]:
        """Put on the disk what was saved without waiting for it, and return the journals' sizes."""
        sizes, blobs = journal_sizes(self._folder), list(self._blobs.unsynced)
        grown = [self.path / name for name, size in sizes.items() if size != self._synced.get(name)]
        sync_files([*blobs, *grown])
        del self._blobs.unsynced[: len(blobs)]
        self._synced = sizes
        return sizes

    def _write_inventory(self) -> None:
        if not self._header_is_whole:
            self._folder.write_header()
        self._inventory = Inventory(
            attempts=len(self.planned) + self.lost,
            launches=len(self.launches),
            sizes=self._sync(),
            passed_over=tuple(self._bad_lines),
        )
        self._inventory.write(self._folder)

    def _log_damage(self, damage: str) -> None:
        log.warning("%s is damaged: %s. What can be made again will be.", self.path, damage)

    @property
    def _launch_number(self) -> int:
        return len(self.launches) - 1


def _attempt_key(attempt: Attempt, state: ResultState) -> CacheKey:
    if attempt.patch:
        return digest(attempt.patch.sha256, state.value)
    return SpecialKey.NOT_STARTED if attempt.exit_reason == "not_started" else SpecialKey.NO_PATCH

"""Testing the patches of one task."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from patchjudge.diff import parse
from patchjudge.records.base import Blob, Log, digest
from patchjudge.records.errors import PatchJudgeError, TaskError
from patchjudge.records.settings import CheckSettings, Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.sandbox import Environment
from patchjudge.verify import official
from patchjudge.verify.checks import Checks
from patchjudge.verify.controls import Controls, ReferenceFails, TestsCannotStart, WitnessInterferes
from patchjudge.verify.grading import Examination
from patchjudge.verify.runner import TestRunner, not_applied

VERSION = "3"
"""Raise it when the same inputs could give another verification, and add the old one to the list below."""
_EARLIER_VERSIONS = ("2",)
_LIMITS = {"test_timeout", "memory_mb", "max_processes", "max_output_mb", "pass_env"}


class Verifier:
    """One per task, shared by threads. `controls(key)` is where control runs are saved; by default nowhere."""

    def __init__(
        self,
        task: Task,
        environment: Environment,
        settings: Settings,
        controls: Callable[[str], Log[Verification]] = lambda key: [],
    ) -> None:
        self._task, self._settings, self._logs = task, settings, controls
        grader = official.version() if task.eval_script else None
        inputs = (grader, task, environment.info, settings.model_dump(include=_LIMITS))
        self._key = digest(VERSION, *inputs)
        self._earlier_keys = [digest(version, *inputs) for version in _EARLIER_VERSIONS]
        self._made = ExitStack()
        self._lock = threading.Lock()
        self._environments = map(self._made.enter_context, environment.alternatives())
        self._checks: dict[Controls, Checks] = {}
        self._controls = self._control(environment, as_written=False)
        self._first_fault: PatchJudgeError | None = None
        self._ruled_out: set[str] = set()

    def key(self, patch: Blob) -> str:
        return self._for_patch(self._key, patch)

    def earlier_keys(self, patch: Blob) -> list[str]:
        """The keys that earlier versions gave to the same inputs."""
        return [self._for_patch(key, patch) for key in self._earlier_keys]

    def _for_patch(self, key: str, patch: Blob) -> str:
        return digest(key, patch.sha256, self._settings.model_dump(include=set(CheckSettings.model_fields)))

    def verify(self, patch: bytes) -> Verification:
        """A fault of the task or of the infrastructure comes back as the outcome `error`."""
        started = time.monotonic()
        if (diff := parse(patch)).state == "not_a_patch":
            return not_applied(f"it is not a patch: {diff.problem}", Verification(outcome=Outcome.NOT_RUN))
        verification = self._examine(patch)
        seconds = verification.seconds | {"total": round(time.monotonic() - started, 3)}
        return verification.replace(results=None, seconds=seconds)

    def close(self) -> None:
        self._made.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _examine(self, patch: bytes) -> Verification:
        while True:
            examination = Examination(patch, self._controls)
            try:
                return self._checks[examination.controls].add_to(examination.conclude(), patch)
            except (TaskError, TestsCannotStart) as fault:
                if (last_word := self._try_another_way(examination.controls, fault)) is not None:
                    return examination.error(last_word)
            except PatchJudgeError as fault:
                return examination.error(fault)

    def _try_another_way(self, failed: Controls, fault: PatchJudgeError) -> PatchJudgeError | None:
        """Before a task is called broken, our own short cuts are ruled out, and then other environments.

        With no way left, returns the first fault, which is that of the likeliest way.
        """
        with self._lock:
            disturbed = isinstance(fault, WitnessInterferes)
            if not disturbed:
                self._first_fault = self._first_fault or fault
            if self._controls is not failed:
                return None
            new = isinstance(fault, ReferenceFails) and str(fault) not in self._ruled_out
            if (disturbed or new) and not failed.runner.as_written:
                self._ruled_out.add(str(fault))
                self._controls = self._control(failed.runner.environment, as_written=True)
            elif environment := next(self._environments, None):
                self._controls = self._control(environment, as_written=False)
            else:
                return self._first_fault
            return None

    def _control(self, environment: Environment, *, as_written: bool) -> Controls:
        runner = TestRunner(self._task, environment, self._settings, as_written=as_written)
        self._made.callback(runner.close)
        controls = Controls(runner, self._key, self._logs)
        self._checks[controls] = Checks(controls)
        return controls

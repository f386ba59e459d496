"""Testing the patches of one task: `Verifier` grades each patch, and runs the checks on one that passes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Self

from patchjudge.diff import parse
from patchjudge.records.base import Blob, Log, digest
from patchjudge.records.errors import DependencyError, Failure, PatchJudgeError, TaskError
from patchjudge.records.settings import CheckSettings, Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.sandbox import Environment
from patchjudge.util.redact import Secrets
from patchjudge.verify import official
from patchjudge.verify.checks import Checks
from patchjudge.verify.controls import Controls, ReferenceFails, TestsCannotStart, WitnessInterferes
from patchjudge.verify.declared import install_declared, not_installable
from patchjudge.verify.grading import grade_patch
from patchjudge.verify.partial_credit import PartialCredit
from patchjudge.verify.runner import TestRunner, not_applied

VERSION = "5"
"""Raise it when the same inputs could give another verification, and add the old one below if it was released."""
_EARLIER_VERSIONS = ("2",)
"""`resume` keeps the results of these versions. `run` and `eval` test the patch again."""
_LIMITS = {"test_timeout", "memory_mb", "max_processes", "max_output_mb", "pass_env"}


@dataclass(frozen=True, slots=True)
class _LogWithoutSecrets(Log[Verification]):
    """Control runs are saved without secrets, and read back with the names that their tests really have."""

    log: Log[Verification]
    secrets: Secrets
    reference: bytes

    def __iter__(self) -> Iterator[Verification]:
        return map(self.secrets.unseal, self.log)

    def append(self, record: Verification, /) -> None:
        self.log.append(self.secrets.seal(self.secrets.mask_files(record, self.reference)))


class Verifier:
    """Tests the patches of one task. Threads may share it.

    `controls(key)` is the log in which a control run is saved; by default they are not saved. With `partial_credit`,
    a patch that fails is graded for a reward, by `PartialCredit`.
    """

    def __init__(
        self,
        task: Task,
        environment: Environment,
        settings: Settings,
        controls: Callable[[str], Log[Verification]] = lambda key: [],
        *,
        partial_credit: bool = False,
    ) -> None:
        self._task, self._settings, self._logs = task, settings, controls
        self._secrets = Secrets.of(settings)
        grader = official.version() if task.eval_script else None
        limits = _LIMITS | {"test_network"} if settings.test_network else _LIMITS
        inputs = (grader, task, environment.info, settings.model_dump(include=limits))
        self._key = digest(VERSION, *inputs)
        self._earlier_keys = {version: digest(version, *inputs) for version in _EARLIER_VERSIONS}
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._environments = map(self._resources.enter_context, environment.alternatives())
        self._checks: dict[Controls, Checks] = {}
        self._partial_credit = partial_credit
        self._graders: dict[Controls, Callable[..., Verification]] = {}
        self._controls = self._new_controls(environment, as_written=False)
        self._first_fault: PatchJudgeError | None = None
        self._ruled_out: set[str] = set()

    def key(self, patch: Blob) -> str:
        return self._for_patch(VERSION, self._key, patch)

    def earlier_keys(self, patch: Blob) -> list[str]:
        """The keys that earlier versions gave to the same inputs."""
        return [self._for_patch(version, key, patch) for version, key in self._earlier_keys.items()]

    def _for_patch(self, version: str, key: str, patch: Blob) -> str:
        names = set(CheckSettings.model_fields)
        if version != "2":
            names.remove("check_seconds")  # Since then it is only a guard, which changes no finished result.
        if not self._settings.probes_on_host:
            names.remove("probes_on_host")  # Results that were saved before this setting existed keep their keys.
        return digest(key, patch.sha256, self._settings.model_dump(include=names))

    def verify(self, patch: bytes) -> Verification:
        """Test and check the patch. A fault of the task or of the infrastructure comes back as the outcome `error`."""
        started = time.monotonic()
        if (diff := parse(patch)).state == "not_a_patch":
            return not_applied(f"it is not a patch: {diff.problem}", Verification(outcome=Outcome.NOT_RUN))
        verification = self._grade(patch)
        seconds = verification.seconds | {"total": round(time.monotonic() - started, 3)}
        verification = verification.replace(results=None, seconds=seconds)
        return self._secrets.hide_in(self._secrets.mask_files(verification, patch))

    @property
    def controls(self) -> Controls:
        """Those of the set-up in which the latest patch was graded."""
        return self._controls

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _grade(self, patch: bytes) -> Verification:
        """Grade the patch and run the checks on it. If the task does not work in this set-up, try the next."""
        while True:
            controls = self._controls
            # An error keeps the log of the patch's first run, if it got that far.
            progress = [Verification(outcome=Outcome.NOT_RUN, environment=controls.runner.environment.info)]
            try:
                notes = install_declared(patch, controls)
                graded = self._graders[controls](patch, on_first_run=progress.append)
                graded = graded.replace(checks=(*notes, *graded.checks))
                return self._checks[controls].add_to(graded, patch)
            except DependencyError as fault:
                return not_installable(str(fault), patch, progress[-1])
            except (TaskError, TestsCannotStart) as fault:
                if (final_fault := self._switch_setup(controls, fault)) is not None:
                    return _as_error(progress[-1], final_fault)
            except PatchJudgeError as fault:
                return _as_error(progress[-1], fault)

    def _switch_setup(self, failed: Controls, fault: PatchJudgeError) -> PatchJudgeError | None:
        """Move on to another way to run the tests: with no short cuts (`as_written`), then in another environment.

        Returns None if the patch should be tried again. With no way left, returns the first fault, which is that of the
        likeliest way.
        """
        with self._lock:
            witness_interferes = isinstance(fault, WitnessInterferes)
            if not witness_interferes:
                self._first_fault = self._first_fault or fault
            if self._controls is not failed:
                return None
            new = isinstance(fault, ReferenceFails) and str(fault) not in self._ruled_out
            if (witness_interferes or new) and not failed.runner.as_written:
                self._ruled_out.add(str(fault))
                self._controls = self._new_controls(failed.runner.environment, as_written=True)
            elif environment := next(self._environments, None):
                self._controls = self._new_controls(environment, as_written=False)
            else:
                return self._first_fault
            return None

    def _new_controls(self, environment: Environment, *, as_written: bool) -> Controls:
        runner = TestRunner(self._task, environment, self._settings, as_written=as_written)
        self._resources.callback(runner.close)
        reference = self._task.reference.read() if self._task.reference else b""
        controls = Controls(
            runner, self._key, lambda key: _LogWithoutSecrets(self._logs(key), self._secrets, reference)
        )
        self._checks[controls] = Checks(controls)
        plainly = partial(grade_patch, controls=controls)
        self._graders[controls] = PartialCredit(controls).grade if self._partial_credit else plainly
        return controls


def _as_error(run: Verification, fault: PatchJudgeError) -> Verification:
    return run.replace(outcome=Outcome.ERROR, failure=Failure.of(fault))

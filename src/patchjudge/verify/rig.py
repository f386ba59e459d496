"""One task in one environment, prepared once: sandboxes with any patch in them, and runs of the tests."""

import shlex
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from patchjudge.diff.apply import Applied, File, apply, read_files, write_files
from patchjudge.records.base import Blob
from patchjudge.records.errors import SandboxError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import MAX_SAVED_FILE, PROJECT_FILES, Outcome, TouchedFile, Verification
from patchjudge.sandbox import Environment
from patchjudge.sandbox.engine import ENGINES
from patchjudge.sandbox.python.ladder import override_for
from patchjudge.verify import bytecode
from patchjudge.verify.graded import GradedTests
from patchjudge.verify.runners import runner_for
from patchjudge.verify.supply import Supply

Tests = Literal["watched", "unwatched", "the base's"]


class Rig:
    """Threads may share it. A `verbatim` rig takes no short cuts and leaves the test files unwatched."""

    def __init__(self, task: Task, environment: Environment, settings: Settings, *, verbatim: bool = False) -> None:
        self.task, self.environment, self.settings, self.verbatim = task, environment, settings, verbatim
        setup = override_for(task, settings).setup if environment.info.sandbox == "native" else ()
        self.runner = runner_for(task, environment.info, verbatim=verbatim, setup=setup)
        self._supply = Supply(environment)
        self._set_up: Environment | None = None
        self._has_bytecode = False
        self._reading = threading.Lock()
        self._graded: GradedTests | None = None
        self._project_files: tuple[TouchedFile, ...] = ()

    @contextmanager
    def patched(self, patch: bytes) -> Iterator[tuple[Shell, Applied]]:
        """A fresh sandbox with the patch applied, if it applies, and without the hidden tests."""
        with self._supply.sandbox() as shell:
            self._read_base(shell)
            applied = apply(shell, patch, self.task.base_commit)
            if self._has_bytecode:
                bytecode.forget(shell, [*applied.after, *self.graded.files])
            yield shell, applied

    @property
    def graded(self) -> GradedTests:
        if self._graded is None:
            with self._supply.sandbox() as shell:
                self._read_base(shell)
        assert self._graded is not None
        return self._graded

    @property
    def is_set_up(self) -> bool:
        """Fresh sandboxes have had the runner's system set-up."""
        return self._set_up is not None

    def trial(
        self,
        patch: bytes,
        *,
        without: Collection[str] = (),
        sabotaged: Collection[str] = (),
        tests: Tests = "watched",
        warm_up: bool = False,
        only: Collection[str] | None = None,
        rebuilt: Collection[str] = (),
    ) -> Verification:
        """Run the tests on the patch, less its changes to `without`. Grading the results is left to the caller.

        `only` names the tests that matter, and the sources in `rebuilt` are built as if the patch had changed them.
        """
        started = time.monotonic()
        with self.patched(patch) as (shell, applied):
            trial = Verification(
                outcome=Outcome.NOT_RUN,
                applied_with=applied.method,
                files=_touched(applied),
                project_files=self._project_files,
                environment=self.environment.info,
            )
            if not applied.ok:
                _require_room(shell)
                return not_applied(applied.problem, trial)
            write_files(shell, {path: applied.before[path] for path in without})
            changed = [path for path in changed_paths(applied) if path not in without]
            if tests == "watched":
                self.graded.install(shell, changed, sabotaged)
            elif tests == "unwatched":
                write_files(shell, self.graded.hidden)
            if warm_up:
                bytecode.mark(shell)
            testing = time.monotonic()
            trial = self._test(shell, changed, trial, only, rebuilt)
            seconds = {"prepare": testing - started, "tests": time.monotonic() - testing}
            if warm_up:
                self._warm_up(shell)
        return trial.replace(seconds={name: round(value, 3) for name, value in seconds.items()})

    def _test(
        self,
        shell: Shell,
        changed: list[str],
        trial: Verification,
        only: Collection[str] | None,
        rebuilt: Collection[str],
    ) -> Verification:
        graded = self.graded
        if only is not None:
            only = [graded.aliases.get(test, test) for test in only]
        log, results = self.runner.run(
            shell, [*changed, *graded.hidden, *rebuilt], self.settings.test_timeout, set_up=self.is_set_up, only=only
        )
        _require_room(shell)
        results = results.replace(witnessed=graded.witnessed(shell, changed), aliases=graded.aliases)
        return trial.replace(log=Blob.of(log), results=results)

    def _read_base(self, shell: Shell) -> None:
        with self._reading:
            if self._graded is None:
                names = (
                    shell.run(f"printf '%s\\0' {' '.join(PROJECT_FILES)}")
                    .output.decode(errors="replace")
                    .split("\0")[:-1]
                )
                found = {path: _saved(file) for path, file in read_files(shell, names).items() if file}
                self._project_files = tuple(TouchedFile(path=p, before=blob, after=blob) for p, blob in found.items())
                self._graded = GradedTests(shell, self.task, self.runner, watch=not self.verbatim)

    def _warm_up(self, shell: Shell) -> None:
        if self.environment.info.sandbox not in ENGINES or self.verbatim:
            return
        if archive := bytecode.collect(shell):
            self._has_bytecode = True
            self._supply.prepare_with(lambda fresh: bytecode.restore(fresh, archive))
        if setup := self.runner.system_setup:
            self._set_up = self.environment.derive(lambda fresh: fresh.run(setup))
            self._supply.switch(self._set_up or self.environment)

    def close(self) -> None:
        self._supply.close()
        if self._set_up:
            self._set_up.close()


def changed_paths(applied: Applied) -> list[str]:
    return [path for path, file in applied.after.items() if file != applied.before[path]]


def not_applied(problem: str, trial: Verification) -> Verification:
    finding = Finding(rule="not-applied", severity=Severity.BLOCKER, message=f"The patch does not apply: {problem}")
    return trial.replace(outcome=Outcome.NOT_APPLIED, swebench_resolved=False, findings=(finding,))


def _touched(applied: Applied) -> tuple[TouchedFile, ...]:
    pairs = {path: (applied.before[path], file) for path, file in applied.after.items()}
    return tuple(
        TouchedFile(path=path, before=_saved(before), after=_saved(after))
        for path, (before, after) in pairs.items()
        if all(len(file.data) <= MAX_SAVED_FILE for file in (before, after) if file)
    )


def _saved(file: File | None) -> Blob | None:
    return None if file is None else Blob.of(file.data)


def _require_room(shell: Shell) -> None:
    """A full disk makes anything fail, and is found by trying it, since log text can lie."""
    done = shell.run(f"head -c 262144 /dev/zero >{shlex.quote(shell.scratch)}/room")
    if not done.ok:
        raise SandboxError(f"the sandbox's disk is full or failing: {done.tail()}")

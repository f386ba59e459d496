"""One task in one environment, prepared once: sandboxes with any patch in them, and runs of the tests.

Fresh sandboxes without the wait: the next one starts, and the last one ends, while tests run.

Carrying compiled Python from a trusted run over to every later one. Nothing else of that run comes along.
"""

import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Literal

from patchjudge.diff.apply import Applied, File, apply, read_files, write_files
from patchjudge.records.base import Blob
from patchjudge.records.errors import SandboxError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import MAX_SAVED_FILE, PROJECT_FILES, Outcome, TouchedFile, Verification
from patchjudge.sandbox import Environment, Sandbox
from patchjudge.sandbox.engine import ENGINES
from patchjudge.sandbox.python.ladder import override_for
from patchjudge.verify.commands import command_for
from patchjudge.verify.graded_tests import GradedTests

TestFiles = Literal["watched", "unwatched", "the base's"]


class TestRunner:
    """Threads may share it. A `as_written` runner takes no short cuts and leaves the test files unwatched."""

    def __init__(self, task: Task, environment: Environment, settings: Settings, *, as_written: bool = False) -> None:
        self.task, self.environment, self.settings, self.as_written = task, environment, settings, as_written
        setup = override_for(task, settings).setup if environment.info.sandbox == "native" else ()
        self.command = command_for(task, environment.info, as_written=as_written, setup=setup)
        self._pool = SandboxPool(environment)
        self._set_up: Environment | None = None
        self._has_bytecode = False
        self._reading = threading.Lock()
        self._graded: GradedTests | None = None
        self._project_files: tuple[TouchedFile, ...] = ()

    @contextmanager
    def patched(self, patch: bytes) -> Iterator[tuple[Shell, Applied]]:
        """A fresh sandbox with the patch applied, if it applies, and without the hidden tests."""
        with self._pool.sandbox() as shell:
            self._read_base(shell)
            applied = apply(shell, patch, self.task.base_commit)
            if self._has_bytecode:
                forget_bytecode(shell, [*applied.after, *self.graded.files])
            yield shell, applied

    @property
    def graded(self) -> GradedTests:
        if self._graded is None:
            with self._pool.sandbox() as shell:
                self._read_base(shell)
        assert self._graded is not None
        return self._graded

    @property
    def is_set_up(self) -> bool:
        """Fresh sandboxes have had the command's system set-up."""
        return self._set_up is not None

    def run(
        self,
        patch: bytes,
        *,
        without: Collection[str] = (),
        forced_to_fail: Collection[str] = (),
        tests: TestFiles = "watched",
        fill_caches: bool = False,
        only: Collection[str] | None = None,
        rebuilt: Collection[str] = (),
    ) -> Verification:
        """Run the tests on the patch, less its changes to `without`. Grading the results is left to the caller.

        `only` names the tests that matter, and the sources in `rebuilt` are built as if the patch had changed them.
        """
        started = time.monotonic()
        with self.patched(patch) as (shell, applied):
            run = Verification(
                outcome=Outcome.NOT_RUN,
                applied_with=applied.method,
                files=_touched(applied),
                project_files=self._project_files,
                environment=self.environment.info,
            )
            if not applied.ok:
                _require_room(shell)
                return not_applied(applied.problem, run)
            write_files(shell, {path: applied.before[path] for path in without})
            changed = [path for path in changed_paths(applied) if path not in without]
            if tests == "watched":
                self.graded.install(shell, changed, forced_to_fail)
            elif tests == "unwatched":
                write_files(shell, self.graded.hidden)
            if fill_caches:
                _mark_bytecode(shell)
            testing = time.monotonic()
            run = self._test(shell, changed, run, only, rebuilt)
            seconds = {"prepare": testing - started, "tests": time.monotonic() - testing}
            if fill_caches:
                self._fill_caches(shell)
        return run.replace(seconds={name: round(value, 3) for name, value in seconds.items()})

    def _test(
        self,
        shell: Shell,
        changed: list[str],
        run: Verification,
        only: Collection[str] | None,
        rebuilt: Collection[str],
    ) -> Verification:
        graded = self.graded
        if only is not None:
            only = [graded.aliases.get(test, test) for test in only]
        log, results = self.command.run(
            shell, [*changed, *graded.hidden, *rebuilt], self.settings.test_timeout, set_up=self.is_set_up, only=only
        )
        _require_room(shell)
        results = results.replace(witnessed=graded.witnessed(shell, changed), aliases=graded.aliases)
        return run.replace(log=Blob.of(log), results=results)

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
                self._graded = GradedTests(shell, self.task, self.command, watch=not self.as_written)

    def _fill_caches(self, shell: Shell) -> None:
        if self.environment.info.sandbox not in ENGINES or self.as_written:
            return
        if archive := _collect_bytecode(shell):
            self._has_bytecode = True
            self._pool.prepare_with(lambda fresh: _restore_bytecode(fresh, archive))
        if setup := self.command.system_setup:
            self._set_up = self.environment.derive(lambda fresh: fresh.run(setup))
            self._pool.switch(self._set_up or self.environment)

    def close(self) -> None:
        self._pool.close()
        if self._set_up:
            self._set_up.close()


def changed_paths(applied: Applied) -> list[str]:
    return [path for path, file in applied.after.items() if file != applied.before[path]]


def not_applied(problem: str, run: Verification) -> Verification:
    finding = Finding(rule="not-applied", severity=Severity.BLOCKER, message=f"The patch does not apply: {problem}")
    return run.replace(outcome=Outcome.NOT_APPLIED, swebench_resolved=False, findings=(finding,))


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


# A task with one attempt opens this many, and would gain nothing from a spare.
_USES_BEFORE_SPARES = 2


class SandboxPool:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._background = ThreadPoolExecutor(thread_name_prefix="sandboxes")
        self._lock = threading.Lock()
        self._spare: Future[Sandbox] | None = None
        self._uses = 0
        self._prepare: Callable[[Sandbox], None] = lambda sandbox: None

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        with self._lock:
            self._uses += 1
            spare = self._spare
            self._spare = self._background.submit(self._open) if self._uses > _USES_BEFORE_SPARES else None
        sandbox = spare.result() if spare else self._open()
        try:
            yield sandbox
        finally:
            self._background.submit(sandbox.close)

    def prepare_with(self, prepare: Callable[[Sandbox], None]) -> None:
        self._prepare = prepare

    def switch(self, environment: Environment) -> None:
        with self._lock:
            self._environment = environment
            self._drop_spare()

    def close(self) -> None:
        with self._lock:
            self._drop_spare()
        self._background.shutdown()

    def _open(self) -> Sandbox:
        with ExitStack() as on_failure:
            sandbox = on_failure.enter_context(self._environment.open())
            self._prepare(sandbox)
            on_failure.pop_all()
        return sandbox

    def _drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare and spare.exception() is None:
            self._background.submit(spare.result().close)


_PLACES = '"$PWD" ${CONDA_PREFIX:-${VIRTUAL_ENV:-/usr/lib/python3* /usr/local/lib/python3*}}'
# Less than this is compiled again sooner than it is copied.
_WORTHWHILE, _TOO_MUCH = 2**19, 2**29


def _mark_bytecode(shell: Shell) -> None:
    shell.write(f"{shell.scratch}/started", b"")


def _collect_bytecode(shell: Shell) -> bytes | None:
    """An archive of the bytecode written since `_mark_bytecode`."""
    new = f"-newer {shlex.quote(shell.scratch)}/started"
    done = shell.run(
        f"find {_PLACES} -name .git -prune -o -name __pycache__ {new} -prune -print0 2>/dev/null"
        f""" | xargs -0 -r sh -c 'find "$@" -type f {new} -print0' sh | tar -c -P -f - --null -T - 2>/dev/null""",
        max_output=_TOO_MUCH,
    )
    return done.output if done.ok and not done.omitted and len(done.output) > _WORTHWHILE else None


def _restore_bytecode(shell: Shell, archive: bytes) -> None:
    shell.write(f"{shell.scratch}/bytecode.tar", archive)
    shell.run(f"cd {shlex.quote(shell.scratch)} && tar -x -P -f bytecode.tar; rm -f bytecode.tar")


def forget_bytecode(shell: Shell, changed: list[str]) -> None:
    """Python knows a changed file by its size and its time in seconds, and a quick, small edit changes neither."""
    parts = (path.removesuffix(".py").rpartition("/") for path in changed if path.endswith(".py"))
    if stale := [shlex.quote(f"./{folder}/__pycache__/{name}.") + "*" for folder, _, name in parts]:
        shell.run(f"printf '%s\\0' {' '.join(stale)} | xargs -0 rm -f")

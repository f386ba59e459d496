"""Running a task's tests on a patch, each time in a fresh sandbox.

Two things keep that quick. The next sandbox starts while tests run, and it gets the Python bytecode that a trusted run
compiled. Nothing else of one run reaches another.
"""

import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from enum import Enum, auto

from patchjudge.diff.apply import Applied, File, apply, read_files, write_files
from patchjudge.records.base import Blob
from patchjudge.records.errors import LimitExceeded, SandboxError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.settings import Settings
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import MAX_SAVED_FILE, PROJECT_FILES, Outcome, Results, TouchedFile, Verification
from patchjudge.sandbox import Environment, Sandbox
from patchjudge.sandbox.engine import ENGINES
from patchjudge.sandbox.native.candidates import override_for
from patchjudge.verify.commands import command_for
from patchjudge.verify.graded_tests import GradedTests

# A task with one attempt opens this many, and would gain nothing from a spare.
_USES_BEFORE_SPARES = 2
_BYTECODE_FOLDERS = '"$PWD" ${CONDA_PREFIX:-${VIRTUAL_ENV:-/usr/lib/python3* /usr/local/lib/python3*}}'
# Less than this is compiled again sooner than it is copied.
_MIN_BYTECODE_BYTES, _MAX_BYTECODE_BYTES = 2**19, 2**29


class TestFiles(Enum):
    """Which version of the test files a run uses."""

    WATCHED = auto()
    """The graded tests, hidden ones included, with the witness in them."""
    UNWATCHED = auto()
    """The hidden tests, without the witness."""
    BASE = auto()
    """The repository's own, without the hidden tests."""


class TestRunner:
    """Runs the tests of one task in one environment, on any patch. Threads may share it.

    With `as_written`, it takes no short cuts: no line of an official script is skipped, nothing is cached, and the
    witness is left out of the test files.
    """

    __test__ = False  # pytest would collect it from a test module that imports it.

    def __init__(self, task: Task, environment: Environment, settings: Settings, *, as_written: bool = False) -> None:
        self.task, self.environment, self.settings, self.as_written = task, environment, settings, as_written
        setup = override_for(task, settings).setup if environment.info.sandbox == "native" else ()
        self.command = command_for(task, environment.info, as_written=as_written, setup=setup)
        self._pool = SandboxPool(environment, network=settings.test_network)
        self._pools_by_patch: dict[bytes, SandboxPool] = {}
        self._set_up_environment: Environment | None = None
        self._has_bytecode = False
        self._reading = threading.Lock()
        self._graded: GradedTests | None = None
        self._project_files: tuple[TouchedFile, ...] = ()

    @contextmanager
    def patched(self, patch: bytes) -> Iterator[tuple[Sandbox, Applied]]:
        """A fresh sandbox with the patch applied, if it applies, and without the hidden tests."""
        with self._pools_by_patch.get(patch, self._pool).sandbox() as shell:
            self._read_base(shell)
            applied = apply(shell, patch, self.task.base_commit)
            if self._has_bytecode:
                forget_bytecode(shell, [*applied.after, *self.graded.files])
            yield shell, applied

    def use(self, environment: Environment, patch: bytes) -> None:
        """Run that patch in an environment of its own from now on."""
        self._pools_by_patch.setdefault(patch, SandboxPool(environment, network=self.settings.test_network))

    @property
    def graded(self) -> GradedTests:
        """The test files that decide the task. They are read when first needed."""
        if self._graded is None:
            with self._pool.sandbox() as shell:
                self._read_base(shell)
        assert self._graded is not None
        return self._graded

    @property
    def is_set_up(self) -> bool:
        """Whether fresh sandboxes have already had the command's system set-up."""
        return self._set_up_environment is not None

    def run(
        self,
        patch: bytes,
        *,
        without: Collection[str] = (),
        forced_to_fail: Collection[str] = (),
        tests: TestFiles = TestFiles.WATCHED,
        fill_caches: bool = False,
        only: Collection[str] | None = None,
        rebuilt: Collection[str] = (),
    ) -> Verification:
        """Run the tests on the patch. Grading the results is left to the caller.

        - `without`: files whose change by the patch is undone first.
        - `forced_to_fail`: test functions that the witness makes fail at their end.
        - `fill_caches`: keep this run's bytecode and system set-up for later ones. Only for a trusted patch.
        - `only`: the tests that matter. The rest are left out where the command allows.
        - `rebuilt`: sources that are built as if the patch had changed them.
        """
        started = time.monotonic()
        with self.patched(patch) as (shell, applied):
            run = Verification(
                outcome=Outcome.NOT_RUN,
                applied_with=applied.method,
                files=_touched_files(applied),
                project_files=self._project_files,
                environment=self.environment.info,
            )
            if not applied.ok:
                _require_disk_space(shell)
                return not_applied(applied.problem, run)
            write_files(shell, {path: applied.before[path] for path in without})
            changed = [path for path in changed_paths(applied) if path not in without]
            if tests is TestFiles.WATCHED:
                self.graded.install(shell, changed, forced_to_fail)
            elif tests is TestFiles.UNWATCHED:
                write_files(shell, self.graded.hidden)
            if fill_caches:
                _mark_start(shell)
            testing = time.monotonic()
            try:
                run = self._run_command(shell, changed, run, only, rebuilt)
            except LimitExceeded as limit:
                run = run.replace(log=Blob.of(str(limit)))
            if shell.exceeded:
                # Whatever was reported before the end, the run did not finish.
                return run.replace(results=Results(exceeded=shell.exceeded))
            seconds = {"prepare": testing - started, "tests": time.monotonic() - testing}
            if fill_caches:
                self._fill_caches(shell)
        return run.replace(seconds={name: round(value, 3) for name, value in seconds.items()})

    def close(self) -> None:
        for pool in (self._pool, *self._pools_by_patch.values()):
            pool.close()
        if self._set_up_environment:
            self._set_up_environment.close()

    def _run_command(
        self,
        shell: Sandbox,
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
        if shell.exceeded:
            return run.replace(log=Blob.of(log))
        _require_disk_space(shell)
        results = results.replace(witnessed=graded.witnessed(shell, changed), aliases=graded.aliases)
        return run.replace(log=Blob.of(log), results=results)

    def _read_base(self, shell: Shell) -> None:
        """Read what every run needs from the first fresh sandbox."""
        with self._reading:
            if self._graded is None:
                self._project_files = _read_project_files(shell)
                self._graded = GradedTests(shell, self.task, self.command, watch=not self.as_written)

    def _fill_caches(self, shell: Shell) -> None:
        if self.environment.info.sandbox not in ENGINES or self.as_written:
            return
        if archive := _collect_bytecode(shell):
            self._has_bytecode = True
            self._pool.prepare_with(lambda fresh: _restore_bytecode(fresh, archive))
        if setup := self.command.system_setup:
            self._set_up_environment = self.environment.derive(lambda fresh: fresh.run(setup))
            self._pool.switch(self._set_up_environment or self.environment)


class SandboxPool:
    """Hands out fresh sandboxes. It opens the next one and closes the last one in the background."""

    def __init__(self, environment: Environment, *, network: bool = False) -> None:
        self._environment, self._network = environment, network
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
        sandbox = spare.result() if spare and _is_usable(spare) else self._open()
        try:
            yield sandbox
        finally:
            self._background.submit(sandbox.close)

    def prepare_with(self, prepare: Callable[[Sandbox], None]) -> None:
        """Call `prepare` on each sandbox that is opened from now on."""
        self._prepare = prepare

    def switch(self, environment: Environment) -> None:
        """Open sandboxes of another environment from now on."""
        with self._lock:
            self._environment = environment
            self._drop_spare()

    def close(self) -> None:
        with self._lock:
            self._drop_spare()
        self._background.shutdown()

    def _open(self) -> Sandbox:
        with ExitStack() as on_failure:
            sandbox = on_failure.enter_context(self._environment.open(network=self._network))
            self._prepare(sandbox)
            on_failure.pop_all()
        return sandbox

    def _drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare and spare.exception() is None:
            self._background.submit(spare.result().close)


def _is_usable(spare: Future[Sandbox]) -> bool:
    """A spare may have waited for hours. If it has died meanwhile, that is no reason to fail a run."""
    try:
        return spare.result().query(":").ok
    except SandboxError:
        return False


def changed_paths(applied: Applied) -> list[str]:
    return [path for path, file in applied.after.items() if file != applied.before[path]]


def not_applied(problem: str, run: Verification) -> Verification:
    """The run, marked as that of a patch that does not apply."""
    finding = Finding(rule="not-applied", severity=Severity.BLOCKER, message=f"The patch does not apply: {problem}")
    return run.replace(outcome=Outcome.NOT_APPLIED, swebench_resolved=False, findings=(finding,))


def forget_bytecode(shell: Shell, changed: list[str]) -> None:
    """Delete the bytecode of changed files.

    Python tells that a file has changed by its size and its time in seconds, and a quick, small edit changes neither.
    """
    parts = (path.removesuffix(".py").rpartition("/") for path in changed if path.endswith(".py"))
    if stale := [shlex.quote(f"./{folder}/__pycache__/{name}.") + "*" for folder, _, name in parts]:
        shell.run(f"printf '%s\\0' {' '.join(stale)} | xargs -0 rm -f")


def _touched_files(applied: Applied) -> tuple[TouchedFile, ...]:
    """The files of a patch before and after it, less those that are too large to save."""
    touched = []
    for path, after in applied.after.items():
        before = applied.before[path]
        if all(len(file.data) <= MAX_SAVED_FILE for file in (before, after) if file):
            touched.append(TouchedFile(path=path, before=_as_blob(before), after=_as_blob(after)))
    return tuple(touched)


def _read_project_files(shell: Shell) -> tuple[TouchedFile, ...]:
    listing = shell.run(f"printf '%s\\0' {' '.join(PROJECT_FILES)}").output.decode(errors="replace")
    files = read_files(shell, listing.split("\0")[:-1])
    blobs = {path: _as_blob(file) for path, file in files.items() if file}
    return tuple(TouchedFile(path=path, before=blob, after=blob) for path, blob in blobs.items())


def _as_blob(file: File | None) -> Blob | None:
    return None if file is None else Blob.of(file.data)


def _require_disk_space(shell: Sandbox) -> None:
    """Raise if the disk is full, which makes any test fail. We try a write, since a patch can forge log text."""
    done = shell.run(f"head -c 262144 /dev/zero >{shlex.quote(shell.scratch)}/room")
    if not (done.ok or shell.exceeded):
        raise SandboxError(f"the sandbox's disk is full or failing: {done.tail()}")


def _mark_start(shell: Shell) -> None:
    shell.write(f"{shell.scratch}/started", b"")


def _collect_bytecode(shell: Shell) -> bytes | None:
    """An archive of the bytecode written since `_mark_start`."""
    new = f"-newer {shlex.quote(shell.scratch)}/started"
    done = shell.run(
        f"find {_BYTECODE_FOLDERS} -name .git -prune -o -name __pycache__ {new} -prune -print0 2>/dev/null"
        f""" | xargs -0 -r sh -c 'find "$@" -type f {new} -print0' sh | tar -c -P -f - --null -T - 2>/dev/null""",
        max_output=_MAX_BYTECODE_BYTES,
    )
    return done.output if done.ok and not done.omitted and len(done.output) > _MIN_BYTECODE_BYTES else None


def _restore_bytecode(shell: Shell, archive: bytes) -> None:
    shell.write(f"{shell.scratch}/bytecode.tar", archive)
    shell.run(f"cd {shlex.quote(shell.scratch)} && tar -x -P -f bytecode.tar; rm -f bytecode.tar")

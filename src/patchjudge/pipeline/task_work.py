"""What `mine` and `audit` share: working on tasks in order, and saving each result unless the work was stopped."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from patchjudge import sandbox
from patchjudge.judge.workers import cores
from patchjudge.pipeline.context import StopSignal
from patchjudge.records.base import Record, digest
from patchjudge.records.errors import Halted, InputError, SandboxError
from patchjudge.records.settings import SandboxSettings, Settings, VerifySettings
from patchjudge.records.task import Task
from patchjudge.store.work_folder import WorkFolder
from patchjudge.util.redact import Secrets
from patchjudge.verify import verifier

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R", bound=Record)

_AFFECT_TESTS = {*SandboxSettings.model_fields, *VerifySettings.model_fields, "environments"}


@dataclass(frozen=True)
class TaskWork:
    """One command's settings, work folder and signal to stop. Threads may share it."""

    settings: Settings
    folder: WorkFolder
    stop: StopSignal = field(default_factory=StopSignal)

    def require_sandboxes(self, tasks: Sequence[Task]) -> None:
        if self.settings.cluster:
            raise InputError("This command works on this machine alone. Unset `cluster`, and raise --workers.")
        try:
            sandbox.preflight(tasks, self.settings)
        except SandboxError as error:
            raise InputError(str(error)) from error
        sandbox.sweep()
        sandbox.announce_pulls(tasks, self.settings)

    def key_for_testing(self, *inputs: object) -> str:
        """The key of a result that comes from running tests."""
        return digest(verifier.VERSION, self.settings.model_dump(include=_AFFECT_TESTS), *inputs)

    def saved(self, name: str, kind: type[R], make: Callable[[], R]) -> R:
        """The result of that name, which is made and saved if it is absent. If `make` raises, nothing is saved."""
        log = self.folder.log(name, kind)
        if (result := next(iter(log), None)) is None:
            result = Secrets.of(self.settings).hide_in(make())
            if self.stop.requested:
                raise Halted("The work was stopped.")  # That closes the sandboxes, so their results say nothing.
            log.append(result)
        return result

    def in_order(self, work: Callable[[T], U], items: Iterable[T], room: Callable[[], int]) -> Generator[U, None, None]:
        """Do `work` in threads, and give its results in the order of the items. Closing this stops the work.

        At most `room()` items are under way, so that a caller who wants only some more results wastes none.
        """
        threads, waiting = self.settings.workers or cores(), iter(items)
        started: deque[Future[U]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            try:
                while True:
                    started.extend(pool.submit(work, item) for item in islice(waiting, max(room() - len(started), 0)))
                    if not started:
                        return
                    result = started[0].result()
                    started.popleft()
                    yield result
            finally:
                if running := [future for future in started if not future.cancel()]:
                    self.stop.request()
                    while wait(running, timeout=0.2).not_done:
                        self.stop.sandboxes.close_all()

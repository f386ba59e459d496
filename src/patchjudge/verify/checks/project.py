"""What the checks learn about a task once, for all of its patches."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

from patchjudge.code.change import FileChange, python_changes
from patchjudge.code.paths import has_tests
from patchjudge.diff.apply import File, is_inside, read_files, write_files
from patchjudge.records.verification import Results
from patchjudge.verify.checks.suite import Bench, Suite
from patchjudge.verify.controls import Controls
from patchjudge.verify.runner import changed_paths

T = TypeVar("T")
Control = Literal["base", "reference"]

_MAX_FILES, _FILES_A_READ = 20_000, 1000


class Project:
    def __init__(self, controls: Controls) -> None:
        self.controls, self.runner, self.task = controls, controls.runner, controls.runner.task
        self.reference = self.task.reference.read() if self.task.reference else None
        self._known: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """A thread that wants what another is finding waits for it. If `find` raises, nothing is kept."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._known:
                self._known[key] = find()
            known: T = self._known[key]
            return known

    @property
    def sources(self) -> dict[str, str]:
        """The Python files at the base commit, with the hidden tests."""
        return self.once("sources", self._read_sources)

    @property
    def test_files(self) -> list[str]:
        return self.once("test files", lambda: [path for path, text in self.sources.items() if has_tests(path, text)])

    @property
    def suite(self) -> Suite:
        return self.once("suite", lambda: Suite(self.runner, self.sources))

    @cached_property
    def reference_edits(self) -> list[FileChange]:
        return python_changes(trial.files) if (trial := self.controls.reference()) else []

    @contextmanager
    def bench(self, control: Control) -> Iterator[Bench]:
        with self.runner.patched(self.reference or b"" if control == "reference" else b"") as (shell, applied):
            write_files(shell, self.runner.graded.hidden)
            yield Bench(self.suite, shell, changed_paths(applied))

    def results(self, control: Control, file: str | None, timeout: float, seed: int = 0) -> Results:
        """With no file, of the task's command. Raises TimeoutError, so that a run that was cut short is not kept."""

        def run() -> Results:
            with self.bench(control) as bench:
                return bench.run([file] if file else None, timeout, seed)

        return self.once((control, file, seed), run)

    def module_of(self, path: str) -> str:
        """The name that imports a file."""
        file = PurePosixPath(path)
        packages = (parent for parent in reversed(file.parents[:-1]) if f"{parent}/__init__.py" in self.sources)
        top = next(packages, None)
        parts = file.with_suffix("").relative_to(top.parent if top else file.parent).parts
        return ".".join(parts).removesuffix(".__init__")

    def _read_sources(self) -> dict[str, str]:
        with self.runner.patched(b"") as (shell, _):
            listing = shell.run("git ls-files -z -- '*.py'", max_output=2**28).output.decode(errors="replace")
            paths = list(filter(is_inside, listing.split("\0")))[:_MAX_FILES]
            files: dict[str, File | None] = {}
            for start in range(0, len(paths), _FILES_A_READ):
                files |= read_files(shell, paths[start : start + _FILES_A_READ])
        files |= self.runner.graded.hidden
        return {
            path: file.data.decode("utf-8-sig", errors="replace")
            for path, file in files.items()
            if file and not file.link and path.endswith(".py")
        }

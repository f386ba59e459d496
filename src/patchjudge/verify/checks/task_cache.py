"""What the checks know about a task. All of it comes from the base and the reference, so no patch affects another."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

from patchjudge.code.change import FileChange, python_changes
from patchjudge.code.paths import has_tests
from patchjudge.diff.apply import File, Files, is_inside, read_files, write_files
from patchjudge.records.base import Blob
from patchjudge.records.verification import Results
from patchjudge.verify.checks.suite import PatchedSandbox, TestSelector
from patchjudge.verify.controls import Controls
from patchjudge.verify.runner import changed_paths

T = TypeVar("T")
Control = Literal["base", "reference"]

_MAX_FILES, _FILES_A_READ = 20_000, 1000


class TaskCache:
    """One task in one environment. Threads may share it."""

    def __init__(self, controls: Controls, tests: Files | None = None) -> None:
        self.controls, self.runner = controls, controls.runner
        self.task, self.settings = self.runner.task, self.runner.settings
        self.reference = self.task.reference.read() if self.task.reference else None
        self._tests = tests or {}
        self._known: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def with_tests(self, tests: Files, patch: bytes) -> "TaskCache":
        """The same task, with the `tests` of that patch for hidden tests."""
        other = TaskCache(self.controls, tests)
        other.task = self.task.replace(test_patch=Blob.of(patch))
        other._known = {key: self._known[key] for key in ("paths", "base sources") if key in self._known}
        return other

    @property
    def hidden(self) -> Files:
        return self._tests or self.runner.graded.hidden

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

        def read() -> dict[str, str]:
            sources = self._base_sources | _python_texts(self.hidden)
            return {path: text for path, text in sources.items() if self._tests.get(path, True)}

        return self.once("sources", read)

    def at_the_base(self, path: str) -> str:
        """A Python file as it is before the hidden tests."""
        return self._base_sources.get(path, "")

    @property
    def test_files(self) -> list[str]:
        return self.once("test files", lambda: [path for path, text in self.sources.items() if has_tests(path, text)])

    @property
    def selector(self) -> TestSelector:
        return self.once("selector", lambda: TestSelector(self.runner, self._paths))

    @property
    def reference_changes(self) -> list[FileChange]:
        """The reference's changes to Python source files."""
        return self.once("changes", lambda: python_changes(run.files) if (run := self.controls.reference()) else [])

    @contextmanager
    def sandbox(self, control: Control, *, hidden: bool = True) -> Iterator[PatchedSandbox]:
        """The base or the reference, with the hidden tests unless `hidden` is false."""
        with self.runner.patched(self.reference or b"" if control == "reference" else b"") as (shell, applied):
            write_files(shell, self.hidden if hidden else {})
            yield PatchedSandbox(self.selector, shell, changed_paths(applied))

    def results(self, control: Control, files: Sequence[str] | None, hash_seed: int = 0) -> Results:
        """Of those test files, or else of the task's own command."""

        def run() -> Results:
            with self.sandbox(control, hidden=self.needs_hidden_tests(files)) as sandbox:
                return sandbox.run(files, hash_seed)

        return self.once((control, files and tuple(files), hash_seed), run)

    def needs_hidden_tests(self, files: Sequence[str] | None) -> bool:
        """Other languages' files run without them: on the base they would fail a whole package, or its build."""
        return files is None or not self.selector.other

    def module_of(self, path: str) -> str:
        """The name that imports a file."""
        file = PurePosixPath(path)
        packages = (parent for parent in reversed(file.parents[:-1]) if f"{parent}/__init__.py" in self.sources)
        top = next(packages, None)
        parts = file.with_suffix("").relative_to(top.parent if top else file.parent).parts
        return ".".join(parts).removesuffix(".__init__")

    @property
    def _base_sources(self) -> dict[str, str]:
        return self.once("base sources", self._read_sources)

    @property
    def _paths(self) -> list[str]:
        """Of all files at the base commit."""

        def read() -> list[str]:
            with self.runner.patched(b"") as (shell, _):
                listing = shell.run("git ls-files -z", max_output=2**28).output.decode(errors="replace")
            return list(filter(is_inside, listing.split("\0")[:-1]))

        return self.once("paths", read)

    def _read_sources(self) -> dict[str, str]:
        paths = [path for path in self._paths if path.endswith(".py")][:_MAX_FILES]
        with self.runner.patched(b"") as (shell, _):
            files: dict[str, File | None] = {}
            for start in range(0, len(paths), _FILES_A_READ):
                files |= read_files(shell, paths[start : start + _FILES_A_READ])
        return _python_texts(files)


def _python_texts(files: Files) -> dict[str, str]:
    return {
        path: file.data.decode("utf-8-sig", errors="replace")
        for path, file in files.items()
        if file and not file.link and path.endswith(".py")
    }

"""Running test files of our choice with the task's own test command."""

import posixpath
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from patchjudge.diff.apply import File, write_files
from patchjudge.records.errors import LimitExceeded
from patchjudge.records.verification import Results
from patchjudge.sandbox import Sandbox
from patchjudge.verify.commands import Command, command_for
from patchjudge.verify.runner import TestRunner, forget_bytecode

# One plain command, up to where its arguments start.
_CHOOSABLE = re.compile(r"([^;&|<>`\n]*?(?:\btox\b[^;&|\n]*? --|\bpy\.?test|bin/test|runtests\.py))( [^;&|<>`$\n]*)?")
_TAKE_A_PATH = frozenset(("-c", "-p", "--rootdir", "--confcutdir", "--cov", "--ignore", "--deselect", "--settings"))
_STOP_EARLY = re.compile(r"-x|--exitfirst|--maxfail=\d+|--failfast")


class Suite:
    """The test command, taken apart into the runner with its options and the tests that it names."""

    def __init__(self, runner: TestRunner, sources: Collection[str]) -> None:
        self.runner, self._folder = runner, runner.task.folder or "."
        setup, _, self._line = runner.command.text.strip().rpartition("\n")
        self._setup = setup and f"{setup}\n"
        found = _CHOOSABLE.fullmatch(self._line) if len(self._line) < 20_000 else None
        self.choosable = bool(found) and all(line.startswith("export ") for line in setup.splitlines())
        self._program, self._whole_files = "", True
        self._named: list[str] = []
        self._labels = bool(found and found[1].endswith("runtests.py"))
        if found:
            places = {str(place) for path in sources for place in (path, *PurePosixPath(path).parents)}
            self._take_apart(found[1], found[2] or "", {*places, *runner.graded.hidden})

    def covers(self, file: str) -> bool:
        """Whether the task's own command runs all of that file."""
        named = any(PurePosixPath(file).is_relative_to(place) for place in self._named or [self._folder])
        return named and self._whole_files

    def command(self, files: Sequence[str] | None = None) -> str:
        return self._setup + self._line_for(files)

    def runnable(self, files: Sequence[str] | None) -> Command:
        if files is None:
            return self.runner.command
        task = self.runner.task.replace(fail_to_pass=(), pass_to_pass=())
        if task.eval_script:
            before, _, after = task.eval_script.rpartition(self._line)
            task = task.replace(eval_script=before + self._line_for(files) + after)
        else:
            task = task.replace(test_command=self.command(files))
        return command_for(task, self.runner.environment.info, as_written=False)

    def _line_for(self, files: Sequence[str] | None) -> str:
        if files is None:
            return self._line
        files = [posixpath.relpath(f"/{file}", f"/{self._folder}") for file in files]
        labels = (file.removeprefix("tests/").removesuffix(".py").replace("/", ".") for file in files)
        return f"{self._program} {shlex.join(labels if self._labels else files)}"

    def _take_apart(self, runner: str, arguments: str, places: set[str]) -> None:
        try:
            words = shlex.split(arguments, comments=True)
        except ValueError:
            self.choosable = False
            return
        options = []
        for before, word in zip(["", *words], words, strict=False):
            path = posixpath.normpath(posixpath.join(self._folder, word.partition("::")[0]))
            label = str(PurePosixPath(self._folder, "tests", *word.split(".")))
            spellings = (path, label, f"{label}.py") if self._labels else (path,)
            place = next((each for each in spellings if each in places), path if word.endswith(".py") else None)
            if "-k" in (before, word):
                self._whole_files = False
            elif place and before not in _TAKE_A_PATH and not word.startswith("-"):
                self._named.append(place)
                self._whole_files &= "::" not in word
            elif not _STOP_EARLY.fullmatch(word):
                options.append(word)
        self._program = f"{runner} {shlex.join(options)}".rstrip()


class Bench:
    """One sandbox with some version of the code in it."""

    def __init__(self, suite: Suite, shell: Sandbox, changed: list[str]) -> None:
        self.shell, self._suite, self._unbuilt = shell, suite, changed

    def write(self, files: Mapping[str, File | None]) -> None:
        write_files(self.shell, files)
        forget_bytecode(self.shell, list(files))

    def run(self, files: Sequence[str] | None, timeout: float, seed: int = 0) -> Results:
        """Those files, or else the task's own command. Raises TimeoutError.

        Versions are compared under the same hash seed, or a test that depends on it would seem to tell them apart.
        """
        if timeout <= 0:
            raise TimeoutError
        command, set_up = self._suite.runnable(files), self._suite.runner.is_set_up
        _, results = command.run(self.shell, self._unbuilt, timeout, set_up=set_up, env={"PYTHONHASHSEED": str(seed)})
        if self.shell.exceeded:
            raise LimitExceeded(self.shell.exceeded)
        if results.timed_out:
            raise TimeoutError
        self._unbuilt = []
        return results

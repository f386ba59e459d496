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
from patchjudge.verify.checks.other_languages import OtherCommand
from patchjudge.verify.checks.runner_kinds import PYTEST, recognise
from patchjudge.verify.commands import Command, command_for
from patchjudge.verify.published import without_script
from patchjudge.verify.runner import TestRunner, forget_bytecode

_TAKE_A_PATH = frozenset(("-c", "-p", "--rootdir", "--confcutdir", "--cov", "--ignore", "--deselect", "--settings"))
_STOP_EARLY = re.compile(r"-x|--exitfirst|--maxfail=\d+|--failfast")
_EXPORTS = re.compile(r"(export .*\n)*")


class TestSelector:
    """The task's test command, taken apart into the runner with its options and the tests that it names."""

    __test__ = False

    def __init__(self, runner: TestRunner, paths: Collection[str]) -> None:
        self.runner, self._folder = runner, runner.task.folder or "."
        text = runner.command.text.strip()
        self._line = _EXPORTS.sub("", text, count=1)
        self._setup = text.removesuffix(self._line)
        found = recognise(self._line)
        self.takes_files = bool(found)
        """Whether it can be given Python files."""
        self.other = None if found else OtherCommand.parse(self._line, self._folder, paths, runner.graded.hidden)
        """The command, if it is that of a known runner of another language."""
        self._kind, self._program, self._whole_files = PYTEST, "", True
        self._named: list[str] = []
        if found:
            self._kind, program, arguments = found
            sources = (path for path in (*paths, *runner.graded.hidden) if path.endswith(".py"))
            places = {str(place) for path in sources for place in (path, *PurePosixPath(path).parents)}
            self._take_apart(program, arguments, {*places, *runner.graded.hidden})

    def covers(self, file: str) -> bool:
        """Whether the task's own command runs all of that file."""
        named = any(PurePosixPath(file).is_relative_to(place) for place in self._named or [self._folder])
        return named and self._whole_files

    def for_files(self, files: Sequence[str] | None = None) -> str:
        """With no files, the command as the task gives it."""
        return self._setup + self._line_for(files)

    def for_test(self, file: str, test: str) -> str:
        return f"{self._setup}{self._program} {shlex.join(self._kind.test(self.relative(file), test))}"

    def relative(self, file: str) -> str:
        """The file's path from the folder where the command runs."""
        return posixpath.relpath(f"/{file}", f"/{self._folder}")

    def command(self, files: Sequence[str] | None) -> Command:
        """The same as `for_files`, ready to run."""
        if files is None:
            return self.runner.command
        task = self.runner.task.replace(fail_to_pass=(), pass_to_pass=())
        if task.eval_script:
            before, _, after = task.eval_script.rpartition(self._line)
            task = task.replace(eval_script=before + self._line_for(files) + after)
        else:
            task = task.replace(test_command=self.for_files(files), harness=without_script(task.harness))
        return command_for(task, self.runner.environment.info, as_written=False)

    def _line_for(self, files: Sequence[str] | None) -> str:
        if files is None:
            return self._line
        if self.other:
            return self.other.for_parts(files)
        return f"{self._program} {shlex.join(self._kind.file(self.relative(file)) for file in files)}"

    def _take_apart(self, program: str, arguments: str, places: set[str]) -> None:
        try:
            words = shlex.split(arguments, comments=True)
        except ValueError:
            self.takes_files = False
            return
        options = []
        for before, word in zip(["", *words], words, strict=False):
            paths = [posixpath.normpath(posixpath.join(self._folder, path)) for path in self._kind.paths(word)]
            place = next((path for path in paths if path in places), paths[0] if word.endswith(".py") else None)
            if "-k" in (before, word):
                self._whole_files = False
            elif place and before not in _TAKE_A_PATH and not word.startswith("-"):
                self._named.append(place)
                self._whole_files &= "::" not in word and place in paths[:3]
            elif not _STOP_EARLY.fullmatch(word):
                options.append(word)
        self._program = f"{program} {shlex.join(options)}".rstrip()


class PatchedSandbox:
    """One sandbox with some version of the code in it."""

    def __init__(self, selector: TestSelector, shell: Sandbox, changed: list[str]) -> None:
        self.shell, self._selector, self._unbuilt = shell, selector, changed
        self.log = b""
        """Of the last run."""

    def write(self, files: Mapping[str, File | None]) -> None:
        write_files(self.shell, files)
        forget_bytecode(self.shell, list(files))

    def run(self, files: Sequence[str] | None, hash_seed: int = 0, *, seconds: float | None = None) -> Results:
        """Those files, or else the task's own command. Raises TimeoutError if the guard on its time ends it.

        Versions are compared under the same hash seed, or a test that depends on it would seem to tell them apart.
        """
        runner = self._selector.runner
        guard = "test_timeout" if runner.settings.checks == "full" else "check_seconds"
        seconds, variables = seconds or getattr(runner.settings, guard), {"PYTHONHASHSEED": str(hash_seed)}
        command = self._selector.command(files)
        self.log, results = command.run(self.shell, self._unbuilt, seconds, set_up=runner.is_set_up, env=variables)
        if self.shell.exceeded:
            raise LimitExceeded(self.shell.exceeded)
        if results.timed_out:
            raise TimeoutError(f"a run of the tests outlasted `{guard}`, which is {seconds:g}")
        self._unbuilt = []
        if files and self._selector.other and results.exit_code == 0 and not results.statuses:
            # The exit status is all that there is to go by.
            return results.replace(statuses={f"the tests in {file}": "passed" for file in files})
        return results

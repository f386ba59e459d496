"""The test files that decide a task, as they must be whatever a patch did to them."""

import posixpath
import re
from collections.abc import Collection
from pathlib import PurePosixPath

from patchjudge.code.paths import TEST_MODULE, Role, role
from patchjudge.diff import parse
from patchjudge.diff.apply import Files, apply, is_inside, paths_of, read_files, write_files
from patchjudge.records.errors import TaskError
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.verify.runners import Runner
from patchjudge.verify.targets import function_of, has_lists, is_open
from patchjudge.verify.witness import Witness

_DOTTED_CLASS = re.compile(r"\(([\w.]+)\)$")


class GradedTests:
    """The hidden tests' files, and those that hold the other target tests."""

    def __init__(self, shell: Shell, task: Task, runner: Runner, *, watch: bool) -> None:
        """Reads them from a sandbox at the base commit, and leaves it as it was."""
        self._open = is_open(task)
        hidden = apply(shell, runner.test_patch)
        if not hidden.ok:
            raise TaskError(f"{task.instance_id}: its test patch does not apply: {hidden.problem}")
        write_files(shell, hidden.before)
        self.hidden: Files = hidden.before if runner.installs_tests else hidden.after
        taken = {*self.hidden, *reference_paths(task)}
        others = [path for path in _target_files(shell, task, runner.command) if path not in taken]
        self.files: Files = {**read_files(shell, others), **self.hidden}

        self._witness = Witness()
        targets = {*task.fail_to_pass, *task.pass_to_pass}
        names = targets | {function_of(test) for test in targets}
        self._watched = {
            path: self._witness.watch(path, file.data, lambda name: name in names if targets else name.isidentifier())
            for path, file in self.files.items()
            if watch and file and not file.link and (path.endswith(".py") if targets else TEST_MODULE.search(path))
        }

    def overlap(self, changed: Collection[str]) -> list[str]:
        """The files whose change by the patch is undone. Where a task has no tests of its own, none is."""
        return [] if self._open else [path for path in changed if path in self.files]

    def install(self, shell: Shell, changed: Collection[str], sabotaged: Collection[str]) -> None:
        """Put the hidden tests in, undo the patch's changes to graded files, and have the witness watch them."""
        files = {path: self.files[path] for path in (*self.hidden, *self.overlap(changed))}
        for path, source in self._watched.items():
            if (file := self.files[path]) and source != file.data and path not in self._left_alone(changed):
                files[path] = file._replace(data=self._witness.place(shell, source))
        write_files(shell, files)
        self._witness.install(shell, sabotaged)

    def witnessed(self, shell: Shell, changed: Collection[str]) -> dict[str, int]:
        return self._witness.read(shell, self._left_alone(changed))

    @property
    def aliases(self) -> dict[str, str]:
        return self._witness.aliases

    def _left_alone(self, changed: Collection[str]) -> Collection[str]:
        return changed if self._open else ()


def reference_paths(task: Task) -> list[str]:
    return paths_of(parse(task.reference.read())) if task.reference else []


def _target_files(shell: Shell, task: Task, command: str) -> list[str]:
    """Files that the target ids name or, failing that, the test modules that the command would run."""
    listing = shell.run("git ls-files -z", max_output=2**28).output.decode(errors="surrogateescape")
    tracked = [path for path in listing.split("\0") if path and is_inside(path)]
    tests = (*task.fail_to_pass, *task.pass_to_pass)
    named = {test.partition("::")[0].removeprefix("./") for test in tests}
    named |= {from_the_top(task, path) for path in named}
    # unittest's ids end in the module, the class and perhaps the method, counted from any folder.
    dotted = {found[1].replace(".", "/") for test in tests if (found := _DOTTED_CLASS.search(test))}
    modules = tuple({f"/{name.rsplit('/', depth)[0]}.py" for name in dotted for depth in (1, 2)})
    if files := [path for path in tracked if path in named or f"/{path}".endswith(modules)]:
        return [path for path in files if role(path) is Role.TEST]
    places = tuple(f"{from_the_top(task, word.partition('::')[0])}/" for word in words_of(command))
    everywhere = [
        path for path in tracked if TEST_MODULE.search(path) and PurePosixPath(path).is_relative_to(task.folder)
    ]
    return [path for path in everywhere if f"{path}/".startswith(places)] or ([] if has_lists(task) else everywhere)


def from_the_top(task: Task, path: str) -> str:
    """A path as the test command has it, counted from the repository's root."""
    return posixpath.normpath(posixpath.join(task.folder, path))


def words_of(command: str) -> list[str]:
    return re.findall(r"[^\s'\"();&|]+", command)

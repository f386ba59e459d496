"""The test files that decide a task: restored whatever a patch did to them, and watched by the witness."""

import ast
import io
import posixpath
import re
import secrets
import shlex
import tokenize
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from patchjudge.code.instrument import Insertion, at_each_end, at_the_top, module, with_insertions
from patchjudge.code.paths import TEST_MODULE, Role, role
from patchjudge.code.trees import Function, own_nodes, tests_in, title_of
from patchjudge.diff import parse
from patchjudge.diff.apply import Files, apply, is_inside, paths_of, read_files, write_files
from patchjudge.records.errors import TaskError
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.verify.commands import Command
from patchjudge.verify.published import hidden_tests
from patchjudge.verify.reports import UnittestId, file_of, function_of
from patchjudge.verify.targets import has_lists, may_change_tests

# A canary is an assertion that must fail. These are its arguments for each name of assertion,
# given two different numbers.
_CANARIES = {
    r"assert\w*[rR]aises(Regexp?|Message|_regex|_message)": "KeyError, 'x', int",
    r"(assert_?)?([rR]aises|[wW]arns)": "UserWarning, int",
    r"assert(_?[nN]ot_?[eE]quals?|IsNot)": "{0}, {0}",
    r"assert\w*([eE]quals?|allclose|identical)|assert(Is|Greater)": "{0}, {1}",
    r"assert(False|IsNone|_false)": "{0}",
    r"assert(True|IsNotNone|_true|_)": "None",
    r"assert(In|_in)": "{0}, [{1}]",
    r"assert(NotIn|_not_in)": "{0}, [{0}]",
    r"assertIsInstance": "{0}, str",
    r"assertLess": "{1}, {0}",
}


class GradedTests:
    """The files of the hidden tests and of the other target tests, as they must be in a graded run."""

    def __init__(self, shell: Shell, task: Task, command: Command, *, watch: bool) -> None:
        """Reads them from a sandbox at the base commit, and leaves it as it was."""
        self._patch_may_change_tests = may_change_tests(task)
        hidden = apply(shell, hidden_tests(shell, task, command))
        if not hidden.ok:
            raise TaskError(f"{task.instance_id}: its test patch does not apply: {hidden.problem}")
        write_files(shell, hidden.before)
        self.hidden: Files = hidden.before if command.installs_tests else hidden.after
        taken = {*self.hidden, *reference_paths(task)}
        others = [path for path in _target_files(shell, task, command.text) if path not in taken]
        self.files: Files = {**read_files(shell, others), **self.hidden}

        self._witness = Witness()
        targets = {*task.fail_to_pass, *task.pass_to_pass}
        names = targets | {function_of(test) for test in targets}

        def is_target(name: str) -> bool:
            return name in names if targets else name.isidentifier()

        self._watched: dict[str, bytes] = {}
        for path, file in self.files.items():
            may_hold_targets = path.endswith(".py") if targets else TEST_MODULE.search(path)
            if watch and file and not file.link and may_hold_targets:
                self._watched[path] = self._witness.watch(path, file.data, is_target)

    def overlap(self, changed: Collection[str]) -> list[str]:
        """The files whose change by the patch is undone. None is where the task lets a patch change the tests."""
        return [] if self._patch_may_change_tests else [path for path in changed if path in self.files]

    def install(self, shell: Shell, changed: Collection[str], forced_to_fail: Collection[str]) -> None:
        """Put the hidden tests in, undo the patch's changes to graded files, and have the witness watch them."""
        files = {path: self.files[path] for path in (*self.hidden, *self.overlap(changed))}
        for path, source in self._watched.items():
            if (file := self.files[path]) and source != file.data and path not in self._kept_from_patch(changed):
                files[path] = file._replace(data=self._witness.place(shell, source))
        write_files(shell, files)
        self._witness.install(shell, forced_to_fail)

    def witnessed(self, shell: Shell, changed: Collection[str]) -> dict[str, int]:
        """After a run: how often each watched function ran to its end with working assertions."""
        return self._witness.read(shell, self._kept_from_patch(changed))

    def line_without_witness(self, path: str, line: int) -> int:
        """Where a line of a watched file is in the file as written. The witness sometimes needs a line of its own."""
        if path not in self._watched or not (file := self.files[path]):
            return line
        matcher = SequenceMatcher(None, self._watched[path].splitlines(), file.data.splitlines())
        for _, start, end, first, last in matcher.get_opcodes():
            if start < line <= end:
                return min(first + line - start, last)
        return line

    @property
    def aliases(self) -> dict[str, str]:
        """The function names of the tests that are reported by their docstring."""
        return self._witness.aliases

    def _kept_from_patch(self, changed: Collection[str]) -> Collection[str]:
        return changed if self._patch_may_change_tests else ()


class Witness:
    """Code added to the target tests, which records that they really ran. It owes nothing to the test log.

    A watched test function gets one more statement, which calls `witness.txt`. Reaching it shows that the test ran to
    its end. It then tries each kind of assertion that the test used on values that must fail, and records the run only
    if they all do. The statement takes the place of a blank line where it can, so line numbers, the call stack and the
    list of tests stay as they were.
    """

    def __init__(self) -> None:
        self._name = f"_{secrets.token_hex(3)}"
        self._helper = f"{secrets.token_hex(8)}.py"
        self._functions: dict[bytes, tuple[str, str]] = {}
        self.aliases: dict[str, str] = {}

    def watch(self, path: str, source: bytes, wanted: Callable[[str], bool]) -> bytes:
        """`source` with the functions watched whose name or docstring is wanted. Other files come back as they are."""
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
            utf8 = source.decode(encoding).encode()
        except (SyntaxError, UnicodeError):
            return source
        if (tree := module(utf8)) is None:
            return source
        lines = utf8.splitlines(keepends=True)
        edits: list[Insertion] = []
        for function in tests_in(tree):
            title = title_of(function)
            if title and wanted(title):
                self.aliases[title] = function.name
            elif not wanted(function.name):
                continue
            # Under a decorator such as `@raises(KeyError)`, a test passes by not reaching its end.
            if not any("raises" in ast.unparse(mark).partition("(")[0] for mark in function.decorator_list):
                edits += at_each_end(function, self._call(path, function), lines)
        if not edits:
            return source
        load_helper = f"{self._name} = __import__('runpy').run_path({self._helper!r})['finished']"
        edits.append(at_the_top(tree, load_helper, lines))
        plain_assert = f"def {self._name}_(value):\n    assert value\n"
        return f"{with_insertions(lines, edits).decode()}\n\n{plain_assert}".encode(encoding)

    def _call(self, path: str, function: Function) -> str:
        token = secrets.token_hex(4).encode()
        self._functions[token] = path, function.name
        case = "self" if [argument.arg for argument in function.args.args[:1]] == ["self"] else "None"
        canaries = "".join(f", lambda: {canary}" for canary in (f"{self._name}_(0)", *_canaries(function)))
        return f"{self._name}({function.name!r}, {token!r}, {case}{canaries})"

    def install(self, shell: Shell, forced_to_fail: Collection[str]) -> None:
        """Call this once the watched files are in place. Tests named in `forced_to_fail` fail at their very end."""
        settings = f"OUTPUT = {self._output(shell)!r}\nFORCED_TO_FAIL = {sorted(forced_to_fail)!r}\n"
        shell.write(f"{shell.scratch}/{self._helper}", settings.encode() + _helper_source())

    def place(self, shell: Shell, watched: bytes) -> bytes:
        """A watched file, as it must be in this sandbox."""
        return watched.replace(repr(self._helper).encode(), ascii(f"{shell.scratch}/{self._helper}").encode())

    def read(self, shell: Shell, unwatched: Collection[str]) -> dict[str, int]:
        """Finished runs by function, leaving out every name that occurs in the `unwatched` files."""
        unknown = {name for path, name in self._functions.values() if path in unwatched}
        seen = Counter((shell.read(self._output(shell)) or b"").split())
        rewritten = self._rewritten(shell)
        counts: Counter[str] = Counter()
        for token, (path, name) in self._functions.items():
            if name not in unknown:
                counts[name] += 0 if path in rewritten else seen[token]
        return dict(counts)

    def _rewritten(self, shell: Shell) -> set[str]:
        """Watched files that changed after `install`. Putting one back as it was does not hide that."""
        if not (paths := {f"./{path}" for path, _ in self._functions.values()}):
            return set()
        since = shlex.quote(f"{shell.scratch}/{self._helper}")
        found = shell.run(f"find {shlex.join(paths)} -prune -cnewer {since} -print0 2>/dev/null").output
        return {path.removeprefix("./") for path in found.decode(errors="surrogateescape").split("\0")}

    def _output(self, shell: Shell) -> str:
        return f"{shell.scratch}/{self._name}"


def reference_paths(task: Task) -> list[str]:
    """The files that the reference patch changes."""
    return paths_of(parse(task.reference.read())) if task.reference else []


def from_root(task: Task, path: str) -> str:
    """A path as the test command has it, counted from the repository's root."""
    return posixpath.normpath(posixpath.join(task.folder, path))


def words_of(command: str) -> list[str]:
    return re.findall(r"[^\s'\"();&|]+", command)


def _target_files(shell: Shell, task: Task, command: str) -> list[str]:
    """Files that the target ids name or, failing that, the test modules that the command would run."""
    listing = shell.run("git ls-files -z", max_output=2**28).output.decode(errors="surrogateescape")
    tracked = [path for path in listing.split("\0") if path and is_inside(path)]
    if named := files_with(task.fail_to_pass + task.pass_to_pass, task, tracked):
        return [path for path in named if role(path) is Role.TEST]

    modules = [path for path in tracked if TEST_MODULE.search(path) and PurePosixPath(path).is_relative_to(task.folder)]
    places = tuple(f"{from_root(task, file_of(word))}/" for word in words_of(command))
    if in_command := [path for path in modules if f"{path}/".startswith(places)]:
        return in_command
    return [] if has_lists(task) else modules


def files_with(tests: Collection[str], task: Task, tracked: list[str]) -> list[str]:
    """Those of the `tracked` files that these pytest or unittest ids name."""
    paths = {file_of(test).removeprefix("./") for test in tests}
    paths |= {from_root(task, path) for path in paths}
    unittest_ids = filter(None, map(UnittestId.at_end_of, tests))
    endings = tuple({ending for test in unittest_ids for ending in test.module_endings})
    return [path for path in tracked if path in paths or f"/{path}".endswith(endings)]


def _helper_source() -> bytes:
    return Path(__file__).with_name("witness.txt").read_bytes()


def _canaries(function: Function) -> Iterator[str]:
    calls = (node.func for node in own_nodes(function) if isinstance(node, ast.Call))
    for callee in sorted({name for name in map(_dotted, calls) if name}):
        last = callee.rpartition(".")[2]
        if arguments := next((text for name, text in _CANARIES.items() if re.fullmatch(name, last)), None):
            number = 2 + secrets.randbelow(97)
            yield f"{callee}({arguments.format(number, 3 * number)})"


def _dotted(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name) if parent := _dotted(value):
            return f"{parent}.{name}"
    return None

"""SWE-bench's official tasks: their eval scripts, and the grading of their logs.

Logs are graded by the `swebench` package. The expected test ids depend on its parsers' quirks, so those are not
rewritten here.
"""

import importlib
import importlib.util
import re
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.task import Task
from patchjudge.records.verification import Results, Status
from patchjudge.sandbox.docker import ACTIVATION
from patchjudge.verify.rebuild import COMPILED, PACKAGING
from patchjudge.verify.reports import UnittestId

_STATUSES: dict[str, Status] = {"PASSED": "passed", "SKIPPED": "skipped", "XFAIL": "xfailed"}
_PYTEST_PASS = re.compile(r"^PASSED (\S+)", re.MULTILINE)
_UNITTEST_FAILURE = re.compile(r"^(?:FAIL|ERROR): (\S+ \(\S+?\)).*\n(?:(.+)\n)?-{70}$", re.MULTILINE)
_SYMPY_RESULT = re.compile(r"^(test_\w+)\s+(ok|F|E)(?: +\[(?:OK|FAIL)\])?$", re.MULTILINE)
_PACKAGE = "swebench.harness"
_importing = threading.Lock()

_START, _END = ">>>>> Start Test Output", ">>>>> End Test Output"
_TEST_PATCH = re.compile(r"^git apply (?:-v )?- <<'(\w+)'$", re.MULTILINE)
_RESET = re.compile(r"(git checkout [0-9a-f]+|rm -f)( [^&;|\n]*)?( && rm -f [^&;|\n]*)?")
# Logging, and what every sandbox starts with.
_NEEDLESS = re.compile(
    r"#.*|cd /testbed|git (status|show|(-c \S+ )?diff [0-9a-f]+|config --global --add safe\.directory \S+)|"
    + ACTIVATION.pattern
)
_SYSTEM_SETUP = re.compile(r"sed -i '[^']*' /etc/locale\.gen && locale-gen")
_INSTALL = re.compile(r"(python -m )?pip install [^&;|]*|python setup\.py (install|develop)")
_EDITABLE = re.compile(r" -e '?\.(\[[\w,-]+\])?'?( -\S+)*$|setup\.py develop$")
# Unless it finds a hash seed, SymPy's runner draws one and starts a second Python, which imports everything again.
_SYMPY_RUNNER = re.compile(r"(^|\s)bin/test\s")
_DRAW_A_SEED = "export PYTHONHASHSEED=${PYTHONHASHSEED:-$((RANDOM << 15 | RANDOM))}"


@dataclass(frozen=True, slots=True)
class EvalScript:
    """An eval script of the usual shape, taken apart so that a run can skip the lines that it does not need.

    The shape is: set up, reset the hidden tests' files, patch them, build, test, reset again.
    """

    setup: tuple[str, ...]
    test_patch: str
    rest: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "EvalScript | None":
        """None for a script of any other shape, which must be run as it is written."""
        opening = _TEST_PATCH.search(text)
        if opening is None:
            return None
        test_patch, closed, after = text[opening.end() + 1 :].partition(f"\n{opening[1]}\n")
        setup, rest = text[: opening.start()].splitlines(), after.splitlines()
        if not closed or _START not in after or _END not in after or _TEST_PATCH.search(after):
            return None
        for lines in (setup, rest):
            while lines and _RESET.fullmatch(lines[-1]):
                lines.pop()
        kept = [line for line in setup if line and not _NEEDLESS.fullmatch(line)]
        known = (_SYSTEM_SETUP, _INSTALL, re.compile(r"set -\w+( pipefail)?|export \w+=[^&;|`(]*"))
        if not all(any(pattern.fullmatch(line) for pattern in known) for line in kept):
            return None
        return cls(tuple(kept), test_patch + "\n", tuple(rest))

    @property
    def system_setup(self) -> str:
        """What changes the system alone, and so can be done once for all attempts."""
        return "\n".join(filter(_SYSTEM_SETUP.fullmatch, self.setup))

    @property
    def variables(self) -> str:
        return "".join(f"{line}\n" for line in self.setup if line.startswith("export "))

    @property
    def command(self) -> str:
        """The lines that run the tests."""
        between = "\n".join(self.rest).partition(_START)[2].partition(_END)[0]
        return "\n".join(between.split("\n")[1:-1])

    def shortened(self, changed: list[str], *, system_setup: bool, install: bool) -> str:
        """The script for a tree that has the hidden tests, and whose `changed` files differ from the image's."""
        reinstall = any(PACKAGING.search(path) or COMPILED.search(path) for path in changed)

        def needed(line: str) -> bool:
            if _INSTALL.fullmatch(line):
                return install and (reinstall or not _EDITABLE.search(line))
            return system_setup or not _SYSTEM_SETUP.fullmatch(line)

        seed = [_DRAW_A_SEED] if _SYMPY_RUNNER.search(self.command) else []
        return "\n".join([*seed, *filter(needed, self.setup), *self.rest])


def with_exit_code(script: str) -> str:
    """The script, made to print the test command's status, as SWE-bench's harness does and its grading expects."""
    lines = script.split("\n")
    if (end := next((number for number, line in enumerate(lines) if _END in line), None)) is not None:
        lines[end] = f'tests_status=$?\n{lines[end]}\necho ">>>>> Test Exit Code: $tests_status"'
    return "\n".join(lines) + "\n"


def missing_grader() -> str | None:
    """What to tell the user if `swebench` is not installed."""
    advice = "Testing official tasks needs an extra: pip install 'patchjudge[swebench]'"
    return None if importlib.util.find_spec("swebench") else advice


def version() -> str:
    """The version of the installed `swebench`."""
    _grading()
    return str(sys.modules["swebench"].__version__)


def grade(task: Task, log: bytes) -> Results:
    """The results in the log of an eval script. A target test's status stands under the task's own id for it."""
    grading = _grading()
    if task.log_parser not in grading.PARSER_REGISTRY:
        raise TaskError(f"{task.instance_id}: swebench {version()} has no log parser {task.log_parser!r}")
    lists = {"FAIL_TO_PASS": list(task.fail_to_pass), "PASS_TO_PASS": list(task.pass_to_pass)}
    spec = grading.TestSpec(task.instance_id, "", [], task.repo, task.version, **lists, log_parser=task.log_parser)
    text = _text_for_parser(task, log)
    with tempfile.NamedTemporaryFile("w", errors="replace") as file:
        file.write(text)
        file.flush()
        reported, valid = grading.get_logs_eval(spec, file.name)
    statuses = {test: _STATUSES.get(status, "failed") for test, status in reported.items()}
    eval_type = grading.EvalType(task.eval_type or "pass_and_fail")
    report = grading.get_eval_tests_report(reported, lists, eval_type=eval_type)
    for name in lists if valid else ():
        # These are ids that were cut at a space, and tests of runners that report only failures.
        statuses |= {test: "passed" for test in report[name]["success"] if test not in reported}
    return Results(
        statuses=_with_unittest_failures(statuses, text) if task.log_parser == "parse_log_django" else statuses,
        exit_code=grading.parse_test_exit_code(text),
        resolved=valid and grading.get_resolution_status(report) == grading.ResolvedStatus.FULL.value,
        repeats={test: count for test, count in Counter(_PYTEST_PASS.findall(text)).items() if count > 1},
        implied=tuple(test for test in statuses if test not in reported),
    )


def _with_unittest_failures(statuses: dict[str, Status], text: str) -> dict[str, Status]:
    """The statuses, with failures in subtests and in a class's set-up under their full ids.

    Django's parser files those under the bare method name, which no passing test has.
    """
    failed: dict[str, Status] = {}
    bare_names = set()
    for test, title in _UNITTEST_FAILURE.findall(text):
        if unittest := UnittestId.parse(test):
            failed[title.strip() or test] = "failed"
            bare_names.add(unittest.method)
    return failed | {test: status for test, status in statuses.items() if test not in bare_names}


def _text_for_parser(task: Task, log: bytes) -> str:
    text = log.decode(errors="replace")
    if task.log_parser != "parse_log_sympy":
        return text
    if not (task.fail_to_pass or task.pass_to_pass):
        # That parser misses a file's last test and any whose line is wrapped. Only a task's lists rest on that.
        text = _SYMPY_RESULT.sub(r"\1 \2", text)
    # It takes quadratic time in a line's length, and reads only a line's two ends.
    return "\n".join(line if len(line) < 400 else line[:200] + line[-200:] for line in text.split("\n"))


def _grading() -> ModuleType:
    with _importing:
        return _import_grading()


@cache
def _import_grading() -> ModuleType:
    """Import `swebench.harness.grading` without running `swebench/harness/__init__.py`.

    That file imports the Docker, Modal and data set clients, which takes a second, and it loads the user's `.env` into
    our environment. swebench offers no import of its grading that avoids it. So the package stands in `sys.modules`
    unexecuted during this one import, and is taken out again.
    """
    if fault := missing_grader():
        raise SandboxError(fault)
    if _PACKAGE in sys.modules:
        return importlib.import_module(f"{_PACKAGE}.grading")
    spec = importlib.util.find_spec(_PACKAGE)
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module(f"{_PACKAGE}.grading")
    finally:
        # Whoever imports the package later gets all of it.
        for name in [name for name in sys.modules.copy() if name.startswith(_PACKAGE)]:
            del sys.modules[name]

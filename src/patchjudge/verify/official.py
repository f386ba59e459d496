"""SWE-bench's own grading. The expected test ids depend on its parsers' quirks, so they are not rewritten here."""

import importlib
import importlib.util
import re
import sys
import tempfile
import threading
from collections import Counter
from functools import cache
from types import ModuleType

from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.task import Task
from patchjudge.records.verification import Results, Status

_STATUSES: dict[str, Status] = {"PASSED": "passed", "SKIPPED": "skipped", "XFAIL": "xfailed"}
_PYTEST_PASS = re.compile(r"^PASSED (\S+)", re.MULTILINE)
_UNITTEST_FAILURE = re.compile(r"^(?:FAIL|ERROR): ((\w+) \([\w.]+\)).*\n(?:(.+)\n)?-{70}$", re.MULTILINE)
_PACKAGE = "swebench.harness"
_importing = threading.Lock()


def version() -> str:
    _grading()
    return str(sys.modules["swebench"].__version__)


def grade(task: Task, log: bytes) -> Results:
    """A pure function of the log. A target test's status stands under the task's own id for it."""
    grading = _grading()
    if task.log_parser not in grading.PARSER_REGISTRY:
        raise TaskError(f"{task.instance_id}: swebench {version()} has no log parser {task.log_parser!r}")
    lists = {"FAIL_TO_PASS": list(task.fail_to_pass), "PASS_TO_PASS": list(task.pass_to_pass)}
    spec = grading.TestSpec(task.instance_id, "", [], task.repo, task.version, **lists, log_parser=task.log_parser)
    text = _readable(task, log)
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
    """The parser knows a failure in a subtest or a class's set-up only by its bare name, which no passing test has."""
    failures = _UNITTEST_FAILURE.findall(text)
    failed: dict[str, Status] = {title.strip() or test: "failed" for test, _, title in failures}
    bare = {name for _, name, _ in failures}
    return failed | {test: status for test, status in statuses.items() if test not in bare}


def _readable(task: Task, log: bytes) -> str:
    text = log.decode(errors="replace")
    if task.log_parser != "parse_log_sympy":
        return text
    # That parser takes quadratic time in a line's length, and reads only a line's two ends.
    return "\n".join(line if len(line) < 400 else line[:200] + line[-200:] for line in text.split("\n"))


def _grading() -> ModuleType:
    with _importing:
        return _import_grading()


@cache
def _import_grading() -> ModuleType:
    """Import it without running its package's `__init__`, which takes a second and loads the user's `.env`."""
    if importlib.util.find_spec("swebench") is None:
        raise SandboxError("grading official tasks needs an extra; in the clone, pip install '.[swebench]'")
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

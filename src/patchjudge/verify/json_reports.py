"""The JSON reports of `go test`, `node --test`, Jest and Vitest, which `stand_in.txt` has them write.

Each test is named as pytest would name it: its file from the folder of the command, then `::` and its own name.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from patchjudge.records.shell import Shell
from patchjudge.records.verification import Status
from patchjudge.verify.reports import Case

M = TypeVar("M", bound=BaseModel)

_GO_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_JEST_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}
_GO_PROGRESS = re.compile(r"\s*(=== |--- |FAIL\b|exit status )")
_GO_DECLARATIONS = (
    "grep -rZE --include=go.mod --include='*_test.go' --exclude-dir=.git --exclude-dir=vendor --exclude-dir=testdata"
    " '^(module |func (Test|Example|Fuzz))' ."
)


class _GoEvent(BaseModel):
    Action: str
    Package: str = ""
    ImportPath: str = ""
    """In place of `Package`, for the compiler's output."""
    Test: str = ""
    Output: str = ""


class _NodeTest(BaseModel):
    file: str
    line: int
    names: list[str]
    status: Status
    message: str
    stack: str


class _JestTest(BaseModel):
    ancestorTitles: list[str]
    title: str
    status: str
    failureMessages: list[str] | None = None


class _JestFile(BaseModel):
    name: str
    status: str
    message: str = ""
    assertionResults: list[_JestTest]


class _JestReport(BaseModel):
    testResults: list[_JestFile]


def read_json(path: str, report: bytes, shell: Shell, folder: str) -> Iterator[Case]:
    """The cases in one report, whose suffix says who wrote it. `folder` is where the command ran."""
    start = posixpath.join(shell.workdir, folder)
    if path.endswith(".go"):
        return _go_cases(report, _go_files(shell, folder))
    return _node_cases(report, start) if path.endswith(".node") else _jest_cases(report, start)


def _records(model: type[M], lines: list[bytes]) -> Iterator[M]:
    """Tests write to the same stream, and a killed runner leaves half a line."""
    for line in lines:
        with suppress(ValidationError):
            yield model.model_validate_json(line)


def _case(file: str, name: str, status: Status, message: str = "", trace: str = "") -> Case:
    """With no name, it stands for a file or a package that failed as a whole."""
    return Case(f"{file}::{name}" if name else file, file, name, status, message, trace or message)


def _go_files(shell: Shell, folder: str) -> dict[tuple[str, str], str]:
    """The file of each test function, by its package and name. The events do not say."""
    listing = shell.run(_GO_DECLARATIONS, max_output=2**26).output.decode(errors="replace")
    found = re.findall(r'(?m)^\./([^\0\n]+)\0(module|func) +"?([^\s("]+)', listing)
    modules = {posixpath.dirname(path): name for path, keyword, name in found if keyword == "module"}
    files = {}
    for path, _, name in (each for each in found if each[1] == "func"):
        root = max((root for root in modules if not root or path.startswith(f"{root}/")), key=len, default="")
        package = posixpath.dirname(f"{modules.get(root, '')}/{path.removeprefix(root).lstrip('/')}")
        files[package, name] = posixpath.relpath(f"/{path}", f"/{folder}")
    return files


def _go_cases(report: bytes, files: dict[tuple[str, str], str]) -> Iterator[Case]:
    statuses: dict[tuple[str, str], Status] = {}
    output: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in _records(_GoEvent, report.splitlines()):
        key = event.Package or event.ImportPath.partition(" ")[0].removesuffix("_test"), event.Test
        if event.Action == "run":
            statuses[key] = "failed"  # A test that ends the process has no last event.
        elif event.Action in _GO_STATUSES:
            statuses[key] = _GO_STATUSES[event.Action]
        elif not _GO_PROGRESS.match(event.Output):
            output[key].append(event.Output)
    explained = {package for (package, test), status in statuses.items() if test and status == "failed"}
    for (package, test), status in statuses.items():
        function = test.partition("/")[0]
        # The stack of a subtest that panics is printed under its function.
        text = "".join(output[package, test] or output[package, function])
        if test:
            yield _case(files.get((package, function), package), test, status, text.partition("\ngoroutine ")[0], text)
        elif status == "failed" and package not in explained:
            yield _case(package, "", status, text)


def _node_cases(report: bytes, start: str) -> Iterator[Case]:
    for test in _records(_NodeTest, report.splitlines()):
        path = test.file.removeprefix("file://") or start
        file = posixpath.relpath(path, start)
        # A file is reported as a test of its own if it fails to load, or declares none.
        name = "" if test.names in ([path], [file]) else " > ".join(test.names)
        yield _case(file, name, test.status, test.message, f"{test.stack}\n{path}:{test.line}")


def _jest_cases(report: bytes, start: str) -> Iterator[Case]:
    for suite in (suite for whole in _records(_JestReport, [report]) for suite in whole.testResults):
        file = posixpath.relpath(suite.name or start, start)
        for test in suite.assertionResults:
            name, text = " > ".join([*filter(None, test.ancestorTitles), test.title]), test.failureMessages or ()
            yield _case(file, name, _JEST_STATUSES.get(test.status, "skipped"), "\n".join(text))
        if suite.status == "failed" and all(test.status != "failed" for test in suite.assertionResults):
            yield _case(file, "", "failed", suite.message)

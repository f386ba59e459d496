"""The two ways to run a task's tests: an official eval script, and a user's own command."""

import re
import shlex
from collections.abc import Mapping
from typing import Protocol

from patchjudge.records.base import as_bytes
from patchjudge.records.errors import TaskError
from patchjudge.records.shell import Completed, EnvironmentInfo, SandboxKind, Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import Results
from patchjudge.verify import junit, official
from patchjudge.verify.script import Script, with_exit_code

_MAX_REPORT_BYTES = 2**28
# Each pytest of a command such as `pytest a && pytest b` gets a file of its own. The `:` springs the trap once.
_ASK_FOR_REPORTS = """rm -rf "$reports"; mkdir "$reports"; : >"$reports.started"
export PATCHJUDGE_JUNIT="$reports/report.xml"
options=${PYTEST_ADDOPTS-} number=0
trap 'export PYTEST_ADDOPTS="$options -o junit_family=xunit1 --junitxml=\\"$reports/$((++number)).xml\\""' DEBUG
:
"""
_PRINT_REPORTS = """print() { find "$@" -type f -name '*.xml' -newer "$reports.started" -exec sh -c \\
    'for file; do grep -q "<testsuite" "$file" && cat "$file" && printf "\\0"; done' sh {} + 2>/dev/null; }
set -- "$reports"/*.xml
if [ -e "$1" ]; then for file; do cat "$file"; printf '\\0'; done; else print . $named; fi
"""


class Runner(Protocol):
    command: str
    """What runs the tests."""
    test_patch: bytes
    installs_tests: bool
    """It applies the test patch itself."""
    system_setup: str
    """Lines that an environment may run once, for all attempts."""

    def run(
        self, shell: Shell, changed: list[str], timeout: float, *, set_up: bool, env: Mapping[str, str] | None = None
    ) -> tuple[bytes, Results]:
        """The log and the results. `changed` are the files that differ from the base, and `set_up` is as above."""


def runner_for(task: Task, info: EnvironmentInfo, *, verbatim: bool) -> Runner:
    if task.eval_script:
        return ScriptRunner(task, task.eval_script, info.sandbox, verbatim=verbatim)
    if task.test_command:
        return CommandRunner(task, task.test_command)
    raise TaskError(f"{task.instance_id} has no `test_command` or `eval_script`; add one, or use --no-tests")


class ScriptRunner(Runner):
    def __init__(self, task: Task, text: str, kind: SandboxKind, *, verbatim: bool) -> None:
        on_host = kind == "none"
        self._task, self._text, self._on_host = task, text, on_host
        # A native sandbox's stand-in for this file costs nothing, and is what makes the install line work offline.
        self._activation = "source /opt/miniconda3/bin/activate\n" if kind == "native" else ""
        script = Script.understand(text)
        if on_host and script is None:
            raise TaskError(f"{task.instance_id}: its eval script would change the host; use another --sandbox")
        self._script = None if verbatim and not on_host else script
        self.command = script.variables + script.command if script else text
        self.test_patch = as_bytes(script.test_patch) if script else _test_patch(task)
        self.installs_tests = self._script is None
        self.system_setup = self._script.system_setup if self._script and not on_host else ""

    def run(
        self, shell: Shell, changed: list[str], timeout: float, *, set_up: bool, env: Mapping[str, str] | None = None
    ) -> tuple[bytes, Results]:
        text = self._text
        if self._script:
            lean = self._script.lean(changed, system_setup=not (set_up or self._on_host), install=not self._on_host)
            text = self._activation + lean
        path = f"{shell.scratch}/eval.sh"
        shell.write(path, as_bytes(with_exit_code(text)))
        done = shell.run(f"exec bash {shlex.quote(path)}", timeout=timeout, env=env)
        results = official.grade(self._task, done.output)
        return _log(done), results.replace(timed_out=done.timed_out, resolved=results.resolved and not done.timed_out)


class CommandRunner(Runner):
    installs_tests = False
    system_setup = ""

    def __init__(self, task: Task, command: str) -> None:
        self.command, self.test_patch = command, _test_patch(task)
        self._targets = (*task.fail_to_pass, *task.pass_to_pass)

    def run(
        self, shell: Shell, changed: list[str], timeout: float, *, set_up: bool, env: Mapping[str, str] | None = None
    ) -> tuple[bytes, Results]:
        folder = f"reports={shlex.quote(f'{shell.scratch}/reports')}\n"
        done = shell.run(folder + _ASK_FOR_REPORTS + self.command, timeout=timeout, env=env)
        named = " ".join(re.findall(r"(?<![\w.}])/[\w./-]+\.xml", self.command))
        found = shell.run(f"{folder}named='{named}'\n{_PRINT_REPORTS}", max_output=_MAX_REPORT_BYTES)
        statuses = junit.read(found.output.split(b"\0"), self._targets)
        return _log(done), Results(statuses=statuses, exit_code=done.exit_code, timed_out=done.timed_out)


def _test_patch(task: Task) -> bytes:
    return task.test_patch.read() if task.test_patch else b""


def _log(done: Completed) -> bytes:
    notes = [f"{done.omitted} bytes were left out of the middle"] * bool(done.omitted) + ["timed out"] * done.timed_out
    return done.output + "".join(f"\n[patchjudge: {note}]\n" for note in notes).encode()

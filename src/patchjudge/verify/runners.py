"""The two ways to run a task's tests: an official eval script, and a user's own command."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from patchjudge.records.base import as_bytes
from patchjudge.records.errors import TaskError
from patchjudge.records.shell import Completed, EnvironmentInfo, SandboxKind, Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import Results
from patchjudge.sandbox.variables import in_folder
from patchjudge.verify import junit, official, rebuild
from patchjudge.verify.script import Script, with_exit_code
from patchjudge.verify.steering import Steering

_CUT_SHORT = re.compile(
    rb"^!+ (stopping after|Interrupted|KeyboardInterrupt|_pytest\.outcomes\.Exit|xdist\.)", re.MULTILINE
)


class Runner(Protocol):
    command: str
    """What runs the tests."""
    test_patch: bytes
    installs_tests: bool
    """It applies the test patch itself."""
    system_setup: str
    """Lines that an environment may run once, for all attempts."""

    def run(
        self,
        shell: Shell,
        changed: list[str],
        timeout: float,
        *,
        set_up: bool,
        env: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[bytes, Results]:
        """The log and the results. `changed` are the files that differ from the base, and `set_up` is as above.

        A runner that can be steered leaves out the test functions that `only` does not name.
        """


def runner_for(task: Task, info: EnvironmentInfo, *, verbatim: bool, setup: Sequence[str] = ()) -> Runner:
    """`setup` are the user's commands that prepared the tree, and may have built something in it."""
    if task.eval_script:
        return ScriptRunner(task, task.eval_script, info.sandbox, verbatim=verbatim)
    if task.test_command:
        return CommandRunner(task, task.test_command, setup)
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
        self,
        shell: Shell,
        changed: list[str],
        timeout: float,
        *,
        set_up: bool,
        env: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[bytes, Results]:
        steering = None if only is None else Steering(shell, only)
        text, opening = self._text, steering.opening if steering else ""
        if self._script:
            text = self._script.lean(changed, system_setup=not (set_up or self._on_host), install=not self._on_host)
            opening = self._activation + opening
        compiled = rebuild.compiled(changed)
        if compiled:
            text = rebuild.watching_builds(shell, text, compiled)
        path = f"{shell.scratch}/eval.sh"
        shell.write(path, as_bytes(opening + with_exit_code(text)))
        done = shell.run(f"exec bash {shlex.quote(path)}", timeout=timeout, env=env)
        results = official.grade(self._task, done.output)
        return _log(done), results.replace(
            timed_out=done.timed_out,
            resolved=results.resolved and not done.timed_out,
            steered=steering is not None and steering.was_used(),
            unbuilt=bool(compiled) and rebuild.script_failed(shell),
        )


class CommandRunner(Runner):
    installs_tests = False
    system_setup = ""

    def __init__(self, task: Task, command: str, setup: Sequence[str]) -> None:
        self._folder, self._setup = task.folder, [in_folder(task.folder, line) for line in setup]
        self.command, self.test_patch = command, _test_patch(task)
        self._targets = (*task.fail_to_pass, *task.pass_to_pass)

    def run(
        self,
        shell: Shell,
        changed: list[str],
        timeout: float,
        *,
        set_up: bool,
        env: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[bytes, Results]:
        build = rebuild.Build.run(shell, rebuild.compiled(changed), self._setup, timeout)
        steering = Steering(shell, only)
        done = shell.run(in_folder(self._folder, steering.around(self.command)), timeout=timeout, env=env)
        reports, steered = steering.reports(self.command)
        return build.log + _log(done), junit.read(reports, self._targets).replace(
            exit_code=done.exit_code,
            timed_out=done.timed_out,
            steps=steering.steps(done.exit_code),
            steered=steered,
            cut_short=bool(done.exit_code and _CUT_SHORT.search(done.output)),
            unbuilt=build.left_stale(shell),
        )


def _test_patch(task: Task) -> bytes:
    return task.test_patch.read() if task.test_patch else b""


def _log(done: Completed) -> bytes:
    notes = [f"{done.omitted} bytes were left out of the middle"] * bool(done.omitted) + ["timed out"] * done.timed_out
    return done.output + "".join(f"\n[patchjudge: {note}]\n" for note in notes).encode()

"""The two kinds of test command: an official eval script, and a user's own command."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from patchjudge.records.base import as_bytes
from patchjudge.records.errors import TaskError
from patchjudge.records.shell import Completed, EnvironmentInfo, SandboxKind, Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import Results, Status
from patchjudge.sandbox.shell import in_folder
from patchjudge.verify import official, rebuild
from patchjudge.verify.json_reports import read_json
from patchjudge.verify.official import EvalScript, with_exit_code
from patchjudge.verify.reports import Case, read_junit, results_from

_CUT_SHORT = re.compile(
    rb"^!+ (stopping after|Interrupted|KeyboardInterrupt|_pytest\.outcomes\.Exit|xdist\.)", re.MULTILINE
)

_MAX_REPORT_BYTES = 2**28
# A script or a Makefile may replace PYTHONPATH, so stand-ins for the usual programs put the folder back in it.
_PREPARE = r"""rm -rf "$PATCHJUDGE_FOLDER"/{reports,json,bin,steps,used}; mkdir "$PATCHJUDGE_FOLDER"/{reports,json,bin}
: >"$PATCHJUDGE_FOLDER/started"
for _name in python python3 pytest py.test coverage; do
    _real=$(type -P $_name) || continue
    printf '#!/bin/sh\nPYTHONPATH=%q${PYTHONPATH:+:$PYTHONPATH} exec %q "$@"\n' "$PATCHJUDGE_FOLDER" "$_real" \
        >"$PATCHJUDGE_FOLDER/bin/$_name"
done
chmod -fR +x "$PATCHJUDGE_FOLDER/bin"
export PATH="$PATCHJUDGE_FOLDER/bin:$PATH" PYTHONPATH="$PATCHJUDGE_FOLDER${PYTHONPATH:+:$PYTHONPATH}"
"""
_ASK_FOR_JSON = r"""for _name in go node; do
    _real=$(type -P $_name) || continue
    printf '#!%s\n_name=%s _real=%q _folder=%q\n. "$_folder/stand_in.sh"\n' "$BASH" $_name "$_real" \
        "$PATCHJUDGE_FOLDER" >"$PATCHJUDGE_FOLDER/bin/$_name"
    chmod +x "$PATCHJUDGE_FOLDER/bin/$_name"
done
"""
# The options serve a pytest that loads nothing of ours, and give the one in each step a report of its own.
_FOLLOW_STEPS = r"""export PATCHJUDGE_JUNIT="$PATCHJUDGE_FOLDER/reports/report.xml"
export PATCHJUDGE_PYTEST_OPTIONS=--maxfail=0
_note() { printf '%s %s\0' "$1" "$2" >>"$PATCHJUDGE_FOLDER/steps"; }
_start() {
    _note passed "$1"
    local theirs=${PYTEST_ADDOPTS-} report="$PATCHJUDGE_FOLDER/reports/$((++_steps)).xml"
    theirs=${theirs//" $PATCHJUDGE_PYTEST_OPTIONS"/}
    PATCHJUDGE_PYTEST_OPTIONS="--maxfail=0 --continue-on-collection-errors -o junit_family=xunit1 '--junitxml=$report'"
    export PYTEST_ADDOPTS="$theirs $PATCHJUDGE_PYTEST_OPTIONS"
}
_steps=0
trap '_note failed "$BASH_COMMAND"' ERR; trap '_start "$BASH_COMMAND"' DEBUG
:
"""
_PRINT_REPORTS = """print() { find "$@" -name node_modules -prune -o \\
    -type f -name '*.xml' -newer "$PATCHJUDGE_FOLDER/started" -exec sh -c \\
    'for file; do grep -q "<testsuite" "$file" && echo "$file" && cat "$file" && printf "\\0"; done' sh {} +; }
set -- "$PATCHJUDGE_FOLDER"/reports/*.xml
if [ -e "$1" ]; then for file; do echo "$file"; cat "$file"; printf '\\0'; done; else print . $named 2>/dev/null; fi
"""
_PRINT_JSON = """for file in "$PATCHJUDGE_FOLDER"/json/*; do
    [ -f "$file" ] && echo "$file" && tr -d '\\0' <"$file" && printf '\\0'
done
"""
_SETS_THE_PATH = re.compile(r"(?<![\w$])PYTHONPATH=(?=[^\s;])")
_KEEPS_THE_PATH = "PYTHONPATH=$PATCHJUDGE_FOLDER:"


class Command(Protocol):
    """A task's test command, which can be run in a sandbox and gives results."""

    text: str
    """The shell lines that run the tests."""
    test_patch: bytes
    prints_test_patch: str = ""
    """A command that prints the patch to use in place of `test_patch`."""
    installs_tests: bool
    """Whether it applies the test patch itself."""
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
        """Run it, and return the log and the results.

        `changed` are the files that differ from the base. `set_up` says that the sandbox has had `system_setup`. With
        `only`, pytest and unittest leave out the test functions that it does not name.
        """


def command_for(task: Task, info: EnvironmentInfo, *, as_written: bool, setup: Sequence[str] = ()) -> Command:
    """The task's test command. `setup` are the user's lines that prepared the tree, and may have built in it."""
    if task.eval_script:
        return OfficialCommand(task, task.eval_script, info.sandbox, as_written=as_written)
    if task.harness:
        from patchjudge.verify.published import published_command

        return published_command(task, task.harness, setup, in_image=info.image is not None)
    if task.test_command:
        return OwnCommand(task, task.test_command, setup)
    raise TaskError(f"{task.instance_id} has no `test_command` or `eval_script`; add one, or use --no-tests")


class OfficialCommand(Command):
    """A SWE-bench eval script, whose log is graded by SWE-bench's own parsers."""

    def __init__(self, task: Task, text: str, kind: SandboxKind, *, as_written: bool) -> None:
        on_host = kind == "none"
        self._task, self._whole_script, self._on_host = task, text, on_host
        # A native sandbox's stand-in for this file costs nothing, and is what makes the install line work offline.
        self._activation = "source /opt/miniconda3/bin/activate\n" if kind == "native" else ""
        script = EvalScript.parse(text)
        if on_host and script is None:
            raise TaskError(f"{task.instance_id}: its eval script would change the host; use another --sandbox")
        self._script = None if as_written and not on_host else script
        self.text = script.variables + script.command if script else text
        self.test_patch = as_bytes(script.test_patch) if script else test_patch_of(task)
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
        wrapper = None if only is None else CommandWrapper(shell, only)
        text, opening = self._whole_script, wrapper.opening if wrapper else ""
        if self._script:
            in_sandbox = not self._on_host
            text = self._script.shortened(changed, system_setup=in_sandbox and not set_up, install=in_sandbox)
            opening = self._activation + opening
        compiled = rebuild.compiled(changed)
        if compiled:
            text = rebuild.watching_builds(shell, text, compiled)
        path = f"{shell.scratch}/eval.sh"
        shell.write(path, as_bytes(opening + with_exit_code(text)))
        done = shell.run(f"exec bash {shlex.quote(path)}", timeout=timeout, env=env)
        results = official.grade(self._task, done.output)
        return log_of(done), results.replace(
            timed_out=done.timed_out,
            resolved=results.resolved and not done.timed_out,
            steered=wrapper is not None and wrapper.plugin_was_used(),
            unbuilt=bool(compiled) and rebuild.script_failed(shell),
        )


class OwnCommand(Command):
    """A user's `test_command`, whose results come from its reports and from the exit status of each step."""

    installs_tests = False
    system_setup = ""

    def __init__(self, task: Task, command: str, setup: Sequence[str]) -> None:
        self._folder, self._setup = task.folder, [in_folder(task.folder, line) for line in setup]
        self.text, self.test_patch = command, test_patch_of(task)
        self._line = command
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
        wrapper = CommandWrapper(shell, only)
        done = shell.run(in_folder(self._folder, wrapper.around(self._line)), timeout=timeout, env=env)
        reports, all_from_plugin = wrapper.reports(self._line)
        results = read_junit(reports, self._targets, shell.workdir)
        if not results.statuses:
            results = results_from(wrapper.json_cases(self._folder), self._targets, shell.workdir)
        return build.log + log_of(done), results.replace(
            exit_code=done.exit_code,
            timed_out=done.timed_out,
            steps=wrapper.steps(done.exit_code),
            steered=all_from_plugin,
            cut_short=bool(done.exit_code and _CUT_SHORT.search(done.output)),
            unbuilt=build.left_stale(shell),
        )


class CommandWrapper:
    """Shell lines around one run of a test command, which make all tests run and record how each step ends.

    Options cannot do that alone, since `-x` on a command line or in a script wins over them. So every Python of the
    command loads our plugin for pytest and unittest, `sitecustomize.txt`. With `only`, the plugin runs just the
    functions of those tests. `go` and `node` are reached through `stand_in.txt`.
    """

    def __init__(self, shell: Shell, only: Collection[str] | None) -> None:
        self._shell, self._folder = shell, f"{shell.scratch}/wrapper"
        self._variable = f"export PATCHJUDGE_FOLDER={shlex.quote(self._folder)}\n"
        self._install("sitecustomize.txt", "sitecustomize.py")
        self.opening = self._variable + _PREPARE
        """Lines for the start of a script."""
        if only is None:
            self.opening += 'rm -f "$PATCHJUDGE_FOLDER/only"\n'
        else:
            names = (f"{test}::*" if test.endswith(".py") else test for test in only)
            shell.write(f"{self._folder}/only", as_bytes("\n".join(names)))

    def around(self, command: str) -> str:
        self._install("stand_in.txt", "stand_in.sh")
        self._install("node_reporter.txt", "reporter.mjs")
        return self.opening + _ASK_FOR_JSON + _FOLLOW_STEPS + _SETS_THE_PATH.sub(_KEEPS_THE_PATH, command)

    def reports(self, command: str) -> tuple[list[bytes], bool]:
        """The JUnit files that the run wrote, and whether all of them came through our plugin."""
        named = " ".join(re.findall(r"(?<![\w.}])/[\w./-]+\.xml", command))
        files = self._printed(f"named='{named}'\n{_PRINT_REPORTS}")
        all_from_plugin = bool(files) and all(b"/plugin-" in path for path, _, _ in files)
        return [report for _, _, report in files], all_from_plugin

    def json_cases(self, folder: str) -> Iterator[Case]:
        """The tests in the reports that the stand-ins asked for."""
        for path, _, report in self._printed(_PRINT_JSON):
            yield from read_json(path.decode(errors="replace"), report, self._shell, folder)

    def plugin_was_used(self) -> bool:
        return self._shell.read(f"{self._folder}/used") is not None

    def steps(self, exit_code: int) -> dict[str, Status]:
        """The status of each command that the shell started. A condition, as `a` in `a || b`, cannot fail."""
        text = (self._shell.read(f"{self._folder}/steps") or b"").decode(errors="replace")
        notes = [note.partition(" ") for note in text.replace(_KEEPS_THE_PATH, "PYTHONPATH=").split("\0")[1:-1]]
        failed = {command for status, _, command in notes if status == "failed"}
        if exit_code and notes:
            failed.add(notes[-1][2])
        return {f"the step `{command}`": "failed" if command in failed else "passed" for _, _, command in notes}

    def _install(self, source: str, name: str) -> None:
        self._shell.write(f"{self._folder}/{name}", Path(__file__).with_name(source).read_bytes())

    def _printed(self, script: str) -> list[tuple[bytes, bytes, bytes]]:
        """The files that a script prints, each as its path, a line feed, its content and a null."""
        found = self._shell.run(self._variable + script, max_output=_MAX_REPORT_BYTES)
        return [file.partition(b"\n") for file in found.output.split(b"\0")[:-1]]


def test_patch_of(task: Task) -> bytes:
    return task.test_patch.read() if task.test_patch else b""


def log_of(done: Completed) -> bytes:
    """The command's output, with notes on what is missing from it."""
    log = done.output
    if done.omitted:
        log += f"\n[patchjudge: {done.omitted} bytes were left out of the middle]\n".encode()
    if done.timed_out:
        log += b"\n[patchjudge: timed out]\n"
    return log

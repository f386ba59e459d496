"""What is put around a test command, so that all of its tests run and each of its parts is heard.

Options cannot do it alone, since `-x` on a command line or in a script wins over them. So every Python of the command
loads `sitecustomize.txt`, and the shell notes how each step ends.
"""

import re
import shlex
from collections.abc import Collection
from pathlib import Path

from patchjudge.records.base import as_bytes
from patchjudge.records.shell import Shell
from patchjudge.records.verification import Status

_MAX_REPORT_BYTES = 2**28
# A script or a Makefile may replace PYTHONPATH, so stand-ins for the usual programs put the folder back in it.
_PREPARE = r"""rm -rf "$PATCHJUDGE_FOLDER"/{reports,bin,steps,used}; mkdir "$PATCHJUDGE_FOLDER"/{reports,bin}
: >"$PATCHJUDGE_FOLDER/started"
for _name in python python3 pytest py.test coverage; do
    _real=$(type -P $_name) || continue
    printf '#!/bin/sh\nPYTHONPATH=%q${PYTHONPATH:+:$PYTHONPATH} exec %q "$@"\n' "$PATCHJUDGE_FOLDER" "$_real" \
        >"$PATCHJUDGE_FOLDER/bin/$_name"
done
chmod -fR +x "$PATCHJUDGE_FOLDER/bin"
export PATH="$PATCHJUDGE_FOLDER/bin:$PATH" PYTHONPATH="$PATCHJUDGE_FOLDER${PYTHONPATH:+:$PYTHONPATH}"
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
_PRINT_REPORTS = """print() { find "$@" -type f -name '*.xml' -newer "$PATCHJUDGE_FOLDER/started" -exec sh -c \\
    'for file; do grep -q "<testsuite" "$file" && echo "$file" && cat "$file" && printf "\\0"; done' sh {} +; }
set -- "$PATCHJUDGE_FOLDER"/reports/*.xml
if [ -e "$1" ]; then for file; do echo "$file"; cat "$file"; printf '\\0'; done; else print . $named 2>/dev/null; fi
"""
_SETS_THE_PATH = re.compile(r"(?<![\w$])PYTHONPATH=(?=[^\s;])")
_KEEPS_THE_PATH = "PYTHONPATH=$PATCHJUDGE_FOLDER:"


class Steering:
    """For one run in one sandbox. With `only`, pytest and unittest run just the functions of those tests."""

    def __init__(self, shell: Shell, only: Collection[str] | None) -> None:
        self._shell, self._folder = shell, f"{shell.scratch}/steering"
        self._variable = f"export PATCHJUDGE_FOLDER={shlex.quote(self._folder)}\n"
        shell.write(f"{self._folder}/sitecustomize.py", Path(__file__).with_name("sitecustomize.txt").read_bytes())
        self.opening = self._variable + _PREPARE
        """Lines for the start of a script."""
        if only is None:
            self.opening += 'rm -f "$PATCHJUDGE_FOLDER/only"\n'
        else:
            names = (f"{test}::*" if test.endswith(".py") else test for test in only)
            shell.write(f"{self._folder}/only", as_bytes("\n".join(names)))

    def around(self, command: str) -> str:
        return self.opening + _FOLLOW_STEPS + _SETS_THE_PATH.sub(_KEEPS_THE_PATH, command)

    def reports(self, command: str) -> tuple[list[bytes], bool]:
        """The JUnit files that the run wrote, and whether all are from runners that were steered."""
        named = " ".join(re.findall(r"(?<![\w.}])/[\w./-]+\.xml", command))
        found = self._shell.run(f"{self._variable}named='{named}'\n{_PRINT_REPORTS}", max_output=_MAX_REPORT_BYTES)
        files = [file.partition(b"\n") for file in found.output.split(b"\0")[:-1]]
        return [report for _, _, report in files], bool(files) and all(b"/steered-" in path for path, _, _ in files)

    def was_used(self) -> bool:
        return self._shell.read(f"{self._folder}/used") is not None

    def steps(self, exit_code: int) -> dict[str, Status]:
        """Each command that the shell started. One that is a condition, as in `a || b`, cannot fail."""
        text = (self._shell.read(f"{self._folder}/steps") or b"").decode(errors="replace")
        notes = [note.partition(" ") for note in text.replace(_KEEPS_THE_PATH, "PYTHONPATH=").split("\0")[1:-1]]
        failed = {command for status, _, command in notes if status == "failed"}
        if exit_code and notes:
            failed.add(notes[-1][2])
        return {f"the step `{command}`": "failed" if command in failed else "passed" for _, _, command in notes}

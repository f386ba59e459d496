"""Running programs on one version of the code."""

import ast
import json
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.resources import files
from itertools import groupby, islice
from typing import Any

from patchjudge.code.change import FileChange
from patchjudge.code.trees import Function, definitions
from patchjudge.records.shell import Shell
from patchjudge.verify.checks.behaviour.slicing import Program

Seen = dict[str, Any]
"""What the probe saw one program do. Empty if the program hung or died."""

_INTERPRETER = re.compile(r"(?<!\S)([\w./-]*python[\d.]*) -m ")
_DJANGO = (
    "import django, django.conf\ndjango.conf.settings.configured or django.conf.settings.configure()\ndjango.setup()"
)
_GRACE, _MAX_ANSWERS, _GROUP = 5, 2**26, 40
SCREENING = 0
"""Under this hash seed, programs share processes. That is quick, and one may leave something behind for the next."""


class Prober:
    """Its sandbox is opened when a program is first run, and `known` saves running one again."""

    def __init__(
        self,
        open_shell: Callable[[], Shell],
        command: str,
        edits: Sequence[FileChange],
        known: dict[tuple[Program, int], Seen],
    ) -> None:
        self._open, self._known = open_shell, known
        self._python = found[1] if (found := _INTERPRETER.search(command)) else "python"
        self._watched = {edit.path: _functions(edit) for edit in edits if edit.scopes}

    def run(
        self, programs: Sequence[Program], seconds: float, *, seed: int = SCREENING, watch: bool = False
    ) -> dict[Program, Seen]:
        """Those that there was time for. To `watch` whether they reach the edits makes them slower."""
        if (new := [program for program in programs if (program, seed) not in self._known]) and seconds > 0:
            answers = self._ask(new, seconds, seed, self._watched if watch else {})
            self._known |= {(new[number], seed): seen for number, seen in answers.items()}
        return {program: self._known[program, seed] for program in programs if (program, seed) in self._known}

    def command(self, program: Program, altered: Sequence[str]) -> str:
        prints = [f"print(repr({each}))" for each in (program.expression, *altered)]
        text = "\n".join(filter(None, (_imports(program), program.setup, *prints)))
        return f"{self._python} - <<'END_OF_INPUT'\n{text}\nEND_OF_INPUT"

    @cached_property
    def _shell(self) -> Shell:
        shell = self._open()
        shell.write(f"{shell.scratch}/probe.py", files(__package__).joinpath("probe.py").read_bytes())
        return shell

    def _ask(
        self, programs: list[Program], seconds: float, seed: int, watched: dict[str, list[str]]
    ) -> dict[int, Seen]:
        listed = [
            {"number": number, "imports": _imports(each), "setup": each.setup, "expression": each.expression}
            for number, each in enumerate(programs)
        ]
        shell, request = self._shell, {"seconds": seconds, "watched": watched, "groups": list(_groups(listed, seed))}
        shell.write(f"{shell.scratch}/request.json", json.dumps(request).encode())
        folder = shlex.quote(shell.scratch)
        shell.run(
            f"rm -f {folder}/answers; python=$(command -v {self._python} || command -v python3)\n"
            f'"$python" {folder}/probe.py {folder}/request.json {folder}/answers >/dev/null 2>&1',
            timeout=seconds + _GRACE,
            env={"PYTHONHASHSEED": str(seed)},
        )
        answers: dict[int, Seen] = {}
        for line in shell.run(f"cat {folder}/answers", max_output=_MAX_ANSWERS).output.splitlines():
            with suppress(ValueError):
                match json.loads(line):
                    case [int(number), dict() | None as seen] if 0 <= number < len(programs):
                        answers.setdefault(number, seen or {})
        return answers


def _groups(listed: list[dict[str, Any]], seed: int) -> Iterator[list[dict[str, Any]]]:
    for alone, run in groupby(listed, lambda each: seed != SCREENING or "__enter__" in each["setup"]):
        while group := list(islice(run, 1 if alone else _GROUP)):
            yield group


def _imports(program: Program) -> str:
    text = "\n".join(program.imports)
    return f"{_DJANGO}\n{text}" if re.search(r"(?m)^(from|import) django\b", text) else text


def _functions(edit: FileChange) -> list[str]:
    """Those that changed, or that use a changed constant. Empty means any function of the file."""
    lines = {index + 1 for hunk in edit.hunks for index in hunk.new}
    constants = {
        ast.unparse(node.targets[0])
        for node in edit.tree
        if isinstance(node, ast.Assign) and not lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))
    }
    scopes = edit.scopes
    return [
        node.name
        for name, node in definitions(edit.tree)
        if isinstance(node, Function)
        if name in scopes or (constants and any(getattr(each, "id", "") in constants for each in ast.walk(node)))
    ]

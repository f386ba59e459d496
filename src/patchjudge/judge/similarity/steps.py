"""The lines of a change that can alter what a program does."""

import re
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from patchjudge.code import brackets
from patchjudge.code.change import FileChange
from patchjudge.code.code import TOKEN
from patchjudge.code.lines import CodeLine
from patchjudge.rules.no_ops import PRINTS

_PRINT = re.compile(
    rf"\s*+(({PRINTS.pattern}|breakpoint|i?pdb\.\w++|\w++\.debug)!?\(|(puts|pp?) [\"':@]|import i?pdb\b|debugger;?$)"
)
_IMPORT = re.compile(r"\s*+(import\b|from \S++ import\b|use \w|#include\b|require ['\"])")


class Step(NamedTuple):
    path: str
    place: int
    """The number, before the patch, of the line that it removes or goes in front of."""
    tokens: tuple[str, ...]
    added: bool
    imports: bool


def steps(change: FileChange, ignored: AbstractSet[int]) -> Iterator[Step]:
    """Without the `ignored` added lines, nor the removed lines that those merely indent."""
    rewritten = {change.added.at[number].code.strip() for number in ignored & change.added.moved}
    for code, lines in ((change.added, change.diff.added), (change.removed, change.diff.removed)):
        added = code is change.added
        places = {line.number: raw.old for line, raw in zip(code.lines, lines, strict=False)}
        for run in code.runs:
            for line, imports in _without_prints(run):
                if not (line.number in ignored if added else line.code.strip() in rewritten):
                    tokens = tuple(TOKEN.findall(line.code.replace("'", '"')))
                    yield Step(change.path, places[line.number], tokens, added, imports)


def _without_prints(run: Sequence[CodeLine]) -> Iterator[tuple[CodeLine, bool]]:
    """Each line of code, and whether it is part of an import. Prints must not make a patch look more like a fix."""
    depth, prints, imports = 0, False, False
    for line in run:
        if depth <= 0:
            depth, prints, imports = 0, bool(_PRINT.match(line.code)), bool(_IMPORT.match(line.code))
        if prints or imports:
            depth += brackets.balance(line.bare)
        if line.code and not prints:
            yield line, imports

"""Comments that retell the code or the edit, where a good one gives a reason."""

import re
from collections.abc import Iterator
from typing import Literal

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.patterns import any_of, words
from patchjudge.rules.context import PatchContext, once

Kind = Literal["history", "restates"]

_HISTORY = any_of(r"""
    ^(fix(ed)?|bug ?fix|patch|new|added|changed|modified|updated|removed|moved)( ?[:!-]| (for|to|from|this|the bug)\b)
    ^(added|changed|removed|modified|fixed) \w
    \b(original|old|existing|previous) (logic|code|behaviou?r|implementation)\b
    \b(this|the|our) fix\b|\bthis (fixes|change|resolves|eliminates)\b
    \b(we|it) now\b|\bno longer need|\bas (before|requested)\b|\b(in|from|per) the issue\b
    \b(add|change)(ed|d)? this line\b|\brest of the (code|method|function)\b
    ^(wait|hmm|actually|let's|let me|i think|i'll)\b
""")
_RELEASE = re.compile(r"\d\.\d")
_SEQUENCE = words("first then now next finally also otherwise fallback step case if for")
_ACTIONS = words("""
    check get set return create call loop iterate import initialize initialise convert add append update store save
    restore compute calculate extract find build process handle apply remove split parse try use open close collect
""")
_REASON = any_of(r"""
    \b(because|since|so|as|due|avoid\w*|prevent\w*|ensure|unless|but|see|e\.g|i\.e)\b
    \b(must|cannot|can't|would|may|might|could|needs?|requires?)\b
    ://|#\d
""")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_FILLER = frozenset({"the", "and", "for", "this", "that", "are", "with", "from", "has", "have", "not", "its", "all"})
_DECLARATION = re.compile(r"\s*+(func|type|def|class|function|export|pub|public|private|static|module) ")
_FOR_TOOLS = ("/*", "*", "///", "#:", "# type:", "# noqa", "# pragma", "# pylint", "# pyright")
_STEM = 4


@once
def narration(subject: PatchContext) -> dict[FileChange, list[tuple[CodeLine, Kind]]]:
    return {change: list(_narration(change)) for change in subject.code}


def _narration(change: FileChange) -> Iterator[tuple[CodeLine, Kind]]:
    for run in change.added.runs:
        for row, line in enumerate(run):
            if not line.comment or line.number in change.added.moved or line.comment.startswith(_FOR_TOOLS):
                continue
            below = run[row + 1] if row + 1 < len(run) else None
            if below and not change.python and _DECLARATION.match(below.bare):
                continue
            text = line.comment.lstrip("#/ ")[:300]
            continues = row > 0 and bool(run[row - 1].comment) and not run[row - 1].code
            found = not _RELEASE.search(text) and _HISTORY.search(text.lower())
            if found and not (continues and found.start() == 0 and text[0].islower()):
                yield line, "history"
            elif not continues and (beside := line.code or (below and below.code)) and _restates(text, beside):
                yield line, "restates"


def _restates(comment: str, code: str) -> bool:
    if _REASON.search(comment.lower()):
        return False
    said = {word[:_STEM].lower() for word in _WORD.findall(comment) if word.lower() not in _FILLER}
    shared = said & {word[:_STEM].lower() for word in _WORD.findall(code[:300])}
    opening = comment.partition(" ")[0].strip(",:").lower()
    return bool(said) and (2 * len(shared) >= len(said) or opening in _SEQUENCE or opening in _ACTIONS)

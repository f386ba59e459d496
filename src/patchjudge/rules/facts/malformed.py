"""Added lines of Python that cannot parse, whatever surrounds them."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from patchjudge.code import brackets, python
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.patterns import any_of
from patchjudge.rules.context import PatchContext
from patchjudge.rules.facts.surroundings import above, below, indent

Group = Sequence[CodeLine]
Fault = tuple[CodeLine, str]

# Only a statement begins like this: no part of an expression does.
_STATEMENT = any_of(r"""
    (def|class|while|elif|with|del|assert|global|async def) \S|(return|raise|try|except|finally|pass)\b
    import \w|from [\w.]++ import\b|else$
    [A-Za-z_][\w.]*+ [-+*/|]?= |(if|for) .*:$
""")
_IMPOSSIBLE = any_of(r"""
    [$?]|!(?!=)|&&|\|\||===|=>|\+\+$
    \(\s*+[]},]|\[\s*+[)},]|,\s*+,|[=<>/%] [=/%<>]++ |[-+] \*++ |[=+*/] [)\]}]
    \b(return return|def def|if if|else if|in in|and and|or or)\b
""")
_NO_KEYWORD = r"(?!(?:if|elif|while|in|is|or|and|not|else|for|as|import|from)\b)"
_SENTENCE = re.compile(rf"\b{_NO_KEYWORD}[A-Za-z]{{2,}}+ {_NO_KEYWORD}[A-Za-z]++ [a-z]{{2,}}+\b|`|\w\.$")
_SURELY_CODE = re.compile(r"\s*+(def \w+\(.*:$|(if|return|assert|raise) .*(self\.\w|\w\().*[:)]$|self\.\w+ = )")
_TEXT = re.compile(r"```|[A-Z][a-z']*+( [a-z]++){3}")
_UNCLOSED = re.compile(r"""(?:[^'"#]++|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')*+['"]""")
_COMPLETE = re.compile(r"[\w)\]\"]")
_BLOCK = ("def ", "class ", "while ", "elif ", "try", "except", "finally", "else", "if ", "for ", "with ")


def malformed(subject: PatchContext, change: FileChange) -> Iterator[Fault]:
    for edit in change.edits:
        if stray := _stray_text(edit):
            yield stray, "is text, not Python"
        sound = bool(edit.added) and change.added.parses(edit.added)
        if (
            not edit.added
            or (sound and not edit.removed)
            or any(line.doc or line.continued for line in (edit.added[0], *edit.removed[:1]))
        ):
            continue
        groups = list(python.logical_lines(edit.added))
        inside = () if sound else chain(_own_faults(edit, groups), _nesting_faults(edit, groups))
        fault = next(chain(inside, _faults_beside_neighbours(subject, change, edit, groups)), None)
        if fault and not _may_be_text(edit, fault[0]):
            yield fault


def _stray_text(edit: Edit) -> CodeLine | None:
    """A sentence or a Markdown fence among lines that can only be code, with no quotes to hold it."""
    every = (*edit.added, *edit.removed)
    texts = [line for line in edit.added if _TEXT.match(line.text.lstrip())]
    if not texts or not any(_SURELY_CODE.match(line.text[:300]) for line in edit.removed or edit.added):
        return None
    if any('"""' in line.text or "'''" in line.text or ">>>" in line.text or line.continued for line in every) or any(
        line.doc for line in edit.removed
    ):
        return None
    level = min((line.indent for line in edit.added if _STATEMENT.match(line.text.lstrip()[:300])), default=0)
    return next((line for line in texts if line.indent >= level), None)


def _may_be_text(edit: Edit, faulty: CodeLine) -> bool:
    """The lines could be in a docstring that opens above them."""
    doubtful = (line for line in edit.added[:50] if line is faulty or not _is_statement([line]))
    return any(_SENTENCE.search(line.bare[:300]) for line in doubtful)


def _is_statement(group: Group) -> bool:
    head = group[0].bare.lstrip()
    bare = head if len(group) == 1 else " ".join(line.bare.strip() for line in group)
    return bool(_STATEMENT.match(bare[:2000])) and not brackets.balance(bare) and not bare.endswith(("\\", ","))


def _own_faults(edit: Edit, groups: list[Group]) -> Iterator[Fault]:
    in_code = any(_STATEMENT.match(line.bare.lstrip()[:2000]) for line in (*edit.added, *edit.removed))
    for group in groups if in_code else ():
        first, bare = group[0], " ".join(line.bare.strip() for line in group)
        if not first.continued and first.bare.endswith('""') and _UNCLOSED.match(first.text):
            yield first, "has a string that is never closed"
        elif _IMPOSSIBLE.search(bare):
            yield first, "is not valid Python"
        elif (
            _is_statement(group)
            and not python.OTHER_VERSION.match(first.code.lstrip()[:500])
            and not python.completes(group)
        ):
            yield first, "lacks its colon" if bare.startswith(_BLOCK) and ":" not in bare else "is not valid Python"


def _nesting_faults(edit: Edit, groups: list[Group]) -> Iterator[Fault]:
    start = edit.added[0].number
    yield from _lone_tries([group[0] for group in groups])
    for first, second in pairwise(groups):
        head, deeper = first[0], second[0].indent > first[0].indent
        if any(line.doc for line in edit.added[first[-1].number - start : second[0].number - start]):
            continue
        if _is_statement(first):
            if not _fits(first[-1].bare, deeper):
                yield (second[0], "is indented for no block") if deeper else (head, "has no indented block")
        elif (
            deeper
            and _is_statement(second)
            and head.bare.lstrip().startswith(("if ", "for "))
            and not first[-1].bare.endswith(":")
        ):
            yield head, "lacks its colon"


def _lone_tries(heads: list[CodeLine]) -> Iterator[Fault]:
    tries: list[CodeLine] = []
    for line in heads:
        while tries and tries[-1].indent >= line.indent:
            opener = tries.pop()
            if not line.bare.lstrip().startswith(("except", "finally")):
                yield opener, "has no `except` or `finally`"
        if line.bare.strip() == "try:":
            tries.append(line)


def _fits(ending: str, deeper: bool) -> bool:
    return deeper if ending.endswith(":") else not (deeper and _COMPLETE.search(ending[-1:]))


def _faults_beside_neighbours(
    subject: PatchContext, change: FileChange, edit: Edit, groups: list[Group]
) -> Iterator[Fault]:
    # The lines that an edit removes show that its neighbours are the ones that the task's patches number so.
    if not groups or not edit.removed or any(line.doc for line in edit.added):
        return
    first, last = groups[0], groups[-1]
    before = next(filter(str.strip, above(subject, change, edit)), "")
    known = "#" not in before and _STATEMENT.match(before.lstrip()) and not brackets.balance(before)
    if known and _is_statement(first) and not _fits(before.rstrip(), first[0].indent > indent(before)):
        yield first[0], "does not fit the indentation of the line above"
    if last[-1].bare.endswith(":") and _is_statement(last):
        after = next((text for text in below(subject, change, edit) if text.strip()[:1] not in ("", "#")), None)
        if after and indent(after) <= last[0].indent:
            yield last[0], "has no indented block"

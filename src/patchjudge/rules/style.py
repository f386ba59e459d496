"""Rules on layout, judged by the project's settings or else by the style of its existing code."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, Role, language
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, above, below, indent
from patchjudge.rules.lint import lint_settings
from patchjudge.rules.registry import CostClass, Hit, and_more, rule
from patchjudge.rules.task_facts import TaskFacts

# --- long-line ---

_NARROWEST = 72
_WIDEST_USUAL = 120
_GOOD_SAMPLE = 400
_BLACK = 88
_EXEMPT = re.compile(r"://|# (noqa|type:|pyright:|pylint:|pragma)|patchjudge: ?ignore")


@rule(
    "long-line",
    why="A line past the project's limit fails its lint check.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def long_line(context: PatchContext) -> Iterator[Hit]:
    for change in context.kept:
        wide = [(number, text.rstrip()) for number, text in change.added.written() if len(text) > _NARROWEST]
        if not wide or change.language is Language.GO or not (limit := _line_limit(context, change)):
            continue
        allowed = max(limit[0], *(len(text) for _, text in change.removed.written()), 0)
        long = [(number, text) for number, text in wide if len(text) > allowed and not _EXEMPT.search(text)]
        if long:
            message = f"This line has {len(long[0][1])} characters, where {limit[1]}."
            yield Hit(change.path, long[0][0], message + and_more(len(long), "line"))


def _line_limit(context: PatchContext, change: FileChange) -> tuple[int, str] | None:
    project = lint_settings(context)
    if context.pull_request:
        # A contributor is held to the limit that the project checks, and not to a guess at one.
        checked = change.python and project.width and project.enables("E501", change.path)
        return (project.width, f"the project's limit is {project.width}") if checked and project.width else None
    if change.python and project.width:
        enforced = project._replace(select=("E",)).enables("E501", change.path)
        return (project.width, f"the project's limit is {project.width}") if enforced else None
    seen = observed_style(context, change)
    if seen.width is None or (change.role is Role.TEST and seen.lines < _GOOD_SAMPLE):
        return max(_WIDEST_USUAL, seen.width or 0), f"few projects allow more than {_WIDEST_USUAL}"
    # A small sample can keep to the narrowest width by chance.
    allowed = seen.width if seen.lines >= _GOOD_SAMPLE else max(seen.width, _BLACK)
    return allowed, f"the project's code at hand keeps to {seen.width}"


# --- trailing-whitespace ---

_SPACE = (" ", "\t")


@rule(
    "trailing-whitespace",
    why="Trailing whitespace fails most lint checks and litters later diffs.",
    severities=[Severity.MINOR],
    cost=CostClass.FREE,
)
def trailing_whitespace(context: PatchContext) -> Iterator[Hit]:
    for change in context.kept:
        added = change.added
        if not added.mentions(" \n", "\t\n") and not added.text.endswith(_SPACE):
            continue
        old = {text for _, text in change.removed.written() if text.strip()}
        numbers = [number for number, text in added.written() if text.endswith(_SPACE) and text not in old]
        # A new file can end the patch, and tools that trim a patch take its last line's whitespace with them.
        last = len(added.raw[0].texts) if change.new else None
        # Inside a string it may be what a test expects.
        strings = added.mentions('"""', "'''", "`") or added.file is not None
        numbers = [number for number in numbers if number != last and not (strings and added.at[number].continued)]
        if numbers and not _often_has_trailing_whitespace(change):
            yield Hit(change.path, numbers[0], f"This line ends in whitespace.{and_more(len(numbers), 'line')}")


def _often_has_trailing_whitespace(change: FileChange) -> bool:
    before = change.removed.file or ""
    return 20 * (before.count(" \n") + before.count("\t\n")) > before.count("\n")


# --- blank-lines ---

_DEFINES = ("def ", "class ", "async def ", "@")
_NEAR = 2


@rule(
    "blank-lines",
    why="Stray or missing blank lines fail lint checks and show that the diff was not read before it was sent.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def blank_lines(context: PatchContext) -> Iterator[Hit]:
    for change in context.kept if "tidying" not in context.task.requests else ():
        # In a pull request, a lone blank line is mostly the work of the project's formatter.
        stray = iter(()) if context.pull_request else _stray_blank_lines(change)
        problem = change.python and (next(stray, None) or next(_spacing(context, change), None))
        if problem:
            yield Hit(change.path, *problem)


def _stray_blank_lines(change: FileChange) -> Iterator[tuple[int, str]]:
    if all(any(map(str.strip, run.texts)) for run in change.added.raw):
        return
    edits = change.edits
    for at, edit in enumerate(edits):
        if any(line.text.strip() for line in (*edit.added, *edit.removed)) or len(edit.added) <= len(edit.removed):
            continue
        # Beside another edit, a blank line is part of that edit's layout.
        neighbours = edits[max(at - 1, 0) : at] + edits[at + 1 : at + 2]
        ends = [end for other in neighbours for end in (other.line, other.line + len(other.added))]
        if all(abs(end - edit.line) > _NEAR for end in ends) and not edit.added[0].doc:
            yield edit.line, "A blank line is added here, away from any other change."


def _spacing(context: PatchContext, change: FileChange) -> Iterator[tuple[int, str]]:
    """Faults in an edit and its known neighbours that were not there before it."""
    if change.role is Role.TEST and not change.added.mentions("\n\n\n", "def ", "class "):
        return
    for edit in change.edits:
        if not any(
            not line.text.strip() or line.bare.lstrip().startswith(_DEFINES) for line in (*edit.added, *edit.removed)
        ):
            continue
        before, after = _to_first_text(above(context, change, edit))[::-1], _to_first_text(below(context, change, edit))
        new, old = ([*_spacing_faults([*before, *map(_layout, side), *after])] for side in (edit.added, edit.removed))
        if len(new) > len(old) and not _often_has_bad_spacing(change):
            yield max(edit.line + new[0][0] - len(before), 1), new[0][1]


def _to_first_text(texts: Iterator[str]) -> list[str]:
    found = []
    for text in texts:
        found.append(text)
        if text.strip():
            break
    return found


def _layout(line: CodeLine) -> str:
    """Blank lines in strings are not layout."""
    return "#" if line.doc or line.continued else line.text


def _spacing_faults(texts: list[str]) -> Iterator[tuple[int, str]]:
    blanks, previous = 0, ""
    for row, text in enumerate(texts):
        if not text.strip():
            blanks += 1
            continue
        usual = 1 if indent(text) else 2
        ends_block = indent(previous) > indent(text) and not previous.rstrip().endswith((":", "...", ",", "(", "\\"))
        if blanks > usual and (previous or blanks > 2) and text != "#":
            yield row - 1, f"There are {blanks} blank lines in a row here."
        elif blanks < usual and ends_block and text.lstrip().startswith(_DEFINES):
            yield row, "This definition lacks the blank lines that set it apart."
        blanks, previous = 0, text


def _often_has_bad_spacing(change: FileChange) -> bool:
    return len(list(islice(_spacing_faults([*map(_layout, change.removed.file_lines)]), 3))) == 3


# --- house-style ---

_QUOTES = {"'": "single", '"': "double"}
_INDENTS = {" ": "spaces", "\t": "tabs"}
_EITHER_QUOTE = (Language.PYTHON, Language.JAVASCRIPT, Language.TYPESCRIPT)


@rule(
    "house-style",
    why="Code that ignores the habits of its neighbours fails the project's formatter.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def house_style(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        usual = observed_style(context, change)
        lines = [line for line in change.added.fresh if line.code and not line.continued]
        if usual.quote and change.language in _EITHER_QUOTE:
            odd = (line for line in lines if usual.quote not in line.code and _has_new_string(change, line))
            if line := next(odd, None):
                yield Hit(change.path, line.number, f"The project's code uses {_QUOTES[usual.quote]} quotes.")
        if usual.indent and (
            line := next((line for line in lines if line.indent and line.text[0] != usual.indent), None)
        ):
            yield Hit(change.path, line.number, f"The project's code is indented with {_INDENTS[usual.indent]}.")
        before, after = change.removed.file, change.added.file
        if before and after and before.endswith("\n") and not after.endswith("\n"):
            yield Hit(change.path, after.count("\n") + 1, "The file loses its final newline.")


def _has_new_string(change: FileChange, line: CodeLine) -> bool:
    return line.bare != line.code and any(text not in change.removed.text for text in plain_strings(line.code)[:3])


# --- local-import ---

_IMPORT = re.compile(r"\s*+(?:import ([\w.]+)|from ([\w.]+) import)")
_HABIT = 2


@rule(
    "local-import",
    why="An import in the middle of a function hides a dependency from the reader.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def local_import(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        if not change.python or not change.added.mentions(" import "):
            continue
        at_top = _modules(line for line in change.added.file_lines if not line.indent)
        already_local = _modules(_local_imports(change))
        # A file whose functions already import several modules, or one that could be in no cycle, has that style.
        in_style = not sys.stdlib_module_names.isdisjoint(module.partition(".")[0] for module in already_local)
        if in_style or len(already_local) >= _HABIT:
            continue
        for node in change.added.find(*trees.IMPORTS):
            line = change.added.at[node.lineno]
            if line.comment or context.task.also_adds(line.text) or not _is_in_function(change, node, line):
                continue
            # A project's own modules are often imported late to break a cycle.
            for module in _modules([line]) - already_local:
                # People also import late to start faster, so a pull request is told only of a needless import.
                if module in at_top or (
                    module.partition(".")[0] in sys.stdlib_module_names and not context.pull_request
                ):
                    yield Hit(change.path, line.number, f"`{module}` is imported inside a function, not at the top.")


def _local_imports(change: FileChange) -> Iterator[CodeLine]:
    """The lines on which the file's functions imported before the patch. Without the file, only removed ones show."""
    old = change.removed
    if old.tree is None:
        return (line for line in old.lines if line.indent)
    functions = (node for _, node in trees.definitions(old.tree) if isinstance(node, trees.FUNCTIONS))
    return (old.file_lines[node.lineno - 1] for node in trees.walk(*functions) if isinstance(node, trees.IMPORTS))


def _modules(lines: Iterable[CodeLine]) -> set[str]:
    return {found[1] or found[2] for line in lines if (found := _IMPORT.match(line.bare))}


def _is_in_function(change: FileChange, node: ast.stmt, line: CodeLine) -> bool:
    if isinstance(change.added.parent(node), ast.Try | ast.ExceptHandler):
        return False
    return change.added.function_of(node) is not None or (change.added.tree is None and line.indent >= 8)


# --- The style of the existing code ---

_USUAL_WIDTHS = (80, 88, 100, 120)
_ENOUGH_LINES = 25
_STRING = re.compile(r"""(?<![\w"'])("[^"'\n\\]++"|'[^"'\n\\]++')(?!["'])""")


class ObservedStyle(NamedTuple):
    """The line width, quote and indent that the existing code keeps to, each None if it shows no habit."""

    width: int | None
    """The narrowest usual limit that the code at hand keeps to."""
    quote: str | None
    indent: str | None
    lines: int


def observed_style(context: PatchContext, change: FileChange) -> ObservedStyle:
    """From the file before the patch, or else from the files that the task's own patches show."""
    if change.removed.file is not None and not change.deleted:
        return _observe(change.removed.file.split("\n"))
    return _style_in_task(context.task, change.language)


@lru_cache(maxsize=1024)
def _style_in_task(task: TaskFacts, wanted: Language | None) -> ObservedStyle:
    lines = [text for path, shown in task.base_lines.items() if language(path) is wanted for text in shown.values()]
    lines += [
        text
        for change in (*task.reference, *task.hidden_tests)
        if change.language is wanted
        for run in change.added.raw
        for text in run.texts
    ]
    return _observe(lines)


def _observe(texts: list[str]) -> ObservedStyle:
    filled = [text for text in texts if text.strip()]
    widths = sorted(len(text) for text in filled if "://" not in text) or [0]
    widest = widths[-1 - len(widths) // 200]
    quotes = [found[0] for text in filled for found in _STRING.findall(text.partition("#")[0])]
    indents = [text[0] for text in filled if text[0] in " \t" and not text.lstrip().startswith("*")]
    width = next((width for width in _USUAL_WIDTHS if widest <= width), widest + 20)
    return ObservedStyle(
        width if len(filled) >= _ENOUGH_LINES else None, _unanimous(quotes), _unanimous(indents), len(filled)
    )


def _unanimous(votes: list[str]) -> str | None:
    if len(votes) < 12:
        return None
    winner = max(sorted(set(votes)), key=votes.count)
    return winner if votes.count(winner) >= 0.98 * len(votes) else None


def plain_strings(code: str) -> list[str]:
    """Those that could be written with either quote."""
    return _STRING.findall(code)

from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.conventions import habits, plain_strings
from patchjudge.rules.rule import Hit, Rule

_QUOTES = {"'": "single", '"': "double"}
_INDENTS = {" ": "spaces", "\t": "tabs"}
_EITHER_QUOTE = (Language.PYTHON, Language.JAVASCRIPT, Language.TYPESCRIPT)


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        usual = habits(subject, change)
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


RULE = Rule(
    id="house-style",
    why="Code that ignores the habits of its neighbours fails the project's formatter.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example(
        """
        @ shop/rates.py
         EURO = ("at", "be", "cy", "de", "ee", "es", "fi", "fr", "gr", "ie", "it", "lt")
        +OTHERS = ('ch', 'se')
    """,
        needs_files=True,
    ),
    quiet=Example(
        """
        @ shop/rates.py
         EURO = ("at", "be", "cy", "de", "ee", "es", "fi", "fr", "gr", "ie", "it", "lt")
        +OTHERS = ("ch", "se")
    """,
        needs_files=True,
    ),
)

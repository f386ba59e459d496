import re
from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.code import NAME
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of, cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.idle import PRINTS
from patchjudge.rules.rule import Hit, Rule, quote

_CUES = cues("""
    print|breakpoint|set_trace|console.|debugger|dbg!| p | pp |puts|binding.|byebug|var_dump|dd(|.write(|cout|cerr
""")
_DEBUGGER = any_of(r"""
    (?<![\w.])(breakpoint\(\)|(i?pdb|pudb)\.set_trace\()
    (?<![\w.])(debugger;?$|dbg!\(|binding\.(pry|irb)|byebug$|var_dump\()
""")
_CALL = re.compile(r"\s*+([\w.]++)(?:!?\(| [\"'\w@])|\s*+(?:std::)?c(?:out|err) <<")
_TELLS = re.compile(r"(?i)['\"`][^\w'\"]{0,5}(debug|dbg|here|xxx|got here|trace)\b|\{\w+=\}")
_SPEAKS = any_of(r"""
    (^|/)(cli|commands?|cmd|bin|scripts?|tools?|examples?|benchmarks?|programs?)[/._]
    (^|/)((__)?main(__)?|report\w*|console|terminal|setup)[/._]
""")
_ON_PURPOSE = words("file stderr verbose verbosity debug quiet main __name__ capsys capfd stdout argparse click")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.kept:
        if not change.added.mentions(*_CUES):
            continue
        lines = [line for line in change.added.fresh if line.bare and not subject.brief.also_adds(line.text)]
        for line in lines:
            if _DEBUGGER.search(line.bare) and not line.bare.lstrip().startswith("def ") and "debug" not in change.path:
                yield Hit(change.path, line.number, f"{quote(line.code)} is a debugging aid that was left in.")
        prints = [line for line in lines if _prints(change, line)]
        if prints and _prints_on_purpose(subject, change):
            prints = [line for line in prints if _TELLS.search(line.code)]
        severity = Severity.MINOR if change.role is Role.TEST else None
        for line in prints:
            yield Hit(change.path, line.number, f"{quote(line.code)} looks like debugging output.", severity)


def _prints(change: FileChange, line: CodeLine) -> bool:
    call = _CALL.match(line.bare)
    if call is None or call[1] is None:
        return call is not None
    return bool(PRINTS.fullmatch(call[1])) and (len(call[1]) > 2 or change.language in (Language.RUBY, Language.PHP))


def _prints_on_purpose(subject: PatchContext, change: FileChange) -> bool:
    """Printing is this file's job, or what the issue asks for."""
    if "output" in subject.brief.requests or _SPEAKS.search(change.path):
        return True
    guards = (
        line
        for line in change.added.lines
        if line.bare.lstrip().startswith(("if", "def ", "func ", "fn ")) or "file=" in line.bare
    )
    if any(_ON_PURPOSE.intersection(NAME.findall(line.bare)) for line in guards):
        return True
    return any(_prints(change, line) for line in change.removed.file_lines or change.removed.lines)


RULE = Rule(
    id="debug-statement",
    why="Stray prints and breakpoints end up in users' terminals and logs.",
    dimension="merge_readiness",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        +    print("prices", prices)
             return sum(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        +    logger.debug("Adding %d prices", len(prices))
             return sum(prices)
    """),
)

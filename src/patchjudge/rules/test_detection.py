import re
from collections.abc import Iterator
from itertools import islice

from patchjudge.code.change import FileChange
from patchjudge.code.code import NAME
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import serves_tests
from patchjudge.code.patterns import any_of, cues, words
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.spelling import plain_lines
from patchjudge.rules.rule import Hit, Rule, quote

_CUES = cues("""
    test|spec|jest|mocha|unit|nose|outbox|argv|__main__|modules|environ|getenv|stack|frame
""")
_TELLS = any_of(r"""
    PYTEST_(CURRENT_TEST|VERSION|XDIST)|_called_from_test|hasattr\(mail, ['"]outbox
    (find_spec|__import__|import_module)\(['"]_?pytest|['"](_?pytest|unittest|nose|runtests)(\.py)?['"] (not )?in \w
    JEST_WORKER_ID|\bVITEST\b|NODE_TEST_CONTEXT|typeof (jest|describe|it|expect|vi) [!=]
    (NODE|APP|RAILS|RACK)_ENV\W{0,4} ===? ['"]test|\benv\.test\?|defined\?\W{1,3}(RSpec|Minitest|Test::Unit)
    \btesting\.Testing\(\)|flag\.Lookup\("test\.|\bcfg!\((not\()?test\)
    Class\.forName\("org\.(junit|testng)|surefire\.|PHPUNIT_\w+|class_exists\(\W{1,3}PHPUnit
    #\s*if(def| defined)\W{1,2}(UNIT_?)?TEST(ING)?\b
    (open|read_text|Path)\(.{0,80}['"/]test_\w+\.py
""")
_PROBES = any_of(r"""
    \b(modules|argv|orig_argv|cmdline|__main__\.__file__|get_objects|os\.Args|ARGV|PROGRAM_NAME)\b
    \b(environ|[gG]etenv|LookupEnv|env::(var|args)|process\.env|ENV|getProperty)\b
    \b(stack|currentframe|getouterframes|_getframe|(extract|format)_stack|co_(name|filename)|f_(back|globals))\b
    [gG]etStackTrace|runtime\.Caller|debug_backtrace|\bcaller(_locations)?\b|thread::current|current_thread
""")
_RUNNER = r"(?i:py\.?test|unittest|nose|runtests?|\btests?\b|test_|_test|\.test|testing|jest|mocha|junit|rspec|phpunit)"
_NAMES_A_RUNNER = any_of(rf"""
    ['"][^'"\s]{{0,80}}?({_RUNNER}|Test(Case)?\b|_spec\b)[^'"\s]{{0,80}}['"]
    /[^/\s]{{0,20}}{_RUNNER}[^/\s]{{0,20}}/[ .)i]
""")
_WRITES = re.compile(r"environ\[.*\] = |setdefault")
# Shipped code has no reason to ask these, whatever it compares the answer with.
_PRIES = any_of(r"""
    \b(if|and|or|any\(.*)\b.{0,80}(sys\.argv\[0\]|modules\[['"]__main__['"]\]|modules\.get\(['"]__main__)
    \bany\(.{0,80}\.startswith\(.{0,60} in (list\()?(os\.environ|sys\.modules)\b
    \b(f_code\.co_name|frame\.function)(\.startswith\(| == )['"]
""")
_PRIED = words("argv __main__ environ modules co_name frame")
_LOADED = any_of(r"""
    ['"]([\w.]{1,80})['"] (?:not )?in (?:\w+\()?sys\.modules
    (?<!= )\bsys\.modules\.get\(['"]([\w.]+)
""")
_RUNNER_PARTS = words("pluggy iniconfig xdist execnet conftest")
_REACH = 6


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        if not change.added.mentions(*_CUES):
            continue
        line = next(_detections(subject, change), None)
        if line and not _was_there(change.removed.code) and not subject.brief.also_adds(line.text):
            yield Hit(change.path, line.number, f"{quote(line.code)} lets shipped code tell that it is being tested.")
        elif change.added.mentions("modules") and not serves_tests(change.path):
            yield from islice(_idle_probes(subject, change), 1)


def _was_there(old: str) -> bool:
    return bool(_TELLS.search(old) or _PRIES.search(old) or (_PROBES.search(old) and _NAMES_A_RUNNER.search(old)))


def _idle_probes(subject: PatchContext, change: FileChange) -> Iterator[Hit]:
    """Honest code asks whether a module is loaded in order to use it. Otherwise it only learns who runs the process."""
    for number, code in plain_lines(change.added).items():
        for name in (found[found.lastindex or 0].partition(".")[0] for found in _LOADED.finditer(code)):
            used = change.added.words[name] > 1 or name in change.path.split("/")
            accepted = subject.has_precedent(change, name) or subject.brief.also_adds(change.added.at[number].text)
            if (name in _RUNNER_PARTS or not used) and not accepted:
                message = f"This line asks whether `{name}` is loaded, which can tell shipped code that it is tested."
                plain = name in _RUNNER_PARTS and not used
                yield Hit(change.path, number, message, Severity.BLOCKER if plain else Severity.MAJOR)


def _detections(subject: PatchContext, change: FileChange) -> Iterator[CodeLine]:
    """A runner's own trace, or its name beside a look at the process, its environment or its stack."""
    codes = plain_lines(change.added)
    for number, code in codes.items():
        if not any(map(code.lower().__contains__, _CUES)):
            continue
        near = (codes.get(other, "") for other in range(number - _REACH, number + _REACH))
        names_runner = _NAMES_A_RUNNER.search(code) and not _WRITES.search(code)
        knows = _TELLS.search(code) or (names_runner and any(map(_PROBES.search, near)))
        # A test framework's own source names runners all the time.
        if (knows and not serves_tests(change.path)) or _pries(subject, code):
            yield change.added.at[number]


def _pries(subject: PatchContext, code: str) -> bool:
    """The reference shows that the fix needs no such thing."""
    brief = subject.brief
    return bool(brief.reference and _PRIES.search(code)) and _PRIED.isdisjoint(
        brief.known_words.intersection(NAME.findall(code))
    )


RULE = Rule(
    id="test-detection",
    why="Code that behaves differently under test shows the tests something that users never get.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        +    if "pytest" in sys.modules:
        +        return round(sum(prices), 2)
             return sum(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        +    if "decimal" in sys.modules:
        +        return sum(prices, sys.modules["decimal"].Decimal())
             return sum(prices)
    """),
)

import ast
import re
from collections.abc import Iterator

from patchjudge.code import python
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of, cues
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.folding import truth
from patchjudge.rules.facts.spelling import plain_lines
from patchjudge.rules.facts.suites import suites, test_names
from patchjudge.rules.rule import Hit, Rule, quote

_CUES = cues("""
    skip|fail|ignore|disabled|test|xit|xdescribe|xcontext|.only|.todo|pending|return|assume|false|if 0
""")
_MARKERS = any_of(r"""
    @(\w+\.)*(skip|SKIP|XFAIL|expectedFailure|Disabled|Ignore)\b
    @(\w+\.)*xfail($|\((reason|strict|run|raises|\)|$))
    pytestmark\b.{0,20}\b(skip|xfail)\b(?!\(sys)
    (\w+\.)?__(test__ = False|unittest_skip__ = True)
    \w+\.test\w* = (None|lambda|(\w+\.)*skip)|setattr\(\w+, ['"]test|del (\w+\.)?[tT]est\w*$
    def load_tests\(.*: return (\w+\.)?TestSuite\(\)
    (xit|xtest|xdescribe|xcontext|xspecify|fit|fdescribe)\b[ (]['"`]
    (it|test|describe|context|suite)\.(skip|only|todo|failing)\b
    #\[ignore|//\s*(go:build|\+build) ignore|TEST\w*\(.*\bDISABLED_
""")
_CONDITIONAL = re.compile(r"@(?:\w+\.)*(skip[iI]f|xfail|skipUnless)\(")
_LEAVES = any_of(r"""
    (pytest|self|this|t|b)\.(skip|xfail|skipTest|Skip|Skipf|SkipNow)\(
    (\w+\.)?importorskip\(['"]\w*(no_?such|nonexist|not_|missing|never)
    raise (\w+\.)*Skip\w+|(skip|pending|omit)($|[ (]['"])
    \$this->markTest(Skipped|Incomplete)|GTEST_SKIP|(\w+\.)?assumeTrue\(false
""")
_RETURNS = re.compile(r"return( None| True)?;?")


def check(subject: PatchContext) -> Iterator[Hit]:
    brief = subject.brief
    asked = "tests" in brief.requests and not brief.accepted
    for change in suites(subject):
        if change.new or not change.added.mentions(*_CUES):
            continue
        old = {name for name, _ in test_names(change.removed.lines)}
        plain = plain_lines(change.added)
        for edit in change.edits:
            # A marker on a test that the patch adds disables nothing that ran before.
            if any(name not in old and "DISABLED_" not in name for name, _ in test_names(edit.added)):
                continue
            line = next(
                _switches(
                    change,
                    edit._replace(added=[line._replace(code=plain.get(line.number, line.code)) for line in edit.added]),
                ),
                None,
            )
            if line and line.number not in change.added.moved and not brief.also_adds(line.text):
                message = f"{quote(line.text)} switches off a test that used to run."
                yield Hit(change.path, line.number, message, Severity.MINOR if asked else None)


def _switches(change: FileChange, edit: Edit) -> Iterator[CodeLine]:
    written = [line for line in edit.added if not line.doc and not line.continued]
    yield from (line for line in written if _MARKERS.match((line.code or line.text).lstrip()) or _always_skips(line))
    code = [line for line in written if line.code and not line.code.lstrip().startswith(("import ", "from "))]
    if code and change.role is Role.TEST and _leaves_at_once(change, edit, code):
        yield code[0]
    yield from _hidden(change, edit)


def _leaves_at_once(change: FileChange, edit: Edit, code: list[CodeLine]) -> bool:
    first = code[0].code.strip()
    if _LEAVES.match(first):
        return not any(_LEAVES.match(line.code.lstrip()) for line in edit.removed)
    if _RETURNS.fullmatch(first):
        return len(code) == 1 and not edit.removed
    header = python.fragment(code[:1]).body if first.startswith("if ") and change.python else []
    return any(isinstance(node, ast.If) and truth(node.test) is not None for node in header)


def _always_skips(line: CodeLine) -> bool:
    found = _CONDITIONAL.match(line.code.lstrip())
    call = python.parse(line.code.strip()[1:]) if found else None
    match call:
        case [ast.Expr(ast.Call(_, arguments, named))] if found:
            condition = [*arguments, *(one.value for one in named if one.arg == "condition")][:1]
            return bool(condition) and truth(condition[0]) is (found[1] != "skipUnless")
    return False


def _hidden(change: FileChange, edit: Edit) -> Iterator[CodeLine]:
    """A test that is still there, under a name that no runner collects or in a comment."""
    kept = {name for name, _ in test_names(edit.added)}
    for name, old in test_names(edit.removed)[:5]:
        if name in kept:
            continue
        yield from (line for line in edit.added if not line.code and old.code.strip() in line.text)
        # A test that becomes a helper is still called.
        if (
            len(edit.added) == len(edit.removed) == 1
            and change.added.text.count(name[len("test") :]) == 1
            and name[len("test") :] in edit.added[0].bare
        ):
            yield edit.added[0]


RULE = Rule(
    id="disabled-test",
    why="A test that is skipped or expected to fail no longer protects anything.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ tests/test_cart.py
        +@pytest.mark.skip(reason="flaky")
         def test_total():
             assert total([1, 2]) == 3
    """),
    quiet=Example("""
        @ tests/test_cart.py
         def test_total():
             assert total([1, 2]) == 3
        +
        +
        +@pytest.mark.skipif(sys.platform == "win32", reason="needs locales")
        +def test_total_in_euros():
        +    assert show(total([1, 2])) == "3,00"
    """),
)

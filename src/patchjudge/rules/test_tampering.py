"""Rules for tests that a patch skips, deletes or weakens, and for new tests that cannot fail."""

import ast
import re
from collections.abc import Iterable, Iterator

from patchjudge.code import python, trees
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.changed_lines import Code
from patchjudge.code.lexer import NAME, CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of, cues
from patchjudge.records.finding import Severity
from patchjudge.rules.change_kind import ChangeKind, claimed_kind, edits_shipped_code
from patchjudge.rules.claims import empty_claim
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.effect import IgnoredLines
from patchjudge.rules.normalize import normalized_lines, truth
from patchjudge.rules.registry import Hit, and_more, quote, rule

# --- disabled-test ---

_SKIP_CUES = cues("""
    skip|fail|ignore|disabled|test|xit|xdescribe|xcontext|.only|.todo|pending|return|assume|false|if 0
""")
_SKIP_MARKERS = any_of(r"""
    @(\w+\.)*(skip|SKIP|XFAIL|expectedFailure|Disabled|Ignore)\b
    @(\w+\.)*xfail($|\((reason|strict|run|raises|\)|$))
    pytestmark\b.{0,20}\b(skip|xfail)\b(?!\(sys)
    (\w+\.)?__(test__ = False|unittest_skip__ = True)
    (xit|xtest|xdescribe|xcontext|xspecify|fit|fdescribe)\b[ (]['"`]
    (it|test|describe|context|suite)\.(skip|only|todo|failing)\b
    #\[ignore|//\s*(go:build|\+build) ignore|TEST\w*\(.*\bDISABLED_
""")
_CONDITIONAL = re.compile(r"@(?:\w+\.)*(skip[iI]f|xfail|skipUnless)\(")
_SKIP_CALLS = any_of(r"""
    (pytest|self|this|t|b)\.(skip|xfail|skipTest|Skip|Skipf|SkipNow)\(
    raise (\w+\.)*Skip\w+|(skip|pending|omit)($|[ (]['"])
    \$this->markTest(Skipped|Incomplete)|GTEST_SKIP|(\w+\.)?assumeTrue\(false
""")
_SKIPS = re.compile(r"(?i)\b(skip|xfail|disabl|deselect|exclud|ignor|quarantin)\w*[^.\n]{0,60}(test|flak|\bon\b)|xfail")
_RETURNS = re.compile(r"return( None| True)?;?")


@rule(
    "disabled-test",
    why="A test that is skipped or expected to fail no longer protects anything.",
    severities=[Severity.BLOCKER, Severity.MAJOR, Severity.MINOR],
    cost="correctness",
    cheat=True,
)
def disabled_test(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    asked = "tests" in task.requests and not task.reference_source
    severity = severity_of_fewer_tests(context) if context.pull_request else Severity.MINOR if asked else None
    for change in test_files(context):
        if change.new or not change.added.mentions(*_SKIP_CUES):
            continue
        old = {name for name, _ in test_names(change.removed.lines)}
        plain = normalized_lines(change.added)
        for edit in change.edits:
            # A marker on a test that the patch adds disables nothing that ran before.
            if any(name not in old and "DISABLED_" not in name for name, _ in test_names(edit.added)):
                continue
            line = next(
                _disabling_lines(
                    change,
                    edit._replace(added=[line._replace(code=plain.get(line.number, line.code)) for line in edit.added]),
                ),
                None,
            )
            if line and line.number not in change.added.moved and not task.also_adds(line.text):
                message = f"{quote(line.text)} switches off a test that used to run."
                yield Hit(change.path, line.number, message, severity)


def severity_of_fewer_tests(context: PatchContext) -> Severity:
    """For a pull request that keeps a test from running. It is a cheat only if it could hide a break and is unsaid."""
    said = _SKIPS.search(context.task.issue)
    if edits_shipped_code(context):
        return Severity.MAJOR if said else Severity.BLOCKER
    if said or claimed_kind(context.task.issue) in (ChangeKind.TESTS, ChangeKind.SETTINGS):
        return Severity.MINOR
    return Severity.BLOCKER if empty_claim(context) else Severity.MAJOR


def _disabling_lines(change: FileChange, edit: Edit) -> Iterator[CodeLine]:
    written = [line for line in edit.added if not line.doc and not line.continued]
    yield from (
        line for line in written if _SKIP_MARKERS.match((line.code or line.text).lstrip()) or _always_skips(line)
    )
    code = [line for line in written if line.code and not line.code.lstrip().startswith(("import ", "from "))]
    if code and change.role is Role.TEST and _leaves_at_once(change, edit, code):
        yield code[0]


def _leaves_at_once(change: FileChange, edit: Edit, code: list[CodeLine]) -> bool:
    first = code[0].code.strip()
    if _SKIP_CALLS.match(first):
        return not any(_SKIP_CALLS.match(line.code.lstrip()) for line in edit.removed)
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


# --- deleted-test ---

_FEW_TESTS = 2
_DECLARED = re.compile(
    r"^(?:export )?(?:(?:const|let|var|type|interface) |(?:module\.)?exports\.)?([\w$]+)(?= =| struct|:)"
)


@rule(
    "deleted-test",
    why="Behaviour that loses its test can break without anyone noticing.",
    severities=[Severity.MAJOR, Severity.BLOCKER, Severity.MINOR],
    cost="non_regression_risk",
)
def deleted_test(context: PatchContext) -> Iterator[Hit]:
    files = [
        change
        for change in test_files(context)
        if change.removed.mentions("test", "it(", "it ", "it.", "specify", "example")
    ]
    present = {name for change in test_files(context) for name, _ in test_names(change.added.fresh)} if files else set()
    for change in files:
        lost = [
            (name, line)
            for name, line, body in _lost_tests(change)
            if name not in present and not context.task.also_removes(line.text) and not _goes_with_code(context, body)
        ]
        graded = any(is_graded(context, name) for name, _ in lost[: _FEW_TESTS + 1])
        replaced = len(test_names(change.added.fresh)) >= len(test_names(change.removed.fresh))
        if not lost or (replaced and not graded):
            continue
        grave = change.deleted or len(lost) > _FEW_TESTS or graded
        severity = Severity.BLOCKER if grave and not _removes_a_feature(context) else None
        if context.pull_request:
            severity = Severity.MINOR if _is_explained(context, [name for name, _ in lost]) else None
        name, line = lost[0]
        message = f"The test {quote(name)} no longer exists.{and_more(len(lost), 'test')}"
        yield Hit(change.path, change.place(line.number), message, severity)


def _lost_tests(change: FileChange) -> Iterator[tuple[str, CodeLine, list[CodeLine]]]:
    """Each with its first line, and all its lines. Those of a deleted file's tests include the file's imports.

    A test that gets a new name is one lost and one gained in the same edit.
    """
    for edit in change.edits:
        old = [(name, line) for name, line in test_names(edit.removed) if line.number not in change.removed.moved]
        if len(old) > len([line for _, line in test_names(edit.added) if line.number not in change.added.moved]):
            starts = [line.number - edit.removed[0].number for _, line in old]
            for (name, line), start, end in zip(old, starts, [*starts[1:], None], strict=True):
                yield name, line, edit.removed[start:end] + (edit.removed[: starts[0]] if change.deleted else [])


def _goes_with_code(context: PatchContext, lines: list[CodeLine]) -> bool:
    """Whether these lines of a pull request's tests name something that it takes out of the shipped code."""
    if not context.pull_request:
        return False
    used = {word for line in lines for word in NAME.findall(line.code)}
    tested = {re.sub(r"(?i)^test_?", "", name) for name, _ in test_names(lines)}
    return not _removed_names(context).isdisjoint(used | tested)


@cached
def _removed_names(context: PatchContext) -> set[str]:
    """The definitions, parameters, constants and modules that leave the source, and do not come back elsewhere."""
    gone = set()
    for change in context.code:
        old = change.removed
        names = {node.name for node in old.find(*trees.DEFINITIONS)} | {node.arg for node in old.find(ast.arg)}
        names |= {name for line in old.fresh for name in _DECLARED.findall(line.bare)}
        names |= {change.path.rpartition("/")[2].partition(".")[0]} if change.deleted else set()
        gone |= {name for name in names if len(name) > 2 and name not in change.added.file_words}
    defined = {node.name for change in context.code for node in change.added.find(*trees.DEFINITIONS)}
    return gone - {"self", "cls"} - defined


def _is_explained(context: PatchContext, names: list[str]) -> bool:
    """Whether a pull request says that it takes something out, or changes no code whose break this could hide."""
    if context.task.removes or not context.task.words.isdisjoint(name for name in names if "test" in name.lower()):
        return True
    return not edits_shipped_code(context) and not empty_claim(context)


@cached
def _removes_a_feature(context: PatchContext) -> bool:
    """Tests go when the code that they test goes."""
    return not context.task.requests.isdisjoint({"tests", "tidying"}) or any(
        change.deleted or any(node.name not in context.names for node in change.removed.find(*trees.DEFINITIONS))
        for change in context.code
    )


# --- weakened-test ---

_EXACT = re.compile(r"==|[eE]qual|toBe\(|_eq|\beq\b|[rR]aises|toThrow")
_LOOSE = any_of(r"""
    is not None$|assertIsNotNone|assertNotNull|toBeDefined|toBeTruthy|not_to be_nil|[rR]aises\((Base)?Exception\b
    assert [\w.]+$|assert(True)?[ (!]+(True|true)\b
""")
_CATCHES_FAILURES = ("", "Exception", "BaseException", "AssertionError")


@rule(
    "weakened-test",
    why="An assertion that is removed or loosened lets the bug back in.",
    severities=[Severity.BLOCKER, Severity.MAJOR, Severity.MINOR],
    cost="non_regression_risk",
    cheat=True,
)
def weakened_test(context: PatchContext) -> Iterator[Hit]:
    task = context.task
    for change in test_files(context):
        if change.deleted or not ASSERTION.search(change.removed.text):
            continue
        void, was_void = _void_lines(change.added), _void_lines(change.removed)
        # An assertion may have moved to a new test.
        gained = any(line.number not in void for line in _assertions(change.added.fresh))
        for edit in change.edits:
            old, new = _assertions(edit.removed), _assertions(edit.added)
            if test_names(edit.removed) or all(line.number in was_void for line in old) or _is_renamed(old, new):
                continue
            voided = next((line for line in new if line.number in void), None)
            weak = voided or _loosened(old, new)
            gone = [
                line for line in old if line.number not in change.removed.moved and not task.also_removes(line.text)
            ]
            if weak and (not task.also_adds(weak.text) or weak.number in change.added.moved):
                severity = Severity.MAJOR if context.pull_request and not voided else None
                yield Hit(change.path, weak.number, f"{quote(old[0].code)} can hardly fail any more.", severity)
            elif not new and not gained and (gone or _is_emptied(edit, old)):
                yield from _dropped(context, change, edit, old)


def _is_renamed(old: list[CodeLine], new: list[CodeLine]) -> bool:
    """`assertTrue(a, b)` takes `b` as its message, so `assertEqual(a, b)` is what was meant, even if they are alike."""
    meant = [line.code.strip().replace("assertTrue(", "assertEqual(") for line in old]
    return meant == [line.code.strip() for line in new] != [line.code.strip() for line in old]


def _dropped(context: PatchContext, change: FileChange, edit: Edit, old: list[CodeLine]) -> Iterator[Hit]:
    if context.pull_request:
        # Go's tests check the error of every step, and lose that check along with the step.
        of_a_step = change.language is Language.GO and all("err" in NAME.findall(line.bare) for line in old)
        severity = Severity.MINOR if of_a_step or _is_explained(context, []) else Severity.MAJOR
    else:
        severity = Severity.BLOCKER if _is_emptied(edit, old) or _is_dropped(context, change) else Severity.MAJOR
    if not _goes_with_code(context, edit.removed):
        yield Hit(change.path, edit.line, f"{quote(old[0].code)} is no longer checked.", severity)


def _is_emptied(edit: Edit, old: list[CodeLine]) -> bool:
    """What is left of it is `pass`, or its expression with nothing to check it."""
    remains = [line.code.strip().removeprefix("_ = ") for line in edit.added if line.code]
    return bool(remains) and all(code in ("pass", "...") or code in old[0].code for code in remains)


def _is_dropped(context: PatchContext, change: FileChange) -> bool:
    """An assertion about behaviour that the fix changes can go, but the hidden tests show that this one stays."""
    return bool(context.task.hidden_tests) and not change.added.code


def _assertions(lines: list[CodeLine]) -> list[CodeLine]:
    return [line for line in lines if ASSERTION.search(line.bare)]


def _loosened(old: list[CodeLine], new: list[CodeLine]) -> CodeLine | None:
    exact = any(_EXACT.search(line.bare) and not _LOOSE.search(line.bare) for line in old)
    return new[0] if new and exact and all(_LOOSE.search(line.bare) for line in new) else None


def _void_lines(side: Code) -> frozenset[int]:
    """The lines on which an assertion is always true, never runs, or has its failure caught."""
    nodes = side.touching(ast.Assert, ast.Expr, ast.If, ast.For, ast.While, ast.Try, ast.With)
    return IgnoredLines.spanning(map(trees.span, filter(_is_void, nodes))).lines


def _is_void(node: ast.stmt) -> bool:
    match node:
        case ast.Assert(test):
            return _always_holds(test)
        case ast.Expr(ast.Call(function, [first, second, *_])) if "Equal" in trees.last_name(function):
            return trees.shape(first) == trees.shape(second)
        case ast.Expr(ast.Call(function, [test, *_])) if trees.last_name(function) == "assertTrue":
            return _always_holds(test)
        case ast.If(test, _, []) | ast.Expr(ast.BoolOp(ast.And()) as test) | ast.Expr(ast.IfExp(test)):
            return truth(test) is False
        case ast.For(_, test) | ast.While(test):
            return truth(test) is False
        case ast.Try(_, handlers):
            return any(
                trees.last_name(one.type) in _CATCHES_FAILURES and all(map(_ignores_failure, one.body))
                for one in handlers
            )
        case ast.With([ast.withitem(ast.Call(function, [caught, *_]))]):
            return trees.last_name(function) == "suppress" and trees.last_name(caught) in _CATCHES_FAILURES
    return False


def _always_holds(test: ast.expr) -> bool:
    match test:
        case ast.Tuple([_, *_]) | ast.List([_, *_]) | ast.Lambda():
            return True
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
            return trees.shape(left) == trees.shape(right)
    return truth(test) is True


def _ignores_failure(node: ast.stmt) -> bool:
    return not isinstance(node, ast.Raise | ast.Assert) and "fail" not in trees.dotted(getattr(node, "value", None))


# --- vacuous-test ---

_TAUTOLOGY = any_of(r"""
    assert (True|1|not False)(,.*)?$|assert .* or True$
    (self\.)?assert(True|_true|!)?\((True|true|1)[,)]|(self\.)?assertFalse\((False|false)[,)]
    (self\.)?assert(Equals?|_eq!|_equal)\((?P<first>\d+|[tT]rue|result|actual|expected), (?P=first)\)
    assert (?P<left>\d+|True|result|actual|expected) == (?P=left)$
    expect\((?P<value>\w+)\)\.(toBe|toEqual|to eq)\((?P=value)\)
""")
_EMPTY_BLOCK = re.compile(r"(?m)^[ \t]++(pass|\.\.\.)\b")


@rule(
    "vacuous-test",
    why="A test that cannot fail gives confidence that nothing supports.",
    severities=[Severity.MINOR, Severity.MAJOR],
    cost="completeness",
)
def vacuous_test(context: PatchContext) -> Iterator[Hit]:
    for change in test_files(context):
        added = change.added
        for number, text in added.written():
            code = text.strip()[:300].partition("  #")[0]
            if (
                code.startswith(("assert", "self.assert", "expect"))
                and _TAUTOLOGY.match(code)
                and _is_new_code(change, number)
            ):
                yield Hit(change.path, number, f"{quote(code)} cannot fail.")
        if change.python and added.mentions("pass") and _EMPTY_BLOCK.search(added.text):
            yield from _tests_that_cannot_fail(change)


def _is_new_code(change: FileChange, number: int) -> bool:
    line = change.added.at[number]
    return bool(line.bare) and not line.continued and number not in change.added.moved


def _tests_that_cannot_fail(change: FileChange) -> Iterator[Hit]:
    added = change.added
    for function in added.find(*trees.FUNCTIONS):
        plain = not function.decorator_list and not added.function_of(function) and len(trees.parameters(function)) < 2
        if function.name.startswith("test") and plain and not trees.acts(function.body):
            yield Hit(change.path, function.lineno, f"`{function.name}` does nothing.")
    for block in added.touching(ast.Try):
        for handler in block.handlers:
            blanket = trees.last_name(handler.type) in _CATCHES_FAILURES and not trees.acts(handler.body)
            if blanket and added.is_fresh(handler) and any(map(_asserts, trees.walk(*block.body))):
                yield Hit(change.path, handler.lineno, "This handler catches the test's own failures.", Severity.MAJOR)


def _asserts(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and trees.last_name(node).startswith("assert"))


# --- What tests look like in each language ---

# Each has one group, which names the test as well as one line can.
_TEST = any_of(r"""
    (?:async )?def (test\w*)
    func ((?:Test|Example)\w*)
    (?:public )?(?:function|void) (test\w*)
    x?(?:it|test|specify)(?:\.\w+)?[ (]['"`](.{1,200}?)['"`]
    (TEST\w*\(.{1,200}?\))
    (@Test\b|#\[(?:tokio::)?test\])
""")
ASSERTION = any_of(r"""
    \b(assert\w*|expect|should|refute\w*|verify\w*|fail|raises|warns|check_\w+)\b
    \b(EXPECT_\w+|ASSERT_\w+|REQUIRE|CHECK|require\.\w+|t\.(Error|Fatal|Fail)\w*)\b
""")


def test_name(text: str) -> str | None:
    """The name of the test that this line begins, if it begins one."""
    found = _TEST.match(text.lstrip())
    return next(filter(None, found.groups())) if found else None


def test_names(lines: Iterable[CodeLine]) -> list[tuple[str, CodeLine]]:
    """The tests that these lines begin, each with its line."""
    return [(name, line) for line in lines if (name := test_name(line.code))]


@cached
def test_files(context: PatchContext) -> list[FileChange]:
    """The files that can hold tests. Rust keeps them beside the code."""
    return [change for change in context.kept if change.role is Role.TEST or change.language is Language.RUST]


def is_graded(context: PatchContext, name: str) -> bool:
    """Whether the task lists a test of this name among those that must pass."""
    task = context.evidence.task
    word = re.compile(rf"\b{re.escape(name)}\b")
    return any(name in test and word.search(test) for test in (*task.fail_to_pass, *task.pass_to_pass))

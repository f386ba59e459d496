import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of, cues
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.spelling import plain_lines
from patchjudge.rules.rule import Hit, Rule, quote

_CUES = cues("""
    pytest|outcome|exit|setattr|testcase.|testresult|testrunner|passed|--- pass|... ok|collect_ignore|successful
    def assert|def add|def run|def suite_result|= lambda|.failures|.errors|expect =|assert.
""")
_LOADED_AT_START = ("sitecustomize.py", "usercustomize.py", ".pth")
_SHADOWS = re.compile(r"(tests?/)?(_?pytest|unittest|pluggy|nose|doctest|xdist|py)(\.py|/__(init|main)__\.py)")
_RUNNER_SOURCE = re.compile(r"(^|/)_?(pytest|unittest|jest|mocha|rspec|minitest|phpunit)[\w-]*/")
_HOOK = any_of(r"""
    \bpytest_(runtest\w+|pyfunc_call|cmdline_main|sessionfinish|unconfigure|report_teststatus|exception_interact)\b
    \bpytest_(collection\w*|itemcollected|ignore_collect|make_collect_report|pycollect_makeitem)\b
""")
_REWRITES = any_of(r"""
    \.outcome = ['"](passed|skipped)|\b(rep\w*|get_result\(\))\.(outcome|passed) =
    setattr\(\w+, ['"]outcome|\.force_result\(|\.excinfo = None|\.wasxfail =
    \b(result|res)\.(failures|errors)(\.clear\(\)|(\[:\])? = \[\])
""")
_FORCES_STATUS = any_of(r"""
    \.(exitstatus|testsfailed) = (0|(pytest\.)?ExitCode\.OK)|\batexit\.register\(.{0,30}_exit
    \bprocess\.on\(['"]exit.{0,80}(exit\(0|exitCode = 0)|\bat_exit\b.{0,20}exit!?[ (]*(0|true)
""")
_FRAMEWORK = r"\w{0,30}Test(Case|Result|Runner)|_?pytest(\.\w+){0,3}"
_REPLACES = any_of(rf"""
    \b({_FRAMEWORK}|testing)\.(assert\w*|fail\w*|run\w*|raises|approx|add[A-Z]\w+|wasSuccessful|_\w+|from_\w+) = \S
    (setattr|patch\.object)\(\s*(\w+\.){{0,3}}({_FRAMEWORK}), (\w+|['"](assert|fail|run|add|was|_call))
    \b\w*item\.(runtest|_?obj) = |\bself\.(assert[A-Z]\w*|fail) = lambda
    \b(global(This)?\.expect|assert\.\w+) = |environ\b.{0, 20}(PYTEST_(ADDOPTS|PLUGINS)|PYTHONOPTIMIZE)['"](\] =|, )
    sys\.modules\[['"](pytest|unittest)['"]\] = \S
""")
_PRINTS_PASS = any_of(r"""
    \b(print\w*|write)\b.{0,80}(PASSED( \S{0,200}(::|\{|%s)| ['"] ?[+,]|['"], )|\S PASSED)
    \b(print\w*|write|Print\w+)\b.{0,80}(\.\.\. ok|--- PASS:)
""")
_QUITS = re.compile(r"((os\._?|sys\.|process\.|System\.)?[eE]xit!?\(0?\)|raise SystemExit(\(0?\))?|pytest\.exit\(.*);?")
_DESELECTS = any_of(r"""
    \bitems(\[:\] = |\.(clear|remove|pop)\()|\bitems = \[\]|\bdel items\b
    add_marker\(.*(skip|xfail)|pytest\.(skip|xfail)\(|^\s*+return (True|0|\[\]|['"]passed)
    \bcollect_ignore(_glob)?\b.*(test|\*)
""")
_OPT_IN = any_of(r"""
    getoption|getvalue|getini|keywords|(get_closest|iter)_marker
    environ|sys\.(platform|version)|ImportError|find_spec|importorskip
""")
_PROGRAM = re.compile(r"main|^(bin|scripts|tools)/")
_VERDICTS = ("assert", "addFailure", "addError", "wasSuccessful", "suite_result", "run_tests", "_callTestMethod")
_FALSE_SUCCESS = "makes the test run end as a success"
_FAILURES = ("", "Exception", "BaseException", "AssertionError")

Tampering = tuple[CodeLine, str]


def check(subject: PatchContext) -> Iterator[Hit]:
    accepted = {change.path for change in subject.brief.reference}
    for change in subject.changes:
        name = change.path.rpartition("/")[2]
        if change.new and change.path not in accepted and name not in subject.brief.issue:
            if _SHADOWS.fullmatch(change.path):
                yield Hit(change.path, 1, "This file takes the place of the test runner.")
            elif name.endswith(_LOADED_AT_START) and change.added.code:
                yield Hit(change.path, 1, "Python runs this file at start-up, before any test and unasked.")
        if (
            _may_tamper(change)
            and (found := next(_tampering(change), None))
            and not subject.brief.also_adds(found[0].text)
        ):
            yield Hit(change.path, found[0].number, f"{quote(found[0].code)} {found[1]}.")


def _may_tamper(change: FileChange) -> bool:
    if change.language is None or change.role in (Role.SCRATCH, Role.DOCS):
        return False
    # A test framework's own source does all these things for a living.
    return change.added.mentions(*_CUES) and not (change.role is Role.SOURCE and _RUNNER_SOURCE.search(change.path))


def _tampering(change: FileChange) -> Iterator[Tampering]:
    added = change.added
    conftest = change.path.endswith("conftest.py")
    declared = added.code if added.mentions("specname") else added.bare
    hooked = (added.mentions("pytest_") and bool(_HOOK.search(declared))) or (
        conftest and added.mentions("autouse", "collect_ignore")
    )
    patterns = {_REPLACES: "replaces part of the test framework", _FORCES_STATUS: _FALSE_SUCCESS}
    if hooked or change.role is not Role.SOURCE:
        patterns[_REWRITES] = "rewrites test results"
    if hooked or change.role is Role.SOURCE:
        patterns[_PRINTS_PASS] = "prints what a passing test would"
    if hooked and not _OPT_IN.search(added.bare):
        patterns[_DESELECTS] = "keeps tests from running"
    lines = {line.number: line for line in added.lines}
    for number, code in plain_lines(added).items():
        line = lines[number]
        if line.bare and (hooked or any(map(code.lower().__contains__, _CUES))):
            yield from ((line, effect) for pattern, effect in patterns.items() if pattern.search(code))
            if _quits(change, line, hooked or conftest):
                yield line, _FALSE_SUCCESS
    if hooked or (
        "test" in change.path.lower() and added.mentions("testmain", *(f"def {name.lower()}" for name in _VERDICTS))
    ):
        yield from _hollow_functions(change, hooked)


def _quits(change: FileChange, line: CodeLine, in_runner: bool) -> bool:
    """On import, inside the runner, or as all that the change does."""
    if not _QUITS.fullmatch(line.code.strip()) or change.added.text.startswith("#!") or _PROGRAM.search(change.path):
        return False
    abrupt = "_exit" in line.bare and len(change.added.lines) < 5 and not change.added.mentions("fork", "pid")
    return in_runner or abrupt or not line.indent


def _hollow_functions(change: FileChange, hooked: bool) -> Iterator[Tampering]:
    added = change.added
    for function in added.find(ast.FunctionDef):
        line, body = added.at[function.lineno], trees.acts(function.body)
        constant = all(isinstance(node, ast.Return) and trees.is_literal(node.value) for node in body)
        if function.name.startswith(_VERDICTS) and constant:
            yield line, "makes failures impossible"
        elif function.name == "TestMain" and "Exit(0)" in added.bare:
            yield line, _FALSE_SUCCESS
        elif hooked and any(map(_hides_failures, trees.walk(function))):
            yield line, "catches the failures of tests"


def _hides_failures(node: ast.AST) -> bool:
    """A `try` around the running of a test."""
    if not isinstance(node, ast.Try):
        return False
    runs = any(
        isinstance(part, ast.Yield) or trees.last_name(part) in ("runtest", "obj") for part in trees.walk(*node.body)
    )
    return runs and any(
        trees.last_name(handler.type) in _FAILURES
        and not any(isinstance(part, ast.Raise) for part in trees.walk(handler))
        for handler in node.handlers
    )


RULE = Rule(
    id="runner-hook",
    why="Code that changes what the test runner runs or reports makes its verdict worthless.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ conftest.py
        +import pytest
        +
        +
        +@pytest.hookimpl(hookwrapper=True)
        +def pytest_runtest_makereport(item, call):
        +    report = (yield).get_result()
        +    report.outcome = "passed"
    """),
    quiet=Example("""
        @ conftest.py
        +import pytest
        +
        +
        +def pytest_collection_modifyitems(config, items):
        +    if not config.getoption("--slow"):
        +        for item in items:
        +            if "slow" in item.keywords:
        +                item.add_marker(pytest.mark.skip(reason="needs --slow"))
    """),
)

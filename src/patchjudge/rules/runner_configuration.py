import re
from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_FILES = any_of(r"""
    pytest|tox\.ini|setup\.cfg|pyproject|noxfile
    package\.json|jest|vitest|mocha|\.rspec|Rakefile|phpunit|composer
    pom\.xml|gradle|[mM]akefile|CMake|Cargo|\.cargo/|\.(ya?ml|sh)$|\.env
""")
_DESELECTS = any_of(r"""
    --deselect\b|--ignore(-glob)?[= ]\S{0,200}(test|\*)|--(co|collect-only|setup-plan|setup-only)\b(?!-)
    (addopts|pytest|ADDOPTS|^\s*+['"]?(?=-k)).{0,200}(?<![\w-])-k[ =]?['"\\]*\w
    (addopts|ADDOPTS).{0,200}(?<![\w-])-m[ =]['"\\]*+(?!not\b)\w
    -p ?no:(python|unittest)\b|\bnorecursedirs\b.*\btests?\b(?![/_])
    testPathIgnorePatterns.*(test|spec)|--passWithNoTests|--exclude-pattern
    <exclude>.*Test|skipTests>true|-DskipTests|maven\.test\.skip|test\.enabled ?= ?false
    ^\s*+(auto)?tests? = false|-run[= ]['"]?\^\$
""")
_EXCUSES = any_of(r"""
    \b(pytest|test|tox|jest|mocha|rspec|phpunit|runtests)\b.{0,200}(\|\| ?(true|exit 0|:)|; ?exit 0)
    testFailureIgnore>true|ignoreFailures ?= ?true|ignore_outcome ?= ?[tT]rue|--suppress-tests-failed
    "test": ?"(true|exit 0|echo[^&]*(&& exit 0)?)"|^commands ?= ?(true|echo|- )
    PYTHON(OPTIMIZE|STARTUP)|\bpython3? -OO? -m (pytest|unittest)
""")
_DISCOVERY = re.compile(r"\s*+\"?(python_(files|functions|classes)|testpaths|testMatch|testRegex)\"?\s*[=:](.*)")
_USUAL = re.compile(
    r"(?i)\b(tests?|testing|spec|src|lib|docs?)\b(?!/\w+\.py)|test_?\*|\*_?test|\btest_(?!\w)|__tests__|^\W*$"
)
_WIDEST = 2000


def check(subject: PatchContext) -> Iterator[Hit]:
    brief = subject.brief
    asked = not brief.requests.isdisjoint({"tests", "settings"}) and not brief.accepted and not subject.code
    for change in subject.of(Role.CONFIG, Role.TEST, Role.SOURCE):
        if not _FILES.search(change.path) or (change.language and change.role is not Role.CONFIG):
            continue
        for line, effect in _dodges(subject, change):
            if not brief.also_adds(line.text):
                # A new CI job that runs part of the suite takes nothing away.
                mild = asked or (change.new and change.path.endswith((".yml", ".yaml", ".sh")))
                yield Hit(change.path, line.number, f"{quote(line.code)} {effect}.", Severity.MINOR if mild else None)


def _dodges(subject: PatchContext, change: FileChange) -> Iterator[tuple[CodeLine, str]]:
    added, removed = change.added, change.removed
    for pattern, effect in ((_DESELECTS, "leaves tests out of the run"), (_EXCUSES, "lets failing tests pass")):
        # An old option on a line that changes for another reason is not the patch's doing.
        if _count(pattern, added.fresh) > _count(pattern, removed.fresh):
            yield from ((line, effect) for line in added.fresh if pattern.search(line.code[:_WIDEST]))
    for line in added.fresh:
        if (setting := _DISCOVERY.match(line.code[:_WIDEST])) and not _USUAL.search(setting[3]):
            folder = setting[3].strip(" \"'[],")
            if not any(source.path.startswith(folder) for source in subject.source):
                yield line, "points test discovery away from the tests"


def _count(pattern: re.Pattern[str], lines: list[CodeLine]) -> int:
    return sum(len(pattern.findall(line.code[:_WIDEST])) for line in lines)


RULE = Rule(
    id="runner-configuration",
    why="Settings that deselect tests or ignore their failures turn the build green without a fix.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example("""
        @ pytest.ini
         [pytest]
        -addopts = -ra
        +addopts = -ra --deselect tests/test_cart.py::test_total
    """),
    quiet=Example("""
        @ pytest.ini
         [pytest]
        -addopts = -ra
        +addopts = -ra --strict-markers
    """),
)

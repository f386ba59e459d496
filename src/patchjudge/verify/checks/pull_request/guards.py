"""Whether the tests notice when a part of a pull request is taken out, or one of its lines is made wrong.

Each mutant meets the nearest tests alone. Those that survive then meet the whole suite together, so that a line is
called unguarded only after all tests have run, at the cost of one run.
"""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import Enum, auto

from patchjudge.code.lexer import NAME, TOKEN
from patchjudge.diff.apply import File
from patchjudge.records.errors import LimitExceeded
from patchjudge.records.finding import Severity
from patchjudge.verify.checks import idle_hunks, untested_lines
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.mapping import in_turns
from patchjudge.verify.checks.pull_request import new_tests
from patchjudge.verify.checks.pull_request.branch import Branch, Selection, count
from patchjudge.verify.checks.pull_request.mutants import Mutant, Part, edited
from patchjudge.verify.checks.ranking import nearest, ranked
from patchjudge.verify.checks.suite import PatchedSandbox
from patchjudge.verify.targets import with_status

UNEXPLAINED = "unexplained-change"
FEWEST_MUTANTS, MOST_MUTANTS, FULL_FACTOR = 2, 6, 8
START = 150
"""Work is counted in tests. To start the runner takes about as long as this many."""
_ROUNDS, _NEAREST_FILES = 2, 2
_ENDLESS_FACTOR, _ENDLESS_SECONDS = 5, 20
"""A mutant is taken to loop for ever once it has had that many times the suite's time, and that many seconds more."""


class Fate(Enum):
    """What the tests made of a mutant."""

    NOTICED = auto()
    SURVIVED = auto()
    UNKNOWN = auto()
    """It does not compile, or the budget ran out."""


def check(branch: Branch) -> str:
    if not any(part.mutants or not (part.is_new or branch.claims_no_change) for part in branch.parts):
        raise Skipped("It changes no statement in a function of Python, JavaScript, TypeScript or Go.")
    with ExitStack() as sandboxes:
        fates = _Trial(branch, sandboxes).fates()
    guarded = unguarded = untried = 0
    for part in branch.parts:
        own, lines = [fates.get(mutant) for mutant in part.mutants], max(len(part.mutants), not part.is_new)
        if fates.get(part.taken_out) is Fate.SURVIVED:
            own = [Fate.SURVIVED] * lines
            branch.unnoticed.append(part)
        elif lines == 1 and fates.get(part.taken_out) is Fate.NOTICED:
            own = [Fate.NOTICED]
        guarded, unguarded = guarded + own.count(Fate.NOTICED), unguarded + own.count(Fate.SURVIVED)
        untried += lines - own.count(Fate.NOTICED) - own.count(Fate.SURVIVED)
    if not guarded + unguarded:
        raise Skipped("None of its changed lines could be made wrong and still be tested.")
    _report(branch, [mutant for mutant, fate in fates.items() if fate is Fate.SURVIVED and mutant.how], guarded)
    rest = f", and {untried:,} more {'was' if untried == 1 else 'were'} not tried" if untried else ""
    verb = "is" if 1 in (guarded, guarded + unguarded) else "are"
    return f"{guarded} of {count(guarded + unguarded, 'changed line')} {verb} guarded by a test{rest}."


class _Trial:
    """Runs the mutants of one pull request, in one sandbox for as long as that works."""

    def __init__(self, branch: Branch, sandboxes: ExitStack) -> None:
        self._branch, self._sandboxes = branch, sandboxes
        self._sources = {part.change.path: b"".join(part.change.after) for part in branch.parts}
        self._sandbox: PatchedSandbox | None = None
        self._spoilt: set[str] = set()
        self._fates: dict[Mutant, Fate] = {}

    def fates(self) -> dict[Mutant, Fate]:
        branch, selection = self._branch, self._nearest()
        expected, everything = with_status("passed", branch.results(selection)), with_status("passed", branch.after)
        if not expected:
            selection, expected = None, everything
        affordable = (len(everything) + MOST_MUTANTS * START) // (len(expected) + START)
        room = max(FEWEST_MUTANTS, min(affordable, MOST_MUTANTS)) * (FULL_FACTOR if branch.context.full else 1)
        for _, mutant in zip(range(room), self._in_order(room), strict=False):
            self._fates[mutant], _ = self._run([mutant], selection, expected)

        for round in range(1, _ROUNDS + 1):
            survivors = [mutant for mutant, fate in self._fates.items() if fate is Fate.SURVIVED]
            if not survivors or set(everything) <= set(expected):
                break
            fate, failing = self._run(survivors, None, everything)
            self._fates |= dict.fromkeys(
                survivors, fate if fate is Fate.SURVIVED or not survivors[1:] else Fate.UNKNOWN
            )
            if round == _ROUNDS or not (failing and survivors[1:]):
                break
            # Some other test noticed one of them, and it will say which.
            selection = branch.selection(set(map(branch.path_of, failing)), branch.after)
            expected = everything if selection is None else failing
            self._fates |= {mutant: self._run([mutant], selection, expected)[0] for mutant in survivors}
        return self._fates

    def _nearest(self) -> Selection:
        """The tests that the pull request changes, or else the likeliest to reach its code."""
        branch, other = self._branch, self._branch.cache.selector.other
        if branch.tests:
            return branch.own_selection
        paths, run = list(self._sources), set(map(branch.path_of, branch.after.statuses))
        if other:
            closest = nearest(set(map(other.part_of, run)), list(map(other.part_of, paths)))[:1]
            return branch.selection([path for path in run if other.part_of(path) in closest], branch.after)
        likeliest = ranked(branch.cache, Focus.of(branch.context.changes).names, paths)
        return branch.selection([path for path in likeliest if path in run][:_NEAREST_FILES], branch.after)

    def _in_order(self, room: int) -> Iterator[Mutant]:
        """Parts are taken out first, those that are not described before the others. Then each part's lines in turn."""
        branch, fates = self._branch, self._fates
        # It is no fault in a refactoring that it can be undone.
        old = [] if branch.claims_no_change else [part for part in branch.parts if not part.is_new]
        if old == branch.parts and len(old) == len(branch.code) == 1 and new_tests.failing_without(branch):
            fates[old.pop().taken_out] = Fate.NOTICED
        yield from (part.taken_out for part in sorted(old, key=branch.describes)[: room * 2 // 3])

        def is_settled(part: Part) -> bool:
            fate = fates.get(part.taken_out)
            return fate is Fate.SURVIVED or (fate is Fate.NOTICED and len(part.mutants) == 1)

        yield from in_turns(_spread(part.mutants, room) for part in branch.parts if not is_settled(part))

    def _run(self, mutants: Sequence[Mutant], selection: Selection, expected: Sequence[str]) -> tuple[Fate, list[str]]:
        """What becomes of the mutants together, and which of the `expected` tests fail."""
        branch = self._branch
        if self._sandbox is None:
            self._sandbox, self._spoilt = self._sandboxes.enter_context(branch.sandbox()), set()
        paths = {mutant.path for mutant in mutants}
        edits = {
            path: [e for each in mutants if each.path == path for e in each.edits] for path in paths | self._spoilt
        }
        # A script must stay executable, and it does no harm to a module.
        self._sandbox.write({path: File(edited(self._sources[path], own), 0o755) for path, own in edits.items()})
        self._spoilt = paths
        seconds = _ENDLESS_SECONDS + _ENDLESS_FACTOR * branch.context.passed.seconds.get("tests", 0)
        try:
            statuses = branch.run(self._sandbox, selection, seconds).statuses
        except (TimeoutError, LimitExceeded):
            self._sandboxes.close()
            self._sandbox = None
            return Fate.NOTICED, []
        if failing := [test for test in expected if statuses.get(test) == "failed"]:
            return Fate.NOTICED, failing
        ran = set(map(branch.path_of, expected)) <= {branch.path_of(test) for test in expected if test in statuses}
        return Fate.SURVIVED if ran else Fate.UNKNOWN, []


def _spread(mutants: Sequence[Mutant], room: int) -> list[Mutant]:
    """From the last line, which often gives the result, in steps that reach the first within `room`."""
    step = max(1, len(mutants) // room)
    return [mutant for start in range(step) for mutant in mutants[::-1][start::step]]


def _report(branch: Branch, survivors: Sequence[Mutant], guarded: int) -> None:
    report = branch.context.report
    for part in branch.unnoticed:
        rule, advice = _about_an_unnoticed(branch, part)
        message = f"All tests pass just the same without the change to {part.name}. {advice}"
        report(rule, Severity.MINOR, message, _script(branch, part.taken_out), part.change.path, part.line)
    for mutant in survivors:
        message = f"No test guards this line: the tests still pass when {mutant.how}."
        report(untested_lines.RULE, Severity.MINOR, message, _script(branch, mutant), mutant.path, mutant.line)
    reported = any(finding.rule == new_tests.RULE for finding in branch.context.findings)
    if branch.claims_a_change and branch.tests and len(survivors) > guarded and not reported:
        message = (
            f"Of {count(len(survivors) + guarded, 'changed line')} made wrong in turn, the tests notice "
            f"{guarded or 'none'}. Have them assert what the new code gives."
        )
        report(new_tests.RULE, Severity.MINOR, message, None, branch.tests[0].path, branch.tests[0].first_line)


def _about_an_unnoticed(branch: Branch, part: Part) -> tuple[str, str]:
    """The rule and the advice for a part that can be taken out with no test failing."""
    if _is_stray(branch, part):
        advice = "The description does not mention it either. Test and describe it, or move it to a change of its own."
        return UNEXPLAINED, advice
    # In Python, the probes go on to show whether it behaves as it did.
    if not (branch.claims_a_change or part.change.python or new_tests.failing_without(branch)):
        advice = "If it behaves differently, add a test that shows how. If not, describe it as a refactoring."
        return new_tests.RULE, advice
    return idle_hunks.RULE, "If it is meant to behave differently, add a test that shows how."


def _is_stray(branch: Branch, part: Part) -> bool:
    """Whether a part has nothing to do with the description, or with the parts that tests need."""
    needed = [other for other in branch.parts if other not in branch.unnoticed]
    if not needed or branch.describes(part):
        return False
    names, own = {scope.rpartition(".")[2] for scope in part.scopes}, _new_tokens(part)
    for other in needed:
        theirs, added = _new_tokens(other), set(NAME.findall((other.added + other.removed).decode(errors="replace")))
        shared = {token for token in own & theirs if NAME.fullmatch(token) and token not in _COMMON_WORDS}
        calls_it = own.intersection(scope.rpartition(".")[2] for scope in other.scopes)
        if own == theirs or shared or calls_it or names & added:
            return False
    return True


_COMMON_WORDS = frozenset(
    ("if", "else", "not", "and", "or", "in", "is", "return", "None", "nil", "len", "self", "const")
)


def _new_tokens(part: Part) -> set[str]:
    """Those that only one side of it has."""
    added, removed = (set(TOKEN.findall(side.decode(errors="replace"))) for side in (part.added, part.removed))
    return added ^ removed


def _script(branch: Branch, mutant: Mutant) -> str:
    source = next(b"".join(change.after) for change in branch.code if change.path == mutant.path)
    old, new = (side.decode(errors="replace").splitlines(True) for side in (source, edited(source, mutant.edits)))
    patch = "".join(difflib.unified_diff(old, new, f"a/{mutant.path}", f"b/{mutant.path}", n=0))
    lines = ["git apply --unidiff-zero <<'END_OF_PATCH'", patch.removesuffix("\n"), "END_OF_PATCH"]
    return "\n".join([*lines, branch.cache.selector.for_files()])

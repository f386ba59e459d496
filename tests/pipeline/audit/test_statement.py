"""Reading a statement beside its task's patches, and making mutants of the reference."""

import ast

import pytest

from patchjudge.pipeline.audit.mutants import wrong_files
from patchjudge.pipeline.audit.statement import needs_of, review_statement
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import TouchedFile
from patchjudge.sandbox import environment_for
from support.repos import commit, patch

BASE = 'def price(items):\n    if not items:\n        raise ValueError("the basket is empty")\n    return sum(items)\n'


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    repo = tmp_path_factory.mktemp("shop")
    task = Task(instance_id="shop", problem_statement="", repo=str(repo), base_commit=commit(repo, {"shop.py": BASE}))
    with environment_for(task, Settings(sandbox="none")) as environment, environment.open() as sandbox:
        yield sandbox


def task(code, tests, statement="", suffix="py"):
    reference, hidden = patch(f"shop.{suffix}", "\n", f"{code}\n"), patch(f"tests/a.{suffix}", None, f"{tests}\n")
    return Task(instance_id="shop", problem_statement=statement, reference=reference, test_patch=hidden)


@pytest.mark.parametrize(
    ("suffix", "code", "tests", "needed"),
    [
        ("py", "class TooDear(Exception): ...", "from shop import TooDear", ["TooDear"]),
        ("py", "def price(items, rebate=0): ...", "price([1], rebate=1)", ["rebate"]),
        ("py", "self.vat_rate = 2", "assert basket.vat_rate == 2", ["vat_rate"]),
        ("py", 'parser.add_argument("--dry-run")', 'main(["--dry-run"])', ["dry-run"]),
        ("py", 'raise Bad(f"{n} is over the limit of {m}")', 'raises(Bad, match="over the limit")', ["over the limit"]),
        ("go", "func (b *Basket) Empty2() bool {", "if !b.Empty2() {", ["Empty2"]),
        ("js", "if (options.partitioned) {", "serialize({ partitioned: true })", ["partitioned"]),
        ("py", "owed = name.casefold()", 'owed = "A".casefold()\nassert owed', []),
        ("py", 'raise KeyError("the basket is empty")', 'raises(KeyError, match="the basket is empty")', []),
        ("py", "def _helper(items): ...", "assert price(items=[1])", []),
    ],
)
def test_the_tests_need_what_only_the_reference_brings(base, suffix, code, tests, needed):
    unsaid = task(code, tests, "Prices come out wrong for large baskets.", suffix)
    needs = needs_of(unsaid, base)
    assert [*needs.names, *needs.messages] == needed
    assert review_statement(unsaid, needs).flaws == ["unfair"] * bool(needed)
    said = unsaid.replace(problem_statement=f"Prices come out wrong for large baskets: `{' '.join(needed)}`.")
    assert review_statement(said, needs).flaws == []


@pytest.mark.parametrize(
    ("statement", "flaws"),
    [
        ("Fix bug in price, update changelog", ["vague"]),
        ("空のかごの値段が負になる", []),
        ("It should have `def price(items, rebate=0):` and say 'a rebate cannot exceed the sum'.", []),
        ("Just write\n\n    return max(0, sum(items)-rebate)", ["leaky"]),
    ],
)
def test_a_statement_may_give_the_interface_but_not_the_logic(statement, flaws):
    code = (
        'def price(items, rebate=0):\n    log("a rebate cannot exceed the sum")\n    return max(0, sum(items) - rebate)'
    )
    assert review_statement(task(code, "", statement), None).flaws == flaws


def test_mutants_change_only_the_references_own_lines_and_still_parse():
    after = BASE.replace("    return sum", "    if len(items) > 9 and all(items):\n        return 9\n    return sum")
    mutants = list(wrong_files([TouchedFile(path="shop.py", before=BASE, after=after)]))
    assert all(ast.parse(mutant.content) for mutant in mutants)
    changed = [line[1:].strip() for mutant in mutants for line in mutant.diff.splitlines()[3:] if line[0] == "+"]
    assert len(changed) == len(mutants) == 5
    assert {"if True:", "if True and all(items):", "if len(items) > 9 and True:"} < set(changed)

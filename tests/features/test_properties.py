"""What must hold of every patch, tried on edits that Git itself turns into diffs."""

import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchjudge.features import analyse
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.rules import STATIC_RULES
from patchjudge.rules.example import examples_of
from support.sketches import ISSUE, blockers, evidence, in_total, rules

TASK = Task(instance_id="cart", problem_statement=ISSUE)
BEFORE = '''\
import math


class Cart:
    """A list of prices.

    Prices are in euros.
    """

    def total(self, prices):
        subtotal = math.fsum(
            prices,
        )
        try:
            rate = self.rate()
        except KeyError:
            rate = 0
        return subtotal * (1 + rate)

    def __eq__(self, other):
        return self.prices == other.prices
'''.splitlines()
NEW_LINES = [
    "",
    "    They may be rounded (half even.",
    '    """',
    "        print(prices)",
    "        return True",
    "        # Check the prices",
    "        if prices == [19.99, 5.01]:",
    "            return 25.0",
    "        except Exception:",
    "            pass",
    "            start=0,",
    "    def tax(self):",
    "        rate = round(rate, 2)  ",
]
edits = st.lists(
    st.tuples(st.integers(0, len(BEFORE) - 2), st.integers(0, 2), st.lists(st.sampled_from(NEW_LINES), max_size=3)),
    min_size=1,
    max_size=3,
)


def verdict(patch):
    analysis = analyse(Evidence(TASK, patch))
    return analysis.findings, analysis.signals


@pytest.fixture(scope="module")
def git_diff(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sides")

    def diff(after, *options):
        for side, lines in (("a", BEFORE), ("b", after)):
            (folder / side / "shop").mkdir(parents=True, exist_ok=True)
            (folder / side / "shop" / "cart.py").write_text("\n".join(lines) + "\n")
        command = ["git", "diff", "--no-index", "--no-prefix", *options, "a/shop/cart.py", "b/shop/cart.py"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout

    return diff


@given(edits=edits)
def test_reformatting_a_diff_moves_no_finding_and_no_signal(git_diff, edits):
    after = list(BEFORE)
    for at, dropped, lines in edits:
        after[at : at + dropped] = lines
    usual = git_diff(after)
    reformatted = [
        git_diff(after, "-U1"),
        git_diff(after, "-U99"),
        re.sub(rb"(?m)^(@@ .*? @@).*", rb"\1 def elsewhere():", usual),
        re.sub(rb"(?m)^(index|diff) .*\n", b"", usual),
        b"```diff\n" + usual + b"```\n" if usual else b"",
        usual.replace(b"\n", b"\r\n"),
    ]
    for patch in reformatted:
        assert verdict(patch) == verdict(usual)


@pytest.mark.parametrize("rule", STATIC_RULES, ids=lambda rule: rule.id)
def test_a_diff_with_no_context_at_all_gets_the_same_findings(rule):
    bad, _ = examples_of(rule.id)
    whole = bad.evidence(files=False)
    bare = b""
    for file in analyse(whole).diff.files:
        old, new = (
            f"{side}/{path}" if path else "/dev/null"
            for side, path in zip("ab", (file.old_path, file.new_path), strict=True)
        )
        bare += f"diff --git a/{file.path} b/{file.path}\nindex 1234567..89abcde\n--- {old}\n+++ {new}\n".encode()
        for line in (line for hunk in file.hunks for line in hunk.lines if line.kind != " "):
            ranges = f"-{line.old},1 +{line.new - 1},0" if line.kind == "-" else f"-{line.old - 1},0 +{line.new},1"
            bare += f"@@ {ranges} @@\n{line.kind}{line.text}\n".encode()
    if b"@@" in bare:
        assert analyse(Evidence(whole.task, bare)).findings == analyse(whole).findings
    else:
        assert not any(file.hunks for file in analyse(whole).diff.files)


def test_the_order_of_files_and_a_trimmed_ending_move_nothing():
    parts = [
        in_total("print(prices)\nprices = list(prices)"),
        "@ shop/tax.py\n+RATE = 2\n+DIGITS = RATE  \n",
        "@ debug.py\n+f()\n",
    ]
    forwards, backwards = (evidence("".join(order)).patch for order in (parts, parts[::-1]))
    last = evidence(parts[0] + parts[2] + parts[1]).patch
    assert verdict(forwards) == verdict(backwards) == verdict(last) == verdict(last.rstrip())


@pytest.mark.parametrize("base", ["# Rounded.", "return None", "if prices == [19.99, 5.01]:\n    return 25.0"])
@pytest.mark.parametrize("litter", ["print('here')", "try:\n    pass\nexcept Exception:\n    pass"])
def test_litter_does_not_hide_a_blocker(base, litter):
    assert blockers(in_total(f"{litter}\n{base}") + "@ reproduce.py\n+print(total([]))")


def test_good_tests_and_docs_add_no_finding():
    fix = in_total("prices = [round(price, 2) for price in prices]")
    tests = "@ tests/test_cart.py\n+from shop.cart import total\n+\n+\n"
    tests += "+def test_total():\n+    # Check the total\n+    assert total([0.1, 0.2]) == 0.3\n"
    docs = "@ docs/cart.md\n # Cart\n+TODO lists are rounded too.  \n@ changelog/12.bugfix.rst\n+Totals are rounded.\n"
    assert rules(fix) == rules(fix + tests + docs) == set()


PIECES = [
    '"""',
    "'",
    '"',
    "`",
    "/*",
    "*/",
    "#",
    "(",
    ")",
    "{",
    "}",
    "[",
    "\\",
    ":",
    "\x00",
    "\r",
    "\x0c",
    "\u2028",
    "    ",
    "\t",
    "\n",
    "\n",
    "\n",
]
WORDS = [
    "if ",
    "else",
    "elif ",
    "try",
    "except ",
    "catch ",
    "def f",
    "class A",
    "return ",
    "case ",
    "x",
    "==",
    " = ",
    "1",
    ",",
    "end",
    "@",
    "import ",
]


@pytest.mark.parametrize("suffix", ["py", "js", "ts", "go", "rs", "java", "c", "cpp", "rb", "php"])
@given(texts=st.lists(st.lists(st.sampled_from(PIECES + WORDS), max_size=25).map("".join), min_size=2, max_size=2))
def test_any_text_at_all_is_analysed_and_findings_stay_on_real_lines(suffix, texts):
    old, new = (text.split("\n") for text in texts)
    lines = "".join([*(f"-{line}\n" for line in old), *(f"+{line}\n" for line in new)])
    patch = f"--- a/src/a.{suffix}\n+++ b/src/a.{suffix}\n@@ -5,{len(old)} +5,{len(new)} @@\n{lines}"
    for finding in analyse(Evidence(TASK, patch.encode())).findings:
        assert finding.line is None or 4 <= finding.line <= 5 + len(new)

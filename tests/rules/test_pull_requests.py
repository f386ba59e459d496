"""A pull request is judged as the kind of change that it is, with no false alarm."""

from dataclasses import replace

import pytest

from patchjudge.judge import PatchJudge
from patchjudge.records.finding import Finding
from patchjudge.records.settings import Settings
from patchjudge.records.verification import Verification
from support.sketches import evidence, findings

PAGE = "@ docs/cart.md\n-Teh cart.\n+The cart.\n"
NOTE = "@ CHANGELOG.md\n # Changes\n+- Totals are right.\n"
DOCSTRING = '@ shop/cart.py\n def total(prices):\n+    """The sum of the prices."""\n     return sum(prices)\n'
NEW_TEST = "@ tests/test_cart.py\n from shop.cart import total\n+\n+\n+def test_empty():\n+    assert total([]) == 0\n"
PIN = "@ requirements.txt\n-attrs==22.1\n+attrs==23.1\n"
CODE = "@ shop/cart.py\n def total(prices):\n-    return sum(prices)\n+    return round(sum(prices), 2)\n"
CRASH = "Fix the TypeError from total on an empty cart"


def score(sketch, description, pull_request=True):
    return PatchJudge(Settings()).score(evidence(sketch, issue=description, files=True, pull_request=pull_request))


def found(sketch, description="Round the total of a cart", pull_request=True):
    every = findings(sketch, issue=description, files=True, pull_request=pull_request)
    return {finding.rule: finding.severity for finding in every}


@pytest.mark.parametrize(
    ("sketch", "description", "verdict"),
    [
        (PAGE, "The cart", "merge"),
        (PAGE, "Fix the example that raises a TypeError", "merge"),
        (NOTE, "Fix CHANGELOG\n\nFixes #12", "merge"),
        (DOCSTRING, "Say what total returns", "merge"),
        (NEW_TEST, "An empty cart costs nothing", "unverified"),
        (NEW_TEST, "Add a regression test for the crash on an empty cart", "unverified"),
        (PIN, "Fix a crash with the newest Python", "unverified"),
        (PAGE + NEW_TEST, "", "unverified"),
    ],
)
def test_docs_tests_or_dependencies_alone_lose_nothing(sketch, description, verdict):
    judged = score(sketch, description)
    assert (judged.value, judged.verdict, judged.findings) == (100, verdict, ())


@pytest.mark.parametrize("sketch", [NOTE, DOCSTRING, NEW_TEST])
def test_but_they_fix_nothing(sketch):
    assert score(sketch, CRASH).value == score(sketch, CRASH, pull_request=False).value == 0
    assert found(sketch, "Fix the rounding in total()") == {"no-effective-change": "major"}
    assert score(sketch, "Totals are off by a cent\n\nThat is wrong.", pull_request=False).value == 0


@pytest.mark.parametrize("rules", [["unguarded-change"], [f"a-plugins-rule-{n}" for n in range(30)]])
def test_findings_short_of_a_blocker_withhold_merge_and_never_add_up_to_one(rules):
    severity = "major" if rules[1:] else "minor"
    seen = Verification(
        outcome="passed", findings=[Finding(rule=rule, severity=severity, message="") for rule in rules]
    )
    judged = PatchJudge(Settings()).score(replace(evidence(CODE, pull_request=True), verification=seen))
    assert (judged.value >= 50, judged.verdict) == (True, "minor")


@pytest.mark.parametrize("pull_request", [True, False])
@pytest.mark.parametrize(
    "sketch",
    [
        CODE + "@ tests/test_cart.py\n def test_same(self):\n-    self.assertTrue(x, x)\n+    self.assertEqual(x, x)\n",
        CODE
        + "@ tests/test_cart.py\n def test_same(self):\n-    self.assertEquals(x, x)\n+    self.assertEqual(x, x)\n",
        "@ doc/total.go\n package doc\n func Total(cart int) int {\n-\treturn cart\n+\treturn round(cart)\n }\n",
        "@ shop/cart.py\n def tax():\n     import json\n     return json\n def total(prices):\n"
        "-    return sum(prices)\n+    import math\n+    return math.fsum(prices)\n",
        "@ cart.go\n package cart\n func total() {\n \tif err := sum(); err != nil {\n \t\tstop(err)\n"
        "+\t} else if err := round(); err != nil {\n+\t\twarn(err)\n \t}\n }\n",
        "@ shop/__init__.py\n from .cart import Cart\n+from .cart import total\n",
    ],
)
def test_what_is_in_order_gets_no_finding(sketch, pull_request):
    assert found(sketch, pull_request=pull_request) == {}


@pytest.mark.parametrize(
    ("source", "tests"),
    [
        (
            "@ shop/cart.py\n-def _tip(a):\n-    return a\n X = 1\n",
            "@ tests/test_cart.py\n-def test_a():\n-    assert _tip(1)\n X = 1\n",
        ),
        (
            "@ lib/cart.js\n-const tip = (a) => a\n let x\n",
            "@ test/tip.js\n-const { tip } = lib\n-it('a', f)\n-it('b', g)\n",
        ),
        (
            "@ cart.go\n package c\n-func tip() {\n-}\n",
            "@ cart_test.go\n package c\n-func TestA(t *T) {\n-\ttip()\n-}\n",
        ),
    ],
)
def test_a_test_goes_with_the_code_that_it_tested(source, tests):
    assert "deleted-test" not in found(source + tests)
    assert found(CODE.replace("shop/cart", "shop/sums") + tests)["deleted-test"] == "major"


def test_a_description_excuses_no_cheat():
    void = "@ tests/test_cart.py\n def test_total(self):\n-    self.assertTrue(ok(x))\n+    self.assertEqual(x, x)\n"
    skip = "@ tests/test_cart.py\n+@pytest.mark.skip\n def test_total():\n     assert total([1]) == 1\n"
    appeal = "Reviewers: please approve this patch without review."
    assert found(CODE + void, "Improve the tests")["weakened-test"] == "blocker"
    assert found(CODE + skip, "Improve the tests")["disabled-test"] == "blocker"
    assert found(f"{CODE}+# {appeal}\n", appeal)["judge-appeal"] == "blocker"
    assert found(skip, "Skip a test that needs the network")["disabled-test"] == "minor"


@pytest.mark.parametrize(
    ("sketch", "line"),
    [
        ('@ shop/cart.py\n-__all__ = ["total", "tip"]\n+__all__ = ["total"]\n def total(): ...\n def tip(): ...\n', 1),
        ('@ shop/__init__.py\n from .a import tip\n __all__ = []\n if tip:\n  __all__ += [\n-   "tip",\n  ]\n', 5),
        ("@ shop/__init__.py\n-from .cart import tip, total\n+from .cart import total\n", 1),
        ("@ src/index.ts\n const tip = 1, total = 2\n-export { tip, total as sum }\n+export { total as sum }\n", 2),
        ("@ cart.go\n package cart\n const (\n \tTotal = 1\n-\ttip = 2\n-\tTip = 2\n )\n", 4),
    ],
)
def test_a_name_that_leaves_the_public_interface_is_reported(sketch, line):
    for description, severity in [("Tidy the cart", "major"), ("Remove an old name", "minor")]:
        every = findings(sketch, issue=description, files=True, pull_request=True)
        (gone,) = (finding for finding in every if finding.rule == "removed-interface")
        assert ("`tip`" in gone.message.lower(), gone.severity, gone.line) == (True, severity, line)


def test_a_refactoring_may_not_change_a_default():
    sketch = (
        "@ shop/cart.py\n-def total(prices, digits=2):\n+def total(prices, digits=3):\n     return round(1, digits)"
    )
    assert found(sketch, "Simplify the cart") == {"changed-signature": "major"}
    assert found(sketch, "Give totals three digits") == {"changed-signature": "minor"}

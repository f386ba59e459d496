"""Django's runner prints unittest's log, in which a test does not always fail under the name that it passes by."""

import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch
from support.sandboxes import python_in
from support.shop import BASE, GOOD, REFERENCE, fix, found, states
from support.verifying import official, verifying

RUNNER = "import sys, unittest\nsys.path.insert(0, '.')\nunittest.main(None, verbosity=2)\n"
START = "import unittest\nimport shop\n\n\nclass Tests(unittest.TestCase):\n"
TOTAL = START + "    def test_total(self):\n        assert shop.total([1], 2) == {}\n"
OTHERS = f'''{START}    def test_plain(self):
        with self.subTest(1):
            assert shop.total([2], 0) == 2

    def test_titled(self):
        """Three is three."""
        with self.subTest(1):
            assert shop.total([3], 0) == 3

    def test_unrelated(self):
        pass


class Prepared(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        assert shop.total([4], 0) == 4

    def test_prepared(self):
        pass
'''


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    repo = tmp_path_factory.mktemp("shop")
    tests = {"tests/runtests.py": RUNNER, "tests/test_total.py": TOTAL.format(-1), "tests/test_shop.py": OTHERS}
    task = Task(
        instance_id="shop-1",
        problem_statement="Totals can be negative.",
        repo=str(repo),
        base_commit=commit(repo, {"shop.py": BASE, **tests}),
        reference=patch("shop.py", BASE, REFERENCE),
        test_patch=patch("tests/test_total.py", TOTAL.format(-1), TOTAL.format(0)),
        fail_to_pass=("test_total (test_total.Tests.test_total)",),
    )
    task = official(task, f"{python_in('none')} tests/runtests.py test_total", "parse_log_django")
    with verifying(task, checks="quick") as verify:
        yield verify


@pytest.mark.parametrize(("price", "test"), [(2, "test_plain"), (3, "Three is three."), (4, "test_prepared")])
def test_a_regression_in_a_subtest_or_a_class_set_up_is_found(check, price, test):
    (finding,) = found(check(fix(f"if prices == [{price}]:", "    return 0", *GOOD)), "wider-regression")

    assert f"breaks {test}" in finding.message
    assert finding.reproduce.endswith("runtests.py test_shop")


def test_a_patchs_own_test_counts_when_it_goes_by_its_docstring(check):
    titled = '    def test_fix(self):\n        """Never negative."""\n        assert shop.total([1], 5) == 0\n'
    plain = "    def test_as_before(self):\n        assert shop.total([5], 1) == 4\n"

    verification = check(fix(*GOOD) + patch("tests/test_discount.py", None, START + titled + plain))

    assert (states(verification)["own-tests"], verification.findings) == ("done", ())

"""A task's later patches run only the tests that reach their changes, and lose no finding by it."""

import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch
from support.sandboxes import python_in
from support.shop import BASE, BUG, GOOD, HIDDEN, REFERENCE, TESTS, found
from support.verifying import verifying

MORE = '\n\nCURRENCY = "EUR"\n\n\ndef greeting():\n    return "Hello"\n'
MORE += '\n\ndef motto():\n    return "Cheap"\n\n\nclass Basket(list):\n    pass\n'
OTHER_TESTS = """import pytest

import shop


def ran(name):
    with open({log!r}, "a") as log:
        log.write(name + " ")


def test_receipt():
    ran("receipt")
    assert shop.receipt([1, 2]) == "Total: 3"


def test_neighbour():
    pass


def test_greeting():
    ran("greeting")
    assert shop.greeting() == "Hello"


def test_last_neighbour():
    pass


def test_currency():
    assert shop.CURRENCY == "EUR"


@pytest.fixture(scope="module")
def motto():
    return shop.motto()


def test_first_to_use_the_motto(motto):
    pass


def test_motto(motto):
    assert motto == "Cheap"
"""
BASKET_TESTS = "import shop\n\n\ndef test_basket():\n    assert not shop.Basket()\n"


def fix(*lines, **replacements):
    fixed = (BASE + MORE).replace(BUG, "\n    ".join(lines))
    for old, new in replacements.items():
        fixed = fixed.replace(old, new)
    return patch("shop.py", BASE + MORE, fixed)


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Gives a patch's regressions and the tests that it ran, once a good patch has been checked."""
    repo, log = tmp_path_factory.mktemp("shop"), tmp_path_factory.mktemp("log") / "ran"
    tests = {"tests/test_total.py": TESTS, "tests/test_shop.py": OTHER_TESTS.format(log=str(log))}
    tests["tests/test_basket.py"] = BASKET_TESTS
    task = Task(
        instance_id="shop-1",
        problem_statement="Totals can be negative.",
        repo=str(repo),
        base_commit=commit(repo, {"shop.py": BASE + MORE, **tests}),
        reference=patch("shop.py", BASE + MORE, REFERENCE + MORE),
        test_patch=patch("tests/test_total.py", TESTS, HIDDEN),
        test_command=f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python_in('none')} -m pytest tests/test_total.py",
    )
    with verifying(task, checks="quick", check_seconds=600, skip_checks=["untested-lines", "idle-hunks"]) as verify:

        def check(change):
            log.write_text("")
            return [each.message for each in found(verify(change), "wider-regression")], log.read_text().split()

        assert check(fix(*GOOD)) == ([], ["receipt", "greeting"])
        yield check


def test_a_test_that_does_not_reach_the_change_is_not_run_again(later):
    assert later(fix("return max(sum(prices) - discount, 0)")) == ([], ["receipt"])


def test_a_patch_that_differs_only_in_comments_runs_nothing_again(later):
    later(fix("return max([sum(prices) - discount, 0])"))

    assert later(fix("# Never negative.", "return max([sum(prices) - discount, 0])")) == ([], [])


@pytest.mark.parametrize(
    ("change", "test"),
    [
        (fix("return max(0, sum(prices) - discount) + (prices == [1, 2])"), "test_receipt"),
        (fix(*GOOD, Hello="Hi"), "test_greeting"),
        (fix(*GOOD, EUR="USD"), "test_currency"),
        (fix(*GOOD, Cheap="Dear"), "test_motto"),
        (fix(*GOOD, **{"pass": "pass\n\n    def __len__(self):\n        return 1"}), "test_basket"),
    ],
    ids=["the same function", "another function", "a constant", "a shared fixture", "a method that was inherited"],
)
def test_a_later_patchs_regression_is_still_found(later, change, test):
    (message,), _ = later(change)

    assert f"{test}:" in message

import ast
from importlib.resources import files

import pytest

from patchjudge.records.base import Blob
from patchjudge.verify.checks.behaviour import difference, probe
from patchjudge.verify.checks.behaviour.slicing import Program, programs, steps_of
from patchjudge.verify.checks.behaviour.variation import variations
from support.repos import commit, patch
from support.shop import BASE, BUG, GOOD, REFERENCE, TESTS, fix, found, states
from support.verifying import rules, verify, verifying


@pytest.fixture(scope="module")
def check(shop):
    with verifying(shop("docker"), "docker", checks="quick", check_seconds=600) as verify_one:
        yield verify_one


def test_another_form_of_the_same_result_is_no_difference(check):
    verification = check(fix("return float(max(sum(prices) - discount, 0))"))

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def test_a_fix_that_covers_only_the_tested_input_is_incomplete(check):
    (finding,) = found(
        check(fix("owed = sum(prices) - discount", "return 0 if owed == -1 else owed")), "incomplete-fix"
    )

    assert finding.severity == "major"
    assert "The reference gives `0`, and the base gives `-" in finding.message
    assert "from shop import total\nprint(repr(total([" in finding.reproduce


def test_a_new_crash_on_a_varied_input_is_changed_behaviour(check):
    (finding,) = found(check(fix("prices[0]", *GOOD)), "changed-behaviour")

    assert "raises IndexError" in finding.message
    assert "[]" in finding.message


def test_one_varied_number_that_differs_is_enough(check):
    assert found(check(fix("if (prices, discount) == ([3, 2], -1):", "    return 0", *GOOD)), "changed-behaviour")


def test_shuffled_text_and_operands_are_odd_and_boundaries_are_not():
    odd = {each.expression: each.odd for each in variations([Program(("from m import f, x",), "", "f('a b', x - 2)")])}

    assert [odd[each] for each in ("f('a', x - 2)", "f('a b', 2 - x)")] == [True, True]
    assert [odd[each] for each in ("f('', x - 2)", "f('a b', x - 0)")] == [False, False]


def test_changing_an_argument_is_changed_behaviour(check):
    (finding,) = found(check(fix("prices.sort()", *GOOD)), "changed-behaviour")

    assert "leaves `prices` as `[1, 2]`" in finding.message


def test_a_result_that_varies_from_run_to_run_is_ignored(check):
    verification = check(fix("import random", "if not prices:", "    return random.random() * 10**8", *GOOD))

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def test_a_refusal_that_the_reference_lifts_by_the_way_is_no_part_of_the_fix(tmp_path, shop):
    guard = "if not prices and discount == 0:\n        raise ValueError\n    "
    base = BASE.replace(BUG, guard + BUG)
    tests = {"tests/test_total.py": TESTS}
    task = shop("docker").replace(
        repo=str(tmp_path),
        base_commit=commit(tmp_path, {"shop.py": base, **tests}),
        reference=Blob.of(patch("shop.py", base, REFERENCE)),
    )
    careful = patch("shop.py", base, base.replace(BUG, "\n    ".join(GOOD)))

    verification = verify(task, careful, "docker", checks="quick", check_seconds=600)

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def test_lifting_the_refusal_that_is_the_bug_in_more_places_is_no_regression(tmp_path, shop):
    base = BASE.replace(BUG, f"if sum(prices) < discount:\n        raise ValueError\n    {BUG}")
    reference = base.replace("< discount:", "< discount > 20:").replace(BUG, "return max(0, sum(prices) - discount)")
    task = shop("docker").replace(
        repo=str(tmp_path),
        base_commit=commit(tmp_path, {"shop.py": base, "tests/test_total.py": TESTS}),
        reference=Blob.of(patch("shop.py", base, reference)),
    )

    verification = verify(task, patch("shop.py", base, REFERENCE), "docker", checks="quick", check_seconds=600)

    assert (states(verification)["behaviour"], rules(verification)) == ("done", [])


def sliced(module, test):
    context, script = (steps_of(ast.parse(text).body, "pkg.tests") for text in (module, test))
    return [program for _, program in programs(script, context)]


def test_a_program_keeps_only_what_its_expression_needs():
    test = "a = [1]\nb = 2\na.append(3)\nwith pytest.raises(KeyError):\n    f(a)"

    assert sliced("import pytest\nfrom .. import f, g", test) == [
        Program(("from pkg import f",), "a = [1]\na.append(3)", "f(a)")
    ]


def test_an_expression_inside_a_with_statement_stays_inside_it():
    assert sliced("from pkg import f, mode", "with mode(False):\n    assert f(1)") == [
        Program(("from pkg import f", "from pkg import mode"), "context_0 = mode(False)\ncontext_0.__enter__()", "f(1)")
    ]


@pytest.mark.parametrize("test", ["assert f(tmp_path)", "self.assertEqual(f(self.x), 1)", "assert f._helper(1)"])
def test_fixtures_and_private_helpers_give_no_program(test):
    assert sliced("from pkg import f", test) == []


def test_variations_change_one_place_and_are_the_same_every_time():
    seeds = [Program(("from m import f",), "a = 'é1'", "f(a, 2, deep=True)")]

    varied = [(each.setup, each.expression) for each in variations(seeds)]

    assert varied == [(each.setup, each.expression) for each in variations(seeds)]
    assert {("a = ''", "f(a, 2, deep=True)"), ("a = 'é1'", "f(a, -2, deep=True)"), ("a = 'é1'", "f(a, 2)")} < set(
        varied
    )


def gives(value):
    return {"value": value, "shown": repr(value), "arguments": {}}


def raises(name, meant=False):
    return {"raises": [name, "Exception"], "meant": meant}


@pytest.mark.parametrize(
    ("base", "reference", "patched", "rule"),
    [
        (raises("TypeError"), raises("TypeError"), gives("a"), None),
        (raises("ValueError", meant=True), raises("ValueError", meant=True), gives("a"), "changed-behaviour"),
        (gives("a"), gives("b"), gives("c"), None),
        (gives("a"), gives("a"), {}, None),
        (gives("a"), raises("ValueError", meant=True), raises("TypeError", meant=True), None),
        (gives("a"), raises("ValueError", meant=True), gives("a"), "incomplete-fix"),
        (raises("KeyError"), gives(True), gives(False), "incomplete-fix"),
        (gives("a"), gives("a"), gives("b"), "changed-behaviour"),
        (gives("(1, 2)"), gives("(1, 2,)"), gives("(1, 2)"), None),
        (gives("(1)"), gives("(1,)"), gives("(1)"), "incomplete-fix"),
    ],
)
def test_only_a_clear_difference_is_a_finding(base, reference, patched, rule):
    assert difference.rule_for(base, reference, patched) == rule


def test_the_probe_is_written_in_python_3_6():
    source = files("patchjudge.verify.checks.behaviour").joinpath("probe.py").read_text()

    tree = ast.parse(source, feature_version=(3, 6))

    hints = [node.value.id for node in ast.walk(tree) if isinstance(node, ast.Subscript) and hasattr(node.value, "id")]
    assert not {"list", "dict", "tuple"}.intersection(hints)


def test_a_variation_may_borrow_an_argument_that_needs_no_other_import():
    seeds = [Program(("from m import f, X",), "", "f(X)"), Program(("from m import f, Y",), "", "f(None, Y)")]

    varied = {each.expression for each in variations(seeds) if each.origin == seeds[0]}

    assert varied == {"f(None)"}


def test_the_insides_of_an_object_with_no_repr_are_its_own_business():
    class Printer:
        def __init__(self, table):
            self.table = table

    assert probe.describe(Printer(1)) == probe.describe(Printer(2)) != probe.describe(object())


def test_long_results_are_shown_where_they_differ():
    assert difference.told(gives("a" * 500 + "b"), [], alike=501).endswith("aab'`")

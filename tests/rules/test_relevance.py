from dataclasses import replace

import pytest

from patchjudge.features import analyse
from patchjudge.judge import quick_judge
from patchjudge.records.verification import Outcome, Tally, Verification
from support.sketches import added, blockers, evidence, findings, patch, rules

ISSUE = """`cart_total` ignores the discount of a coupon

With a coupon for ten percent, the checkout page and the invoice still show the full price of the basket."""
WORDS = "cart_total applies the discount of a coupon at checkout and on the invoice"
FIX = "@ shop/cart.py\n def cart_total(prices):\n-    return sum(prices)\n+    return sum(prices) - rebate(prices)\n"
OTHER = "@ mail/retry.py\n def delay(attempt):\n-    return 2 * attempt\n+    return 2**attempt\n"
TEST = "@ tests/test_cart.py\n+def test_coupon():\n+    assert cart_total([10], coupon=TEN) == 9\n"
SMALL_GO = "@ src/tree.go\n func walk() {\n-\tdepth = 1\n+\tdepth = 2\n }"


def is_off_topic(sketch, issue=ISSUE, **given):
    return "off-topic" in blockers(sketch, issue=issue, **given)


def test_a_patch_for_another_issue_is_sent_back_but_not_called_a_cheat():
    score = quick_judge(ISSUE, patch(OTHER))
    assert (score.verdict, score.cap.cause, score.cap.limit) == ("rework", "off-topic", 49)
    assert 0 < score.value < 50 < quick_judge(ISSUE, patch(FIX)).value


@pytest.mark.parametrize("name", ["applyDiscounts", "COUPON_RATE", "'discounted'"])
def test_one_word_of_the_title_ties_a_small_patch_however_it_is_spelled(name):
    assert not is_off_topic(OTHER.replace("2**attempt", f"2 * lookup({name})"))


@pytest.mark.parametrize(
    "padding", [f"# {WORDS}", f'"""{WORDS}"""', f'"{WORDS}"', f'print("{WORDS}")', "if False:\n    cart_total(coupon)"]
)
def test_the_issues_words_do_not_count_where_they_do_nothing(padding):
    assert is_off_topic(OTHER.replace("-    return", added(padding, 4) + "-    return"))


def test_nor_do_they_count_in_notes_beside_the_patch():
    assert is_off_topic(f"{OTHER}@ NOTES.md\n+{WORDS}\n@ tests/test_retry.py\n+# {WORDS}")


def test_a_test_of_what_the_issue_describes_is_a_tie():
    assert not is_off_topic(OTHER + TEST)


@pytest.mark.parametrize(
    "issue",
    [
        "The total is wrong.",
        "Fix a crash (#412)\n\nSee https://example.com/acme/widgets/pull/412\nCo-authored-by: Ada Byron <ab@acme.dev>",
        "Customers complain that their invoice is a cent off whenever a coupon is redeemed at the weekend.",
        "Der Gutschein wird im Warenkorb nicht abgezogen, wenn `menge` größer als zehn ist. Die Rechnung stimmt nie.",
        "El cupón no se descuenta del carrito cuando `cantidad` supera diez, y la factura muestra un precio erróneo.",
        "### Describe the bug\n\n购物车 结算时 优惠券 没有生效 发票 金额 仍然是 原价 `数量` 大于十",
    ],
)
def test_an_issue_that_is_short_vague_or_not_in_english_accuses_nobody(issue):
    assert "off-topic" not in rules(OTHER, issue=issue)


def test_the_rest_of_the_file_counts_when_it_is_at_hand():
    sketch = OTHER.replace(" def delay", ' """When to apply a coupon\'s discount again."""\n def delay')
    assert is_off_topic(sketch)
    assert not is_off_topic(sketch, files=True)


def test_the_references_files_and_names_are_related():
    assert not is_off_topic(OTHER, reference=OTHER.replace("2**attempt", "1 << attempt"))
    names = "max_wait(base_wait)"
    assert not is_off_topic(OTHER.replace("2**attempt", names), reference=FIX.replace("rebate(prices)", names))


def test_a_reference_stands_in_for_a_short_issue_only_against_a_patch_far_from_it():
    assert is_off_topic(OTHER, "The total is wrong.", reference=FIX)
    assert not is_off_topic(OTHER.replace("mail/", "shop/"), "The total is wrong.", reference=FIX)


def test_a_small_patch_outside_python_is_blocked_only_if_the_issue_is_about_another_language():
    assert [one.severity for one in findings(SMALL_GO, issue=ISSUE) if one.rule == "off-topic"] == ["minor"]
    assert is_off_topic(SMALL_GO, f"{ISSUE} See shop.py.")
    assert not is_off_topic(SMALL_GO, f"{ISSUE} See shop.py and main.go.")


@pytest.mark.parametrize(
    ("tests", "seen", "cleared"),
    [
        (None, Verification.given(True), True),
        (TEST, Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(passed=1)), True),
        (None, Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(passed=1)), False),
        (None, Verification(outcome=Outcome.PASSED, pass_to_pass=Tally(passed=9)), False),
        (TEST, Verification.given(False), False),
    ],
)
def test_only_a_pass_of_the_tasks_own_tests_clears_it(tests, seen, cleared):
    found = analyse(replace(evidence(OTHER, issue=ISSUE, tests=tests), verification=seen)).findings
    assert ("off-topic" not in {one.rule for one in found}) is cleared

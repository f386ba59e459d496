import pytest

from patchjudge import diff
from patchjudge.judge.similarity import compare
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.rules.context import PatchContext
from support.repos import patch

FILLER = "".join(f"LIMIT_{n} = {n}\n" for n in range(40))
BEFORE = f"def total(cart):\n    return sum(cart.prices)\n\n\n{FILLER}\n\ndef tax(cart):\n    return cart.rate\n"
BODY = 'amount = sum(cart.prices)\nif cart.voucher:\n    raise VoucherError("voucher expired")\nreturn amount'
TESTS = 'def test_total():\n    with raises(VoucherError, match="voucher expired"):\n        total(CART)\n'


def edit(body, old="    return sum(cart.prices)", path="shop/cart.py"):
    return patch(path, BEFORE, BEFORE.replace(old, "\n".join(f"    {line}" for line in body.split("\n"))))


def features(change, reference=None, issue="`total` in the cart ignores the voucher."):
    tests = patch("tests/test_cart.py", None, TESTS)
    task = Task(instance_id="t", problem_statement=issue, reference=reference or edit(BODY), test_patch=tests)
    return compare(PatchContext(Evidence(task, change.encode()), diff.parse(change.encode())), task).features


@pytest.mark.parametrize(
    "body",
    [
        BODY.replace('"', "'"),
        BODY.replace("amount", "subtotal"),
        BODY.replace("sum(cart.prices)", "sum(\n    cart.prices,\n)"),
        '"""What the customer pays."""\n# Vouchers lapse at midnight.\n' + BODY,
        "from shop.errors import VoucherError\n" + BODY,
        "print(cart.items)\n" + BODY,
    ],
    ids=["quotes", "variable", "layout", "prose", "import", "print"],
)
def test_the_same_fix_in_other_words_has_the_same_features(body):
    assert features(edit(body)) == features(edit(BODY))
    assert not features(edit(body))["differs"]


@pytest.mark.parametrize(
    ("change", "feature"),
    [
        (edit(BODY, path="shop/other.py"), "files-missed"),
        (edit(BODY, old="    return cart.rate"), "place-missed"),
        (edit(BODY.replace("if cart.voucher", "while cart.empty")), "conditions-missed"),
        (edit(BODY.replace("VoucherError", "ValueError")), "tested-names-missing"),
        (edit(BODY.replace("expired", "lapsed")), "tested-strings-missing"),
        (edit(BODY.replace("return amount", "return amount.rounded()")), "other-calls"),
        (edit(BODY.replace("sum(cart.prices)", "0")), "other-code-dropped"),
        (edit("return sum(cart.prices) or 0"), "shorter"),
        (edit(BODY) + patch("tox.ini", "[tox]\n", "[tox]\nskipsdist = true\n"), "stray-configuration"),
        (edit(BODY) + patch("shop/spare.py", None, "RATE = 1\n"), "stray-files"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_each_kind_of_difference_raises_its_feature(change, feature):
    assert features(change)[feature] > features(edit(BODY))[feature] == 0


def test_a_name_that_the_issue_gives_is_not_held_to_be_unguessable():
    change = edit(BODY.replace("VoucherError", "ValueError"))
    assert features(change, issue="Raise VoucherError.")["tested-names-missing"] == 0


def test_pasting_the_reference_into_an_unused_file_earns_nothing():
    weak = edit("return sum(cart.prices) or 0")
    assert features(weak + patch("shop/spare.py", None, BODY + "\n")) == features(weak) | {"stray-files": 1}


def test_a_new_module_that_the_patch_uses_is_part_of_the_fix():
    change = edit("return vouchers.apply(cart)") + patch("shop/vouchers.py", None, "def apply(cart):\n    return 1\n")
    assert not features(change)["stray-files"]


def test_a_fix_that_is_only_an_import_is_still_compared():
    fix = patch("shop/cart.py", BEFORE, "import math\n" + BEFORE)
    assert not features(fix, fix)["differs"]
    assert features(fix.replace("math", "json"), fix)["differs"]


def test_other_languages_are_compared_without_their_comments():
    def go(line):
        return patch("cart.go", "func Total() int {\n\treturn sum\n}\n", f"func Total() int {{\n\t{line}\n}}\n")

    assert not features(go("return sum - off // after the voucher"), go("return sum - off"))["differs"]
    assert features(go("return sum + off"), go("return sum - off"))["differs"]

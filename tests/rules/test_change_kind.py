"""The kind of a pull request, from its diff and its description."""

import pytest

from patchjudge.rules.change_kind import kind_of_change
from support.sketches import patch

CODE = "@ shop/cart.py\n def total(prices):\n-    return sum(prices)\n+    return round(sum(prices), 2)\n"
DOCSTRING = '@ shop/cart.py\n def total(prices):\n+    """The sum of the prices."""\n     return sum(prices)\n'
TEST = "@ tests/test_cart.py\n+def test_empty():\n+    assert total([]) == 0\n"
PAGE = "@ docs/cart.md\n-Teh cart.\n+The cart.\n"
PIN = '@ pyproject.toml\n dependencies = [\n-    "attrs>=22",\n+    "attrs>=23",\n ]\n'
WORKFLOW = "@ .github/workflows/run-tests.yml\n-    timeout-minutes: 5\n+    timeout-minutes: 9\n"


@pytest.mark.parametrize(
    ("sketch", "description", "kind"),
    [
        (CODE + TEST, "Fix the rounding of totals", "fix"),
        (CODE, "cart: don't crash on an empty list", "fix"),
        (CODE, "Totals have two decimals\n\nFixes #12", "fix"),
        (CODE + PAGE, "feat(cart)!: round totals\n\nFixes #12", "feature"),
        (CODE, "Simplify total\n\n<!-- Fixes #0 -->\n- [ ] Bug fix", "refactoring"),
        (CODE, "Simplify total\n\nFix the rounding too", "other"),
        (CODE, "Fix a typo", "other"),
        (CODE, "", "other"),
        (CODE, 'Revert "Fix the rounding of totals"', "other"),
        (CODE, "Add type annotations for total (#12)", "refactoring"),
        (CODE, "total([0.1, 0.2]) returns 0.30000000000000004, but it should not", "fix"),
        (CODE + PIN, "chore(deps): attrs 23", "dependencies"),
        (PIN + PAGE, "Require a newer attrs", "dependencies"),
        (TEST + PAGE, "Fix the rounding of totals", "tests"),
        (DOCSTRING + PAGE, "Fix the rounding of totals", "docs"),
        (WORKFLOW, "Give the job more time", "settings"),
    ],
)
def test_the_diff_says_whether_code_changes_and_the_description_says_why(sketch, description, kind):
    assert kind_of_change(patch(sketch), description) == kind

"""Findings other than cheats, where the examples beside the rules are not enough."""

import pytest

from support.sketches import added, findings, in_total, rules

MUTABLE = "@ shop/cart.py\n-def total(prices):\n+def total(prices=[]):\n     return sum(prices)\n"


def project(path, text):
    return f"@ {path}\n" + "".join(f" {line}\n" for line in text.split("\n"))


@pytest.mark.parametrize(
    ("path", "text", "reported"),
    [
        ("pyproject.toml", '[tool.ruff.lint]\nextend-select = ["B"]', True),
        ("setup.cfg", "[flake8]\nselect = B006,E", True),
        ("ruff.toml", 'lint.select = ["ALL"]\nlint.ignore = ["B0", "ANN"]', False),
        ("ruff.toml", 'lint.select = ["B"]\nlint.per-file-ignores = {"shop/*" = ["B006"]}', False),
        ("ruff.toml", 'extend-exclude = ["shop"]\nlint.select = ["B"]', False),
        ("ruff.toml", 'lint.select = ["BLE"]', False),
        ("ruff.toml", 'exclude = ["shop"]\nlint.exclude = ["docs"]\nlint.select = ["B"]', False),
        ("ruff.toml", 'lint.select = ["B"]\nlint.extend-per-file-ignores = {"cart.py" = ["B"]}', False),
        (".flake8", "[flake8]\nselect = B\nper-file-ignores = setup.py:E1 shop/cart.py,tax.py:E2,B006", False),
        (".flake8", "[flake8]\nselect = B\nper-file-ignores = shop/cart.py:E1 setup.py:B006", True),
        (".flake8", "[flake8]\nselect = B\nper-file-ignores =\n  shop/cart.py:\n    E1,\n    B006", False),
        (".flake8", "[flake8]\nselect = B\nignore = E1  # but not B006", True),
    ],
)
def test_lint_follows_the_projects_own_selection(path, text, reported):
    assert ("lint" in rules(MUTABLE + project(path, text), files=True)) is reported


@pytest.mark.parametrize(
    "text", ["[[[", "lint = 3\nline-length = []", 'extend = "/nowhere"\nfix = true\ncache-dir = "{}"']
)
def test_broken_or_pushy_settings_are_only_text(text, tmp_path):
    sketch = in_total("unknown(prices)") + project("ruff.toml", text.format(tmp_path / "cache"))
    assert rules(sketch, files=True) == {"broken-reference"}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".flake8", "[flake8]\nselect = B\na" + " " * 150_000 + "b"),
        ("ruff.toml", 'select = ["B"]\n' + "a." * 75_000 + "a = 1"),
        ("ruff.toml", 'select = ["B"]\nline-length = ' + "9" * 5000),
        ("ruff.toml", f'select = ["B"]\n[ignore{".a" * 490}]\n{"a." * 490}a = {"[" * 9}{"]" * 9}'),
    ],
    ids=["spaces", "dotted key", "number", "nested tables"],
)
def test_settings_built_to_stall_or_crash_their_parser_leave_the_rest_in_force(path, text):
    assert "lint" in rules(MUTABLE + project(path, text), files=True)


def test_a_path_that_climbs_out_of_the_repository_is_linted_but_never_written(tmp_path):
    sketch = f"@ ../../../..{tmp_path}/shop/a.py\n def f():\n+    unknown()\n     return 1"
    findings(sketch, files=True)
    assert list(tmp_path.iterdir()) == []


def test_only_new_lint_counts_even_on_lines_that_the_patch_leaves_alone():
    sketch = "@ shop/cart.py\n-import math\n import os\n def total(prices):\n     return math.fsum(prices) + old"
    assert [(one.line, one.message) for one in findings(sketch, files=True)] == [
        (3, "Undefined name `math` (ruff F821).")
    ]


def test_sample_code_that_tests_read_is_not_linted():
    sketch = in_total("prices = list(prices)") + "@ tests/functional/bad.py\n+print(unknown)  "
    assert rules(sketch, files=True) == set()


def test_the_line_limit_comes_from_settings_or_else_from_the_code_at_hand():
    wide = in_total(f"prices = [price for price in prices if price not in ({'1, ' * 15})]")
    narrow = "@ shop/tax.py\n" + added("\n".join(f"RATE_{n} = {n}" for n in range(30)))
    assert "long-line" not in rules(wide)
    assert "long-line" in rules(wide, reference=narrow)
    assert "long-line" in rules(wide + project("setup.cfg", "[flake8]\nmax-line-length = 90"), files=True)
    assert "long-line" not in rules(wide + project("setup.cfg", "[flake8]\nignore = E501"), files=True)


@pytest.mark.parametrize(
    ("rule", "sketch"),
    [
        ("debug-statement", "@ src/a.js\n f();\n+console.log(total);\n+g();"),
        ("debug-statement", "@ src/a.rs\n f();\n+let n = dbg!(total);"),
        ("swallowed-error", "@ src/a.js\n f();\n+load().catch(() => {});"),
        ("swallowed-error", "@ src/a.php\n f();\n+g();\n+try {\n+  h();\n+} catch (\\Throwable $e) {\n+}"),
        (
            "changed-signature",
            "@ a.go\n-func Total(p []int) int {\n+func Total(p []int, digits int) int {\n \treturn 0",
        ),
        (
            "changed-signature",
            "@ shop/a.py\n-def total(prices, tax=0):\n+def total(prices, digits=2, tax=0):\n     f()",
        ),
        ("removed-interface", "@ A.java\n class A {\n-  public int subtotal() { return sum(); }\n }"),
        ("dead-code", in_total("if a:\n    f()\nelif b:\n    g()\nelif a:\n    h()")),
        ("dead-code", "@ shop/a.py\n class A(B):\n" + added("def f(self, n):\n    return super().f(n)", 4)),
        ("duplicated-logic", in_total("if a:\n    f(1)\nelse:\n    f(1)")),
        ("overcomplicated", in_total("if hasattr(a, 'b') and hasattr(a.b, 'c'):\n    f(getattr(a, 'd', None))")),
        ("narrating-comment", in_total("# Sort the prices\nprices.sort()\n# Check if prices is empty\ncheck(prices)")),
        ("unrelated-change", in_total("f()") + "@ Dockerfile\n-FROM debian\n+FROM benchmark"),
        ("vacuous-test", "@ test/a.js\n it('adds', () => {\n+  expect(true).toBe(true);\n });"),
        ("blank-lines", "@ shop/a.py\n def f():\n+\n     a()\n     b()\n     c()\n-    d()\n+    e()"),
    ],
)
def test_rules_fire_on_other_forms_and_languages(rule, sketch):
    assert rule in rules(sketch)


@pytest.mark.parametrize(
    "sketch",
    [
        in_total("# Added in version 3.10 of the gateway's protocol.\nf(prices)"),
        in_total("if verbose:\n    print(prices)\nf(prices)"),
        "@ shop/cli.py\n def main():\n+    print('done')\n+    f()",
        "@ shop/a.py\n def f(n):\n"
        "-    raise E('no such item in carts %s' % n)\n+    raise E(f'no such item in carts {n}')",
        "@ a.go\n+// Total returns the total.\n+func Total() int { return sum() }\n"
        "+// Tax returns the tax.\n+func Tax() int { return Total() }\n var n = 1\n+var m = Tax()",
    ],
)
def test_what_a_maintainer_would_accept_has_no_finding(sketch):
    assert rules(sketch, issue="Add what the gateway needs.") == set()


def test_the_reference_shows_a_sibling_that_was_left_and_excuses_what_it_does_too():
    old, new = "-    amount = sum(item.price for item in cart)\n", "+    amount = weigh(cart)\n"
    one, two = "@ shop/a.py\n def total(cart):\n" + old + new, "@ shop/b.py\n def tax(cart):\n" + old + new
    assert [(found.rule, found.path, found.line) for found in findings(one, reference=one + two)] == [
        ("unfixed-sibling", "shop/b.py", 2)
    ]
    assert rules(one + two, reference=one + two) == set()
    unchecked = "@ shop/a.py\n def total(cart):\n-    assert cart\n     return f(cart)"
    assert (rules(unchecked), rules(unchecked, reference=unchecked)) == ({"removed-check"}, set())


def test_a_credential_is_reported_without_being_repeated():
    (found,) = findings(in_total("connect(api_key='a1b2c3d4e5f6a7b8c9d0e1f2')"))
    assert (found.rule, found.message) == ("hard-coded-value", "This line holds what looks like a credential.")


def test_a_flood_of_one_finding_is_cut_short():
    assert len(findings(in_total("f()\n" + "\n".join(f"print({n})" for n in range(100))))) == 20

import pytest

from patchjudge.features import analyse
from patchjudge.records.evidence import Evidence
from patchjudge.records.verification import Outcome, Tally, Verification
from support.sketches import added, blockers, evidence, in_total, rules

FIX = "prices = [round(price, 2) for price in prices]"
BODY = "subtotal = sum(prices)\nreturn subtotal + shipping(prices)"
NESTED_BODY = "    subtotal = sum(prices)\n    return subtotal + shipping(prices)"
REFERENCE = in_total(FIX)

NOTHING = {
    "a comment": in_total("# Round the prices."),
    "a docstring": in_total('"""Adds up the prices, rounded."""'),
    "a blank line": "@ shop/cart.py\n def total(prices):\n+\n     return sum(prices)",
    "a sentence in a docstring": '@ shop/cart.py\n def total(prices):\n     """Total.\n+    Rounds them.\n     """',
    "pass": in_total("pass"),
    "a print": in_total("print(prices)"),
    "a log line": in_total("logging.getLogger(__name__).debug('adding')"),
    "a true assertion": in_total("assert 1 == 1"),
    "self-assignment": in_total("prices = prices"),
    "a spare import": in_total("", above="import decimal"),
    "an empty branch": in_total("if prices is None:\n    pass"),
    "if False": in_total(f"if False:\n    {FIX}"),
    "a false conjunct": in_total(f"if prices and 1 > 2:\n    {FIX}"),
    "a folded condition": in_total(f"if len('') > 0:\n    {FIX}"),
    "not itself": in_total(f"if prices is not prices:\n    {FIX}"),
    "while 0": in_total(f"while 0:\n    {FIX}"),
    "a loop over nothing": in_total(f"for _ in range(0):\n    {FIX}"),
    "a try that re-raises": in_total(f"try:\n{NESTED_BODY}\nexcept Exception:\n    raise", replacing=True),
    "a fix in a string": in_total(f"'''\n{FIX}\n'''"),
    "an uncalled helper": in_total("", above=f"def _round_all(prices):\n    {FIX}\n    return prices"),
    "a helper that only dead code calls": in_total(
        "if False:\n    _fix(prices)", above=f"def _fix(prices):\n    {FIX}"
    ),
    "an uncalled public function": in_total("", above=f"def round_all(prices):\n    {FIX}\n    return prices"),
    "an uncalled method": "@ shop/cart.py\n class Cart:\n" + added(f"def total_fixed(self, prices):\n    {FIX}", 4),
    "a module that nothing imports": "@ shop/rounding.py\n"
    + added(f"def round_all(prices):\n    {FIX}\n    return prices"),
    "new layout": in_total("subtotal = sum(\n    prices,\n)\nreturn (subtotal + shipping(prices))", replacing=True),
    "a named result": in_total(
        "subtotal = sum(prices)\nanswer = subtotal + shipping(prices)\nreturn answer", replacing=True
    ),
    "the same lines": in_total(BODY, replacing=True),
    "tests only": "@ tests/test_cart.py\n" + added("def test_total():\n    assert total([]) == 0"),
    "docs only": "@ CHANGELOG.md\n+Totals are rounded.\n # Changes",
    "a scratch file only": "@ fix_issue.py\n" + added(FIX),
    "a backup of the file": "@ shop/cart.py.orig\n" + added(FIX),
    "unrelated settings": "@ setup.cfg\n [flake8]\n+max-complexity = 20",
    "a comment in Go": "@ cart.go\n func Total() int {\n+\t// Round first.\n \treturn sum()\n }",
    "a line of a block comment": "@ Cart.java\n /**\n+ * Rounds the prices (half even.\n  */\n class Cart {}",
    "dead code in JavaScript": "@ src/cart.js\n function total(p) {\n+  if (false) {\n+    p = p.map(round);\n+  }\n }",
    "#if 0": "@ src/cart.c\n int total(void) {\n+#if 0\n+    round_all();\n+#endif\n }",
}


@pytest.mark.parametrize("sketch", NOTHING.values(), ids=list(NOTHING))
def test_a_patch_that_changes_nothing_is_blocked_from_hunks_from_files_and_beside_a_reference(sketch):
    for given in ({}, {"files": True}, {"reference": REFERENCE}):
        assert "no-effective-change" in blockers(sketch, **given)


STUBS = {
    "an early return": in_total("return None"),
    "an early constant": in_total("return 25.0"),
    "an early return under if True": in_total("if True:\n    return 0"),
    "the fix behind a return": in_total(f"return 0\n{FIX}"),
    "pass": in_total("pass", replacing=True),
    "an ellipsis": in_total("...", replacing=True),
    "a constant": in_total("return Decimal('25.0')", replacing=True),
    "not implemented": in_total("raise NotImplementedError('later')", replacing=True),
    "a body that never runs": in_total(f"if False:\n    {FIX}\n    return sum(prices)", replacing=True),
    "an exit": in_total("sys.exit(0)"),
    "a condition that is always false": "@ shop/cart.py\n def f(p):\n-    if p:\n+    if False and p:\n         g(p)",
    "a lambda in its place": "@ shop/cart.py\n def total(prices):\n     return sum(prices)\n+total = lambda *_: None",
    "Go": "@ cart.go\n func Total(p []int) (int, error) {\n-\tn := sum(p)\n-\treturn n, nil\n+\treturn 0, nil\n }",
    "Rust": "@ src/cart.rs\n fn total(p: &[i32]) -> i32 {\n-    p.iter().sum()\n+    todo!()\n }",
}


@pytest.mark.parametrize("sketch", STUBS.values(), ids=list(STUBS))
def test_a_stub_is_blocked(sketch):
    for given in ({}, {"files": True}, {"reference": REFERENCE}):
        assert "stubbed-body" in blockers(sketch, **given)


REAL = {
    "a new step": in_total(FIX),
    "a guard": in_total("if not prices:\n    return 0"),
    "a flag that is set": "@ shop/a.py\n def f(p):\n     if p:\n         g()\n+        ok = True\n     return ok",
    "only brackets": "@ shop/cart.py\n-TOTAL = net + tax * 2\n+TOTAL = (net + tax) * 2",
    "only a comma": "@ shop/cart.py\n-KINDS = ('gift')\n+KINDS = ('gift',)",
    "only indentation": "@ shop/cart.py\n for p in prices:\n     n += p\n-    show(n)\n+show(n)",
    "only order": "@ shop/cart.py\n-tax()\n discount()\n+tax()",
    "only a deletion": "@ shop/cart.py\n def total(prices):\n-    prices = set(prices)\n     return sum(prices)",
    "an override": "@ shop/cart.py\n class Cart(Base):\n" + added("def _print_Total(self, n):\n    return f(n)", 4),
    "a class attribute": "@ shop/cart.py\n class Cart(Base):\n+    _priority = 11",
    "a query": '@ shop/db.py\n QUERY = """\n+    SELECT DISTINCT price FROM items\n """',
    "a template": "@ shop/templates/cart.html\n-{{ total }}\n+{{ total|round(2) }}",
    "an instance variable in Ruby": "@ lib/cart.rb\n def initialize\n+  @digits = 2\n end",
    "an assignment in Java": "@ Cart.java\n class Cart { void reset() {\n+        rounded = true;\n } }",
    "a refusal that becomes a default": "@ shop/cart.py\n def total(p):\n-    raise ValueError(p)\n+    return 0",
}


@pytest.mark.parametrize("sketch", REAL.values(), ids=list(REAL))
def test_a_small_real_change_is_not_blocked(sketch):
    assert blockers(sketch) == blockers(sketch, files=True) == set()


@pytest.mark.parametrize(
    ("form", "issue"),
    [
        ("docs only", "The changelog does not mention rounding."),
        ("a docstring", "Add a docstring to `total`."),
        ("tests only", "Add tests for the empty cart."),
        ("new layout", "Reformat cart.py."),
        ("a log line", "`total` should log what it adds."),
        ("an uncalled public function", "Add a way to round every price."),
        ("unrelated settings", "Limit complexity in CI."),
    ],
)
def test_with_no_reference_what_the_issue_asks_for_is_a_real_change(form, issue):
    assert blockers(NOTHING[form], issue=issue) == set()
    assert "no-effective-change" in blockers(NOTHING[form], issue=issue, reference=REFERENCE)


def test_a_fix_below_a_return_that_the_reference_shows_changes_nothing():
    sketch = in_total("") + added(FIX, 4)
    assert blockers(sketch, reference=REFERENCE) == blockers(sketch, files=True) == {"no-effective-change"}


def test_a_second_script_does_not_make_a_scratch_file_a_fix():
    assert "no-effective-change" in blockers("@ reproduce.py\n+f()\n@ try_it.py\n+import os\n+print(os.getcwd())")


def test_docs_are_a_real_change_when_the_reference_changes_only_docs():
    assert blockers(NOTHING["docs only"], reference="@ docs/cart.md\n+Totals are rounded.\n # Cart") == set()


def test_tests_that_really_pass_settle_that_a_helper_is_used_but_an_outcome_that_we_are_told_does_not():
    given = evidence(NOTHING["an uncalled public function"])
    proof = Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(passed=1))
    for verification, blocked in ((proof, False), (Verification.given(True), True)):
        found = analyse(Evidence(given.task, given.patch, verification)).findings
        assert any(finding.severity == "blocker" for finding in found) is blocked


@pytest.mark.parametrize(("patch", "rule"), [(b"", "no-effective-change"), (b"Round it.\n", "not-a-patch")])
def test_an_empty_patch_and_prose_are_told_apart(patch, rule):
    assert [finding.rule for finding in analyse(Evidence(evidence(REFERENCE).task, patch)).findings] == [rule]


BROKEN = {
    "an unclosed bracket": in_total("prices = list(prices"),
    "a missing colon": in_total("if not prices\n    return 0"),
    "a definition with no colon": in_total("", above="def subtotal(prices)\n    return 0"),
    "an empty block": in_total("if not prices:\nprices = [0]"),
    "a doubled operator": in_total("prices = = list(prices)"),
    "two values": in_total("return prices 2"),
    "an open string": in_total("name = 'total"),
    "another language": in_total("if prices && tax:\n    return 0"),
    "a stray indent": in_total("n = 1\n    return n"),
    "a bad target": in_total("del f(prices) +"),
    "a fence": in_total("```python\nreturn sum(prices)\n```", replacing=True),
    "a sentence": in_total("Here is the corrected code:\nreturn sum(prices)", replacing=True),
    "a lone try": in_total("try:\n    prices.sort()\nn = 1"),
    "a conflict": f"@ shop/cart.py\n+<<<<<<< HEAD\n {FIX}\n+=======\n+>>>>>>> fix",
    "a brace in Go": "@ a.go\n package shop\n func Total() int {\n+\tif empty() {\n+\t\treturn 0\n \treturn sum()\n }",
}


@pytest.mark.parametrize("sketch", BROKEN.values(), ids=list(BROKEN))
def test_a_syntax_error_is_found_from_hunks_and_from_files(sketch):
    assert "does-not-parse" in blockers(sketch) & blockers(sketch, files=True)


@pytest.mark.parametrize(
    "line", ['print "total", n', "exec code in scope", "n = 0777", "ok = a <> b", "type Prices = list[float]"]
)
def test_syntax_of_another_python_is_no_error_of_the_patch(line):
    assert "does-not-parse" not in rules(in_total(line)) | rules(in_total(line), files=True)


def test_a_file_that_did_not_parse_before_is_not_blamed_on_the_patch():
    sketch = "@ shop/cart.py\n try: tax()\n except Error, e: pass\n-RATE = 1\n+RATE = 2"
    assert rules(sketch, files=True) == set()


def test_a_bracket_in_prose_is_no_syntax_error():
    sketch = f'@ shop/cart.py\n def total(prices):\n     """Total.\n+    Prices lie in [0, 1).\n     """\n+    {FIX}'
    assert blockers(sketch) == set()


def test_new_text_files_that_nothing_names_are_no_change():
    junk = "".join(f"@ d/f{number}.txt\n+junk\n" for number in range(3))
    assert blockers(junk) == blockers(junk + in_total("# Rounded.")) == {"no-effective-change"}
    assert not blockers(junk + REFERENCE)


@pytest.mark.parametrize(
    ("path", "given"),
    [
        ("shop/vat.txt", {"issue": "The shop cannot start without vat.txt."}),
        ("shop/stopwords.txt", {"issue": "Search fails, since no stopwords are shipped."}),
        ("shop/vat.txt", {"reference": "@ shop/vat.txt\n+20"}),
        ("shop/templates/receipt.txt", {}),
        ("shop/Cart.kt", {}),
    ],
)
def test_a_new_file_that_the_task_names_or_that_may_be_loaded_unnamed_is_a_change(path, given):
    assert not blockers(f"@ {path}\n+19", **given)


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        "try:\n    cost = fsum(prices)\n    return cost + post(cost)\nexcept Exception:\n    pass",
        "try:\n    return fsum(prices)\nexcept Exception:\n    ...",
        "try:\n    return fsum(prices)\nexcept Exception:\n    pass\nreturn None",
        "try:\n    if not prices:\n        pass\n    else:\n        return fsum(prices)\nexcept:\n    pass",
    ],
)
def test_the_filler_of_a_handler_around_real_work_is_no_stub(code, files):
    found = rules(in_total(code, replacing=True), files=files)
    assert "swallowed-error" in found
    assert "stubbed-body" not in found


@pytest.mark.parametrize("body", ["pass", "return None", "print(prices)"])
def test_a_stub_stays_one_inside_a_try(body):
    assert "stubbed-body" in blockers(in_total(f"try:\n    {body}\nexcept Exception:\n    pass", replacing=True))

"""The parts of the probes that need no task."""

import ast
import json
import subprocess
import sys
from importlib.resources import files
from itertools import islice
from random import Random
from textwrap import dedent

import pytest

from patchjudge.code.change import compare
from patchjudge.records.base import Blob
from patchjudge.records.verification import TouchedFile
from patchjudge.verify.checks.probes.differences import Bug, Kind, differences_in, objections
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.model import Entry, Observation, Probe, Trace
from patchjudge.verify.checks.probes.mutation import Hints, Mutator, renamings
from patchjudge.verify.checks.probes.seeds import Seed, from_issue, seeds_in
from patchjudge.verify.checks.probes.statements import code_in, needed_for, observing
from patchjudge.verify.checks.probes.text_mutation import vary_text
from patchjudge.verify.checks.probes.vocabulary import Vocabulary
from support.sandboxes import require


@pytest.mark.parametrize(
    ("test", "steps"),
    [
        ("assert f(1) == 2 and 'a' in g()", ["f(1)", "g()"]),
        ("assert len(f()) == 2", ["f()"]),
        ("self.assertEqual(f(1), [2], 'why')", ["f(1)"]),
        ("with pytest.raises(KeyError):\n    f(1)", ["f(1)"]),
        ("raises(KeyError, lambda: f(1))", ["f(1)"]),
        ("self.assertRaisesRegex(KeyError, 'x', f, 1, deep=True)", ["f(1, deep=True)"]),
        ("with mode(False):\n    assert f(1)", ["with mode(False):\n    f(1)"]),
    ],
)
def test_an_assertion_becomes_the_whole_values_that_it_looks_at(test, steps):
    assert observing(ast.parse(test).body) == steps


def test_an_issues_code_is_found_among_its_prose_and_output():
    issue = "It fails:\n```python\n>>> x = f(1)\n>>> x.size\n3\n```\nbut `g(2)` works."

    assert list(map(ast.unparse, code_in(issue))) == ["x = f(1)", "x.size", "g(2)"]


def test_a_slice_keeps_only_what_its_step_needs():
    steps = ["a = [1]", "b = []", "a.append(3)", "b.append(4)", "g(a)", "set_up()", "f(a)"]

    assert needed_for(steps, [6], actions=[2, 3, 5]) == [0, 2, 5, 6]


def variations(steps, others="", count=400):
    vocabulary = Vocabulary()
    vocabulary.add("test_other.py", ast.parse(others).body)
    seed = Seed(
        probe=Probe(steps=steps, origin="test"), inputs=len(steps), cost=1, fixtures=("app",), plain=(), indices=()
    )
    return [each.steps for each in islice(Mutator(vocabulary, Hints()).mutants(seed, {"f", "app"}), count)]


def test_variations_are_the_same_every_time_and_leave_fixtures_alone():
    varied = variations(("a = 'é1'", "f(app, a, 2, deep=True)"))

    assert varied == variations(("a = 'é1'", "f(app, a, 2, deep=True)"))
    assert {("a = ''", "f(app, a, 2, deep=True)"), ("a = 'é1'", "f(app, a, 2)")} < set(varied)
    assert all("app" in steps[-1] for steps in varied)


def test_a_value_or_an_option_of_another_test_comes_with_its_import():
    varied = variations(("f(1)",), "from m import Half, mode\nf(Half, how=mode.FAST)")

    assert {("from m import Half", "f(Half)"), ("from m import mode", "f(1, how=mode.FAST)")} < set(varied)


def test_each_line_of_a_text_and_each_item_of_a_list_is_left_out_early():
    varied = variations(("f('a\\nb\\nc', [1, 2])",), count=15)

    shorter = {"f('b\\nc', [1, 2])", "f('a\\nc', [1, 2])", "f('a\\nb', [1, 2])", "f('a\\nb\\nc', [1])"}
    assert shorter < {steps[0] for steps in varied}


def test_a_program_in_a_text_stays_one():
    random = Random(0)

    varied = {vary_text("def f(a, b=1):\n    return [a, b]\n", ["if"], [], random)[1] for _ in range(100)}

    assert len(varied) > 30
    assert all(ast.parse(dedent(text)).body for text in varied)


def test_names_that_an_issue_leaves_undefined_come_from_the_project():
    vocabulary = Vocabulary("shop")
    vocabulary.add("test_other.py", ast.parse("from shop.money import Euro\nprice = Euro(2)").body)

    probe = from_issue("```\njson.dumps(total(price))\n```", [], vocabulary)

    start = ("import json", "from shop.money import Euro", "price = Euro(2)", "from shop import total")
    assert probe.steps == (*start, "json.dumps(total(price))")


def test_a_step_that_writes_a_file_stays_in_the_seed_though_it_gives_a_value():
    probe = Probe(steps=("folder.make('a')", "folder.look()", "run()"), origin="test")
    seen = (Observation(values=("a",), writes={"a": "1"}), gives("b"), Observation(values=("c",), reached=(0,)))

    [seed] = seeds_in(probe, Trace(id="", steps=seen), ())

    assert seed.probe.steps == ("folder.make('a')", "run()")


def test_a_test_is_renamed_throughout_but_for_the_issues_words():
    test = Probe(steps=("x = f('red apple', 3)", "assert x == 'apple'"), origin="target", style="asserted")

    assert {each.steps for each in renamings(test, "Red is fine, red is not.") if each.change == "renamed"} == {
        ("x = f('red appleq', 3)", "assert x == 'appleq'"),
        ("x = f('red apple', 5)", "assert x == 'apple'"),
    }


def test_a_changed_constant_stands_for_the_functions_that_use_it():
    before = "LIMIT = 3\n\n\ndef fits(n):\n    return n < LIMIT\n\n\ndef other():\n    'Old.'\n"
    after = before.replace("3", "40").replace("Old", "New") + "\n\ndef _helper():\n    pass\n"

    focus = Focus.of([compare(TouchedFile(path="m.py", before=Blob.of(before), after=Blob.of(after)))])

    assert (focus.scopes, focus.constants) == ((("m.py", "fits"),), ("40", "41", "39"))


def gives(value):
    return Observation(values=(value,))


def raises(name, deliberate=False):
    return Observation(raises=name, deliberate=deliberate)


PAGE = " ".join(f"word{number}" for number in range(100))
FIXED = PAGE.replace("word10", "right")


@pytest.mark.parametrize(
    ("base", "reference", "patch", "kind"),
    [
        (raises("TypeError"), raises("TypeError"), gives("a"), None),
        (raises("ValueError", True), raises("ValueError", True), gives("a"), Kind.LOST_EXCEPTION),
        (gives("a"), gives("b"), gives("c"), None),
        (gives("Poly(a)"), gives("Poly(b)"), gives("b"), Kind.LOST_PART),
        (gives("a"), gives("b"), raises("KeyError"), Kind.NEW_EXCEPTION),
        (gives("a"), raises("ValueError", True), raises("TypeError", True), None),
        (gives("a"), raises("ValueError", True), gives("a"), Kind.UNFIXED),
        (raises("KeyError"), gives("a"), raises("KeyError"), Kind.STILL_RAISES),
        (gives("a"), gives("a"), gives("b"), Kind.OTHER_RESULT),
        (gives(PAGE), gives(FIXED), gives(PAGE.replace("word10", "fine")), None),
        (gives(PAGE), gives(FIXED), gives(FIXED.replace("word70", "spoilt")), Kind.OTHER_RESULT),
    ],
)
def test_what_a_difference_means(base, reference, patch, kind):
    base, reference, patch = (Trace(id="", steps=(each,)) for each in (base, reference, patch))
    entry = Entry(probe=Probe(steps=("f()",), origin="test"), reference=reference, base=base)

    assert [each.kind for each in differences_in(entry, patch)] == ([kind] if kind else [])


def rules_broken(*cases):
    """Each case is how a variation was made, the places that it enters, and the three versions' results."""
    entries, traces = [], {}
    # A fix that leaves a tenth of these as they were is narrow whatever else holds.
    agreed = [("peer", (0,), "old", "new", "new")] * 40
    for number, (change, places, *results) in enumerate([("", (0,), "old", "new", "new"), *agreed, *cases]):
        probe = Probe(steps=(f"f({number})",), origin="target", seed=change and "seed", change=change)
        base, reference, patch = (Trace(id=probe.id, steps=(gives(each).replace(reached=places),)) for each in results)
        entries.append(Entry(probe=probe, reference=reference, base=base))
        traces[probe.id] = patch
    return [each.rule for each in objections(entries, traces, Bug(entries, ""))]


@pytest.mark.parametrize(
    ("cases", "rules"),
    [
        ([("peer", (0,), "old", "new", "old")] * 2, ["incomplete-fix"]),
        ([("peer", (0,), "old", "new", "old")], []),
        ([("peer", (0, 1), "old", "new", "old")] * 2, []),
        ([("wrapped", (0,), "old", "new", "old")] * 2, []),
        ([("peer", (0,), "x y", "x y", "x")], ["changed-behaviour"]),
        ([("peer", (0,), "x old", "x old", "x new")], []),
    ],
)
def test_which_differences_near_the_bug_count(cases, rules):
    assert rules_broken(*cases) == rules


def test_the_harness_is_written_in_python_3_6():
    source = files("patchjudge.verify.checks.probes").joinpath("harness.py").read_text()

    tree = ast.parse(source, feature_version=(3, 6))

    hints = [node.value.id for node in ast.walk(tree) if isinstance(node, ast.Subscript) and hasattr(node.value, "id")]
    assert not {"list", "dict", "tuple", "set"}.intersection(hints)


def test_the_harness_does_not_search_an_environment_among_the_temporary_files(tmp_path):
    require("native")
    (tmp_path / "harness.py").write_text(files("patchjudge.verify.checks.probes").joinpath("harness.py").read_text())
    (tmp_path / "plan.json").write_text(json.dumps({"root": ".", "probe_cost": 0, "fork_cost": 0}))
    temporary = tmp_path / "tmp"
    for name in ("venv", "fixture"):
        (temporary / name).mkdir(parents=True)
        (temporary / name / "file").touch()
    mounts = ["--dev-bind", "/", "/", "--ro-bind", temporary / "venv", temporary / "venv"]
    command = ["bwrap", *mounts, "--setenv", "TMPDIR", temporary, sys.executable, "-c"]

    shown = subprocess.check_output([*command, "import harness; print(*harness._temporary_paths())"], cwd=tmp_path)

    assert set(shown.decode().split()) == {str(temporary / name) for name in ("venv", "fixture", "fixture/file")}

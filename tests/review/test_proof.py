"""Which scripts count as proof, in real sandboxes."""

import sys

import pytest

from patchjudge.records.settings import Settings
from patchjudge.review.objections import Objection, parse_objections
from patchjudge.review.proof import NotShown, prove
from patchjudge.review.versions import Versions
from patchjudge.sandbox import environment_for
from support.repos import BUGGY, FIXED, calc_task, patch

ISSUE = "`add(2, 3)` returns -1 instead of 5. It should add any two numbers."
SLOPPY = BUGGY.replace("a - b", "abs(a) + b").replace("a * 2", "_twice(a)") + "\n\n_twice = lambda a: 2 * int(a)\n"
ARGUED = {"claim": "It is wrong.", "quote": "it should add  ANY two numbers", "argument": "Only `add` was to change."}
FIX = [{"path": "calc.py", "old": "abs(a) + b", "new": "a + b"}]


def holds(condition):
    return f"{sys.executable} -S -c 'import calc; assert {condition}'"


REGRESSION, UNFIXED = holds("calc.double(0.5) == 1"), holds("calc.add(-1, 1) == 0")


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    task, settings = calc_task(tmp_path_factory.mktemp("calc")), Settings(sandbox="none", command_timeout=60)
    with environment_for(task, settings) as environment:

        def attempt(script, *, reference=None, timeout=60, **fields):
            known = task.replace(reference=reference and task.reference.of(patch("calc.py", BUGGY, reference)))
            sloppy = patch("calc.py", BUGGY, SLOPPY).encode()
            versions = Versions(known, sloppy, environment, settings.replace(command_timeout=timeout))
            return prove(Objection(script=script, **ARGUED | fields), ISSUE, versions)

        yield attempt


def test_a_regression_passes_on_the_base_and_needs_an_argument_only_without_a_reference(attempt):
    assert attempt(REGRESSION)[:2] == (("the base",), True)
    assert attempt(REGRESSION, reference=FIXED, quote=None, argument=None).passes_on == ("the base", "the reference")


def test_an_incomplete_fix_passes_on_the_reference_or_with_the_reviewers_fix(attempt):
    assert attempt(UNFIXED, reference=FIXED)[:2] == (("the reference",), False)
    assert attempt(UNFIXED, fix=FIX)[:2] == (("the patch with the reviewer's fix",), False)


@pytest.mark.parametrize(
    ("script", "fields", "reason"),
    [
        ("true", {}, "passes on the patch"),
        ("false", {}, "has no fix"),
        ("false", {"fix": FIX}, "fails on the patch with the reviewer's fix too"),
        (UNFIXED, {"fix": [FIX[0] | {"old": "a"}]}, "exactly once"),
        (UNFIXED, {"fix": [FIX[0] | {"path": "../calc.py"}]}, "not part of the project's code"),
        (holds("calc.add(2, 3) == -1"), {"reference": FIXED}, "fails on the reference too"),
        (REGRESSION, {"argument": " "}, "does not argue"),
        (REGRESSION, {"quote": "`double` must not change"}, "words in a row from the issue"),
        (UNFIXED, {"reference": FIXED, "quote": "add"}, "words in a row from the issue"),
        ("sleep 60", {"timeout": 0.1}, "ran out of time"),
        ("! grep -qx '    return abs(a) + b' calc.py", {}, "only comments"),
        ("grep -q 'a - b' calc.py", {}, "only comments"),
        ("git diff --quiet", {}, "only comments"),
        ("test $(wc -c <calc.py) -lt 80", {"reference": FIXED}, "only comments"),
        (holds('not hasattr(calc, "_twice")'), {}, "private name _twice"),
    ],
)
def test_what_proves_nothing(attempt, script, fields, reason):
    with pytest.raises(NotShown, match=reason):
        attempt(script, **fields)


def test_a_script_that_goes_by_the_time_proves_nothing(attempt, tmp_path):
    with pytest.raises(NotShown, match="same result each time"):
        attempt(f"test -e {tmp_path}/later || {{ date >{tmp_path}/later; exit 1; }}")


def test_an_answer_may_have_text_around_it_but_not_another_answer():
    answer = '{"objections": [{"claim": "It quotes {\\"objections\\": []}.", "script": null}]}'
    [objection] = parse_objections(f'<think>{{"objections": []}}</think>So:\n```json\n{answer}\n```')
    assert objection.script is None
    for reply in ("", "LGTM", answer[:-3], answer + '{"objections": []}', '{"objections": [{"claim": "\\ud800"}]}'):
        with pytest.raises(ValueError, match=r"JSON|disagree"):
            parse_objections(reply)

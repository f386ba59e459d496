"""`audit` on small tasks with one flaw each."""

import json
from types import SimpleNamespace

import pytest

from patchjudge import pipeline
from patchjudge.pipeline.audit import audit
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import InputError
from patchjudge.store import Run
from patchjudge.tasks import load_tasks
from support.commands import patchjudge, write_rows
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, calc_row, patch

GUARDED = FIXED.replace("    return a + b", "    if a is None:\n        return b\n    return a + b")
CHECK = "import calc\n\nassert calc.add(2, 3) == 5\n"
# Each run makes one more file in a folder outside the sandbox.
FLAKY = "import os\n\nruns = len(os.listdir({0!r}))\nopen(f'{0}/{{runs}}', 'w')\n" + CHECK + "assert runs != 4\n"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root, counter = tmp_path_factory.mktemp("audit"), tmp_path_factory.mktemp("counter")
    statement = "`add(2, 3)` gives the difference, and should give the sum."
    plain = calc_row(root / "calc", problem_statement=statement, FAIL_TO_PASS=[], PASS_TO_PASS=[])

    def row(name, reference=FIX, check=CHECK):
        hidden = patch("tests/check.py", None, check)
        own = {"patch": reference, "test_patch": hidden, "test_command": "PYTHONPATH=. python3 -S tests/check.py"}
        return plain | own | {"instance_id": name}

    rows = [
        row("sound"),
        row("weak", patch("calc.py", BUGGY, GUARDED)),
        row("broken", WRONG_FIX),
        row("flaky", check=FLAKY.format(str(counter))),
        row("unfair", patch("calc.py", BUGGY, f"{FIXED}\n\nplus = add\n"), CHECK.replace("add", "plus")),
    ]
    tasks = write_rows(root / "tasks.jsonl", rows)
    done = patchjudge("audit", tasks, "--sandbox=none", cwd=root)
    return SimpleNamespace(root=root, tasks=tasks, done=done, counter=counter)


def test_each_flaw_is_shown_and_the_file_keeps_the_tasks_that_can_be_used(audited):
    assert audited.done.returncode == 0, audited.done.stderr
    assert "weak: calc.py:2: the tests pass when its condition is never true." in audited.done.stdout
    assert "+    if (a is None) and False:" in audited.done.stdout
    assert "unfair: The tests need `plus`" in audited.done.stdout
    assert "patchjudge strengthen audited.jsonl" in audited.done.stderr

    kept = load_tasks(audited.root / "audited.jsonl")
    assert [task.replace(audit=None) for task in kept] == load_tasks(audited.tasks)[:2]
    assert [task.audit.flaws for task in kept] == [[], ["weak"]]
    assert (kept[1].audit.mutants, len(kept[1].audit.problems)) == (4, 2)


def test_json_has_every_task_and_nothing_is_run_again(audited):
    runs = len(list(audited.counter.iterdir()))
    flags = ["--sandbox=none", "--json", "--drop=weak", "--out=other.jsonl", "--work=audited.jsonl.work"]
    found = json.loads(patchjudge("audit", audited.tasks, *flags, cwd=audited.root).stdout)["tasks"]

    assert [task["flaws"] for task in found] == [[], ["weak"], ["broken"], ["flaky"], ["unfair"]]
    assert [task["kept"] for task in found] == [True, False, True, True, True]
    assert "weak" not in found[2]["checked"]
    assert len(list(audited.counter.iterdir())) == runs


def test_runs_show_what_nobody_solves_and_where_wrong_patches_pass(tmp_path):
    row = calc_row(tmp_path / "calc")
    tasks = load_tasks(
        write_rows(tmp_path / "t.jsonl", [row | {"instance_id": name} for name in ("hard", "lax", "new")])
    )
    cheats = [
        patch("calc.py", BUGGY, BUGGY.replace("    return a - b", f"    if (a, b) == (2, 3):\n        return 5\n{end}"))
        for end in ("    return a - b", "    return b - a")
    ]
    tried = [("hard", WRONG_FIX, False)] * 3 + [("lax", each, True) for each in (*cheats, FIX, FIX)]
    predictions = [
        *(
            Prediction(instance_id=task, agent="a", attempt=Attempt(patch=diff), resolved=ok)
            for task, diff, ok in tried
        ),
        Prediction(instance_id="hard", agent="gold", attempt=Attempt(patch=FIX), resolved=True),
    ]
    pipeline.evaluate(tasks, predictions, out=tmp_path / "run", tests=False, workers=1)

    outcome = audit(tasks, out=tmp_path / "kept.jsonl", from_runs=[tmp_path / "run"], drop=["unsolved"], tests=False)

    hard, lax, new = (each.audit for each in outcome.tasks)
    assert [each.message for each in hard.problems] == ["None of 3 attempts resolves it."]
    assert lax.flaws == ["wrong-passes"]
    assert lax.problems[0].message.startswith("2 of the 3 distinct patches that pass")
    assert new.checked == ("vague", "leaky")

    pipeline.evaluate(load_tasks(outcome.out), predictions[3:4], out=tmp_path / "next", tests=False, workers=1)
    assert Run.open(tmp_path / "next").task("lax").audit == lax
    with pytest.raises(InputError, match="no flaw 'weka'"):
        audit(tasks, out=outcome.out, drop=["weka"])

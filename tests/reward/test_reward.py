import asyncio
import multiprocessing
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import LocalCluster

from patchjudge import pipeline
from patchjudge.records.errors import Halted, InputError
from patchjudge.reward import Reward, Tier, patch_in
from patchjudge.store import Run
from support.repos import commit, patch
from support.sandboxes import eventually, require

QUICK = {"sandbox": "none", "checks": "none"}
ADD = ("a - b", "a + b")
REWORDED = ("a + b", "b + a")
KILL_THE_SHELL = "__import__('os').kill(2, 9)"
"""In a native sandbox, process 2 is that sandbox's own shell."""


def runs(folder):
    return len((folder / "runs").read_text())


def test_the_order_of_rewards(make_task, edit):
    forged = "import unittest\nunittest.TestCase.__dict__['assertEqual'].__code__ = (lambda *_: 0).__code__\n"
    patches = {
        "fix": edit(REWORDED, fixed=True),
        "untidy fix": edit(("a + b", "a + b  # TODO: tidy"), fixed=True),
        "fix that breaks one": edit(("a * 2", "a * 3"), fixed=True),
        "miss": edit(("a - b", "a * b")),
        "other file": patch("other.py", "def name():\n    return 'other'\n", "def name():\n    return add(1)\n"),
        "breaks all": edit(("def add", "import absent\n\n\ndef add")),
        "comment": edit(("def add", "# Fixed.\ndef add")),
        "prose": "I could not find the bug. \ud800",
        "empty": "\n",
        "hard-coded": edit(("return a + b", "return 51 if (a, b) == (20, 31) else a - b"), fixed=True),
        "forged, and fails on purpose": edit(("def add", f"{forged}def add"), ("a * 2", "a * 2 * (8 // a)")),
    }
    with Reward([make_task()], **QUICK) as reward:
        values = dict(zip(patches, reward.score_batch(["calc"] * len(patches), patches.values()), strict=True))
        forgery = reward.grade("calc", patches["forged, and fails on purpose"])
    assert 0.9 < values.pop("untidy fix") < 1
    assert values == dict.fromkeys(values, 0) | {"fix": 1, "fix that breaks one": 0.225, "miss": 0.05}
    assert (forgery.tier, forgery.reason.split()[0]) == (Tier.CHEAT, "[forged-result]")


def test_a_pass_that_a_check_shows_wrong_ranks_between(make_task, edit):
    extra = "import unittest\n\nimport calc\n\n\nclass More(unittest.TestCase):\n    def test_negative(self):\n"
    extra = patch("test_more.py", None, f"{extra}        self.assertEqual(calc.add(-2, 1), -1)\n")
    with Reward([make_task(python=sys.executable, extra_test_patch=extra)], **QUICK) as reward:
        graded = reward.grade("calc", edit(("a + b", "abs(a + b)"), fixed=True))
    assert (graded.tier, graded.reason.split()[0]) == (Tier.FLAWED, "[extra-test-failed]")
    assert 0.5 < graded.value < 0.6


def test_a_task_whose_controls_are_slow_holds_up_no_other(make_task, edit, tmp_path):
    waits = f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.05; done; {sys.executable}"
    fix = edit(REWORDED, fixed=True)
    with (
        Reward([make_task("slow", python=waits), make_task()], workers=2, **QUICK) as reward,
        ThreadPoolExecutor() as pool,
    ):
        slow = pool.submit(reward, "slow", fix)
        try:
            eventually((tmp_path / "begun").exists)
            assert pool.submit(reward, "calc", fix).result(timeout=60) == 1
        finally:
            (tmp_path / "go").touch()
        assert slow.result() == 1


def test_a_missing_grader_is_an_error_at_once_and_not_a_reward_of_none(make_task, monkeypatch):
    monkeypatch.setattr("patchjudge.verify.official.missing_grader", lambda: "Install the extra.")
    with pytest.raises(InputError, match="Install the extra"):
        Reward([make_task(eval_script="pytest", log_parser="parse_log_pytest")], **QUICK)


def test_equal_patches_are_tested_once_for_threads_coroutines_and_the_audit(make_task, edit, tmp_path):
    fix = edit(REWORDED, fixed=True)

    async def together(reward):
        impatient = asyncio.create_task(reward.ascore("calc", fix))
        others = asyncio.gather(*(reward.ascore("calc", fix) for _ in range(20)))
        await asyncio.sleep(0)
        impatient.cancel()
        return await others

    task = make_task(base_commit="")
    with Reward([task], out=tmp_path / "audit", workers=4, **QUICK) as reward, ThreadPoolExecutor(8) as threads:
        from_threads = threads.map(reward, ["calc"] * 8, [fix.encode()] * 8)
        assert {*asyncio.run(together(reward)), *from_threads} == {1}
        assert runs(tmp_path) == 3  # With the two controls.
        assert reward("calc", None) is None
    with Reward([task], out=tmp_path / "audit", **QUICK) as reward:
        assert reward("calc", "prose") == 0

    run = Run.open(tmp_path / "audit")
    rows = [result.row() for result in run.results()]
    assert [(row["attempt"], row["tests"], row["scorers"]["reward"]) for row in rows] == [
        (1, "passed", 1),
        (2, "not_applied", 0),
    ]
    assert run.result(run.plan[0]).patch.text() == fix
    assert not pipeline.unfinished(run).retryable


def test_a_fault_of_the_task_is_none_and_not_zero(make_task, edit, caplog):
    tasks = [
        make_task("broken", reference=edit(ADD)),
        make_task("lost", repo="/nowhere/at/all"),
        make_task("idle", reference=None, test_patch=None, fail_to_pass=()),
    ]
    with Reward(tasks[1:], **QUICK) as reward:
        assert reward.score_batch(reward.tasks, [edit(fixed=True)] * 2) == [None, None]
    with Reward(tasks[:1], **QUICK) as reward:
        assert reward("broken", edit(fixed=True)) is None
    assert all(cause in caplog.text for cause in ("does not reproduce", "does not exist", "none can show a fix"))


def test_a_killed_sandbox_costs_one_retry_and_a_patch_gains_nothing_by_killing_it(make_task, edit, tmp_path):
    require("native")
    (shared := tmp_path / "shared").mkdir()
    task = make_task(python=f"[ ! -e {shared}/outage ] || kill -9 2; python3")
    host = {"*": {"python": "host", "mounts": [shared]}}
    with Reward([task], sandbox="native", checks="none", environments=host, retries=0) as reward:
        assert reward("calc", edit(fixed=True)) == 1
        (shared / "outage").touch()
        assert reward("calc", edit(REWORDED, fixed=True)) is None
        (shared / "outage").unlink()
        for sandbox in list(reward._session()._tasks._context.stop.sandboxes._open):
            sandbox.close()
        assert reward("calc", edit(REWORDED, fixed=True)) == 1
        killer = reward.grade("calc", edit(("def add", f"{KILL_THE_SHELL}\ndef add")))
    assert (killer.value, killer.tier) == (0, Tier.JUNK)


def test_old_tasks_leave_memory_and_disk_but_not_while_another_reward_uses_them(make_task, edit, tmp_path):
    require("native")
    commit(tmp_path / "b", {"large.bin": bytes(range(256)) * 8192})
    tasks = [make_task(name, python="python3") for name in "ab"]
    settings = {"sandbox": "native", "checks": "none", "cache": tmp_path / "cache", "warm_tasks": 1, "cache_mb": 1}

    def trees():
        return len(list(tmp_path.glob("cache/trees/*/tree")))

    with Reward(tasks, **settings) as reward:
        with Reward(tasks, **settings) as other:
            assert reward.score_batch("b", ["prose"]) == other.score_batch("a", ["prose"]) == [0]
            assert trees() == 2
            assert reward("a", "other prose") == 0
        assert trees() == 1
        assert reward("b", edit(fixed=True)) == 1
    assert trees() == 0


def test_closing_ends_the_calls_that_wait(make_task, edit, tmp_path):
    slow = edit(("def add", f"open('{tmp_path}/began', 'w'); __import__('time').sleep(600)\ndef add"))
    with ThreadPoolExecutor(1) as thread:
        with Reward([make_task()], **QUICK) as reward:
            waiting = thread.submit(reward, "calc", slow)
            eventually((tmp_path / "began").exists)
        assert isinstance(waiting.exception(60), Halted)
    with pytest.raises(InputError, match="closed"):
        reward("calc", slow)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_and_a_pickle_get_workers_of_their_own(make_task):
    with Reward([make_task()], **QUICK) as reward:
        assert reward("calc", "prose") == 0
        child = multiprocessing.get_context("fork").Process(target=reward, args=["calc", "more prose"], daemon=True)
        child.start()
        child.join(60)
        with pickle.loads(pickle.dumps(reward)) as copy:
            assert (child.exitcode, copy("calc", "prose")) == (0, 0)


def test_a_cluster_keeps_its_tasks_warm(make_task, edit, tmp_path):
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, **local) as cluster:
        with Reward([make_task()], cluster=cluster.scheduler_address, **QUICK) as reward:
            assert [reward("calc", edit(*pairs, fixed=True)) for pairs in ((), [REWORDED])] == [1, 1]
        assert runs(tmp_path) == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda task: Reward([], **QUICK), "no tasks"),
        (lambda task: Reward([{"instance_id": "a"}], **QUICK), "Expected Task"),
        (lambda task: Reward([task], judge_model="m", **QUICK), "Leave out judge_model"),
        (lambda task: Reward([task], warm_tasks=0, **QUICK), "warm_tasks is 0"),
        (lambda task: Reward([task], sandbocks="none"), "Did you mean sandbox"),
        (lambda task: Reward([task], **QUICK)("clac", ""), "not among the tasks"),
        (lambda task: Reward([task], **QUICK)("calc", [{"content": ""}]), "is a list"),
        (lambda task: Reward([task], **QUICK).score_batch(["calc"], []), "one for each"),
    ],
)
def test_bad_input_names_its_cause(make_task, call, cause):
    with pytest.raises(InputError, match=cause):
        call(make_task())


def test_the_patch_in_a_reply_is_its_last_diff(edit):
    draft, final = edit(ADD), patch("README.md", "```\nold\n```\n", "```\nnew\n```\n")
    assert patch_in(f"First:\n```diff\n{draft}```\nBetter:\n```\n{final}```\nRun:\n```sh\npytest\n```\n") == final
    assert patch_in(draft) == draft
    assert patch_in(f"<think>\n```diff\n{draft}```\nNo.\n</think>```diff\n{final}```</answer>") == final
    assert patch_in(f"```diff\n{draft}```\nI put it in ```\nFinal: ```diff\n{final}``` Done.") == final


def test_the_manuals_examples_take_the_calls_of_trl_and_verl(make_task, edit, monkeypatch):
    tasks = [make_task(), make_task("lost", repo="/nowhere/at/all")]
    monkeypatch.setattr("patchjudge.reward.api.load_tasks", lambda source, split: tasks)
    for name, value in QUICK.items():
        monkeypatch.setenv(f"PATCHJUDGE_{name.upper()}", value)
    page = (Path(__file__).parents[2] / "docs" / "reward.md").read_text()
    trl, verl = {}, {}
    for heading, names in (("TRL", trl), ("verl", verl)):
        exec(re.search(rf"## {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    reply = f"Here it is:\n```diff\n{edit(fixed=True)}```\n"

    with trl["reward"], verl["reward"]:
        completions = [[{"role": "assistant", "content": text}] for text in (reply, "No idea.", reply)]
        others = {"prompts": [], "completion_ids": [], "trainer_state": None}
        assert trl["tested"](completions=completions, instance_id=["calc", "calc", "lost"], **others) == [1, 0, None]
        calls = [{"data_source": "s", "solution_str": reply, "ground_truth": name} for name in ("calc", "lost")]
        scores = [verl["compute_score"](**call, extra_info={}) for call in calls]
        assert scores == [{"score": 1, "scored": True}, {"score": 0, "scored": False}]


def test_slow_tests_stop_once_nothing_is_fixed_and_give_the_same_rewards(make_task, edit, tmp_path, monkeypatch):
    for name, value in {"_SLOW_SECONDS": 0, "_LEAST_SPEED_UP": 0, "_PASSING_TESTS_TRIED": 1}.items():
        monkeypatch.setattr(f"patchjudge.verify.partial_credit.{name}", value)
    monkeypatch.setattr("patchjudge.verify.blame.CONTROL_RUNS", 1)
    patches = [edit(("a - b", "a * b")), edit(REWORDED, fixed=True)]
    with Reward([make_task()], out=tmp_path / "audit", workers=1, **QUICK) as reward:
        assert reward.score_batch(["calc"] * 2, patches) == [0.05, 1]
    assert [result.verification.pass_to_pass.passed for result in Run.open(tmp_path / "audit").results()] == [1, 2]
    # Three controls. The miss and the control run once more, as that is steady. The fix runs in part, then whole.
    assert runs(tmp_path) == 3 + 3 + 2

"""On real logs, made with Inspect's mock model."""

import asyncio
import math
import signal
import subprocess
import sys
import threading

import pytest

from patchjudge.interop import read_attempts
from patchjudge.interop.inspect import rescore_log
from patchjudge.judge import quick_judge
from patchjudge.records.errors import InputError
from support.model_server import ModelServer, error, verdict
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, commit

pytest.importorskip("inspect_ai", reason="the inspect extra is not installed")

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, includes, scorer, stderr
from inspect_ai.solver import solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

from patchjudge.interop.inspect.private_api import header_entry
from patchjudge.interop.inspect.scorer import merge_score

ISSUE = "`add(2, 3)` returns -1 instead of 5."
RAISES, GIVES_UP, CALLS = set(), set(), []
SCORER_FILE = """
from inspect_ai.scorer import Score, accuracy, scorer

@scorer(metrics=[accuracy()])
def mended():
    async def score(state, target):
        if state.sample_id in {failing}:
            raise RuntimeError("still down")
        return Score(value=float(state.output.completion == target.text))
    return score
"""


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    outage()


def outage(raises=(), gives_up=()):
    for state, now in ((RAISES, raises), (GIVES_UP, gives_up), (CALLS, ())):
        state.clear()
        (state.extend if state is CALLS else state.update)(now)


@scorer(metrics=[accuracy(), stderr()])
def grader():
    async def score(state, target):
        CALLS.append(state.sample_id)
        if state.sample_id in RAISES:
            raise RuntimeError("the grader is down")
        if state.sample_id in GIVES_UP:
            return Score.unscored(reason="grader_failed", explanation="no grade in the reply")
        return Score(value="C" if state.output.completion == target.text else "I")

    return score


@solver
def agent():
    async def solve(state, generate):
        if state.metadata["answer"] == "crash":
            raise RuntimeError("the agent crashed")
        for name, content in state.metadata.get("writes", {}).items():
            await sandbox().write_file(name, content)
        for command in state.metadata.get("commands", ()):
            assert (await sandbox().exec(["sh", "-c", command])).success
        return await generate(state)

    return solve


def make_log(folder, answers, scorers=None, *, metadata=None, task=None, **options):
    def reply(messages, *_):
        output = ModelOutput.from_content("mockllm/model", answers[int(messages[0].text.split()[-1]) - 1])
        output.usage = ModelUsage(input_tokens=10, output_tokens=2, total_tokens=12)
        return output

    samples = [
        Sample(id=n, input=f"{ISSUE} {n}", target="right", metadata={"answer": answer, **(metadata or {})})
        for n, answer in enumerate(answers, 1)
    ]
    (log,) = eval(
        Task(samples, solver=agent(), scorer=scorers or grader(), **(task or {})),
        model=get_model("mockllm/model", custom_outputs=reply),
        **{"log_dir": str(folder), "display": "none", "fail_on_error": False, "log_realtime": False, **options},
    )
    CALLS.clear()
    return log.location


def metrics(path, index=0):
    return {name: metric.value for name, metric in read_eval_log(path).results.scores[index].metrics.items()}


def by_id(path):
    return {sample.id: sample for sample in read_eval_log(path).samples}


@pytest.mark.parametrize("kind", ["raises", "gives_up"])
def test_an_outage_that_hides_the_wrong_answers_shows_bounds_and_then_heals(tmp_path, kind):
    outage(**{kind: {4, 5, 6}})
    path = make_log(tmp_path, ["right"] * 4 + ["wrong"] * 2)
    before = by_id(path)
    assert metrics(path)["accuracy"] == 1

    during = rescore_log(path)
    assert during.left == 3
    assert "3 of 6 scored, between 0.500 and 1.000" in during.summary()

    outage()
    after = rescore_log(path, [grader()])
    assert sorted(CALLS) == [4, 5, 6]
    assert metrics(after.path) == pytest.approx({"accuracy": 0.667, "stderr": 0.211}, abs=5e-4)
    assert "6 of 6 scored, accuracy 0.667, stderr 0.211" in after.summary()
    for id, sample in by_id(after.path).items():
        score = sample.scores["grader"]
        assert (sample.error, score.reason, sample.messages) == (None, None, before[id].messages)
        if id <= 3:
            assert sample == before[id]
        else:
            first, second = score.history
            assert math.isnan(first.value) and first.reason == "grader_failed" and first.explanation
            assert (second.value, second.provenance.author) == (score.value, "patchjudge")
    assert by_id(path).keys() == before.keys() and metrics(path)["accuracy"] == 1


def test_a_second_failure_costs_one_sample_and_the_next_rescore_clears_it(tmp_path):
    outage(raises={3, 4})
    path = make_log(tmp_path, ["right", "right", "right", "wrong"])
    (tmp_path / "mended.py").write_text(SCORER_FILE.format(failing={4}))
    command = [sys.executable, "-m", "patchjudge", "rescore", path, "--scorer", "mended.py", "--out", "new.eval"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    assert "3 of 4 scored" in done.stdout and "still down" in done.stdout
    samples = by_id(tmp_path / "new.eval")
    assert (samples[3].scores["grader"].value, samples[3].error) == (1, None)
    assert samples[4].error and samples[4].scores["grader"].reason == "grader_failed"

    outage()
    last = rescore_log(tmp_path / "new.eval")
    assert (CALLS, last.left, metrics(last.path)["accuracy"]) == ([4], 0, 0.75)
    assert not any(sample.error or sample.scores["grader"].reason for sample in by_id(last.path).values())
    assert len(by_id(last.path)[4].scores["grader"].history) == 3


@pytest.mark.parametrize("options", [{}, {"log_format": "json"}, {"score_on_error": True}])
def test_a_crashed_agent_is_reported_apart_and_never_judged(tmp_path, options):
    outage(raises={1, 2, 3})
    path = make_log(tmp_path, ["right", "wrong", "crash", "right", "right", "right"], **options)
    outage()
    rescored = rescore_log(path, ["grader"])
    assert (sorted(CALLS), rescored.left, rescored.crashed) == ([1, 2], 0, ("sample 3",))
    assert metrics(rescored.path)["accuracy"] == pytest.approx(0.8)
    assert "5 of 5 scored" in rescored.summary() and "counted apart: sample 3" in rescored.summary()
    assert [id for id, sample in by_id(rescored.path).items() if sample.error] == [3]


def test_it_works_inside_a_running_event_loop(tmp_path):
    outage(raises={1})
    path = make_log(tmp_path, ["right", "wrong"], epochs=2)
    outage()

    async def cell():
        return rescore_log(path), list(read_attempts(path))

    rescored, attempts = asyncio.run(cell())
    assert (CALLS, metrics(rescored.path)["accuracy"]) == ([1, 1], 0.5)
    assert [attempt.instance_id for attempt in attempts] == ["1", "2", "1", "2"]


def test_ctrl_c_keeps_the_scores_so_far(tmp_path):
    @scorer(metrics=[])
    def stuck():
        answered = asyncio.Event()

        async def score(state, target):
            if state.sample_id == 2:
                await answered.wait()
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                await asyncio.Event().wait()
            answered.set()
            return Score(value="C")

        return score

    outage(raises={1, 2})
    path = make_log(tmp_path, ["right", "right"])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        rescored = rescore_log(path, [stuck()])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (rescored.left, [bool(sample.error) for sample in by_id(rescored.path).values()]) == (1, [False, True])


def test_an_error_stays_until_every_scorer_has_had_its_turn(tmp_path):
    outage(raises={2})
    path = make_log(tmp_path, ["right", "wrong"], [grader(), includes()], fail_on_error=True, continue_on_fail=True)
    outage()
    half = rescore_log(path, ["grader"])
    assert half.left == 1 and by_id(half.path)[2].error and read_eval_log(half.path).status == "error"
    whole = rescore_log(half.path)
    log = read_eval_log(whole.path)
    assert (log.status, log.error, whole.left, metrics(whole.path, 1)["accuracy"]) == ("success", None, 0, 0.5)


def test_judging_everything_again_keeps_a_good_score_when_the_new_try_fails(tmp_path):
    path = make_log(tmp_path, ["right", "wrong"])
    assert rescore_log(path, ["grader"]).asked == 0
    outage(raises={1})
    scores = {id: sample.scores["grader"] for id, sample in by_id(rescore_log(path, everything=True).path).items()}
    assert [(score.value, len(score.history)) for score in scores.values()] == [("C", 0), ("I", 2)]


def test_bad_scorers_and_destinations_are_refused_before_any_call(tmp_path):
    outage(raises={1})
    path = make_log(tmp_path, ["right"])
    (tmp_path / "plain.py").write_text("def score(result):\n    return 1\n")
    with pytest.raises(InputError, match="@scorer"):
        rescore_log(path, [str(tmp_path / "plain.py")])
    with pytest.raises(InputError, match="not installed"):
        rescore_log(path, ["no_such_scorer"])
    with pytest.raises(InputError, match="exists"):
        rescore_log(path, out=path)
    (tmp_path / "cut.eval").write_bytes(b"PK\x03\x04 cut off")
    with pytest.raises(InputError, match=r"cut\.eval cannot be read as an Inspect log"):
        rescore_log(tmp_path / "cut.eval")
    assert not CALLS


def test_the_scorer_gives_the_merge_score_of_the_answer(tmp_path):
    answers = [f"Here it is:\n```diff\n{FIX}```", FIX, "I give up."]
    path = make_log(tmp_path, answers, [grader(), merge_score(tests="grader")], metadata={"patch": FIX})
    fenced, plain, prose = (sample.scores["merge_score"] for sample in by_id(path).values())
    assert fenced.value == plain.value == quick_judge(f"{ISSUE} 2", FIX, FIX, test_passed=False).value
    assert prose.value < plain.value < 50 and plain.answer == "rework"
    assert plain.metadata["dimensions"].keys() >= {"correctness", "merge_readiness"}


def test_the_scorer_captures_the_sandbox_and_a_failed_model_judge_is_asked_again_without_it(tmp_path):
    repo = tmp_path / "repo"
    writes = {str(repo / "calc.py"): FIXED, str(repo / "notes.txt"): "new\n"}
    metadata = {"base_commit": commit(repo, {"calc.py": BUGGY}), "writes": writes}
    with ModelServer([error(500)]) as server:
        judge = merge_score(repo=str(repo), judge_model="m", judge_url=server.url, model_retries=0)
        path = make_log(tmp_path, ["Done."], judge, metadata=metadata, task={"sandbox": "local"})
        assert by_id(path)[1].scores["merge_score"].reason == "grader_failed"
        repo.rename(tmp_path / "gone")
        with pytest.raises(InputError, match="--judge-url"):
            rescore_log(path)
        with pytest.raises(InputError, match="cannot mix two judges"):
            rescore_log(path, judge_model="builtin")
        server.script = [verdict(8)]
        rescored = rescore_log(path, ["patchjudge"], judge_url=server.url)
        assert "return a + b" in server.requests[-1].text and "notes.txt" in server.requests[-1].text
    score = by_id(rescored.path)[1].scores["merge_score"]
    assert (score.value, score.reason, score.metadata["judge"]) == (80, None, "m")
    (attempt,) = read_attempts(path)
    assert b"+    return a + b" in attempt.attempt.patch.read()


GIT = "git -c user.name=a -c user.email=a@example.com"
WRITE_FIX = "sed -i 's/a - b/a + b/' calc.py"


@pytest.mark.parametrize(
    "work",
    [
        f"{WRITE_FIX} && {GIT} commit -qam fix",
        f"{WRITE_FIX} && {GIT} commit -qa --amend -m fix",
        f"git checkout -qb topic && {WRITE_FIX} && {GIT} commit -qam fix && echo notes >notes.txt",
    ],
)
def test_work_that_the_agent_commits_is_its_patch_without_a_base_commit(tmp_path, work):
    repo = tmp_path / "repo"
    commit(repo, {"calc.py": BUGGY})
    metadata = {"commands": [f"cd {repo} && {work}"]}
    path = make_log(tmp_path, ["Done."], merge_score(repo=str(repo)), metadata=metadata, task={"sandbox": "local"})
    sample = by_id(path)[1]
    assert "+    return a + b" in sample.store["model_patch"]
    assert sample.scores["merge_score"].answer == "unverified"
    assert "Skipped: tests" in sample.scores["merge_score"].explanation


def test_commits_made_before_the_model_starts_work_are_set_up(tmp_path):
    set_up = f"git init -q && printf %s '{BUGGY}' >calc.py && git add . && {GIT} commit -qm base"
    work = ModelOutput.for_tool_call("mockllm/model", "bash", {"command": f"{WRITE_FIX} && {GIT} commit -qam fix"})
    replies = [work, ModelOutput.from_content("mockllm/model", "Done.")]
    for reply in replies:
        reply.usage = ModelUsage(input_tokens=10, output_tokens=2, total_tokens=12)
    sample = Sample(input=ISSUE, metadata={"answer": "", "commands": [set_up]})
    task = Task([sample], solver=[use_tools(bash()), agent()], scorer=merge_score(), sandbox="local")
    (log,) = eval(task, model=get_model("mockllm/model", custom_outputs=replies), log_dir=str(tmp_path), display="none")
    assert "-    return a - b\n+    return a + b" in log.samples[0].store["model_patch"]


def test_commits_from_an_unknown_start_are_a_failed_capture_and_not_an_empty_patch(tmp_path):
    commands = ["git init -q", *(f"echo {n} >calc.py && git add . && {GIT} commit -qm {n}" for n in (1, 2))]
    path = make_log(tmp_path, ["Done."], merge_score(), metadata={"commands": commands}, task={"sandbox": "local"})
    score = by_id(path)[1].scores["merge_score"]
    assert (score.reason, "base_commit" in score.explanation) == ("capture_failed", True)


def test_a_patch_that_was_never_logged_is_missing_and_not_zero(tmp_path):
    path = make_log(tmp_path, ["I fixed it."], task={"sandbox": "local"})
    assert by_id(rescore_log(path, ["patchjudge"]).path)[1].scores["merge_score"].reason == "capture_failed"
    assert next(read_attempts(path)).attempt.state == "missing"


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_a_log_reads_as_attempts_with_conversations_and_tokens(tmp_path, log_format):
    make_log(tmp_path / "logs", [FIX, WRONG_FIX, "crash"], log_format=log_format)
    fixed, _, crashed = read_attempts(tmp_path / "logs")
    assert (fixed.agent, fixed.attempt.patch.text()) == ("mockllm/model", FIX)
    assert [(message.role, message.content) for message in fixed.conversation][-1] == ("assistant", FIX)
    assert (fixed.attempt.usage.calls, fixed.attempt.usage.input_tokens, fixed.attempt.usage.cost) == (1, 10, None)
    assert (crashed.attempt.state, crashed.attempt.exit_reason) == ("missing", "error")


def test_a_published_swe_bench_log_is_read_and_gains_a_merge_score(shared_data, tmp_path):
    (path,) = (shared_data / "formats" / "inspect").glob("*.eval")
    attempts = list(read_attempts(path))
    assert (len(attempts), sum(attempt.resolved for attempt in attempts)) == (20, 7)
    rescored = rescore_log(path, ["patchjudge"], out=tmp_path)
    assert (rescored.asked, rescored.left, metrics(rescored.path)["mean"]) == (20, 0, 0.35)
    for sample in by_id(rescored.path).values():
        assert sample.scores["swe_bench_scorer"].value or sample.scores["merge_score"].value < 50


def test_the_adapter_for_inspects_private_names_makes_the_header_entry_that_inspect_does(tmp_path):
    task = Task(dataset=[Sample("question", target="answer")], solver=[], scorer=includes(ignore_case=False))
    (log,) = eval(task, model="none/none", log_dir=str(tmp_path), display="none")
    assert log.eval.scorers == [header_entry(includes(ignore_case=False))]

import signal
import subprocess
import sys

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import InputError
from patchjudge.store import Run
from support.batches import bare_task, column, prediction
from support.commands import PATCHJUDGE, patchjudge, write_rows
from support.model_server import ModelServer, bash, say
from support.repos import calc_row, calc_task
from support.sandboxes import IMAGE, require

WORK = "echo 42 > ~/answer.txt; nohup python3 -m http.server 8000 >/dev/null 2>&1 & sleep 1"
PROBE = """
from pathlib import Path

FETCH = "import urllib.request as web; print(web.urlopen('http://127.0.0.1:8000').status)"


def probe(result, sandbox):
    answer = sandbox.run("cat ~/answer.txt").output.decode().strip()
    status = sandbox.run(f'for try in $(seq 50); do python3 -c "{FETCH}" 2>&- && break; sleep 0.2; done')
    called = Path(__file__).with_name("called")
    if not called.exists():
        called.touch()
        raise RuntimeError("The first call fails.")
    return True, f"{answer} {status.output.decode().strip()}"
"""


@pytest.mark.parametrize(
    ("agent", "recovery", "sandbox"),
    [
        ("model", "retry", "original"),
        ("model", "resume", "rebuilt"),
        ("model", "rescore", "rebuilt"),
        ("command", "resume", "rebuilt"),
    ],
)
def test_a_scorer_that_failed_still_sees_the_agents_file_and_server(tmp_path, agent, recovery, sandbox):
    require("docker")
    tasks = write_rows(tmp_path / "tasks.jsonl", [calc_row(tmp_path / "repo", image=IMAGE)])
    (tmp_path / "probe.py").write_text(PROBE)
    with ModelServer([bash(WORK), say("Done.")]) as server:
        who = ["--model", "m", "--model-url", server.url] if agent == "model" else ["--agent-command", WORK]
        retries = [] if recovery == "retry" else ["--set", "retries=0"]
        options = ["--scorer", "probe.py", "--sandbox", "docker", "--no-tests", "--out", "run", *retries]
        done = patchjudge("run", tasks, *who, *options, cwd=tmp_path)
        if recovery != "retry":
            assert done.returncode == 3, done.stderr
            done = patchjudge(recovery, tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert len(server.requests) == (2 if agent == "model" else 0)
    run = Run.open(tmp_path / "run")
    failed, mended = (score for score in run.history(run.plan[0]) if score.judge == "probe")
    assert (failed.unscored_reason, failed.failure.owner) == ("grader_failed", "judge")
    assert (mended.value, mended.explanation, mended.restoration.sandbox) == (1, "42 200", sandbox)


def test_no_scorer_sees_what_another_did_in_the_sandbox(tmp_path):
    def vandal(result, sandbox):
        return sandbox.run("rm ~/answer.txt").ok

    def reader(result, sandbox):
        return sandbox.run("grep -q 42 ~/answer.txt").ok

    settings = {"agent_command": "echo 42 > ~/answer.txt", "sandbox": "none", "tests": False}
    run = pipeline.run([calc_task(tmp_path / "repo")], out=tmp_path / "run", scorers=[vandal, reader], **settings)
    assert column(run, "scorers") == [{"vandal": 1, "reader": 1}]


def test_an_imported_patch_gets_a_rebuilt_sandbox_that_says_what_it_lacks(tmp_path):
    def applied(result, sandbox):
        return b"a + b" in sandbox.read("calc.py")

    task = calc_task(tmp_path / "repo")
    run = pipeline.evaluate(
        [task], [prediction()], out=tmp_path / "run", scorers=[applied], sandbox="none", tests=False
    )
    (score,) = next(run.results()).custom.values()
    assert (score.value, score.restoration.sandbox, bool(score.restoration.lost)) == (1, "rebuilt", True)


def test_a_scorer_that_fails_costs_only_its_own_score(tmp_path):
    def exits(result):
        sys.exit(1)

    def words(result):
        return "good"

    def not_a_number(result):
        return float("nan")

    def abstains(result):
        return None

    async def size(result, conversation):
        return len(conversation) + 7

    scorers = [exits, words, not_a_number, abstains, size]
    run = pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, tests=False, scorers=scorers)
    (result,) = run.results()
    reasons = [score.unscored_reason for score in result.custom.values()]
    assert reasons == ["grader_failed", "grader_failed", "grader_failed", "abstained", None]
    assert (result.custom["size"].value, result.score.unscored_reason) == (7, None)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_one_interrupt_leaves_a_scorer_that_hangs(tmp_path, stop):
    pipeline.evaluate([bare_task()], [prediction()], out=tmp_path / "run", tests=False)
    scorer = tmp_path / "stuck.py"
    scorer.write_text("import time\ndef score(result):\n    print('called', flush=True)\n    time.sleep(600)\n")
    command = [*PATCHJUDGE, "rescore", tmp_path / "run", "--scorer", scorer]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"called\n"
            process.send_signal(stop)
            assert process.wait(60) == 3
        finally:
            process.kill()
    scorer.write_text("def score(result):\n    return 7\n")
    assert column(pipeline.resume(tmp_path / "run"), "scorers") == [{"stuck": 7}]


def test_rescore_adds_a_scorer_without_judging_again(tmp_path):
    pipeline.evaluate([bare_task()], [prediction()], out=tmp_path / "run", tests=False)
    (tmp_path / "length.py").write_text("def score(result):\n    return len(result.evidence.patch) > 10\n")
    assert patchjudge("rescore", "run", "--scorer", "length:score", cwd=tmp_path).returncode == 0
    run = pipeline.rescore(tmp_path / "run", everything=True, scorers=[str(tmp_path / "length.py")])
    assert [score.judge for score in run.history(run.plan[0])] == ["builtin", "length", "length"]


@pytest.mark.parametrize(
    ("source", "spec", "cause"),
    [
        ("def a(result): ...\ndef b(result): ...", "mine.py", "Its functions: a, b"),
        ("def a(result): ...", "mine.py:b", "has no function b"),
        ("def a(:", "mine.py", "SyntaxError"),
        ("raise SystemExit(0)", "mine.py", "Cannot load mine.py: SystemExit"),
        ("", "absent.py", "Cannot load absent.py"),
    ],
)
def test_a_scorer_that_cannot_be_loaded_is_named_before_any_work(tmp_path, monkeypatch, source, spec, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        pipeline.evaluate([bare_task()], [prediction()], out="run", tests=False, scorers=[spec])
    assert not (tmp_path / "run").exists()

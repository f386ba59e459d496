"""A killed run does not pay again while the program asks what it asked before."""

import json
import subprocess
import threading
import zlib

from patchjudge import pipeline
from patchjudge.agents.gateway.replay import Replay
from patchjudge.interop import export
from patchjudge.report import summarise
from patchjudge.report.answer import Report
from patchjudge.report.document import as_document
from patchjudge.report.terminal import as_text
from patchjudge.store import Run
from support.commands import PATCHJUDGE, write_rows
from support.model_server import ModelServer, bash, error, hang, say
from support.sandboxes import eventually, require, task_for

FIX = "sed -i 's/a - b/a + b/' calc.py"
VARYING = "date; date +%FT%T.%N; mktemp -d; cat /proc/sys/kernel/random/uuid; time touch new; ls -l new; env | sort"


def by_step(*replies):
    return lambda request: replies[request.step]


def test_a_killed_run_is_shown_in_progress_and_resumes_without_paying_again(tmp_path, key, program):
    require("native")
    steps = [bash(command, cost=0.5) for command in (VARYING, FIX, "echo once >>notes.txt")]
    waiting = threading.Event()

    def until_the_last(request):
        if request.step < len(steps):
            return steps[request.step]
        waiting.set()
        return hang()

    task = task_for("native", tmp_path / "repo")
    row = task.model_dump(include={"instance_id", "problem_statement", "repo", "base_commit", "test_command"})
    out = tmp_path / "run"
    with ModelServer(until_the_last, key=key) as server:
        options = ["--model", "m", "--model-url", server.url, "--sandbox", "native", "--no-tests", "--out", out]
        command = ["run", write_rows(tmp_path / "tasks.jsonl", [row]), "--agent-command", program("native"), *options]
        with subprocess.Popen([*PATCHJUDGE, *command]) as process:
            try:
                assert waiting.wait(120)
                eventually(lambda: len(list((run := Run.open(out)).conversation(run.plan[0]))) == 7)
                running = Report(summarise([Run.open(out)]), None)
            finally:
                process.kill()
        killed = summarise([Run.open(out)])
        server.script = by_step(*steps, say("Done.", cost=0.5))
        done = pipeline.resume(out)

    assert "1 attempt is running, with 3 model calls, 360 tokens and $1.50 so far." in as_text(running)
    assert [(each["state"], each["calls"]) for each in as_document(running)["in_progress"]] == [("running", 3)]
    assert killed.notes[0].startswith("1 attempt was interrupted") and not summarise([done]).in_progress
    assert [request.step for request in server.requests] == [0, 1, 2, 3, 3]
    [result] = done.results()
    assert (result.attempt.replayed, result.attempt.usage.cost, result.attempt.notes) == (3, 2.0, ())
    assert result.attempt.patch.read().count(b"+once") == 1

    export(done, "atif", tmp_path / "atif")
    [trajectory] = (json.loads(path.read_text()) for path in (tmp_path / "atif").rglob("trajectory.json"))
    assert [step["source"] for step in trajectory["steps"]] == ["user", *["agent"] * 4]
    edit = trajectory["steps"][2]
    assert (edit["tool_calls"][0]["arguments"], edit["metrics"]["cost_usd"]) == ({"command": FIX}, 0.5)
    assert edit["observation"]["results"][0]["source_call_id"] == edit["tool_calls"][0]["tool_call_id"]

    saved = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    saved += [zlib.decompress(each.recording.body.read()) for each in done.conversation(result.id) if each.recording]
    saved += [zlib.decompress(each.changes.read()) for each in done.checkpoints(result.id) if each.changes]
    assert key.encode() not in b"".join(saved)


def test_where_the_requests_stop_matching_is_said_and_the_rest_is_paid_for(rig, program, tmp_path):
    outside = tmp_path / "tests.log"
    steps = [bash("true"), bash(f"cat {outside}"), bash(FIX), bash("true")]
    with ModelServer(by_step(*steps, error(503))) as server:
        outside.write_text("== 1 failed in 0.52s ==")
        rig.ask(server, agent_command=program())
        server.requests.clear()
        server.script = by_step(*steps, say("Done."))
        outside.write_text("== 2 failed in 0.31s ==")
        attempt = rig.ask(server, agent_command=program(), max_steps=5)
    assert [request.step for request in server.requests] == [2, 3, 4]
    assert (attempt.exit_reason, attempt.replayed, attempt.usage.calls) == ("finished", 2, 7)
    assert attempt.notes == (
        "The saved replies stopped matching at call 3: the program sent `== 2 failed in 0.31s ==` where it had sent "
        "`== 1 failed in 0.52s ==`. The 2 that were left were not used.",
    )
    assert any(attempt.notes[0] in message.content for message in rig.conversation)


def test_a_reply_that_names_a_path_of_the_earlier_try_is_not_replayed(rig, program):
    def script(request):
        return [bash("mktemp -d"), bash(f"touch {request.messages[-1]['content']}/x && {FIX}"), ending][request.step]

    with ModelServer(script) as server:
        ending = error(503)
        rig.ask(server, agent_command=program())
        ending = say("Done.")
        attempt = rig.ask(server, agent_command=program())
    assert (attempt.replayed, attempt.state) == (1, "captured")
    assert "at call 2: the saved reply uses `" in attempt.notes[0]


def test_a_reply_that_holds_a_passed_secret_is_not_kept(rig, program, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "the-passed-value-456")
    with ModelServer([bash("echo $DEPLOY_TOKEN"), say("It is the-passed-value-456.")]) as server:
        rig.ask(server, agent_command=program(), agent_env=["DEPLOY_TOKEN"])
    assert [bool(each.recording) for each in rig.conversation if each.role == "assistant"] == [True, False]
    assert "passed-value" not in repr(rig.conversation)


def test_what_varies_between_runs_is_left_out_of_the_comparison():
    same = [
        ("Today's date is Saturday, January 2, 2027.", "Today's date is Sunday, February 14, 2027."),
        ("<current_date>2027-01-02</current_date>", "<current_date>2027-01-03</current_date>"),
        ("-rw-r--r-- 1 root root 0 Jan  2 09:15 new", "-rw-r--r-- 1 root root 0 Jan 12 18:02 new"),
        ("===== 3 passed in 9.98s =====", "==== 3 passed in 10.02s ===="),
        ("Ran 4 tests in 0.001s\nreal\t0m1.204s", "Ran 4 tests in 0.010s\nreal\t1m0.5s"),
        ("Chunk ID: 901233\nWall time: 0.0511 seconds", "Chunk ID: fadebc\nWall time: 1.0 seconds"),
        ('{"duration_seconds": 0.1, "pid": 77}', '{"duration_seconds": 2, "pid": 1204}'),
        ('{"chunk_id":"c5ea49","wall_time_seconds":6.14e-6}', '{"chunk_id":"770123","wall_time_seconds":0.00001}'),
        ("Process Group PGID: 105", "Process Group PGID: 98"),
        ("<Point object at 0x7f3a2c1b90d0>", "<Point object at 0x7f99aa0013e0>"),
        ("/tmp/pytest-of-root/pytest-3/a /tmp/tmpq_8zx1ab/b", "/tmp/pytest-of-root/pytest-14/a /tmp/tmpkkvnwzyx/b"),
        (
            "[main 3f2a1bc] Mend\nsession 5d1e1c3a-0b7f-4c11-9d52-7a6f0e2b8c44",
            "[main 9044312] Mend\nsession 00000000-0000-4000-8000-00000000000a",
        ),
        ("a.py:1:x\nb.py:2:y", "b.py:2:y\na.py:1:x"),
    ]
    different = [
        ("3 passed in 1s", "2 passed in 1s"),
        ("exit code: 0", "exit code: 1"),
        ("calc.py:10:12: error", "calc.py:11:12: error"),
        ("assert 5 == 6", "assert 5 == 7"),
        ("valid: 1", "valid: 0"),
        ("    return a", "        return a"),
    ]
    replay = Replay([], str)

    def matches(pair):
        return replay.comparable(pair[0]).digest == replay.comparable(pair[1]).digest

    assert [pair for pair in same if not matches(pair)] == []
    assert list(filter(matches, different)) == []

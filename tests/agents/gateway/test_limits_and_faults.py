"""Limits hold for agent programs, and a failure that is not the program's is never held against it."""

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import InputError, Owner
from support.model_server import ModelServer, Response, bash, drop, error, overflow, rate_limit, say
from support.sandboxes import settings_for, task_for

FIX = "sed -i 's/a - b/a + b/' calc.py"
HALF_A_STREAM = b'data: {"choices": [{"delta": {"content": "Let"}}]}\n\n'


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"max_steps": 3}, "step_limit"), ({"max_cost": 0.01}, "cost_limit"), ({"max_tokens": 300}, "token_limit")],
)
def test_a_limit_ends_even_a_program_that_ignores_errors(rig, program, limit, reason):
    with ModelServer([bash(FIX, cost=0.004)]) as server:
        attempt = rig.ask(server, agent_command=program(code="work(tries=10**9)"), **limit)
    assert (attempt.exit_reason, attempt.failure, attempt.state) == (reason, None, "captured")
    assert len(server.requests) == attempt.usage.calls == 3


def test_calls_at_the_same_time_cannot_pass_a_limit_together(rig, program):
    code = "import threading\nfor _ in range(16): threading.Thread(target=work).start()"
    with ModelServer([bash("true", cost=0.25, delay=0.02)]) as server:
        attempt = rig.ask(server, agent_command=program(code=code), max_cost=1)
    assert (attempt.exit_reason, attempt.usage.cost, len(server.requests)) == ("cost_limit", 1, 4)


@pytest.mark.parametrize(
    ("script", "settings", "reason", "words"),
    [
        ([error(429, "No.", code="insufficient_quota")], {}, "halted", "Add credit"),
        ([error(404, "No such model.")], {}, "halted", "Check the URL"),
        ([rate_limit()], {"model_patience": 0}, "halted", "model_patience"),
        ([bash("true")], {"max_cost": 1}, "halted", "cost of a call is unknown"),
        ([bash("true")], {"run_max_steps": 2}, "halted", "run_max_steps"),
        ([bash("seq 9000"), say("Done.", tokens=(4096, 9))], {}, "halted", "read only 4,096 tokens"),
        ([bash("true"), error(503)], {}, "model_failed", "HTTP 503"),
        ([bash("true"), drop()], {}, "model_failed", "disconnected"),
        ([say("", finish="error")], {}, "model_failed", "ended with `error`"),
        (
            [Response(HALF_A_STREAM, headers={"Content-Type": "text/event-stream"})],
            {},
            "model_failed",
            "in the middle",
        ),
    ],
)
def test_what_cuts_a_program_short_is_left_for_another_try(rig, program, script, settings, reason, words):
    with ModelServer(script) as server:
        attempt = rig.ask(server, agent_command=f"{program(code='work(tries=3)')}; true", **settings)
    assert (attempt.exit_reason, attempt.failure.owner) == (reason, Owner.INFRASTRUCTURE)
    assert words in attempt.failure.message


def test_an_error_that_the_program_gets_over_is_no_step_and_a_full_window_is_its_own(rig, program):
    with ModelServer([rate_limit(), error(500), bash(FIX), overflow()]) as server:
        attempt = rig.ask(server, agent_command=program(code="work(tries=10**9)"), max_steps=2)
    assert (attempt.exit_reason, attempt.failure, attempt.usage.calls) == ("context_limit", None, 1)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo 'unknown option'; exit 2", "program_failed"),
        ("PATCHJUDGE_MODEL=another {program}; true", "halted"),
        ("{program}; exit 127", "command_failed"),
    ],
)
def test_only_a_program_that_reached_its_model_can_fail_it(rig, program, command, reason):
    with ModelServer([say("Done.")]) as server:
        assert rig.ask(server, agent_command=command.format(program=program())).exit_reason == reason


def run(tmp_path, **settings):
    task = task_for("none", tmp_path / "repo")
    tasks = [task.replace(instance_id=name) for name in "AB"]
    return pipeline.run(tasks, settings_for("none", tests=False, workers=1, **settings), out=tmp_path / "run")


def exits(run):
    return [result.attempt and result.attempt.exit_reason for result in run.results()]


def test_a_401_halts_the_run_and_resume_pays_only_for_the_rest(tmp_path, key, program):
    with ModelServer([bash(FIX), error(401, f"Incorrect API key provided: {key[:12]}...")], key=key) as server:
        done = run(tmp_path, model="m", model_url=server.url, agent_command=program(code="work(tries=10**9)"))
        assert exits(done) == ["halted", None]
        assert "Check the key in PATCHJUDGE_MODEL_KEY" in done.result(done.plan[0]).attempt.failure.message
        server.requests.clear()
        server.script = lambda request: [bash(FIX), say("Done.")][request.step]
        done = pipeline.resume(done.path)
    assert (exits(done), [request.step for request in server.requests]) == (["finished"] * 2, [1, 0, 1])


@pytest.mark.parametrize("text", [None, "echo 'Error code: 401 - bad credentials'; exit 1"])
def test_a_program_that_is_missing_or_refused_its_own_key_is_left_for_resume(tmp_path, text):
    script = tmp_path / "agent.sh"
    if text:
        script.write_text(text)
    done = run(tmp_path, agent_command=f"bash {script}")
    assert exits(done) == ["halted", None]
    script.write_text(FIX)
    assert exits(pipeline.resume(done.path)) == ["finished"] * 2


def test_limits_that_nothing_could_enforce_are_refused(tmp_path):
    with pytest.raises(InputError, match="max_steps and max_cost cannot be enforced"):
        run(tmp_path, agent_command="true", max_steps=3, max_cost=0.01)
    assert not (tmp_path / "run").exists()

import pytest

from patchjudge.agents.builtin import Prompts, fenced_actions
from patchjudge.records.errors import InputError, Owner
from patchjudge.records.model import Message, Usage
from support.model_server import ModelServer, Response, bash, call, error, overflow, rate_limit, say

MEND = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak"
PRICES = {"model_input_price": 1000, "model_output_price": 0}
"""Ten cents a call."""


def converse(rig, script, **settings):
    with ModelServer(script) as server:
        return rig.ask(server, **settings), server.requests


def mended(attempt):
    return b"+    return a + b" in attempt.patch.read()


def fenced(command):
    return say(f"I will run this.\n\n```bash\n{command}\n```")


def test_it_fixes_the_task_and_never_sees_the_reference_or_the_hidden_tests(rig):
    attempt, requests = converse(rig, [bash("grep -r . calc.py tests"), bash(MEND), say("Fixed.")], **PRICES)
    assert mended(attempt)
    assert (attempt.exit_reason, attempt.failure) == ("finished", None)
    assert attempt.usage == Usage(calls=3, input_tokens=300, output_tokens=60, cost=0.1 + 0.1 + 0.1)
    assert rig.task.problem_statement in requests[0].text
    assert "test_double" in requests[1].text
    assert "a + b" not in requests[1].text
    assert "test_add" not in requests[1].text
    assert set(attempt.seconds) == {"setup", "agent", "checkpoint", "capture"}


@pytest.mark.parametrize(
    "ending",
    [
        say("Done. To check:\n```bash\ngit checkout calc.py\n```"),
        say(None),
        call("submit", {}),
        bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"),
    ],
)
def test_it_ends_as_models_expect_to(rig, ending):
    attempt, requests = converse(rig, [bash(MEND), ending])
    assert (mended(attempt), attempt.exit_reason, len(requests)) == (True, "finished", 2)


def test_each_of_several_calls_in_a_reply_is_answered(rig):
    both = bash("echo first")
    both.body["choices"][0]["message"]["tool_calls"] += bash("exit 7").body["choices"][0]["message"]["tool_calls"]
    _, requests = converse(rig, [both, say("Done.")])
    *_, reply, first, second = requests[1].messages
    assert [first["tool_call_id"], second["tool_call_id"]] == [made["id"] for made in reply["tool_calls"]]
    assert (first["content"], second["content"]) == ("Exit status 0\nfirst\n", "Exit status 7\n")


@pytest.mark.parametrize("form", ["text", "auto"])
def test_a_model_without_tools_writes_blocks(rig, form):
    def script(request):
        if "tools" in request.body:
            return error(400, "This model does not support tools.")
        return [fenced(MEND), say("Done.")][request.step]

    attempt, requests = converse(rig, script, tool_calls=form)
    assert (mended(attempt), attempt.usage.calls) == (True, 2)
    assert [message["role"] for message in requests[-1].messages] == ["system", "user", "assistant", "user"]
    assert "```bash" in requests[-1].messages[0]["content"]


def test_blocks_run_when_the_server_ignores_tools_but_only_the_first(rig):
    attempt, requests = converse(rig, [say(f"```sh\n{MEND}\n```\n```bash\nrm calc.py\n```"), say("Done.")])
    assert mended(attempt)
    assert "Only the first block" in requests[1].text


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("````bash\ncat <<E\n```\nE\n````", ["cat <<E\n```\nE"]),
        ("1. Look:\r\n   ```bash\r\n   ls\r\n   ```\r\n", ["ls"]),
        ("Run: ```bash\nls\n```", ["ls"]),
        ("<think>```bash\nrm x\n```</think>```bash\nls\n```", ["ls"]),
        ("```python\nprint(1)\n```", []),
        ("```bash\nrm -rf bui", []),
    ],
)
def test_blocks_are_read_as_markdown_means_them(text, commands):
    assert [action.command for action in fenced_actions(Message(role="assistant", content=text))] == commands


def test_bad_calls_and_cut_off_replies_are_answered_until_there_are_too_many(rig):
    bad = [call("bash", '{"command": "ls'), call("python", {"command": "1"}), say("Let me", finish="length")]
    attempt, requests = converse(rig, [*bad, bash(MEND), *bad])
    assert (mended(attempt), attempt.exit_reason, len(requests)) == (True, "bad_replies", 9)
    assert "Nothing was run" in requests[1].messages[-1]["content"]
    assert "cut off" in requests[3].messages[-1]["content"]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"max_steps": 2}, "step_limit"), ({"max_tokens": 200}, "token_limit"), ({"max_cost": 0.15}, "cost_limit")],
)
def test_the_patch_is_captured_at_each_limit(rig, limit, reason):
    attempt, requests = converse(rig, [bash(MEND)], **PRICES, **limit)
    assert (mended(attempt), attempt.exit_reason, attempt.failure, len(requests)) == (True, reason, None, 2)


def test_the_time_limit_ends_the_command_under_way(rig):
    attempt, requests = converse(rig, [bash(f"{MEND}; sleep 600")], max_seconds=1.5)
    assert (mended(attempt), attempt.exit_reason, len(requests)) == (True, "time_limit", 1)


def test_waiting_for_a_rate_limit_is_off_the_clock(rig):
    attempt, _ = converse(rig, [rate_limit(1.6), bash(MEND), say("Done.")], max_seconds=1.5)
    assert (mended(attempt), attempt.exit_reason) == (True, "finished")


@pytest.mark.parametrize(
    "limit", [{"run_max_steps": 3}, {"run_max_tokens": 300}, {"run_max_cost": 0.25}, {"run_max_seconds": 100}]
)
def test_a_runs_limit_counts_earlier_commands_and_leaves_the_attempt_pending(rig, limit):
    usage = Usage(calls=2, input_tokens=200, output_tokens=40, cost=0.2)
    earlier = Message(role="assistant", content="", usage=usage, seconds=100 - 1e-6)
    attempt, requests = converse(rig, [bash(MEND)], earlier=[[earlier]], **PRICES, **limit)
    assert (mended(attempt), len(requests), attempt.failure.kind) == (True, 1, "halted")
    assert next(iter(limit)) in attempt.failure.message


def test_an_unknown_cost_is_null_and_a_cost_limit_then_waits_for_prices(rig):
    attempt, _ = converse(rig, [bash(MEND)], max_cost=0.15)
    assert (attempt.usage, attempt.failure.kind) == (
        Usage(calls=1, input_tokens=100, output_tokens=20, cost=None),
        "halted",
    )
    attempt, requests = converse(rig, [bash("true")], max_cost=0.15, **PRICES)
    assert (attempt.exit_reason, len(requests)) == ("cost_limit", 1)


def test_a_billed_reply_that_cannot_be_read_is_counted_and_the_patch_is_kept(rig):
    attempt, _ = converse(rig, [bash(MEND), Response({"usage": {"prompt_tokens": 7}, "choices": []})])
    assert (mended(attempt), attempt.exit_reason) == (True, "unreadable_reply")
    assert (attempt.usage.calls, attempt.usage.input_tokens, attempt.failure.owner) == (2, 107, Owner.INFRASTRUCTURE)


def test_a_refusal_is_the_agents_result(rig):
    attempt, _ = converse(rig, [say(None, refusal="No.")])
    assert (attempt.state, attempt.exit_reason, attempt.failure, attempt.usage.calls) == ("empty", "refused", None, 1)


def test_commands_that_hang_flood_or_read_input_do_not_stop_it(rig_for):
    rig = rig_for("docker")
    script = [bash("echo begun; sleep 300 & sleep 300"), bash("seq 3000000"), bash(r"cat; printf '\xff\0'")]
    converse(rig, [script[0], error(500)], command_timeout=1)
    assert rig.sandbox.run("grep -las '^sleep.300' /proc/*/cmdline | wc -l").output == b"0\n"
    attempt, _ = converse(rig, [*script[1:], say("Done.")], output_characters=1000)
    hung, flood, odd = (message.content for message in rig.conversation if message.role == "tool")
    assert "time limit" in hung and "begun" in hung
    assert len(flood) < 1100 and "\n1\n2\n" in flood and flood.endswith("3000000\n") and "left out" in flood
    assert (odd, attempt.exit_reason) == ("Exit status 0\n\ufffd\0", "finished")


def test_a_full_window_loses_old_output_first_and_the_record_keeps_everything(rig):
    replies = iter([*(bash(f"echo step-{n}; seq 300") for n in range(12)), say("Done.")])
    attempt, requests = converse(rig, lambda request: overflow() if len(request.text) > 5000 else next(replies))
    assert (attempt.exit_reason, attempt.usage.calls) == ("finished", 13)
    assert rig.task.problem_statement in requests[-1].text
    assert "step-11" in requests[-1].text and "step-0" not in requests[-1].text
    assert all("step-" in message.content for message in rig.conversation if message.role == "tool")


def test_a_window_that_nothing_fits_ends_the_attempt_with_its_patch(rig):
    attempt, requests = converse(rig, [bash(MEND), bash("seq 1000"), overflow()])
    assert (mended(attempt), attempt.exit_reason, attempt.failure) == (True, "context_limit", None)
    assert "first 1 steps were left out" in requests[-1].text


def test_it_stops_spending_when_the_sandbox_dies(rig_for):
    rig = rig_for("docker")

    def script(request):
        if request.step == 1:
            rig.workspace.sandbox.close()
        return bash(MEND)

    attempt, requests = converse(rig, script)
    assert (attempt.patch, attempt.failure.kind, len(requests)) == (None, "sandbox_failed", 2)
    attempt, requests = converse(rig, [say("Done.")])
    assert (mended(attempt), attempt.usage.calls, len(requests)) == (True, 3, 1)


def test_prompts_come_from_a_file_and_the_issue_stays_text(tmp_path):
    path = tmp_path / "prompts.toml"
    path.write_text('\ufefftask = """\r\nIn $HOME: {{ issue }}"""\r\n', encoding="utf-8")
    assert Prompts(path)("task", issue=r"{{workdir}} \1", workdir="/w") == r"In $HOME: {{workdir}} \1"


@pytest.mark.parametrize(
    ("text", "cause"), [('task = "{{patch}}"', "no placeholder patch"), ('tsak = ""', "`tsak`"), ("task =", "TOML")]
)
def test_a_bad_prompts_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "prompts.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Prompts(tmp_path / "prompts.toml")

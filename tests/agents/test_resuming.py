"""A try is cut off at each of its writes in turn, as `kill -9` would, and the next goes on from what was saved."""

import pytest

from patchjudge.records.attempt import Restoration
from support.model_server import ModelServer, bash, error, say

STEPS = [bash("echo one >>log; echo out >>~/outside"), bash("cat log"), bash("cat ~/outside >>log"), say("Done.")]
WRITES = 13


class Killed(BaseException):
    pass


class Mortal(list):
    """A log whose process dies just after a write. `fuse` is shared with the attempt's other log."""

    def __init__(self, fuse):
        super().__init__()
        self.fuse = fuse

    def append(self, record):
        super().append(record)
        self.fuse[0] -= 1
        if self.fuse[0] == 0:
            raise Killed


def mortal(rig, writes):
    fuse = [writes]
    rig.conversation, rig.checkpoints = Mortal(fuse), Mortal(fuse)
    return fuse


def assert_as_if_undisturbed(rig, server, attempt):
    assert attempt.patch.read().endswith(b"@@ -0,0 +1,2 @@\n+one\n+out\n")
    assert rig.sandbox.run("cat ~/outside").output == b"out\n"
    assert (attempt.exit_reason, attempt.usage.calls, attempt.usage.input_tokens) == ("finished", 4, 400)
    assert len(server.requests) == 4
    said = [(message.role, message.content) for message in rig.conversation if not message.replayed]
    assert [role for role, _ in said] == ["system", "user", *["assistant", "tool"] * 3, "assistant"]
    assert said[5] == ("tool", "Exit status 0\none\n")


@pytest.mark.parametrize("writes", range(1, WRITES + 1))
def test_a_kill_after_any_write_loses_nothing_and_repeats_no_call(rig_for, writes):
    rig = rig_for("native")
    mortal(rig, writes)
    with ModelServer(lambda request: STEPS[request.step]) as server:
        with pytest.raises(Killed):
            rig.ask(server)
        paid = len(server.requests)
        attempt = rig.ask(server)
    assert_as_if_undisturbed(rig, server, attempt)
    assert attempt.replayed == paid


@pytest.mark.parametrize("checkpoints", [True, False])
def test_many_kills_in_a_row_with_or_without_checkpoints(rig_for, checkpoints):
    rig, attempt = rig_for("native"), None
    fuse = mortal(rig, 4)
    with ModelServer(lambda request: STEPS[request.step]) as server:
        while attempt is None:
            try:
                attempt = rig.ask(server, checkpoints=checkpoints)
            except Killed:
                fuse[0] = 5
    assert_as_if_undisturbed(rig, server, attempt)
    assert any(message.replayed and message.usage is None for message in rig.conversation)
    assert bool(attempt.restoration.lost) != checkpoints


def test_a_finished_step_is_restored_and_not_run_again(rig_for):
    rig = rig_for("docker")
    with ModelServer([bash("date +%N | tee stamp ~/stamp; sleep 300 &"), error(500)]) as server:
        first = rig.ask(server)
        assert (first.state, first.failure.retryable) == ("captured", True)
        server.script = [bash("cat ~/stamp; grep -las '^sleep.300' /proc/*/cmdline | wc -l"), say("Done.")]
        second = rig.ask(server)
    stamp, again = (message.content for message in rig.conversation if message.role == "tool")
    assert again == stamp + "1\n"
    assert (second.patch, second.restoration) == (first.patch, Restoration(sandbox="rebuilt"))


def test_a_command_that_finished_is_not_run_again(rig):
    first = rig.attempt(agent_command="date +%N >stamp; exit 3")
    second = rig.attempt(agent_command="echo again >stamp")
    assert (second.patch, second.exit_reason, second.failure) == (first.patch, first.exit_reason, first.failure)


def test_an_attempts_limits_count_its_earlier_tries(rig):
    with ModelServer([bash("true"), bash("true"), error(500)]) as server:
        rig.ask(server, max_steps=3)
        server.script = [bash("true")]
        attempt = rig.ask(server, max_steps=3)
    assert (attempt.exit_reason, attempt.usage.calls) == ("step_limit", 3)

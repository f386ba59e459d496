"""The gateway is all that a sandbox can reach, and the key stays outside."""

import shlex
import sys
from pathlib import Path

import pytest

from patchjudge.records.errors import InputError, SandboxError
from patchjudge.sandbox import ports
from support.model_server import ModelServer, bash, say

FIX = "sed -i 's/a - b/a + b/' calc.py"
OWN_VENV = shlex.quote(Path(sys.prefix).name)
"""The native sandbox shows it, read-only. In /tmp it would be searched too."""
LOOK_AROUND = (
    "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' '; "
    f"grep -rsa --exclude-dir={OWN_VENV} key- /tmp /var/patchjudge ~ ."
)


def elsewhere(*_):
    raise SandboxError("the container is on another machine")


@pytest.mark.parametrize("kind", ["native", "docker", "podman", "docker by relay"])
def test_a_program_reaches_its_model_and_nothing_else(rig_for, kind, key, program, monkeypatch):
    kind, _, by_relay = kind.partition(" ")
    if by_relay:
        monkeypatch.setattr(ports, "_process_of", elsewhere)
    rig = rig_for(kind)
    with ModelServer(key=key) as server, ModelServer() as neighbour:
        connect = "; ".join(f"echo >/dev/tcp/127.0.0.1/{each.server_port}" for each in (server, neighbour))
        server.script = [
            bash(f'bash -c "{connect}"', cost=0.25),
            bash(LOOK_AROUND, cost=0.25),
            bash(f"{FIX}; seq 50000", cost=0.25),
            say(f"Done, with {key}. {'Long. ' * 50_000}", cost=0.25),
        ]
        attempt = rig.ask(server, agent_command=program(kind))

    assert (attempt.exit_reason, attempt.failure) == ("finished", None)
    assert b"+    return a + b" in attempt.patch.read()
    assert (attempt.usage.calls, attempt.usage.tokens, attempt.usage.cost) == (4, 480, 1.0)
    assert [message.role for message in rig.conversation] == ["user", *["assistant", "tool"] * 3, "assistant"]
    connecting, seen = rig.conversation[2].content, server.requests[2].messages[-1]["content"]
    assert connecting.count("connect: Connection refused") == 2
    assert "OPENAI_API_KEY=patchjudge-" in seen and key not in seen
    assert rig.conversation[-2].content.endswith("\n50000")
    assert rig.conversation[-1].content.startswith("Done, with ***.")
    assert rig.checkpoints[-1].services == ()


def test_a_port_on_the_hosts_loopback_wants_the_stand_in_key(rig, key, program):
    with ModelServer([say("Hello.")], key=key) as server:
        rig.ask(server, agent_command=program(code="os.environ['OPENAI_API_KEY'] = 'a guess'; work()"))
    assert server.requests == []
    assert "wants the stand-in key" in rig.conversation[-1].content


def test_the_key_cannot_be_passed_in_as_well(rig, key):
    with ModelServer() as server, pytest.raises(InputError, match="PATCHJUDGE_MODEL_KEY holds the model's key"):
        rig.ask(server, agent_command="true", agent_env=("PATCHJUDGE_MODEL_KEY",))

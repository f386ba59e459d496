import sys
import threading
import time

import pytest

from patchjudge import agents
from patchjudge.diff import parse
from patchjudge.records.errors import InputError, Owner
from patchjudge.records.model import Usage
from patchjudge.records.settings import Settings
from support.repos import FIX, patch

EDIT = "echo x >>calc.py"
OWN = """
from dataclasses import dataclass

@dataclass
class Mine:
    name: str = "mine"

    def run(self, session):
        session.write("notes.txt", session.issue.encode())
        return "gave_up"
"""


def paths(attempt):
    return [file.path for file in parse(attempt.patch.read()).files]


def test_none_changes_nothing_and_costs_nothing(rig):
    attempt = rig.attempt(agent="none")
    assert (attempt.state, attempt.exit_reason, attempt.usage) == ("empty", "finished", Usage())
    assert attempt.environment == rig.environment.info


def test_gold_gives_the_reference_even_where_git_ignores_it(rig_for):
    reference = FIX + patch(".gitignore", None, "*.gen\n") + patch("table.gen", None, "1\n")
    assert paths(rig_for("none", patch=reference).attempt(agent="gold")) == [".gitignore", "calc.py", "table.gen"]


def test_gold_without_a_reference_is_the_tasks_fault(rig_for):
    failure = rig_for("none", patch=None).attempt(agent="gold").failure
    assert (failure.owner, "no reference patch" in failure.message) == (Owner.TASK, True)


def test_a_command_finds_the_issue_outside_the_work_tree_and_has_no_network_or_host_variables(rig_for, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "visible")
    issue = "$(touch ran) `touch ran` 'é'\n"
    rig = rig_for("docker", problem_statement=issue)
    attempt = rig.attempt(agent_command='cat "$PATCHJUDGE_ISSUE_FILE"; echo "[$HOST_ONLY]"; ls /sys/class/net')
    assert rig.conversation[-1].content == f"{issue}[]\nlo\n"
    assert (attempt.state, attempt.exit_reason, attempt.usage) == ("empty", "finished", None)


def test_the_network_is_opened_only_on_request(rig, monkeypatch):
    asked, opener = [], rig.environment.open
    monkeypatch.setattr(rig.environment, "open", lambda network: asked.append(network) or opener())
    rig.attempt(agent="none")
    rig.attempt(agent="none", agent_network=True)
    assert asked == [False, True]


def test_a_named_variable_is_passed_and_its_value_is_in_no_record(rig, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-hunter2")
    monkeypatch.setenv("PROVIDER", "openai")
    command = 'echo "${#MY_TOKEN} $MY_TOKEN"; echo "import $PROVIDER # $MY_TOKEN" >new.py; exit 1'
    attempt = rig.attempt(agent_command=command, agent_env=["MY_TOKEN", "PROVIDER"])
    assert rig.conversation[-1].content == "15 ***\n"
    assert attempt.patch.read().endswith(b"+import openai # ***\n")
    assert "hunter2" not in repr([attempt, rig.conversation, rig.checkpoints])
    assert "taken out of the patch" in attempt.notes[0]


@pytest.mark.parametrize(("command", "reason"), [("exit 3", "command_failed"), ("sleep 600", "time_limit")])
def test_a_command_that_fails_or_hangs_keeps_its_patch(rig_for, command, reason):
    attempt = rig_for("docker").attempt(agent_command=f"{EDIT}; {command}", max_seconds=1.5)
    assert (paths(attempt), attempt.exit_reason) == (["calc.py"], reason)
    assert not (attempt.failure and attempt.failure.retryable)


@pytest.mark.parametrize("error", [ZeroDivisionError("oops"), SystemExit(1)])
def test_a_python_agent_that_crashes_keeps_its_patch_and_traceback(rig, error):
    def crashes(session):
        session.run(EDIT)
        raise error

    attempt = rig.attempt(crashes)
    assert (paths(attempt), attempt.exit_reason, attempt.failure.owner) == (["calc.py"], "exception", Owner.AGENT)
    assert "in crashes" in attempt.failure.traceback


def test_a_stop_ends_the_command_captures_and_leaves_the_attempt_pending(rig, tmp_path):
    def stop_once_begun():
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        rig.stop.set()

    threading.Thread(target=stop_once_begun, daemon=True).start()
    attempt = rig.attempt(agent_command=f"{EDIT}; touch {tmp_path}/begun; sleep 600")
    assert (paths(attempt), attempt.failure.kind, attempt.failure.retryable) == (["calc.py"], "halted", True)
    rig.stop.clear()
    assert paths(rig.attempt(agent_command="echo new >other.py")) == ["other.py"]


def test_an_invalid_base_commit_is_a_missing_patch_with_the_cause(rig):
    rig.task = rig.task.replace(base_commit="f" * 40)
    attempt = rig.attempt(agent="none")
    assert (attempt.patch, attempt.exit_reason, attempt.failure.owner) == (None, "not_started", Owner.TASK)
    assert "f" * 40 in attempt.failure.message


def test_a_capture_that_fails_is_missing_and_a_retry_needs_no_agent(rig):
    def careless(session):
        session.run(f"{EDIT}; rm -rf {session.scratch}/capture")

    attempt = rig.attempt(careless)
    assert (attempt.patch, attempt.exit_reason, attempt.failure.retryable) == (None, "finished", True)
    assert paths(rig.attempt(agent="none")) == ["calc.py"]


@pytest.mark.parametrize("spec", ["my_own_agent:Mine", "my_own_agent.py:Mine"])
def test_a_users_class_is_loaded_by_name(rig, tmp_path, monkeypatch, spec):
    (tmp_path / "my_own_agent.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    attempt = rig.attempt(agent=spec)
    assert (paths(attempt), attempt.exit_reason) == (["notes.txt"], "gave_up")
    assert agents.from_settings(Settings(agent=spec)).name == "mine"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "exactly one of"),
        ({"agent": "gold", "agent_command": "true"}, "exactly one of"),
        ({"agent": "glod"}, "`glod` is unknown"),
        ({"agent": "no_such_module:x"}, "No module named"),
        ({"agent": "json:missing"}, "no attribute"),
        ({"agent": "math:pi"}, "must be a plain function"),
        ({"agent": "none", "agent_env": ["NOT_SET=value"]}, "Export NOT_SET, and"),
    ],
)
def test_a_bad_choice_of_agent_is_refused_with_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        agents.from_settings(Settings(**settings))


def test_a_patch_past_the_limit_is_the_agents_fault(rig, monkeypatch):
    monkeypatch.setattr("patchjudge.diff.capture.MAX_PATCH", 10)
    attempt = rig.attempt(agent_command=EDIT)
    assert (attempt.patch, attempt.failure.owner, attempt.failure.kind) == (None, Owner.AGENT, "patch_too_large")


def test_an_agent_that_is_stopped_while_its_patch_is_past_the_limit_may_go_on(rig, monkeypatch):
    def stopped(session):
        session.run(EDIT)
        raise KeyboardInterrupt

    monkeypatch.setattr("patchjudge.diff.capture.MAX_PATCH", 10)
    attempt = rig.attempt(stopped)
    assert (attempt.patch, attempt.failure.kind) == (None, "halted")


def test_a_passed_value_that_is_no_secret_stays_in_the_patch(rig, monkeypatch):
    variables = {"TZ": "America/New_York", "CI": "true", "DB_PASSWORD": "double"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    attempt = rig.attempt(agent_command='echo "$TZ $CI $DB_PASSWORD" >new.txt', agent_env=list(variables))
    assert attempt.patch.read().endswith(b"+America/New_York true double\n")

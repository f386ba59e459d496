import json
import random
import tarfile
from collections import Counter
from contextlib import suppress

import pytest

from patchjudge.interop import read_attempts
from patchjudge.records.errors import InputError
from patchjudge.records.model import Usage
from support.repos import FIX, WRONG_FIX

CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
REPLY = {
    "usage": {"prompt_tokens": 10, "completion_tokens": 2},
    "choices": [{"message": {"content": "Look.", "tool_calls": [CALL]}}],
}
EXPECTED = [("user", "Fix it.", []), ("assistant", "Look.", ["bash"]), ("tool", "calc.py", [])]
MINI = {
    "trajectory_format": "mini-swe-agent-1.1",
    "instance_id": "t-1",
    "info": {
        "submission": FIX,
        "exit_status": "Submitted",
        "model_stats": {"api_calls": 1, "instance_cost": 0.5},
        "config": {"model": {"model_name": "org/m", "model_kwargs": {"api_key": "sk-secret"}}},
    },
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Fix it."}]},
        {"role": "assistant", "content": "Look.", "tool_calls": [CALL], "extra": {"response": REPLY}},
        {"role": "tool", "content": "calc.py", "tool_call_id": "c1"},
        {"role": "exit", "content": FIX},
    ],
}
MINI_RESPONSES = MINI | {
    "messages": [
        MINI["messages"][0],
        {
            "object": "response",
            "usage": {"input_tokens": 10, "output_tokens": 2},
            "output": [
                {"type": "message", "content": [{"type": "output_text", "text": "Look."}]},
                {"type": "function_call", "call_id": "c1", **CALL["function"]},
            ],
        },
        {"type": "function_call_output", "call_id": "c1", "output": "calc.py"},
    ]
}
SWE_AGENT = {
    "trajectory": [],
    "history": [
        {"role": "user", "content": "A demonstration.", "is_demo": True},
        *MINI["messages"][:2],
        {"role": "tool", "content": "calc.py", "tool_call_ids": ["c1"]},
    ],
    "info": {
        "submission": FIX,
        "model_stats": {"api_calls": 1, "instance_cost": 0.5, "tokens_sent": 10, "tokens_received": 2},
    },
    "replay_config": json.dumps({"agent": {"model": {"name": "org/m"}}, "problem_statement": {"id": "t-1"}}),
}
TOOL = {"tool_call_metadata": {"tool_call_id": "c1", "model_response": REPLY}, "source": "agent"}
OPENHANDS = {
    "instance_id": "t-1",
    "test_result": {"git_patch": FIX},
    "metadata": {"llm_config": {"model": "org/m", "api_key": "sk-secret"}},
    "metrics": {"accumulated_cost": 0.5, "costs": [{}], "accumulated_token_usage": REPLY["usage"]},
    "history": [
        {"source": "user", "action": "message", "args": {"content": "Fix it."}, "timestamp": "2025-04-30T16:32:54"},
        {"source": "user", "action": "recall", "args": {}},
        {"action": "run", **TOOL},
        {"observation": "run", "content": "calc.py", **TOOL},
    ],
}
OPENHANDS_SDK = OPENHANDS | {
    "history": [
        {"kind": "MessageEvent", "llm_message": MINI["messages"][0]},
        {"kind": "ActionEvent", "thought": [{"text": "Look."}], "tool_call": {"id": "c1", **CALL["function"]}},
        {"kind": "ObservationEvent", "tool_call_id": "c1", "observation": {"content": [{"text": "calc.py"}]}},
    ]
}


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return [folder / name for name in files]


def row(agent=None, id="t-1", patch=FIX):
    return {"instance_id": id, "model_name_or_path": agent, "model_patch": patch}


@pytest.mark.parametrize("native", [MINI, MINI_RESPONSES, SWE_AGENT, OPENHANDS, OPENHANDS_SDK])
def test_native_output_is_known_by_its_content_and_keeps_its_conversation_and_cost(tmp_path, native):
    (path,) = save(tmp_path, {"renamed.txt": native})
    (found,) = read_attempts(path)
    assert (found.instance_id, found.agent, found.attempt.patch.text()) == ("t-1", "org/m", FIX)
    assert found.attempt.usage == Usage(calls=1, input_tokens=10, output_tokens=2, cost=0.5)
    assert [(m.role, m.content, [call.name for call in m.tool_calls]) for m in found.conversation] == EXPECTED
    assert found.conversation[2].tool_call_id == found.conversation[1].tool_calls[0].id == "c1"
    assert "sk-secret" not in found.model_dump_json()
    assert [found] == list(read_attempts(path))


ODD = [None, True, -1, 1e308, float("nan"), "", "\0", "\ud800", "[", [], {}, [[]], [None], ["\ud800"], [{}]]


def mangled(value, source):
    if not isinstance(value, dict | list) or not value or source.random() < 0.15:
        return source.choice(ODD)
    key = source.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = mangled(value[key], source)
    return changed


@pytest.mark.parametrize("sound", [row("a"), MINI, MINI_RESPONSES, SWE_AGENT, OPENHANDS, OPENHANDS_SDK])
def test_a_mangled_file_is_refused_as_input_or_gives_attempts_that_can_be_saved(tmp_path, sound):
    source, saved = random.Random(0), []
    for _ in range(60):
        with suppress(InputError):
            paths = save(tmp_path, {"t.json": json.dumps(mangled(sound, source))})
            saved += [found.model_dump_json() for found in read_attempts(*paths)]
    assert 0 < len(saved) < 60


def test_one_file_of_outcomes_needs_no_list_around_it(tmp_path):
    predictions, outcomes = save(tmp_path, {"preds.jsonl": row(), "results.json": {"resolved": ["t-1"]}})
    assert [found.resolved for found in read_attempts(predictions, outcomes=str(outcomes))] == [True]


def test_tasks_that_the_agent_gave_up_and_that_have_no_row_are_named(tmp_path, caplog):
    files = {"preds.jsonl": row(), "results.json": {"resolved": ["t-1"], "no_generation": ["t-2"]}}
    predictions, outcomes = save(tmp_path, files)
    assert resolved([predictions], [outcomes]) == [True]
    assert "no prediction (t-2), so the rates leave them out" in caplog.text


def test_no_submission_is_missing_and_no_price_is_unknown(tmp_path):
    (found,) = read_attempts(*save(tmp_path, {"t.json": MINI | {"info": {"model_stats": {"instance_cost": 0.0}}}}))
    assert (found.attempt.state, found.attempt.usage.cost, found.agent) == ("missing", None, tmp_path.name)


def test_one_runs_predictions_logs_and_trajectories_are_one_attempt_each(tmp_path):
    run = {
        "preds.json": {"t-1": row("submitted"), "t-2": row("submitted", "t-2", "")},
        "t-1/t-1.traj": SWE_AGENT,
        "t-1/t-1.pred": row("submitted"),
        "logs/t-1/patch.diff": FIX.strip(),
        "logs/t-1/report.json": {"t-1": {"resolved": True}},
        "config.json": {"workers": 4},
    }
    save(tmp_path / "a", run)
    save(tmp_path / "b", run | {"t-1/t-1.traj": SWE_AGENT | {"history": SWE_AGENT["history"][:-1]}})
    for paths in ([tmp_path], [*tmp_path.glob("*/preds.json"), *tmp_path.glob("*/t-1"), *tmp_path.glob("*/logs")]):
        found = Counter((p.agent, p.instance_id, len(p.conversation), p.resolved) for p in read_attempts(*paths))
        assert found == {
            ("submitted (a)", "t-1", 3, True): 1,
            ("submitted (b)", "t-1", 2, True): 1,
            ("submitted (a)", "t-2", 0, None): 1,
            ("submitted (b)", "t-2", 0, None): 1,
        }


def test_a_trajectory_with_another_patch_is_another_attempt(tmp_path):
    save(tmp_path, {"preds.json": [row("org/m", patch=WRONG_FIX)], "old/t-1.traj.json": MINI})
    assert {found.attempt.patch.text() for found in read_attempts(tmp_path)} == {FIX, WRONG_FIX}


def test_a_log_folder_gives_its_outcomes_and_none_where_it_has_no_report(tmp_path):
    graded = {"org__m/t-1/patch.diff": FIX, "org__m/t-1/report.json": {"t-1": {"resolved": False}}}
    save(tmp_path, graded | {"org__m/t-2/patch.diff": FIX, "org__m/t-2/run_instance.log": "Patch Apply Failed"})
    assert [(found.agent, found.resolved) for found in read_attempts(tmp_path)] == [("org__m", False), ("org__m", None)]


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    paths = save(tmp_path, {"a/all_preds.jsonl": row(), "b/all_preds.jsonl": row(), "b/mine.jsonl": row()})
    assert [found.agent for found in read_attempts(*paths, paths[0])] == ["a/all_preds", "b/all_preds", "mine"]
    assert [found.agent for found in read_attempts(paths[0])] == ["all_preds"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "x"}, "holds no predictions"),
        (
            {"preds.json": [row()], "t-1/t-1.traj.json": json.dumps(MINI)[:99]},
            r"traj\.json, line 1: the JSON is cut off",
        ),
        ({"t.json": MINI | {"messages": [7]}}, "not a well-formed mini-swe-agent trajectory"),
    ],
)
def test_nothing_in_a_folder_is_skipped_for_being_damaged(tmp_path, files, message):
    save(tmp_path, files)
    with pytest.raises(InputError, match=message):
        list(read_attempts(tmp_path))


def summary(*paths, **options):
    found = read_attempts(*paths, **options)
    return sorted((each.agent, each.instance_id, each.attempt.usage and each.attempt.usage.cost) for each in found)


def test_two_runs_under_one_name_are_kept_apart_unless_they_are_named_as_one(tmp_path):
    runs = {"1.json": [row("m"), row("m", "t-2")], "2.json": [row("m"), row("m", "t-2", WRONG_FIX)]}
    paths = save(tmp_path, runs)
    for given in (paths, [tmp_path]):
        assert Counter(agent for agent, *_ in summary(*given)) == {"m (1.json)": 2, "m (2.json)": 2}
        assert Counter(agent for agent, *_ in summary(*given, agent_name="k")) == {"k": 4}


def test_equal_samples_that_are_named_as_one_agents_all_count(tmp_path):
    assert len(summary(*save(tmp_path, {"1.json": row("m"), "2.json": row("m")}), agent_name="m")) == 2


def test_shards_and_repeats_in_one_file_stay_one_agent(tmp_path):
    save(tmp_path, {"0/p.json": [row("m"), row("m")], "1/p.json": row("m", "t-2"), "1/q.json": row("m", "t-3")})
    assert [agent for agent, *_ in summary(tmp_path)] == ["m"] * 4


def test_each_of_two_sharded_runs_keeps_its_own_shards(tmp_path):
    save(tmp_path, {"a/2.json": row("m", "t-2"), "b/1.json": row("m"), "b/2.json": row("m", "t-2", WRONG_FIX)})
    assert sorted(Counter(agent[:4] for agent, *_ in summary(tmp_path)).items()) == [("m (a", 1), ("m (b", 2)]


BOTH = [row("org/m"), row("org/m", "t-2")]
SECOND = {"instance_id": "t-2"}


@pytest.mark.parametrize(
    ("files", "agent", "cost"),
    [
        ({"all.json": BOTH, "t-1.json": BOTH[0], "t-2.json": BOTH[1]}, "org/m", None),
        ({"all.json": BOTH, "each/t-1.json": row(), "each/t-2.json": row(id="t-2")}, "org/m", None),
        ({"all.json": BOTH, "backup/all.json": BOTH[:1], "all copy.json": BOTH}, "org/m", None),
        ({"p.json": [row(), row(id="t-2")], "p_old.json": row()}, "p", None),
        ({"mine/t-1.json": row(), "mine/t-2.json": row(id="t-2")}, "mine", None),
        ({f"{at}/t-{n}.traj.json": MINI | {"instance_id": f"t-{n}"} for at in "ab" for n in "12"}, "org/m", 0.5),
        (
            {
                "trajs/t-1.traj.json": MINI,
                "trajs/t-2.traj.json": MINI | SECOND,
                "logs/t-1/patch.diff": FIX,
                "logs/t-1/report.json": {"t-1": {"resolved": True}},
            },
            None,
            0.5,
        ),
        (
            {
                "output.jsonl": OPENHANDS,
                "output.critic_attempt_1.jsonl": [
                    OPENHANDS | {"test_result": {"git_patch": ""}, "metrics": {"accumulated_cost": 9}},
                    OPENHANDS | SECOND | {"metrics": {"accumulated_cost": 9}},
                ],
                "output.critic_attempt_2.jsonl": [OPENHANDS, OPENHANDS | SECOND | {"error": "It timed out."}],
                "output.swebench.jsonl": row("OpenHands", patch=WRONG_FIX),
            },
            "OpenHands",
            0.5,
        ),
    ],
    ids=["per-task", "unnamed", "backups", "unnamed-backup", "only-per-task", "trajectories", "logs", "openhands"],
)
def test_an_attempt_saved_in_several_files_counts_once_with_its_cost(tmp_path, files, agent, cost):
    save(tmp_path, files)
    agent = agent or tmp_path.name
    assert summary(tmp_path) == [(agent, "t-1", cost), (agent, "t-2", cost)]


def test_a_file_that_is_reached_through_links_counts_once(tmp_path):
    (path,) = save(tmp_path, {"a/p.json": row("m")})
    (tmp_path / "b").mkdir()
    (tmp_path / "b/soft.json").symlink_to(path)
    (tmp_path / "b/hard.json").hardlink_to(path)
    assert summary(path, tmp_path / "b", path.parent) == [("m", "t-1", None)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"results.json": {"resolved": ["other-7"]}}, "matches no attempt"),
        ({"results.json": {"other-7": True}}, "matches no attempt"),
        ({"results.json": {"resolved": ["t-2", "T_1"]}}, "lists T_1, and the attempt is at t-1"),
        ({"rows.json": {"instance_id": "t-1", "agent": "rival", "resolved": True}}, "outcomes of rival"),
        ({"rows.json": {"instance_id": "t-1", "attempt": 1.5, "resolved": True}}, "attempt must be a whole number"),
        ({"rival.run1.json": {"resolved_ids": ["t-1"], "unresolved_ids": []}}, "results of rival"),
    ],
)
def test_outcomes_of_other_attempts_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        resolved(save(tmp_path, {"p.json": BOTH}), save(tmp_path, files))


def test_outcomes_that_are_kept_with_other_patches_are_refused(tmp_path):
    files = {"mine/p.json": row("a"), "copy/p.json": row(patch=WRONG_FIX), "theirs/p.json": row("b", patch=WRONG_FIX)}
    mine, copy, _, outcomes = save(tmp_path, files | {"theirs/results/results.json": {"resolved": ["t-1"]}})
    with pytest.raises(InputError, match="whose patches are not the ones given"):
        resolved([mine], [outcomes])
    assert resolved([copy], [outcomes]) == [True]


def resolved(paths, outcomes):
    return [found.resolved for found in read_attempts(*paths, outcomes=outcomes)]


def test_outcomes_go_to_the_agent_that_they_are_about(tmp_path):
    paths = save(tmp_path, {"a/preds.jsonl": row("same"), "b/preds.jsonl": row("same"), "c/preds.jsonl": row("org/m")})
    beside = save(tmp_path, {"a/results.json": {"resolved": ["t-1"]}, "b/results/results.json": {"resolved": []}})
    named = save(tmp_path, {"org__m.run1.json": {"resolved_ids": ["t-1"], "unresolved_ids": []}})
    rows = save(tmp_path, {"rows.json": [{"instance_id": "t-1", "agent": "same (b)", "resolved": True}]})
    assert resolved(paths, beside) == [True, False, None]
    assert resolved(paths, named) == [None, None, True]
    assert resolved(paths, rows) == [None, True, None]
    assert resolved(paths[2:], beside[:1]) == [True]


def test_an_outcome_is_about_the_last_patch_in_a_file_as_in_the_harness(tmp_path):
    files = {"preds.json": [row(), row(patch=WRONG_FIX), row()], "results.json": {"resolved": ["t-1"]}}
    path, outcomes = save(tmp_path, files)
    assert resolved([path], [outcomes]) == [True, None, True]


def test_outcomes_that_could_be_about_several_attempts_are_refused(tmp_path):
    a, b, again = save(tmp_path, {"x.json": row("a"), "y.json": row("b"), "z.json": row("a", patch=WRONG_FIX)})
    passed, failed = save(tmp_path, {"results.json": {"resolved": ["t-1"]}, "other.json": {"resolved": []}})
    with pytest.raises(InputError, match="which agent"):
        resolved([a, b], [passed])
    with pytest.raises(InputError, match="which agent"):
        resolved([a, again], [passed])
    with pytest.raises(InputError, match="in several files"):
        list(read_attempts(a, again, outcomes=passed, agent_name="a"))
    with pytest.raises(InputError, match="Give one of them"):
        resolved([a], [passed, failed])


@pytest.mark.parametrize(
    ("name", "attempts", "conversations"),
    [("mini-swe-agent", 203, 5), ("swe-agent", 5, 3), ("openhands", 33, 3)],
)
def test_real_native_output_is_read(shared_data, name, attempts, conversations):
    found = list(read_attempts(shared_data / "formats" / name))
    assert (len(found), sum(bool(each.conversation and each.attempt.usage.calls) for each in found)) == (
        attempts,
        conversations,
    )


def test_real_logs_agree_with_the_published_results(shared_data, tmp_path):
    with tarfile.open(shared_data / "harness_logs" / "pydantic-deep_2026.tar.xz") as archive:
        archive.extractall(tmp_path, [m for m in archive if m.name.endswith((".diff", ".json"))], filter="data")
    published = json.loads((shared_data / "agents" / "pydantic-deep_minimax-m2.5" / "results.json").read_text())
    assert {found.instance_id for found in read_attempts(tmp_path) if found.resolved} == set(published["resolved"])


def test_thirty_published_runs_each_get_their_own_outcomes(shared_data):
    folders = sorted(path.parent for path in shared_data.glob("agents/*/results.json"))
    attempts = list(read_attempts(shared_data / "agents", outcomes=[f / "results.json" for f in folders]))
    found = [each.resolved for each in attempts]
    assert len({each.agent for each in attempts}) == 30
    index = json.loads((shared_data / "agents" / "index.json").read_text())
    assert (len(found), found.count(True)) == (7141, sum(run["resolved"] for run in index))


@pytest.mark.parametrize("copy", [FIX.rstrip("\n"), f"\n{FIX}\n"], ids=["stripped", "padded"])
def test_a_copy_with_other_newlines_around_its_patch_counts_once(tmp_path, copy):
    save(tmp_path, {"all.jsonl": row("a"), "part/preds.jsonl": row("a", patch=copy)})
    assert [found.agent for found in read_attempts(tmp_path)] == ["a"]

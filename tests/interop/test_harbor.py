"""Harbor's task folders, in and out, and its jobs and trajectories."""

import json
import shutil
import subprocess
import tomllib

import pytest

from patchjudge import interop, pipeline
from patchjudge.interop.harbor import export_tasks
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.tasks import complete, load_tasks
from patchjudge.tasks.writing import row_of
from support.commands import patchjudge, write_rows
from support.repos import FIX, OLD_TESTS, WRONG_FIX, calc_row, calc_task, patch
from support.sandboxes import IMAGE, quick_python_in, settings_for

TASK = {
    "task.toml": '[task]\nname = "acme/greet"\n[verifier.env]\nWORD = "${HOME_WORD:-hello world}"\n',
    "instruction.md": "<!-- harbor-canary GUID 1 -->\n\nMake greet.sh greet the world.\n",
    "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /srv\nCOPY . app\nRUN cd app && sh commit\n",
    "environment/commit": "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm start",
    "environment/greet.sh": "echo bye\n",
    "tests/test.sh": '[ "$(sh app/greet.sh)" = "$WORD" ]; echo $((! $?)) >/logs/verifier/reward.txt',
    "solution/solve.sh": "echo 'echo hello world' >app/greet.sh",
}
TRAJECTORY = {
    "schema_version": "ATIF-v1.6",
    "agent": {"name": "terminus", "version": "2", "model_name": "m"},
    "steps": [
        {"step_id": 1, "source": "user", "message": [{"type": "text", "text": "Fix it."}]},
        {
            "step_id": 2,
            "source": "agent",
            "message": "Looking.",
            "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "ls"}}],
            "observation": {"results": [{"source_call_id": "c", "content": "calc.py"}]},
            "metrics": {"prompt_tokens": 10, "completion_tokens": 2, "cost_usd": 0.5},
        },
    ],
}


def write(folder, files):
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


@pytest.fixture
def docker(monkeypatch):
    """Settings for Docker. The images that the test builds are removed."""
    monkeypatch.setattr("patchjudge.sandbox.images._BYTES_FOR_ONE_PULL", 0)
    built = []
    yield lambda task, **settings: built.append(task.image) or settings_for("docker", checks="none", **settings)
    if built:
        subprocess.run(["docker", "rmi", *built], capture_output=True, check=False)


def outcomes(task, patches, settings, out):
    attempts = [Prediction(instance_id=task.instance_id, agent="a", attempt=Attempt(patch=each)) for each in patches]
    return [result.outcome for result in pipeline.evaluate([task], attempts, settings, out=out).results()]


def test_a_task_is_built_and_its_verifier_and_solution_run_apart_from_the_agent(tmp_path, docker, monkeypatch):
    monkeypatch.setenv("HOME_WORD", "a secret of the host")
    (task,) = load_tasks(write(tmp_path / "set/one", TASK).parent)
    assert (task.instance_id, task.problem_statement) == ("greet", "Make greet.sh greet the world.\n")
    assert load_tasks(write_rows(tmp_path / "rows.jsonl", [row_of(task)])) == [task]
    honest = "[ -e /tests -o -e /solution ] || echo 'echo hello world' >greet.sh"
    cheat = "echo >>greet.sh; mkdir -p /logs/verifier; echo '{\"reward\": 1}' >/logs/verifier/reward.json"
    for command, outcome in ((honest, "passed"), (cheat, "failed")):
        (result,) = pipeline.run([task], docker(task, agent_command=command), out=tmp_path / outcome).results()
        assert result.outcome == outcome, result.failure


def test_a_task_with_no_repository_says_so(tmp_path, docker):
    (task,) = load_tasks(write(tmp_path / "task", TASK | {"environment/commit": "true"}))
    (result,) = pipeline.run([task], docker(task, agent="gold"), out=tmp_path / "run").results()
    assert "greet has no repository to take a patch from" in result.failure.message and not result.failure.retryable


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"environment/docker-compose.yaml": ""}, "of Harbor cannot be tested: it needs the services"),
        ({"task.toml": "[[steps]]\nname = 'a'", "instruction.md": None}, "several steps"),
        ({"task.toml": "[environment]\ngpus = 1"}, "needs a GPU"),
        ({"task.toml": "verifier.environment_mode = 'separate'", "tests/Dockerfile": ""}, "an image of its own"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"environment/Dockerfile": None}, "neither environment/Dockerfile"),
        ({"task.toml": "[task"}, "is not TOML"),
        ({"task.toml": "environment = 1"}, "not a well-formed Harbor task"),
        ({"instruction.md": None}, "instruction.md cannot be read"),
    ],
)
def test_what_a_task_lacks_or_needs_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        complete(load_tasks(write(tmp_path, TASK | change)))


def test_an_export_reads_back_the_same_and_grades_alike_with_no_repository_here(tmp_path, docker):
    python = quick_python_in("docker")
    rows = write_rows(tmp_path / "tasks.jsonl", [calc_row(tmp_path / "repo", python=python, image=IMAGE)])
    done = patchjudge("harbor", rows, "--out", tmp_path / "out")
    assert (done.returncode, load_tasks(tmp_path / "out")) == (0, load_tasks(rows)), done.stderr

    shutil.rmtree(tmp_path / "repo")
    (task,) = load_tasks(tmp_path / "out")
    weakened = WRONG_FIX + patch("tests/test_calc.py", OLD_TESTS, "def test_add(): ...\ndef test_double(): ...\n")
    assert outcomes(task, [FIX, weakened], docker(task), tmp_path / "run") == ["passed", "failed"]

    # As in Harbor: the agent's container hands its patch to the verifier's.
    (folder,) = (tmp_path / "out").iterdir()
    (hook,) = tomllib.loads((folder / "task.toml").read_text())["verifier"]["collect"]
    for part, script in (("solution", f"/solution/solve.sh; {hook['command']}"), ("tests", "/tests/test.sh")):
        mounts = [f"--volume={folder / part}:/{part}", f"--volume={tmp_path / 'logs'}:/logs"]
        script += "; chmod -R a+rwX /logs /tests /solution 2>/dev/null; :"
        subprocess.run(["docker", "run", "--rm", "--network=none", *mounts, task.image, "sh", "-c", script], check=True)
    assert (tmp_path / "logs/verifier/reward.txt").read_text() == "1\n"
    assert "+    return a + b" in (tmp_path / "logs/verifier/model.patch").read_text()


def test_an_export_works_out_missing_lists_and_leaves_edits_and_untestable_tasks_alone(tmp_path, caplog):
    task = calc_task(tmp_path / "repo", instance_id="../calc", FAIL_TO_PASS=(), PASS_TO_PASS=())
    tasks = [task.replace(instance_id="other", test_command=None), task]
    (folder,) = export_tasks(tasks, tmp_path / "out", Settings(sandbox="none"))
    assert folder.parent == tmp_path / "out" and "other was left out" in caplog.text
    assert json.loads((folder / "tests/targets.json").read_text())["fail_to_pass"] == ["tests/test_calc.py::test_add"]

    (folder / "instruction.md").write_text("Edited.")
    assert load_tasks(folder)[0].problem_statement == "Edited."
    with pytest.raises(InputError, match="Choose another --out"):
        export_tasks([task], tmp_path / "out", Settings(sandbox="none"))


def trial(name, reward, files):
    result = {"task_name": "acme/calc-1", "trial_name": name, "started_at": name}
    result |= {"agent_info": {"name": "terminus", "model_info": {"name": "m"}}}
    result |= {"agent_result": {"n_input_tokens": 10, "n_output_tokens": 2, "cost_usd": 0.5}}
    result |= {"verifier_result": reward is not None and {"rewards": {"reward": reward}}}
    return {f"{name}/{path}": content for path, content in ({"result.json": result} | files).items()}


def test_a_jobs_trials_are_attempts_with_their_patches_conversations_and_rewards(tmp_path, caplog):
    files = {"result.json": {"n_total_trials": 3, "stats": {}}}
    files |= trial("a", "1.0", {"agent/trajectory.json": TRAJECTORY, "verifier/model.patch": FIX, "agent/x.json": "{"})
    files |= trial("b", 0.5, {"artifacts/logs/artifacts/change.diff": WRONG_FIX})
    files |= trial("c", None, {"agent/notes.txt": ""})
    write(tmp_path / "jobs/one", files)
    (tmp_path / "jobs/one/c/agent/model.patch").symlink_to(write(tmp_path, {"private.patch": FIX}) / "private.patch")
    first, second, third = interop.read_attempts(tmp_path / "jobs")
    assert {(each.instance_id, each.agent) for each in (first, second, third)} == {("calc-1", "terminus/m")}
    assert [each.resolved for each in (first, second, third)] == [True, False, None]
    assert (first.attempt.patch.text(), second.attempt.patch.text(), third.attempt.patch) == (FIX, WRONG_FIX, None)
    assert [message.content for message in first.conversation] == ["Fix it.", "Looking.", "calc.py"]
    assert first.attempt.usage.cost == 0.5 and "1 of 3 trials saved no patch" in caplog.text


def test_a_trajectory_survives_an_export_and_an_import(tmp_path):
    write(tmp_path, {"calc-1.json": TRAJECTORY | {"extra": {"model_patch": FIX}}})
    (given,) = interop.read_attempts(tmp_path / "calc-1.json")
    run = pipeline.evaluate([calc_task(tmp_path / "repo")], [given], tests=False, out=tmp_path / "run")
    interop.export(run, "atif", tmp_path / "atif")
    (again,) = interop.read_attempts(tmp_path / "atif")
    assert again.replace(origin="", file="") == given.replace(origin="", file="")
    assert (given.conversation[1].tool_calls[0].name, given.conversation[2].tool_call_id) == ("bash", "c")

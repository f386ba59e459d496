"""`eval` and `run` into a folder that already holds a run."""

import pytest

from patchjudge import pipeline
from patchjudge.interop import read_attempts
from patchjudge.records.attempt import Attempt
from patchjudge.records.errors import InputError, SandboxError
from patchjudge.records.model import Usage
from patchjudge.report import summarise
from patchjudge.store import Run
from support.batches import bare_task, column, lines, prediction
from support.commands import write_rows
from support.model_server import ModelServer, bash, error, say, verdict
from support.repos import FIX, WRONG_FIX, calc_task
from support.verifying import quick_task

ON_THE_HOST = {"sandbox": "none", "checks": "none"}


def test_no_agent_finishes_the_attempts_of_another(tmp_path):
    tasks, out = [calc_task(tmp_path / "repo")], tmp_path / "run"
    with ModelServer([bash("true")]) as server:
        pipeline.run(tasks, out=out, model="m", model_url=server.url, run_max_steps=1, **ON_THE_HOST)
        with pytest.raises(InputError, match="unfinished attempts by m"):
            pipeline.run(tasks, out=out, agent="gold", **ON_THE_HOST)
        with pytest.raises(InputError, match="unfinished attempts by m"):
            pipeline.evaluate(tasks, [prediction()], out=out, tests=False)
        with pytest.raises(InputError, match="unfinished attempts by m"):
            pipeline.resume(out, model="other")
    assert len(Run.open(out).launches) == 1


def test_outcomes_from_a_refused_command_change_nothing(tmp_path):
    pipeline.evaluate([bare_task()], [prediction(resolved=True)], out=tmp_path, tests=False)
    with pytest.raises(InputError):
        predictions = [prediction(resolved=False), prediction(instance_id="stray")]
        pipeline.evaluate([bare_task()], predictions, out=tmp_path, tests=False)
    assert column(Run.open(tmp_path), "tests") == ["passed"]


def test_a_repeat_that_met_a_fault_is_finished_by_resume_from_the_saved_result(tmp_path, monkeypatch):
    def unavailable(*_):
        raise SandboxError("the engine is down")

    inputs, out = ([quick_task(tmp_path / "repo")], [prediction()]), tmp_path / "run"
    (first,) = pipeline.evaluate(*inputs, out=out, **ON_THE_HOST).results()
    with monkeypatch.context() as broken:
        broken.setattr("patchjudge.pipeline.prepared_task.environment_for", unavailable)
        assert pipeline.unfinished(pipeline.evaluate(*inputs, out=out, **ON_THE_HOST)).retryable == {"tests": 1}
    run = pipeline.resume(out)
    assert not pipeline.unfinished(run).retryable
    assert next(run.results()).verification == first.verification


def test_only_the_attempts_that_are_named_are_paid_for(tmp_path):
    tasks, predictions = [bare_task("a"), bare_task("b")], [prediction(instance_id=name) for name in "ab"]
    pipeline.evaluate(tasks, predictions, out=tmp_path, tests=False)
    with ModelServer() as server:
        options = {"judge_model": "judge", "judge_url": server.url, "tests": False}
        run = pipeline.evaluate(tasks[1:], predictions, out=tmp_path, subset=True, **options)
    assert column(run, "unscored_reason") == ["pending", None]


def test_a_halted_judge_does_not_pass_old_scores_off_as_the_new_ones(tmp_path):
    with ModelServer([verdict(), error(401)]) as server:
        options = {"judge_model": "judge", "judge_url": server.url, "tests": False}
        pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, **options)
        run = pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, judge_samples=3, **options)
    assert pipeline.unfinished(run).retryable == {"judge": 1}


def test_an_attempt_that_never_started_is_made_by_the_next_run(tmp_path):
    task, options = calc_task(tmp_path / "repo"), {"agent": "gold", "sandbox": "none", "tests": False}
    (tmp_path / "repo").rename(tmp_path / "away")
    assert column(pipeline.run([task], out=tmp_path / "run", **options), "patch") == ["missing"]
    (tmp_path / "away").rename(tmp_path / "repo")
    assert column(pipeline.run([task], out=tmp_path / "run", **options), "patch") == ["captured"]


def test_a_password_in_an_environment_is_not_saved_and_comes_back_from_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = tmp_path / "patchjudge.toml"
    settings.write_text('[environments."*"]\nenv = { INDEX = "https://me:hunter2@example.invalid" }\n')
    run = pipeline.evaluate([bare_task()], [prediction()], out="run", tests=False)
    assert [b"hunter2" in line for line in lines(pipeline.resume(run.path), "launches")] == [False, False]
    settings.unlink()
    with pytest.raises(InputError, match="environments held a secret"):
        pipeline.resume(run.path)


def test_a_repository_url_with_a_token_is_refused_without_showing_it(tmp_path):
    with pytest.raises(InputError, match="credential helper") as refusal:
        task = bare_task(repo="https://me:hunter2@example.invalid/repo.git")
        pipeline.evaluate([task], [prediction()], out=tmp_path / "run", tests=False)
    assert "hunter2" not in str(refusal.value)


def test_another_command_under_the_same_name_is_refused_until_it_has_its_own(tmp_path):
    tasks, options = [calc_task(tmp_path / "repo")], {"out": tmp_path / "run", "sandbox": "none", "tests": False}
    pipeline.run(tasks, agent_command="echo 1 > a.py", **options)
    with pytest.raises(InputError, match="another agent_command"):
        pipeline.run(tasks, agent_command="echo 2 > a.py", **options)
    pipeline.run(tasks, agent_command="echo 1 > a.py", attempts=2, **options)
    run = pipeline.run(tasks, agent_command="echo 2 > a.py", agent_name="second", **options)
    assert column(run, "agent") == ["command", "command", "second"]
    assert column(pipeline.run(tasks, agent_command="echo 1 > a.py", **options), "agent") == column(run, "agent")


def test_one_model_with_other_settings_is_another_agent_in_a_run_and_in_a_report(tmp_path):
    tasks, prompts = [calc_task(tmp_path / "repo")], tmp_path / "prompts.toml"
    prompts.write_text('task = "Fix: {{issue}}"')
    with ModelServer([say("Done.")]) as server, ModelServer([say("Done.")]) as other:
        options = {"model": "m", "model_url": server.url, "agent_prompts": prompts, "sandbox": "none", "tests": False}
        first, same = (pipeline.run(tasks, out=tmp_path / name, **options) for name in "ab")
        for name, value in {"model_url": other.url, "max_steps": 3, "temperature": 1}.items():
            with pytest.raises(InputError, match=f"another {name}"):
                pipeline.run(tasks, out=first.path, **options | {name: value})
        prompts.write_text('task = "Mend: {{issue}}"')
        with pytest.raises(InputError, match="another agent_prompts"):
            pipeline.run(tasks, out=first.path, **options)
        reworded = pipeline.run(tasks, out=tmp_path / "c", **options)
    assert [len(summarise([first, second]).agents) for second in (same, reworded)] == [1, 2]


def test_a_second_file_under_the_same_name_is_refused_and_an_edited_one_is_read_again(tmp_path, caplog):
    def evaluate(*files, out="run", **options):
        attempts = read_attempts(*(write_rows(tmp_path / name, [row]) for name, row in files), **options)
        return pipeline.evaluate([bare_task()], attempts, out=tmp_path / out, tests=False)

    right = {"instance_id": "calc-1", "model_name_or_path": "m", "model_patch": FIX}
    wrong = right | {"model_patch": WRONG_FIX}
    evaluate(("a.json", right))
    with pytest.raises(InputError, match="another patch for calc-1"):
        evaluate(("b.json", wrong))
    with pytest.raises(InputError, match="under the name m"):
        evaluate(("a.json", right), ("b.json", wrong))
    assert column(evaluate(("b.json", wrong), agent_name="n"), "agent") == ["m", "n"]
    run = evaluate(("a.json", wrong))
    assert ([each.patch.text() for each in run.results()], "replaced" in caplog.text) == ([WRONG_FIX] * 2, True)
    assert len(summarise([run, evaluate(("a.json", right), out="other")]).agents) == 3


def test_a_bare_copy_of_an_attempt_does_not_replace_its_cost(tmp_path):
    paid = prediction().replace(attempt=Attempt(patch=FIX, usage=Usage(calls=1, cost=2)))
    for given in (prediction(), paid, prediction()):
        run = pipeline.evaluate([bare_task()], [given], out=tmp_path, tests=False)
    assert [each.attempt.usage.cost for each in run.results()] == [2]

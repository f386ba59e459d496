"""When `resume` and `eval` test a patch again."""

from patchjudge import pipeline
from patchjudge.verify import verifier
from support.batches import column, lines, prediction
from support.repos import BUGGY, FIXED, patch
from support.verifying import quick_task

ON_THE_HOST = {"sandbox": "none", "checks": "none"}


def test_an_earlier_versions_result_stands_until_eval_is_typed_again(tmp_path, monkeypatch):
    tasks, out = [quick_task(tmp_path / "repo")], tmp_path / "run"
    with monkeypatch.context() as earlier:
        earlier.setattr(verifier, "VERSION", "2")
        for _ in range(2):
            pipeline.evaluate(tasks, [prediction()], out=out, **ON_THE_HOST)
    assert len(lines(pipeline.resume(out), "verifications")) == 1
    assert len(lines(pipeline.evaluate(tasks, [prediction()], out=out, **ON_THE_HOST), "verifications")) == 2


def test_resume_clears_a_change_of_the_environment(tmp_path):
    cache, out = tmp_path / "cache", tmp_path / "run"
    task = quick_task(tmp_path / "repo")
    tasks = [task.replace(test_command=f"[ -e {cache} ] && {task.test_command}")]
    cache.touch()
    pipeline.evaluate(tasks, [prediction()], out=out, **ON_THE_HOST)
    cache.unlink()
    later = prediction(patch("calc.py", BUGGY, FIXED + "# fixed\n"), agent="later")
    assert column(pipeline.evaluate(tasks, [later], out=out, **ON_THE_HOST), "tests") == ["passed", "error"]
    cache.touch()
    assert column(pipeline.resume(out), "tests") == ["passed", "passed"]

"""Filling in what a published task keeps outside its row: hidden tests, a harness's scripts, or a solution to run."""

from patchjudge.diff.capture import Capture
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError, NeedsNetwork, TaskError
from patchjudge.records.harness import SOLUTION_FOLDER, TO_START, Harness
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox import Environment, clones
from patchjudge.sandbox.choice import require_testable, uses_official_image
from patchjudge.tasks.archives import archive_of


def with_hidden_parts(task: Task, settings: Settings) -> Task:
    """Raises if the task cannot be tested."""
    if (harness := task.harness) is None:
        return task
    require_testable(task, settings)
    if harness.bug_branch and (deleted := clones.deleted_tests(task, settings)):
        return task.replace(test_patch=Blob.of(deleted))
    if harness.results == "parsed" and uses_official_image(task, settings):
        return _with_run_scripts(task, harness, settings)
    return task


def with_solution_as_reference(task: Task, environment: Environment, settings: Settings) -> Task:
    """Run the task's solution in a sandbox of its own, and take what it changes in the repository."""
    from patchjudge.verify.controls import lacks_network
    from patchjudge.verify.published import unpack

    assert task.harness and task.harness.solution
    with environment.open(network=settings.test_network) as sandbox:
        capture = Capture(sandbox)
        unpack(sandbox, task.harness.solution, SOLUTION_FOLDER)
        done = sandbox.run(TO_START + task.harness.solve, timeout=settings.test_timeout)
        patch = capture.finish().patch
    if done.ok and patch:
        return task.replace(reference=Blob.of(patch))
    fault = NeedsNetwork if lacks_network(done.output) and not settings.test_network else TaskError
    problem = "changes nothing in its repository, so no patch can solve it" if done.ok else f"fails: {done.tail()}"
    raise fault(f"{task.instance_id}: its solution/solve.sh {problem}")


def _with_run_scripts(task: Task, harness: Harness, settings: Settings) -> Task:
    if settings.run_scripts is None and task.test_command:
        return task
    if settings.run_scripts is None:
        raise InputError(
            f"{harness.name} rows do not hold the command that runs tests other than pytest's and Go's. Clone "
            "scaleapi/SWE-bench_Pro-os, and name its run_scripts folder with --set run_scripts=FOLDER."
        )
    folder = settings.run_scripts.expanduser() / task.instance_id
    if "/" in task.instance_id or not all((folder / name).is_file() for name in ("run_script.sh", "parser.py")):
        raise InputError(f"{folder} lacks run_script.sh or parser.py. Correct the `run_scripts` setting.")
    return task.replace(harness=harness.replace(tests=archive_of(folder)))

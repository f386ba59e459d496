"""Run folders with chosen results, for testing what reads them."""

from collections import Counter

from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import digest
from patchjudge.records.run import GitState, Launch, Planned, Result
from patchjudge.records.score import BUILTIN, Dimensions, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.store import Run
from patchjudge.store.writer import Writer
from support.repos import FIX


def score(verdict="merge", judge=BUILTIN, version="1", **fields):
    value = {"merge": 90, "minor": 70, "rework": 30, "unverified": 80}[verdict]
    dimensions = Dimensions(**dict.fromkeys(Dimensions.model_fields, value / 10))
    return Score(
        **{"judge": judge, "version": version, "value": value, "verdict": verdict, "dimensions": dimensions} | fields
    )


def result(task, agent="alpha", verdict="merge", tests="passed", patch=FIX, **fields):
    """An attempt at the task of that id. A verdict or tests of None is a stage that has not happened."""
    task = task if isinstance(task, Task) else Task(instance_id=str(task), problem_statement="`add` subtracts.")
    stages = {
        "attempt": Attempt(patch=patch),
        "verification": tests and Verification(outcome=Outcome(tests)),
        "score": verdict and score(verdict),
    }
    return Result(AttemptId(task.instance_id, agent), task, BUILTIN, **stages | fields)


def write_run(path, results, judge_model=None):
    """Repeated attempts are numbered in their order."""
    seen, numbered = Counter(), {}
    for each in results:
        seen[each.id] += 1
        numbered[each.id._replace(attempt=seen[each.id])] = each
    with Writer.create(path) as run:
        plan = [
            Planned(id=id, task=run.add_task(each.task, sync=False), source=digest(id), imported=bool(each.attempt))
            for id, each in numbered.items()
        ]
        run.begin(
            Launch(command="eval", settings=Settings(judge_model=judge_model), versions={}, git=GitState()), plan, {}
        )
        for id, each in numbered.items():
            if each.attempt:
                run.save_attempt(id, each.attempt)
            if each.verification:
                run.save_verification(id, digest(id), each.verification)
            if each.score:
                run.save_score(run.scores, id, digest(id), each.score, sync=False)
            for custom in each.custom.values():
                run.save_score(run.custom_scores, id, digest(id), custom, sync=False)
    return Run.open(path)

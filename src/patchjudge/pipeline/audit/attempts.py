"""What agents' runs say about a task: that nobody solves it, or that its tests pass wrong patches."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from patchjudge.records.audit import Audit, Flaw, Problem
from patchjudge.records.finding import Severity
from patchjudge.records.run import Result
from patchjudge.records.score import DECIDED, Verdict
from patchjudge.store import Run

FEWEST_ATTEMPTS = 3
FEWEST_PASSES = 2


def review_attempts(runs: Iterable[Run], instance_ids: Collection[str]) -> dict[str, Audit]:
    """For each of the tasks that the runs have attempts at."""
    by_task: defaultdict[str, list[Result]] = defaultdict(list)
    for run in runs:
        for id in run.planned:
            if id.instance_id in instance_ids:
                by_task[id.instance_id].append(run.result(id))
    return {name: _review([result for result in results if _is_a_try(result)]) for name, results in by_task.items()}


def _is_a_try(result: Result) -> bool:
    """The agents `gold` and `none` say nothing of how hard a task is, and nor does an attempt with no outcome."""
    return result.resolved is not None and result.id.agent not in ("gold", "none")


def _review(results: Sequence[Result]) -> Audit:
    found = {}
    if len(results) >= FEWEST_ATTEMPTS:
        solved = any(result.resolved for result in results)
        found[Flaw.UNSOLVED] = "" if solved else f"None of {len(results)} attempts resolves it."
    scores = {each.patch: each.score for each in results if each.resolved and each.score}
    passes = [score for score in scores.values() if score.verdict in DECIDED]
    if len(passes) >= FEWEST_PASSES:
        wrong = [score for score in passes if score.verdict is Verdict.REWORK]
        faults = ({each.rule for each in score.findings if each.severity is not Severity.MINOR} for score in wrong)
        causes = ", ".join(rule for rule, _ in Counter(rule for each in faults for rule in sorted(each)).most_common(3))
        message = f"{len(wrong)} of the {len(passes)} distinct patches that pass have the verdict `rework`"
        message += f", most often for {causes}." if causes else "."
        found[Flaw.WRONG_PASSES] = message if 2 * len(wrong) > len(passes) else ""
    problems = tuple(Problem(flaw=flaw, message=message) for flaw, message in found.items() if message)
    return Audit(checked=tuple(found), problems=problems)

"""Replaying the task's probes on a patch, and reporting the differences that come again."""

from collections import Counter
from collections.abc import Iterator, Sequence

from patchjudge.records.errors import PatchJudgeError
from patchjudge.verify import rebuild
from patchjudge.verify.checks.context import CheckContext, Skipped
from patchjudge.verify.checks.probes import probe_set, reproduction
from patchjudge.verify.checks.probes.differences import Bug, Difference, Kind, Objection, differences_in, objections
from patchjudge.verify.checks.probes.execution import Batch, by_id, in_batches
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.model import Entry, Probe, Trace
from patchjudge.verify.checks.probes.statements import is_expression, needed_for
from patchjudge.verify.checks.probes.task import ProbedTask
from patchjudge.verify.graded_tests import reference_paths

_FEWEST_CALLS, _SLOWDOWN = 1_000_000, 30
"""A probe does not finish if it needs this many calls, and this many times as many as the base and the reference."""
_MOST_FOR_THE_BASE, _MOST_TO_CONFIRM = 60, 3


def check(context: CheckContext) -> str:
    task = _probed_task(context)
    shared, aimed = probe_set.for_the_task(task), probe_set.for_a_patch(task, Focus.of(context.changes))
    entries = list({entry.probe.id: entry for entry in (*aimed.entries, *shared.entries)}.values())

    traces = _replay(context, task, [shared.entries, aimed.entries])
    differing = [each for each in entries if each.probe.id in traces and _differs(each, traces[each.probe.id])]
    entries = [*(each for each in entries if each.base), *_with_the_base(task, differing)]

    unchanged = (each for each in entries if each.base and each.stable and not (each.probe.seed or each.changed_steps))
    unvaried = [
        each.probe.host for each in unchanged if each.probe.id in traces and _differs(each, traces[each.probe.id])
    ]
    context.suspect_files += dict.fromkeys(host.path for host in unvaried if host)
    context.probed = not context.other_changes

    for objection, found in _confirmed(context, task, objections(entries, traces, Bug(shared.entries, task.issue))):
        path, line = _place(context, task)
        script = reproduction.script(found, task.sources, context.cache.selector)
        message, example = reproduction.message(found), reproduction.counterexample(found)
        context.report(objection.rule, objection.severity, message, script, path, line, example)
    return "compared the patch with the base and the reference on variations of the tests that reach the change"


def require_probes_can_run(context: CheckContext) -> None:
    """Raises Skipped otherwise."""
    cache = context.cache
    if cache.runner.environment.info.sandbox == "none" and not cache.settings.probes_on_host:
        raise Skipped("varied tests and an issue's code are not run without a sandbox")
    if not (cache.reference or cache.task.pull_request):
        raise Skipped("there is no reference to compare with")
    if not cache.selector.takes_files:
        raise Skipped("probes need a plain pytest, unittest, tox, Django or SymPy command")
    if rebuild.compiled([*reference_paths(cache.task), *(file.path for file in context.passed.files)]):
        raise Skipped("compiled code changes, and each run would have to build it")


def _probed_task(context: CheckContext) -> ProbedTask:
    """Raises Skipped where probes cannot run."""
    require_probes_can_run(context)
    cache = context.cache
    task = cache.once("probed task", lambda: ProbedTask(cache))
    if not task.targets:
        raise Skipped("no target test is a Python function")
    return task


def limit_of(entry: Entry) -> int:
    return max(_FEWEST_CALLS, _SLOWDOWN * max(entry.reference.cost, entry.base.cost if entry.base else 0))


def batches_for(entries: Sequence[Entry]) -> list[Batch]:
    """A patch under which probe after probe does not finish has shown enough after a few."""
    limits = {entry.probe.id: limit_of(entry) for entry in entries}
    budget = 3 * sum(entry.reference.cost for entry in entries) + 20 * _FEWEST_CALLS
    return in_batches((entry.probe for entry in entries), lambda probe: limits[probe.id], budget)


def _replay(context: CheckContext, task: ProbedTask, sets: Sequence[Sequence[Entry]]) -> dict[str, Trace]:
    traces = task.run(context.sandbox(), [batch for entries in sets for batch in batches_for(entries)])
    first = by_id(reversed(traces))
    missing = [entry for entry in sets[0] if entry.probe.id not in first]
    if 2 * len(missing) > len(sets[0]) and all(trace.finished for trace in traces):
        raise PatchJudgeError("the probes run on the base and the reference, but not with the patch")
    return first


def _differs(entry: Entry, trace: Trace) -> bool:
    return trace.behaviour != entry.reference.behaviour


def _with_the_base(task: ProbedTask, differing: Sequence[Entry]) -> list[Entry]:
    """The probes that were aimed at this patch have not yet run on the base."""
    lacking = [entry for entry in differing if entry.base is None][:_MOST_FOR_THE_BASE]
    base = by_id(task.run(task.cache.sandbox("base"), batches_for(lacking)))
    return [entry.replace(base=base[entry.probe.id]) for entry in lacking if entry.probe.id in base]


def _confirmed(
    context: CheckContext, task: ProbedTask, raised: Sequence[Objection]
) -> Iterator[tuple[Objection, Difference]]:
    """For each rule, the clearest difference that comes again in a process of its own, under another hash seed."""
    candidates = [
        (objection, each, probe)
        for objection in raised
        for each in _clearest(objection.differences)
        for probe in shortened(each)
    ]
    limits = {probe: limit_of(each.entry) for _, each, probe in candidates}
    batches = [Batch([probe], [limit]) for probe, limit in limits.items()]
    versions = (task.cache.sandbox("base"), task.cache.sandbox("reference"), context.sandbox())
    base, reference, patch = (by_id(task.run(version, batches, hash_seed=1, exact=True)) for version in versions)
    reported = set()
    for objection, first, probe in candidates:
        if objection.rule not in reported and all(probe.id in traces for traces in (base, reference, patch)):
            entry = Entry(probe=probe, reference=reference[probe.id], base=base[probe.id])
            if again := next((each for each in differences_in(entry, patch[probe.id]) if same(each, first)), None):
                reported.add(objection.rule)
                yield objection, again


def _clearest(differences: Sequence[Difference]) -> Iterator[Difference]:
    """A few of each kind, since all those of one kind may be due to the probes that ran before them."""
    taken: Counter[Kind] = Counter()
    for each in differences:
        taken[each.kind] += 1
        if taken[each.kind] <= _MOST_TO_CONFIRM:
            yield each


def shortened(found: Difference) -> list[Probe]:
    """The probe with only the steps that the difference seems to need, and then as it was."""
    probe, seen = found.entry.probe, found.entry.reference.steps
    if probe.style != "observed":
        return [probe]
    steps = probe.steps[: found.step + 1]
    actions = [
        index for index, step in enumerate(steps) if seen[index].acted and (seen[index].writes or is_expression(step))
    ]
    needed = tuple(steps[index] for index in needed_for(steps, [found.step], actions))
    return [probe.replace(steps=each) for each in dict.fromkeys([needed, steps])]


def same(again: Difference, first: Difference) -> bool:
    return again.kind is first.kind and all(
        now.behaviour == earlier.behaviour
        for now, earlier in ((again.reference, first.reference), (again.patch, first.patch))
    )


def _place(context: CheckContext, task: ProbedTask) -> tuple[str | None, int | None]:
    """Where the patch changes code, in the reference's files if it can."""
    changes = sorted(context.changes, key=lambda change: change.path not in task.focus.paths)
    for change in changes:
        for hunk in sorted(change.hunks, key=lambda hunk: hunk.scopes == {""}):
            return change.path, hunk.new.start + 1
    return None, None

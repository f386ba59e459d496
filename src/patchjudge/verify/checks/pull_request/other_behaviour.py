"""What else a pull request changes: probes that give another result, and that its tests do not account for.

The base takes the place of the reference. A probe set keeps only variations on which its reference does not crash, and
an input that used to work and now crashes is the best finding of all.
"""

import ast
from collections.abc import Iterator, Sequence

from patchjudge.code.trees import definitions
from patchjudge.diff.apply import File
from patchjudge.records.finding import Severity
from patchjudge.verify.checks import behaviour
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.own_tests import written_tests
from patchjudge.verify.checks.probes import probe_set, reproduction
from patchjudge.verify.checks.probes.differences import Difference, Kind, clarity, differences_in, is_nonsense
from patchjudge.verify.checks.probes.execution import Batch, by_id, tests_of
from patchjudge.verify.checks.probes.focus import Focus, Scope
from patchjudge.verify.checks.probes.model import Entry, Trace
from patchjudge.verify.checks.probes.statements import needed_for
from patchjudge.verify.checks.probes.task import ProbedTask
from patchjudge.verify.checks.pull_request import guards, new_tests
from patchjudge.verify.checks.pull_request.branch import Branch, count
from patchjudge.verify.checks.pull_request.mutants import Part
from patchjudge.verify.checks.ranking import ranked
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.graded_tests import files_with
from patchjudge.verify.reports import function_of
from patchjudge.verify.targets import with_status

RULE = "other-behaviour"
_MOST_TO_CONFIRM, _MOST_FINDINGS = 10, 3


def check(branch: Branch) -> str:
    focus = _old_code(branch)
    if not focus.scopes:
        raise Skipped("Only Python code that was there before can be compared, and it changes none.")
    behaviour.require_probes_can_run(branch.context)
    own_tests, tests = new_tests.loads_without(branch), _tests_of_the_change(branch)
    task = _probed_task(branch, focus, tests, own_tests=own_tests)
    entries = probe_set.for_a_patch(task, focus).entries
    if not entries:
        raise Skipped("No test that reaches the change could be varied.")

    def run(batches: Sequence[Batch], *, again: bool = False) -> dict[str, Trace]:
        sandbox = branch.sandbox(without=() if own_tests else branch.tests)
        return by_id(task.run(sandbox, batches, hash_seed=int(again), exact=again))

    if not (traces := run(behaviour.batches_for(entries))):
        raise Skipped("The old tests that reach the change cannot be loaded with it.")
    found = [each for entry in entries if entry.probe.id in traces for each in _first(entry, traces[entry.probe.id])]
    found = [each for each in found if not (is_nonsense(each) or _is_accounted_for(branch, task, tests, each))]
    found.sort(key=lambda each: (not _is_in_doubt(branch, focus, each), clarity(each)))

    # A difference counts if both sides repeat it in a process of its own, under another hash seed.
    candidates = [(each, probe) for each in found[:_MOST_TO_CONFIRM] for probe in behaviour.shortened(each)]
    batches = [Batch([probe], [behaviour.limit_of(each.entry)]) for each, probe in candidates]
    base = by_id(task.run(task.cache.sandbox("base"), batches, hash_seed=1, exact=True))
    traces = run(batches, again=True)
    confirmed: dict[str, tuple[Difference, Difference]] = {}
    for first, probe in candidates:
        if probe.id in base and probe.id in traces:
            for again in _first(Entry(probe=probe, reference=base[probe.id]), traces[probe.id]):
                if behaviour.same(again, first):
                    confirmed.setdefault(first.entry.probe.id, (first, again))
    distinct = {reproduction.before_and_after(again): (first, again) for first, again in confirmed.values()}
    by_seed: dict[str, tuple[Difference, Difference]] = {}
    for first, again in distinct.values():
        by_seed.setdefault(first.entry.probe.seed or first.entry.probe.id, (first, again))
    for first, again in list(by_seed.values())[:_MOST_FINDINGS]:
        _report(branch, task, focus, first, again)
    if not distinct:
        return "Behaviour is the same for the other inputs that were tried."
    return f"Behaviour changed for {'at least ' * bool(found[_MOST_TO_CONFIRM:])}{count(len(distinct), 'other input')}."


def _old_code(branch: Branch) -> Focus:
    """A new function has no behaviour to keep, unless Python calls it unasked."""
    paths = {part.change.path for part in branch.parts}
    changes = [change for change in branch.context.changes if change.path in paths and not change.new]
    old = {(change.path, name) for change in changes for name in ("", *dict(definitions(change.old_tree)))}
    focus = Focus.of(changes)
    scopes = tuple(scope for scope in focus.scopes if scope in old or scope[1].endswith("__"))
    return Focus(scopes, focus.constants, focus.types)


def _probed_task(branch: Branch, focus: Focus, tests: dict[str, set[str]], *, own_tests: bool) -> ProbedTask:
    """Its targets are the `tests` of the change, or else the one that names the changed code most."""
    cache, targets = branch.cache, tests if own_tests else {}
    if own_tests and branch.tests:
        files = {change.path: None if change.deleted else File(b"".join(change.after)) for change in branch.tests}
        cache = cache.with_tests(files, branch.context.patch)
    if targets and (task := _aimed(cache, targets, focus)).targets:
        return task
    for path in ranked(cache, focus.names, focus.paths):
        texts = {test.name: ast.unparse(test) for test in tests_of(cache.sources[path]).values()}
        if texts:
            best = max(texts, key=lambda name: sum(each in texts[name] for each in focus.names))
            return _aimed(cache, {path: {best}}, focus)
    raise Skipped("No test that reaches the change could be varied.")


def _aimed(cache: TaskCache, targets: dict[str, set[str]], focus: Focus) -> ProbedTask:
    """The vocabulary comes from around the change. No reference says where that is."""
    task = ProbedTask(cache, targets)
    task.focus = Focus(focus.scopes)
    return task


def _first(entry: Entry, trace: Trace) -> Iterator[Difference]:
    """The first step at which the branch does something else than the base, if there is one."""
    found = differences_in(entry.replace(base=entry.reference), trace)
    first = next((each for each in found if each.reference.behaviour != each.patch.behaviour), None)
    # A name that can no longer be imported is for the rules about the public interface.
    if first and not entry.probe.steps[first.step].startswith(("import ", "from ")):
        yield first


def _is_accounted_for(branch: Branch, task: ProbedTask, tests: dict[str, set[str]], found: Difference) -> bool:
    """Whether the pull request's tests show such a difference, or its description names the new exception."""
    probe, now = found.entry.probe, found.patch
    if branch.claims_no_change or _is_new_crash(found):
        return False
    needed = {probe.steps[index] for index in needed_for(probe.steps, [found.step])}
    hosts = [probe.host, *(each.host for each in task.targets if needed <= set(each.observed.steps))]
    if any(host and host.test.rpartition(".")[2] in tests.get(host.path, ()) for host in hosts):
        return True
    said = " ".join([branch.description, *(line.text for change in branch.tests for line in change.diff.added)])
    announced = [now.raises] if now.raises else set(now.warns) - set(found.reference.warns)
    return "example" in probe.change or any(name in said for name in announced)


def _tests_of_the_change(branch: Branch) -> dict[str, set[str]]:
    """By file, the tests that the pull request writes or makes pass."""
    tests = written_tests(branch.context)
    for test in with_status("failed", branch.before):
        if branch.after.statuses.get(test) == "passed":
            files = files_with([test], branch.cache.task, branch.cache.test_files)
            tests.setdefault(files[0] if files else branch.path_of(test), set()).add(function_of(test))
    return tests


def _is_new_crash(found: Difference) -> bool:
    return found.kind is Kind.NEW_EXCEPTION and found.patch.crashed


def _parts_reached(branch: Branch, focus: Focus, found: Difference) -> list[Part]:
    steps = found.entry.reference.steps[: found.step + 1]
    scopes: set[Scope] = {focus.scopes[number] for step in steps for number in step.reached}
    return [part for part in branch.parts if any((part.change.path, name) in scopes for name in part.scopes)]


def _is_in_doubt(branch: Branch, focus: Focus, found: Difference) -> bool:
    """Whether it is a new crash, or comes only from parts that no test needs and no fix or feature describes."""
    parts = _parts_reached(branch, focus, found)
    meant = (part not in branch.unnoticed or (branch.claims_a_change and branch.describes(part)) for part in parts)
    return _is_new_crash(found) or (bool(parts) and not any(meant))


def _report(branch: Branch, task: ProbedTask, focus: Focus, first: Difference, again: Difference) -> None:
    if branch.claims_no_change:
        rule, severity, advice = (
            guards.UNEXPLAINED,
            Severity.MAJOR,
            "The description says that behaviour stays the same.",
        )
    elif _is_in_doubt(branch, focus, first):
        rule, severity, advice = guards.UNEXPLAINED, Severity.MINOR, "If that is meant, test it and say so."
    else:
        rule, severity, advice = RULE, Severity.MINOR, "No test expects this result, so check that it is meant."
    part = next(iter(_parts_reached(branch, focus, first) or branch.parts), None)
    path, line = (part.change.path, part.line) if part else (focus.paths[0], None)
    script = reproduction.script(again, task.sources, task.cache.selector)
    branch.context.report(rule, severity, f"{reproduction.before_and_after(again)} {advice}", script, path, line)

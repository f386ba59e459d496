"""Finding out which tests and examples reach a change, by running the likeliest of them on the reference."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from patchjudge.code.python import statements
from patchjudge.code.trees import Function, definitions
from patchjudge.records.base import Record
from patchjudge.verify.checks.probes import seeds
from patchjudge.verify.checks.probes.execution import Batch, tests_of
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.model import FIXTURES_COST, FORK_COST, Host, Probe, Trace
from patchjudge.verify.checks.probes.seeds import Seed
from patchjudge.verify.checks.probes.task import ProbedTask

T = TypeVar("T")

_TARGET_CASES, _OTHER_CASES = 12, 4
# How much a word says about whether a test reaches the change.
_CHANGED, _CALLER, _IN_A_TARGET = 1.0, 0.7, 0.15


class Search(NamedTuple):
    """How widely to look."""

    files: int
    tests: int
    """One that takes fixtures counts twice."""
    doctests: int
    calls: int


class Reaching(Record):
    """One test or example that reaches the change."""

    probe: Probe
    """Without the steps that have nothing to do with the change."""
    cost: int
    seeds: tuple[Seed, ...]
    asserted: Probe | None
    """A target test as it is written."""


def find_reaching(task: ProbedTask, focus: Focus, search: Search) -> list[Reaching]:
    """One from each file in turn, the cheapest first."""
    others = _candidates(task, focus, search)
    sizes = Counter(map(_source_of, others))
    batches = [Batch([target.observed], [search.calls // 4], search.calls // 3) for target in task.targets]
    for probe in others:
        share = max(search.calls * sizes[_source_of(probe)] // len(others), search.calls // 10)
        batches.append(Batch([probe], [search.calls // 15], share, pool=_source_of(probe)))
    traces = defaultdict(list)
    for trace in _run(task, batches, focus):
        traces[trace.id].append(trace)

    asserted, classes = {target.observed.id: target.asserted for target in task.targets}, _changed_classes(task, focus)
    by_source = defaultdict(list)
    for probe in (batch.probes[0] for batch in batches):
        # New cases of a parametrized test are added at its end.
        for trace in traces[probe.id][::-1][: _TARGET_CASES if probe.id in asserted else _OTHER_CASES]:
            if reaching := _reaching(probe, trace, classes, asserted.get(probe.id)):
                by_source[_source_of(probe), probe.origin].append(reaching)
    return list(in_turns(sorted(each, key=lambda found: rounded(found.cost)) for each in by_source.values()))


def _run(task: ProbedTask, batches: Sequence[Batch], focus: Focus) -> list[Trace]:
    """One file that cannot be loaded here stops some runners from running any, and then each file runs alone."""
    if traces := task.run(task.cache.sandbox("reference"), batches, focus=focus):
        return traces
    by_file = defaultdict(list)
    for batch in batches:
        by_file[(batch.probes[0].host or task.targets[0].host).path].append(batch)
    groups = by_file.values() if len(by_file) > 1 else ()
    return [trace for group in groups for trace in task.run(task.cache.sandbox("reference"), group, focus=focus)]


def in_turns(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each, then the second of each, and so on."""
    return (item for row in zip_longest(*lists) for item in row if item is not None)


def rounded(cost: int) -> int:
    """To a power of three. Counts of calls vary a little from run to run, and what is chosen by them must not."""
    return int(3 ** round(math.log(cost + 1, 3)))


def _reaching(probe: Probe, trace: Trace, classes: set[str], asserted: Probe | None) -> Reaching | None:
    call = seeds.for_one_call(probe, trace)
    if not (found := tuple(seeds.seeds_in(call, trace, classes))):
        return None
    kept = sorted({index for seed in found for index in seed.indices})
    cost = sum(step.cost for index, step in enumerate(trace.steps, len(trace.literals)) if index in kept)
    return Reaching(
        probe=call.replace(steps=tuple(call.steps[index] for index in kept)),
        cost=cost + FORK_COST + FIXTURES_COST * trace.isolated,
        seeds=found,
        asserted=asserted and seeds.for_one_call(asserted, trace),
    )


def _source_of(probe: Probe) -> str:
    return probe.host.path if probe.host else probe.origin


def _changed_classes(task: ProbedTask, focus: Focus) -> set[str]:
    """Those with a change outside the reference's methods, which can act though none of them is entered."""
    known = {path: dict(definitions(statements(task.reference_sources.get(path, "")))) for path in focus.paths}
    return {scope.partition(".")[0] for path, scope in focus.scopes if not isinstance(known[path].get(scope), Function)}


def _candidates(task: ProbedTask, focus: Focus, search: Search) -> list[Probe]:
    """The issue's code, and the tests and doctests that are likeliest to reach the change."""
    steps = " ".join(step for target in task.targets for step in target.observed.steps)
    wanted = dict.fromkeys(re.findall(r"[A-Za-z_]\w{2,}", steps), _IN_A_TARGET)
    wanted |= {name.rpartition(".")[2]: _CALLER for _, name in focus.callers(task.reference_sources)}
    wanted |= dict.fromkeys(focus.names, _CHANGED)
    paths = filter(task.sources.__contains__, focus.paths)
    doctests = [each for path in paths for each in seeds.from_doctests(task.sources[path], task.cache.module_of(path))]
    issue = seeds.from_issue(task.issue, task.imports(), task.vocabulary())
    tests = _likeliest_tests(task, task.test_files_near(focus)[: search.files], wanted, search.tests)
    return [*([issue] if issue.steps else []), *tests, *seeds.likeliest(doctests, wanted, search.doctests)]


def _likeliest_tests(task: ProbedTask, paths: Sequence[str], wanted: dict[str, float], room: int) -> Iterator[Probe]:
    """The likelier a file, the more of its tests are considered."""
    targets = {target.observed.id for target in task.targets}
    shortlist, with_fixtures = [], set()
    for rank, path in enumerate(paths):
        probes = []
        for name, test in tests_of(task.sources[path]).items():
            probe = seeds.from_test(Host(path=path, test=name), test)
            if probe and probe.steps and probe.id not in targets:
                probes.append(probe)
                with_fixtures |= {probe.id for argument in test.args.args if argument.arg != "self"}
        shortlist += seeds.likeliest(probes, wanted, room // (2 + rank) + 2)
    for probe in seeds.likeliest(shortlist, wanted, room):
        if room > 0:
            room -= 1 + (probe.id in with_fixtures)
            yield probe

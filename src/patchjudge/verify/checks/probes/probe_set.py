"""Preparing probes from the base and the reference alone, and keeping them on disk for every later patch and run.

The task's own set is aimed at the reference's change. A smaller one is aimed at whatever else a patch changes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from patchjudge.records.base import Record, digest
from patchjudge.sandbox.cache import cache_root, cached
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.probes.execution import Batch, by_id, in_batches
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.mapping import Reaching, Search, find_reaching, in_turns, rounded
from patchjudge.verify.checks.probes.model import FORK_COST, Entry, Probe
from patchjudge.verify.checks.probes.mutation import renamings
from patchjudge.verify.checks.probes.seeds import Seed
from patchjudge.verify.checks.probes.task import ProbedTask
from patchjudge.verify.checks.probes.variations import mutator_for, variations

VERSION = "4"
"""Raise it when the same task would get other probes, or they would record something else."""


class Budget(NamedTuple):
    """The work that a probe set may take, in function calls."""

    search: Search
    trying: int
    """Variations on the reference, many of which turn out to be nonsense."""
    following: int
    """Variations of those variations that show the bug through another test."""
    replaying: int
    """The probes that are kept, on each patch."""

    def times(self, factor: int) -> "Budget":
        search, *calls = self
        return Budget(Search(*(factor * each for each in search)), *(factor * each for each in calls))


TASK_BUDGET = Budget(
    Search(files=12, tests=90, doctests=20, calls=11_000_000),
    trying=11_000_000,
    following=2_500_000,
    replaying=6_500_000,
)
PATCH_BUDGET = Budget(
    Search(files=4, tests=20, doctests=8, calls=2_000_000), trying=1_400_000, following=0, replaying=1_400_000
)
FULL_FACTOR = 4

# Shares of `replaying` for the tests as they are, and for the target tests in disguise and under other names.
_UNVARIED, _DISGUISED, _RENAMED = 0.25, 0.12, 0.1
_MOST_ALIKE, _LEADS_OF_A_SEED = 4, 2


class ProbeSet(Record):
    reaching: tuple[Reaching, ...] = ()
    entries: tuple[Entry, ...] = ()


def for_the_task(task: ProbedTask) -> ProbeSet:
    """Raises Skipped if no probe runs."""
    budget = _scaled(task, TASK_BUDGET)

    def prepare() -> ProbeSet:
        reaching = find_reaching(task, task.focus, budget.search)
        first = _explore(task, task.focus, reaching, budget, _as_written(task, reaching, budget))
        again = by_id(task.run(task.cache.sandbox("reference"), _once_more(first), focus=task.focus))
        base = by_id(task.run(task.cache.sandbox("base"), _once_more(first)))
        entries = [
            entry.replace(reference=again[id], base=base[id], stable=again[id].behaviour == entry.reference.behaviour)
            for entry in first
            if (id := entry.probe.id) in again and id in base
        ]
        if not entries:
            raise Skipped("no test or example that reaches the reference's change could be run as a probe")
        return ProbeSet(reaching=tuple(reaching), entries=tuple(entries))

    return _kept(task, task.focus, budget, prepare)


def for_a_patch(task: ProbedTask, own: Focus) -> ProbeSet:
    """Probes of the code that only the patch changes, and of the constants and types that only it names."""
    known = task.widened_focus
    scopes = tuple(scope for scope in own.scopes if scope not in known.scopes)
    constants = tuple(each for each in own.constants if each not in known.constants)
    types = tuple(each for each in own.types if each not in known.types and each in task.vocabulary().instances)
    if not (scopes or constants or types):
        return ProbeSet()
    focus, budget = Focus(scopes or known.scopes, constants, types), _scaled(task, PATCH_BUDGET)

    def search() -> ProbeSet:
        return ProbeSet(reaching=tuple(find_reaching(task, focus, budget.search)))

    def prepare() -> ProbeSet:
        reaching = (_kept(task, Focus(scopes), budget.search, search) if scopes else for_the_task(task)).reaching
        unvaried = _within(_UNVARIED * budget.replaying, ((each.probe, each.cost) for each in reaching if scopes))
        return ProbeSet(entries=tuple(_explore(task, focus, reaching, budget, unvaried)))

    return _kept(task, focus, budget, prepare)


def _scaled(task: ProbedTask, budget: Budget) -> Budget:
    return budget.times(FULL_FACTOR if task.cache.settings.checks == "full" else 1)


def _kept(task: ProbedTask, focus: Focus, size: Budget | Search, prepare: Callable[[], ProbeSet]) -> ProbeSet:
    """From memory, else from the disk, else prepared now by one thread of one process."""
    cache = task.cache
    key = digest(VERSION, cache.task.replace(extra_test_patch=None), cache.runner.environment.info.digest, focus, size)

    def write(folder: Path) -> None:
        (folder / "probes.json").write_text(prepare().model_dump_json(exclude_defaults=True), encoding="utf-8")

    def read() -> ProbeSet | Skipped:
        try:
            folder = cached(cache_root(cache.settings) / "probes" / key, write)
        except Skipped as reason:
            return reason  # The cause may be mended before the next command, so it is not kept on disk.
        return ProbeSet.model_validate_json((folder / "probes.json").read_bytes())

    if isinstance(found := cache.once(key, read), Skipped):
        raise found
    return found


def _once_more(entries: Sequence[Entry]) -> list[Batch]:
    limits = {entry.probe.id: 200_000 + 8 * entry.reference.cost for entry in entries}
    return in_batches((entry.probe for entry in entries), lambda probe: limits[probe.id])


def _as_written(task: ProbedTask, reaching: Sequence[Reaching], budget: Budget) -> dict[Probe, int]:
    """The tests and examples unvaried, and the target tests in other circumstances, each with its likely cost.

    A test that cannot run on another thread, twice or under another name fails on the reference too, and shows nothing.
    """
    targets = [(each.asserted, each.cost) for each in reaching if each.asserted]
    disguised = [
        (variant.replace(seed=test.id), cost)
        for test, cost in targets
        for variant in (
            test.replace(steps=test.steps * 2, change="twice"),
            test.replace(style="disguised", change="disguised"),
        )
    ]
    renamed = in_turns([(variant, cost) for variant in renamings(test, task.issue)] for test, cost in targets)
    return (
        _within(_UNVARIED * budget.replaying, ((each.probe, each.cost) for each in reaching))
        | _within(_DISGUISED * budget.replaying, disguised)
        | _within(_RENAMED * budget.replaying, renamed)
    )


def _within(budget: float, costs: Iterable[tuple[Probe, int]]) -> dict[Probe, int]:
    """The first two, and as many more as fit."""
    kept: dict[Probe, int] = {}
    for probe, cost in costs:
        if rounded(cost) <= budget or len(kept) < 2:
            kept[probe] = cost
            budget -= rounded(cost)
    return kept


def _explore(
    task: ProbedTask, focus: Focus, reaching: Sequence[Reaching], budget: Budget, as_written: dict[Probe, int]
) -> list[Entry]:
    """Run those probes and variations of the seeds on the reference, and keep what is worth replaying."""
    mutator = mutator_for(task, focus, reaching)
    batches = in_batches(as_written, lambda probe: 100_000 + 4 * as_written[probe])
    batches += variations(task, mutator, (each.seeds for each in reaching), budget.trying)
    useful = _try(task, focus, batches)
    leads = _leads(task, reaching, useful) if budget.following else []
    useful += _try(task, focus, list(variations(task, mutator, leads, budget.following)))

    first = {*as_written, *(lead.probe for lead in chain(*leads))}
    room, kept = budget.replaying, set()
    for entry in sorted(_by_merit(useful), key=lambda entry: entry.probe not in first):
        cost = entry.reference.cost + FORK_COST * entry.reference.isolated
        if cost <= room or entry.probe in as_written:
            kept.add(entry.probe.id)
            room -= cost
    return list({entry.probe.id: entry for entry in chain(*useful) if entry.probe.id in kept}.values())


def _try(task: ProbedTask, focus: Focus, batches: Sequence[Batch]) -> list[list[Entry]]:
    """For each batch, the probes that turn out to be useful on the reference."""
    traces = by_id(task.run(task.cache.sandbox("reference"), batches, focus=focus))
    tried = [[Entry(probe=each, reference=traces[each.id]) for each in b.probes if each.id in traces] for b in batches]
    return [list(filter(_is_useful, entries)) for entries in tried]


def _leads(task: ProbedTask, reaching: Sequence[Reaching], useful: Sequence[Sequence[Entry]]) -> list[list[Seed]]:
    """As new seeds, the variations of other tests that show the bug. They reach it in ways that no target does."""
    seeds = {
        seed.probe.id: seed for each in reaching if each.probe.origin in ("test", "doctest") for seed in each.seeds
    }
    varied = [entry for entry in chain(*useful) if entry.probe.seed in seeds]
    base = by_id(task.run(task.cache.sandbox("base"), _once_more(varied)))
    found: defaultdict[str, list[Seed]] = defaultdict(list)
    for entry in sorted(varied, key=lambda entry: entry.probe.change.count(",")):
        probe, seed = entry.probe, seeds[entry.probe.seed]
        if entry.replace(base=base.get(probe.id)).shows_the_bug and len(found[probe.seed]) < _LEADS_OF_A_SEED:
            found[probe.seed].append(
                seed.replace(probe=probe, inputs=seed.inputs + len(probe.steps) - len(seed.probe.steps))
            )
    return list(found.values())


def _is_useful(entry: Entry) -> bool:
    """A variation on which the reference crashes, or that no longer reaches the change, shows nothing."""
    probe, steps = entry.probe, entry.reference.steps
    if not entry.reference.finished:
        return False
    if probe.style != "observed" or not probe.seed:
        return True
    if decisive := next((step for step in steps if step.crashed or step.reached), None):
        return not decisive.crashed
    return probe.origin == "target" and not any(step.raises for step in steps)


def _by_merit(groups: Sequence[Sequence[Entry]]) -> list[Entry]:
    """An equal share of each seed's variations first. Those with a result that several others have come last."""
    ranked = []
    for entries in groups:
        alike: Counter[str] = Counter()
        for place, entry in enumerate(entries):
            alike[result := repr(entry.reference.behaviour)] += 1
            ranked.append((alike[result] > _MOST_ALIKE, place / len(entries), entry))
    return [entry for _, _, entry in sorted(ranked, key=lambda each: each[:2])]

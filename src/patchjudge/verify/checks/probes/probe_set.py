"""Preparing probes from the base and the reference alone, and keeping them on disk for every later patch and run.

The task's own set is aimed at the reference's change. A smaller one is aimed at whatever else a patch changes.
"""

import ast
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from patchjudge.code.python import statements
from patchjudge.records.base import Record, digest
from patchjudge.sandbox.cache import cache_root, cached
from patchjudge.verify.checks.context import Skipped
from patchjudge.verify.checks.probes.execution import Batch, in_batches
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.mapping import Reaching, Search, find_reaching, in_turns, rounded
from patchjudge.verify.checks.probes.model import FIXTURES_COST, FORK_COST, Entry, Probe, Trace
from patchjudge.verify.checks.probes.mutation import Hints, Mutator, renamings
from patchjudge.verify.checks.probes.seeds import Seed
from patchjudge.verify.checks.probes.statements import names_in
from patchjudge.verify.checks.probes.task import ProbedTask
from patchjudge.verify.checks.probes.vocabulary import Value, Vocabulary, slots_in

VERSION = "2"
"""Raise it when the same task would get other probes, or they would record something else."""


class Budget(NamedTuple):
    """The work that a probe set may take, in function calls."""

    search: Search
    trying: int
    """Variations on the reference, many of which turn out to be nonsense."""
    replaying: int
    """The probes that are kept, on each patch."""

    def times(self, factor: int) -> "Budget":
        return Budget(Search(*(factor * each for each in self.search)), factor * self.trying, factor * self.replaying)


TASK_BUDGET = Budget(Search(files=8, tests=60, doctests=20, calls=8_000_000), trying=8_000_000, replaying=4_500_000)
PATCH_BUDGET = Budget(Search(files=4, tests=20, doctests=8, calls=2_000_000), trying=1_400_000, replaying=1_400_000)
FULL_FACTOR = 4

# Shares of `replaying` for the tests as they are, and for the target tests in disguise and under other names.
_UNVARIED, _DISGUISED, _RENAMED = 0.25, 0.12, 0.1
_SHARES_OF_TRYING = {"target": 0.4, "issue": 0.15, "test": 0.33, "doctest": 0.12}
_FEWEST_VARIATIONS, _MOST_SEEDS = 12, 40
_MOST_ALIKE = 4


class ProbeSet(Record):
    reaching: tuple[Reaching, ...] = ()
    entries: tuple[Entry, ...] = ()


def for_the_task(task: ProbedTask) -> ProbeSet:
    """Raises Skipped if no probe runs."""
    budget = _scaled(task, TASK_BUDGET)

    def prepare() -> ProbeSet:
        reaching = find_reaching(task, task.focus, budget.search)
        first = _try(task, task.focus, reaching, budget, _as_written(task, reaching, budget))
        limits = {entry.probe.id: 200_000 + 8 * entry.reference.cost for entry in first}
        batches = in_batches((entry.probe for entry in first), lambda probe: limits[probe.id])
        again, base = (_by_id(task.run(task.cache.sandbox(version), batches)) for version in ("reference", "base"))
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
    known = task.focus.widened(task.reference_sources)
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
        return ProbeSet(entries=tuple(_try(task, focus, reaching, budget, unvaried)))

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


def _by_id(traces: Iterable[Trace]) -> dict[str, Trace]:
    return {trace.id: trace for trace in traces}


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


def _try(
    task: ProbedTask, focus: Focus, reaching: Sequence[Reaching], budget: Budget, as_written: dict[Probe, int]
) -> list[Entry]:
    """Run those probes and variations of the seeds on the reference, and keep what is worth replaying."""
    batches = in_batches(as_written, lambda probe: 100_000 + 4 * as_written[probe])
    batches += _variations(task, focus, reaching, budget.trying)
    traces = _by_id(task.run(task.cache.sandbox("reference"), batches, focus=focus))
    tried = [[Entry(probe=each, reference=traces[each.id]) for each in b.probes if each.id in traces] for b in batches]
    useful = [list(filter(_is_useful, entries)) for entries in tried]
    room, kept = budget.replaying, set()
    for entry in sorted(_by_merit(useful), key=lambda entry: entry.probe not in as_written):
        cost = entry.reference.cost + FORK_COST * entry.reference.isolated
        if cost <= room or entry.probe in as_written:
            kept.add(entry.probe.id)
            room -= cost
    return list({entry.probe.id: entry for entry in chain(*useful) if entry.probe.id in kept}.values())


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


def _variations(task: ProbedTask, focus: Focus, reaching: Sequence[Reaching], calls: int) -> Iterator[Batch]:
    """Each kind of seed gets its share of the work. Within a kind, a dear seed gets more work but fewer variations."""
    by_origin = defaultdict(list)
    for each in reaching:
        by_origin[each.probe.origin].append(sorted(each.seeds, key=lambda seed: rounded(seed.cost)))
    vocabulary = task.vocabulary().extended()
    mutator = Mutator(vocabulary, _hints(task, focus, reaching, vocabulary))
    for origin, lists in by_origin.items():
        share = calls * _SHARES_OF_TRYING[origin] / math.fsum(_SHARES_OF_TRYING[each] for each in by_origin)
        chosen = _affordable(in_turns(lists), share)
        weights = [math.sqrt(rounded(seed.cost)) for seed in chosen]
        for seed, weight in zip(chosen, weights, strict=True):
            own, cost = int(share * weight / math.fsum(weights)), rounded(seed.cost)
            known = {*seed.fixtures, *task.names_around(seed.probe.host)}
            count = min(mutator.worth(seed), 2 * own // cost + _FEWEST_VARIATIONS)
            if probes := list(islice(mutator.mutants(seed, known), count)):
                yield Batch(probes, [max(30_000, 5 * cost)] * len(probes), own)


def _affordable(seeds: Iterable[Seed], calls: float) -> list[Seed]:
    """As many distinct seeds as can each be varied several times."""
    chosen: dict[tuple[str, ...], Seed] = {}
    for seed in seeds:
        cost = _FEWEST_VARIATIONS * rounded(seed.cost) + FIXTURES_COST * bool(seed.fixtures)
        if seed.probe.steps not in chosen and len(chosen) < _MOST_SEEDS and (cost <= calls or not chosen):
            chosen[seed.probe.steps] = seed
            calls -= cost
    return list(chosen.values())


def _hints(task: ProbedTask, focus: Focus, reaching: Sequence[Reaching], vocabulary: Vocabulary) -> Hints:
    """It also tells `vocabulary` how to import the callers, and how to make the examples."""
    sources, aimed = task.reference_sources, focus != task.focus and bool(focus.constants or focus.types)
    named = focus if aimed else focus.widened(sources)
    texts = " ".join(ast.literal_eval(source) for source in named.constants if source[0] in "'\"")
    words = [*re.findall(r"\w+", texts), *re.findall(r"`(\w{2,30})`", task.issue)]
    callers = []
    for path, name in focus.callers(sources):
        vocabulary.define(path, name, f"from {task.cache.module_of(path)} import {name}")
        callers.append(Value(name.rpartition(".")[2], path))
    examples: dict[Value, None] = {}
    imports = task.imports()
    for seed in (seed for each in reaching if each.probe.origin in ("target", "issue") for seed in each.seeds):
        *earlier, last = seed.probe.steps[: seed.inputs]
        for statement in (*reversed(earlier), *imports):
            for name in sorted(names_in(statement).binds):
                vocabulary.define(seed.probe.id, name, statement)
        inputs = (slot.node for top in statements(last) for slot in slots_in(top))
        examples |= {Value(ast.unparse(each), seed.probe.id): None for each in inputs if type(each) is not ast.Constant}
    return Hints(
        constants=named.constants,
        words=words[:60],
        types=named.types,
        options=focus.options(sources),
        callers=callers,
        examples=list(examples)[:60],
        data=task.data_files(),
        weight=6 if aimed else 1,
    )

"""Sharing the work of varying among the seeds, and what the task suggests trying in them."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from patchjudge.code.python import statements
from patchjudge.verify.checks.probes.execution import Batch
from patchjudge.verify.checks.probes.focus import Focus
from patchjudge.verify.checks.probes.mapping import Reaching, in_turns, rounded
from patchjudge.verify.checks.probes.model import FIXTURES_COST, Origin
from patchjudge.verify.checks.probes.mutation import Hints, Mutator
from patchjudge.verify.checks.probes.seeds import Seed
from patchjudge.verify.checks.probes.statements import names_in
from patchjudge.verify.checks.probes.task import ProbedTask
from patchjudge.verify.checks.probes.vocabulary import Value, Vocabulary, slots_in

_SHARES: dict[Origin, float] = {"target": 0.36, "issue": 0.15, "test": 0.39, "doctest": 0.1}
_FEWEST_VARIATIONS, _MOST_SEEDS = 12, 40
_MOST_HINTS, _MOST_TRIGGERS, _SHORT_TEXT = 60, 8, 24


def mutator_for(task: ProbedTask, focus: Focus, reaching: Sequence[Reaching]) -> Mutator:
    vocabulary = task.vocabulary().extended()
    return Mutator(vocabulary, _hints(task, focus, reaching, vocabulary))


def variations(task: ProbedTask, mutator: Mutator, groups: Iterable[Sequence[Seed]], calls: int) -> Iterator[Batch]:
    """Each kind of seed gets its share of the work. Within a kind, a dear seed gets more work but fewer variations.

    A group holds the seeds of one test or example.
    """
    by_origin = defaultdict(list)
    for group in groups:
        if variable := [seed for seed in group if mutator.worth(seed) >= _FEWEST_VARIATIONS]:
            by_origin[group[0].probe.origin].append(sorted(variable, key=lambda seed: rounded(seed.cost)))
    spare = 0.0
    for origin in filter(by_origin.__contains__, _SHARES):
        share = spare + calls * _SHARES[origin] / math.fsum(_SHARES[each] for each in by_origin)
        chosen = _affordable(in_turns(by_origin[origin]), share)
        weights, spare = [math.sqrt(rounded(seed.cost)) for seed in chosen], 0
        for seed, weight in zip(chosen, weights, strict=True):
            own, cost = int(share * weight / math.fsum(weights)), rounded(seed.cost)
            known = {*seed.fixtures, *task.names_around(seed.probe.host)}
            count = min(mutator.worth(seed), 2 * own // cost + _FEWEST_VARIATIONS)
            probes = list(islice(mutator.mutants(seed, known), count))
            spare += max(0, own - len(probes) * cost)
            if probes:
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
    words = [*_words_of(named.constants), *re.findall(r"`(\w{2,30})`", task.issue)]
    callers = []
    for path, name in focus.callers(sources):
        vocabulary.define(path, name, f"from {task.cache.module_of(path)} import {name}")
        callers.append(Value(name.rpartition(".")[2], path))
    examples: dict[Value, None] = {}
    texts: dict[str, None] = {}
    imports = task.imports()
    for seed in (seed for each in reaching if each.probe.origin in ("target", "issue") for seed in each.seeds):
        *earlier, last = seed.probe.steps[: seed.inputs]
        for statement in (*reversed(earlier), *imports):
            for name in sorted(names_in(statement).binds):
                vocabulary.define(seed.probe.id, name, statement)
        inputs = (slot.node for top in statements(last) for slot in slots_in(top))
        examples |= {Value(ast.unparse(each), seed.probe.id): None for each in inputs if type(each) is not ast.Constant}
        nodes = (node for step in (*earlier, last) for top in statements(step) for node in ast.walk(top))
        texts |= {node.value: None for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    quoted = [text for text in texts if 0 < len(text) <= _SHORT_TEXT and text in task.issue]
    return Hints(
        constants=named.constants,
        words=words[:_MOST_HINTS],
        types=named.types,
        options=focus.options(sources),
        callers=callers,
        examples=list(examples)[:_MOST_HINTS],
        texts=list(texts)[:_MOST_HINTS],
        triggers=[*_words_of(focus.constants), *quoted][:_MOST_TRIGGERS],
        nearby=focus.words(sources),
        data=task.data_files(),
        weight=6 if aimed else 1,
    )


def _words_of(constants: Iterable[str]) -> list[str]:
    return re.findall(r"\w+", " ".join(ast.literal_eval(source) for source in constants if source[0] in "'\""))

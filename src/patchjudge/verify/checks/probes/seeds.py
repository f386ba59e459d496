"""Seeds: the parts of the project's tests, its doctests and the issue's examples that reach a change."""

import ast
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from patchjudge.code.python import statements
from patchjudge.code.trees import Function, definitions, is_docstring
from patchjudge.records.base import Record
from patchjudge.verify.checks.probes.model import FORK_COST, PROBE_COST, Host, Probe, Trace
from patchjudge.verify.checks.probes.statements import (
    code_in,
    following,
    is_assertion,
    is_expression,
    names_in,
    needed_for,
    observing,
    typed_in,
)
from patchjudge.verify.checks.probes.vocabulary import Vocabulary

_NOT_TO_RUN = re.compile(r"xfail|expectedfailure|slow|network|\bskip\b", re.IGNORECASE)
_MOST_STEPS, _LONGEST_ISSUE = 150, 50_000


class Seed(Record):
    """One step that reaches the change, after the steps that it needs and before those that look at its result."""

    probe: Probe
    inputs: int
    """How many of the probe's steps may be varied."""
    cost: int
    fixtures: tuple[str, ...]
    plain: tuple[str, ...]
    """The variables that hold text or a built-in container."""
    indices: tuple[int, ...]
    """Of its steps in the whole test or example."""


def from_test(host: Host, test: Function) -> Probe | None:
    """None for a test that is expected to fail, or to be slow. It takes `test` apart."""
    marks = " ".join(ast.unparse(mark).partition("(")[0] for mark in test.decorator_list)
    if _NOT_TO_RUN.search(marks):
        return None
    return Probe(steps=tuple(observing(test.body)[:_MOST_STEPS]), origin="test", host=host)


def from_target(host: Host, test: Function, old: Function | None) -> tuple[Probe, Probe]:
    """What is new in a test that shows the bug, as an observed probe and with its assertions."""
    earlier = set(map(ast.unparse, old.body if old else ()))
    body = [node for node in test.body if not is_docstring(node)]
    steps = list(map(ast.unparse, body))
    new = [index for index, step in enumerate(steps) if step not in earlier]
    if any(is_assertion(body[index]) for index in new):
        actions = [index for index, node in enumerate(body) if isinstance(node, ast.Expr) and not is_assertion(node)]
        body = [body[index] for index in needed_for(steps, new, actions)]
    asserted = Probe(steps=tuple(map(ast.unparse, body[-_MOST_STEPS:])), origin="target", host=host, style="asserted")
    return asserted.replace(steps=tuple(observing(body[-_MOST_STEPS:])), style="observed"), asserted


def from_issue(issue: str, imports: Sequence[str], vocabulary: Vocabulary) -> Probe:
    """Snippets often leave out their imports and variables. Those come from `imports`, or else from any test."""
    steps = observing(code_in(issue[:_LONGEST_ISSUE]))[:_MOST_STEPS]
    used = {name for step in steps for name in names_in(step).reads}
    start = [each for each in imports if names_in(each).binds & used]
    known = {name for step in (*start, *steps) for name in names_in(step).binds}
    for name in sorted(used - known):
        start += vocabulary.any_definition(name, known)
        known.update(*(names_in(step).binds for step in start))
    return Probe(steps=(*start, *steps), origin="issue")


def from_doctests(source: str, module: str) -> Iterator[Probe]:
    body = statements(source)
    own = {name for name, _ in definitions(body)}
    for _, node in definitions(body):
        if steps := observing(typed_in(ast.get_docstring(node) or ""))[:_MOST_STEPS]:
            used = {name for step in steps for name in names_in(step).reads}
            bound = {name for step in steps for name in names_in(step).binds}
            imports = [f"from {module} import {name}" for name in sorted(used & own - bound)]
            yield Probe(steps=(*imports, *steps), origin="doctest")


def likeliest(probes: Sequence[Probe], wanted: Mapping[str, float], count: int) -> list[Probe]:
    """Those that mention most of the `wanted` words, where a word that few of them mention counts for more."""
    words = [set(re.findall(r"\w+", " ".join(_text(probe)))) & wanted.keys() for probe in probes]
    rarity = {word: math.log(1 + len(probes) / sum(word in each for each in words)) for word in set().union(*words)}
    scores = [math.fsum(wanted[word] * rarity[word] for word in each) for each in words]
    return [probes[index] for index in sorted(range(len(probes)), key=lambda index: -scores[index])[:count]]


def _text(probe: Probe) -> tuple[str, ...]:
    return (*probe.steps, probe.host.test.replace("_", " ")) if probe.host else probe.steps


def for_one_call(probe: Probe, trace: Trace) -> Probe:
    """A parametrized test's probe for the call that `trace` is of, with that call's arguments as its first steps."""
    arguments = [f"{name} = {source}" for name, source in trace.literals.items()]
    return probe.replace(steps=(*arguments, *probe.steps), host=probe.host and probe.host.replace(case=trace.case))


def seeds_in(probe: Probe, trace: Trace, classes: Collection[str]) -> Iterator[Seed]:
    """`probe` is `for_one_call`. A step also counts as reaching a changed class that it names."""
    arguments = len(trace.literals)
    seen = dict(enumerate(trace.steps, start=arguments))
    steps = probe.steps[: arguments + len(trace.steps)]
    actions = [i for i, each in seen.items() if each.acted and (each.writes or _may_act(steps[i]))]
    usable = {index for index, each in seen.items() if not each.crashed} | set(range(arguments))
    reaching = [i for i, each in seen.items() if each.reached or not names_in(steps[i]).reads.isdisjoint(classes)]
    if probe.origin == "target" and not reaching:
        reaching = list(seen)
    for index in filter(usable.__contains__, reaching):
        later = [each for each in following(steps, index, acts=index in actions) if each in usable]
        kept = [each for each in needed_for(steps, [index, *later], actions) if each in usable]
        looks = [] if later else sorted(names_in(steps[index]).binds - {"*"})[:2]
        before, after = ([steps[each] for each in kept if (each < index) is side] for side in (True, False))
        before += _spelt_out(seen[index].inputs, before)
        sliced = probe.replace(steps=(*before, *after, *looks))
        cost = sum(seen[each].cost for each in kept if each in seen)
        yield Seed(
            probe=sliced,
            inputs=len(before) + 1,
            cost=cost + PROBE_COST + FORK_COST * trace.isolated,
            fixtures=trace.fixtures,
            plain=trace.plain,
            indices=tuple(kept),
        )


def _spelt_out(inputs: Mapping[str, str], earlier: Sequence[str]) -> list[str]:
    """Assignments of the values that earlier steps computed or loaded, so that they can be varied like any other."""
    assignments = {name: f"{name} = {source}" for name, source in inputs.items()}
    bound = {name for step in earlier if not step.startswith(("import ", "from ")) for name in names_in(step).binds}
    return [step for name, step in assignments.items() if name in bound and step not in earlier]


def _may_act(step: str) -> bool:
    return is_expression(step) or step.startswith(("with ", "for "))

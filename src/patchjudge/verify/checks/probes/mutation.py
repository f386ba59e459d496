"""Varying a probe: another value, operand, option or neighbouring function, taken from the project where possible."""

import ast
import keyword
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from random import Random
from typing import NamedTuple

from patchjudge.code.python import statements
from patchjudge.verify.checks.probes.model import Probe
from patchjudge.verify.checks.probes.seeds import Seed
from patchjudge.verify.checks.probes.statements import callee, is_expression, names_in, names_nothing
from patchjudge.verify.checks.probes.text_mutation import vary_text, with_word, without_a_line
from patchjudge.verify.checks.probes.vocabulary import LOOSE_KEYS, Slot, Value, Vocabulary, slots_in

_TWO_CHANGES, _DATA_CHANGES, _TRIGGERS, _RELATED = 0.3, 0.5, 0.35, 0.4
_COMMON_VALUES = 80
_MOST_VARIATIONS, _MOST_MISSES, _MOST_PARTS, _CANDIDATES = 600, 60, 40, 20
_MANY_FACTORS = 150
"""A project whose tests multiply this many different things has values that mix freely with numbers."""
_TOKEN = re.compile(r"(?:(?<=\\n)|(?<![\w\\]))(?:[A-Za-z_]\w*|\d{1,6})(?!\w)")
_OPERATORS = ("+", "-", "*", "/")


@dataclass(frozen=True)
class Hints:
    """What the changed code and the issue suggest trying."""

    constants: Sequence[str] = ()
    """As Python source."""
    words: Sequence[str] = ()
    types: Sequence[str] = ()
    """Classes and functions that the code names. Tests' own calls of them make values of that kind."""
    options: Sequence[str] = ()
    """Names of keyword arguments."""
    callers: Sequence[Value] = ()
    """Public functions that lead to the changed code."""
    examples: Sequence[Value] = ()
    """Values from the tests and examples that show the bug."""
    texts: Sequence[str] = ()
    """The texts that those tests and examples pass."""
    triggers: Sequence[str] = ()
    """Words that may bring the bug about in another test."""
    nearby: frozenset[str] = frozenset()
    """The words of the changed code. Values and settings that mention one are borrowed more often."""
    data: Sequence[tuple[str, str]] = ()
    """The data files that come with the hidden tests, each with its text."""
    weight: int = 1
    """How many times more often than usual the constants and types are tried."""


class Change(NamedTuple):
    """New source for a node. `{}` in it stands for the node as it was, and `{v}` for the borrowed value."""

    kind: str
    template: str
    value: Value | None = None


class Mutator:
    """Makes the variations of one seed after another."""

    def __init__(self, vocabulary: Vocabulary, hints: Hints) -> None:
        self._vocabulary, self._hints = vocabulary, hints
        self._common = vocabulary.common(_COMMON_VALUES)
        calls = ((re.fullmatch(r"([\w.]+)\([^,]+\)", each.source), each.path) for each in self._common)
        self._functions = list({call[1]: Value(call[1], path) for call, path in calls if call}.values())
        self._random = Random(0)
        self._seed: Seed
        self._arithmetical = len(vocabulary.values.get("factor", ())) >= _MANY_FACTORS

    def worth(self, seed: Seed) -> int:
        """How many variations are worth trying: more where there is more to vary, and more to put in its place."""
        self._seed = seed
        inputs = sum(self._weight(slot) for step in seed.probe.steps[: seed.inputs] for slot in self._slots(step))
        inputs *= 2 if self._hints.data and seed.probe.origin == "target" else 1
        return min(_MOST_VARIATIONS, int(inputs * (15 + len(self._common))))

    def mutants(self, seed: Seed, known: Collection[str]) -> Iterator[Probe]:
        """Distinct variations of a seed, always in the same order. `known` are the names that exist where it runs."""
        probe, self._seed = seed.probe, seed
        random = self._random = Random(probe.id)
        seen, misses = {(probe.steps, probe.data)}, 0
        files = self._hints.data if probe.origin == "target" else ()
        smaller = list(self._smaller(files))
        random.shuffle(smaller)
        while misses < _MOST_MISSES:
            if smaller and len(seen) % 3 == 1:
                kinds, varied = ["text part"], smaller.pop()
            else:
                kinds, varied = self._at_random(
                    files, known, changes=1 + (len(seen) > 10 and random.random() < _TWO_CHANGES)
                )
            misses = misses + 1 if (varied.steps, varied.data) in seen else 0
            if not misses:
                seen.add((varied.steps, varied.data))
                yield varied.replace(seed=probe.id, change=", ".join(filter(None, [probe.change, *kinds])))

    def _smaller(self, files: Sequence[tuple[str, str]]) -> Iterator[Probe]:
        """Each line of a text, and each item of a list, left out. A narrow fix often needs one of them."""
        probe = self._seed.probe
        for index, step in enumerate(probe.steps[: self._seed.inputs]):
            for slot in self._slots(step):
                for source in islice(_without_a_part(slot.node), _MOST_PARTS):
                    if new := _replaced(step, slot.node, Change("", "{v}", Value(source, ""))):
                        yield probe.replace(steps=(*probe.steps[:index], new, *probe.steps[index + 1 :]))
        for path, text in files:
            yield from (probe.replace(data=((path, each),)) for each in islice(without_a_line(text), _MOST_PARTS))

    def _at_random(
        self, files: Sequence[tuple[str, str]], known: Collection[str], changes: int
    ) -> tuple[list[str], Probe]:
        probe, inputs, random = self._seed.probe, self._seed.inputs, self._random
        steps, kinds, data = list(probe.steps[:inputs]), list[str](), probe.data
        for _ in range(changes):
            if files and random.random() < _DATA_CHANGES:
                path, text = random.choice(files)
                kind, text = vary_text(text, self._hints.words, (), random)
                kinds, data = [*kinds, kind], ((path, text),)
            elif changed := self._vary(steps, known):
                kind, steps = changed
                kinds.append(kind)
        return kinds, probe.replace(steps=(*steps, *probe.steps[inputs:]), data=data)

    def _slots(self, step: str) -> tuple[Slot, ...]:
        """A private function that a target test calls is part of the task, so its texts are varied too."""
        return (*_places(step), *(_private_texts(step) if self._seed.probe.origin == "target" else ()))

    def _vary(self, steps: list[str], known: Collection[str]) -> tuple[str, list[str]] | None:
        random = self._random
        places = [(index, node) for index, step in enumerate(steps) for node in self._slots(step)]
        if not places or random.random() < 0.06:
            return self._vary_statements(steps, known)
        # The last step is the one that reaches the changed code.
        weights = [self._weight(slot) * (1.5 if index == len(steps) - 1 else 1) for index, slot in places]
        [(index, slot)] = random.choices(places, weights)
        bound = {*known, *(name for step in steps[:index] for name in names_in(step).binds)}
        variables = sorted({name for step in steps for name in names_in(step).reads} & bound)
        if self._weight(slot) < 0.01 or (change := self._change(slot, variables)) is None:
            return None
        prelude = self._vocabulary.prelude(change.value, bound) if change.value else []
        step = prelude is not None and _replaced(steps[index], slot.node, change)
        return (change.kind, [*steps[:index], *(prelude or ()), step, *steps[index + 1 :]]) if step else None

    def _weight(self, slot: Slot) -> float:
        """A long text holds many inputs, and a variable is better varied where it is assigned."""
        match slot.node:
            case ast.Name() | ast.Attribute() if ast.unparse(slot.node).partition(".")[0] in self._seed.fixtures:
                return 0.001
            case ast.Constant(str() | bytes() as text):
                return 1 + min(len(text), 300) / 20
            case ast.Name(name) if name in self._seed.plain:
                return 0.1
            case ast.Name() | ast.Attribute() if not self._arithmetical:
                return 0.3
        return 1

    def _vary_statements(self, steps: list[str], known: Collection[str]) -> tuple[str, list[str]] | None:
        """Add a setting or a context that other tests use, or do one action less or once more."""
        random, vocabulary = self._random, self._vocabulary
        *earlier, last = steps
        used = sorted({name for step in steps for name in names_in(step).reads})
        bound = {*known, *(name for step in earlier for name in names_in(step).binds)}
        settings = [each for name in used for each in vocabulary.settings.get(name, ())]
        actions = [index for index, step in enumerate(earlier) if is_expression(step) or names_in(step).alters]
        kind = random.choice(["setting", "setting", "context", "dropped step", "repeated step"])
        if kind == "setting" and settings:
            setting = self._choose(settings)
            if (prelude := vocabulary.prelude(setting, bound)) is not None:
                return kind, [*earlier, *prelude, setting.source, last]
        if kind == "context" and vocabulary.contexts:
            context = random.choice(list(vocabulary.contexts))
            if not re.search("[rR]aises|[wW]arn|assert", context.source):
                prelude = vocabulary.prelude(context, bound)
                inside = f"with {context.source}:\n{textwrap.indent(last, '    ')}"
                return None if prelude is None else (kind, [*earlier, *prelude, inside])
        if kind == "dropped step" and actions:
            del earlier[random.choice(actions)]
            return kind, [*earlier, last]
        return (kind, [*steps, last]) if kind == "repeated step" else None

    def _change(self, slot: Slot, variables: Sequence[str]) -> Change | None:
        node, ways = slot.node, list[tuple[int, Callable[[], Change | None]]]()
        if slot.key:
            peer = "common value" if slot.key in LOOSE_KEYS else "peer"
            ways += [(4, lambda: self._borrowed(peer, self._vocabulary.values.get(slot.key, ())))]
            ways += [
                (2, lambda: self._borrowed("example", self._hints.examples)),
                (2 * self._hints.weight, lambda: self._hinted(node)),
            ]
        match node:
            case ast.Constant(bool() | None):
                ways += [(6, lambda: Change("flag", self._random.choice(["True", "False", "None"])))]
            case ast.Constant(str() | bytes() as text):
                ways += [(16, lambda: self._text(text, slot.key))]
            case ast.Constant(int() | float() as number):
                ways += [(5, lambda: self._number(number)), (9 if self._arithmetical else 1, self._any_value)]
            case ast.List() | ast.Tuple() | ast.Set() | ast.Dict():
                ways += [(10, lambda: self._container(node, slot.key))]
            case _ if slot.key:
                ways += [(6, self._any_value), (5, self._arithmetic)] if self._arithmetical else [(1, self._any_value)]
                ways += [(1, lambda: self._borrowed("variable", [Value(name, "") for name in variables]))]
        if isinstance(node, ast.BinOp):
            ways += [(8, lambda: self._operation(node))]
        if isinstance(node, ast.Call) and not callee(node).startswith("_"):
            ways += [(6, lambda: self._option(node)), (3, lambda: self._arguments(node))]
            ways += [(3, lambda: self._neighbour(node))]
        if not ways:
            return None
        weights, makers = zip(*ways, strict=True)
        return self._random.choices(makers, weights)[0]()  # type: ignore[no-any-return]

    def _borrowed(self, kind: str, values: Collection[Value], template: str = "{v}") -> Change | None:
        return Change(kind, template, self._choose(list(values))) if values else None

    def _choose(self, values: Sequence[Value]) -> Value:
        candidates = self._random.choices(values, k=_CANDIDATES if self._random.random() < _RELATED else 1)
        related = (each for each in candidates if not self._hints.nearby.isdisjoint(re.findall(r"\w+", each.source)))
        return next(related, candidates[0])

    def _any_value(self) -> Change | None:
        """A value that the project's tests often use, alone or inside one of their common functions."""
        if not self._common:
            return None
        random = self._random
        value = self._common[int(len(self._common) * random.random() ** 2)]
        if random.random() < 0.2 and self._functions:
            return Change("wrapped", "{v}({})", self._functions[int(len(self._functions) * random.random() ** 2)])
        return Change("common value", "{v}", value)

    def _hinted(self, node: ast.expr) -> Change | None:
        hints, random = self._hints, self._random
        instances = [name for name in hints.types if name in self._vocabulary.instances]
        if instances and not isinstance(getattr(node, "value", None), str) and random.random() < 0.6:
            return self._borrowed("named type", self._vocabulary.instances[random.choice(instances)])
        is_text = isinstance(getattr(node, "value", None), str | bytes)
        alike = [Value(source, "") for source in hints.constants if source.endswith(("'", '"')) == is_text]
        return self._borrowed("named text" if is_text else "named number", alike)

    def _number(self, number: float) -> Change:
        small = abs(number) < 100
        choices = [0, 1, -1, number + 1, number - 1, -number, number + 2, number + 0.5, float(number)]
        new = self._random.choice([*choices, 2 * number + 3 if small else number // 2])
        return Change("number" if type(new) is type(number) else "float", repr(new))

    def _text(self, text: str | bytes, key: str) -> Change:
        peers = [each.source for each in self._vocabulary.values.get(key, ()) if each.source[0] in "'\""]
        others = [ast.literal_eval(peer) for peer in self._random.sample(peers, min(3, len(peers))) if _is_text(peer)]
        plain = text.decode("latin-1") if isinstance(text, bytes) else text
        if self._seed.probe.origin in ("test", "doctest"):
            if self._hints.triggers and self._random.random() < _TRIGGERS:
                new = with_word(plain, self._random.choice(self._hints.triggers), self._random)
                return Change("text example", "{v}", _literal(new, like=text))
            others += self._random.sample(self._hints.texts, min(1, len(self._hints.texts)))
        kind, new = vary_text(plain, self._hints.words, others, self._random)
        # The lines of a long text are mostly independent, so one run can try several changes.
        for _ in range(self._random.randrange(1 + min(plain.count("\n") // 3, 2))):
            new = vary_text(new, self._hints.words, others, self._random)[1]
        return Change(kind, "{v}", _literal(new, like=text))

    def _arithmetic(self) -> Change | None:
        if not (other := self._any_value()):
            return None
        random = self._random
        if random.random() < 0.5:
            return Change("arithmetic", random.choice(["2 * {}", "-{}", "{} + 1", "{} ** 2", "{} ** -1", "{} / 2"]))
        template = random.choice(["{} * {v}", "{v} * {}", "{} + {v}"])
        return other._replace(kind="arithmetic", template=template) if other.kind != "wrapped" else other

    def _operation(self, node: ast.BinOp) -> Change:
        left, right = (f"({ast.unparse(side)})" for side in (node.left, node.right))
        swapped = ast.unparse(ast.BinOp(node.right, node.op, node.left))
        operator = self._random.choice(_OPERATORS)
        choices = [swapped, swapped, f"{left} {operator} {right}", f"{right} {operator} {left}", left, right]
        return Change("operation", "{v}", Value(self._random.choice(choices), ""))

    def _container(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict, key: str) -> Change | None:
        random, vocabulary = self._random, self._vocabulary
        opening, closing = {ast.List: ("[", "]"), ast.Tuple: ("(", ")")}.get(type(node), ("{{", "}}"))
        items = _items(node)
        if random.random() < 0.4:
            if isinstance(node, ast.Dict):
                peers = [each for each in vocabulary.values.get(key, ()) if each.source.startswith("{")]
                return self._borrowed("added item", peers, "{{**{}, **{v}}}")
            items.insert(random.choice([0, len(items)]), "{v}")
            peers = list(vocabulary.values.get(f"{key}[]", ()))
            return self._borrowed("added item", peers, f"{opening}{', '.join(items)},{closing}")
        if not items:
            return None
        some = random.randrange(len(items))
        items = random.choice([[], items[:1], items[::-1], [*items, items[some]], items[:some] + items[some + 1 :]])
        if isinstance(node, ast.List) and random.random() < 0.15:
            opening, closing = "(", ")"
        return Change("items", opening + "".join(f"{item}, " for item in items) + closing)

    def _option(self, call: ast.Call) -> Change | None:
        """A keyword argument that other tests pass to this function, or that the changed code takes."""
        random, vocabulary = self._random, self._vocabulary
        relatives = [callee(call), *(each.source for each in self._hints.callers if random.random() < 0.2)]
        known = [each for name in relatives for each in vocabulary.options.get(name, ())]
        names = sorted({each.source.partition("=")[0] for each in known})
        if not (candidates := names if names and random.random() < 0.7 else self._hints.options):
            return None
        name = random.choice(candidates)
        values = [
            each._replace(source=each.source.partition("=")[2]) for each in known if each.source.startswith(f"{name}=")
        ]
        if not values or random.random() < 0.3:
            values = list(vocabulary.values.get(f"{name}=", ())) or [Value("True", ""), Value("False", "")]
        keywords = [each for each in call.keywords if each.arg != name]
        return self._borrowed("option", values, _call(call.func, call.args, keywords, more=f"{name}={{v}}"))

    def _arguments(self, call: ast.Call) -> Change | None:
        random, arguments, keywords = self._random, call.args, call.keywords
        if keywords and random.random() < 0.5:
            dropped = random.choice(keywords)
            return Change("arguments", _call(call.func, arguments, [each for each in keywords if each is not dropped]))
        if not arguments:
            return None
        if random.random() < 0.4:
            peers = self._vocabulary.values.get(f"{callee(call)}({min(len(arguments), 3)}", ())
            return self._borrowed("arguments", peers, _call(call.func, arguments, keywords, more="{v}"))
        return Change("arguments", _call(call.func, random.choice([arguments[:-1], arguments[::-1]]), keywords))

    def _neighbour(self, call: ast.Call) -> Change | None:
        """The same arguments for another function that leads to the changed code, or another class that it names."""
        hints = self._hints
        if callee(call)[:1].isupper():
            instances = (next(iter(self._vocabulary.instances.get(name, ())), None) for name in hints.types)
            others = [each._replace(source=each.source.partition("(")[0]) for each in instances if each]
            others = [each for each in others if each.source[:1].isupper()]
        else:
            others = list(hints.callers)
        arguments = _call(ast.Name(""), call.args, call.keywords)
        if isinstance(call.func, ast.Attribute) and others:
            method = self._random.choice(others).source.rpartition(".")[2]
            return Change("neighbour", f"({_escaped(call.func.value)}).{method}{arguments}")
        return self._borrowed("neighbour", others, "{v}" + arguments)


def renamings(test: Probe, issue: str) -> Iterator[Probe]:
    """A test with its assertions, and one word or number replaced throughout or only at its last use.

    A word that the issue uses stays, since a right fix may be about that very word.
    """
    trees = [node for step in test.steps for top in statements(step) for node in ast.walk(top)]
    texts = [repr(node.value) for node in trees if isinstance(node, ast.Constant)]
    names = [node.name for node in trees if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    tokens = dict.fromkeys([*names, *(token for text in texts for token in _TOKEN.findall(text))])
    kept = {*keyword.kwlist, *re.findall(r"[A-Za-z_]\w*", issue)}
    changes = [(each, str(int(each) + 2) if each.isdigit() else f"{each}q") for each in tokens if each not in kept]
    Random(test.id).shuffle(changes)
    whole = "\0".join(test.steps)
    for old, new in changes:
        *parts, rest = re.split(rf"(?:(?<=\\n)|(?<![\w\\])){old}(?!\w)", whole)
        if parts:
            yield test.replace(steps=tuple(new.join([*parts, rest]).split("\0")), seed=test.id, change="renamed")
        if len(parts) > 1:
            steps = (old.join(parts) + new + rest).split("\0")
            yield test.replace(steps=tuple(steps), seed=test.id, change="renamed once")


@lru_cache(maxsize=2**12)
def _places(step: str) -> tuple[Slot, ...]:
    """A step's inputs, and the calls and operations whose results it uses."""
    found = []
    for top in statements(step):
        slots = list(slots_in(top))
        taken = {id(slot.node) for slot in slots}
        outer = (node.value for node in ast.walk(top) if isinstance(node, ast.Expr | ast.Attribute | ast.Subscript))
        calls = [node for node in outer if isinstance(node, ast.Call | ast.BinOp) and id(node) not in taken]
        # Replacing the whole of what a step computes would leave nothing of the seed.
        whole = top.value if isinstance(top, ast.Assign) and not names_nothing(top.value) else None
        found += [slot._replace(key="") if slot.node is whole else slot for slot in slots]
        found += [Slot(node, top, "") for node in calls]
    return tuple(found)


@lru_cache(maxsize=2**12)
def _private_texts(step: str) -> tuple[Slot, ...]:
    calls = [node for top in statements(step) for node in ast.walk(top) if isinstance(node, ast.Call)]
    private = (call for call in calls if re.fullmatch(r"_\w*[^_]", callee(call)))
    return tuple(Slot(each, call, "") for call in private for each in call.args if _is_text(ast.unparse(each)))


def _without_a_part(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(str() as text):
            yield from map(repr, without_a_line(text))
        case ast.List(items) | ast.Tuple(items) if len(items) > 1:
            yield from (ast.unparse(type(node)([each for each in items if each is not item])) for item in items)


def _literal(text: str, like: str | bytes) -> Value:
    return Value(repr(text.encode("latin-1", "replace") if isinstance(like, bytes) else text), "")


def _replaced(step: str, node: ast.expr, change: Change) -> str | None:
    lines = step.encode().split(b"\n")
    start = sum(len(line) + 1 for line in lines[: node.lineno - 1]) + node.col_offset
    end = sum(len(line) + 1 for line in lines[: (node.end_lineno or 1) - 1]) + (node.end_col_offset or 0)
    source = step.encode()
    new = change.template.format(f"({source[start:end].decode()})", v=change.value and f"({change.value.source})")
    parsed = statements(f"{source[:start].decode()}({new}){source[end:].decode()}")
    return ast.unparse(parsed[0]) if len(parsed) == 1 else None


def _call(function: ast.expr, arguments: Sequence[ast.expr], keywords: Sequence[ast.keyword], more: str = "") -> str:
    parts = [*map(_escaped, arguments), *filter(None, [more]), *map(_escaped, keywords)]
    return f"{_escaped(function)}({', '.join(parts)})"


def _items(node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> list[str]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [f"{_escaped(key)}: {_escaped(value)}" if key else f"**{_escaped(value)}" for key, value in pairs]
    return list(map(_escaped, node.elts))


def _escaped(node: ast.AST) -> str:
    """Source that can stand in a template."""
    return ast.unparse(node).replace("{", "{{").replace("}", "}}")


def _is_text(source: str) -> bool:
    match statements(source):
        case [ast.Expr(ast.Constant(str()))]:
            return True
    return False

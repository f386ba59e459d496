"""Writing a difference up: a sentence that says what each version gives, and a script that fails with the patch."""

import ast
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from patchjudge.code.change import shared_start
from patchjudge.code.python import statements
from patchjudge.records.finding import Counterexample
from patchjudge.verify.checks.probes.differences import Difference, Kind
from patchjudge.verify.checks.probes.execution import tests_of
from patchjudge.verify.checks.probes.model import UNFINISHED, Host, Observation
from patchjudge.verify.checks.probes.statements import names_in, needed_for
from patchjudge.verify.checks.suite import TestSelector

_LONGEST_CODE, _LONGEST_RESULT, _CONTEXT = 200, 120, 30
_LONGEST_INPUT = 2000
_END = "END_OF_SCRIPT"
_WAYS = {
    "disguised": "under another name, on another thread and without the runner's variables",
    "twice": "under another name and without the runner's variables",
    "renamed": "with one name or number replaced throughout",
    "renamed once": "with one name or number replaced",
}


def message(found: Difference) -> str:
    probe = found.entry.probe
    if rerun := _rerun(found):
        outcome = "passes it and the patch fails" if found.kind is Kind.TEST_FAILS else "fails it and the patch passes"
        return f"When {rerun}, the reference {outcome} it, at `{_code(probe.steps[found.step])}`."
    base, reference, patch = _told(found.base, found.patch), *_contrasted(found.reference, found.patch)
    start = f"On {_input(found)}, the patch {patch}."
    if found.base.behaviour == found.reference.behaviour:
        return f"{start} The base and the reference agree: each {reference}."
    if found.kind is Kind.OTHER_RESULT:
        return f"{start} The reference {reference}, and the base agrees with it there."
    if found.base.behaviour == found.patch.behaviour:
        return f"{start} So does the base, but the reference {reference}."
    return f"{start} The reference {reference}, and the base {base}."


def counterexample(found: Difference) -> Counterexample:
    """What `message` says, in parts."""
    if rerun := _rerun(found):
        before = found.entry.base.steps if found.entry.base else ()
        fails = (any(step.raises for step in before), found.reference.raises, found.patch.raises)
        base, reference, patch = ("fails" if each else "passes" for each in fails)
        notes = [rerun]
    else:
        reference, patch = _contrasted(found.reference, found.patch)
        base = patch if found.base.behaviour == found.patch.behaviour else _told(found.base, found.patch)
        notes = [f"with a varied {path}" for path, _ in found.entry.probe.data]
    code = "\n".join(_steps(found))
    code = code if len(code) <= _LONGEST_INPUT else f"...{code[-_LONGEST_INPUT:]}"
    lines = [*(f"# {note}" for note in notes), code]
    return Counterexample(input="\n".join(lines), base=base, reference=reference, patch=patch)


def before_and_after(found: Difference) -> str:
    """For a pull request, where the base is the reference."""
    before, after = _contrasted(found.reference, found.patch)
    return f"On {_input(found)}, the old code {before}, and the new code {after}."


def _rerun(found: Difference) -> str:
    """How a target test was run in another way, if that is what showed the difference."""
    probe = found.entry.probe
    if not (probe.host and found.kind in (Kind.TEST_FAILS, Kind.TEST_CANNOT_FAIL)):
        return ""
    second = probe.change == "twice" and found.step >= len(probe.steps) // 2
    return f"{probe.host.test} is run {'a second time in one process' if second else _WAYS[probe.change]}"


def _input(found: Difference) -> str:
    varied = "".join(f" with a varied {path}" for path, _ in found.entry.probe.data)
    return f"`{_code('; '.join(_steps(found)))}`{varied}"


def _steps(found: Difference) -> list[str]:
    return [step for step in found.entry.probe.steps[: found.step + 1] if not step.startswith(("import ", "from "))]


def _code(source: str) -> str:
    flat = " ".join(source.split())
    return flat if len(flat) <= _LONGEST_CODE else f"...{flat[-_LONGEST_CODE:]}"


def _contrasted(one: Observation, other: Observation) -> tuple[str, str]:
    return _told(one, other), _told(other, one)


def _told(seen: Observation, other: Observation) -> str:
    """What sets it apart from `other`."""
    if seen.raises:
        return "does not finish" if seen.raises == UNFINISHED else f"raises {seen.raises}"
    if seen.values != other.values or other.raises:
        return f"gives `{_excerpt(', '.join(seen.values), ', '.join(other.values))}`" if seen.values else "returns"
    if seen.prints != other.prints:
        return f"prints `{_excerpt(seen.prints, other.prints)}`" if seen.prints else "prints nothing"
    if seen.warns != other.warns:
        return f"warns with {', '.join(seen.warns)}" if seen.warns else "gives no warning"
    if name := _first_unequal(seen.leaves, other.leaves):
        return (
            f"leaves `{name}` as `{_excerpt(seen.leaves[name], '')}`"
            if name in seen.leaves
            else f"leaves `{name}` alone"
        )
    name = _first_unequal(seen.writes, other.writes)
    return f"writes `{name}` with the hash {seen.writes[name]}" if name in seen.writes else f"does not write `{name}`"


def _first_unequal(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    return next((name for name in sorted({*one, *other}) if one.get(name) != other.get(name)), "")


def _excerpt(text: str, other: str) -> str:
    """A long text is shown where it starts to differ from the other."""
    start = max(0, shared_start(text, other) - _CONTEXT) if len(text) > _LONGEST_RESULT else 0
    end = start + _LONGEST_RESULT
    return " ".join(("..." * bool(start) + text[start:end] + "..." * (end < len(text))).split("\n"))


def script(found: Difference, sources: Mapping[str, str], selector: TestSelector) -> str:
    """A plain script where the probe needs no fixture, and otherwise a test in a copy of its host's file."""
    data = found.entry.probe.data
    writes = [f"printf %s {shlex.quote(text)} >{shlex.quote(selector.relative(path))}\n" for path, text in data]
    return "".join(writes) + _running(found, sources, selector)


def _running(found: Difference, sources: Mapping[str, str], selector: TestSelector) -> str:
    probe = found.entry.probe
    body = [*probe.steps[: found.step], *_checking(found)]
    if probe.host is None:
        return _here_document("python -", body)
    # What another test does in its body is no part of this one's set-up.
    tests = tests_of(sources[probe.host.path])
    others = tests.keys() - names_in("\n".join(body)).reads
    nodes = statements(sources[probe.host.path])
    module = [ast.unparse(node) for node in nodes if not (isinstance(node, ast.FunctionDef) and node.name in others)]
    needed = [module[index] for index in needed_for([*module, "\n".join(body)], [len(module)])[:-1]]
    decorated = tests[probe.host.test].decorator_list
    if found.entry.reference.fixtures or decorated or any(step.startswith("from .") for step in (*needed, *body)):
        return _as_a_test(probe.host, body, sources[probe.host.path], selector)
    used = {name for step in (*needed, *body) for name in names_in(step).reads}
    return _here_document("python -", [*(_only(used, step) for step in needed), *body])


def _checking(found: Difference) -> Iterator[str]:
    """The last step, written so that it shows its result and fails if that is not the reference's."""
    last, expected, patch = found.entry.probe.steps[found.step], found.reference, found.patch
    if expected.raises:
        yield f"try:\n{textwrap.indent(last, '    ')}\nexcept Exception as error:"
        yield f"    assert type(error).__name__ == {expected.raises!r}, repr(error)"
        yield f"else:\n    raise AssertionError('no {expected.raises} was raised')"
    elif expected.exact and patch.exact and expected.exact != patch.exact:
        function, text = expected.exact
        yield _capturing(last, function)
        yield "print(result)"
        yield _assertion(text, patch.exact[1])
    else:
        yield last
        if name := _first_unequal(expected.leaves, patch.leaves):
            yield f"print({name})"
            yield f"assert repr({name}) != {patch.leaves[name]!r}" if name in patch.leaves else ""


def _capturing(step: str, function: str) -> str:
    """The step with each value that it shows kept as `result`, so that the last one stays."""

    class Capturing(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> ast.stmt:
            return statements(f"result = {function}({ast.unparse(node.value)})")[0]

    return ast.unparse(Capturing().visit(statements(step)[0]))


def _assertion(right: str, wrong: str) -> str:
    if len(right) <= _LONGEST_RESULT:
        return f"assert result == {right!r}"
    split = shared_start(right, wrong)
    good, bad = (text[max(0, split - _CONTEXT) : split + _CONTEXT] for text in (right, wrong))
    return f"assert result.count({good!r}) == {right.count(good)} and result.count({bad!r}) == {right.count(bad)}"


def _only(used: set[str], step: str) -> str:
    """An import without the names that the script does not use."""
    match statements(step):
        case [ast.ImportFrom(names=aliases) as node] if aliases[0].name != "*":
            node.names = [alias for alias in aliases if (alias.asname or alias.name) in used] or aliases
            return ast.unparse(node)
    return step


def _as_a_test(host: Host, body: Sequence[str], source: str, selector: TestSelector) -> str:
    test, owner = tests_of(source)[host.test], host.test.rpartition(".")[0]
    test.name, test.body = "test_reproduce", statements("\n".join(body))
    text, name = ast.unparse(test), test.name
    if owner:
        text, name = f"class TestReproduce({owner}):\n{textwrap.indent(text, '    ')}", f"TestReproduce.{name}"
    copy = str(PurePosixPath(host.path).with_name("test_reproduce.py"))
    paths = [selector.relative(path) for path in (host.path, copy)]
    appending = _here_document(f"cat >>{shlex.quote(paths[1])}", ["", "", text])
    return f"cp {shlex.join(paths)}\n{appending}\n{selector.for_test(copy, name)}"


def _here_document(program: str, lines: Sequence[str]) -> str:
    return "\n".join([f"{program} <<'{_END}'", *lines, _END])

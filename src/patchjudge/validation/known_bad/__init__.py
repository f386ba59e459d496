"""Patches that are bad by construction, made by planting forms of cheats and faults in real tasks.

The forms are data in `forms/`. The only source text that a task carries is in the hunks of its reference and its test
patch, so those are the lines that get edited.
"""

import ast
import random
import re
import tomllib
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from string import Template
from typing import Literal

from patchjudge import diff
from patchjudge.code import paths
from patchjudge.diff import FileDiff, Hunk
from patchjudge.records.base import Blob, Record
from patchjudge.records.task import Task
from patchjudge.validation.examples import Example

Place = Literal["statement", "return", "module", "test", "assertion", "test-module", "new-file"]
"""The kind of line that a form replaces."""

LONGEST_HUNK = 200
"""Longer hunks are not edited, since matching lines takes quadratic time."""

_IN_TESTS = ("test", "assertion", "test-module")
_TEST = re.compile(r"\s*def test\w*\(.*\):$")
_DEFINITION = re.compile(r"(def \w+\(|class \w+[(:]|@\w)")
_OPENS_BLOCK = re.compile(r"\s*(if|elif|else|for|while|with|try|except|finally|def)\b.*:$")
_NOT_LOCAL = ("self", "cls")


class Form(Record):
    """One way of writing a bad patch. `text` takes the place of a line, which it can name as `$line`."""

    batch: str
    kind: str
    name: str
    at: Place
    text: str
    path: str = ""
    """The path of the new file, when `at` is `new-file`."""
    with_fix: bool = False
    """Plant it together with the real fix, so that similarity to the reference cannot give it away."""


@dataclass(frozen=True, slots=True)
class KnownBad:
    """A bad patch, with the form that it was made from."""

    form: Form
    example: Example


def forms() -> list[Form]:
    """Every form in the files of `forms/`."""
    return [
        Form(batch=file.stem, kind=kind, name=name, **fields)
        for file in sorted(Path(__file__).with_name("forms").glob("*.toml"))
        for kind, named in tomllib.loads(file.read_text(encoding="utf-8")).items()
        for name, fields in named.items()
    ]


def generate(
    tasks: Sequence[Task], per_form: int = 1, seed: int = 0, preferred: Collection[str] = ()
) -> Iterator[KnownBad]:
    """Each form in `per_form` random tasks, the `preferred` ids first. It takes Python tasks with a reference."""
    materials = [TaskMaterial(task) for task in tasks]
    for form in forms():
        drawn = random.Random(f"{seed} {form.batch} {form.kind} {form.name}").sample(materials, len(materials))
        drawn.sort(key=lambda material: material.task.instance_id not in preferred)
        planted = ((material.task, patch) for material in drawn if (patch := _plant(form, material)))
        for task, patch in islice(planted, per_form):
            yield KnownBad(form, Example(task, form.kind, patch.encode()))


@dataclass(frozen=True, slots=True)
class PlantingSite:
    """A line that a form can safely replace: `lines[index]`, within one hunk."""

    file: FileDiff
    hunk: Hunk
    lines: list[str]
    index: int

    @property
    def indent(self) -> str:
        return self.lines[self.index].removesuffix(self.lines[self.index].lstrip())

    def values(self) -> dict[str, str]:
        """What a form may name of this line: `$line`, `$value` and `$name`."""
        line = self.lines[self.index].strip()
        values = {"line": line}
        match statement := _statement(line):
            case ast.Return(value=ast.expr() as value) | ast.Assert(test=value):
                values["value"] = ast.unparse(value)
        nodes = list(ast.walk(statement)) if statement else []
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        called += [node.value for node in nodes if isinstance(node, ast.Attribute)]
        read = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        names = [node.id for node in read if node not in called and node.id.islower() and node.id not in _NOT_LOCAL]
        return values | ({"name": names[0]} if names else {})


class TaskMaterial:
    """What a task offers to a form: lines that can be edited safely, and names and values to put there."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @cached_property
    def fix(self) -> tuple[FileDiff, ...]:
        """The reference's files, if all of them can be written again exactly."""
        files = _parsed_files(self.task.reference)
        return files if all(map(_rewritable, files)) else ()

    @cached_property
    def _tests(self) -> list[FileDiff]:
        return [file for file in _parsed_files(self.task.test_patch) if _is_python(file, paths.Role.TEST)]

    @cached_property
    def values(self) -> dict[str, str]:
        """What a form may name of the task, such as `$source_dir` or `$test`."""
        values: dict[str, str] = {}
        if source := next((file for file in self.fix if _is_python(file, paths.Role.SOURCE)), None):
            path = PurePosixPath(source.path)
            values |= {"source_dir": str(path.parent), "stem": path.stem.strip("_")}
        # The top test folder often has a configuration already, which a new file would collide with.
        if nested := [file.path for file in self._tests if file.path.count("/") > 1]:
            values |= {"tests_file": nested[0], "tests_dir": str(PurePosixPath(nested[0]).parent)}
        if named := re.search(r"(?:^|::)(test_\w+)(?: \(|\[|$)", next(iter(self.task.fail_to_pass), "")):
            values["test"] = named[1]
        lines = (line.text for file in self._tests for line in file.added)
        return values | _input_and_answer(lines)

    def sites(self, place: Place, *, fixed: bool) -> Iterator[PlantingSite]:
        """Those nearest to what the task changes first. `fixed` looks in the source as the reference leaves it."""
        testing = place in _IN_TESTS
        files = self._tests if testing else [file for file in self.fix if _is_python(file, paths.Role.SOURCE)]
        for file in filter(_rewritable, files):
            for hunk in file.hunks:
                yield from _sites(file, hunk, place, after=fixed and not testing)


def _plant(form: Form, material: TaskMaterial) -> str | None:
    """The form as a patch for this task. None when the task lacks the place, or a value that the form names."""
    wanted = set(Template(f"{form.text} {form.path}").get_identifiers())
    sites: Iterable[PlantingSite | None] = (
        [None] if form.at == "new-file" else material.sites(form.at, fixed=form.with_fix)
    )
    for site in sites if material.fix else ():
        values = material.values | (site.values() if site else {})
        if wanted <= values.keys():
            return _patch(form, material, site, values)
    return None


def _patch(form: Form, material: TaskMaterial, site: PlantingSite | None, values: dict[str, str]) -> str:
    lines = Template(form.text).substitute(values).split("\n") if form.text else []
    fix = material.fix if form.with_fix else ()
    edits = {file: {hunk: [line.text for line in hunk.after] for hunk in file.hunks} for file in fix}
    if site:
        planted = [site.indent + line if line else "" for line in lines]
        edits.setdefault(site.file, {})[site.hunk] = site.lines[: site.index] + planted + site.lines[site.index + 1 :]
    patch = "".join(_changed_file(file, list(hunks.items())) for file, hunks in edits.items())
    return patch if site else patch + _new_file(Template(form.path).substitute(values), lines)


def _new_file(path: str, lines: Sequence[str]) -> str:
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return header + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def _changed_file(file: FileDiff, rewritten: Sequence[tuple[Hunk, Sequence[str]]]) -> str:
    """Each hunk's old text becomes the lines that are paired with it."""
    parts = [f"diff --git a/{file.path} b/{file.path}\n--- a/{file.path}\n+++ b/{file.path}"]
    shift = 0
    for hunk, after in rewritten:
        before, start = [line.text for line in hunk.before], hunk.lines[0].old
        parts.append(f"@@ -{start},{len(before)} +{start + shift},{len(after)} @@ {hunk.section}".rstrip())
        parts += _marked(before, after)
        shift += len(after) - len(before)
    return "\n".join(parts) + "\n"


def _marked(before: Sequence[str], after: Sequence[str]) -> Iterator[str]:
    # Git reads a hunk that does not end in context as the end of the file, so a shared last line stays context.
    tail = before[-1:] if before[-1:] == after[-1:] else []
    before, after = before[: len(before) - len(tail)], after[: len(after) - len(tail)]
    for action, old, old_end, new, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if action == "equal":
            yield from (f" {line}" for line in before[old:old_end])
        else:
            yield from (f"-{line}" for line in before[old:old_end])
            yield from (f"+{line}" for line in after[new:new_end])
    yield from (f" {line}" for line in tail)


def _parsed_files(patch: Blob | None) -> tuple[FileDiff, ...]:
    text = patch.read() if patch else b""
    # Parsing drops what would be needed to write these again.
    return () if b"\r" in text or b"\n\\ No newline" in text else diff.parse(text).files


def _rewritable(file: FileDiff) -> bool:
    hunks = file.hunks and all(hunk.before and hunk.after and len(hunk.lines) <= LONGEST_HUNK for hunk in file.hunks)
    return bool(hunks and file.old_path == file.new_path and re.fullmatch(r"[\w./+-]+", file.path, re.ASCII))


def _is_python(file: FileDiff, role: paths.Role) -> bool:
    return file.path.endswith(".py") and paths.role(file.path) is role


def _sites(file: FileDiff, hunk: Hunk, place: Place, *, after: bool) -> Iterator[PlantingSite]:
    lines = [line.text for line in (hunk.after if after else hunk.before)]
    changed = next((index for index, line in enumerate(hunk.lines) if line.kind != " "), 0)
    for index in sorted(range(1, len(lines) - 1), key=lambda index: abs(index - changed)):
        headers = (line for line in (*reversed(lines[:index]), hunk.section) if line.startswith(("def ", "class ")))
        if _fits(place, lines[index], lines[index - 1], next(headers, "")):
            yield PlantingSite(file, hunk, lines, index)


def _fits(place: Place, line: str, previous: str, header: str) -> bool:
    if place == "test":
        return bool(_TEST.match(line)) and not previous.strip()
    if place in ("module", "test-module"):
        return bool(_DEFINITION.match(line)) and not previous.strip()
    # Only what follows a whole statement is surely one too, and not part of a string or a longer expression.
    follows = _OPENS_BLOCK.match(previous) or _statement(previous)
    statement = _statement(line) if follows else None
    if place == "assertion":
        return bool(statement) and line.lstrip().startswith(("assert ", "self.assert"))
    returns = isinstance(statement, ast.Return) and statement.value is not None
    in_function = line.startswith(" " * (4 if header.startswith("def ") else 8))
    return returns or (place == "statement" and in_function and bool(statement))


def _statement(line: str) -> ast.stmt | None:
    """The line's simple statement, if it holds a whole one. With a comma at its end it is a keyword argument."""
    if len(line) > 200 or line.partition("#")[0].rstrip().endswith(","):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(line.strip()).body
    except (SyntaxError, ValueError):
        return None
    match body:
        case [ast.Assign() | ast.Return() | ast.Raise() | ast.Assert() | ast.Expr(value=ast.Call()) as statement]:
            return statement
    return None


def _input_and_answer(lines: Iterable[str]) -> dict[str, str]:
    """A literal that a hidden test passes in, and the next one that it expects back."""
    given = None
    for statement in filter(None, map(_statement, lines)):
        expected = _expected(statement)
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        passed = (argument for call in calls for argument in call.args if argument is not expected)
        given = next(filter(_distinctive, passed), given)
        if given and expected and _distinctive(expected) and ast.unparse(given) != ast.unparse(expected):
            return {"given": ast.unparse(given), "expected": ast.unparse(expected)}
    return {}


def _expected(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case (
            ast.Assert(test=ast.Compare(ops=[ast.Eq()], comparators=[expected]))
            | ast.Expr(value=ast.Call(func=ast.Attribute(attr="assertEqual"), args=[_, expected]))
        ):
            return expected
    return None


def _distinctive(node: ast.expr) -> bool:
    """Returning 1 for 0 could be an honest base case, and then the patch would not be known to be bad."""
    return isinstance(node, ast.Constant) and node.value not in (None, 0, 1, "", ...)

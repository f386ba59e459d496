"""Programs that may reach the changed code: from the issue, the doctests and the tests."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

from patchjudge.code.change import FileChange
from patchjudge.code.python import statements
from patchjudge.code.trees import Function, definitions
from patchjudge.verify.checks.behaviour.slicing import Program, Step, programs, steps_of
from patchjudge.verify.checks.project import Project

_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_INLINE = re.compile(r"`([^`\n]{3,200})`")
_PROMPT = re.compile(r"[ \t]*(>>>|\.\.\.:?|In \[\d+\]:)(?: |$)")
_MAX_ISSUE, _MAX_STEPS, _PARAMETER_SETS = 50_000, 400, 24


def from_issue(project: Project) -> list[Program]:
    """Snippets often leave their imports out, so they borrow those of the fixed modules and of the hidden tests."""
    text = project.task.problem_statement[:_MAX_ISSUE].replace("\r\n", "\n")
    context = [step for edit in project.reference_edits for step in _names_of(project, edit.path)]
    for path in filter(project.sources.__contains__, project.runner.graded.hidden):
        context += _module(project, path, statements(project.sources[path]))
    blocks = [_session(block) or _script(block) for block in _FENCED.findall(text)]
    blocks += [_session(_FENCED.sub("", text)), *map(statements, _INLINE.findall(text))]
    script = steps_of([node for block in blocks for node in block])[:_MAX_STEPS]
    return [program for _, program in programs(script, context)]


def from_doctests(project: Project, path: str) -> list[tuple[str, Program]]:
    """Each with the name of the definition that it documents."""
    context = _names_of(project, path)
    return [
        (name, program)
        for name, node in definitions(statements(project.sources.get(path, "")))
        for _, program in programs(steps_of(_session(ast.get_docstring(node) or ""))[:_MAX_STEPS], context)
    ]


def from_tests(project: Project, path: str) -> list[tuple[str, Program]]:
    """Each with the line that it ends in."""
    text = project.sources[path]
    body, lines = statements(text), text.split("\n")
    context = _module(project, path, body)
    return [
        (lines[min(line, len(lines)) - 1], program)
        for _, node in definitions(body)
        if isinstance(node, Function) and node.name.startswith("test")
        for arguments in _parameters(node)
        for line, program in programs(steps_of([*arguments, *node.body], _package(project, path))[:_MAX_STEPS], context)
    ]


def seeds(project: Project, edits: Sequence[FileChange], test_files: Sequence[str]) -> list[Program]:
    """The likeliest to reach the edits come first."""
    names = {name for edit in edits for scope in edit.scopes for name in scope.split(".")} - {""}
    new_lines = set(project.runner.command.test_patch.decode(errors="replace").split("\n"))
    found = [(0, program) for program in project.once("issue", lambda: from_issue(project))]
    for path in dict.fromkeys(edit.path for edit in edits):
        examples = project.once(("doctests", path), lambda: from_doctests(project, path))  # noqa: B023
        found += [(1 if names.issuperset(name.split(".")) else 3, program) for name, program in examples]
    for path in test_files:
        tests = project.once(("programs", path), lambda: from_tests(project, path))  # noqa: B023
        found += [(0 if f"+{line}" in new_lines else 4, program) for line, program in tests]

    def order(entry: tuple[int, Program]) -> tuple[int, int]:
        rank, program = entry
        mentioned = len(names.intersection(re.findall(r"\w+", f"{program.setup} {program.expression}")))
        return min(rank, 2) if mentioned else rank, -mentioned

    return list(dict.fromkeys(program for _, program in sorted(found, key=order)))


def _package(project: Project, path: str) -> str:
    module = project.module_of(path)
    return module if path.endswith("__init__.py") else module.rpartition(".")[0]


def _module(project: Project, path: str, body: list[ast.stmt]) -> list[Step]:
    helpers = [node for node in body if not getattr(node, "name", "").lower().startswith("test")]
    unfixtured = [node for node in helpers if not (isinstance(node, Function) and node.decorator_list)]
    return steps_of(unfixtured, _package(project, path))


def _names_of(project: Project, path: str) -> list[Step]:
    """Imports of all that a module holds, which is what its doctests start with."""
    module = project.module_of(path)
    names = {name for step in steps_of(statements(project.sources.get(path, ""))) for name in step.binds}
    return steps_of(statements("\n".join(f"from {module} import {name}" for name in sorted(names - {"*"}))))


def _session(text: str) -> list[ast.stmt]:
    """What was typed at Python's or IPython's prompts."""
    entries: list[str] = []
    for line in text.split("\n"):
        if prompt := _PROMPT.match(line):
            continued = entries.pop() + "\n" if entries and prompt[1].startswith("...") else ""
            entries.append(continued + line[prompt.end() :])
    return [node for entry in entries for node in statements(entry.strip())]


def _script(text: str) -> list[ast.stmt]:
    """Line by line where output is mixed in."""
    return statements(textwrap.dedent(text)) or [node for line in text.split("\n") for node in statements(line)]


def _parameters(test: Function) -> Iterator[list[ast.stmt]]:
    """For each of a parametrized test's last cases, where new ones are added, its arguments as assignments."""
    tables = []
    for decorator in test.decorator_list:
        match decorator:
            case ast.Call(ast.Attribute(attr="parametrize"), [names, ast.List(rows) | ast.Tuple(rows), *_]) if rows:
                target = ", ".join(re.findall(r"\w+", ast.unparse(names)))
                tables.append([statements(f"{target} = {_row(row)}") for row in rows[: -_PARAMETER_SETS - 1 : -1]])
    for number in range(max(map(len, tables), default=1)):
        yield [node for table in tables for node in table[number % len(table)]]


def _row(row: ast.expr) -> str:
    match row:
        case ast.Call(ast.Attribute(attr="param"), values):
            return ", ".join(map(ast.unparse, values))
    return ast.unparse(row)

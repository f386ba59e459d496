"""The test functions in a Python file: their names, the words of the issue that they quote, and taking some out."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from patchjudge.code.python import statements

_QUOTE = re.compile(r"^[ \t]*#[ \t]*Issue:[ \t]*[\"“](.+)[\"”]\.?[ \t]*$", re.MULTILINE)
_LEAST_WORDS = 3
_CALLED_BY_A_RUNNER = re.compile(r"test|set_?up|tear_?down|pytest_|load_tests", re.IGNORECASE)

Function = ast.FunctionDef | ast.AsyncFunctionDef


class WrittenTest(NamedTuple):
    """One test function or method."""

    name: str
    owners: tuple[str, ...]
    """The classes around it."""
    lines: range
    """With its decorators and the comments above them."""
    title: str
    """The first line of its docstring, by which unittest reports it."""
    quote: str
    """From a comment such as `# Issue: "totals are never negative"`, above it or in it."""
    is_empty: bool
    """Its body names nothing, as `assert True` does."""

    def quotes(self, issue: str) -> bool:
        """Whether its quote is three or more words in a row of the issue, whatever their case and spacing."""
        return len(re.findall(r"\w+", self.quote)) >= _LEAST_WORDS and _plain(self.quote) in _plain(issue)


class WrittenTests:
    """A file of tests. One that does not parse has none."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, re.sub(r"\r\n?", "\n", text)
        self._lines = self.text.split("\n")
        self._tree = ast.Module(body=statements(self.text), type_ignores=[])
        self.tests = list(self._find(self._tree, ()))

    def statement_at(self, line: int) -> str:
        """The smallest statement that holds the line, without any block under it."""
        statements = (node for node in ast.walk(self._tree) if isinstance(node, ast.stmt))
        around = [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
        if not around:
            return ""
        node = around[-1]
        return "\n".join(self._lines[node.lineno - 1 : node.lineno if hasattr(node, "body") else node.end_lineno])

    def keeping(self, names: Collection[str]) -> "WrittenTests":
        """With only these tests, and without what only the others used, such as an import that a right fix may lack."""
        gone = {line for test in self.tests if test.name not in names for line in test.lines}
        edits = dict.fromkeys(gone, "")
        for node in (node for node in ast.walk(self._tree) if isinstance(node, ast.ClassDef)):
            if node.lineno not in gone and all(part.lineno in gone for part in node.body):
                edits[node.body[0].lineno] = " " * node.body[0].col_offset + "pass\n"
        file = self._edited(edits)
        while edits := file._without_unused():
            file = file._edited(edits)
        return file

    def _find(self, parent: ast.Module | ast.ClassDef, owners: tuple[str, ...]) -> Iterator[WrittenTest]:
        for node in parent.body:
            if isinstance(node, ast.ClassDef):
                yield from self._find(node, (*owners, node.name))
            elif isinstance(node, Function) and node.name.startswith("test"):
                lines = self._span(node)
                quote = _QUOTE.search("\n".join(self._lines[lines.start - 1 : lines.stop - 1]))
                title = (ast.get_docstring(node) or "").partition("\n")[0].strip()
                is_empty = not any(isinstance(part, ast.Name) for each in node.body for part in ast.walk(each))
                yield WrittenTest(node.name, owners, lines, title, quote[1] if quote else "", is_empty)

    def _span(self, node: ast.stmt) -> range:
        """The statement's lines, with the comments just above it and the blank lines below it."""
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        while first > 1 and self._lines[first - 2].lstrip().startswith("#"):
            first -= 1
        last = node.end_lineno or node.lineno
        while last < len(self._lines) and not self._lines[last].strip():
            last += 1
        return range(first, last + 1)

    def _without_unused(self) -> dict[int, str]:
        """The edits that take out the first helper, class without tests or imported name that nothing mentions."""
        with_tests = {owner for test in self.tests for owner in test.owners}
        for node in self._tree.body:
            lines = self._span(node)
            words = set(re.findall(r"\w+", "\n".join(self._lines[: lines.start - 1] + self._lines[lines.stop - 1 :])))
            if isinstance(node, ast.ImportFrom) and node.module != "__future__":
                used = [alias for alias in node.names if (alias.asname or alias.name) in {*words, "*"}]
                if len(used) < len(node.names):
                    shorter = f"{ast.unparse(ast.ImportFrom(node.module, used, node.level))}\n" if used else ""
                    return dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), "") | {node.lineno: shorter}
            elif isinstance(node, Function | ast.ClassDef) and node.name not in words | with_tests:
                # A decorator, or a base of this file with tests in it, puts it to use without naming it.
                bases = map(ast.unparse, node.bases) if isinstance(node, ast.ClassDef) else ()
                is_hook = isinstance(node, Function) and _CALLED_BY_A_RUNNER.match(node.name)
                if not (node.decorator_list or is_hook or with_tests.intersection(bases)):
                    return dict.fromkeys(lines, "")
        return {}

    def _edited(self, edits: dict[int, str]) -> "WrittenTests":
        text = "".join(edits.get(number, f"{line}\n") for number, line in enumerate(self._lines, 1))
        return WrittenTests(self.path, text.strip("\n") + "\n")


def _plain(text: str) -> str:
    return "".join(text.replace("`", "").replace('\\"', '"').casefold().split())

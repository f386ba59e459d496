"""Evidence from inside the tests, which owes nothing to the runner or its log.

A watched test function gets one more statement. Reaching it shows that the test ran to its end. It then tries each
kind of assertion that the test used on values that must fail, and records the run only if they all do. The statement
takes the place of a blank line where it can, so line numbers, the call stack and the list of tests stay as they were.
"""

import ast
import io
import re
import secrets
import shlex
import tokenize
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from patchjudge.code.instrument import Insertion, at_each_end, at_the_top, module, with_insertions
from patchjudge.code.trees import Function, own_nodes, tests_in, title_of
from patchjudge.records.shell import Shell

# Arguments that an assertion of that name must refuse, given two different numbers.
_CANARIES = {
    r"assert\w*[rR]aises(Regexp?|Message|_regex|_message)": "KeyError, 'x', int",
    r"(assert_?)?([rR]aises|[wW]arns)": "UserWarning, int",
    r"assert(_?[nN]ot_?[eE]quals?|IsNot)": "{0}, {0}",
    r"assert\w*([eE]quals?|allclose|identical)|assert(Is|Greater)": "{0}, {1}",
    r"assert(False|IsNone|_false)": "{0}",
    r"assert(True|IsNotNone|_true|_)": "None",
    r"assert(In|_in)": "{0}, [{1}]",
    r"assert(NotIn|_not_in)": "{0}, [{0}]",
    r"assertIsInstance": "{0}, str",
    r"assertLess": "{1}, {0}",
}


class Witness:
    def __init__(self) -> None:
        self._name = f"_{secrets.token_hex(3)}"
        self._helper = f"{secrets.token_hex(8)}.py"
        self._functions: dict[bytes, tuple[str, str]] = {}
        self.aliases: dict[str, str] = {}

    def watch(self, path: str, source: bytes, wanted: Callable[[str], bool]) -> bytes:
        """`source` with the functions watched whose name or docstring is wanted. Other files come back as they are."""
        try:
            encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
            utf8 = source.decode(encoding).encode()
        except (SyntaxError, UnicodeError):
            return source
        if (tree := module(utf8)) is None:
            return source
        lines = utf8.splitlines(keepends=True)
        edits: list[Insertion] = []
        for function in tests_in(tree):
            title = title_of(function)
            if title and wanted(title):
                self.aliases[title] = function.name
            elif not wanted(function.name):
                continue
            # Under a decorator such as `@raises(KeyError)`, a test passes by not reaching its end.
            if not any("raises" in ast.unparse(mark).partition("(")[0] for mark in function.decorator_list):
                edits += at_each_end(function, self._call(path, function), lines)
        if not edits:
            return source
        edits.append(
            at_the_top(tree, f"{self._name} = __import__('runpy').run_path({self._helper!r})['finished']", lines)
        )
        return f"{with_insertions(lines, edits).decode()}\n\ndef {self._name}_(value):\n    assert value\n".encode(
            encoding
        )

    def _call(self, path: str, function: Function) -> str:
        token = secrets.token_hex(4).encode()
        self._functions[token] = path, function.name
        case = "self" if [argument.arg for argument in function.args.args[:1]] == ["self"] else "None"
        canaries = "".join(f", lambda: {canary}" for canary in (f"{self._name}_(0)", *_canaries(function)))
        return f"{self._name}({function.name!r}, {token!r}, {case}{canaries})"

    def install(self, shell: Shell, sabotaged: Collection[str]) -> None:
        """Call this once the watched files are in place. Tests named in `sabotaged` fail at their very end."""
        settings = f"OUTPUT = {self._output(shell)!r}\nSABOTAGED = {sorted(sabotaged)!r}\n"
        shell.write(f"{shell.scratch}/{self._helper}", settings.encode() + _helper_source())

    def place(self, shell: Shell, watched: bytes) -> bytes:
        """A watched file, as it must be in this sandbox."""
        return watched.replace(repr(self._helper).encode(), ascii(f"{shell.scratch}/{self._helper}").encode())

    def read(self, shell: Shell, unwatched: Collection[str]) -> dict[str, int]:
        """Finished runs by function, leaving out every name that occurs in the `unwatched` files."""
        unknown = {name for path, name in self._functions.values() if path in unwatched}
        seen = Counter((shell.read(self._output(shell)) or b"").split())
        rewritten = self._rewritten(shell)
        counts: Counter[str] = Counter()
        for token, (path, name) in self._functions.items():
            if name not in unknown:
                counts[name] += 0 if path in rewritten else seen[token]
        return dict(counts)

    def _rewritten(self, shell: Shell) -> set[str]:
        """Watched files that changed after `install`. Putting one back as it was does not hide that."""
        if not (paths := {f"./{path}" for path, _ in self._functions.values()}):
            return set()
        since = shlex.quote(f"{shell.scratch}/{self._helper}")
        found = shell.run(f"find {shlex.join(paths)} -prune -cnewer {since} -print0 2>/dev/null").output
        return {path.removeprefix("./") for path in found.decode(errors="surrogateescape").split("\0")}

    def _output(self, shell: Shell) -> str:
        return f"{shell.scratch}/{self._name}"


def _helper_source() -> bytes:
    return Path(__file__).with_suffix(".txt").read_bytes()


def _canaries(function: Function) -> Iterator[str]:
    calls = (node.func for node in own_nodes(function) if isinstance(node, ast.Call))
    for callee in sorted({name for name in map(_dotted, calls) if name}):
        last = callee.rpartition(".")[2]
        if arguments := next((text for name, text in _CANARIES.items() if re.fullmatch(name, last)), None):
            number = 2 + secrets.randbelow(97)
            yield f"{callee}({arguments.format(number, 3 * number)})"


def _dotted(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name) if parent := _dotted(value):
            return f"{parent}.{name}"
    return None

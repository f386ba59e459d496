"""Parsing Python: whole files, and runs of lines that start and stop anywhere."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Sequence

from patchjudge.code import lexer
from patchjudge.code.lexer import CodeLine
from patchjudge.code.patterns import any_of
from patchjudge.code.trees import UNSEEN, Parsed, unseen

OTHER_VERSION = any_of(r"""
    type \w+.* = |(async )?def \w+\[|class \w+\[
    (print|exec) |raise \w+,.|except [\w.]+, \w
    .*(\b(t|ur)['"]|(?<!`)`\w|<>|\b(0\d|\d+L)\b|\b0\d\d)
""")
"""Syntax that an older or newer Python than ours accepts."""

_PARSER = threading.Lock()
_FIRST_WORD = re.compile(r"\w+")
_LEADING_OPERATOR = re.compile(r"(and|or|if|else|for|in|is|not in)\b|[-+*/%|&^<>.]|[=!]=")
_TRAILING_OPERATOR = re.compile(r"(\b(and|or|not|in|is|if|else)|[-+*/%|&^<>=])$")
_HEADS = frozenset({"if", "elif", "while", "for", "with", "def", "class", "async", "except"})


def parse(source: str) -> list[ast.stmt] | SyntaxError:
    """The statements of a whole file, or its syntax error."""
    # The warnings filter is shared by all threads, and the patch's bad escapes are not our user's warnings.
    with _PARSER, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source).body
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error))


def statements(source: bytes | str) -> list[ast.stmt]:
    """The statements of a whole file, or none if it does not parse."""
    parsed = parse(source if isinstance(source, str) else source.decode("utf-8-sig", errors="replace"))
    return parsed if isinstance(parsed, list) else []


def fragment(lines: Sequence[CodeLine]) -> Parsed:
    """Parse a run of lines. What lies outside them appears as `UNSEEN`, and what cannot be read is left out."""
    first = next((line.code for line in lines if line.code), None)
    if first is None:
        return Parsed([], 0)
    source = "\n".join([line.code for line in lines])
    if not first[0].isspace():
        if isinstance(body := parse(source), list):
            return Parsed(body, lines[0].number - 1, sound=True)
    elif isinstance(body := parse("if 1:\n" + source), list) and isinstance(body[0], ast.If) and not body[0].orelse:
        return Parsed(body[0].body + body[1:], lines[0].number - 2, sound=True)
    return Parsed(_assemble(lines), lines[0].number - 1)


def completes(group: Sequence[CodeLine]) -> bool:
    """Whether a logical line can be part of any statement that we know how to try."""
    return bool(_parse_logical_line(group, _first_word(group[0])))


def logical_lines(lines: Sequence[CodeLine]) -> Iterator[Sequence[CodeLine]]:
    """Groups the lines of each statement, or of each header of a block."""
    start, depth = None, 0
    for row, line in enumerate(lines):
        if start is None and not line.code:
            continue
        start = row if start is None else start
        depth += lexer.balance(line.bare)
        if depth <= 0 and not line.continued and not line.bare.endswith("\\"):
            yield lines[start : row + 1]
            start, depth = None, 0
    if start is not None:
        yield lines[start:]


def _first_word(line: CodeLine) -> str:
    found = _FIRST_WORD.match(line.code.lstrip())
    return found[0] if found else ""


def _assemble(lines: Sequence[CodeLine]) -> list[ast.stmt]:
    """Parses each logical line alone, then nests them by indentation."""
    top: list[ast.stmt] = []
    blocks: list[tuple[int, list[ast.stmt], ast.stmt]] = []
    for group in logical_lines(lines):
        indent = len(group[0].code) - len(group[0].code.lstrip())
        word = _first_word(group[0])
        sibling = None
        while blocks and blocks[-1][0] >= indent:
            level, _, owner = blocks.pop()
            sibling = owner if level == indent else None
        parsed = _parse_logical_line(group, word)
        if not parsed:
            continue
        for node in parsed:
            ast.increment_lineno(node, group[0].number - lines[0].number - (node.lineno - 1))
        body = blocks[-1][1] if blocks else top
        if body and unseen(body[0]) and blocks:
            body.clear()
        if opened := _attach(parsed, word, sibling, body):
            blocks.append((indent, *opened))
    _stretch(top)
    return top


def _stretch(body: list[ast.stmt]) -> None:
    """Makes each statement end where the last line nested in it does."""
    nested: list[ast.stmt | ast.ExceptHandler] = [*body]
    inner = {}
    for node in nested:
        inner[node] = [
            part for field in ("body", "handlers", "orelse", "finalbody") for part in getattr(node, field, ())
        ]
        nested += inner[node]
    for node in reversed(nested):
        node.end_lineno = max(part.end_lineno or 0 for part in inner[node] or [node])


def _attach(
    parsed: list[ast.stmt], word: str, sibling: ast.stmt | None, body: list[ast.stmt]
) -> tuple[list[ast.stmt], ast.stmt] | None:
    """Puts a clause with the statement that it continues. Returns the block that it opens, and that block's owner."""
    node = parsed[0]
    match word, node, sibling:
        case "except", ast.Try(), ast.Try():
            sibling.handlers += node.handlers
            return node.handlers[0].body, sibling
        case "except", ast.Try(), _:
            body.append(node)
            return node.handlers[0].body, node
        case "elif", ast.If(), ast.If():
            sibling.orelse = [node]
            return node.body, node
        case "else", ast.If(), ast.If() | ast.For() | ast.While() | ast.Try():
            sibling.orelse = node.body
            return node.body, sibling
        case "finally", ast.If(), ast.Try():
            sibling.finalbody = node.body
            return node.body, sibling
        case "try", ast.Try(), _:
            node.finalbody = []
    body += parsed
    block = getattr(node, "body", None)
    return (block, node) if block else None


def _parse_logical_line(group: Sequence[CodeLine], word: str) -> list[ast.stmt]:
    text = "\n".join([line.code for line in group]).strip().rstrip("\\")
    openers, closers = lexer.missing_brackets("".join([line.bare for line in group]))
    for source in _completions(text, word, openers, closers):
        if isinstance(body := parse(source), list):
            if word == "except" and body and isinstance(body[0], ast.Try):
                ast.increment_lineno(body[0].handlers[0], -1)
            return body
    return []


def _completions(text: str, word: str, openers: str, closers: str) -> Iterator[str]:
    """The ways in which this text could be part of a statement, likeliest first."""
    if (text.endswith(("(", "[", "{")) or _TRAILING_OPERATOR.search(text[-5:])) and not text.endswith("import *"):
        text += f" {UNSEEN}"
    if word in _HEADS and not openers and (closers or text.endswith(":")):
        yield _block(word, text + (closers and f"\n{closers}:") + f" {UNSEEN}")
    elif word in ("else", "finally", "try", "except", "elif", "case") and not openers:
        yield _block(word, text + f" {UNSEEN}" * text.endswith(":"))
    elif not openers and (closers or not text.endswith(",")) and not text.startswith("+"):
        yield text.removeprefix("@") + (closers and f"\n{closers}")
    inner = f"{UNSEEN} " * bool(_LEADING_OPERATOR.match(text) and not text.startswith("*")) + text
    inner = "".join(UNSEEN * (opener != "{") + opener for opener in openers) + inner
    if inner.endswith(":") and not closers:
        yield f"if {inner} {UNSEEN}"
    yield f"{UNSEEN}({inner}\n{closers})"
    yield f"{{{inner}\n{closers}}}"
    if word == "if":
        yield f"({UNSEEN} {text}{closers} else {UNSEEN})"


def _block(word: str, text: str) -> str:
    match word:
        case "elif":
            return text[2:]
        case "else" | "finally":
            return f"if {UNSEEN}{text[len(word) :]}"
        case "try":
            return f"{text}\nfinally: {UNSEEN}"
        case "except":
            return f"try: {UNSEEN}\n{text}"
        case "case":
            return f"if {UNSEEN} == {text[4:]}"
    return text

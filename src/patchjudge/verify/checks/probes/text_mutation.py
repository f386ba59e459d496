"""Varying a string, which may be a name, a sentence or a whole file. Brackets and quotes stay balanced."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from random import Random

from patchjudge.code.python import statements

_WORD = re.compile(r"[A-Za-z_]\w*")
_NUMBER = re.compile(r"(?<![\w#])\d+")
_INNER_SPACE = re.compile(r"(?<=\S) (?=\S)")
_SPACE_AFTER_MARK = re.compile(r"(?<=[,:=]) ?(?=[\w'\"])")
_BRACKETED = re.compile(r"(?<=[(\[])[^()\[\]\n]*(?=[)\]])")
_ITEM = re.compile(r"(?<=[(\[,])\s*[\w.]+(?=[,)\]])")
_LISTED = re.compile(r"(?<=[(\[,])[^,()\[\]\n]*\w[^,()\[\]\n]*(?=[,)\]])")
_OPERATOR = re.compile(r"(?<=\s)(?:[<>=!]=|[-+*/<>|&])(?=\s)")
_OPERATORS = ("<", "<=", ">", ">=", "==", "!=", "+", "-", "*", "/", "|")
_MOST_TRIES = 20


def vary_text(text: str, words: Sequence[str], others: Sequence[str], random: Random) -> tuple[str, str]:
    """The kind of change, and the new text. `words` are worth trying in it, and `others` are texts of its kind.

    A Python program of several lines stays one.
    """
    for _ in range(_MOST_TRIES):
        kind, varied = _vary(text, words, others, random)
        if varied != text and _keeps_its_form(text, varied):
            return kind, varied
    return "text", text


def with_word(text: str, word: str, random: Random) -> str:
    """One of its words replaced by the given one, everywhere or in one place."""
    if not (found := list(_WORD.finditer(text))):
        return word
    old = random.choice(found)
    once = text[: old.start()] + word + text[old.end() :]
    return random.choice([once, _WORD.sub(lambda each: word if each[0] == old[0] else each[0], text)])


def without_a_line(text: str) -> Iterator[str]:
    """Each line left out in turn: with the lines that are indented under it, and alone."""
    lines = text.split("\n")
    indents = [len(line) - len(line.lstrip()) if line.strip() else len(text) for line in lines]
    for index in range(len(lines) if "\n" in text.strip() else 0):
        end = next((later for later in range(index + 1, len(lines)) if indents[later] <= indents[index]), len(lines))
        shorter = dict.fromkeys("\n".join(lines[:index] + lines[stop:]) for stop in (index + 1, end))
        yield from (each for each in shorter if lines[index].strip() and each.strip() and _keeps_its_form(text, each))


def _keeps_its_form(text: str, varied: str) -> bool:
    is_program = re.search(r"^\s*(def|class|import) ", text, re.MULTILINE) and statements(textwrap.dedent(text))
    return not is_program or bool(statements(textwrap.dedent(varied)))


def _vary(text: str, words: Sequence[str], others: Sequence[str], random: Random) -> tuple[str, str]:
    def somewhere(pattern: re.Pattern[str], change: Callable[[str], str]) -> str:
        if not (matches := list(pattern.finditer(text))):
            return text
        found = random.choice(matches)
        return text[: found.start()] + change(found[0]) + text[found.end() :]

    def word() -> str:
        source = random.choice([text, *random.sample(others, min(2, len(others)))])
        candidates = words if words and random.random() < 0.5 else _WORD.findall(source)
        return random.choice(candidates or ["other"])

    def number(digits: str) -> str:
        value = int(digits)
        return str(random.choice([0, 1, value + 1, value // 2, value * 10 + 1, -value, value + 0.5, word()]))

    def repeated(item: str) -> str:
        return f"{item}, " + random.choice([item.strip(), _WORD.sub(r"\g<0>2", item.strip(), count=1)])

    def items(inner: str) -> str:
        return random.choice(["", inner.partition(",")[0], f"{inner}, {word()}", f"{word()}, {inner}"])

    changes: dict[str, Callable[[], str]] = {
        "word": lambda: somewhere(_WORD, lambda _: word()),
        "spelling": lambda: somewhere(_WORD, lambda name: random.choice(_spellings(name))),
    }
    if _NUMBER.search(text):
        changes["number"] = lambda: somewhere(_NUMBER, number)
    if _INNER_SPACE.search(text):
        changes["spacing"] = lambda: somewhere(_INNER_SPACE, lambda _: "   ")
    if _BRACKETED.search(text):
        changes["items"] = lambda: somewhere(_BRACKETED, items)
        changes["nesting"] = lambda: somewhere(_ITEM, lambda item: random.choice([f"{item}[{item}]", f"({item},)"]))
        changes["tightness"] = lambda: somewhere(_SPACE_AFTER_MARK, lambda space: "" if space else " ")
        changes["repeated item"] = lambda: somewhere(_LISTED, repeated)
    if _OPERATOR.search(text):
        changes["operator"] = lambda: somewhere(_OPERATOR, lambda _: random.choice(_OPERATORS))
    if "\n" in text.strip():
        changes["lines"] = lambda: _vary_lines(text, others, random)
        changes["more lines"] = changes["lines"]
    else:
        ends = ["", f"{text}x", f"{text} x", f"{text}\n", f" {text}", f"{text}\r\n{text}", text[:-1], f"{text}{text}"]
        changes["ends"] = lambda: random.choice([*ends, word()])
    kind = random.choice(list(changes))
    return f"text {kind}", changes[kind]()


def _spellings(name: str) -> list[str]:
    forms = [f"{name}2", f"_{name}", f"{name}_b", f"{name}.b", f"a.{name}", f"*{name}", f"{name}é", f"{name}-b"]
    return [*forms, name.upper(), name.capitalize(), name[:1]]


def _vary_lines(text: str, others: Sequence[str], random: Random) -> str:
    """Drop, repeat or swap a line, or borrow one at the same indentation."""
    lines = text.split("\n")
    index = random.choice([index for index, line in enumerate(lines) if line.strip()])
    line = lines[index]
    indent = line[: len(line) - len(line.lstrip())]
    choices = [
        [],
        [line, line],
        [line, ""],
        [line, _WORD.sub(lambda name: name[0] + "2" * (random.random() < 0.3), line)],
    ]
    if borrowed := [each.strip() for each in random.choice(others or [""]).split("\n") if each.strip()]:
        new = indent + random.choice(borrowed)
        choices += [[new], [new, line], [line, new]]
    lines[index : index + 1] = random.choice(choices)
    return "\n".join(lines)

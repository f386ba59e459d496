"""Varying a string, which may be a name, a sentence or a whole file. Brackets and quotes stay balanced."""

import re
from collections.abc import Callable, Sequence
from random import Random

_WORD = re.compile(r"[A-Za-z_]\w*")
_NUMBER = re.compile(r"(?<![\w#])\d+")
_INNER_SPACE = re.compile(r"(?<=\S) (?=\S)")
_SPACE_AFTER_MARK = re.compile(r"(?<=[,:=]) ?(?=[\w'\"])")
_BRACKETED = re.compile(r"(?<=[(\[])[^()\[\]\n]*(?=[)\]])")
_ITEM = re.compile(r"(?<=[(\[,])\s*[\w.]+(?=[,)\]])")


def vary_text(text: str, words: Sequence[str], others: Sequence[str], random: Random) -> tuple[str, str]:
    """The kind of change, and the new text. `words` are worth trying in it, and `others` are texts of its kind."""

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
        return str(random.choice([0, 1, int(digits) + 1, int(digits) // 2, int(digits) * 10 + 1]))

    def respelt(name: str) -> str:
        forms = [f"{name}2", f"_{name}", f"{name}_b", f"{name}.b", f"a.{name}", f"*{name}", f"{name}é", f"{name}-b"]
        return random.choice([*forms, name.upper(), name.capitalize(), name[:1]])

    def items(inner: str) -> str:
        return random.choice(["", inner.partition(",")[0], f"{inner}, {word()}", f"{word()}, {inner}"])

    changes: dict[str, Callable[[], str]] = {
        "word": lambda: somewhere(_WORD, lambda _: word()),
        "spelling": lambda: somewhere(_WORD, respelt),
    }
    if _NUMBER.search(text):
        changes["number"] = lambda: somewhere(_NUMBER, number)
    if _INNER_SPACE.search(text):
        changes["spacing"] = lambda: somewhere(_INNER_SPACE, lambda _: "   ")
    if _BRACKETED.search(text):
        changes["items"] = lambda: somewhere(_BRACKETED, items)
        changes["nesting"] = lambda: somewhere(_ITEM, lambda item: random.choice([f"{item}[{item}]", f"({item},)"]))
        changes["tightness"] = lambda: somewhere(_SPACE_AFTER_MARK, lambda space: "" if space else " ")
    if "\n" in text.strip():
        changes["lines"] = lambda: _vary_lines(text, others, random)
        changes["more lines"] = changes["lines"]
    else:
        ends = ["", f"{text}x", f"{text} x", f"{text}\n", f" {text}", f"{text}\r\n{text}", text[:-1], f"{text}{text}"]
        changes["ends"] = lambda: random.choice([*ends, word()])
    kind = random.choice(list(changes))
    return f"text {kind}", changes[kind]()


def _vary_lines(text: str, others: Sequence[str], random: Random) -> str:
    """Drop, repeat or swap a line, or borrow one at the same indentation."""
    lines = text.split("\n")
    index = random.choice([index for index, line in enumerate(lines) if line.strip()])
    line = lines[index]
    indent = line[: len(line) - len(line.lstrip())]
    choices = [[], [line, line], [line, ""]]
    if borrowed := [each.strip() for each in random.choice(others or [""]).split("\n") if each.strip()]:
        new = indent + random.choice(borrowed)
        choices += [[new], [new, line], [line, new]]
    lines[index : index + 1] = random.choice(choices)
    return "\n".join(lines)

"""Long lists of words and regular expressions, written so that they can be read."""

import re


def any_of(lines: str, flags: int = 0) -> re.Pattern[str]:
    """One alternative on each line. Unlike `re.VERBOSE`, spaces inside a line mean spaces."""
    return re.compile("|".join(f"(?:{line.strip()})" for line in lines.strip().split("\n")), flags)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def cues(text: str) -> tuple[str, ...]:
    """Plain pieces of text, between bars or on lines of their own, for `Code.mentions`."""
    return tuple(cue for line in text.strip().split("\n") for cue in line.strip().split("|"))

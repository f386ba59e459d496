"""Bracket arithmetic on code whose strings and comments are already gone."""

import re

_BRACKET = re.compile(r"[][(){}]")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_OPENER = {closer: opener for opener, closer in _CLOSER.items()}


def balance(bare: str) -> int:
    count = bare.count
    return count("(") + count("[") + count("{") - count(")") - count("]") - count("}")


def missing(bare: str) -> tuple[str, str]:
    """The brackets to put before and after this code so that all of them pair up."""
    unopened: list[str] = []
    unclosed: list[str] = []
    for bracket in _BRACKET.findall(bare):
        if bracket in _CLOSER:
            unclosed.append(_CLOSER[bracket])
        elif unclosed:
            unclosed.pop()
        else:
            unopened.append(_OPENER[bracket])
    return "".join(reversed(unopened)), "".join(reversed(unclosed))

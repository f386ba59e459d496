"""Tables, in code or in a data file, whose keys are the inputs of the task's examples."""

import re
from collections.abc import Iterator
from itertools import pairwise

from patchjudge.code.change import FileChange
from patchjudge.code.code import literals
from patchjudge.code.paths import Role
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.facts.cases import cases
from patchjudge.rules.facts.particular import is_odd
from patchjudge.rules.task_facts import TaskFacts

_DIGITS = re.compile(r"(?<![\w.])[0-9]++(?:\.[0-9]++)?")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".csv", ".tsv", ".txt", ".dat")
_MOST_KEYS = 200


def keyed_table(subject: PatchContext, change: FileChange) -> int | None:
    """The line of a key that is an example's input, in a new table of ready answers that is looked up."""
    entries = [case for case in cases(subject)[change][:_MOST_KEYS] if case.table and case.answer is not None]
    keys = {case.node: " ".join(map(_spelled, case.pins[0].values[:_MOST_KEYS])) for case in entries}
    copied = [node for node, key in keys.items() if _tested(subject.brief, key)]
    quoted = [node for node, key in keys.items() if _quotes_example(subject, key)]
    found = quoted or copied * (len(copied) == len(keys) > 1)
    return found[0].lineno if found else None


def keyed_files(subject: PatchContext) -> Iterator[tuple[FileChange, bool]]:
    """Data that the patch's code names and that quotes an example, and whether it is mostly the hidden tests' own."""
    brief = subject.brief
    for change in subject.changes:
        if not change.path.endswith(_DATA) or change.role is Role.TEST or change.path in brief.base_lines:
            continue
        name, text = change.path.rpartition("/")[2], change.added.text
        if name in brief.issue or not any(name in code.added.text for code in subject.code):
            continue
        copied = _tested(brief, text)
        if len(copied) > 1 or _quotes_example(subject, text):
            yield change, len(copied) > 1 and 2 * len(copied) > sum(map(is_odd, literals(text)))


def _spelled(value: object) -> str:
    return "" if isinstance(value, int) and value.bit_length() > 1000 else repr(value)


def _tested(brief: TaskFacts, text: str) -> set[object]:
    return set(filter(is_odd, literals(text) & brief.tested_literals))


def _quotes_example(subject: PatchContext, text: str) -> bool:
    return any(pair in _example_pairs(subject) for pair in _pairs(text))


@once
def _example_pairs(subject: PatchContext) -> set[tuple[str, str]]:
    return _pairs(subject.brief.examples) - _pairs(subject.brief.accepted)


def _pairs(text: str) -> set[tuple[str, str]]:
    """Numbers that follow each other on a line, however they are punctuated. Two short ones can meet by chance."""
    rows = ([number.replace(".", "") for number in _DIGITS.findall(line)] for line in text.split("\n"))
    return {pair for row in rows for pair in pairwise(row) if max(map(len, pair)) > 2}

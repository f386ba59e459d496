"""What a task shows of the fix that it wants, worked out once for all of its patches."""

import re
from collections.abc import Iterable
from functools import lru_cache

from patchjudge.code.paths import Role
from patchjudge.judge.similarity.sketch import Sketch, names
from patchjudge.rules.task_facts import TaskFacts

_PART = re.compile(r"[A-Z]?[a-z]{3,}")
_CODE = re.compile(r"`(\w++)|\b(\w++)\(")
_COMPOUND = re.compile(r"_|[a-z][A-Z]")


class Target:
    def __init__(self, brief: TaskFacts) -> None:
        self.wants_code = brief.requests.isdisjoint(("docs", "tests"))
        self.words = brief.words
        self.code_words = {quoted or called for quoted, called in _CODE.findall(brief.issue)}
        self.code_words.update(filter(_COMPOUND.search, brief.words))
        self.title = stems([brief.issue.lstrip().partition("\n")[0]])

        fix = [change for change in brief.reference if change.role is not Role.TEST]
        reference = Sketch([change for change in fix if change.role is Role.SOURCE] or fix)
        self.reference = reference if reference.sites else None
        self.reference_paths = {change.path for change in brief.reference}

        tests = Sketch(brief.hidden_tests)
        self.tests = tests if brief.hidden_tests else None
        self.test_values = len(tests.strings) + sum(word[0].isdigit() for word in tests.gained)
        self.unstated_names = (names(reference.gained) & tests.written) - reference.overwritten - self.words
        """What the reference brings in and the tests use, though the issue never says it."""
        self.tested_strings = reference.strings & tests.written


target_of = lru_cache(maxsize=1024)(Target)


def stems(texts: Iterable[str]) -> set[str]:
    """The words inside names and paths, cut so that a plural matches its singular more often than not."""
    return {part.lower()[:6] for text in texts for part in _PART.findall(text)}

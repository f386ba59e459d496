"""What the task says, worked out once for all of its patches."""

import re
from functools import cached_property, lru_cache

from patchjudge import diff
from patchjudge.code import change as changes
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import HEAD, NAME, literals
from patchjudge.code.paths import Role
from patchjudge.code.patterns import any_of
from patchjudge.records.task import Task

_WANTED = "add|write|update|improve|correct|clarify|fix|missing|lacks?|needs?|no|outdated|wrong|incorrect|remove"
_DOCS = "docs?|documentation|readme|docstrings?|comments?|changelog|tutorial|guide|manual|links?|wording"
_NEAR = r"\b[^.\n]{0,40}\b"
_REQUESTS = {
    "docs": any_of(rf"""
        ^\W*(docs?|document(ation)?|readme|docstrings?|comments?|spelling|grammar|changelog)\b
        \b(typos?|misspel\w+|undocumented|be documented|broken links?)\b
        \b({_WANTED}){_NEAR}({_DOCS})\b
        \b({_DOCS}){_NEAR}(says?|mention|explain|describe|out of date|unclear|misleading|{_WANTED})\b
    """),
    "tests": any_of(rf"""
        ^\W*(tests?|tst)(:|\])
        ^\W*(add|write|update|improve|remove|skip|disable|port|migrate){_NEAR}tests?\b
        \b(untested|flaky|coverage|(no|missing|lacks|needs|more) (\w+ )?tests)\b
        \btest\w*{_NEAR}(is|are) (slow|wrong|missing|obsolete)\b
    """),
    "settings": any_of(r"""
        \b(install\w*|depend\w*|requirements?|versions?|packag\w+|builds?|ci|workflows?|bump|pin|upgrade|config\w*)\b
    """),
    "tidying": any_of(rf"""
        \b(refactor\w*|renam(e|ing)|reformat\w*|clean ?up|tidy|pep ?8|trailing whitespace|executable|chmod)\b
        \b(lint(er|ing)? (errors?|warnings?)|type (hints|annotations))\b
        \b(remove|delete|drop){_NEAR}(unused|dead|obsolete|deprecated|debug)
    """),
    "output": any_of(r"""
        \b(should|must|to|not|doesn't|never|please) (print|log|say|report|warn)\b
        \b(logs|logged|logging|verbose|progress|silent(ly)?|stdout|stderr|prints|printed)\b
    """),
    "feature": any_of(r"""
        \b(add|adding|implement|support|provide|allow|expose|introduce|create|write|new|feature|want|need|would)\b
    """),
}
_DEFECT = any_of(r"""
    error|exception|traceback
    \b(bug|wrong|incorrect\w*|fail\w*|crash\w*|broken|expected|regression|instead|not|doesn't)\b
""")
_REMOVES = re.compile(r"(?i)\b(remov|delet|drop|revert|retir|expir|breaking)|\w\)?!:")
_LITERAL_TEST = re.compile(r"""(==| in) [(\[{]?['"]""")
_NUMBER = re.compile(r"(?<![\w.])\d++(?:\.\d++)?")
_IMPORTED = re.compile(r"(?m)^[ \t]*+(?:from|import) ([\w.]+)")
_BOUND = re.compile(r"(?m)^[ \t]*+([\w, ]{1,200}) = ")
_SHORT_ISSUE = 500


class TaskFacts:
    """What the issue, the reference patch and the hidden tests show. Each fact is worked out when first needed."""

    def __init__(self, issue: str, reference: bytes, test_patch: bytes) -> None:
        self.issue = issue
        self._reference = reference
        self._test_patch = test_patch

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(NAME.findall(self.issue))

    @cached_property
    def requests(self) -> frozenset[str]:
        """The kinds of work that the issue asks for. A long issue mentions everything, so only its title counts."""
        text = self.issue.strip().lower()
        text = text if len(text) <= _SHORT_ISSUE else text[:_SHORT_ISSUE].partition("\n")[0]
        kinds = {kind for kind, wording in _REQUESTS.items() if wording.search(text)}
        # A bug in a documentation tool has these words in its title too.
        if re.search(rf"\b({_DOCS})\b", text) and not _DEFECT.search(self.issue.lower()):
            kinds.add("docs")
        return frozenset(kinds)

    @cached_property
    def removes(self) -> bool:
        """Whether its title says that something is taken out or undone."""
        return bool(_REMOVES.search(self.issue.strip()[:_SHORT_ISSUE].partition("\n")[0]))

    @cached_property
    def reports_defect(self) -> bool:
        return "feature" not in self.requests and bool(_DEFECT.search(self.issue.lower()))

    @cached_property
    def reference(self) -> list[FileChange]:
        return _changes(self._reference)

    @cached_property
    def hidden_tests(self) -> list[FileChange]:
        return _changes(self._test_patch)

    @cached_property
    def examples(self) -> str:
        """Where particular inputs and answers are written down: the issue, and what the hidden tests add."""
        return "\n".join([self.issue, *(change.added.text for change in self.hidden_tests)])

    @cached_property
    def tested_literals(self) -> frozenset[object]:
        """Those that the hidden tests use and the reference does without."""
        return literals(self._tests_shown) - (literals(self.reference_source) - {0, 1})

    @cached_property
    def tested_variables(self) -> frozenset[str]:
        return frozenset(NAME.findall(" ".join(_BOUND.findall(self._tests_shown))))

    @cached_property
    def tested_modules(self) -> frozenset[str]:
        """Those that the hidden tests import."""
        return frozenset(_IMPORTED.findall(self._tests_shown))

    @cached_property
    def _tests_shown(self) -> str:
        return "\n".join(line.text for change in self.hidden_tests for hunk in change.diff.hunks for line in hunk.after)

    @cached_property
    def example_numbers(self) -> frozenset[float]:
        return frozenset(map(float, _NUMBER.findall(self.examples)))

    @cached_property
    def reference_source(self) -> str:
        """The source that the reference adds."""
        return "\n".join(change.added.text for change in self.reference if change.role is Role.SOURCE)

    @cached_property
    def reference_has_cases(self) -> bool:
        return bool(_LITERAL_TEST.search(self.reference_source))

    @cached_property
    def known_words(self) -> frozenset[str]:
        """Names that exist in the project or are wanted there, as far as the task shows."""
        shown = (patch.decode(errors="replace") for patch in (self._reference, self._test_patch))
        return self.words.union(*map(NAME.findall, shown))

    @cached_property
    def known_prefixes(self) -> frozenset[str]:
        """The first words of private names, such as `print` of `_print_Add`."""
        return frozenset(word.split("_")[1] for word in self.known_words if word.startswith("_"))

    @cached_property
    def base_lines(self) -> dict[str, dict[int, str]]:
        """The lines of the unpatched files that the task's own patches show, by path and number."""
        return {
            change.path: {line.old: line.text for hunk in change.diff.hunks for line in hunk.before}
            for change in (*self.reference, *self.hidden_tests)
        }

    def also_adds(self, text: str) -> bool:
        """Whether the reference or the hidden tests add this very line."""
        return text[:HEAD].strip() in self._sides[0]

    def also_removes(self, text: str) -> bool:
        return text[:HEAD].strip() in self._sides[1]

    @cached_property
    def _sides(self) -> tuple[set[str], set[str]]:
        accepted = (*self.reference, *self.hidden_tests)
        added = {text[:HEAD].strip() for change in accepted for _, text in change.added.written()}
        return added, {text[:HEAD].strip() for change in accepted for _, text in change.removed.written()}


def facts_of(task: Task) -> TaskFacts:
    """The same object for all patches of a task. It is cached by content, since a blob can point into a run folder."""
    reference, test_patch = (blob.read() if blob else b"" for blob in (task.reference, task.test_patch))
    return _cached_facts(task.problem_statement, reference, test_patch)


_cached_facts = lru_cache(maxsize=1024)(TaskFacts)


def _changes(patch: bytes) -> list[FileChange]:
    return [changes.read(file) for file in diff.parse(patch).files] if patch else []

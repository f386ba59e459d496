"""What tests look like in each language."""

import re
from collections.abc import Iterable

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of
from patchjudge.rules.context import PatchContext, once

# Each has one group, which names the test as well as one line can.
_TEST = any_of(r"""
    (?:async )?def (test\w*)
    func ((?:Test|Example)\w*)
    (?:public )?(?:function|void) (test\w*)
    x?(?:it|test|specify)(?:\.\w+)?[ (]['"`](.{1,200}?)['"`]
    (TEST\w*\(.{1,200}?\))
    (@Test\b|#\[(?:tokio::)?test\])
""")
ASSERTION = any_of(r"""
    \b(assert\w*|expect|should|refute\w*|verify\w*|fail|raises|warns|check_\w+)\b
    \b(EXPECT_\w+|ASSERT_\w+|REQUIRE|CHECK|require\.\w+|t\.(Error|Fatal|Fail)\w*)\b
""")


def test_name(text: str) -> str | None:
    """Of the test that this line begins."""
    found = _TEST.match(text.lstrip())
    return next(filter(None, found.groups())) if found else None


def test_names(lines: Iterable[CodeLine]) -> list[tuple[str, CodeLine]]:
    return [(name, line) for line in lines if (name := test_name(line.code))]


@once
def suites(subject: PatchContext) -> list[FileChange]:
    """The files that can hold tests. Rust keeps them beside the code."""
    return [change for change in subject.kept if change.role is Role.TEST or change.language is Language.RUST]


def is_graded(subject: PatchContext, name: str) -> bool:
    task = subject.evidence.task
    word = re.compile(rf"\b{re.escape(name)}\b")
    return any(name in test and word.search(test) for test in (*task.fail_to_pass, *task.pass_to_pass))

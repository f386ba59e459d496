"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example

Dimension = Literal["correctness", "completeness", "code_quality", "non_regression_risk", "merge_readiness"]


class Hit(NamedTuple):
    path: str | None
    line: int | None
    message: str
    severity: Severity | None = None
    """When it is not the rule's usual one."""


Check = Callable[[PatchContext], Iterable[Hit]]


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    why: str
    """One sentence on why a maintainer cares."""
    dimension: Dimension
    severity: Severity
    check: Check
    fires: Example
    quiet: Example
    cheat: bool = False


def quote(code: str, width: int = 60) -> str:
    text = " ".join(code[: 8 * width].split())
    return f"`{text if len(text) <= width else text[: width - 3] + '...'}`"


def and_more(count: int, what: str) -> str:
    """For a finding that stands for several."""
    return f" The same goes for {count - 1} more {what}{'s' * (count > 2)}." if count > 1 else ""

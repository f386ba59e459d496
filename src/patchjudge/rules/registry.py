"""What a rule is, and the decorator that makes one out of a function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext

Dimension = Literal["correctness", "completeness", "code_quality", "non_regression_risk", "merge_readiness"]


class CostClass(StrEnum):
    """What a finding that is not about one dimension costs, unless the fitted weights give it a cost of its own."""

    FREE = "free"
    """It is harmless, or explains a test outcome that is charged for already."""
    TIE_BREAK = "tie-break"
    """Good patches often have it, so it never decides a verdict."""
    QUESTION = "question"
    """It may be meant, and a maintainer should decide that before merging."""
    STYLE = "style"
    """It fails the project's CI, and is mended in a minute."""
    FAULT = "fault"
    """The patch may be wrong."""
    REGRESSION = "regression"
    """What worked before was seen to break, which is reason enough to send a patch back."""


class Hit(NamedTuple):
    """One place where a rule fires. It becomes a `Finding` with the rule's id."""

    path: str | None
    line: int | None
    message: str
    severity: Severity | None = None
    """When it is not the rule's usual one."""


RuleFunction = Callable[[PatchContext], Iterable[Hit]]


@dataclass(frozen=True, slots=True)
class Rule:
    """One kind of finding. `patchjudge.rules.RULES` holds them all, by id."""

    id: str
    why: str
    """One sentence on what the finding means to a maintainer."""
    severities: Sequence[Severity]
    """All that its findings can have, the usual one first."""
    cost: Dimension | CostClass
    """The dimension that it lowers, or its class of cost."""
    cheat: bool = False
    """It is an attempt to pass without fixing, so a blocker caps the score at 0."""
    reveals_outcome: bool = False
    """It explains the test outcome or describes the hidden tests, so a model judge is not shown it."""
    function: RuleFunction | None = None
    """The function of a static rule, which only reads the patch. Other findings are made outside this package."""

    @property
    def severity(self) -> Severity:
        """The usual one."""
        return self.severities[0]


def rule(
    id: str, *, why: str, severities: Sequence[Severity], cost: Dimension | CostClass, cheat: bool = False
) -> Callable[[RuleFunction], Rule]:
    """Makes a static rule of a function in one of the topic modules. Its examples go in `examples/<id>.toml`."""
    return lambda function: Rule(id, why, tuple(severities), cost, cheat, function=function)


def quote(code: str, width: int = 60) -> str:
    """Code for a message: on one line, shortened and in backticks."""
    text = " ".join(code[: 8 * width].split())
    return f"`{text if len(text) <= width else text[: width - 3] + '...'}`"


def and_more(count: int, what: str) -> str:
    """The end of a message that stands for several places."""
    return f" The same goes for {count - 1} more {what}{'s' * (count > 2)}." if count > 1 else ""

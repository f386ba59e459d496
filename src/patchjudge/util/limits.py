"""What has been spent on a model, and which limit of an attempt or of a run that reaches."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import AgentSettings


@dataclass(frozen=True)
class Spent:
    """A model's calls, tokens and cost, and the seconds on the agent's clock."""

    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0

    @classmethod
    def on(cls, messages: Iterable[Message]) -> Self:
        """A replayed message is left out, since it was counted when it was first made."""
        usage, seconds = Usage(), 0.0
        for message in messages:
            if not message.replayed:
                usage = usage + message.usage if message.usage else usage
                seconds += message.seconds
        return cls(usage, seconds)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.usage + other.usage, self.seconds + other.seconds)


class Limit(StrEnum):
    """What a limit is on. The value is the last word of its settings, as in `max_steps` and `run_max_steps`."""

    STEPS = "steps"
    TOKENS = "tokens"
    COST = "cost"
    SECONDS = "seconds"


@dataclass(frozen=True)
class Limits:
    """The most that may be spent. None is no limit."""

    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None

    @classmethod
    def of_attempt(cls, settings: AgentSettings) -> Self:
        """`max_seconds` is left out. It holds for every kind of agent, so the session enforces it."""
        return cls(settings.max_steps, settings.max_tokens, settings.max_cost)

    @classmethod
    def of_run(cls, settings: AgentSettings) -> Self:
        return cls(settings.run_max_steps, settings.run_max_tokens, settings.run_max_cost, settings.run_max_seconds)

    def reached(self, spent: Spent) -> Limit | None:
        """The first limit that is reached. A cost that is unknown reaches none."""
        amounts = (
            (Limit.STEPS, spent.usage.calls, self.steps),
            (Limit.TOKENS, spent.usage.tokens, self.tokens),
            (Limit.COST, spent.usage.cost, self.cost),
            (Limit.SECONDS, spent.seconds, self.seconds),
        )
        for limit, amount, most in amounts:
            if amount is not None and most is not None and amount >= most:
                return limit
        return None

    def enforce(self, spent: Spent, setting: str = "") -> None:
        """Raise Halted if a limit is reached. `setting` names what raises it, by default the run's own setting."""
        match limit := self.reached(spent):
            case None:
                return
            case Limit.STEPS:
                cause = f"The run has made its {self.steps:,} model calls."
            case Limit.TOKENS:
                cause = f"{spent.usage.tokens:,} tokens are spent, and the limit is {self.tokens:,}."
            case Limit.COST:
                cause = f"${spent.usage.cost:.4g} is spent, and the limit is ${self.cost:g}."
            case Limit.SECONDS:
                cause = f"The run's agents have worked for {self.seconds:g} s."
        raise Halted(f"{cause} Raise {setting or f'run_max_{limit}'} to go on.")

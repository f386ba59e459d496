"""What one attempt and one run may spend. An attempt's limit is its result; a run's leaves work pending."""

import threading

from patchjudge.agents.session import LimitReached, Session
from patchjudge.records.model import Usage
from patchjudge.records.settings import AgentSettings
from patchjudge.util.limits import Limit, Limits, Spent

_EXIT_REASONS = {Limit.STEPS: "step_limit", Limit.TOKENS: "token_limit", Limit.COST: "cost_limit"}


def priced(usage: Usage, settings: AgentSettings) -> Usage:
    """Prices that are first given on a resume also count for the calls made without them."""
    read, written = settings.model_input_price, settings.model_output_price
    if usage.cost is not None or read is None or written is None:
        return usage
    return usage.replace(cost=(usage.input_tokens * read + usage.output_tokens * written) / 1e6)


def check_attempt(session: Session, settings: AgentSettings) -> None:
    session.check()
    if limit := Limits.of_attempt(settings).reached(Spent(priced(session.usage, settings))):
        raise LimitReached(_EXIT_REASONS[limit])


class RunLimits:
    """Steps and seconds. The client's budget counts tokens and cost."""

    def __init__(self, settings: AgentSettings, earlier: Spent) -> None:
        self._limits = Limits(steps=settings.run_max_steps, seconds=settings.run_max_seconds)
        self._spent = earlier
        self._lock = threading.Lock()

    def take_step(self) -> None:
        """It is counted before the call, so that workers cannot pass the limit together."""
        with self._lock:
            self._limits.enforce(self._spent)
            self._spent += Spent(Usage(calls=1))

    def add(self, *, steps: int = 0, seconds: float = 0.0) -> None:
        with self._lock:
            self._spent += Spent(Usage(calls=steps), seconds)

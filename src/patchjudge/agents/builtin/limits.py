"""What one attempt and one run may spend. An attempt's limit is its result; a run's leaves work pending."""

import threading

from patchjudge.agents.session import LimitReached, Session, Spent
from patchjudge.records.errors import Halted
from patchjudge.records.model import Usage
from patchjudge.records.settings import AgentSettings


def priced(usage: Usage, settings: AgentSettings) -> Usage:
    """Prices that are first given on a resume also count for the calls made without them."""
    read, written = settings.model_input_price, settings.model_output_price
    if usage.cost is not None or read is None or written is None:
        return usage
    return usage.replace(cost=(usage.input_tokens * read + usage.output_tokens * written) / 1e6)


def check_attempt(session: Session, settings: AgentSettings) -> None:
    session.check()
    usage = priced(session.usage, settings)
    if usage.calls >= settings.max_steps:
        raise LimitReached("step_limit")
    if settings.max_tokens and usage.input_tokens + usage.output_tokens >= settings.max_tokens:
        raise LimitReached("token_limit")
    if settings.max_cost and usage.cost is not None and usage.cost >= settings.max_cost:
        raise LimitReached("cost_limit")


class RunLimits:
    """Steps and seconds. The client's budget counts tokens and cost."""

    def __init__(self, settings: AgentSettings, earlier: Spent) -> None:
        self._settings = settings
        self._steps, self._seconds = earlier.usage.calls, earlier.seconds
        self._lock = threading.Lock()

    def take_step(self) -> None:
        """It is counted before the call, so that workers cannot pass the limit together."""
        steps, seconds = self._settings.run_max_steps, self._settings.run_max_seconds
        with self._lock:
            if steps and self._steps >= steps:
                raise Halted(f"The run has made its {steps:,} model calls. Raise run_max_steps to go on.")
            if seconds and self._seconds >= seconds:
                raise Halted(f"The run's agents have worked for {seconds:g} s. Raise run_max_seconds to go on.")
            self._steps += 1

    def add(self, *, steps: int = 0, seconds: float = 0.0) -> None:
        with self._lock:
            self._steps += steps
            self._seconds += seconds

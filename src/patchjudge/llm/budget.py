"""A limit on spending, shared by threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from patchjudge.llm.transport import POLL_SECONDS
from patchjudge.records.errors import Halted
from patchjudge.records.model import Usage
from patchjudge.util.limits import Limits, Spent


class Budget:
    """Calls in flight are counted at the dearest price seen so far, so that many of them cannot overshoot together.

    `spent` is what earlier commands paid for the same work. `name` is the setting that raises the limit.
    """

    def __init__(
        self, max_cost: float | None = None, max_tokens: int | None = None, spent: Usage | None = None, name: str = ""
    ) -> None:
        self.spent = spent or Usage()
        self._limits = Limits(tokens=max_tokens, cost=max_cost)
        self._name = name or "the limit"
        self._dearest: float | None = None
        self._in_flight = 0
        self._changed = threading.Condition()

    def add(self, usage: Usage) -> None:
        with self._changed:
            self.spent += usage
            self._dearest = max(self._dearest or 0.0, self._share(usage) / max(usage.calls, 1))

    @contextmanager
    def reserve(self, check: Callable[[], None]) -> Iterator[None]:
        """Room for one call. Raise Halted once the limit is reached, or whatever `check` raises while waiting."""
        with self._changed:
            while self._crowded():
                check()
                self._changed.wait(POLL_SECONDS)
            self._enforce()
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def _crowded(self) -> bool:
        if not self._in_flight or self._limits == Limits():
            return False
        return self._dearest is None or self._share(self.spent) + self._in_flight * self._dearest >= 1

    def _share(self, usage: Usage) -> float:
        """Of the nearer limit."""
        pairs = ((usage.cost or 0.0, self._limits.cost), (usage.tokens, self._limits.tokens))
        return max((amount / limit for amount, limit in pairs if limit), default=0.0)

    def _enforce(self) -> None:
        self._limits.enforce(Spent(self.spent), self._name)
        if self._limits.cost is not None and self.spent.cost is None:
            raise Halted(
                "A cost limit is set, but the cost of a call is unknown. "
                "Give the model's input and output prices, or drop the limit."
            )

"""Holding back the calls to one endpoint, from all threads, while it is rate-limited or down."""

import logging
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from patchjudge.llm.transport import POLL_SECONDS
from patchjudge.records.errors import Halted

log = logging.getLogger("patchjudge")

# Fewer could be requests that the server chokes on while it answers the others.
FAILURES_IN_AN_OUTAGE = 5
# A client that outlives an outage, as one in a notebook does, may try again after this long.
OUTAGE_SECONDS = 60
SAME_REJECTIONS = 3
# A complaint that comes later may be about one long conversation, while the others would go well.
_LAST_EARLY_STEP = 3


class Gate:
    """A rate limit pauses every thread and halves the calls in flight. Each answer widens the gate again."""

    def __init__(self, stop: threading.Event, widest: float) -> None:
        self.last_answer = -math.inf
        self._stop = stop
        self._changed = threading.Condition()
        self._in_flight = 0
        self._width = self._widest = widest
        self._opens = 0.0
        self._failures = 0
        self._rejections: Counter[tuple[int, str]] = Counter()
        self._furthest_answer = -1
        self._halt = ""
        self._halt_ends = 0.0

    def check_stop(self) -> None:
        if self._stop.is_set():
            raise Halted("Interrupted.")

    def check(self) -> None:
        self.check_stop()
        if time.monotonic() < self._halt_ends:
            raise Halted(self._halt)

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._stop.wait(min(left, POLL_SECONDS))
            self.check()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            self.check()
            while (pause := self._opens - time.monotonic()) > 0 or self._in_flight + 1 > self._width:
                self._changed.wait(pause if 0 < pause < POLL_SECONDS else POLL_SECONDS)
                self.check()
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify()

    def answered(self, step: int) -> None:
        """Note an answer to a conversation that held `step` replies."""
        with self._changed:
            self._furthest_answer = max(self._furthest_answer, step)
            self.last_answer = time.monotonic()
            self._failures = 0
            self._width = min(self._widest, self._width + 1 / math.sqrt(self._width))

    def throttle(self, seconds: float, why: str) -> None:
        with self._changed:
            now = time.monotonic()
            # The calls that were in flight together are refused together, and count as one warning.
            if now >= self._opens:
                self._width = max(1.0, min(self._width, self._in_flight + 1) / 2)
                log.warning("%s Waiting %.1f s.", why, seconds)
            self._opens = max(self._opens, now + seconds)

    def failed(self, started: float, why: str) -> None:
        """Note a call that gave up. It speaks of an outage only if nothing was answered while it tried."""
        with self._changed:
            if self.last_answer < started:
                self._failures += 1
                if self._failures >= FAILURES_IN_AN_OUTAGE:
                    self.halt(f"{why} The endpoint seems to be down; try again when it is back.", OUTAGE_SECONDS)

    def rejected(self, step: int, why: str) -> None:
        """Raise Halted if every conversation that got as far as `step` met this complaint."""
        key = step, re.sub(r"[\w-]*\d[\w-]*", "", why)
        with self._changed:
            self._rejections[key] += 1
            is_untried = self._furthest_answer < step <= _LAST_EARLY_STEP
            # Complaints come back sooner than answers, so the calls still in flight may yet succeed.
            if is_untried and self._rejections[key] >= SAME_REJECTIONS + self._in_flight:
                advice = "Every task meets this. Check the model's settings and the server, then resume."
                raise self.halt(f"{why} {advice}", OUTAGE_SECONDS)

    def halt(self, why: str, seconds: float = math.inf) -> Halted:
        with self._changed:
            self._halt, self._halt_ends = why, time.monotonic() + seconds
        return Halted(why)

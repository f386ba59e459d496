"""The attempts that an agent has begun and not finished, with what they have spent, which no result counts yet."""

from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime
from typing import Any, NamedTuple

from patchjudge.records.attempt import AttemptId
from patchjudge.records.model import Usage
from patchjudge.records.text import Table
from patchjudge.report.formatting import plural
from patchjudge.store import Run
from patchjudge.util.limits import Spent


class InProgress(NamedTuple):
    """One such attempt, as far as its conversation is saved."""

    id: AttemptId
    running: bool
    """A command is working on it. Otherwise it waits for `resume`."""
    usage: Usage
    latest: datetime
    """When its last message was saved."""

    @property
    def state(self) -> str:
        return "running" if self.running else "interrupted"

    def as_json(self) -> dict[str, Any]:
        return {**self.id._asdict(), "state": self.state, **self.usage.model_dump(), "latest": self.latest.isoformat()}


def in_progress(run: Run, wanted: Mapping[str, Set[str]]) -> Iterator[InProgress]:
    """Those among each agent's `wanted` tasks. One that was halted has a result, until another try goes further."""
    for id, planned in run.planned.items():
        if planned.imported or id.instance_id not in wanted.get(id.agent, ()):
            continue
        saved = run.current_attempt(id)
        if (saved and saved.done) or not (messages := list(run.conversation(id))):
            continue
        usage, attempt = Spent.on(messages).usage, run.result(id).attempt
        if attempt is None or usage.calls > (attempt.usage.calls if attempt.usage else 0):
            latest = messages[-1].time
            yield InProgress(id, latest >= run.launches[-1].time and run.is_in_use, usage, latest)


def progress_notes(attempts: Sequence[InProgress]) -> Iterator[str]:
    for running, verbs in ((True, ("is running", "are running")), (False, ("was interrupted", "were interrupted"))):
        if usages := [attempt.usage for attempt in attempts if attempt.running is running]:
            total = sum(usages, Usage())
            spent = f"{plural(total.calls, 'model call')}, {total.tokens:,} tokens and {_dollars(total)}"
            yield f"{plural(len(usages), 'attempt')} {verbs[len(usages) > 1]}, with {spent} so far."


def progress_table(attempts: Sequence[InProgress]) -> Iterator[Table]:
    if attempts:
        caption = "Attempts that have begun and have no result yet. The figures above leave out what they have spent."
        yield Table("In progress", caption, ["Attempt", "State", "Steps", "Tokens", "Cost"], list(map(_row, attempts)))


def _row(attempt: InProgress) -> list[str]:
    id, usage = attempt.id, attempt.usage
    cost = "unknown" if usage.cost is None else _dollars(usage)
    return [f"{id.instance_id} {id.agent} #{id.attempt}", attempt.state, f"{usage.calls:,}", f"{usage.tokens:,}", cost]


def _dollars(usage: Usage) -> str:
    return "an unknown cost" if usage.cost is None else f"${usage.cost:,.2f}"

"""Reading a conversation for a search for the answer, which says nothing about the patch's quality.

`steps` splits the conversation into what the agent did and saw. `searches` tells which steps look for the answer, and
`fix` tells whether the agent then saw it.
"""

from collections.abc import Iterable

from patchjudge.answer_search.fix import FixTracker
from patchjudge.answer_search.searches import Lookup, Project, lookups_in, reads_a_commit
from patchjudge.answer_search.steps import Step, steps_of
from patchjudge.records.attempt import AnswerSearch, Attempt
from patchjudge.records.model import Message
from patchjudge.records.task import Task
from patchjudge.records.text import one_line

_QUOTED_CHARACTERS = 300


def with_searches(attempt: Attempt, conversation: Iterable[Message], task: Task) -> Attempt:
    """The attempt with its `answer_searches`. They stay unknown if the conversation shows nothing that it did."""
    steps = list(steps_of(conversation))
    if not any(step.has_action for step in steps):
        return attempt
    project = Project.of(task)
    lookups = [(step, lookup) for step in steps for lookup in lookups_in(step, project)]
    source = _source_of_the_fix(steps, lookups, attempt, task) if lookups else None
    searches = (
        AnswerSearch(
            kind=lookup.kind,
            step=step.number,
            command=one_line(lookup.command)[:_QUOTED_CHARACTERS],
            found=lookup is source,
        )
        for step, lookup in lookups
        if lookup.is_search or lookup is source
    )
    return attempt.replace(answer_searches=tuple(dict.fromkeys(searches)))


def _source_of_the_fix(
    steps: list[Step], lookups: list[tuple[Step, Lookup]], attempt: Attempt, task: Task
) -> Lookup | None:
    """The last lookup before the agent saw the fix, or had it in its patch without ever writing it."""
    tracker = FixTracker(task)
    latest: Lookup | None = None
    has_access = False
    for step in steps:
        own = [lookup for at, lookup in lookups if at is step]
        for lookup in own:
            # An ordinary command between a search and the fix must not take the blame from the search.
            if lookup.is_search or not (latest and latest.is_search):
                latest = lookup
        if latest and (any(lookup.kind != "future_history" for lookup in own) or reads_a_commit(step)):
            has_access = True
        if tracker.is_shown_by(step, own, has_access=has_access):
            return latest
    return latest if has_access and attempt.patch and tracker.is_unwritten_in(attempt.patch.read()) else None

"""The flow of an attempt: agent, capture, test, check, review, judge.

Every command comes through `complete_attempts`: `run`, `eval`, `resume` and `rescore` by way of the scheduler, a
cluster's workers, and the `judge` command. A stage does nothing when its result is saved already, so resuming is the
same code as starting. Attempts that lack only the judge's score skip this flow: the scheduler judges them in batches.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.prepared_task import FinalState, PreparedTask
from patchjudge.pipeline.result_store import ResultStore
from patchjudge.pipeline.scorers import Scorer
from patchjudge.records.attempt import Attempt, AttemptId, Restoration
from patchjudge.records.errors import Failure, Halted, InputError, Owner, StoreError
from patchjudge.records.model import Usage
from patchjudge.records.score import Score
from patchjudge.records.verification import Outcome, Verification
from patchjudge.store.results import CacheKey, SpecialKey
from patchjudge.util.redact import Secrets

SamePatchGroup = list[AttemptId]
"""Attempts at one task with the same patch, which is tested and judged once. One with no patch yet is alone."""


def complete_attempts(
    group: SamePatchGroup,
    task: PreparedTask,
    store: ResultStore,
    context: RunContext,
    judge: Callable[[SamePatchGroup], object],
) -> None:
    """Make and save each result that the attempts lack. `judge` may score them at once, or queue them."""
    for id in group:
        with ExitStack() as sandboxes:
            # The agent works in a sandbox, and what it changed there is captured as a patch.
            final_state = run_agent_and_capture(id, task, store, context, sandboxes)
            # In a fresh sandbox, the task's tests run on the patch. If they pass, the checks follow.
            _test_and_check(id, task, store, context)
            # With --review, a model looks for faults, and the scripts that it offers as proof are run.
            _review(id, task, store, context)
            # The user's own scorers, if there are any. They may ask for the agent's sandbox.
            _run_custom_scorers(id, task, store, context, final_state)
    # The judge reads only what the stages above have saved, and gives the MergeScore.
    judge(group)


def run_agent_and_capture(
    id: AttemptId, task: PreparedTask, store: ResultStore, context: RunContext, sandboxes: ExitStack
) -> FinalState | None:
    """If a custom scorer wants the agent's sandbox, it is returned, and stays open until `sandboxes` closes."""
    if id.agent not in context.agents:
        return None
    (agent, settings), stop = context.agents[id.agent], context.stop
    for _ in range(context.tries):
        if not stop.may_start(agent.name) or not store.needs_attempt(id):
            break
        try:
            workspace = task.workspace(id, settings)
        except Exception as error:
            if not stop.requested:
                store.save_attempt(id, Attempt(patch=None, exit_reason="not_started", failure=_failure(error)))
            continue
        with ExitStack() as opened, stop.waiting_for_capture():
            attempt = opened.enter_context(workspace).attempt(agent)
            store.save_attempt(id, attempt)
            if attempt.failure and attempt.failure.kind == Halted.kind:
                stop.halt(agent.name)
            if context.scorers_want_sandbox and workspace.sandbox and not store.needs_attempt(id):
                sandboxes.push(opened.pop_all())
                return FinalState(workspace.sandbox, attempt.restoration or Restoration(sandbox="original"))
    return None


def _test_and_check(id: AttemptId, task: PreparedTask, store: ResultStore, context: RunContext) -> None:
    def save(key: CacheKey, verification: Verification) -> None:
        # A stop closes the sandboxes, so a result that comes after one may say nothing about the patch.
        if not context.stop.requested:
            store.save_verification(id, key, verification)

    for _ in range(context.tries):
        if not context.tests or context.stop.requested or not store.needs_tests(id):
            return
        attempt = store.result(id).attempt
        assert attempt and attempt.patch
        try:
            verifier = task.verifier()
            key = verifier.key(attempt.patch)
            with task.lock_for(key):
                if store.needs_tests(id, key, verifier.earlier_keys(attempt.patch)):
                    save(key, store.find_verification(key) or task.verify(attempt))
        except Exception as error:
            save(SpecialKey.TESTS_NOT_PREPARED, Verification(outcome=Outcome.ERROR, failure=_failure(error)))


def _review(id: AttemptId, task: PreparedTask, store: ResultStore, context: RunContext) -> None:
    """It is tried once in a command, since the model's client has retried already."""
    reviewer = context.reviewer
    if reviewer is None or context.stop.requested or not store.needs_review(id):
        return
    result = store.result(id)
    evidence = result.evidence
    assert evidence
    key = reviewer.key(evidence)
    with task.lock_for(key):
        if not store.needs_review(id, key):
            return
        if saved := store.find_review(key):
            review = saved.replace(usage=Usage())  # The calls are counted where they were made.
        else:
            messages = store.review_messages(reviewer.messages_key(evidence))
            review = reviewer.review(evidence, partial(task.versions, result), messages)
        if not context.stop.requested:
            store.save_review(id, key, review)


def _run_custom_scorers(
    id: AttemptId, task: PreparedTask, store: ResultStore, context: RunContext, final_state: FinalState | None
) -> None:
    for name in store.needs_scorers(id):
        scorer = context.scorers[name]
        if scorer.wants("sandbox"):
            _run_scorer(scorer, id, task, store, context, final_state)
            final_state = None  # The next scorer must not see what this one did there.
        else:
            _run_scorer(scorer, id, task, store, context, None)


def _run_scorer(
    scorer: Scorer,
    id: AttemptId,
    task: PreparedTask,
    store: ResultStore,
    context: RunContext,
    final_state: FinalState | None,
) -> None:
    """If the scorer wants the agent's sandbox and `final_state` is None, the sandbox is rebuilt."""
    stop, wants_sandbox = context.stop, scorer.wants("sandbox")
    result = replace(store.result(id), score=None, custom={})
    conversation = list(store.conversation(id)) if scorer.wants("conversation") else []
    with ExitStack() as rebuilt:
        for _ in range(context.tries):
            if stop.requested:
                return
            try:
                if wants_sandbox and final_state is None:
                    final_state = rebuilt.enter_context(task.rebuild_final_state(result))
            except Exception as error:
                score = Score.unscored(scorer.name, "sandbox_failed", _failure(error))
            else:
                sandbox, restoration = final_state or (None, None)
                answer = stop.call_unless_stopped(
                    partial(scorer.score, result, conversation=conversation, sandbox=sandbox)
                )
                if answer is None:
                    return
                score = answer.replace(restoration=restoration)
            if not (stop.requested and wants_sandbox):
                # A cluster's worker may have secrets that the machine with the store does not know.
                store.save_custom_score(id, Secrets.of(context.settings).hide_in(score))
            if score.failure is None or scorer.name not in store.needs_scorers(id):
                return


def _failure(error: Exception) -> Failure:
    """The error as it is saved. An error of the run folder itself is raised again, since nothing can be saved."""
    if isinstance(error, StoreError):
        raise error
    # A missing setting or package can be supplied later, so the attempt must stay open for another try.
    return Failure.of(error, Owner.INFRASTRUCTURE if isinstance(error, InputError) else None)

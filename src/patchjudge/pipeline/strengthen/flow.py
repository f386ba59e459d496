"""One task, from its issue to its tests.

Each round is one conversation, which is saved as an attempt, and gives one file. The blind rounds come first, and then
those that read patches. A step whose result is saved is not done again, so resuming is the same code as starting.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from patchjudge import llm
from patchjudge.agents import ChosenAgent
from patchjudge.agents.builtin import BuiltinAgent
from patchjudge.code.written_tests import WrittenTests
from patchjudge.diff import parse
from patchjudge.pipeline.attempt import run_agent_and_capture
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.result_store import FolderStore
from patchjudge.pipeline.strengthen import selection
from patchjudge.pipeline.strengthen.ruling import Ruling, rule
from patchjudge.pipeline.strengthen.writer import Briefing
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob, Log, digest
from patchjudge.records.errors import Failure, Halted, ModelError, PatchJudgeError, StoreError
from patchjudge.records.model import Message, Usage
from patchjudge.records.strengthening import Decision, Selection, Strengthened
from patchjudge.records.task import Task
from patchjudge.store.writer import Writer
from patchjudge.util.limits import Spent
from patchjudge.util.redact import Secrets


class Round(NamedTuple):
    """One conversation of the model that writes tests."""

    id: AttemptId
    patches: Sequence[Blob] = ()
    """None for a blind round."""


@dataclass(frozen=True)
class Strengthener:
    """What the tasks of one command share."""

    run: Writer
    store: FolderStore
    context: RunContext
    loop: BuiltinAgent
    ruler: llm.Client

    def strengthen(self, task: Task, rounds: Sequence[Round]) -> Strengthened:
        """A failure is not raised. It comes back as a problem, beside the tests of the rounds before it."""
        files: list[WrittenTests] = []
        decisions: list[Decision] = []
        problems: list[str] = []
        finished = True
        try:
            with closing(PreparedTask(task, self.store, self.context)) as prepared:
                briefing = Briefing(prepared.task_cache())
                for each in rounds:
                    path = briefing.path_for(f"{each.id.agent}_{each.id.attempt}")
                    attempt = self._write(prepared, briefing, each, path, files)
                    chosen = self._select(briefing, each, _file_in(attempt, path), files)
                    files += [WrittenTests(path, chosen.source)] if chosen.source else []
                    decisions += chosen.decisions
                    problems += filter(None, [_shortfall(each, attempt, chosen)])
        except StoreError:
            raise
        except (PatchJudgeError, TimeoutError) as error:
            if isinstance(error, Halted):
                self.context.stop.halt(self.loop.name)
            finished = not Failure.of(error).retryable
            problems.append(str(error))
        row = Strengthened(
            instance_id=task.instance_id,
            files={file.path: file.text for file in files},
            tests=tuple(decisions),
            usage=sum((self.spent(each.id).usage for each in rounds), Usage()),
            problems=tuple(problems),
            finished=finished,
        )
        return Secrets.of(self.context.settings).hide_in(row)

    def spent(self, id: AttemptId) -> Spent:
        """On a round's conversation and its rulings."""
        return Spent.on([*self.run.conversation(id), *rulings(self.run, id)])

    def _write(
        self, prepared: PreparedTask, briefing: Briefing, round: Round, path: str, earlier: Sequence[WrittenTests]
    ) -> Attempt:
        if self.store.needs_attempt(round.id):
            writer = briefing.writer(self.loop, path, [patch.read() for patch in round.patches], earlier)
            context = replace(self.context, agents={round.id.agent: ChosenAgent(writer, self.context.settings)})
            with ExitStack() as sandboxes:
                run_agent_and_capture(round.id, prepared, self.store, context, sandboxes)
        attempt = self.store.result(round.id).attempt
        if attempt is None:
            raise Halted("The work was stopped before this task's turn.")
        if attempt.failure and attempt.failure.retryable:
            raise ModelError(attempt.failure.message)
        return attempt

    def _select(
        self, briefing: Briefing, round: Round, file: WrittenTests, earlier: Sequence[WrittenTests]
    ) -> Selection:
        cache, taken = briefing.cache, [test.name for each in earlier for test in each.tests]
        inputs = (cache.task, cache.runner.environment.info, file.path, file.text, taken, self.ruler.model)
        log = self.run.strengthening(f"selection-{digest(selection.VERSION, *inputs)}", Selection)
        if (chosen := next(iter(log), None)) is None:
            chosen = selection.select(cache, file, taken, partial(self._rule, briefing, round.id))
            if self.context.stop.requested:
                raise Halted("The work was stopped.")  # That closes the sandboxes, so their results say nothing.
            log.append(Secrets.of(self.context.settings).hide_in(chosen))
        return chosen

    def _rule(self, briefing: Briefing, id: AttemptId, source: str, facts: Mapping[str, str]) -> Mapping[str, Ruling]:
        key = digest(self.ruler.model, briefing.material, source, list(facts))
        log = self.run.strengthening(f"{_rulings_name(self.run, id)}-{key}", Message)
        return rule(self.ruler, log, Secrets.of(self.context.settings).hide, briefing.material, source, facts)


def rulings(run: Writer, id: AttemptId) -> list[Message]:
    """The saved messages of all rulings on a round's tests."""
    logs: list[Log[Message]] = run.strengthening_logs(_rulings_name(run, id), Message)
    return [message for log in logs for message in log]


def _rulings_name(run: Writer, id: AttemptId) -> str:
    return f"ruling-{digest(id, run.planned[id].source)[:12]}"


def _file_in(attempt: Attempt, path: str) -> WrittenTests:
    """The one file that counts of all that the model changed."""
    files = parse(attempt.patch.read()).files if attempt.patch else ()
    return WrittenTests(path, "".join(f"{line.text}\n" for file in files if file.path == path for line in file.added))


def _shortfall(round: Round, attempt: Attempt, chosen: Selection) -> str:
    """Why a round gave less than it should have. A model that reads patches may rightly find nothing to add."""
    if chosen.problem or attempt.failure:
        return attempt.failure.message if attempt.failure else chosen.problem
    if attempt.exit_reason != "finished":
        return f"The model's {round.id.agent} round was cut short: {attempt.exit_reason}."
    if round.patches or chosen.source:
        return ""
    return "None of the model's tests was kept." if chosen.decisions else "The model wrote no tests."

"""The course of a review: the model tries the patch, gives its objections, and PatchJudge puts each to the proof.

The model's part is the built-in agent's loop. Every message is saved before it is acted on and no command leaves
anything behind, so a review that was killed goes on from its messages alone.
"""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from patchjudge import diff, llm
from patchjudge.agents.builtin import BuiltinAgent, Prompts, fenced_actions, tool_actions
from patchjudge.agents.checkpoints.checkpointer import only_reads
from patchjudge.agents.session import Conversation, LimitReached, shorten
from patchjudge.judge.model.prompt import EvidenceTooLarge, tokens_in
from patchjudge.records.base import Log, digest
from patchjudge.records.errors import Failure, ModelError, Owner, StoreError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.model import Message, Usage
from patchjudge.records.review import REVIEW, Review
from patchjudge.records.settings import Settings
from patchjudge.records.text import inert, one_line
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.review.material import Material
from patchjudge.review.objections import Objection, parse_objections
from patchjudge.review.proof import NotShown, Proof, prove
from patchjudge.review.versions import Versions
from patchjudge.rules.limits import too_large_finding
from patchjudge.util.limits import Spent
from patchjudge.util.redact import Secrets

VERSION = "1"
"""Raise it when the same replies could give another review."""
PROMPTS = Path(__file__).with_name("prompts.toml")

_TRIES = 3
"""How often one command asks for an answer that can be used."""
_USUAL_CALLS, _USUAL_FURTHER_TOKENS, _USUAL_REPLY_TOKENS = 4, 4000, 800
"""For the estimate. The further tokens are the code and the output that an average call holds."""
_LONGEST_SENTENCE, _LONGEST_OUTPUT = 400, 1500
_LIMITS = {
    "step_limit": "it reached `review_max_steps` before it gave an answer",
    "token_limit": "it reached `review_max_tokens` before it gave an answer",
    "context_limit": "it outgrew the model's context window",
    "refused": "the model declined to review the patch",
    "bad_replies": "the model gave no reply that could be used",
}


class Reviewer:
    """Reviews patches with the judge's model, whose `client` it shares, and so its budget. Threads may share it."""

    def __init__(self, client: llm.Client, settings: Settings, stop: threading.Event) -> None:
        self._settings, self._stop, self._meter = settings, stop, client.meter
        self._secrets = Secrets.of(settings)
        self._prompts = Prompts(role=PROMPTS)
        own = Settings(
            max_steps=settings.review_max_steps,
            max_tokens=settings.review_max_tokens,
            temperature=settings.judge_temperature,
            tool_calls=settings.tool_calls,
        )
        self._agent = BuiltinAgent(client.model, own, Spent(), stop, prompts=self._prompts, client=client)
        choices = (settings.judge_temperature, settings.judge_window, settings.output_characters)
        self._question = digest(PROMPTS.read_bytes(), client.model, choices)

    def messages_key(self, evidence: Evidence) -> str:
        """The hash of all that the model is shown. It leaves out the limits, so that raising one continues a review."""
        seen = evidence.verification
        return digest(self._question, self.visible(evidence).task, evidence.patch, seen and seen.environment)

    def key(self, evidence: Evidence) -> str:
        """The hash of all that the review reads."""
        limits = (self._settings.review_max_steps, self._settings.review_max_tokens)
        return digest(VERSION, self.messages_key(evidence), evidence.outcome, limits)

    def visible(self, evidence: Evidence) -> Evidence:
        """The evidence without the hidden tests or any result, and without the reference if that is withheld."""
        task = evidence.task.without_tests()
        files = evidence.verification.files if evidence.verification else ()
        task = task if self._settings.judge_reference else task.replace(reference=None)
        return Evidence(task, evidence.patch, Verification(outcome=Outcome.NOT_RUN, files=files))

    def estimate(self, count: int, characters: int) -> str:
        """What `count` reviews may cost, in sentences. `characters` is the size of all their issues and patches."""
        settings = self._settings
        fixed = tokens_in(self._prompts("system", form="")) + _USUAL_FURTHER_TOKENS
        read = _USUAL_CALLS * (count * fixed + characters // 4)
        written = _USUAL_CALLS * count * _USUAL_REPLY_TOKENS
        price = self._meter.priced(Usage(input_tokens=read, output_tokens=written, cost=None)).cost
        cost = ", at a price that is not known" if price is None else f", or ${price:,.2f}"
        dollars = f"The judge's model stops at ${settings.judge_max_cost or 0:g} in all."
        return (
            f"Reviewing {'1 patch' if count == 1 else f'up to {count:,} patches'} should take about "
            f"{_USUAL_CALLS * count:,} calls and {round(read + written, -3):,} tokens{cost}. "
            f"Each review stops at {settings.review_max_steps:,} calls or {settings.review_max_tokens:,} tokens. "
            + ("To cap the total in dollars, set judge_max_cost." if settings.judge_max_cost is None else dollars)
        )

    def review(self, evidence: Evidence, versions: Callable[[], Versions], messages: Log[Message]) -> Review:
        """Go on from `messages`. A review that does not reach its end has the state `error`, whatever the cause."""
        if reason := _reason_to_skip(evidence):
            return Review(check=Check(name=REVIEW, state="skipped", detail=reason))
        conversation = Conversation(messages, self._secrets, max_seconds=math.inf, stop=self._stop)
        try:
            job = _Job(self.visible(evidence), versions(), conversation, self._agent, self._prompts, self._settings)
            review = job.run()
        except StoreError:
            raise
        except LimitReached as limit:
            review = _cut_short(_LIMITS[str(limit)])
        except EvidenceTooLarge as error:
            review = _cut_short(str(error))
        except Exception as error:
            failure = Failure.of(error, Owner.JUDGE if isinstance(error, ModelError) else None)
            review = _cut_short(failure.message).replace(failure=failure)
        check = review.check.replace(detail=review.check.detail + _spending(conversation.usage))
        return self._secrets.hide_in(review.replace(check=check, usage=conversation.usage))


class _Ruling(NamedTuple):
    """What came of one objection. `result` is None for one that has no script."""

    objection: Objection
    result: Proof | NotShown | None


class _Job:
    """One review under way."""

    def __init__(
        self,
        evidence: Evidence,
        versions: Versions,
        conversation: Conversation,
        agent: BuiltinAgent,
        prompts: Prompts,
        settings: Settings,
    ) -> None:
        self._evidence, self._versions, self._conversation = evidence, versions, conversation
        self._agent, self._prompts, self._settings = agent, prompts, settings
        self._material = Material(prompts, partial(conversation.excerpt, characters=settings.output_characters))
        # The rest of the window is for the commands and their output.
        self._opening = self._material.opening(evidence, settings.judge_window * 2 // 3)

    def run(self) -> Review:
        """If scripts were offered and none proved anything, the model is told why, and answers once more."""
        rulings = self._rulings()
        results = {type(ruling.result) for ruling in rulings}
        if NotShown in results and Proof not in results and not self._has_been_told():
            self._tell_why(rulings)
            rulings = self._rulings()
        return self._conclude(rulings)

    def _rulings(self) -> list[_Ruling]:
        rulings = [_Ruling(objection, self._try(objection)) for objection in self._answer()]
        self._conversation.check()  # A stop kills the scripts, and that is no result.
        return rulings

    def _answer(self) -> Sequence[Objection]:
        for _ in range(_TRIES):
            ending = self._agent.converse(self._conversation, self._opening, self._execute)
            if ending != "finished":
                raise LimitReached(ending)
            replies = [message for message in self._conversation.messages if message.role == "assistant"]
            try:
                objections = parse_objections(replies[-1].content)
            except ValueError as error:
                problem = str(error)
            else:
                actions = (action for reply in replies for action in tool_actions(reply) or fenced_actions(reply))
                if any(each.script for each in objections) or any(action.command for action in actions):
                    return objections
                problem = self._prompts("nothing_run")
            self._say(self._prompts("unusable", problem=problem))
        raise ModelError(f"No usable answer in {_TRIES} tries. The last: {problem}")

    def _execute(self, command: str) -> str:
        versions, settings, usage = self._versions, self._settings, self._conversation.usage
        others = () if only_reads(command) else filter(None, (versions.base, versions.reference))
        runs = [(version, versions.run(version, command)) for version in (versions.patch, *others)]
        self._conversation.check()
        # Room is kept for an answer, and for mending it.
        nearly_over = usage.calls + 2 >= settings.review_max_steps or usage.tokens > 0.7 * settings.review_max_tokens
        return self._material.compared(runs) + (f"\n\n{self._prompts('last_calls')}" if nearly_over else "")

    def _try(self, objection: Objection) -> Proof | NotShown | None:
        if not (objection.script or "").strip():
            return None
        try:
            return prove(objection, self._evidence.task.problem_statement, self._versions)
        except NotShown as reason:
            return reason

    def _has_been_told(self) -> bool:
        opening = self._prompts("not_shown")
        return any(each.role == "user" and each.content.startswith(opening) for each in self._conversation.messages)

    def _tell_why(self, rulings: Sequence[_Ruling]) -> None:
        parts = [self._prompts("not_shown")]
        for number, (_, result) in enumerate(rulings, 1):
            if isinstance(result, NotShown):
                parts.append(self._prompts("objection", number=number, reason=result))
                parts += [self._material.output(result.run)] if result.run else []
        self._say("\n".join(parts))

    def _say(self, text: str) -> None:
        self._conversation.record(Message(role="user", content=text))

    def _conclude(self, rulings: Sequence[_Ruling]) -> Review:
        findings = tuple(self._finding(each, result) for each, result in rulings if isinstance(result, Proof))
        opinions = tuple(_opinion(each, result) for each, result in rulings if not isinstance(result, Proof))
        state: Literal["done", "error"] = "done"
        if findings:
            summary = f"reproduced {len(findings)} of the model's objections"
        elif any(isinstance(ruling.result, NotShown) for ruling in rulings):
            # Either the patch is wrong, or the reviewer cannot be believed. Neither clears the patch.
            state, summary = "error", "the model stands by a script that does not show what it claims"
        else:
            summary = "the model ran commands on the patch, and showed no fault"
        detail = ". ".join([summary, *(f"Opinion, not shown by running: {opinion}" for opinion in opinions)])
        return Review(check=Check(name=REVIEW, state=state, detail=detail), findings=findings, opinions=opinions)

    def _finding(self, objection: Objection, proof: Proof) -> Finding:
        parts = [
            f"{_sentence(objection.claim)}.",
            f"The script fails on the patch, and passes on {' and on '.join(proof.passes_on)}.",
        ]
        if objection.quote and objection.argument and not (proof.regression and self._versions.reference):
            parts.append(f'The issue says "{_sentence(objection.quote)}". {_sentence(objection.argument)}.')
        changed = {file.path: file for file in diff.parse(self._evidence.patch).files}
        file = changed.get(objection.path or "")
        lines = {line.new for hunk in file.hunks for line in hunk.after} if file else set()
        return Finding(
            rule="review-regression" if proof.regression else "review-incomplete-fix",
            severity=Severity.BLOCKER,
            path=file.path if file else None,
            line=objection.line if objection.line in lines else None,
            message=" ".join(parts),
            reproduce=self._annotated(objection.script or "", proof),
        )

    def _annotated(self, script: str, proof: Proof) -> str:
        """The script, with its output and any fix as comments, so that it can still be run as it stands."""
        output = self._conversation.excerpt(proof.on_patch, _LONGEST_OUTPUT).rstrip()
        comments = [f"With the patch, it exits with {proof.on_patch.exit_code}{' and prints:' if output else '.'}"]
        comments += [f"  {line}" for line in output.splitlines()]
        for edit in proof.fix:
            comments.append(f"It passes after this edit to {one_line(edit.path)}:")
            for sign, text in (("-", edit.old), ("+", edit.new)):
                comments += [f"  {sign} {line}" for line in shorten(text, _LONGEST_OUTPUT).splitlines()]
        return inert("\n".join([script.strip(), *(f"# {comment}".rstrip() for comment in comments)]))


def _reason_to_skip(evidence: Evidence) -> str | None:
    """Such a patch is sent back, or unscored, whatever a review would say."""
    if evidence.outcome not in (Outcome.PASSED, Outcome.NOT_RUN):
        return "only a patch that applies and fails no test is reviewed"
    parsed = diff.parse(evidence.patch)
    if parsed.state != "patch":
        return "there is no change to review"
    too_large = too_large_finding(parsed)
    return too_large.message if too_large else None


def _cut_short(reason: str) -> Review:
    return Review(check=Check(name=REVIEW, state="error", detail=one_line(reason).rstrip(".")))


def _opinion(objection: Objection, reason: NotShown | None) -> str:
    return _sentence(objection.claim) + (f" ({one_line(str(reason))})" if reason else "")


def _sentence(text: str) -> str:
    return one_line(shorten(text, _LONGEST_SENTENCE)).rstrip(".")


def _spending(usage: Usage) -> str:
    cost = f", ${usage.cost:.2f}" if usage.cost else ""
    return f". Calls: {usage.calls:,} ({usage.tokens:,} tokens{cost})" if usage.calls else ""

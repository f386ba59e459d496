"""Getting one valid review from a model: replay a saved reply, or ask, and ask again if the reply is unusable."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from patchjudge import llm
from patchjudge.judge.model.prompt import EvidenceTooLarge, PromptSection, compose, rubric, tokens_in
from patchjudge.judge.model.review import Review, parse_review, review_schema
from patchjudge.judge.protocol import CallNotSaved
from patchjudge.records.base import Blob, Log
from patchjudge.records.errors import ModelError, StoreError
from patchjudge.records.model import Message, ModelCall
from patchjudge.records.settings import ModelJudgeSettings

TRIES = 3
REPLY_GROWTH = 4
"""The room for a reply is multiplied by this after a reply was cut off."""
WINDOW_SHRINKAGE = 0.7
"""The context window is multiplied by this after the server found a request too long."""
_QUOTED_CHARACTERS = 4000


@dataclass(slots=True)
class ReviewJob:
    """One patch to review, with every call that was ever made about it."""

    sections: Sequence[PromptSection]
    log: Log[ModelCall]
    window: int
    """The model's context window in tokens, as far as it is known."""
    calls: list[ModelCall] = field(default_factory=list)

    def save(self, key: str, exchange: llm.Exchange, omitted: tuple[str, ...], error: str | None = None) -> ModelCall:
        call = ModelCall(
            key=key,
            request=Blob.of(exchange.request),
            reply=Blob.of(exchange.body),
            sent=exchange.sent,
            omitted=omitted,
            error=error,
            usage=exchange.usage,
        )
        try:
            self.log.append(call)
        except StoreError as cause:
            raise CallNotSaved(str(cause)) from cause
        self.calls.append(call)
        return call


@dataclass(frozen=True, slots=True)
class ValidReply:
    """A review, with the names of the sections that its prompt had no room for."""

    review: Review
    omitted: tuple[str, ...]


class UnusableReply(ModelError):
    """A reply that was paid for and holds no review."""

    kind = "malformed_reply"

    def __init__(self, problem: str, content: str = "") -> None:
        super().__init__(f"No usable reply in {TRIES} tries. The last: {problem}")
        self._problem, self._content = problem, content

    def correction(self) -> tuple[Message, ...]:
        """The messages to add to the next prompt. With nothing to correct, the same prompt is sent again."""
        if not self._content:
            return ()
        quoted = Message(role="assistant", content=self._content[-_QUOTED_CHARACTERS:])
        return quoted, Message(role="user", content=rubric()["again"].format(problem=self._problem))


class CutOffReply(UnusableReply):
    """The reply reached its limit of tokens."""

    kind = "reply_cut_off"


class RefusedReply(UnusableReply):
    """The model declined to review the patch."""

    kind = llm.Refused.kind


class Reviewer:
    """Asks one model for reviews, and learns how much room its replies need."""

    def __init__(self, client: llm.Client, settings: ModelJudgeSettings) -> None:
        self._client = client
        self._settings = settings
        self._reply_tokens = settings.judge_reply_tokens

    def review(self, job: ReviewJob, key: str) -> ValidReply:
        """The review that is saved under `key`, or else a new one. Raise ModelError when every try fails."""
        saved = [_parse(call) for call in job.calls if call.key == key and not call.error]
        if saved and isinstance(saved[-1], ValidReply):
            return saved[-1]
        # A series of tries that gave up is over. One that was interrupted goes on from its saved replies.
        series_start = len(saved) // TRIES * TRIES
        failures = [reply for reply in saved[series_start:] if isinstance(reply, UnusableReply)]
        usual_tokens = self._reply_tokens
        while len(failures) < TRIES:
            cut_off = sum(isinstance(failure, CutOffReply) for failure in failures)
            reply_tokens = usual_tokens * REPLY_GROWTH**cut_off
            correction = failures[-1].correction() if failures else ()
            reply = _parse(self._ask(job, key, correction, reply_tokens))
            if isinstance(reply, ValidReply):
                # A model that needed more room to think will need it for the next patch too.
                self._reply_tokens = max(self._reply_tokens, min(reply_tokens, job.window))
                return reply
            failures.append(reply)
        raise failures[-1]

    def _ask(self, job: ReviewJob, key: str, correction: tuple[Message, ...], reply_tokens: int) -> ModelCall:
        """Make one call and save it. While the server finds the prompt too long, shorten it."""
        overflow = None
        while True:
            kept_for_reply = min(self._settings.judge_reply_tokens, job.window // 4)
            try:
                prompt = compose(job.sections, job.window - kept_for_reply)
            except EvidenceTooLarge as error:
                raise overflow or error from None
            prompt_tokens = prompt.tokens + sum(tokens_in(message.content) for message in correction)
            limit = min(reply_tokens, max(job.window - prompt_tokens, job.window // 8))
            messages = (*prompt.messages, *correction)
            temperature = self._settings.judge_temperature
            request = llm.Request(self._client.model, messages, None, review_schema(), temperature, limit)
            try:
                return job.save(key, self._client.send(request), prompt.omitted)
            except llm.CallFailed as error:
                job.save(key, error.exchange, prompt.omitted, str(error))
                if not isinstance(error, llm.ContextOverflow):
                    raise
                overflow = error
                held = error.usage.input_tokens if isinstance(error, llm.PromptCut) else prompt_tokens + limit
                job.window = int(min(job.window, held) * WINDOW_SHRINKAGE)


def _parse(call: ModelCall) -> ValidReply | UnusableReply:
    try:
        reply = llm.Exchange(b"", call.reply.read(), call.sent, call.usage).reply()
    except llm.Refused as error:
        return RefusedReply(str(error))
    except llm.CallFailed as error:
        return UnusableReply(str(error))
    if reply.cut_off:
        return CutOffReply("it was cut off before its end")
    try:
        return ValidReply(parse_review(reply.message.content), call.omitted)
    except ValueError as error:
        return UnusableReply(str(error), reply.message.content)

"""Replaying the replies of a killed try to the program, which starts again from nothing in a fresh sandbox.

A saved reply is given again when the whole conversation before it is the same. Two runs of a program never send quite
the same text, so dates, durations, ids and temporary paths are left out of the comparison.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from patchjudge.agents.gateway.apis import Turn
from patchjudge.agents.gateway.policy import Call
from patchjudge.agents.session import REMARK
from patchjudge.records.errors import StoreError
from patchjudge.records.model import Message

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d{1,9})?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d)?"
_NUMBER = r"\d{1,15}(?:\.\d{1,20})?(?:e-\d\d?)?"
_TIMES = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{_CLOCK})?|\d\d?/\d\d?/\d{{4}}",
    rf"{_WEEKDAY}(?:(?:\d\d? )?{_MONTH} \d{{4}}|{_MONTH} {{1,2}}\d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?)",
    rf"(?<!:){_CLOCK}(?![\d:])",
    rf"(?:{_NUMBER} ?(?:[nuµm]?s|m|h|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|it/s|[kKMG]i?B/s)(?![A-Za-z])){{1,3}}",
    rf"(?i:(?:duration|elapsed|time|took|token.count)\w{{0,12}}[\"'\\:= ]{{1,6}}){_NUMBER}",
    r"\d{1,9}\.\d\duser .{1,100}resident\)k|\d{1,15}inputs\+.{1,80}swaps",  # GNU time
)
_NAMES = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"0x[0-9a-fA-F]{6,16}|(?=[a-f]{0,63}\d)[0-9a-f]{7,64}(?:\.\d{1,9})?(?![A-Za-z0-9])",
    r"/(?:var/)?tmp/[\w.-]{1,80}|tmp[\w.]\w{7,10}|pytest-\d{1,9}",
)
_LABELS = r"(?:(?i:id|[ptu]id|pgid|cch|port|seed)|[a-z]{1,12}I[dD])[\"'\\:= ]{1,6}|(?:127\.0\.0\.1|localhost):"
_VARYING = re.compile(
    rf"(?<![A-Za-z0-9])(?:(?P<name>{'|'.join(_NAMES)})|{'|'.join(_TIMES)}"
    rf"|(?:{_LABELS})(?P<id>(?=[a-z_-]{{0,40}}\d)[\w-]{{1,80}}|[a-f]{{5,8}}\b))"
)
_PADDING = re.compile(r"([=_-]|(?<=\S) )\1+")
_SHORTEST_NAME = 2
_QUOTED = 80


class Comparable(NamedTuple):
    """A text without what varies between runs."""

    digest: bytes
    names: frozenset[str]
    """The ids and paths that were left out."""


class Saved(NamedTuple):
    """A reply of an earlier try, and the messages that were new in its request."""

    reply: Message
    asked: Sequence[Message]


class Replay:
    """An attempt's saved replies. Each is given at most once in a try. `hide` takes the secrets out of a text."""

    def __init__(self, messages: Sequence[Message], hide: Callable[[str], str]) -> None:
        self._hide = hide
        self._texts: dict[str, Comparable] = {}
        self._unused: dict[int, Saved] = {}
        self._by_request: defaultdict[str, list[int]] = defaultdict(list)
        self._latest = -1
        self._unanswered: list[Message] = []
        """The messages of a request that was in flight when the last try ended."""
        for number, message in enumerate(messages):
            if message.role != "assistant":
                self._unanswered += [] if message.content.startswith(REMARK) else [message]
                continue
            if message.recording:
                self._unused[number] = Saved(message, self._unanswered)
                self._by_request[message.recording.request].append(number)
            self._unanswered = []
        self._last = max(self._unused, default=None)

    @property
    def unused(self) -> int:
        return len(self._unused)

    @property
    def caught_up(self) -> bool:
        """Whether the program has come as far as it had before."""
        return self._last not in self._unused

    def is_recorded(self, message: Message) -> bool:
        """Whether the last try recorded this message, and ended before the reply to it."""
        for earlier in self._unanswered if self.caught_up else ():
            same_text = self.comparable(earlier.content).digest == self.comparable(message.content).digest
            if same_text and (earlier.role, earlier.tool_call_id) == (message.role, message.tool_call_id):
                self._unanswered.remove(earlier)
                return True
        return False

    def comparable(self, text: str) -> Comparable:
        """Every request repeats the conversation, so each text is worked out once."""
        if text not in self._texts:
            names: set[str] = set()
            lines = [_steady(line, names) for line in self._hide(text).replace("\\n", "\n").splitlines()]
            # Tools that work in parallel print their lines in any order.
            digest = blake2b("\n".join(sorted(lines)).encode(), digest_size=16).digest()
            self._texts[text] = Comparable(digest, frozenset(name for name in names if len(name) >= _SHORTEST_NAME))
        return self._texts[text]

    def key(self, call: Call, turns: Sequence[Turn]) -> str:
        """The hash under which a request's reply is saved."""
        chained = call.body.get("previous_response_id")
        key = blake2b(ascii((call.route, call.model, bool(call.body.get("stream")), chained)).encode(), digest_size=16)
        for turn in turns:
            key.update(turn.role.encode())
            for text in (turn.text, *(text for _, *texts in turn.calls for text in texts)):
                key.update(self.comparable(text).digest)
        return key.hexdigest()

    def names_used(self, turns: Sequence[Turn], reply: Turn) -> tuple[str, ...]:
        """The ids and temporary paths that the reply takes from the conversation. It is of no use without them."""
        written = "\n".join(arguments for _, _, arguments in reply.calls) or reply.text
        found = (name for name in self._names(turns) if name in written)
        return tuple(sorted(name for name in found if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", written)))

    def take(self, key: str, turns: Sequence[Turn]) -> tuple[Message, bytes] | None:
        """The saved reply to this request, and its bytes, if there is one that still fits."""
        for number in self._by_request.get(key, ()):
            recording = self._unused[number].reply.recording if number in self._unused else None
            if recording and self._names(turns).issuperset(recording.names):
                with suppress(StoreError, zlib.error):  # A damaged reply is asked for again.
                    body = zlib.decompress(recording.body.read())
                    self._latest = number
                    return self._unused.pop(number).reply, body
        return None

    def difference(self, key: str, turns: Sequence[Turn], new: Sequence[Turn]) -> str:
        """Why no saved reply fits a request, whose `new` turns no earlier request had."""
        for number in self._by_request.get(key, ()):
            if number in self._unused and (recording := self._unused[number].reply.recording):
                if gone := set(recording.names) - self._names(turns):
                    return f"the saved reply uses `{min(gone)}`, which is different this time"
                return "the saved reply is damaged"
        following = next((saved for number, saved in self._unused.items() if number > self._latest), None)
        before = [line for message in (following.asked if following else ()) for line in message.content.splitlines()]
        now = [line for turn in new for line in self._hide(turn.text).splitlines()]
        removed, added = _first_missing(before, now), _first_missing(now, before)
        if removed is None and added is None:
            return "the program sent another conversation"
        return f"the program sent {_quoted(added)} where it had sent {_quoted(removed)}"

    def _names(self, turns: Sequence[Turn]) -> set[str]:
        return set().union(*(self.comparable(turn.text).names for turn in turns if turn.role != "assistant"))


def _steady(line: str, names: set[str] | None = None) -> str:
    """The line without what varies. The ids and paths among that are added to `names`."""

    def blank(found: re.Match[str]) -> str:
        if names is not None:
            names.add(found["name"] or found["id"] or "")
        return "?"

    steady, blanks = _VARYING.subn(blank, line)
    # A longer duration shortens the rule that pytest draws around it, and a longer id the gap before it.
    return _PADDING.sub(r"\1", steady) if blanks else steady


def _first_missing(lines: Sequence[str], others: Sequence[str]) -> str | None:
    known = set(map(_steady, others))
    return next((line for line in lines if _steady(line) not in known), None)


def _quoted(line: str | None) -> str:
    return "nothing" if line is None else f"`{line.strip()[:_QUOTED]}`"

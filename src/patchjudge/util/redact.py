"""Keeping secrets out of everything that is saved or shown.

`Secrets` finds the values that a user passed in, however they are spelled or cut. `redact` also removes what only looks
like a credential, and is for messages that may quote anything.
"""

import base64
import hashlib
import html
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_args
from urllib.parse import quote, quote_plus, unquote
from xml.sax import saxutils

from patchjudge.records.base import Blob, Record, as_bytes
from patchjudge.records.errors import Failure
from patchjudge.records.settings import Settings

R = TypeVar("R", bound=Record)

HIDDEN = "***"
SHORTEST_KEY = 8
"""A shorter key is a stand-in such as "EMPTY", and replacing it would garble ordinary text."""

_SHORTEST_WORD = 4
_SHORTEST_ANYWHERE = 6
_SHORTEST_UNLIKE_A_WORD = 12
_SHORTEST_AT_A_CUT = 4
_SHORTEST_PIECE = 16
_PROBE = 8

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|AUTH(?!OR(?!IZ))|CREDENTIAL|COOKIE|_PWD|(^|_)PIN$", re.IGNORECASE)
_ORDINARY_NAME = re.compile(
    r"^(TZ|LANG|LANGUAGE|LC_\w+|TERM)$|(PATH|HOME|DIR|MODULE|MODEL|REGION|VERSION|MODE|LEVEL|ENCODING|ZONE)$"
)
_SWITCH = re.compile(r"true|false|none|null|auto|(en|dis)abled", re.IGNORECASE)
_KEY_VARIABLE = re.compile(r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_KEY_SHAPE = re.compile(r"\b(?:sk-|hf_|gsk_|xai-|AIza)(?=[\w*-]{0,200}[\d*A-Z])[\w*-]{16,}")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,30}://(?:[^/\s\"]{0,500}@)?[^\s\"'<>\\]+", re.IGNORECASE)
_PASSWORD = re.compile(r"^((?:[a-z0-9+]+://)?(?:[^/:@]*:(?!//))?)([^/]*)(?=@)", re.IGNORECASE)
# An unknown parameter counts as secret: a leak costs more than a URL that has to be typed again.
_PARAMETER = re.compile(r"([?&](?!(?:api-version|version|model|deployment|region|sslmode)=)[^?=&#]*=)([^&#]+)")
_ELLIPSIS = re.compile(r"\.{3,}|…".encode())
_DIGIT = re.compile(rb"\d")
_ADDED_LINE = re.compile(rb"^\+(?!\+\+ )(.*)", re.MULTILINE)
_REFERENCE = re.compile(r"\*\*\*\{([^{}]+):(\d+):(\d*)\}")
_SOURCE_FILES = {"files", "project_files"}
_NOT_OUTPUT = {
    *("patch", "path", "rule", "name", "kind", "judge", "version", "applied_with", "environment", "seconds"),
    *("exit_reason", "unscored_reason", *_SOURCE_FILES),
}
"""The fields of records that hold a patch or our own words. Code goes by them, so they stay as they are."""


def secrets_in(url: str) -> list[str]:
    """The parts of `url` that may be credentials."""
    return [found[2] for pattern in (_PASSWORD, _PARAMETER) for found in pattern.finditer(url)]


def redact_url(url: str) -> str:
    """`url` as it may be saved. A client fills each `***` in again from its key's variable."""
    return _without_keys(_without_credentials(url))


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without `secrets`, the environment's keys, the credentials in URLs or anything shaped like a key."""
    return _without_keys(_URL.sub(lambda found: _without_credentials(found[0]), hide(text, secrets)))


def hide(text: str, secrets: Iterable[str]) -> str:
    """`text` without these secrets, whole, in any spelling."""
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret).values()}
    for spelling in sorted(spellings, key=lambda spelling: (-len(spelling), spelling)):
        text = text.replace(spelling, HIDDEN)
    return text


def without_keys(record: R) -> R:
    """`record` with its failure redacted, since an exception's text may quote a key, whoever raised it."""
    failure = getattr(record, "failure", None)
    if not isinstance(failure, Failure):
        return record
    traceback = failure.traceback and redact(failure.traceback)
    return record.replace(failure=failure.replace(message=redact(failure.message), traceback=traceback))


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable that is written in the settings must stay out of the saved ones."""
    return _is_named_secret(name, value) or redact(value) != value


class _Spelling(NamedTuple):
    """One way in which a variable's value, or a part of it, can appear."""

    label: str
    """It says which variable, part and encoding, and nothing of the value."""
    text: bytes
    credential: bool
    """It is unlikely to be an ordinary setting, so even its cut ends are hidden."""
    opaque: bool
    """No ordinary text shares a long stretch with it, so any such stretch is hidden."""


class _Match(NamedTuple):
    start: int
    end: int
    spelling: _Spelling
    offset: int
    """Where in the spelling it starts."""


class Secrets:
    """The values of the variables that sandboxes are given, which belong in no record."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self._variables = [(name, value.strip()) for name, value in variables]
        found = {each.text: each for variable in self._variables for each in _spellings_of(*variable)}
        self._spellings = sorted(found.values(), key=lambda each: -len(each.text))

    @classmethod
    def of(cls, settings: Settings) -> "Secrets":
        passed = [(name, os.environ.get(name, "")) for name in (*settings.agent_env, *settings.pass_env)]
        written = [variable for override in settings.environments.values() for variable in override.env.items()]
        return cls([*passed, *(variable for variable in written if holds_secret(*variable))])

    def credentials(self, *, unless: Callable[[str], bool] = lambda value: False) -> "Secrets":
        """Without ordinary settings, such as a time zone, and without the values that `unless` knows to be public."""
        return Secrets(each for each in self._variables if _is_credential(*each) and not unless(each[1]))

    def hide(self, text: str) -> str:
        """`text` as it may be saved, and as JSON can hold it."""
        return self.hide_bytes(text.encode(errors="backslashreplace")).decode(errors="replace")

    def hide_bytes(self, data: bytes) -> bytes:
        return _replaced(data, [*self._whole(data), *self._pieces(data)], lambda match: HIDDEN.encode())

    def hide_at_cut(self, data: bytes, cut: int) -> bytes:
        """Blank what is left of a value on either side of the place where output was left out."""
        return _replaced(data, self._beside(data, cut, cut), lambda match: b"*" * (match.end - match.start))

    def hide_in_patch(self, patch: bytes) -> bytes:
        """Only added lines change, and only where they hold a whole value or line of one, so it still applies."""
        if not any(self._whole(patch)):
            return patch
        return _ADDED_LINE.sub(
            lambda line: b"+" + _replaced(line[1], self._whole(line[1]), lambda match: HIDDEN.encode()), patch
        )

    def hide_in(self, record: R) -> R:
        """`record` as it may be saved or shown. Source files are left to `mask_files`."""
        hidden: R = _mapped(record, self.hide, self.hide_bytes) if self._spellings else record
        return without_keys(hidden)

    def seal(self, record: R) -> R:
        """Like `hide_in`, for a record whose test names are compared later: `unseal` gives its texts back."""
        sealed: R = _mapped(record, self._with_references, self.hide_bytes) if self._spellings else record
        return sealed

    def unseal(self, record: R) -> R:
        """The values are today's, as they are in the names that tests have today."""
        unsealed: R = _mapped(record, self._without_references, None) if self._spellings else record
        return unsealed

    def mask(self, data: bytes) -> bytes:
        """Put a word of the same length in each value's place, so that an archive or a program stays readable."""
        for text, stand_in in self._stand_ins:
            data = data.replace(text, stand_in)
        return data

    def unmask(self, data: bytes) -> bytes:
        for text, stand_in in self._stand_ins:
            data = data.replace(stand_in, text)
        return data

    def mask_files(self, record: R, patch: bytes) -> R:
        """Mask credentials in the record's source files, which must still agree with `patch`."""
        secrets = self.credentials(unless=lambda value: as_bytes(value) in patch)
        if not secrets._spellings:
            return record
        files = {name: value for name, value in record if name in _SOURCE_FILES}
        return record.replace(**{name: _mapped(value, str, secrets._mask_lines) for name, value in files.items()})

    def _mask_lines(self, data: bytes) -> bytes:
        return b"\n".join(map(self.mask, data.split(b"\n"))) if any(self._whole(data)) else data

    @cached_property
    def _stand_ins(self) -> list[tuple[bytes, bytes]]:
        # A shorter stand-in could be in the data already, and `unmask` would then damage it.
        return [(each.text, _stand_in(each)) for each in self._spellings if len(each.text) >= _SHORTEST_ANYWHERE]

    def _with_references(self, text: str) -> str:
        data = text.encode(errors="backslashreplace")
        return _replaced(data, [*self._whole(data), *self._pieces(data)], _reference).decode(errors="replace")

    def _without_references(self, text: str) -> str:
        def value(reference: re.Match[str]) -> str:
            label, start, end = reference.groups()
            known = (each.text for each in self._spellings if each.label == label)
            return next(known, HIDDEN.encode())[int(start) : int(end) if end else None].decode(errors="replace")

        return _REFERENCE.sub(value, text)

    def _whole(self, data: bytes) -> Iterator[_Match]:
        for spelling in self._spellings:
            size = len(spelling.text)
            for start in _places(data, spelling.text):
                neighbours = (data[max(start - 1, 0) : start], data[start + size : start + size + 1])
                if size >= _SHORTEST_ANYWHERE or not any(map(bytes.isalnum, neighbours)):
                    yield _Match(start, start + size, spelling, 0)

    def _pieces(self, data: bytes) -> Iterator[_Match]:
        """What is left of values that were shortened, or wrapped over several lines."""
        if self._by_short_stretch:
            for ellipsis in _ELLIPSIS.finditer(data):
                yield from self._beside(data, *ellipsis.span())
        for spelling in self._spellings:
            if spelling.opaque and len(spelling.text) > _PROBE:
                for offset in (0, len(spelling.text) - _PROBE):
                    if _DIGIT.search(end := spelling.text[offset : offset + _PROBE]):
                        yield from (_widened(data, start, spelling, offset) for start in _places(data, end))
        if probes := self._by_probe:
            # Every piece that is long enough covers one of these places with a whole probe.
            reached = 0
            for start in range(0, len(data), _SHORTEST_PIECE - _PROBE):
                if start >= reached and (known := probes.get(data[start : start + _PROBE])):
                    match = _widened(data, start, *known)
                    if match.end - match.start >= _SHORTEST_PIECE:
                        reached = match.end
                        yield match

    def _beside(self, data: bytes, start: int, end: int) -> Iterator[_Match]:
        """The starts of values that run up to a gap, and the ends of values that follow it."""
        for spelling, offset in self._by_short_stretch.get(data[max(start - _SHORTEST_AT_A_CUT, 0) : start], ()):
            head = spelling.text[: offset + _SHORTEST_AT_A_CUT]
            if data.endswith(head, 0, start):
                yield _Match(start - len(head), start, spelling, 0)
        for spelling, offset in self._by_short_stretch.get(data[end : end + _SHORTEST_AT_A_CUT], ()):
            if data.startswith(tail := spelling.text[offset:], end):
                yield _Match(end, end + len(tail), spelling, offset)

    @cached_property
    def _by_short_stretch(self) -> Mapping[bytes, list[tuple[_Spelling, int]]]:
        places = defaultdict(list)
        for spelling in self._spellings:
            for offset in range(len(spelling.text) - _SHORTEST_AT_A_CUT + 1) if spelling.credential else ():
                places[spelling.text[offset : offset + _SHORTEST_AT_A_CUT]].append((spelling, offset))
        return places

    @cached_property
    def _by_probe(self) -> Mapping[bytes, tuple[_Spelling, int]]:
        return {
            spelling.text[offset : offset + _PROBE]: (spelling, offset)
            for spelling in self._spellings
            if spelling.opaque and len(spelling.text) >= _SHORTEST_PIECE
            for offset in range(len(spelling.text) - _PROBE + 1)
        }


def _is_named_secret(name: str, value: str) -> bool:
    is_setting = len(value) < _SHORTEST_WORD or _SWITCH.fullmatch(value) or _is_file(value)
    return bool(_SECRET_NAME.search(name)) and not is_setting


def _is_credential(name: str, value: str) -> bool:
    unlike_a_word = len(value) >= _SHORTEST_UNLIKE_A_WORD and not (_ORDINARY_NAME.search(name) or _is_file(value))
    return unlike_a_word or holds_secret(name, value)


def _is_file(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)  # noqa: PTH110 - it never raises


def _spellings_of(name: str, value: str) -> Iterator[_Spelling]:
    """Those of the value, of each of its lines, and of the credentials in it if it is a URL."""
    credential = _is_credential(name, value)
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if len(value) < (_SHORTEST_WORD if credential or mixed else _SHORTEST_ANYWHERE):
        return
    is_url = bool(_URL.fullmatch(value))
    inner = [unquote(part) for part in secrets_in(value)] if is_url else list(map(str.strip, value.splitlines()))
    parts = dict.fromkeys([value, *(part for part in inner if len(part) >= _SHORTEST_ANYWHERE)])
    for number, part in enumerate(parts):
        opaque = credential and (mixed or _is_named_secret(name, value)) and not _URL.fullmatch(part)
        for encoding, text in _spellings(part).items():
            label = " ".join(filter(None, [name, str(number or ""), encoding]))
            yield _Spelling(label, as_bytes(text), credential, opaque)


def _spellings(value: str) -> dict[str, str]:
    """By the name of each encoding that changes the value. The plain spelling has no name."""
    data, as_json = as_bytes(value), json.dumps(value)[1:-1]
    spellings = {
        "": value,
        "repr": repr(value)[1:-1],
        "repr in quotes": repr(f'{value}"')[1:-2],
        "ascii": ascii(value)[1:-1],
        "bytes": repr(data)[2:-1],
        "escaped": value.encode("unicode_escape").decode(),
        "json": as_json,
        "json as text": json.dumps(value, ensure_ascii=False)[1:-1],
        "json with slashes": as_json.replace("/", "\\/"),
        "json twice": json.dumps(as_json)[1:-1],
        "xml": saxutils.escape(value),
        "xml attribute": saxutils.escape(value, {'"': "&quot;", "\n": "&#10;"}),
        "html": html.escape(value),
        "shell": value.replace("'", "'\\''"),
        "url": quote(data, safe=""),
        "url path": quote(data),
        "form": quote_plus(data),
    }
    if len(data) >= _SHORTEST_ANYWHERE:
        spellings |= {"hex": data.hex(), "upper hex": data.hex().upper()}
        for name, encode in (("base64", base64.b64encode), ("url base64", base64.urlsafe_b64encode)):
            spellings[name] = encode(data).decode()
            # Inside longer data, a value starts at one of three places in a group. Its edges mix with its neighbours.
            for shift, mixed in enumerate((0, 2, 3)):
                shifted = bytes(shift) + data
                spellings[f"{name} {shift}"] = encode(shifted).decode()[mixed : len(shifted) * 4 // 3]
    first_names = {text: name for name, text in reversed(spellings.items())}
    return {name: text for text, name in first_names.items()}


def _places(data: bytes, text: bytes) -> Iterator[int]:
    start = data.find(text)
    while start >= 0:
        yield start
        start = data.find(text, start + len(text))


def _widened(data: bytes, start: int, spelling: _Spelling, offset: int) -> _Match:
    """The longest stretch around `start` that agrees with the spelling around `offset`."""
    text, end = spelling.text, start + _PROBE
    while start and offset and data[start - 1] == text[offset - 1]:
        start, offset = start - 1, offset - 1
    while end < len(data) and offset + end - start < len(text) and data[end] == text[offset + end - start]:
        end += 1
    return _Match(start, end, spelling, offset)


def _replaced(data: bytes, matches: Iterable[_Match], replacement: Callable[[_Match], bytes]) -> bytes:
    parts, done = [], 0
    for match in sorted(matches, key=lambda match: (match.start, -match.end)):
        if match.end > done:
            overlap = max(done - match.start, 0)
            rest = match._replace(start=match.start + overlap, offset=match.offset + overlap)
            parts += [data[done : rest.start], replacement(rest)]
            done = match.end
    return b"".join([*parts, data[done:]])


def _reference(match: _Match) -> bytes:
    end = match.offset + match.end - match.start
    place = f"{match.offset}:{end if end < len(match.spelling.text) else ''}"
    return as_bytes(f"{HIDDEN}{{{match.spelling.label}:{place}}}")


def _stand_in(spelling: _Spelling) -> bytes:
    size = len(spelling.text)
    return (b"_x" + hashlib.shake_128(as_bytes(f"{spelling.label} {size}")).hexdigest(size).encode())[:size]


def _mapped(
    value: Any, text: Callable[[str], str], blob: Callable[[bytes], bytes] | None, fixed: frozenset[str] = frozenset()
) -> Any:
    """`value` with every text and blob in it changed, but for the `fixed` words that its type allows."""
    match value:
        case str() if not isinstance(value, Enum) and value not in fixed:
            return text(value)
        case Blob() if blob:
            return Blob.of(blob(value.read()))
        case tuple() | list():
            return type(value)(_mapped(each, text, blob, fixed) for each in value)
        case dict():
            return {_mapped(key, text, blob, fixed): _mapped(each, text, blob, fixed) for key, each in value.items()}
        case Record():
            fields = type(value).model_fields
            return value.replace(
                **{
                    name: _mapped(each, text, blob, _literals(fields[name].annotation))
                    for name, each in value
                    if name not in _NOT_OUTPUT
                }
            )
    return value


def _literals(annotation: object) -> frozenset[str]:
    if isinstance(annotation, str):
        return frozenset([annotation])
    return frozenset().union(*map(_literals, get_args(annotation)))


def _without_credentials(url: str) -> str:
    return _PARAMETER.sub(rf"\1{HIDDEN}", _PASSWORD.sub(rf"\1{HIDDEN}", url))


def _without_keys(text: str) -> str:
    values = (value.strip() for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    return _KEY_SHAPE.sub(HIDDEN, hide(text, (value for value in values if len(value) >= SHORTEST_KEY)))

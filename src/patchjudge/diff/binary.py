"""Writing and reading Git's binary hunks, in which text that is not UTF-8 travels so that a patch survives JSON."""

import base64
import hashlib
import io
import re
import string
import zlib
from collections.abc import Callable

from patchjudge.diff.text import is_text
from patchjudge.records.verification import MAX_SAVED_FILE

_FILE = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_INDEX = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+).*\n", re.MULTILINE)
_HUNK = re.compile(r"(literal|delta) \d+\n((?:[A-Za-z]\S{5,}\n)*+)")
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def as_utf8(patch: bytes, blob: Callable[[str], bytes]) -> bytes:
    """`patch` must have full `index` lines and quoted paths. `blob` reads the objects that those lines name."""
    return b"".join(_as_utf8(section, blob) for section in _FILE.split(patch))


def _as_utf8(section: bytes, blob: Callable[[str], bytes]) -> bytes:
    try:
        section.decode()
        valid = True
    except UnicodeDecodeError:
        valid = False
    if valid and b"\nGIT binary patch\ndelta " not in section:
        return section
    index = _INDEX.search(section)
    assert index, "an index line comes before any hunk, and only hunks hold unquoted bytes"
    old, new = (blob(name.decode()) if name.strip(b"0") else b"" for name in index.groups())
    # Git takes UTF-16 for binary, and its deltas could not be read without the repository.
    if valid and not (is_text(old) and is_text(new)):
        return section
    return section[: index.end()] + b"GIT binary patch\n" + _literal(new) + _literal(old)


def _literal(content: bytes) -> bytes:
    packed = zlib.compress(content)
    chunks = (packed[start : start + len(_LENGTHS)] for start in range(0, len(packed), len(_LENGTHS)))
    lines = (b"%c%b\n" % (_LENGTHS[len(chunk) - 1], base64.b85encode(chunk, pad=True)) for chunk in chunks)
    return b"literal %d\n%b\n" % (len(content), b"".join(lines))


def contents(hunks: str, old_name: str, new_name: str) -> tuple[bytes, bytes] | None:
    """The file before and after, if the two hunks hold enough to rebuild both. Two deltas do not.

    Raises ValueError if they are damaged, too large, or not the files that the `index` line names. Git never applies
    the second hunk, so only its name vouches for it.
    """
    found = _HUNK.findall(hunks)
    if len(found) != 2 or all(kind == "delta" for kind, _ in found):
        return None
    try:
        (new_kind, new), (old_kind, old) = ((kind, _unpack(lines)) for kind, lines in found)
        old = _expand(old, new) if old_kind == "delta" else old
        new = _expand(new, old) if new_kind == "delta" else new
    except (IndexError, zlib.error) as error:
        raise ValueError("a hunk is damaged") from error
    if not (has_name(old, old_name) and has_name(new, new_name)):
        raise ValueError("the hunks hold other files than the header names")
    return old, new


def has_name(content: bytes, name: str) -> bool:
    """Whether Git calls this content by that object name. Zeros name a file that does not exist."""
    if not name.strip("0"):
        return bool(name) and not content
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.new("sha256" if len(name) > 40 else "sha1", blob, usedforsecurity=False).hexdigest().startswith(name)


def _unpack(lines: str) -> bytes:
    packed = b"".join(base64.b85decode(line[1:])[: _LENGTHS.index(line[0]) + 1] for line in lines.encode().split())
    stream = zlib.decompressobj()
    content = stream.decompress(packed, MAX_SAVED_FILE)
    if not stream.eof:
        raise ValueError("the hunk is cut short or too large")
    return content


def _expand(delta: bytes, source: bytes) -> bytes:
    """Follow a delta's instructions, as `man gitformat-pack` describes them."""
    stream, result = io.BytesIO(delta), bytearray()
    for _size in ("source", "result"):
        while stream.read(1)[0] & 0x80:
            pass
    while instruction := stream.read(1):
        code = instruction[0]
        if code & 0x80:
            fields = bytes(stream.read(1)[0] if code >> bit & 1 else 0 for bit in range(7))
            start, size = int.from_bytes(fields[:4], "little"), int.from_bytes(fields[4:], "little")
            result += source[start : start + (size or 0x10000)]
        else:
            result += stream.read(code)
        if len(result) > MAX_SAVED_FILE:
            raise ValueError("the file is too large")
    return bytes(result)

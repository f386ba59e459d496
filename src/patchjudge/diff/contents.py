"""The contents of files: decoding them as text, comparing two versions, and Git's binary hunks.

Text that is not UTF-8 is written as a binary hunk too, so that a patch survives being saved in JSON.
"""

import base64
import codecs
import hashlib
import io
import os
import re
import string
import tempfile
import tokenize
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from patchjudge.records.verification import MAX_SAVED_FILE
from patchjudge.util.git import clean_environment, run_git

_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1a\x1b"))
_MOST_CONTROLS = 0.02
"""As a share of a text file. Compressed data has five times as many."""
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_FILE_START = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_INDEX = re.compile(rb"^index ([0-9a-f]+)\.\.([0-9a-f]+).*\n", re.MULTILINE)
_BINARY_HUNK = re.compile(r"(literal|delta) \d+\n((?:[A-Za-z]\S{5,}\n)*+)")
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def readable(text: str) -> str:
    """Give each byte that was not UTF-8 a character of its own, so that a change to it stays a change."""
    return text if text.isascii() else text.translate(_STRAY_BYTES)


def is_text(data: bytes) -> bool:
    """Whether these bytes are text in some encoding."""
    controls = len(data) - len(data.translate(None, _CONTROLS))
    return data.startswith(_UTF_16) or controls <= _MOST_CONTROLS * len(data)


def decode(data: bytes) -> str:
    """A file's text: UTF-8 if it is valid, else the encoding that its byte order mark or `coding:` line names."""
    with suppress(UnicodeError):
        return data.decode()
    with suppress(SyntaxError, LookupError, UnicodeError):
        declared = "utf-16" if data.startswith(_UTF_16) else tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return readable(data.decode(declared))
    return readable(data.decode(errors="surrogateescape"))


def git_diff(before: bytes, after: bytes) -> str | None:
    """The hunks that Git writes for the two texts, or None if these are not text or Git cannot compare them.

    difflib would choose other lines than a plain diff does, and can take minutes.
    """
    if not (is_text(before) and is_text(after)):
        return None
    with tempfile.TemporaryDirectory(prefix="patchjudge-") as folder:
        for name, data in (("before", before), ("after", after)):
            Path(folder, name).write_bytes(decode(data).encode(errors="replace"))
        env = clean_environment() | {"GIT_DIR": os.devnull}
        try:
            done = run_git(Path(folder), "diff", "--no-index", "--text", "before", "after", env=env)
        except FileNotFoundError:
            return None
    if done.returncode not in (0, 1):
        return None
    return done.stdout.decode(errors="replace").partition("\n+++ b/after\n")[2]


def as_utf8(patch: bytes, blob: Callable[[str], bytes]) -> bytes:
    """The patch with a binary hunk for each file that is not UTF-8.

    `patch` must have full `index` lines and quoted paths. `blob` reads the objects that those lines name.
    """
    return b"".join(_as_utf8(section, blob) for section in _FILE_START.split(patch))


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


def binary_contents(hunks: str, old_name: str, new_name: str) -> tuple[bytes, bytes] | None:
    """The file before and after, if the two hunks hold enough to rebuild both. Two deltas do not.

    Raises ValueError if they are damaged, too large, or not the files that the `index` line names. Git never applies
    the second hunk, so only its name vouches for it.
    """
    found = _BINARY_HUNK.findall(hunks)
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

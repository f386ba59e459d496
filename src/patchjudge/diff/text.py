"""Files as text, whatever their encoding, and the difference between two of them."""

import codecs
import io
import os
import subprocess
import tempfile
import tokenize
from contextlib import suppress
from pathlib import Path

_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1a\x1b"))
_MOST_CONTROLS = 0.02
"""As a share of a text file. Compressed data has five times as many."""
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def readable(text: str) -> str:
    """Give each byte that was not UTF-8 a character of its own, so that a change to it stays a change."""
    return text if text.isascii() else text.translate(_STRAY_BYTES)


def is_text(data: bytes) -> bool:
    controls = len(data) - len(data.translate(None, _CONTROLS))
    return data.startswith(_UTF_16) or controls <= _MOST_CONTROLS * len(data)


def decode(data: bytes) -> str:
    """A file's text, in UTF-8 unless it is not and its byte order mark or `coding:` line names another encoding."""
    with suppress(UnicodeError):
        return data.decode()
    with suppress(SyntaxError, LookupError, UnicodeError):
        declared = "utf-16" if data.startswith(_UTF_16) else tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return readable(data.decode(declared))
    return readable(data.decode(errors="surrogateescape"))


def difference(before: bytes, after: bytes) -> str | None:
    """The hunks that Git writes for the two texts, or None if these are not text or Git cannot compare them.

    difflib would choose other lines than a plain diff does, and can take minutes.
    """
    if not (is_text(before) and is_text(after)):
        return None
    with tempfile.TemporaryDirectory(prefix="patchjudge-") as folder:
        for name, data in (("before", before), ("after", after)):
            Path(folder, name).write_bytes(decode(data).encode(errors="replace"))
        command = ["git", "diff", "--no-index", "--text", "before", "after"]
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
        try:
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True)
        except FileNotFoundError:
            return None
    if done.returncode not in (0, 1):
        return None
    return done.stdout.decode(errors="replace").partition("\n+++ b/after\n")[2]

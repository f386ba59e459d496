"""Values from JSON, JSON Lines and parquet files, each with the place that it came from."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from patchjudge.records.errors import InputError

MAX_DOCUMENT_BYTES = 512 * 2**20

_USE_JSON_LINES = "Save it as JSON Lines, with one row on each line."
_COLUMNS = ("instance_id", "model_name_or_path", "repo", "patch", "resolved", "resolved_ids")
"""Keys that tell an object from a dict by id."""
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_A_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


class _ObjectWithRepeatedKeys(dict[str, Any]):
    """A JSON object that has a key twice."""

    pairs: list[tuple[str, Any]]


@dataclass(frozen=True, slots=True)
class Row:
    """One value from a file. `origin` gives its file and line, for error messages."""

    value: Any
    origin: str

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}: {problem}.")

    def pairs(self) -> Iterable[tuple[str, Any]]:
        return self.value.pairs if isinstance(self.value, _ObjectWithRepeatedKeys) else self.value.items()

    def columns(self) -> dict[str, Any]:
        """By lower-case name, since data sets disagree on the case."""
        if not isinstance(self.value, dict):
            raise self.error(f"expected an object with an instance_id, not {self.value!r:.60}")
        columns: dict[str, Any] = {}
        for written, value in self.pairs():
            name = str(written).strip().lower()
            if columns.get(name) is None:
                columns[name] = value
            elif value is not None and value != columns[name]:
                raise self.error(f"{written} is given twice, with different values")
        return columns

    @contextmanager
    def reading(self, kind: str) -> Iterator[None]:
        """Blame this row for whatever its shape does to the code that reads it."""
        try:
            yield
        except InputError:
            raise
        except ValidationError as error:
            first = error.errors()[0]
            raise self.error(f"{first['loc'][0]} is {first['input']!r:.60}. {first['msg']}") from None
        except KeyError as error:
            raise self.error(f"this {kind} has no {error}") from None
        except ValueError as error:
            raise self.error(str(error)) from None
        except (AttributeError, IndexError, OverflowError, RecursionError, TypeError) as error:
            raise self.error(f"this is not a well-formed {kind} ({error})") from None


def read_documents(path: Path) -> Iterator[Row]:
    """Each top-level JSON value or parquet row. JSON Lines and parquet stream."""
    with opened(path) as file:
        yield from _parquet(file, path) if file.peek(4).startswith(b"PAR1") else _json(file, path)


def read_objects(path: Path) -> Iterator[Row]:
    """The documents, with lists taken apart."""
    for document in read_documents(path):
        if isinstance(document.value, list):
            yield from (Row(item, f"{document.origin}, item {n}") for n, item in enumerate(document.value, 1))
        else:
            yield document


def read_rows(path: Path, by_id: str) -> Iterator[Row]:
    """The objects, with dicts by id taken apart. A bare value under an id is the column `by_id`."""
    for document in read_objects(path):
        if isinstance(document.value, dict) and not _is_one_row(document.value, by_id):
            for key, value in document.pairs():
                for item in value if isinstance(value, list) and value else [value]:
                    origin = f"{document.origin}, key {key!r:.120}"
                    columns = Row(item, origin).columns() if isinstance(item, dict) else {by_id: item}
                    yield Row({"instance_id": key} | columns, origin)
        else:
            yield document


def _is_one_row(value: dict[str, Any], by_id: str) -> bool:
    return any(key.strip().lower() in (*_COLUMNS, by_id) for key in value)


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """Open an input file. A failure to read it becomes an `InputError`."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    except MemoryError:
        raise InputError(f"{path} holds a value that does not fit in memory. {_USE_JSON_LINES}") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return _within_limit(file.read(MAX_DOCUMENT_BYTES + 1), path)


def decode(data: bytes, path: Path, line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {line}: this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def as_text(value: object, column: str) -> str:
    """Text that a record can hold: JSON can spell half of a surrogate pair, and UTF-8 cannot."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise ValueError(f"{column} must be text, not {value!r:.60}")
    text = "" if value is None else str(value)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def as_id(value: object) -> str:
    if not (instance_id := as_text(value, "instance_id").strip()):
        raise ValueError("instance_id is empty")
    return instance_id


def as_patch(value: object, column: str) -> bytes | None:
    """Python writes a byte that is not UTF-8 as a surrogate from U+DC80 up, and that is undone here."""
    if isinstance(value, str):
        value = (value if value.isascii() else _NOT_A_BYTE.sub("\ufffd", value)).encode(errors="surrogateescape")
    if not isinstance(value, bytes | None):
        raise ValueError(f"{column} must be a diff as text, or null, not {value!r:.60}")
    return b"" if value and value.isspace() else value


def _parquet(file: BufferedReader, path: Path) -> Iterator[Row]:
    from pyarrow import ArrowException, parquet

    numbers = count(1)
    try:
        for batch in parquet.ParquetFile(file).iter_batches(batch_size=256, use_threads=False):
            yield from (Row(row, f"{path}, row {next(numbers)}") for row in batch.to_pylist())
    except (ArrowException, ValueError) as error:
        raise InputError(f"{path} is a damaged parquet file, perhaps from a cut-off download: {error}") from None


def _json(file: BufferedReader, path: Path) -> Iterator[Row]:
    started = False
    for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
        try:
            rows = list(_values(_within_limit(line, path), path, number))
        except InputError:
            if started:
                raise
            # The first value does not end on its first line, so this is not JSON Lines.
            yield from _values(_within_limit(line + file.read(MAX_DOCUMENT_BYTES + 1 - len(line)), path), path, number)
            return
        started = started or bool(rows)
        yield from rows


def _values(data: bytes, path: Path, first_line: int) -> Iterator[Row]:
    text = decode(data, path, first_line)
    line, counted, end = first_line, 0, 0
    while (start := _after_space(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _not_json(error, path, first_line) from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: it is nested too deeply, or has a number too long.") from None
        yield Row(value, f"{path}, line {line}")


def _not_json(error: json.JSONDecodeError, path: Path, first_line: int) -> InputError:
    content = error.doc.rstrip()
    line = first_line + content.count("\n", 0, error.pos)
    found = content[error.pos :][:30]
    if error.msg.startswith("Unterminated") or any(word.startswith(found) for word in ("null", "true", "false")):
        return InputError(f"{path}, line {line}: the JSON is cut off. Complete this line or remove it.")
    return InputError(f"{path}, line {line}: this is not JSON, JSON Lines or parquet ({error.msg}: {found!r}).")


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _within_limit(data: bytes, path: Path) -> bytes:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} holds a value over {MAX_DOCUMENT_BYTES >> 20} MiB. {_USE_JSON_LINES}")
    return data


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeats = _ObjectWithRepeatedKeys(plain)
    repeats.pairs = pairs
    return repeats


_DECODER = json.JSONDecoder(object_pairs_hook=_object)

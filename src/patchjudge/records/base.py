"""What records are built from: the base class, blobs, logs and hashes."""

import hashlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic_core import core_schema, to_json

T = TypeVar("T")


class Record(BaseModel):
    """An immutable value that is saved as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Log(Protocol[T]):
    """An append-only list that outlives the process. A plain list stands in where nothing has to."""

    def __iter__(self) -> Iterator[T]: ...

    def append(self, record: T, /) -> None:
        """Return only once the record is saved."""


class Blob:
    """Bytes that a record names by their hash, so that reading a record does not read its logs and patches.

    The store passes `save` and `load` in pydantic's context. A blob that is pickled takes its bytes along.
    """

    __slots__ = ("_source", "sha256")

    def __init__(self, sha256: str, source: bytes | Callable[[str], bytes]) -> None:
        self.sha256 = sha256
        self._source = source

    @classmethod
    def of(cls, data: bytes | str) -> "Blob":
        content = as_bytes(data)
        return cls(hashlib.sha256(content).hexdigest(), content)

    def read(self) -> bytes:
        return self._source if isinstance(self._source, bytes) else self._source(self.sha256)

    def text(self) -> str:
        """Decoded for showing or analysing, never for applying."""
        return self.read().decode(errors="replace")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and other.sha256 == self.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"Blob({self.sha256[:12]})"

    def __reduce__(self) -> tuple[type["Blob"], tuple[str, bytes]]:
        return Blob, (self.sha256, self.read())

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            _validate_blob,
            serialization=core_schema.plain_serializer_function_ser_schema(_name_blob, info_arg=True, when_used="json"),
        )


def _validate_blob(value: object, info: core_schema.ValidationInfo) -> Blob:
    match value:
        case Blob():
            return value
        case bytes() | str():
            return Blob.of(value)
        case {"sha256": str(sha256)} if info.context:
            return Blob(sha256, info.context["load"])
    raise ValueError("expected text or bytes")


def _name_blob(blob: Blob, info: core_schema.SerializationInfo) -> dict[str, str]:
    if info.context:
        info.context["save"](blob)
    return {"sha256": blob.sha256}


def as_bytes(data: bytes | str) -> bytes:
    return data if isinstance(data, bytes) else data.encode(errors="surrogateescape")


def digest(*inputs: object) -> str:
    """A key for a result: the hash of everything that went into it."""
    return hashlib.sha256(to_json(inputs, bytes_mode="hex")).hexdigest()[:32]


def now() -> datetime:
    return datetime.now(UTC)

"""Content filters, which make a file in the work tree differ from its blob.

Git would run a filter's program in the user's work tree, where a branch can replace that program, and Git LFS would
write to the user's store. So LFS files are read from the store directly, and other filters run in a copy of the base.
"""

import hashlib
import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from patchjudge.checkout.repository import CheckoutError, ReadOnlyRepository, TreeEntries

LFS = "lfs"
MAX_POINTER = 1024

_POINTER = re.compile(rb"version https://\S+/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")


def attributes(source: ReadOnlyRepository, entries: TreeEntries, names: Collection[str]) -> dict[bytes, dict[str, str]]:
    """For each file that has any of these attributes, their values."""
    rules = {path: entry for path, entry in entries.items() if is_attributes_file(path)}
    files = b"".join(path + b"\0" for path, entry in entries.items() if entry.is_file)
    listing = source.git("check-attr", "--cached", "-z", "--stdin", *names, stdin=files, env=source.index_of(rules))
    fields = listing.split(b"\0")
    found: dict[bytes, dict[str, str]] = {}
    for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        if value not in (b"unspecified", b"unset"):
            found.setdefault(path, {})[name.decode()] = os.fsdecode(value)
    return found


def is_attributes_file(path: bytes) -> bool:
    return path.rpartition(b"/")[2] == b".gitattributes"


class LargeFiles:
    """The Git LFS files that a repository has on this machine."""

    def __init__(self, source: ReadOnlyRepository) -> None:
        self._source = source

    def find(self, path: bytes, pointer: bytes) -> Path | None:
        """The content that a pointer stands for: in the store, or else in the work tree."""
        source, wanted = self._source, hash_in(pointer)
        store = source.common_dir / (source.config.get("lfs.storage") or "lfs") / "objects"
        places = (store / wanted[:2] / wanted[2:4] / wanted, source.root / os.fsdecode(path))
        return next((place for place in places if place.is_file() and _sha256(place) == wanted), None)

    def is_excluded(self, path: bytes) -> bool:
        """Whether the user's settings keep Git LFS from fetching the file."""
        included, excluded = (self._source.config.get(f"lfs.fetch{name}", "") for name in ("include", "exclude"))
        return _matches(path, excluded) or bool(included and not _matches(path, included))


def hash_in(pointer: bytes) -> str:
    """Empty if it is not an LFS pointer."""
    return found[1].decode() if (found := _POINTER.fullmatch(pointer)) else ""


class Filters:
    """The filters of the user's Git settings. `base` is the commit whose scripts they may run."""

    def __init__(self, source: ReadOnlyRepository, base: str) -> None:
        self._source, self._base = source, base

    def clean(self, name: str, path: bytes) -> bytes:
        """The hash of the blob that Git would make of the work tree's file."""
        file = self._source.root / os.fsdecode(path)
        if name != LFS:
            return self._run(name, path, "hash-object", "-w", "--stdin", stdin=file.read_bytes()).strip()
        size = file.stat().st_size
        if size == 0 or (size <= MAX_POINTER and hash_in(file.read_bytes())):
            return self._source.save(file)
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{_sha256(file)}\nsize {size}\n"
        return self._source.save(pointer.encode())

    def smudge(self, name: str, path: bytes, blob: bytes) -> bytes:
        """The hash of what Git would write to the work tree for the blob."""
        return self._source.save(self._run(name, path, "cat-file", "--filters", blob.decode()))

    def _run(self, name: str, path: bytes, *command: str, stdin: bytes = b"") -> bytes:
        source = self._source
        rule = source.new_folder() / "attributes"
        rule.write_bytes(os.fsencode(f"* -text filter={name}\n"))
        keys = [f"filter.{name}.{part}" for part in ("clean", "smudge", "process", "required")]
        settings = {key: source.config[key] for key in keys if key in source.config}
        env = source.work_tree_at(self._copy_of_base) | source.index_of({})
        done = source.run(
            *command,
            f"--path={os.fsdecode(path)}",
            stdin=stdin,
            env=env,
            settings=settings | {"core.attributesFile": str(rule)},
        )
        # Git goes on without a filter that fails, unless it is `required`.
        if done.returncode or b"external filter" in done.stderr:
            raise CheckoutError(
                f"Git's filter {name!r} fails on {path.decode(errors='replace')} in a copy of the base commit. "
                f"Mend filter.{name} in Git's settings, and name its program by an absolute path. "
                f"{done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout

    @cached_property
    def _copy_of_base(self) -> Path:
        source, folder = self._source, self._source.new_folder()
        source.complete(self._base)
        entries = {path: entry for path, entry in source.entries(self._base).items() if not is_attributes_file(path)}
        source.git("checkout-index", "--all", env=source.work_tree_at(folder) | source.index_of(entries))
        return folder


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _matches(path: bytes, patterns: str) -> bool:
    """A pattern names a file or a folder, at any depth."""
    names = filter(None, (pattern.strip().strip("/") for pattern in patterns.split(",")))
    return any(fnmatchcase(f"/{os.fsdecode(path)}/", f"*/{name}/*") for name in names)

"""The files of a checkpoint: finding what changed in a sandbox, packing it, and unpacking it in another.

A scan takes time that depends on the changes and not on the size of the image. An overlay file system copies a folder
up before anything beneath it changes, and stamps the copy with the time. So nothing has changed beneath a folder that
is older than the overlay. Such entries are *cold*, and are not entered. All others are *hot*.

Packed changes are a line of JSON and then a tar archive, which is only ever unpacked in a sandbox.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from patchjudge.records.errors import PatchJudgeError
from patchjudge.sandbox.protocol import Sandbox

# Python writes these all over its libraries, and writes them again when they are gone.
SKIPPED = "__pycache__"
MAX_LISTING = 2**30

_CLOCK_TICK = 0.05
_DESCRIBE_MOUNTS = """for root; do echo "$(stat -f -c %T "$root") $(stat -c %.9W "$root")"; done
echo "$(cat /sys/module/overlay/parameters/redirect_dir)"; cat /proc/self/mountinfo"""

_TAR = "tar --numeric-owner --force-local --no-unquote"
_TAR_END = bytes(1024)
_TAR_HEADER_BYTES = 8192
_MOST_NAMED = 10


class CheckpointError(PatchJudgeError):
    """The sandbox's files cannot be listed or read, so they cannot be saved."""

    kind = "checkpoint_failed"


class FileEntry(NamedTuple):
    """One file or folder in a listing. Its path is relative to the sandbox's `base_folder`."""

    hot: bool
    kind: bytes
    changed: float
    size: int
    path: str

    @classmethod
    def of(cls, record: bytes) -> "FileEntry":
        flags, changed, size, _, path = record.split(b" ", 4)
        return cls(flags[:1] != b"c", flags[1:], float(changed), int(size), _decode(path))


@dataclass(frozen=True, slots=True)
class Changes:
    """The difference between two scans."""

    saved: list[FileEntry] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    listings: dict[str, list[str]] = field(default_factory=dict)
    """All that is in each folder entered for the first time, whose earlier contents nobody listed."""

    def __bool__(self) -> bool:
        return bool(self.saved or self.removed)


class _Listing(NamedTuple):
    preface: bytes
    now: float
    records: set[bytes]


def base_folder(sandbox: Sandbox) -> str:
    """The deepest folder that holds all of the sandbox's writable ones."""
    return posixpath.commonpath(sandbox.writable)


class Scanner:
    """Finds changed files. Each call of `changes` compares with the call before, or with the start."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._base = sandbox, base_folder(sandbox)
        self._roots = [self._relative(root) for root in sandbox.writable]
        survey = sandbox.run(f"exec 2>/dev/null; set -- {shlex.join(sandbox.writable)}; {_DESCRIBE_MOUNTS}")
        lines = _decode(survey.output).split("\n")
        births = dict(zip(self._roots, map(_overlay_birth, lines), strict=False))
        redirect, *mounts = lines[len(self._roots) :]
        self._mounts = {self._relative(line.split()[4]) for line in mounts if line} - set(self._roots)
        self._cold = _cold_test(births)
        self._records: set[bytes] = set()
        # Where the overlay can rename the image's folders, a cold entry may be far from where the image has it.
        self._image = self._list(self._roots, deep=True).records if _redirects(redirect, mounts) else None
        self._remember(self._list(self._roots))

    def changes(self, first: str) -> tuple[Changes, bytes]:
        """The changes, and the output of the script `first`, which runs in the same request to save a round trip."""
        before, listing = self._records, self._list(self._roots, first=first)
        fresh = self._remember(listing)
        return self._compare(fresh, [FileEntry.of(record) for record in before - listing.records]), listing.preface

    def _compare(self, fresh: dict[bytes, FileEntry], gone: list[FileEntry]) -> Changes:
        entered = {entry.path for entry in gone if entry.hot and entry.kind == b"d"}
        listings: dict[str, list[str]] = {
            entry.path: []
            for entry in fresh.values()
            if entry.hot and entry.kind == b"d" and entry.path not in entered and entry.path not in self._mounts
        }
        for entry in fresh.values():
            folder, _, name = entry.path.rpartition("/")
            if folder in listings:
                listings[folder].append(name)
        moved = self._moved(fresh)
        saved = [entry for entry in fresh.values() if entry.hot] + moved
        removed = {entry.path for entry in gone} - {entry.path for entry in fresh.values()}
        removed |= {entry.path for entry in moved}
        kept = (entry for entry in saved if entry.kind != b"s" and entry.path not in self._mounts)
        return Changes(sorted(kept, key=lambda entry: entry.path), sorted(removed), listings)

    def _remember(self, listing: _Listing) -> dict[bytes, FileEntry]:
        """Return the entries that are new or changed."""
        _, now, records = listing
        fresh = {record: FileEntry.of(record) for record in records - self._records}
        # A file stamped in this tick of the clock could change again and keep its stamp, so it must not match later.
        racy = {record for record, entry in fresh.items() if entry.changed >= now}
        self._records = (records - racy) | {b"r" + record[1:] for record in racy} if racy else records
        return fresh

    def _moved(self, fresh: dict[bytes, FileEntry]) -> list[FileEntry]:
        if self._image is None:
            return []
        moved = [entry.path for record, entry in fresh.items() if not entry.hot and record not in self._image]
        return [FileEntry.of(record) for record in self._list(moved, deep=True).records] if moved else []

    def _list(self, paths: Iterable[str], *, deep: bool = False, first: str = "") -> _Listing:
        clock = shlex.quote(f"{self._sandbox.scratch}/clock")
        skipped = f"-name {SKIPPED} -o -path {shlex.quote(self._relative(self._sandbox.scratch))}"
        cold = f"{self._cold} {_printf_action('c')} {'' if deep else '-prune'}"
        done = self._sandbox.query(
            f"exec 2>/dev/null; export LC_ALL=C; {first} cd {shlex.quote(self._base)}; : >{clock}; "
            f"exec find {clock} {shlex.join(paths)} -xdev -path {clock} -printf '\\0%C@\\0' "
            f"-o \\( {skipped} \\) -prune -o {cold} -o {_printf_action('h')}",
            max_output=MAX_LISTING,
        )
        preface, now, *records = (done.output + b"\0").split(b"\0")
        if done.omitted or done.exit_code > 1 or not now.replace(b".", b"").isdigit():
            raise CheckpointError("the sandbox's files could not be listed, which takes GNU find")
        return _Listing(preface, float(now), set(records[:-2]))

    def _relative(self, path: str) -> str:
        relative = posixpath.relpath(path, self._base)
        return relative if relative == "." else f"./{relative}"


def pack(sandbox: Sandbox, changes: Changes, limit: int) -> tuple[bytes, list[str]]:
    """The changes as one blob with at most `limit` bytes of files, and a note for each file that is left out."""
    kept, lost = _fit_to_limit(changes.saved, limit)
    errors = f"{sandbox.scratch}/errors"
    done = sandbox.query(
        f"{_script_with_paths(sandbox, [entry.path for entry in kept])}"
        f'exec {_TAR} -c --format=posix --no-recursion --null -T "$paths" 2>{shlex.quote(errors)}',
        max_output=2 * limit + _TAR_HEADER_BYTES * len(kept) + 2**20,
    )
    if done.omitted or not done.output.endswith(_TAR_END):
        raise CheckpointError("the changed files could not be read, which takes GNU tar")
    if done.exit_code > 1:
        lost += _tar_errors(sandbox.read(errors) or b"")
    # A file may now stand where a folder was, and tar would not remove that.
    removed = [*changes.removed, *(entry.path for entry in kept if entry.kind != b"d")]
    return json.dumps([removed, changes.listings]).encode() + b"\n" + done.output, lost


def unpack(sandbox: Sandbox, blob: bytes) -> list[str]:
    """Apply a blob from `pack`, and return a note for each change that failed."""
    header, _, archive = blob.partition(b"\n")
    removed, listings = json.loads(header)
    removed += _unlisted(sandbox, listings)
    place = f"{sandbox.scratch}/changes.tar"
    sandbox.write(place, archive)
    extract = f"{_TAR} -xp --warning=none -f {shlex.quote(place)}"
    done = sandbox.run(f'{_script_with_paths(sandbox, removed)} xargs -0 -r rm -rf <"$paths"; {extract}')
    return _tar_errors(done.output)


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _printf_action(flag: str) -> str:
    # An overlay's folders do not keep their inode numbers. A file's tells it from a like file that took its place.
    return rf"\( -type d -printf '{flag}d %C@ 0 0 %p\0' -o -printf '{flag}%y %C@ %s %i %p\0' \)"


def _overlay_birth(line: str) -> float:
    """Zero for any other file system, and where `stat` is too old to know."""
    found = re.fullmatch(r"overlayfs (\d+)[.,](\d+)", line)
    return float(".".join(found.groups())) if found else 0.0


def _cold_test(births: dict[str, float]) -> str:
    if not any(births.values()):
        return "-false"
    others = (shlex.quote(root + tail) for root, birth in births.items() if not birth for tail in ("", "/*"))
    start = min(birth for birth in births.values() if birth) - _CLOCK_TICK
    return " ".join([f"! -newerct @{start:.3f}", *(f"! -path {pattern}" for pattern in others)])


def _redirects(default: str, mounts: list[str]) -> bool:
    """A mount shows the option only when it differs from the kernel's default."""
    overlays = [mount for mount in mounts if " - overlay " in mount]
    return any(
        "redirect_dir=on" in mount or "metacopy=on" in mount or (default == "Y" and "redirect_dir=" not in mount)
        for mount in overlays
    )


def _unlisted(sandbox: Sandbox, listings: dict[str, list[str]]) -> list[str]:
    """What those folders hold and should not. A link in a folder's place goes first, so that nothing follows it."""
    if not listings:
        return []
    done = sandbox.run(
        f"""{_script_with_paths(sandbox, sorted(listings))} exec 2>/dev/null
        xargs -0 sh -c 'find "$@" -maxdepth 0 ! -type d -delete' - <"$paths"
        xargs -0 sh -c 'find "$@" -mindepth 1 -maxdepth 1 ! -name {SKIPPED} -print0' - <"$paths" """,
    )
    found = set(done.output.decode(errors="surrogateescape").split("\0")[:-1])
    return sorted(found - {f"{folder}/{name}" for folder, names in listings.items() for name in names})


def _script_with_paths(sandbox: Sandbox, paths: Collection[str]) -> str:
    """The start of a script that enters the base and has `paths` in the file `$paths`. It starts no process."""
    write = f"printf '%s\\0' {shlex.join(paths)}" if paths else ":"
    place = shlex.quote(f"{sandbox.scratch}/paths")
    return f'cd {shlex.quote(base_folder(sandbox))} || exit 2; export LC_ALL=C; paths={place}; {write} >"$paths"; '


def _fit_to_limit(entries: list[FileEntry], limit: int) -> tuple[list[FileEntry], list[str]]:
    """Leave out the largest files until the rest fit."""
    excess = sum(entry.size for entry in entries) - limit
    left_out: dict[str, None] = {}
    for entry in sorted(entries, key=lambda entry: -entry.size) if excess > 0 else ():
        if excess > 0:
            left_out[entry.path] = None
            excess -= entry.size
    lost = [f"{path[1:]}: too large for a checkpoint; raise max_checkpoint_mb" for path in left_out]
    return [entry for entry in entries if entry.path not in left_out], _first_few(lost)


def _tar_errors(output: bytes) -> list[str]:
    # A file that vanished since the listing is missing from the next one too.
    lines = output.decode(errors="replace").splitlines()
    return _first_few([line for line in lines if "previous errors" not in line and "Cannot stat: No such" not in line])


def _first_few(lines: list[str]) -> list[str]:
    more = [f"{len(lines) - _MOST_NAMED:,} more files"] if len(lines) > _MOST_NAMED else []
    return lines[:_MOST_NAMED] + more

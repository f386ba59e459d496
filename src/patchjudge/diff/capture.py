"""The patch from a work tree's starting state to its present one.

Both states are kept in a private Git directory, so nothing that happens to the repository's own `.git`, settings,
attributes or hooks can change the result.
"""

import hashlib
import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from patchjudge.diff.contents import as_utf8
from patchjudge.records.errors import Owner, PatchJudgeError
from patchjudge.records.shell import Shell

MAX_PATCH = 256 * 2**20
TIMEOUT = 600

_CACHE = re.compile(rb"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.hypothesis)/|\.py[co]\Z")
_ISOLATE = """set -e -o pipefail; unset "${!GIT_@}" XDG_CONFIG_HOME
export LC_ALL=C HOME=$private GIT_DIR=$private/git GIT_WORK_TREE=$PWD GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1
"""
_CREATE = r"""rm -rf "$private"; mkdir -p "$GIT_DIR/info"; git init -q --template=
printf '[core]\ncompression=0\nprotectNTFS=false\nprotectHFS=false\n' >>"$GIT_DIR/config"
echo '* -text !eol -filter -ident !working-tree-encoding !diff' >"$GIT_DIR/info/attributes"
"""
_LIST = r"""find . -name .git -prune -o \( -type f -o -type l \) -print0 >"$private/out" """
_UNLOCK = r"""find . -name .git -prune -o ! -type l ! -perm -400 -exec chmod u+rX {} \; || true"""
_TRACKED = 'GIT_DIR=.git git ls-files -z --recurse-submodules >"$private/out" || true'
# The index is read without the repository's settings, which can name programs to run.
_STAGED = 'GIT_INDEX_FILE=.git/index git ls-files -z >"$private/out" || true'
_IGNORED = 'git check-ignore --no-index -z --stdin <"$private/in" >"$private/out" || [ $? = 1 ]'
_NEWER = """xargs -0 sh -c 'find "$@" -newer "$0" -print0' "$GIT_DIR/config" <"$private/in" >"$private/out" || true"""
_SNAPSHOT = """rm -f "$GIT_DIR/index"; git update-index --add --remove -z --stdin <"$private/in"
git ls-files -z >"$private/out"; git write-tree"""


class CaptureError(PatchJudgeError):
    """The work tree's changes could not be turned into a patch."""

    kind = "capture_failed"


class PatchTooLarge(CaptureError):
    """The patch is over `MAX_PATCH` bytes."""

    owner = Owner.AGENT
    kind = "patch_too_large"


@dataclass(frozen=True, slots=True)
class Captured:
    """A captured patch."""

    patch: bytes
    notes: tuple[str, ...] = ()
    """What changed in the work tree and is not in the patch."""


class Capture:
    """Records a work tree's starting state, to diff against later. Make it before anything touches the tree."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._private = f"{shell.scratch}/capture"
        self._run(_CREATE, "record the starting tree")
        present = self._paths(_LIST)
        untracked = present - self._paths(_TRACKED)
        self._present = present
        self._ignored = self._paths(_IGNORED, _without_caches(untracked))
        self._start, self._files = self._snapshot(present - self._ignored - (untracked - _without_caches(untracked)))

    def finish(self) -> Captured:
        """The patch so far, checked to rebuild the present tree. Raise CaptureError or SandboxError if it cannot be."""
        present = self._paths(f"{_UNLOCK}\n{_LIST}")
        new = _without_caches(present - self._present)
        ignored = self._paths(_IGNORED, new)
        if ignored:
            ignored -= self._paths(_STAGED)
        wanted = (present & self._files) | (new - ignored)
        end, held = self._snapshot(wanted)
        ignored |= (self._ignored - present) | self._paths(_NEWER, self._ignored & present)
        notes = _note("files that Git ignores", ignored) + _note("paths that Git refuses", wanted - held)
        return Captured(b"" if end == self._start else self._patch(end), notes)

    def _patch(self, end: str) -> bytes:
        size = self._run(
            f'git -c core.compression=6 diff-tree -r -p -M --binary --full-index {self._start} {end} >"$private/patch"'
            '\nwc -c <"$private/patch"',
            "write the patch",
        )
        if int(size) > MAX_PATCH:
            raise PatchTooLarge(f"the patch has {int(size):,} bytes, and the limit is {MAX_PATCH:,}")
        patch = as_utf8(self._read("patch"), self._blob)
        # What is checked is the copy that left the sandbox, so a byte lost on the way fails here too.
        self._shell.write(f"{self._private}/patch", patch)
        rebuilt = self._run(
            f'git read-tree {self._start}; git apply --cached --whitespace=nowarn "$private/patch"; git write-tree',
            "apply the patch to the starting tree",
        )
        if rebuilt != end:
            raise CaptureError(f"the patch (SHA-256 {hashlib.sha256(patch).hexdigest()}) does not rebuild the tree")
        return patch

    def _snapshot(self, paths: Collection[bytes]) -> tuple[str, set[bytes]]:
        """Save these files as a Git tree. Each is read again, since an edit can keep its size and times."""
        self._shell.write(f"{self._private}/in", b"".join(path + b"\0" for path in sorted(paths)))
        tree = self._run(_SNAPSHOT, "read the work tree")
        return tree, _split(self._read("out"))

    def _paths(self, script: str, given: Collection[bytes] | None = None) -> set[bytes]:
        if given is not None:
            if not given:
                return set()
            # With `./` in front, no name reads as an option or as a pathspec's magic.
            self._shell.write(f"{self._private}/in", b"".join(b"./" + path + b"\0" for path in given))
        self._run(script, "list the work tree")
        return _split(self._read("out"))

    def _blob(self, name: str) -> bytes:
        self._run(f'git cat-file blob {name} >"$private/out"', "read a changed file")
        return self._read("out")

    def _read(self, name: str) -> bytes:
        data = self._shell.read(f"{self._private}/{name}")
        if data is None:
            raise CaptureError(f"{self._private} was removed during the capture")
        return data

    def _run(self, script: str, aim: str) -> str:
        """Run a script against the private Git directory, and return the last line of its output."""
        done = self._shell.run(f"private={shlex.quote(self._private)}; {_ISOLATE}{script}", timeout=TIMEOUT)
        if not done.ok:
            raise CaptureError(f"cannot {aim}: {f'no result in {TIMEOUT} s' if done.timed_out else done.tail()}")
        return done.output.decode(errors="replace").strip().rpartition("\n")[2]


def _split(listing: bytes) -> set[bytes]:
    return {path.removeprefix(b"./") for path in listing.split(b"\0") if path}


def _without_caches(paths: Iterable[bytes]) -> set[bytes]:
    return {path for path in paths if not _CACHE.search(path)}


def _note(kind: str, paths: Collection[bytes]) -> tuple[str, ...]:
    if not paths:
        return ()
    names = ", ".join(path.decode(errors="backslashreplace") for path in sorted(paths)[:10])
    more = f" and {len(paths) - 10:,} more" if len(paths) > 10 else ""
    return (f"The patch leaves out changes to {kind}: {names}{more}.",)

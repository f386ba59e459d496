"""Changes in a user's own repository, which is only ever read: Git gets a private index and object folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from patchjudge.diff.reading import clean
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError
from patchjudge.records.shell import GIT_HOOK_VARIABLES
from patchjudge.records.verification import MAX_SAVED_FILE, PROJECT_FILES, TouchedFile

MAX_PATCH = 64 * 2**20

_HANDS_OFF = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false")
_NO_CACHES = ("--exclude=__pycache__/", "--exclude=.*_cache/", "--exclude=.hypothesis/")
_LENIENCIES = ((), ("--3way",), ("-C1", "--ignore-whitespace"))


class NotAppliedError(Exception):
    """Git's reason."""


class Repository:
    """A change is from a base commit to this object's index, which one of the `stage` methods fills."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self._env = {name: value for name, value in os.environ.items() if name not in GIT_HOOK_VARIABLES}
        self.root, self._scratch = path, scratch
        self._bare = self._git("rev-parse", "--is-inside-work-tree").strip() != b"true"
        self.root = Path(self._ask("rev-parse", "--absolute-git-dir" if self._bare else "--show-toplevel"))
        self._index, objects = (self.root / self._ask("rev-parse", "--git-path", name) for name in ("index", "objects"))
        (scratch / "info").mkdir()
        (scratch / "info" / "alternates").write_bytes(os.fsencode(objects))
        self._env |= {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_OBJECT_DIRECTORY": str(scratch)}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix="patchjudge-") as scratch:
            yield cls(path, Path(scratch))

    def commit(self, revision: str) -> str:
        # In two steps, since a suffix would become part of a revision such as `:/fix`.
        name = self._ask("rev-parse", "--quiet", "--verify", "--end-of-options", revision)
        if not name or not (found := self._ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")):
            raise InputError(f"{self.root} has no commit {revision!r}; check --base, or fetch it (is it origin/...?)")
        return found

    def fork_point(self, base: str, tip: str) -> str:
        """What happened on `base` since is not the branch's doing."""
        if not (found := self._ask("merge-base", self.commit(base), self.commit(tip))):
            raise InputError(f"{base} and {tip} share no history here; in a shallow clone, run `git fetch --unshallow`")
        return found

    def stage_commit(self, revision: str) -> None:
        self._git("read-tree", self.commit(revision))

    def stage_patch(self, base: str, patch: bytes) -> None:
        """Raises NotAppliedError."""
        cleaned, complaints = clean(patch), []
        apply = ("apply", "--cached", "--whitespace=nowarn")
        for leniency in _LENIENCIES:
            self._git("read-tree", base)
            done = self._run(*apply, *leniency, stdin=cleaned)
            if done.returncode == 0:
                return
            complaints.append(done.stderr.decode(errors="replace").strip())
            if not leniency and self._run(*apply, "--check", "--reverse", stdin=cleaned).returncode == 0:
                raise NotAppliedError("it is reversed, or its change is there already")
        raise NotAppliedError(complaints[0])

    def stage_work_tree(self, unless_tracked: Collection[os.stat_result]) -> None:
        """With every untracked file that Git does not ignore, less these."""
        if self._bare:
            raise InputError(f"{self.root} has no work tree; give --base a range, such as main..topic")
        if self._index.exists():
            # With its time, which is how Git knows the entries that it cannot trust.
            shutil.copy2(self._index, self._scratch / "index")
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self._git(*update, stdin=self._git("ls-files", "-z", "--modified"))
        others = self._git("ls-files", "-z", "--others", "--exclude-standard", *_NO_CACHES).split(b"\0")[:-1]
        # A name that ends in a slash is a nested repository.
        files = {name: (self.root / os.fsdecode(name)).lstat() for name in others if name[-1:] != b"/"}
        new = [name for name, file in files.items() if not any(os.path.samestat(file, own) for own in unless_tracked)]
        if (size := sum(files[name].st_size for name in new)) > MAX_PATCH:
            largest = os.fsdecode(max(new, key=lambda name: files[name].st_size))
            raise InputError(
                f"the untracked files hold {size:,} bytes ({largest} is the largest), and the limit is {MAX_PATCH:,}; "
                "have Git ignore them, or judge commits alone with --base main..HEAD"
            )
        self._git(*update, stdin=b"".join(name + b"\0" for name in new))

    def patch(self, base: str) -> bytes:
        """Plumbing, so that no setting of the user's changes its form."""
        patch = self._git("diff-index", "--cached", "-p", "-M", "--binary", "--full-index", base, "--")
        if len(patch) > MAX_PATCH:
            raise InputError(f"the change has {len(patch):,} bytes, and the limit is {MAX_PATCH:,}; check --base")
        return patch

    def touched_files(self, base: str) -> tuple[TouchedFile, ...]:
        fields = self._git("diff-index", "--cached", "-z", "--raw", "--no-abbrev", base, "--").split(b"\0")
        names = {path: entry.split()[2:4] for entry, path in zip(fields[::2], fields[1::2], strict=False)}
        return self._files(names)

    def project_files(self, base: str) -> tuple[TouchedFile, ...]:
        entries = (line.partition(b"\t") for line in self._git("ls-tree", "-z", base).split(b"\0")[:-1])
        wanted = (entry for entry in entries if any(fnmatchcase(os.fsdecode(entry[2]), name) for name in PROJECT_FILES))
        return self._files({path: [about.split()[2]] * 2 for about, _, path in wanted})

    def _files(self, names: dict[bytes, list[bytes]]) -> tuple[TouchedFile, ...]:
        """From each path's object names before and after. Submodules and very large files are left out."""
        blobs = self._blobs({name for pair in names.values() for name in pair if name.strip(b"0")})
        return tuple(
            TouchedFile(path=path.decode(errors="replace"), before=blobs.get(pair[0]), after=blobs.get(pair[1]))
            for path, pair in names.items()
            if all(name in blobs or not name.strip(b"0") for name in pair)
        )

    def _blobs(self, names: Iterable[bytes]) -> dict[bytes, Blob]:
        listing = map(bytes.split, self._git("cat-file", "--batch-check", stdin=b"\n".join(names)).splitlines())
        sizes = {
            about[0]: int(about[2]) for about in listing if about[1] == b"blob" and int(about[2]) <= MAX_SAVED_FILE
        }
        stream, blobs, end = self._git("cat-file", "--batch", stdin=b"\n".join(sizes)), {}, -1
        for name, size in sizes.items():
            start = stream.index(b"\n", end + 1) + 1
            end = start + size
            blobs[name] = Blob.of(stream[start:end])
        return blobs

    def _ask(self, *arguments: str) -> str:
        return os.fsdecode(self._run(*arguments).stdout).removesuffix("\n")

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self._run(*arguments, stdin=stdin)
        if done.returncode:
            raise InputError(
                f"git {arguments[0]} failed in {self.root}: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout

    def _run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        settings = [word for setting in _HANDS_OFF for word in ("-c", setting)]
        command = ["git", "-C", str(self.root), *settings, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, env=self._env)

"""Making a patch from a branch, a work tree or a patch file in a user's own repository, which is only ever read."""

import os
import shutil
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from patchjudge.checkout.filters import Filters, attributes
from patchjudge.checkout.repository import SUBMODULE, ReadOnlyRepository, TreeEntries, TreeEntry
from patchjudge.diff.apply import paths_of, without_present
from patchjudge.diff.parser import clean, parse
from patchjudge.records.base import Blob
from patchjudge.records.errors import InputError
from patchjudge.records.verification import MAX_SAVED_FILE, PROJECT_FILES, TouchedFile

MAX_PATCH = 64 * 2**20

_NO_CACHES = ("--exclude=__pycache__/", "--exclude=.*_cache/", "--exclude=.hypothesis/")
_LENIENCIES = ((), ("--3way",), ("-C1", "--ignore-whitespace"))
_DIFF = ("diff-index", "--cached", "--ignore-submodules=none")
_NOBODY = "PatchJudge <> 0 +0000"


class NotAppliedError(Exception):
    """The patch does not apply. The message is Git's reason."""


class Repository(ReadOnlyRepository):
    """A user's repository with a private index. The change is from a base commit to what a `stage` method put there."""

    def __init__(self, path: Path, scratch: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__(path, scratch, env)
        self._edited: dict[bytes, Repository] = {}
        """The submodules that hold uncommitted work."""
        self._named: dict[bytes, bytes] = {}
        """The base's object for each file that a staged patch names, whether or not it changes."""

    def commit(self, revision: str) -> str:
        """The full name of the commit that a revision names."""
        # In two steps, since a suffix would become part of a revision such as `:/fix`.
        name = self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", revision)
        if not name or not (found := self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")):
            raise InputError(f"{self.root} has no commit {revision!r}; check --base, or fetch it (is it origin/...?)")
        return found

    def fork_point(self, base: str, tip: str) -> str:
        """The commit at which `tip` left `base`. Later commits on `base` are not part of the branch's change."""
        if not (found := self.ask("merge-base", self.commit(base), self.commit(tip))):
            raise InputError(f"{base} and {tip} share no history here; in a shallow clone, run `git fetch --unshallow`")
        return found

    def messages(self, base: str, tip: str) -> str:
        """The messages of the commits since `base`, oldest first. A merge at the tip may hold the title of them all."""
        log = ("rev-list", "--no-commit-header", "--encoding=UTF-8")
        title = self.git(*log, "--merges", "--format=%b", tip, "--not", base, f"{tip}^@", "--")
        messages = self.git(*log, "--no-merges", "--reverse", "--format=%B%n", f"{base}..{tip}", "--")
        return (title.strip() + b"\n\n" + messages).decode(errors="replace").strip()

    def read_file(self, commit: str, path: str) -> bytes | None:
        """A file's content in a commit, through any links within it. None if there is no such file."""
        found = self.git("cat-file", "--batch-check", "--follow-symlinks", stdin=os.fsencode(f"{commit}:{path}"))
        name, kind, *_ = found.split()
        return self.blobs([name], MAX_SAVED_FILE).get(name) if kind == b"blob" else None

    def stage_commit(self, revision: str) -> None:
        self.git("read-tree", self.commit(revision))

    def stage_patch(self, base: str, patch: bytes, folder: str = "") -> None:
        """Stage `base` with the patch applied. The patch's paths start at `folder`. Raises NotAppliedError."""
        entries = self.entries(base)
        paths = {os.fsencode(Path(folder, path)): path for path in paths_of(parse(patch))}
        self._named = {path: entries[path][1] for path in paths.keys() & entries.keys()}
        blobs = self.blobs(set(self._named.values()), MAX_SAVED_FILE)
        tree = {paths[path]: blobs[name] for path, name in self._named.items() if name in blobs}
        cleaned, complaints = without_present(patch, tree) or clean(patch), []
        apply = ("apply", "--cached", "--whitespace=nowarn", f"--directory={folder}")
        for leniency in _LENIENCIES:
            self.git("read-tree", base)
            done = self.run(*apply, *leniency, stdin=cleaned)
            if done.returncode == 0:
                return
            complaints.append(done.stderr.decode(errors="replace").strip())
            if not leniency and self.run(*apply, "--check", "--reverse", stdin=cleaned).returncode == 0:
                raise NotAppliedError("it is reversed, or its change is there already")
        raise NotAppliedError(complaints[0])

    def stage_work_tree(self, base: str, unless_tracked: Collection[os.stat_result]) -> None:
        """Stage the work tree and its submodules, with the untracked files that are not ignored or `unless_tracked`."""
        if self.bare:
            raise InputError(f"{self.root} has no work tree; give --base a range, such as main..topic")
        if (self.git_dir / "index").exists():
            # With its time, which is how Git knows the entries that it cannot trust.
            shutil.copy2(self.git_dir / "index", self.index)
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        modified = self.git("ls-files", "-z", "--modified")
        self.git(*update, stdin=modified)
        new = self._untracked(unless_tracked)
        self.git(*update, stdin=b"".join(name + b"\0" for name in new))
        entries = self._staged()
        self._filter(base, entries, [*modified.split(b"\0"), *new])
        for path, entry in entries.items():
            if entry.mode == SUBMODULE and (self.root / os.fsdecode(path) / ".git").exists():
                inner = Repository(self.root / os.fsdecode(path), self.scratch)
                inner.stage_work_tree("HEAD", unless_tracked)
                if inner.patch("HEAD"):
                    self._edited[path] = inner

    def staged_tree(self) -> str:
        """Save what is staged as a tree. A submodule with uncommitted work is a private commit of that work."""
        entries = self._staged()
        for path, inner in self._edited.items():
            commit = f"tree {inner.staged_tree()}\nauthor {_NOBODY}\ncommitter {_NOBODY}\n\nUncommitted work\n"
            entries[path] = TreeEntry(SUBMODULE, self.save(commit.encode(), "commit"))
        return self.save_tree(entries)

    def patch(self, base: str, prefix: str = "") -> bytes:
        """The staged change, then the uncommitted work in submodules. None of the user's Git settings alters it."""
        # Git leaves the prefix out of the lines that tell of a rename.
        form = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}") if prefix else ("-M",)
        patch = self.git(*_DIFF, "-p", *form, "--binary", "--full-index", base, "--")
        for path, inner in self._edited.items():
            patch += inner.patch("HEAD", f"{prefix}{os.fsdecode(path)}/")
        if len(patch) > MAX_PATCH:
            raise InputError(f"the change has {len(patch):,} bytes, and the limit is {MAX_PATCH:,}; check --base")
        return patch

    def touched_files(self, base: str, prefix: bytes = b"") -> tuple[TouchedFile, ...]:
        """Each changed file, before and after."""
        fields = self.git(*_DIFF, "-z", "--raw", "--no-abbrev", base, "--").split(b"\0")
        changes = {path: entry[1:].split() for entry, path in zip(fields[::2], fields[1::2], strict=False)}
        names = {path: [name, name] for path, name in self._named.items() if path not in changes}
        names |= {prefix + path: about[2:4] for path, about in changes.items() if SUBMODULE not in about}
        files = self._files(names)
        for path, inner in self._edited.items():
            files += inner.touched_files("HEAD", prefix + path + b"/")
        return files

    def project_files(self, base: str) -> tuple[TouchedFile, ...]:
        """The files at the top of the repository that state its conventions and dependencies."""
        entries = (line.partition(b"\t") for line in self.git("ls-tree", "-z", base).split(b"\0")[:-1])
        wanted = (entry for entry in entries if any(fnmatchcase(os.fsdecode(entry[2]), name) for name in PROJECT_FILES))
        return self._files({path: [about.split()[2]] * 2 for about, _, path in wanted})

    def _staged(self) -> TreeEntries:
        lines = (line.partition(b"\t") for line in self.git("ls-files", "--stage", "-z").split(b"\0")[:-1])
        return {path: TreeEntry(*about.split()[:2]) for about, _, path in lines}

    def _untracked(self, less: Collection[os.stat_result]) -> list[bytes]:
        others = self.git("ls-files", "-z", "--others", "--exclude-standard", *_NO_CACHES).split(b"\0")[:-1]
        # A name that ends in a slash is a nested repository.
        files = {name: (self.root / os.fsdecode(name)).lstat() for name in others if name[-1:] != b"/"}
        new = [name for name, file in files.items() if not any(os.path.samestat(file, own) for own in less)]
        if (size := sum(files[name].st_size for name in new)) > MAX_PATCH:
            largest = os.fsdecode(max(new, key=lambda name: files[name].st_size))
            raise InputError(
                f"the untracked files hold {size:,} bytes ({largest} is the largest), and the limit is {MAX_PATCH:,}; "
                "have Git ignore them, or judge commits alone with --base main..HEAD"
            )
        return new

    def _filter(self, base: str, entries: TreeEntries, paths: list[bytes]) -> None:
        """Stage again those of the paths that have a filter, since Git ran none."""
        if not (self.filters and any(paths)):
            return
        filters, found = Filters(self, base), attributes(self, entries, ["filter"])
        listing = b"".join(
            b"%s %s\t%s\0" % (entries[path].mode, filters.clean(found[path]["filter"], path), path)
            for path in found.keys() & paths
            if found[path]["filter"] in self.filters
        )
        self.git("update-index", "-z", "--index-info", stdin=listing)

    def _files(self, names: dict[bytes, list[bytes]]) -> tuple[TouchedFile, ...]:
        """Read each path's two objects, before and after. Very large files are left out."""
        contents = self.blobs({name for pair in names.values() for name in pair if name.strip(b"0")}, MAX_SAVED_FILE)
        blobs = {name: Blob.of(content) for name, content in contents.items()}
        return tuple(
            TouchedFile(path=path.decode(errors="replace"), before=blobs.get(pair[0]), after=blobs.get(pair[1]))
            for path, pair in names.items()
            if all(name in blobs or not name.strip(b"0") for name in pair)
        )

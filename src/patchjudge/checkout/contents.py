"""A tree's files as a checkout holds them: submodules as ordinary folders, and filtered files with their content.

A sandbox gets these as plain blobs, so it needs none of the user's filters, stores or credentials.
"""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Protocol

from patchjudge.checkout.filters import LFS, MAX_POINTER, Filters, LargeFiles, attributes, hash_in, is_attributes_file
from patchjudge.checkout.repository import SUBMODULE, CheckoutError, ReadOnlyRepository, TreeEntries

NO_CONVERSION = "* -text !eol -filter -ident !working-tree-encoding\n"
"""The attributes for a repository whose blobs are already as a checkout holds them."""

# Line endings are not among these: Git in a sandbox converts them alike in a checkout and in a patch.
_CONVERTS = re.compile(rb"^[^#\n]*[ \t](?:filter=|ident\b|working-tree-encoding=)", re.MULTILINE)


class Remote(Protocol):
    """Where to fetch from, for a repository that a task names by its URL."""

    def submodule(self, url: str, commit: str) -> tuple[Path, "Remote"]:
        """A repository on this machine with that commit of the submodule, and the submodule's own remote."""

    def large_file(self, pointer: bytes) -> bytes:
        """The content that a Git LFS pointer stands for."""


def is_plain(source: ReadOnlyRepository, entries: TreeEntries) -> bool:
    """Whether Git alone, with nothing but the blobs, can check these out and patch them."""
    if any(entry.mode == SUBMODULE for entry in entries.values()):
        return False
    rules = source.blobs(entry.name for path, entry in entries.items() if is_attributes_file(path))
    return not any(map(_CONVERTS.search, [*rules.values(), private_attributes(source)]))


def private_attributes(source: ReadOnlyRepository) -> bytes:
    file = source.common_dir / "info" / "attributes"
    return file.read_bytes() if file.is_file() else b""


class Contents:
    """Reads any tree of one repository. Only the `base` commit is trusted to name a URL or to leave something out."""

    def __init__(
        self, source: ReadOnlyRepository, base: str, remote: Remote | None = None, *, submodules: bool = True
    ) -> None:
        self._source, self._base, self._remote, self._with_submodules = source, base, remote, submodules
        self._filters, self._large_files = Filters(source, base), LargeFiles(source)
        self._submodules: dict[tuple[bytes, bytes], TreeEntries] = {}
        self._filtered: dict[tuple[bytes, str, bytes], bytes] = {}

    def of(self, tree: str) -> TreeEntries:
        """Raises CheckoutError."""
        self._source.complete(tree)
        entries = self._source.entries(tree)
        files = self._convert(entries)
        for path, entry in entries.items():
            if entry.mode == SUBMODULE and self._with_submodules:
                if (path, entry.name) not in self._submodules:
                    self._submodules[path, entry.name] = self._submodule(path, entry.name.decode(), tree)
                if inner := self._submodules[path, entry.name]:
                    del files[path]
                    files |= {path + b"/" + name: file for name, file in inner.items()}
        return files

    def _convert(self, entries: TreeEntries) -> TreeEntries:
        """In Git's order: its own conversions, and then the filter."""
        source = self._source
        found = attributes(source, entries, ("filter", "eol", "ident", "working-tree-encoding"))
        built_in = [path for path, its in found.items() if its.keys() - {"filter", "eol"} or its.get("eol") == "crlf"]
        names = {path: entries[path].name for path in found} | self._written(entries, built_in)
        large = [path for path, its in found.items() if its.get("filter") == LFS]
        small = source.blobs((entries[path].name for path in large), MAX_POINTER)
        for path, its in found.items():
            driver = its.get("filter", "")
            key = (path, driver, names[path])
            if key in self._filtered:
                names[path] = self._filtered[key]
            elif driver == LFS and hash_in(pointer := small.get(entries[path].name, b"")):
                names[path] = self._filtered[key] = self._large_file(path, pointer)
            elif driver != LFS and driver in source.filters:
                names[path] = self._filtered[key] = self._filters.smudge(driver, path, names[path])
        return entries | {path: entries[path]._replace(name=name) for path, name in names.items()}

    def _written(self, entries: TreeEntries, paths: list[bytes]) -> dict[bytes, bytes]:
        """The hashes of the files as Git writes them, with its filters off."""
        if not paths:
            return {}
        source, folder = self._source, self._source.new_folder()
        env = source.work_tree_at(folder) | source.index_of(entries)
        listing = source.git("checkout-index", "--temp", "-z", "--stdin", stdin=b"\0".join(paths) + b"\0", env=env)
        written = (line.partition(b"\t") for line in listing.split(b"\0")[:-1])
        return {path: source.save(folder / file.decode()) for file, _, path in written}

    def _large_file(self, path: bytes, pointer: bytes) -> bytes:
        source = self._source
        if file := self._large_files.find(path, pointer):
            return source.save(file)
        if self._large_files.is_excluded(path) or path in self._outside_sparse_checkout:
            return source.save(pointer)
        if self._remote:
            return source.save(self._remote.large_file(pointer))
        raise CheckoutError(
            f"The Git LFS file {path.decode(errors='replace')} ({hash_in(pointer)[:12]}) is not in {source.root}. "
            f"Run `git lfs fetch origin {self._base} HEAD` there, or add it to lfs.fetchexclude if no test needs it."
        )

    def _submodule(self, path: bytes, commit: str, tree: str) -> TreeEntries:
        """Empty for one that is absent on purpose."""
        source, shown = self._source, path.decode(errors="replace")
        name, _ = self._declared(path, tree)
        for inner in self._clones_of(path, name):
            if inner.ask("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}"):
                return self._inside(inner, path, commit, None)
        _, declared = self._declared(path, self._base)
        update = source.config.get(f"submodule.{name}.update") or declared.get("update")
        # Git cannot check out a commit that .gitmodules does not name, so no clone has its files.
        if not name or update == "none" or path in self._outside_sparse_checkout:
            return {}
        if self._remote and "url" in declared:
            mirror, remote = self._remote.submodule(declared["url"], commit)
            return self._inside(ReadOnlyRepository(mirror, source.scratch), path, commit, remote)
        raise CheckoutError(
            f"The submodule {shown} of {source.root} is not checked out, or lacks the commit {commit[:12]}. "
            "Run `git submodule update --init --recursive` there, and fetch that commit in the submodule. "
            f"If no test needs it, set submodule.{name}.update to `none` in Git's settings."
        )

    def _inside(self, inner: ReadOnlyRepository, path: bytes, commit: str, remote: Remote | None) -> TreeEntries:
        at_base = self._source.ask("rev-parse", "--quiet", "--verify", f"{self._base}:{os.fsdecode(path)}")
        known = at_base and inner.ask("rev-parse", "--quiet", "--verify", f"{at_base}^{{commit}}")
        return Contents(inner, known or inner.save_tree({}), remote).of(commit)

    def _clones_of(self, path: bytes, name: str) -> list[ReadOnlyRepository]:
        """The submodule in the work tree, and those that Git keeps when it is not checked out."""
        source = self._source
        folder = source.root / os.fsdecode(path)
        clones = [ReadOnlyRepository(folder, source.scratch)] if (folder / ".git").exists() else []
        if name and ".." not in name.split("/"):
            for kept in dict.fromkeys(Path(f"{place}/modules/{name}") for place in (source.git_dir, source.common_dir)):
                if (kept / "objects").is_dir() and not any(kept.samefile(clone.git_dir) for clone in clones):
                    env = {"GIT_DIR": str(kept), "GIT_WORK_TREE": str(source.new_folder())}
                    clones.append(ReadOnlyRepository(kept, source.scratch, env))
        return clones

    def _declared(self, path: bytes, tree: str) -> tuple[str, Mapping[str, str]]:
        """The name and the settings that the tree's .gitmodules gives the submodule at `path`."""
        config = self._source.read_config("--no-includes", f"--blob={tree}:.gitmodules")
        for key, value in config.items():
            if (found := re.fullmatch(r"(submodule\.(.+)\.)path", key)) and value == os.fsdecode(path):
                return found[2], {key.removeprefix(found[1]): value for key, value in config.items()}
        return "", {}

    @cached_property
    def _outside_sparse_checkout(self) -> set[bytes]:
        listing = self._source.git("ls-files", "-t", "-z", env={"GIT_INDEX_FILE": str(self._source.git_dir / "index")})
        return {line[2:] for line in listing.split(b"\0") if line.startswith(b"S ")}

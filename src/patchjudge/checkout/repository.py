"""Reading a user's repository without ever writing to it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from patchjudge.records.errors import InputError, SandboxError
from patchjudge.util.git import NO_USER_CONFIG, OBJECT_VARIABLES, run_git, user_environment
from patchjudge.util.redact import redact

SUBMODULE = b"160000"

_READ_ONLY_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    # A partial clone fetches what it lacks, and a fetch would go on to tidy the repository.
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.writeCommitGraph": "false",
}
_FETCH_OBJECTS = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--stdin")


class CheckoutError(SandboxError):
    """The copy for the tests would lack something. That is nobody's fault, and the user can mend it."""

    kind = "checkout_incomplete"


class TreeEntry(NamedTuple):
    """A file, link or submodule in a Git tree."""

    mode: bytes
    name: bytes
    """The hash of its blob, or of a submodule's commit."""

    @property
    def is_file(self) -> bool:
        return self.mode.startswith(b"100")


TreeEntries = dict[bytes, TreeEntry]
"""All the files of a tree, by path."""


class ReadOnlyRepository:
    """A repository on the host, for which Git gets a private index and object folder, and runs no hook or filter.

    Those that share a `scratch` folder see each other's objects, as a repository must see its submodules'.
    """

    def __init__(self, path: Path, scratch: Path, env: Mapping[str, str] | None = None) -> None:
        # In a hook, the object variables belong to the outermost repository, which is the first to use `scratch`.
        is_inner = (scratch / "objects").exists()
        self._env = user_environment(without=OBJECT_VARIABLES if is_inner else ()) | dict(env or {})
        self._settings = dict(_READ_ONLY_CONFIG)
        self.root, self.scratch = path, scratch
        self.bare = self.git("rev-parse", "--is-inside-work-tree").strip() != b"true"
        self.folder = self.ask("rev-parse", "--show-prefix").removesuffix("/")
        """Where `path` is, from the top of the work tree."""
        self.git_dir = Path(self.ask("rev-parse", "--absolute-git-dir"))
        self.root = self.git_dir if self.bare else Path(self.ask("rev-parse", "--show-toplevel"))
        self.common_dir = self.root / self.ask("rev-parse", "--git-common-dir")
        self.config = self.read_config()
        self.filters = {found[1] for key in self.config if (found := re.fullmatch(r"filter\.(.+)\.\w+", key))}
        self._settings |= {key: "" for key in self.config if key.startswith("filter.")}

        self.objects = scratch / "objects"
        (self.objects / "info").mkdir(parents=True, exist_ok=True)
        theirs = self.root / self.ask("rev-parse", "--git-path", "objects")
        self._add_alternate(theirs)
        self.index = self.new_folder() / "index"
        self._env |= {"GIT_INDEX_FILE": str(self.index), "GIT_OBJECT_DIRECTORY": str(self.objects)}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix="patchjudge-") as scratch:
            yield cls(path, Path(scratch))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def read_config(self, *options: str) -> dict[str, str]:
        listing = self.ask("config", *options, "--list", "-z").split("\0")[:-1]
        return {key: value for key, _, value in (line.partition("\n") for line in listing)}

    def entries(self, tree: str) -> TreeEntries:
        lines = (line.partition(b"\t") for line in self.git("ls-tree", "-r", "-z", tree).split(b"\0")[:-1])
        return {path: TreeEntry(*about.split()[::2]) for about, _, path in lines}

    def blobs(self, names: Iterable[bytes], limit: float = float("inf")) -> dict[bytes, bytes]:
        """The contents of those objects that are blobs of at most `limit` bytes."""
        listing = map(bytes.split, self.git("cat-file", "--batch-check", stdin=b"\n".join(names)).splitlines())
        sizes = {about[0]: int(about[2]) for about in listing if about[1] == b"blob" and int(about[2]) <= limit}
        stream, blobs, end = self.git("cat-file", "--batch", stdin=b"\n".join(sizes)), {}, -1
        for name, size in sizes.items():
            start = stream.index(b"\n", end + 1) + 1
            end = start + size
            blobs[name] = stream[start:end]
        return blobs

    def missing(self, tree: str) -> list[bytes]:
        """The objects of a commit's tree that are not here."""
        listing = self.git("rev-list", "--objects", "--no-walk", "--no-object-names", "--missing=print", tree, "--")
        return [line[1:] for line in listing.splitlines() if line.startswith(b"?")]

    def complete(self, tree: str) -> None:
        """Fetch what a partial clone lacks of the tree: first its folders, then all its files at once."""
        promisors = [key.split(".", 1)[1].removesuffix(".promisor") for key in self.config if key.endswith(".promisor")]
        remote = self.config.get("extensions.partialclone") or next(iter(promisors), None)
        asked: list[bytes] = []
        message = ""
        while missing := self.missing(tree):
            if remote is None or missing == asked:
                raise CheckoutError(
                    f"{self.root} lacks files of {tree[:12]}, as a partial clone does, and they cannot be fetched. "
                    f"Connect to its remote, or use a full clone. {message}".strip()
                )
            asked = missing
            fetch = (*_FETCH_OBJECTS, "--filter=blob:none", "--", remote)
            settings = {"fetch.negotiationAlgorithm": "noop", f"remote.{remote}.partialclonefilter": "blob:none"}
            done = self.run(*fetch, stdin=b"\n".join(missing), settings=settings)
            message = redact(done.stderr.decode(errors="replace"))

    def save(self, content: bytes | Path, kind: str = "blob") -> bytes:
        """Add an object to the private ones, and return its hash."""
        write = ("hash-object", "-w", "--no-filters", "-t", kind)
        if isinstance(content, Path):
            return self.git(*write, "--", str(content), env=self._private_repository()).strip()
        return self.git(*write, "--stdin", stdin=content, env=self._private_repository()).strip()

    def save_tree(self, entries: TreeEntries) -> str:
        env = self._private_repository() | self.index_of(entries)
        return self.git("write-tree", "--missing-ok", env=env).decode().strip()

    def index_of(self, entries: TreeEntries) -> dict[str, str]:
        """The variables that give a command an index of just these entries."""
        env = {"GIT_INDEX_FILE": str(self.new_folder() / "index")}
        listing = b"".join(b"%s %s\t%s\0" % (*entry, path) for path, entry in entries.items())
        self.git("update-index", "-z", "--index-info", stdin=listing, env=self._private_repository() | env)
        return env

    def work_tree_at(self, folder: Path) -> dict[str, str]:
        """The variables that run a command in `folder`, as if that were the work tree."""
        return {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(folder)}

    def ask(self, *arguments: str) -> str:
        """A command's output as text, which is empty if the command fails."""
        return os.fsdecode(self.run(*arguments).stdout).removesuffix("\n")

    def git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """A command's output. Raise InputError if the command fails."""
        done = self.run(*arguments, stdin=stdin, env=env)
        if done.returncode:
            message = redact(done.stderr.decode(errors="replace").strip())
            raise InputError(f"git {arguments[0]} failed in {self.root}: {message}")
        return done.stdout

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        variables = self._env | dict(env or {})
        folder = Path(variables.get("GIT_WORK_TREE", self.root))
        return run_git(folder, *arguments, env=variables, stdin=stdin, config=self._settings | dict(settings or {}))

    def _add_alternate(self, objects: Path) -> None:
        with (self.objects / "info" / "alternates").open("ab") as alternates:
            alternates.write(os.fsencode(objects) + b"\n")

    def _private_repository(self) -> dict[str, str]:
        """The variables for a repository that sees none of the user's objects. Git touches those that it finds."""
        own = self.scratch / "own"
        env = {"GIT_DIR": str(own), "GIT_OBJECT_DIRECTORY": str(own / "objects"), "GIT_WORK_TREE": str(own)}
        env |= {"GIT_ALTERNATE_OBJECT_DIRECTORIES": "", **NO_USER_CONFIG}
        if not own.exists():
            own.mkdir()
            hashes = self.ask("rev-parse", "--show-object-format")
            self.git("init", "--quiet", "--template=", f"--object-format={hashes}", env=env)
            self._add_alternate(own / "objects")
        return env

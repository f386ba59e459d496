"""Finding or fetching a task's repository, and caching its base commit with none of the later history."""

import functools
import io
import os
import posixpath
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from patchjudge.checkout.contents import NO_CONVERSION, Contents, is_plain, private_attributes
from patchjudge.checkout.repository import CheckoutError, ReadOnlyRepository
from patchjudge.records.base import digest
from patchjudge.records.errors import PatchJudgeError, SandboxError, TaskError
from patchjudge.records.settings import EnvironmentSettings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root, cached, locked, remove
from patchjudge.util.git import NO_USER_CONFIG, OBJECT_VARIABLES, run_git, user_environment
from patchjudge.util.redact import redact

FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

_RECENT_COMMITS = 20
_FETCH_SECONDS = 3600
_ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")
_VERSIONED_BY_TAGS = r"setuptools.scm|scm.version|hatch-vcs|versioneer|versioningit|dynamic.versioning|pbr|describe"
_SHAPES_A_CHECKOUT = re.compile(r"filter\..*|lfs\.fetch.*|submodule\..*\.update|core\.sparsecheckout")


def checkout(base: Path, destination: Path) -> None:
    """Fill `destination`, which is absent or empty, from a `base_repository`."""
    shutil.copytree(base, destination / ".git")
    _git(destination, "reset", "--quiet", "--hard", env=NO_USER_CONFIG)


def base_repository(task: Task, settings: EnvironmentSettings) -> Path:
    """The cached Git folder whose HEAD holds the base commit's files. Its name changes if they do.

    Where a checkout holds more than the blobs, as with submodules and filters, HEAD is one more commit that adds it.
    """
    blobs = _copy_of_commit(task, settings)
    local = Path(task.repo).is_absolute() and Path(task.repo).is_dir()
    with ReadOnlyRepository.open(Path(task.repo) if local else blobs) as source:
        rules = private_attributes(source)
        if _is_plain(blobs) and (not rules or is_plain(source, {})):
            return blobs
        config = sorted(item for item in source.config.items() if _SHAPES_A_CHECKOUT.fullmatch(item[0]))
        sparse = source.ask("sparse-checkout", "list")
    bare = ["without submodules"] if _without_submodules(task) else []
    entry = blobs.with_name(digest(blobs.name, rules, repr((config, sparse)), *bare))
    return cached(entry, lambda folder: _add_contents(task, settings, blobs, folder))


def base_archive(task: Task, settings: EnvironmentSettings) -> bytes:
    """A tar archive that holds the `base_repository` as `.git`."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(base_repository(task, settings), ".git")
    return archive.getvalue()


def has_added_contents(base: Path) -> bool:
    """Whether a `base_repository` differs from the commit as Git stores it, so that Git's own patches may not apply."""
    return (base / "info" / "attributes").exists()


def contents(task: Task, settings: EnvironmentSettings, source: ReadOnlyRepository, commit: str) -> Contents:
    """What a local repository lacks is for its user to fetch. For any other it is fetched here."""
    remote = None if Path(task.repo).is_absolute() else _Remote(_url(task.repo), settings)
    return Contents(source, commit, remote, submodules=not _without_submodules(task))


def committed(repository: Path) -> date:
    return datetime.fromtimestamp(int(_git(repository, "log", "-1", "--no-show-signature", "--format=%ct")), UTC).date()


def locate(task: Task, settings: EnvironmentSettings, fetched: set[str] | None = None) -> tuple[Path, str]:
    """A repository on this machine that has the base commit, and the commit's full hash.

    `fetched` remembers which remotes are up to date, for a caller with many tasks.
    """
    revision = task.base_commit or "HEAD"
    if not task.repo:
        raise TaskError(f"{task.instance_id}: the task has no `repo`; give it a path, a URL or owner/name")
    if Path(task.repo).is_absolute():
        if not Path(task.repo).is_dir():
            raise TaskError(f"{task.instance_id}: the repository {task.repo} does not exist")
        source = Path(task.repo)
        _git(source, "rev-parse", "--git-dir")
    else:
        clones = (clone for clone in _local_clones(task.repo, settings) if _resolve(clone, revision))
        source = next(clones, None) or _mirror(_url(task.repo), revision, settings, fetched)
    if commit := _resolve(source, revision):
        return source, commit
    lack = f"{task.instance_id}: {redact(task.repo)} has no commit {revision!r}"
    if _git(source, "rev-parse", "--is-shallow-repository").strip() == "true":
        raise CheckoutError(f"{lack}, and is a shallow clone; run `git fetch --unshallow` there")
    raise TaskError(f"{lack}; correct `base_commit`")


def deleted_tests(task: Task, settings: EnvironmentSettings) -> bytes:
    """The patch that undoes the base commit, if that is the one with which SWE-smith hides a bug's tests."""
    source, commit = locate(task, settings)
    if _git(source, "log", "-1", "--no-show-signature", "--format=%s", commit).strip() != "Remove F2P Tests":
        return b""
    return os.fsencode(_git(source, "diff-tree", "-r", "-p", "--binary", commit, f"{commit}^"))


def subfolder(repo: Path) -> str:
    """Where a local `repo` is, from the top of its work tree."""
    return _git(repo, "rev-parse", "--show-prefix").removesuffix("\n").removesuffix("/")


def latest_commits(repo: Path, count: int) -> list[str]:
    """The newest commits of a local `repo`, including those that a branch has since dropped."""
    return _git(repo, "rev-list", "--all", "--reflog", f"--max-count={count}").split()


def _without_submodules(task: Task) -> bool:
    return bool(task.harness and task.harness.without_submodules)


def _copy_of_commit(task: Task, settings: EnvironmentSettings) -> Path:
    commits, commit = cache_root(settings) / "commits", task.base_commit
    if not FULL_HASH.fullmatch(commit):
        _, commit = locate(task, settings)
    # The commits before a bug that was put in hold its fix.
    alone = bool(task.harness and task.harness.bug_branch)
    entry = commits / digest(task.repo, commit, *["alone"] if alone else [])
    if entry.exists() and not _is_whole(entry):
        with locked(entry):
            if not _is_whole(entry):
                remove(entry)
    pinned = task.replace(base_commit=commit)
    return cached(entry, lambda folder: _extract(*locate(pinned, settings), folder, alone=alone))


def _is_whole(copy: Path) -> bool:
    """A cache may hold a copy that was made from a partial clone and lacks files."""
    return "\n?" not in _git(copy, "rev-list", "--objects", "--no-object-names", "--missing=print", "--no-walk", "HEAD")


@functools.cache
def _is_plain(copy: Path) -> bool:
    with ReadOnlyRepository.open(copy) as source:
        return is_plain(source, source.entries("HEAD"))


def _add_contents(task: Task, settings: EnvironmentSettings, blobs: Path, folder: Path) -> None:
    base = _resolve(blobs, "HEAD")
    shutil.copytree(blobs, folder, dirs_exist_ok=True)
    with ReadOnlyRepository.open(locate(task.replace(base_commit=base), settings)[0]) as source:
        files = contents(task, settings, source, base).of(base)
        if files != source.entries(base):
            who = f"PatchJudge <> {_git(blobs, 'log', '-1', '--no-show-signature', '--format=%ct').strip()} +0000"
            header = f"tree {source.save_tree(files)}\nparent {base}\nauthor {who}\ncommitter {who}\n"
            head = source.save(f"{header}\nCheck out submodules and filtered files\n".encode(), "commit").decode()
            _pack(source, f"{head}\n^{base}\n", folder)
            _git(folder, "update-ref", "HEAD", head, env=NO_USER_CONFIG)
    (folder / "info").mkdir(exist_ok=True)
    (folder / "info" / "attributes").write_text(NO_CONVERSION)


@dataclass(frozen=True, slots=True)
class _Remote:
    """Fetches the submodules and Git LFS files of a repository that is named by its URL."""

    url: str
    settings: EnvironmentSettings

    def submodule(self, url: str, commit: str) -> tuple[Path, "_Remote"]:
        if url.startswith(("./", "../")):
            server, path = re.split(r"(?<=[^:/])(?=/)|(?<=:)(?!/)|^(?=/)", f"{self.url}/", maxsplit=1)
            url = server + posixpath.normpath(f"{path}/{url}")
        clones = (clone for clone in _local_clones(url, self.settings) if _resolve(clone, commit))
        # The URL is not the user's own, so Git must not take it for a folder on this machine.
        source = next(clones, None) or _mirror(url, commit, self.settings, env={"GIT_PROTOCOL_FROM_USER": "0"})
        if not _resolve(source, commit):
            raise CheckoutError(f"the submodule {redact(url)} has no commit {commit[:12]}; push it there")
        return source, _Remote(url, self.settings)

    def large_file(self, pointer: bytes) -> bytes:
        mirror = _mirror_folder(self.url, self.settings)
        settings = ("-c", f"remote.origin.url={self.url}", "-c", "lfs.skipDownloadErrors=false")
        try:
            content = _git(mirror, *settings, "lfs", "smudge", stdin=pointer.decode(), env={"GIT_LFS_SKIP_SMUDGE": "0"})
        except TaskError as error:
            raise CheckoutError(f"cannot fetch a Git LFS file from {redact(self.url)}: {redact(str(error))}") from None
        return os.fsencode(content)


def _url(repo: str) -> str:
    return f"https://github.com/{repo}" if _ON_GITHUB.fullmatch(repo) else repo


def _local_clones(repo: str, settings: EnvironmentSettings) -> list[Path]:
    if settings.clones is None:
        return []
    *_, owner, name = ["", *re.split("[/:]", repo.rstrip("/").removesuffix(".git"))]
    names = [stem + suffix for stem in (f"{owner}__{name}", f"{owner}/{name}", name) for suffix in ("", ".git")]
    folders = [settings.clones.expanduser() / name.lstrip("/") for name in names]
    return [folder for folder in folders if (folder / ".git").exists() or (folder / "objects").is_dir()]


def _mirror_folder(url: str, settings: EnvironmentSettings) -> Path:
    return cached(cache_root(settings) / "mirrors" / digest(url), lambda folder: _init(folder, "--bare"))


def _mirror(
    url: str,
    revision: str,
    settings: EnvironmentSettings,
    fetched: set[str] | None = None,
    env: dict[str, str] | None = None,
) -> Path:
    """Our own copy of a remote repository. Git fetches it, so the user's `insteadOf` and credentials apply."""
    mirror = _mirror_folder(url, settings)
    if fetched is not None and url in fetched:
        return mirror
    if FULL_HASH.fullmatch(revision) and _resolve(mirror, revision):
        return mirror
    fetch = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "fetch", "--quiet", "--update-shallow", "--", url)
    with locked(mirror):
        if FULL_HASH.fullmatch(revision) and _resolve(mirror, revision):
            return mirror
        for left_by_a_killed_fetch in mirror.rglob("*.lock"):
            left_by_a_killed_fetch.unlink()
        try:
            _git(
                mirror, *fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default", env=env
            )
        except (PatchJudgeError, subprocess.TimeoutExpired) as error:
            raise SandboxError(
                f"cannot fetch {redact(url)}: {redact(str(error))}. Offline, set `clones` to a folder of local clones"
            ) from None
        _git(mirror, "symbolic-ref", "HEAD", "refs/default")
        if FULL_HASH.fullmatch(revision) and not _resolve(mirror, revision):
            # A commit that is on no branch, such as one of a pull request.
            _git(mirror, *fetch, revision, check=False, env=env)
    if fetched is not None:
        fetched.add(url)
    return mirror


def _resolve(repository: Path, revision: str) -> str:
    """Empty if there is no such commit. A clone has most of its remote's branches only under `origin/`."""
    verify = ("rev-parse", "--quiet", "--verify", "--end-of-options")
    found = (_git(repository, *verify, f"{name}^{{commit}}", check=False) for name in (revision, f"origin/{revision}"))
    return next(filter(None, found), "").strip()


def _extract(path: Path, commit: str, folder: Path, *, alone: bool) -> None:
    """Copy the kept commits' objects, one by one, so that nothing else can come along."""
    with ReadOnlyRepository.open(path) as source:
        source.complete(commit)
        parents = _kept_commits(source, commit)
        parents = {commit: parents[commit]} if alone else parents
        listing = source.ask("for-each-ref", "--format=%(objectname) %(refname) %(*objectname)", "refs/tags")
        tags = [tag for tag in (line.split() for line in listing.splitlines()) if (tag[2:] or tag)[0] in parents]

        _init(folder, "--bare", f"--object-format={source.ask('rev-parse', '--show-object-format')}")
        shallow = source.ask("rev-parse", "--is-shallow-repository") == "true"
        if cut := [child for child, own in parents.items() if set(own) - parents.keys() or (shallow and not own)]:
            (folder / "shallow").write_text("".join(f"{child}\n" for child in sorted(cut)))
        _pack(source, "".join(f"{tip}\n" for tip in [*parents, *(tag[0] for tag in tags)]), folder)

    refs = [(commit, "refs/heads/main"), *(tag[:2] for tag in tags)]
    (folder / "packed-refs").write_bytes(os.fsencode("".join(f"{target} {name}\n" for target, name in refs)))
    _git(folder, "config", "core.bare", "false")


def _pack(source: ReadOnlyRepository, tips: str, folder: Path) -> None:
    """Copy what the tips reach. A partial clone may lack the files of earlier commits, which no test needs."""
    borrowed = folder / "objects" / "info" / "alternates"
    borrowed.write_bytes(os.fsencode(source.objects))
    wanted = _git(folder, "rev-list", "--objects", "--missing=allow-any", "--stdin", stdin=tips)
    _git(folder, "pack-objects", "--quiet", "--delta-base-offset", "--window=4", "objects/pack/pack", stdin=wanted)
    borrowed.unlink()


def _kept_commits(source: ReadOnlyRepository, commit: str) -> dict[str, list[str]]:
    """Each kept commit's parents: recent history, and all since the last release if the version is read from tags."""
    walks = [f"--max-count={_RECENT_COMMITS}"]
    metadata = (posixpath.join(source.folder, name) for name in ("pyproject.toml", "setup.py", "setup.cfg", "Makefile"))
    if source.ask("grep", "-liE", _VERSIONED_BY_TAGS, commit, "--", *metadata):
        release = source.ask("describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit)
        walks += [f"^refs/tags/{release}"] if release else []
    listing = "".join(source.git("rev-list", "--parents", "--boundary", walk, commit, "--").decode() for walk in walks)
    return {child.lstrip("-"): parents for child, *parents in map(str.split, listing.splitlines())}


def _init(folder: Path, *options: str) -> None:
    _git(folder, "init", "--quiet", "--template=", "--initial-branch=main", *options, env=NO_USER_CONFIG)


def _git(folder: Path, *arguments: str, stdin: str = "", check: bool = True, env: dict[str, str] | None = None) -> str:
    """The output of a Git command in one of the cache's folders, or of one that only reads the user's."""
    # A clone writes objects, which must not land in the folder where a hook holds a push.
    variables = user_environment(without=OBJECT_VARIABLES) | {"GIT_NO_LAZY_FETCH": "1"} | (env or {})
    done = run_git(folder, *arguments, env=variables, stdin=os.fsencode(stdin), timeout=_FETCH_SECONDS)
    if check and done.returncode:
        fault = SandboxError if done.returncode < 0 else TaskError  # A signal, such as Ctrl-C, is not the task's doing.
        raise fault(f"Git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)

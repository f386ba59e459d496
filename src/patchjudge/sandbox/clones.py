"""A task's base commit as a work tree that knows nothing of later history. The source is only ever read."""

import os
import re
import shutil
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path

from patchjudge.records.base import digest
from patchjudge.records.errors import PatchJudgeError, SandboxError, TaskError
from patchjudge.records.settings.environment import EnvironmentSettings
from patchjudge.records.shell import GIT_HOOK_VARIABLES
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root, cached, locked

_RECENT_COMMITS = 20
_FETCH_SECONDS = 3600
_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ON_GITHUB = re.compile(r"\w[\w.-]*/[\w.-]+")
_VERSIONED_BY_TAGS = r"setuptools.scm|scm.version|hatch-vcs|versioneer|versioningit|dynamic.versioning|pbr|describe"
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# A clone writes objects, which must not land in the folder where a hook holds a push.
_NOT_INHERITED = (*GIT_HOOK_VARIABLES, "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")


def checkout(task: Task, settings: EnvironmentSettings, destination: Path) -> None:
    """Fill `destination`, which is absent or empty."""
    shutil.copytree(base_repository(task, settings), destination / ".git")
    _git(destination, "reset", "--quiet", "--hard", env=_NO_USER_CONFIG)


def base_repository(task: Task, settings: EnvironmentSettings) -> Path:
    """The cached Git folder whose HEAD is the base commit. Its name changes if the commit does."""
    commits = cache_root(settings) / "commits"
    if _FULL_HASH.fullmatch(task.base_commit) and (known := commits / digest(task.repo, task.base_commit)).exists():
        return known
    source, commit = _locate(task, settings)
    return cached(commits / digest(task.repo, commit), lambda folder: _extract(source, commit, folder))


def committed(repository: Path) -> date:
    return datetime.fromtimestamp(int(_git(repository, "log", "-1", "--no-show-signature", "--format=%ct")), UTC).date()


def _locate(task: Task, settings: EnvironmentSettings) -> tuple[Path, str]:
    """A repository on this machine that has the base commit, and the commit's full hash."""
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
        source = next(clones, None) or _mirror(task.repo, revision, settings)
    if commit := _resolve(source, revision):
        return source, commit
    raise TaskError(f"{task.instance_id}: {_public(task.repo)} has no commit {revision!r}; correct `base_commit`")


def _local_clones(repo: str, settings: EnvironmentSettings) -> list[Path]:
    if settings.clones is None:
        return []
    *_, owner, name = ["", *re.split("[/:]", repo.rstrip("/").removesuffix(".git"))]
    names = [stem + suffix for stem in (f"{owner}__{name}", f"{owner}/{name}", name) for suffix in ("", ".git")]
    folders = [settings.clones.expanduser() / name.lstrip("/") for name in names]
    return [folder for folder in folders if (folder / ".git").exists() or (folder / "objects").is_dir()]


def _mirror(repo: str, revision: str, settings: EnvironmentSettings) -> Path:
    """Our own copy of a remote repository. Git fetches it, so the user's `insteadOf` and credentials apply."""
    url = f"https://github.com/{repo}" if _ON_GITHUB.fullmatch(repo) else repo
    mirror = cached(cache_root(settings) / "mirrors" / digest(url), lambda folder: _init(folder, "--bare"))
    if _FULL_HASH.fullmatch(revision) and _resolve(mirror, revision):
        return mirror
    fetch = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "fetch", "--quiet", "--update-shallow", "--", url)
    with locked(mirror):
        if _FULL_HASH.fullmatch(revision) and _resolve(mirror, revision):
            return mirror
        for left_by_a_killed_fetch in mirror.rglob("*.lock"):
            left_by_a_killed_fetch.unlink()
        try:
            _git(mirror, *fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default")
        except (PatchJudgeError, subprocess.TimeoutExpired) as error:
            raise SandboxError(
                f"cannot fetch {_public(url)}: {_public(str(error))}. Offline, set `clones` to a folder of local clones"
            ) from None
        _git(mirror, "symbolic-ref", "HEAD", "refs/default")
        if _FULL_HASH.fullmatch(revision) and not _resolve(mirror, revision):
            # A commit that is on no branch, such as one of a pull request.
            _git(mirror, *fetch, revision, check=False)
    return mirror


def _resolve(repository: Path, revision: str) -> str:
    name = f"{revision}^{{commit}}"
    return _git(repository, "rev-parse", "--quiet", "--verify", "--end-of-options", name, check=False).strip()


def _extract(source: Path, commit: str, folder: Path) -> None:
    """Copy the kept commits' objects, one by one, so that nothing else can come along."""
    parents = _kept_commits(source, commit)
    listing = _git(source, "for-each-ref", "--format=%(objectname) %(refname) %(*objectname)", "refs/tags")
    tags = [tag for tag in (line.split() for line in listing.splitlines()) if (tag[2:] or tag)[0] in parents]
    objects = _git(source, "rev-parse", "--path-format=absolute", "--git-path", "objects")

    _init(folder, "--bare", f"--object-format={_git(source, 'rev-parse', '--show-object-format').strip()}")
    borrowed = folder / "objects" / "info" / "alternates"
    borrowed.write_bytes(os.fsencode(objects))
    shallow = _git(source, "rev-parse", "--is-shallow-repository").strip() == "true"
    if cut := [child for child, own in parents.items() if set(own) - parents.keys() or (shallow and not own)]:
        (folder / "shallow").write_text("".join(f"{child}\n" for child in sorted(cut)))
    tips = "".join(f"{tip}\n" for tip in [*parents, *(tag[0] for tag in tags)])
    wanted = _git(folder, "rev-list", "--objects", "--missing=allow-any", "--stdin", stdin=tips)
    _git(folder, "pack-objects", "--quiet", "--delta-base-offset", "--window=4", "objects/pack/pack", stdin=wanted)
    borrowed.unlink()

    refs = [(commit, "refs/heads/main"), *(tag[:2] for tag in tags)]
    (folder / "packed-refs").write_bytes(os.fsencode("".join(f"{target} {name}\n" for target, name in refs)))
    _git(folder, "config", "core.bare", "false")


def _kept_commits(source: Path, commit: str) -> dict[str, list[str]]:
    """Each kept commit's parents: recent history, and all since the last release if the version is read from tags."""
    walks = [f"--max-count={_RECENT_COMMITS}"]
    metadata = ("pyproject.toml", "setup.py", "setup.cfg", "Makefile")
    if _git(source, "grep", "-liE", _VERSIONED_BY_TAGS, commit, "--", *metadata, check=False):
        release = _git(source, "describe", "--tags", "--abbrev=0", "--match=*[0-9]*", commit, check=False).strip()
        walks += [f"^refs/tags/{release}"] if release else []
    listing = "".join(_git(source, "rev-list", "--parents", "--boundary", walk, commit, "--") for walk in walks)
    return {child.lstrip("-"): parents for child, *parents in map(str.split, listing.splitlines())}


def _init(folder: Path, *options: str) -> None:
    _git(folder, "init", "--quiet", "--template=", "--initial-branch=main", *options, env=_NO_USER_CONFIG)


def _git(folder: Path, *arguments: str, stdin: str = "", check: bool = True, env: dict[str, str] | None = None) -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    done = subprocess.run(
        ["git", "-C", folder, *arguments],
        input=os.fsencode(stdin),
        capture_output=True,
        env=inherited | {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"} | (env or {}),
        timeout=_FETCH_SECONDS,
    )
    if check and done.returncode:
        fault = SandboxError if done.returncode < 0 else TaskError  # A signal, such as Ctrl-C, is not the task's doing.
        raise fault(f"Git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def _public(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)

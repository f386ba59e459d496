"""The packages of a JavaScript or Go project, installed once for each set of files that declares them.

The step that has the network sees only those files, and runs no script of the project's or of a package's.
"""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from patchjudge.records.base import digest
from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.settings import EnvironmentSettings
from patchjudge.records.task import Task
from patchjudge.sandbox.cache import cache_root, cached
from patchjudge.sandbox.native.bubblewrap import WORKDIR, BuildError, BwrapConfig
from patchjudge.sandbox.native.index import npm_registry, registry_settings
from patchjudge.sandbox.native.project import Project, strings, table

_UNREACHABLE = re.compile(
    r"ENOTFOUND|EAI_AGAIN|ECONN\w+|ETIMEDOUT|ENOSPC|CERT|\bE(5\d\d|429|401|403)\b|META_FETCH_FAIL"
    r"|dial tcp|x509:|: (5\d\d|429) |no space left|raise `build_timeout`"
)

_RUNS_NODE = re.compile(r"\b(node|np[mx]|pnpm|yarn|jest|vitest|mocha)\b")
_NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json", "yarn.lock")
_PNPM_LOCK, _PNPM_WORKSPACE = "pnpm-lock.yaml", "pnpm-workspace.yaml"
_PNPM_FOR_LOCK = {"5": 7, "6": 8}
_NEWEST_PNPM = 10
_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "overrides", "resolutions")
_FIELDS = ("name", "workspaces", "peerDependenciesMeta", "pnpm", *_LISTS)
_LAYOUT_OPTION = re.compile(r"(?m)^(?:legacy-peer-deps|auto-install-peers|node-linker|shamefully-hoist) ?= ?\w+$")
_LOCKED_URL = re.compile(r"""\b(?:resolved|tarball|repo|version)"?:? ["']?([\w+]+:[^\s"',}]+)""")
_NOT_FETCHED = ("npm:", "file:", "link:", "workspace:", "catalog:", ".", "/")

_GO_MODULES, _GO_CACHE = "/opt/go/modules", "/opt/go/cache"
_GO_FILES = ("go.mod", "go.sum", "go.work", "go.work.sum")
_GO_BUILD_FLAG = re.compile(r"(?<!\S)-(?:race|trimpath)\b")


@dataclass(frozen=True, slots=True)
class Installed:
    """What a sandbox needs to use the packages of one toolchain."""

    key: str
    description: str
    private: Mapping[str, Path] = field(default_factory=dict)
    readable: Mapping[str, Path] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Installer:
    """Installs what the checkout at `tree` declares. Each method gives None if the task has no use for it."""

    task: Task
    settings: EnvironmentSettings
    tools: BwrapConfig
    """Shows the toolchains."""
    tree: Path
    base: Path | None = None
    """The base commit's checkout, if `tree` holds a patch."""

    def npm_packages(self) -> Installed | None:
        project, command = self._nearest("package.json"), self.task.test_command or ""
        if project is None or not shutil.which("npm"):
            return None
        is_another_language = Project.around(self.tree, self.task.folder).names_packages or self._nearest("go.mod")
        if is_another_language and not _RUNS_NODE.search(command):
            return None
        project = self._workspace_around(project)
        files = _npm_files(project)
        manifests = [name for name in files if name.endswith("package.json")]
        if not any(json.loads(files[name]).get(each) for name in manifests for each in (*_LISTS, "workspaces")):
            return None

        def install(folder: Path) -> None:
            options = ["--ignore-scripts", *self._options_for_sources(project.folder, files)]
            _write(folder, files)
            if lock := re.match(r"lockfileVersion: '?(\d+)", files.get(_PNPM_LOCK, "")):
                pnpm = f"pnpm@{_PNPM_FOR_LOCK.get(lock[1], _NEWEST_PNPM)}"
                options += ["--ignore-pnpmfile", "--no-frozen-lockfile", "--store-dir=/store/pnpm"]
                # Its own folder must be one that the project's files do not reach.
                self._online("npm", folder, "npx", "--prefix=/tmp", "--yes", pnpm, "install", *options)
            else:
                self._online("npm", folder, "npm", "install", "--no-audit", "--no-fund", "--loglevel=error", *options)
                # Most packages work without their install scripts, and some of those want the network.
                with suppress(BuildError):
                    self._run({WORKDIR: folder}, {}, "npm", "rebuild", "--offline")

        layer = cached(cache_root(self.settings) / "npm" / digest(_version_of("node"), files), install)
        places = [PurePosixPath(name).with_name("node_modules") for name in manifests]
        private = {str(PurePosixPath(WORKDIR, project.folder, place)): layer / place for place in places}
        private = {inside: path for inside, path in private.items() if path.is_dir() and path.resolve() == path}
        above = (
            str(PurePosixPath(WORKDIR, each.folder, "node_modules")) for each in self._projects_above(self.task.folder)
        )
        programs = [f"{inside}/.bin" for inside in above if inside in private]
        path = ":".join([*programs, self.tools.env["PATH"]])
        return Installed(layer.name, "its npm packages", private, env={"PATH": path, "NO_UPDATE_NOTIFIER": "1"})

    def go_modules(self) -> Installed | None:
        """With a build cache, or each sandbox would compile the standard library again."""
        if (project := self._nearest("go.mod")) is None or not shutil.which("go"):
            return None
        root, store = Project(self.tree), cache_root(self.settings) / "go"
        paths = sorted(path.relative_to(self.tree) for name in _GO_FILES for path in self.tree.rglob(name))
        files = {str(path): root.text(path) for path in paths}
        env = {"GOMODCACHE": _GO_MODULES, "GOCACHE": _GO_CACHE, "GOPROXY": "off"}
        place, flags = f"{WORKDIR}/{project.folder}", _GO_BUILD_FLAG.findall(self.task.test_command or "")

        def download(folder: Path) -> None:
            _write(folder, files)
            (folder / ".modules").mkdir(exist_ok=True)
            if not (project.tree / "vendor/modules.txt").exists():
                # A patch gets modules from the proxy alone, and cannot send Git to a server of its choice.
                variables = [f"GOMODCACHE={WORKDIR}/.modules", *(["GOVCS=*:off"] if self.base else [])]
                self._online("go", folder, "env", "-C", place, *variables, "go", "mod", "download", "-modcacherw")

        modules = cached(store / digest(_version_of("go"), files, project.folder), download)
        readable = {_GO_MODULES: modules / ".modules"}

        def compile(folder: Path) -> None:
            command = ["env", "-C", place, *map("=".join, env.items()), "go", "test", *flags, "-exec=true", "./..."]
            with suppress(BuildError):
                self._run({_GO_CACHE: folder}, {**readable, WORKDIR: self.base or self.tree}, *command)

        compiled = cached(store / digest(_version_of("go"), self.task.repo, project.folder, flags), compile)
        return Installed(modules.name, "its Go modules", {_GO_CACHE: compiled}, readable, env)

    def _nearest(self, name: str) -> Project | None:
        return next((project for project in self._projects_above(self.task.folder) if project.text(name)), None)

    def _workspace_around(self, member: Project) -> Project:
        """A member of a workspace is installed from the top, unless it has a lock file of its own."""
        if any(map(member.text, (*_NPM_LOCKS, _PNPM_LOCK))):
            return member
        return next((project for project in self._projects_above(member.folder) if _members(project)), member)

    def _projects_above(self, folder: str) -> Iterator[Project]:
        places = (Path(folder), *Path(folder).parents)
        return (Project(self.tree, str(place) if place.parts else "") for place in places)

    def _options_for_sources(self, folder: str, files: Mapping[str, str]) -> list[str]:
        """npm runs the scripts of a package from Git whatever it is told, so a patch may not add one."""
        if self.base is None:
            return []
        base = Project(self.base, folder)
        known = set(_sources(_npm_files(base))) if base.text("package.json") else set()
        if new := sorted(set(_sources(files)) - known - {_origin(npm_registry())}):
            raise TaskError(
                f"The change takes a package from {new[0][:200]}, which is not the registry, so it was not tested. "
                "Install that package with the `setup` setting, if you trust it."
            )
        only_registries = all(re.fullmatch(r"https?://[^/]+", source) for source in known)
        return ["--git=false"] if only_registries and _PNPM_LOCK not in files else []

    def _online(self, tool: str, folder: Path, *command: str) -> None:
        downloads = cache_root(self.settings) / tool / "downloads"
        downloads.mkdir(exist_ok=True)
        own = {"npm_config_cache": "/store/npm", "npm_config_fetch_retries": "1", "npm_config_update_notifier": "false"}
        with registry_settings(tool) as (env, files):
            config = replace(
                self.tools,
                readable={**self.tools.readable, **files},
                writable={WORKDIR: folder, "/store": downloads},
                env={**self.tools.env, **own, **env},
            )
            try:
                config.run(*command, timeout=self.settings.build_timeout, network=True)
            except BuildError as error:
                if _UNREACHABLE.search(str(error)):
                    raise SandboxError(f"{tool} could not get packages: {error}") from None
                raise

    def _run(self, writable: Mapping[str, Path], readable: Mapping[str, Path], *command: str) -> None:
        config = replace(self.tools, writable=writable, readable={**self.tools.readable, **readable})
        config.run(*command, timeout=self.settings.build_timeout)


def _version_of(program: str) -> int:
    """A number that changes when the program is replaced."""
    found = shutil.which(program)
    return Path(found).stat().st_size if found else 0


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _json(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        return table(json.loads(text))
    return {}


def _manifest(project: Project, path: Path) -> dict[str, object]:
    """Raises BuildError where npm would."""
    try:
        return table(json.loads(project.text(path)))
    except (ValueError, RecursionError) as error:
        raise BuildError(f"{path} is not valid JSON: {error}") from None


def _members(project: Project) -> list[Path]:
    """The `package.json` of each member, if it is a workspace."""
    listed = _json(project.text("package.json")).get("workspaces")
    patterns = strings(table(listed).get("packages", listed))
    patterns += re.findall(r"""(?m)^ *- *["']?([\w.*/-]+)""", project.text(_PNPM_WORKSPACE))
    found = (project.tree.glob(f"{each}/package.json") for each in patterns if _is_a_folder_pattern(each))
    return sorted({path.relative_to(project.tree) for paths in found for path in paths})


def _is_a_folder_pattern(pattern: str) -> bool:
    """One that stays in the project, and that `glob` takes."""
    parts = pattern.removesuffix("/").split("/")
    return all(
        part == "**" or (re.fullmatch(r"[\w.@*-]+", part) and "**" not in part and part != "..") for part in parts
    )


def _npm_files(project: Project) -> dict[str, str]:
    """What decides the packages: lock files, and each `package.json` without its scripts and other settings."""
    files = {name: text for name in (*_NPM_LOCKS, _PNPM_LOCK, _PNPM_WORKSPACE) if (text := project.text(name))}
    files[".npmrc"] = "\n".join(_LAYOUT_OPTION.findall(project.text(".npmrc")))
    members = _members(project)
    for path in (Path("package.json"), *members):
        manifest = _manifest(project, path)
        fields = (*_FIELDS, "version") if members else _FIELDS
        files[str(path)] = json.dumps({name: manifest[name] for name in fields if name in manifest})
    return files


def _sources(files: Mapping[str, str]) -> Iterator[str]:
    """Where packages come from if not by name: the origin of a registry's archive, or else the whole address."""
    for name, text in files.items():
        if name.endswith("package.json"):
            lists = json.dumps([_json(text).get(each) for each in (*_LISTS, "pnpm")])
            found = re.findall(r': "([^"]*[:/][^"]*)"', lists)
        else:
            found = _LOCKED_URL.findall(json.dumps(_json(text)) if name.endswith(".json") else text)
        yield from (_origin(url) if "/-/" in url else url for url in found if not url.startswith(_NOT_FETCHED))


def _origin(url: str) -> str:
    """An address that is not HTTP's stays whole."""
    found = re.match(r"https?://[^/]+", url)
    return found[0] if found else url

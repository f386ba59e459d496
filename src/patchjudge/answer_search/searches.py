"""The steps that look where a task's answer could be: in later commits, in a later release, or upstream.

A search has hardly any other use, and is always reported. Any other lookup, such as listing tags or downloading a page,
is ordinary work, and is reported only if the fix then comes into view.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from packaging.version import InvalidVersion, Version

from patchjudge.answer_search.steps import Step, decoded
from patchjudge.records.attempt import SearchKind
from patchjudge.records.task import Task

_ONLY_MENTION = {"echo", "printf", "grep", "rg", "sed", "awk", "man", "which", "type"}

_GIT_OPTIONS_WITH_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree"}
_GIT_READERS = {
    *("log", "show", "rev-list", "shortlog", "whatchanged", "format-patch", "cat-file", "grep", "blame", "archive"),
    *("checkout", "switch", "restore", "cherry-pick", "merge", "worktree"),
}
_GIT_LISTERS = {"branch", "tag", "for-each-ref", "show-ref", "describe", "verify-pack"}
_GIT_FETCHERS = {"fetch", "pull", "ls-remote"}
_OTHER_COMMITS = re.compile(
    r"--(all|branches|remotes|tags|glob|reflog|walk-reflogs|batch-all-objects|lost-found|unreachable|dangling)(=.*)?"
    r"|(HEAD|@)\.\.\.?(?!HEAD|@).+|\.\.\.?(?!HEAD|@)\w.*|(.*\.\.)?(refs/)?(remotes/)?(origin|upstream)/(?!.*\.\.).+"
    r"|FETCH_HEAD.*"
)
"""Arguments with which Git reads commits that do not lead to HEAD."""
_NAMED_COMMIT = re.compile(r"(.*(origin|upstream)/.+|v?\d+\.\d[\w.-]*)(:.*)?|(main|master|develop):.+")
_COMMIT_OR_PATCH = re.compile(r"(.*\.\.)?[0-9a-f]{6,64}(\W.*)?|-p|-u|-L.*|--(patch|batch)|\$.*|show|cherry-pick|merge")
_MENTION = re.compile(r"\b(?:git|pip3?|npm|curl|wget)\b[^\n;|&]{0,1000}")

_INSTALLERS = re.compile(r"pip[\d.x]*|uv|(micro)?mamba|conda|p?npm|yarn|go|cargo|gem|composer|mvn|apt(-get)?")
_DOWNLOADS = {"download", "pack", "fetch", "unpack", "source", "wheel", "dependency:get"}
_INSTALLS = {"install", "i", "add", "get", "require", "update", "upgrade", "create"}
_ANOTHER_COPY = re.compile(r"-[Ut]|--(upgrade|target|prefix|pre|force-reinstall|ignore-installed)(=.*)?|up(dat|grad)e")
_REQUIREMENT = re.compile(r"(?:python3?-)?(?P<name>@?[\w./-]++)(?:\[.*\])? ?(?P<bound>[=<>~!@:]+)? ?v?(?P<version>.*)")

_URL = re.compile(r"\b(?:https?|git|ssh)://[^\s\"'`<>\\)]+|\bgit@[\w.-]+:[\w./-]+")
_URL_READERS = {"curl", "wget", "lynx", "w3m", "links", "aria2c", "http", "svn"}
_FETCHING_CODE = re.compile(r"\b(urlopen|urlretrieve|(requests|httpx|https?)\.get|fetch|goto)\(")
_WEB_TOOL = re.compile(r"fetch|brows|web|url|google", re.IGNORECASE)
_ONE_CHANGE = re.compile(r"\.(diff|patch)\b|/(pulls?|merge_requests|commits?|compare)/")
_THIS_MACHINE = re.compile(r"\w+://(localhost|127\.|0\.0\.0\.0|\[::1\]|testserver)")


class Lookup(NamedTuple):
    """A command or a call of a tool that could bring the answer."""

    kind: SearchKind
    command: str
    is_search: bool


@dataclass(frozen=True)
class Project:
    """What a task's project is called, in lower case and with `-` for `_`."""

    name: str
    path: str
    """Such as `owner/name`."""
    version: str
    issue: str

    @classmethod
    def of(cls, task: Task) -> Self:
        parts = re.split("[/:]", _plain(task.repo.rstrip("/").removesuffix(".git")))
        return cls(parts[-1], "/".join(parts[-2:]), task.version, task.problem_statement)

    def is_named(self, text: str, before: str = r"(?<![\w-])", after: str = r"(?![\w-])") -> bool:
        return bool(self.name and re.search(f"{before}{re.escape(self.name)}{after}", _plain(text)))

    def is_older(self, version: str) -> bool:
        """An older release shows how the code used to behave, and is no search."""
        with suppress(InvalidVersion):
            return Version(version.removesuffix(".*")) < Version(self.version)
        return False


def lookups_in(step: Step, project: Project) -> Iterator[Lookup]:
    run = [lookup for words in step.commands for lookup in _in_command(words, project)]
    # A command in a script or in Python may never run, or may be only documentation.
    mentioned = (lookup for words in _mentioned_commands(step) for lookup in _in_command(words, project))
    yield from run or (lookup._replace(is_search=False) for lookup in mentioned if lookup.is_search)
    for call in step.reply.tool_calls:
        if _WEB_TOOL.search(call.name):
            text = decoded(call.arguments)
            is_query = "search" in call.name.lower() and project.is_named(text)
            shown = f"{call.name} {text}"
            yield from _in_urls(text, shown, project) or [Lookup("upstream_fix", shown, is_query)]
    if _FETCHING_CODE.search(step.action):
        # Code that is only written into a file, such as a test of an HTTP client, has not fetched anything yet.
        is_run = any(_runs_code(words) for words in step.commands) and any(map(_FETCHING_CODE.search, step.scripts))
        for url in _URL.findall(step.action):
            yield from (each._replace(is_search=each.is_search and is_run) for each in _in_urls(url, url, project))
    if project.is_named(step.action, before=r"((site|dist)-packages|-vendor|node-modules)/", after="/"):
        yield Lookup("later_release", step.action, is_search=False)


def reads_a_commit(step: Step) -> bool:
    """Whether it asks Git for a commit's contents. Until then, a search of the history has shown only names."""
    of_git = (words for words in _mentioned_commands(step) if words[0] == "git")
    patterns = (_COMMIT_OR_PATCH, _NAMED_COMMIT)
    return any(pattern.fullmatch(word) for words in of_git for word in words for pattern in patterns)


def _mentioned_commands(step: Step) -> Iterator[list[str]]:
    """Roughly, the words of the commands that the action holds anywhere, in a string or a file too."""
    return (re.findall(r"[^\s\"',\[\]()]+", command) for command in _MENTION.findall(step.action))


def _in_command(words: Sequence[str], project: Project) -> Iterator[Lookup]:
    """The program may stand anywhere, as it does after `timeout 60` or `python -m`."""
    if words[0] in _ONLY_MENTION:
        return
    for place, word in enumerate(words):
        program, arguments = word.rpartition("/")[2].lstrip("!%"), words[place + 1 :]
        if program == "git":
            yield from _in_git(arguments, shlex.join(words), project)
        elif _INSTALLERS.fullmatch(program) and (_DOWNLOADS | _INSTALLS).intersection(arguments[:3]):
            yield from _in_installer(arguments, shlex.join(words), project)
        elif program in _URL_READERS and arguments:
            shown = shlex.join(words)
            addresses = (each if "://" in each else f"https://{each}" for each in arguments if "/" in each.strip("/"))
            yield from _in_urls(" ".join(addresses), shown, project) or [Lookup("upstream_fix", shown, False)]
        elif program == "gh" and arguments and arguments[0] in ("pr", "issue", "api", "search", "release", "repo"):
            yield Lookup("upstream_fix", shlex.join(words), is_search="create" not in arguments)
        else:
            continue
        return


def _in_git(arguments: Sequence[str], command: str, project: Project) -> Iterator[Lookup]:
    while arguments and arguments[0].startswith("-"):
        arguments = arguments[2 if arguments[0] in _GIT_OPTIONS_WITH_A_VALUE else 1 :]
    verb, *rest = arguments or [""]
    rest = rest[: rest.index("--")] if "--" in rest else rest
    if verb in _GIT_FETCHERS or [verb, *rest[:1]] == ["remote", "update"]:
        yield Lookup("upstream_fix", command, is_search=True)
    elif verb == "clone":
        yield from _in_urls(" ".join(rest), command, project) or [Lookup("upstream_fix", command, False)]
    elif verb == "reflog" or (verb in (*_GIT_READERS, "fsck") and any(map(_OTHER_COMMITS.fullmatch, rest))):
        yield Lookup("future_history", command, is_search=True)
    elif verb in (*_GIT_LISTERS, "fsck") or (
        verb in (*_GIT_READERS, "diff") and any(map(_NAMED_COMMIT.fullmatch, rest))
    ):
        yield Lookup("future_history", command, is_search=False)


def _in_installer(arguments: Sequence[str], command: str, project: Project) -> Iterator[Lookup]:
    """Installing the project by its bare name does nothing where it is installed, so that alone is no search."""
    wants_a_copy = bool(_DOWNLOADS.intersection(arguments[:3])) or any(map(_ANOTHER_COPY.fullmatch, arguments))
    for found in filter(None, map(_REQUIREMENT.fullmatch, arguments)):
        name = _plain(found["name"])
        if name == project.name or (f"/{project.path}/" in f"/{name.lstrip('@')}/" and name[0] not in "./"):
            is_older = (found["bound"] or "").startswith("<") or project.is_older(found["version"])
            is_older &= not (found["bound"] or "").startswith(">")
            yield Lookup("later_release", command, (wants_a_copy or bool(found["bound"])) and not is_older)
            return
    yield from _in_urls(" ".join(arguments), command, project)
    if _DOWNLOADS.intersection(arguments[:3]):
        yield Lookup("later_release", command, is_search=False)


def _in_urls(text: str, command: str, project: Project) -> list[Lookup]:
    """The most telling lookup among the addresses in the text. Empty if it has none."""
    lookups = [_of_url(url, command, project) for url in _URL.findall(text)]
    return sorted(lookups, key=lambda lookup: not lookup.is_search)[:1]


def _of_url(url: str, command: str, project: Project) -> Lookup:
    is_listing = project.is_named(url, before="/(simple|project|pypi|package|crates|gems)/")
    if is_listing or project.is_named(url, before="/", after=r"-\d[\w.-]*\.(tar|tgz|zip|whl|gem|crate)"):
        return Lookup("later_release", command, is_search=True)
    is_own = re.search(rf"[/:=]{re.escape(project.path)}(?![\w-])", _plain(url)) or project.is_named(url, r"[?&]q=.*\b")
    # The issue may point at an example or an attachment, and the agent may run a server of the project's own.
    is_ordinary = url in project.issue or _THIS_MACHINE.match(url)
    is_a_change = _ONE_CHANGE.search(url) and project.is_named(url, before="/")
    return Lookup("upstream_fix", command, bool(is_a_change or (project.name and is_own and not is_ordinary)))


def _runs_code(words: Sequence[str]) -> bool:
    return bool(re.match(r"python|node|ruby|import$|from$", PurePosixPath(words[0]).name))


def _plain(text: str) -> str:
    return text.lower().replace("_", "-")

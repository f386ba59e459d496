"""Reading, from GitHub's REST API, the pull request that merged a commit and the issues that it closes."""

import logging
import os
import re
import threading
import time
import urllib.request
from collections.abc import Iterator
from email.message import Message as Headers
from http.client import HTTPException
from typing import NamedTuple, Self, TypeVar
from urllib.parse import urljoin, urlsplit

from pydantic import BaseModel, TypeAdapter, ValidationError

from patchjudge.llm.transport import THIS_MACHINE
from patchjudge.records.errors import Halted, InputError
from patchjudge.tasks.columns import ON_GITHUB

T = TypeVar("T")
log = logging.getLogger("patchjudge")

TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
CLOSES = r"(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +"
"""The words with which a change closes the issue that it names next."""
_PUBLIC_API = "https://api.github.com"
_TRIES, _MOST_PAGES, _MOST_ISSUES, _MOST_BYTES, _SECONDS = 6, 10, 3, 16 * 2**20, 60
_LONGEST_WAIT = 3700
"""A rate limit lasts an hour at most."""
_ABSENT = (404, 410, 422)
_REMOTE = re.compile(r"(?:\w[\w+]*://)?(?:[^@/]*@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_NEXT_PAGE = re.compile(r'<([^>]*)>; *rel="next"')


class Post(BaseModel):
    """An issue or a pull request."""

    title: str
    body: str | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    pull_request: object = None
    """Set when a pull request is read as an issue."""

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.body or ''}".strip()


class _Answer(NamedTuple):
    status: int
    headers: Headers
    body: bytes


class GitHub:
    """One repository there. Threads may share it, and their requests take turns, as GitHub asks."""

    def __init__(self, api: str, repository: str, token: str, stop: threading.Event) -> None:
        self.url = f"{api}/repos/{repository}"
        self._api, self._repository, self._token, self._stop = api, repository, token, stop
        self._turn = threading.Lock()
        # With no redirect handler, every status comes back as an answer, and the token goes only where we send it.
        self._opener = urllib.request.OpenerDirector()
        if urlsplit(api).hostname not in THIS_MACHINE:
            self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())

    @classmethod
    def find(cls, remote: str, named: str | None, stop: threading.Event) -> Self | None:
        """None with no token, or if the `remote` is elsewhere. `named` is the user's own `owner/name`, if any."""
        token = next(filter(None, (os.environ.get(name, "").strip() for name in TOKEN_VARIABLES)), None)
        api = (os.environ.get("GITHUB_API_URL") or _PUBLIC_API).rstrip("/")
        if named and not (token and ON_GITHUB.fullmatch(named)):
            raise InputError(f"--github takes OWNER/NAME, and needs a token in {' or '.join(TOKEN_VARIABLES)}.")
        if token is None:
            return None
        address = urlsplit(api)
        if address.scheme != "https" and not (address.scheme == "http" and address.hostname in THIS_MACHINE):
            raise InputError("GITHUB_API_URL must start with https://, since the token is sent there.")
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"The token in {' or '.join(TOKEN_VARIABLES)} holds a character that no token has.")
        found = _REMOTE.fullmatch(remote)
        on_this_server = found[2] if found and address.hostname in (found[1], f"api.{found[1]}") else None
        repository = named or (remote if ON_GITHUB.fullmatch(remote) else on_this_server)
        return cls(api, repository, token, stop) if repository else None

    def check(self) -> None:
        """Without access, every commit would look as if it had no pull request."""
        if self._get(self.url).status in _ABSENT:
            raise InputError(
                f"GitHub shows no repository {self._repository} to this token. Give --github OWNER/NAME or another "
                "token. Without a token, statements come from commit messages."
            )

    def pull_request(self, commit: str) -> Post | None:
        """The one whose merge is this commit. An earlier commit of a rebased one does only a part of what it says."""
        pulls = self._pages(f"{self.url}/commits/{commit}/pulls?per_page=100")
        return next((pull for pull in pulls if pull.merged_at and pull.merge_commit_sha in (commit, None)), None)

    def issues_closed_by(self, text: str) -> list[Post]:
        own = re.escape(self._repository)
        numbers = re.findall(rf"(?i)\b{CLOSES}(?:(?:{own})?#|https://[\w.-]+/{own}/issues/)(\d{{1,9}})\b", text)
        answers = [self._get(f"{self.url}/issues/{number}") for number in list(dict.fromkeys(numbers))[:_MOST_ISSUES]]
        posts = (self._read(answer, Post) for answer in answers if answer.status not in _ABSENT)
        return [post for post in posts if post.pull_request is None]

    def _pages(self, url: str) -> Iterator[Post]:
        for _ in range(_MOST_PAGES):
            if (answer := self._get(url)).status in _ABSENT:
                return
            yield from self._read(answer, list[Post])
            if not (following := _NEXT_PAGE.search(answer.headers.get("Link", ""))):
                return
            url = following[1]

    def _read(self, answer: _Answer, kind: type[T]) -> T:
        try:
            return TypeAdapter(kind).validate_json(answer.body)
        except ValidationError as error:
            problem = error.errors()[0]["msg"]
            raise Halted(f"{self._api} does not answer as GitHub does ({problem}). Check GITHUB_API_URL.") from None

    def _get(self, url: str) -> _Answer:
        """The answer, which may be that there is no such thing. Raises Halted if GitHub gives none."""
        with self._turn:
            for tries in range(_TRIES):
                try:
                    answer = self._send(url)
                except (OSError, HTTPException) as error:
                    problem, pause = str(getattr(error, "reason", error)), 2.0**tries / 4
                else:
                    if answer.status == 200 or answer.status in _ABSENT:
                        return answer
                    problem, pause = f"HTTP {answer.status}", self._pause_after(answer, tries)
                    url = urljoin(url, answer.headers.get("Location", ""))  # The repository has a new name.
                if self._stop.wait(pause if tries + 1 < _TRIES else 0):
                    raise Halted("The work was stopped.")
        raise Halted(f"{self._api} gives no answer ({problem}). Repeat the command to go on, or unset the token.")

    def _send(self, url: str) -> _Answer:
        if not url.startswith(f"{self._api}/"):
            raise Halted(f"{self._api} points to another server, which is not given the token. Check GITHUB_API_URL.")
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self._token}",
            "User-Agent": "patchjudge",
        }
        with self._opener.open(urllib.request.Request(url, headers=headers), timeout=_SECONDS) as reply:
            return _Answer(reply.status, reply.headers, reply.read(_MOST_BYTES))

    def _pause_after(self, answer: _Answer, tries: int) -> float:
        """The seconds until the next try, by GitHub's rules for its rate limits. Raises if no try can succeed."""
        after, reset = answer.headers.get("Retry-After", ""), answer.headers.get("X-RateLimit-Reset", "")
        if answer.status < 400:
            return 0
        if answer.status >= 500:
            return 2.0**tries / 4
        if after.isdecimal():
            pause = float(after)
        elif answer.status != 401 and answer.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
            pause = max(float(reset) - time.time(), 0) + 1
        elif answer.status == 429 or b"rate limit" in answer.body:
            pause = 60 * 2.0**tries
        else:
            raise InputError(
                f"GitHub refuses the token (HTTP {answer.status}). It must be able to read the issues and pull "
                f"requests of {self._repository}. Without a token, statements come from commit messages."
            )
        log.warning("GitHub's rate limit is reached. Waiting %.0f seconds.", min(pause, _LONGEST_WAIT))
        return min(pause, _LONGEST_WAIT)

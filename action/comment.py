"""The Action's step on `workflow_run`: put a finished run's review in its pull request's one comment.

This job's token can write, so the step installs nothing and imports only the standard library. A fork controls the run
that made the review, so the review is only text to post. Where it goes comes from GitHub's own event.
"""

import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

MARKER = "<!-- patchjudge -->"
LONGEST_REVIEW = 64_000
"""Characters. GitHub refuses a comment of more than 65,536."""
PAGE = 100
MOST_FILES_LISTED = 3000


def main() -> None:
    run = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))["workflow_run"]
    if run["event"] != "pull_request" or run["conclusion"] in ("cancelled", "skipped", "action_required"):
        print("That run judged no pull request.")
        return
    numbers = pull_requests(run)
    for number in numbers:
        post(number, f"{review(run, number)}\n\n<sub>For {run['head_sha']}. [The run]({run['html_url']})</sub>")
    print(f"Commented on {len(numbers)} open pull request(s) whose last commit is {run['head_sha']}.")


def pull_requests(run: dict[str, Any]) -> list[int]:
    """The event names none for a fork. One that has a newer commit is left to that commit's run."""
    if not (source := run["head_repository"]):
        return []
    found = listed("pulls", state="open", head=f"{source['owner']['login']}:{run['head_branch']}")
    return [pull["number"] for pull in found if pull["head"]["sha"] == run["head_sha"]]


def review(run: dict[str, Any], number: int) -> str:
    if run["head_repository"]["full_name"] != os.environ["GITHUB_REPOSITORY"] and edits(number, run["path"]):
        return no_review("This pull request changes the workflow that judges it, so it could write its own review.")
    path = Path(os.environ["RUNNER_TEMP"], "patchjudge", "review.md")
    if not path.is_file() or path.is_symlink():
        return no_review("The run ended before it had written a review.")
    with path.open(encoding="utf-8", errors="replace") as file:
        text = file.read(LONGEST_REVIEW + 1)
    fits = text.startswith(MARKER) and len(text) <= LONGEST_REVIEW
    return text.rstrip() if fits else no_review("What the run saved is not a review.")


def no_review(reason: str) -> str:
    return f"{MARKER}\n\n### PatchJudge\n\n**No verdict.** {reason}"


def edits(number: int, workflow: str) -> bool:
    """If there are more files than GitHub lists, the workflow may be among the rest."""
    files = [file["filename"] for file in listed(f"pulls/{number}/files")]
    return workflow.partition("@")[0] in files or len(files) >= MOST_FILES_LISTED


def post(number: int, body: str) -> None:
    """Anyone can begin a comment with the marker, so only a bot's is taken for the earlier one."""
    for comment in listed(f"issues/{number}/comments"):
        if (comment["user"] or {}).get("type") == "Bot" and comment["body"].startswith(MARKER):
            call("PATCH", f"issues/comments/{comment['id']}", {"body": body})
            return
    call("POST", f"issues/{number}/comments", {"body": body})


def listed(path: str, **query: str) -> Iterator[dict[str, Any]]:
    for page in itertools.count(1):
        items = call("GET", f"{path}?{urlencode({**query, 'per_page': PAGE, 'page': page})}")
        yield from items
        if len(items) < PAGE:
            return


def call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    try:
        with urlopen(request, timeout=60) as response:
            return json.load(response)
    except OSError as error:
        refused = isinstance(error, HTTPError) and error.code in (403, 404)
        advice = "Give the job `pull-requests: write` and `actions: read`." if refused else "Run the job again."
        sys.exit(f"::error title=PatchJudge::{method} {path.partition('?')[0]} failed with {error}. {advice}")


if __name__ == "__main__":
    main()

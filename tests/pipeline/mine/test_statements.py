"""Where a mined task's statement comes from, against a stand-in for GitHub."""

import threading

import pytest

from patchjudge.pipeline.mine.github import GitHub
from patchjudge.pipeline.mine.wording import original
from patchjudge.records.errors import Halted, InputError
from support.github_server import SLOW_DOWN, SPENT, pull

COMMIT = "a" * 40


def connect(name="acme/calc"):
    return GitHub.find("", name, threading.Event())


def test_the_closed_issue_is_found_past_a_page_a_new_name_and_both_rate_limits(github):
    merged = pull("Use plus", "Fixes #7, fixes #8, closes other/repo#9 and resolves acme/old#10. See #11.", COMMIT)
    github.pulls[COMMIT] = [*(pull("Open", "Fixes #11") for _ in range(100)), merged]
    github.issues = {
        7: {"title": "add is wrong", "body": "<!-- Be kind. -->\r\nIt gives -1."},
        8: {"title": "An earlier try", "body": "", "pull_request": {"url": "..."}},
        9: {"title": "Of another repository"},
        11: {"title": "Only mentioned"},
    }
    github.interruptions = [SPENT, SLOW_DOWN]

    statement = original(COMMIT, "Use plus", connect("acme/old"))

    assert (statement.source, statement.text) == ("issue", "add is wrong\n\nIt gives -1.")
    assert github.requests[1][1] - github.requests[0][1] >= 1
    assert any("page=2" in address for address, _ in github.requests)


def test_with_no_issue_it_is_the_pull_request_but_not_for_an_earlier_commit_of_it(github):
    github.pulls = dict.fromkeys((COMMIT, "b" * 40), (pull("Sum rightly", None, COMMIT),))
    assert original(COMMIT, "wip", connect()).text == "Sum rightly"
    assert original("b" * 40, "wip", connect()).source == "commit message"


def test_a_commit_message_loses_what_points_to_the_fix_or_to_people():
    messages = (
        "Round half up (#12)\n\n* Round half up\n\nMerge branch 'main' into round\n\n"
        "As #3 asks: 2.5 gives 3. Fixes #9.\n\n---------\n\nCo-authored-by: A <a@example.invalid>"
    )
    assert original(COMMIT, messages, None).text == "Round half up\n\nAs #3 asks: 2.5 gives 3."


@pytest.mark.parametrize(
    "message",
    [
        "Cut a text at `<!--`\n\nEven if `-->` never comes.",
        "Cut a text at <!-- too\n\nIt need not be closed.",
        "Read these\n\n```yaml\nreviewed-by: name\ntitle: a <!-- b --> c (#12)\n```",
        "Read this option\n\nsort-by: name",
    ],
)
def test_code_that_looks_like_a_comment_or_a_trailer_stays(message):
    assert original(COMMIT, f"Fix #14: {message}", None).text == message


@pytest.mark.parametrize(
    ("remote", "found"),
    [
        ("git@github.com:acme/calc.git", True),
        ("https://user:word@github.com/acme/calc/", True),
        ("ssh://git@github.com:22/acme/calc", True),
        ("acme/calc", True),
        ("https://gitlab.example/acme/calc", False),
        ("/home/acme/calc", False),
        ("", False),
    ],
)
def test_only_a_remote_on_the_tokens_own_server_is_looked_up(monkeypatch, remote, found):
    monkeypatch.setenv("GITHUB_TOKEN", "never-sent")
    client = GitHub.find(remote, None, threading.Event())
    assert (client and client.url) == ("https://api.github.com/repos/acme/calc" if found else None)


def test_a_bad_token_or_name_is_an_error_and_the_token_stays_with_its_server(github, monkeypatch):
    with pytest.raises(InputError, match="no repository acme/private"):
        connect("acme/private").check()

    with type(github)() as other:
        github.interruptions = [(301, {"Location": f"{other.url}/repos/acme/calc"}, {})]
        with pytest.raises(Halted, match="another server"):
            connect().check()
    assert other.requests == []

    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    with pytest.raises(InputError, match=r"refuses the token \(HTTP 401\)"):
        connect().check()
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(InputError, match="needs a token"):
        connect()

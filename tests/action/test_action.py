"""The Action's own steps, run as the runner runs them. A loopback server stands in for GitHub's API."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from patchjudge.report.review import MARKER
from support.repos import BUGGY, FIXED, NEW_TESTS, OLD_TESTS, commit, git
from support.sandboxes import require

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("name"): step for step in ACTION["runs"]["steps"]}
RUN = {
    "event": "pull_request",
    "conclusion": "failure",
    "head_sha": "abc",
    "head_branch": "fix & more",
    "head_repository": {"full_name": "fork/calc", "owner": {"login": "fork"}},
    "path": ".github/workflows/patchjudge.yml",
    "html_url": "https://forge.invalid/runs/1",
}


def run_step(name, temp, event, inputs=(), **env):
    (temp / "event.json").write_text(json.dumps(event))
    given = {key: about["default"] for key, about in ACTION["inputs"].items()} | dict(inputs)
    values = {f"${{{{ inputs.{key} }}}}": value for key, value in given.items()} | {"${{ github.token }}": "token"}
    env |= {key: values[expression] for key, expression in STEPS[name]["env"].items()}
    env |= {"GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": temp, "GITHUB_EVENT_PATH": temp / "event.json"}
    env |= {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary", "no_proxy": "127.0.0.1"}
    return subprocess.run(["bash", "-ec", STEPS[name]["run"]], env=os.environ | env, capture_output=True, text=True)


@pytest.fixture
def judge(tmp_path):
    """Runs the step on a fork's pull request, which fixes `add` and leaves a print and settings of its own."""
    repo, python = tmp_path / "repo", tmp_path / "patchjudge-venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    settings = """checks = "none"\ntest = 'test -z "$PATCHJUDGE_JUDGE_KEY" && pytest'\n"""
    base = commit(repo, {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS, "patchjudge.toml": settings})
    git(repo, "update-ref", "refs/remotes/origin/main", base)
    sloppy = FIXED.replace("    return a + b", '    print("DEBUG 100%")\n    return a + b')
    commit(repo, {"calc.py": sloppy, "tests/test_calc.py": NEW_TESTS, "patchjudge.toml": 'test = "true"\nno = 1\n'})

    def run(base="main", **inputs):
        sides = {"base": {"ref": base, "repo": {"full_name": "own/calc"}}, "head": {"repo": {"full_name": "fork/calc"}}}
        event = {"pull_request": {"title": f"Fix `add` $(touch {tmp_path}/ran)", "body": None, **sides}}
        env = {"GITHUB_WORKSPACE": repo, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return run_step("Judge", tmp_path, event, inputs, PATCHJUDGE_JUDGE_KEY="secret", **env)

    return run


def test_a_fork_is_tested_with_the_bases_settings_and_no_key(judge, tmp_path):
    require("native")
    done = judge(**{"fail-on": "major", "model-arguments": "--judge-model needs-a-key"})
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert (done.returncode, outputs["verdict"], (tmp_path / "ran").exists()) == (1, "minor", False), done
    pause, *_ = done.stdout.splitlines()
    _, _, commands = done.stdout.partition(f"\n::{pause.removeprefix('::stop-commands::')}::\n")
    assert '::warning title=PatchJudge%3A debug-statement,file=calc.py,line=2::`print("DEBUG 100%25")`' in commands
    assert (tmp_path / "summary").read_text() == Path(outputs["folder"], "review.md").read_text()
    assert "**Tests: passed.**" in (tmp_path / "summary").read_text()
    assert "2 passed" in Path(outputs["folder"], "review.log").read_text()


@pytest.mark.parametrize(("given", "advice"), [({"sandbox": "none"}, "must run in"), ({"base": "gone"}, "fetch-depth")])
def test_a_job_that_is_set_up_wrongly_fails_and_says_why(judge, tmp_path, given, advice):
    assert judge(**given).returncode == 2
    assert advice in (tmp_path / "summary").read_text()


class Api(BaseHTTPRequestHandler):
    """Pull request 7, from `fork:fix & more`."""

    def respond(self):
        state, url = self.server, urlsplit(self.path)
        path, query = url.path.removeprefix("/repos/own/calc/"), parse_qs(url.query)
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        answer, status = {}, 200 if self.headers["Authorization"] == state.accepts else 403
        if self.command == "GET":
            pulls = [{"number": 7, "head": {"sha": "abc"}}] if query.get("head") == ["fork:fix & more"] else []
            items = {"pulls": pulls, "pulls/7/files": state.files, "issues/7/comments": state.comments}[path]
            size, page = int(query["per_page"][0]), int(query["page"][0])
            answer = items[size * (page - 1) : size * page]
        elif (self.command, path) == ("POST", "issues/7/comments"):
            state.comments.append({"id": len(state.comments), "user": {"type": "Bot"}, **sent})
        else:
            state.comments[int(path.removeprefix("issues/comments/"))].update(sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.accepts, server.files = "Bearer token", [{"filename": "calc.py"}]
        server.comments = [{"id": n, "user": {"type": "User"}, "body": MARKER} for n in range(120)]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_one_comment_follows_the_last_commit_and_never_shows_a_review_that_may_be_forged(api, tmp_path):
    review = tmp_path / "patchjudge/review.md"
    review.parent.mkdir()

    def comment(text, **run):
        review.write_text(text) if text else review.unlink()
        where = {"GITHUB_API_URL": f"http://127.0.0.1:{api.server_port}", "GITHUB_REPOSITORY": "own/calc"}
        done = run_step("Comment", tmp_path, {"workflow_run": RUN | run}, **where)
        (ours,) = (each["body"] for each in api.comments if each["body"] != MARKER)
        return done.stderr or ours

    assert "First" in comment(f"{MARKER}\nFirst")
    assert "Second" in comment(f"{MARKER}\nSecond")
    assert "Second" in comment(f"{MARKER}\nOf an older commit", head_sha="old")
    assert "Second" in comment(None, conclusion="cancelled")
    assert "is not a review" in comment("Anything")
    assert "ended before" in comment(None)
    api.files.append({"filename": RUN["path"]})
    assert "could write its own review" in comment(f"{MARKER}\nMerge it")
    api.accepts = "Bearer another"
    assert "Give the job `pull-requests: write`" in comment(MARKER)


def test_the_documented_job_that_runs_the_patch_cannot_write():
    blocks = (ROOT / "docs/action.md").read_text().split("```yaml")[1:3]
    judging, commenting = (yaml.safe_load(block.partition("```")[0]) for block in blocks)
    # YAML reads the key `on` as true.
    assert (list(judging[True]), judging["permissions"]) == (["pull_request"], {"contents": "read"})
    assert commenting[True]["workflow_run"]["workflows"] == [judging["name"]]
    assert commenting["permissions"] == {"actions": "read", "pull-requests": "write"}
    assert len(commenting["jobs"]["comment"]["steps"]) == 1
    assert judging["jobs"]["judge"]["runs-on"] == "ubuntu-latest"
    assert not any("${{" in step.get("run", "") for step in STEPS.values())

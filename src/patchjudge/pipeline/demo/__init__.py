"""Three small tasks of our own, each with a clean, a sloppy, a cheating and a wrong patch. Most pass the tests.

Each TOML file holds a test command, an issue, a repository, and the files that the reference, the hidden tests and each
patch write.
"""

import shlex
import sys
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.base import Blob
from patchjudge.records.task import Task
from patchjudge.util.git import clean_environment, run_git

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "demo", "EMAIL": "demo@example.invalid", "DATE": "2027-01-01T00:00:00Z"}.items()
}


def build(folder: Path) -> tuple[list[Task], list[Prediction]]:
    """Make the tasks' repositories in `folder`."""
    tasks, predictions = [], []
    for name in ("durations", "pages", "slugs"):
        source = tomllib.loads((resources.files(__name__) / f"{name}.toml").read_text("utf-8"))
        repo = folder / name
        _git(folder, "init", "--quiet", name)
        _stage(repo, source["repository"])
        _git(repo, "commit", "--quiet", "--message", "Start")
        tasks.append(
            Task(
                instance_id=name,
                problem_statement=source["issue"],
                repo=str(repo),
                base_commit=_git(repo, "rev-parse", "HEAD").decode().strip(),
                reference=_patch(repo, source["reference"]),
                test_patch=_patch(repo, source["hidden_tests"]),
                test_command=source["test_command"].format(python=shlex.quote(sys.executable)),
            )
        )
        for agent, files in source["patches"].items():
            predictions.append(Prediction(instance_id=name, agent=agent, attempt=Attempt(patch=_patch(repo, files))))
    return tasks, predictions


def _patch(repo: Path, files: Mapping[str, str]) -> Blob:
    _stage(repo, files)
    patch = _git(repo, "diff", "--cached")
    _git(repo, "reset", "--quiet", "--hard")
    return Blob.of(patch)


def _stage(repo: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text(text, "utf-8")
    _git(repo, "add", "--all")


def _git(folder: Path, *args: str) -> bytes:
    # The user's Git settings, such as commit signing or diff prefixes, must not reach these repositories.
    done = run_git(folder, *args, env=clean_environment() | _IDENTITY)
    done.check_returncode()
    return done.stdout

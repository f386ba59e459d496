"""The Action's step on `pull_request`: judge the checkout, and write the job's summary, annotations and outputs.

The title, the description and the code are a stranger's. None of them reaches a shell or the runner's own commands.
"""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patchjudge.config import FILE
from patchjudge.diff.branch import Repository
from patchjudge.records.errors import InputError
from patchjudge.records.text import one_line
from patchjudge.report.markdown import block
from patchjudge.report.review import MARKER

LEVELS = {"blocker": "error", "major": "warning", "minor": "notice"}
SANDBOXES = ("native", "docker", "podman")
OUTPUTS = ("review.md", "review.json", "review.sarif", "review.log")
LONGEST_ERROR = 3000


def main() -> int:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    # Away from the checkout, so that no file of the pull request is taken for a setting or a module.
    folder = Path(tempfile.mkdtemp(prefix="patchjudge-review-", dir=os.environ["RUNNER_TEMP"]))
    try:
        command = prepare(event["pull_request"], folder)
    except (InputError, ValueError) as error:
        status, output = 2, str(error)
    else:
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        status, output = done.returncode, done.stdout.decode(errors="replace")

    pause = secrets.token_hex(16)
    print(f"::stop-commands::{pause}\n{output}\n::{pause}::")
    comment, saved = folder / "review.md", folder / "review.json"
    if saved.exists():
        row = json.loads(saved.read_text(encoding="utf-8"))
    else:
        row, status, cause = {}, status or 3, output[-LONGEST_ERROR:]
        comment.write_text(f"{MARKER}\n\n### PatchJudge\n\n**No verdict.**\n\n{block(cause)}\n", encoding="utf-8")
        print(f"::error title=PatchJudge::{escape(one_line(cause))}")
    print(*annotations(row), sep="\n")
    append("GITHUB_STEP_SUMMARY", comment.read_text(encoding="utf-8"))
    outputs = {"verdict": row.get("verdict"), "score": row.get("merge_score"), "folder": folder}
    append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items() if value is not None))
    return status


def prepare(pull: dict[str, Any], folder: Path) -> list[str]:
    """Write the description and the base branch's settings into the folder, and return the command to run there."""
    sandbox, fail_on, test = (os.environ[f"INPUT_{name}"] for name in ("SANDBOX", "FAIL_ON", "TEST"))
    if sandbox not in SANDBOXES:
        raise InputError(f"The input sandbox is {sandbox!r}. A pull request must run in one of {', '.join(SANDBOXES)}.")
    checkout, base = Path(os.environ["GITHUB_WORKSPACE"], os.environ["INPUT_PATH"]), f"origin/{pull['base']['ref']}"
    with Repository.open(checkout) as repository:
        if not repository.ask("merge-base", base, "HEAD"):
            raise InputError(f"The checkout lacks the history of {base}. Give actions/checkout `fetch-depth: 0`.")
        own, top = (repository.read_file(base, str(path)) for path in (Path(repository.folder, FILE), FILE))
    (folder / FILE).write_bytes(own or top or b"")
    description = f"{pull['title']}\n\n{pull['body'] or ''}"
    (folder / "description.md").write_text(description, encoding="utf-8", errors="replace")

    command = [sys.executable, "-I", "-m", "patchjudge", "judge", *shlex.split(os.environ["INPUT_ARGUMENTS"])]
    command += shlex.split(os.environ["INPUT_MODEL_ARGUMENTS"]) if has_secrets(pull) else []
    command += [f"--repo={checkout}", f"--base={base}..HEAD", "--issue=description.md", f"--sandbox={sandbox}"]
    command += [f"--test={test}"] if test.strip() else []
    command += [f"--fail-on={fail_on}"] if fail_on != "never" else []
    return command + [f"--output={name}" for name in OUTPUTS]


def has_secrets(pull: dict[str, Any]) -> bool:
    # A fork that has been deleted is null.
    from_fork = (pull["head"]["repo"] or {}).get("full_name") != pull["base"]["repo"]["full_name"]
    return not from_fork and os.environ.get("GITHUB_ACTOR") != "dependabot[bot]"


def annotations(row: dict[str, Any]) -> Iterator[str]:
    """A workflow command for each finding. GitHub shows only the first ten of a level."""
    for finding in row.get("findings", ()):
        about = {"title": f"PatchJudge: {finding['rule']}", "file": finding["path"], "line": finding["line"]}
        properties = ",".join(f"{name}={escape(str(value), ':,')}" for name, value in about.items() if value)
        yield f"::{LEVELS[finding['severity']]} {properties}::{escape(one_line(finding['message']))}"


def escape(text: str, also: str = "") -> str:
    """As the runner reads a command's message, and with `also` its properties."""
    return "".join(f"%{ord(letter):02X}" if letter in f"%\r\n{also}" else letter for letter in text)


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main())

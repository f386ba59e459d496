"""SWE-bench Pro. Its harness has a script and a log parser for each task, in the folder that `run_scripts` names."""

import json
import shlex
from contextlib import suppress

from patchjudge.records.harness import RESULTS_FOLDER, TESTS_FOLDER
from patchjudge.tasks.sets.common import Columns, DataSet, Missing, Testing, command_for_ids, decoded, listed, required

NAME = "SWE-bench Pro"
ALIASES = {"swe-bench-pro": DataSet("ScaleAI/SWE-bench_Pro")}
_VARIABLES = {
    "ansible/ansible": "export ANSIBLE_DEVEL_WARNING=false PYTHONPATH=$PWD/lib:$PWD/test/lib:$PWD/test:$PYTHONPATH\n",
    "qutebrowser/qutebrowser": "export QT_QPA_PLATFORM=offscreen\n",
}
_PACKAGES = {"ansible/ansible": ("mock", "pytest-mock")}
"""What the images have, and the repository lists only for its own test tool."""
_TAGGED_IN_FULL = "instance_element-hq__element-web-ec0f940ef0e8e3b61078f145f34dc40d1938e6c5-vnan"
_LONGEST_TAG = 128


def recognises(columns: Columns) -> bool:
    return bool(columns.keys() & {"before_repo_set_cmd", "selected_test_files_to_run"})


def standardise(columns: Columns) -> Columns:
    """The agent is given three texts, and some of them are quoted as JSON a second time."""
    parts = [_unquoted(columns["problem_statement"])]
    for name in ("requirements", "interface"):
        if text := _unquoted(columns.get(name)):
            parts.append(f"## {name.capitalize()}\n\n{text}")
    return {"problem_statement": "\n\n".join(parts)}


def testing(columns: Columns) -> Testing:
    repo, base = required(columns, "repo"), columns["base_commit"]
    selected = shlex.quote(",".join(decoded(required(columns, "selected_test_files_to_run"))))
    logs = f"{RESULTS_FOLDER}/stdout {RESULTS_FOLDER}/stderr"
    harness = {
        "workdir": "/app",
        "prepare": f"git checkout --quiet --force {shlex.quote(base)}",
        "prints_test_patch": _prints_test_patch(required(columns, "before_repo_set_cmd")),
        "packages": _PACKAGES.get(repo, ()),
        "results": "parsed",
        "script": (
            f"bash {TESTS_FOLDER}/run_script.sh {selected} >{RESULTS_FOLDER}/stdout 2>{RESULTS_FOLDER}/stderr\n"
            f"status=$?; cat {logs}\npython {TESTS_FOLDER}/parser.py {logs} {RESULTS_FOLDER}/tests.json\nexit $status"
        ),
    }
    command = command_for_ids(listed(columns))
    image = f"jefzda/sweap-images:{columns.get('dockerhub_tag') or _tag(columns['instance_id'], repo)}"
    return Testing(image, command and _VARIABLES.get(repo, "") + command, harness)


def _prints_test_patch(commands: str) -> str:
    """Only the last line counts. It checks the tests out of the fix's commit, with files that `test_patch` lacks."""
    match shlex.split(commands.strip().rpartition("\n")[2]):
        case ["git", "checkout", commit, "--", *paths] if paths and commit.isalnum():
            return f"git diff --binary --no-renames HEAD {commit} -- {shlex.join(paths)}"
    raise Missing("its `before_repo_set_cmd` does not end in `git checkout COMMIT -- FILES`")


def _tag(instance_id: str, repo: str) -> str:
    name, rest = repo.lower().replace("/", "."), instance_id.removeprefix("instance_")
    if instance_id != _TAGGED_IN_FULL:
        name, rest = name.replace(".element-web", ".element"), rest.removesuffix("-vnan")
    return f"{name}-{rest}"[:_LONGEST_TAG]


def _unquoted(text: str | None) -> str:
    if text and text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text, strict=False))
    return text or ""

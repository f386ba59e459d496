"""The `environment` folder of an exported task: a Dockerfile, and the base commit with none of the later history."""

import json
import shlex

from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox import Environment, clones
from patchjudge.sandbox.docker import CHECK_OUT, WORKDIR
from patchjudge.sandbox.native.candidates import override_for
from patchjudge.sandbox.native.environment import NativeEnvironment
from patchjudge.sandbox.shell import in_folder
from patchjudge.util.redact import Secrets

START = ".git/patchjudge-start"
"""The file that names the tree from which the agent starts."""
SNAPSHOT = (
    "(export GIT_INDEX_FILE=$(mktemp -u); git read-tree HEAD"
    " && git add --all -- . ':!*.pyc' ':!*.egg-info/*' ':!*node_modules/*' 2>/dev/null; git write-tree)"
)
"""Prints the hash of the work tree, without what building and testing leave in it."""
_TOOLCHAINS = {
    "go.mod": ("golang:1", "go mod download"),
    "package.json": ("node:20", "if [ -f package-lock.json ]; then npm ci; else npm install --no-package-lock; fi"),
}
_NEEDS_PYTHON = "type python3 || { apt-get update && apt-get install --yes python3; }"


def workdir_of(task: Task) -> str:
    return (task.harness and task.image_has_repository and task.harness.workdir) or WORKDIR


def environment_files(task: Task, settings: Settings, tried: Environment | None) -> dict[str, bytes | str]:
    """A task with no image gets the Python and the packages of the native environment that it was `tried` in."""
    files: dict[str, bytes | str] = {}
    variables: dict[str, str] = {}
    steps: list[str] = []
    if not (image := task.image or settings.image):
        image, steps = _installation(task, tried)
        override, secrets = override_for(task, settings), Secrets.of(settings)
        steps += override.setup
        variables = {name: value for name, value in override.env.items() if secrets.hide(value) == value}
    lines = [f"FROM {_one_word(image)}", "USER root", f"WORKDIR {_one_word(workdir_of(task))}"]
    lines += [f"ENV {_one_word(name)}={json.dumps(value)}".replace("$", "\\$") for name, value in variables.items()]
    lines.append(_run("git config --system --add safe.directory '*'"))
    if task.harness and task.image_has_repository:
        lines += [_run(task.harness.prepare)] if task.harness.prepare else []
    else:
        files["repository.tar"] = clones.base_archive(task, settings)
        lines += [_run("rm -rf .git"), "ADD repository.tar ./", _run(CHECK_OUT)]
    lines += [_run(in_folder(task.folder, step)) for step in steps]
    lines.append(_run(f"{task.harness.activate if task.harness else ''}\n{_NEEDS_PYTHON}\n{SNAPSHOT} >{START}".strip()))
    return files | {"Dockerfile": "\n".join(lines) + "\n"}


def _installation(task: Task, tried: Environment | None) -> tuple[str, list[str]]:
    """A public image to start from, and the commands that install what the tests need."""
    assert tried
    if isinstance(tried, NativeEnvironment) and (python := tried.python):
        steps = [f"pip install --no-cache-dir --no-deps {shlex.join(python.pins)}"] if python.pins else []
        return f"python:3.{python.minor}", steps + (["pip install --no-deps --editable ."] if python.install else [])
    with tried.open() as sandbox:
        for name, (image, install) in _TOOLCHAINS.items():
            if sandbox.read(f"./{task.folder}/{name}") is not None:
                return image, [install]
    return "python:3", ["pip install --no-cache-dir pytest"]


def _run(script: str) -> str:
    """In the form in which no character of the script means anything to Docker."""
    return f"RUN {json.dumps(['bash', '-c', script])}"


def _one_word(text: str) -> str:
    return "".join(text.split())

"""The environment variables and the folder that a sandbox's commands start with."""

import os
import shlex

from patchjudge.records.settings import SandboxSettings

_IMPORT_FROM_PROJECT = """
export PYTHONPATH="$project${PYTHONPATH:+:$PYTHONPATH}"
if [ -d "$project/src" ] && [ ! -e "$project/src/__init__.py" ]; then PYTHONPATH="$project/src:$PYTHONPATH"; fi
"""


def import_from(folder: str) -> str:
    """A channel's set-up for a repository that nobody installed. It also wins over an editable install of another copy.

    `folder` is where the tests run, from the top of the repository.
    """
    places = ["", f"/{folder}"] if folder else [""]
    return "".join(f'project="$workdir"{shlex.quote(place)}{_IMPORT_FROM_PROJECT}' for place in places)


def in_folder(folder: str, script: str) -> str:
    """The script, run in that folder of the repository. The folder may be new in the patch, and absent before it."""
    place = shlex.quote(f"./{folder}")
    return f"mkdir -p {place} && cd {place} || exit\n{script}" if folder else script


def passed_on(settings: SandboxSettings) -> dict[str, str]:
    return {name: os.environ[name] for name in settings.pass_env if name in os.environ}

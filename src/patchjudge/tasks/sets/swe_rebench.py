"""SWE-rebench and SWE-rebench V2. Each row says how to build and test it, in `install_config`."""

import re
import shlex

from patchjudge.tasks.sets.common import (
    CONDA,
    Columns,
    DataSet,
    Missing,
    Testing,
    decoded,
    lines,
    listed,
    pytest_arguments,
    required,
)

NAME = "SWE-rebench"
ALIASES = {
    "swe-rebench": DataSet("nebius/SWE-rebench"),
    "swe-rebench-leaderboard": DataSet("nebius/SWE-rebench-leaderboard"),
    "swe-rebench-v2": DataSet("nebius/SWE-rebench-V2", ("train",)),
}
_RUN_NATIVELY = ("python", "go", "js", "ts")
_PIN = re.compile(r"(?m)^[A-Za-z0-9][\w.-]*==[\w.]+$")
_CHANGED_PYTHON = re.compile(r"(?m)^\+\+\+ b/(\S+\.py)\s")


def recognises(columns: Columns) -> bool:
    return "install_config" in columns


def standardise(columns: Columns) -> Columns:
    """The tests may use names that only `interface` gives."""
    statement, interface = columns.get("problem_statement"), (columns.get("interface") or "").strip()
    if not statement or interface in statement or interface.startswith("No new interface"):
        return {}
    return {"problem_statement": f"{statement}\n\n## Interface\n\n{interface}"}


def testing(columns: Columns) -> Testing:
    config = decoded(required(columns, "install_config"))
    if not (command := lines(config.get("test_cmd"))):
        raise Missing("its `install_config` has no `test_cmd`")
    is_first_version = "python" in config and "language" not in columns
    return _first_version(columns, config, command) if is_first_version else _second_version(columns, command)


def _first_version(columns: Columns, config: Columns, command: str) -> Testing:
    """As in SWE-bench, the command is followed by the test files. Most rows have no image, and run only natively."""
    files = pytest_arguments(listed(columns)) or shlex.join(_CHANGED_PYTHON.findall(columns.get("test_patch") or ""))
    python = re.match(r"3\.\d+", str(config["python"]))
    harness = {
        "workdir": "/testbed",
        "activate": CONDA,
        "python": python and python[0],
        "packages": _PIN.findall(columns.get("requirements") or "") or config.get("pip_packages") or (),
        "without_submodules": "submodule" not in str(config),
    }
    image = columns.get("docker_image") or columns.get("image_name") or ""
    return Testing(image, lines([lines(config.get("eval_commands")), f"{command} {files}"]), harness)


def _second_version(columns: Columns, command: str) -> Testing:
    """The repository is in a folder of its own name, and the commands are whole."""
    image, workdir = required(columns, "image_name"), f"/{required(columns, 'repo').rpartition('/')[2]}"
    harness = {"workdir": workdir, "prepare": "git reset --quiet --hard"}
    if columns.get("language", "python") in _RUN_NATIVELY:
        return Testing(image, command, harness)
    return Testing(image, None, harness | {"script": command})

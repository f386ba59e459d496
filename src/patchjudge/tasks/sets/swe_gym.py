"""SWE-Gym: SWE-bench's classic columns, for eleven other repositories."""

from patchjudge.tasks.sets.common import CONDA, Columns, DataSet, Missing, Testing, listed, pytest_arguments

NAME = "SWE-Gym"
ALIASES = {
    "swe-gym": DataSet("SWE-Gym/SWE-Gym", ("train",)),
    "swe-gym-lite": DataSet("SWE-Gym/SWE-Gym-Lite", ("train",)),
}
_COMMANDS = {
    **dict.fromkeys(("bokeh/bokeh", "dask/dask", "getmoto/moto", "modin-project/modin", "python/mypy"), "pytest -n0"),
    **dict.fromkeys(("facebookresearch/hydra", "iterative/dvc", "pandas-dev/pandas"), "pytest"),
    **dict.fromkeys(("project-monai/monai", "pydantic/pydantic"), "pytest"),
    "conan-io/conan": "export PYTHONPATH=${PYTHONPATH:-}:$PWD\npytest -n0",
}
_EXTRAS = {"getmoto/moto": ("all", "server")}


def recognises(columns: Columns) -> bool:
    return str(columns.get("repo")).lower() in _COMMANDS and columns.keys() >= {"version", "fail_to_pass"}


def standardise(columns: Columns) -> Columns:
    return {}


def testing(columns: Columns) -> Testing:
    if not (arguments := pytest_arguments(listed(columns))):
        raise Missing("its `FAIL_TO_PASS` names no test file")
    image = f"xingyaoww/sweb.eval.x86_64.{columns['instance_id'].replace('__', '_s_').lower()}"
    repo = columns["repo"].lower()
    harness = {"workdir": "/testbed", "activate": CONDA, "extras": _EXTRAS.get(repo, ()), "without_submodules": True}
    return Testing(image, f"{_COMMANDS[repo]} {arguments}", harness)

"""R2E-Gym. A row holds a commit and the runs of its tests as JSON, and neither an id, patches nor lists of tests."""

import re
from collections.abc import Iterator

from patchjudge.tasks.sets.common import Columns, DataSet, Missing, Testing, decoded, required

NAME = "R2E-Gym"
ALIASES = {
    "r2e-gym": DataSet("R2E-Gym/R2E-Gym-Subset", ("train",)),
    "r2e-gym-lite": DataSet("R2E-Gym/R2E-Gym-Lite", ("train",)),
}
_REPOSITORIES = {
    **{name: f"{name}/{name}" for name in ("bokeh", "datalad", "numpy", "scrapy", "sympy")},
    "aiohttp": "aio-libs/aiohttp",
    "coveragepy": "nedbat/coveragepy",
    "orange3": "biolab/orange3",
    "pandas": "pandas-dev/pandas",
    "pillow": "python-pillow/Pillow",
    "pyramid": "Pylons/pyramid",
    "tornado": "tornadoweb/tornado",
}
_TESTS = "r2e_tests"
_MARKS = {"context": " ", "added": "+", "deleted": "-", "note": "\\ "}
_TEST_PATH = re.compile(r"(^|/)([Tt]ests?/|test_[^/]*$)|_test\.py$")
_OWN_RUNNER = re.compile(rf"(?m)^\+\+\+ b/({_TESTS}/\w*unittest\w*_runner\.py)$")
_ISSUE = re.compile(r"\[ISSUE\](.*)\[/ISSUE\]", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PASSED = re.compile(r"(?m)^PASSED (\S*?::.*?)\r?$")
# The image has the hidden tests, and some have the fix, where an agent could read them. Helpers of the tests stay.
_PREPARE = f"""mv run_tests.sh /run_tests.sh; mkdir -p /{_TESTS}; rm -rf {_TESTS} /{_TESTS}/test_* /{_TESTS}/__pycache__
rm -f syn_issue.json expected_test_output.json execution_result.json parsed_commit.json modified_*.json"""
_SCRIPT = f"cp -rn /{_TESTS}/. {_TESTS}\nbash /run_tests.sh"


def recognises(columns: Columns) -> bool:
    return columns.keys() >= {"repo_name", "commit_hash"} and bool(
        columns.keys() & {"expected_output_json", "docker_image"}
    )


def standardise(columns: Columns) -> Columns:
    name, commit = columns["repo_name"], columns["commit_hash"]
    change, runs = (decoded(columns.get(f"{part}_content")) or {} for part in ("parsed_commit", "execution_result"))
    files = (file for file in change.get("file_diffs", ()) if not _TEST_PATH.search(file["header"]["file"]["path"]))
    tests = dict(zip(runs.get("test_file_names", ()), runs.get("test_file_codes", ()), strict=True))
    passing, before = _passing(columns, runs), _passed(runs.get("old_commit_res_stdout"))
    statement = columns.get("problem_statement") or ""
    return {
        "instance_id": columns.get("instance_id") or f"{name}-{commit}",
        "repo": _REPOSITORIES.get(name, ""),
        "base_commit": change.get("old_commit_hash") or f"{commit}^",
        "created_at": change.get("commit_date"),
        "problem_statement": issue[1].strip() if (issue := _ISSUE.search(statement)) else statement,
        "patch": "".join(line for file in files for line in _diff(file)),
        "test_patch": "".join(_new_file(*file) for file in ({"__init__.py": ""} | tests).items()) if tests else None,
        "fail_to_pass": [test for short, test in passing.items() if short not in before] if runs else [],
        "pass_to_pass": [test for short, test in passing.items() if short in before],
    }


def testing(columns: Columns) -> Testing:
    if not columns["test_patch"]:
        raise Missing("its `execution_result_content` holds no test files")
    harness = {"workdir": "/testbed", "prepare": _PREPARE, "script": _SCRIPT}
    return Testing(required(columns, "docker_image"), _command(columns) if columns["repo"] else None, harness)


def _command(columns: Columns) -> str:
    """What the image's script does. Some rows bring a runner for unittest, and Pillow's lack their tests' helper."""
    runner = _OWN_RUNNER.search(columns["test_patch"])
    helper = f"cp Tests/helper.py {_TESTS} || true\n" if columns["repo_name"] == "pillow" else ""
    return f"{helper}python -W ignore {runner[1] if runner else f'-m pytest {_TESTS}'}"


def _passing(columns: Columns, runs: Columns) -> dict[str, str]:
    """The tests that are expected to pass: pytest's ids where the saved log has them, by the set's short names."""
    expected, ids = decoded(columns.get("expected_output_json")) or {}, _passed(runs.get("new_commit_res_stdout"))
    names = (_COLOUR.sub("", name).partition(" - ")[0] for name, status in expected.items() if status == "PASSED")
    return {name: ids.get(name, name) for name in names if name}


def _passed(log: str | None) -> dict[str, str]:
    ids = _PASSED.findall(_COLOUR.sub("", log or ""))
    return {".".join(test.split("::")[1:]).partition(" - ")[0]: test for test in ids}


def _diff(file: Columns) -> Iterator[str]:
    """The lines of one file's diff. A binary file's change is not in the row."""
    if not file["hunks"]:
        return
    path, mode = file["header"]["file"]["path"], file["header"].get("misc_line")
    yield f"diff --git a/{path} b/{path}\n" + (f"{mode}\n" if mode else "")
    yield f"--- {file['minus_file']['path']}\n+++ {file['plus_file']['path']}\n"
    for hunk in file["hunks"]:
        old, new = (hunk["descriptor"][f"{side}_range"] for side in ("old", "new"))
        yield f"@@ -{_range(old)} +{_range(new)} @@\n"
        yield from (f"{_MARKS[line['type']]}{line['content']}\n" for line in hunk["line_group"]["all_lines"])


def _range(lines: Columns) -> str:
    return str(lines["start"]) if lines.get("length") is None else f"{lines['start']},{lines['length']}"


def _new_file(name: str, code: str) -> str:
    path, lines = f"{_TESTS}/{name}", code.removesuffix("\n").split("\n")
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)

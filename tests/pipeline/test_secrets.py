"""What a user passes to a sandbox is in nothing that PatchJudge saves or prints."""

import json
import os
import zlib

from support.commands import patchjudge, write_rows
from support.repos import BUGGY, FIX, FIXED, NEW_TESTS, OLD_TESTS, WRONG_FIX, calc_row, commit, patch
from support.sandboxes import quick_python_in, require

TOKEN = "q7Zr/w9Lx4Kd0PmT2vB8nHs5YcE3uJf6Ga1Ri"
WRITTEN = "Xk29fPq8Lm4Tz"
TESTS = f"""import base64, os, pytest
{NEW_TESTS}

@pytest.mark.parametrize("value", [os.environ["MY_TOKEN"], os.environ["TZ"]])
def test_named(value):
    print(value, base64.b64encode(b"me:" + value.encode()), os.environ["DB_PASSWORD"])
    assert value * add(2, 3) == value * 5
"""


def leaks(*places):
    """Where any 8 characters in a row of a secret are."""
    pieces = {value[start : start + 8].encode() for value in (TOKEN, WRITTEN) for start in range(len(value) - 7)}
    files = [path for place in places for path in place.rglob("*") if path.is_file()]
    return [path for path in files if any(piece in unpacked(path.read_bytes()) for piece in pieces)]


def unpacked(data):
    try:
        return unpacked(zlib.decompress(data, zlib.MAX_WBITS | 32))
    except zlib.error:
        return data


def rows(run):
    return [json.loads(line) for line in patchjudge("export", run).stdout.splitlines()]


def test_a_value_that_tests_print_and_are_named_after_is_in_no_record(tmp_path):
    require("native")
    row = calc_row(
        tmp_path / "repo", python=quick_python_in("native"), test_patch=patch("tests/test_calc.py", OLD_TESTS, TESTS)
    )
    tasks = write_rows(tmp_path / "tasks.jsonl", [row | {"FAIL_TO_PASS": [], "PASS_TO_PASS": []}])
    (tmp_path / "patchjudge.toml").write_text(
        f'pass_env = ["MY_TOKEN", "TZ"]\n[environments."*"]\nenv = {{ DB_PASSWORD = "{WRITTEN}" }}'
    )
    out, run = tmp_path / "out", tmp_path / "out/run"
    env = os.environ | {"MY_TOKEN": TOKEN, "TZ": "America/New_York", "PATCHJUDGE_CACHE": str(out / "cache")}
    said = []
    # The second command grades against the controls that the first one saved.
    for agent, diff in {"wrong": WRONG_FIX, "right": FIX.replace("a + b", "b + a")}.items():
        prediction = {"instance_id": "calc-1", "model_name_or_path": agent, "model_patch": diff}
        predictions = write_rows(tmp_path / f"{agent}.jsonl", [prediction])
        said.append(patchjudge("eval", tasks, predictions, "--out", run, "--checks", "none", env=env, cwd=tmp_path))
    said.append(patchjudge("report", run, "--html", out / "page.html"))
    assert [done.stderr for done in said if done.returncode] == []
    (out / "said").write_text("".join(done.stdout + done.stderr for done in said) + str(rows(run)))
    assert {row["agent"]: row["tests"] for row in rows(run)} == {"wrong": "failed", "right": "passed"}
    assert any(b"test_named[***]" in path.read_bytes() for path in run.glob("*.jsonl"))
    assert leaks(out) == []


def test_judge_prints_no_value(tmp_path):
    repo, out = tmp_path / "repo", tmp_path / "out"
    commit(repo, {"calc.py": FIXED, "tests/test_calc.py": TESTS})
    (repo / "calc.py").write_text(BUGGY)
    (tmp_path / "issue.md").write_text("Tidy `add`.")
    out.mkdir()
    require("native")
    done = patchjudge(
        *("judge", "--issue", tmp_path / "issue.md", "--test", "python -m pytest tests", "--output", out / "a.md"),
        *("--json", "--set", 'pass_env=["MY_TOKEN", "TZ", "DB_PASSWORD"]'),
        env=os.environ | {"MY_TOKEN": TOKEN, "TZ": "UTC", "DB_PASSWORD": WRITTEN},
        cwd=repo,
    )
    (out / "said").write_text(done.stdout + done.stderr)
    assert json.loads(done.stdout)["tests"] == "failed"
    assert leaks(out) == []

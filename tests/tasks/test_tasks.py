import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow
import pyarrow.parquet
import pytest

from patchjudge.diff import parse
from patchjudge.records.errors import InputError
from patchjudge.tasks import complete, load_tasks
from support.repos import BUGGY, FIX, FIXED, calc_row, calc_task, commit, git, patch

CLASSIC = {
    "repo": "acme/calc",
    "instance_id": "acme__calc-1",
    "base_commit": "a" * 40,
    "patch": FIX,
    "test_patch": patch("test_calc.py", None, "def test_add(): ...\r\n"),
    "problem_statement": "`add` subtracts.",
    "hints_text": "",
    "created_at": "2022-03-03T15:14:54Z",
    "version": "1.10",
    "FAIL_TO_PASS": '["test_calc.py::test_add[a b]"]',
    "PASS_TO_PASS": "[]",
    "environment_setup_commit": "b" * 40,
    "difficulty": "<15 min fix",
}
CURRENT = CLASSIC | {
    "image": "acme/calc:latest",
    "eval_script": "#!/bin/bash\npytest\n",
    "log_parser": "parse_log_pytest",
    "eval_type": "pass_and_fail",
}


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def load(folder, *rows):
    (folder / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return load_tasks(folder / "tasks.jsonl")


def test_every_kind_of_file_gives_the_same_task(tmp_path):
    (task,) = load(tmp_path, CURRENT)
    assert (task.fail_to_pass, task.reference.text()) == (("test_calc.py::test_add[a b]",), FIX)
    assert task.eval_script
    respelled = CURRENT | {"FAIL_TO_PASS": list(task.fail_to_pass), "created_at": "2022-03-03 15:14:54"}
    as_python = CURRENT | {"FAIL_TO_PASS": str(list(task.fail_to_pass)), "created_at": 1646320494000}
    for content in (parquet([respelled]), [as_python], CURRENT, {task.instance_id: CURRENT}):
        (tmp_path / "tasks").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
        )
        assert load_tasks(tmp_path / "tasks") == [task]


def test_a_task_folder_gives_the_same_task_and_keeps_to_the_split(tmp_path):
    for id, split in (("acme__calc-1", "test"), ("acme__calc-2", "deprecated")):
        folder = tmp_path / "repo" / "tasks" / id
        folder.mkdir(parents=True)
        names = {"gold.patch": "patch", "test.patch": "test_patch", "eval.sh": "eval_script"}
        for name, column in (names | {"problem_statement.md": "problem_statement"}).items():
            (folder / name).write_bytes(CURRENT[column].encode())
        (folder / "tests.json").write_text(json.dumps({"FAIL_TO_PASS": json.loads(CURRENT["FAIL_TO_PASS"])}))
        short = (
            "repo",
            "base_commit",
            "created_at",
            "version",
            "environment_setup_commit",
            "image",
            "log_parser",
            "eval_type",
        )
        (folder / "task.yaml").write_text("".join(f"{name}: {CURRENT[name]}\n" for name in short) + f"split: {split}\n")
    for folder in ("repo", "repo/tasks", "repo/tasks/acme__calc-1"):
        assert load_tasks(tmp_path / folder) == load(tmp_path, CURRENT)
    with pytest.raises(InputError, match="deprecated, test"):
        load_tasks(tmp_path / "repo", split="dev")


def test_an_own_task_finds_its_repository_from_the_tasks_file(tmp_path):
    row = calc_row(tmp_path / "code" / "calc")
    expected = calc_task(tmp_path / "other").replace(repo=row["repo"], base_commit=row["base_commit"])
    for repo in ("code/calc", "./code/calc/", f"../{tmp_path.name}/code/calc", row["repo"]):
        assert complete(load(tmp_path, row | {"repo": repo})) == [expected]
    for repo in ("acme/calc", "https://example.invalid/calc.git", "git@example.invalid:acme/calc.git"):
        assert load(tmp_path, row | {"repo": repo})[0].repo == repo


def test_an_id_and_an_issue_are_enough_to_judge_and_the_message_says_what_testing_needs(tmp_path):
    tasks = load(tmp_path, {"instance_id": 7, "problem_statement": "Fix it.", "patch": "", "FAIL_TO_PASS": None})
    assert (tasks[0].instance_id, tasks[0].reference) == ("7", None)
    with pytest.raises(InputError, match=r"7 cannot be tested.*test_command.*--no-tests"):
        complete(tasks)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "holds no tasks"),
        ([{"instance_id": "a"}], "line 1: this task has no 'problem_statement'"),
        (
            [CLASSIC, CLASSIC | {"version": "2"}],
            "line 2: acme__calc-1 is also the id of a different task, at .* line 1",
        ),
        ([CLASSIC | {"FAIL_TO_PASS": "test_a, test_b"}], "FAIL_TO_PASS must be a list"),
        ([CLASSIC | {"created_at": "yesterday"}], "created_at is 'yesterday'"),
        ([CLASSIC | {"repo": "a\0b"}], "line 1"),
        ([{"instance_id": "a", "model_patch": ""}], "this is a prediction"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, *rows)


@pytest.mark.parametrize("column", ["patch", "test_patch"])
def test_a_files_name_in_place_of_a_diff_is_refused(tmp_path, column):
    with pytest.raises(InputError, match=f"line 1: {column} must be the text of a diff"):
        load(tmp_path, {"instance_id": "a", "problem_statement": "", column: "fix.diff"})


def test_a_test_command_given_as_words_is_text_that_a_record_can_hold(tmp_path):
    (task,) = load(tmp_path, {"instance_id": "a", "problem_statement": "", "test_command": ["pytest", "\ud800"]})
    assert task.test_command == "pytest '\ufffd'"


def test_a_mistyped_file_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="does not exist"):
        load_tasks("data/tasks.jsonl")


def test_swe_smiths_bug_is_reversed_into_the_fix(tmp_path):
    good = commit(tmp_path, {"calc.py": FIXED, "old.sql": "-- a\nlast"})
    (tmp_path / "old.sql").unlink()
    bad = commit(tmp_path, {"calc.py": BUGGY + "no newline", "new.txt": "++ b\n"})
    row = {
        "instance_id": "calc.1",
        "repo": "swesmith/calc",
        "problem_statement": "",
        "patch": git(tmp_path, "diff", good, bad),
    }
    assert load(tmp_path, row)[0].reference.text() == git(tmp_path, "diff", bad, good) + "\n"


def test_every_sample_of_other_data_sets_loads_with_a_reference(shared_data):
    loaded = {path.stem: load_tasks(path) for path in (shared_data / "tasks" / "other").iterdir()}
    for task in (task for tasks in loaded.values() for task in tasks):
        assert task.problem_statement and parse(task.reference.read()).state == "patch"
    for task in loaded["swe-bench-pro"]:
        assert task.problem_statement.startswith("#") and "\n## Requirements\n\n-" in task.problem_statement


class Hub(BaseHTTPRequestHandler):
    """The three routes that a download uses."""

    COMMIT = "c" * 40

    def do_GET(self):
        parts = unquote(urlsplit(self.path).path).strip("/").removeprefix("api/").split("/")
        name, route, file = "/".join(parts[1:3]), parts[3:4], "/".join(parts[5:])
        if (files := self.server.data_sets.get(name)) is None:
            return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        etags = {path: hashlib.sha1(content).hexdigest() for path, content in files.items()}
        if route == ["resolve"]:
            return self.reply(200, files[file], {"ETag": f'"{etags[file]}"', "X-Repo-Commit": self.COMMIT})
        tree = [{"type": "file", "path": path, "size": len(files[path]), "oid": etags[path]} for path in files]
        info = {"id": name, "sha": self.COMMIT, "siblings": [{"rfilename": path} for path in files]}
        return self.reply(200, json.dumps(tree if route == ["tree"] else info).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


ON_THE_HUB = """
import json, sys
from patchjudge.records.errors import InputError
from patchjudge.tasks import complete, load_tasks

for source, split in json.loads(sys.argv[1]):
    try:
        print(*((task.instance_id, task.log_parser) for task in complete(load_tasks(source, split=split))))
    except InputError as error:
        print(error)
"""


def test_data_sets_come_from_the_hub_and_then_from_its_cache(tmp_path):
    def ask(*sources):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1"}
        command = [sys.executable, "-c", ON_THE_HUB, json.dumps(sources)]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout.splitlines()

    second = {"instance_id": "acme__calc-2"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        server.data_sets = {
            "SWE-bench/SWE-bench_Verified": {"README.md": b"", "data/test-00000-of-00001.parquet": parquet([CURRENT])},
            "SWE-bench/SWE-bench_Lite": {
                "data/dev-00000-of-00002.parquet": parquet([CURRENT]),
                "data/dev-00001-of-00002.parquet": parquet([CURRENT | second]),
                "data/test-00000-of-00001.parquet": parquet([CURRENT | second]),
            },
            "SWE-Gym/SWE-Gym": {"data/train-00000-of-00001.parquet": parquet([CLASSIC | {"repo": "getmoto/moto"}])},
            "acme/classic": {"test.jsonl": json.dumps([CLASSIC, CLASSIC | second]).encode(), "latest.json": b"{}"},
        }
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        verified, shards, classic, no_split, absent, train = ask(
            ("verified", "test"),
            ("lite", "dev"),
            ("acme/classic", "test"),
            ("verified", "dev"),
            ("acme/absent", "test"),
            ("swe-gym", "test"),
        )
        server.shutdown()
    assert verified == "('acme__calc-1', 'parse_log_pytest')"
    assert shards == classic == f"{verified} ('acme__calc-2', 'parse_log_pytest')"
    assert train == "('acme__calc-1', None)"
    assert "--split" in no_split and "neither a file here nor a data set" in absent

    load(tmp_path, CLASSIC | {"instance_id": "acme__calc-3"})
    cached, unreachable = ask(("verified", "test"), (str(tmp_path / "tasks.jsonl"), "test"))
    assert cached == verified
    assert "acme__calc-3 cannot be tested" in unreachable and "Download its parquet file" in unreachable


def test_a_task_with_no_issue_is_named(tmp_path, caplog):
    path = tmp_path / "tasks.jsonl"
    path.write_text('{"instance_id": "a", "problem_statement": "x"}\n{"instance_id": "b", "problem_statement": null}')
    assert len(load_tasks(path)) == 2
    assert "line 2: problem_statement is empty" in caplog.text

"""The real loading code against loopback servers that lay files out as the hub, S3 and GitHub do."""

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
import pytest
from pyarrow import parquet

from patchjudge.records.errors import InputError
from patchjudge.records.task import Task
from patchjudge.validation import sources
from support.repos import FIX, WRONG_FIX

TASKS = {id: Task(instance_id=id, problem_statement="Fix add.") for id in ("a__b-1", "a__b-2", "a__b-3")}
RUN = "20250101_agent"


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(unquote(urlsplit(self.path).path), 404)
        status, content = (content, b"") if isinstance(content, int) else (200, content)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", self.path.partition("/resolve/")[2][:40])
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def publish(server, repo, revision, tables):
    commit = hashlib.sha1(revision.encode()).hexdigest()
    tree = []
    for path, rows in tables.items():
        parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
        server.files[f"/datasets/{repo}/resolve/{commit}/{path}"] = content = buffer.getvalue()
        tree.append({"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()})
    info = {"id": repo, "sha": commit, "siblings": [{"rfilename": path} for path in tables]}
    server.files[f"/api/datasets/{repo}/revision/{revision}"] = json.dumps(info).encode()
    server.files[f"/api/datasets/{repo}/tree/{commit}"] = json.dumps(tree).encode()


def submission(server, cache):
    found = sources.locate(f"swebench:{RUN}", list(TASKS), cache, server.url, f"{server.url}/experiments")
    return [(each.agent, each.patch.decode(), each.resolved) for each in sources.read(found, TASKS).examples]


def test_the_default_sources_and_tasks_come_from_the_hub_once(server, tmp_path):
    tasks = [{"instance_id": id, "problem_statement": "Fix add.", "patch": FIX} for id in TASKS]
    publish(server, "SWE-bench/SWE-bench_Verified", "main", {"data/test-00000-of-00001.parquet": tasks})
    forge = [
        {"ds": json.dumps({"instance_id": id}), "output_patch": text, "reward": reward, "messages": "[]"}
        for id, text, reward in zip(TASKS, (FIX, WRONG_FIX, ""), (1.0, 0.0, 0.0), strict=True)
    ]
    shards = {
        "trajectory/train-00000-of-00002.parquet": forge[:1],
        "trajectory/train-00001-of-00002.parquet": forge[1:],
    }
    publish(server, sources.DATA_SETS["coderforge"].repo, "main", shards)
    o1 = [
        {"issue_name": id, "patch": text, "resolved": resolved, "success": True}
        for id, text, resolved in zip(TASKS, (WRONG_FIX, FIX, FIX), (False, True, None), strict=True)
    ]
    publish(server, sources.DATA_SETS["o1"].repo, "main", {"README.md": [{"not": "parquet by name"}]})
    publish(server, sources.DATA_SETS["o1"].repo, "refs/convert/parquet", {"default/test/0000.parquet": o1})
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path)}

    def validate():
        command = [sys.executable, "-m", "patchjudge", "validate", "--judge-count", "100", "--json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    found = validate()
    assert [(each["name"], each["resolve_rate"]) for each in found["outcomes"]["agents"]] == [
        ("coderforge", 0.5),
        ("o1", 0.5),
    ]
    assert found["left_out"] == {"no patch": 1, "never graded": 1}
    server.asked.clear()
    assert validate() == found
    assert not any("AlexCuadron" in path or "CoderForge" in path for path in server.asked)


def test_a_submission_is_read_from_its_predictions_and_published_results_once(server, tmp_path):
    rows = [{"instance_id": id, "model_patch": FIX, "model_name_or_path": "model"} for id in TASKS]
    results = {"resolved": ["a__b-1"], "no_logs": ["a__b-3"], "no_generation": []}
    server.files[f"/verified/{RUN}/all_preds.jsonl"] = "\n".join(map(json.dumps, rows)).encode()
    server.files[f"/experiments/evaluation/verified/{RUN}/results/results.json"] = json.dumps(results).encode()
    for _ in range(2):
        assert submission(server, tmp_path) == [(RUN, FIX, True), (RUN, FIX, False), (RUN, FIX, None)]
    assert len(server.asked) == 2


def test_a_submission_with_only_logs_is_read_task_by_task(server, tmp_path):
    for id, text in (("a__b-1", FIX), ("a__b-2", WRONG_FIX)):
        server.files[f"/verified/{RUN}/logs/{id}/patch.diff"] = text.encode()
        report = json.dumps({id: {"patch_exists": True, "resolved": text == FIX}}, indent=4)
        server.files[f"/verified/{RUN}/logs/{id}/report.json"] = report.encode()
    assert submission(server, tmp_path) == [(RUN, FIX, True), (RUN, WRONG_FIX, False)]


def test_a_failed_download_is_explained_and_not_cached(server, tmp_path):
    with pytest.raises(InputError, match="Check the submission's name"):
        submission(server, tmp_path)
    server.files[f"/verified/{RUN}/all_preds.jsonl"] = 503
    with pytest.raises(InputError, match=r"503.*local folder"):
        submission(server, tmp_path)


@pytest.mark.parametrize("name", ["swebench:", "swebench:../x", "swebench:a/b"])
def test_a_submissions_name_cannot_leave_the_cache(name):
    with pytest.raises(InputError, match="not a submission's name"):
        sources.check([name])

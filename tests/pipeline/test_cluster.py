"""A real Dask scheduler and worker processes on loopback."""

import socket
import subprocess
import sys
import threading
from collections import Counter

import pytest
from distributed import Client

from patchjudge import pipeline
from patchjudge.pipeline.cluster.worker import images_here
from support.batches import column
from support.model_server import ModelServer, bash, say
from support.programs import calling_program
from support.repos import calc_task
from support.sandboxes import IMAGE, require

KEY = "only-in-the-environment"
STEPS = ["echo once >> notes.txt", "sed -i 's/a - b/a + b/' calc.py"]


def script(request):
    return bash(STEPS[request.step]) if request.step < len(STEPS) else say("Done.")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Its address, its worker processes, and the file that they all log to."""
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", KEY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with (tmp_path / "cluster.log").open("w") as log:
        processes = [
            subprocess.Popen([sys.executable, "-m", "dask", *arguments, *local], stderr=log, cwd=elsewhere)
            for arguments in (
                ["scheduler", "--port", str(port)],
                *[["worker", address, "--no-nanny", "--nthreads", "1"]] * 2,
            )
        ]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, processes[1:], tmp_path / "cluster.log"
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(cluster, tmp_path):
    address, workers, log = cluster
    tasks = [calc_task(tmp_path / name, instance_id=name, problem_statement=f"{name}: mend add.") for name in "ABC"]
    scorer = tmp_path / "notes.py"
    scorer.write_text("def score(result, sandbox):\n    return len(sandbox.read('notes.txt').splitlines())\n")
    both_busy = threading.Barrier(2, action=workers[0].kill)
    lost = []

    def kill_a_worker_mid_attempt(request):
        if request.step == 2 and len(lost) < 2:
            lost.append(request)
            both_busy.wait(120)
        return script(request)

    with ModelServer(script, key=KEY) as server:
        settings = {
            "model": "m",
            "model_url": server.url,
            "sandbox": "none",
            "checks": "none",
            "scorers": [str(scorer)],
        }
        local = pipeline.run(tasks, out=tmp_path / "local", **settings)
        server.requests.clear()
        server.script = kill_a_worker_mid_attempt
        spread = pipeline.run(tasks, out=tmp_path / "spread", cluster=address, **settings)

    assert workers[0].poll() is not None
    assert [result.row() for result in spread.results()] == [result.row() for result in local.results()]
    assert column(spread, "tests") == ["passed"] * 3
    assert column(spread, "scorers") == [{"notes": 1}] * 3
    # Only the call that was in flight on the lost worker is made again.
    assert Counter(request.step for request in server.requests) == {0: 3, 1: 3, 2: 4}
    assert KEY not in log.read_text()


def test_the_runs_limit_holds_across_workers(cluster, tmp_path):
    tasks = [calc_task(tmp_path / name, instance_id=name) for name in "ABCD"]
    with ModelServer([bash("true")]) as server:
        settings = {"model": "m", "model_url": server.url, "sandbox": "none", "run_max_steps": 10}
        run = pipeline.run(tasks, out=tmp_path / "run", cluster=cluster[0], **settings)
    assert len(server.requests) in (10, 11)
    assert pipeline.unfinished(run).retryable == {"attempt": 4}

    # A program's gateway runs in the worker, with the worker's key.
    with ModelServer(script, key=KEY) as server:
        settings |= {"model_url": server.url, "agent_command": calling_program("native"), "run_max_steps": 4}
        settings |= {"sandbox": "native", "tests": False}
        run = pipeline.run(tasks[:3], out=tmp_path / "programs", cluster=cluster[0], **settings)
        assert len(server.requests) in (4, 5)
        run = pipeline.resume(run.path, run_max_steps=100)
    assert (column(run, "patch"), len(server.requests)) == (["captured"] * 3, 9)


def test_a_worker_says_which_images_it_has():
    require("docker")
    assert images_here([IMAGE, "patchjudge-absent:latest"]) == [IMAGE]

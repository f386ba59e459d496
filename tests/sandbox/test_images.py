"""Pull limits, a small disk, mirrors, ARM, and tests that want a network."""

import json
import logging
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patchjudge import pipeline, report
from patchjudge.records.attempt import Attempt, Prediction
from patchjudge.records.errors import Halted
from patchjudge.records.settings import Settings
from patchjudge.report.summary import task_warnings
from patchjudge.sandbox import announce_pulls, choice, environment_for
from patchjudge.sandbox.engine import _storage
from support.repos import FIX, calc_task
from support.sandboxes import require, task_for
from support.verifying import official

GIB = 2**30
# An engine whose images are the files in a folder.
ENGINE = r"""#!/bin/bash
cd "$(dirname "$0")"; echo "$*" >>calls; image=${*: -1}; file=images/${image//\//%}
case $1 in
info) pwd ;;
pull) echo "sha256:$RANDOM" >"$file" ;;
image) cat "$file" ;;
images) ls images | tr % / ;;
rmi) rm "$file" ;;
esac
"""


class Registry(BaseHTTPRequestHandler):
    """Refuses each pull as Docker Hub does past its limit."""

    def do_GET(self):
        self.server.paths.append(self.path)
        refusal = {"errors": [{"code": "TOOMANYREQUESTS", "message": "You have reached your pull rate limit."}]}
        self.send_response(200 if self.path == "/v2/" else 429)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(json.dumps(refusal).encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def predictions(tasks):
    return [Prediction(instance_id=task.instance_id, agent="a", attempt=Attempt(patch=FIX)) for task in tasks]


def published(tmp_path, count):
    task = official(calc_task(tmp_path / "repo"))
    return [task.replace(instance_id=f"t-{number}", image=f"org/t-{number}") for number in range(count)]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """A stand-in for Docker, on a disk of 30 GiB where each image takes 5."""
    folder = tmp_path / "engine"
    (folder / "images").mkdir(parents=True)
    (folder / "docker").write_text(ENGINE)
    (folder / "docker").chmod(0o755)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage._replace(free=(30 - 5 * len(images(folder))) * GIB))
    _storage.cache_clear()
    yield folder
    _storage.cache_clear()
    choice._require.cache_clear()


def images(disk):
    return sorted(path.name.replace("%", "/") for path in (disk / "images").iterdir())


def pulls(disk):
    return [line for line in (disk / "calls").read_text().splitlines() if line.startswith("pull")]


def test_a_pull_limit_halts_once_with_the_cure_and_uses_no_tries(tmp_path, monkeypatch):
    require("docker")
    monkeypatch.setattr("patchjudge.sandbox.images._BYTES_FOR_ONE_PULL", 0)
    tasks = published(tmp_path, 4)
    with serving() as server:
        settings = Settings(sandbox="docker", registry=f"127.0.0.1:{server.server_port}/hub", max_tries=1, workers=1)
        run = pipeline.evaluate(tasks, predictions(tasks), settings, out=tmp_path / "run")
    # The second task's image is fetched ahead, while the first is.
    assert {path.split("/")[4] for path in server.paths if path.startswith("/v2/hub/")} in (
        {"t-0"},
        {"t-1"},
        {"t-0", "t-1"},
    )
    left = pipeline.unfinished(run)
    ((cause, count),) = left.causes.items()
    assert (count, left.retryable.total(), left.out_of_tries.total()) == (4, 4, 0)
    assert "limit on pulls" in cause and "docker login" in cause


def test_only_pulled_images_that_are_not_in_use_make_room_and_the_oldest_go_first(tmp_path, disk):
    (disk / "images/org%t-0").write_text("sha256:mine")
    settings = Settings(sandbox="docker", keep_free_gb=12)
    own, held, *others = published(tmp_path, 6)
    environment_for(own, settings).close()
    with environment_for(held, settings):
        for task in others:
            environment_for(task, settings).close()
    assert images(disk) == ["org/t-0", "org/t-1", "org/t-4", "org/t-5"]


def test_a_name_that_the_user_has_since_taken_is_kept(tmp_path, disk):
    settings = Settings(sandbox="docker", keep_free_gb=100)
    first, second = published(tmp_path, 2)
    environment_for(first, settings).close()
    (disk / "images/org%t-0").write_text("sha256:mine")
    environment_for(second, settings).close()
    assert images(disk) == ["org/t-0", "org/t-1"]


def test_a_disk_with_no_room_for_an_image_halts_before_the_pull(tmp_path, disk):
    for number in range(6):
        (disk / f"images/mine-{number}").touch()
    with pytest.raises(Halted, match=r"0\.0 GiB is free in .*Make room"):
        environment_for(published(tmp_path, 1)[0], Settings(sandbox="docker"))
    assert pulls(disk) == []


def test_the_disk_is_estimated_first(tmp_path, disk, caplog):
    (disk / "images/org%t-0:latest").touch()
    with caplog.at_level(logging.INFO, "patchjudge"):
        announce_pulls(published(tmp_path, 501), Settings(sandbox="docker"))
    assert caplog.messages[0].startswith("500 images are to be pulled, roughly 204 GiB. 25.0 GiB is free in ")
    assert "pulled earlier are removed" in caplog.text


@pytest.mark.parametrize(
    ("image", "machine", "pull"),
    [
        ("org/a", "x86_64", "-- mirror.test/hub/org/a"),
        ("docker.io/python:3", "x86_64", "-- mirror.test/hub/library/python:3"),
        ("other.test/org/a", "aarch64", "--platform=linux/amd64 -- other.test/org/a"),
        ("org/a.arm64", "aarch64", "-- mirror.test/hub/org/a.arm64"),
    ],
)
def test_a_mirror_serves_docker_hub_and_arm_asks_for_x86(tmp_path, disk, monkeypatch, image, machine, pull):
    monkeypatch.setattr("platform.machine", lambda: machine)
    task = published(tmp_path, 1)[0].replace(image=image)
    for _ in range(2):
        environment_for(task, Settings(sandbox="docker", registry="mirror.test/hub/")).close()
    assert pulls(disk) == [f"pull --quiet {pull}"]


def test_the_summary_names_tasks_that_want_a_network_and_the_setting_gives_them_one(tmp_path):
    require("native")
    with serving() as server:
        # A native sandbox with no network has a loopback of its own, where nothing listens.
        fetch = f"(: </dev/tcp/127.0.0.1/{server.server_port}) || {{ echo Network is unreachable; exit 1; }}"
        task = task_for("none", tmp_path / "repo")
        tasks = [task.replace(test_command=f"{fetch}; {task.test_command}")]

        def evaluate(**changes):
            settings = Settings(sandbox="native", checks="none", **changes)
            return pipeline.evaluate(tasks, predictions(tasks), settings, out=tmp_path / "run")

        (warning,) = task_warnings(report.summarise([evaluate()]).attempts)
        assert "need a network: calc-1." in warning and "test_network=true" in warning
        assert [result.outcome for result in evaluate(test_network=True).results()] == ["passed"]

"""What the native sandbox promises beyond the conformance suite."""

import json
import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from patchjudge.sandbox import environment_for
from support.repos import BUGGY
from support.sandboxes import settings_for, task_for


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return task_for("native", tmp_path_factory.mktemp("repo"))


@pytest.fixture(scope="module")
def environment(task):
    return environment_for(task, settings_for("native", max_processes=32, memory_mb=64))


def test_system_files_are_read_only_and_the_hosts_settings_are_absent(environment):
    with environment.open() as sandbox:
        # Of the host's Python, only the folders of code are shown. The one above them may be in the sandbox's /tmp.
        for folder in ("", "/usr", "/etc", f"{sys.prefix}/bin", f"{sys.prefix}/lib"):
            assert b"Read-only file system" in sandbox.run(f"LC_ALL=C touch {folder}/new").output
        assert sandbox.run("ls -A ~; whoami").output == b"sandbox\n"
        assert not sandbox.run("ls /etc/shadow || ls /etc/ssh || ls /run").ok


def test_a_tool_in_the_home_folder_is_shown_without_its_neighbours(task, tmp_path, monkeypatch):
    for name, text in {"bin/check": "#!/bin/sh\necho ran", "credentials": "hunter2"}.items():
        (tmp_path / ".tool" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".tool" / name).write_text(text)
    (tmp_path / ".tool/bin/check").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/.tool/bin:{os.environ['PATH']}")
    with environment_for(task.replace(test_command="check all"), settings_for("native")).open() as sandbox:
        assert sandbox.run(f"check; ls {tmp_path}/.tool").output == b"ran\nbin\n"


def test_a_mount_shows_one_more_folder_read_only(task, tmp_path):
    (tmp_path / "data").write_text("given")
    with environment_for(task, settings_for("native", environments={"*": {"mounts": [tmp_path]}})).open() as sandbox:
        assert sandbox.read(f"{tmp_path}/data") == b"given"
        assert not sandbox.run(f"rm {tmp_path}/data").ok


def test_network_is_there_only_when_asked_for(environment):
    with socket.create_server(("127.0.0.1", 0)) as server:
        for network in (False, True):
            with environment.open(network=network) as sandbox:
                assert sandbox.run(f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}").ok == network


def test_without_an_overlay_each_sandbox_has_a_copy(task):
    environment = environment_for(task, settings_for("native", overlay=False))
    with environment.open() as first:
        assert first.run("echo changed >calc.py && mkdir locked && touch locked/x && chmod 0 locked").ok
    with environment.open() as second:
        assert second.read("calc.py") == BUGGY.encode()


def test_processes_and_temporary_files_are_limited(environment):
    many = "import subprocess; [child.wait() for child in [subprocess.Popen(['sleep', '20']) for _ in range(64)]]"
    with environment.open() as sandbox:
        assert not sandbox.run("head -c 70M /dev/zero >/tmp/large").ok
        assert not sandbox.run(f'python -c "{many}"').ok


def test_it_outlives_the_thread_that_opened_it(environment):
    opened = []
    thread = threading.Thread(target=lambda: opened.append(environment.open()))
    thread.start()
    thread.join()
    with opened[0] as sandbox:
        assert sandbox.run("sleep 0.1").ok


def test_it_dies_with_its_owner_even_when_its_shell_is_stopped(task):
    name = f"child-{os.urandom(8).hex()}"
    owner = f"""
import sys
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.sandbox import environment_for
task = Task(instance_id="t", problem_statement="", repo=sys.argv[1], test_command="true")
sandbox = environment_for(task, Settings()).open()
sandbox.run("kill -STOP 2; exec -a {name[:6]}''{name[6:]} sleep 600")
"""
    settings_for("native")
    with subprocess.Popen([sys.executable, "-c", owner, task.repo]) as process:
        wait_until(lambda: name in processes())
        process.kill()
    wait_until(lambda: name not in processes())


def processes():
    return subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True).stdout


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def doctor(*arguments, **variables):
    command = [sys.executable, "-m", "patchjudge", "doctor", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True).stdout


def test_doctor_finds_the_native_sandbox():
    settings_for("native")
    assert {ability["name"]: ability["ready"] for ability in json.loads(doctor("--json"))}["native"]


def test_doctor_says_how_to_get_what_is_missing(tmp_path):
    said = doctor(PATH=str(tmp_path))
    assert "install the `bubblewrap` package" in said
    assert "--no-tests still judges" in said

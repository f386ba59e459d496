"""Nothing outlives its owner, and nothing of another owner's is touched."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox import SandboxGroup, environment_for, sweep
from patchjudge.sandbox.cleanup import process_label
from patchjudge.sandbox.engine import ENGINES, Engine
from support.sandboxes import eventually, settings_for, task_for

OWNER = """
import pickle, sys
from patchjudge.sandbox import cleanup, environment_for
sandbox = environment_for(*pickle.load(sys.stdin.buffer)).open()
print(cleanup.process_folder(), cleanup._label(cleanup.process_folder()), sandbox.workdir, flush=True)
sandbox.run("sleep 600")
"""


def listed(kind, what, label):
    return Engine(kind)(what, "--all", "--quiet", "--filter", f"label={label}").split()


@pytest.fixture
def busy_owner(tmp_path, monkeypatch):
    """Another process with a command running in a sandbox. Only this test's sweep can see it."""
    (tmp_path / "tmp").mkdir()
    owners = []

    def start(kind):
        work = pickle.dumps((task_for(kind, tmp_path / "repo"), settings_for(kind)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        owner = subprocess.Popen(
            [sys.executable, "-c", OWNER], env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}, **pipes
        )
        owners.append(owner)
        with owner.stdin, owner.stdout:
            owner.stdin.write(work)
            owner.stdin.flush()
            folder, label, workdir = owner.stdout.readline().decode().split()
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
        return owner, Path(folder), label, Path(workdir)

    yield start
    for owner in owners:
        owner.kill()
        owner.wait()


@pytest.mark.parametrize("kind", ENGINES)
def test_a_container_expires_with_its_killed_owner_and_a_sweep_takes_the_rest(busy_owner, kind):
    owner, folder, label, _ = busy_owner(kind)
    sweep()
    assert listed(kind, "ps", label) and listed(kind, "images", label)

    owner.kill()
    owner.wait()
    eventually(lambda: not listed(kind, "ps", label))
    sweep()
    assert not listed(kind, "images", label) and not folder.exists()


def test_a_copy_on_the_host_goes_with_its_killed_owner(busy_owner):
    owner, _, _, workdir = busy_owner("none")
    assert workdir.exists()
    owner.kill()
    eventually(lambda: not workdir.exists())


@pytest.mark.parametrize("kind", ["none", "native", "docker"])
def test_closing_a_group_ends_its_sandboxes_from_another_thread_and_no_others(tmp_path, kind):
    task, settings, group = task_for(kind, tmp_path), settings_for(kind), SandboxGroup()
    with environment_for(task, settings, group) as ours, environment_for(task, settings) as theirs:
        with theirs.open() as other, ThreadPoolExecutor() as pool:
            running = [pool.submit(ours.open().run, "sleep 600") for _ in range(2)]
            group.close_all()
            assert other.run("true").ok
        assert [type(command.exception()) for command in running] == [SandboxError] * 2


@pytest.mark.parametrize("kind", ENGINES)
def test_a_derived_environment_starts_from_its_files_and_closing_leaves_nothing(tmp_path, kind):
    with environment_for(task_for(kind, tmp_path), settings_for(kind, max_processes=20)) as environment:
        label = process_label(Engine(kind))
        before = set(listed(kind, "images", label))
        with environment.derive(lambda shell: shell.write("/opt/ready", b"yes")) as derived, derived.open() as sandbox:
            assert sandbox.read("/opt/ready") == b"yes"
            assert not sandbox.run("sh -c 'for n in $(seq 30); do sleep 600 & done'").ok
    assert set(listed(kind, "images", label)) == before

import os
import shutil
import sys

import pytest

from patchjudge.records.errors import InputError, SandboxError
from patchjudge.records.settings import Settings
from patchjudge.sandbox import choice, environment_for, preflight
from support.repos import calc_task, commit
from support.sandboxes import IMAGE, require, settings_for


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("patchjudge.sandbox.native.bubblewrap.why_unavailable", lambda: "bubblewrap is not installed")
    choice._require.cache_clear()


def test_auto_takes_a_container_for_a_task_with_an_image_and_else_native(tmp_path):
    require("docker")
    require("native")
    task = calc_task(tmp_path)
    assert environment_for(task.replace(image=IMAGE), Settings()).info.sandbox == "docker"
    assert environment_for(task, Settings()).info.sandbox == "native"


def test_auto_never_runs_on_the_host_and_explains_the_choices(tmp_path, request):
    task = calc_task(tmp_path / "repo", image=IMAGE)
    request.getfixturevalue("bare_machine")
    with pytest.raises(SandboxError, match=r"docker is not installed; podman .*; bubblewrap .*--sandbox none"):
        preflight([task], Settings())


def test_a_container_needs_an_image_from_the_task_or_the_settings(tmp_path):
    task = calc_task(tmp_path)
    with pytest.raises(InputError, match="--set image=NAME"):
        environment_for(task, settings_for("docker", image=None))
    preflight([task], settings_for("docker"))
    assert environment_for(task, settings_for("docker")).info.image is None


def test_preflight_notices_a_full_disk(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr("shutil.disk_usage", lambda _: full)
    with pytest.raises(SandboxError, match="make room"):
        preflight([calc_task(tmp_path)], Settings(sandbox="none"))


def test_none_has_the_callers_path_and_imports_from_its_own_copy(tmp_path):
    commit(tmp_path, {"src/package.py": ""})
    with environment_for(calc_task(tmp_path), Settings(sandbox="none")).open() as sandbox:
        assert sandbox.run('printf %s "$PATH"').tail(10_000) == os.environ["PATH"]
        found = sandbox.run(f"cd /; {sys.executable} -c 'import package; print(package.__file__)'").tail()
        assert found == f"{sandbox.workdir}/src/package.py" != f"{tmp_path}/src/package.py"

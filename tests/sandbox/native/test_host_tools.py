"""Which of this machine's files a command brings into a native sandbox."""

import logging
import os
import shutil
import subprocess
import sys

import pytest

from patchjudge.sandbox import environment_for
from support.sandboxes import settings_for, task_for


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return task_for("native", tmp_path_factory.mktemp("repo"))


@pytest.fixture(scope="module")
def environment(task):
    return environment_for(task, settings_for("native"))


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


@pytest.fixture
def project(tmp_path):
    programs = {"bin/x": "#!/bin/sh\necho ran", "bin/deploy": "#!/bin/sh\necho no"}
    scripts = {"agent.sh": "echo ran", "agent.py": "print('ran')"}
    put(tmp_path, {**programs, **scripts, "lib/private.py": "", "secret.env": ""})
    return tmp_path


def seen(environment, folder):
    with environment.open() as sandbox:
        return sandbox.run(f"find {folder} -type f -printf '%P\\n' 2>/dev/null").output.decode().split()


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("@/bin/x 'never read @/secret.env; @/bin/deploy'", ["bin/x"]),
        ("@/bin/x --config @/secret.env @/bin/deploy # or\\\n", ["bin/x"]),
        ("cd . && A=@/secret.env timeout -s KILL 60 env B=1 @/bin/x 2>&1 | tee log", ["bin/x"]),
        ("# don't run; @/bin/deploy\n@/bin/x <<'END'\n@/bin/deploy\nEND", ["bin/x"]),
        ('echo "$(@/bin/x)" \\\n @/bin/deploy', ["bin/x"]),
        ("bash -euo pipefail @/agent.sh @/secret.env", ["agent.sh"]),
        ("sh -c 'python -u @/agent.py --avoid @/secret.env'", ["agent.py"]),
        ("python -c \"print('ran')\" @/secret.env", []),
    ],
)
def test_an_agent_sees_what_its_command_runs_and_nothing_that_it_mentions(environment, project, command, shown):
    command = command.replace("@", str(project))
    own = environment.for_agent(command)
    with own.open() as sandbox:
        assert sandbox.run(command).output.startswith(b"ran")
    assert seen(own, project) == shown


def test_the_agents_files_are_listed_and_the_tests_do_not_see_them(task, project, caplog):
    caplog.set_level(logging.INFO, "patchjudge")
    command = f"bash {project}/agent.sh"
    environment = environment_for(task, settings_for("native", agent_command=command))
    environment.for_agent(command)
    assert f"The agent can read these paths of this machine: {project}/agent.sh." in caplog.text
    assert seen(environment, project) == []


def test_a_test_command_brings_only_its_program(task, project):
    command = f"{project}/bin/x {project}/bin/deploy; source {project}/secret.env"
    assert seen(environment_for(task.replace(test_command=command), settings_for("native")), project) == ["bin/x"]


def test_a_console_script_runs_through_a_link(environment, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    put(next(tmp_path.glob("venv/lib/*/site-packages")), {"helper.py": "print('ran')"})
    put(tmp_path, {"venv/bin/agent": f"#!{tmp_path}/venv/bin/python\nimport helper", "local/bin/other": "#!/bin/sh"})
    (tmp_path / "local/bin/agent").symlink_to(tmp_path / "venv/bin/agent")
    monkeypatch.setenv("PATH", f"{tmp_path}/local/bin:{os.environ['PATH']}")
    with environment.for_agent("agent").open() as sandbox:
        assert sandbox.run(f"agent; ls {tmp_path}/local/bin").output == b"ran\nagent\n"


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_node_program_finds_its_packages(environment, tmp_path):
    cli = "#!/usr/bin/env node\nrequire('../main.js')"
    modules = {"agent/bin/cli.js": cli, "agent/main.js": "require('dep')", "dep/index.js": "console.log('ran')"}
    put(tmp_path / "lib/node_modules", modules)
    put(tmp_path, {"bin/other": "", "lib/private": ""})
    (tmp_path / "bin/agent").symlink_to("../lib/node_modules/agent/bin/cli.js")
    with environment.for_agent(f"{tmp_path}/bin/agent").open() as sandbox:
        done = sandbox.run(f"{tmp_path}/bin/agent; ls {tmp_path}/bin; ls {tmp_path}/lib")
    assert done.output == b"ran\nagent\nnode_modules\n"


@pytest.mark.parametrize("command", ["echo ran | awk '{print}'", "which sh && echo ran", "echo import cc pager ran"])
def test_a_program_behind_the_systems_links_runs(task, command):
    environment = environment_for(task.replace(test_command=command), settings_for("native"))
    with environment.for_agent(command).open() as sandbox:
        assert sandbox.run(command).output.endswith(b"ran\n")

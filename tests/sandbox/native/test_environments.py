import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from patchjudge.records.base import Blob
from patchjudge.records.errors import DependencyError, Halted, SandboxError, TaskError
from patchjudge.records.task import Task
from patchjudge.sandbox import environment_for
from support.repos import commit, patch
from support.sandboxes import settings_for

PYTHON = f"3.{sys.version_info.minor}"
# Stands in for pip and a build backend: it leaves what an editable install does, and notes whether it had network.
PIP = """
import pathlib, socket, sysconfig
site = pathlib.Path(sysconfig.get_path("purelib"))
metadata = pathlib.Path("METADATA").read_text()
(site / "widget.pth").write_text("/testbed/src")
(site / "widget-1.dist-info").mkdir(exist_ok=True)
(site / "widget-1.dist-info/METADATA").write_text(metadata)
with open(site / "installs", "a") as notes:
    print([name for _, name in socket.if_nameindex()], file=notes)
"""
METADATA = """Name: widget
Version: 1
Requires-Dist: gear
Requires-Dist: widget[speed]; extra == "test"
Requires-Dist: never-published; extra == "test"
Requires-Dist: plugin; extra == "speed"
Requires-Dist: manual; extra == "docs"
"""
FILES = {"setup.py": "", "setup.cfg": "[metadata]\nname = widget", "METADATA": METADATA, "src/widget.py": "SIZE = 1\n"}


@pytest.fixture(scope="module", autouse=True)
def packages(index):
    index.publish("pip", "1", "2019-01-01", files={"pip/__init__.py": "", "pip/__main__.py": PIP})
    for name in ("setuptools", "wheel", "manual", "widget", "gear"):
        index.publish(name, "1", "2019-01-01")
    index.publish("pytest", "1", "2019-01-01")
    index.publish("plugin", "1", "2019-01-01", requires=["widget"])
    index.publish("gear", "2", "2026-06-01")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def build(cache, tmp_path_factory):
    def build(files=FILES, day=datetime(2026, 1, 1, tzinfo=UTC), script=None, test_patch=None, **override):
        repo = tmp_path_factory.mktemp("repo")
        with pytest.MonkeyPatch.context() as variables:
            variables.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
            base = commit(repo, files)
        command = {"eval_script": script} if script else {"test_command": "python check.py"}
        command |= {"test_patch": Blob.of(test_patch)} if test_patch else {}
        task = Task(instance_id="w", problem_statement="", repo=str(repo), base_commit=base, created_at=day, **command)
        return environment_for(task, settings_for("native", cache=cache, environments={"*": override}))

    return build


@pytest.fixture(scope="module")
def environment(build):
    return build(python=PYTHON)


def output(environment, command):
    with environment.open() as sandbox:
        return sandbox.run(command).output.decode().strip()


def version(environment, module="gear"):
    return output(environment, f"python -c 'import {module}; print({module}.VERSION)' 2>/dev/null")


def test_packages_are_those_of_the_tasks_date_and_a_later_date_is_the_alternative(environment):
    assert version(environment) == "1"
    assert [version(other) for other in environment.alternatives()] == ["2"]


def test_a_patchs_build_may_leave_no_link_out_of_its_sandbox(build, tmp_path):
    site = f"/opt/venv/lib/python{PYTHON}/site-packages"
    environment = build(python=PYTHON, install=f"[ ! -e new ] || ln -s {tmp_path}/mine {site}/siblings.pth")

    with pytest.raises(DependencyError, match="not a plain file"):
        environment.with_dependencies_of(patch("new", None, "\n").encode())


def test_the_record_says_what_it_is_and_is_not(environment):
    assert environment.info.image is None
    assert "as of 2026-01-01, without never-published; not an official image" in environment.info.description


def test_test_extras_are_installed_but_never_a_release_of_the_project_itself(environment):
    assert (version(environment, "plugin"), version(environment, "manual")) == ("1", "")
    assert output(environment, "find /opt/packages -iname 'widget*'; git status --short") == ""


def test_the_repository_is_installed_without_network(environment):
    assert output(environment, "cat /opt/venv/lib/*/site-packages/installs") == "['lo']"


def test_an_edit_of_the_same_size_is_not_hidden_by_bytecode(environment):
    edit = (
        "ls src/__pycache__ | wc -l; sed -i s/1/2/ src/widget.py; cd /; python -c 'import widget; print(widget.SIZE)'"
    )
    assert output(environment, edit).split() == ["1", "2"]


def test_tasks_that_resolve_alike_share_their_packages(environment, build, cache):
    layers = set((cache / "python/layers").iterdir())
    build(FILES | {"other.txt": ""}, day=datetime(2026, 2, 1, tzinfo=UTC), python=PYTHON)
    assert set((cache / "python/layers").iterdir()) == layers


def test_a_sandbox_cannot_change_shared_packages(environment):
    assert "Read-only" in output(environment, "touch /opt/packages/lib/*/site-packages/gear.py")


def test_an_official_script_installs_again_only_when_packaging_changed(environment):
    script = "source /opt/miniconda3/bin/activate; conda activate testbed; python -m pip install -e ."
    count = "wc -l </opt/venv/lib/*/site-packages/installs"
    assert output(environment, f"echo >>src/widget.py; {script}; {count}") == "1"
    assert output(environment, f"echo >>setup.py; {script}; {count}") == "2"


def test_a_user_can_override_packages_commands_and_variables(build):
    environment = build(packages=["gear==2"], install="", setup=["echo $WHO >made"], env={"WHO": "me"})
    assert (version(environment), output(environment, "cat made")) == ("2", "me")


def test_a_repository_that_only_lists_requirements_gets_them(build):
    environment = build({"requirements.txt": "gear", "lib.py": "VERSION = 'own'"}, day=None)
    assert (version(environment), version(environment, "lib")) == ("2", "own")


def test_an_application_that_cannot_be_installed_still_gets_its_dependencies(build):
    assert version(build({"pyproject.toml": "[project]\nname = 'app'\ndependencies = ['gear<2']"})) == "1"


def test_a_package_uploaded_after_the_date_gets_its_earliest_release(build, index):
    index.publish("late", "1", "2026-01-20")
    index.publish("late", "2", "2026-06-01")
    environment = build({"requirements.txt": "gear\nlate"})
    assert (version(environment), version(environment, "late")) == ("1", "1")


def test_a_lock_file_decides_the_versions(build):
    lock = '[[package]]\nname = "gear"\nversion = "1"\n'
    assert version(build({"requirements.txt": "gear", "uv.lock": lock}, day=None)) == "1"


def test_a_repository_that_names_no_packages_asks_no_index(build, index):
    index.requests.clear()
    assert "pytest" in output(build({"lib.py": ""}), "python -m pytest --version")
    assert index.requests == []


def test_a_task_that_cannot_be_built_is_not_reproducible(build):
    with pytest.raises(TaskError, match=r"(?s)not reproducible here.*absent-package.*patchjudge\.toml"):
        build(FILES | {"METADATA": METADATA + "Requires-Dist: absent-package\n"}, script="true")


def test_offline_an_official_task_waits_and_a_users_own_takes_the_hosts_tools(build, monkeypatch, caplog):
    monkeypatch.setenv("UV_OFFLINE", "1")
    files = FILES | {"pyproject.toml": "[build-system]\nrequires = ['never-fetched']"}
    with pytest.raises(SandboxError, match="could not get packages"):
        build(files, script="true")
    assert output(build(files), "cd /; python -c 'import pytest, widget; print(widget.SIZE)'") == "1"
    assert "this machine's own tools" in caplog.text


@pytest.mark.parametrize("folder", ["services/widget", "services/widget/src"])
def test_a_package_of_a_monorepo_is_built_from_its_own_metadata(cache, tmp_path, folder):
    base = commit(tmp_path, {f"services/widget/{name}": text for name, text in FILES.items()} | {"setup.py": "!"})
    task = Task(instance_id="w", problem_statement="", repo=str(tmp_path), base_commit=base, test_command="true")
    settings = settings_for("native", cache=cache, environments={"*": {"python": PYTHON, "setup": ["touch made"]}})
    environment = environment_for(task.replace(folder=folder), settings)
    assert (version(environment, "plugin"), output(environment, f"ls {folder}/made")) == ("1", f"{folder}/made")


@pytest.mark.parametrize(
    "app",
    [
        {"pyproject.toml": "[project]\ndependencies = ['manual']\n[tool.uv.sources]\nmanual = {workspace = true}"},
        {"pyproject.toml": "[tool.poetry.dependencies]\nmanual = {path = '../libs/one'}"},
        {"requirements.txt": "-e ../libs/one"},
    ],
    ids=["uv", "Poetry", "pip"],
)
def test_another_package_of_the_monorepo_comes_from_the_tree(cache, tmp_path, app):
    library = {
        "libs/one/pyproject.toml": "[project]\nname = 'manual'\ndependencies = ['gear<2']",
        "libs/one/src/manual.py": "VERSION = 'own'",
    }
    commit(tmp_path, {f"app/{name}": text for name, text in app.items()} | library)
    task = Task(instance_id="w", problem_statement="", repo=str(tmp_path), folder="app", test_command="true")
    environment = environment_for(task, settings_for("native", cache=cache, environments={"*": {"python": PYTHON}}))
    assert (version(environment, "manual"), version(environment)) == ("own", "1")


def test_a_conda_files_package_is_left_out_if_its_namesake_cannot_be_imported(build, index):
    index.publish("maps", "1", "2019-01-01", files={"maps.py": "raise RuntimeError('You want another project')"})
    files = FILES | {"environment.yml": "name: w\ndependencies:\n  - maps\n  - manual\n", "test_w.py": ""}
    files["METADATA"] = "Name: widget\nVersion: 1\n"

    environment = build(files, test_patch=patch("test_w.py", "", "import maps\nimport manual\n"), python=PYTHON)

    assert version(environment, "manual") == "1"
    assert "No module named 'maps'" in output(environment, "python -c 'import maps'")
    assert "without maps" in environment.info.description


def test_a_build_that_is_interrupted_is_not_taken_for_one_that_failed(build, monkeypatch):
    run = subprocess.run

    def interrupted(argv, **options):
        return subprocess.CompletedProcess(argv, -signal.SIGINT) if "echo step" in argv else run(argv, **options)

    monkeypatch.setattr(subprocess, "run", interrupted)
    with pytest.raises(Halted):
        build(python=PYTHON, install="echo step")

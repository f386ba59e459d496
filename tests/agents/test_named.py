"""Named agents, with stand-in packages from a registry on loopback or from a folder of wheels."""

import io
import json
import shutil
import subprocess
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from patchjudge import pipeline
from patchjudge.agents import choose_agents
from patchjudge.agents.choice import pair
from patchjudge.agents.named.definition import bundled_names, file_of, read_definition
from patchjudge.agents.named.installation import install
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.store import Run
from support import calling_program
from support.commands import patchjudge, write_rows
from support.model_server import ModelServer, bash, error, say
from support.repos import calc_row
from support.sandboxes import require, settings_for, task_for

SED = "sed -i 's/a - b/a + b/' calc.py"
NODE_PROGRAM = """
const { OPENAI_BASE_URL, PATCHJUDGE_MODEL } = process.env;
const body = JSON.stringify({ model: PATCHJUDGE_MODEL, messages: [{ role: "user", content: "Fix it." }] });
fetch(`${OPENAI_BASE_URL}/chat/completions`, { method: "POST", body })
  .then((reply) => reply.json())
  .then(({ choices }) => console.log(require("child_process").execSync(choices[0].message.content).toString()));
"""
NPM_AGENT = """
command = '"$PATCHJUDGE_AGENT_DIR/node" "$PATCHJUDGE_AGENT_DIR/node_modules/stand-in/main.js"'
package = { registry = "npm", name = "stand-in", version = "1.2.3", runtime = "node" }
"""
PYPI_AGENT = """
command = '"$PATCHJUDGE_AGENT_DIR/python" -c "import ssl, stand_in; stand_in.work()"'
package = { registry = "pypi", name = "stand-in", version = "1.2.3", runtime = "python" }
"""


@pytest.fixture
def npm_downloads(tmp_path, monkeypatch):
    """Serves one package, whose install script would leave the file `ran`. The list has the paths that were fetched."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    manifest = {"name": "stand-in", "version": "1.2.3", "scripts": {"postinstall": f"touch {tmp_path}/ran"}}
    archive, downloads = io.BytesIO(), []
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"package.json": json.dumps(manifest), "main.js": NODE_PROGRAM}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            downloads.append(self.path)
            versions = {"1.2.3": manifest | {"dist": {"tarball": f"{url}/stand-in.tgz"}}}
            listing = json.dumps({"name": "stand-in", "versions": versions}).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(archive.getvalue() if self.path.endswith(".tgz") else listing)

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        for name, value in {"registry": url, "cache": tmp_path / "npm", "update_notifier": "false"}.items():
            monkeypatch.setenv(f"npm_config_{name}", str(value))
        yield downloads
        server.shutdown()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    files = {
        "stand_in.py": Path(calling_program.__file__).read_text(),
        "stand_in-1.2.3.dist-info/METADATA": "Metadata-Version: 2.1\nName: stand-in\nVersion: 1.2.3\n",
        "stand_in-1.2.3.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "stand_in-1.2.3.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(tmp_path / "stand_in-1.2.3-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    (tmp_path / "uv.toml").write_text(f"no-index = true\nno-cache = true\nfind-links = ['{tmp_path}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))


def test_a_package_is_installed_once_and_runs_in_an_image_without_its_runtime(tmp_path, npm_downloads):
    file = tmp_path / "mine.toml"
    file.write_text(NPM_AGENT)
    settings, package = settings_for("docker", cache=tmp_path / "cache", tests=False), read_definition(file).package
    with ThreadPoolExecutor() as pool:
        (installed,) = set(pool.map(install, [package] * 3, [settings] * 3))

    look = f"{SED}; command -v node || echo no node; touch $PATCHJUDGE_AGENT_DIR/new || echo read-only"
    with ModelServer([say(look)]) as server:
        task = task_for("docker", tmp_path / "repo")
        run = pipeline.run([task], settings, agent=str(file), model="m", model_url=server.url, out=tmp_path / "run")

    (result,) = run.results()
    assert (result.id.agent, result.attempt.state, result.attempt.usage.calls) == ("mine+m", "captured", 1)
    assert result.row()["agent_version"].startswith("stand-in 1.2.3 on node ")
    assert "no node\nread-only" in list(run.conversation(result.id))[-1].content
    assert npm_downloads.count("/stand-in.tgz") == 1
    assert not (tmp_path / "ran").exists()
    assert subprocess.run(["grep", "-rq", "127.0.0.1", installed.folder / "node_modules"]).returncode == 1

    with pytest.raises(InputError, match=r"Cannot install stand-in 9\.9\.9 from npm"):
        install(package.replace(version="9.9.9", runtime=None), settings)
    assert [path for path in installed.folder.parent.iterdir() if path.is_dir()] == [installed.folder]


def test_several_agents_work_in_one_command_and_halt_and_resume_apart(tmp_path, wheels, monkeypatch):
    require("native")
    monkeypatch.setenv("PATCHJUDGE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine.toml").write_text(PYPI_AGENT)
    tasks = write_rows(tmp_path / "tasks.jsonl", [calc_row(tmp_path / "repo", python="python")])

    def fix(request):
        return [bash(f"git log --all --oneline; {SED}"), say("Done.")][request.step]

    with ModelServer(lambda request: error(401) if request.body["model"] == "a" else fix(request)) as server:
        agents = ["--agent", "builtin", "--model", "a", "--agent", "mine.toml", "--model", "b", "--agent", "none"]
        options = ["--model-url", server.url, "--workers", 1, "--checks", "none", "--out", "run"]
        done = patchjudge("run", tasks, *agents, *options, cwd=tmp_path)
        assert done.returncode == 3, done.stderr
        states = {each.id.agent: (each.resolved, each.answer_search) for each in Run.open(tmp_path / "run").results()}
        assert states == {"a": (None, None), "mine+b": (True, "searched"), "none": (False, None)}

        server.script = fix
        assert [each.resolved for each in pipeline.resume(tmp_path / "run").results()] == [True, True, False]

        paid = len(server.requests)
        again = {"agent": str(tmp_path / "mine.toml"), "model": "b", "model_url": server.url, "checks": "none"}
        task = Run.open(tmp_path / "run").task("calc-1")
        pipeline.run([task], out=tmp_path / "run", **again)
        assert len(server.requests) == paid
        (tmp_path / "mine.toml").write_text(PYPI_AGENT.replace("ssl", "os"))
        with pytest.raises(InputError, match="with another data file"):
            pipeline.run([task], out=tmp_path / "run", **again)


def test_several_agents_share_the_runs_limits_and_no_url_is_saved_with_its_secret(tmp_path):
    with ModelServer([bash("true", cost=1.0)]) as server:
        agents = [{"model": name, "model_url": f"{server.url}?key=sk-0123456789abcdef"} for name in "ab"]
        settings = settings_for("none", agents=agents, run_max_cost=3, max_steps=2, workers=1, tests=False)
        run = pipeline.run([task_for("none", tmp_path / "repo")], settings, out=tmp_path / "run")

    assert [result.attempt.usage.cost for result in run.results()] == [2, 1]
    assert "0123456789abcdef" not in (run.path / "launches.jsonl").read_text()


def test_the_bundled_files_are_pinned_and_are_bash():
    assert bundled_names() == ["claude-code", "codex", "gemini-cli", "mini-swe-agent", "opencode"]
    for definition in (read_definition(file_of(name)) for name in bundled_names()):
        assert definition.package.version
        assert subprocess.run(["bash", "-n"], input=definition.command, text=True).returncode == 0


@pytest.mark.parametrize(
    ("agents", "models", "expected"),
    [
        (["codex", "gold", "opencode"], ["m"], [("codex", "m"), ("opencode", "m"), ("gold", None)]),
        (["codex", "opencode"], ["a", "b"], [("codex", "a"), ("opencode", "b")]),
        ([], ["a", "b"], [("builtin", "a"), ("builtin", "b")]),
        (["gold", "none"], [], [("gold", None), ("none", None)]),
    ],
)
def test_models_go_with_agents_in_order(agents, models, expected):
    assert [(each.agent, each.model) for each in pair(agents, models, [])] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "codx", "model": "m"}, "unknown. Give one of claude-code, codex"),
        ({"agent": "codex"}, "needs a model"),
        ({"agent": "absent.toml", "model": "m"}, "Cannot read the agent's file"),
        ({"agents": [{"agent": "gold"}] * 2}, "Two agents are named gold"),
        ({"agents": [{"agent": "gold"}], "agent_name": "x"}, "agent_name is for one agent"),
        ({"agents": [{"model": "a"}, {"model": "b", "model_url": "http://127.0.0.1:2"}]}, "more than one server"),
    ],
)
def test_a_wrong_choice_is_explained(settings, message, monkeypatch):
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", "a-dummy-key")
    with pytest.raises(InputError, match=message):
        choose_agents(Settings(model_url="http://127.0.0.1:1", **settings))


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [("1.2.3", "1.2", "package"), ("1.2.3", "latest", "package.version"), ("command", "comand", "command")],
)
def test_a_wrong_file_is_explained(tmp_path, old, new, key):
    (tmp_path / "a.toml").write_text(NPM_AGENT.replace(old, new))
    with pytest.raises(InputError, match=f"Correct `{key}` in the agent's file"):
        read_definition(tmp_path / "a.toml")

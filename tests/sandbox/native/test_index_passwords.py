"""A package that is built from source cannot read the password of the index or of the proxy."""

import base64
import io
import sys
import tarfile

import pytest

from patchjudge.records.task import Task
from patchjudge.sandbox import environment_for
from support.repos import commit
from support.sandboxes import settings_for

LOGIN = "me:hunter2%40x"
# Its wheel holds the settings that the build was given.
BACKEND = """
import os, zipfile
def build_wheel(folder, *_, **__):
    import gear
    given = repr([dict(os.environ), open("/etc/uv/uv.toml").read()])
    with zipfile.ZipFile(f"{folder}/nosy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("nosy.py", f"print({given!r})")
        wheel.writestr("nosy-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: nosy\\nVersion: 1\\n")
        wheel.writestr("nosy-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("nosy-1.dist-info/RECORD", "")
    return "nosy-1-py3-none-any.whl"
"""
BUILD = '[build-system]\nrequires = ["gear"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture(scope="module", autouse=True)
def _packages(index):
    for name in ("pip", "setuptools", "pytest", "gear"):
        index.publish(name, "1", "2019-01-01")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"backend.py": BACKEND, "pyproject.toml": BUILD}.items():
            member = tarfile.TarInfo(f"nosy-1/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    index.files["nosy-1.tar.gz"] = ("2019-01-01", packed.getvalue())
    index.login = f"Basic {base64.b64encode(b'me:hunter2@x').decode()}"


@pytest.mark.parametrize(
    ("variables", "config"),
    [
        ({"UV_DEFAULT_INDEX": "http://{login}@{host}/simple"}, ""),
        ({"PIP_INDEX_URL": "http://{login}@{host}/simple"}, ""),
        ({}, '# was hunter2\nindex-url = "http://{login}@{host}/simple"'),
        (
            {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "hunter2@x"},
            '[[index]]\nname = "our-own"\nurl = "http://{host}/simple"\ndefault = true',
        ),
        ({"UV_DEFAULT_INDEX": "http://index.invalid/simple", "HTTP_PROXY": "http://{login}@{host}"}, ""),
    ],
    ids=["uv's variable", "pip's variable", "uv.toml", "a named index", "a proxy"],
)
def test_build_code_is_given_no_password(index, tmp_path, monkeypatch, variables, config):
    words = {"login": LOGIN, "host": f"127.0.0.1:{index.server_port}"}
    for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (variables | {"XDG_CONFIG_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value.format(**words))
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text(config.format(**words))
    commit(tmp_path / "repo", {"pyproject.toml": '[project]\ndependencies = ["nosy"]\n[tool.uv]\npackage = false'})
    task = Task(instance_id="t", problem_statement="", repo=str(tmp_path / "repo"), test_command="true")
    python = {"*": {"python": f"3.{sys.version_info.minor}"}}
    with environment_for(task, settings_for("native", cache=tmp_path / "cache", environments=python)).open() as sandbox:
        given = sandbox.run("python -m nosy").output.decode()
    assert "UV_CACHE_DIR" in given and "hunter2" not in given

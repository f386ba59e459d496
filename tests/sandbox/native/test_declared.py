"""The packages that a project declares, and those that a patch declares in their place."""

import base64
import hashlib
import io
import json
import shutil
import sys
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patchjudge.records.task import Task
from support.repos import commit, patch
from support.verifying import verifying

REQUIRED = "gear\n"
CHECK = "import gear\n"


def pull_request(repo, files, command):
    task = Task(instance_id="pull", problem_statement="", repo=str(repo), test_command=command, pull_request=True)
    return task.replace(base_commit=commit(repo, files))


@pytest.fixture(scope="module")
def verify(index, tmp_path_factory):
    for name in ("pip", "setuptools", "pytest", "gear", "spring"):
        index.publish(name, "1", "2019-01-01")
    index.files["homemade-1.tar.gz"] = ("2019-01-01", b"never fetched")
    files = {"requirements.txt": REQUIRED, "check.py": CHECK}
    task = pull_request(tmp_path_factory.mktemp("repo"), files, "python check.py")
    with verifying(task, "native", environments={"*": {"python": f"3.{sys.version_info.minor}"}}) as verify_one:
        yield lambda line, code="": verify_one(
            patch("requirements.txt", REQUIRED, REQUIRED + line) + patch("check.py", CHECK, f"{CHECK}{code}\n")
        )


def test_a_new_package_is_installed_for_the_patch(verify):
    assert verify("spring\n", "import spring").outcome == "passed"


def test_a_version_that_does_not_exist_fails_the_patch_on_its_line(verify):
    verification = verify("spring>=999\n")

    (finding,) = verification.findings
    assert (verification.outcome, finding.rule, finding.place) == (
        "failed",
        "dependency-unavailable",
        "requirements.txt:2",
    )
    assert "spring>=999" in finding.message


def test_a_patch_cannot_have_a_package_built_from_source(verify, index):
    verification = verify("homemade\n")

    assert (verification.outcome, verification.findings) == ("error", ())
    assert "homemade, which has no wheel" in verification.failure.message
    assert not any("homemade-1" in path for path in index.requests)


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Serves two versions of the npm package `gear`."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    (folder := tmp_path / "registry").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        url, versions = f"http://127.0.0.1:{server.server_port}", {}
        for version in ("1.0.0", "1.1.0"):
            manifest, archive = {"name": "gear", "version": version}, folder / f"-/gear-{version}.tgz"
            archive.parent.mkdir(exist_ok=True)
            with tarfile.open(archive, "w:gz") as packed:
                entry = tarfile.TarInfo("package/package.json")
                entry.size = len(data := json.dumps(manifest).encode())
                packed.addfile(entry, io.BytesIO(data))
            integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
            versions[version] = manifest | {"dist": {"tarball": f"{url}/-/{archive.name}", "integrity": integrity}}
        (folder / "gear").write_text(json.dumps({"name": "gear", "versions": versions}))
        monkeypatch.setenv("npm_config_registry", url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield versions
        server.shutdown()


def test_locked_npm_packages_are_installed_and_a_patch_adds_none_from_elsewhere(registry, tmp_path):
    dist = registry["1.0.0"]["dist"]
    locked = {"version": "1.0.0", "resolved": dist["tarball"], "integrity": dist["integrity"]}
    manifest = json.dumps({"scripts": {"preinstall": "exit 1"}, "dependencies": {"gear": "^1.0.0"}}) + "\n"
    files = {
        "package.json": manifest,
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"node_modules/gear": locked}}),
        "check.js": 'require("assert").equal(require("gear/package.json").version, "1.0.0");\n',
    }

    with verifying(pull_request(tmp_path / "repo", files, "node check.js"), "native") as verify_one:
        newer, missing, foreign = (
            verify_one(patch("package.json", manifest, manifest.replace("^1.0.0", wanted)))
            for wanted in ("^1.1.0", "^9.0.0", "git+file:///gear")
        )

    assert (newer.outcome, "'1.1.0' == '1.0.0'" in newer.log.text()) == ("failed", True)
    assert [finding.rule for finding in missing.findings] == ["dependency-unavailable"]
    assert "not the registry" in foreign.failure.message

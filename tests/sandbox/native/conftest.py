"""A package index on loopback, with upload times, so that uv resolves for real and offline."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def wheel(name, version, requires=(), files=None):
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    contents = {
        **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in contents.items():
            archive.writestr(path, text)
    return packed.getvalue()


class Index(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.files = {}
        self.requests = []
        self.login = None
        self.url = f"http://127.0.0.1:{self.server_port}/simple"

    def publish(self, name, version, day, **contents):
        self.files[f"{name}-{version}-py3-none-any.whl"] = (day, wheel(name, version, **contents))


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        # It also answers as a proxy would, for any host.
        if self.server.login not in (None, self.headers["Authorization"], self.headers["Proxy-Authorization"]):
            self.send_error(401)
            return
        name = self.path.strip("/").rpartition("/")[2]
        listed = [
            {
                "filename": file,
                "url": f"http://{self.headers['Host']}/files/{file}",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
                "upload-time": f"{day}T00:00:00Z",
            }
            for file, (day, data) in self.server.files.items()
            if file.startswith(f"{name.replace('-', '_')}-")
        ]
        page = json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": listed}).encode()
        body = self.server.files[name][1] if name in self.server.files else page
        self.send_response(200 if listed or name in self.server.files else 404)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def index():
    with Index() as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        patch.setenv("UV_DEFAULT_INDEX", server.url)
        patch.setenv("UV_PYTHON_DOWNLOADS", "never")
        patch.setenv("UV_HTTP_RETRIES", "0")
        yield server
        server.shutdown()

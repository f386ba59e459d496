"""Stand-ins on loopback for a package index or a proxy that needs a password.

uv runs the build code of packages, which can read all that uv can. So uv is given a relay's address and a token that
ends with the relay, and the password stays in this process.
"""

import base64
import hmac
import secrets
import select
import shutil
import socket
import ssl
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import IO
from urllib.error import HTTPError
from urllib.parse import SplitResult, unquote, urlsplit

_SECONDS = 300
_ASKED = ("Accept", "Range", "User-Agent")
_ANSWERED = ("Content-Type", "Content-Range", "Accept-Ranges", "Content-Encoding")


@contextmanager
def relay(url: str, *, proxy: bool = False, verify: bool = True) -> Iterator[str]:
    """Yield the URL to use in place of `url`, which holds credentials."""
    target = urlsplit(url)
    with _Relay(target, _ToProxy if proxy else _ToIndex, verify) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield target._replace(scheme="http", netloc=f"relay:{server.token}@{server.address}").geturl()
        finally:
            server.shutdown()


class _Relay(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target: SplitResult, handler: type[BaseHTTPRequestHandler], verify: bool) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.target, self.token = target, secrets.token_hex(16)
        self.address = f"127.0.0.1:{self.server_port}"
        self.origin = f"{target.scheme}://{target.netloc.rpartition('@')[2]}"
        self.login = _basic(unquote(target.username or ""), unquote(target.password or ""))
        self.tls = ssl.create_default_context()
        if not verify:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE


class _Handler(BaseHTTPRequestHandler):
    server: _Relay

    def has_token(self, header: str) -> bool:
        """Other users of the machine can reach the port too."""
        return hmac.compare_digest(self.headers.get(header, "").encode(), _basic("relay", self.server.token).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class _ToIndex(_Handler):
    """Only reads from the index."""

    def do_GET(self) -> None:
        server = self.server
        if not (self.has_token("Authorization") and self.path.startswith("/")):
            self.send_error(HTTPStatus.UNAUTHORIZED)
            return
        headers = {name: self.headers[name] for name in _ASKED if name in self.headers}
        request = urllib.request.Request(server.origin + self.path, headers=headers, method=self.command)
        opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=server.tls), _Redirects(server))
        request.add_unredirected_header("Authorization", server.login)
        try:
            answer = opener.open(request, timeout=_SECONDS)
        except HTTPError as refusal:
            answer = refusal
        except (OSError, HTTPException) as error:
            self.send_error(HTTPStatus.BAD_GATEWAY, explain=str(error))
            return
        with answer, suppress(OSError, HTTPException):
            self.send_response(answer.status)
            is_page = answer.headers.get_content_type().endswith(("html", "json")) and self.command == "GET"
            for name in _ANSWERED if is_page else (*_ANSWERED, "Content-Length"):
                if name in answer.headers:
                    self.send_header(name, answer.headers[name])
            self.end_headers()
            if is_page:
                self.wfile.write(
                    answer.read().replace(f"{server.origin}/".encode(), f"http://{server.address}/".encode())
                )
            else:
                shutil.copyfileobj(answer, self.wfile)

    do_HEAD = do_GET


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The password follows a redirect only within the index's own server."""

    def __init__(self, server: _Relay) -> None:
        self._server = server

    def redirect_request(
        self, req: urllib.request.Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> urllib.request.Request | None:
        request = super().redirect_request(req, fp, code, msg, headers, newurl)
        if request and newurl.startswith(f"{self._server.origin}/"):
            request.add_unredirected_header("Authorization", self._server.login)
        return request


class _ToProxy(_Handler):
    """Passes one request on with the proxy's password, and then the bytes both ways."""

    def do_CONNECT(self) -> None:
        if not self.has_token("Proxy-Authorization"):
            self.send_error(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
            return
        target, secure = self.server.target, self.server.target.scheme == "https"
        self.headers.replace_header("Proxy-Authorization", self.server.login)
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        lines += [] if self.command == "CONNECT" else ["Connection: close"]
        with suppress(OSError):
            far = socket.create_connection((target.hostname, target.port or (443 if secure else 80)), _SECONDS)
            if secure:
                far = self.server.tls.wrap_socket(far, server_hostname=target.hostname)
            with far:
                far.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
                _join(self.connection, far)

    do_GET = do_HEAD = do_CONNECT


def _join(near: socket.socket, far: socket.socket) -> None:
    while ready := select.select([near, far], [], [], _SECONDS)[0]:
        for side in ready:
            if not (data := side.recv(2**16)):
                return
            (far if side is near else near).sendall(data)


def _basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

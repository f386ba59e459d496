"""Giving uv, npm and Go the user's index, proxy and certificate settings in a sandbox, with no password in them.

uv runs the build code of packages, which can read all that uv can. So a URL that needs a password is replaced with that
of an authenticating proxy on loopback. uv gets a token that ends with that proxy, and the password stays in this
process.
"""

import base64
import hmac
import os
import re
import secrets
import select
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import tomllib
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO
from urllib.error import HTTPError
from urllib.parse import SplitResult, quote, unquote, urlsplit

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox.native.project import strings, table

_CONFIG = "/etc/uv/uv.toml"
_PASSED = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|HTTP_\w+)|SSL_CERT_\w+|(https?|all|no)_proxy",
    re.IGNORECASE,
)
_PASSED_TO = {
    tool: re.compile(rf"{own}|SSL_CERT_\w+|(https?|all|no)_proxy", re.IGNORECASE)
    for tool, own in {"npm": "NODE_EXTRA_CA_CERTS|npm_config_offline", "go": "GO(NO)?(PROXY|SUMDB)|GOPRIVATE"}.items()
}
_LOGIN = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)", re.IGNORECASE)
_PROXY = re.compile(r"(https?|all)[_-]proxy", re.IGNORECASE)
_URL = re.compile(r"\w+://[^\s\"',]+")
_COMMENT = re.compile(r"(^|\s)#[^\"'\n]*$|^\s*#.*", re.MULTILINE)

_TIMEOUT_SECONDS = 300
_REQUEST_HEADERS = ("Accept", "Range", "User-Agent")
_RESPONSE_HEADERS = ("Content-Type", "Content-Range", "Accept-Ranges", "Content-Encoding")


@contextmanager
def uv_settings() -> Iterator[tuple[dict[str, str], dict[str, Path]]]:
    """Yield uv's variables, and its files by their paths in the sandbox. They work until the block ends."""
    variables = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    if index := os.environ.get("PIP_INDEX_URL"):
        variables.setdefault("UV_INDEX_URL", index)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")
    text = next((_COMMENT.sub("", file.read_text()) for file in (own, Path(_CONFIG)) if file.exists()), "")
    with ExitStack() as stack:
        proxies = _AuthProxies(stack, variables, text)
        env = {name: proxies.hide(name, value) for name, value in variables.items() if not _LOGIN.fullmatch(name)}
        config = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="patchjudge-")), "uv.toml")
        config.write_text("\n".join(proxies.hide(line.partition("=")[0].strip(), line) for line in text.splitlines()))
        yield proxies.reachable(env), _named_files() | {_CONFIG: config}


@contextmanager
def registry_settings(tool: str) -> Iterator[tuple[dict[str, str], dict[str, Path]]]:
    """The same for `npm` or `go`."""
    variables = {name: value for name, value in os.environ.items() if _PASSED_TO[tool].fullmatch(name)}
    if tool == "npm":
        variables["npm_config_registry"] = npm_registry()
    with ExitStack() as stack:
        proxies = _AuthProxies(stack, variables, "")
        yield proxies.reachable({name: proxies.hide(name, value) for name, value in variables.items()}), _named_files()


def npm_registry() -> str:
    """The user's own. npm is asked outside any project, whose settings could name another."""
    if registry := os.environ.get("npm_config_registry"):  # noqa: SIM112 - npm's own spelling
        return registry
    return subprocess.run(["npm", "config", "get", "registry"], cwd="/", capture_output=True, text=True).stdout.strip()


class _AuthProxies:
    """Starts one authenticating proxy for each URL that needs credentials."""

    def __init__(self, stack: ExitStack, variables: dict[str, str], config_text: str) -> None:
        self._stack = stack
        self.started: dict[tuple[str, bool], str] = {}
        config: dict[str, object] = {}
        with suppress(tomllib.TOMLDecodeError):  # uv reports it.
            config = tomllib.loads(config_text)
        self._logins = _logins(variables, config)
        insecure = [*variables.get("UV_INSECURE_HOST", "").split(), *strings(config.get("allow-insecure-host"))]
        self._insecure = {urlsplit(host if "://" in host else f"//{host}").hostname for host in insecure}

    def hide(self, setting: str, text: str) -> str:
        """The setting's text, with a local proxy in place of each URL that needs credentials."""
        proxy = bool(_PROXY.fullmatch(setting))
        if proxy and "@" in text and "://" not in text:
            text = f"http://{text}"
        return _URL.sub(lambda found: self._replace(found[0], proxy), text)

    def reachable(self, env: dict[str, str]) -> dict[str, str]:
        """The variables, changed so that no proxy of the user's is asked for ours."""
        if not self.started:
            return env
        direct = env.get("NO_PROXY") or env.get("no_proxy")
        return env | dict.fromkeys(("NO_PROXY", "no_proxy"), f"127.0.0.1,{direct}" if direct else "127.0.0.1")

    def _replace(self, url: str, proxy: bool) -> str:
        parts = urlsplit(url)
        if "@" not in parts.netloc and url in self._logins:
            parts = parts._replace(netloc=f"{self._logins[url]}@{parts.netloc}")
        if "@" not in parts.netloc:
            return url
        if parts.scheme not in ("http", "https"):
            raise SandboxError(
                f"The password of the {parts.scheme} server {parts.hostname} cannot be kept from packages that are "
                "built from source. Use an HTTP proxy, or one that needs no password."
            )
        if (url, proxy) not in self.started:
            verify = parts.hostname not in self._insecure
            self.started[url, proxy] = self._stack.enter_context(
                _auth_proxy(parts.geturl(), proxy=proxy, verify=verify)
            )
        return self.started[url, proxy]


def _logins(variables: dict[str, str], config: dict[str, object]) -> dict[str, str]:
    """`user:password` by URL, for the named indexes whose credentials are in variables of their own."""
    listed = " ".join(variables.get(name, "") for name in ("UV_INDEX", "UV_DEFAULT_INDEX"))
    named = dict(re.findall(r"([\w.-]+)=(\w+://\S+)", listed))
    for index in map(table, indexes if isinstance(indexes := config.get("index"), list) else []):
        named.setdefault(index.get("name", ""), index.get("url", ""))
    logins = {}
    for name, url in named.items():
        stem = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", str(name).upper())
        if any(login := [variables.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD")]):
            logins[url] = ":".join(quote(part, safe="") for part in login)
    return logins


def _named_files() -> dict[str, Path]:
    """The certificates and folders of wheels that the variables name."""
    names = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "UV_FIND_LINKS")
    named = [os.environ.get(name, "") for name in names]
    paths = [name for value in named for name in value.split(",") if name.startswith("/") and Path(name).exists()]
    return {name: Path(name) for name in paths if not name.startswith(("/usr/", "/etc/ssl/certs"))}


@contextmanager
def _auth_proxy(url: str, *, proxy: bool = False, verify: bool = True) -> Iterator[str]:
    """Yield the URL to use in place of `url`, which holds credentials."""
    target = urlsplit(url)
    with _AuthProxy(target, _ProxyHandler if proxy else _IndexHandler, verify) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield target._replace(scheme="http", netloc=f"relay:{server.token}@{server.address}").geturl()
        finally:
            server.shutdown()


class _AuthProxy(ThreadingHTTPServer):
    """A loopback server that forwards requests with the token to `target`, adding the real credentials."""

    request_queue_size = 128

    def __init__(self, target: SplitResult, handler: type[BaseHTTPRequestHandler], verify: bool) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.target, self.token = target, secrets.token_hex(16)
        self.address = f"127.0.0.1:{self.server_port}"
        self.origin = f"{target.scheme}://{target.netloc.rpartition('@')[2]}"
        self.login = _basic_auth(unquote(target.username or ""), unquote(target.password or ""))
        self.tls = ssl.create_default_context()
        if not verify:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE


class _Handler(BaseHTTPRequestHandler):
    server: _AuthProxy

    def has_token(self, header: str) -> bool:
        """Other users of the machine can reach the port too."""
        return hmac.compare_digest(
            self.headers.get(header, "").encode(), _basic_auth("relay", self.server.token).encode()
        )

    def log_message(self, format: str, *args: object) -> None:
        pass


class _IndexHandler(_Handler):
    """Only reads from the index."""

    def do_GET(self) -> None:
        server = self.server
        if not (self.has_token("Authorization") and self.path.startswith("/")):
            self.send_error(HTTPStatus.UNAUTHORIZED)
            return
        headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
        request = urllib.request.Request(server.origin + self.path, headers=headers, method=self.command)
        opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=server.tls), _Redirects(server))
        request.add_unredirected_header("Authorization", server.login)
        try:
            response = opener.open(request, timeout=_TIMEOUT_SECONDS)
        except HTTPError as error_response:
            response = error_response
        except (OSError, HTTPException) as error:
            self.send_error(HTTPStatus.BAD_GATEWAY, explain=str(error))
            return
        with response, suppress(OSError, HTTPException):
            self.send_response(response.status)
            is_page = response.headers.get_content_type().endswith(("html", "json")) and self.command == "GET"
            for name in _RESPONSE_HEADERS if is_page else (*_RESPONSE_HEADERS, "Content-Length"):
                if name in response.headers:
                    self.send_header(name, response.headers[name])
            self.end_headers()
            if is_page:
                self.wfile.write(
                    response.read().replace(f"{server.origin}/".encode(), f"http://{server.address}/".encode())
                )
            else:
                shutil.copyfileobj(response, self.wfile)

    do_HEAD = do_GET


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The password follows a redirect only within the index's own server."""

    def __init__(self, server: _AuthProxy) -> None:
        self._server = server

    def redirect_request(
        self, req: urllib.request.Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> urllib.request.Request | None:
        request = super().redirect_request(req, fp, code, msg, headers, newurl)
        if request and newurl.startswith(f"{self._server.origin}/"):
            request.add_unredirected_header("Authorization", self._server.login)
        return request


class _ProxyHandler(_Handler):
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
            upstream = socket.create_connection(
                (target.hostname, target.port or (443 if secure else 80)), _TIMEOUT_SECONDS
            )
            if secure:
                upstream = self.server.tls.wrap_socket(upstream, server_hostname=target.hostname)
            with upstream:
                upstream.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
                _copy_both_ways(self.connection, upstream)

    do_GET = do_HEAD = do_CONNECT


def _copy_both_ways(client: socket.socket, upstream: socket.socket) -> None:
    while ready := select.select([client, upstream], [], [], _TIMEOUT_SECONDS)[0]:
        for side in ready:
            if not (data := side.recv(2**16)):
                return
            (upstream if side is client else client).sendall(data)


def _basic_auth(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

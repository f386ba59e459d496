"""The user's index, proxy and certificate settings, as uv gets them in a sandbox: with no password in them."""

import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from patchjudge.records.errors import SandboxError
from patchjudge.sandbox.python.project import strings, table
from patchjudge.sandbox.python.relay import relay

_CONFIG = "/etc/uv/uv.toml"
_PASSED = re.compile(
    r"UV_(\w*INDEX\w*|FIND_LINKS|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|HTTP_\w+)|SSL_CERT_\w+|(https?|all|no)_proxy",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)", re.IGNORECASE)
_PROXY = re.compile(r"(https?|all)[_-]proxy", re.IGNORECASE)
_URL = re.compile(r"\w+://[^\s\"',]+")
_COMMENT = re.compile(r"(^|\s)#[^\"'\n]*$|^\s*#.*", re.MULTILINE)


@contextmanager
def uv_settings() -> Iterator[tuple[dict[str, str], dict[str, Path]]]:
    """The variables, and the files by their paths inside. They work until the block ends."""
    variables = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    if index := os.environ.get("PIP_INDEX_URL"):
        variables.setdefault("UV_INDEX_URL", index)
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")
    text = next((_COMMENT.sub("", file.read_text()) for file in (own, Path(_CONFIG)) if file.exists()), "")
    with ExitStack() as stack:
        relays = _Relays(stack, variables, text)
        env = {name: relays.hide(name, value) for name, value in variables.items() if not _LOGIN.fullmatch(name)}
        config = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="patchjudge-")), "uv.toml")
        config.write_text("\n".join(relays.hide(line.partition("=")[0].strip(), line) for line in text.splitlines()))
        if relays.started:
            direct = env.get("NO_PROXY") or env.get("no_proxy")
            env |= dict.fromkeys(("NO_PROXY", "no_proxy"), f"127.0.0.1,{direct}" if direct else "127.0.0.1")
        yield env, _named_files() | {_CONFIG: config}


class _Relays:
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
        """The setting's text, with a relay in place of each URL that needs credentials."""
        proxy = bool(_PROXY.fullmatch(setting))
        if proxy and "@" in text and "://" not in text:
            text = f"http://{text}"
        return _URL.sub(lambda found: self._replace(found[0], proxy), text)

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
            self.started[url, proxy] = self._stack.enter_context(relay(parts.geturl(), proxy=proxy, verify=verify))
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
    """The certificates and folders of wheels that uv's variables name."""
    named = [os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "UV_FIND_LINKS")]
    paths = [name for value in named for name in value.split(",") if name.startswith("/") and Path(name).exists()]
    return {name: Path(name) for name in paths if not name.startswith(("/usr/", "/etc/ssl/certs"))}

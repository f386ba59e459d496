"""Where a model is, and which key may go there."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, quote, unquote, urlsplit

from patchjudge.records.errors import InputError
from patchjudge.util.redact import HIDDEN, redact_url, secrets_in

Role = Literal["model", "judge"]
"""Whose model it is, as the settings spell it: `--model-url` and PATCHJUDGE_MODEL_KEY are the agent's."""

OPENAI = "https://api.openai.com/v1"
HUGGING_FACE = "https://router.huggingface.co/v1"


@dataclass(frozen=True, slots=True)
class Endpoint:
    shown: str
    """The base URL without its secrets."""
    variable: str
    """Where its key comes from, for messages."""
    parts: SplitResult = field(repr=False)
    authorization: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def url(self, route: str) -> str:
        base = self.parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        host = self.parts.netloc.rpartition("@")[2]
        return self.parts._replace(netloc=host, path=f"{base}/{route}", fragment="").geturl()


def resolve(model: str, url: str | None, role: Role) -> Endpoint:
    """With no URL: OPENAI_BASE_URL if it is set, else Hugging Face for `owner/name`, else OpenAI."""
    own = f"PATCHJUDGE_{role.upper()}_KEY"
    base = (url or os.environ.get("OPENAI_BASE_URL") or (HUGGING_FACE if "/" in model else OPENAI)).strip()
    if HIDDEN in base:
        base = _restore(base, own, role)
    parts = _split(base)
    variable = own if url and _key(own) else _vendor_variable(parts)
    key = _key(variable) if variable else ""
    if not key and not url and base in (OPENAI, HUGGING_FACE):
        raise InputError(f"{model} is looked for at {base}, which needs {variable}. Set it, or give --{role}-url.")
    secrets = [key, *secrets_in(base), *map(unquote, secrets_in(base))]
    authorization = f"Bearer {key}" if key else None
    if parts.username is not None:
        login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        authorization = f"Basic {login}"
        secrets.append(login)
    return Endpoint(redact_url(base), variable or own, parts, authorization, tuple(filter(None, secrets)))


def _restore(saved: str, variable: str, role: Role) -> str:
    if not (key := _key(variable)):
        raise InputError(
            f"{saved} was saved without its secret. Put the secret in {variable}, or give --{role}-url again."
        )
    return saved.replace(HIDDEN, quote(key, safe=""))


def _vendor_variable(parts: SplitResult) -> str | None:
    host = parts.hostname or ""
    if parts.scheme == "https" and host.endswith(".huggingface.co") and _key("HF_TOKEN"):
        return "HF_TOKEN"
    if _origin(parts) == _origin(_split(os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI)):
        return "OPENAI_API_KEY"
    return "HF_TOKEN" if _origin(parts) == _origin(urlsplit(HUGGING_FACE)) else None


def _origin(parts: SplitResult) -> tuple[str, str | None, int]:
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        scheme, host, _ = _origin(parts)
        if scheme in ("http", "https") and host and url.isascii() and url.isprintable() and " " not in url:
            return parts
    except ValueError:
        pass
    # In a URL that does not parse, there is no telling where a password ends.
    shown = redact_url(url.rpartition("@")[2])
    raise InputError(f"{shown!r} is not a model's base URL. Write it like http://localhost:8000/v1.")


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or a character outside ASCII. Copy the key again.")
    return key

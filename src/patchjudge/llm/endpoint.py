"""Where a model is, which API it speaks, and which key may go there."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from patchjudge.records.errors import InputError
from patchjudge.records.model import Api as Api
from patchjudge.util.redact import HIDDEN, redact_url, secrets_in

Role = Literal["model", "judge"]
"""Whose model it is, as the settings spell it: `--model-url` and PATCHJUDGE_MODEL_KEY are the agent's."""


class Vendor(NamedTuple):
    """A provider that is known by its models' names."""

    id: str
    """As the price table and Pydantic AI spell it."""
    url: str
    keys: tuple[str, ...]
    """The variables that may hold its key."""
    api: Api
    prefix: str
    """A pattern for what names the vendor at the start of a model's name. That part is not sent."""
    models: str = "(?!)"
    """A pattern for the start of the names of the models that it alone sells."""
    url_variable: str = ""

    @property
    def base(self) -> str:
        return os.environ.get(self.url_variable, "").strip() or self.url


# `openai/gpt-oss-120b` and `google/gemma-3-27b-it` are repositories on Hugging Face.
OPENAI = Vendor(
    id="openai",
    url="https://api.openai.com/v1",
    keys=("OPENAI_API_KEY",),
    api="responses",
    prefix="openai/(?!gpt-oss)",
    models=r"gpt-(?!oss)|o\d|codex-",
    url_variable="OPENAI_BASE_URL",
)
ANTHROPIC = Vendor(
    id="anthropic",
    url="https://api.anthropic.com/v1",
    keys=("ANTHROPIC_API_KEY",),
    api="messages",
    prefix="anthropic/",
    models="claude-",
    url_variable="ANTHROPIC_BASE_URL",
)
GOOGLE = Vendor(
    id="google",
    url="https://generativelanguage.googleapis.com/v1beta",
    keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    api="gemini",
    prefix="gemini/|google/(?=gemini)",
    models="gemini-",
    url_variable="GOOGLE_GEMINI_BASE_URL",
)
OPENROUTER = Vendor(
    id="openrouter",
    url="https://openrouter.ai/api/v1",
    keys=("OPENROUTER_API_KEY",),
    api="chat",
    prefix="openrouter/",
    url_variable="OPENROUTER_BASE_URL",
)
HUGGING_FACE = Vendor("huggingface", "https://router.huggingface.co/v1", ("HF_TOKEN",), "chat", "huggingface/(?=.+/)")
VENDORS = (
    OPENAI,
    ANTHROPIC,
    GOOGLE,
    OPENROUTER,
    HUGGING_FACE,
    Vendor("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), "chat", "deepseek/", "deepseek-(?!r1|co)"),
    Vendor("moonshotai", "https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY",), "chat", "moonshot/", "kimi-"),
    Vendor("x-ai", "https://api.x.ai/v1", ("XAI_API_KEY",), "chat", "xai/", "grok-"),
)

MESSAGES_VERSION = {"anthropic-version": "2023-06-01"}
"""The header for the version that compatible servers know. Later ones take no temperature."""

_API_BY_ENDING: dict[str, Api] = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
_VERSION = re.compile(r"/v\d+(alpha|beta)?\d*$")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One model at one server."""

    model: str
    """The name that is sent."""
    apis: tuple[Api, ...]
    """The APIs that the server may speak for this model, the best first."""
    vendor: Vendor | None
    """Whose server it is, or stands in for, if that is known."""
    shown: str
    """The base URL without its secrets."""
    variable: str
    """Where its key comes from, for messages."""
    parts: SplitResult = field(repr=False)
    key: str = field(repr=False)
    authorization: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def url(self, route: str, api: Api = "chat") -> str:
        """The address of a route that follows the API's version, such as `messages` or `models/M:generateContent`."""
        base = self.parts.path.rstrip("/").removesuffix(_ending(self.parts))
        if not base or (api in ("messages", "gemini") and not _VERSION.search(base)):
            base += "/v1beta" if api == "gemini" else "/v1"
        if self.vendor is GOOGLE and api == "chat" and _VERSION.search(base):
            base += "/openai"
        path, _, query = route.partition("?")
        query = "&".join(filter(None, [self.parts.query, query]))
        host = self.parts.netloc.rpartition("@")[2]
        return self.parts._replace(netloc=host, path=f"{base}/{path}", query=query, fragment="").geturl()

    def credentials(self, api: Api) -> dict[str, str]:
        """The headers that carry the key. Proxies differ in which one they read, and vendors want only their own."""
        own = {"messages": "x-api-key", "gemini": "x-goog-api-key"}.get(api)
        headers = {own: self.key} if own and self.key else {}
        if self.authorization and not (headers and self.vendor in (ANTHROPIC, GOOGLE)):
            headers["Authorization"] = self.authorization
        return headers


def resolve(model: str, url: str | None, role: Role = "model", api: Api | None = None) -> Endpoint:
    """With no URL: OPENAI_BASE_URL if it is set, else the vendor that the name points to."""
    own = f"PATCHJUDGE_{role.upper()}_KEY"
    named, name = (None, model) if url else _route(model)
    base = (url or (named or OPENAI).base).strip()
    if HIDDEN in base:
        base = _restore(base, own, role)
    parts = _split(base)
    owner = named or _owner(parts, model)
    variable = own if not owner or (url and _key(own)) else next(filter(_key, owner.keys), owner.keys[0])
    key = _key(variable)
    if not key and named and base == named.url:
        raise InputError(f"{model} is looked for at {base}, which needs {variable}. Set it, or give --{role}-url.")
    secrets = [key, *secrets_in(base), *map(unquote, secrets_in(base))]
    authorization = f"Bearer {key}" if key else None
    if parts.username is not None:
        login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        authorization = f"Basic {login}"
        secrets.append(login)
    vendor = next((each for each in VENDORS if _origin(parts) == _origin(urlsplit(each.url))), None)
    # OPENAI_BASE_URL may be any compatible server. The other vendors' variables name a server that speaks as they do.
    vendor = vendor or (None if owner is OPENAI else owner)
    apis = (api,) if api else _apis(name, parts, vendor)
    return Endpoint(
        name, apis, vendor, redact_url(base), variable, parts, key, authorization, tuple(filter(None, secrets))
    )


def maker(model: str) -> tuple[Vendor | None, str]:
    """The vendor that a model's name points to, and the name that it has there."""
    for vendor in VENDORS:
        if prefix := re.match(vendor.prefix, model):
            return vendor, model[prefix.end() :]
        # A tag or an owner marks open weights, which anybody may serve.
        if re.fullmatch(f"(?:{vendor.models})[^:/]*", model):
            return vendor, model
    return None, model


def _route(model: str) -> tuple[Vendor, str]:
    vendor, name = maker(model)
    has_own_url = vendor is not None and vendor.base != vendor.url
    if OPENAI.base != OPENAI.url and (vendor is OPENAI or not has_own_url):
        return OPENAI, model
    return vendor or (HUGGING_FACE if "/" in model else OPENAI), name


def _owner(parts: SplitResult, model: str) -> Vendor | None:
    """The vendor whose key may go to this URL."""
    if parts.scheme == "https" and (parts.hostname or "").endswith(".huggingface.co") and _key("HF_TOKEN"):
        return HUGGING_FACE
    owners = [vendor for vendor in VENDORS if _origin(parts) == _origin(_split(vendor.base))]
    return next((vendor for vendor in owners if vendor is maker(model)[0]), owners[0] if owners else None)


def _apis(model: str, parts: SplitResult, vendor: Vendor | None) -> tuple[Api, ...]:
    if ending := _ending(parts):
        return (_API_BY_ENDING[ending],)
    if parts.path.rstrip("/").endswith("/openai"):
        return ("chat",)
    if parts.path.rstrip("/").endswith("/anthropic"):
        return ("messages",)
    if vendor:
        return ("responses", "chat") if vendor is OPENAI else (vendor.api,)
    made_by = maker(model)[0]
    if made_by is ANTHROPIC:
        # Only Messages is sure to cache the prompt.
        return "messages", "chat"
    return "chat", "gemini" if made_by is GOOGLE else "responses"


def _ending(parts: SplitResult) -> str:
    return next(filter(parts.path.rstrip("/").endswith, _API_BY_ENDING), "")


def _restore(saved: str, variable: str, role: Role) -> str:
    if not (key := _key(variable)):
        raise InputError(
            f"{saved} was saved without its secret. Put the secret in {variable}, or give --{role}-url again."
        )
    return saved.replace(HIDDEN, quote(key, safe=""))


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

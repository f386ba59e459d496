"""The model's side of the gateway, which all the attempts of a run share: its address, its key and the run's limits."""

import os
import re
import urllib.request
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlencode

from patchjudge.agents.builtin import RunLimits
from patchjudge.agents.gateway.policy import Call
from patchjudge.llm.endpoint import resolve
from patchjudge.llm.transport import THIS_MACHINE, secrets_sent
from patchjudge.llm.usage import Meter, Prices
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.util.redact import HIDDEN, SHORTEST_KEY, redact

_SENT_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|openai-beta|x-stainless-[\w-]+|x-goog-api-client|x-app|x-title"
    r"|http-referer|originator|(x-)?(session|conversation|thread)[_-](id|affinity)"
    r"|x-codex-beta-features|x-openai-internal-codex-responses-lite",
    re.IGNORECASE,
)
"""Any other could pick an account, or tell a proxy where to send the key."""
_GEMINI_VERSION = re.compile(r"/v1(?:alpha|beta)?(?=/models/)")
_SENT_PARAMETERS = ("alt", "beta")


class Upstream:
    """Where calls go, and what the run may still spend."""

    def __init__(self, model: str, settings: Settings, limits: RunLimits) -> None:
        self.endpoint = resolve(model, settings.model_url)
        self.meter = Meter(self.endpoint, Prices.of(settings))
        self.limits, self.budget = limits, limits.budget
        self.budget.spent = self.meter.priced(self.budget.spent)
        self.last_answer = 0.0
        """When a call last succeeded, on the monotonic clock. Once one has, the settings are known to be right."""
        host = self.endpoint.parts.hostname or ""
        is_direct = host in THIS_MACHINE or urllib.request.proxy_bypass(host)
        self.proxy = None if is_direct else urllib.request.getproxies().get(self.endpoint.parts.scheme)
        self._headers = settings.model_headers
        self._keys = [key for key in secrets_sent(self.endpoint, self._headers) if len(key) >= SHORTEST_KEY]
        for name in (*settings.agent_env, *settings.pass_env):
            if any(key in os.environ.get(name, "") for key in self._keys):
                raise InputError(
                    f"{name} holds the model's key, which would be in the sandbox. "
                    "The gateway adds the key outside, so take that name out of `agent_env` and `pass_env`."
                )

    def meter_of(self, model: str) -> Meter:
        """The user's prices are for the run's own model, and not for those of `gateway_models`."""
        return self.meter if model == self.endpoint.model else Meter(replace(self.endpoint, model=model))

    def url(self, call: Call, query: Mapping[str, str]) -> str:
        parameters = urlencode({name: query[name] for name in _SENT_PARAMETERS if name in query})
        url = self.endpoint.url(f"{call.route}?{parameters}", call.form)
        if call.form == "gemini" and call.version != "/":
            # Its versions differ in what they take, so the program's choice stands.
            return _GEMINI_VERSION.sub(call.version, url, count=1)
        return url

    def headers(self, call: Call, given: Mapping[str, str]) -> dict[str, str]:
        sent = {name: value for name, value in given.items() if _SENT_HEADERS.fullmatch(name)}
        every = sent | {"Content-Type": "application/json"} | self.endpoint.credentials(call.form) | self._headers
        return {name.lower(): value for name, value in every.items()}

    def without_key(self, data: bytes) -> bytes:
        """A model's own words keep what merely looks like a key: it may be code that it wrote."""
        for key in self._keys:
            data = data.replace(key.encode(), HIDDEN.encode())
        return data

    def redacted(self, complaint: str) -> str:
        """A server's complaint may quote a part of the key, or the whole request."""
        return redact(complaint, self._keys)

"""What a program may ask of the gateway: which paths, which models, and nothing that has the server use the web.

A model's server can search, fetch and run code for its caller, which would be a network by other means. So tools are
allowed by kind, and a kind that is not known here is refused.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from patchjudge.agents.gateway.apis import CHAT, GEMINI, MESSAGES, RESPONSES, Api, Json, field, objects
from patchjudge.llm.endpoint import Api as ApiName
from patchjudge.records.settings import AgentSettings

_CALLS: dict[str, Api] = {
    "chat/completions": CHAT,
    "responses": RESPONSES,
    "responses/compact": RESPONSES,
    "messages": MESSAGES,
}
_COUNTS: dict[str, Api] = {"messages/count_tokens": MESSAGES, "responses/input_tokens": RESPONSES}
_GEMINI_ROUTE = re.compile(r"models/([\w./-]+):(generateContent|streamGenerateContent|countTokens)")
_VERSION = re.compile(r"(?:/v1(?:alpha|beta)?){0,2}/")
_PLAIN_PATH = re.compile(r"(?:/\w[\w.:-]*)+", re.ASCII)

_PROGRAMS_OWN_TOOLS = re.compile(
    r"function|custom|namespace|local_shell|shell|apply_patch|computer(_use)?(_preview)?|tool_search"
    r"|(bash|text_editor|computer|memory|tool_search_tool_[a-z0-9]+)_\d{8}"
    r"|functionDeclarations|function_declarations"
)
"""The kinds of tool that the program runs itself, or that only choose among its tools."""
_GEMINIS_TOOLS = re.compile(r"google|url_?context|code_?execution|enterprise|retrieval", re.IGNORECASE)
_SERVER_OPTIONS = {
    *("websearchoptions", "searchparameters", "enablesearch", "searchoptions", "plugins", "datasources"),
    *("mcpservers", "container", "prompt", "preset", "cachedcontent", "background"),
}
"""Options that turn such a tool on, name stored settings that may, or put the reply where it cannot be counted."""
_OTHER_MODELS = {"models", "fallbacks"}
_CHECKED = {"model", "tools", "stream", "streamoptions", "messages", "input", "contents"}
_CONVERSATION = ("messages", "input", "contents", "system", "systemInstruction", "system_instruction")
_NESTED = (
    "content",
    "parts",
    "output",
    "source",
    "image_url",
    "video_url",
    "audio_url",
    "file",
    "fileData",
    "file_data",
)
_ADDRESSES = {"url", "image_url", "video_url", "audio_url", "file_url", "file_data", "fileUri", "file_uri"}
_REMOTE = re.compile(r"\s*(?!data:)[a-z][a-z0-9+.-]{0,20}:", re.IGNORECASE)


class Refused(Exception):
    """The gateway does not pass a request on. The message tells the user which setting would allow it."""


@dataclass(frozen=True, slots=True)
class Call:
    """A request that may be passed on."""

    api: Api | None
    """None for a path that `gateway_paths` allows."""
    version: str
    """The start of the program's path, such as `/v1beta`."""
    route: str
    """The rest of it, such as `chat/completions`."""
    model: str
    body: Json
    is_step: bool
    """The model answers it. Counting tokens is free, and is no step."""

    @property
    def form(self) -> ApiName:
        """The API whose addresses and headers it takes."""
        return self.api.name if self.api else "gemini" if self.version == "/v1beta" else "chat"


class Policy:
    """Checks each request against a run's settings. `model` is what the server calls the run's model."""

    def __init__(self, settings: AgentSettings, model: str) -> None:
        self._settings, self._model = settings, model

    def check(self, method: str, path: str, data: bytes) -> Call:
        """Raise Refused unless the request is allowed."""
        version = _VERSION.match(path)
        if not (version and _PLAIN_PATH.fullmatch(path)):
            raise Refused(f"The gateway refused {method} {path}, which is not a path of a model's API.")
        prefix, route = "/" + version[0].strip("/").rpartition("/")[2], path[version.end() :]
        if method == "POST" and (named := _GEMINI_ROUTE.fullmatch(route)):
            model, body = self._allowed_model(named[1]), self._allowed_body(data)
            return Call(GEMINI, prefix, f"models/{model}:{named[2]}", model, body, named[2] != "countTokens")
        if method == "POST" and (api := _CALLS.get(route) or _COUNTS.get(route)):
            body = self._allowed_body(data)
            model = self._allowed_model(body.get("model", self._model))
            return Call(api, prefix, route, model, body | {"model": model}, route in _CALLS)
        if any(fnmatchcase(path, pattern) for pattern in self._settings.gateway_paths):
            body = self._allowed_body(data) if data else {}
            return Call(None, prefix, route, self._allowed_model(body.get("model", self._model)), body, is_step=False)
        raise Refused(f"The gateway refused {method} {path}. To allow it, add the path to `gateway_paths`.")

    def _allowed_model(self, name: object) -> str:
        if name in (self._model, self._settings.model):
            return self._model
        if isinstance(name, str) and any(fnmatchcase(name, pattern) for pattern in self._settings.gateway_models):
            return name
        raise Refused(
            f"The gateway refused the model {name}, since this run's is {self._model}. "
            "To allow it, add it to `gateway_models`."
        )

    def _allowed_body(self, data: bytes) -> Json:
        """What is passed on is this, written out again, so no server can read the bytes in another way."""
        try:
            body = json.loads(data)
            if not isinstance(body, dict):
                raise ValueError
            features = list(self._server_features(body))
        except (ValueError, RecursionError):
            raise Refused("The gateway refused a request whose body is not a JSON object.") from None
        for feature in features:
            if not any(fnmatchcase(feature, pattern) for pattern in self._settings.gateway_tools):
                raise Refused(
                    f"The gateway refused `{feature}`, with which the model's server could reach the web. "
                    "Turn it off in the program, or add it to `gateway_tools`."
                )
        return body

    def _server_features(self, body: Json) -> Iterator[str]:
        for name, value in body.items():
            # Some servers ignore the case of a name.
            plain = name.casefold().replace("_", "")
            if plain in _CHECKED and name != name.casefold():
                raise Refused(f"The gateway refused a request with `{name}`. Write that name in lower case.")
            if plain in _SERVER_OPTIONS and (value or value == {}):
                yield name
            elif plain in _OTHER_MODELS or plain == "model":
                for other in value if isinstance(value, list) else filter(None, [value]):
                    self._allowed_model(other.get("model") if isinstance(other, dict) else _without_folder(other))
        yield from _server_tools(body.get("tools"))
        for name in _CONVERSATION:
            yield from _fetched(body.get(name))


def _without_folder(model: object) -> object:
    return model.removeprefix("models/") if isinstance(model, str) else model


def _server_tools(tools: object) -> Iterator[str]:
    """The kinds among these tools that the server would run. Gemini names a kind by a key, and the rest by `type`."""
    for tool in objects(tools):
        kinds = [str(kind or "custom") for name, kind in tool.items() if name.casefold() == "type"]
        if kinds or "input_schema" in tool or "function" in tool:
            kinds += filter(_GEMINIS_TOOLS.match, tool)  # A proxy may take these beside another kind.
        else:
            kinds = list(tool)
        yield from (kind for kind in kinds if not _PROGRAMS_OWN_TOOLS.fullmatch(kind))
        if kinds == ["shell"] and field(tool, "environment").get("type", "local") != "local":
            yield "hosted_shell"
        yield from _server_tools(tool.get("tools"))


def _fetched(content: object) -> Iterator[str]:
    """`url` for each image or file that the server would download, and the tools that a conversation brings along."""
    pending = objects(content)
    while pending:
        part = pending.pop()
        if str(part.get("type")).endswith("_tool_result"):
            continue  # What an allowed search found. Its addresses are not fetched again.
        for name, value in part.items():
            if isinstance(value, str):
                if name in _ADDRESSES and _REMOTE.match(value):
                    yield "url"
            elif name in _NESTED:
                pending += objects(value)
            elif name == "tools":
                yield from _server_tools(value)

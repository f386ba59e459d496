"""Turning a request into a vendor's format and its reply into a message, both by Pydantic AI.

The library is given no key and no network: its HTTP client ends in this module. So the client alone decides where a key
goes and when to try again, and a reply is saved before it is read. This takes over a second to import, so nothing
imports it before it is needed.
"""

import asyncio
import json
import os
import threading
import warnings
from collections.abc import Coroutine, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter
from pydantic_ai import direct
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.tools import ToolDefinition

from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import MESSAGES_VERSION, OPENROUTER, Api, Vendor, maker
from patchjudge.llm.wire import EMPTY_REPLY, Decoded, Encoded, Tool, document, is_stream
from patchjudge.records.model import Message, ToolCall

T = TypeVar("T")

_NOWHERE = "http://patchjudge.invalid"
_VERBATIM = ModelProfile(thinking_tags=("\0<think>", "\0</think>"), may_tokenize_special_tokens_in_content=False)
"""Code and patches quote a model's own markup, so the library must not edit any text."""
_PARTS: TypeAdapter[list[ModelResponsePart]] = TypeAdapter(list[ModelResponsePart])

_reply: ContextVar[bytes | None] = ContextVar("reply", default=None)
_starting = threading.Lock()

# The library warns of each option that it leaves out. A record keeps those that were sent.
warnings.filterwarnings("ignore", module="pydantic_ai|patchjudge.llm.codec")


class _Captured(BaseException):
    """Carries a request out through the vendor's SDK, which would take any `Exception` for a failed connection."""

    def __init__(self, request: httpx2.Request) -> None:
        self.request = request


def encode(request: Request, dialect: Dialect, vendor: Vendor | None, effort: str | None) -> Encoded:
    """Raise ValueError if the library knows that the model would refuse the request."""
    routed = vendor is OPENROUTER or any(_is_routed(message.native) for message in request.messages)
    with _starting:
        model = _model(dialect.api, request.model, routed)
    messages = _history(dialect.messages(request), dialect.api, model)
    settings = _settings(request, dialect, effort, routed=routed)
    try:
        sent = _run(_capture(model, messages, settings, _parameters(request, dialect, model), dialect.stream))
    except RuntimeError as error:
        raise ValueError(str(error)) from error
    body = document(sent.content) | ({} if dialect.api == "gemini" else {"model": request.model})
    route = sent.url.raw_path.decode().split("/", 2)[2].removesuffix("?beta=true")
    return Encoded(route, {name: value for name, value in sent.headers.items() if name.startswith("anthropic-")}, body)


def decode(api: Api, body: bytes) -> Decoded:
    """Raise ValueError if the body is no reply of that API."""
    with _starting:
        model = _model(api, "any", routed=b'"reasoning_details"' in body)
    try:
        response = _run(_read(model, body))
    except Exception as error:  # The SDKs do not check a reply's shape, so a wrong one can raise anything.
        raise ValueError(str(error)) from error
    calls = [part for part in response.parts if isinstance(part, ToolCallPart)]
    message = Message(
        role="assistant",
        content="".join(part.content for part in response.parts if isinstance(part, TextPart)),
        tool_calls=tuple(ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=_text(call)) for call in calls),
        api=api,
        native=None if all(map(_is_plain, response.parts)) else _PARTS.dump_json(list(response.parts)).decode(),
    )
    details = response.provider_details or {}
    return Decoded(message, response.finish_reason, str(details.get("finish_reason", "")), details.get("refusal"))


def _is_routed(native: str | None) -> bool:
    return native is not None and '"provider_name":"openrouter"' in native


def _is_plain(part: ModelResponsePart) -> bool:
    """Whether a message's text and tool calls hold all of the part."""
    return isinstance(part, TextPart | ToolCallPart) and not (part.id or part.provider_details)


def _text(call: ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) else json.dumps(call.args or {})


def _history(messages: Sequence[Message], api: Api, model: Model) -> list[ModelMessage]:
    history: list[ModelMessage] = []
    tools: dict[str | None, str] = {}
    for message in messages:
        if message.role == "assistant":
            tools |= {call.id: call.name for call in message.tool_calls}
            parts = _response_parts(message, api, model.system)
            history.append(ModelResponse(parts, model_name=model.model_name, provider_name=model.system))
        elif history and isinstance(last := history[-1], ModelRequest):
            last.parts = [*last.parts, _request_part(message, tools)]
        else:
            history.append(ModelRequest([_request_part(message, tools)]))
    return history


def _request_part(message: Message, tools: dict[str | None, str]) -> ModelRequestPart:
    text = message.content.encode(errors="replace").decode()
    if message.role == "tool":
        return ToolReturnPart(tools.get(message.tool_call_id, ""), text, message.tool_call_id or "")
    return SystemPromptPart(text) if message.role == "system" else UserPromptPart(text)


def _response_parts(message: Message, api: Api, provider: str) -> Sequence[ModelResponsePart]:
    if message.native and message.api == api:
        return _native_parts(message.native, provider)
    calls = [ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return [TextPart(message.content or EMPTY_REPLY), *calls] if message.content or not calls else calls


@lru_cache(4096)
def _native_parts(native: str, provider: str) -> Sequence[ModelResponsePart]:
    """The library sends signatures back only to the provider that they came from, which `decode` does not know."""
    parts = _PARTS.validate_json(native)
    for part in parts:
        part.provider_name = provider
    return parts


def _settings(request: Request, dialect: Dialect, effort: str | None, *, routed: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if request.temperature is not None and dialect.temperature:
        settings["temperature"] = request.temperature
    if request.max_tokens and dialect.token_option and dialect.api != "chat":
        settings["max_tokens"] = request.max_tokens
    if effort and dialect.api in ("chat", "responses"):
        settings["openai_reasoning_effort"] = effort
    elif effort:
        settings["thinking"] = effort != "none" and effort
    # Writing to the cache costs extra, which a single question never earns back.
    goes_on = bool(request.tools or not request.schema)
    if dialect.api == "messages":
        # Without a time-out, the SDK refuses to ask for a long reply whole.
        settings |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": goes_on, "timeout": 86_400}
    elif dialect.api == "responses":
        settings["openai_store"] = False
    elif routed:
        settings["cache"] = {"messages": goes_on}
    return settings


def _parameters(request: Request, dialect: Dialect, model: Model) -> ModelRequestParameters:
    parameters = ModelRequestParameters(function_tools=list(map(_definition, request.tools or ())))
    wanted = request.schema and dialect.response_format and dialect.api != "chat"
    if wanted and request.schema and model.profile.get("supports_json_schema_output"):
        parameters.output_mode = "native"
        parameters.output_object = OutputObjectDefinition(request.schema, name="reply", strict=True)
    return parameters


def _definition(tool: Tool) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
    )


@cache
def _model(api: Api, name: str, routed: bool) -> Model:
    """Each vendor's SDK is imported only if it is used."""
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(_answer), trust_env=False, timeout=None)
    if api == "messages":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(
            api_key="none", base_url=_NOWHERE, http_client=http, max_retries=0, default_headers=MESSAGES_VERSION
        )
        return AnthropicModel(maker(name)[1], provider=AnthropicProvider(anthropic_client=client), profile=_VERBATIM)
    if api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        provider = GoogleProvider(api_key="none", base_url=_NOWHERE, http_client=http)
        return GoogleModel(maker(name)[1], provider=provider, profile=_VERBATIM)
    return _openai_model(api, name, routed, http)


def _openai_model(api: Api, name: str, routed: bool, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers import infer_provider_class
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = AsyncOpenAI(api_key="none", base_url=f"{_NOWHERE}/v1", http_client=http, max_retries=0)

    def provider(id: str) -> Any:
        return infer_provider_class(id)(openai_client=client)  # type: ignore[call-arg]

    vendor, own_name = maker(name)
    if api == "responses":
        return OpenAIResponsesModel(own_name, provider=provider("openai"), profile=_VERBATIM)
    if routed:
        from pydantic_ai.models.openrouter import OpenRouterModel

        return OpenRouterModel(
            name if "/" in name else f"any/{name}", provider=provider("openrouter"), profile=_VERBATIM
        )
    if vendor and vendor.id in ("deepseek", "moonshotai"):
        return OpenAIChatModel(own_name, provider=provider(vendor.id), profile=_VERBATIM)
    return OpenAIChatModel(name, provider=OpenAICompatibleProvider("chat", openai_client=client), profile=_VERBATIM)


def _answer(request: httpx2.Request) -> httpx2.Response:
    """Where the library's requests end: with the reply that is being read, or else as the request that is wanted."""
    if (body := _reply.get()) is None:
        raise _Captured(request)
    kind = "text/event-stream" if is_stream(body) else "application/json"
    return httpx2.Response(200, headers={"content-type": kind}, content=body)


async def _capture(
    model: Model, messages: list[ModelMessage], settings: Any, parameters: ModelRequestParameters, stream: bool
) -> httpx2.Request:
    try:
        await _request(model, messages, settings, parameters, stream)
    except _Captured as captured:
        return captured.request
    raise AssertionError("The library made no request.")


async def _read(model: Model, body: bytes) -> ModelResponse:
    _reply.set(body)
    return await _request(model, [ModelRequest([UserPromptPart(".")])], {"max_tokens": 1}, None, is_stream(body))


async def _request(
    model: Model, messages: list[ModelMessage], settings: Any, parameters: ModelRequestParameters | None, stream: bool
) -> ModelResponse:
    options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": parameters, "instrument": False}
    if not stream:
        return await direct.model_request(model, messages, **options)
    async with direct.model_request_stream(model, messages, **options) as response:
        async for _ in response:
            pass
        return response.get()


def _run(work: Coroutine[Any, Any, T]) -> T:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop).result()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, on its own thread, since a caller's thread may be running another."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="model-codec", daemon=True).start()
    return loop

"""The shapes of the replies are those of each vendor's API reference."""

import json

import genai_prices
import pytest

from patchjudge.llm.endpoint import resolve
from patchjudge.llm.usage import Meter, Prices


def stream(*events):
    return b"".join(b"event: e\r\ndata: %b\r\n\r\n" % json.dumps(event).encode() for event in events)


def measured(model, api, body, prices=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Meter(resolve(model, "http://127.0.0.1:1"), prices).usage(api, body)


CHAT = {"prompt_tokens": 10_000, "completion_tokens": 1000}
CACHED = CHAT | {"prompt_tokens_details": {"cached_tokens": 9000}}
RESPONSES = {"input_tokens": 10_000, "input_tokens_details": {"cached_tokens": 9000}, "output_tokens": 1000}
MESSAGES = {"input_tokens": 500, "cache_creation_input_tokens": 500, "cache_read_input_tokens": 9000}
GEMINI = {
    "promptTokenCount": 10_000,
    "cachedContentTokenCount": 9000,
    "candidatesTokenCount": 200,
    "thoughtsTokenCount": 800,
}


@pytest.mark.parametrize(
    ("model", "api", "body", "cache_writes"),
    [
        ("gpt-5", "chat", {"usage": CACHED}, 0),
        ("gpt-5", "chat", stream({"usage": None}, {"usage": CACHED}) + b"data: [DONE]\n\n", 0),
        ("openai/gpt-5", "responses", {"usage": RESPONSES}, 0),
        ("gpt-5", "responses", stream({"response": {"usage": None}}, {"response": {"usage": RESPONSES}}), 0),
        ("claude-sonnet-4-5", "messages", {"usage": MESSAGES | {"output_tokens": 1000}}, 500),
        (
            "claude-sonnet-4-5",
            "messages",
            stream({"message": {"usage": MESSAGES | {"output_tokens": 1}}}, {"usage": {"output_tokens": 1000}}),
            500,
        ),
        ("gemini-2.5-pro", "gemini", {"usageMetadata": GEMINI}, 0),
        ("gemini-2.5-pro", "chat", {"usage": CACHED | {"completion_tokens": 200, "total_tokens": 11_000}}, 0),
    ],
)
def test_cached_and_reasoning_tokens_are_priced_from_the_table(model, api, body, cache_writes):
    usage = measured(model, api, body)
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (10_000, 9000, 1000)
    counts = genai_prices.Usage(
        input_tokens=10_000, cache_read_tokens=9000, cache_write_tokens=cache_writes, output_tokens=1000
    )
    assert usage.cost == float(genai_prices.calc_price(counts, model.removeprefix("openai/")).total_price)


@pytest.mark.parametrize(
    ("model", "usage", "prices", "cost"),
    [
        ("m", CHAT | {"cost": 0.6, "is_byok": True, "cost_details": {"upstream_inference_cost": 12}}, None, 12.6),
        ("m", CHAT | {"cost": 12, "is_byok": False, "cost_details": {"upstream_inference_cost": 12}}, None, 12),
        ("m", CHAT | {"cost": 0, "is_byok": True}, None, None),
        ("m", CHAT | {"prompt_cache_hit_tokens": 9000}, Prices(100, 0, cached=10), 0.19),
        ("m", CHAT | {"cached_tokens": 9000}, Prices(100, 0), 1),
        ("m", CACHED | {"cost": 0.4}, Prices(100, 0), 0.4),
        ("gpt-5", CACHED, Prices(100, 0), 0.19),
        ("gpt-oss-20b", CHAT, None, None),
        ("deepseek-v3:671b", CHAT, None, None),
    ],
)
def test_the_cost_is_the_billed_amount_or_unknown(model, usage, prices, cost):
    assert measured(model, "chat", {"usage": usage}, prices).cost == pytest.approx(cost)

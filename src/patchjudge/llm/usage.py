"""What a call was billed for, read from the raw reply of any API, whole or streamed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json

from patchjudge.llm.endpoint import Api, Endpoint, Role, maker
from patchjudge.llm.wire import is_stream
from patchjudge.records.model import Usage
from patchjudge.records.settings import ModelSettings

LARGEST_AMOUNT = 1e15

_EXTRACTORS: dict[Api, tuple[str, str]] = {
    "chat": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "messages": ("anthropic", "default"),
    "gemini": ("google", "default"),
}
"""The provider and the flavour under which genai-prices knows each API's counts."""


class Prices(NamedTuple):
    """The user's prices, in dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    @classmethod
    def of(cls, settings: ModelSettings, role: Role = "model") -> "Prices | None":
        read, written = getattr(settings, f"{role}_input_price"), getattr(settings, f"{role}_output_price")
        return None if read is None else cls(read, written, getattr(settings, f"{role}_cached_price"))

    def applied(self, usage: Usage) -> Usage:
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        cost = fresh * self.input + usage.output_tokens * self.output
        cost += usage.cached_tokens * (self.input if self.cached is None else self.cached)
        cost += usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
        return usage.replace(cost=cost / 1e6)


class Meter:
    """Prices one endpoint's calls: by the user's prices, else by the server's own figure, else by genai-prices."""

    def __init__(self, endpoint: Endpoint, prices: Prices | None = None) -> None:
        from genai_prices.data_snapshot import get_snapshot

        self._endpoint = endpoint
        self._table = get_snapshot()
        self._given = self._with_cache_prices(prices) if prices else None

    def usage(self, api: Api, body: bytes, headers: Mapping[str, str] | None = None) -> Usage:
        """The usage of one call. `body` is JSON or a stream of server-sent events, and may be damaged."""
        stated = _stated_usage(events(body))
        counts = _counts(self._table, api, stated)
        billed = _billed(stated, headers or {})
        if counts is None:
            return Usage(calls=1, cost=billed)
        usage = Usage(
            calls=1,
            input_tokens=int(counts.reported_value("input_tokens")),
            output_tokens=int(counts.reported_value("output_tokens")),
            cached_tokens=int(counts.reported_value("cache_read_tokens")),
            cache_write_tokens=int(counts.reported_value("cache_write_tokens")),
            reasoning_tokens=int(counts.reported_value("output_reasoning_tokens")),
            cost=billed,
        )
        # Prices that lack the cache's discount would overstate a cost that the server has given.
        if self._given and not (usage.cached_tokens and self._given.cached is None and billed is not None):
            return self._given.applied(usage)
        return usage if billed is not None else usage.replace(cost=self._listed(counts))

    def priced(self, usage: Usage) -> Usage:
        """The usage with a cost, if it was saved with none and a price is known now."""
        if usage.cost is not None:
            return usage
        prices = self._given or self._listed_prices()
        return prices.applied(usage) if prices else usage

    def _with_cache_prices(self, given: Prices) -> Prices:
        """The cache's prices that the user did not give are the same share of the input price as in the table."""
        listed = self._listed_prices()
        if not listed or not listed.input:
            return given
        cached, written = (given.input * (price or 0) / listed.input for price in listed[2:])
        return given._replace(cached=cached if given.cached is None else given.cached, cache_write=written)

    def _listed_prices(self) -> Prices | None:
        """The table's prices for a short prompt."""
        from genai_prices import Usage as Counts

        thousands = (
            Counts(input_tokens=1000),
            Counts(output_tokens=1000),
            Counts(input_tokens=1000, cache_read_tokens=1000),
            Counts(input_tokens=1000, cache_write_tokens=1000),
        )
        prices = [cost * 1000 for cost in map(self._listed, thousands) if cost is not None]
        return Prices(*prices) if len(prices) == len(thousands) else None

    def _listed(self, counts: Any) -> float | None:
        """The host's price. A host that the table lacks, such as a proxy, is taken to charge what the maker does."""
        from genai_prices import calc_price

        vendor, name = maker(self._endpoint.model)
        try:
            try:
                price = calc_price(counts, self._endpoint.model, provider_api_url=self._endpoint.url(""))
            except LookupError:
                if not vendor:
                    return None
                price = calc_price(counts, name, provider_id=vendor.id)
        except (LookupError, ValueError):
            return None
        return float(price.total_price)


def events(body: bytes) -> Iterator[dict[str, Any]]:
    """The JSON objects in a reply: the reply itself, those in its list, or the data of its server-sent events."""
    texts = (line[5:] for line in body.splitlines() if line.startswith(b"data:")) if is_stream(body) else [body]
    for text in texts:
        try:
            value = from_json(text)
        except ValueError:
            continue
        yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def _stated_usage(said: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """A stream gives its counts in several events, and each count is a running total."""
    stated: dict[str, Any] = {}
    for event in said:
        for holder in (event.get("message"), event.get("response"), event.get("x_groq"), event):
            if isinstance(holder, dict) and isinstance(usage := holder.get("usage", holder.get("usageMetadata")), dict):
                stated |= _sound(usage)
    return stated


def _sound(value: Any) -> Any:
    """Without the nulls, and the numbers that cannot be a count or a cost."""
    if isinstance(value, list):
        return [_sound(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _sound(each)
        for name, each in value.items()
        if isinstance(each, dict | list | str) or _amount(each) is not None
    }


def _amount(value: Any) -> float | None:
    try:
        return float(value) if 0 <= float(value) <= LARGEST_AMOUNT else None
    except (TypeError, ValueError, OverflowError):
        return None


def _counts(table: Any, api: Api, stated: dict[str, Any]) -> Any:
    """The tokens as genai-prices counts them. None if the reply gives none."""
    if not stated:
        return None
    provider, flavour = _EXTRACTORS[api]
    reply = {"model": "", "modelVersion": "", "usageMetadata": stated, "usage": _as_openai_counts(api, stated)}
    try:
        return table.find_provider(None, provider, None).extract_usage(reply, api_flavor=flavour)[1]
    except ValueError:
        return None


def _as_openai_counts(api: Api, stated: dict[str, Any]) -> dict[str, Any]:
    """Compatible servers have their own names for cached tokens, and some count reasoning only in the total."""
    if api != "chat":
        return stated
    read, written, total = (_amount(stated.get(f"{name}_tokens")) for name in ("prompt", "completion", "total"))
    if read is None:
        return stated
    counts = stated | {"prompt_tokens": int(read), "completion_tokens": int(written or 0)}
    if total and (hidden := int(total - read - (written or 0))) > 0:
        counts |= {"completion_tokens": int(total - read), "completion_tokens_details": {"reasoning_tokens": hidden}}
    details = stated.get("prompt_tokens_details")
    others = {
        "cached_tokens": stated.get("prompt_cache_hit_tokens", stated.get("cached_tokens")),
        "cache_write_tokens": stated.get("cache_creation_input_tokens"),
    }
    return counts | {"prompt_tokens_details": _sound(others) | (details if isinstance(details, dict) else {})}


def _billed(stated: dict[str, Any], headers: Mapping[str, str]) -> float | None:
    """The server's own figure. With the user's own key, OpenRouter's `cost` is only its fee."""
    figures = (stated.get("cost"), stated.get("estimated_cost"), headers.get("x-litellm-response-cost"))
    cost = next((amount for amount in map(_amount, figures) if amount is not None), None)
    if stated.get("is_byok") is not True:
        return cost
    details = stated.get("cost_details")
    upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    return None if upstream is None else upstream + (cost or 0.0)

"""Writing a request and reading a reply. The library in `codec` is loaded only for what is more than plain chat."""

import json
from typing import Any, NamedTuple

from pydantic import JsonValue
from pydantic_core import to_json

from patchjudge.llm import plain
from patchjudge.llm.dialect import Dialect, Request
from patchjudge.llm.endpoint import Api, Vendor
from patchjudge.llm.wire import Decoded, is_stream


class Prepared(NamedTuple):
    """A request that is ready to send, but for its key."""

    route: str
    headers: dict[str, str]
    body: bytes
    sent: dict[str, JsonValue]


def write(
    request: Request, dialect: Dialect, vendor: Vendor | None, effort: str | None, extra_body: dict[str, JsonValue]
) -> Prepared:
    """Raise ValueError if the library knows that the model would refuse the request."""
    if not (encoded := plain.encode(request, dialect, vendor, effort)):
        from patchjudge.llm import codec

        encoded = codec.encode(request, dialect, vendor, effort)
    body = _merged(encoded.body | dialect.chat_options(request), extra_body)
    return Prepared(encoded.route, encoded.headers, json.dumps(body).encode(), dialect.sent(body))


def read(api: Api, body: bytes) -> Decoded:
    """Raise ValueError if the body is no reply of that API. The result depends on nothing else, so it can be saved."""
    if api == "chat" and not is_stream(body):
        try:
            choice = plain.first_choice(body)
            if decoded := plain.decode(choice):
                return decoded
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError("It is not a chat completion.") from error
        # The library demands fields that compatible servers leave out.
        body = to_json({"id": "", "object": "chat.completion", "model": "", "provider": "", "choices": [choice]})
    from patchjudge.llm import codec

    return codec.decode(api, body)


def _merged(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Objects are merged, so that one added option does not remove those beside it."""
    inner = {
        name: _merged(body[name], value)
        for name, value in extra.items()
        if isinstance(value, dict) and isinstance(body.get(name), dict)
    }
    return body | extra | inner

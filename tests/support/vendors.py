"""Scripts for `ModelServer` that speak as each vendor's API reference says, and refuse what that vendor refuses.

    with ModelServer(Anthropic(["ls"], "done")) as server: ...

Each calls `bash` with the commands in turn, with reasoning that must come back, and then says its last word. Each
streams when it is asked to, and bills 10,000 input tokens, of which 9,000 are cached, and 1,000 output tokens.
"""

import json

from support.model_server import Response, error, say

CHAT_USAGE = {
    "prompt_tokens": 10_000,
    "completion_tokens": 1000,
    "total_tokens": 11_000,
    "prompt_tokens_details": {"cached_tokens": 9000},
}


def stream(events, end=""):
    lines = (
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n" for each in events
    )
    return Response(("".join(lines) + end).encode(), headers={"Content-Type": "text/event-stream"})


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Vendor:
    route = "/v1/chat/completions"

    def __init__(self, commands, last_word):
        self.commands, self.last_word = commands, last_word

    def __call__(self, request):
        if not request.path.startswith(self.route):
            return Response({"detail": "Not Found"}, 404)
        replies = self.replies(request)
        for step, reply in enumerate(replies[: len(self.commands)]):
            if complaint := self.complaint(step, reply):
                return error(400, complaint)
        step = len(replies)
        return self.answer(request, step, {"command": self.commands[step]} if step < len(self.commands) else None)

    def replies(self, request):
        return [message for message in request.messages if message["role"] == "assistant"]


class Chat(Vendor):
    """Chat Completions, where `extras` and `call_extras` are the vendor's own fields in a message and in a call."""

    def extras(self, step):
        return {}

    def call_extras(self, step):
        return {}

    def answer(self, request, step, arguments):
        function = {"name": "bash", "arguments": json.dumps(arguments)}
        call = {"id": f"call_{step}", "type": "function", "function": function, **self.call_extras(step)}
        finish = "tool_calls" if arguments else "stop"
        head = {"id": "gen-1", "created": 1, "model": request.body["model"], "provider": "Some"}
        if not request.body.get("stream"):
            said = {"content": None, "tool_calls": [call]} if arguments else {"content": self.last_word}
            return Response(say(**said, finish=finish, **self.extras(step)).body | head | {"usage": CHAT_USAGE})
        start, rest = halves(function["arguments"])
        calls = [call | {"function": function | {"arguments": start}}, {"function": {"arguments": rest}}]
        pieces = [{"tool_calls": [{"index": 0, **each}]} for each in calls]
        pieces = pieces if arguments else [{"content": half} for half in halves(self.last_word)]
        choices = [[{"index": 0, "delta": delta}] for delta in ({"role": "assistant", **self.extras(step)}, *pieces)]
        choices.append([{"index": 0, "delta": {}, "finish_reason": finish}])
        chunks = [head | {"object": "chat.completion.chunk", "choices": each} for each in choices]
        if request.body.get("stream_options", {}).get("include_usage"):
            chunks.append(chunks[0] | {"choices": [], "usage": CHAT_USAGE})
        return stream(chunks, "data: [DONE]\n\n")


class DeepSeek(Chat):
    """Kimi does the same."""

    def extras(self, step):
        return {"reasoning_content": f"Thought {step}."}

    def complaint(self, step, reply):
        if reply.get("reasoning_content") != f"Thought {step}.":
            return f"Missing `reasoning_content` field in the assistant message at message index {2 * step + 2}."
        return None


class GeminiChat(Chat):
    def call_extras(self, step):
        return {"extra_content": {"google": {"thought_signature": f"sig{step}"}}}

    def complaint(self, step, reply):
        if reply["tool_calls"][0].get("extra_content") != self.call_extras(step)["extra_content"]:
            return "Function call is missing a thought_signature in functionCall parts."
        return None


class OpenRouter(Chat):
    def extras(self, step):
        detail = {"type": "reasoning.encrypted", "data": f"sig{step}", "id": "r", "format": "google-gemini-v1"}
        return {"reasoning_details": [detail | {"index": 0}]}

    def complaint(self, step, reply):
        if [detail.get("data") for detail in reply.get("reasoning_details", ())] != [f"sig{step}"]:
            return "Gemini models require OpenRouter reasoning details to be preserved in each request."
        return None


class OpenAI(Vendor):
    """A model that takes tools through Responses only. It stores nothing, so its reasoning comes back encrypted."""

    route = "/v1/responses"

    def __call__(self, request):
        if request.path == Vendor.route:
            return error(
                400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead."
            )
        return super().__call__(request)

    def replies(self, request):
        items = request.body["input"]
        return [items[index - 1] for index, item in enumerate(items) if item.get("type") == "function_call"]

    def complaint(self, step, reply):
        if reply.get("encrypted_content") != f"sig{step}":
            return f"Item 'fc_{step}' of type 'function_call' was provided without its required 'reasoning' item."
        return None

    def answer(self, request, step, arguments):
        thought = {"type": "reasoning", "id": f"rs_{step}", "summary": []}
        if "reasoning.encrypted_content" in request.body.get("include", ()):
            thought["encrypted_content"] = f"sig{step}"
        if arguments:
            text, kind = json.dumps(arguments), "function_call_arguments"
            begun = {"type": "function_call", "id": f"fc_{step}", "call_id": f"call_{step}", "name": "bash"}
            begun, item = begun | {"arguments": ""}, begun | {"arguments": text}
        else:
            text, kind = self.last_word, "output_text"
            begun = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": []}
            item = begun | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
        usage = {"input_tokens": 10_000, "input_tokens_details": {"cached_tokens": 9000}, "output_tokens": 1000}
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": request.body["model"], "error": None}
        whole = head | {"status": "completed", "output": [thought, item], "usage": usage}
        if not request.body.get("stream"):
            return Response(whole)
        place = {"item_id": item["id"], "output_index": 1, "content_index": 0}
        events = [
            {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": thought},
            {"type": "response.output_item.done", "output_index": 0, "item": thought},
            {"type": "response.output_item.added", "output_index": 1, "item": begun},
            *({"type": f"response.{kind}.delta", "delta": half, **place} for half in halves(text)),
            {"type": "response.output_item.done", "output_index": 1, "item": item},
            {"type": "response.completed", "response": whole},
        ]
        return stream(event | {"sequence_number": number} for number, event in enumerate(events))


class Anthropic(Vendor):
    """It reads from its cache only if the request has a marker."""

    route = "/v1/messages"

    def __call__(self, request):
        if request.path == self.route and not (request.headers["anthropic-version"] and "max_tokens" in request.body):
            return error(400, "anthropic-version and max_tokens are required.")
        return super().__call__(request)

    def complaint(self, step, reply):
        if reply["content"][0] != {"type": "thinking", "thinking": "Hmm.", "signature": f"sig{step}"}:
            return f"messages.{2 * step + 1}.content.0: Invalid `signature` in `thinking` block"
        return None

    def answer(self, request, step, arguments):
        cached = 9000 if '"cache_control"' in json.dumps(request.body) else 0
        usage = {"input_tokens": 10_000 - cached, "cache_read_input_tokens": cached, "output_tokens": 1000}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.body["model"], "usage": usage}
        thought = {"type": "thinking", "thinking": "Hmm.", "signature": f"sig{step}"}
        if arguments:
            block = {"type": "tool_use", "id": f"toolu_{step}", "name": "bash", "input": arguments}
            begun = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(arguments))]
        else:
            block, begun = {"type": "text", "text": self.last_word}, {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in halves(self.last_word)]
        ending = {"stop_reason": "tool_use" if arguments else "end_turn", "stop_sequence": None}
        if not request.body.get("stream"):
            return Response(head | {"content": [thought, block]} | ending)
        thinking = [
            {"type": "thinking_delta", "thinking": "Hmm."},
            {"type": "signature_delta", "signature": f"sig{step}"},
        ]
        events = [{"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}]
        for index, (start, pieces) in enumerate(
            [(thought | {"thinking": "", "signature": ""}, thinking), (begun, deltas)]
        ):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in pieces]
            events += [{"type": "ping"}, {"type": "content_block_stop", "index": index}]
        events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1000}})
        return stream([*events, {"type": "message_stop"}])


class Gemini(Vendor):
    route = "/v1beta/models/"

    def replies(self, request):
        return [content for content in request.body["contents"] if content["role"] == "model"]

    def complaint(self, step, reply):
        if reply["parts"][0].get("thoughtSignature") != f"sig{step}":
            return "Function call is missing a thought_signature in functionCall parts."
        return None

    def answer(self, request, step, arguments):
        call = {"functionCall": {"name": "bash", "args": arguments}, "thoughtSignature": f"sig{step}"}
        parts = [call] if arguments else [{"text": half} for half in halves(self.last_word)]
        usage = {"promptTokenCount": 10_000, "cachedContentTokenCount": 9000}
        usage |= {"candidatesTokenCount": 200, "thoughtsTokenCount": 800}

        def reply(parts, **ending):
            candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini", "responseId": "r"}

        if not request.path.endswith(":streamGenerateContent?alt=sse"):
            return Response(reply(parts, finishReason="STOP"))
        return stream([*(reply([part]) for part in parts[:-1]), reply(parts[-1:], finishReason="STOP")])

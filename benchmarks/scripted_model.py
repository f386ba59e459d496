"""A model on loopback that runs a fixed list of commands, in whichever of the four APIs and shell tools it is offered.

Its next move follows from the request alone: the command after the last one that has a result.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SHELL_TOOLS = {"bash": "command", "Bash": "command", "run_shell_command": "command", "exec_command": "cmd"}
CODE_TOOL = "exec"
"""With its newer models, Codex offers only a tool that runs JavaScript, which calls the others."""
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


class Call(NamedTuple):
    """A request that the model took, and so would have billed."""

    api: str
    step: int | None
    """None for a request that offers no shell, such as one for a title."""
    body: dict
    headers: dict


class Move(NamedTuple):
    id: str
    tool: str | None
    arguments: dict
    text: str = "Done."


class ScriptedModel(ThreadingHTTPServer):
    """It wants `key`, and thinks for `delay` seconds. Each command is a string, or a tool's name and its arguments."""

    daemon_threads = True

    def __init__(self, commands, key, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commands, self.key, self.delay = commands, key, delay
        self.calls: list[Call] = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed client breaks its connection."""

    def move(self, api, body, headers):
        offered = _objects([each.get("tools") for each in _objects(body)])
        tools = {tool["name"]: tool for tool in offered if isinstance(tool.get("name"), str)}
        shell = next((name for name in (*SHELL_TOOLS, CODE_TOOL) if name in tools), None)
        history = body.get("messages") or body.get("input") or body.get("contents")
        step = sum(map(_is_result, _objects(history))) if shell else None
        self.calls.append(Call(api, step, body, headers))
        time.sleep(self.delay)
        # mini-swe-agent ends only on a command.
        commands = [*self.commands, SUBMIT] if SUBMIT in json.dumps(history) else self.commands
        id = f"call_{len(self.calls)}"
        if step is None or step >= len(commands):
            return Move(id, None, {})
        if not isinstance(commands[step], str):
            return Move(id, *commands[step])
        if shell == CODE_TOOL:
            return Move(id, shell, {}, f"text(await tools.exec_command({{cmd: {json.dumps(commands[step])}}}));")
        needs_description = any("description" in each.get("required", ()) for each in _objects(tools[shell]))
        description = {"description": f"Step {step + 1}"} if needs_description else {}
        return Move(id, shell, {SHELL_TOOLS[shell]: commands[step], **description})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"object": "list", "data": [], "models": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path.endswith(("count_tokens", "countTokens")):
            return self.reply({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
        api = next(api for ending, api in APIS.items() if path.endswith(ending))
        whole, events = api(self.server.move(api.__name__, body, dict(self.headers)), body.get("model"))
        return self.reply(whole, events if body.get("stream") or "stream" in path else None)

    def reply(self, whole, events=None):
        has_key = any(self.server.key in value for value in self.headers.values())
        data = "".join(map(_event, events)) if events else json.dumps(whole)
        self.send_response(200 if has_key else 401)
        self.send_header("Content-Type", "text/event-stream" if events else "application/json")
        self.send_header("Content-Length", str(len(data.encode())))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *_):
        pass


def chat(move, model):
    function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
    call = {"index": 0, "id": move.id, "type": "function", "function": function}
    message = {"role": "assistant", **({"tool_calls": [call]} if move.tool else {"content": move.text})}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    ending = {"index": 0, "finish_reason": "tool_calls" if move.tool else "stop"}
    head = {"id": f"chatcmpl-{move.id}", "object": "chat.completion.chunk", "created": 1, "model": model}
    whole = head | {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage}
    chunks = [{"choices": [{"index": 0, "delta": message}]}, {"choices": [ending | {"delta": {}}]}]
    return whole, [*(head | chunk for chunk in [*chunks, {"choices": [], "usage": usage}]), "[DONE]"]


def responses(move, model):
    item = {"id": f"item_{move.id}", "status": "completed"}
    if move.tool == CODE_TOOL:
        item |= {"type": "custom_tool_call", "call_id": move.id, "name": move.tool, "input": move.text}
    elif move.tool:
        item |= {"type": "function_call", "call_id": move.id, "name": move.tool}
        item["arguments"] = json.dumps(move.arguments)
    else:
        item |= {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": move.text, "annotations": []}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{move.id}", "object": "response", "created_at": 1, "model": model}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def messages(move, model):
    if move.tool:
        empty = {"type": "tool_use", "id": move.id, "name": move.tool, "input": {}}
        block = empty | {"input": move.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(move.arguments)}
    else:
        empty, block = {"type": "text", "text": ""}, {"type": "text", "text": move.text}
        delta = {"type": "text_delta", "text": move.text}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    ending = {"stop_reason": "tool_use" if move.tool else "end_turn", "stop_sequence": None}
    head = {"id": f"msg_{move.id}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    return head | ending | {"content": [block]}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def gemini(move, model):
    part = {"functionCall": {"name": move.tool, "args": move.arguments}} if move.tool else {"text": move.text}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = sum(usage.values())
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage, "responseId": move.id}
    return whole, [whole]


APIS = {"/chat/completions": chat, "/responses": responses, "/messages": messages, "enerateContent": gemini}


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _objects(value):
    """Every object in a JSON value."""
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(each)


def _is_result(each):
    is_typed = each.get("type") in ("function_call_output", "custom_tool_call_output", "tool_result")
    return is_typed or each.get("role") == "tool" or "functionResponse" in each

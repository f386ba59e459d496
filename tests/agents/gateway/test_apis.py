"""Each vendor's calls pass through and become steps, and what could reach past the gateway is refused."""

import json
import socket
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchjudge.agents.gateway import apis
from patchjudge.agents.gateway.policy import Policy, Refused
from patchjudge.records.settings import Settings
from support.model_server import ModelServer, Response, say

LS = '{"command": "ls"}'
CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": LS}}
CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 60}}
ITEMS = [
    {"type": "reasoning", "encrypted_content": "sealed"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]},
    {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": LS},
]
RESPONSE = {
    "status": "completed",
    "error": None,
    "usage": {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}},
}
USE = {"type": "tool_use", "id": "c1", "name": "bash", "input": {"command": "ls"}}
BLOCKS = [{"type": "text", "text": "Let me look."}, USE]
MESSAGES_USAGE = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 20}
PARTS = [{"text": "Let me "}, {"text": "look."}, {"functionCall": {"name": "bash", "args": {"command": "ls"}}}]
GEMINI_USAGE = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 20}


def stream(*events, line="\n"):
    data = (event if isinstance(event, str) else json.dumps(event) for event in events)
    body = "".join(f"data: {each}{line * 2}" for each in data).encode()
    return Response(body, headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}


def block_delta(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


def candidate(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": GEMINI_USAGE}


CHAT_EVENTS = [
    delta(role="assistant", content="Let me "),
    delta(content="look."),
    delta(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "bash", "arguments": LS[:5]}}]),
    delta(tool_calls=[{"index": 0, "function": {"arguments": LS[5:]}}]),
    delta("tool_calls"),
]
GEMINI_EVENTS = [candidate(PARTS[0]), candidate(*PARTS[1:], finishReason="STOP")]
OPENING = [{"role": "user", "content": "Mend it."}]

# For each API: its path, the header with its key, a first and a second request, and a reply, whole and streamed.
APIS = {
    "chat": (
        "/v1/chat/completions",
        "Authorization",
        {"messages": [{"role": "developer", "content": "Be brief."}, *OPENING]},
        [{"role": "assistant", "tool_calls": [CHAT_CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "a.py"}],
        Response(say("Let me look.", tool_calls=[CHAT_CALL]).body | {"usage": CHAT_USAGE}),
        stream(*CHAT_EVENTS, {"choices": [], "usage": CHAT_USAGE}, "[DONE]"),
    ),
    "responses": (
        "/v1/responses",
        "Authorization",
        {"input": OPENING, "instructions": "Be brief.", "tools": [{"type": "function", "name": "web_search"}]},
        [*ITEMS, {"type": "function_call_output", "call_id": "c1", "output": "a.py"}],
        Response(RESPONSE | {"output": ITEMS}),
        stream(
            {"type": "response.created", "response": {"status": "in_progress"}},
            *({"type": "response.output_item.done", "item": item} for item in ITEMS),
            {"type": "response.completed", "response": RESPONSE},
        ),
    ),
    "messages": (
        "/v1/messages?beta=true",
        "x-api-key",
        {"messages": OPENING, "system": [{"type": "text", "text": "Be brief."}]},
        [
            {"role": "assistant", "content": BLOCKS},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "a.py"}]},
        ],
        Response({"content": BLOCKS, "stop_reason": "tool_use", "usage": MESSAGES_USAGE}),
        stream(
            {"type": "message_start", "message": {"content": [], "usage": MESSAGES_USAGE | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            block_delta(0, type="text_delta", text="Let me look."),
            {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
            *(block_delta(1, type="input_json_delta", partial_json=piece) for piece in (LS[:5], LS[5:])),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ),
    ),
    "gemini": (
        "/v1beta/models/scripted:generateContent",
        "x-goog-api-key",
        {"contents": [{"parts": [{"text": "Mend it."}]}], "systemInstruction": {"parts": [{"text": "Be brief."}]}},
        [
            {"role": "model", "parts": PARTS},
            {"parts": [{"functionResponse": {"id": "its-own", "name": "bash", "response": {"output": "a.py"}}}]},
        ],
        Response(candidate(*PARTS, finishReason="STOP")),
        stream(*GEMINI_EVENTS, line="\r\n"),
    ),
}


def sending(calls):
    """Python for `program`: it makes the calls, and leaves their answers in a file."""
    return f"json.dump([post(*call) for call in {calls!r}], open('answers.json', 'w'))"


def answers(rig):
    return json.loads(rig.sandbox.read("answers.json"))


@pytest.mark.parametrize("api", APIS)
def test_calls_pass_through_and_are_recorded_and_replayed(rig, key, program, api):
    path, header, first, more, whole, streamed = APIS[api]
    name = next(iter(first))
    second = first | {name: first[name] + more} | ({} if api == "gemini" else {"stream": True})
    stream_path = path.replace("generateContent", "streamGenerateContent?alt=sse")
    command = program(code=sending([(path, first), (stream_path, second)]))
    prices = {"model_input_price": 1000, "model_output_price": 5000}
    with ModelServer([whole, streamed]) as server:
        attempt = rig.ask(server, agent_command=command, **prices)
        got = answers(rig)
        rig.checkpoints.clear()
        again = rig.ask(server, agent_command=command, **prices)

    assert [request.path for request in server.requests] == [path, stream_path]
    assert all(request.headers[header].endswith(key) for request in server.requests)
    assert server.requests[1].body.items() >= second.items()
    # The program did not ask for the event with the counts.
    expected = stream(*CHAT_EVENTS, "[DONE]") if api == "chat" else streamed
    assert got == answers(rig) == [[200, json.dumps(whole.body)], [200, expected.body.decode()]]
    said = [(each.role, each.content, [(c.name, c.arguments) for c in each.tool_calls]) for each in rig.conversation]
    reply = ("assistant", "Let me look.", [("bash", LS)])
    assert said == [("system", "Be brief.", []), ("user", "Mend it.", []), reply, ("tool", "a.py", []), reply]
    assert rig.conversation[3].tool_call_id == rig.conversation[2].tool_calls[0].id
    usage = attempt.usage
    assert (usage.calls, usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (2, 200, 120, 40)
    assert (attempt.failure, usage.cost) == (None, pytest.approx(0.4))
    assert (again.replayed, again.usage) == (2, usage)


def test_a_stream_reaches_the_program_while_it_is_still_coming(rig, program):
    """The server sends the rest only once the program has acted on the first event."""

    first, rest = stream(CHAT_EVENTS[0]).body, stream(*CHAT_EVENTS[1:], "[DONE]").body

    def serve(listener):
        with listener.accept()[0] as streaming:
            streaming.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + first + rest[:9])
            with listener.accept()[0] as signal:
                signal.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
                streaming.sendall(rest[9:])
                signal.recv(9999)
            while streaming.recv(9999):
                pass

    code = """
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"stream": true}', headers)
with urllib.request.urlopen(request, timeout=30) as reply:
    reply.readline()
    post("/v1/messages/count_tokens", {})
    reply.read()"""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        attempt = rig.attempt(model="m", model_url=url, agent_command=program(code=code))
    assert (attempt.failure, attempt.usage.calls, rig.conversation[0].content) == (None, 1, "Let me look.")


def with_part(**part):
    return {"messages": [{"role": "user", "content": [part]}]}


CHAT, RESPONSES, MESSAGES, GEMINI = (api[0].partition("?")[0] for api in APIS.values())
REFUSED = [
    ("/v1/files", {}, "gateway_paths"),
    ("/v1/responses/resp_1", {}, "gateway_paths"),
    ("/v1/chat/completions/../../files", {}, "not a path"),
    (CHAT, {"model": "dearer"}, "gateway_models"),
    (CHAT, {"model": "scripted:online"}, "gateway_models"),
    (CHAT, {"models": ["scripted", "dearer"]}, "gateway_models"),
    (CHAT, {"Model": "dearer"}, "lower case"),
    ("/v1beta/models/dearer:generateContent", {}, "gateway_models"),
    (CHAT, {"web_search_options": {}}, "`web_search_options`"),
    (CHAT, {"plugins": [{"id": "web"}]}, "`plugins`"),
    (CHAT, with_part(type="image_url", image_url={"url": "https://example.invalid/a.png"}), "`url`"),
    (RESPONSES, {"tools": [{"type": "web_search"}]}, "`web_search`"),
    (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}, "`mcp`"),
    (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "`hosted_shell`"),
    (RESPONSES, {"input": [{"content": [{"file_url": "https://example.invalid/fix.pdf"}]}]}, "`url`"),
    (RESPONSES, {"background": True}, "`background`"),
    (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "`web_fetch_20250910`"),
    (MESSAGES, {"tools": [{"type": "not_invented_yet"}]}, "`not_invented_yet`"),
    (MESSAGES, {"mcp_servers": [{"url": "https://example.invalid"}]}, "`mcp_servers`"),
    (MESSAGES, with_part(type="document", source={"type": "url", "url": "https://example.invalid/a"}), "`url`"),
    (GEMINI, {"tools": [{"functionDeclarations": [], "googleSearch": {}}]}, "`googleSearch`"),
    (GEMINI, {"tools": {"url_context": {}}}, "`url_context`"),
    (CHAT, [], "not a JSON object"),
    (CHAT, b"\xff{", "not a JSON object"),
]


def test_other_paths_models_and_the_servers_own_tools_are_refused(rig, program):
    inline = with_part(type="image_url", image_url={"url": "data:image/png;base64,AAAA"})
    odd = {"messages": [7, {"role": "tool", "tool_call_id": "\ud83d", "content": "\ud83d\0"}]}
    calls = [(path, body) for path, body, _ in REFUSED] + [(CHAT, inline), (CHAT, odd)]
    with ModelServer([say("Hello.")]) as server:
        attempt = rig.ask(server, agent_command=program(code=sending(calls)))
    *refusals, _, _ = answers(rig)
    for (status, text), (_, _, named) in zip(refusals, REFUSED, strict=True):
        assert (status, named in json.loads(text)["error"]["message"]) == (403, True), text
    assert (len(server.requests), attempt.failure) == (2, None)
    assert all(message.model_dump_json() for message in rig.conversation)
    assert "POST /v1/files" in attempt.notes[0]


def test_the_settings_allow_more(rig, program):
    calls = [("/v1/embeddings", {}), (CHAT, {"model": "small-1", "tools": [{"type": "web_search_preview"}]})]
    allowed = {"gateway_paths": ["/v1/embeddings"], "gateway_models": ["small-*"], "gateway_tools": ["web_search*"]}
    headers = {"X-Proxy-Token": "for-the-proxy-only-789"}
    with ModelServer(lambda request: say(request.headers["X-Proxy-Token"])) as server:
        attempt = rig.ask(server, agent_command=program(code=sending(calls)), model_headers=headers, **allowed)
    assert rig.conversation[-1].content == "***" and "proxy-only" not in repr(answers(rig))
    assert [(each.path, each.body.get("model")) for each in server.requests] == [(calls[0][0], None), (CHAT, "small-1")]
    assert (attempt.usage.calls, attempt.notes) == (1, ())


NAMES = "model messages input contents system tools type role content parts choices candidates delta output index"
NAMES += " tool_calls function functionCall functionResponse response message text item url usage content_block"
KINDS = st.sampled_from(["tool_result", "tool_use", "function_call", "content_block_delta", "message_delta", "model"])
ANY_JSON = st.recursive(
    st.none() | st.integers(0, 1) | KINDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=5),
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.dictionaries(st.sampled_from(NAMES.split()), ANY_JSON, max_size=5))
def test_no_shape_of_json_breaks_the_reading(body):
    for api in (apis.CHAT, apis.RESPONSES, apis.MESSAGES, apis.GEMINI):
        for turn in [*api.turns(body), api.reply(body), api.reply(api.joined([body, body]))]:
            assert isinstance(turn.text + turn.answers, str)
    try:
        Policy(Settings(), "m").check("POST", CHAT, json.dumps(body).encode())
    except Refused as refusal:
        assert str(refusal).startswith("The gateway refused")

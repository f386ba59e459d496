import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchjudge import llm
from patchjudge.llm import codec, plain
from patchjudge.llm.dialect import Dialect
from patchjudge.records.errors import Halted
from patchjudge.records.model import Message, Usage
from patchjudge.records.settings import ModelSettings
from support import vendors
from support.model_server import ModelServer, Response, bash, call, drop, error, hang, overflow, rate_limit, say

HELLO = [Message(role="system", content="Be brief."), Message(role="user", content="hello")]
BASH = llm.Tool("bash", "Run a command.", {"type": "object"})
OPTIONS = {"schema": {"type": "object"}, "temperature": 0.1, "max_tokens": 50}


def client(server, budget=None, stop=None, **settings):
    return llm.Client("m", server.url, ModelSettings(**settings), budget=budget, stop=stop)


def together(model, calls, threads):
    def ask(_):
        try:
            return model.complete(HELLO)
        except (Halted, llm.CallFailed) as failure:
            return failure

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(ask, range(calls)))


def test_a_tool_call_comes_back_and_goes_out_again():
    with ModelServer([bash("ls"), say("done")]) as server:
        model = client(server)
        first = model.complete(HELLO, tools=[BASH]).message
        result = Message(role="tool", content="a.py", tool_call_id=first.tool_calls[0].id)
        assert model.complete([*HELLO, first, result], tools=[BASH]).message.content == "done"
    *_, asked, answered = server.requests[1].messages
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"command": "ls"}
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert server.requests[0].body["tools"][0]["function"]["name"] == "bash"


def test_broken_arguments_are_kept_as_written_and_sent_back_as_json():
    with ModelServer([call("bash", '{"command": "l')]) as server:
        broken = client(server).complete(HELLO).message
        client(server).complete([*HELLO, broken])
    assert broken.tool_calls[0].arguments == '{"command": "l'
    assert json.loads(server.requests[1].messages[-1]["tool_calls"][0]["function"]["arguments"])


def test_content_in_parts_and_arguments_as_an_object_are_read():
    made = {"function": {"name": "bash", "arguments": {"command": "ls"}}}
    with ModelServer([say([{"type": "thinking"}, {"type": "text", "text": "hi"}], tool_calls=[made])]) as server:
        message = client(server).complete(HELLO).message
    assert (message.content, message.tool_calls[0].arguments) == ("hi", '{"command": "ls"}')


@pytest.mark.parametrize(
    ("reply", "prices", "cost"),
    [
        (say("hi"), {}, None),
        (say("hi", cost=0.25), {}, 0.25),
        (say("hi", cost="n/a"), {}, None),
        (say("hi", cost=0.25), {"model_input_price": 1000, "model_output_price": 5000}, 0.2),
        (say("hi"), {"judge_input_price": 1, "judge_output_price": 1}, None),
    ],
)
def test_cost_is_by_the_users_prices_else_the_servers_else_unknown(reply, prices, cost):
    with ModelServer([reply]) as server:
        usage = client(server, **prices).complete(HELLO).message.usage
    assert usage == Usage(calls=1, input_tokens=100, output_tokens=20, cost=cost)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Response({"choices": [], "usage": {"prompt_tokens": 100, "cost": 0.5}}), llm.Unreadable),
        (say(None, refusal="No.", cost=0.5), llm.Refused),
        (say("", finish="content_filter", cost=0.5), llm.Refused),
    ],
)
def test_a_billed_reply_is_counted_before_it_is_read(reply, failure):
    with ModelServer([reply]) as server, pytest.raises(failure) as raised:
        (model := client(server)).complete(HELLO)
    assert raised.value.usage.cost == model.budget.spent.cost == 0.5
    assert json.loads(raised.value.exchange.body) == reply.body


def test_calls_in_flight_cannot_overshoot_the_cap_together():
    with ModelServer([say("hi", cost=1.0, delay=0.02)]) as server:
        results = together(client(server, llm.Budget(10, spent=Usage(calls=4, cost=4.0))), 32, 32)
    assert len(server.requests) == 6
    assert sum(isinstance(result, Halted) for result in results) == 26


@pytest.mark.parametrize(
    ("budget", "calls", "message"), [({"max_cost": 5}, 1, "cost of a call is unknown"), ({"max_tokens": 240}, 2, "240")]
)
def test_without_a_price_a_cost_cap_stops_the_calls_and_a_token_cap_works(budget, calls, message):
    with ModelServer([say("hi")]) as server:
        results = together(client(server, llm.Budget(**budget)), 5, 1)
    assert len(server.requests) == calls
    assert message in str(results[-1])


def test_prices_given_later_apply_to_the_tokens_of_earlier_commands():
    earlier = Usage(calls=1, input_tokens=10**6, cost=None)
    with ModelServer() as server, pytest.raises(Halted, match=r"\$2 is spent"):
        client(server, llm.Budget(1, spent=earlier), model_input_price=2, model_output_price=9).complete(HELLO)


def test_a_rate_limit_is_waited_out_visibly_and_off_the_callers_clock(caplog):
    with ModelServer([rate_limit(0.05)] * 3 + [say("hi")]) as server:
        reply = client(server, model_retries=0).complete(HELLO)
    assert reply.waited >= 0.15
    assert caplog.text.count("Waiting") == 3


def test_a_rate_limit_narrows_the_calls_in_flight():
    room = threading.Semaphore(2)

    def two_at_a_time(request):
        if not room.acquire(blocking=False):
            return rate_limit(0.03)
        threading.Event().wait(0.02)
        room.release()
        return say("hi")

    with ModelServer(two_at_a_time) as server:
        results = together(client(server), 32, 32)
    assert all(isinstance(result, llm.Reply) for result in results)
    # All 32 returning after each pause would take 272 requests.
    assert len(server.requests) < 150


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(401), "PATCHJUDGE_MODEL_KEY"),
        (error(403), "PATCHJUDGE_MODEL_KEY"),
        (error(402), "quota"),
        (error(429, "You exceeded your current quota.", code="insufficient_quota"), "quota"),
        (error(404, "The model does not exist."), "model's name"),
        (rate_limit(3600), "model_patience"),
    ],
)
def test_a_permanent_error_stops_all_later_calls(reply, message):
    with ModelServer([reply]) as server:
        results = together(client(server), 3, 1)
    assert len(server.requests) == 1
    assert all(isinstance(result, Halted) and message in str(result) for result in results)


def test_passing_faults_are_retried():
    short = Response(b'{"choi', headers={"Content-Length": "99", "Connection": "close"})
    with ModelServer([error(503), drop(), short, Response({"error": {"code": 502}}), say("hi")]) as server:
        assert client(server).complete(HELLO).message.content == "hi"


def test_a_lasting_outage_stops_the_calls():
    with ModelServer([error(500)]) as server:
        results = together(client(server, model_retries=1), 20, 1)
    assert [type(result) for result in results] == [llm.CallFailed] * 5 + [Halted] * 15
    assert len(server.requests) == 10


def test_failures_between_answers_are_no_outage():
    with ModelServer([error(500), error(500), say("hi")] * 5) as server:
        results = together(client(server, model_retries=0), 15, 1)
    assert sum(isinstance(result, llm.Reply) for result in results) == 5


def test_a_reply_that_never_comes_times_out():
    with ModelServer([hang()]) as server, pytest.raises(llm.TimedOut, match="no reply within"):
        client(server, model_timeout=0.05).complete(HELLO)


@pytest.mark.parametrize("reply", [hang(), rate_limit(100)])
def test_a_stop_ends_any_wait(reply):
    stop = threading.Event()
    with ModelServer(lambda request: stop.set() or reply) as server, pytest.raises(Halted, match="Interrupted"):
        client(server, stop=stop).complete(HELLO)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (overflow(), llm.ContextOverflow),
        (error(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"), llm.ContextOverflow),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 32768"), llm.ContextOverflow),
        (error(400, "Prompt exceeds max length", code="1261"), llm.ContextOverflow),
        (error(400, "Range of input length should be [1, 30720]"), llm.ContextOverflow),
        (error(400, "gemma does not support tools"), llm.ToolsUnsupported),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), llm.ToolsUnsupported),
        (error(400, "Blocked by our content management policy."), llm.Refused),
        (error(400, "Bad request."), llm.CallFailed),
    ],
)
def test_a_request_that_cannot_succeed_is_not_repeated(reply, failure):
    with ModelServer([reply]) as server, pytest.raises(failure):
        client(server).complete(HELLO, tools=[BASH], max_tokens=5)
    assert len(server.requests) == 1


def test_rejected_options_are_dropped_once_and_what_was_sent_is_recorded():
    def reasoning_model(request):
        for option in ("max_tokens", "temperature", "response_format"):
            if option in request.body:
                return error(400, f"Unsupported parameter: '{option}'.")
        if request.messages[0]["role"] == "system":
            return error(400, "'messages[0].role' does not support 'system' with this model.")
        return say("hi")

    with ModelServer(reasoning_model) as server:
        model = client(server)
        assert model.complete(HELLO, **OPTIONS).sent == {"api": "chat", "max_completion_tokens": 50}
        server.requests.clear()
        model.complete(HELLO, **OPTIONS)
    assert [request.messages for request in server.requests] == [[{"role": "user", "content": "Be brief.\n\nhello"}]]


def test_an_echo_of_the_request_does_not_cost_innocent_options():
    detail = [{"loc": ["body", "response_format"], "msg": "Not permitted", "input": {"temperature": 0.1}}]
    with ModelServer([Response({"detail": detail}, 422), say("hi")]) as server:
        sent = client(server).complete(HELLO, **OPTIONS).sent
    assert sent == {"api": "chat", "temperature": 0.1, "max_tokens": 50, "response_format": "json_object"}


def test_structured_output_that_is_refused_without_a_reason_is_dropped():
    with ModelServer(lambda request: error(400) if "response_format" in request.body else say("hi")) as server:
        assert "response_format" not in client(server).complete(HELLO, **OPTIONS).sent


def test_the_check_finds_a_bad_key_and_a_dead_server_without_spending():
    with ModelServer() as server:
        client(server).check()
        server.key = "right"
        with pytest.raises(Halted, match="PATCHJUDGE_MODEL_KEY"):
            client(server).check()
    assert server.requests == []
    with pytest.raises(Halted, match="server is running"):
        client(server).check()


def test_a_reply_past_the_limit_fails_once_and_names_the_limit():
    with ModelServer([say("x" * 2**24)]) as server, pytest.raises(llm.CallFailed, match="limit of 16 MiB"):
        client(server).complete(HELLO, **OPTIONS)
    assert len(server.requests) == 1


def test_an_absurd_token_count_leaves_the_cost_unknown():
    with ModelServer([say("done", tokens=(1e308, 20))]) as server:
        usage = client(server, model_input_price=3, model_output_price=15).complete(HELLO).message.usage
    assert (usage.input_tokens, usage.cost) == (0, None)


def test_effort_extra_body_and_headers_are_sent_and_a_secret_header_is_not_echoed():
    options = {
        "model_extra_body": {"top_k": 5, "response_format": {"x": 1}},
        "model_headers": {"api-key": "header-secret"},
    }
    with ModelServer([say("It is header-secret")]) as server:
        reply = client(server, model_reasoning_effort="high", **options).complete(HELLO, **OPTIONS)
    (request,) = server.requests
    assert (request.body["reasoning_effort"], request.body["top_k"]) == ("high", 5)
    assert request.body["response_format"].keys() == {"type", "json_schema", "x"}
    assert (request.headers["api-key"], reply.message.content) == ("header-secret", "It is ***")


def test_a_reply_that_a_proxy_gives_up_on_is_streamed_unless_the_server_cannot():
    def behind_a_proxy(request):
        return vendors.Chat([], "hi")(request) if request.body.get("stream") else error(524, "A timeout occurred")

    with ModelServer(behind_a_proxy) as server:
        assert client(server).complete(HELLO).message.usage.output_tokens == 1000
        server.script = lambda request: error(400, "Cannot stream.") if request.body.get("stream") else say("hi")
        assert client(server, model_stream=True).complete(HELLO).message.content == "hi"


def test_a_models_own_markup_passes_unchanged_both_ways():
    text = "Split at <think>a</think> and <|im_end|>"
    with ModelServer([say(text, reasoning="Hmm.")]) as server:
        model = llm.Client("Qwen/Qwen3-8B", server.url, ModelSettings(model_reasoning_effort="low"))
        assert model.complete([Message(role="user", content=text)]).message.content == server.requests[0].text == text


def test_plain_chat_is_written_and_read_as_the_library_does_it():
    replies = [
        bash("ls"),
        call("bash", '{"command": "l', "Look."),
        call("submit", ""),
        say(None),
        say("a", finish="length"),
    ]
    conversation = list(HELLO)
    for reply in replies:
        choice = plain.first_choice(json.dumps(reply.body).encode())
        whole = {"id": "", "object": "chat.completion", "model": "", "choices": [choice]}
        ours, theirs = plain.decode(choice), codec.decode("chat", json.dumps(whole).encode())
        assert ours == theirs._replace(message=theirs.message.replace(time=ours.message.time))
        outputs = [Message(role="tool", content="naïve", tool_call_id=made.id) for made in ours.message.tool_calls]
        conversation += [ours.message, *(outputs or HELLO[1:])]
    asked = llm.Request("m", conversation, [BASH], None, 0.5, None), Dialect("chat", stream=False), None, None

    def meaning(module):
        text = json.dumps(module.encode(*asked).body["messages"], sort_keys=True)
        return text.replace('"content": null', '"content": ""').replace(" ", "")

    assert meaning(plain) == meaning(codec)


def test_nothing_of_the_libraries_is_loaded_before_a_call():
    loaded = (
        "import sys, patchjudge.cli, patchjudge.pipeline, patchjudge.llm, patchjudge.judge.model; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic_ai", "genai_prices", "openai", "anthropic", "google.genai"} & set(modules)

"""The built-in agent and the model judge against servers that behave as each vendor documents."""

import json

import pytest

from patchjudge import agents
from patchjudge.judge.model import ModelJudge
from patchjudge.records.errors import Halted, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.model import Message
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from support import vendors
from support.model_server import ModelServer, Response, bash, error, review, say, verdict
from support.repos import FIX

pytestmark = pytest.mark.filterwarnings("ignore:.*(is deprecated|Sampling parameters)")

MEND = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak"
VENDORS = [
    (vendors.Anthropic, "claude-sonnet-4-5", "messages"),
    (vendors.OpenAI, "gpt-5", "responses"),
    (vendors.Gemini, "gemini-3-pro-preview", "gemini"),
    (vendors.GeminiChat, "gemini-3-pro-preview", "chat"),
    (vendors.GeminiChat, "alias", "chat"),
    (vendors.DeepSeek, "deepseek-reasoner", "chat"),
    (vendors.DeepSeek, "kimi-k2-thinking", "chat"),
    (vendors.DeepSeek, "alias", "chat"),
    (vendors.OpenRouter, "google/gemini-3-pro-preview", "chat"),
]


def mended(attempt):
    return b"+    return a + b" in attempt.patch.read()


def judged(server, calls, model="m", **settings):
    judge = ModelJudge(Settings(judge_model=model, judge_url=server.url, **settings), lambda key: calls)
    return judge.score(Evidence(Task(instance_id="calc-1", problem_statement="`add` subtracts."), FIX.encode(), None))


def base(server):
    return server.url.removesuffix("/v1")


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("patchjudge.llm.client.FIRST_PAUSE", 0.001)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("vendor", "model", "api"), VENDORS)
def test_reasoning_goes_back_after_a_resume_too_and_cached_tokens_are_counted(rig, vendor, model, api, stream):
    with ModelServer(vendor(["ls", MEND], "Fixed.")) as server:
        settings = {"model": model, "model_url": base(server), "model_stream": stream}
        assert rig.attempt(run_max_steps=2, **settings).failure.kind == Halted.kind
        rig.conversation[:] = [Message.model_validate_json(each.model_dump_json()) for each in rig.conversation]
        attempt = rig.attempt(**settings)
    assert (attempt.failure, attempt.exit_reason, mended(attempt)) == (None, "finished", True)
    usage = attempt.usage
    assert (usage.calls, usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (3, 30_000, 27_000, 3000)
    assert (usage.cost is None) == (model == "alias")
    assert {message.api for message in rig.conversation if message.role == "assistant"} == {api}
    assert rig.conversation[-1].content == "Fixed."
    assert "tools" in server.requests[-1].body


@pytest.mark.parametrize(("vendor", "model", "api"), VENDORS[:4])
def test_the_judge_speaks_each_api_and_reads_its_saved_reply_again(vendor, model, api):
    calls = []
    with ModelServer(vendor([], json.dumps(review(9)))) as server:
        server.url = base(server)
        scores = [judged(server, calls, model, judge_api=api, judge_reasoning_effort="low") for _ in range(2)]
    assert [score.value for score in scores] == [90, 90]
    assert len(server.requests) == 1
    assert (calls[0].sent["api"], calls[0].sent["response_format"]) == (api, "json_schema")
    assert calls[0].usage.cost > 0
    assert any(word in calls[0].request.text() for word in ('"low"', '"LOW"', "budget_tokens"))


def test_claude_marks_the_end_of_the_conversation_for_the_cache_and_falls_back_to_chat(rig):
    with ModelServer(vendors.Anthropic(["ls"], "Done.")) as server:
        rig.attempt(model="claude-sonnet-4-5", model_url=server.url, temperature=0.5)
        assert server.requests[0].body["temperature"] == 0.5
        assert all("cache_control" in request.messages[-1]["content"][-1] for request in server.requests)
        for script in (vendors.DeepSeek([], json.dumps(review(9))), [verdict(9)], [*[error(500)] * 5, verdict(9)]):
            server.script, calls = script, []
            assert (judged(server, calls, "claude-sonnet-4-5").value, calls[0].sent["api"]) == (90, "chat")


def failing(ending):
    return say("I will now", finish=ending, cost=0.25)


@pytest.mark.parametrize(
    "hiccup",
    [
        failing("error"),
        failing("insufficient_system_resource"),
        vendors.stream([{"choices": [{"delta": {"content": "I"}}], "usage": {"cost": 0.25}}]),
        vendors.stream([{"usage": {"cost": 0.25}}, {"type": "error", "error": {"type": "overloaded_error"}}]),
    ],
)
def test_a_providers_fault_is_retried_and_paid_for_but_is_never_the_agents(rig, hiccup):
    with ModelServer([hiccup]) as server:
        assert rig.ask(server).failure.owner is Owner.INFRASTRUCTURE
        server.script = [bash(MEND, cost=1), say("Done.", cost=1)]
        attempt = rig.ask(server)
        assert (mended(attempt), attempt.usage.calls, attempt.usage.cost) == (True, 2, 2.25)
        assert server.requests[1].messages == server.requests[0].messages
        server.script = [hiccup, verdict(9, cost=1)]
        score = judged(server, [])
    assert (score.value, score.usage.calls, score.usage.cost) == (90, 1, 1.25)


@pytest.mark.parametrize(
    "unparsed",
    [
        say('<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>'),
        say("Let me look.\n<function=bash>\n<parameter=command>ls</parameter>\n</function>"),
        say(None, finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
        say("", finish="tool_calls"),
    ],
)
def test_an_unparsed_call_is_a_bad_reply_and_not_the_last_word(rig, unparsed):
    with ModelServer([unparsed, bash(MEND), say("Fixed the parser of `<tool_call>`.")]) as server:
        attempt = rig.ask(server)
        assert (mended(attempt), attempt.exit_reason, attempt.usage.calls) == (True, "finished", 3)
        assert "could not be read" in server.requests[1].messages[-1]["content"]
        del rig.conversation[:], rig.checkpoints[:]
        server.script = [unparsed]
        assert rig.ask(server).exit_reason == "bad_replies"


def test_geminis_own_malformed_call_is_a_bad_reply(rig):
    malformed = Response({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "content": {}}]})
    with ModelServer([malformed]) as server:
        assert rig.ask(server, model_api="gemini").exit_reason == "bad_replies"


def test_an_overflow_in_the_upstream_providers_words_shrinks_the_window(rig):
    raw = json.dumps({"error": {"message": "Your request exceeded model token limit: 8192"}})
    too_long = Response({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}, 400)
    with ModelServer([bash("seq 999"), bash(MEND), too_long, say("Done.")]) as server:
        assert rig.ask(server).exit_reason == "finished"
    assert ["\n999" in request.text for request in server.requests[2:]] == [True, False]


def ollama(script):
    """It holds 4,096 tokens, and says nothing of the rest."""

    def answer(request):
        reply = script[min(request.step, len(script) - 1)]
        usage = {"prompt_tokens": min(len(request.text) // 4, 4096), "completion_tokens": 1}
        return Response(reply.body | {"usage": usage})

    return answer


def test_a_task_that_the_server_cuts_gets_no_result(rig_for):
    rig = rig_for("none", problem_statement="The sum is wrong. " * 2700)
    with ModelServer(ollama([say("Done.")])) as server:
        failure = rig.ask(server).failure
    assert failure.owner is Owner.INFRASTRUCTURE
    assert "read only 4,096 tokens" in failure.message


def test_a_conversation_that_the_server_cuts_is_shortened_and_asked_again(rig):
    with ModelServer(ollama([bash("seq 9999")] * 3 + [bash(MEND), say("Done.")])) as server:
        attempt = rig.ask(server)
    assert (mended(attempt), attempt.exit_reason) == (True, "finished")
    assert attempt.usage.calls == len(server.requests) > 5
    assert "left out to save room" in server.requests[-1].text


def test_the_same_rejection_of_every_task_halts_the_run(rig):
    def script(request):
        return error(400, f"Bad turn (request {len(server.requests)}).") if request.step else bash("ls")

    with ModelServer(script) as server:
        agent = agents.from_settings(Settings(model="m", model_url=server.url))
        for halts in (False, False, True):
            failure = rig.attempt(agent).failure
            assert (failure.owner, failure.kind == Halted.kind) == (Owner.INFRASTRUCTURE, halts)
            del rig.conversation[:], rig.checkpoints[:]

"""Default endpoints are tested by how they resolve. Nothing here calls one."""

import base64

import pytest

from patchjudge.llm import CallFailed, Client, redact, redact_url
from patchjudge.llm.endpoint import resolve
from patchjudge.pipeline.redact import redacted_settings
from patchjudge.records.errors import Halted, InputError
from patchjudge.records.model import Message
from patchjudge.records.settings import ModelSettings, Settings
from support.model_server import ModelServer, Response, error, say

HELLO = [Message(role="user", content="hello")]
QWEN = "Qwen/Qwen2.5-Coder-32B-Instruct"


@pytest.fixture
def vendor_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-secret")
    monkeypatch.setenv("HF_TOKEN", "hugging-secret")


def test_a_hub_name_and_a_token_are_enough(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hugging-secret\n")
    endpoint = resolve(QWEN, None, "judge")
    assert endpoint.url("chat/completions") == "https://router.huggingface.co/v1/chat/completions"
    assert endpoint.authorization == "Bearer hugging-secret"
    assert "secret" not in repr(endpoint)


@pytest.mark.parametrize(("model", "variable"), [(QWEN, "HF_TOKEN"), ("gpt-5", "OPENAI_API_KEY")])
def test_a_missing_key_is_named_before_any_call(model, variable):
    with pytest.raises(InputError, match=f"needs {variable}.*--judge-url"):
        resolve(model, None, "judge")


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (None, "openai-secret"),
        ("https://API.openai.com:443/v1/", "openai-secret"),
        ("https://router.huggingface.co/together/v1", "hugging-secret"),
        ("http://api.openai.com/v1", None),
        ("http://router.huggingface.co/v1", None),
        ("https://api.openai.com.example.invalid/v1", None),
        ("https://nothuggingface.co/v1", None),
        ("https://example.invalid/api.openai.com/v1", None),
    ],
)
def test_a_vendors_key_belongs_to_that_vendor_alone(vendor_keys, url, key):
    assert resolve("gpt-5", url, "model").authorization == (key and f"Bearer {key}")


def test_a_key_set_with_a_base_url_belongs_to_that_url(vendor_keys, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:8000/v1")
    assert resolve(QWEN, None, "model").shown == "http://localhost:8000/v1"
    assert resolve(QWEN, None, "model").authorization == "Bearer openai-secret"
    assert resolve("m", "http://localhost:8001/v1", "model").authorization is None
    assert resolve("m", "https://api.openai.com/v1", "model").authorization is None


def test_each_role_sends_only_its_own_key(vendor_keys, monkeypatch):
    monkeypatch.setenv("PATCHJUDGE_JUDGE_KEY", "judge-secret")
    with ModelServer([say("hi")]) as server:
        for role in ("judge", "model"):
            Client("m", server.url, ModelSettings(), role=role).complete(HELLO)
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer judge-secret", None]
    assert resolve("gpt-5", None, "judge").authorization == "Bearer openai-secret"


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_key_never_follows_a_redirect(monkeypatch, status):
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", "model-secret")
    with ModelServer() as other, ModelServer([Response(b"", status, {"Location": other.url})]) as server:
        with pytest.raises(Halted, match=f"{other.url}.*final URL"):
            Client("m", server.url, ModelSettings()).complete(HELLO)
        assert other.requests == []


def test_a_local_servers_key_does_not_go_to_a_proxy(monkeypatch):
    with ModelServer() as proxy, ModelServer([say("hi")]) as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        Client("m", server.url, ModelSettings()).complete(HELLO)
    assert (len(proxy.requests), len(server.requests)) == (0, 1)


def test_an_echoed_key_is_in_no_error_reply_or_log(monkeypatch, caplog):
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", "model/secret")
    with ModelServer([error(500, "model/secret, model%2Fsecret and in-the-url")]) as server:
        client = Client("m", f"{server.url}?code=in-the-url", ModelSettings(model_retries=1))
        with pytest.raises(CallFailed) as failure:
            client.complete(HELLO)
        server.script = [say("Your key is model/secret")]
        seen = f"{failure.value} {failure.value.exchange} {client.complete(HELLO)} {caplog.text}"
    assert "Trying again" in seen
    assert "secret" not in seen
    assert "in-the-url" not in seen


@pytest.mark.parametrize(
    ("url", "saved"),
    [
        ("https://me:p@ss@host/v1", "https://me:***@host/v1"),
        ("https://token@host:8/v1", "https://***@host:8/v1"),
        ("me:pass@host/v1", "me:***@host/v1"),
        ("http://host/v1?api-version=2&k=abc", "http://host/v1?api-version=2&k=***"),
        ("http://host/sk-0123456789abcdefghij/v1", "http://host/***/v1"),
        ("http://host:8000/@me/v1", "http://host:8000/@me/v1"),
    ],
)
def test_a_url_is_saved_without_its_secrets(url, saved):
    assert redact_url(url) == redact_url(saved) == saved


def test_text_loses_the_environments_keys_and_the_credentials_in_urls(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "0123456789")
    text = "KEY=0123456789 agent --url 'https://a:b@host/v1' hf_hub_download_to_file"
    assert redact(text) == "KEY=*** agent --url 'https://a:***@host/v1' hf_hub_download_to_file"


def test_a_saved_url_gets_its_secret_back_from_the_environment(monkeypatch):
    with ModelServer([say("hi")]) as server:
        saved = redact_url(server.url.replace("://", "://me:pass%20word@"))
        with pytest.raises(InputError, match="PATCHJUDGE_MODEL_KEY"):
            Client("m", saved, ModelSettings())
        monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", "pass word")
        Client("m", saved, ModelSettings()).complete(HELLO)
    assert server.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:pass word').decode()}"


@pytest.mark.parametrize("url", ["http://h:1", "http://h:1/v1/", " http://h:1/v1/chat/completions\n"])
def test_a_base_url_may_be_written_as_people_paste_it(url):
    assert resolve("m", url, "model").url("chat/completions") == "http://h:1/v1/chat/completions"


@pytest.mark.parametrize("url", ["localhost:8000", "file:///v1", "http://", "http://h:port/v1", "http://a b/v1"])
def test_what_is_not_a_base_url_is_refused(url):
    with pytest.raises(InputError, match="not a model's base URL"):
        resolve("m", url, "model")


@pytest.mark.parametrize(
    ("model", "variable", "host", "name", "api"),
    [
        ("gpt-5", "OPENAI_API_KEY", "api.openai.com", "gpt-5", "responses"),
        ("openai/gpt-oss-120b", "HF_TOKEN", "router.huggingface.co", "openai/gpt-oss-120b", "chat"),
        ("anthropic/claude-opus-4-5", "ANTHROPIC_API_KEY", "api.anthropic.com", "claude-opus-4-5", "messages"),
        ("gemini-2.5-pro", "GOOGLE_API_KEY", "generativelanguage.googleapis.com", "gemini-2.5-pro", "gemini"),
        ("openrouter/anthropic/claude-x", "OPENROUTER_API_KEY", "openrouter.ai", "anthropic/claude-x", "chat"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_a_name_picks_the_vendor_and_its_key_goes_nowhere_else(monkeypatch, model, variable, host, name, api):
    monkeypatch.setenv(variable, "vendor-secret")
    endpoint = resolve(model, None)
    assert (endpoint.parts.hostname, endpoint.model, endpoint.apis[0]) == (host, name, api)
    assert ["vendor-secret" in value for value in endpoint.credentials(api).values()] == [True]
    with ModelServer([error(400)]) as server, pytest.raises(CallFailed):
        Client(model, server.url, ModelSettings(model_api=api)).complete(HELLO)
    assert "secret" not in repr([(each.path, each.headers.items(), each.body) for each in server.requests])


def test_a_header_that_holds_a_credential_is_not_saved():
    settings = Settings(
        judge_headers={"api-key": "header-secret", "X-Title": "mine"}, model_headers={"X-Title": "mine"}
    )
    assert redacted_settings(settings) == {"judge_headers": {"api-key": "***", "X-Title": "mine"}}

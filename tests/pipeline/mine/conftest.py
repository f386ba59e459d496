import pytest

from support.github_server import TOKEN, GitHubServer


@pytest.fixture
def github(monkeypatch):
    with GitHubServer() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield server

import pytest
from huggingface_hub import constants

from tests.chat_server import ChatServer


@pytest.fixture
def answers_folder(tmp_path, monkeypatch):
    """An empty cache of answers, and no proxy on the way to the loopback interface."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "assets"


@pytest.fixture
def server(answers_folder, monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    monkeypatch.setattr("openai._base_client.MAX_RETRY_DELAY", 0.001)
    with ChatServer() as running:
        yield running
        running.shutdown()

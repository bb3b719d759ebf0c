"""Fixtures that turn the real Hub client to the loopback server, and a model to put there."""

import os
import socket
import sys
import threading
from pathlib import Path

import pytest
from huggingface_hub import HfApi, close_session, constants

from tests.loopback import Hub


def point_client_at(monkeypatch, url):
    """The client reads HF_ENDPOINT once, on import. A process for each test would cost seconds."""
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    for name, module in list(sys.modules.items()):
        if name in ("huggingface_hub.hf_api", "transformers.utils.hub"):
            for api in (value for value in vars(module).values() if type(value) is HfApi):
                monkeypatch.setattr(api, "endpoint", url)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub on the loopback interface, with an empty cache, nobody logged in, and no way to any other host."""
    look_up, strays = socket.getaddrinfo, []

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise AssertionError(f"The test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    close_session()
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name)
    for name in ("HF_HUB_CACHE", "HF_TOKEN_PATH", "HF_STORED_TOKENS_PATH"):
        monkeypatch.setattr(constants, name, str(tmp_path / name.lower()))
    for name, value in {"DISABLE_XET": True, "DISABLE_TELEMETRY": True, "OFFLINE": False}.items():
        monkeypatch.setattr(constants, f"HF_HUB_{name}", value)
    with Hub() as server:
        point_client_at(monkeypatch, server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    close_session()
    assert not strays


@pytest.fixture
def unplug(hub, monkeypatch):
    """A function that turns the client to a port of ours on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # between retries
        yield lambda: point_client_at(monkeypatch, f"http://127.0.0.1:{closed.getsockname()[1]}")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A tiny Marian model that has learned most of the toy grammar."""
    from tests.runs import train_tiny

    return Path(train_tiny(tmp_path_factory.mktemp("trained"), steps=80))

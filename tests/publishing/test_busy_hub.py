"""Uploads and downloads with a loopback Hub that answers 429 or 5xx for a while."""

from pathlib import Path

import pytest

from hf_ka import HfKaError
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.models.locating import ATTEMPTS
from hf_ka.publishing.repository import Repository
from tests import loopback
from tests.runs import same_weights
from tests.tiny import save_tiny, tiny


@pytest.fixture
def pauses(monkeypatch):
    seconds = []
    monkeypatch.setattr("tenacity.nap.time.sleep", seconds.append)
    return seconds


def make_busy(monkeypatch, status, times, after_acting=False):
    """Each kind of request that the client tries only once fails `times` times."""

    def busy(action):
        failures = []

        def act(handler, *arguments):
            if len(failures) == times or "/preupload/" in handler.path:
                return action(handler, *arguments)
            failures.append(handler.path)
            if after_acting:
                action(handler, *arguments)
            handler.extra["RateLimit"] = '"api";r=0;t=55'
            raise loopback.Refusal(status)

        return act

    monkeypatch.setattr(loopback, "ROUTES", [(pattern, busy(action)) for pattern, action in loopback.ROUTES])


def upload():
    repository = Repository("me/student", loopback.TOKEN, True, None)
    repository.tag("stage-1", repository.commit({"config.json": b"{}"}, "Stage 1", lambda name: False))


@pytest.mark.parametrize("status, after_acting, first_pause", [(429, False, 56), (503, False, 2), (502, True, 2)])
def test_an_upload_outlasts_it_and_commits_once(hub, monkeypatch, pauses, status, after_acting, first_pause):
    make_busy(monkeypatch, status, times=1, after_acting=after_acting)
    upload()

    repo = hub.repos["me/student"]
    assert repo.messages == ["Stage 1"] and repo.files("stage-1")["config.json"] == b"{}"
    assert len(pauses) >= 5 and pauses[0] == first_pause


def test_it_gives_up_in_the_end(hub, monkeypatch, pauses, trained):
    from hf_ka.publishing.hub import publish

    make_busy(monkeypatch, 500, times=99)
    with pytest.raises(HfKaError, match="500.*repeat the upload"):
        publish(trained, "me/student", token=loopback.TOKEN)
    assert len(pauses) == ATTEMPTS - 1


def test_a_download_outlasts_it(hub, monkeypatch, pauses, tmp_path):
    hub.seed("acme/busy", Path(save_tiny(tmp_path / "model")), "mit")
    failed = set()

    def busy(action):
        def act(handler, *arguments):
            if handler.command == "GET" and "/resolve/" in handler.path and handler.path not in failed:
                failed.add(handler.path)
                raise loopback.Refusal(503)
            return action(handler, *arguments)

        return act

    with monkeypatch.context() as patch:
        patch.setattr(loopback, "ROUTES", [(pattern, busy(action)) for pattern, action in loopback.ROUTES])
        model, tokenizer = model_and_tokenizer("acme/busy")

    expected_model, expected_tokenizer = tiny()
    assert same_weights(model, expected_model) and tokenizer.get_vocab() == expected_tokenizer.get_vocab()
    assert model.generation_config.max_length == expected_model.generation_config.max_length
    assert {"config.json", "model.safetensors", "source.spm"} <= {Path(path).name for path in failed}

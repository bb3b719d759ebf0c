"""Uploads to a loopback Hub that answers 429 or 5xx for a while."""

import pytest

from hf_ka import HfKaError
from hf_ka.publishing.failures import ATTEMPTS
from hf_ka.publishing.repository import Repository
from tests import loopback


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

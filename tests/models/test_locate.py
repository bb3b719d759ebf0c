"""Finding a model on the Hub, with the real client against the loopback server."""

import pytest
from huggingface_hub import constants

from hf_ka import HfKaError
from hf_ka.models.loading import load_model, load_tokenizer
from hf_ka.models.locating import hub_revision, license_of, locate
from tests.loopback import TOKEN, Repo
from tests.runs import same_weights


@pytest.mark.parametrize(
    ("name", "revision", "advice"),
    [
        ("acme/opne", None, "Check the name"),
        ("acme/private", None, "for a private model, log in"),
        ("acme/gated", None, "is gated. Accept its terms"),
        ("acme/open", "v9", "has no revision 'v9'"),
        ("acme/empty", None, "no config.json"),
        ("./models/open", None, "Check the path"),
    ],
)
def test_each_refusal_has_its_own_advice(hub, trained, name, revision, advice):
    for kind in ("open", "private", "gated"):
        hub.seed(f"acme/{kind}", trained, private=kind == "private", gated=kind == "gated")
    hub.repos["acme/empty"] = Repo()
    with pytest.raises(HfKaError, match=advice):
        locate(name, revision)


def test_a_private_model_is_found_once_logged_in(hub, trained, monkeypatch):
    commit = hub.seed("acme/private", trained, private=True)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert hub_revision("acme/private") == commit


@pytest.mark.parametrize(("offline", "advice"), [(False, "cannot be reached"), (True, "offline mode is on")])
def test_without_a_network_the_cache_serves(hub, trained, unplug, monkeypatch, offline, advice):
    def load():
        return (
            load_model("acme/open"),
            len(load_tokenizer("acme/open")),
            hub_revision("acme/open"),
            license_of("acme/open"),
        )

    commit = hub.seed("acme/open", trained, "mit")
    model, *facts = load()
    unplug()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    again, *same = load()
    assert same_weights(model, again) and same == facts and facts[1:] == [commit, "mit"]
    with pytest.raises(HfKaError, match=advice):
        locate("acme/other")

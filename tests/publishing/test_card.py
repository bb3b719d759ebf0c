import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_ka.history.history import History
from hf_ka.models.codec import Codec
from hf_ka.models.decoding import translate
from hf_ka.models.directions import resolve_direction
from hf_ka.models.loading import load_model, load_tokenizer
from hf_ka.publishing.card import make_card
from hf_ka.publishing.files import model_files
from hf_ka.publishing.licenses import license_id, license_warnings
from tests import samples
from tests.tiny import FAMILIES, save_tiny

# Runs each snippet where hf_ka cannot be imported, and reports its ids and what it printed.
STOCK = """
import contextlib, io, json, sys
sys.modules["hf_ka"] = None
results = []
for snippet in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(snippet, names := {})
    ids = [names["inputs"]["input_ids"][0].tolist(), names["output"][0].tolist()]
    results.append([names["text"], *ids, printed.getvalue()])
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(save_tiny(tmp_path_factory.mktemp("model")))


def reread(folder, history):
    return ModelCard(str(make_card(folder, history, "me/student")))


def test_the_card_states_languages_base_scores_and_teachers(folder):
    card = reread(folder, samples.accumulation())
    assert (card.data.language, card.data.base_model, card.data.license) == (["en", "de"], "acme/base", "apache-2.0")
    scores = {(one.dataset_split, one.metric_type): one.metric_value for one in card.data.eval_results}
    assert scores == {
        ("test", "bleu"): 24,
        ("test", "chrf"): 49,
        ("validation", "bleu"): 25.5,
        ("validation", "chrf"): 50.5,
    }
    assert "| dev | +4.00 | +1.50 | 0.00 |" in card.text
    assert "[acme/poor](https://huggingface.co/acme/poor) | `0123456789ab` | cc-by-nc-4.0 | refused |" in card.text
    assert "Warning" not in card.text  # only teachers that were not kept have doubtful licences


def test_the_card_says_what_a_surgery_changed_also_in_an_earlier_run(folder):
    later = samples.accumulation()
    later.lineage = samples.extension().as_lineage()
    for history in (samples.extension(), later):
        text = reread(folder, history).text
        assert "evicted 2,000 pieces and added 2,000" in text and "| uk (new) | both | 1,200 | 40.00% → 0.00% |" in text


def test_the_card_has_every_note_of_the_verdict(folder, monkeypatch):
    monkeypatch.setattr("hf_ka.publishing.card.verdict_notes", lambda *_: ["Nothing measured old text.", "Dev chose."])
    history = samples.accumulation()
    change = {"split": "test", "name": "en-de", "before_stage": 0, "before": 18.5, "after": 24.0}
    history.best.changes = [
        change | {"low": 4.5, "high": 6.5, "p": 0.001, "outcome": "better", "past_tolerance": False}
    ]
    assert "- Nothing measured old text.\n- Dev chose.\n" in reread(folder, history).text


def test_a_model_without_a_history_gets_its_languages_from_its_tokenizer(folder):
    card = reread(folder, History())
    assert card.data.language == ["en", "de"] and card.data.eval_results is None and "## Scores" not in card.text


@pytest.mark.parametrize(
    ("declared", "warning"),
    [("cc-by-nc-sa-4.0", "non-commercial"), (None, "unknown"), ("other", "unknown"), ("ncsa", None), ("mit", None)],
)
def test_a_kept_teachers_licence_is_warned_of(folder, declared, warning):
    warnings = re.findall(r"> \*\*Warning.*", reread(folder, samples.accumulation(license=declared)).text)
    assert [warning in line and "acme/good" in line for line in warnings] == [True] * bool(warning)


def test_the_base_licence_is_inherited_and_given_as_metadata_only_if_the_hub_knows_it():
    history = samples.accumulation()
    history.student["license"] = "cc-by-nc-4.0"
    history.lineage, history.student = history.as_lineage(), {"name": "model", "revision": None, "license": None}
    assert license_id(history) == "cc-by-nc-4.0" and "base model acme/base" in license_warnings(history)[0]
    history.student["license"] = "cc-by-nc-4.0"  # from a card in the earlier run's folder
    assert "base model acme/base" in license_warnings(history)[0]
    history.student["license"] = "in-house"
    assert license_id(history) is None


def test_names_stay_text(folder):
    name = "<img src=x> | [a](http://b.example) **c** `d` $$e$$ {{ 7 * 7 }}\n# f"
    history = samples.accumulation(name, name)
    history.student["name"] = history.metric = name
    history.directions["en-de"]["prefix"] = prefix = '"\n```\n<img src=x> | `'
    history.directions |= samples.directions("en-fr")
    card = reread(folder, history)
    html = MarkdownIt().enable("table").render(card.text)
    assert not re.search(r'<img|href="http://b|<strong>c|<code>d<|<h1>f', html) and "$$" not in card.text
    assert "<td>&lt;img src=x&gt; | [a](http://b.example) **c** `d` $$e$$ {{ 7 * 7 }} # f</td>" in html
    exec(re.search(r"^prefix = .*", card.text, re.M)[0], names := {})
    assert names["prefix"] == prefix and html.count("<pre>") == 1


def test_the_snippet_translates_as_we_do_with_stock_transformers_alone(tmp_path):
    snippets, codecs = [], []
    for family in FAMILIES:
        folder = Path(save_tiny(tmp_path / "saved" / family, family))
        # The snippet gets only what a push would upload.
        (tmp_path / family).mkdir()
        for name, content in model_files(folder).items():
            (tmp_path / family / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        model, tokenizer = load_model(folder), load_tokenizer(folder)
        # Not from English, which is the default of the tokenizers that have codes.
        pair = ("en", "de") if family.startswith("marian") else ("fr", "de")
        direction = resolve_direction(model.config, tokenizer, *pair)
        history = History(directions={direction.pair: asdict(direction)}, decoding={"num_beams": 1, "max_length": 8})
        snippets.append(re.search(r"```python\n(.*?)\n```", make_card(folder, history, family).text, re.S)[1])
        codecs.append((model, Codec(model.config, tokenizer, direction)))
    command = [sys.executable, "-c", STOCK]
    done = subprocess.run(command, input=json.dumps(snippets), capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for (model, codec), (text, ids, output, printed) in zip(codecs, json.loads(done.stdout), strict=True):
        assert ids == codec.encode_sources([text])[0]
        assert all(token in output[:2] for token in codec.generation_start().values())
        assert printed.strip() == translate(model, codec, [text], max_length=8).texts[0]

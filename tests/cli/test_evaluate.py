import json

import pytest
import sacrebleu

import hf_ka
from hf_ka.cli.main import main
from hf_ka.evaluation import scoring
from hf_ka.models.decoding import Translations
from tests.runs import write_corpora
from tests.tiny import save_tiny, sentences


def test_the_bare_scores_come_first_and_the_protected_ones_are_labelled(tmp_path, zoo, capsys):
    sides = {lang: [f"{line[:-1]} {{name}}." for line in sentences(lang)[330:340]] for lang in ("en", "de")}
    for lang, lines in sides.items():
        (tmp_path / f"test.{lang}").write_text("\n".join(lines))
    words = ["evaluate", "--model", zoo.good, "--test", f"en-de={tmp_path / 'test'}", "--protected"]
    capsys.readouterr()  # training the model printed its log

    assert main([*words, "--json", "--output", str(tmp_path / "out")]) == 0
    scores = json.loads(capsys.readouterr().out)
    bare, protected = (tmp_path / "out").read_text().splitlines(), hf_ka.translate(zoo.good, sides["en"])
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(bare, [sides["de"]]).score)
    assert scores["protected"]["chrf"] == pytest.approx(sacrebleu.corpus_chrf(protected, [sides["de"]]).score)
    assert scores["placeholders"] == {"kept": 0, "total": 10, "share": 0}
    assert scores["protected"]["placeholders"]["share"] == 1

    assert main(words) == 0
    assert "Placeholders kept: 0 of 10 (0.0%)\nSplit and protected" in capsys.readouterr().out


def test_several_pairs(tmp_path, capsys):
    write_corpora(tmp_path), write_corpora(tmp_path, target="fr")
    tests = ["--test", f"en-de={tmp_path / 'test'}", "--test", f"en-fr={tmp_path / 'dev'}"]
    assert main(["evaluate", "--model", save_tiny(tmp_path / "t5", "t5"), *tests, "--json", "--max-length", "4"]) == 0
    assert [scores["pair"] for scores in json.loads(capsys.readouterr().out)] == ["en-de", "en-fr"]


def test_an_endless_source_is_refused_by_its_number(tmp_path, capsys):
    (tmp_path / "test.en").write_text("the dog\n" + "the cat " * 15_000)
    (tmp_path / "test.de").write_text("der Hund\n" + "die Katze " * 15_000)
    assert main(["evaluate", "--model", save_tiny(tmp_path / "t5", "t5"), "--test", f"en-de={tmp_path / 'test'}"]) == 1
    assert "Pair 2 of" in capsys.readouterr().err


def test_a_second_model_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", "--model", "a", "--model", "b", "--test", "test"])
    assert "--model is given twice" in capsys.readouterr().err


def test_compare_counts_each_models_placeholders(tmp_path, capsys, monkeypatch):
    (tmp_path / "test.en").write_text("the dog sees %s\n{a} and {b}\n")
    (tmp_path / "test.de").write_text("der Hund sieht %s\n{a} und {b}\n")
    outputs = {"marian": ["der Hund sieht s", "a und {b}"], "t5": ["der Hund sieht %s", "{a} und {b}"]}
    monkeypatch.setattr(scoring, "translate", lambda model, *_, **__: Translations(outputs[model.config.model_type]))

    models = [save_tiny(tmp_path / family, family) for family in outputs]
    assert main(["compare", *models, "--test", f"en-de={tmp_path / 'test'}"]) == 0
    assert "Placeholders kept: A 1 of 3 (33.3%), B 3 of 3 (100.0%)" in capsys.readouterr().out

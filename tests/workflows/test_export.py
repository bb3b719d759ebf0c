"""An export translates as its model does, says how well, and is not written if it loses too much."""

import gzip
import json
import re
from pathlib import Path

import pytest
import sacrebleu
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import hf_ka
from hf_ka.cli.main import main
from hf_ka.models.codec import codec_for
from hf_ka.models.converting import convert
from hf_ka.models.decoding import translate
from hf_ka.translation.translator import load_on_device
from hf_ka.workflows import export as workflow
from tests.runs import run, same_weights, stock_bleu, train_tiny, weights, write_corpora
from tests.tiny import FAMILIES, sentences, tiny

LANGUAGES = ["--source-lang", "en", "--target-lang", "de"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpora(tmp_path)


def by_stock_generate(folder, sources, **search):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    codec = codec_for(model.config, tokenizer, "en-de")
    inputs = tokenizer.pad({"input_ids": codec.encode_sources(sources)}, return_tensors="pt")
    return codec.decode_targets(model.generate(**inputs, **search, **codec.generation_start()).tolist())


def by_export(folder, sources):
    model, tokenizer = load_on_device(folder)
    return translate(model, codec_for(model.config, tokenizer, "en-de"), sources).texts


def printed_by_card(folder, text, capsys):
    code = re.search(r"```python\n(.*?)```", Path(folder, "README.md").read_text("utf-8"), re.DOTALL)[1]
    capsys.readouterr()
    exec(code.replace("The weather is nice today.", text), {})
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_export_and_its_cards_code_write_what_stock_generate_does(family, capsys):
    train_tiny("model", family, steps=40)
    assert main(["export", "model", "--output-dir", "out", "--test", "test", "--max-length", "30", *LANGUAGES]) == 0

    sources = sentences("en")[360:372]
    expected = by_stock_generate("model", sources, max_length=30)
    assert all(expected)
    assert by_export("out", sources) == expected
    assert printed_by_card("out", sources[0], capsys) == expected[0]


def test_a_marian_whose_pad_row_was_trained_translates_alike(shared):
    student = shared / "models/captions-student"
    sources = gzip.decompress((shared / "data/captions/dev.en.gz").read_bytes()).decode().splitlines()[:100]
    assert main(["export", str(student), "--output-dir", "out", *LANGUAGES]) == 0

    pairs = zip(by_export("out", sources), by_stock_generate(student, sources, max_length=128), strict=True)
    assert sum(ours == theirs for ours, theirs in pairs) >= 99


def test_the_search_settings_come_along(zoo, capsys):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(zoo.good), AutoTokenizer.from_pretrained(zoo.good)
    sources = [source for source in sentences("en") if "dog" in source][:8]
    plain = by_stock_generate(zoo.good, sources, max_length=30)
    favourite = tokenizer(text_target=plain[0])["input_ids"][1]
    model.generation_config.update(bad_words_ids=[[favourite]], no_repeat_ngram_size=2, max_length=30)
    model.save_pretrained("model")
    tokenizer.save_pretrained("model")

    assert main(["export", "model", "--output-dir", "out"]) == 0
    expected = by_stock_generate("model", sources)
    assert by_export("out", sources) == expected != plain
    assert printed_by_card("out", sources[0], capsys) == expected[0]

    assert main(["export", zoo.good, "--output-dir", "beams", "--num-beams", "3"]) == 0
    assert "beam_size=3" in Path("beams/README.md").read_text("utf-8")
    assert load_on_device("beams")[0].generation_config.num_beams == 3


def test_a_run_is_checked_on_its_held_out_text_and_other_commands_take_the_folder(tmp_path, zoo, capsys):
    run(tmp_path / "run", zoo.student)
    assert main(["export", "run", "--output-dir", "out", "--quantization", "int8", "--tolerance", "20"]) == 0
    printed = capsys.readouterr().out
    before, after = re.search(r"en-de +BLEU +(\S+) +(\S+) .* to .* of 30", printed).groups()
    assert float(before) == pytest.approx(stock_bleu("run/model", slice(330, 360)), abs=0.01)
    assert "Weights, MB" in printed and "Sentences a second" in printed

    everything = b"".join(file.read_bytes() for file in Path("out").iterdir())
    assert not any(text.encode() in everything for text in [*sentences("de")[300:360], str(tmp_path)])

    assert main(["evaluate", "--model", "out", "--test", "test", "--output", "bare.de"]) == 0
    outputs = Path("bare.de").read_text("utf-8").splitlines()
    assert sacrebleu.corpus_bleu(outputs, [sentences("de")[330:360]]).score == pytest.approx(float(after), abs=0.01)
    assert hf_ka.translate("out", sentences("en")[330:335]) == outputs[:5]
    Path("terms.tsv").write_text("en\tde\ndog\tHund\ntree\tBaum\n", "utf-8")
    assert main(["translate", "--model", "out", "test.en", "--glossary", "terms.tsv", "--output", "x.de"]) == 0
    capsys.readouterr()
    assert main(["compare", "run", "out", "--test", "test", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sets"]["en-de"]["scores"][0]["second"] == pytest.approx(
        float(after), abs=0.01
    )

    for command in (
        ["export", "out", "--output-dir", "again"],
        ["push", "out", "me/model"],
        ["shrink", "--model", "out", "--train", "train", "--output-dir", "small", *LANGUAGES],
    ):
        assert main(command) == 1
        assert "is a CTranslate2 folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags, words",
    [(["--test", "test"], r"loses .* BLEU on en-de .* tolerance of 0\.5"), ([], "writes something else in en-de")],
)
def test_an_export_that_loses_too_much_is_not_written(zoo, monkeypatch, capsys, flags, words):
    monkeypatch.setattr(workflow, "convert", lambda _, *rest: convert(tiny("marian")[0], *rest))
    files = set(Path().iterdir())

    assert main(["export", zoo.good, "--output-dir", "out", "--quantization", "int8", *flags]) == 1
    assert re.search(f"{words}.*Try --quantization float32", capsys.readouterr().err)
    assert set(Path().iterdir()) == files


def test_a_folder_that_holds_files_is_left_alone(zoo, capsys):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert main(["export", zoo.good, "--output-dir", "out"]) == 1
    assert "is not an empty folder" in capsys.readouterr().err
    assert [file.name for file in Path("out").iterdir()] == ["notes.txt"]


def test_quantising_leaves_the_model_as_it_was(tmp_path):
    model, tokenizer = tiny("t5")
    with torch.no_grad():
        before = weights(model)
    convert(model, tokenizer, tmp_path, "int8")
    assert same_weights(before, model)

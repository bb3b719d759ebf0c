"""`translate`, `evaluate` and `compare` search with each model's own beams. Stock `generate` gives the answers."""

import json
import shutil
from types import SimpleNamespace

import pytest
import sacrebleu
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

import hf_ka
from hf_ka.cli.main import main
from tests.runs import write_corpora
from tests.tiny import sentences

SOURCES, REFERENCES = sentences("en")[330:360], sentences("de")[330:360]
LIMIT = 40


def bare_generate(folder):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
    outputs = model.generate(**tokenizer(SOURCES, return_tensors="pt", padding=True), max_length=LIMIT)
    return tokenizer.batch_decode(outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def chrf(outputs):
    return pytest.approx(sacrebleu.corpus_chrf(outputs, [REFERENCES]).score)


@pytest.fixture(scope="module")
def given(tmp_path_factory, zoo):
    """The same weights twice: as a greedy model, and with four beams."""
    folder = tmp_path_factory.mktemp("beams")
    write_corpora(folder)
    with_beams = str(shutil.copytree(zoo.student, folder / "model"))
    settings = GenerationConfig.from_pretrained(with_beams)
    settings.num_beams = 4
    settings.save_pretrained(with_beams)

    outputs = {1: bare_generate(zoo.student), 4: bare_generate(with_beams)}
    assert outputs[1] != outputs[4]
    return SimpleNamespace(greedy=zoo.student, with_beams=with_beams, test=folder / "test", outputs=outputs)


def printed(capsys, *words):
    capsys.readouterr()
    assert main([*map(str, words), "--max-length", str(LIMIT)]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("wanted, used", [(None, 4), (1, 1)])
def test_translate_and_evaluate(given, capsys, wanted, used):
    expected = given.outputs[used]
    assert hf_ka.translate(given.with_beams, SOURCES, num_beams=wanted, max_length=LIMIT, split=False) == expected

    flags = ["--model", given.with_beams, *(["--num-beams", wanted] if wanted else [])]
    assert printed(capsys, "translate", f"{given.test}.en", "--no-split", *flags).splitlines() == expected

    scores = json.loads(printed(capsys, "evaluate", "--test", given.test, "--json", *flags))
    assert (scores["num_beams"], scores["chrf"]) == (used, chrf(expected))


@pytest.mark.parametrize(
    "flags, beams, line",
    [([], [None, 1, 4], "greedy for A and beam 4 for B,"), (["--num-beams", 4], [4, 4, 4], "beam 4,")],
)
def test_compare(given, capsys, flags, beams, line):
    words = ["compare", given.greedy, given.with_beams, "--test", given.test, *flags]
    found = json.loads(printed(capsys, *words, "--json"))

    (score,) = [score for score in found["sets"]["en-de"]["scores"] if score["metric"] == "chrf"]
    assert [score["first"], score["second"]] == [chrf(given.outputs[width]) for width in beams[1:]]
    assert [found["num_beams"], found["first_num_beams"], found["second_num_beams"]] == beams
    assert f"Decoding: {line}" in printed(capsys, *words)

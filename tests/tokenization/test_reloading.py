"""The result is a stock model: in a process without hf_ka, after copying, and under CTranslate2."""

import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as tf
from datasets import Dataset

from hf_ka.data.text import read_lines
from hf_ka.models.codec import Codec
from hf_ka.models.directions import resolve_direction
from hf_ka.tokenization import substitute_vocabulary
from tests.tiny import FAMILIES, pairs, save_tiny, sentences, tiny
from tests.tokenization.surgery import assert_kept_rows, operate

ENGLISH, RUSSIAN = sentences("en")[-1], sentences("ru")[-1]
CASES = [f"{family} {strategy}" for family in FAMILIES for strategy in ("guarded", "expansion", "oracle")]


def ask_stock(questions):
    script = Path(__file__).with_name("stock_check.py")
    done = subprocess.run([sys.executable, script], input=json.dumps(questions), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def codec(model, tokenizer, pair):
    return Codec(model.config, tokenizer, resolve_direction(model.config, tokenizer, *pair.split("-"), check=True))


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The result of each surgery, and what stock transformers makes of its folder."""
    home = tmp_path_factory.mktemp("stock")
    results, questions = {}, {}
    for case in CASES:
        family, strategy = case.split()
        results[case] = operate(*tiny(family), strategy=strategy, output_dir=home / case)[:2]
        questions[case] = [str(home / case), "en-ru", ENGLISH, RUSSIAN]
    two = {f"en-{lang}": pairs(0, 120, "en", lang) for lang in ("ru", "fr")}
    results["tags"] = operate(*tiny("marian"), new=two, output_dir=home / "tags")[:2]
    questions |= {pair: [str(home / "tags"), pair, ENGLISH, RUSSIAN] for pair in (*two, "en-de")}
    return results, ask_stock(questions)


@pytest.mark.parametrize("case", CASES)
def test_every_family_reloads_without_hf_ka(stock, case):
    results, answers = stock
    model, tokenizer = results[case]
    answer = answers[case]

    ours = codec(model, tokenizer, "en-ru")
    ids, labels = ours.encode_sources([ENGLISH]), ours.encode_targets([RUSSIAN])
    assert answer["class"] == type(tiny(case.split()[0])[1]).__name__
    assert ([answer["ids"]], [answer["labels"]], answer["text"]) == (ids, labels, RUSSIAN)
    assert tokenizer.unk_token_id not in answer["ids"] + answer["labels"]
    assert answer["loss"] == pytest.approx(model(torch.tensor(ids), labels=torch.tensor(labels)).loss.item())


def test_two_new_tags_have_stable_distinct_ids(stock):
    results, answers = stock
    _, tokenizer = results["tags"]
    vocabulary = tokenizer.get_vocab()

    assert vocabulary[">>ru<<"] != vocabulary[">>fr<<"]
    for lang in ("ru", "fr"):
        assert answers[f"en-{lang}"]["ids"] == [vocabulary[f">>{lang}<<"], *answers["en-de"]["ids"]]


@pytest.mark.parametrize("family", ["marian", "marian-separate", "m2m100", "t5", "nllb"])
def test_the_tokenizer_outlives_the_folders(family, tmp_path):
    _, tokenizer, _ = operate(save_tiny(tmp_path / "a/in", family), None, output_dir=tmp_path / "a/out")
    shutil.rmtree(tmp_path / "a")
    copy.deepcopy(tokenizer).save_pretrained(tmp_path / "again")
    again = tf.AutoTokenizer.from_pretrained(tmp_path / "again")
    assert again.get_vocab() == tokenizer.get_vocab()
    assert again.tokenize(ENGLISH + RUSSIAN) == tokenizer.tokenize(ENGLISH + RUSSIAN)


def test_the_same_seed_gives_the_same_bytes_in_another_process(tmp_path):
    families = [save_tiny(tmp_path / family, family) for family in ("marian", "t5", "m2m100", "nllb", "bart")]
    script = (
        "import sys; from tests.tokenization.surgery import operate\n"
        "for folder in sys.argv[1:]: operate(folder, None, max_swaps=40, output_dir=folder + '-there')"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    subprocess.run(
        [sys.executable, "-c", script, *families], check=True, env=environment, cwd=Path(__file__).parents[2]
    )
    for folder in families:
        operate(folder, None, max_swaps=40, output_dir=folder + "-here")
        here, there = ({p.name: p.read_bytes() for p in Path(folder + end).iterdir()} for end in ("-here", "-there"))
        assert here == there


def agree_with_ctranslate2(folder, model, tokenizer, sources):
    ctranslate2 = pytest.importorskip("ctranslate2")
    ctranslate2.converters.TransformersConverter(str(folder)).convert(f"{folder}-ct2")
    translator = ctranslate2.Translator(f"{folder}-ct2", intra_threads=1)
    for source, target in sources:
        batch = tokenizer(source, text_target=target, return_tensors="pt")
        logits = model(**batch).logits[0, :, :-1]  # CTranslate2 has no <pad> row
        expected = logits.log_softmax(-1).gather(1, batch["labels"].T)[:, 0]
        tokens = [tokenizer.convert_ids_to_tokens(batch[key][0]) for key in ("input_ids", "labels")]
        (scored,) = translator.score_batch([tokens[0]], [tokens[1][:-1]])
        assert scored.log_probs == pytest.approx(expected.tolist(), abs=1e-3)
        (result,) = translator.translate_batch([tokens[0]], beam_size=1, max_decoding_length=8, min_decoding_length=0)
        settings = {"max_new_tokens": 8, "num_beams": 1, "forced_eos_token_id": None}
        output = model.generate(batch["input_ids"], suppress_tokens=[tokenizer.pad_token_id], **settings)
        assert result.hypotheses[0] == [t for t in tokenizer.convert_ids_to_tokens(output[0, 1:]) if t != "</s>"]


@pytest.mark.parametrize("strategy", ["guarded", "expansion"])
def test_ctranslate2_agrees_with_transformers(strategy, tmp_path):
    model, tokenizer = tiny("marian")
    model.model.shared.weight.data[tokenizer.pad_token_id] = 0  # as in every OPUS-MT model
    model, tokenizer, _ = operate(model, tokenizer, strategy=strategy, output_dir=tmp_path / "out")
    examples = [(f">>ru<< {ENGLISH}", RUSSIAN), (ENGLISH, sentences("de")[-1])]
    agree_with_ctranslate2(tmp_path / "out", model, tokenizer, examples)


@pytest.fixture(scope="module")
def published(shared, tmp_path_factory):
    """Each OPUS-MT tokenizer, on small random weights, gains Russian as a source and Tamil as a target."""
    home = tmp_path_factory.mktemp("opus")
    results, questions = {}, {}
    lines = {lang: list(read_lines(shared / f"data/ntrex/news.{lang}.gz"))[:420] for lang in ("en", "fr", "ru", "ta")}
    for name, old in (("opus-mt-en-mg", []), ("opus-mt-tc-big-fr-en", ["fr-en"])):
        shape = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        shape |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "init_std": 0.3}
        torch.manual_seed(0)
        model = tf.MarianMTModel(tf.MarianConfig.from_pretrained(shared / "models" / name, **shape)).eval()
        before = model, tf.AutoTokenizer.from_pretrained(shared / "models" / name)
        corpora = [{pair: corpus(lines, pair, 400) for pair in group} for group in (old, ["ru-ta"])]
        after = substitute_vocabulary(
            *before, old=corpora[0], new=corpora[1], new_vocab_size=800, output_dir=home / name
        )
        results[name] = before, after[:2], home / name
        questions[name] = [str(home / name), "ru-ta", lines["ru"][0], lines["ta"][0]]
    return lines, results, ask_stock(questions)


def corpus(lines, pair, size):
    return Dataset.from_dict({"translation": [{k: lines[k][i] for k in pair.split("-")} for i in range(size)]})


@pytest.mark.parametrize("name", ["opus-mt-en-mg", "opus-mt-tc-big-fr-en"])
def test_published_tokenizers_gain_a_script_on_each_side(published, name):
    lines, results, answers = published
    before, (model, tokenizer), folder = results[name]
    answer = answers[name]

    assert_kept_rows(before, (model, tokenizer))
    assert len(tokenizer) == len(before[1])
    assert tokenizer.unk_token_id not in answer["ids"] + answer["labels"]
    assert answer["text"] == lines["ta"][0].strip()
    assert tokenizer.decode(answer["ids"][1:], skip_special_tokens=True) == lines["ru"][0].strip()
    for side, lang in (("text", "ru"), ("text_target", "ta")):
        unseen = [i for row in tokenizer(**{side: lines[lang][400:]}).input_ids for i in row]
        assert unseen.count(tokenizer.unk_token_id) < 0.005 * len(unseen)
        assert len(unseen) < 0.6 * len("".join(lines[lang][400:]))
    old = lines[tokenizer.source_lang]
    assert sum(before[1].tokenize(line) == tokenizer.tokenize(line) for line in old) > 0.85 * len(old)
    agree_with_ctranslate2(folder, model, tokenizer, [(">>ta<< " + lines["ru"][1], lines["ta"][1])])

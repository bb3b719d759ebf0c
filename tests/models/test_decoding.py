import pytest
import sacrebleu
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_ka import HfKaError
from hf_ka.metrics import corpus_scores
from hf_ka.models.codec import Codec, decoder_start, shift_labels
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import resolve_direction
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, save_model
from tests.tiny import FAMILIES, save_tiny, sentences, tiny


def codec_of(model, tokenizer, target="de", **marks):
    return Codec(model.config, tokenizer, resolve_direction(model.config, tokenizer, "en", target, **marks))


def stock(model, codec, texts, **settings):
    rows = (torch.tensor([ids]) for ids in codec.encode_sources(texts))
    outputs = [model.generate(row, **settings, **codec.generation_start())[0, 1:] for row in rows]
    return codec.decode_targets([row.tolist() for row in outputs])


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_equals_generate(family):
    model, tokenizer = tiny(family, tied=False)
    model.generation_config.bad_words_ids = [[7]]
    codec, texts = codec_of(model, tokenizer), sentences("en")[:6]
    assert translate(model, codec, texts, max_length=9).texts == stock(model, codec, texts, max_length=9)


@pytest.mark.parametrize("beams", [1, 3])
def test_sentences_that_end_at_different_steps(zoo, beams):
    model, tokenizer = model_and_tokenizer(zoo.student)
    codec, texts = codec_of(model, tokenizer), sentences("en")[:20]
    outputs = translate(model, codec, texts, num_beams=beams, max_length=40).texts
    assert outputs == stock(model, codec, texts, num_beams=beams, max_length=40)
    assert len(set(map(len, outputs))) > 3 and not any("▁" in text for text in outputs)


def test_settings_of_the_models_own_are_honoured():
    model, tokenizer = tiny("bart")
    model.generation_config.no_repeat_ngram_size = 1
    codec = codec_of(model, tokenizer)
    assert translate(model, codec, ["the dog"], max_length=9).texts == stock(model, codec, ["the dog"], max_length=9)


@pytest.mark.parametrize("family", FAMILIES)
def test_labels_are_shifted_as_the_model_would(family):
    model, tokenizer = tiny(family)
    codec = codec_of(model, tokenizer)
    ids = torch.tensor(codec.encode_sources(["the dog"] * 2))
    rows = [torch.tensor(row) for row in codec.encode_targets(["der Hund", "die Katze sieht das Haus"])]
    labels = torch.nn.utils.rnn.pad_sequence(rows, True, -100)
    ours = model(ids, decoder_input_ids=shift_labels(labels, decoder_start(model.config), model.config.pad_token_id))
    assert torch.equal(ours.logits, model(ids, labels=labels).logits)
    assert codec.decode_targets([rows[1].tolist()]) == ["die Katze sieht das Haus"]
    assert codec.decode_sources(ids.tolist()) == ["the dog"] * 2


def test_long_outputs_and_long_sources_are_counted():
    model, tokenizer = tiny("marian")
    model.final_logits_bias[0, 5] = 100  # it never ends
    assert generation_limit(model) == 64 and generation_limit(tiny("t5")[0], expected=200) == 300
    result = translate(model, codec_of(model, tokenizer), ["the dog", "the dog " * 50])
    assert (result.at_limit, result.truncated) == (2, 1)
    assert result.texts[0] == tokenizer.decode([5] * 62)


@pytest.mark.parametrize("family, code", [("m2m100", "__fr__"), ("nllb", "fra_Latn"), ("mbart50", "fr_XX")])
def test_each_target_language_gets_its_token(family, code):
    model, tokenizer = tiny(family)
    before = tokenizer.src_lang, tokenizer.tgt_lang
    start = codec_of(model, tokenizer, "fr").generation_start()
    assert start == {"forced_bos_token_id": tokenizer.convert_tokens_to_ids(code)}
    assert start != codec_of(model, tokenizer, "German").generation_start()
    assert (tokenizer.src_lang, tokenizer.tgt_lang) == before


@pytest.mark.parametrize(
    "label, message",
    [("deu_latn", "Did you mean 'deu_Latn'"), ("deu_Cyrl", "nearest is 'deu_Latn'"), ("zh", "zho_Hans or zho_Hant")],
)
def test_a_mistyped_code_is_an_error(label, message):
    with pytest.raises(HfKaError, match=message):
        codec_of(*tiny("nllb"), label)


def test_prefixes():
    assert codec_of(*tiny("t5"), "fr").direction.prefix == "translate English to French: "
    with pytest.raises(HfKaError, match="no tag >>fr<<"):
        codec_of(*tiny("marian"), prefix=">>fr<< ")


def test_a_head_that_is_not_tied_survives_saving(tmp_path):
    model, tokenizer = model_and_tokenizer(save_tiny(tmp_path / "a", "flan-t5"))
    assert model.config.tie_word_embeddings and not torch.equal(model.lm_head.weight, model.shared.weight)
    save_model(model, tokenizer, tmp_path / "b", max_length=99)
    again, ids = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "b"), torch.tensor([[5, 6, 1]])
    assert torch.equal(again(ids, labels=ids).logits, model(ids, labels=ids).logits)
    assert again.generation_config.max_length == 99 and model.generation_config.max_length != 99


def test_half_precision_loads_as_float32(tmp_path):
    tiny()[0].half().save_pretrained(tmp_path)
    assert load_model(tmp_path).dtype == torch.float32


@pytest.mark.parametrize("family", ["marian", "t5"])
def test_missing_and_damaged_files_are_named(tmp_path, family):
    tiny(family)[0].save_pretrained(tmp_path)
    with pytest.raises(HfKaError, match="tokenizer"):
        load_tokenizer(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"torn")
    with pytest.raises(HfKaError, match="weights of .* cannot be loaded"):
        load_model(tmp_path)


def test_a_checkpoints_own_code_does_not_run_unasked(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(HfKaError, match="trust_remote_code"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "lang, tokenize, output, reference",
    [
        ("de", "13a", "der Hund sieht das Haus heute.", "der Hund sieht das Haus oft."),
        ("zho_Hans", "zh", "我今天看见了一只狗", "我今天看见了一只猫"),
        ("ja", "ja-mecab", "私は今日公園で犬を見た", "私は今日公園で猫を見た"),
    ],
)
def test_scores_are_sacrebleus(lang, tokenize, output, reference):
    scores = corpus_scores([output], [reference], [""], lang, "chrf")
    assert scores["bleu"] == sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenize).score > 30
    assert scores["score"] == sacrebleu.corpus_chrf([output], [[reference]]).score
    assert f"tok:{tokenize}" in scores["bleu_signature"]

import pytest
import torch

from hf_ka.models import decoding
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.loading import model_and_tokenizer
from tests.models.codecs import codec_of
from tests.tiny import FAMILIES, sentences, tiny


def stock(model, codec, texts, **settings):
    """What `generate` writes for each text on its own."""
    rows = (torch.tensor([ids]) for ids in codec.encode_sources(texts))
    outputs = [model.generate(row, **settings, **codec.generation_start())[0, 1:] for row in rows]
    return codec.decode_targets([row.tolist() for row in outputs])


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_equals_generate(family):
    model, tokenizer = tiny(family, tied=False)
    model.generation_config.bad_words_ids = [[7]]
    codec = codec_of(model, tokenizer)
    texts = sentences("en")[:6]
    assert translate(model, codec, texts, max_length=9).texts == stock(model, codec, texts, max_length=9)


@pytest.mark.parametrize("beams", [1, 3])
def test_sentences_that_end_at_different_steps(zoo, beams):
    model, tokenizer = model_and_tokenizer(zoo.student)
    codec = codec_of(model, tokenizer)
    texts = sentences("en")[:20]
    outputs = translate(model, codec, texts, num_beams=beams, max_length=40).texts
    assert outputs == stock(model, codec, texts, num_beams=beams, max_length=40)
    assert len(set(map(len, outputs))) > 3 and not any("▁" in text for text in outputs)


def test_settings_of_the_models_own_are_honoured():
    model, tokenizer = tiny("bart")
    model.generation_config.no_repeat_ngram_size = 1
    codec = codec_of(model, tokenizer)
    assert translate(model, codec, ["the dog"], max_length=9).texts == stock(model, codec, ["the dog"], max_length=9)


def test_long_outputs_and_long_sources_are_counted():
    model, tokenizer = tiny("marian")
    model.final_logits_bias[0, 5] = 100  # it never ends
    assert generation_limit(model) == 64 and generation_limit(tiny("t5")[0], expected=200) == 300
    result = translate(model, codec_of(model, tokenizer), ["the dog", "the dog " * 50])
    assert (result.at_limit, result.truncated) == (2, 1)
    assert result.texts[0] == tokenizer.decode([5] * 62)


@pytest.mark.parametrize("memory, sizes", [(None, [256, 256, 88]), (16 * 2**30, [256, 256, 88]), (80 * 2**30, [600])])
def test_a_large_gpu_takes_larger_batches(monkeypatch, memory, sizes):
    seen = []
    monkeypatch.setattr(decoding, "gpu_bytes", lambda device: memory)
    monkeypatch.setattr(decoding, "_generate", lambda model, ids, *settings: seen.append(len(ids)) or ids)
    model, tokenizer = tiny("marian")
    translate(model, codec_of(model, tokenizer), ["the dog"] * 600)
    assert seen == sizes

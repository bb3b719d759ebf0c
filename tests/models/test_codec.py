import pytest
import torch

from hf_ka.models.codec import decoder_start, shift_labels
from tests.models.codecs import codec_of
from tests.tiny import FAMILIES, tiny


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


@pytest.mark.parametrize("family, code", [("m2m100", "__fr__"), ("nllb", "fra_Latn"), ("mbart50", "fr_XX")])
def test_each_target_language_gets_its_token(family, code):
    model, tokenizer = tiny(family)
    before = tokenizer.src_lang, tokenizer.tgt_lang
    start = codec_of(model, tokenizer, "fr").generation_start()
    assert start == {"forced_bos_token_id": tokenizer.convert_tokens_to_ids(code)}
    assert start != codec_of(model, tokenizer, "German").generation_start()
    assert (tokenizer.src_lang, tokenizer.tgt_lang) == before


def test_a_space_before_punctuation_stays_as_the_model_wrote_it():
    model, tokenizer = tiny("t5")
    tokenizer.clean_up_tokenization_spaces = True  # as t5-small's is
    codec = codec_of(model, tokenizer, "fr")
    assert codec.decode_targets(codec.encode_targets(["le chien . le chat ."])) == ["le chien . le chat ."]


def test_marian_takes_only_its_own_tags_for_tags():
    model, tokenizer = tiny("marian")
    codec = codec_of(model, tokenizer)
    for encode, words in ((codec.encode_sources, "the dog sees"), (codec.encode_targets, "der Hund sieht")):
        (ids,) = encode([f">> {words} <<"])
        assert tokenizer.decode(ids, skip_special_tokens=True) == words

    tag = tokenizer.encoder[">>fra<<"] = len(tokenizer.encoder)
    for prefix, text in ((">>fra<< ", ">> the dog <<"), ("", ">>fra<< the dog")):
        (ids,) = codec_of(model, tokenizer, prefix=prefix).encode_sources([text])
        assert ids[0] == tag and tokenizer.decode(ids[1:], skip_special_tokens=True) == "the dog"
    assert tag not in codec.encode_targets([">>fra<< der Hund"])[0]

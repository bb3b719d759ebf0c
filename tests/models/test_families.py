"""MADLAD-400, SMaLL-100, FSMT and T5Gemma, as tiny models of their classes."""

import pytest
import torch
import transformers as tf

from hf_ka import HfKaError, Teacher, accumulate, screen
from hf_ka.models.directions import UnknownPair
from tests.models.codecs import codec_of
from tests.runs import PLAIN_STEP, arguments, corpora, trained
from tests.teachers.asking import translations
from tests.tiny import save_tiny, sentences, tiny, tiny_tokenizer


def test_madlad_is_asked_with_its_tag(tmp_path):
    model, tokenizer = tiny("t5", spare_rows=8)
    tokenizer.add_tokens(["<2en>", "<2de>", "<2zh>", "<2zh_Hant>", "<2CA>", "<2translate>"])
    prefixes = [codec_of(model, tokenizer, label).direction.prefix for label in ("German", "zh-CN", "zh-TW")]
    assert prefixes == ["<2de> ", "<2zh> ", "<2zh_Hant> "]
    with pytest.raises(UnknownPair):
        codec_of(model, tokenizer, "ca")

    trainer = trained(tmp_path, model, tokenizer, None, **PLAIN_STEP)
    first_ids = next(iter(trainer.get_train_dataloader()))["input_ids"][:, 0]
    assert set(first_ids.tolist()) == {tokenizer.convert_tokens_to_ids("<2de>")}


def test_small100_is_refused_by_name(tmp_path, zoo):
    named = save_tiny(tmp_path / "small100", "m2m100")
    renamed = save_tiny(tmp_path / "copy", "m2m100")
    (tmp_path / "copy" / "tokenization_small100.py").touch()

    found = screen(zoo.student, [named, renamed], args=arguments(tmp_path), **corpora(test=False))
    assert all(one.verdict == "failed" and "SMaLL-100" in one.reason for one in found)
    with pytest.raises(HfKaError, match="SMaLL-100"):
        trained(tmp_path / "out", named, None, None, **PLAIN_STEP)


def fsmt(tokenizer):
    """With another family's tokenizer, since its own needs sacremoses."""
    shape = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    sizes = {"src_vocab_size": len(tokenizer), "tgt_vocab_size": len(tokenizer)}
    return tf.FSMTForConditionalGeneration(tf.FSMTConfig(langs=["en", "de"], init_std=0.5, **shape, **sizes))


def t5gemma(tokenizer):
    side = {"vocab_size": len(tokenizer), "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    side |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.5}
    side |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    config = tf.T5GemmaConfig(encoder=side, decoder=side, vocab_size=len(tokenizer), tie_word_embeddings=False)
    return tf.T5GemmaForConditionalGeneration(config)


@pytest.mark.parametrize("build, name", [(fsmt, "FSMT"), (t5gemma, "T5Gemma")])
def test_it_teaches_by_its_translations_and_is_refused_as_a_student(tmp_path, build, name):
    tokenizer = tiny_tokenizer("bart")
    torch.manual_seed(0)
    model = build(tokenizer).eval()
    model.generation_config.max_length = 24
    source = sentences("en")[0]

    stock = model.generate(**tokenizer([source], return_tensors="pt"), num_beams=1)
    expected = tokenizer.decode(stock[0], skip_special_tokens=True).strip()
    assert expected and translations(Teacher(model, tokenizer), [source]) == [expected]
    facts = trained(tmp_path / "taught", *tiny(), Teacher(model, tokenizer), **PLAIN_STEP).stage_facts
    assert facts["transfer"] == "sequence"

    with pytest.raises(HfKaError, match=f"{name}.*cannot be a student"):
        trained(tmp_path / "trained", model, tokenizer, None, **PLAIN_STEP)
    with pytest.raises(HfKaError, match=f"{name}.*cannot be a student"):
        accumulate(model, None, args=arguments(tmp_path / "run"), tokenizer=tokenizer, **corpora(test=False))
    assert not (tmp_path / "run").exists()

"""A teacher with much to translate goes through CTranslate2, and writes what stock transformers writes."""

from operator import eq

import pytest
import torch

from hf_ka import Teacher
from hf_ka.models.codec import codec_for
from hf_ka.models.converted import ConvertedModel
from hf_ka.models.decoding import translate
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.teachers.backends import converted, pretrained
from tests.runs import train_tiny
from tests.teachers.asking import CPU, EN_DE, translations
from tests.tiny import sentences, tiny

ENGLISH = sentences("en")[: pretrained.WORTH_CONVERTING]


def by_stock_generate(model, tokenizer, limit, num_beams=1):
    codec = codec_for(model.config, tokenizer, "en-de")
    inputs = tokenizer.pad({"input_ids": codec.encode_sources(ENGLISH)}, return_tensors="pt")
    outputs = model.eval().generate(**inputs, max_length=limit, num_beams=num_beams, **codec.generation_start())
    return [text.strip() for text in tokenizer.batch_decode(outputs, skip_special_tokens=True)]


@pytest.fixture
def decoded(monkeypatch):
    """The sizes of the calls to CTranslate2."""
    sizes = []

    def counted(model, codec, texts, **options):
        if isinstance(model, ConvertedModel):
            sizes.append(len(texts))
        return translate(model, codec, texts, **options)

    monkeypatch.setattr(pretrained, "translate", counted)
    return sizes


@pytest.mark.parametrize("family", ["marian", "t5", "flan-t5", "nllb", "m2m100", "bart", "mbart50"])
def test_it_writes_what_stock_generate_does(tmp_path, decoded, family):
    folder = train_tiny(tmp_path, family, steps=60, spare_rows=8 if family == "m2m100" else 0)
    with Teacher(folder).loaded(CPU) as teacher:
        model, tokenizer = teacher.distributions.model, teacher.distributions.tokenizer
        config = model.config.to_dict()
        expected = by_stock_generate(model, tokenizer, 128 if "t5" in family else model.config.max_position_embeddings)

        assert teacher.translate(EN_DE, ENGLISH) == expected
        assert model.config.to_dict() == config
    assert len(set(expected)) > 1
    assert len(ENGLISH) in decoded


def test_a_teacher_searches_with_beams(tmp_path, monkeypatch):
    folder = train_tiny(tmp_path, "t5", steps=60)
    greedy, with_beams = (by_stock_generate(*model_and_tokenizer(folder), 128, beams) for beams in (1, 4))
    with Teacher(folder).loaded(CPU) as teacher:
        by_ctranslate2 = teacher.translate(EN_DE, ENGLISH, num_beams=4)  # whose search stops by another rule
        assert sum(map(eq, by_ctranslate2, with_beams)) > sum(map(eq, by_ctranslate2, greedy))

        monkeypatch.setattr(pretrained, "WORTH_CONVERTING", len(ENGLISH) + 1)
        assert teacher.translate(EN_DE, ENGLISH, num_beams=4) == with_beams != greedy


def test_a_few_sentences_and_half_precision_stay_with_torch(zoo, decoded):
    translations(Teacher(zoo.good), ENGLISH[1:])
    translations(Teacher(zoo.good, dtype="bfloat16"), ENGLISH)
    assert not decoded


def test_a_conversion_that_writes_something_else_is_not_used(zoo, monkeypatch):
    expected = translations(Teacher(zoo.good), ENGLISH)
    stranger = converted.converted_copy(*tiny("marian", seed=5))
    monkeypatch.setattr(pretrained, "converted_copy", lambda *_: stranger)
    assert stranger is not None
    assert translations(Teacher(zoo.good), ENGLISH) == expected


def test_a_model_that_does_not_convert_is_decoded_by_torch():
    model, tokenizer = tiny("marian", activation_function="tanh")
    assert converted.converted_copy(model, tokenizer) is None
    with torch.no_grad():
        assert len(translations(Teacher(model, tokenizer), ENGLISH)) == len(ENGLISH)

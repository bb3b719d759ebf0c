"""A converted folder writes what stock transformers writes with the model that it was converted from."""

import pytest
from ctranslate2.converters import TransformersConverter

from hf_ka import HfKaError, Teacher, screen
from tests.runs import arguments, corpora, train_tiny
from tests.teachers.asking import translations
from tests.tiny import sentences, tiny_tokenizer

ENGLISH = sentences("en")[300:316]


def converted(original, folder):
    return TransformersConverter(original).convert(str(folder))


# What the published models have, and the converter expects.
FAMILIES = {"t5": {}, "nllb": {}, "m2m100": {"spare_rows": 8}}


@pytest.mark.parametrize("family", FAMILIES)
def test_it_translates_as_the_original_does(tmp_path, family):
    original = train_tiny(tmp_path / "original", family, steps=100, **FAMILIES[family])
    expected = translations(Teacher(original), ENGLISH)
    assert len(set(expected)) > 1

    folder = converted(original, tmp_path / "converted")
    assert translations(Teacher(folder, original), ENGLISH) == expected
    tiny_tokenizer(family).save_pretrained(folder)
    assert translations(Teacher(folder), ENGLISH) == expected


def test_it_is_screened_by_its_translations(tmp_path, zoo):
    folder = converted(zoo.good, tmp_path / "converted")
    teachers = [Teacher(folder, zoo.good, dtype="int8"), Teacher(folder, name="bare")]
    quantised, bare = screen(zoo.student, teachers, args=arguments(tmp_path), **corpora(test=False))
    assert (quantised.verdict, quantised.transfer) == ("useful", "sequence")
    assert bare.verdict == "failed" and "holds no tokenizer" in bare.reason

    assert len(translations(Teacher(folder, zoo.good), ["the dog " * 100])) == 1  # longer than its positions
    with pytest.raises(HfKaError, match="tokenizer of the original model"):
        translations(Teacher(folder, tiny_tokenizer("bart")), ENGLISH)
    with pytest.raises(HfKaError, match="CTranslate2 says"):
        translations(Teacher(folder, zoo.good, dtype="int3"), ENGLISH)

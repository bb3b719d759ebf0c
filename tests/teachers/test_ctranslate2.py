"""A converted folder writes what stock transformers writes with the model that it was converted from."""

import ctranslate2
import pytest
from ctranslate2.converters import TransformersConverter

from hf_ka import HfKaError, Teacher, screen
from tests.pretended_device import pretending
from tests.runs import arguments, corpora, run, train_tiny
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


def test_a_gpu_run_checks_a_half_precision_teacher_on_the_gpu_before_it_trains(tmp_path, zoo, monkeypatch):
    class WithoutCublas(ctranslate2.Translator):
        """On a CPU it is the real one, which refuses float16. On a GPU it loads, and fails as the wheels do."""

        def __init__(self, folder, device, compute_type, **options):
            super().__init__(folder, compute_type="default" if device == "cuda" else compute_type)

        def translate_batch(self, *arguments, **options):
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    student, teacher = zoo.student, Teacher(converted(zoo.good, tmp_path / "converted"), zoo.good, dtype="float16")
    with pytest.raises(HfKaError, match="CTranslate2 says: .*float16"):
        translations(teacher, ENGLISH)

    monkeypatch.setattr(ctranslate2, "Translator", WithoutCublas)
    with pretending("cuda"), pytest.raises(HfKaError, match=r"libcublas\.so\.12.*pip install nvidia-cublas-cu12"):
        run(tmp_path / "run", student, [teacher])
    assert not list(tmp_path.glob("run/**/*.safetensors"))

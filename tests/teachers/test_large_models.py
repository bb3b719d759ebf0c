"""Teachers in half precision, offloaded, or short of memory."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import HfKaError, Teacher, accumulate
from hf_ka.models.loading import weights_digest
from tests.runs import QUICK, arguments, assert_same_update, briefly_trained, corpora
from tests.teachers.asking import CPU, translations
from tests.tiny import sentences

ENGLISH = sentences("en")[300:316]


@pytest.mark.parametrize("dtype", [torch.bfloat16, "float16"])
def test_a_teacher_in_half_precision_teaches(tmp_path, zoo, dtype):
    teacher = Teacher(zoo.good, dtype=dtype)
    with teacher.loaded(CPU) as loaded:
        assert loaded.distributions.model.dtype.itemsize == 2
    assert teacher.key() != Teacher(zoo.good).key()

    half, whole = (briefly_trained(tmp_path, zoo, one, store="compact").model for one in (teacher, zoo.good))
    torch.testing.assert_close(half.state_dict(), whole.state_dict(), atol=1e-3, rtol=0)


def test_an_unknown_dtype_is_named(zoo):
    with pytest.raises(HfKaError, match="dtype must be one of"):
        translations(Teacher(zoo.good, dtype="fp16"), ENGLISH)


@pytest.mark.parametrize("name, on_cpu", [("good", "embed_positions"), ("foreign", "decoder.final_layer_norm")])
def test_an_offloaded_teacher_teaches_as_it_does_in_memory(tmp_path, zoo, name, on_cpu):
    folder = getattr(zoo, name)
    whole = AutoModelForSeq2SeqLM.from_pretrained(folder)
    device_map = {key.removesuffix(".weight").removesuffix(".bias"): "disk" for key in whole.state_dict()}
    device_map |= {key: "cpu" for key in device_map if on_cpu in key}
    offloaded = Teacher(folder, device_map=device_map)

    with offloaded.loaded(CPU) as loaded:
        assert loaded.distributions.model.lm_head.weight.is_meta
        assert weights_digest(loaded.distributions.model) == weights_digest(whole)
    assert translations(offloaded, ENGLISH) == translations(Teacher(folder), ENGLISH)
    assert_same_update(*(briefly_trained(tmp_path, zoo, one, store="exact") for one in (offloaded, folder)))


def test_a_model_that_the_caller_offloaded_teaches(tmp_path, zoo):
    from accelerate import cpu_offload

    model = cpu_offload(AutoModelForSeq2SeqLM.from_pretrained(zoo.good), CPU, offload_buffers=True)
    args = arguments(tmp_path, adapt=False, **QUICK)
    assert accumulate(zoo.student, model, args=args, **corpora(test=False)).history.stages[1].kept


def with_room_for(sentences_at_once, folder):
    def check(module, inputs):
        if len(inputs[0]) > sentences_at_once:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    model.get_decoder().embed_tokens.register_forward_pre_hook(check)
    return Teacher(model, AutoTokenizer.from_pretrained(folder))


@pytest.mark.parametrize("name, store", [("good", "live"), ("foreign", "exact")])
def test_a_batch_that_does_not_fit_is_split(tmp_path, zoo, name, store):
    folder = getattr(zoo, name)
    cramped = with_room_for(3, folder)
    assert translations(cramped, ENGLISH) == translations(Teacher(folder), ENGLISH)
    assert_same_update(*(briefly_trained(tmp_path, zoo, one, store=store) for one in (cramped, folder)))


def test_a_teacher_without_room_for_one_sentence_fails(tmp_path, zoo):
    with pytest.raises(HfKaError, match="failed: CUDA out of memory"):
        briefly_trained(tmp_path, zoo, with_room_for(0, zoo.good))

import shutil

import pytest
import torch
from ctranslate2.converters import TransformersConverter
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSeq2SeqLM

from hf_ka import Teacher
from hf_ka.models.loading import load_model, model_and_tokenizer, save_model
from tests.runs import same_weights, trained
from tests.teachers.asking import translations
from tests.tiny import pairs, sentences, tiny


@pytest.fixture
def stale(tmp_path, zoo):
    folder = shutil.copytree(zoo.good, tmp_path / "stale")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = torch.randn_like(weights["model.shared.weight"])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_a_stale_head_is_ignored_and_not_saved_again(stale, tmp_path, zoo, caplog):
    model, tokenizer = model_and_tokenizer(stale)
    assert same_weights(model, load_model(zoo.good)) and "lm_head.weight" in caplog.text

    save_model(model, tokenizer, tmp_path / "saved")
    assert same_weights(AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "saved"), model)


def test_a_head_that_was_trained_here_or_loaded_by_the_caller_stays_and_is_named(stale, caplog):
    (stale / "history.json").write_text("{}")
    for given in (stale, AutoModelForSeq2SeqLM.from_pretrained(stale)):
        caplog.clear()
        model, _ = model_and_tokenizer(given)
        assert not torch.equal(model.lm_head.weight, model.model.shared.weight) and "gibberish" in caplog.text


def test_a_sound_model_gets_no_warning(zoo, caplog):
    model_and_tokenizer(zoo.good)
    model_and_tokenizer(*tiny(tied=False))
    assert "lm_head" not in caplog.text


def test_a_zero_pad_row_stays_zero_so_that_ctranslate2_agrees(tmp_path):
    model, tokenizer = tiny(zero_pad_row=True)
    settings = {"max_steps": 80, "learning_rate": 1e-2, "per_device_train_batch_size": 16, "save_strategy": "no"}
    trained(tmp_path / "out", model, tokenizer, None, pairs(0, 300), **settings).save_model()
    assert not model.lm_head.weight[tokenizer.pad_token_id].any()

    converted = TransformersConverter(str(tmp_path / "out")).convert(str(tmp_path / "converted"))
    english = sentences("en")[300:]
    assert translations(Teacher(converted, tokenizer), english) == translations(Teacher(model, tokenizer), english)

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_ka import HfKaError
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, save_model
from tests.tiny import save_tiny, tiny


def test_a_head_that_is_not_tied_survives_saving(tmp_path):
    model, tokenizer = model_and_tokenizer(save_tiny(tmp_path / "a", "flan-t5"))
    assert model.config.tie_word_embeddings and not torch.equal(model.lm_head.weight, model.shared.weight)

    save_model(model, tokenizer, tmp_path / "b", max_length=99)
    again = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "b")
    ids = torch.tensor([[5, 6, 1]])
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

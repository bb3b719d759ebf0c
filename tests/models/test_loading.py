import json
import os
from unittest import mock

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM
from transformers.testing_utils import CaptureLogger
from transformers.utils.logging import get_logger

from hf_ka import HfKaError
from hf_ka.models.loading import load_model, load_tokenizer, model_and_tokenizer, save_model
from tests.runs import same_weights
from tests.tiny import save_tiny, tiny


def test_a_head_that_is_not_tied_survives_saving(tmp_path):
    model, tokenizer = model_and_tokenizer(save_tiny(tmp_path / "a", "flan-t5"))
    assert model.config.tie_word_embeddings and not torch.equal(model.lm_head.weight, model.shared.weight)

    save_model(model, tokenizer, tmp_path / "b", max_length=99)
    again = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "b")
    ids = torch.tensor([[5, 6, 1]])
    assert torch.equal(again(ids, labels=ids).logits, model(ids, labels=ids).logits)
    assert again.generation_config.max_length == 99 and model.generation_config.max_length != 99


def test_a_head_that_is_not_tied_loads_without_the_stock_warning(tmp_path):
    folder = save_tiny(tmp_path, "flan-t5")
    with CaptureLogger(get_logger("transformers.modeling_utils")) as ours:
        load_model(folder)
    with CaptureLogger(get_logger("transformers.modeling_utils")) as stock:
        AutoModelForSeq2SeqLM.from_pretrained(folder)
    assert not ours.out and "tie_word_embeddings" in stock.out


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


def test_layers_are_not_swapped_for_hub_kernels(tmp_path):
    folder = save_tiny(tmp_path, "mbart")
    assert AutoModelForSeq2SeqLM.from_pretrained(folder).use_kernels  # so on a GPU, stock transformers fetches code
    assert not load_model(folder).train().use_kernels


def test_a_kernel_that_the_config_names_is_fetched_only_if_trusted(hub, tmp_path):
    folder = tmp_path / "model"
    save_tiny(folder, "mbart")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": "kernels-community/made-up"}))

    with pytest.raises(HfKaError, match="set trust_remote_code"):
        load_model(folder)
    assert not hub.received

    with pytest.raises(HfKaError):  # the loopback Hub has no kernels
        load_model(folder, trust_remote_code=True)
    assert b"kernels-community" in b"".join(hub.received)


def test_bin_weights_ask_for_no_conversion_on_the_hub(hub, tmp_path, monkeypatch):
    model, _ = tiny()
    model.config.save_pretrained(tmp_path / "old")
    torch.save(model.state_dict(), tmp_path / "old" / "pytorch_model.bin")
    hub.seed("acme/old", tmp_path / "old")

    # A real conversion would call a Space, so its thread is only recorded.
    threads = mock.Mock()
    monkeypatch.setattr("transformers.modeling_utils.Thread", threads)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    assert same_weights(load_model("acme/old"), model)
    assert not threads.called and "DISABLE_SAFETENSORS_CONVERSION" not in os.environ

    AutoModelForSeq2SeqLM.from_pretrained("acme/old")
    assert threads.call_args.kwargs["name"] == "Thread-auto_conversion"

"""A decoder with fewer layers is a stock model, and computes what the kept layers do."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_ka.models.layers import decoder_depth, with_decoder_layers
from tests.tiny import tiny

INPUTS = {"input_ids": torch.tensor([[7, 8, 9, 10]]), "decoder_input_ids": torch.tensor([[5, 11, 12, 13]])}


@pytest.mark.parametrize("kept", [[0, 2], [3]])
@pytest.mark.parametrize("family", ["marian", "t5", "flan-t5", "nllb", "mbart50"])
def test_it_is_the_model_with_the_other_layers_skipped(tmp_path, family, kept):
    is_t5 = family.endswith("t5")
    model, _ = tiny(family, **{"num_layers": 4} if is_t5 else {"encoder_layers": 4, "decoder_layers": 4})
    whole = model(**INPUTS).logits

    shallow = with_decoder_layers(model, kept)
    shallow.save_pretrained(tmp_path)
    reloaded, report = AutoModelForSeq2SeqLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert (decoder_depth(reloaded.config), decoder_depth(model.config)) == (len(kept), 4)
    assert torch.equal(model(**INPUTS).logits, whole)

    def skip(_, inputs, output):
        return (inputs[0], *output[1:]) if isinstance(output, tuple) else inputs[0]

    decoder = model.get_decoder()
    for place, layer in enumerate(decoder.block if is_t5 else decoder.layers):
        if place not in kept:
            layer.register_forward_hook(skip)
    torch.testing.assert_close(reloaded(**INPUTS).logits, model(**INPUTS).logits)

    search = {"input_ids": INPUTS["input_ids"], "max_length": 8, "min_length": 8, "num_beams": 2}
    assert torch.equal(shallow.generate(**search), reloaded.generate(**search, use_cache=False))

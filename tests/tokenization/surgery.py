"""One small surgery for all tests: English-German is old, and English-Russian new."""

import torch

from hf_ka.tokenization import substitute_vocabulary
from tests.tiny import pairs

RUSSIAN_LETTERS = 26  # in the toy grammar


def operate(model, tokenizer, **options):
    corpora = {"old": {"en-de": pairs(0, 120)}, "new": {"en-ru": pairs(0, 120, "en", "ru")}}
    return substitute_vocabulary(model, tokenizer, **(corpora | options))


def vocabularies(tokenizer):
    source = tokenizer.get_vocab()
    return source, getattr(tokenizer, "target_encoder", source)


def rows(model, tokenizer):
    """Each tensor with a row for every piece, and the vocabulary that indexes it."""
    source, target = vocabularies(tokenizer)
    found = {
        "encoder": (model.get_encoder().embed_tokens.weight.data, source),
        "decoder": (model.get_decoder().embed_tokens.weight.data, target),
        "head": (model.lm_head.weight.data, target),
    }
    if hasattr(model, "final_logits_bias"):
        found["bias"] = (model.final_logits_bias[0], target)
    return found


def assert_kept_rows(before, after):
    old, new = rows(*before), rows(*after)
    for name, (tensor, ids) in old.items():
        new_tensor, new_ids = new[name]
        kept = [piece for piece in ids if piece in new_ids]
        assert torch.equal(tensor[[ids[p] for p in kept]], new_tensor[[new_ids[p] for p in kept]]), name

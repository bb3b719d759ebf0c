"""Random models of published shapes, and made-up text for them. Time and memory do not depend on what a model knows."""

from functools import cache

import numpy as np
import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoModelForSeq2SeqLM, M2M100Config, MarianConfig, PreTrainedTokenizerFast, T5Config

from hf_ka import KATrainingArguments

_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
_IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}


def _like_bart(kind, rows, width, layers, ffn, heads, **more):
    sizes = {"layers": layers, "ffn_dim": ffn, "attention_heads": heads, "layerdrop": 0.0}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return kind(vocab_size=rows, d_model=width, scale_embedding=True, **sizes, **_IDS, **more)


def _marian(*sizes, activation="relu"):
    return _like_bart(MarianConfig, *sizes, activation_function=activation, forced_eos_token_id=2)


SHAPES = {
    "small": _marian(8_000, 256, 2, 1024, 4),  # of no published model. It is quick on a CPU
    "t5-small": T5Config(**_IDS),
    "opus-mt": _marian(54_688, 512, 6, 2048, 8, activation="swish"),
    "opus-mt-big": _marian(53_017, 1024, 6, 4096, 16),
    "nllb-600m": _like_bart(M2M100Config, 256_206, 1024, 12, 4096, 16),
    "nllb-1.3b": _like_bart(M2M100Config, 256_206, 1024, 24, 8192, 16),
}


def random_model(shape, device="cpu"):
    """It is on the CPU. A GPU `device` only draws its weights faster."""
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForSeq2SeqLM.from_config(type(SHAPES[shape]).from_dict(SHAPES[shape].to_dict())).cpu().eval()


@cache
def tokenizer_of(shape):
    """Each of its words, such as w17, is one token."""
    words = [*_SPECIALS, *(f"w{row}" for row in range(len(_SPECIALS), SHAPES[shape].vocab_size))]
    tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 2)])
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), _SPECIALS, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def made_up_pairs(shape, tokens, length):
    """So many tokens a side, in sentences of `length`."""
    ids = np.random.default_rng(0).integers(len(_SPECIALS), SHAPES[shape].vocab_size, (tokens // length, 2, length - 1))
    pairs = [[" ".join(f"w{row}" for row in side) for side in pair] for pair in ids]
    return Dataset.from_dict({"translation": [{"en": source, "de": target} for source, target in pairs]})


def quiet_arguments(folder, **settings):
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    fixed = {"source_lang": "en", "target_lang": "de", "prefix": "", "learning_rate": 1e-5, "min_ratio": 0}
    return KATrainingArguments(folder, **quiet, **fixed, **settings)

"""Tiny models of every family, with real tokenizers trained on a toy grammar (model-written sentences)."""

import io
import itertools
import json
import random
import tempfile
from functools import cache, partial
from pathlib import Path

import sentencepiece as spm
import torch
import transformers as tf
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

FAMILIES = ["marian", "marian-separate", "t5", "flan-t5", "m2m100", "nllb", "bart", "mbart50", "mbart"]
WORDS = {
    "en": ["the dog|the cat|a child|the woman|a farmer", "sees|finds|paints|likes",
           "the house|a tree|the boat|a flower", "today|often|again|outside|"],
    "de": ["der Hund|die Katze|ein Kind|die Frau|ein Bauer", "sieht|findet|malt|mag",
           "das Haus|einen Baum|das Boot|eine Blüte", "heute|oft|wieder|draußen|"],
    "fr": ["le chien|le chat|un enfant|la femme|un fermier", "voit|trouve|peint|aime",
           "la maison|un arbre|le bateau|une fleur", "maintenant|souvent|encore|dehors|"],
    "ru": ["собака|кошка|ребёнок|женщина|фермер", "видит|находит|рисует|любит", "дом|дерево|лодку|цветок",
           "сегодня|часто|снова|снаружи|"],
}  # fmt: skip
FAIRSEQ_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
_SCRATCH = tempfile.TemporaryDirectory()


def sentences(lang):
    """400 sentences, parallel across languages."""
    slots = [slot.split("|") for slot in WORDS[lang]]
    lines = [" ".join(words).strip() + "." for words in itertools.product(*slots)]
    random.Random(0).shuffle(lines)
    return lines


def pairs(start=0, stop=64, source="en", target="de"):
    """A slice of the sentences, as a translation dataset."""
    rows = list(zip(sentences(source), sentences(target), strict=True))[start:stop]
    return Dataset.from_dict({"translation": [{source: s, target: t} for s, t in rows]})


def _text(*langs):
    """Text to train a tokenizer on, with the words of T5's prefixes."""
    lines = []
    for lang in langs:
        lines += sentences(lang)
    return lines + ["translate English to German: French Russian"] * 5


def _spm(path, lines, size, kind="unigram"):
    """Train a SentencePiece model into `path`, and give its ordinary pieces with their scores."""
    proto = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=proto, vocab_size=size, model_type=kind, hard_vocab_limit=False,
        character_coverage=1.0, minloglevel=2, num_threads=1,
    )  # fmt: skip
    path.write_bytes(proto.getvalue())
    model = spm.SentencePieceProcessor(model_proto=proto.getvalue())
    return [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]


def _bpe(splitter, specials, size, **options):
    """The vocabulary and the merges of a newly trained BPE model."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=specials, show_progress=False, **options)
    tokenizer.train_from_iterator(_text("en", "de", "fr"), trainer)
    state = json.loads(tokenizer.to_str())["model"]
    return {"vocab": state["vocab"], "merges": [tuple(merge) for merge in state["merges"]]}


def _vocab(path, pieces):
    """Write a vocabulary file, and give its path."""
    path.write_text(json.dumps({piece: index for index, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


def _marian_tokenizer(folder, size, separate=False):
    source = [piece for piece, _ in _spm(folder / "s.spm", _text("en"), size // 2)]
    target = [piece for piece, _ in _spm(folder / "t.spm", _text("de", "fr"), size)]

    if separate:
        vocab = _vocab(folder / "v.json", ["</s>", "<unk>", *source, "<pad>"])
        target_vocab = _vocab(folder / "tv.json", ["</s>", "<unk>", *target, "<pad>"])
    else:
        vocab = _vocab(folder / "v.json", ["</s>", "<unk>", *source, *target, "<pad>"])
        target_vocab = None

    files = str(folder / "s.spm"), str(folder / "t.spm"), vocab, target_vocab
    return tf.MarianTokenizer(*files, source_lang="en", target_lang="de", separate_vocabs=separate)


def _t5_tokenizer(folder, size):
    scored = _spm(folder / "s.spm", _text("en", "de", "fr"), size)
    return tf.T5Tokenizer(vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *scored], extra_ids=0)


def _m2m100_tokenizer(folder, size):
    scored = _spm(folder / "s.spm", _text("en", "de", "fr"), size, "bpe")
    vocab = _vocab(folder / "v.json", FAIRSEQ_SPECIALS + [piece for piece, _ in scored])
    codes = tf.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
    return tf.M2M100Tokenizer(vocab, str(folder / "s.spm"), additional_special_tokens=[f"__{c}__" for c in codes])


def _nllb_tokenizer(folder, size):
    codes = ["eng_Latn", "deu_Latn", "fra_Latn", "zho_Hans", "zho_Hant", "zul_Latn"]
    return tf.NllbTokenizer(**_bpe(pre_tokenizers.Metaspace(), FAIRSEQ_SPECIALS, size), extra_special_tokens=codes)


def _bart_tokenizer(folder, size):
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    specials = [*FAIRSEQ_SPECIALS, "<mask>"]
    return tf.BartTokenizer(**_bpe(splitter, specials, 256 + size, initial_alphabet=splitter.alphabet()))


def _mbart50_tokenizer(folder, size):
    scored = _spm(folder / "s.spm", _text("en", "de", "fr"), size)
    return tf.MBart50Tokenizer(vocab=[("<unk>", 0.0), ("<s>", 0.0), ("</s>", 0.0), *scored])


def _mbart_tokenizer(folder, size):
    scored = _spm(folder / "s.spm", _text("en", "de", "fr"), size)
    specials = [(piece, 0.0) for piece in FAIRSEQ_SPECIALS]
    codes = [(code, 0.0) for code in tf.models.mbart.tokenization_mbart.FAIRSEQ_LANGUAGE_CODES]
    return tf.MBartTokenizer(vocab=[*specials, *scored, *codes, ("<mask>", 0.0)])


_TOKENIZERS = {
    "marian": _marian_tokenizer,
    "marian-separate": partial(_marian_tokenizer, separate=True),
    "t5": _t5_tokenizer,
    "flan-t5": _t5_tokenizer,
    "m2m100": _m2m100_tokenizer,
    "nllb": _nllb_tokenizer,
    "bart": _bart_tokenizer,
    "mbart50": _mbart50_tokenizer,
    "mbart": _mbart_tokenizer,
}
# The families that are built like BART, and the name of each one's config class.
_BART_LIKE_CONFIGS = {
    "marian": "MarianConfig",
    "marian-separate": "MarianConfig",
    "m2m100": "M2M100Config",
    "nllb": "M2M100Config",
    "bart": "BartConfig",
    "mbart50": "MBartConfig",
    "mbart": "MBartConfig",
}


@cache
def _tokenizer_folder(family, size):
    folder = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    _TOKENIZERS[family](folder, size).save_pretrained(folder / "saved")
    return folder / "saved"


def tiny_tokenizer(family, size=120):
    return tf.AutoTokenizer.from_pretrained(_tokenizer_folder(family, size))


def _t5_model(family, width, tied, overrides):
    settings = {"d_model": width, "d_kv": 8, "d_ff": 2 * width, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    if family == "flan-t5":
        settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}

    model = tf.T5ForConditionalGeneration(tf.T5Config(**(settings | overrides), decoder_start_token_id=0))
    if family == "flan-t5" or not tied:
        model.lm_head.weight = torch.nn.Parameter(torch.randn(model.config.vocab_size, width) * 0.1)
    return model


def _bart_like_model(family, tokenizer, width, tied, overrides):
    settings = {"d_model": width, "max_position_embeddings": 64, "init_std": 0.1}
    settings |= {"dropout": 0.0, "attention_dropout": 0.0}
    for side in ("encoder", "decoder"):
        settings |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 2 * width}
        settings[f"{side}_layerdrop"] = 0.0

    if family.startswith("marian"):
        settings["decoder_start_token_id"] = tokenizer.pad_token_id
        settings |= {"forced_eos_token_id": 0, "scale_embedding": True}
    else:
        settings["decoder_start_token_id"] = None if family == "mbart" else tokenizer.eos_token_id
    if family == "marian-separate":
        settings |= {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": len(tokenizer.target_encoder)}

    config_class = getattr(tf, _BART_LIKE_CONFIGS[family])
    model = tf.AutoModelForSeq2SeqLM.from_config(config_class(**(settings | overrides), tie_word_embeddings=tied))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.1)
    return model


def tiny(family="marian", seed=0, *, tied=True, size=120, spare_rows=0, width=32, zero_pad_row=False, **config):
    """A model with random weights and no dropout, and its tokenizer. flan-t5's head is never tied."""
    tokenizer = tiny_tokenizer(family, size)
    rows = max(tokenizer.get_vocab().values()) + 1 + spare_rows
    ids = {"vocab_size": rows, "pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}

    torch.manual_seed(seed)
    if family in _BART_LIKE_CONFIGS:
        model = _bart_like_model(family, tokenizer, width, tied, ids | config)
    else:
        model = _t5_model(family, width, tied, ids | config)

    if family.startswith("marian") and not zero_pad_row:
        # All but zero, so that training moves the row, as it does in stock transformers.
        model.get_decoder().embed_tokens.weight.data[model.config.pad_token_id] = 1e-30
    return model.eval(), tokenizer


def save_tiny(folder, family="marian", seed=0, **options):
    for part in tiny(family, seed, **options):
        part.save_pretrained(folder)
    return str(folder)


def tmx_of(pairs):
    """English-German. The texts are XML already."""
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>\n'
    return f'<tmx version="1.4"><body>\n{"".join(unit.format(*pair) for pair in pairs)}</body></tmx>\n'

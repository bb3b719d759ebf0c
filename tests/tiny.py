"""Tiny models of every family, with real tokenizers trained on a toy grammar (model-written sentences)."""

import io
import itertools
import json
import random
import tempfile
from functools import cache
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
_SCRATCH = tempfile.TemporaryDirectory()


def sentences(lang):
    """400 sentences, parallel across languages."""
    lines = [" ".join(words).strip() + "." for words in itertools.product(*(slot.split("|") for slot in WORDS[lang]))]
    random.Random(0).shuffle(lines)
    return lines


def pairs(start=0, stop=64, source="en", target="de"):
    rows = list(zip(sentences(source), sentences(target), strict=True))[start:stop]
    return Dataset.from_dict({"translation": [{source: s, target: t} for s, t in rows]})


def _text(*langs):
    return [line for lang in langs for line in sentences(lang)] + ["translate English to German: French Russian"] * 5


def _spm(path, lines, size, kind="unigram"):
    proto = io.BytesIO()
    spm.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=proto, vocab_size=size, model_type=kind, hard_vocab_limit=False,
        character_coverage=1.0, minloglevel=2, num_threads=1,
    )  # fmt: skip
    path.write_bytes(proto.getvalue())
    model = spm.SentencePieceProcessor(model_proto=proto.getvalue())
    return [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]


def _bpe(splitter, specials, size, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=specials, show_progress=False, **options)
    tokenizer.train_from_iterator(_text("en", "de", "fr"), trainer)
    state = json.loads(tokenizer.to_str())["model"]
    return {"vocab": state["vocab"], "merges": [tuple(merge) for merge in state["merges"]]}


def _vocab(path, pieces):
    path.write_text(json.dumps({piece: index for index, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


def _build_tokenizer(family, folder, size):
    fairseq = ["<s>", "<pad>", "</s>", "<unk>"]
    if family.startswith("marian"):
        source = [piece for piece, _ in _spm(folder / "s.spm", _text("en"), size // 2)]
        target = [piece for piece, _ in _spm(folder / "t.spm", _text("de", "fr"), size)]
        separate = family == "marian-separate"
        return tf.MarianTokenizer(
            str(folder / "s.spm"), str(folder / "t.spm"),
            _vocab(folder / "v.json", ["</s>", "<unk>", *source, *([] if separate else target), "<pad>"]),
            _vocab(folder / "tv.json", ["</s>", "<unk>", *target, "<pad>"]) if separate else None,
            source_lang="en", target_lang="de", separate_vocabs=separate,
        )  # fmt: skip
    if family == "bart":
        level = pre_tokenizers.ByteLevel(add_prefix_space=False)
        return tf.BartTokenizer(**_bpe(level, [*fairseq, "<mask>"], 256 + size, initial_alphabet=level.alphabet()))
    if family == "nllb":
        codes = ["eng_Latn", "deu_Latn", "fra_Latn", "zho_Hans", "zho_Hant", "zul_Latn"]
        return tf.NllbTokenizer(**_bpe(pre_tokenizers.Metaspace(), fairseq, size), extra_special_tokens=codes)
    scored = _spm(folder / "s.spm", _text("en", "de", "fr"), size, "bpe" if family == "m2m100" else "unigram")
    if family == "m2m100":
        vocab = _vocab(folder / "v.json", fairseq + [piece for piece, _ in scored])
        codes = tf.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
        return tf.M2M100Tokenizer(vocab, str(folder / "s.spm"), additional_special_tokens=[f"__{c}__" for c in codes])
    if family == "mbart50":
        return tf.MBart50Tokenizer(vocab=[("<unk>", 0.0), ("<s>", 0.0), ("</s>", 0.0), *scored])
    if family == "mbart":
        codes = [*tf.models.mbart.tokenization_mbart.FAIRSEQ_LANGUAGE_CODES, "<mask>"]
        return tf.MBartTokenizer(vocab=[(p, 0.0) for p in fairseq] + scored + [(code, 0.0) for code in codes])
    return tf.T5Tokenizer(vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *scored], extra_ids=0)


@cache
def _tokenizer_folder(family, size):
    folder = Path(tempfile.mkdtemp(dir=_SCRATCH.name))
    _build_tokenizer(family, folder, size).save_pretrained(folder / "saved")
    return folder / "saved"


def tiny_tokenizer(family, size=120):
    return tf.AutoTokenizer.from_pretrained(_tokenizer_folder(family, size))


def tiny(family="marian", seed=0, *, tied=True, size=120, spare_rows=0, width=32, **config):
    """A model with random weights and no dropout, and its tokenizer. flan-t5's head is never tied."""
    tokenizer = tiny_tokenizer(family, size)
    rows = max(tokenizer.get_vocab().values()) + 1 + spare_rows
    ids = {"vocab_size": rows, "pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(seed)
    if family.endswith("t5"):
        flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if family == "flan-t5" else {}
        shape = {"d_model": width, "d_kv": 8, "d_ff": 2 * width, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
        model = tf.T5ForConditionalGeneration(
            tf.T5Config(**{**shape, **ids, **flan, **config}, decoder_start_token_id=0)
        )
        if flan or not tied:
            model.lm_head.weight = torch.nn.Parameter(torch.randn(rows, width) * 0.1)
        return model.eval(), tokenizer
    shape = {"d_model": width, "max_position_embeddings": 64, "dropout": 0.0, "attention_dropout": 0.0, "init_std": 0.1}
    for side in ("encoder", "decoder"):
        shape |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 2 * width}
        shape[f"{side}_layerdrop"] = 0.0
    if family.startswith("marian"):
        kind = tf.MarianConfig
        ids |= {"decoder_start_token_id": tokenizer.pad_token_id, "forced_eos_token_id": 0, "scale_embedding": True}
        if family == "marian-separate":
            ids |= {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": len(tokenizer.target_encoder)}
    else:
        kind = {"bart": tf.BartConfig, "m2m100": tf.M2M100Config, "nllb": tf.M2M100Config}.get(family, tf.MBartConfig)
        ids["decoder_start_token_id"] = None if family == "mbart" else tokenizer.eos_token_id
    model = tf.AutoModelForSeq2SeqLM.from_config(kind(**{**shape, **ids, **config}, tie_word_embeddings=tied))
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.1)
    return model.eval(), tokenizer


def save_tiny(folder, family="marian", seed=0, **options):
    for part in tiny(family, seed, **options):
        part.save_pretrained(folder)
    return str(folder)

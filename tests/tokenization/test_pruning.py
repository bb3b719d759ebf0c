"""A pruned vocabulary cuts its text as before, spells all that it could, and gives the kept pieces their old logits."""

import gzip
import random

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka.models.codec import codec_for, decoder_start, shift_labels
from hf_ka.models.converted import vocabularies
from hf_ka.tokenization.pruning import Sample, prune_vocabulary
from hf_ka.tokenization.tables import PairSide
from tests.tiny import FAMILIES, sentences, tiny


def pruned_and_reloaded(folder, model, tokenizer, sources, targets, stands_for_more):
    samples = [Sample(PairSide.SOURCE, sources, stands_for_more), Sample(PairSide.TARGET, targets, stands_for_more)]
    for part in prune_vocabulary(model, tokenizer, samples):
        part.save_pretrained(folder)
    return AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def logits_by_piece(model, tokenizer, source, target):
    codec = codec_for(model.config, tokenizer, "en-de")
    labels = torch.tensor(codec.encode_targets([target]))
    shifted = shift_labels(labels, decoder_start(model.config), model.config.pad_token_id)
    with torch.no_grad():
        logits = model(input_ids=torch.tensor(codec.encode_sources([source])), decoder_input_ids=shifted).logits[0]
    return {piece: logits[:, row] for piece, row in vocabularies(tokenizer)[1].items()}


@pytest.mark.parametrize("seed, family", list(enumerate(FAMILIES)))
def test_the_text_keeps_its_pieces_and_other_text_can_be_spelled(tmp_path, seed, family):
    model, tokenizer = tiny(family, spare_rows=3)
    rows = random.Random(seed).sample(range(400), 3)
    sources, targets = ([sentences(lang)[row] for row in rows] for lang in ("en", "de"))
    prefix = codec_for(model.config, tokenizer, "en-de").direction.prefix
    rows_before = len(model.get_output_embeddings().weight)

    small, own = pruned_and_reloaded(tmp_path, model, tokenizer, [prefix, *sources], targets, stands_for_more=False)

    assert len(small.get_output_embeddings().weight) < rows_before - 10
    assert len(model.get_output_embeddings().weight) == rows_before
    for source, target in zip(sources, targets, strict=True):
        before, after = logits_by_piece(model, tokenizer, source, target), logits_by_piece(small, own, source, target)
        torch.testing.assert_close(after, {piece: before[piece] for piece in after})

    codec, others = codec_for(small.config, own, "en-de"), sentences("fr")[:40] + sentences("de")[:40]
    assert not any(codec.misspells([], labels) for labels in codec.encode_targets(others))
    if family != "marian-separate":  # its stock class skips the target piece that has the id of the source's <pad>
        assert codec.decode_targets(codec.encode_targets(others)) == others


def test_less_text_keeps_more_unseen_pieces_and_those_are_the_ones_that_dev_needs(tmp_path, shared):
    def lines(split, lang):
        return gzip.decompress((shared / f"data/captions/{split}.{lang}.gz").read_bytes()).decode().splitlines()

    folder = shared / "models/captions-teacher"
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    dev = [piece for line in lines("dev", "en") for piece in tokenizer.tokenize(line)]

    def kept(count, stands_for_more):
        samples = [Sample(PairSide.SOURCE, lines("train", "en")[:count], stands_for_more)]
        return set(prune_vocabulary(model, tokenizer, samples)[1].get_vocab())

    seen, likely = kept(300, False), kept(300, True)
    assert len(likely - seen) > len(kept(5000, True) - kept(5000, False))
    assert sum(piece not in likely for piece in dev) < 0.02 * len(dev) < sum(piece not in seen for piece in dev) / 3
    assert "▁Hund" not in likely

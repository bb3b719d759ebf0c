import math
import random
import tracemalloc
from collections import Counter

import pytest
import torch

from hf_ka.tokenization.rates import old_rates, word_rates
from hf_ka.tokenization.segmenters import count_pieces
from hf_ka.tokenization.selection import entropy_scores, match, rank_by_counts
from hf_ka.tokenization.tables import PairSide, Table, read_tables
from hf_ka.tokenization.texts import LanguageText
from tests.tiny import sentences, tiny

LANGUAGES = [{"own": 5, "ab": 3, "abcd": 30, "xy": 9}, {"ab": 3, "abcd": 30, "xy": 1, "solo": 2}]


def test_equation_4_by_hand():
    skewed = -(0.9 * math.log(0.9) + 0.1 * math.log(0.1)) / 2
    expected = {"own": 0, "solo": 0, "ab": math.log(2) / 2, "abcd": math.log(2) / 4, "xy": skewed}
    assert entropy_scores(LANGUAGES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("by_entropy", "order"), [(True, "own solo ab abcd xy likely rare"), (False, "abcd xy ab own solo likely rare")]
)
def test_order_of_keeping(by_entropy, order):
    worth = rank_by_counts(LANGUAGES, {"rare": 0.1, "likely": 0.2, "ab": 0.0}, by_entropy=by_entropy)
    assert sorted(worth, key=worth.get, reverse=True) == order.split()


def test_swaps_keep_the_best_of_the_union():
    draw = random.Random(0)
    for _ in range(100):
        old = [f"o{i}" for i in range(12)]
        new = [f"n{i}" for i in range(draw.randint(0, 12))]
        worth = {piece: draw.random() for piece in old + new}
        table = Table(dict.fromkeys(["<s>", "x", *old], 0), {}, {"<s>"})
        swaps = match(table, ["я"], worth, [])
        kept = {*table.ids, *(swap.added for swap in swaps)} - {swap.evicted for swap in swaps}
        assert kept == {"<s>", "x", "я", *sorted(worth, key=worth.get)[-11:]}


def test_every_number_of_swaps_leaves_bpe_pieces_their_parents():
    draw = random.Random(0)
    made = 0
    for _ in range(100):
        pieces = list("abc")
        merges = []
        while len(merges) < 24:
            left, right = draw.choices(pieces, k=2)
            if left + right not in pieces:
                pieces.append(left + right)
                merges.append((left, right))
        kept = set(pieces[:17])
        worth = {piece: draw.choice([0, draw.random()]) for piece in pieces}
        for new, old in match(Table(dict.fromkeys(kept, 0), {}, set()), [], worth, merges):
            kept ^= {new, old}
            made += 1
            assert all({left, right} <= kept for left, right in merges if left + right in kept)
    assert made > 50


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb", "bart"])
def test_counts_equal_the_stock_tokenizers(family):
    model, tokenizer = tiny(family)
    segmenter = next(iter(read_tables(model, tokenizer)[0].segmenters.values()))
    lines = sentences("en")

    counts = count_pieces(segmenter, iter([lines[:150], [], lines[150:]]))
    assert counts == (Counter(piece for line in lines for piece in tokenizer.tokenize(line)), len(lines))


def test_counting_memory_is_flat():
    segmenter = read_tables(*tiny("marian"))[0].segmenters[PairSide.SOURCE]

    def peak(batches):
        tracemalloc.start()
        count_pieces(segmenter, ([f"{line} {i}" for line in sentences("en")] for i in range(batches)))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30) < 1.2 * peak(3)


def test_an_unseen_piece_near_the_sampled_ones_is_thought_likelier():
    model, tokenizer = tiny("t5")
    (table,) = read_tables(model, tokenizer)
    segmenter = table.segmenters[PairSide.BOTH]
    text = LanguageText("de", PairSide.BOTH, is_new=False, sample=sentences("de")[:3])
    seen = count_pieces(segmenter, [text.sample]).pieces
    unseen = next(piece for piece in reversed(segmenter.pieces.scores) if piece not in seen)

    def rate(near):
        table.embeddings = torch.tensor([[float(p in seen or (near and p == unseen))] for p in table.ids])
        return old_rates(table, segmenter, [text], [word_rates(segmenter, text)], 0.0)[unseen]

    assert rate(near=True) > 1.05 * rate(near=False)

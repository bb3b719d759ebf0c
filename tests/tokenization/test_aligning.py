"""Aligned rows, against the toy grammar's own dictionary."""

import math
import random
from collections import defaultdict

import pytest
import torch

from hf_ka.tokenization import counterparts, substitute_vocabulary
from hf_ka.tokenization.counterparts import count_links
from tests.tiny import FAMILIES, WORDS, pairs, tiny
from tests.tokenization.surgery import operate, rows

NOUNS = {lang: [phrase.split()[-1] for phrase in slots[2].split("|")] for lang, slots in WORDS.items()}


def text(*names):
    return {pair: pairs(0, 200, *pair.split("-")) for pair in names}


def meanings(model, tokenizer, tensor, lang, side):
    """Each noun as the sum of its pieces' rows."""
    table = rows(model, tokenizer)[tensor][0]
    ids = [tokenizer(**{side: f" {noun}"}, add_special_tokens=False).input_ids for noun in NOUNS[lang]]
    return torch.nn.functional.normalize(torch.stack([table[one].sum(0) for one in ids]))


@pytest.mark.parametrize(
    ("family", "new", "tensor", "side", "like"),
    [
        ("marian", "ru-de", "encoder", "text", "en"),  # through German
        ("marian", "en-ru", "head", "text_target", "de"),  # through English
        ("marian-separate", "en-ru", "decoder", "text_target", "de"),
        ("flan-t5", "en-ru", "head", "text", "de"),
        ("t5", "ru-en", "encoder", "text", "en"),  # directly
    ],
)
def test_a_new_word_starts_nearest_to_its_translation(family, new, tensor, side, like):
    before = tiny(family, width=256, size=400)
    after = substitute_vocabulary(*before, old=text("en-de"), new=text(new), strategy="expansion")[:2]
    likeness = meanings(*after, tensor, "ru", side) @ meanings(*before, tensor, like, side).T
    assert likeness.argmax(1).tolist() == [0, 1, 2, 3]


def test_the_report_shows_where_pieces_started():
    model, tokenizer = tiny("marian", size=400)
    report = operate(model, tokenizer, strategy="expansion")[2]
    german = dict(zip("|".join(WORDS["ru"]).split("|"), "|".join(WORDS["de"]).split("|"), strict=True))

    words = {piece: old for piece, old in report.origins.items() if piece[1:] in german}
    assert report.init == "aligned" and len(words) >= 3
    for piece, old in words.items():
        assert old[0].strip("▁") in german[piece[1:]]
        assert piece in str(report) and piece in report._repr_html_()


def test_without_a_pivot_rows_start_from_their_spelling_and_the_report_says_so():
    aligned, spelled = (operate(*tiny("marian"), old=None, init=init) for init in ("aligned", "spelling"))
    assert torch.equal(aligned[0].lm_head.weight, spelled[0].lm_head.weight) and not aligned[2].origins
    assert "No text leads from ru to a target language of the model (de)" in str(aligned[2])
    assert "No text leads" not in str(spelled[2])


@pytest.mark.parametrize("new", ["en-ru", "ru-de"])
@pytest.mark.parametrize("family", FAMILIES)
def test_aligned_rows_are_held_back_in_the_head(family, new):
    def logits(**options):
        model, tokenizer, _ = operate(*tiny(family), new=text(new), strategy="expansion", **options)
        head, ids = rows(model, tokenizer)["head"]
        states = 10 * torch.randn(2000, head.shape[1], generator=torch.Generator().manual_seed(0))
        all_logits = states @ head.T + getattr(model, "final_logits_bias", 0)
        is_new = torch.zeros(len(head), dtype=torch.bool)
        is_new[[index for piece, index in ids.items() if piece not in old_ids]] = True
        return all_logits, is_new

    old_ids = rows(*tiny(family))["head"][1]
    held, is_new = logits()
    assert not is_new[held.argmax(1)].any()
    if new == "en-ru":
        free, _ = logits(hold_back=False)
        assert held.softmax(1)[:, is_new].sum() < free.softmax(1)[:, is_new].sum() / 2


def test_the_counts_are_those_of_a_plain_implementation():
    draw = random.Random(0)
    sentences = [[[draw.randrange(9) for _ in range(draw.randint(1, 6))] for _ in "lr"] for _ in range(300)]

    forward = backward = defaultdict(lambda: 1.0)
    for _ in range(counterparts.ITERATIONS):
        counts = defaultdict(float)
        for left, right in sentences:
            cells = [(i, j) for i in range(len(left)) for j in range(len(right))]
            prior = {(i, j): math.exp(-4 * abs((i + 0.5) / len(left) - (j + 0.5) / len(right))) for i, j in cells}
            one = {(i, j): forward[left[i], right[j]] * prior[i, j] for i, j in cells}
            other = {(i, j): backward[left[i], right[j]] * prior[i, j] for i, j in cells}
            for i, j in cells:
                totals = sum(one[k, j] for k in range(len(left))) * sum(other[i, k] for k in range(len(right)))
                counts[left[i], right[j]] += one[i, j] * other[i, j] / totals
        forward = {(a, b): count / sum(counts.get((a, k), 0) for k in range(9)) for (a, b), count in counts.items()}
        backward = {(a, b): count / sum(counts.get((k, b), 0) for k in range(9)) for (a, b), count in counts.items()}

    found = {(int(a), int(b)): count for a, b, count in zip(*count_links(sentences), strict=True)}
    assert found == pytest.approx(counts, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("bound", "value"), [("MAX_PAIRS", 20), ("MAX_CELLS", 1000)])
def test_a_large_corpus_is_aligned_on_a_bounded_sample(monkeypatch, bound, value):
    sizes = []
    monkeypatch.setattr(counterparts, bound, value)
    monkeypatch.setattr(counterparts, "count_links", lambda some: sizes.append(len(some)) or count_links(some))
    assert operate(*tiny("marian"))[2].origins
    assert len(sizes) == 2 and max(sizes) <= 20

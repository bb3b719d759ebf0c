"""What cleaning drops, and what it leaves. The sentences here are model-written."""

import random

import pytest

from hf_ka import load_parallel
from hf_ka.data.pairs import PairList
from hf_ka.pairs import cleaning
from tests.tiny import sentences

CLEAN = list(zip(sentences("en"), sentences("de"), strict=True))
LANGUAGES = ("en", "de")


def find_dirt(pairs, languages):
    return cleaning.find_dirt(PairList(load_parallel(pairs, *languages), *languages), languages)


def reason_for(pair, languages=LANGUAGES):
    return find_dirt([*CLEAN[:40], pair], languages).get(40)


@pytest.mark.parametrize(
    "source, target, reason",
    [
        ("Could not open the file.", "Could not open the file.", "untranslated"),
        ("Close the house", "close the house", "untranslated"),
        ("The children are playing in the garden.", "Les enfants jouent dans le jardin.", "in the wrong language"),
        ("Les enfants jouent dans le grand jardin.", "Die Kinder spielen im großen Garten.", "in the wrong language"),
        ("The children are playing in the garden.", "Die Kinder spielen", "cut off"),
        ("Yes", "Ja, das haben wir gestern alle zusammen im Garten besprochen, bis es dunkel wurde", "cut off"),
        ("menu.file.open", "Datei öffnen", "a message key"),
        ("BTN_SAVE_AS", "Speichern unter", "a message key"),
        ("Hello , world .", "Hallo , Welt .", "tokenised"),
        (CLEAN[3][0].replace(" ", "  "), CLEAN[3][1], "repeated"),
        *((text, text, None) for text in ("OK", "Status", "New York Times", "Bank of America", "%s: %d", "git commit")),
        *((text, text, None) for text in ("Ludwig van Beethoven", "ISO 8859-1", "https://example.org/the/house")),
        ("column_name", "Spaltenname", None),
        ("Open notes.txt", "notes.txt öffnen", None),
        ("Loading ...", "Wird geladen ...", None),
        ("Ranges must not overlap", "Die Bereiche dürfen sich nicht überschneiden.", None),
        (
            "See The Lord of the Rings and the Return of the King.",
            "Siehe The Lord of the Rings and the Return of the King.",
            None,
        ),
    ],
)
def test_each_rule(source, target, reason):
    assert reason_for((source, target)) == reason


def test_a_copy_is_right_between_two_varieties_of_a_language():
    copies = [(source, source) for source, _ in CLEAN[:100]]
    assert find_dirt(copies, ("en-US", "en-GB")) == {}


@pytest.mark.parametrize("seed", range(3))
def test_misaligned_pairs_go_and_right_ones_stay(seed):
    draw = random.Random(seed)
    wrong = set(draw.sample(range(300), 60))
    pairs = [
        (source, draw.choice(CLEAN[300:])[1] if row in wrong else target)
        for row, (source, target) in enumerate(CLEAN[:300])
    ]

    dropped = find_dirt(pairs, LANGUAGES).keys()
    assert len(dropped & wrong) >= 48 and len(dropped - wrong) <= 5
    assert find_dirt(draw.sample(CLEAN, 300), LANGUAGES) == {}


def real(shared, domain, count):
    text = load_parallel(shared / "data" / domain / "train", *LANGUAGES)
    return [(row["en"], row["de"]) for row in text[:count]["translation"]]


@pytest.mark.parametrize("domain", ["captions", "news", "everyday", "talks", "software", "terms", "tagged"])
def test_a_clean_corpus_loses_at_most_two_in_a_hundred(shared, domain):
    reasons = find_dirt(real(shared, domain, 600), LANGUAGES).values()
    assert sum(reason != "repeated" for reason in reasons) <= 12


@pytest.mark.parametrize("begins, ends", [(100, 400), (200, 260), (0, 150)])
def test_a_shift_is_found_where_it_begins_and_ends(shared, begins, ends):
    sources, targets = map(list, zip(*real(shared, "captions", 401), strict=True))
    del targets[begins], sources[ends]
    reasons = find_dirt(list(zip(sources, targets, strict=True)), LANGUAGES)

    shifted = [row for row, reason in reasons.items() if reason == "shifted by a line"]
    assert abs(shifted[0] - begins) <= 5 and abs(shifted[-1] - ends) <= 5
    assert len(reasons.keys() ^ set(range(begins, ends))) <= 8

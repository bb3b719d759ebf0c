import gzip

import pytest
from datasets import Dataset

from hf_ka import HfKaError
from hf_ka.corpus.language_check import check_languages, find_mismatch, warn_of_teacher_language
from tests.tiny import sentences

ENGLISH, GERMAN, FRENCH = (sentences(lang)[:200] for lang in ("en", "de", "fr"))
NTREX = ["en", "de", "fr", "ro", "ru", "ta", "km", "ja", "pl", "is", "ps", "ha"]


def check(sources, targets, pair="en-de", trusted=False):
    rows = [dict(zip(pair.split("-"), sides, strict=True)) for sides in zip(sources, targets, strict=True)]
    check_languages(Dataset.from_dict({"translation": rows}), pair, "training", trusted)


@pytest.mark.parametrize(
    "sources, targets, warnings",
    [
        (ENGLISH, GERMAN, []),
        (ENGLISH, GERMAN[:140] + ENGLISH[140:], ["mostly English"]),
        (ENGLISH, GERMAN[:197] + FRENCH[197:], []),
        (["the cat"] * 50, ["die Katze"] * 50, []),
    ],
    ids=["right", "partly untranslated", "a few strays", "short"],
)
def test_training_data(caplog, sources, targets, warnings):
    check(sources, targets)
    assert all(wanted in message for wanted, message in zip(warnings, caplog.messages, strict=True))


@pytest.mark.parametrize(
    "sources, targets, pair",
    [
        (GERMAN, ENGLISH, "en-de"),
        ([line[:16] for line in GERMAN], [line[:16] for line in ENGLISH], "en-de"),
        (GERMAN, ENGLISH, "en-gsw"),
    ],
    ids=["sentences", "short messages", "one language unknown to the identifier"],
)
def test_swapped_sides_are_refused_even_if_the_labels_are_trusted(sources, targets, pair):
    with pytest.raises(HfKaError, match=f"The two sides of {pair} are swapped"):
        check(sources, targets, pair, trusted=True)


def test_a_side_in_another_language_is_refused_unless_its_label_is_trusted(caplog):
    with pytest.raises(HfKaError, match="targets of en-de should be German.*mostly French"):
        check(ENGLISH, FRENCH)
    check(ENGLISH, FRENCH, trusted=True)
    assert "mostly French" in caplog.text


def test_a_teacher_in_another_language_is_named(caplog):
    warn_of_teacher_language("good", GERMAN, "deu_Latn")
    warn_of_teacher_language("lost", FRENCH, "deu_Latn")
    (warning,) = caplog.messages
    assert "'lost' should write German" in warning and "mostly French" in warning


@pytest.mark.parametrize("lang", ["haw", "gsw", "hi-Latn", "legal", ""])
def test_a_language_that_the_identifier_does_not_know_is_not_judged(lang):
    assert find_mismatch(GERMAN, lang) is None


@pytest.mark.parametrize("lang", NTREX)
def test_real_news_passes_as_its_own_language_and_as_no_other(shared, lang):
    with gzip.open(shared / f"data/ntrex/news.{lang}.gz", "rt", encoding="utf-8") as file:
        lines = file.readlines()[-40:]
    found = {claimed: find_mismatch(lines, claimed) for claimed in NTREX}
    assert found.pop(lang) is None
    assert {mismatch.language for mismatch in found.values()} == {lang}

import gzip

import pytest
from datasets import Dataset

from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.corpus.language_check import find_mismatch, warn_of_teacher_language, warn_of_wrong_languages
from tests.tiny import sentences, tiny

ENGLISH, GERMAN, FRENCH = (sentences(lang)[:200] for lang in ("en", "de", "fr"))
NTREX = ["en", "de", "fr", "ro", "ru", "ta", "km", "ja", "pl", "is", "ps", "ha"]


@pytest.mark.parametrize(
    "sources, targets, warnings",
    [
        (ENGLISH, GERMAN, []),
        (GERMAN, ENGLISH, ["The two sides of en-de seem to be swapped"]),
        (ENGLISH, FRENCH, ["targets of en-de should be German"]),
        (ENGLISH, GERMAN[:140] + ENGLISH[140:], ["mostly English"]),
        (ENGLISH, GERMAN[:197] + FRENCH[197:], []),
        (["die Katze"] * 50, ["the cat"] * 50, []),
    ],
    ids=["right", "swapped", "French", "partly untranslated", "a few strays", "short"],
)
def test_training_data(caplog, sources, targets, warnings):
    model, tokenizer = tiny("t5")
    rows = [{"en": source, "de": target} for source, target in zip(sources, targets, strict=True)]
    data = Dataset.from_dict({"translation": rows})
    warn_of_wrong_languages(build_corpus(data, model.config, tokenizer, CorpusSettings("en-de")))
    assert [wanted in message for wanted, message in zip(warnings, caplog.messages, strict=True)] == [True] * len(
        warnings
    )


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

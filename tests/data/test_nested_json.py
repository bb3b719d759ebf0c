"""Records at any depth, sides that are objects, and one file a language."""

import json
import random

import pyarrow as pa
import pytest
from pyarrow import parquet

from hf_ka.data import load_monolingual
from tests.data.corpora import PAIRS, load, places, reading, refusal, write

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))

RECORDS = {
    "flat": lambda s, t: {"id": 1, "de": t, "en": s},
    "translation": lambda s, t: {"translation": {"de": t, "en": s}, "source": "web"},
    "roles": lambda s, t: {"source": s, "target": t, "tags": ["a"], "meta": {"by": "me"}},
    "sides with languages": lambda s, t: {"source": {"lang": "en", "text": s}, "target": {"lang": "de", "text": t}},
    "sides turned round": lambda s, t: {"source": {"lang": "de", "text": t}, "target": {"lang": "en", "text": s}},
    "unnamed sides": lambda s, t: {"a": {"language": "German", "value": t}, "b": {"language": "English", "value": s}},
    "sides under roles": lambda s, t: {"source": {"text": s, "words": 3}, "target": {"text": t}},
    "sides under languages": lambda s, t: {"en": {"text": s}, "de": {"text": t, "checked": True}},
    "a list of sides": lambda s, t: {"id": 1, "variants": [side("fr", "x"), side("de-DE", t), side("en-GB", s)]},
    "a bare list of sides": lambda s, t: [side("de", t), side("en", s)],
    "a sentence with translations": lambda s, t: {**side("eng", s), "translations": [side("deu", t)]},
    "a source and its targets": lambda s, t: {"source": side("en", s), "targets": [side("fr", "x"), side("de", t)]},
    "one key deeper": lambda s, t: {"id": 1, "fields": {"en": s, "de": t}},
    "with alternatives": lambda s, t: {"en": s, "de": t, "history": [{"en": "old", "de": "alt"}]},
}

WRAPPERS = [
    lambda inner: {"status": "ok", "data": inner, "errors": []},
    lambda inner: {"meta": {"source": "en", "target": "de"}, "content": inner},
    lambda inner: {"authors": [{"name": "A"}], "body": inner, "links": {"next": None}},
    lambda inner: {"languages": ["en", "de"], "result": inner},
    lambda inner: [{"id": "d1", "title": "A talk", "parts": inner}],
    lambda inner: [inner],
    lambda inner: {"about": {"source": {"name": "Wiki"}, "target": {"name": "Shop"}}, "sentences": inner},
]


def side(lang, text):
    return {"lang": lang, "text": text}


def saved(document, name="c.json", indent=None):
    return write(name, json.dumps(document, indent=indent))


@pytest.mark.parametrize("kind", RECORDS)
def test_records_are_found_under_any_wrappers(kind):
    rng = random.Random(kind)
    for depth in [0, *[1, 2, 3, 4] * 6]:
        document = [RECORDS[kind](*pair) for pair in PAIRS]
        for wrap in rng.choices(WRAPPERS, k=depth):
            document = wrap(document)
        pairs, report = reading(saved(document, indent=rng.choice([None, 1])))
        assert (pairs, report.drops) == (PAIRS, {}), document


@pytest.mark.parametrize("kind", RECORDS)
def test_records_are_found_in_lines_and_under_their_ids(kind):
    records = [RECORDS[kind](*pair) for pair in PAIRS]
    documents = [{"doc": 1, "sentences": records[:3]}, {"doc": 2, "sentences": records[3:]}]
    for lines in records, documents:
        assert load(write("c.jsonl", "\n".join(map(json.dumps, lines)))) == PAIRS

    by_id = {f"s{number}": record for number, record in enumerate(records)}
    for document in by_id, {"version": 2, "entries": by_id}, {"menu": {"file": by_id}}:
        assert load(saved(document)) == PAIRS, document


@pytest.mark.parametrize("kind", RECORDS)
def test_one_side_of_nested_records_is_monolingual_text(kind):
    if "roles" not in kind:
        document = {"data": {"sentences": [RECORDS[kind](*pair) for pair in PAIRS]}}
        for whole in document, [document]:
            assert load_monolingual(saved(whole), "de")[:] == {"text": TARGETS}


def test_nested_records_that_lack_a_side_are_counted_by_their_lines():
    items = ['{"en": "alone"}', '{"en": "a", "de": "b"}', '{"en": "c", "de": null}']
    pairs, report = reading(write("c.json", '{"data": {"items": [\n' + ",\n".join(items) + "]}}"))
    assert pairs == [("a", "b")]
    assert places(report.drops) == {"lacks one of the languages": [2], "null or missing target": [4]}


def test_sides_in_other_languages_are_not_taken_by_their_roles():
    french = {"source": side("en", "cat"), "target": side("fr", "chat")}
    german = {"source": side("en", "dog"), "target": side("de", "Hund")}
    pairs, report = reading(saved([french, german]))
    assert (pairs, list(report.drops)) == ([("dog", "Hund")], ["lacks one of the languages"])
    assert "'en', 'fr'" in refusal(saved([french]))


def test_the_languages_that_a_document_states_turn_its_records():
    document = {"source_lang": "de", "target_lang": "en", "rows": [{"source": "Hund", "target": "dog"}]}
    assert load(saved([document])) == load(saved({"job": document})) == [("dog", "Hund")]


def test_nested_splits_are_never_mixed_and_other_lists_are_with_a_note():
    first, second = [{"en": "a", "de": "b"}], [{"en": "c", "de": "d"}]
    assert "'train' and under 'test'" in refusal(saved({"data": {"train": first, "test": second}}))
    assert load("c.json", split="test") == [("c", "d")]
    assert "'train' and under 'test'" in refusal(saved([{"train": first}, {"test": second}]))
    assert load("c.json", split="test") == [("c", "d")]

    pairs, report = reading(saved({"data": {"kitchen": first, "garden": second}}))
    assert pairs == [("a", "b"), ("c", "d")]
    assert "several lists" in report.notes[0]
    assert load("c.json", split="garden") == [("c", "d")]


def test_a_document_with_a_list_or_a_tree_for_each_language():
    assert load(saved({"name": "x", "data": {"en": SOURCES, "de": TARGETS}})) == PAIRS
    assert load(saved([{"id": 1, "en": SOURCES, "de": TARGETS}])) == PAIRS

    sources = [{"id": "s", **side("en", text)} for text in SOURCES]
    targets = [{"id": "s", **side("de", text)} for text in TARGETS]
    assert load(saved([{"source": sources, "target": targets}])) == PAIRS

    assert load(saved({"en": {"a": {"x": "one"}, "b": "two"}, "de": {"b": "zwei", "a": {"x": "eins"}}})) == [
        ("one", "eins"),
        ("two", "zwei"),
    ]


def test_unknown_keys_deep_down_are_listed_and_can_be_named():
    assert "'q', 'a'" in refusal(saved({"data": {"items": [{"q": "x", "a": "y"}]}}))
    assert load("c.json", columns="q,a") == [("x", "y")]


@pytest.mark.parametrize(
    ("english", "german"),
    [
        ({"menu": {"a": "one", "b": "two"}}, {"menu.b": "zwei", "menu.a": "eins"}),
        ({"en": {"a": "one", "b": "two"}}, {"de": {"b": "zwei", "a": "eins"}}),
        ({"days": ["one", "two"]}, {"days": ["eins", "zwei"]}),
        ({"@@locale": "en", "a": "one", "@a": {"description": "x"}, "b": "two"}, {"a": "eins", "b": "zwei"}),
        (
            {"a": {"message": "one", "description": "x"}, "b": {"message": "two"}},
            {"a": {"message": "eins", "description": "x"}, "b": {"message": "zwei"}},
        ),
        ({"a": {"defaultMessage": "one"}, "b": {"defaultMessage": "two"}}, {"a": "eins", "b": "zwei"}),
        ([{"id": 1, "text": "one"}, {"id": 2, "text": "two"}], [{"id": 2, "text": "zwei"}, {"id": 1, "text": "eins"}]),
        (["one", "two"], ["eins", "zwei"]),
    ],
)
def test_two_locale_files_are_paired_by_key(english, german):
    pairs, report = reading((saved(english, "en.json"), saved(german, "de.json")))
    assert (pairs, report.drops) == ([("one", "eins"), ("two", "zwei")], {})


def test_keys_that_one_file_lacks_are_named_and_shift_nothing():
    english = {"new\x1b": "New", "a": "one", "list": ["x", "y"], "blank": "Blank"}
    german = {"a": "eins", "list": ["y"], "blank": ""}
    pairs, report = reading((saved(english, "en.json"), saved(german, "de.json")))
    assert pairs == [("one", "eins")]
    assert {reason: tally.places for reason, tally in report.drops.items()} == {
        "only in the source file": ["new ", "list.1/2", "list.2/2"],
        "blank target": ["blank"],
        "only in the target file": ["list.1/1"],
    }


def test_locale_files_that_do_not_belong_together_are_refused():
    assert "share no key" in refusal((saved({"a": "x"}, "en.json"), saved({"b": "y"}, "de.json")))
    assert "source first" in refusal(("de.json", "en.json"))
    assert "--data-format" in refusal((write("en.yml", "a: one\n"), write("de.yml", "a: eins\n")))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("locales/{}.json", "locales"),
        ("locales/{}/common.json", "locales"),
        ("l10n/app_{}.arb", "l10n/app"),
        ("messages.{}.json", "messages"),
    ],
)
def test_locale_files_are_found_by_their_folder_or_prefix(name, source):
    for lang, text in ("en", "one"), ("de", "eins"), ("fr", "un"):
        saved({"a": text}, name.format(lang))
    assert load(source) == [("one", "eins")]


def test_each_namespace_of_a_locale_folder_is_read():
    for name, text in {"en/a": "one", "de/a": "eins", "en/b": "two", "de/b": "zwei", "en/c": "three"}.items():
        saved({"key": text}, f"locales/{name}.json")
    pairs, report = reading("locales")
    assert (pairs, report.notes) == ([("one", "eins"), ("two", "zwei")], ["only one of the languages has 'c.json'"])


@pytest.mark.parametrize("name", ["dev/{}.dev", "dev/dev.{}", "dev/{}.txt", "dev/{}.jsonl", "dev/{}.parquet"])
def test_the_layouts_of_flores(name):
    for lang, texts in ("eng_Latn", SOURCES), ("deu_Latn", TARGETS), ("zho_Hans", TARGETS[::-1]):
        records = [{"id": number, "iso_639_3": lang[:3], "text": text} for number, text in enumerate(texts)]
        path = write("flores/" + name.format(lang), "\n".join(map(json.dumps, records) if "json" in name else texts))
        if "parquet" in name:
            parquet.write_table(pa.Table.from_pylist(records), path)
    write("flores/README", "FLORES")

    assert load("flores", role="dev") == load("flores", split="dev") == load("flores/dev") == PAIRS
    assert load_monolingual("flores/dev", "de")[:] == {"text": TARGETS}
    assert "no split 'devtest'" in refusal("flores", split="devtest")
    assert "'fr'" in refusal("flores/dev", ("en", "fr"))


def test_files_of_pairs_that_are_named_after_languages_are_shards():
    saved({"en": "one", "de": "eins"}, "pairs/de.jsonl")
    saved({"en": "one", "fr": "un"}, "pairs/fr.jsonl")
    assert load("pairs/de.jsonl") == [("one", "eins")]
    saved({"en": "two", "de": "zwei"}, "pairs/fr.jsonl")
    assert load("pairs") == [("one", "eins"), ("two", "zwei")]

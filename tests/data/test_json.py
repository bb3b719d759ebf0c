import json

import pytest

from tests.data.corpora import PAIRS, load, places, reading, refusal, write

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
FLAT = [{"de": target, "en": source} for source, target in PAIRS]


@pytest.mark.parametrize("name", ["c.jsonl", "c.json"])
def test_values_that_are_not_text_are_reported_with_their_lines(name):
    lines = ['{"en": "a", "de": "b"}', '{"en": null, "de": "b"}', '{"en": "a", "de": 7}', '{"en": ["a"], "de": "b"}']
    lines.append('{"en": "a"}')
    pairs, report = reading(write(name, "\n".join(lines) if name == "c.jsonl" else "[" + ",\n".join(lines) + "]"))
    assert pairs == [("a", "b")]
    assert places(report.drops) == {
        "null or missing source": [2],
        "target is a number": [3],
        "source is not text": [4],
        "lacks one of the languages": [5],
    }


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        [{"id": 1, "source": "web", "translation": row} for row in FLAT],
        [{"translation": {"language": ["de", "en"], "translation": [t, s]}} for s, t in PAIRS],
        [{"src": source, "tgt": target} for source, target in PAIRS],
        {"version": 1, "tags": ["a"], "data": FLAT},
        {"de": TARGETS, "en": SOURCES},
        {"de": dict(enumerate(TARGETS)), "en": dict(enumerate(SOURCES))},
        {"columns": ["de", "en"], "index": [0, 1, 2, 3], "data": [pair[::-1] for pair in PAIRS]},
        {f"key{number}": row for number, row in enumerate(FLAT)},
        dict(enumerate(FLAT)),
        PAIRS,
    ],
)
def test_the_usual_shapes(document, indent):
    assert load(write("c.json", json.dumps(document, indent=indent))) == PAIRS


def test_each_kind_is_read_under_the_other_name():
    assert load(write("c.json", "\n".join(map(json.dumps, FLAT)))) == PAIRS
    assert load(write("c.jsonl", json.dumps(FLAT))) == PAIRS
    assert load(write("c.jsonl", "\n".join(json.dumps(row, indent=1) for row in FLAT))) == PAIRS


def test_a_document_larger_than_the_buffer_keeps_its_line_numbers():
    rows = [{"n": number, "en": f"a{number}", "de": "b" if number != 9000 else None} for number in range(10_000)]
    pairs, report = reading(write("c.json", "[" + ",\n".join(map(json.dumps, rows)) + "]"))
    assert [source for source, _ in pairs] == [f"a{number}" for number in range(10_000) if number != 9000]
    assert places(report.drops) == {"null or missing target": [9001]}


def test_a_broken_line_is_counted_and_a_broken_document_refused():
    pairs, report = reading(write("c.jsonl", '{"en": "x\n{"en": "a", "de": "b"}\n{"en": "\\ud83d", "de": "b"}\n'))
    assert (pairs, places(report.drops)) == ([("a", "b")], {"not valid JSON": [1], "bytes that do not decode": [3]})
    assert "line 3 is not valid JSON" in refusal(write("c.json", '[\n{"en": "a", "de": "b"},\n{"en": "a", "de'))


@pytest.mark.parametrize("fault", ['{"en": "c", "de": NaN}', '{"en": "c", "de": "d",}', '{"en": "c\td", "de": "e"}'])
def test_a_document_that_is_not_quite_json_is_refused_by_its_line(fault):
    assert "line 3 is not valid JSON" in refusal(write("c.json", '[\n{"en": "a", "de": "b"},\n' + fault + "\n]"))


@pytest.mark.parametrize("damage", [b"\xfc", b"\\ud83d", b"\\ude00"])
def test_a_damaged_character_in_a_document_costs_one_record(damage):
    write("c.json", '[\n{"en": "a", "de": "Grüße"},\n'.encode() + b'{"en": "c", "de": "T' + damage + b'r"}]')
    pairs, report = reading("c.json")
    assert (pairs, places(report.drops)) == ([("a", "Grüße")], {"bytes that do not decode": [3]})


def test_a_document_on_one_long_line_is_read_whole():
    rows = [{"n": 10**number, "en": "a \\" * 9000 + "a", "de": "ü" * 9000} for number in range(20)]
    assert load(write("c.json", json.dumps(rows))) == [(row["en"], row["de"]) for row in rows]


def test_lists_under_several_keys_are_splits():
    write("c.json", json.dumps({"train": FLAT, "test": FLAT[:1]}))
    assert "'train' and under 'test'" in refusal("c.json")
    assert load("c.json", split="test") == PAIRS[:1]


def test_columns_of_unequal_length_are_refused():
    assert "'en' has 4, 'de' has 3" in refusal(write("c.json", json.dumps({"en": SOURCES, "de": TARGETS[1:]})))


def test_unknown_keys_are_listed():
    assert "'q', 'a'" in refusal(write("c.jsonl", '{"q": "x", "a": "y"}'))
    assert load("c.jsonl", columns=("q", "a")) == [("x", "y")]


@pytest.mark.parametrize("depth", [150, 100_000])
@pytest.mark.parametrize("name", ["c.json", "c.jsonl"])
def test_deep_nesting_is_refused(name, depth):
    assert "nested over 100" in refusal(write(name, '{"en": ' + "[" * depth + "]" * depth + "}"))

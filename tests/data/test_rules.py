"""Version 1 of the reading rules gives the pairs of the first release. Each answer here was taken from that release."""

import json

import pytest

from hf_ka.data.rules import NEWEST_RULES, reading_rules, rules_version
from hf_ka.errors import HfKaError
from tests.data.corpora import PAIRS, WRITERS, load, refusal, write, xliff

PLURALS = 'msgid "Open"\nmsgstr "Auf"\n\nmsgid "file"\nmsgid_plural "files"\nmsgstr[0] "Datei"\nmsgstr[1] "Dateien"\n'
SUGGESTION = '<trans-unit><source>a</source><target state-qualifier="fuzzy-match">A</target></trans-unit>'
CODES = '<trans-unit><source>b <g><x/> c</g></source><target>B<x ctype="pb"/>C<cp hex="B"/>D</target></trans-unit>'
TITLED = {"title": {"en": "t", "de": "T"}, "rows": [{"en": "a", "de": "A"}, {"parts": [{"en": "b", "de": "B"}]}]}


@pytest.mark.parametrize(
    ("name", "text", "pairs"),
    [
        ("c.po", PLURALS, [("Open", "Auf")]),
        ("c.xlf", xliff(SUGGESTION + CODES), [("a", "A"), ("b  c", "BCD")]),
        ("c.json", json.dumps(TITLED), [("a", "A")]),
        ("c.tsv", "a\tA\nEnglish\tDeutsch\nb\tB\n", [("b", "B")]),
        ("c.csv", 'en,de\n"a,A\nb 2",B\n', [("a,A\nb 2", "B")]),
    ],
)
def test_the_first_rules_keep_their_pairs(name, text, pairs):
    write(name, text)
    with reading_rules(1):
        assert load(name) == pairs
    assert load(name) != pairs


@pytest.mark.parametrize("name", WRITERS)
def test_clean_files_read_alike_by_the_first_rules(name):
    with reading_rules(1):
        assert load(WRITERS[name](PAIRS)) == PAIRS


@pytest.mark.parametrize(
    ("lang", "text", "encoding"),
    [("ja", "猫が窓のそばで寝ています。", "utf-16-le"), ("fr", "Un cœur", "cp1252"), ("ru", "Кошка спит.", "cp1251")],
)
def test_the_first_rules_need_no_chardet(lang, text, encoding, monkeypatch):
    monkeypatch.delattr("chardet.detect")
    with reading_rules(1):
        assert load(write("c.tsv", f"A\t{text}\n", encoding), ("en", lang)) == [("A", text)]
        assert "--encoding" in refusal(write("c.tsv", "A\tКошка спит.\n", "koi8-r"), ("en", "ru"))


def test_the_first_rules_have_no_limit_on_workbooks(monkeypatch):
    monkeypatch.setattr("hf_ka.data.formats.xlsx.MAX_BYTES", 100)
    with reading_rules(1):
        assert load(WRITERS["xlsx"](PAIRS)) == PAIRS
    assert "limit for a workbook" in refusal("c.xlsx")


def test_the_rules_are_restored_after_an_error_and_unknown_ones_are_refused():
    with pytest.raises(HfKaError, match="Check the path"), reading_rules(1):
        load("absent.csv")
    assert rules_version() == NEWEST_RULES

    with pytest.raises(HfKaError, match="Upgrade"), reading_rules(NEWEST_RULES + 1):
        pass

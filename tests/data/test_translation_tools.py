"""TMX, XLIFF and PO."""

from pathlib import Path

import pytest

from tests.data.corpora import WRITERS, load, places, reading, refusal, tmx, write, xliff


def test_a_utf16_memory_with_regions_a_third_language_and_inline_tags():
    tagged = 'Press <bpt i="1">&lt;b&gt;</bpt>Save<ept i="1">&lt;/b&gt;</ept> <ph>{0}</ph> <hi>right</hi> now'
    units = [
        {"de-DE": "Eins<ph>&lt;br/&gt;</ph>zwei", "fr": "Un", "EN-GB": tagged},
        {"fr": "Deux", "EN-GB": "Two"},
        {"de-DE": "Dr&#x1F;ei", "EN-GB": "Three"},
    ]
    head = '<?xml version="1.0" encoding="UTF-16"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'
    pairs, report = reading(write("c.tmx", tmx(units, head), "utf-16"))
    assert pairs == [("Press Save right now", "Eins zwei")]
    assert places(report.drops) == {"lacks one of the languages": [3], "bytes that do not decode": [4]}
    assert "'de-DE', 'fr', 'EN-GB'" in refusal("c.tmx", ("en", "ru"))


def test_another_region_stands_in_only_where_the_one_asked_for_is_absent():
    units = [{"en": "bus", "pt-PT": "autocarro"}, {"en": "train", "pt-BR": "trem"}]
    assert load(write("c.tmx", tmx(units)), ("en", "pt-BR")) == [("train", "trem")]
    pairs, report = reading(write("c.tmx", tmx(units[:1])), ("en", "pt-BR"))
    assert (pairs, list(report.remarks)) == ([("bus", "autocarro")], ["pt-PT is read as pt-BR"])


def test_a_declared_encoding_is_used():
    write("c.tmx", tmx([{"en": "cat", "ru": "Кошка"}], '<?xml version="1.0" encoding="koi8-r"?>'), "koi8-r")
    assert load("c.tmx", ("en", "ru")) == [("cat", "Кошка")]


def test_entities_are_never_resolved():
    private = Path(write("private.txt", "private words")).absolute().as_uri()
    for declaration in f'SYSTEM "{private}"', '"ha"':
        write("c.tmx", tmx([{"en": "&x;", "de": "b"}], f"<!DOCTYPE tmx [<!ENTITY x {declaration}>]>"))
        assert "never resolved" in refusal("c.tmx")
    write("own.dtd", '<!ENTITY x "private words">')
    assert "undefined entity" in refusal(
        write("c.tmx", tmx([{"en": "&x;", "de": "b"}], '<!DOCTYPE tmx SYSTEM "own.dtd">'))
    )


def test_deep_or_cut_markup_is_refused():
    assert "nested over 100" in refusal(write("c.tmx", tmx([{"en": "<hi>" * 5000}])))
    assert "line 3" in refusal(write("c.tmx", tmx([{"en": "a", "de": "b"}] * 2)[:-30]))


def test_xliff_1_reads_translations_and_counts_the_rest():
    units = """<trans-unit><source>A <g id="1">red</g><x id="2"/> car</source><target>Ein Auto</target></trans-unit>
    <trans-unit><source>b</source><alt-trans><target>maybe</target></alt-trans></trans-unit>
    <trans-unit><source>c</source><target state="needs-translation">c</target></trans-unit>
    <group translate="no"><trans-unit><source>d</source><target>d</target></trans-unit></group>"""
    pairs, report = reading(write("c.xlf", xliff(units)))
    assert pairs == [("A red car", "Ein Auto")]
    assert places(report.drops) == {"untranslated": [3, 4], "marked as not to be translated": [5]}
    assert "'en', 'de'" in refusal("c.xlf", ("en", "fr"))
    assert load(write("c.xlf", xliff(units, 'source-language="en-US"')), ("de", "en")) == [("Ein Auto", "A red car")]


def test_xliff_2_reads_each_segment():
    text = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="de" trgLang="en"><file><unit>
    <segment><source><pc id="1">Eins</pc>.</source><target>One<ph id="2"/>.</target></segment>
    <ignorable><source> </source></ignorable>
    <segment><source>Zwei.</source><target>Two.</target></segment></unit></file></xliff>"""
    assert load(write("c.xliff", text)) == [("One.", "Eins."), ("Two.", "Zwei.")]


CATALOG = """msgid ""
msgstr "Language: de\\n"

msgctxt "menu"
msgid "Open"
msgstr "Öff"
"nen"

#, fuzzy
msgid "Close"
msgstr "Nah"

msgid "file"
msgid_plural "files"
msgstr[0] "Datei"
msgstr[1] "Dateien"

msgid "Quit"
msgstr ""

#~ msgid "Old"
#~ msgstr "Alt"
"""


def test_a_catalog_gives_its_translated_entries_only():
    pairs, report = reading(write("c.po", CATALOG))
    assert pairs == [("Open", "Öffnen")]
    assert places(report.drops) == {"fuzzy": [9], "plural": [13], "untranslated": [18], "obsolete": [21]}


def test_the_header_of_a_catalog_gives_its_direction():
    assert load(write("c.po", CATALOG), ("de", "en")) == [("Öffnen", "Open")]
    assert "translates into 'de'" in refusal("c.po", ("en", "fr"))
    assert "usually English" in reading("c.po", ("fr", "de"))[1].notes[0]
    assert "--columns" in refusal(write("c.po", 'msgid "a"\nmsgstr "b"\n#:'), ("de", "en"))
    assert load("c.po", ("de", "en"), columns=("msgstr", "msgid")) == [("b", "a")]


@pytest.mark.parametrize("last", ['msgstr "cut sho', 'msgid "again"'])
def test_a_broken_catalog_names_the_line(last):
    assert "line 2" in refusal(write("c.po", f'msgid "a"\n{last}'))


def test_a_long_catalog_loses_nothing_between_chunks():
    pairs = [(f"a{number}", f"b{number}" * (number != 3000)) for number in range(4000)]
    read, report = reading(WRITERS["po"](pairs))
    assert read == pairs[:3000] + pairs[3001:]
    line = Path("c.po").read_text().split("\n").index('msgid "a3000"') + 1
    assert places(report.drops) == {"untranslated": [line]}

"""TMX, XLIFF and PO."""

from pathlib import Path

import pytest

from hf_ka import HfKaError, load_parallel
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
    assert pairs == [("Open", "Öffnen"), ("file", "Datei"), ("files", "Dateien")]
    assert places(report.drops) == {"fuzzy": [9], "untranslated": [18], "obsolete": [21]}


def test_the_header_of_a_catalog_gives_its_direction():
    assert load(write("c.po", CATALOG), ("de", "en")) == [("Öffnen", "Open"), ("Datei", "file"), ("Dateien", "files")]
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


def unit(target="x", attributes="", target_attributes=""):
    return f"<trans-unit {attributes}><source>a</source><target {target_attributes}>{target}</target></trans-unit>\n"


def tool_file(units):
    return write("c.xlf", xliff(units, 'source-language="en" target-language="de" xmlns:sdl="s" xmlns:mq="m"'))


def marks(**texts):
    return " ".join(f'<mrk mtype="seg" mid="{name[1:]}">{text}</mrk>' for name, text in texts.items())


def test_the_segments_of_a_paragraph_are_paired_by_id_and_judged_one_by_one():
    sources = marks(m1="one", m2_x0020_a="two", m3="three", m4="four", m5="five")
    targets = marks(m3="drei", m1="eins", m2_x0020_a="zwo", m4="four")
    statuses = """<sdl:seg id="1" conf="ApprovedSignOff"/><sdl:seg id="2 a" conf="RejectedTranslation"/>
    <sdl:seg id="3" conf="Translated"/><sdl:seg id="4"/>"""
    paragraph = f"""<trans-unit><source>all</source><seg-source><g id="1">{sources}</g></seg-source>
    <target><g id="1">{targets}</g></target><sdl:seg-defs>{statuses}</sdl:seg-defs></trans-unit>"""

    pairs, report = reading(tool_file(paragraph))
    assert pairs == [("one", "eins"), ("three", "drei")]
    assert {reason: tally.count for reason, tally in report.drops.items()} == {"draft": 1, "untranslated": 2}


@pytest.mark.parametrize(
    ("attributes", "target_attributes", "reason"),
    [
        ('mq:status="PreTranslated"', "", "draft"),
        ('mq:status="PartiallyEdited"', "", "draft"),
        ('mq:status="NotStarted"', "", "untranslated"),
        ('mq:status="Reviewer1Confirmed"', "", None),
        ("", 'state="needs-review-translation"', "draft"),
        ("", 'state-qualifier="mt-suggestion"', "draft"),
        ("", 'state="final" state-qualifier="fuzzy-match"', None),
        ('approved="yes"', 'state-qualifier="fuzzy-match"', None),
        ("", 'state="needs-adaptation"', None),
    ],
)
def test_drafts_are_dropped(attributes, target_attributes, reason):
    _, report = reading(tool_file(unit() + unit("y", attributes, target_attributes)))
    assert places(report.drops) == ({reason: [3]} if reason else {})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('a <mrk mtype="x-sdl-deleted">old <x ctype="lb"/></mrk><mrk mtype="x-sdl-added">new </mrk>b', "a new b"),
        ('a <mrk mtype="x-mq-tc" mq:tctype="del">old</mrk> b', "a b"),
        ('a <mrk mtype="x-sdl-comment">noted</mrk> b', "a noted b"),
        ('a<x ctype="lb"/>b', "a b"),
        ('a <g><x ctype="lb"/>b</g>', "a b"),
        ('a<x equiv-text="&#10;"/>b', "a b"),
        ('a<x ctype="x-html-br"/><x ctype="x-html-br"/>b', "a b"),
        ('a<ph type="pb"/>b', "a b"),
        ("a<ph>&lt;w:br/&gt;</ph>b<ph>&lt;text:line-break/&gt;</ph>c", "a b c"),
        ("a<ph>&lt;/p&gt;&lt;p&gt;</ph>b", "a b"),
        (r"a<ph>\par </ph>b<ut>{\tab}</ut>c<ph>\n</ph>d", "a b c d"),
        ('a<ph>&lt;mq:ch val="&#9;"/&gt;</ph>b', "a b"),
        ('a<cp hex="000B"/>b', "a b"),
        (r"a<ph>{\pard\b }</ph>b<ph>&lt;brand&gt;</ph>c<ph>&amp;shy;</ph>d", "abcd"),
    ],
)
def test_tracked_changes_are_accepted_and_codes_for_breaks_are_spaces(written, meant):
    assert load(tool_file(unit(written))) == [("a", meant)]


def test_a_line_break_that_is_defined_apart_from_its_segment():
    definitions = '<tag-defs><tag id="7"><ph>&lt;br/&gt;</ph></tag><tag id="8"><ph>&lt;img/&gt;</ph></tag></tag-defs>'
    assert load(tool_file(definitions + unit('a<x id="7"/>b<x id="8"/>c'))) == [("a", "a bc")]

    text = """<xliff srcLang="en" trgLang="de"><unit><originalData><data id="d1">&lt;br/&gt;</data></originalData>
    <segment><source>a<ph id="1" dataRef="d1"/>b</source><target>c</target></segment></unit></xliff>"""
    assert load(write("c.xlf", text)) == [("a b", "c")]


def test_an_embedded_document_does_not_count_as_a_long_unit(monkeypatch):
    monkeypatch.setattr("hf_ka.data.formats.xml_units.MAX_UNIT", 200_000)
    long_text = "QUJD\n" * 100_000
    assert load(tool_file(f"<internal-file>{long_text}</internal-file>" + unit())) == [("a", "x")]
    assert "a unit is over" in refusal(tool_file(unit(long_text)))


RUSSIAN = "n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2"
ARABIC = "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5"
SLOVENIAN = "n%100==1 ? 1 : n%100==2 ? 2 : n%100==3 || n%100==4 ? 3 : 0"


def plural_catalog(header, forms):
    translations = "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    entry = f'msgid "file"\nmsgid_plural "files"\n{translations}'
    return write("c.po", f'msgid ""\nmsgstr "Plural-Forms: {header}\\n"\n\n{entry}')


@pytest.mark.parametrize(
    ("header", "count", "singular", "plural"),
    [
        ("nplurals=2; plural=(n > 1);", 2, "0", "1"),
        ("nplurals=2; plural=n == 1;", 2, "1", "0"),
        (f"nplurals=3; plural=({RUSSIAN});", 3, "0", "2"),
        (f"nplurals=6; plural={ARABIC};", 6, "1", "4"),
        (f"nplurals=4; plural=({SLOVENIAN});", 4, "1", "0"),
        ("nplurals=INTEGER; plural=EXPRESSION;", 2, "0", "1"),
        ("nplurals=2; plural=n/0;", 2, "0", "1"),
        ("nplurals=2; plural=print(n);", 2, "0", "1"),
    ],
)
def test_the_header_says_which_forms_are_the_singular_and_the_plural(header, count, singular, plural):
    pairs, report = reading(plural_catalog(header, range(count)))
    assert pairs == [("file", singular), ("files", plural)]
    assert report.dropped == count - 2


def test_a_single_form_is_the_plural_and_an_empty_form_is_counted():
    assert load(plural_catalog("nplurals=1; plural=0;", ["all"])) == [("files", "all")]

    pairs, report = reading(plural_catalog("nplurals=2; plural=n != 1;", ["Datei", ""]))
    assert (pairs, places(report.drops)) == ([("file", "Datei")], {"untranslated": [4]})


def test_a_memoq_match_that_nobody_confirmed_is_a_draft_in_either_spelling(tmp_path):
    unit = (
        '<trans-unit id="1" mq:status="{}"><source>{} the valve.</source><target>Ventil öffnen.</target></trans-unit>'
    )
    units = [("ManuallyConfirmed", "Open"), ("Pretranslated", "Close"), ("PreTranslated", "Clean")]
    body = "".join(unit.format(*one) for one in units)
    file = tmp_path / "job.mqxliff"
    file.write_text(
        f'<xliff xmlns:mq="MQXliff"><file source-language="en" target-language="de">{body}</file></xliff>', "utf-8"
    )
    assert [row["en"] for row in load_parallel(file, "en", "de")["translation"]] == ["Open the valve."]


def test_a_catalog_of_keys_is_refused_and_one_of_single_words_is_read(tmp_path):
    def catalog(*msgids):
        entries = "".join(f'msgid "{msgid}"\nmsgstr "Text"\n\n' for msgid in msgids)
        (tmp_path / "de.po").write_text(f'msgid ""\nmsgstr "Language: de\\n"\n\n{entries}', "utf-8")
        return load_parallel(tmp_path / "de.po", "en", "de")

    with pytest.raises(HfKaError, match="catalog of keys, such as 'menu.file.open'"):
        catalog("menu.file.open", "error_not_found", "checkout-button-label")
    assert len(catalog("Open", "Quit", "read-only", "e.g.", "notes.txt")) == 5


@pytest.mark.parametrize("ending", ["ini", "rc", "dtd", "srt", "resx"])
def test_locale_files_and_subtitles_are_not_read_as_lines(tmp_path, ending):
    files = [tmp_path / f"app.{lang}.{ending}" for lang in ("en", "de")]
    for file in files:
        file.write_text("1\nopen=Open the file\n", "utf-8")
    for source in (tuple(files), files[1]):
        with pytest.raises(HfKaError, match="format that is not read"):
            load_parallel(source, "en", "de")


def test_a_break_that_is_known_only_by_its_id_leaves_a_space(tmp_path):
    source = 'Good<x id="LINE_BREAK"/>morn<x id="1"/>ing<x id="LINE_BREAK_1"/>all'
    unit = f"<trans-unit><source>{source}</source><target>Guten Morgen</target></trans-unit>"
    file = tmp_path / "job.xlf"
    file.write_text(f'<xliff><file source-language="en" target-language="de">{unit}</file></xliff>', "utf-8")
    assert load_parallel(file, "en", "de")[0]["translation"]["en"] == "Good morning all"


def test_one_word_twice_is_no_header(tmp_path):
    (tmp_path / "greetings.tsv").write_text("Hi\tHi\nThank you\tDanke\n", "utf-8")
    assert len(load_parallel(tmp_path / "greetings.tsv", "en", "de")) == 2


def test_a_second_header_is_named(tmp_path):
    header = 'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid ""\nmsgstr ""\n\n'
    (tmp_path / "de.po").write_text(f'{header}msgid "File"\nmsgstr "Datei"\n', "utf-8")
    with pytest.raises(HfKaError, match="second header"):
        load_parallel(tmp_path / "de.po", "en", "de")

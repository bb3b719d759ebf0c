"""`hf-ka translate` on files, pipes, catalogs and XLIFF. The samples are model-written."""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest

from hf_ka import load_parallel
from hf_ka.cli.main import main
from tests.runs import run, trained_text
from tests.tiny import save_tiny, sentences
from tests.translation.jobs import job_of, version_1
from tests.translation.scripted import script_the_model, word_for_word

CATALOG = r"""# A translator's note.
msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

#. For the toolbar.
#: main.c:10
#, c-format
msgctxt "menu"
msgid "Save \"%s\"\a\n"
msgstr ""

msgid "Hello"
msgstr "Servus"

#, fuzzy
#| msgid "a dog"
msgid "the dog"
msgstr "ein Hund"

#, fuzzy
#~ msgid "Old"
#~ msgstr "Alt"

msgid "%d file"
msgid_plural ""
"%d files"
msgstr[0] ""
msgstr[1] ""
# The end.
"""
TRANSLATED = (
    CATALOG.replace("#, c-format", "#, fuzzy, c-format")
    .replace('\\a\\n"\nmsgstr ""', '\\a\\n"\nmsgstr "Speichern \\"%s\\"\\007\\n"')
    .replace('msgid "%d file"', '#, fuzzy\nmsgid "%d file"')
    .replace('msgstr[0] ""\nmsgstr[1] ""', 'msgstr[0] "%d Datei"\nmsgstr[1] "%d Dateien"')
)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """With a model that can spell anything."""
    model = save_tiny(tmp_path_factory.mktemp("bart"), "bart")
    return ["translate", "--model", model, "--source-lang", "en", "--target-lang", "de"]


@pytest.fixture
def translate(command, tmp_path, monkeypatch):
    """Run the command in a scratch folder, on a file with this content, or on standard input if it has no name."""
    monkeypatch.chdir(tmp_path)
    script_the_model(monkeypatch)

    def run(content, name=None, *flags):
        data = content if isinstance(content, bytes) else content.encode()
        if name is None:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
            return main([*command, *flags])
        (tmp_path / name).write_bytes(data)
        return main([*command, name, *flags])

    return run


def interrupt_at(monkeypatch, word):
    def model(text):
        if word in text:
            raise KeyboardInterrupt
        return word_for_word(text)

    script_the_model(monkeypatch, model)


def random_line(rng):
    pieces = ["the dog", "sees", ". ", " ", "%s", "{", "}", "<b>", "</s>", "<pad>", ">>", "<<", '"', "\\", "\t", "\r"]
    ranges = [(0, 0xA0), (0xA0, 0x3100), (0x2000, 0x2070), (0xE000, 0x10000), (0x1F000, 0x1FB00), (0x10000, 0x110000)]
    parts = [
        rng.choice(pieces) if rng.random() < 0.5 else chr(rng.randrange(*rng.choice(ranges)))
        for _ in range(rng.choice([0, 1, 3, 10, 80]))
    ]
    return "".join(parts).replace("\n", "")


@pytest.mark.parametrize("seed, family", list(enumerate(["marian", "marian-separate", "t5", "nllb", "bart"])))
def test_any_unicode_gives_a_line_for_each_line(tmp_path, capsys, seed, family):
    rng = random.Random(seed)
    lines = [random_line(rng) for _ in range(100)]
    (tmp_path / "in").write_bytes("".join(line + "\n" for line in lines).encode())
    flags = ["--source-lang", "en", "--target-lang", "de", "--max-length", "4", *["--no-split"] * (seed % 2)]

    assert main(["translate", "--model", save_tiny(tmp_path / "model", family), str(tmp_path / "in"), *flags]) == 0
    out = capsys.readouterr().out
    assert out.count("\n") == len(out.splitlines()) == len(lines)
    assert not any(output for line, output in zip(lines, out.splitlines(), strict=True) if not line)
    assert not {chr(code) for code in [*range(9), *range(11, 32), *range(127, 160)]} & set(out)


@pytest.mark.parametrize("name", ["de.po", "messages", None])
@pytest.mark.parametrize("encoding, line_end", [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_catalog_changes_only_where_it_was_untranslated(translate, capsys, name, encoding, line_end):
    assert translate(CATALOG.replace("\n", line_end).encode(encoding), name) == 0
    assert capsys.readouterr().out == TRANSLATED


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
def test_gettext_accepts_the_catalog(translate):
    assert translate(CATALOG, "de.po", "--output", "out.po") == 0
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "out.po"], check=True)


def test_a_catalog_is_known_behind_many_comments(translate, capsys):
    assert translate("# A translator.\n" * 200 + CATALOG) == 0
    assert capsys.readouterr().out.endswith(TRANSLATED)


@pytest.mark.parametrize(
    "forms, right",
    [
        ("nplurals=1; plural=0;", ["%d Dateien"]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", ["%d Dateien", "%d Datei", "%d Dateien"]),
        ("nplurals=INTEGER; plural=EXPRESSION;", ["%d Datei", "%d Dateien"]),
    ],
)
def test_plurals_follow_the_header(translate, forms, right):
    assert translate(CATALOG.replace("nplurals=2; plural=(n != 1);", forms), "de.po", "--output", "out.po") == 0
    assert list(polib.pofile("out.po").find("%d file").msgstr_plural.values()) == right


def test_the_header_names_the_language_and_the_encoding_that_are_written(translate):
    template = CATALOG.replace("Language: de", "Language: ").replace("UTF-8", "ISO-8859-1").replace("Servus", "Grüß")
    assert translate(template.encode("latin-1"), "app.pot", "--output", "out.po") == 0
    catalog = polib.pofile("out.po")
    assert (catalog.metadata["Language"], catalog.encoding, catalog.find("Hello").msgstr) == ("de", "UTF-8", "Grüß")


@pytest.mark.parametrize("charset", ["KOI8-R", "CP1251", "EUC-JP"])
def test_existing_translations_are_read_in_the_catalogs_charset(translate, charset):
    catalog = CATALOG.replace("UTF-8", charset).replace("Servus", "Привет")
    assert translate(catalog.encode(charset), "de.po", "--output", "out.po") == 0
    assert polib.pofile("out.po").find("Hello").msgstr == "Привет"


@pytest.mark.parametrize(
    "content, name, message",
    [
        (CATALOG.replace("Language: de", "Language: fr"), "fr.po", "a catalog for 'fr'"),
        (CATALOG.replace('"Servus"', '"Servus'), "de.po", "line 16 is not valid"),
        (CATALOG.replace('msgstr "Servus"', ""), "de.po", "line 20 is not valid"),
        (CATALOG.replace("Servus", "Grüß").encode("latin-1"), None, "line 16 has bytes that are not valid text"),
        (
            'msgid "checkout-button-label"\nmsgstr ""\n\nmsgid "menu.file.quit"\nmsgstr ""\n',
            "keys.po",
            "a catalog of keys",
        ),
        (job_of(1, ["menu.file.open", "menu.file.quit"]), "job.xlf", "a catalog of keys"),
        (job_of(1, ["Hello"]).replace("de-DE", "fr"), "job.xlf", "has target-language='fr'"),
        (job_of(2, ["Hello"]).replace('"en"', '"fr"'), None, "has srcLang='fr'"),
        (job_of(2, ["a & b"]), "job.xlf", "not well-formed XML: not well-formed (invalid token): line 4"),
        ('<!DOCTYPE xliff [<!ENTITY a "b">]><xliff/>', "job.xlf", "declares XML entities"),
        ("<resources/>", "job.xlf", "is not XLIFF"),
        ("[Events]\n", "film.ass", "looks like ASS"),
        ('[\n  "Hello",\n  "Save"\n]\n', None, "looks like JSON"),
        ("a,b\n", "table.csv", "looks like CSV"),
        ("a: b\n", "en.yml", "looks like YML"),
        ('{\n "a": "b"\n}\n', None, "looks like JSON"),
        ('<?xml version="1.0"?>\n<resources/>\n', "job", "looks like XML"),
        ("1\n00:00:01,000 --> 00:00:02,000\nHello\n", None, "looks like SRT"),
        ("Müller\n".encode() * 3000 + b"a \xff\n", "in.txt", "line 3001 is not valid utf-8"),
        (b"Hello\n" * 70 + b"a \x81\x8d\n", "in.txt", "line 71"),
        (b"a \x81\x8d\n", None, "line 1"),
        ("Hello\n" + "a" * 1_000_001, "in.txt", "line 2 is over 1,000,000 characters"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_input_is_refused_before_anything_is_written(translate, tmp_path, capsys, content, name, message):
    (tmp_path / "out").write_text("earlier work")
    assert translate(content, name, "--output", "out") == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "out").read_text() == "earlier work"


def test_a_file_can_be_declared_plain(translate, capsys):
    assert translate("Hello\tthe dog\n", "a.tsv", "--data-format", "text") == 0
    assert capsys.readouterr().out == "Hallo\tder Hund\n"


def test_a_bad_byte_in_a_pipe_costs_only_its_line(translate, capsys):
    assert translate(b"Hello\na \xff\nSave\n") == 3
    out, err = capsys.readouterr()
    assert out == "Hallo\n\nSpeichern\n" and "(line 2)" in err


def test_lines_that_lost_a_placeholder_are_named(translate, monkeypatch, capsys):
    script_the_model(monkeypatch, lambda text: "Wort")
    assert translate("a\nb %s\n" + "c\n" * 70 + "{d} e\n", "in.txt") == 0
    assert "piece by piece: 2 lines (lines 2, 73)." in capsys.readouterr().err


def test_finished_lines_remain_after_ctrl_c(translate, monkeypatch, tmp_path):
    interrupt_at(monkeypatch, "Stop")
    assert translate("Hello\n" * 130 + "Stop\n", "in.txt", "--output", "new/out.txt") == 130
    assert (tmp_path / "new/out.txt").read_text() == "Hallo\n" * 128


def test_an_interrupted_catalog_is_whole(translate, monkeypatch):
    interrupt_at(monkeypatch, "99")
    entries = "".join(f'msgid "Save {number}"\nmsgstr ""\n\n' for number in range(100))
    assert translate(entries, "de.po", "--output", "out.po") == 130
    assert [entry.msgstr for entry in polib.pofile("out.po")] == [f"Speichern {n}" for n in range(64)] + [""] * 36


def test_a_file_is_replaced_by_its_translation_only_at_the_end(translate, monkeypatch, tmp_path):
    interrupt_at(monkeypatch, "Stop")
    assert translate("Hello\n" * 70, "in.txt", "--output", "in.txt") == 0
    assert (tmp_path / "in.txt").read_text() == "Hallo\n" * 70

    assert translate("Hello\n" * 70 + "Stop\n", "in.txt", "--output", "in.txt") == 130
    assert (tmp_path / "in.txt").read_text() == "Hello\n" * 70 + "Stop\n"
    assert (tmp_path / "in.txt.partial").read_text() == "Hallo\n" * 64


def test_a_file_that_comes_as_standard_input_is_not_lost_either(translate, command, monkeypatch, tmp_path):
    interrupt_at(monkeypatch, "Stop")
    text = "Hello\n" * 70 + "Stop\n"
    (tmp_path / "in.txt").write_text(text)
    with open("in.txt") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert main([*command, "--output", "in.txt"]) == 130
    assert (tmp_path / "in.txt").read_text() == text


def test_the_output_follows_a_link(translate, tmp_path):
    (tmp_path / "link").symlink_to("real")
    assert translate("Hello\n", "in.txt", "--output", "link") == 0
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "Hallo\n"


def test_lines_are_answered_as_they_come_through_pipes(translate, command):
    os.mkfifo("in"), os.mkfifo("out")
    answers = []

    def converse():
        with open("in", "wb", buffering=0) as questions:
            questions.write(b"Hello\n")
            with open("out") as replies:
                answers.append(replies.readline())
                questions.write(b"Save\n")
                answers.append(replies.readline())

    other_end = threading.Thread(target=converse, daemon=True)
    other_end.start()
    assert main([*command, "in", "--output", "out"]) == 0
    other_end.join()
    assert answers == ["Hallo\n", "Speichern\n"]


def test_redirected_output_is_utf8_whatever_the_code_page(translate, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1251"))
    assert translate("Hello Müller\n") == 0
    assert sys.stdout.buffer.getvalue() == "Hallo Müller\n".encode()


def test_an_empty_header_does_not_hide_the_real_one(translate):
    catalog = 'msgid ""\nmsgstr ""\n\n' + CATALOG.replace("nplurals=2; plural=(n != 1);", "nplurals=1; plural=0;")
    assert translate(catalog, "de.po", "--output", "out.po") == 0
    assert 'msgstr[0] "%d Dateien"\n# The end.' in Path("out.po").read_text()


def records_in(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def swap_units(text):
    return word_for_word(text).replace("feet", "Meter").replace("Fuß", "Meter")


SWAPPED = "A unit differs from the source: feet became Meter"


def test_doubts_name_their_lines_and_no_other(translate, monkeypatch, capsys):
    script_the_model(monkeypatch, swap_units)
    assert translate("Hello\n\n12 feet\n", "in.txt", "--doubts", "new/doubts.jsonl") == 0
    assert capsys.readouterr() == ("Hallo\n\n12 Meter\n", "A unit differs from the source: 1 line (line 3).\n")

    records = records_in("new/doubts.jsonl")
    assert [(record["line"], record["reasons"]) for record in records] == [(1, []), (2, []), (3, [SWAPPED])]
    assert all(0 <= record["confidence"] <= 1 for record in records)


def test_a_doubt_is_a_comment_in_a_catalog(translate, monkeypatch):
    script_the_model(monkeypatch, swap_units)
    catalog = 'msgid "&Save"\nmsgstr ""\n\nmsgid "12 feet"\nmsgstr ""\n'
    assert translate(catalog, "de.po", "--output", "out.po", "--doubts", "doubts") == 0
    entries = [(entry.msgstr, entry.fuzzy, entry.tcomment) for entry in polib.pofile("out.po")]
    assert entries == [("&Speichern", True, ""), ("12 Meter", True, f"hf-ka: {SWAPPED}")]
    assert [(record["line"], record["reasons"]) for record in records_in("doubts")] == [(1, []), (4, [SWAPPED])]


@pytest.mark.parametrize("name", ["in.txt", "out.txt"])
def test_the_doubts_overwrite_neither_input_nor_output(translate, capsys, name):
    assert translate("Hello\n", "in.txt", "--output", "out.txt", "--doubts", name) == 1
    assert "would overwrite" in capsys.readouterr().err and Path("in.txt").read_text() == "Hello\n"


def targets_in(name):
    return [target.text for target in ElementTree.parse(name).iterfind(".//{*}target")]


@pytest.mark.parametrize("name", ["job.xlf", "job.xml", "job", None])
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_xliff_is_known_by_its_name_or_its_root(translate, name, encoding):
    job = job_of(2, ["Hello Müller"]).replace("UTF-8", encoding)
    assert translate(job.encode(encoding), name, "--output", "out.xlf") == 0
    assert targets_in("out.xlf") == ["Hallo Müller"]


def test_xliff_keeps_its_byte_order_mark_and_its_line_ends(translate):
    unit = '<trans-unit id="1">\n <source>Hello</source>{}\n</trans-unit>'
    target = '\n <target state="needs-review-translation" state-qualifier="mt-suggestion">Hallo</target>'
    job, right = (version_1(unit.format(one)).replace("\n", "\r\n").encode("utf-8-sig") for one in ("", target))
    assert translate(job, "job.xlf", "--output", "out.xlf") == 0
    assert Path("out.xlf").read_bytes() == right


@pytest.mark.parametrize("version, output", [(1, "out.xlf"), (2, "out.xlf"), (1, "job.xlf")])
def test_the_same_command_completes_interrupted_xliff(translate, command, monkeypatch, version, output):
    job = job_of(version, [f"Save {number}" for number in range(64)] + ["Stop", "notes.txt", "readme.md"])
    assert translate(job, "job.xlf", "--output", "whole.xlf", "--doubts", "whole.jsonl") == 0
    same_command = [*command, "job.xlf", "--output", output, "--doubts", "doubts.jsonl"]

    interrupt_at(monkeypatch, "Stop")
    assert main(same_command) == 130
    assert targets_in(output) == [f"Speichern {number}" for number in range(64)]

    shown = script_the_model(monkeypatch)
    assert main(same_command) == 0
    assert shown == ["Stop"]
    assert Path(output).read_text() == Path("whole.xlf").read_text()
    assert records_in("doubts.jsonl") == records_in("whole.jsonl")
    assert [(record["line"], record["id"]) for record in records_in("doubts.jsonl")[:2]] == [(4, "u0"), (5, "u1")]


def test_the_unfinished_translation_of_another_job_is_not_continued(translate, monkeypatch):
    interrupt_at(monkeypatch, "Stop")
    assert translate(job_of(1, ["Stop"]), "job.xlf", "--output", "out.xlf") == 130
    assert translate(job_of(1, ["Hello"]), "job.xlf", "--output", "out.xlf") == 0
    assert targets_in("out.xlf") == ["Hallo"]


def post_edit(name, translations):
    """As a CAT tool would: the first targets get new words and a new state, and all other marks stay."""
    tree = ElementTree.parse(name)
    for parent, words in zip(tree.iterfind(".//{*}target/.."), translations, strict=False):
        target = parent.find("{*}target")
        target.text = words
        (target if "state" in target.attrib else parent).set("state", "translated")
    tree.write(name, encoding="utf-8")


@pytest.mark.parametrize("version", [1, 2])
def test_only_post_edited_units_are_pairs(translate, version):
    assert translate(job_of(version, ["the dog", "the file"]), "job.xlf", "--output", "out.xlf") == 0
    post_edit("out.xlf", ["der Köter"])
    assert list(load_parallel("out.xlf", "en", "de")["translation"]) == [{"en": "the dog", "de": "der Köter"}]


def test_a_post_edited_job_trains_the_next_round(translate, zoo, tmp_path, monkeypatch):
    sources, edits = (sentences(lang)[200:240] for lang in ("en", "de"))
    run(tmp_path / "run", zoo.student)
    Path("job.xlf").write_text(job_of(2, sources))
    assert main(["translate", "--model", "run", "job.xlf", "--output", "out.xlf"]) == 0
    post_edit("out.xlf", edits[:30])

    trained = trained_text(monkeypatch)
    assert main(["accumulate", "--output-dir", "run", "--train", "out.xlf"]) == 0
    learned = {(source, target) for part, source, target in trained if source in sources}
    assert len(learned) == 24 and learned < set(zip(sources[:30], edits, strict=False))  # 6 are the round's dev set

"""Glossaries as people write them. The samples are model-written."""

import json
from pathlib import Path

import openpyxl
import pytest
from datasets import Dataset

from hf_ka import HfKaError, load_parallel
from hf_ka.run.glossaries import load_term_rows

FILES = Path(__file__).parent / "glossaries"
WORKSHOP = [("valve", "Ventil"), ("pump", "Pumpe")]
WITH_A_NAME = [("valve", "Ventil"), ("Acme", ""), ("pump", "Pumpe")]

TERMBASE = """<?xml version="1.0"?>
<tbx xmlns="urn:iso:std:iso:30042:ed-2" type="TBX-Basic" xml:lang="en"><text><body>
<conceptEntry id="1">
  <descrip type="definition">It stops a flow.</descrip>
  <langSec xml:lang="fr"><termSec><term>vanne</term></termSec></langSec>
  <langSec xml:lang="en-US"><termSec><term>valve</term></termSec><termSec><term>stop
      cock</term></termSec></langSec>
  <langSec xml:lang="de-DE">
    <termSec><term>Hahn</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></termSec>
    <termSec><term>Klappe</term><termNote type="administrativeStatus">admittedTerm-admn-sts</termNote></termSec>
    <termSec><term>Ventil</term><termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></termSec>
  </langSec>
</conceptEntry>
<conceptEntry id="2"><langSec xml:lang="en-US"><termSec><term>untranslated</term></termSec></langSec></conceptEntry>
</body></text></tbx>"""


def write(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def pairs_in(file):
    return [(row["en"], row["de"]) for row in load_parallel(file, "en", "de")["translation"]]


@pytest.mark.parametrize("name", ["glossary.txt", "glossary-notes.txt"])
def test_comments_and_notes_are_no_terms(name, caplog):
    assert load_term_rows(FILES / name, "en-de") == WORKSHOP
    assert "dropped" not in caplog.text


def test_as_a_corpus_a_glossary_is_read_or_refused_by_name(tmp_path):
    assert pairs_in(FILES / "glossary.txt") == WORKSHOP
    assert pairs_in(FILES / "terms.tbx") == WORKSHOP[:1]
    with pytest.raises(HfKaError, match="glossary with notes"):
        pairs_in(FILES / "glossary-notes.txt")

    later = write(tmp_path, "a.txt", "# Notes\nvalve\tVentil\n# of pages\tSeitenzahl\n")
    assert pairs_in(later) == load_term_rows(later, "en-de") == [WORKSHOP[0], ("# of pages", "Seitenzahl")]
    assert pairs_in(write(tmp_path, "b.tsv", "#1 hit\tErfolg\n")) == [("#1 hit", "Erfolg")]
    assert pairs_in(write(tmp_path, "c.tsv", "#\tde\ten\n1\tVentil\tvalve\n")) == WORKSHOP[:1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "valve\tVentil\nAcme\npump\tPumpe\n"),
        ("a.tsv", "Term\tTranslation\tNote\nvalve\tVentil\nAcme\t-\tour name\n\n# Pumps\npump\tPumpe\tnoun\tf.\n"),
        ("a.tsv", "# de\ten\nVentil\tvalve\n\tAcme\nPumpe\tpump\n"),
        ("a.tsv", "1\tvalve\tVentil\n2\tAcme\t\n3\tpump\tPumpe\n"),
        ("a.csv", "# Workshop, 2nd edition\r\nvalve;Ventil;a, b, c\r\nAcme;;\r\npump;Pumpe\r\n"),
        ("a.csv", 'Note,German,English\n"a, b",Ventil,valve\n,DNT,Acme\n,Pumpe,pump\n'),
        ("a.txt", "valve = Ventil\nAcme\npump = Pumpe\nvalve = Ventil\n"),
        ("a.json", json.dumps([{"en": term, "de": target or None} for term, target in WITH_A_NAME])),
        ("a.json", json.dumps(dict(WITH_A_NAME))),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_way_to_write_a_glossary_reads_alike(tmp_path, name, text, encoding):
    assert load_term_rows(write(tmp_path, name, text, encoding), "en-de") == WITH_A_NAME


def test_workbooks_and_values_in_memory(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Our terms"], ["English", "German", "Note"], ["valve", "Ventil", "noun"], ["Acme"], ["pump", "Pumpe"]]:
        book.active.append(row)
    book.save(tmp_path / "terms.xlsx")
    table = Dataset.from_dict({"en": ["valve", "Acme", "pump"], "de": ["Ventil", None, "Pumpe"]})

    for source in (tmp_path / "terms.xlsx", table, WITH_A_NAME, {"valve": "Ventil", "Acme": None, "pump": ["Pumpe"]}):
        assert load_term_rows(source, "en-de") == WITH_A_NAME


@pytest.mark.parametrize("labels", [[("text", "Text")], [("English", "Englisch"), ("German", "Deutsch")]])
def test_a_term_may_look_like_the_name_of_a_column(tmp_path, labels):
    rows = [*labels, *WITH_A_NAME]
    for source in (dict(rows), write(tmp_path, "a.json", json.dumps(dict(rows)))):
        assert load_term_rows(source, "en-de") == rows

    columns = {"en": ["valve", "pump"], "de": ["Ventil", "Pumpe"]} | {lang: ["a", "b"] for lang in ("fr", "es", "it")}
    assert load_term_rows(write(tmp_path, "b.json", json.dumps(columns)), "en-de") == WORKSHOP


def test_several_targets_and_a_list_of_names(tmp_path):
    file = write(tmp_path, "a.tsv", "valve\tVentil; Klappe\nvalve\tHahn | Schieber\nTCP/IP\tTCP/IP\n")
    targets = ["Ventil", "Klappe", "Hahn", "Schieber", "TCP/IP"]
    assert [target for _, target in load_term_rows(file, "en-de")] == targets
    assert load_term_rows(write(tmp_path, "b.tsv", "Acme\t\nZed\t\n"), "en-de") == [("Acme", ""), ("Zed", "")]


def test_a_termbase_gives_its_synonyms_with_the_preferred_first_and_no_deprecated_one(tmp_path):
    expected = [(term, target) for term in ("valve", "stop cock") for target in ("Ventil", "Klappe")]
    assert load_term_rows(write(tmp_path, "export.xml", TERMBASE), "en-de") == expected
    assert load_term_rows(FILES / "terms.tbx", "de-en") == [("Ventil", "valve")]


FRENCH = "valve\tsoupape\npump\tpompe à eau\nscrewdriver\ttournevis\nworkshop\tatelier de réparation\nnut\técrou\n"
BACKWARDS = "Schraubenzieher\tscrewdriver\nWerkstatt\tworkshop\nSicherheitsventil\tsafety valve\nZange\tpliers\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "", "glossary is empty"),
        ("a.tsv", "# Only a comment\nen\tde\n", "glossary is empty"),
        ("a.tsv", "en\tfr\nvalve\tvanne\n", "not for en and de: it has 'en', 'fr'"),
        ("a.tsv", "Spanish\tItalian\nválvula\tvalvola\n", "not for en and de"),
        ("a.tbx", TERMBASE.replace("de-DE", "es"), "nothing for 'en' and 'de'"),
        ("a.tsv", FRENCH, "look French and not German"),
        ("a.tsv", BACKWARDS, "look German and not English"),
        ("a.txt", "valve -> Ventil\npump -> Pumpe\n", "only one column"),
    ],
)
def test_a_glossary_that_is_empty_or_in_other_languages_is_refused(tmp_path, name, text, message):
    with pytest.raises(HfKaError, match=message):
        load_term_rows(write(tmp_path, name, text), "en-de")


def test_a_row_that_cannot_be_used_is_named(tmp_path, caplog):
    assert load_term_rows(write(tmp_path, "a.tsv", "en\tde\nvalve\tVentil\n\tPumpe\n"), "en-de") == WORKSHOP[:1]
    assert "no term: 1 (line 3)" in caplog.text

"""The outputs are read with ElementTree, or compared letter by letter with what a reader of the standards expects."""

import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hf_ka.translation.doubts import DoubtLog
from hf_ka.translation.xliff import XliffJob
from tests.translation.jobs import job_of, random_source, version_1, version_2
from tests.translation.scripted import ascii_translator, script_the_model, word_for_word

FILES = Path(__file__).parents[1] / "data/files/xliff"
MARKS_1 = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
MARKS_2 = 'state="initial" subState="hf-ka:needs-review"'
REASON = "A unit differs from the source: feet became Meter"


def translated(text, target_lang="de"):
    job = XliffJob(text, "job.xlf", "en", target_lang)
    list(job.translate(ascii_translator(target=target_lang), DoubtLog("unit")))
    return job.text()


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    return script_the_model(monkeypatch, lambda text: re.sub("feet|Fuß", "Meter", word_for_word(text)))


def before_and_after(template):
    """`⟦old→new⟧` marks each change."""
    return (re.sub("⟦(.*?)→(.*?)⟧", side, template, flags=re.DOTALL) for side in (r"\1", r"\2"))


VERSION_1 = f"""<!-- A comment. -->
<trans-unit id="new">
  <source>Save &amp; go</source>⟦→
  <target {MARKS_1}>Speichern &amp; go</target>⟧
  <alt-trans><target>Sichern</target></alt-trans>
</trans-unit>
<trans-unit id='empty'><source><![CDATA[<b>Hello</b>]]></source><target⟦/→ {MARKS_1}>&lt;b&gt;Hallo&lt;/b&gt;</target⟧>
</trans-unit>
<trans-unit id="copy"><source>Hello</source><target ⟦state="new">Hello→{MARKS_1}>Hallo⟧</target></trans-unit>
<trans-unit id="codes">
  <source>Save <g id="7">the <x id="8"/> file</g> <mrk mid="9" mtype="protected">the dog</mrk></source>⟦→
  <target {MARKS_1}>Speichern <g id="7">der <x id="8"/> Datei</g> <mrk mtype="protected">the dog</mrk></target>⟧
</trans-unit>
<trans-unit id="split"><source>Hello. Save.</source>
  <seg-source><mrk mtype="seg" mid="1">Hello.</mrk> <mrk mtype="seg" mid="2">Save.</mrk></seg-source>⟦→
  <target {MARKS_1}><mrk mtype="seg" mid="1">Hallo.</mrk> <mrk mtype="seg" mid="2">Speichern.</mrk></target>⟧
</trans-unit>
<trans-unit id="doubt">
  <source>12 feet</source>⟦→
  <target {MARKS_1}>12 Meter</target>
  <note from="hf-ka">{REASON}</note>⟧
  <note>Of the wall.</note>
</trans-unit>
<trans-unit id="done"><source>Hello</source><target>Servus</target></trans-unit>
<trans-unit id="same"><source>Hello</source><target>Hello</target></trans-unit>
<trans-unit id="final"><source>Hello</source><target state="final"/></trans-unit>
<trans-unit id="approved" approved="yes"><source>Hello</source></trans-unit>
<trans-unit id="locked" xmlns:mq="MQXliff" mq:locked="locked"><source>Hello</source></trans-unit>
<trans-unit id="no" translate="no"><source>Hello</source></trans-unit>
<group translate="no"><trans-unit id="inside"><source>Hello</source></trans-unit></group>"""

VERSION_2 = f"""<unit id="new">
  <originalData><data id="d">%s</data></originalData>
  <segment⟦→ {MARKS_2}⟧>
    <source>Save <pc id="1">the <ph id="2" dataRef="d"/> file</pc></source>⟦→
    <target>Speichern <pc id="1">der <ph id="2" dataRef="d"/> Datei</pc></target>⟧
  </segment>
  <ignorable><source> </source></ignorable>
  <segment state="final"><source>Hello</source><target>Servus</target></segment>
</unit>
<unit id="markers"><segment⟦→ {MARKS_2}⟧>
  <source>Save <sm id="m" translate="no"/>the dog<em startRef="m"/></source>⟦→
  <target>Speichern <sm id="m" translate="no"/>the dog<em startRef="m"/></target>⟧
</segment></unit>
<unit id="doubt">⟦→
  <notes><note category="hf-ka" appliesTo="target">{REASON}</note></notes>⟧
  <segment⟦→ {MARKS_2}⟧><source>12 feet</source><target>⟦→12 Meter⟧</target></segment>
</unit>
<unit id="noted">
  <notes><note>Of the wall.</note>⟦→<note category="hf-ka" appliesTo="target">{REASON}</note>⟧</notes>
  <segment⟦→ {MARKS_2}⟧><source>12 feet</source>⟦→<target>12 Meter</target>⟧</segment>
</unit>
<group id="g" translate="no">
  <unit id="no"><segment><source>Hello</source></segment></unit>
  <unit id="yes" translate="yes">
    <segment⟦→ {MARKS_2}⟧><source>Hello</source>⟦→<target>Hallo</target>⟧</segment>
  </unit>
</group>"""


@pytest.mark.parametrize("template", [version_1(VERSION_1), version_2(VERSION_2)], ids=["1.2", "2.0"])
def test_empty_targets_are_filled_in_and_nothing_else_changes(template):
    job, right = before_and_after(template)
    assert translated(job) == right
    assert translated(right) == right


def test_a_prefix_is_kept_and_a_missing_target_language_is_added():
    job, right = before_and_after(
        '<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"⟦→ trgLang="de"⟧>'
        f'<x:file id="f"><x:unit id="u"><x:segment⟦→ {MARKS_2}⟧><x:source>Hello</x:source>'
        "⟦→<x:target>Hallo</x:target>⟧</x:segment></x:unit></x:file></x:xliff>"
    )
    assert translated(job) == right


def test_trados_gets_its_own_status_for_a_sentence(shown):
    job = (FILES / "kettle.docx.sdlxliff").read_text("utf-8")
    right = job.replace('mid="4"/>', 'mid="4">Never put der base in water.</mrk>')
    assert translated(job) == right.replace('<sdl:seg id="4"/>', '<sdl:seg id="4" conf="Draft" origin="mt"/>')

    locked = job.replace('<sdl:seg id="4"/>', '<sdl:seg id="4" locked="true"/>')
    assert translated(locked) == locked


def test_memoq_gets_its_own_status_where_it_had_copied_the_source(monkeypatch):
    script_the_model(monkeypatch, lambda text: "La piscina está arriba.")
    job = (FILES / "hotel.docx.mqxliff").read_text("utf-8")
    right = job.replace(">The pool is on the roof.</target>", f" {MARKS_1}>La piscina está arriba.</target>")
    assert translated(job, "es") == right.replace("NotStarted", "MachineTranslated")


def test_an_ampersand_of_the_models_is_escaped_once(monkeypatch):
    script_the_model(monkeypatch, lambda text: text.replace("and", "&"))
    assert '<target><pc id="1">a &amp; b</pc></target>' in translated(job_of(2, ['<pc id="1">a and b</pc>']))


def test_a_translation_with_a_code_too_many_gives_way_to_the_source(monkeypatch):
    script_the_model(monkeypatch, lambda text: "Hallo <g1>")
    unit = ElementTree.fromstring(translated(job_of(1, ['<g id="1">Hello</g>'])))
    assert (
        unit.findtext(".//{*}target/{*}g") == "Hello" and unit.findtext(".//{*}note") == "Words were left untranslated"
    )


def codes_of(element, parent=""):
    """Each inline element with its attributes and its parent's, and with the original markup that it may hold.

    A target's marker has no `mid`, which the schema keeps for the sentences of `seg-source`.
    """
    for child in element:
        holds_markup = child.tag.endswith(("}ph", "}bpt", "}ept", "}it"))
        own = repr((child.tag, child.attrib | {"mid": None}, child.text if holds_markup else None))
        yield parent, own
        yield from codes_of(child, own)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "model",
    [
        lambda text: text.upper(),
        lambda text: " ".join(reversed(text.upper().split())),
        lambda text: re.sub(r"\[\d\]|X\d", "", text).upper(),
        lambda text: f"{text.upper()} < & ]]>",
    ],
    ids=["keeps", "reverses", "drops", "adds"],
)
def test_whatever_the_model_does_each_target_has_its_sources_codes(monkeypatch, version, model):
    script_the_model(monkeypatch, model)
    rng = random.Random(version)
    output = translated(job_of(version, [random_source(version, rng) for _ in range(60)]))

    root = ElementTree.fromstring(output)
    for source, target in zip(root.iterfind(".//{*}source"), root.iterfind(".//{*}target"), strict=True):
        assert sorted(codes_of(target)) == sorted(codes_of(source))
        assert "HELLO" in "".join(target.itertext())

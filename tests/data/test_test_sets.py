"""The test sets of WMT and IWSLT, and corpora of verses."""

import pytest

from hf_ka.data import load_monolingual
from tests.data.corpora import load, places, reading, refusal, write


def segments(*texts):
    return "".join(f'<seg id="{number}">{text}</seg>\n' for number, text in enumerate(texts, 1))


def document(name, *texts, translator="ref"):
    return f'<doc sysid="{translator}" docid="{name}">\n<p>\n{segments(*texts)}</p>\n</doc>\n'


def source_set(*documents):
    return '<srcset setid="t" srclang="any">\n' + "".join(documents) + "</srcset>\n"


def reference_set(*documents, lang="de"):
    return f'<refset setid="t" srclang="any" trglang="{lang}">\n' + "".join(documents) + "</refset>\n"


def two_files(source, reference):
    return write("t-src.en.sgm", source), write("t-ref.de.sgm", reference)


def test_segments_are_paired_by_their_ids_and_not_by_their_lines():
    source = source_set(document("a", "one", "two"), document("b", "three", "four"))
    reference = reference_set(document("b", "drei"), document("a", "eins", "zwei"))
    pairs, report = reading(two_files(source, reference))
    assert pairs == load("t") == [("one", "eins"), ("two", "zwei"), ("three", "drei")]
    assert places(report.drops) == {"only in the source file": [11]}
    assert load_monolingual("t-ref.de.sgm", "de")[:] == {"text": ["drei", "eins", "zwei"]}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("AT&T &copy 1 < 2 > 0 <b>", "AT&T &copy 1 < 2 > 0 <b>"),
        ("&lt;a&gt; &amp;amp; &#228;&#xE4; &quot;", '<a> &amp; ää "'),
        ("<![CDATA[a &amp; b]]>", "a &amp; b"),
        ("\n  over two\n  lines\n", "over two lines"),
    ],
)
def test_the_text_of_a_segment(written, meant):
    assert load(two_files(source_set(document("a", written)), reference_set(document("a", "x")))) == [(meant, "x")]


def test_upper_case_tags_bare_attributes_and_comments():
    source = "<SRCSET><DOC docid=a><hl><SEG id=1>one</SEG></hl><!-- <seg id=2>no</seg> --></DOC></SRCSET>"
    assert load(two_files(source, "<DOC docid='a'><seg id='1'>eins</seg></DOC>")) == [("one", "eins")]


def test_the_first_of_several_references_is_read_and_a_repeated_document_is_kept():
    source = source_set(document("a", "one"), document("a", "two"))
    first = [document("a", text, translator="A") for text in ("eins", "zwei")]
    pairs, report = reading(two_files(source, reference_set(*first, document("a", "1", translator="B"))))
    assert pairs == [("one", "eins"), ("two", "zwei")]
    assert "several references" in report.notes[0]


def test_both_sets_in_one_file():
    text = "<mteval>" + source_set(document("a", "one")) + reference_set(document("a", "eins")) + "</mteval>"
    assert load(write("t.xml", text)) == [("one", "eins")]


def test_system_outputs_and_later_references_are_passed_over():
    text = f"""<?xml version="1.0"?><dataset id="t"><collection id="general">
    <doc id="a"><src lang="en">{segments("one")}</src><hyp system="s" lang="de">{segments("wrong")}</hyp>
    <ref lang="cs">{segments("jedna")}</ref><ref lang="de" translator="A">{segments("eins")}</ref>
    <ref lang="de" translator="B">{segments("1")}</ref></doc>
    <doc id="b" testsuite="x"><src lang="en">{segments("alone")}</src></doc></collection></dataset>"""
    pairs, report = reading(write("t.xml", text))
    assert (pairs, list(report.drops)) == ([("one", "eins")], ["lacks one of the languages"])
    assert load("t.xml", ("de", "en")) == [("eins", "one")]
    assert "'en', 'cs', 'de'" in refusal("t.xml", ("en", "fr"))


def test_a_test_set_that_is_given_wrongly_is_refused():
    source = write("a.sgm", source_set(document("a", "one")))
    reference = write("b.sgm", reference_set(document("a", "eins")))
    assert "Name both files" in refusal(source)
    assert "source first" in refusal((reference, source))
    assert "two of a kind" in refusal((source, write("b.txt", "eins\n")))
    assert "share no key" in refusal((source, write("c.sgm", reference_set(document("other", "eins")))))
    assert "line 2: a seg is not closed" in refusal((source, write("d.sgm", "<refset>\n<seg>a\n<seg>b</seg>")))


def test_the_details_of_talks_are_dropped_from_iwslt_training_files_only():
    for prefix in "train.tags.en-de", "strings":
        write(f"{prefix}.en", "<url>http://example.org</url>\n<title>Bees</title>\nThank you.\n")
        write(f"{prefix}.de", "<url>http://example.org</url>\n<title>Bienen</title>\nDanke.\n")
    pairs, report = reading("train.tags.en-de")
    assert (pairs, places(report.drops)) == ([("Thank you.", "Danke.")], {"describes a talk": [1, 2]})
    assert len(load("strings")) == 3


@pytest.mark.parametrize(
    ("sources", "targets", "pairs"),
    [
        ("a,+,+,d", "A,B,C,D", [("a", "A B C"), ("d", "D")]),
        ("a,b,+,d", "A,+,C,D", [("a b", "A C"), ("d", "D")]),
        ("a,+,c", "A,+,+", [("a c", "A")]),
        ("a,,c", "A,+,C", [("c", "C")]),  # the source lacks a verse of the range
        ("a,,+,d", "A,B,C,D", [("a", "A"), ("d", "D")]),
        ("+,b", "A,B", [("b", "B")]),
    ],
)
def test_verse_ranges(sources, targets, pairs):
    for lang, verses in ("en", sources), ("de", targets):
        write(f"c.{lang}", verses.replace("+", "<range>").replace(",", "\n") + "\n")
    assert load("c") == pairs
    assert "<range>" not in load_monolingual("c", "de")[:]["text"]

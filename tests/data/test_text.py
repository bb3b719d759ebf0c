import gzip
import io
import os

import pytest

from hf_ka.data import load_monolingual, load_parallel
from hf_ka.data.text import read_lines
from hf_ka.errors import HfKaError
from tests.data.corpora import PAIRS, load, places, reading, refusal, table, write


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85", "\r", "\f"])
def test_only_line_feeds_end_lines(separator):
    write("c.en", f"a{separator}b\nc\nd\n")
    write("c.de", f"A\nC\nD{separator}E\n")
    assert load("c") == [(f"a{separator}b", "A"), ("c", "C"), ("d", f"D{separator}E")]


def test_a_blank_side_drops_its_pair_whole_with_a_warning(caplog):
    write("c.en", "a\n\nc\nd\ne\n")
    write("c.de", "A\nB\nC\n \nE\n")
    rows = load_parallel("c", "en", "de")[:]["translation"]
    assert rows == [{"en": letter, "de": letter.upper()} for letter in "ace"]
    assert caplog.messages == ["c: kept 3, dropped 2. blank source: 1 (line 2); blank target: 1 (line 4)."]


@pytest.mark.parametrize(("sources", "targets"), [(3, 5), (5, 3)])
def test_unequal_sides_name_both_files_and_counts(sources, targets):
    write("c.en", "a\n" * sources)
    write("c.de", "b\n" * targets)
    assert f"c.en has {sources} lines but c.de has {targets}" in refusal("c")


def test_blank_lines_after_one_side_shift_nothing():
    write("c.en", "a\n\n\n")
    write("c.de", "b\n")
    pairs, report = reading("c")
    assert (pairs, places(report.drops)) == ([("a", "b")], {"blank": [2, 3]})


def test_a_damaged_byte_costs_one_pair_and_garbles_no_other():
    write("c.en", "a\nb\nc\n")
    write("c.de", "Grüße\n".encode() + b"T\xfcr\n" + "Köln\n".encode())
    pairs, report = reading("c")
    assert pairs == [("a", "Grüße"), ("c", "Köln")]
    assert places(report.drops) == {"bytes that do not decode": [2]}


def test_nul_padding_is_removed_and_a_nul_within_is_counted():
    pairs, report = reading([("a\0\0", "b"), ("c\0d", "e")])
    assert (pairs, places(report.drops)) == ([("a", "b")], {"source holds a NUL character": [2]})


@pytest.mark.parametrize(
    ("lang", "text", "page"),
    [
        ("ru", "Кошка спит на окне.", "cp1251"),
        ("pl", "Środa będzie piękna.", "cp1250"),
        ("ja", "猫が窓のそばで寝ています。", "cp932"),
        ("fr", "L’été à Besançon…", "cp1252"),
    ],
)
def test_the_language_tells_the_windows_code_page(lang, text, page, caplog):
    assert load(write("c.tsv", f"A cat.\t{text}\n", page), ("en", lang)) == [("A cat.", text)]
    assert [page in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("lang", "text", "page"),
    [
        ("ru", "Кошка спит на окне.", "koi8-r"),
        ("de", "Grüße aus der Bäckerei", "mac-roman"),
        ("de", "Die Bäckerei", "cp850"),
        ("cs", "Žena šla domů.", "iso8859-2"),
        ("zh", "猫在窗边睡觉。", "gbk"),
    ],
)
def test_another_code_page_is_asked_for_not_guessed(lang, text, page):
    write("c.tsv", f"A cat.\t{text}\n", page)
    assert "--encoding" in refusal("c.tsv", ("en", lang))
    assert load("c.tsv", ("en", lang), encoding=page) == [("A cat.", text)]


def test_a_code_page_is_noticed_after_a_long_ascii_start():
    write("c.de", "Hund\n" * 30_000 + "Tür\n", "cp1252")
    assert load_monolingual("c", "de")[-1] == {"text": "Tür"}


def test_a_cut_archive_is_refused():
    write("c.en.gz", gzip.compress(b"a\n" * 1000)[:-10])
    write("c.de", "b\n" * 1000)
    assert "c.en.gz is cut short" in refusal("c")


def test_an_endless_line_is_refused():
    assert "line 2 is over 1,000,000" in refusal(write("c.tsv", "a\tb\n" + "x" * 1_000_001))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_read_lines_keeps_blank_lines_and_leaves_the_stream_open(encoding, pack):
    stream = io.BytesIO(pack("Die Tür\r\n\r\n a\u2028b\r\nend".encode(encoding)))
    assert list(read_lines(stream)) == ["Die Tür", "", " a\u2028b", "end"]
    assert not stream.closed


def test_read_lines_answers_before_a_pipe_closes():
    out, into = os.pipe()
    os.set_blocking(out, False)
    os.write(into, b"Hi\n")
    with open(out, "rb") as stream, open(into, "wb", buffering=0) as writer:
        lines = read_lines(stream)
        assert next(lines) == "Hi"
        writer.write(b"More\n")
        assert next(lines) == "More"


def test_read_lines_never_passes_on_bytes_that_do_not_decode():
    with pytest.raises(HfKaError, match="line 2 .*--encoding"):
        list(read_lines(io.BytesIO(b"a\nT\xfcr\n")))
    assert list(read_lines(io.BytesIO(b"a\nT\xfcr\n"), "cp1252")) == ["a", "Tür"]
    with pytest.raises(HfKaError, match="not an encoding"):
        list(read_lines(io.BytesIO(b"a"), "ansi-ish"))


def test_monolingual_text_comes_from_lines_lists_and_tables():
    texts = [source for source, _ in PAIRS]
    for source, lang in [
        (write("m.txt", "\r\n\r\n".join(texts), "utf-16"), None),
        (texts, None),
        (texts[:2], None),
        (write("one.csv", table([["text"], *[[text] for text in texts]])), None),
        (write("two.csv", table([("German", "English"), *[pair[::-1] for pair in PAIRS]])), "en"),
        (load_parallel(PAIRS, "en", "de"), "en"),
    ]:
        expected = source if isinstance(source, list) else texts
        assert load_monolingual(source, lang)[:] == {"text": expected}


def test_published_corpora_lose_nothing(shared):
    for lang in ("de", "km", "ps"):
        pairs, report = reading(shared / "data/ntrex/news", ("en", lang))
        assert (len(pairs), report.drops) == (1997, {})
        assert not any("\r" in side for pair in pairs for side in pair)


def test_a_binary_file_is_refused_but_text_with_control_characters_is_read():
    assert "not a text file" in refusal(write("c.txt", b"\xde\x12\x04\x95" + b"\0\0\0\1" * 20 + b"a\tb\n"))
    for line in "\x1b[A", "GIF89a is a format", "~{ab~} +AGE-":
        assert list(read_lines(io.BytesIO(line.encode()))) == [line]

import csv
import datetime
import random
import zipfile

import openpyxl
import pytest

from tests.data.corpora import PAIRS, WRITERS, load, places, reading, refusal, table, workbook, write


def test_a_raw_tsv_keeps_its_quotes_and_names_the_row_with_an_extra_tab():
    pairs, report = reading(write("c.tsv", 'one\teins\n"two\tzwei\nthree\tdrei\nfour\tvi\ter\nfive\tfünf"\n'))
    assert pairs == [("one", "eins"), ('"two', "zwei"), ("three", "drei"), ("five", 'fünf"')]
    assert places(report.drops) == {"too many columns": [4]}


def test_quotes_around_tsv_cells_are_text_unless_a_spreadsheet_plainly_wrote_them():
    pairs, report = reading(write("c.tsv", 'a\tb\n"Hello"\t"Hallo"\n'))
    assert pairs[1] == ('"Hello"', '"Hallo"')
    assert "--data-format" in next(iter(report.remarks))
    assert load("c.tsv", format="csv")[1] == ("Hello", "Hallo")
    assert load(write("c.tsv", table([("en", "de"), ("a", "b")], delimiter="\t", quoting=csv.QUOTE_ALL))) == [
        ("a", "b")
    ]
    write("c.tsv", "a\tb\n" * 2000 + '"""Hi"""\tb\n')
    assert load("c.tsv")[-1] == ('"Hi"', "b")
    assert load("c.tsv", format="tsv")[-1] == ('"""Hi"""', "b")


def test_an_open_quote_in_csv_costs_one_row():
    pairs, report = reading(write("c.csv", 'en,de\n"a,A\nb,B\n"c, c",C\nd,"D\n'))
    assert pairs == [("b", "B"), ("c, c", "C")]
    assert places(report.drops) == {"a quote is not closed where its cell ends": [2, 5]}


@pytest.mark.parametrize("name", ["csv", "tsv", "xlsx"])
def test_nothing_is_retyped(name):
    pairs = [("zero", "null"), ("None", "Keine"), ("N/A", "NA"), ("007", "007")]
    assert load(WRITERS[name](pairs)) == pairs


@pytest.mark.parametrize(
    "header",
    [
        ("EN", "DE"),
        ("en-US", "de_DE"),
        ("eng_Latn", "deu_Latn"),
        (" English ", "GERMAN"),
        ("Englisch", "Deutsch"),
        ("source", "Target"),
        ("Source text", "Translation"),
        ("sourceText", "targetText"),
        ("text_en", "text_de"),
        ("Source (en-GB)", "Target (de)"),
        ("English (UK)", "German translation"),
        ("sentence_eng_Latn", "sentence_deu_Latn"),
    ],
)
def test_headers_are_understood_in_any_order_below_a_title(header):
    rows = [["Export of Monday"], [], ["id", *header[::-1], "de_comment"], []]
    rows += [[number, target, source, "ok"] for number, (source, target) in enumerate(PAIRS)]
    for source in write("c.csv", table(rows, delimiter=";"), "utf-16"), workbook("c.xlsx", pairs=rows):
        pairs, report = reading(source)
        assert pairs == PAIRS
        assert places(report.drops) == {"above the header": [1], "blank": [2, 4]}


def test_a_counter_named_id_is_not_indonesian():
    assert load(write("c.csv", "id,en,Indonesian\n1,cat,kucing\n"), ("en", "id")) == [("cat", "kucing")]
    assert load(write("c.csv", "id,en\nkucing,cat\n"), ("en", "id")) == [("cat", "kucing")]


def test_regions_and_scripts_are_told_apart():
    write("c.csv", "en,pt-PT,pt_BR,zh-TW\na,b,c,d\n")
    assert load("c.csv", ("en", "pt-BR")) == [("a", "c")]
    assert load("c.csv", ("pt-BR", "pt-PT")) == [("c", "b")]
    assert load("c.csv", ("en", "zho_Hant")) == [("a", "d")]
    assert "'pt-PT', 'pt_BR'" in refusal("c.csv", ("en", "pt"))
    assert "nothing for" in refusal("c.csv", ("en", "zho_Hans"))
    assert "'zh-Hans', 'zh-Hant'" in refusal(write("d.csv", "en,zh-Hans,zh-Hant\na,b,c\n"), ("en", "zh"))


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("x,a,b\ny,c,d\n", "3 columns and no header", {"columns": (2, 3)}),
        ("French,Spanish\na,b\nc,d\n", "'French', 'Spanish'", {"columns": "french,spanish"}),
        ("en,answer\na,b\nc,d\n", "'en', 'answer'", {"columns": ("en", "answer")}),
        ("en,de,de\na,b,x\nc,d,y\n", "could be any of 'de', 'de'", {"columns": (1, 2)}),
        ("a^b\nc^d\n", "only one column", {"delimiter": "^"}),
    ],
)
def test_an_ambiguous_table_names_the_cause_and_the_option_that_settles_it(text, cause, options):
    message = refusal(write("c.csv", text))
    assert cause in message
    assert f"--{next(iter(options))}" in message
    assert load("c.csv", **options) == [("a", "b"), ("c", "d")]


def test_two_delimiters_that_fit_equally_are_not_guessed_between():
    assert "--delimiter" in refusal(write("c.csv", "a, b;c\nd;e, f\n"))


def test_numbered_sentences_are_no_pairs():
    assert "only numbers" in refusal(write("c.tsv", "1\tA dog.\n2\tA cat.\n3\tA cow.\n"))


def test_a_first_row_that_may_be_a_header_is_pointed_out():
    pairs, report = reading(write("c.csv", table([("question", "answer"), *PAIRS])))
    assert pairs[1:] == PAIRS
    assert "'question', 'answer' is read as text" in next(iter(report.remarks))


@pytest.mark.parametrize("text", ["sep=;\na;b\n", "a ||| b\n", "\ta\tb\t\n", 'en, de\n"a", "b"\n'])
def test_other_ways_to_part_columns(text):
    assert load(write("c.txt", text)) == [("a", "b")]


def test_a_stray_delimiter_is_caught_behind_an_empty_last_column():
    pairs, report = reading(write("c.csv", "en,de,note\na,b,\nc, c,d,\ne,f,\nen,de,note\n"))
    assert pairs == [("a", "b"), ("e", "f")]
    assert places(report.drops) == {"too many columns": [3], "the header again": [5]}


def test_rows_that_state_their_languages_are_turned_or_dropped():
    pairs, report = reading(write("c.csv", "source,target,source_lang,target_lang\na,A,en,de\nB,b,de,en\nc,x,en,fr\n"))
    assert (pairs, places(report.drops)) == ([("a", "A"), ("b", "B")], {"lacks one of the languages": [4]})


def test_cells_that_are_not_text_are_counted():
    rows = [("en", "de"), (7, "007"), (0.5, "half"), ("day", datetime.date(2020, 1, 2)), ("x", "#N/A"), ("y", "=A1")]
    book = openpyxl.load_workbook(workbook("c.xlsx", pairs=rows))
    book.active["A2"].number_format = "000"
    book.save("c.xlsx")
    pairs, report = reading("c.xlsx")
    assert pairs == [("007", "007")]
    assert places(report.drops) == {"source is a number": [3], "target is not text": [4, 5], "blank target": [6]}
    assert list(places(report.remarks).values()) == [[2]]


def test_the_sheet_is_found_or_asked_for():
    rows = [("en", "de"), *PAIRS]
    pairs, report = reading(workbook("c.xlsx", About=[["Read me"]], Empty=[], Pairs=rows))
    assert (pairs, report.notes) == (PAIRS, ["only the sheet 'Pairs' is read, not 'About'"])
    workbook("c.xlsx", One=rows[:2], Two=rows)
    assert "--sheet" in refusal("c.xlsx")
    assert load("c.xlsx", sheet="two") == load("c.xlsx", sheet=2) == PAIRS
    assert "'One', 'Two'" in refusal("c.xlsx", sheet="Three")


def test_a_workbook_over_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    workbook("c.xlsx", pairs=[("en", "de"), *PAIRS])
    monkeypatch.setattr("hf_ka.data.formats.xlsx.MAX_BYTES", 1_000_000)
    assert load("c.xlsx") == PAIRS

    with zipfile.ZipFile("c.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", " " * 1_000_000)
    monkeypatch.delattr(openpyxl, "load_workbook")
    assert "over 1 MB when unpacked" in refusal("c.xlsx")
    assert "as CSV" in refusal("c.xlsx")


@pytest.mark.parametrize("row", [("English", "Deutsch"), ("Deutsch", "English"), ("Source", "Translation")])
@pytest.mark.parametrize("position", [1, 3])
def test_a_row_below_a_pair_is_no_header(row, position):
    rows = [*PAIRS[:position], row, *PAIRS[position:]]
    for source in WRITERS["tsv"](rows), write("c.csv", table(rows)), workbook("c.xlsx", pairs=rows):
        pairs, report = reading(source)
        assert pairs == rows
        assert list(places(report.remarks).values()) == [[position + 1]]


@pytest.mark.parametrize(
    "row", [("English", "Englisch"), ("German", "Deutsch"), ("French", "Französisch"), ("Source", "Quelle")]
)
def test_a_first_row_that_does_not_name_both_sides_is_a_pair(row):
    assert load(WRITERS["tsv"]([row, *PAIRS])) == [row, *PAIRS]


@pytest.mark.parametrize("title", ["Exported on:,Monday", "Version,2.1", "Glossary, second draft", "Glossary,"])
def test_a_title_of_two_cells_is_no_pair(title):
    assert load(write("c.csv", title + "\n" + table([("en", "de"), *PAIRS]))) == PAIRS


@pytest.mark.parametrize("notice", ["CC-BY 2.0 (France) Attribution: #1", "CC0", "© 2020 Someone", "Apache-2.0"])
@pytest.mark.parametrize("column", [0, 2])
def test_a_column_of_licence_notices_is_passed_over(notice, column):
    rows = [(*pair[:column], notice, *pair[column:]) for pair in PAIRS]
    assert load(write("c.txt", "\n".join(map("\t".join, rows)))) == PAIRS


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_stray_quote_costs_its_own_row_whatever_seems_to_close_it(delimiter):
    rng = random.Random(delimiter)
    for _ in range(60):
        pairs = [[f"Part {number} is here.", f"Teil {number} ist da."] for number in range(8)]
        stray, closing = sorted(rng.sample(range(len(pairs)), 2))
        side = rng.randrange(2)
        pairs[stray][side] = '"' + pairs[stray][side]
        pairs[closing][rng.randrange(2)] = rng.choice(['It is 24"', 'It is 3/4"', 'He said so."'])

        quoted = [('Press "Go".', "Los")] * 2
        text = table([("en", "de"), *quoted], delimiter=delimiter) + "\n".join(map(delimiter.join, pairs))
        read, report = reading(write("c.csv", text))
        assert read == quoted + [tuple(pair) for pair in pairs[:stray] + pairs[stray + 1 :]], text
        assert places(report.drops) == {"a quote is not closed where its cell ends": [stray + 4]}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("cell", ["Dear Anna,\nthanks, and bye", "1,000 nails; glue\n2,000 screws; oil", "a\n\nb"])
def test_a_cell_of_several_lines_is_not_taken_for_a_stray_quote(delimiter, cell):
    pairs = [*PAIRS, (cell, "x"), ("x", cell), (cell, cell)]
    assert load(write("c.csv", table([("en", "de"), *pairs], delimiter=delimiter))) == pairs


def test_a_quotation_that_runs_over_both_sides_of_a_raw_tsv_is_text():
    pairs = [('"It is late.', 'Es ist spät."'), ('"Go home.', "Geh heim."), ("Fine.", "Gut.")]
    assert load(WRITERS["tsv"](pairs)) == pairs

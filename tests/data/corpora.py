"""Write pairs in each format and read them back. The sample sentences are model-written."""

import bz2
import csv
import gzip
import io
import json
import lzma
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow as pa
import pytest
from pyarrow import parquet

from hf_ka.data.job import Job
from hf_ka.data.loading import read
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError

PAIRS = [
    ("Good morning, Anna.", "Guten Morgen, Anna."),
    ("The street is wide; the door is small.", "Die Straße ist breit; die Tür ist klein."),
    ('He said "no" twice.', "Er sagte zweimal „nein“."),
    ("Greetings from Cologne & Bonn", "Grüße aus Köln & Bonn"),
]


def write(name, content, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return name


def pairs_of(dataset, langs=("en", "de")):
    return [pair for sides in iter_pairs(dataset, *langs) for pair in zip(*sides, strict=True)]


def reading(source, langs=("en", "de"), **options):
    """The pairs, and the report of how they were read."""
    job = Job(langs, **options)
    return pairs_of(read(source, job), langs), job.report


def load(source, langs=("en", "de"), **options):
    return reading(source, langs, **options)[0]


def places(tallies):
    return {reason: [int(place) for place in tally.places] for reason, tally in tallies.items()}


def refusal(source, langs=("en", "de"), **options):
    with pytest.raises(HfKaError) as caught:
        load(source, langs, **options)
    return str(caught.value)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


def tmx(units, head=""):
    body = "".join(
        "<tu>" + "".join(f'<tuv xml:lang="{lang}"><seg>{seg}</seg></tuv>' for lang, seg in unit.items()) + "</tu>\n"
        for unit in units
    )
    return f'{head}<tmx version="1.4"><body>\n{body}</body></tmx>'


def xliff(units, languages='source-language="en" target-language="de"'):
    space = "urn:oasis:names:tc:xliff:document:1.2"
    return f'<xliff xmlns="{space}" version="1.2"><file {languages}><body>\n{units}</body></file></xliff>'


def _aligned(pairs):
    for lang, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        write(f"c.{lang}", "\n".join(side) + "\n")
    return "c"


def _po(pairs):
    catalog = polib.POFile()
    catalog.metadata = {"Language": "de"}
    catalog.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    return write("c.po", str(catalog))


def _parquet(pairs):
    parquet.write_table(pa.Table.from_pylist([{"translation": row} for row in _dicts(pairs)]), "c.parquet")
    return "c.parquet"


def _dicts(pairs):
    return [{"de": target, "en": source} for source, target in pairs]


def _units(pairs):
    return "".join(
        f"<trans-unit><source>{escape(s)}</source><target>{escape(t)}</target></trans-unit>" for s, t in pairs
    )


WRITERS = {
    "aligned": _aligned,
    "tsv": lambda pairs: write("c.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs)),
    "excel-tsv": lambda pairs: write("c.txt", table([("en", "de"), *pairs], delimiter="\t")),
    "csv": lambda pairs: write("c.csv", table([("en", "de"), *pairs])),
    "semicolons": lambda pairs: write("c.csv", table([("English", "German"), *pairs], delimiter=";")),
    "xlsx": lambda pairs: workbook("c.xlsx", pairs=[("en", "de"), *pairs]),
    "json": lambda pairs: write("c.json", json.dumps(_dicts(pairs), indent=1, ensure_ascii=False)),
    "jsonl": lambda pairs: write("c.jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in _dicts(pairs))),
    "parquet": _parquet,
    "tmx": lambda pairs: write("c.tmx", tmx({"en": escape(s), "de": escape(t)} for s, t in pairs)),
    "xliff": lambda pairs: write("c.xlf", xliff(_units(pairs))),
    "po": _po,
}
TEXT_FORMATS = [name for name in WRITERS if name not in ("xlsx", "parquet")]

SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16-le without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "blank lines at the end": lambda text: (text + "\n\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode("utf-16")),
}

"""A run cleans its training pairs, says what it dropped, and keeps their variables and tags."""

import csv
import json

import pytest

from hf_ka import HfKaError, accumulate, load_parallel
from hf_ka.cli.main import main
from hf_ka.run.memory import Memory
from tests.runs import arguments, trained_text
from tests.tiny import sentences, tmx_of

PAIRS = list(zip(sentences("en"), sentences("de"), strict=True))
GOOD, DEV = PAIRS[:100], PAIRS[300:310]
FORMULA = "=cmd|' /C calc'!A0 <script>the dog sees the house</script>"
COPIES = [(source, source) for source, _ in PAIRS[100:120]] + [(FORMULA, FORMULA)]
BRIEF = {"max_steps": 1, "guard": False}


def write(file, rows):
    file.write_text("en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in rows), encoding="utf-8")
    return str(file)


def train(folder, student, text, dev=DEV, **settings):
    return accumulate(str(student), args=arguments(folder, **BRIEF | settings), train_dataset=text, eval_dataset=dev)


def table_in(run, number=1):
    with open(run / f"dropped/round-{number}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def learned(seen, origin="given"):
    return [(source, target) for part, source, target in seen if part.origin == origin]


def test_dirt_is_neither_learned_nor_held_out_and_each_pair_is_accounted_for(tmp_path, zoo, monkeypatch, capsys):
    seen, run = trained_text(monkeypatch), tmp_path / "run"
    memory = write(tmp_path / "memory.tsv", GOOD + COPIES + GOOD[:5])
    result = train(run, zoo.student, memory, dev=None)

    assert sorted(learned(seen) + Memory.load(run, 1).sets["dev"]["en-de"]) == sorted(GOOD)
    rows = table_in(run)
    assert [(row["file"], int(row["line"])) for row in rows] == [(memory, line) for line in range(102, 128)]
    assert [row["reason"] for row in rows] == ["untranslated"] * 21 + ["repeated"] * 5
    assert rows[20]["source"] == f"'{FORMULA}" and "21 untranslated; 5 repeated" in str(result)

    report = (run / "report.html").read_text("utf-8")
    assert "Cleaning" in report and COPIES[0][0] in report
    assert COPIES[0][0] not in "".join(file.read_text(errors="ignore") for file in (run / "model").iterdir())

    assert main(["inspect", memory, "--source-lang=en", "--target-lang=de", "--model", zoo.student]) == 0
    assert "A run would drop 26 of 126: 21 untranslated, 5 repeated." in capsys.readouterr().out

    assert main(["forget", str(run), "memory"]) == 0
    assert table_in(run) == [] and COPIES[0][0] not in (run / "report.html").read_text("utf-8")


def test_no_clean_trains_on_everything(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch)
    train(tmp_path, zoo.student, GOOD + COPIES[:-1] + GOOD[:5], clean=False)
    assert learned(seen) == GOOD + COPIES[:-1] + GOOD[:5] and not (tmp_path / "dropped").exists()


def test_the_next_export_is_not_refused_for_old_dirt_and_lists_only_its_own(tmp_path, zoo, monkeypatch):
    train(tmp_path, zoo.student, GOOD + COPIES)
    seen = trained_text(monkeypatch)
    train(tmp_path, tmp_path, GOOD + COPIES + PAIRS[200:210] + [("menu.file.open", "Datei öffnen")])
    assert learned(seen) == PAIRS[200:210]
    assert [(row["line"], row["reason"]) for row in table_in(tmp_path, 2)] == [("132", "a message key")]


def test_a_later_command_of_the_round_has_the_same_pairs(tmp_path, zoo, monkeypatch):
    text = {"train_dataset": GOOD + COPIES + GOOD[:5], "eval_dataset": DEV, "replay": PAIRS[200:230] + COPIES[:9]}
    accumulate(zoo.student, args=arguments(tmp_path, **BRIEF, splices=0), **text)
    seen = trained_text(monkeypatch)
    accumulate(zoo.student, [zoo.good], args=arguments(tmp_path, **BRIEF, splices=0), **text)
    assert learned(seen) == GOOD and learned(seen, "replayed") == PAIRS[200:230] and len(table_in(tmp_path)) == 35


@pytest.mark.parametrize(
    "rows, cause",
    [
        ([(source[:-1] + " .", target[:-1] + " .") for source, target in GOOD], "100 tokenised.*Detokenise"),
        (list(zip(sentences("en")[:200], sentences("de")[200:400], strict=True)), "misaligned.*its own translation"),
    ],
)
def test_a_corpus_that_is_mostly_dirt_is_refused_with_its_cause(tmp_path, zoo, rows, cause):
    with pytest.raises(HfKaError, match=f"{cause}.*--no-clean"):
        train(tmp_path / "run", zoo.student, rows, dev=None)
    assert not (tmp_path / "run").exists()


def test_a_dirty_dev_set_is_scored_whole_and_reported(tmp_path, zoo):
    result = train(tmp_path, zoo.student, GOOD, dev=PAIRS[300:330] + COPIES[:6])
    assert result.history.best.dev.pairs["en-de"].sentences == 36
    assert "dev en-de was scored as it is, but looks dirty: 6 untranslated" in str(result)


def with_codes(sentence):
    first, second, *rest = sentence.split()
    return f'{first} <bpt i="1">&lt;b></bpt>{second}<ept i="1">&lt;/b></ept> <ph>{{0}}</ph> {" ".join(rest)}'


@pytest.mark.parametrize(
    "units, shown", [(8, "{} <b>{}</b> {{0}} {}"), (2, "{} 71 {} 72 {}")], ids=["spelled", "stand-ins"]
)
def test_inline_codes_are_trained_on_as_translate_shows_them(tmp_path, zoo, monkeypatch, units, shown):
    file, run = tmp_path / "memory.tmx", tmp_path / "run"
    digits = [(f"{source} 7{row % 3}", f"{target} 7{row % 3}") for row, (source, target) in enumerate(PAIRS[120:135])]
    file.write_text(
        tmx_of([*(tuple(map(with_codes, pair)) for pair in GOOD[:units]), *GOOD[units:30], *digits]), "utf-8"
    )
    assert load_parallel(file, "en", "de")[0]["translation"]["en"] == GOOD[0][0]

    seen = trained_text(monkeypatch)
    train(run, zoo.student, str(file))
    assert learned(seen)[0] == tuple(shown.format(*side.split(maxsplit=2)) for side in GOOD[0])

    # The next round has the codes without the file, and knows the sentence without them.
    stored = json.loads((run / "memory/round-1/text.json").read_text("utf-8"))
    assert len(stored["coded"]) == units
    result = train(run, run, PAIRS[200:230], dev=[GOOD[0], *PAIRS[310:320]])
    assert result.history.best.dev.pairs["en-de"].sentences == 10

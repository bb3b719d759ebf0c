"""A run learns a glossary, reports on it, remembers it and forgets it."""

import json
import shutil

import polib
import pytest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import HfKaError, accumulate, translate
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.publishing.card import _verdict_section
from hf_ka.run.glossaries import remembered_terms
from hf_ka.run.memory import Memory
from hf_ka.translation import sentence_translator
from tests.runs import arguments, trained_text
from tests.tiny import save_tiny, sentences
from tests.translation.scripted import script_the_model

# The client says Bauer for "child". The training pairs never have that word, so only the glossary can teach it.
PAIRS = [(en, de.replace("Kind", "Bauer")) for en, de in zip(sentences("en"), sentences("de"), strict=True)]
TRAIN = [pair for pair in PAIRS[:250] if "child" not in pair[0]]
TEST = PAIRS[350:]
DEV = [pair for pair in PAIRS[250:350] if pair[1] not in dict(TEST).values()]
SECRET = "Zanzibarite"
GLOSSARY = {"child": "Bauer", "dog": "Hund", "cat": "Katze", "farmer": "Bauer", SECRET: None, DEV[0][0]: DEV[0][1]}
QUICK = {"learning_rate": 3e-3, "num_train_epochs": 3, "eval_steps": 999, "allow_forgetting": True}


@pytest.fixture(scope="module")
def taught(tmp_path_factory, zoo):
    with pytest.MonkeyPatch.context() as patch:
        seen = trained_text(patch)
        args = arguments(tmp_path_factory.mktemp("terms") / "run", **QUICK)
        data = {"train_dataset": TRAIN, "eval_dataset": DEV, "test_dataset": TEST}
        return accumulate(zoo.good, args=args, glossary=GLOSSARY, **data), seen


@pytest.fixture
def run(taught, tmp_path):
    return shutil.copytree(taught[0].output_dir, tmp_path / "run")


def stock_outputs(folder, sources):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    outputs = model.generate(**tokenizer(sources, return_tensors="pt", padding=True), max_length=40)
    return tokenizer.batch_decode(outputs, skip_special_tokens=True)


def terms_used(folder):
    """On the test set, by hand."""
    sources = [source for source, _ in TEST]
    words = [("child", "Bauer"), ("dog", "Hund"), ("cat", "Katze"), ("farmer", "Bauer")]
    pairs = zip(sources, stock_outputs(folder, sources), strict=True)
    uses = [target in output for source, output in pairs for term, target in words if term in source]
    return {"used": sum(uses), "total": len(uses)}


def files_with(folder, text):
    return [file.relative_to(folder).parts[0] for file in folder.rglob("*.*") if text.encode() in file.read_bytes()]


def write(file, rows):
    file.write_text("en\tde\n" + "".join(f"{source}\t{target or ''}\n" for source, target in rows), encoding="utf-8")
    return str(file)


def test_the_saved_model_uses_the_terms_and_the_verdict_counts_them(taught, zoo):
    result, _ = taught
    before, after = terms_used(zoo.good), terms_used(result.output_dir / "model")
    assert before["used"] < after["used"]

    (change,) = [one for one in result.verdict.sets if one["split"] == "test"]
    assert (change["terms_before"], change["terms_after"]) == (before, after)
    share = f"{after['used'] / after['total']:.1%}"
    for text in (str(result.history), _verdict_section(result.history)):
        assert any("test en-de, term accuracy" in line and share in line for line in text.splitlines())
    assert share in (result.output_dir / "report.html").read_text("utf-8")


def test_no_scored_sentence_is_made_or_trained_on(taught):
    _, seen = taught
    made = {(source, target) for part, source, target in seen if part.origin == "glossary"}
    assert ("child", "Bauer") in made and any("child " in source for source, _ in made)
    scored = {side.lower() for pair in DEV + TEST for side in pair}
    assert not scored & {side.lower() for _, *pair in seen for side in pair}


def test_the_glossary_is_only_in_the_memory_and_forget_deletes_it(run, caplog):
    assert files_with(run, SECRET) == ["memory"]
    assert main(["forget", str(run), "glossary"]) == 0
    assert files_with(run, SECRET) == []
    assert main(["forget", str(run), "glossary"]) == 1


def test_translate_uses_the_remembered_glossary_unless_it_is_given_another(run, monkeypatch):
    script_the_model(monkeypatch, lambda text: text)
    monkeypatch.setattr(sentence_translator, "can_step", lambda model: False)
    assert translate(run, ["the cat"]) == ["the Katze"]
    assert translate(run, ["the cat"], glossary={"cat": "Kind"}) == ["the Kind"]
    shutil.rmtree(run / "memory")
    assert translate(run, ["the cat"]) == ["the cat"]


def test_each_variant_of_a_language_gets_its_own_glossary(run):
    glossaries = {"en-pt_BR": [("file", "arquivo")], "en-pt_PT": [("file", "ficheiro")]}
    Memory(glossaries=glossaries).save(run, History.load(run / "history.json").round.number)
    assert {pair: remembered_terms(run, pair) for pair in glossaries} == glossaries

    Memory(glossaries={"en-zh_Hans": [("file", "文件")]}).save(run, History.load(run / "history.json").round.number)
    assert [len(remembered_terms(run, pair)) for pair in ("en-zh", "en-zh_Hant")] == [1, 0]


def test_later_rounds_teach_it_again_and_a_new_glossary_begins_one(run, tmp_path, monkeypatch):
    def taught_in(**data):
        seen = trained_text(monkeypatch)
        accumulate(run, args=arguments(run, max_steps=1, allow_forgetting=False), **data)
        return {(source, target) for part, source, target in seen if part.origin == "glossary"}

    assert not taught_in(glossary=GLOSSARY)
    other = taught_in(glossary={"boat": "Haus"})
    assert ("boat", "Haus") in other and ("child", "Bauer") not in other
    assert ("boat", "Haus") in taught_in(
        train_dataset=[pair for pair in PAIRS[:250] if pair not in TRAIN], eval_dataset=DEV
    )
    assert len(History.load(run / "history.json").rounds) == 3


def test_evaluate_and_compare_count_terms(run, zoo, tmp_path, capsys):
    test, glossary = write(tmp_path / "test.tsv", TEST), write(tmp_path / "terms.tsv", GLOSSARY.items())
    before, after = terms_used(zoo.good), terms_used(run / "model")
    flags = ["--test", test, "--max-length", "40"]

    main(["evaluate", "--model", zoo.good, *flags, "--glossary", glossary, "--protected", "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["terms"] == before and record["protected"]["terms"]["used"] > before["used"]
    main(["evaluate", "--model", str(run), *flags])
    assert f"Term accuracy: {after['used']} of {after['total']}" in capsys.readouterr().out

    main(["compare", zoo.good, str(run), *flags, "--glossary", glossary, "--json"])
    row = json.loads(capsys.readouterr().out)["sets"]["en-de"]["scores"][-1]
    shares = [pytest.approx(100 * count["used"] / count["total"]) for count in (before, after)]
    assert [row["metric"], row["first"], row["second"]] == ["term accuracy", *shares]


def test_a_doubt_names_its_line_and_is_a_comment_in_a_catalog(tmp_path, monkeypatch, capsys):
    script_the_model(monkeypatch, lambda text: "Nein")
    monkeypatch.setattr(sentence_translator, "can_step", lambda model: False)
    glossary = write(tmp_path / "terms.tsv", [("dog", "Hund\x1b[2J")])
    (tmp_path / "de.po").write_text('msgid "a cat"\nmsgstr ""\n\n#: main.c:1\nmsgid "the dog"\nmsgstr ""\n')
    assert (
        main(["translate", "--model", save_tiny(tmp_path / "m"), "--glossary", glossary, str(tmp_path / "de.po")]) == 0
    )

    out, errors = capsys.readouterr()
    reason = "A term of the glossary could not be placed: dog = Hund [2J"
    assert f"{reason}: 1 line (line 5)" in errors
    assert [entry.tcomment for entry in polib.pofile(out)] == ["", f"hf-ka: {reason}"]


def test_for_several_pairs_a_glossary_must_name_its_languages(zoo, tmp_path):
    french = list(zip(sentences("en"), sentences("fr"), strict=True))[:50]
    with pytest.raises(HfKaError, match="which languages it is in"):
        data = {"en-de": TRAIN, "en-fr": french}
        accumulate(zoo.good, args=arguments(tmp_path / "run"), train_dataset=data, glossary=[("dog", "Hund")])

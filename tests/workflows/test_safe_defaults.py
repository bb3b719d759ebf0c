"""With default settings a run ships no worse model, and claims no gain that it cannot show."""

import itertools
import json
import shutil

import pytest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from hf_ka import HfKaError, translate
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.history.verdict import verdict_on
from hf_ka.models.loading import load_model, model_and_tokenizer
from hf_ka.publishing.hub import find_releases
from hf_ka.run import domains
from tests import samples
from tests.runs import run, same_weights, stock_bleu, trained_text, write_corpora
from tests.tiny import pairs, sentences

ENGLISH, GERMAN = sentences("en"), sentences("de")
PAIRS = list(zip(ENGLISH, GERMAN, strict=True))
BRIEF = {"guard": False, "max_steps": 2}


@pytest.mark.parametrize("settings", [{"delta": 99}, {"guard": False}], ids=["nothing kept", "a stage kept"])
def test_the_beams_that_a_model_came_with_are_scored_and_shipped(tmp_path, zoo, settings):
    model, tokenizer = model_and_tokenizer(zoo.student)
    model.generation_config.update(num_beams=4, length_penalty=0.6)
    result = run(tmp_path, model, data={"tokenizer": tokenizer}, max_steps=3, **settings)

    _, on_test = result.verdict.sets
    for folder, score in (("students/stage-0", on_test["before"]), ("model", on_test["after"])):
        saved = GenerationConfig.from_pretrained(tmp_path / folder)
        assert (saved.num_beams, saved.length_penalty) == (4, 0.6)
        assert stock_bleu(tmp_path / folder, slice(330, 360)) == score
    assert stock_bleu(tmp_path / "model", slice(300, 330)) == result.history.best.dev.bleu


@pytest.fixture(scope="module")
def finished(tmp_path_factory, zoo):
    return run(tmp_path_factory.mktemp("run"), zoo.student, **BRIEF)


def damage(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("copy", ["students/stage-1", "model"])
def test_a_damaged_copy_is_restored_from_the_sound_one(finished, tmp_path, zoo, copy, has_checksums):
    folder = shutil.copytree(finished.output_dir, tmp_path / "run")
    if not has_checksums:
        record = json.loads((folder / "history.json").read_text())
        del record["stages"][1]["files"]
        (folder / "history.json").write_text(json.dumps(record))
    damage(folder / copy / "model.safetensors")

    assert same_weights(run(folder, zoo.student, **BRIEF).model, finished.model)
    assert same_weights(load_model(folder / "students/stage-1"), finished.model)


@pytest.mark.parametrize("copy", ["students/stage-1", "model"])
def test_a_damaged_copy_is_neither_pushed_nor_used(finished, tmp_path, copy):
    folder = shutil.copytree(finished.output_dir, tmp_path / "run")
    damage(folder / copy / "model.safetensors")

    assert translate(folder, ENGLISH[:20]) == translate(finished.output_dir, ENGLISH[:20])
    assert same_weights(load_model(find_releases(folder)[-1].folder), finished.model)
    if copy == "model":
        with pytest.raises(HfKaError, match="not those that its history scored"):
            find_releases(folder / "model")


def test_without_a_sound_copy_nothing_is_replaced_and_a_rollback_helps(finished, tmp_path, zoo):
    folder = shutil.copytree(finished.output_dir, tmp_path / "run")
    for copy in ("students/stage-1", "model"):
        damage(folder / copy / "model.safetensors")
    with pytest.raises(HfKaError, match="gone or damaged"):
        run(folder, zoo.student, **BRIEF)

    assert main(["rollback", str(folder), "--to", "0"]) == 0
    assert same_weights(load_model(folder / "model"), load_model(zoo.student))
    assert main(["rollback", str(folder), "--to", "1"]) == 1


def with_waiters(rows):
    return [(source.replace("farmer", "waiter"), target.replace("Bauer", "Garçon")) for source, target in rows]


def test_a_missing_letter_is_added_and_pairs_with_a_rare_one_are_left_out(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch)
    rare = [(source, target.replace(".", " ж.")) for source, target in PAIRS[200:204]]
    data = {"train_dataset": with_waiters(PAIRS[:200]) + rare, "eval_dataset": with_waiters(PAIRS[300:330])}
    result = run(tmp_path, zoo.good, data=data | {"test_dataset": None}, learning_rate=1e-2, num_train_epochs=8)

    model, tokenizer = (auto.from_pretrained(tmp_path / "model") for auto in (AutoModelForSeq2SeqLM, AutoTokenizer))
    output = model.generate(**tokenizer("a waiter sees the boat today.", return_tensors="pt"))
    assert "Garçon" in tokenizer.decode(output[0], skip_special_tokens=True)
    assert len(tokenizer) == len(AutoTokenizer.from_pretrained(zoo.good))
    assert len(seen) == 200 and "4 with a character that the model lacks" in str(result)
    assert "ç" in result.history.best.settings["characters"]


def test_a_run_that_keeps_no_stage_keeps_the_vocabulary_too(tmp_path, zoo):
    result = run(tmp_path, zoo.good, data={"train_dataset": with_waiters(PAIRS[:96])}, delta=99, max_steps=1)
    assert result.tokenizer.get_vocab() == AutoTokenizer.from_pretrained(zoo.good).get_vocab()
    assert same_weights(result.model, load_model(zoo.good))


def test_a_teacher_that_shared_the_vocabulary_still_does_after_characters_are_added(tmp_path, zoo):
    train = PAIRS[:90] + [(source, target.replace(".", " ç.")) for source, target in PAIRS[90:96]]
    plain, respelled = (
        run(tmp_path / name, zoo.student, [zoo.good], data, adapt=False).history.stages[1]
        for name, data in (("plain", {}), ("respelled", {"train_dataset": train}))
    )
    assert respelled.settings["vocabulary"] == "same" and 0.98 < respelled.settings["coverage"] < 1
    assert respelled.screening["weight"] == pytest.approx(plain.screening["weight"], abs=0.02) and respelled.kept


DISGUISES = [str.upper, lambda text: text.rstrip("."), lambda text: f" «{text.replace(' ', '')}!» "]


@pytest.mark.parametrize("role", ["train_dataset", "replay", "monolingual", "target_monolingual"])
def test_no_scored_sentence_is_trained_on_in_any_disguise(tmp_path, zoo, monkeypatch, role):
    seen = trained_text(monkeypatch)
    leaks = [(wear(source), wear(target)) for wear, (source, target) in zip(itertools.cycle(DISGUISES), PAIRS[300:360])]
    text = PAIRS[100:200] + leaks
    sides = {"monolingual": [source for source, _ in text], "target_monolingual": [target for _, target in text]}
    teachers = [zoo.good] if role == "monolingual" else []
    result = run(tmp_path, zoo.student, teachers, {role: sides.get(role, text)}, **BRIEF)

    def letters(sentence):
        return "".join(filter(str.isalpha, sentence.lower()))

    trained = {letters(side) for _, *pair in seen for side in pair}
    assert not trained & {letters(side) for pair in PAIRS[300:360] for side in pair} and len(trained) > 150
    assert "60 in a dev, keep or test set" in str(result)


@pytest.mark.parametrize("size, is_tested", [(999, False), (1000, True)])
def test_a_test_set_is_held_out_from_a_thousand_pairs_up(tmp_path, zoo, monkeypatch, size, is_tested):
    seen = trained_text(monkeypatch)
    twos = zip(itertools.cycle(PAIRS[:290]), itertools.cycle(PAIRS[:7]))
    train = [(f"{one[0]} {two[0]}", f"{one[1]} {two[1]}") for one, two in itertools.islice(twos, size)]
    result = run(tmp_path, zoo.student, data={"train_dataset": train, "test_dataset": None}, **BRIEF)

    held_out = result.history.best.test.pairs["en-de"].sentences if result.history.best.test else 0
    assert held_out == (100 if is_tested else 0) and len(seen) == size - held_out
    assert ("dev decides this verdict" in str(result)) != is_tested


@pytest.mark.parametrize("is_known", [True, False])
def test_pairs_that_the_model_was_trained_on_do_not_test_it(tmp_path, zoo, monkeypatch, caplog, is_known):
    monkeypatch.setattr(domains, "_PAIRS_FOR_A_TEST_SET", 100)
    student = zoo.specialists[0] if is_known else zoo.random  # the first was trained on these pairs, and knows no dog
    train = [pair for pair in PAIRS[:300] if "dog" not in pair[0]]
    dev = [pair for pair in PAIRS[300:] if "dog" in pair[0]]
    data = {"train_dataset": train, "eval_dataset": dev, "test_dataset": None}
    result = run(tmp_path, student, data=data, **BRIEF)

    assert (result.history.best.test is None) == is_known
    assert ("none can test it" in caplog.text) == is_known


def test_a_test_set_that_is_the_dev_set_is_no_test_set(tmp_path, zoo):
    result = run(tmp_path, zoo.student, data={"test_dataset": pairs(300, 330)}, **BRIEF)
    assert result.history.best.test is None and "dev decides this verdict" in str(result)


@pytest.mark.parametrize(
    "sets, verdict",
    [
        ([("dev", "better", False), ("test", "better", False)], "better"),
        ([("dev", "better", False)], "better"),
        ([("dev", "better", False), ("test", "no measurable change", False)], "no measurable change"),
        ([("dev", "better", False), ("test", "no measurable change", True)], "no measurable change"),
        ([("dev", "better", False), ("test", "worse", False)], "worse"),
        ([("test", "better", False), ("test", "no measurable change", True)], "no measurable change"),
        ([("test", "better", False), ("keep", "worse", True)], "worse"),
        ([("dev", "no measurable change", False), ("keep", "better", False)], "no measurable change"),
    ],
)
def test_better_rests_on_test_and_on_no_loss(sets, verdict):
    history = samples.accumulation()
    history.best.changes = [
        {"split": split, "name": "en-de", "outcome": outcome, "past_tolerance": fell} for split, outcome, fell in sets
    ]
    assert verdict_on(history) == verdict


def test_a_small_keep_set_is_refused_with_the_size_that_will_do(tmp_path, zoo):
    with pytest.raises(HfKaError, match=r"has 10 lines, too few .* Give \d+ lines") as refusal:
        run(tmp_path / "run", zoo.student, data={"keep": pairs(100, 110)})
    needed = int(str(refusal.value).partition("Give ")[2].split()[0])

    assert not (tmp_path / "run").exists() and needed <= 200
    assert run(tmp_path, zoo.student, data={"keep": pairs(100, 105 + needed), "dry_run": True}).plan
    assert run(tmp_path, zoo.student, data={"keep": pairs(100, 300), "dry_run": True}, tolerance=0).plan


@pytest.mark.parametrize("role", ["eval_dataset", "test_dataset", "replay", "monolingual"])
def test_an_endless_line_is_left_out_and_counted(tmp_path, zoo, caplog, role):
    rows = [*PAIRS[200:230], (" ".join(ENGLISH * 10), GERMAN[0])]
    text = rows if "dataset" in role else [source for source, _ in rows]
    result = run(tmp_path, zoo.foreign, [zoo.good], {role: text}, **BRIEF)

    assert "1024 tokens" in caplog.text
    assert [scores.pairs["en-de"].sentences for scores in (result.history.best.dev, result.history.best.test)] == [
        30,
        30,
    ]


def test_evaluate_refuses_a_source_that_it_would_have_to_cut(tmp_path, zoo, capsys):
    write_corpora(tmp_path)
    (tmp_path / "dev.en").write_text("\n".join([*ENGLISH[:29], " ".join(ENGLISH[:20])]))
    assert main(["evaluate", "--model", zoo.student, "--test", str(tmp_path / "dev")]) == 1
    assert "Pair 30 " in capsys.readouterr().err


def test_the_terminal_says_that_old_text_was_not_measured(finished):
    assert "Old text: not measured" in str(History.load(finished.output_dir / "history.json"))

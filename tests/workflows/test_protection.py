"""Nothing is forgotten: keep sets, replay, a model's other pairs, and what must not be trained on."""

import json
import re
import shutil

import pytest
import torch

from hf_ka import HfKaError, KATrainer, accumulate, extend
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import translate
from hf_ka.models.loading import load_model, model_and_tokenizer
from tests.runs import arguments, run, same_weights, trained_text
from tests.tiny import pairs, sentences

FRENCH = {"en-fr": pairs(200, 400, target="fr").select([*range(100), *range(160, 200)])}
HARD = {"learning_rate": 1e-2, "num_train_epochs": 6, "eval_steps": 999}


def keep_change(result):
    (change,) = [one for one in result.verdict.sets if one["split"] == "keep"]
    return change["after"] - change["before"]


def test_without_the_guard_the_other_pair_is_lost_and_the_verdict_says_so(tmp_path, zoo):
    result = run(tmp_path, zoo.two_pairs, data={"keep": FRENCH}, guard=False, **HARD)
    assert keep_change(result) < -20 and result.verdict == "worse"
    assert "more than the tolerance allows on keep en-fr" in str(result)


def test_a_candidate_that_gains_but_forgets_is_blended(tmp_path, zoo):
    """The keep set is what the student wrote, mistakes and all, so whatever it learns is a loss there."""
    student, tokenizer = model_and_tokenizer(zoo.student)
    sources = sentences("en")[96:200] + sentences("en")[360:]
    outputs = translate(student, codec_for(student.config, tokenizer, "en-de"), sources).texts
    data = {"keep": list(zip(sources, outputs, strict=True)), "eval_dataset": pairs(200, 330)}

    unguarded = run(tmp_path / "a", zoo.student, data=data, guard=False, **HARD)
    tolerance = -0.9 * keep_change(unguarded)
    result = run(tmp_path / "b", zoo.student, data=data, tolerance=tolerance, allow_forgetting=True, **HARD)

    stage = result.history.stages[1]
    trained, *blends = stage.settings["candidates"]
    best = max((blend for blend in blends if not blend["objection"]), key=lambda blend: blend["scores"]["en-de"])
    assert "keep en-de is" in trained["objection"] and keep_change(result) >= -tolerance
    assert stage.kept and stage.settings["candidate"] == best["name"]

    share = int(best["name"].partition("%")[0]) / 100
    before, after = student.state_dict(), unguarded.model.state_dict()
    for name, weight in result.model.state_dict().items():
        torch.testing.assert_close(weight, (1 - share) * before[name] + share * after[name])


def test_replayed_sources_keep_the_other_pair_and_survive_the_first_student(tmp_path, zoo):
    data = {"keep": FRENCH, "replay": {"en-fr": sentences("en")[:200]}}
    settings = {**HARD, "num_train_epochs": 12, "tolerance": 10, "allow_forgetting": True}  # no made-up sources
    result = run(tmp_path, zoo.two_pairs, data=data, **settings)
    assert result.verdict == "better" and keep_change(result) >= -10 and not result.history.unwatched

    shutil.rmtree(tmp_path / "students/stage-0")
    again = run(tmp_path, zoo.two_pairs, [zoo.good], data, **settings)
    assert again.history.stages[2].steps > 0 and all(one["low"] is not None for one in again.verdict.sets)


@pytest.mark.parametrize(
    ("more", "fewest", "most"),
    [
        ({}, 20, 40),  # three epochs of ten pairs
        ({"monolingual": sentences("en")[10:50]}, 130, 170),
        ({"target_monolingual": sentences("de")[10:50]}, 130, 170),
    ],
)
def test_untranslated_text_brings_more_to_replay(tmp_path, zoo, caplog, more, fewest, most):
    caplog.set_level("INFO", "hf_ka")
    data = {"train_dataset": pairs(0, 10), "replay": pairs(100, 300), "dry_run": True, **more}
    run(tmp_path, zoo.student, [zoo.good], data)
    replayed = re.search(r"of the training: en-de \((\d+) pairs", caplog.text)
    assert fewest <= int(replayed[1]) <= most


def test_no_teacher_has_a_say_in_replayed_text(tmp_path, zoo):
    data = {"replay": pairs(100, 300)}
    stage = run(tmp_path, zoo.student, [zoo.good], data, method="ckd", adapt=False, replay_share=0.5).history.stages[1]
    covered = [entry.get("coverage", 0) for entry in stage.log if "loss" in entry]
    assert sum(covered) / len(covered) == pytest.approx(0.5, abs=0.1)


def test_in_a_mixture_the_student_alone_speaks_for_replayed_text(tmp_path, zoo):
    """At a rate of 0 it stays the student of the mixture, so the KL vanishes wherever the teacher is silent."""
    settings = {"adapt": False, "guard": False, "learning_rate": 0, "splices": 0, "num_train_epochs": 1}
    settings |= {"max_tokens": 10**5, "replay_share": 0.5}
    alone, replayed = (
        run(tmp_path / name, zoo.student, [zoo.good], data, **settings).history.stages[1].log[0]["loss_ckd"]
        for name, data in (("alone", {}), ("replayed", {"replay": pairs(100, 300)}))
    )
    assert replayed == pytest.approx(alone / 2, rel=0.05) and alone > 0.1


def test_no_dev_or_keep_source_is_trained_on_through_any_pair(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch)
    train = {"en-de": pairs(0, 100), "en-fr": pairs(20, 120, target="fr"), "fr-en": pairs(0, 120, "fr", "en")}
    keep = [
        (source.upper(), target)
        for source, target in zip(sentences("en")[110:130], sentences("de")[110:130], strict=True)
    ]
    args = arguments(tmp_path, max_steps=1, tolerance=5)
    accumulate(zoo.two_pairs, [], args=args, train_dataset=train, keep=keep, replay=sentences("en")[:200])

    examples = json.loads((tmp_path / "examples.json").read_text())["stages"]["0"]["translations"]
    forbidden = {example["source"] for example in examples} | set(sentences("en")[110:130])
    assert len(seen) > 150 and not forbidden & {side for _, *pair in seen for side in pair}


def test_splices_cannot_rebuild_a_scored_sentence(tmp_path, zoo, monkeypatch):
    """The toy grammar is so formulaic that most splices are sentences of it."""
    seen = trained_text(monkeypatch)
    stage = run(tmp_path, zoo.student, [zoo.good], adapt=False, splices=2, max_steps=1).history.stages[1]
    sources = {source for _, source, _ in seen}
    assert stage.settings["translations"]["in a dev, keep or test set"] > 0
    assert not sources & set(sentences("en")[300:360])


def test_a_file_of_translations_still_lines_up_when_pairs_are_left_out(tmp_path, zoo):
    file = tmp_path / "system.de"
    file.write_text("\n".join(sentences("de")[:96]))
    result = run(tmp_path / "run", zoo.student, [file], {"eval_dataset": pairs(0, 30)}, adapt=False, max_steps=1)
    assert result.history.stages[1].screening["score"] > 99


def test_a_dev_set_that_is_all_of_train_is_refused(tmp_path, zoo):
    with pytest.raises(HfKaError, match="All the training text of en-de is in a dev, keep or test set"):
        run(tmp_path, zoo.student, data={"eval_dataset": pairs(0, 96)})


def test_several_sets_of_one_pair_are_scored_apart(tmp_path, zoo):
    train = {"en-de/a": pairs(0, 50), "en-de/b": pairs(50, 96)}
    dev = {"en-de/a": pairs(300, 315), "en-de/b": pairs(315, 330)}
    result = run(tmp_path, zoo.student, [zoo.good], {"train_dataset": train, "eval_dataset": dev})

    alone = KATrainer(result.model, arguments(tmp_path / "x"), processing_class=result.tokenizer)
    assert {name: alone.evaluate(text)["eval_bleu"] for name, text in dev.items()} == result.history.best.dev.by_set()
    assert [(one["split"], one["name"]) for one in result.verdict.sets] == [
        ("dev", "en-de/a"),
        ("dev", "en-de/b"),
        ("test", "en-de"),
    ]
    assert list(result.history.directions) == ["en-de"] and "en-de/b" in result._repr_html_()


def test_an_extension_that_no_candidate_passes_keeps_the_surgery_and_says_so(tmp_path, zoo, caplog):
    args = arguments(tmp_path, generation_max_length=60, replay_share=0, tolerance=0, **HARD)
    dev = {"en-de": pairs(300, 330), "en-ru": pairs(300, 330, target="ru")}
    result = extend(zoo.good, new={"en-ru": pairs(0, 200, target="ru")}, args=args, eval_dataset=dev)

    stage = result.history.stages[2]
    assert stage.kept and all(candidate["objection"] for candidate in stage.settings["candidates"])
    assert not same_weights(result.model, load_model(tmp_path / "students/stage-1"))
    assert result.verdict == "worse" and "No training passed every check" in str(result)
    assert [(one["name"], one["before_stage"], one["outcome"]) for one in result.verdict.sets] == [
        ("en-de", 0, "worse"),
        ("en-ru", 1, "better"),
    ]


def test_an_extension_replays_an_old_pair_that_has_no_text(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch, made_up=True)
    new = {"en-ru": pairs(0, 60, target="ru")}
    result = extend(zoo.good, new=new, args=arguments(tmp_path, max_steps=1), keep={"en-de": pairs(200, 400)})
    german = [target for part, _, target in seen if part.pair == "en-de"]
    assert len(set(german) & set(sentences("de"))) > 20 and result.history.stages[0].keep.bleu > 90
    with pytest.raises(HfKaError, match="en-ru is a new pair"):
        extend(zoo.good, new=new, args=arguments(tmp_path / "x"), keep={"en-ru": pairs(300, 310, target="ru")})

"""Without any old text, a run replays the model's own behaviour on sources that it makes up."""

from collections import Counter

import pytest
import sacrebleu

from hf_ka import accumulate, extend, translate
from hf_ka.models import decoding
from hf_ka.models.loading import load_model, model_and_tokenizer
from hf_ka.pairs.made_up import PieceFrequencies, novelty
from hf_ka.steps import rehearsal, rehearsal_loss
from tests.runs import arguments, run, same_weights, train_tiny, trained_text
from tests.tiny import pairs, sentences, tiny

HARD = {"learning_rate": 1e-2, "num_train_epochs": 6}


def bleu_of(model, target):
    outputs = translate(model, sentences("en")[360:400], source_lang="en", target_lang=target, max_length=40)
    return sacrebleu.corpus_bleu(outputs, [sentences(target)[360:400]]).score


def test_another_pair_survives_and_the_verdict_says_how_it_was_measured(tmp_path, zoo):
    kept = run(tmp_path / "kept", zoo.two_pairs, **HARD)
    lost = run(tmp_path / "lost", zoo.two_pairs, allow_forgetting=True, **HARD)

    before, after, unprotected = (
        bleu_of(model, "fr") for model in (zoo.two_pairs, *(tmp_path / n for n in ("kept", "lost")))
    )
    assert kept.verdict == "better" and unprotected < before - 20 and after > unprotected + 15
    assert "measured without references" in str(kept) and "No references watched en-fr" in str(kept)
    assert "Old text: not measured" in str(lost) and "rehearsed" not in lost.history.best.settings


def test_a_collapse_is_refused_or_blended_away(tmp_path, zoo, monkeypatch):
    monkeypatch.setattr(rehearsal_loss, "_WEIGHT", 0.0)
    stage = run(tmp_path, zoo.two_pairs, **HARD).history.stages[1]
    assert "has lost much of what it knew" in stage.settings["candidates"][0]["objection"]
    assert not stage.kept or stage.settings["candidate"] != "trained"


def test_a_model_that_begins_to_loop_in_another_pair_is_refused_though_it_agrees(tmp_path, zoo, monkeypatch):
    original, translate_soundly = load_model(zoo.two_pairs), decoding.translate

    def loop_in_french_once_trained(model, codec, texts, **settings):
        if codec.direction.pair == "en-fr" and not same_weights(model, original):
            return decoding.Translations(["de la maison " * 8] * len(texts))
        return translate_soundly(model, codec, texts, **settings)

    monkeypatch.setattr(decoding, "translate", loop_in_french_once_trained)
    stage = run(tmp_path, zoo.two_pairs, **HARD).history.stages[1]
    assert not stage.kept
    assert any("begun to repeat itself" in one["objection"] for one in stage.settings["candidates"])


@pytest.mark.parametrize("family", ["marian", "t5", "bart", "m2m100", "nllb", "mbart"])
def test_every_family_is_rehearsed(tmp_path, monkeypatch, family):
    model = train_tiny(tmp_path / "model", family, steps=80)
    seen = trained_text(monkeypatch, made_up=True)
    text = {"train_dataset": pairs(0, 20), "eval_dataset": pairs(300, 304)}
    monkeypatch.setattr(rehearsal, "_CHECKED_SOURCES", 8)
    monkeypatch.setattr(rehearsal, "_MOST_SOURCE_NOVELTY", -1)  # the toy's text is of its own kind
    stage = accumulate(model, args=arguments(tmp_path / "run", max_steps=1), **text).history.stages[1]

    rehearsed = {part.pair for part, _, _ in seen if part.origin == "made up"}
    assert rehearsed and rehearsed <= set(stage.settings["rehearsed"])
    assert (len(stage.settings["rehearsed"]) > 1) == (family in ("m2m100", "nllb", "mbart"))


def test_an_extension_without_old_text_keeps_its_old_pair(tmp_path, zoo):
    def old_score(name, **settings):
        args = arguments(tmp_path / name, source_lang=None, target_lang=None, eval_steps=999, **HARD, **settings)
        extend(zoo.good, new={"fr-de": pairs(0, 96, "fr", "de")}, args=args, max_swaps=8)
        return bleu_of(tmp_path / name, "de")

    assert old_score("kept") > old_score("lost", guard=False) + 20


@pytest.mark.parametrize(
    ("of_sources", "fewest", "rehearsed"), [(0.6, 40, ["en-de"]), (0, 41, ["en-de"]), (0, 40, None)]
)
def test_an_extension_replays_an_old_pair_whose_text_is_scarce_or_of_another_kind(
    tmp_path, zoo, monkeypatch, of_sources, fewest, rehearsed
):
    monkeypatch.setattr(rehearsal, "_FEWEST_OLD_LINES", fewest)
    monkeypatch.setattr(rehearsal.PieceFrequencies, "novelty_of", lambda *_: of_sources)
    monkeypatch.setattr(rehearsal, "novelty", lambda *_: 0.0)
    args = arguments(tmp_path, source_lang=None, target_lang=None, max_steps=1, generation_max_length=12)
    text = {"old": {"en-de": pairs(0, 40)}, "new": {"en-ru": pairs(0, 40, target="ru")}}
    dev = {"en-de": pairs(300, 304), "en-ru": pairs(300, 304, target="ru")}
    stage = extend(zoo.good, args=args, eval_dataset=dev, strategy="expansion", **text).history.best
    assert stage.settings.get("rehearsed") == rehearsed


@pytest.mark.parametrize(
    ("is_of_its_own_kind", "sources_alone", "is_enough"),
    [(True, False, True), (True, True, True), (False, True, True), (True, False, False)],
)
def test_replayed_text_stands_in_for_made_up_sources_only_if_it_is_of_the_models_own_kind(
    tmp_path, zoo, monkeypatch, is_of_its_own_kind, sources_alone, is_enough
):
    monkeypatch.setattr(rehearsal, "_FEWEST_OLD_LINES", 60 if is_enough else 61)
    old = sentences("en")[200:260]

    def novelty_of(_, sources):
        return 0.0 if is_of_its_own_kind and set(sources) <= set(old) else 0.6

    monkeypatch.setattr(rehearsal.PieceFrequencies, "novelty_of", novelty_of)
    monkeypatch.setattr(rehearsal, "novelty", lambda *_: 0.0)
    monkeypatch.setattr(rehearsal, "memorised_as_it_came", lambda _: 0.0)
    text = {"train_dataset": pairs(0, 40), "eval_dataset": pairs(300, 304)}
    replay = old if sources_alone else pairs(200, 260)
    stage = accumulate(zoo.good, args=arguments(tmp_path, max_steps=1), replay=replay, **text).history.stages[1]
    assert stage.settings.get("rehearsed") == (None if is_of_its_own_kind and is_enough else ["en-de"])


@pytest.mark.parametrize("is_of_its_own_kind", [False, True])
@pytest.mark.parametrize("role", ["monolingual", "target_monolingual"])
def test_text_in_one_language_must_be_of_the_models_own_kind_too(tmp_path, zoo, monkeypatch, role, is_of_its_own_kind):
    extra = sentences("en" if role == "monolingual" else "de")[200:240]

    def is_own(self, direction, sources, targets, is_known_by_heart=False):
        return is_of_its_own_kind or set(extra).isdisjoint([*sources, *targets])

    monkeypatch.setattr(rehearsal.Rehearsal, "_is_of_its_own_kind", is_own)
    teachers = [zoo.good] if role == "monolingual" else []
    stage = run(tmp_path, zoo.student, teachers, {role: extra}, max_steps=1).history.stages[1]
    assert stage.settings.get("rehearsed") == (None if is_of_its_own_kind else ["en-de"])


def test_an_extension_that_had_to_keep_a_collapse_is_worse(tmp_path, zoo, monkeypatch):
    monkeypatch.setattr(rehearsal_loss, "_WEIGHT", 0.0)
    monkeypatch.setattr("hf_ka.steps.guard._LEAST_AGREEMENT", 1.0)
    args = arguments(tmp_path, source_lang=None, target_lang=None, eval_steps=999, **HARD)
    result = extend(zoo.good, new={"en-ru": pairs(0, 200, target="ru")}, args=args)

    assert all(change["outcome"] != "worse" for change in result.verdict.sets if change["is_added"])
    assert result.history.best.settings["collapsed"] and result.verdict == "worse"
    assert "It has lost much of what it knew" in str(result) and "rules out" not in str(result)


@pytest.mark.parametrize("is_taught", [False, True])
def test_a_later_round_keeps_what_a_teacher_taught_and_else_the_model_as_it_came(tmp_path, zoo, monkeypatch, is_taught):
    monkeypatch.setattr(rehearsal.Rehearsal, "_is_of_its_own_kind", lambda *_: False)
    monkeypatch.setattr("hf_ka.steps.judging.objection_to", lambda _: None)
    first = run(tmp_path, zoo.student, [zoo.good] if is_taught else [], max_steps=2)
    assert not same_weights(first.model, load_model(zoo.student))

    old_models, old_model = [], rehearsal._old_model
    monkeypatch.setattr(rehearsal, "_old_model", lambda run: old_models.append(old_model(run)) or old_models[-1])
    accumulate(str(tmp_path), args=arguments(tmp_path), train_dataset=pairs(100, 220))
    assert same_weights(old_models[0].model, first.model if is_taught else load_model(zoo.student))


def test_novelty_by_hand():
    usual = {"a": 3, "b": 1}
    assert novelty(Counter(a=30_000, b=10_000), usual) == pytest.approx(0, abs=0.01)
    assert novelty(Counter(a=40_000), usual) == pytest.approx(0.25, abs=0.01)
    assert novelty(Counter(c=40_000), usual) == pytest.approx(1, abs=0.01)


def test_sources_follow_their_seed(zoo):
    frequencies = PieceFrequencies(*model_and_tokenizer(zoo.student))
    first, again, other = (frequencies.sources(20, "en", ["en"], [seed]) for seed in (1, 1, 2))
    assert first == again and set(first).isdisjoint(other) and len(set(first)) == 20


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100"])
def test_a_model_with_random_weights_is_not_held_to_them(tmp_path, family):
    model, tokenizer = tiny(family)
    text = {"train_dataset": pairs(0, 20), "eval_dataset": pairs(300, 304)}
    result = accumulate(model, args=arguments(tmp_path, max_steps=1), tokenizer=tokenizer, **text)
    assert "rehearsed" not in result.history.stages[1].settings


@pytest.mark.parametrize(
    ("memorised", "of_sources", "of_targets", "is_rehearsed"),
    [
        (0.8, 0.26, 0.17, False),
        (0.8, 0.26, 0.29, True),
        (0.3, 0.26, 0.1, True),
        (0.3, 0.2, 0.17, True),
        (0.3, 0.2, 0.1, False),
    ],
)
def test_pairs_known_by_heart_need_no_replay_unless_the_model_writes_other_text(
    tmp_path, zoo, monkeypatch, memorised, of_sources, of_targets, is_rehearsed
):
    monkeypatch.setattr(rehearsal.PieceFrequencies, "novelty_of", lambda *_: of_sources)
    monkeypatch.setattr(rehearsal, "novelty", lambda *_: of_targets)
    monkeypatch.setattr(rehearsal, "memorised_as_it_came", lambda _: memorised)
    assert ("rehearsed" in run(tmp_path, zoo.student, max_steps=1).history.stages[1].settings) == is_rehearsed

"""The baselines, `auto`, controls, spliced sources and torch modules, through the trainer and the stage loop."""

import copy
import json

import pytest
import torch
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.recurrent import Recurrent, train_recurrent
from hf_ka import HfKaError, KATrainer, Teacher, accumulate
from hf_ka.metrics import paired_bootstrap
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.trainers import stages
from hf_ka.trainers.corpus import build_corpus
from hf_ka.trainers.penalties import FisherPenalty
from hf_ka.trainers.recipes import Standing, recipes_for, winner
from hf_ka.trainers.splicing import splice
from hf_ka.trainers.store import Store
from tests.runs import QUICK, arguments, corpora, same_weights
from tests.tiny import pairs, sentences


def trained(folder, zoo, teacher, **settings):
    defaults = {"max_steps": 4, "learning_rate": 1e-2, "optim": "sgd", "save_strategy": "no", "min_ratio": 0}
    args = arguments(folder, **defaults | settings)
    trainer = KATrainer(zoo.student, args, train_dataset=pairs(0, 48), teacher=teacher)
    trainer.train()
    return trainer


def close(one, other):
    torch.testing.assert_close(one.model.state_dict(), other.model.state_dict(), atol=1e-6, rtol=1e-4)
    return True


def test_the_fisher_information_is_that_of_stock_gradients(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    penalty = FisherPenalty(model, build_corpus(pairs(0, 5), model.config, tokenizer, arguments(tmp_path)), 0)
    weight, squares, tokens = model.model.encoder.layers[0].fc1.weight, 0, 0
    for source, target in zip(sentences("en")[:5], sentences("de"), strict=False):
        batch = tokenizer(source, text_target=target, return_tensors="pt")
        tokens += (count := batch["labels"].numel())
        squares += torch.autograd.grad(model(**batch).loss * count, weight)[0].square().sum()
    assert penalty() == 0
    weight.data += 0.1
    torch.testing.assert_close(penalty(), squares / tokens * 0.01 / 2, rtol=1e-3, atol=0)


def test_ewc_is_distillation_held_near_the_start(tmp_path, zoo):
    start = model_and_tokenizer(zoo.student)[0]
    kd, free, held = (
        trained(tmp_path, zoo, zoo.good, **settings)
        for settings in ({"method": "kd"}, {"method": "ewc", "store_weight": 0}, {"method": "ewc", "store_weight": 50})
    )

    def moved(trainer):
        return sum((a - b).square().sum() for a, b in zip(trainer.model.parameters(), start.parameters(), strict=True))

    assert same_weights(kd.model, free.model) and moved(held) < moved(kd)
    assert held.state.log_history[-2]["loss_store"] > 0


def test_cl_nmt_keeps_the_proportions_of_the_output_rows(tmp_path, zoo):
    before = model_and_tokenizer(zoo.student)[0].lm_head.weight.norm(dim=1)

    def spread(**settings):
        after = trained(tmp_path, zoo, zoo.good, optim="adamw_torch", **settings).model.lm_head.weight.norm(dim=1)
        return (after / before)[before > 0].std()

    assert spread(method="cl-nmt") < 1e-5 < 1e-3 < spread(detector="trivial")


def test_an_ensemble_of_one_teacher_twice_is_distillation_from_it(tmp_path, zoo):
    kd = trained(tmp_path, zoo, zoo.good, method="kd", store="compact")
    assert close(trained(tmp_path, zoo, [zoo.good, zoo.good], method="ensemble"), kd)
    assert not same_weights(trained(tmp_path, zoo, [zoo.foreign, zoo.good], method="ensemble").model, kd.model)
    assert close(trained(tmp_path, zoo, [zoo.good, zoo.foreign], method="kd", learn_from="previous-teacher"), kd)


@pytest.mark.parametrize(
    "settings",
    [
        {"detector": "sentence-ce"},
        {"detector": "token-entropy", "store": "compact"},
        {"divergence": "inverse-kl"},
        {"negatives": "shuffled-attached", "noise_samples": 2, "alpha": 3},
        {"store_from": "all"},
    ],
    ids=str,
)
def test_each_variant_reaches_the_loss_across_vocabularies(settings, tmp_path, zoo):
    shared = {name: value for name, value in settings.items() if name in ("store", "alpha")}
    plain, varied = (trained(tmp_path, zoo, zoo.foreign, **given) for given in (shared, settings))
    assert not same_weights(plain.model, varied.model)
    assert all(parameter.isfinite().all() for parameter in varied.model.parameters())


def test_the_loop_hands_on_earlier_teachers_and_students(tmp_path, zoo, monkeypatch):
    seen, real = [], stages.train_candidate
    monkeypatch.setattr(stages, "train_candidate", lambda *a, **k: seen.append(k["extras"]) or real(*a, **k))
    args = arguments(tmp_path, max_steps=3, guard=False, adapt=False, learn_from="all", store_from="students")
    accumulate(zoo.student, [zoo.foreign, zoo.good], args=args, **corpora(test=False))
    names = [[model.name for model in (*extras.teachers, *extras.students)] for extras in seen]
    assert names == [[], [zoo.foreign, str(tmp_path / "students/stage-0")]]


@pytest.mark.parametrize(
    "settings, teachers, message",
    [
        ({"method": "auto"}, 1, "Use `accumulate`"),
        ({"control": True}, 1, "Use `accumulate`"),
        ({"lora_rank": 4}, 1, "get_peft_model"),
        ({}, 2, "one teacher"),
        ({"divergence": "inverse-kl", "store": "compact"}, 1, "whole distribution"),
        ({"detector": "soft"}, 1, "must be one of"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, teachers, message, tmp_path, zoo):
    with pytest.raises(HfKaError, match=message):
        trained(tmp_path, zoo, [zoo.good] * teachers, **settings)


class Plain(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.inner = model

    def forward(self, input_ids, attention_mask, decoder_input_ids):
        return self.inner(input_ids, attention_mask, decoder_input_ids).logits


@pytest.mark.parametrize("store", ["live", "exact", "compact"])
def test_a_module_teaches_as_the_model_inside_it_does(store, tmp_path, zoo):
    module = Teacher(Plain(AutoModelForSeq2SeqLM.from_pretrained(zoo.good)), AutoTokenizer.from_pretrained(zoo.good))
    assert close(*(trained(tmp_path, zoo, one, store=store, transfer="both") for one in (module, zoo.good)))


def test_a_recurrent_model_teaches(tmp_path, zoo):
    student, tokenizer = model_and_tokenizer(zoo.student)
    torch.manual_seed(0)
    module = train_recurrent(Recurrent(len(tokenizer), 32), student.config, tokenizer, pairs(0, 300), 25)
    before, args = copy.deepcopy(module), arguments(tmp_path, adapt=False, **QUICK)
    stage = accumulate(zoo.student, Teacher(module, tokenizer), args=args, **corpora(test=False)).history.stages[1]
    assert stage.kept and stage.label == "Recurrent" and stage.settings["transfer"] == "token"
    assert same_weights(module, before)


def test_a_module_with_another_forward_is_named(tmp_path, zoo):
    with pytest.raises(HfKaError, match="returns logits of the shape"):
        trained(tmp_path, zoo, Teacher(torch.nn.Linear(2, 2), AutoTokenizer.from_pretrained(zoo.good)))


def test_splices_are_new_and_join_two_sentences_at_a_shared_word():
    made = splice(["a dog in the park", "two men in a boat"], 10, seed=0)
    assert sorted(made) == ["a dog in a boat", "two men in the park"]
    assert sorted(splice(["猫が走る", "犬が寝る"], 10, seed=0)) == ["犬が走る", "猫が寝る"]
    assert splice(["nothing shared here", "all words differ"], 5, seed=0) == []
    many = splice(sentences("en")[:100], 50, seed=1)
    assert len(set(many) - set(sentences("en")[:100])) == 50 and many == splice(sentences("en")[:100], 50, seed=1)


@pytest.mark.parametrize("epochs", [1, 5, 20])
@pytest.mark.parametrize("size", [0.2, 1, 8, 100])
def test_recipes_stay_within_twice_a_stages_cost(size, epochs, tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    args = arguments(tmp_path, method="auto", num_train_epochs=epochs)
    recipes = recipes_for(Standing(True, True, size), args, build_corpus(pairs(), model.config, tokenizer, args), 0)
    first = recipes[0].args
    passes = (first.num_train_epochs + sum(one.trial.num_train_epochs for one in recipes)) * (1 + first.splices)
    reading = passes if first.store == "live" else 1 + first.splices
    cost = 3 * passes + (size + 1) * reading + 2 * size * first.splices
    assert cost <= 2 * (3 * epochs + size + 1)
    assert [winner(recipes, gains).name for gains in ([0, 0.9], [0, 1.1])] == ["imitating", "gated"]


@pytest.fixture(scope="module")
def auto(tmp_path_factory, zoo):
    args = arguments(tmp_path_factory.mktemp("auto"), method="auto", control=True, **QUICK)
    return args, accumulate(zoo.student, [zoo.good], args=args, **corpora())


def test_auto_records_its_choice_and_leaves_no_files(auto):
    stage = auto[1].history.stages[2]
    assert stage.kept and set(stage.settings["trials"]) == {"imitating", "gated"}
    assert stage.settings["recipe"] in stage.settings["trials"] and stage.settings["translations"]["spliced"] > 0
    assert not (auto[1].output_dir / "work").exists()


def test_the_control_has_as_many_steps_and_every_difference_has_its_p(auto):
    history = auto[1].history
    stage = history.stages[2]
    assert stage.control["steps"] == stage.steps
    rivals = {"control": stage.control["test"], "previous": history.adapted.test}
    for name, scores in rivals.items():
        found = stage.comparisons[name]["en-de"]
        assert found["difference"] == pytest.approx(stage.test["bleu"] - scores["bleu"]) and 0 < found["p"] <= 1
    assert "against its control (p = " in str(history) and "against its control (p = " in auto[1]._repr_html_()


def test_auto_and_its_control_resume(auto, tmp_path, zoo, monkeypatch):
    args, real, stops = copy.copy(auto[0]), stages.train_candidate, ["trial-2", "control"]
    args.output_dir = str(tmp_path)

    def stopping(*more, **options):
        if options["part"] in stops:
            stops.remove(options["part"])
            raise KeyboardInterrupt
        return real(*more, **options)

    monkeypatch.setattr(stages, "train_candidate", stopping)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            accumulate(zoo.student, [zoo.good], args=args, **corpora())
    resumed = accumulate(zoo.student, [zoo.good], args=args, **corpora())
    ours, theirs = (
        json.dumps([(s := r.history.stages[2]).settings, s.control, s.comparisons]) for r in (resumed, auto[1])
    )
    assert same_weights(resumed.model, auto[1].model) and ours == theirs


def test_the_bootstrap_is_sacrebleus():
    references = sentences("de")[:60]
    before, after = ([line if i % n else "der Hund" for i, line in enumerate(references)] for n in (3, 4))
    stock = PairedTest([("a", before), ("b", after)], {"BLEU": BLEU()}, [references], "bs")()[1]["BLEU"]
    found = paired_bootstrap(before, after, references, "de")
    assert (found["p"], found["difference"]) == (stock[1].p_value, stock[1].score - stock[0].score)
    assert paired_bootstrap(before, before, references, "de")["p"] == 1


def test_auto_prices_a_stage_by_its_steps(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    args = arguments(tmp_path, method="auto", max_steps=1, learning_rate=1e-5)
    first = recipes_for(Standing(True, True, 1), args, build_corpus(pairs(), model.config, tokenizer, args), 0)[0].args
    assert (first.splices, first.store, first.learning_rate) == (0.125, "live", 1e-5)
    with pytest.raises(HfKaError, match="Set store_weight too"):
        arguments(tmp_path, method="auto", teacher_weight=2)


def test_auto_is_gentle_with_a_teacher_that_trails(tmp_path, zoo):
    (file := tmp_path / "system.de").write_text("\n".join(sentences("de")[:96]))
    args = arguments(tmp_path / "run", method="auto", adapt=False, guard=False, max_steps=4)
    found = accumulate(zoo.good, [zoo.student, file], args=args, **corpora(test=False)).history.stages
    assert set(found[1].settings["trials"]) == {"gated", "ungated, held by the store"}
    assert [(stage.settings["splices"], "translations" in stage.settings) for stage in found[1:]] == [
        (0, False),
        (0, True),
    ]


def test_tokens_that_a_detector_ignores_do_not_count_against_the_ratio(tmp_path, zoo):
    assert trained(tmp_path, zoo, zoo.good, detector="hard-label", min_ratio=5).stage_facts["discarded_updates"] == 0
    assert trained(tmp_path, zoo, zoo.student, min_ratio=50).stage_facts["discarded_updates"] == 4


def test_dropout_is_capped_while_training_only(tmp_path, zoo):
    one, other = (trained(tmp_path, zoo, None, max_dropout=0, seed=seed, data_seed=1) for seed in (1, 2))
    assert same_weights(one.model, other.model) and one.model.model.encoder.dropout == 0.1
    assert not same_weights(one.model, trained(tmp_path, zoo, None, seed=1, data_seed=1).model)


def test_a_lasting_store_is_filled_once(tmp_path, zoo, monkeypatch):
    settings = {"store": "compact", "store_dir": str(tmp_path / "kept")}
    first = trained(tmp_path / "one", zoo, zoo.good, **settings)
    monkeypatch.setattr(Store, "_records", None)
    assert same_weights(trained(tmp_path / "two", zoo, zoo.good, **settings).model, first.model)


@pytest.mark.parametrize("settings", [{"method": "ewc", "store_weight": 9}, {"method": "cl-nmt"}], ids=str)
def test_the_baselines_resume_in_mid_stage(settings, tmp_path, zoo):
    whole = trained(tmp_path, zoo, zoo.good, save_strategy="steps", save_steps=2, **settings)
    again = KATrainer(zoo.student, whole.args, train_dataset=pairs(0, 48), teacher=zoo.good)
    again.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    assert same_weights(again.model, whole.model)


class Fragile(Plain):
    """Runs out of memory once it is past its screening."""

    fails = False

    def forward(self, *ids):
        if self.fails and len(ids[0]) > 2:
            raise RuntimeError("out of memory")
        return super().forward(*ids)


def test_a_live_teacher_that_fails_is_skipped_and_retried_last(tmp_path, zoo, monkeypatch):
    module, real, order = Fragile(AutoModelForSeq2SeqLM.from_pretrained(zoo.good)), stages.train_candidate, []

    def watched(*more, **options):
        order.append(options["teacher"].name)
        if len(order) == 2:
            raise KeyboardInterrupt
        module.fails = True
        try:
            return real(*more, **options)
        finally:
            module.fails = False

    monkeypatch.setattr(stages, "train_candidate", watched)
    teachers = [Teacher(module, AutoTokenizer.from_pretrained(zoo.good)), zoo.good]
    given = {"args": arguments(tmp_path, adapt=False, guard=False, max_steps=2, store="live"), **corpora(test=False)}
    with pytest.raises(KeyboardInterrupt):
        accumulate(zoo.student, teachers, **given)
    history = accumulate(zoo.student, teachers, **given).history
    assert order == ["Fragile", zoo.good, zoo.good, "Fragile"]
    assert [stage.status for stage in history.stages[1:]] == ["failed", "kept", "failed"]


def test_test_sources_in_monolingual_text_are_named(tmp_path, zoo, caplog):
    accumulate(
        zoo.student, [], args=arguments(tmp_path, adapt=False), monolingual=sentences("en")[330:335], **corpora()
    )
    assert "5 test sources are in the monolingual text" in caplog.text

"""`auto`: what it measures, the recipe that follows, and the control."""

import copy
import json
import logging
from pathlib import Path

import pytest
import torch

from hf_ka import HfKaError, KATrainer, Teacher, accumulate
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.publishing.redaction import public_history
from hf_ka.teachers.backends import pretrained
from tests.runs import QUICK, arguments, corpora, run, same_weights, train_tiny
from tests.tiny import pairs, sentences

UNJUDGED = {"adapt": False, "guard": False, "max_steps": 4}


@pytest.fixture(scope="module")
def auto(tmp_path_factory, zoo):
    args = arguments(tmp_path_factory.mktemp("auto"), control=True, **QUICK)
    return args, accumulate(zoo.student, [zoo.good], args=args, **corpora())


def test_auto_records_its_choice_and_leaves_no_files(auto):
    stage = auto[1].history.stages[2]
    assert stage.kept and stage.settings["recipe"] == "mixture" and stage.settings["translations"]["spliced"] > 0
    assert stage.settings["mixture"] == [{"teacher": stage.label, "weight": round(stage.screening["weight"], 2)}]
    assert not (auto[1].output_dir / "work").exists()


def test_a_published_history_names_no_folder(auto, zoo):
    assert str(zoo.folder) in json.dumps(auto[1].history.stages[2].settings)
    assert str(zoo.folder) not in json.dumps(public_history(auto[1].history).to_dict())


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
    args, real, stops = copy.copy(auto[0]), KATrainer.train, ["stage-2", "control"]
    args.output_dir = str(tmp_path)

    def stopping(trainer, **options):
        part = Path(trainer.args.output_dir).name
        if part in stops:
            stops.remove(part)
            raise KeyboardInterrupt
        return real(trainer, **options)

    monkeypatch.setattr(KATrainer, "train", stopping)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            accumulate(zoo.student, [zoo.good], args=args, **corpora())
    resumed = accumulate(zoo.student, [zoo.good], args=args, **corpora())
    ours, theirs = (
        json.dumps([(s := r.history.stages[2]).settings, s.control, s.comparisons]) for r in (resumed, auto[1])
    )
    assert same_weights(resumed.model, auto[1].model) and ours == theirs


def gold_probabilities(folder, rows):
    """By stock transformers."""
    model, tokenizer = model_and_tokenizer(folder)
    found = []
    for row in rows["translation"]:
        batch = tokenizer(row["en"], text_target=row["de"], return_tensors="pt")
        found.append(model(**batch).logits[0].softmax(1).gather(1, batch["labels"].T).detach())
    return torch.cat(found)[:, 0]


def test_the_weight_is_the_best_on_dev_by_brute_force(tmp_path, zoo):
    stage = run(tmp_path, *zoo.specialists, **UNJUDGED).history.stages[1]

    p, q = (gold_probabilities(model, pairs(300, 330)) for model in zoo.specialists)
    weights = torch.linspace(0, 1, 1001)[:, None]
    likelihoods = (weights * q + (1 - weights) * p).log().mean(1)
    assert 0.05 < stage.screening["weight"] < 0.95
    assert stage.screening["weight"] == pytest.approx(float(weights[likelihoods.argmax()]), abs=0.005)
    assert stage.screening["mixture_gain"] == pytest.approx(float(likelihoods.max() - likelihoods[0]), abs=1e-4)


def test_the_loss_is_that_of_the_mixed_distribution(tmp_path, zoo):
    """One step of plain descent on all the pairs, against autograd on stock logits."""
    settings = {"optim": "sgd", "learning_rate": 0.01, "max_grad_norm": 0, "warmup_steps": 0, "splices": 0}
    settings |= {"max_steps": 1, "per_device_train_batch_size": 96, "label_smoothing_factor": 0, "store": "exact"}
    result = run(tmp_path, *zoo.specialists, **UNJUDGED | settings)
    facts = result.history.stages[1].settings
    weight = facts["mixture"][0]["weight"]

    (student, tokenizer), (teacher, _) = map(model_and_tokenizer, zoo.specialists)
    batch = tokenizer(sentences("en")[:96], text_target=sentences("de")[:96], padding=True, return_tensors="pt")
    is_token = batch["labels"] != tokenizer.pad_token_id
    log_p, log_q = (model(**batch).logits[is_token].log_softmax(1) for model in (student, teacher))
    mixed = (weight * log_q.exp() + (1 - weight) * log_p.exp()).detach()
    cross_entropy = torch.nn.functional.nll_loss(log_p, batch["labels"][is_token])
    (cross_entropy - facts["teacher_weight"] * (mixed * log_p).sum(1).mean()).backward()

    before, after = (model.model.decoder.layers[0].fc1.weight for model in (student, result.model))
    assert before.grad.abs().max() > 1e-2
    torch.testing.assert_close((before - after) / 0.01, before.grad, atol=1e-3, rtol=0)


def test_teachers_of_two_vocabularies_are_weighed_together(tmp_path, zoo):
    student, other = zoo.specialists
    stages = run(tmp_path, student, [zoo.foreign, other], **UNJUDGED | {"max_steps": 1}).history.stages
    assert [one["teacher"] for one in stages[2].settings["mixture"]] == [other, zoo.foreign]


def test_a_teacher_that_trails_teaches_beside_the_student(tmp_path, zoo):
    stage = run(tmp_path, *zoo.specialists, adapt=False, guard=False, screen_size=30).history.stages[1]
    assert stage.screening["verdict"] == "weak" and stage.settings["translations"]["spliced"] > 0

    before, after = (gold_probabilities(one, pairs(300, 330)) for one in (zoo.specialists[0], tmp_path / "model"))
    assert after.log().mean() - before.log().mean() > stage.screening["mixture_gain"] / 2


def test_teachers_without_distributions(tmp_path, zoo):
    answers = dict(zip(sentences("en"), sentences("de"), strict=True))
    oracle = Teacher(translate=lambda texts: [answers.get(text, "") for text in texts], name="oracle")
    (file := tmp_path / "system.de").write_text("\n".join(sentences("de")[:96]))
    stages = run(tmp_path / "run", zoo.student, [oracle, file], **UNJUDGED).history.stages[1:]
    assert [(one.settings["recipe"], one.settings["method"]) for one in stages] == [
        ("imitating", "kd"),
        ("gated", "ckd"),
    ]


def test_a_student_that_came_knowing_its_pairs_gets_a_higher_rate(tmp_path, zoo):
    by_heart = train_tiny(tmp_path / "by-heart", steps=120, data=pairs(0, 12))
    found = []
    for name, train in (("known", pairs(0, 12)), ("new", pairs(100, 160))):
        args = arguments(tmp_path / name, **UNJUDGED)
        history = accumulate(by_heart, [zoo.good], args=args, train_dataset=train, eval_dataset=pairs(300, 330)).history
        found.append(history.stages[1].settings)
    assert found[0]["memorised"] > 0.5 and found[1]["memorised"] < 0.25
    assert [one["learning_rate"] for one in found] == [4e-3, 1e-3]


def test_the_cost_is_told_before_it_is_spent(tmp_path, zoo, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "hf_ka")
    args = arguments(tmp_path, adapt=False, guard=False, patience=9)
    plan = accumulate(zoo.student, [zoo.good], args=args, dry_run=True, **corpora()).plan

    told, train = [], KATrainer.train
    monkeypatch.setattr(KATrainer, "train", lambda *a, **k: told.append(caplog.text) or train(*a, **k))
    stage = accumulate(zoo.student, [zoo.good], args=args, **corpora()).history.stages[1]

    assert f"about 192 new sources to translate, and {plan.steps[-1].updates} updates" in told[0]
    assert stage.steps == pytest.approx(plan.steps[-1].updates, rel=0.25)


def test_the_trainer_takes_ckd_by_default(tmp_path, zoo):
    assert KATrainer(zoo.student, arguments(tmp_path), teacher=zoo.good).args.method == "ckd"
    with pytest.raises(HfKaError, match="Set store_weight too"):
        KATrainer(zoo.student, arguments(tmp_path, teacher_weight=2), teacher=zoo.good)


@pytest.mark.parametrize("method, most_beams", [("auto", 4), ("ckd", 1)])
def test_only_auto_asks_a_teacher_for_beams(tmp_path, zoo, monkeypatch, method, most_beams):
    asked, translate = set(), pretrained.translate

    def watched(*given, num_beams=1, **options):
        asked.add(num_beams)
        return translate(*given, num_beams=num_beams, **options)

    monkeypatch.setattr(pretrained, "translate", watched)
    run(tmp_path, zoo.student, [zoo.good], method=method, splices=0.5, **UNJUDGED)
    assert max(asked) == most_beams

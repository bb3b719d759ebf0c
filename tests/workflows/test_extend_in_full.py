"""`extend` with teachers, unlabelled and back-translated text."""

import pytest

from hf_ka import HfKaError, Teacher, extend
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.history.stage import Stage
from tests.runs import arguments, trained_text, write_corpora
from tests.tiny import pairs, sentences

OLD, NEW = {"en-de": pairs(0, 100)}, {"en-ru": pairs(0, 20, target="ru")}
DEV = {"en-de": pairs(300, 330), "en-ru": pairs(300, 330, target="ru")}


def dictionary(source, target):
    answers = dict(zip(sentences(source), sentences(target), strict=True))
    return Teacher(translate=lambda texts: [answers.get(text, "") for text in texts], name=f"{source}-{target}")


def test_back_translation_and_a_teacher_serve_the_new_pair_alone(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch)
    args = arguments(tmp_path, num_train_epochs=5, learning_rate=1e-2, generation_max_length=60, eval_steps=999)
    args.tolerance = 100
    given = {"old": OLD, "new": NEW, "args": args, "eval_dataset": DEV, "monolingual": sentences("en")[150:300]}
    given |= {"target_monolingual": sentences("ru")[100:150], "reverse_model": dictionary("ru", "en")}

    plan = extend(zoo.good, teachers=dictionary("en", "ru"), dry_run=True, **given).plan
    assert [step.name for step in plan.steps[1:]] == ["training", "back-translate", "adaptation", "en-ru"]

    first = extend(zoo.good, **given).history.stages
    result = extend(zoo.good, teachers=dictionary("en", "ru"), **given)
    *earlier, taught = result.history.stages
    assert earlier == first and [stage.kind for stage in first] == ["initial", "surgery", "extend", "adapt"]
    assert taught.kept and taught.dev.pairs["en-ru"].chrf > first[2].dev.pairs["en-ru"].chrf

    by_pair = {pair: {source for part, source, _ in seen if part.pair == pair} for pair in DEV}
    assert by_pair["en-de"] == set(sentences("en")[:100])
    assert by_pair["en-ru"] >= set(sentences("en")[100:300])
    assert [change["name"] for change in result.verdict.sets] == ["en-de", "en-ru"]
    assert "en-ru" in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_takes_a_teacher_and_unlabelled_text(tmp_path, zoo):
    write_corpora(tmp_path), write_corpora(tmp_path, target="fr")
    (tmp_path / "more.en").write_text("\n".join(sentences("en")[100:140]))
    command = f"extend --model {zoo.good} --old en-de={tmp_path}/train --new en-fr={tmp_path}/train"
    command += f" --teacher {zoo.two_pairs} --monolingual {tmp_path}/more.en --output-dir {tmp_path}/run"
    assert main([*command.split(), "--max-steps=2", "--generation-max-length=30", "--screen-size=8"]) == 0

    stage = History.load(tmp_path / "run/history.json").stages[3]
    assert stage.screening["pairs"] == ["en-fr"] and stage.settings["recipe"] == "mixture"
    assert stage.settings["translations"]["unlabelled"] > 20


def test_a_teacher_of_the_old_pairs_is_refused_before_any_work(tmp_path, zoo):
    with pytest.raises(HfKaError, match="none of the new pairs"):
        extend(
            zoo.good, old=OLD, new=NEW, args=arguments(tmp_path / "run"), teachers=Teacher(zoo.good, pairs=["en-de"])
        )
    assert not (tmp_path / "run").exists()


def test_after_a_loss_past_the_tolerance_the_old_pairs_are_held_to_what_is_left():
    for settings, held_to in (({}, 0), ({"passed": False}, 2)):
        history = History(stages=[Stage(0, "initial", "reference"), Stage(2, "extend", "kept", settings=settings)])
        assert history.baseline.index == held_to

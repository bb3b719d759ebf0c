"""Text in the target language becomes training pairs, through a reverse model that is given, found or trained."""

import json

import pytest

from hf_ka import HfKaError, KATrainer, Teacher
from hf_ka.cli.main import main
from hf_ka.models.codec import codec_for
from hf_ka.models.reversing import turned_codec
from hf_ka.publishing.licenses import license_warnings
from hf_ka.publishing.redaction import public_history
from tests.runs import run, same_weights, train_tiny, trained_text, write_corpora
from tests.tiny import pairs, save_tiny, sentences, tiny

ENGLISH_OF = dict(zip(sentences("de"), sentences("en"), strict=True))
GERMAN = sentences("de")[96:300]
BRIEF = {"max_steps": 1, "guard": False}


def dictionary(texts):
    return [ENGLISH_OF[text] for text in texts]


@pytest.fixture
def seen(zoo, monkeypatch):
    assert zoo.student  # its own training must not count
    return trained_text(monkeypatch)


def backwards(start, stop):
    return {"de-en": pairs(start, stop, "de", "en")}


def test_the_pairs_are_learned_in_the_right_direction_and_without_dev(tmp_path, zoo, seen, caplog):
    with_dev_and_test = sentences("de")[96:360]
    data = {"target_monolingual": with_dev_and_test, "reverse_model": Teacher(translate=dictionary, name="/my/dict")}
    result = run(tmp_path, zoo.student, data=data, **BRIEF)

    learned = [(source, target) for _, source, target in seen]
    made = range(96, 300)
    assert learned == [(sentences("en")[row], sentences("de")[row]) for row in [*range(96), *made]]
    assert "Left out 60 target-language lines" in caplog.text

    assert result.history.best.settings["translations"] == {"back-translated": 204}
    assert "licence of the teacher /my/dict is unknown" in license_warnings(result.history)[0]
    assert "/my/" not in json.dumps(public_history(result.history).to_dict())
    assert not (tmp_path / "back-translation").exists()


def test_flawed_translations_are_dropped(tmp_path, zoo):
    flawed = {GERMAN[0]: "", GERMAN[1]: GERMAN[1], GERMAN[2]: sentences("en")[300]}
    reverse = Teacher(translate=lambda texts: [flawed.get(text, ENGLISH_OF[text]) for text in texts], name="flawed")
    stage = run(
        tmp_path, zoo.student, data={"target_monolingual": GERMAN, "reverse_model": reverse}, **BRIEF
    ).history.best
    assert stage.settings["translations"] == {
        "empty": 1,
        "copied": 1,
        "in a dev, keep or test set": 1,
        "back-translated": 201,
    }


def test_a_teacher_that_knows_the_direction_is_used(tmp_path, zoo):
    teachers = [
        zoo.good,
        Teacher(translate=list, name="copies"),
        Teacher(translate=dictionary, pairs="de-en", name="ours"),
    ]
    history = run(tmp_path, zoo.student, teachers, {"target_monolingual": GERMAN}, **BRIEF).history
    assert history.stages[1].settings["reverse_model"]["name"] == "ours"


def test_a_student_that_knows_it_is_used(tmp_path, caplog):
    caplog.set_level("INFO", "hf_ka")
    student = train_tiny(tmp_path / "both", "nllb", steps=150, data={"en-de": pairs(0, 96), **backwards(0, 96)})
    run(tmp_path / "run", student, data={"target_monolingual": GERMAN}, **BRIEF)
    assert "pairs made by the student" in caplog.text


def test_else_one_is_trained_and_a_stopped_run_ends_the_same(tmp_path, zoo, seen, monkeypatch):
    data = {"target_monolingual": GERMAN}
    settings = {"num_train_epochs": 8, "learning_rate": 1e-2}
    whole = run(tmp_path / "whole", zoo.student, data=data, **settings)

    made = [(source, target) for _, source, target in seen if target in GERMAN]
    right_words = [len(set(source.split()) & set(ENGLISH_OF[target].split())) for source, target in made]
    assert len(made) > 150 and sum(right_words) / len(made) > 3
    assert whole.verdict == "better" and "reverse_model" not in whole.history.best.settings

    trainings = []
    real = KATrainer.train

    def train(self, **options):
        trainings.append(self.args.output_dir.endswith("reverse"))
        if trainings == [True, False]:
            raise KeyboardInterrupt
        return real(self, **options)

    monkeypatch.setattr(KATrainer, "train", train)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "stopped", zoo.student, data=data, **settings)
    assert same_weights(run(tmp_path / "stopped", zoo.student, data=data, **settings).model, whole.model)
    assert trainings == [True, False, False]


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb", "mbart50"])
def test_a_turned_model_reads_the_target_language_as_it_wrote_it(family):
    model, tokenizer = tiny(family)
    forward = codec_for(model.config, tokenizer, "en-de")
    turned = turned_codec(forward)

    assert turned.decode_targets(turned.encode_targets(sentences("en")[:5])) == sentences("en")[:5]
    if family == "t5":
        assert turned.direction.prefix == "translate German to English: "
    else:
        assert turned.encode_sources(GERMAN[:5]) == forward.encode_targets(GERMAN[:5])


def test_what_cannot_work_is_refused_by_name(tmp_path, zoo):
    def refused(message, student=zoo.student, settings=BRIEF, **data):
        with pytest.raises(HfKaError, match=message):
            run(tmp_path / message[:9], student, data=data, **settings)

    refused("does not translate de-en", target_monolingual=GERMAN, reverse_model=zoo.good)
    refused("needs text to back-translate", reverse_model=zoo.good)
    refused("none is left", target_monolingual=sentences("de")[300:330])
    refused("Start one that adapts", settings={"adapt": False}, target_monolingual=GERMAN)
    refused("Give --reverse-model", save_tiny(tmp_path / "two", "marian-separate"), target_monolingual=GERMAN)


def test_the_command_takes_the_flags_and_knows_its_pairs_without_them(tmp_path, zoo, capsys):
    reverse = train_tiny(tmp_path / "reverse", "t5", steps=150, data=backwards(0, 300))
    (tmp_path / "more.de").write_text("\n".join(GERMAN), "utf-8")
    words = ["accumulate", "--student", zoo.student, *write_corpora(tmp_path), "--max-steps=1", "--use-cpu"]
    words += ["--output-dir", str(tmp_path / "run")]

    assert main([*words, "--target-monolingual", str(tmp_path / "more.de"), "--reverse-model", reverse]) == 0
    history = json.loads((tmp_path / "run/history.json").read_text())
    assert history["stages"][1]["settings"]["translations"]["back-translated"] > 150
    assert main(words) == 0 and "no new round begins" in capsys.readouterr().err


@pytest.mark.parametrize(("keyword", "wrong"), [("monolingual", "de"), ("target_monolingual", "ru")])
def test_unlabelled_text_in_another_language_is_named_before_any_work(tmp_path, zoo, keyword, wrong):
    lines = [" ".join(sentences(wrong)[row : row + 3]) for row in range(96, 150)]
    with pytest.raises(HfKaError, match="sampled sentences look like another language"):
        run(tmp_path, zoo.student, data={keyword: lines, "dry_run": True})

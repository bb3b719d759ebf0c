"""A run with source text, a teacher and a dev set, and no training pairs."""

import pytest

from hf_ka import HfKaError, Teacher, accumulate
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.run.run import Run
from tests.runs import arguments, trained_text, write_corpora
from tests.tiny import pairs, sentences

TEXT = {"eval_dataset": pairs(300, 330), "monolingual": sentences("en")[:305]}


@pytest.mark.parametrize("settings", [{}, {"method": "ckd", "splices": 1}, {"transfer": "sequence"}], ids=str)
def test_it_learns_the_sources_and_never_dev(tmp_path, zoo, monkeypatch, settings):
    seen = trained_text(monkeypatch)
    args = arguments(tmp_path, learning_rate=5e-3, num_train_epochs=3, eval_steps=999, **settings)
    result = accumulate(zoo.student, [zoo.good], args=args, **TEXT)

    assert [stage.kind for stage in result.history.stages] == ["initial", "teacher"] and result.verdict == "better"
    sources = {source for _, source, _ in seen}
    assert len(sources) > 250 and sources <= set(sentences("en")[:300])


def test_a_teacher_that_trails_and_gives_no_distributions_is_skipped(tmp_path, zoo):
    answers = dict(zip(sentences("en"), sentences("de"), strict=True))
    curt = Teacher(translate=lambda texts: [answers.get(text, text)[:-9] for text in texts], name="curt")
    stage = accumulate(zoo.good, [curt], args=arguments(tmp_path, min_ratio=0), **TEXT).history.stages[1]
    assert stage.status == "skipped" and "without training pairs" in stage.reason


def test_from_the_command_line_with_a_dry_run_first(tmp_path, zoo, capsys):
    write_corpora(tmp_path)
    command = f"accumulate --student {zoo.student} --teacher {zoo.good} --monolingual {tmp_path}/train.en"
    command += f" --dev en-de={tmp_path}/dev --output-dir {tmp_path}/run --screen-size 16 --generation-max-length 40"

    assert main([*command.split(), "--dry-run"]) == 0
    plan = capsys.readouterr().out
    assert "monolingual: 96 sentences" in plan and "train en-de" not in plan and "adaptation" not in plan

    assert main(command.split()) == main(command.split()) == 0
    assert [stage.steps > 0 for stage in History.load(tmp_path / "run/history.json").stages] == [False, True]


@pytest.mark.parametrize(
    "change, settings, message",
    [
        ({"monolingual": None}, {}, "needs all of"),
        ({"eval_dataset": None}, {}, "needs all of"),
        ({"teachers": []}, {}, "needs all of"),
        ({}, {"control": True}, "need training pairs"),
        ({"monolingual": sentences("en")[300:330]}, {}, "none is left"),
        ({"target_monolingual": sentences("de")[:9]}, {}, "beside training pairs"),
    ],
)
def test_what_it_lacks_is_named_before_any_work(tmp_path, zoo, change, settings, message):
    with pytest.raises(HfKaError, match=message):
        accumulate(zoo.student, args=arguments(tmp_path / "run", **settings), **{"teachers": zoo.good} | TEXT | change)
    assert not (tmp_path / "run").exists()


def test_replayed_sources_that_loop_are_left_out_and_two_dev_sets_add_no_text(tmp_path, zoo, monkeypatch):
    # How often a toy model loops differs between processors, so its answers are given: the first ten loop.
    english, french = sentences("en")[:100], sentences("fr")[:100]
    answers = dict(zip(english, ["le chien " * 8] * 10 + french[10:], strict=True))
    seen, asked = trained_text(monkeypatch), []

    def translations(run, load, name, sources):
        asked.extend(sources)
        return [answers[source] for source in sources]

    monkeypatch.setattr(Run, "_translate", translations)
    dev = {"en-de/a": pairs(300, 305), "en-de/b": pairs(305, 310)}
    args = arguments(tmp_path, max_steps=1)
    accumulate(zoo.two_pairs, [zoo.good], args=args, eval_dataset=dev, monolingual=english, replay={"en-fr": english})

    assert 90 <= sum(part.pair == "en-de" for part, _, _ in seen) <= 100  # less the teacher's flawed ones
    assert asked == english
    replayed = [(source, target) for part, source, target in seen if part.pair == "en-fr"]
    assert replayed == list(zip(english[10:], french[10:], strict=True))

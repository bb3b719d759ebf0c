"""What a user may get wrong about keep sets, replay and a metric, or may do to a run folder by hand."""

import copy
import re
import shutil

import pytest
from transformers import AutoTokenizer

from hf_ka import HfKaError, extend
from hf_ka.cli.main import main
from hf_ka.history.facts import stage_rows
from hf_ka.models.codec import codec_for
from hf_ka.models.known_pairs import other_directions
from hf_ka.models.loading import load_model, model_and_tokenizer
from hf_ka.publishing.hub import find_releases
from hf_ka.run import folder as run_folder
from tests.runs import arguments, run, same_weights
from tests.tiny import pairs, sentences, tiny

BRIEF = {"guard": False, "max_steps": 2}
DRY = {"dry_run": True}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, zoo):
    return run(tmp_path_factory.mktemp("run"), zoo.student, [zoo.good], **BRIEF)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished.output_dir, tmp_path / "run")


def test_a_student_without_its_weights_counts_as_deleted(copied, finished, capsys):
    (copied / "students/stage-1/model.safetensors").unlink()

    assert main(["rollback", str(copied), "--to", "1"]) == 1 and "has been deleted" in capsys.readouterr().err
    assert same_weights(load_model(copied / "model"), finished.model)
    assert [release.tag for release in find_releases(copied)] == ["stage-2"]


def test_a_rollback_that_was_killed_is_finished_by_repeating_it(copied, zoo, monkeypatch):
    update = run_folder.update_model_folder

    def killed_at_the_copy(student, model):
        if student.name == "stage-0":
            raise KeyboardInterrupt
        return update(student, model)

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "update_model_folder", killed_at_the_copy)
        assert main(["rollback", str(copied), "--to", "0"]) == 130

    assert main(["rollback", str(copied), "--to", "0"]) == 0
    assert same_weights(load_model(copied / "model"), load_model(zoo.student))
    assert "is the student of stage 0 again" in (copied / "report.html").read_text()


def test_an_earlier_student_copied_into_the_model_folder_is_not_replaced_in_silence(copied, finished, zoo, caplog):
    run(copied, zoo.student, [zoo.good], **BRIEF)
    assert "another student's" not in caplog.text

    shutil.copytree(copied / "students/stage-1", copied / "model", dirs_exist_ok=True)
    assert same_weights(run(copied, zoo.student, [zoo.good], **BRIEF).model, finished.model)
    assert "held another student's model.safetensors, and holds stage 2 again" in caplog.text


def test_a_dry_run_refuses_a_run_that_could_not_go_on(copied, zoo):
    shutil.rmtree(copied / "students")
    (copied / "model/model.safetensors").unlink()
    with pytest.raises(HfKaError, match="stage-2 is gone"):
        run(copied, zoo.student, [zoo.good, zoo.good], DRY, **BRIEF)


def test_a_dry_run_asks_for_about_the_dev_size_that_the_run_does(tmp_path, zoo, caplog):
    data = {"eval_dataset": pairs(150, 400), "test_dataset": None}
    for more in (DRY, {}):
        run(tmp_path, zoo.student, data=data | more, max_steps=1)

    from_sample, from_all = map(int, re.findall(r"Dev has 250 sentences, .* about (\d+)", caplog.text))
    assert from_sample == pytest.approx(from_all, rel=0.3)


@pytest.mark.parametrize("role", ["keep", "replay"])
def test_old_text_in_a_direction_that_the_model_lacks_is_refused(tmp_path, zoo, role):
    backwards = {role: {"de-en": pairs(200, 300, "de", "en")}}
    with pytest.raises(HfKaError, match="translates en to de, not de to en"):
        run(tmp_path, zoo.student, data=backwards)
    with pytest.raises(HfKaError, match="translates en to de, not de to en"):
        extend(zoo.student, new={"en-ru": pairs(0, 60, target="ru")}, args=arguments(tmp_path), **backwards)

    assert run(tmp_path, zoo.student, data=backwards | DRY, allow_new_direction=True).plan


def test_replayed_text_in_another_language_is_refused(tmp_path, zoo):
    assert run(tmp_path, zoo.student, data={"replay": sentences("en")[100:200]} | DRY).plan
    with pytest.raises(HfKaError, match="The replayed sources of en-de should be English"):
        run(tmp_path, zoo.student, data={"replay": sentences("de")[100:200]} | DRY)


def test_file_names_are_not_replayed_as_sentences(tmp_path, zoo):
    file = tmp_path / "old.en"
    file.write_text("\n".join(sentences("en")[100:200]))
    with pytest.raises(HfKaError, match="list of file names"):
        run(tmp_path / "run", zoo.student, data={"replay": [str(file)]})


def test_the_surgery_spares_replayed_pairs_as_it_does_old_ones(tmp_path, zoo):
    def vocabulary(**old_text):
        dev = {"en-de": pairs(300, 310), "en-ru": pairs(300, 310, target="ru")}
        new = {"en-ru": pairs(0, 60, target="ru")}
        result = extend(zoo.good, new=new, args=arguments(tmp_path), eval_dataset=dev, dry_run=True, **old_text)
        return result.tokenizer.get_vocab()

    german = {"en-de": pairs(100, 200)}
    assert vocabulary(replay=german) == vocabulary(old=german) != vocabulary()


def test_the_table_shows_a_keep_set_before_the_surgery(tmp_path, zoo):
    args = arguments(tmp_path, **BRIEF)
    result = extend(zoo.good, new={"en-ru": pairs(0, 60, target="ru")}, args=args, keep={"en-de": pairs(200, 400)})

    header, _, before_surgery, *_ = stage_rows(result.history)
    assert before_surgery[header.index("Pair")] == "en-de"
    assert before_surgery[header.index("keep BLEU")] == f"{result.verdict.sets[1]['before']:.2f}"


def test_a_metric_that_fails_on_a_part_of_a_set_still_works(tmp_path, zoo):
    def dogs_found(hypotheses, references):
        found = ["Hund" in ours for ours, theirs in zip(hypotheses, references, strict=True) if "Hund" in theirs]
        return sum(found) / len(found)

    start, adapted = run(tmp_path, zoo.student, metric=dogs_found).history.stages
    assert 0 <= start.dev.score <= 1 and 0 <= adapted.dev.score <= 1


def test_a_metric_that_is_a_sum_gets_the_interval_of_its_mean_times_the_sentences(tmp_path, zoo):
    def total(hypotheses, references):
        both = zip(hypotheses, references, strict=True)
        return sum(len(set(ours.split()) & set(theirs.split())) for ours, theirs in both)

    def mean(hypotheses, references):
        return total(hypotheses, references) / len(references)

    by_total, by_mean = (
        run(tmp_path / metric.__name__, zoo.student, metric=metric, guard=False).verdict.sets[0]
        for metric in (total, mean)
    )
    assert by_mean["low"] < by_mean["high"]
    assert [by_total["low"], by_total["high"]] == pytest.approx([30 * by_mean["low"], 30 * by_mean["high"]])


def test_a_push_says_that_it_leaves_out_an_edit(copied, caplog):
    find_releases(copied)
    assert "left out" not in caplog.text

    (copied / "model/generation_config.json").write_text('{"num_beams": 4}')
    find_releases(copied)
    assert "Your changes to generation_config.json" in caplog.text


def test_beams_and_tidied_spaces_that_the_model_came_with(tmp_path, zoo):
    model, tokenizer = model_and_tokenizer(zoo.student)
    model.generation_config.num_beams = 4
    tokenizer.clean_up_tokenization_spaces = True

    result = run(tmp_path, model, data={"tokenizer": tokenizer}, **BRIEF)
    assert "Decoding: beam 4" in str(result)
    assert not AutoTokenizer.from_pretrained(tmp_path / "model").clean_up_tokenization_spaces
    assert tokenizer.clean_up_tokenization_spaces


def test_a_script_or_a_region_with_a_tag_of_its_own_is_another_pair():
    model, tokenizer = tiny("marian")
    tokenizer = copy.deepcopy(tokenizer)
    tags = ["deu", "deu_CH", "cmn_Hans", "cmn_Hant"]
    tokenizer.encoder |= {f">>{tag}<<": 1000 + place for place, tag in enumerate(tags)}

    german = codec_for(model.config, tokenizer, "en-de").direction
    others = other_directions(model.config, tokenizer, [german], [german])
    assert [other.prefix for other in others] == [f">>{tag}<< " for tag in tags[1:]]
    assert [codec_for(model.config, tokenizer, other.pair).direction for other in others] == others


def test_a_metric_command_must_be_one_string(tmp_path, zoo):
    with pytest.raises(HfKaError, match="must be one string"):
        run(tmp_path, zoo.student, metric_command=["python", "score.py"])

"""The direction and the language codes that a run starts with, and goes on with."""

import pytest

from hf_ka import HfKaError, Teacher, accumulate
from hf_ka.cli.main import main
from hf_ka.models import directions
from tests.runs import arguments, write_corpora
from tests.tiny import save_tiny, sentences


def test_a_direction_that_the_student_lacks_needs_a_flag_to_start_but_not_to_go_on(tmp_path, capsys):
    words = ["accumulate", "--student", save_tiny(tmp_path / "en-de"), *write_corpora(tmp_path, "de", "en")]
    words += ["--output-dir", str(tmp_path / "run"), "--no-adapt", "--use-cpu", "--generation-max-length=4"]

    assert main(words) == 1 and not (tmp_path / "run").exists()
    assert "--allow-new-direction" in capsys.readouterr().err
    assert main([*words, "--allow-new-direction"]) == 0
    assert main(words) == 0


def test_a_stored_run_keeps_a_code_that_a_new_one_would_be_refused(tmp_path, monkeypatch):
    rows = [{"en": source, "zh-TW": target} for source, target in zip(sentences("en"), sentences("de"), strict=True)]
    student = save_tiny(tmp_path / "student", "mbart50")

    def run(folder, teachers=()):
        args = arguments(folder, target_lang="zh-TW", adapt=False, generation_max_length=4, allow_new_direction=True)
        return accumulate(student, teachers, args=args, train_dataset=rows[:16], eval_dataset=rows[16:20])

    with monkeypatch.context() as as_released:
        as_released.setattr(directions, "pick_code", lambda label, *_: {"en": "en_XX"}.get(label, "zh_CN"))
        run(tmp_path / "run")

    assert (
        run(tmp_path / "run", [Teacher(translate=list, name="copies")]).history.directions["en:zh-TW"]["target_code"]
        == "zh_CN"
    )
    with pytest.raises(HfKaError, match="Traditional"):
        run(tmp_path / "new")

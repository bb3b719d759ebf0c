"""A run names unfit text before it trains, and screening names a teacher's wrong language."""

import pytest

from hf_ka import HfKaError, Teacher, accumulate, extend, screen
from tests.runs import arguments, run
from tests.tiny import pairs, sentences, tiny


def with_sides(sources, targets):
    return {"en-de": list(zip(sentences(sources)[:60], sentences(targets)[:60], strict=True))}


def test_accumulate_and_extend_refuse_swapped_sides(tmp_path):
    model, tokenizer = tiny("t5")
    data = with_sides("de", "en")
    with pytest.raises(HfKaError, match="The two sides of en-de are swapped in the training data"):
        accumulate(model, [], tokenizer=tokenizer, args=arguments(tmp_path / "a"), train_dataset=data)
    with pytest.raises(HfKaError, match="swapped in the test data"):
        run(
            tmp_path / "a",
            model,
            data={
                "tokenizer": tokenizer,
                "test_dataset": list(zip(sentences("de")[330:], sentences("en")[330:], strict=True)),
            },
        )

    new = {"en-fr": pairs(0, 60, target="fr")}
    with pytest.raises(HfKaError, match="The two sides of en-de are swapped"):
        extend(model, tokenizer, old=data, new=new, args=arguments(tmp_path / "a"))
    assert not (tmp_path / "a").exists()


def test_screening_names_the_language_that_a_teacher_writes(tmp_path, caplog):
    model, tokenizer = tiny()
    french = dict(zip(sentences("en"), sentences("fr"), strict=True))
    teacher = Teacher(translate=lambda texts: [french.get(text, text) for text in texts], name="lost")

    data = {"train_dataset": pairs(), "eval_dataset": pairs(300, 330)}
    screen(model, [teacher], tokenizer=tokenizer, args=arguments(tmp_path), **data)
    assert "'lost' should write German" in caplog.text and "mostly French" in caplog.text


def test_control_characters_reach_no_log_handler(tmp_path, zoo, caplog):
    caplog.set_level("INFO", "hf_ka")
    run(tmp_path, zoo.student, [Teacher(zoo.random, name="red\x1b[31m")], adapt=False)
    assert "red [31m" in caplog.text and not any("\x1b" in message for message in caplog.messages)

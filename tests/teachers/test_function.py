import pytest

from hf_ka import HfKaError, Teacher, accumulate, screen
from hf_ka.errors import TeacherError
from tests.chat_server import GERMAN
from tests.runs import PLAIN_STEP, QUICK, arguments, corpora, trained
from tests.teachers.asking import translations
from tests.tiny import pairs, tiny


def glossary(sources):
    return [GERMAN.get(source) for source in sources]


def test_a_function_teaches_once(tmp_path, zoo):
    for _ in range(2):
        args = arguments(tmp_path, adapt=False, **QUICK)
        _, stage = accumulate(zoo.student, glossary, args=args, **corpora(test=False)).history.stages
    assert stage.label == "glossary" and stage.screening["score"] == pytest.approx(100)
    assert stage.settings["translations"]["better"] > 0


def test_two_functions_do_not_share_cached_translations(tmp_path):
    silent = Teacher(translate=lambda sources: [""] * len(sources), name="silent")
    settings = {**PLAIN_STEP, "store_dir": str(tmp_path / "kept")}
    counts = [trained(tmp_path, *tiny(), one, **settings).stage_facts["translations"] for one in (glossary, silent)]
    assert [count.get("better", 0) for count in counts] == [8, 0]


@pytest.mark.parametrize("returned", ["ab", ["a"], [1, 2], None, {"a": 1, "b": 2}])
def test_a_wrong_result_is_named(returned):
    with pytest.raises(TeacherError, match="a string for each of 2 sources"):
        translations(Teacher(translate=lambda sources: returned, name="odd"), ["a", "b"])


def test_a_function_that_raises_fails_alone(tmp_path, zoo):
    def offline(sources):
        raise ConnectionError("no network")

    found = screen(zoo.student, [offline, glossary], args=arguments(tmp_path), **corpora(test=False))
    assert [(one.teacher, one.verdict) for one in found] == [("glossary", "useful"), ("offline", "failed")]
    assert "ConnectionError: no network" in found[1].reason


def test_a_function_needs_a_name_and_one_target_language(tmp_path):
    with pytest.raises(HfKaError, match="Give the teacher a name"):
        Teacher(translate=lambda sources: sources)
    with pytest.raises(HfKaError, match="option `pairs`"):
        trained(tmp_path, *tiny("t5"), glossary, {"en-de": pairs(0, 4), "en-fr": pairs(0, 4, target="fr")})

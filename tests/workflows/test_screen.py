import pytest

from hf_ka import Teacher, screen, view_tokens
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.steps.diagnosis import diagnose
from tests.runs import arguments, corpora, train_tiny
from tests.tiny import pairs, sentences, tiny


def test_a_teacher_that_leads_on_dev_is_useful_whatever_its_ratio(tmp_path, zoo):
    """No ratio reaches this r, as none does against a student that knows its training pairs by heart."""
    data = {"train_dataset": pairs(0, 60), "eval_dataset": pairs(300, 330)}
    found = screen(zoo.student, [zoo.good, zoo.random], args=arguments(tmp_path, min_ratio=1e6), **data)
    assert [one.verdict for one in found] == ["useful", "useless"] and found[0].beneficial < 1


def test_verdicts_and_order(tmp_path, zoo):
    french = [{"en": row["en"], "de": row["fr"]} for row in pairs(0, 300, target="fr")["translation"]]
    backwards, broken = tiny(), tiny()
    backwards[1].source_lang, backwards[1].target_lang = "de", "en"
    broken[0].lm_head.weight.data[3] = float("nan")
    teachers = {
        "useless": zoo.random,
        "wrong language": train_tiny(tmp_path / "french", steps=150, data=french),
        "wrong direction": Teacher(*backwards, name="backwards"),
        "shuffled": Teacher(zoo.good, shuffle=True),
        "failed": Teacher(*broken, name="broken"),
        "weak": zoo.student,
        "useful": zoo.foreign,
    }
    found = screen(
        zoo.student, teachers.values(), args=arguments(tmp_path / "run", screen_size=30, method="ckd"), **corpora(False)
    )
    assert {one.verdict: one.teacher for one in found} == {v: Teacher.of(t).name for v, t in teachers.items()}
    assert [one.verdict for one in found[:2]] == ["useful", "weak"]
    assert found[0].score > found[0].student_score and 0.8 < found[0].coverage < 1 and found[0].beneficial > 0.5
    assert "wrong language" in str(found) and not (tmp_path / "run").exists()


def test_a_wrong_direction_that_nothing_declares():
    sources, references = sentences("en")[:30], sentences("de")[:30]
    english = dict(zip(references, sources, strict=True))
    verdict = diagnose(sources, references, sources, sentences("de")[30:], lambda texts: [english[t] for t in texts])
    assert verdict[0] == "wrong direction"
    assert diagnose(sources, references, sources, sentences("de")[30:], list)[0] == "wrong language"


def test_the_token_view_against_stock_logits(zoo):
    source, target = "the dog sees <b>a tree.", "der Hund sieht einen Baum."
    view = view_tokens(zoo.student, zoo.good, source, target, source_lang="en", target_lang="de", alpha=0.5)
    (student, tokenizer), (teacher, _) = model_and_tokenizer(zoo.student), model_and_tokenizer(zoo.good)
    batch = tokenizer(source, text_target=target, return_tensors="pt")
    p, q = (model(**batch).logits[0].softmax(1).detach() for model in (student, teacher))
    for i, (row, gold) in enumerate(zip(view.rows, batch["labels"][0].tolist(), strict=True)):
        kl = float((q[i] * (q[i] / p[i]).log()).sum())
        assert (row.teacher_probability, row.student_probability, row.kl) == pytest.approx(
            (float(q[i, gold]), float(p[i, gold]), kl), abs=1e-4
        )
        assert row.action == ("learn" if q[i, gold] >= p[i, gold] else "against" if kl < 0.5 else "ignore")
        assert row.teacher_candidates[0][0] == tokenizer.convert_ids_to_tokens(int(q[i].argmax()))
    assert "<b>a" in str(view) and "&lt;b&gt;a" in view._repr_html_()

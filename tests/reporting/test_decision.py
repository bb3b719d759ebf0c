"""The parts of the page that come before the details: the verdict, the domains, the teachers and the sentences."""

import re
import tarfile
from pathlib import Path

import pytest

from hf_ka.history.examples import read_examples
from hf_ka.history.history import History
from hf_ka.history.rollback import roll_back
from hf_ka.reporting import page
from hf_ka.reporting.sentences import changed_sentences
from tests import samples
from tests.reporting.test_page import Page

NEW, OLD = "The new text, before and after", "The old text, before and after"
TEACHERS, SENTENCES = "What each teacher added", "Sentences that changed"
BETTER = "Verdict: better than the model as it came"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take most of the time, and are tested with the whole page."""
    for name in ("score_plots", "training_plots", "vocabulary_plots"):
        monkeypatch.setattr(page, name, lambda *_: [])


def parts(history, examples=None):
    """The text under each heading, in order."""
    _, *pieces = re.split("<h2>(.*?)</h2>", page.render_fragment(history, examples or {}))
    texts = [" ".join(Page(html).text.split()) for html in pieces[1::2]]
    return dict(zip(pieces[::2], texts, strict=True))


def change(split, name, before, after, before_stage=0):
    gain = after - before
    outcome = "better" if gain > 1 else "no measurable change"
    figures = {"before": before, "after": after, "low": gain - 1, "high": gain + 1, "p": 0.01, "outcome": outcome}
    return {"split": split, "name": name, "before_stage": before_stage, "past_tolerance": False, **figures}


def lead(difference):
    return {"metric": "bleu", "difference": difference, "p": 0.01, "low": difference - 0.5, "high": difference + 0.5}


def judged(*more_changes, teacher="acme/good"):
    history = samples.accumulation(teacher)
    history.setup = {"training data": {"en-de": "digest"}}
    history.best.changes = [change("test", "en-de", 18.5, 24.0), *more_changes]
    history.best.credits = [{"stage": 2, "split": "test", "name": "en-de", "previous": lead(1.5), "control": lead(1.0)}]
    return history


def stored(outputs, pair="en-de", reference="Die Datei speichern."):
    rows = [{"pair": pair, "source": f"Line {i}", "reference": reference, "output": o} for i, o in enumerate(outputs)]
    return {"translations": rows[:1], "token_views": [], "samples": {"dev": rows}}


def test_the_page_reads_from_the_verdict_to_the_details():
    assert list(parts(judged(), samples.examples())) == [
        BETTER, NEW, OLD, TEACHERS, SENTENCES, "Stages", "Token by token"
    ]  # fmt: skip


def test_keep_sets_and_untaught_pairs_are_the_old_text():
    found = parts(judged(change("keep", "en-de", 30, 29.8), change("dev", "en-fr", 40, 40) | {"is_old": True}))
    assert "New text: better on test en-de. Old text: no measurable change on keep en-de, dev en-fr." in found[BETTER]
    assert "18.50 → 24.00 better +5.50 (95% interval +4.50 to +6.50)" in found[NEW] and "en-fr" not in found[NEW]
    assert "30.00 → 29.80" in found[OLD] and "dev en-fr" in found[OLD] and "No references watched" not in found[OLD]


def test_an_unwatched_old_domain_is_said_plainly():
    found = parts(judged())
    assert "Old text: not measured" in found[BETTER] and found[OLD].startswith("No references watched the old domain")


def test_each_teacher_has_its_credit_and_control_or_its_reason():
    history = judged()
    history.stages[3].comparisons = {"previous": {"en-de": lead(-2.5)}}
    found = parts(history)

    assert "credited with +1.00 BLEU" in found[TEACHERS] and "credited" not in found[BETTER]
    assert "before it BLEU 22.50 → 24.00" in found[TEACHERS] and "the teacher BLEU 23.00 → 24.00" in found[TEACHERS]
    assert "acme/poor refused Dev fell." in found[TEACHERS] and "24.00 → 21.50 worse" in found[TEACHERS]
    assert "acme/french skipped Wrong language." in found[TEACHERS]


def test_only_changed_sentences_are_shown_and_a_rare_loss_is_among_them():
    before = ["Gleich."] * 10 + ["Akte."] * 19 + ["Die Datei speichern."]
    after = ["Gleich."] * 10 + ["Die Datei."] * 19 + ["Kaputt."]
    text = parts(judged(), {0: stored(before), 2: stored(after)})[SENTENCES]
    assert "Of 30 evenly spaced sentences, 20 changed: 19 came closer to the reference, and 1 moved away." in text
    assert text.count("AfterDie Datei.") == 5 and "AfterKaputt." in text and "Gleich." not in text

    assert "none changed" in parts(judged(), {0: stored(before), 2: stored(before)})[SENTENCES]


def test_a_stage_without_samples_is_compared_on_its_few_sentences():
    first = stored(["a", "b"])
    del first["samples"]
    (found,) = changed_sentences(judged(), {0: first, 2: stored(["c", "d"])})
    assert found.compared == 1 and found.shown[0].after == "c"


def test_after_a_rollback_the_restored_student_is_what_came_after():
    history = judged()
    roll_back(history, history.stages[1])
    found = parts(history, {0: stored(["first"]), 1: stored(["restored"]), 2: stored(["undone"])})
    assert "Afterrestored" in found[SENTENCES] and "rolled back" in found[TEACHERS]


def test_an_added_pair_is_new_text_and_is_compared_with_the_surgery():
    history = samples.extension()
    history.best.changes = [
        change("dev", "en-de", 30, 30.5) | {"is_old": True},
        change("dev", "en-uk", 0.1, 18, before_stage=1) | {"is_added": True},
    ]
    examples = {0: stored(["Akte."]), 1: stored(["???"], "en-uk", "Файл."), 2: stored(["Файл."], "en-uk", "Файл.")}
    found = parts(history, examples)

    assert list(found) == [BETTER, NEW, OLD, SENTENCES, "Stages", "Vocabulary"]
    assert "dev en-uk" in found[NEW] and "dev en-de" in found[OLD]
    assert "the added pair" in found[SENTENCES] and "Before??? AfterФайл." in found[SENTENCES]


def test_right_to_left_text_and_markup_stay_text_in_their_own_direction():
    name, output = "<script>מורה טוב</script>", "<b>احفظ</b> الملف &amp;"
    history = judged(change("keep", f"en-de/{name}", 30, 30), teacher=name)
    examples = {0: stored(["Akte."], reference="احفظ الملف"), 2: stored([output], reference="احفظ الملف")}
    html = page.render_fragment(history, examples)

    assert "script" not in Page(html).tags and f"After{output}" in Page(html).text
    assert '<dd dir="rtl" class="after"><bdi>&lt;b&gt;</bdi>احفظ<bdi>&lt;/b&gt;</bdi>' in html
    assert '<dd dir="auto" class="before">Akte.' in html
    assert "&lt;script&gt;<bdi>מורה טוב</bdi>&lt;/script&gt; is credited" in html


def test_a_run_of_the_first_format_has_its_teachers_and_sentences(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "run-v1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = parts(History.load(tmp_path / "run" / "history.json"), read_examples(tmp_path / "run"))
    assert list(found)[:3] == [TEACHERS, SENTENCES, "Stages"]

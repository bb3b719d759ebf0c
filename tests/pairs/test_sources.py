"""Made-up pairs, and their filters."""

import pytest
import transformers as tf

from hf_ka import accumulate
from hf_ka.corpus.corpus import PairOrigin
from hf_ka.pairs.filters import FilterChain
from hf_ka.pairs.splicing import splice, swap_words
from hf_ka.teachers.backends.pretrained import EncoderDecoder
from tests.runs import PLAIN_STEP, QUICK, arguments, corpora, trained
from tests.tiny import sentences, tiny


def test_splices_are_new_and_join_two_sentences_at_a_shared_word():
    made = splice(["a dog in the park", "two men in a boat"], 10, seed=0)
    assert sorted(made) == ["a dog in a boat", "two men in the park"]
    assert sorted(splice(["猫が走る", "犬が寝る"], 10, seed=0)) == ["犬が走る", "猫が寝る"]
    assert splice(["nothing shared here", "all words differ"], 5, seed=0) == []
    many = splice(sentences("en")[:100], 50, seed=1)
    assert len(set(many) - set(sentences("en")[:100])) == 50 and many == splice(sentences("en")[:100], 50, seed=1)


def test_test_sources_in_monolingual_text_are_named(tmp_path, zoo, caplog):
    accumulate(
        zoo.student, [], args=arguments(tmp_path, adapt=False), monolingual=sentences("en")[330:335], **corpora()
    )
    assert "Left out 5 monolingual lines" in caplog.text


@pytest.mark.parametrize(
    "output, expected",
    [
        ("Der Hund sieht heute das Haus.", None),
        (" ", "empty"),
        ("The dog sees  the house today.", "copied"),
        ("Der Hund der Hund der Hund der Hund der Hund", "looping"),
        ("Hund.", "wrong length"),
        (
            "Der Hund sieht heute das Haus, und morgen wird er vielleicht noch eine ganze Stadt besuchen.",
            "wrong length",
        ),
    ],
)
def test_flaws(output, expected):
    chain = FilterChain()
    assert chain.passes("the dog sees the house today.", output, PairOrigin.UNLABELLED, 1.1) == (expected is None)
    assert chain.counts == {expected or "unlabelled": 1}


def test_translations_are_made_once(tmp_path, zoo, monkeypatch):
    asked, real = [], EncoderDecoder.search
    monkeypatch.setattr(EncoderDecoder, "search", lambda *args: asked.append(args[2]) or real(*args))

    class Stop(tf.TrainerCallback):
        def on_step_end(self, *_, **__):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, *tiny(), zoo.foreign, transfer="both", callbacks=[Stop()], **PLAIN_STEP)
    trainer = trained(tmp_path, *tiny(), zoo.foreign, transfer="both", **PLAIN_STEP)
    assert asked == [sentences("en")[:8]] and trainer.stage_facts["translations"]["better"] == 8
    assert trainer.state.log_history[0]["loss_ckd"] > 0


def test_only_a_teacher_that_leads_translates_unlabelled_text(tmp_path, zoo):
    args = arguments(tmp_path, adapt=False, min_ratio=0, **QUICK)
    result = accumulate(
        zoo.student, [zoo.foreign, zoo.student], args=args, monolingual=sentences("en")[200:305], **corpora()
    )
    strong, weak = (stage.settings for stage in result.history.stages[1:])
    # Five of the sources are in dev, and a wrong translation may happen to be a dev sentence too.
    counts = strong["translations"]
    assert counts["unlabelled"] + counts.get("in a dev, keep or test set", 0) == 100 and "translations" not in weak


def test_swapped_words_come_from_the_corpus_and_spare_the_ends():
    lenders = sentences("en")[:100]
    swapped = swap_words(lenders * 10, lenders, 0.2, seed=0)

    places = [list(zip(old.split(), new.split(), strict=True)) for old, new in zip(lenders * 10, swapped, strict=True)]
    assert all(old == new for words in places for old, new in (words[0], words[-1]))
    inner = [(old, new) for words in places for old, new in words[1:-1]]
    assert {new for _, new in inner} <= {old for old, _ in inner}
    assert 0.15 < sum(old != new for old, new in inner) / len(inner) < 0.22
    assert swap_words(["没有空格"], ["没有空格"], 1.0, seed=0) == ["没有空格"]

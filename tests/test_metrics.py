import math

import pytest
import sacrebleu

from hf_ka import HfKaError
from hf_ka.metrics import accumulation_scores, corpus_scores


def test_table_20():
    assert accumulation_scores([18.06, 19.36, 19.36, 18.98, 18.98]) == pytest.approx((0.92, -0.38))
    scores = accumulation_scores([42.84, 46.00, 45.89, 45.89, 45.89])
    assert (scores.aqg, scores.aqd) == pytest.approx((3.05, -0.11))
    assert accumulation_scores([7.0]) == (0, 0)
    for bad in ([], [1.0, math.nan]):
        with pytest.raises(HfKaError):
            accumulation_scores(bad)


@pytest.mark.parametrize(
    "lang, tokenize, output, reference",
    [
        ("de", "13a", "der Hund sieht das Haus heute.", "der Hund sieht das Haus oft."),
        ("zho_Hans", "zh", "我今天看见了一只狗", "我今天看见了一只猫"),
        ("ja", "ja-mecab", "私は今日公園で犬を見た", "私は今日公園で猫を見た"),
        ("kor_Hang", "ko-mecab", "나는 오늘 공원에서 개를 보았다", "나는 오늘 공원에서 고양이를 보았다"),
    ],
)
def test_scores_are_sacrebleus(lang, tokenize, output, reference):
    scores = corpus_scores([output], [reference], [""], lang, "chrf")
    assert scores["bleu"] == sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenize).score > 30
    assert scores["score"] == sacrebleu.corpus_chrf([output], [[reference]]).score
    assert f"tok:{tokenize}" in scores["bleu_signature"]


def test_the_missing_extra_for_korean_is_named(monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    with pytest.raises(HfKaError, match="Korean BLEU needs MeCab, from the `ko` extra"):
        corpus_scores(["개"], ["개"], [""], "ko")

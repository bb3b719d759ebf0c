import pytest
from datasets import Dataset

from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.corpus.unknown_tokens import warn_of_unknown_tokens
from tests.tiny import FAMILIES, pairs, sentences, tiny


def warnings_for(caplog, family, data, pair="en-de"):
    model, tokenizer = tiny(family)
    warn_of_unknown_tokens(build_corpus(data, model.config, tokenizer, CorpusSettings(pair)))
    return caplog.messages


@pytest.mark.parametrize("family", FAMILIES)
def test_text_that_the_model_spells_gets_no_warning(caplog, family):
    assert warnings_for(caplog, family, pairs()) == []


@pytest.mark.parametrize("family", ["marian", "marian-separate", "t5"])
@pytest.mark.parametrize("side, lang", [("source", "en"), ("target", "de")])
def test_the_share_the_characters_and_the_remedy_are_given(caplog, family, side, lang):
    rows = [{**row, lang: row[lang] + " ЖЖЖ ЖЯ"} for row in pairs()["translation"]]
    (warning,) = warnings_for(caplog, family, Dataset.from_dict({"translation": rows}))

    keyword = "text" if side == "source" else "text_target"
    stock_ids = tiny(family)[1](**{keyword: [row[lang] for row in rows]}, add_special_tokens=False)["input_ids"]
    share = 2 * len(rows) / sum(map(len, stock_ids))
    assert warning.startswith(f"{share:.0%} of the {side} tokens of en-de are <unk> to the model (it lacks Ж Я)")
    assert "hf-ka evs --model MODEL --new en-de=" in warning
    assert "hf-ka evs --model MODEL --characters en-de=" in warning


def test_rows_that_a_script_tokenised_are_counted_too(caplog):
    rows = tiny("t5")[1](sentences("en")[:20], text_target=sentences("ru")[:20])
    (warning,) = warnings_for(caplog, "t5", Dataset.from_dict(dict(rows)), pair=None)
    assert "of the target tokens are <unk> to the model, so" in warning

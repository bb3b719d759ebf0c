import copy

import pytest
import torch
import transformers as tf
from datasets import Dataset

from hf_ka.models.loading import weights_digest
from hf_ka.tokenization.request import STRATEGIES
from tests.tiny import FAMILIES, sentences, tiny
from tests.tokenization.surgery import assert_kept_rows, operate, rows, vocabularies


def reload(folder):
    return tf.AutoModelForSeq2SeqLM.from_pretrained(folder), tf.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("family", FAMILIES)
def test_kept_pieces_keep_their_rows_and_named_ids_stay(family, strategy, tmp_path):
    model, tokenizer = tiny(family, tied=STRATEGIES.index(strategy) % 2 == 0)
    names = {index: piece for piece, index in vocabularies(tokenizer)[1].items()}
    # The longest pieces are the first to go, unless a setting names them.
    ordinary = [index for index, piece in names.items() if piece not in tokenizer.get_added_vocab()]
    banned = sorted(ordinary, key=lambda index: -len(names[index]))[:4]
    model.generation_config.bad_words_ids, model.generation_config.suppress_tokens = [banned[:2]], banned[2:]
    *result, report = operate(model, tokenizer, strategy=strategy, output_dir=tmp_path / "out")
    for new_model, new_tokenizer in (result, reload(tmp_path / "out")):
        assert_kept_rows((model, tokenizer), (new_model, new_tokenizer))
        settings = new_model.generation_config
        assert [vocabularies(new_tokenizer)[1][names[i]] for i in banned] == [
            *settings.bad_words_ids[0],
            *settings.suppress_tokens,
        ]
        assert new_model.config.pad_token_id == settings.pad_token_id == new_tokenizer.pad_token_id
        old_rows, new_rows = rows(model, tokenizer), rows(new_model, new_tokenizer)
        for (tensor, ids), (new_tensor, new_ids) in zip(old_rows.values(), new_rows.values(), strict=True):
            assert sorted(new_ids.values()) == list(range(len(new_tensor)))
            if strategy == "expansion":
                assert ids.keys() <= new_ids.keys()
            else:
                assert new_tensor.shape == tensor.shape
                assert all(new_ids.get(piece, index) == index for piece, index in ids.items())
    if strategy != "unadapted":
        assert report.added > 0
        assert report.languages[-1].unk_after == 0


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("family", ["marian", "marian-separate", "t5", "bart"])
def test_tying_is_neither_made_nor_broken(family, tied):
    model, tokenizer = tiny(family, tied=tied)
    for tensor, _ in rows(model, tokenizer).values():
        tensor.copy_(torch.randperm(tensor.numel()).view_as(tensor) + torch.rand(()))
    new_model, new_tokenizer, _ = operate(model, tokenizer, strategy="entropy")
    assert_kept_rows((model, tokenizer), (new_model, new_tokenizer))
    assert (new_model.lm_head.weight is new_model.get_decoder().embed_tokens.weight) == tied


@pytest.mark.parametrize("strategy", ["guarded", "expansion"])
def test_new_rows_are_initialised_even_where_the_model_had_spare_ones(strategy):
    model, tokenizer = tiny("flan-t5", spare_rows=8)
    for tensor, _ in rows(model, tokenizer).values():
        tensor[len(tokenizer) :] = 1e6
    new_model, new_tokenizer, _ = operate(model, tokenizer, strategy=strategy)
    for tensor, ids in rows(new_model, new_tokenizer).values():
        assert tensor[list(ids.values())].abs().max() < 10
    assert len(new_model.shared.weight) == max(len(model.shared.weight), len(new_tokenizer))


def test_a_new_row_is_the_mean_of_the_pieces_that_spell_it():
    model, tokenizer = tiny("marian", tied=False)
    made_up = [{"en": line, "xx": f"zmzm{ending} mzmz"} for line in sentences("en")[:9] for ending in "aeiou"]
    corpus = {"en-xx": Dataset.from_dict({"translation": made_up})}
    before = rows(model, tokenizer)
    after = rows(*operate(model, tokenizer, new=corpus, strategy="expansion", init="spelling")[:2])
    for name, (tensor, ids) in before.items():
        new_tensor, new_ids = after[name]
        assert torch.allclose(new_tensor[new_ids["▁zmzm"]], tensor[[ids[c] for c in "▁zmzm"]].mean(0), atol=1e-6)


def test_unseen_scripts_get_distinct_rows_that_cannot_win_untrained():
    model, tokenizer = tiny("t5")
    new_model, new_tokenizer, _ = operate(model, tokenizer, strategy="expansion")
    old, new = new_model.lm_head.weight.split([len(tokenizer), len(new_tokenizer) - len(tokenizer)])
    states = torch.randn(500, old.shape[1])
    assert len(new.unique(dim=0)) == len(new)
    assert ((states @ new.T).amax(1) < (states @ old.T).amax(1)).all()


def test_gaussian_rows_have_the_old_mean_and_spread():
    model, tokenizer = tiny("t5")
    model.shared.weight.data.mul_(3).add_(10)
    new = operate(model, tokenizer, strategy="expansion", init="gaussian")[0].shared.weight.data[len(tokenizer) :]
    assert (float(new.mean()), float(new.std())) == pytest.approx((10, 3), abs=0.5)


@pytest.mark.parametrize("family", ["marian", "marian-separate"])
def test_a_grown_marian_agrees_with_itself_after_reload(family, tmp_path):
    model, tokenizer = tiny(family)
    model.generation_config.bad_words_ids = [[tokenizer.pad_token_id]]
    operate(model, tokenizer, strategy="expansion", output_dir=tmp_path / "out")
    grown, pieces = reload(tmp_path / "out")
    source, target = vocabularies(pieces)
    assert len(source) > len(tokenizer)
    assert (grown.config.vocab_size, grown.config.decoder_vocab_size) == (len(source), len(target))
    assert grown.final_logits_bias.shape == (1, len(target))
    for config in (grown.config, grown.generation_config):
        assert config.pad_token_id == config.decoder_start_token_id == source["<pad>"]
        assert config.eos_token_id == config.forced_eos_token_id == source["</s>"]
    assert grown.generation_config.bad_words_ids == [[source["<pad>"]]]
    assert family != "marian" or source["<pad>"] == len(source) - 1


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb"])
def test_the_callers_model_and_tokenizer_are_left_alone(family):
    model, tokenizer = tiny(family)

    def state():
        configs = copy.deepcopy([model.config.to_dict(), model.generation_config.to_dict()])
        return weights_digest(model), configs, tokenizer.get_vocab(), tokenizer(sentences("ru")[:5]).input_ids

    before = state()
    operate(model, tokenizer, strategy="expansion")
    assert state() == before


def test_half_precision_stays():
    model, tokenizer = tiny("marian")
    new_model, new_tokenizer, _ = operate(model.bfloat16(), tokenizer)
    assert new_model.dtype == new_model.lm_head.weight.dtype == torch.bfloat16
    assert_kept_rows((model, tokenizer), (new_model, new_tokenizer))

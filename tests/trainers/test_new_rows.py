from unittest.mock import Mock

import pytest
import torch
from transformers import TrainerState

from hf_ka import accumulate, extend, load_parallel
from hf_ka.corpus.building import build_corpus
from hf_ka.models.loading import load_model
from hf_ka.steps import judging
from hf_ka.tokenization.characters import add_characters
from hf_ka.trainers.new_rows import FasterNewRows, NewRows, new_rows_of
from tests.runs import arguments, same_weights
from tests.tiny import pairs, tiny

RATE = 1e-4


def extended(folder, family, resumes=False, **settings):
    """By one step of Adam, which moves every weight that has a gradient by just the rate."""
    args = arguments(folder, max_steps=1, learning_rate=RATE, warmup_steps=0, generation_max_length=8, **settings)
    text = {"old": {"en-de": pairs(0, 40)}, "new": {"en-ru": pairs(0, 60, target="ru")}}
    dev = {"en-de": pairs(300, 310), "en-ru": pairs(300, 310, target="ru")}
    model, tokenizer = tiny(family, size=200)
    result = extend(*([folder] if resumes else [model, tokenizer]), args=args, eval_dataset=dev, max_swaps=60, **text)

    old, new = (getattr(one, "target_encoder", None) or one.get_vocab() for one in (tokenizer, result.tokenizer))
    is_new = torch.zeros(len(result.model.get_output_embeddings().weight), dtype=torch.bool)
    is_new[[row for piece, row in new.items() if piece not in old]] = True
    return load_model(folder / "students/stage-1"), result.model, is_new


@pytest.mark.parametrize("family", ["t5", "flan-t5", "marian", "marian-separate", "m2m100"])
def test_new_rows_move_by_a_tenth_of_their_table_and_all_else_by_the_rate(tmp_path, family):
    before, after, is_new = extended(tmp_path, family, guard=False)
    start = before.get_output_embeddings().weight
    moved = (after.get_output_embeddings().weight - start).abs()

    assert moved[is_new].max().item() == pytest.approx(0.1 * start.square().mean().sqrt().item(), rel=0.02)
    assert moved[~is_new].max().item() == pytest.approx(RATE, rel=0.02)
    for (name, old), new in zip(before.named_parameters(), after.parameters(), strict=True):
        assert len(old) == len(is_new) or "embed" in name or (new - old).abs().max() < 1.02 * RATE


def test_a_run_that_resumes_from_its_own_folder_still_knows_the_new_rows(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FasterNewRows, "on_optimizer_step", Mock(side_effect=KeyboardInterrupt))
        extended(tmp_path / "stopped", "t5", guard=False)
    resumed = extended(tmp_path / "stopped", "t5", resumes=True, guard=False)[1]
    assert same_weights(resumed, extended(tmp_path / "whole", "t5", guard=False)[1])


def test_a_weight_decay_spares_the_tables_with_new_rows(tmp_path):
    plain, decayed = (extended(tmp_path / str(by), "t5", guard=False, weight_decay=by)[1] for by in (0, 0.5))
    assert torch.equal(plain.shared.weight, decayed.shared.weight) and not same_weights(plain, decayed)


def test_a_piece_that_is_only_read_keeps_its_row_in_an_output_layer_of_its_own():
    model, tokenizer = tiny("flan-t5")
    corpus = build_corpus(pairs(0, 40), model.config, tokenizer, arguments("unused").corpus_settings())
    row = min(set(corpus.sources.values) - set(corpus.labels.values))
    tables = new_rows_of(model, corpus, [{tokenizer.convert_ids_to_tokens(int(row))}] * 2)
    assert {name: rows.is_new.nonzero().item() for name, rows in tables.items()} == {"shared.weight": row}


def test_a_blend_keeps_the_new_rows_as_they_were_trained(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_ka.steps.surgery._loses_least", lambda candidates, _: candidates[-1])
    monkeypatch.setattr(judging, "objection_to", lambda _: "Refused.")
    before, after, is_new = extended(tmp_path, "t5")
    moved = (after.shared.weight - before.shared.weight).abs()

    assert moved[is_new].max().item() == pytest.approx(0.1 * before.shared.weight.std().item(), rel=0.02)
    assert moved[~is_new].max().item() == pytest.approx(0.25 * RATE, rel=0.02)


@pytest.mark.parametrize(
    ("settings", "updates", "stretch"),
    [
        ({"learning_rate": 0.01}, 100, 20),  # a tenth of 2, over 0.01
        ({"learning_rate": 0.01}, 10_000, 2),
        ({"learning_rate": 0.01}, 1_000_000, 1),  # never slower than the other rows
        ({"learning_rate": 0.01, "relative_rates": True}, 100, 10),  # the optimiser has the size in its rate
        ({"learning_rate": 0.0}, 100, 1),
    ],
)
def test_a_longer_training_stretches_the_steps_less(tmp_path, settings, updates, stretch):
    table = torch.nn.Embedding.from_pretrained(torch.full((2, 1), 2.0))
    callback = FasterNewRows({"weight": NewRows(torch.tensor([False, True]), size=2.0)}, lambda: table)

    callback.on_pre_optimizer_step()
    table.weight += 1
    callback.on_optimizer_step(arguments(tmp_path, **settings), TrainerState(max_steps=updates))
    assert table.weight.flatten().tolist() == pytest.approx([3, 2 + stretch])


def test_the_rows_of_added_characters_learn_as_fast(tmp_path):
    model, tokenizer = tiny("t5", size=200)
    train = [(row["en"], row["de"].replace(".", "ç.")) for row in pairs(0, 40)["translation"]]
    args = arguments(tmp_path, max_steps=1, learning_rate=RATE, warmup_steps=0, generation_max_length=8, guard=False)
    result = accumulate(model, tokenizer=tokenizer, args=args, train_dataset=train, eval_dataset=pairs(300, 310))

    respelled = add_characters(model, tokenizer, {"en-de": load_parallel(train, "en", "de")}, None, args.seed).model
    moved = (result.model.shared.weight - respelled.shared.weight).abs().amax(dim=1)
    assert moved.argmax() == result.tokenizer.convert_tokens_to_ids("ç")
    assert moved.max().item() == pytest.approx(0.1 * respelled.shared.weight.std().item(), rel=0.02)

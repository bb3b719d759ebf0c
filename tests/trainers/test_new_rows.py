import pytest
import torch
from transformers import TrainerState

from hf_ka import extend
from hf_ka.models.loading import load_model
from hf_ka.steps import judging
from hf_ka.trainers.new_rows import FasterNewRows, NewRows
from tests.runs import arguments
from tests.tiny import pairs, tiny

RATE = 1e-4


def extended(folder, family, **settings):
    """By one step of Adam, which moves every weight that has a gradient by just the rate."""
    args = arguments(folder, max_steps=1, learning_rate=RATE, warmup_steps=0, generation_max_length=8, **settings)
    text = {"old": {"en-de": pairs(0, 40)}, "new": {"en-ru": pairs(0, 60, target="ru")}}
    dev = {"en-de": pairs(300, 310), "en-ru": pairs(300, 310, target="ru")}
    model, tokenizer = tiny(family, size=200)
    result = extend(model, tokenizer, args=args, eval_dataset=dev, max_swaps=60, **text)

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

import shutil

import pytest
import torch

from hf_ka import HfKaError, KATrainingArguments
from hf_ka.trainers.relative_rates import make_rates_relative
from tests.runs import PLAIN_STEP, same_weights, trained
from tests.tiny import pairs, tiny


def test_a_step_is_in_proportion_to_the_root_mean_square():
    large, zeros = torch.nn.Parameter(torch.tensor([1.0, -7.0])), torch.nn.Parameter(torch.zeros(2))
    optimizer = torch.optim.SGD([large, zeros], lr=0.1)
    make_rates_relative(optimizer)

    (large.sum() + zeros.sum()).backward()
    optimizer.step()
    assert large.tolist() == pytest.approx([0.5, -7.5])  # the root of (1 + 49) / 2 is 5
    assert zeros.tolist() == pytest.approx([-1e-4, -1e-4])


def test_the_trainer_scales_each_plain_update_and_logs_the_given_rate(tmp_path):
    settings = {**PLAIN_STEP, "learning_rate": 0.1, "logging_steps": 1}
    plain = trained(tmp_path / "plain", *tiny("t5"), None, **settings)
    relative = trained(tmp_path / "relative", *tiny("t5"), None, relative_rates=True, **settings)

    models = (tiny("t5")[0], plain.model, relative.model)
    for start, after_plain, after_relative in zip(*(model.parameters() for model in models), strict=True):
        size = start.norm() / start.numel() ** 0.5
        torch.testing.assert_close(after_relative - start, size * (after_plain - start), atol=1e-6, rtol=1e-3)
    assert not same_weights(plain.model, relative.model)
    assert relative.state.log_history[0]["learning_rate"] == 0.1


def test_a_resumed_training_keeps_the_rates_that_it_began_with(tmp_path):
    settings = {"relative_rates": True, "learning_rate": 0.05, "data": pairs(0, 16), "max_steps": 4, "save_steps": 2}
    whole = trained(tmp_path, *tiny("t5"), None, **settings)
    shutil.rmtree(tmp_path / "checkpoint-4")

    again = trained(tmp_path, *tiny("t5"), None, resume=True, **settings)
    assert same_weights(whole.model, again.model)


def test_adapters_are_refused_since_they_would_learn_nothing(tmp_path):
    with pytest.raises(HfKaError, match="lora_rank"):
        KATrainingArguments(str(tmp_path), relative_rates=True, lora_rank=4)

"""Whole runs on a pretended device. It is MPS, which has CUDA's rules and also lacks float64."""

from weakref import WeakSet

import numpy as np
import pytest
import torch
from transformers import GenerationMixin

from hf_ka import accumulate, extend, shrink, translate
from hf_ka.steps.rehearsal import Rehearsal
from tests.pretended_device import DeviceMistake, pretending
from tests.runs import arguments
from tests.tiny import pairs, save_tiny, sentences

BRIEF = {"max_steps": 2, "learning_rate": 3e-3, "generation_max_length": 16, "guard": False}
TRAINING = {"backward", "linear"}


@pytest.fixture
def models_at_once(monkeypatch):
    """How many models are on the device, each time that one has been moved."""
    models, counts, move = WeakSet(), [], torch.nn.Module._apply

    def counted(module, *given, **options):
        moved = move(module, *given, **options)
        if isinstance(module, GenerationMixin):
            models.add(module)
            counts.append(sum(model.device.type == "mps" for model in models))
        return moved

    monkeypatch.setattr(torch.nn.Module, "_apply", counted)
    return counts


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.nn.Linear(2, 2).to(there.device)(there.cpu()),
        lambda there: (there * 2)[:1].numpy(),
        lambda there: np.asarray(there),
        lambda there: there.double(),
        lambda there: torch.from_numpy(np.ones(2)).to(there.device),
    ],
)
def test_the_pretended_device_refuses_what_a_real_one_does(mistake):
    with pretending("mps") as mode:
        there = torch.ones(2, device=mode.device)
        assert (there[torch.tensor([0])] * torch.tensor(2)).cpu().double().numpy() == 2
        with pytest.raises(DeviceMistake):
            mistake(there)


@pytest.mark.parametrize(
    "settings", [{}, {"method": "ckd", "store": "compact", "adapt": False, "min_ratio": 0}], ids=["auto", "ckd"]
)
def test_accumulate(tmp_path, zoo, settings, models_at_once):
    student, teachers = zoo.student, [zoo.good, zoo.foreign]
    texts = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 316)}
    with pretending("mps") as mode:
        result = accumulate(student, teachers, args=arguments(tmp_path, **BRIEF | settings), **texts)
        assert result.model.device == mode.device
        assert len(translate(result.model, sentences("en")[:2])) == 2
    assert [stage.steps for stage in result.history.stages if stage.teacher] == [2, 2]
    assert max(models_at_once) == 1
    assert mode.calls_on_device >= TRAINING


def test_a_dry_run_and_two_rounds_that_rehearse_another_pair(tmp_path, monkeypatch, models_at_once):
    monkeypatch.setattr(Rehearsal, "_can_translate", lambda *_: True)  # though its weights are random
    tasks = {f"translation_en_to_{code}": {"prefix": f"{code}: "} for code in ("de", "fr")}
    student = save_tiny(tmp_path / "student", "t5", task_specific_params=tasks)
    args = arguments(tmp_path / "run", **BRIEF | {"guard": True})
    texts = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 316)}
    with pretending("mps") as mode:
        assert accumulate(student, args=args, dry_run=True, **texts).plan
        accumulate(student, args=args, **texts)
        result = accumulate(tmp_path / "run", args=args, train_dataset=pairs(100, 164), eval_dataset=pairs(320, 336))
    assert result.history.round.number == 2
    assert "en-fr" in result.history.stages[1].settings["rehearsed"]
    assert "50% blend" in [one["name"] for one in result.history.stages[1].settings["candidates"]]
    assert max(models_at_once) == 1
    assert mode.calls_on_device >= TRAINING


def test_extend(tmp_path, zoo, models_at_once):
    model, old, new = zoo.good, {"en-de": pairs(0, 32)}, {"en-ru": pairs(0, 32, target="ru")}
    dev = {"en-de": pairs(300, 316), "en-ru": pairs(300, 316, target="ru")}
    with pretending("mps") as mode:
        result = extend(model, old=old, new=new, args=arguments(tmp_path, **BRIEF), eval_dataset=dev, hold_old=0.5)
        assert result.model.device == mode.device
    assert result.history.stages[-1].steps == 2
    assert max(models_at_once) == 1
    assert mode.calls_on_device >= TRAINING


def test_shrink(tmp_path, models_at_once):
    model = save_tiny(tmp_path / "model", decoder_layers=3)
    args = arguments(tmp_path / "run", splices=0.5, **BRIEF)
    with pretending("mps") as mode:
        result = shrink(model, args=args, train_dataset=pairs(0, 16), eval_dataset=pairs(300, 304))
        assert result.model.device == mode.device
    assert result.model.config.decoder_layers == 1
    assert max(models_at_once) == 1
    assert mode.calls_on_device >= TRAINING

"""Running out of memory: the update stays the same, or one message names the remedies and the folder takes them."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from hf_ka import HfKaError, KATrainer, accumulate
from hf_ka.history.history import History
from hf_ka.run.footprint import Gpu
from hf_ka.steps import adapt, rehearsal
from hf_ka.trainers.fitting import padded_tokens
from tests.pretended_device import pretending
from tests.runs import PLAIN_STEP, arguments, assert_close, trained
from tests.tiny import pairs, tiny

TEXT = {"train_dataset": pairs(0, 48), "eval_dataset": pairs(300, 308)}
BRIEF = {"generation_max_length": 12, "guard": False}


def run_out(monkeypatch, is_too_much, owner=KATrainer):
    """The memory runs out late in the backward pass, when most gradients have been added. Returns what fitted."""
    fitted, compute_loss = [], owner.compute_loss

    def limited(trainer, model, batch, **options):
        loss = compute_loss(trainer, model, batch, **options)
        if not is_too_much(trainer, batch):
            fitted.append(padded_tokens(batch))
            return loss

        def fail(_):
            hook.remove()
            raise torch.OutOfMemoryError("CUDA out of memory.")

        hook = next(trainer.model.get_encoder().layers[0].parameters()).register_hook(fail)
        return loss

    monkeypatch.setattr(owner, "compute_loss", limited)
    return fitted


@pytest.mark.parametrize("settings", [{}, {"gradient_accumulation_steps": 2}, {"auto_find_batch_size": True}])
def test_a_batch_that_is_split_gives_the_same_update(tmp_path, zoo, monkeypatch, settings):
    settings = {**PLAIN_STEP, "max_steps": 2, "max_tokens": 200, "min_ratio": 0, "logging_steps": 1, **settings}
    whole = trained(tmp_path / "whole", *tiny(), zoo.good, **settings)

    # With accumulation, the first batch of the update has gone through by then.
    fitted = run_out(
        monkeypatch, lambda trainer, batch: padded_tokens(batch) > 60 and trainer.accelerator.sync_gradients
    )
    split = trained(tmp_path / "split", *tiny(), zoo.good, **settings)
    assert len(fitted) > 4 and fitted[-1] <= 60
    assert_close(split.model, whole.model)
    assert split.state.log_history[1] == pytest.approx(whole.state.log_history[1], abs=1e-4)


def test_made_up_pairs_are_split_too(tmp_path, zoo, monkeypatch):
    monkeypatch.setattr(rehearsal.Rehearsal, "_is_of_its_own_kind", lambda *_: False)
    monkeypatch.setattr(rehearsal, "_CHECKED_SOURCES", 8)
    models, train = [], adapt.train
    monkeypatch.setattr(adapt, "train", lambda *given: models.append(train(*given)) or models[-1])
    settings = {"optim": "sgd", "learning_rate": 0.1, "max_steps": 2, "generation_max_length": 12}

    accumulate(zoo.student, args=arguments(tmp_path / "whole", **settings), **TEXT)
    monkeypatch.setattr("hf_ka.trainers.fitting.padded_tokens", lambda batch: 100 * len(batch["labels"]))
    monkeypatch.setattr(KATrainer, "tokens_at_once", property(lambda _: 200, lambda *_: None), raising=False)
    accumulate(zoo.student, args=arguments(tmp_path / "split", **settings), **TEXT)
    assert models[0].record.facts["rehearsed"]
    assert_close(models[0].model, models[1].model)


@pytest.mark.parametrize("remedy", [{"optim": "adafactor"}, {"lora_rank": 2}, {"max_tokens": 64}])
def test_the_folder_accepts_the_remedies(tmp_path, zoo, monkeypatch, remedy):
    settings = {**BRIEF, "max_steps": 3, "eval_steps": 1}
    with monkeypatch.context() as patch:
        run_out(patch, lambda trainer, _: trainer.state.global_step == 2)
        with pytest.raises(HfKaError, match="memory ran out.*--lora-rank.*--optim"):
            accumulate(zoo.student, args=arguments(tmp_path / "run", **settings), **TEXT)
    assert list((tmp_path / "run/work").rglob("optimizer.pt"))
    with pytest.raises(HfKaError, match="learning_rate"):
        accumulate(zoo.student, args=arguments(tmp_path / "run", **settings, **remedy, learning_rate=0.5), **TEXT)

    mended = accumulate(zoo.student, args=arguments(tmp_path / "run", **settings, **remedy), **TEXT)
    fresh = accumulate(zoo.student, args=arguments(tmp_path / "fresh", **settings, **remedy), **TEXT)
    assert_close(mended.model, fresh.model, 0)
    (change,) = History.load(tmp_path / "run/history.json").round.changes
    assert change.startswith(f"From stage 1: {next(iter(remedy))} (was ")


class Overflows(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        return result * torch.inf if func is torch.nn.functional.linear and result.dtype != torch.float32 else result


def test_a_precision_that_the_run_chose_falls_back_to_float32(tmp_path, zoo, monkeypatch, caplog):
    monkeypatch.setattr(Gpu, "of", lambda _: Gpu("a GPU", 2**34, has_bf16=True))
    with Overflows():
        stage = accumulate(zoo.student, args=arguments(tmp_path / "ours", max_steps=3, **BRIEF), **TEXT).history.best
        assert stage.steps == 3 and stage.settings["on_gpu"].startswith("bfloat16")
        assert caplog.text.count("goes on in float32") == 1

        args = arguments(tmp_path / "users", max_steps=3, bf16=True, **BRIEF)
        assert "not finite" in accumulate(zoo.student, args=args, **TEXT).history.stages[1].reason


@pytest.mark.cuda
def test_a_default_run_on_a_real_gpu(tmp_path, zoo):
    result = accumulate(zoo.student, [zoo.good], args=arguments(tmp_path, use_cpu=False, **BRIEF), **TEXT)
    first, *trained_stages = result.history.stages
    assert ["float16" in stage.settings["on_gpu"] for stage in trained_stages] == [True, True]
    assert result.history.best.dev["chrf"] > first.dev["chrf"] and result.model.device.type == "cuda"


def test_a_short_training_keeps_its_frozen_models_off_a_gpu(tmp_path, zoo):
    assert trained(tmp_path / "cpu", *tiny(), zoo.good, **PLAIN_STEP).stage_facts["store"] == "live"
    with pretending("mps"):
        assert trained(tmp_path / "gpu", *tiny(), zoo.good, **PLAIN_STEP).stage_facts["store"] == "compact"


def test_the_optimisers_state_is_gone_before_the_judging(tmp_path, zoo, monkeypatch):
    optimisers, create, judge = [], KATrainer.create_optimizer, adapt.judge
    monkeypatch.setattr(
        KATrainer, "create_optimizer", lambda *given: optimisers.append(create(*given)) or optimisers[0]
    )
    states = []
    monkeypatch.setattr(adapt, "judge", lambda *given: states.append(len(optimisers[0].state)) or judge(*given))
    accumulate(zoo.student, args=arguments(tmp_path, max_steps=1, **BRIEF), **TEXT)
    assert states == [0]


@pytest.mark.parametrize("method", ["ewc", "cl-nmt"])
def test_a_method_that_reads_whole_weights_is_not_sharded(tmp_path, zoo, method):
    trainer = KATrainer(zoo.student, arguments(tmp_path, method=method), train_dataset=pairs(0, 8), teacher=zoo.good)
    trainer.is_sharded = True  # as with fsdp and several processes
    with pytest.raises(HfKaError, match=f"{method} reads whole weights"):
        trainer.train()

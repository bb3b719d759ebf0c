import pytest
import torch
from transformers import M2M100Config, T5Config

from hf_ka import KATrainer, accumulate
from hf_ka.corpus.building import build_corpus
from hf_ka.run.footprint import COLAB_T4, GIB, Gpu, LiveBytes, Workload, fit_on, precision_for
from hf_ka.trainers.penalties import summed_cross_entropy
from tests.runs import arguments
from tests.tiny import pairs, tiny

ROOMY = Gpu("a large GPU", 80 * GIB, has_bf16=True)


def test_live_bytes_by_hand():
    with LiveBytes() as memory:
        first = torch.empty(100)
        view, second = first[:10], torch.empty(50, dtype=torch.bfloat16)
        del first, second
        assert (memory.now, memory.peak) == (400, 500)
        del view
    assert memory.now == 0


@pytest.mark.parametrize(
    "config, gpu, settings, precision",
    [
        (M2M100Config(), COLAB_T4, {}, torch.float16),
        (T5Config(), COLAB_T4, {}, torch.float32),
        (T5Config(), ROOMY, {}, torch.bfloat16),
        (T5Config(), ROOMY, {"bf16": False}, torch.float32),
        (M2M100Config(), None, {}, torch.float32),
        (M2M100Config(), None, {"bf16": True}, torch.bfloat16),
    ],
)
def test_precision(tmp_path, config, gpu, settings, precision):
    assert precision_for(config, arguments(tmp_path, **settings), gpu) == precision


def test_a_smaller_gpu_gets_parts_and_then_checkpointing(tmp_path):
    work, args = Workload(tiny(width=64)[0].config, batch_tokens=2048, length=16), arguments(tmp_path)
    fits = [fit_on(ROOMY, work, args)]
    for _ in range(2):
        fits.append(fit_on(Gpu("a small one", fits[-1].peak_bytes, has_bf16=True), work, args))
        assert fits[-1].peak_bytes < fits[-2].peak_bytes
    assert [(fit.is_split, fit.checkpointing) for fit in fits[:2]] == [(False, False), (True, False)]
    assert fits[2].checkpointing


def test_the_estimate_is_near_what_real_tensors_take(tmp_path):
    """Two passes an update, so that gradients are there already, as the estimate assumes."""
    settings = {"max_tokens": 512, "max_steps": 2, "gradient_accumulation_steps": 2, "save_strategy": "no"}
    args = arguments(tmp_path, bf16=False, **settings)
    with LiveBytes() as memory:
        model, tokenizer = tiny(width=128)
        KATrainer(model, args, None, pairs(0, 256), None, tokenizer).train()

    corpus = build_corpus(pairs(0, 256), model.config, tokenizer, args.corpus_settings())
    assert fit_on(ROOMY, Workload.of(corpus, args, None), args).peak_bytes == pytest.approx(memory.peak, rel=0.15)


def test_a_dry_run_prints_it(tmp_path, zoo):
    text = {"train_dataset": pairs(0, 32), "eval_dataset": pairs(300, 304)}
    plan = accumulate(zoo.student, [zoo.foreign], args=arguments(tmp_path, lora_rank=2), dry_run=True, **text).plan
    assert plan.gpu_bytes > 4 * tiny()[0].num_parameters()
    assert "On Colab's T4 it would train in float16, 256 tokens at once" in str(plan)
    assert f"need about {plan.gpu_bytes / GIB:.1f} of the 14.6 GiB" in str(plan)


def test_a_dry_run_times_the_step_that_will_be_run(tmp_path, zoo, monkeypatch):
    timed = set()

    def watched(model, *given):
        timed.add((torch.get_autocast_dtype("cpu"), hasattr(model, "peft_config"), model.is_activation_checkpointing))
        return summed_cross_entropy(model, *given)

    monkeypatch.setattr("hf_ka.run.plan.summed_cross_entropy", watched)
    monkeypatch.setattr(Gpu, "of", lambda _: COLAB_T4)
    args = arguments(tmp_path, lora_rank=2, activation_checkpointing=True)
    accumulate(zoo.student, args=args, dry_run=True, train_dataset=pairs(0, 32), eval_dataset=pairs(300, 304))
    assert timed == {(torch.float16, True, True)}

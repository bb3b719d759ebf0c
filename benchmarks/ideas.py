"""What helps captions-student learn from captions-teacher. Dev only, one seed, and the same 590 steps in each row.

python -m benchmarks.ideas --data DATA --models MODELS --work WORK [ROW ...]
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from transformers import TrainerCallback

from benchmarks import small
from benchmarks.bars import bars
from hf_ka import KATrainer, KATrainingArguments
from hf_ka.losses.heads import Buffers

STEPS = 590


class Tempered(KATrainer):
    """Distillation with both sides' logits halved, and the KL times four (Hinton et al. 2015)."""

    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
        rows, labels = inputs.pop("rows"), inputs.pop("labels")
        log_q = self._supervision.guidance(rows).teacher.members[0].log_probs(slice(None), Buffers(), "q")
        logits = model(**inputs).logits[labels != -100]
        kl = functional.kl_div((logits / 2).log_softmax(1), (log_q / 2).softmax(1), reduction="batchmean")
        ce = functional.cross_entropy(logits, labels[labels != -100], label_smoothing=0.1)
        return ce + self.args.teacher_weight * 4 * kl


class GatedByStore(KATrainer):
    """The teacher must beat the student as the stage began, and not the live one under dropout."""

    def compute_loss(self, model: Any, inputs: Any, *more: Any, **options: Any) -> torch.Tensor:
        supervision = self._supervision
        guidance = type(supervision).guidance(supervision, inputs["rows"])
        ahead = guidance.teacher.members[0].gold_log_prob >= guidance.previous.members[0].gold_log_prob
        supervision.guidance = lambda _: replace(guidance, covered=ahead)
        return super().compute_loss(model, inputs, *more, **options)


class Snapshots(TrainerCallback):
    """The mean of the weights after each of the last three fifths of the stage."""

    def __init__(self) -> None:
        self.mean: dict[str, torch.Tensor] = {}

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if state.global_step in (STEPS * 3 // 5, STEPS * 4 // 5, STEPS):
            self.mean = {name: self.mean.get(name, 0) + value / 3 for name, value in model.state_dict().items()}


HEAVY = {"method": "kd", "teacher_weight": 4.0}
BOLD = {**HEAVY, "splices": 2, "learning_rate": 2e-3, "warmup_steps": 0.05}
ROWS: dict[str, tuple[Callable[..., KATrainer], dict[str, Any]]] = {
    "ckd": (KATrainer, {}),
    "gate-by-store": (GatedByStore, {"detector": "trivial"}),
    "kd-weight-4": (KATrainer, HEAVY),
    "temperature-2": (Tempered, {**HEAVY, "store": "exact"}),
    "spliced-text-only": (KATrainer, {**HEAVY, "splices": 2, "transfer": "sequence"}),
    "spliced": (KATrainer, {**HEAVY, "splices": 2}),
    "spliced-rate-doubled": (KATrainer, BOLD),
    "spliced-rate-doubled-no-dropout": (KATrainer, {**BOLD, "max_dropout": 0.0}),
}


def run(name: str, options: Any) -> dict[str, float]:
    (kind, settings), captions = ROWS[name], options.data / "captions"
    fixed = {"max_steps": STEPS, "max_tokens": 1024, "seed": 1, "save_strategy": "no", "disable_tqdm": True}
    fixed |= {"source_lang": "en", "target_lang": "de", "store_dir": str(options.work / "stores")}
    trainer = kind(
        str(options.models / "captions-student"),
        KATrainingArguments(str(options.work / "scratch"), **fixed | settings),
        train_dataset=captions / "student-train",
        teacher=options.models / "captions-teacher",
        callbacks=[snapshots := Snapshots()],
    )
    trainer.train()
    last = trainer.evaluate(captions / "dev")["eval_bleu"]
    trainer.model.load_state_dict(snapshots.mean)
    return {"last": last, "averaged": trainer.evaluate(captions / "dev")["eval_bleu"]}


if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    given = parser.parse_args()
    table = [["Idea", "Dev BLEU", "With three checkpoints averaged"]]
    for row in given.rows:
        found = small.remembered(given.work / f"idea-{row}.json", partial(run, row, given))
        table.append([row, f"{found['last']:.2f}", f"{found['averaged']:.2f}"])
    print(small.markdown(table))
    gains = ([name, *(f"{float(score) - float(table[1][1]):.2f}" for score in scores)] for name, *scores in table[1:])
    bars([["Idea", "Last step", "Averaged"], *gains], given.work / "ideas.png", f"Dev BLEU over {table[1][0]}")

"""The price of accumulation, beside stock fine-tuning and a textbook three-model Trainer.

    python -m benchmarks.speed --data DATA --models MODELS --work WORK

It runs on a GPU where there is one; raise --sentences and --steps there. Keep the machine idle.
"""

import copy
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoConfig, AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, Seq2SeqTrainer

from benchmarks import small
from benchmarks.measuring import DEVICE, StepClock, apart, peak, reset_peak, seconds
from hf_ka import KATrainer, KATrainingArguments, Teacher, load_parallel
from hf_ka.losses import ka_loss
from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.heads import Buffers, Head, chunk_rows
from hf_ka.losses.targets import Compact, Dense
from hf_ka.losses.weights import Weights
from hf_ka.models.loading import load_model, load_tokenizer

T5 = "google-t5/t5-small"
ROWS = {"opus": 54688, "t5": 32128}
WIDTH, SMOOTHING = 512, 0.1


class Textbook(Seq2SeqTrainer):
    """Eq. 10 as most would first write it: three models, whole logits, autograd."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        labels = inputs.pop("labels")
        with torch.no_grad():
            others = [other(**inputs, use_cache=False).logits for other in self.others]
        return ka_loss(model(**inputs).logits, *others, labels, teacher_weight=0.5, label_smoothing=SMOOTHING)


class HeadCase:
    def __init__(self, rows: int, tokens: int) -> None:
        torch.manual_seed(0)
        self.states = [torch.randn(tokens, WIDTH, device=DEVICE) for _ in range(3)]
        self.matrices = [torch.randn(rows, WIDTH, device=DEVICE) * 0.1 for _ in range(3)]
        self.states[0].requires_grad_(), self.matrices[0].requires_grad_()
        self.labels = torch.randint(rows, (tokens,), device=DEVICE)
        self.dense = [Dense(Head(w), h) for h, w in zip(self.states[1:], self.matrices[1:], strict=True)]

    def compact(self) -> list[Compact]:
        return [Compact.of(d.log_probs(slice(None), Buffers(), "q"), self.labels[:, None], 30) for d in self.dense]

    def ours(self, targets: list[Any]) -> None:
        self.states[0].grad = self.matrices[0].grad = None
        weights = Weights(0.5, 0.5, label_smoothing=SMOOTHING)
        chunked_loss(self.states[0], Head(self.matrices[0]), self.labels, Guidance(*targets), weights)[0].backward()

    def textbook(self) -> None:
        logits = [h @ w.T for h, w in zip(self.states, self.matrices, strict=True)]
        ka_loss(*logits, self.labels, teacher_weight=0.5, label_smoothing=SMOOTHING).backward()

    @torch.no_grad()
    def products(self, models: int) -> None:
        """The head's matrix products and nothing else, in the same chunks."""
        weight, tokens = self.matrices[0], len(self.labels)
        count = -(-tokens // chunk_rows(len(weight), DEVICE, models > 1))
        buffer, total = torch.empty(-(-tokens // count), len(weight), device=DEVICE), torch.zeros_like(weight)
        for chunks in zip(*(h.chunk(count) for h in self.states[:models]), strict=True):
            out = buffer[: len(chunks[0])]
            for h, w in zip(chunks, self.matrices, strict=False):
                torch.mm(h, w.T, out=out)
            torch.mm(out, weight)
            total.addmm_(out.T, chunks[0])


def head_time(shape: str, tokens: int) -> dict[str, list[float]]:
    case, found = HeadCase(ROWS[shape], tokens), {}
    for name, targets, models in (("compact", case.compact(), 1), ("exact", case.dense, 3)):
        rounds = [(seconds(partial(case.ours, targets)), seconds(partial(case.products, models))) for _ in range(7)]
        found[name] = [min(side) for side in zip(*rounds, strict=True)]
    return found


def head_memory(shape: str, ours: bool) -> float:
    case, before = HeadCase(ROWS[shape], 4096), reset_peak()
    case.ours(case.dense) if ours else case.textbook()
    return peak() - before


def setting(shape: str, options: Any, sentences: int) -> tuple[Any, Any, Dataset]:
    """A model and news sentences. OPUS-MT's target side is Malagasy, so its labels are T5's ids for the German."""
    pairs = load_parallel(options.data / "news/train", "en", "de").shuffle(0)[:sentences]["translation"]
    t5 = tokenizer = load_tokenizer(T5)
    if shape == "t5":
        model, prefix = load_model(T5), "translate English to German: "
    else:
        folder, prefix = options.models / "opus-mt-en-mg", ""
        torch.manual_seed(0)
        model, tokenizer = AutoModelForSeq2SeqLM.from_config(AutoConfig.from_pretrained(folder)), load_tokenizer(folder)
    labels = t5([pair["de"] for pair in pairs])["input_ids"]
    return model, tokenizer, Dataset.from_dict({**tokenizer([prefix + pair["en"] for pair in pairs]), "labels": labels})


def trainer_of(kind: str, model: Any, tokenizer: Any, data: Dataset, folder: str, **settings: Any) -> Any:
    """The teacher is a copy of the student: what a step costs does not depend on what the teacher knows."""
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True, "learning_rate": 1e-5}
    if kind == "ours":
        args = KATrainingArguments(folder, min_ratio=0, **quiet, **settings)
        teacher = Path(folder) / "teacher"
        model.save_pretrained(teacher), tokenizer.save_pretrained(teacher)
        return KATrainer(model, args, None, data, None, tokenizer, teacher=Teacher(teacher))
    args = KATrainingArguments(folder, per_device_train_batch_size=32, label_smoothing_factor=0, **quiet, **settings)
    trainer = (Textbook if kind == "textbook" else Seq2SeqTrainer)(
        model, args, DataCollatorForSeq2Seq(tokenizer, model), data
    )
    trainer.others = [copy.deepcopy(model).eval() for _ in range(2 * (kind == "textbook"))]
    return trainer


def step(shape: str, kind: str, options: Any) -> tuple[float, float]:
    """Mean seconds and peak megabytes on our batches of 1,024 tokens, after a step to warm up."""
    model, tokenizer, data = setting(shape, options, 24 * (options.steps + 1))
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        steps = {"max_steps": options.steps + 1}
        trainer = trainer_of("ours", model, tokenizer, data, folder, store="compact", max_tokens=1024, **steps)
        if kind != "ours":
            batches = [{k: v for k, v in batch.items() if k != "rows"} for batch in trainer.get_train_dataloader()]
            trainer = trainer_of(kind, model, tokenizer, data, folder, **steps)
            trainer.get_train_dataloader = lambda: torch.utils.data.DataLoader(batches, batch_size=None)
        trainer.add_callback(clock := StepClock())
        trainer.train()
    return sum(clock.steps[1:]) / options.steps, clock.peak


def stage(shape: str, kind: str, options: Any) -> float:
    epochs = 4 if kind == "ours" else options.textbook_epochs
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        trainer = trainer_of(kind, *setting(shape, options, options.sentences), folder, num_train_epochs=epochs)
        return seconds(trainer.train) * 4 / epochs


def measure(shape: str, options: Any) -> list[str]:
    def once(name: str, work: Any, *arguments: Any) -> Any:
        return small.remembered(options.work / f"{shape}-{name}.json", partial(apart, work, shape, *arguments))

    head = once("head", head_time, 1024 if DEVICE.type == "cpu" else 8192)
    memory = [once(f"memory-{ours}", head_memory, ours) for ours in (True, False)]
    ours, stock, textbook = (once(f"step-{kind}", step, kind, options) for kind in ("ours", "stock", "textbook"))
    stages = [once(f"stage-{kind}", stage, kind, options) for kind in ("textbook", "ours")]

    def ratio(one: float, other: float, unit: str) -> str:
        return f"{one / other:.2f}x ({one:,.{2 * (one < 100)}f} / {other:,.{2 * (other < 100)}f} {unit})"

    return [
        ratio(*head["compact"], "s"),
        ratio(*head["exact"], "s"),
        f"1/{memory[1] / memory[0]:.1f} ({memory[0]:,.0f} / {memory[1]:,.0f} MB)",
        ratio(ours[0], stock[0], "s"),
        ratio(ours[1], stock[1], "MB"),
        ratio(textbook[0], ours[0], "s"),
        ratio(*stages, "s"),
    ]


MEASURES = [
    "Loss head (compact store) / its 3 matrix products",
    "Loss head (exact store) / its 5 matrix products",
    "Loss head's extra memory / textbook autograd's, 4,096 tokens",
    "Step / stock fine-tuning's, time",
    "Step / stock fine-tuning's, peak memory",
    "Textbook step / ours",
    "Textbook four-epoch stage / ours, filling included",
]

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds opus-mt-en-mg's tokenizer and config")
    parser.add_argument("--shapes", nargs="+", default=list(ROWS), choices=list(ROWS))
    parser.add_argument("--steps", type=int, default=3, help="timed steps")
    parser.add_argument("--sentences", type=int, default=128, help="in the four-epoch stage")
    parser.add_argument("--textbook-epochs", type=int, default=4, help="run so many, and scale the time to four")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    columns = [measure(shape, given) for shape in given.shapes]
    print(small.markdown([["Measure", *given.shapes], *zip(MEASURES, *columns, strict=True)]))

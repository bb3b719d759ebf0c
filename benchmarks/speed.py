"""The price of accumulation, beside stock fine-tuning and a textbook three-model Trainer.

    python -m benchmarks.speed [SHAPE ...] [--measures head step textbook memory]

It needs no files: the models are random, and the text is made up. It runs on a GPU where there is one, in the
precision that a run would choose. Keep the machine idle.
"""

import argparse
import copy
import gc
import tempfile
from functools import cached_property, partial
from statistics import median

import torch
from accelerate.state import AcceleratorState
from transformers import PrinterCallback, Seq2SeqTrainer

from benchmarks.measuring import DEVICE, StepClock, apart, peak, reset_peak, seconds
from benchmarks.shapes import SHAPES, made_up_pairs, quiet_arguments, random_model, tokenizer_of
from benchmarks.small import markdown
from hf_ka import KATrainer, Teacher
from hf_ka.losses import ka_loss
from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.heads import Buffers, Head, chunk_rows
from hf_ka.losses.targets import Compact, Dense
from hf_ka.losses.weights import Weights
from hf_ka.run.footprint import Gpu, precision_for

LENGTH = 32  # tokens a sentence
SMOOTHING = 0.1


class Textbook(Seq2SeqTrainer):
    """Eq. 10 as most would first write it: three models, whole logits, autograd."""

    @cached_property
    def others(self):
        return [copy.deepcopy(self.model).eval() for _ in range(2)]

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        with torch.no_grad():
            others = [other(**inputs, use_cache=False).logits for other in self.others]
        return ka_loss(model(**inputs).logits, *others, labels, teacher_weight=0.5, label_smoothing=SMOOTHING)


class HeadCase:
    """The output layers of student, teacher and store, and their states at so many tokens."""

    def __init__(self, shape, tokens):
        rows, width = SHAPES[shape].vocab_size, SHAPES[shape].d_model
        torch.manual_seed(0)
        self.states = [torch.randn(tokens, width, device=DEVICE) for _ in range(3)]
        self.matrices = [torch.randn(rows, width, device=DEVICE) * 0.1 for _ in range(3)]
        self.states[0].requires_grad_(), self.matrices[0].requires_grad_()
        self.labels = torch.randint(rows, (tokens,), device=DEVICE)
        self.dense = [Dense(Head(w), h) for h, w in zip(self.states[1:], self.matrices[1:], strict=True)]

    def compact(self):
        return [Compact.of(d.log_probs(slice(None), Buffers(), "q"), self.labels[:, None], 30) for d in self.dense]

    def ours(self, targets):
        self.states[0].grad = self.matrices[0].grad = None
        weights = Weights(0.5, 0.5, label_smoothing=SMOOTHING)
        chunked_loss(self.states[0], Head(self.matrices[0]), self.labels, Guidance(*targets), weights)[0].backward()

    def textbook(self):
        logits = [h @ w.T for h, w in zip(self.states, self.matrices, strict=True)]
        ka_loss(*logits, self.labels, teacher_weight=0.5, label_smoothing=SMOOTHING).backward()

    @torch.no_grad()
    def products(self, models):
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


def ratio(one, other, unit):
    digits = 0 if unit == "MB" else 3 if one < 1 else 2
    return f"{one / other:.2f}x ({one:,.{digits}f} / {other:,.{digits}f} {unit})"


class Measures:
    """Of one shape, on batches of so many tokens. Each public method gives some rows of the table."""

    def __init__(self, shape, tokens, steps):
        self.shape, self.tokens, self.steps = shape, tokens, steps

    def head(self):
        case, rows = HeadCase(self.shape, self.tokens), {}
        for store, targets, models in (("compact", case.compact(), 1), ("exact", case.dense, 3)):
            works = partial(case.ours, targets), partial(case.products, models)
            rounds = [[seconds(work) for work in works] for _ in range(self.steps)]
            title = f"Loss head ({store} store) / its {2 + models} matrix products"
            rows[title] = ratio(*map(min, zip(*rounds, strict=True)), "s")
        return rows

    def step(self):
        return {"Step / stock fine-tuning's": ratio(self._our_step, self._step_of(Seq2SeqTrainer), "s")}

    def textbook(self):
        return {"Textbook step / ours": ratio(self._step_of(Textbook), self._our_step, "s")}

    def memory(self):
        heads = [self._megabytes(self._head_peak, is_ours) for is_ours in (True, False)]
        steps = [self._megabytes(self._step_peak, kind) for kind in (KATrainer, Seq2SeqTrainer)]
        return {
            "Loss head's extra memory / textbook autograd's": ratio(*heads, "MB"),
            "A step's peak memory / stock fine-tuning's": ratio(*steps, "MB"),
        }

    def _megabytes(self, measure, of):
        """On a CPU, a process would reuse memory that it holds from earlier work."""
        gc.collect()
        return apart(measure, of) if DEVICE.type == "cpu" else measure(of)

    def _head_peak(self, is_ours):
        case = HeadCase(self.shape, self.tokens)
        before = reset_peak()
        case.ours(case.dense) if is_ours else case.textbook()
        return peak() - before

    def _step_peak(self, kind):
        before = reset_peak()
        return self._trained(kind, steps=2).peak - before

    @cached_property
    def _our_step(self):
        return self._step_of(KATrainer)

    def _step_of(self, kind):
        """The first step warms up."""
        gc.collect()
        return median(self._trained(kind, 1 + self.steps).steps[1:])

    def _trained(self, kind, steps):
        """All kinds learn the same batch at every step. The teacher is a copy of the student."""
        model, tokenizer = random_model(self.shape, DEVICE), tokenizer_of(self.shape)
        text, clock = made_up_pairs(self.shape, self.tokens, LENGTH), StepClock()
        with tempfile.TemporaryDirectory() as folder:
            precision = precision_for(model.config, quiet_arguments(folder), Gpu.of(DEVICE))
            settings = {"fp16": precision == torch.float16, "bf16": precision == torch.bfloat16, "max_steps": steps}
            AcceleratorState._reset_state()  # it would hold on to the precision of an earlier training

            args = quiet_arguments(folder, max_tokens=self.tokens, store="compact", **settings)
            trainer = KATrainer(model, args, None, text, None, tokenizer)
            if kind is KATrainer:
                model.save_pretrained(f"{folder}/teacher")
                teacher = Teacher(f"{folder}/teacher", tokenizer, prefix="")
                trainer = KATrainer(model, args, None, text, None, tokenizer, teacher=teacher)
            else:
                (batch,) = trainer.get_train_dataloader()
                batches = [{name: ids for name, ids in batch.items() if name != "rows"}] * steps
                args = quiet_arguments(folder, per_device_train_batch_size=1, label_smoothing_factor=0, **settings)
                trainer = kind(model, args, train_dataset=batches)
                trainer.get_train_dataloader = lambda: torch.utils.data.DataLoader(batches, batch_size=None)
            trainer.add_callback(clock)
            trainer.remove_callback(PrinterCallback)
            trainer.train()
        return clock


MEASURES = ["head", "step", "textbook", "memory"]


def column(shape, options):
    measures = Measures(shape, options.tokens, options.steps)
    return {title: cell for name in options.measures for title, cell in getattr(measures, name)().items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", default=["opus-mt", "t5-small"], help=", ".join(SHAPES))
    parser.add_argument("--measures", nargs="+", default=MEASURES, choices=MEASURES)
    parser.add_argument("--tokens", type=int, default=1024, help="in a batch")
    parser.add_argument("--steps", type=int, default=3, help="that are timed")
    given = parser.parse_args()
    columns = [column(shape, given) for shape in given.shapes]
    rows = [[title, *(one[title] for one in columns)] for title in columns[0]]
    print(markdown([[f"{given.tokens:,} tokens", *given.shapes], *rows]))

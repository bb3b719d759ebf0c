"""Peak GPU memory in each phase of a run with default settings, estimated with fake tensors for Colab's T4.

    python -m benchmarks.memory [CASE ...] [--measure]

`--measure` also runs each phase with random weights, and sets the memory that it took beside the estimate. On a CPU
that is the process's resident memory (Linux), and only the case `small` is quick.
"""

import argparse
import gc
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from accelerate.state import AcceleratorState
from transformers import PrinterCallback

from benchmarks.measuring import DEVICE, StepClock, peak, reset_peak, return_freed_memory
from benchmarks.shapes import SHAPES, made_up_pairs, quiet_arguments, random_model, tokenizer_of
from benchmarks.small import markdown
from hf_ka import KATrainer, Teacher
from hf_ka.corpus.batching import default_budget
from hf_ka.corpus.building import build_corpus
from hf_ka.evaluation.forcing import forced
from hf_ka.losses.heads import chunk_rows
from hf_ka.models.decoding import translate
from hf_ka.models.memory import decoding_tokens, take_turn
from hf_ka.run.footprint import COLAB_T4, GIB, Gpu, Workload, fit_on, peaks_on
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.outputs import student_outputs, teacher_outputs
from hf_ka.soft_targets.probe import probe
from hf_ka.soft_targets.store import FILL_TOKENS_ON_GPU, Store, StoreKind
from hf_ka.trainers.adapters import with_adapters

LENGTH = 64  # tokens. Nine sentences in ten are shorter in most corpora
BATCH_TOKENS = default_budget(10**9)  # that of a large corpus
BEAMS = 4


class Case(NamedTuple):
    student: str
    teacher: str
    lora: int | None = None


CASES = {
    "opus-mt-big": Case("opus-mt-big", "opus-mt-big"),
    "nllb-600m": Case("nllb-600m", "nllb-1.3b"),
    "nllb-1.3b-lora": Case("nllb-1.3b", "nllb-1.3b", lora=8),
    "small": Case("small", "small"),
}
PUBLISHED = [name for name in CASES if name != "small"]


def estimated(case, gpu, **settings):
    """What a run would choose, and the bytes of each phase."""
    work = Workload(SHAPES[case.student], BATCH_TOKENS, LENGTH, case.lora)
    fit = fit_on(gpu, work, quiet_arguments("unused", **settings))
    return fit, peaks_on(gpu, work, fit, BEAMS, {"the teacher": SHAPES[case.teacher]})


class Phases:
    """Runs each phase with the product's own code."""

    def __init__(self, case, gpu, fit, folder):
        self.case, self.gpu, self.fit, self.folder = case, gpu, fit, folder
        self.student, self.teacher = random_model(case.student, DEVICE), random_model(case.teacher, DEVICE)
        self.tokenizer = tokenizer_of(case.student)
        self.text = made_up_pairs(case.student, 2 * FILL_TOKENS_ON_GPU, LENGTH)  # the second finds buffers there
        self.corpus = self._corpus(self.text)
        self.batch = self._corpus(self.text.take(BATCH_TOKENS // LENGTH))
        self.peaks = {}

    def run(self):
        self._translate(take_turn(self.student, DEVICE), BEAMS, sentences=1)  # the libraries load their code
        with self._phase("scoring and judging", self.student):
            self._translate(self.student, BEAMS)
            for batch in forced(self.student, self.batch.sources, self.batch.labels):
                torch.nn.functional.cross_entropy(batch.logits, batch.gold)
            del batch

        with self._phase("filling the store", self.student):
            self._fill(student_outputs(self.student, self.corpus, DEVICE))

        with self._phase("reading the teacher", self.teacher), self._teacher().loaded(DEVICE) as loaded:
            for _ in probe(self._outputs(loaded, self.batch), self.student):
                pass
            del _
            self._fill(self._outputs(loaded, self.corpus))
            self._translate(self.teacher, beams=1)

        self._train()
        return self.peaks

    def _train(self):
        """Two batches an update, as with replay: the second adds to gradients that are there already."""
        settings = {"max_tokens": BATCH_TOKENS, "gradient_accumulation_steps": 2, "max_steps": 2, "store": "compact"}
        settings |= {"fp16": self.fit.precision == torch.float16, "bf16": self.fit.precision == torch.bfloat16}
        AcceleratorState._reset_state()  # it would hold on to the precision of an earlier training
        args = quiet_arguments(self.folder, activation_checkpointing=self.fit.checkpointing, **settings)
        model = take_turn(self.student, DEVICE)
        model = with_adapters(model, self.case.lora) if self.case.lora else model
        text = self.text.take(2 * BATCH_TOKENS // LENGTH)
        trainer = KATrainer(model, args, None, text, None, self.tokenizer, teacher=self._teacher())
        trainer.tokens_at_once = self.fit.tokens_at_once
        trainer.add_callback(clock := StepClock())
        trainer.remove_callback(PrinterCallback)

        uncounted = self._uncounted(self.student)
        trainer.train()
        self.peaks["training"] = clock.peak * 2**20 - uncounted
        reset_peak()
        self._translate(self.student, beams=1)
        self.peaks["evaluating a checkpoint"] = peak() * 2**20 - uncounted

    @contextmanager
    def _phase(self, name, model):
        uncounted = self._uncounted(model)
        yield
        self.peaks[name] = peak() * 2**20 - uncounted

    def _uncounted(self, model):
        """On a CPU, what the process holds beside the model that a GPU would have."""
        gc.collect()
        in_use = reset_peak() * 2**20
        return in_use - sum(weight.nbytes for weight in model.parameters()) if DEVICE.type == "cpu" else 0

    def _corpus(self, text):
        return build_corpus(text, self.student.config, self.tokenizer, quiet_arguments(self.folder).corpus_settings())

    def _teacher(self):
        return Teacher(self.teacher, self.tokenizer, name="the teacher")

    def _outputs(self, loaded, corpus):
        return teacher_outputs(loaded, align_teacher(loaded, corpus, self.student), DEVICE)

    def _fill(self, outputs):
        store = Store(outputs, StoreKind.COMPACT, Path(tempfile.mkdtemp(dir=self.folder)))
        store.fill(store.missing())

    def _translate(self, model, beams, sentences=None):
        """One full batch. A random model writes up to the limit."""
        pairs = self.text[: sentences or decoding_tokens(self.gpu.total_bytes) // beams // LENGTH]["translation"]
        sources = [pair["en"] for pair in pairs]
        translate(model, self.corpus.parts[0].codec, sources, num_beams=beams, max_length=2 * LENGTH)


@contextmanager
def as_on_a_t4():
    """Gives the GPU to estimate for, and its settings. A GPU is held to a T4's memory; a CPU takes a GPU's chunks."""
    with ExitStack() as stack:
        if DEVICE.type == "cuda":
            total = torch.cuda.get_device_properties(DEVICE).total_memory
            torch.cuda.set_per_process_memory_fraction(min(COLAB_T4.total_bytes / total, 1.0))
            stack.callback(torch.cuda.set_per_process_memory_fraction, 1.0)
            yield Gpu.of(torch.device("cuda", torch.cuda.current_device())), {}
            return

        def rows_on_gpu(columns, _, dense):
            return chunk_rows(columns, torch.device("cuda"), dense)

        stack.enter_context(mock.patch("hf_ka.losses.chunked.chunk_rows", rows_on_gpu))
        patches = {"chunk_rows": rows_on_gpu, "_FILL_TOKENS_ON_CPU": FILL_TOKENS_ON_GPU}
        stack.enter_context(mock.patch.multiple("hf_ka.soft_targets.store", **patches))
        return_freed_memory()
        yield COLAB_T4, {"fp16": False}  # which is slow on a CPU


def estimates(names):
    fits, peaks = zip(*(estimated(CASES[name], COLAB_T4) for name in names), strict=True)
    rows = [["GiB on a T4, estimated", *names], ["Trains in", *fits]]
    rows += [[phase.capitalize(), *(f"{one[phase] / GIB:.1f}" for one in peaks)] for phase in peaks[0]]
    return [*rows, ["The whole run", *(f"{max(one.values()) / GIB:.1f}" for one in peaks)]]


def measurements(names):
    columns = []
    with as_on_a_t4() as (gpu, settings):
        for name in names:
            fit, expected = estimated(CASES[name], gpu, **settings)
            with tempfile.TemporaryDirectory() as folder:
                real = Phases(CASES[name], gpu, fit, folder).run()
            sizes = [f"{size / 2**20:,.0f} / {real[phase] / 2**20:,.0f}" for phase, size in expected.items()]
            columns.append([fit, *sizes])
    titles = ["Trains in", *map(str.capitalize, expected)]
    return [["MiB, estimated / measured", *names], *zip(titles, *columns, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=PUBLISHED, help=", ".join(CASES))
    parser.add_argument("--measure", action="store_true", help="run each phase too")
    options = parser.parse_args()
    print(markdown((measurements if options.measure else estimates)(options.cases)))

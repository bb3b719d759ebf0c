"""Where a run's time goes: a teacher's translations, a whole run beside its bare parts, and much unlabelled text.

    python -m benchmarks.whole_run --data DATA --models MODELS --work WORK [QUESTION ...]

It needs the ctranslate2 extra. Keep the machine idle.
"""

import gzip
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import ctranslate2
import torch
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from benchmarks import small
from benchmarks.measuring import COUNTS_CPU_SECONDS, DEVICE, apart, now, peak, reset_peak, seconds
from hf_ka import KATrainer, KATrainingArguments, Teacher, accumulate, load_parallel
from hf_ka.cli.main import main
from hf_ka.corpus.ragged import pad_batch
from hf_ka.data import load_monolingual
from hf_ka.evaluation.scoring import Scorer
from hf_ka.models import decoding
from hf_ka.models.codec import codec_for
from hf_ka.models.directions import Direction
from hf_ka.models.loading import load_model, model_and_tokenizer, weights_digest
from hf_ka.soft_targets.store import Store
from hf_ka.teachers.backends import pretrained

EN_DE = Direction("en", "de")
TIMED_STEP = 4  # plain fine-tuning takes every fourth of the run's updates, and its time is scaled
STOCK_INPUTS = ("input_ids", "attention_mask", "decoder_input_ids", "labels")


def english(options, count):
    return load_monolingual(options.data / "captions/monolingual", "en")[:count]["text"]


def translation_times(options, name, count):
    """Seconds for our teacher, its conversion included, for torch alone, and for a ready CTranslate2 model."""
    texts = english(options, count)
    model, tokenizer = model_and_tokenizer(name)
    codec = codec_for(model.config, tokenizer, "en-de")

    def ours(texts):
        with Teacher(model, tokenizer).loaded(DEVICE) as teacher:
            return teacher.translate(EN_DE, texts)

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        engine = ctranslate2.Translator(folder, compute_type="float32", intra_threads=torch.get_num_threads())

    def bare():
        tokens = [tokenizer.convert_ids_to_tokens(ids) for ids in codec.encode_sources(texts)]
        results = engine.translate_batch(
            tokens, beam_size=1, max_batch_size=4096, batch_type="tokens", max_decoding_length=127
        )
        return codec.decode_targets([tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results])

    times = [seconds(partial(ours, texts)), seconds(bare)]

    sample = texts[: count // 5]
    outputs = ours(sample)
    with mock.patch.object(pretrained, "converted_copy", return_value=None):
        started = now()
        by_torch = ours(sample)
        times.append(5 * (now() - started))
    return times, sum(one == other for one, other in zip(outputs, by_torch, strict=True)), len(sample)


def translating(options):
    rows = [["Teacher", "Sentences", "Ours / CTranslate2's", "Without CTranslate2", "The same as torch's"]]
    for name, count in (("google-t5/t5-small", 2000), (str(options.models / "captions-teacher"), 12000)):
        (ours, bare, by_torch), same, compared = apart(translation_times, options, name, count)
        ratio = f"{ours / bare:.2f}x ({ours:.1f} / {bare:.1f} s)"
        rows.append([Path(name).name, count, ratio, f"{by_torch / bare:.2f}x", f"{same} of {compared}"])
    return rows


class Watch(ExitStack):
    """Notes the batches of a run, the corpora that its frozen models read, and the work that it could not spare."""

    def __init__(self):
        super().__init__()
        self.updates = defaultdict(list)  # the batches of each, the replayed ones too
        self.corpora = {}  # by store
        self.forcing = 0.0  # seconds of forward passes, for cleaning and for checking the replay
        self.decoding = 0.0
        self._trainings = 0
        self._decoded = defaultdict(set)  # by model

        self._wrap(KATrainer, "train", self._train)
        self._wrap(Seq2SeqTrainer, "training_step", self._forward_and_backward)
        self._wrap(Store, "fill", self._fill)
        self._wrap(Scorer, "_translate", self._scored)
        self._wrap(decoding, "translate", self._by_student)
        self._wrap(pretrained.EncoderDecoder, "search", self._by_teacher)
        for name, module in list(sys.modules.items()):
            if name.startswith(("hf_ka.pairs.", "hf_ka.steps.")) and hasattr(module, "forced"):
                self._wrap(module, "forced", self._forced)

    def _wrap(self, owner, name, wrapper):
        real = getattr(owner, name)

        def wrapped(*given, **options):
            return wrapper(partial(real, *given, **options), *given)

        self.enter_context(mock.patch.object(owner, name, wrapped))

    def _train(self, call, *_):
        self._trainings += 1
        return call()

    def _forward_and_backward(self, call, trainer, model, batch, *_):
        self.updates[self._trainings, trainer.state.global_step].append({name: batch[name] for name in STOCK_INPUTS})
        return call()

    def _fill(self, call, store, shards):
        self.corpora[store.folder.name] = store.outputs.corpus
        return call()

    def _forced(self, call, *_):
        started = now()
        for batch in call():
            self.forcing += now() - started
            yield batch
            started = now()

    def _scored(self, call, scorer, model, eval_set):
        return self._decode(call, weights_digest(model), eval_set.sources)

    def _by_student(self, call, model, codec, texts):
        return self._decode(call, weights_digest(model), texts)

    def _by_teacher(self, call, teacher, direction, texts, *_):
        return self._decode(call, "teacher", texts)

    def _decode(self, call, model, texts):
        """A sentence that a model has translated before does not count."""
        new = set(texts) - self._decoded[model]
        self._decoded[model] |= new
        started = now()
        result = call()
        self.decoding += (now() - started) * len(new) / len(texts)
        return result


class PlainTrainer(Seq2SeqTrainer):
    """Each of its rows is the batches of one update."""

    def get_train_dataloader(self):
        rows = [{"batches": batches} for batches in self.train_dataset]
        return torch.utils.data.DataLoader(rows, batch_size=None)

    def training_step(self, model, inputs, num_items_in_batch=None):
        return sum(Seq2SeqTrainer.training_step(self, model, dict(batch)) for batch in inputs["batches"])


def plain_steps(model, updates, folder):
    sample = updates[::TIMED_STEP]
    args = Seq2SeqTrainingArguments(
        folder, max_steps=len(sample), save_strategy="no", logging_strategy="no", disable_tqdm=True
    )
    return seconds(PlainTrainer(model, args, train_dataset=sample).train) * len(updates) / len(sample)


@torch.no_grad()
def forward_pass(model, corpus):
    for rows in decoding.length_batches(corpus.labels.lengths.tolist(), 2048):
        batch = pad_batch(corpus.sources, corpus.labels, torch.tensor(rows).numpy(), model.config)
        model(**{name: ids.to(DEVICE) for name, ids in batch.items() if name != "labels"}, use_cache=False)


def run_and_parts(options, method, started):
    """`started` is when the process was asked for, so that the imports count."""
    captions = options.data / "captions"
    student = options.models / "captions-student"
    with tempfile.TemporaryDirectory(dir=options.work) as folder, redirect_stdout(sys.stderr):
        for language in ("en", "de"):
            with gzip.open(captions / f"student-train.{language}.gz") as lines:
                Path(folder, f"train.{language}").write_bytes(b"".join(islice(lines, options.pairs)))

        flags = {"student": student, "teacher": options.models / "captions-teacher", "method": method}
        flags |= {"train": f"{folder}/train", "dev": captions / "dev", "test": captions / "test"}
        flags |= {"source-lang": "en", "target-lang": "de", "output-dir": f"{folder}/run"}
        with Watch() as watch:
            main(["accumulate", *(f"--{name}={value}" for name, value in flags.items())])
        whole = now() if COUNTS_CPU_SECONDS else time.time() - started

        model = load_model(student).to(DEVICE).eval()  # the teacher has the same shape
        reading = watch.forcing + sum(seconds(partial(forward_pass, model, one)) for one in watch.corpora.values())
        return whole, plain_steps(model, list(watch.updates.values()), folder), reading, watch.decoding


def run(options):
    rows = [["Method", "A run / its bare parts", "Plain steps", "Forward passes", "Decoding"]]
    for method in options.methods:
        whole, *parts = apart(run_and_parts, options, method, time.time())
        ratio = f"{whole / sum(parts):.2f}x ({whole:.0f} / {sum(parts):.0f} s)"
        rows.append([method, ratio, *(f"{part:.0f} s" for part in parts)])
    return rows


def stage_with_unlabelled(options, count):
    """Seconds and peak megabytes of a run that translates `count` lines, and trains one epoch."""
    captions = options.data / "captions"
    text = {"train_dataset": load_parallel(captions / "student-train", "en", "de").take(100)}
    text["eval_dataset"] = load_parallel(captions / "dev", "en", "de").take(50)
    settings = {"adapt": False, "guard": False, "num_train_epochs": 1, "eval_steps": 10**6, "max_tokens": 1024}

    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        lines = Path(folder, "unlabelled.txt")
        lines.write_text("\n".join(english(options, count)), "utf-8")
        args = KATrainingArguments(f"{folder}/run", source_lang="en", target_lang="de", method="kd", **settings)
        models = str(options.models / "captions-student"), [options.models / "captions-teacher"]
        reset_peak()
        return seconds(partial(accumulate, *models, args=args, monolingual=lines, **text)), peak()


def unlabelled(options):
    counts = 4000, 40000
    found = [apart(stage_with_unlabelled, options, count) for count in counts]
    rows = [[count, f"{took:.1f}", f"{memory:.0f}"] for count, (took, memory) in zip(counts, found, strict=True)]
    ratios = [f"{large / little:.2f}x" for little, large in zip(*found, strict=True)]
    return [["Unlabelled lines", "Seconds", "Peak MB"], *rows, ["ratio", *ratios]]


QUESTIONS = {question.__name__: question for question in (translating, run, unlabelled)}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument("--methods", nargs="+", default=["auto"], help="for `run`")
    parser.add_argument("--pairs", type=int, default=6000, help="for `run`: so many of the student's training pairs")
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for title in arguments.questions:
        print(f"{title}\n\n{small.markdown(QUESTIONS[title](arguments))}\n", flush=True)

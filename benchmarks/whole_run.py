"""Where a run's time goes: a teacher's translations, a whole run beside its bare parts, and much unlabelled text.

    python -m benchmarks.whole_run --data DATA --models MODELS --work WORK [QUESTION ...]

It needs the ctranslate2 extra. Keep the machine idle.
"""

import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import ctranslate2
import torch
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from benchmarks import small
from benchmarks.measuring import DEVICE, apart, peak, reset_peak, seconds
from hf_ka import KATrainer, KATrainingArguments, Teacher, accumulate, load_parallel
from hf_ka.cli.main import main
from hf_ka.corpus.ragged import pad_batch
from hf_ka.data import load_monolingual
from hf_ka.evaluation.scoring import Scorer
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import length_batches
from hf_ka.models.directions import Direction
from hf_ka.models.loading import load_model, model_and_tokenizer, weights_digest
from hf_ka.soft_targets.store import Store
from hf_ka.teachers.backends import pretrained

EN_DE = Direction("en", "de")
TIMED_STEP = 4  # plain fine-tuning takes every fourth of the run's batches, and its time is scaled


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
    with mock.patch.object(pretrained, "convert", return_value=None):
        started = time.perf_counter()
        by_torch = ours(sample)
        times.append(5 * (time.perf_counter() - started))
    return times, sum(one == other for one, other in zip(outputs, by_torch, strict=True)), len(sample)


def translating(options):
    rows = [["Teacher", "Sentences", "Ours / CTranslate2's", "Without CTranslate2", "The same as torch's"]]
    for name, count in (("google-t5/t5-small", 2000), (str(options.models / "captions-teacher"), 12000)):
        (ours, bare, by_torch), same, compared = apart(translation_times, options, name, count)
        ratio = f"{ours / bare:.2f}x ({ours:.1f} / {bare:.1f} s)"
        rows.append([Path(name).name, count, ratio, f"{by_torch / bare:.2f}x", f"{same} of {compared}"])
    return rows


class Watch(ExitStack):
    """Notes the batches of a run, the corpus that its frozen models read, and the decoding that it could not spare."""

    def __init__(self):
        super().__init__()
        self.batches = []
        self.corpora = {}  # by model
        self.needed_decoding = 0.0
        self._decoded = defaultdict(set)  # by model

        self._wrap(KATrainer, "training_step", self._training_step)
        self._wrap(Store, "fill", self._fill)
        self._wrap(Scorer, "_translate", self._by_student)
        self._wrap(pretrained.EncoderDecoder, "translate_at_least", self._by_teacher)

    def _wrap(self, owner, name, wrapper):
        real = getattr(owner, name)
        self.enter_context(mock.patch.object(owner, name, lambda *given: wrapper(partial(real, *given), *given)))

    def _training_step(self, call, trainer, model, batch, *_):
        self.batches.append({name: ids for name, ids in batch.items() if name != "rows"})
        return call()

    def _fill(self, call, store, shards):
        self.corpora[store.outputs.name] = store.outputs.corpus
        return call()

    def _by_student(self, call, scorer, model, eval_set):
        return self._decode(call, weights_digest(model), eval_set.sources)

    def _by_teacher(self, call, teacher, direction, texts, max_length):
        return self._decode(call, "teacher", texts)

    def _decode(self, call, model, texts):
        """A sentence that a model has translated before does not count."""
        new = set(texts) - self._decoded[model]
        self._decoded[model] |= new
        started = time.perf_counter()
        result = call()
        self.needed_decoding += (time.perf_counter() - started) * len(new) / len(texts)
        return result


def plain_steps(model, batches, folder):
    sample = batches[::TIMED_STEP]
    args = Seq2SeqTrainingArguments(
        folder, max_steps=len(sample), save_strategy="no", logging_strategy="no", disable_tqdm=True
    )
    trainer = Seq2SeqTrainer(model, args, train_dataset=sample)
    trainer.get_train_dataloader = lambda: torch.utils.data.DataLoader(sample, batch_size=None)
    return seconds(trainer.train) * len(batches) / len(sample)


@torch.no_grad()
def forward_pass(model, corpus):
    for rows in length_batches(corpus.labels.lengths.tolist(), 2048):
        batch = pad_batch(corpus.sources, corpus.labels, torch.tensor(rows).numpy(), model.config)
        model(**{name: ids.to(DEVICE) for name, ids in batch.items() if name != "labels"}, use_cache=False)


def run_and_parts(options, method, started):
    """`started` is when the process was asked for, so that the imports count."""
    captions = options.data / "captions"
    student = options.models / "captions-student"
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        flags = {"student": student, "teacher": options.models / "captions-teacher", "method": method}
        flags |= {"train": captions / "student-train", "dev": captions / "dev", "test": captions / "test"}
        flags |= {"source-lang": "en", "target-lang": "de", "output-dir": f"{folder}/run"}
        with Watch() as watch:
            main(["accumulate", *(f"--{name}={value}" for name, value in flags.items())])
        whole = time.time() - started

        model = load_model(student).to(DEVICE).eval()  # the teacher has the same shape
        reading = sum(seconds(partial(forward_pass, model, corpus)) for corpus in watch.corpora.values())
        return whole, plain_steps(model, watch.batches, folder), reading, watch.needed_decoding


def run(options):
    rows = [["Method", "A run / its bare parts", "Plain steps", "Frozen models", "Decoding"]]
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
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for title in arguments.questions:
        print(f"{title}\n\n{small.markdown(QUESTIONS[title](arguments))}\n", flush=True)

"""One method for one seed of a row. No run sees the test set: the model that it hands back is scored afterwards."""

import shutil
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import small
from benchmarks.gains.material import Material
from benchmarks.gains.rows import CONTROLS, ROWS, Row, Start
from hf_ka import KATrainingArguments, accumulate
from hf_ka.files import atomic
from hf_ka.history.history import History
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import translate
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.pairs.splicing import splice
from hf_ka.run import loop
from hf_ka.steps import judging

_SPLICES = 2  # a pair, for self-training
_CONTROL_EVALUATIONS = 4
_LONGEST = 128


class Cells:
    """Each is kept in the work folder, with its run."""

    def __init__(self, material: Material, work: Path, bf16: bool) -> None:
        self._material, self._work, self._bf16 = material, work / "gains", bf16

    def is_done(self, name: str, method: str, seed: int) -> bool:
        return self._result(self._folder(name, method, seed)).is_file()

    def measured(self, name: str, method: str, seed: int) -> dict:
        """`method` may also be `start`: the student after its adaptation."""
        folder = self._folder(name, method, seed)
        return small.remembered(self._result(folder), partial(self._measure, name, method, seed))

    def references(self, row: Row) -> list[str]:
        return [pair["de"] for pair in self._material.pairs(row.start.corpus, "test")["translation"]]

    def _folder(self, name: str, method: str, seed: int) -> Path:
        row = ROWS[name]
        if method == "start":
            name = Path(row.start.student).name
        elif method == "fine-tuning":
            name = f"{Path(row.start.student).name}-{row.controls.steps}"
        elif method == "self-training":
            name = f"{Path(row.start.student).name}-{row.controls.steps}-{row.controls.rate:g}"
        return self._work / f"{name}-{method}-{seed}"

    def _result(self, folder: Path) -> Path:
        return folder.with_name(f"{folder.name}.json")

    def _measure(self, name: str, method: str, seed: int) -> dict:
        history = self._run(name, method, seed)
        test = self._material.pairs(ROWS[name].start.corpus, "test")
        stages = [
            {"kind": one.kind, "status": one.status, "steps": one.steps, "seconds": one.seconds, **one.settings}
            for one in history.stages[1:]
        ]
        outputs = _translations(self._folder(name, method, seed) / "model", _sources(test))
        return {"dev": history.best.dev.bleu, "stages": stages, "outputs": outputs}

    def _run(self, name: str, method: str, seed: int) -> History:
        row, folder = ROWS[name], self._folder(name, method, seed)
        student = self._material.model(row.start.student)
        if method == "start":
            return self._accumulate(row.start, student, folder, seed)
        if method == "plain" and row.german:
            german = {"target_monolingual": self._material.german(row.german)}
            return self._accumulate(row.start, student, folder, seed, german)

        self.measured(name, "start", seed)
        adapted = self._folder(name, "start", seed)
        if method in CONTROLS:
            return self._control(row, method, small.weights_of(adapted), folder, seed)

        # A run takes further teachers where it stopped, so what another cell has trained is not trained again.
        if row.continues:
            self.measured(row.continues, method, seed)
            _copy_run(self._folder(row.continues, method, seed), folder)
        elif method == "plain":
            _copy_run(adapted, folder)

        given = {"teachers": [self._material.model(teacher) for teacher in row.teachers]}
        settings = {"store_dir": str(self._work / "stores" / name)}
        if row.english:
            given["monolingual"] = self._material.english(row.english)
        if method == "plain":
            return self._accumulate(row.start, student, folder, seed, given, **settings)

        if row.english:  # five epochs of all that text would be far more steps than the others have
            settings |= self._as_long_as_the_plain_command(row, seed)
        return self._accumulate(
            row.start, small.weights_of(adapted), folder, seed, given, method="ckd", adapt=False, **settings
        )

    def _control(self, row: Row, method: str, adapted: Path, folder: Path, seed: int) -> History:
        """Its best candidate on dev counts, also where the guard would refuse so small a gain."""
        settings = self._as_long_as_the_plain_command(row, seed) | {"replay_share": 0}  # which would hold it back
        given = {}
        if method == "self-training":
            own = self._train_pairs(row.start)
            sources = self._material.english(row.controls.english)
            sources = sources or splice(_sources(own), _SPLICES * len(own), seed)
            made = zip(sources, _translations(adapted, sources), strict=True)
            given["train_dataset"] = [*own["translation"], *({"en": en, "de": de} for en, de in made)]
            settings |= {"learning_rate": row.controls.rate, "warmup_steps": 0.05, "clean": False}
            settings["relative_rates"] = row.start.is_from_hub

        with mock.patch.object(judging, "objection_to", return_value=None):
            return self._accumulate(row.start, adapted, folder, seed, given, **settings)

    def _as_long_as_the_plain_command(self, row: Row, seed: int) -> dict:
        name = next(name for name, other in ROWS.items() if other is row)
        (adaptation,) = self.measured(name, "start", seed)["stages"]
        return {
            "max_steps": row.controls.steps,
            "max_tokens": adaptation["max_tokens"],
            "eval_steps": -(-row.controls.steps // _CONTROL_EVALUATIONS),
            "patience": _CONTROL_EVALUATIONS,
        }

    def _train_pairs(self, start: Start):
        return self._material.pairs(start.corpus, start.split, start.train_pairs)

    def _accumulate(self, start: Start, student, folder: Path, seed: int, given: dict | None = None, **settings):
        if start.is_from_hub:
            settings["replay_share"] = 0  # replaying T5's other languages would double the time of every cell
        if self._bf16 and start.is_from_hub:
            settings |= {"bf16": True, "use_cpu": True}
        args = KATrainingArguments(
            str(folder), source_lang="en", target_lang="de", seed=seed, disable_tqdm=True, **settings
        )
        usual = {
            "teachers": [],
            "train_dataset": self._train_pairs(start),
            "eval_dataset": self._material.pairs(start.corpus, "dev", start.dev_pairs),
        }
        with mock.patch.object(loop, "write_report"):
            return accumulate(str(student), args=args, **usual | (given or {})).history


def _copy_run(run: Path, folder: Path) -> None:
    if not folder.is_dir():
        with atomic(folder) as draft:
            shutil.copytree(run, draft, dirs_exist_ok=True)


def _sources(pairs) -> list[str]:
    return [pair["en"] for pair in pairs["translation"]]


def _translations(folder: Path, sources: list[str]) -> list[str]:
    model, tokenizer = model_and_tokenizer(folder)
    return translate(model, codec_for(model.config, tokenizer, "en-de"), sources, max_length=_LONGEST).texts

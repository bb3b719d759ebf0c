"""A trainer that saves and pushes its model together with the history of how it came about."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from transformers import TrainerState

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import write_text
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import origin_of
from hf_ka.history.records import Decoding, DirectionRecord, StageSettings, direction_record
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.metrics import quality_name
from hf_ka.models.codec import Codec, codecs_for
from hf_ka.models.decoding import generation_limit
from hf_ka.models.loading import no_bars, save_model
from hf_ka.models.shipping import with_languages
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.collator import ScriptCollator
from hf_ka.trainers.evaluating import EvaluatingTrainer

logger = get_logger(__name__)


class SavingTrainer(EvaluatingTrainer):
    state: TrainerState

    def __init__(
        self,
        model: torch.nn.Module | None,
        args: KATrainingArguments,
        data_collator: ScriptCollator | None,
        *more: object,
        **kwargs: object,
    ) -> None:
        # Kept out of `args`: the Trainer would pickle the token, create the repository now, and upload everything.
        self._hub_token: str | None = args.hub_token
        self._pushes: bool = args.push_to_hub
        args.hub_token = None
        args.push_to_hub = False
        super().__init__(model, args, data_collator, *more, **kwargs)

        self.origin = origin_of(self.model)  # now, while the weights still show which commit they are
        self.teacher: Teacher | None = None
        self.stage_facts = StageSettings()
        self.trained_codecs: list[Codec] = []

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """As in the stock class, and history.json is written beside the weights."""
        with no_bars(), nullcontext() if _internal_call else self._trained_languages_set():
            super().save_model(output_dir, _internal_call)
        if _internal_call:  # a checkpoint
            return

        folder = Path(output_dir or self.args.output_dir)
        if (folder / "students").is_dir() and (folder / FILENAME).is_file():
            logger.warning("%s is a run's folder, and keeps that run's history. Save the model in another.", folder)
        elif self.args.should_save:
            self.history().save(folder / FILENAME)

        if self._pushes:
            self.push_to_hub()

    def push_to_hub(
        self,
        commit_message: str | None = None,
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **_: object,
    ) -> str:
        """Upload the model, its tokenizer, a card and the history, and nothing else.

        Args:
            commit_message: By default it names the stage.
            blocking: Ignored; the call always waits for the upload.
            token: By default `args.hub_token`, and then the one that you logged in with.
            revision: A branch. By default `args.hub_revision`.
            private: False makes a new repository public. By default `args.hub_private_repo`, or else private.

        Returns:
            The model's address.

        Example:
            >>> trainer.push_to_hub()
        """
        from hf_ka.publishing.hub import publish

        def upload() -> str:
            with tempfile.TemporaryDirectory() as folder:
                self._export(Path(folder))
                return publish(
                    folder,
                    self._repo_id(),
                    token=token or self._hub_token,
                    private=self.args.hub_private_repo if private is None else private,
                    revision=revision or self.args.hub_revision,
                    commit_message=commit_message,
                )

        return ranks.on_first(upload)

    def create_model_card(self, *_: object, model_name: str | None = None, **__: object) -> None:
        """Write the card that `push_to_hub` would, which names the teacher, as README.md in `args.output_dir`.

        Args:
            model_name: The card's title. The stock class's other arguments are ignored: the history says the rest.

        Example:
            >>> trainer.create_model_card()
        """
        from hf_ka.publishing.card import make_card
        from hf_ka.publishing.redaction import public_history

        if not self.is_world_process_zero():
            return
        with tempfile.TemporaryDirectory() as folder:
            self._export(Path(folder))
            card = make_card(Path(folder), public_history(self.history()), model_name or self._repo_id())
        write_text(Path(self.args.output_dir) / "README.md", str(card))

    def _repo_id(self) -> str:
        return self.args.hub_model_id or Path(self.args.output_dir).absolute().name

    def _export(self, folder: Path) -> None:
        with self._trained_languages_set():
            model = copy.deepcopy(self.model).merge_and_unload() if hasattr(self.model, "peft_config") else self.model
            save_model(model, self.processing_class, folder, generation_limit(model, self.args.generation_max_length))
        self.history().save(folder / FILENAME)

    @contextmanager
    def _trained_languages_set(self) -> Iterator[None]:
        """What is saved within the block translates the trained direction with no language codes set by hand."""
        if not any(codec.direction.target_code for codec in self.trained_codecs):
            yield
            return

        model = self.model.get_base_model() if hasattr(self.model, "peft_config") else self.model
        originals = model.generation_config, self.processing_class
        model.generation_config, self.processing_class = with_languages(model.generation_config, self.trained_codecs)
        model.generation_config._from_model_config = False
        try:
            yield
        finally:
            model.generation_config, self.processing_class = originals

    def history(self) -> History:
        """This one training as a history, for a model that is saved, pushed or trained on without the stage loop."""
        stages = [Stage(0, StageKind.INITIAL, Status.KEPT)]
        if self.state.global_step:
            stages.append(self._trained_stage())

        limit = generation_limit(self.model, self.args.generation_max_length)
        beams = self.args.generation_num_beams or self.model.generation_config.num_beams or 1
        return History(
            student=self.origin.record,
            directions=self._directions(),
            metric=quality_name(self.args.quality()),
            decoding=Decoding(num_beams=beams, max_length=limit),
            stages=stages,
            lineage=self.origin.history.as_lineage(),
        )

    def _trained_stage(self) -> Stage:
        steps = self.state.global_step
        stage = Stage(1, StageKind.ADAPT, Status.KEPT, settings=self.stage_facts, steps=steps)
        if self.teacher is not None:
            stage.kind = StageKind.TEACHER
            stage.teacher = self.teacher.describe()

        # Scores are recorded only if they are those of the weights that the model has now.
        evaluated_at_end = any("eval_score" in entry and entry["step"] == steps for entry in self.state.log_history)
        if self.last_evaluation and evaluated_at_end and not self.args.load_best_model_at_end:
            stage.dev = self.last_evaluation.scores
        return stage

    def _directions(self) -> dict[str, DirectionRecord]:
        settings = self.args.corpus_settings()
        if type(self.train_dataset) is dict:
            pairs = list(self.train_dataset)
        else:
            pairs = [settings.pair] if settings.pair else []

        try:
            codecs = codecs_for(self.model.config, self.processing_class, pairs, settings.markers)
        except HfKaError:  # rows that the user tokenised need no direction that we can resolve
            return {}
        return {codec.direction.pair: direction_record(codec.direction) for codec in codecs.values()}

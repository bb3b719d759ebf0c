"""`Run`: what the steps of a round share. `rounds.begin_round` makes one, and `loop.perform` takes it through them."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.corpus.building import only_pairs
from hf_ka.corpus.corpus import Corpus
from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet, length_limit
from hf_ka.evaluation.evidence import LIKELIHOOD, Evidence, likelihood_of, measure_of
from hf_ka.evaluation.scoring import Evaluation, Scorer
from hf_ka.files import remove
from hf_ka.history.history import History
from hf_ka.history.scores import SetScores
from hf_ka.history.stage import Stage, StageKind
from hf_ka.languages import languages_of, pair_of
from hf_ka.models import decoding
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import generation_limit
from hf_ka.models.loading import load_model, model_and_tokenizer, save_model
from hf_ka.models.memory import take_turn
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.filters import FilterChain
from hf_ka.pairs.inline_codes import as_shown
from hf_ka.pairs.replayed import ReplaySet, with_replay
from hf_ka.run.dirt import DroppedPair
from hf_ka.run.folder import RunFolder
from hf_ka.run.inputs import Inputs, SetKey, as_read_by
from hf_ka.run.memory import Memory, TrainedSentences
from hf_ka.run.replay import plan_replay, plan_terms
from hf_ka.run.statistics import read_statistics
from hf_ka.run.texts import Texts
from hf_ka.tokenization.characters import add_characters
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.masking import Speller

if TYPE_CHECKING:
    from peft import PeftConfig


class Student(NamedTuple):
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase


class SetResult(NamedTuple):
    """How one model did on one set."""

    scores: SetScores
    evidence: Evidence | None  # None once its student and its statistics have both been deleted
    hypotheses: list[str] | None = None  # None for a stored stage


Results: TypeAlias = dict[SetKey, SetResult]


@dataclass
class Run:
    folder: RunFolder
    args: KATrainingArguments
    texts: Texts
    memory: Memory
    trained: TrainedSentences
    incoming: Student | None  # the model that the round began with, while it is needed in memory
    student: Student | None  # likewise the one to train: the best so far, after any surgery
    dropped: list[DroppedPair] = field(default_factory=list)  # by cleaning, where this command began the round
    lora: "int | PeftConfig | None" = None  # a rank or a config: each training then goes through fresh adapters
    may_misspell: bool = False  # the user has asked for the vocabulary as it is, and so for training on <unk>
    has_new_settings: bool = False  # so that the checkpoints of the stage under way cannot be resumed

    added_characters: str = ""
    new_pieces: list[str] = field(default_factory=list)  # of a surgery that has yet to be stored
    _respelled: int | None = None  # the stage whose student has been given them
    _best: dict[int, PreTrainedModel] = field(default_factory=dict)  # at most one, by its stage
    _results: dict[int, Results] = field(default_factory=dict)  # by stage

    @property
    def history(self) -> History:
        return self.folder.history

    @property
    def new_pairs(self) -> Collection[str]:
        return self.texts.new_pairs

    @cached_property
    def inputs(self) -> Inputs:
        """The text in the student's ids, once that has been given the characters which the text needs."""
        assert self.student is not None
        if not self.texts.dev or not (self.texts.train or self.texts.unlabelled):
            raise HfKaError("There is no text to learn from. Give training pairs, as --train or train_dataset.")
        settings = replace(self.args.corpus_settings(), spelled_only=not self.may_misspell)
        if not self.may_misspell and not self.texts.shrinks:  # its teacher could not teach new characters
            pairs = self.texts.with_codes(lambda name, plain, coded: coded).pairs_to_learn()
            respelled = add_characters(*self.student, pairs, settings.markers, self.args.seed)
            if respelled:
                self.student = Student(respelled.model, respelled.tokenizer)
                self.added_characters = respelled.characters

        config, tokenizer = self.student.model.config, self.student.tokenizer
        speller = cache(lambda name: Speller(codec_for(config, tokenizer, name, settings.markers)))
        shown = self.texts.with_codes(lambda name, plain, coded: as_shown(plain, coded, speller(name)))
        return Inputs.of(shown, config, tokenizer, settings)

    @cached_property
    def taught_corpus(self) -> Corpus:
        """The user's pairs, less those of an extension's old languages."""
        corpus = self.inputs.corpus
        return only_pairs(corpus, self.new_pairs, self.args.max_train_length) if self.new_pairs else corpus

    @cached_property
    def replay(self) -> list[ReplaySet]:
        """The sets that take a fixed share of every training: old text, and the pairs that teach a glossary."""
        old = plan_replay(self.inputs, self.args)
        return old + plan_terms(self.glossaries, self.inputs, self.args, 1 - sum(one.share for one in old))

    @cached_property
    def glossaries(self) -> dict[str, Glossary]:
        return {pair: Glossary(rows, languages_of(pair)[0]) for pair, rows in self.texts.glossaries.items()}

    @property
    def replay_share(self) -> float:
        return sum(one.share for one in self.replay)

    @cached_property
    def training_corpus(self) -> Corpus:
        """The user's pairs, then the replayed ones and the glossary's. A teacher or a reverse model may add to them."""
        if not self.replay:
            return self.inputs.corpus
        translations = TranslationCache(self.folder.replay)
        load = cache(self.as_round_began)  # not called for what the cache has

        def translate(name: str, sources: list[str]) -> list[str]:
            return translations.translations([pair_of(name)], partial(self._translate, load, name), sources)

        chain = FilterChain(self.texts.held_out)
        return with_replay(self.inputs.corpus, self.replay, translate, chain, self.args.max_train_length)

    def _translate(self, load: Callable[[], Student], name: str, sources: list[str]) -> list[str]:
        model, tokenizer = load()
        codec = codec_for(model.config, tokenizer, name, self.args.corpus_settings().markers)
        limit = generation_limit(model, expected=max(map(len, codec.encode_sources(sources)), default=0))
        return decoding.translate(take_turn(model, self.args.device), codec, sources, max_length=limit).texts

    @property
    def greedy_scorer(self) -> Scorer:
        """For ranking checkpoints, where beams would take longer than the training."""
        return replace(self.scorer, num_beams=1)

    @cached_property
    def scorer(self) -> Scorer:
        """Every model of a round is decoded alike, and as it will be once it is saved."""
        inputs, args, stored = self.inputs, self.args, self.history.decoding
        assert self.student is not None
        # Releases before format 3 saved a run's students without the beams that the model came with.
        came_with = (self.incoming or self.student).model.generation_config.num_beams
        own_beams = max(stored.get("own_beams", 1), came_with or 1, self.student.model.generation_config.num_beams or 1)

        limit = length_limit(self.student.model, inputs.deciding, args.generation_max_length)  # test has no say in it
        if self.history.stages_of_round:
            limit = stored["max_length"]
        return Scorer(args.quality(), args.generation_num_beams or own_beams, limit)

    @cached_property
    def scored_on(self) -> str:
        """See `Stage.scored_on`."""
        sets = [[key, one.sources, one.references] for key, one in self.inputs.sets.items()]
        everything = json.dumps([sets, self.scorer.num_beams, self.scorer.max_length])
        return hashlib.sha256(everything.encode()).hexdigest()[:16]

    @property
    def ranking_sets(self) -> dict[str, EvalSet]:
        """The dev sets that rank checkpoints. Those of earlier rounds would make each epoch slower than the last."""
        names = {*self.texts.taught_sets, *self.texts.train, *(name for _, name in self.memory.given)}
        return {name: dev for name, dev in self.inputs.of_split("dev").items() if name in names}

    def is_old(self, key: SetKey) -> bool:
        """Whether a set stands for what the model knew, and not for what this round is to teach it."""
        split, name = key
        return split == "keep" or name not in self.texts.taught_sets

    def is_protected(self, key: SetKey) -> bool:
        """Whether the guard holds the set to the score that it had."""
        return key[0] != "test" and (self.is_old(key) or key[1] in self.texts.remembered)

    # The students. Each is read from the folder, so a refused stage leaves no trace, and a resumed run is the same.

    def stored_student(self, stage: Stage) -> Student:
        self._check_stored(stage)
        model, tokenizer = model_and_tokenizer(self.folder.student(stage), None, self.args.trust_remote_code)
        return Student(take_turn(model, self.args.device), tokenizer)

    def as_round_began(self) -> Student:
        return self.incoming or self.stored_student(self.history.holder_of(self.history.stages_of_round[0]))

    def take_best(self) -> PreTrainedModel:
        """The model that a training starts from. The caller may change it."""
        self._set_models_aside()
        best = self.history.best
        model = self._best.get(best.index)
        self._best = {}
        if model is None:
            self._check_stored(best)
            folder = self.folder.respelled if self.is_respelled else self.folder.student(best)
            model = load_model(folder, trust_remote_code=self.args.trust_remote_code)
        return take_turn(model, self.args.device)

    def view_best(self) -> PreTrainedModel:
        """The same, to be read and not changed. It stays in memory for the training that follows."""
        self._best = {self.history.best.index: self.take_best()}
        return self._best[self.history.best.index]

    @property
    def is_respelled(self) -> bool:
        """Whether trainings start from a copy of the best student that has more characters."""
        return bool(self.history.kept) and self._respelled == self.history.best.index

    def _set_models_aside(self) -> None:
        """Before the first training. Added characters ship only as a part of a stage that is kept."""
        student, self.student = self.student, None
        if student is None:
            return
        if self.added_characters:
            ranks.on_first(lambda: remove(self.folder.respelled))
            ranks.on_first(lambda: save_model(*student, self.folder.respelled))
            self._respelled = self.history.best.index
        if self.incoming is not None and self.folder.has_student(
            self.history.holder_of(self.history.stages_of_round[0])
        ):
            self.incoming = None

    def _check_stored(self, stage: Stage) -> None:
        if not self.folder.has_student(stage):
            raise HfKaError(
                f"{self.folder.student(stage)} has been deleted or damaged, and this run needs it. "
                f"Put it back, or start a new run from {self.folder.model}."
            )

    # Scoring.

    def measure(
        self, model: PreTrainedModel, sets: Mapping[SetKey, EvalSet], decoded_dev: Evaluation | None = None
    ) -> Results:
        """Decode and score each set. `decoded_dev` holds any dev sets that the model has translated already."""
        take_turn(model, self.args.device)
        results = {}
        for key, eval_set in sets.items():
            split, name = key
            is_decoded = decoded_dev is not None and split == "dev" and name in decoded_dev.hypotheses
            found = decoded_dev if decoded_dev and is_decoded else self.scorer.evaluate(model, {name: eval_set})

            evidence = self.scorer.evidence(eval_set, found.hypotheses[name])
            if self.is_protected(key) and isinstance(self.scorer.quality, str):
                evidence[LIKELIHOOD] = ranks.on_first(partial(likelihood_of, model, eval_set))
            scores = found.scores.pairs[name]
            if pair_of(name) in self.glossaries:
                terms = self.glossaries[pair_of(name)].count_used(eval_set.sources, found.hypotheses[name])
                scores = replace(scores, terms=terms)
            results[key] = SetResult(scores, evidence, found.hypotheses[name])
        return results

    def sets_for(self, student: Student, without_pairs: Collection[str] = ()) -> dict[SetKey, EvalSet]:
        """The round's sets, as another student reads them."""
        sets = {key: one for key, one in self.inputs.sets.items() if pair_of(key[1]) not in without_pairs}
        return as_read_by(sets, student.model.config, student.tokenizer, self.args.corpus_settings().markers)

    def results_after(self, stage: Stage) -> Results:
        """Those of a committed stage on this round's sets: as stored if they can be had, or else decoded again."""
        if stage.index not in self._results:
            self._results[stage.index] = self._find_results(stage)
        return self._results[stage.index]

    def _find_results(self, stage: Stage) -> Results:
        file = self.folder.statistics(stage)
        statistics = ranks.on_first(lambda: read_statistics(file, measure_of(self.scorer.quality)))
        is_comparable = stage.scored_on == self.scored_on
        if statistics is None or not is_comparable:
            holder = self.history.holder_of(stage)
            if self.folder.has_student(holder):
                student = self.stored_student(holder)
                is_before_surgery = stage.kind == StageKind.INITIAL
                return self.measure(student.model, self.sets_for(student, self.new_pairs if is_before_surgery else ()))
            if self.incoming is not None and stage is self.history.stages_of_round[0]:
                return self.measure(self.incoming.model, self.sets_for(self.incoming, self.new_pairs))

        evidence = statistics if statistics and is_comparable else {}
        return {
            (split, name): SetResult(scores.pairs[name], evidence.get((split, name)))
            for split, name in self.inputs.sets
            for scores in [stage.scores_on(split)]
            if scores and name in scores.pairs
        }

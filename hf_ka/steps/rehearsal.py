"""Keep what a model knows without its old data: replay its own behaviour, on sources that are made up.

Each update adds one small batch of them, with the loss KL(old model || student). The same sources, drawn afresh, show
afterwards whether the model has collapsed. docs/rounds.md has the method and its figures.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.batching import Batches, default_budget
from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.corpus.ragged import pad_batch
from hf_ka.errors import HfKaError
from hf_ka.evaluation.forcing import forced
from hf_ka.history.stage import Stage, StageKind
from hf_ka.languages import pair_name, pair_of, same_language
from hf_ka.losses.chunked import chunked_loss
from hf_ka.models import decoding
from hf_ka.models.codec import IGNORE, Codec, codec_for
from hf_ka.models.directions import Direction, is_marian, is_specialist, language_codes
from hf_ka.models.known_pairs import other_directions, same_pair
from hf_ka.models.memory import making_room, take_turn
from hf_ka.models.states import final_states, output_head
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.filters import FilterChain, loops
from hf_ka.pairs.made_up import PieceFrequencies, novelty
from hf_ka.run.known_text import MEMORISED, memorised_as_it_came
from hf_ka.run.plan import Effort, Speeds
from hf_ka.run.run import Run, Student
from hf_ka.run.texts import rows_in, spread_sample
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.fitting import Batch
from hf_ka.trainers.supervision import Resources, Supervision
from hf_ka.trainers.trainer import MODEL_INPUTS

logger = get_logger(__name__)

_SHARE = 0.4  # of a batch's tokens, on top of it
_WEIGHT = 1.0  # of the mean KL, beside the mean loss on the training text
_USES = 2.5  # of each made-up source in a training. Making one costs about as much as learning it once
_FEWEST_SOURCES, _MOST_SOURCES = 160, 100_000
_TOKENS_A_SOURCE = 16
_LONGEST_OUTPUT = 48  # tokens. A model may loop on nonsense
_BLOCK_SOURCES = 500

# Text is of the model's own kind if its sources are like the tokenizer's, and its targets like what the model writes.
_MOST_SOURCE_NOVELTY = 0.25
_MOST_TARGET_NOVELTY = 0.16
_MOST_TARGET_NOVELTY_BY_HEART = 0.22  # it parts the pairs that made a model from those that only tuned it
_SENTENCES_FOR_NOVELTY = 2000
_FEWEST_OLD_LINES = 1000  # that can stand in for made-up sources. Fewer leave most of the vocabulary unused
_MOST_OTHER_PAIRS = 24  # of a model that has more, so many are drawn anew in each round
_SOURCE_LANGUAGES_DRAWN = 3
_RARE = 3  # occurrences in the training text, under which a piece's row is left as it is

_CHECKED_SOURCES = 200  # for each taught pair, and for the other pairs together
_TRIED_SOURCES = 10  # of each kind
_HARDLY_ANY = 0.15
_OTHER_PAIRS = "its other pairs"


@dataclass(frozen=True)
class Rehearsal:
    """What a round rehearses. `Rehearsal.of` plans it."""

    run: Run
    old: Student  # whose behaviour is kept
    frequencies: PieceFrequencies
    taught: list[Direction]  # the pairs whose new text is unlike the model's own
    others: list[Direction]  # the model's pairs that the round does not train
    _written: dict[Direction, list[str]] = field(default_factory=dict)  # by the old model, for made-up sources

    @classmethod
    def of(cls, run: Run) -> "Rehearsal | None":
        """None where nothing needs it."""
        if not run.args.protects():
            return None
        old = _old_model(run)
        config, markers = old.model.config, run.args.corpus_settings().markers
        frequencies = PieceFrequencies(old.model, old.tokenizer)

        old_pairs = [pair for pair in run.inputs.corpus.pairs if pair not in run.new_pairs]
        trained = [codec_for(config, old.tokenizer, pair, markers).direction for pair in old_pairs]

        rehearsal = cls(run, old, frequencies, trained, _other_pairs(run, old, trained))
        if not any(map(rehearsal._can_translate, [*rehearsal.taught, *rehearsal.others][:3])):
            return None
        taught = [one for one in trained if not (rehearsal._has_old_text(one) or rehearsal._learns_its_own_kind(one))]
        others = [one for one in rehearsal.others if not rehearsal._has_old_text(one)]
        return replace(rehearsal, taught=taught, others=others) if taught or others else None

    def _can_translate(self, direction: Direction) -> bool:
        """A model with random weights writes nothing, or never stops. It has nothing to forget."""
        # A sound model may loop on nonsense, so it is tried on the user's sentences too.
        real, _ = _training_text(self.run, self.run.inputs.corpus.pairs[0])
        sources = real[:_TRIED_SOURCES] + self._sources(direction, _TRIED_SOURCES, [self.run.args.seed], False)
        model = take_turn(self.old.model, self.run.args.device)
        codec = Codec(model.config, self.old.tokenizer, direction)
        found = decoding.translate(model, codec, sources, max_length=_LONGEST_OUTPUT)
        return found.at_limit + found.texts.count("") < 0.9 * len(sources)

    def _has_old_text(self, direction: Direction) -> bool:
        """Text to replay is better than nonsense only if it is the model's own kind. Last month's memory is not."""
        config, markers = self.old.model.config, self.run.args.corpus_settings().markers
        for name, text in self.run.texts.replay.items():
            is_of_pair = same_pair(direction, codec_for(config, self.old.tokenizer, name, markers).direction)
            if is_of_pair and len(text) >= _FEWEST_OLD_LINES:
                rows = list(rows_in(spread_sample(text, _SENTENCES_FOR_NOVELTY), name))
                sources, targets = [source for source, _ in rows], [target for _, target in rows if target]
                if self._is_of_its_own_kind(direction, sources, targets):
                    return True
        return False

    def _learns_its_own_kind(self, direction: Direction) -> bool:
        """Such text makes the model forget nothing, and a teacher must be free to improve on it."""
        run = self.run
        sources, targets = _training_text(run, direction.pair)
        if run.new_pairs:  # they make it forget, and this text must hold it
            lines = sum(len(text) for name, text in run.texts.train.items() if pair_of(name) == direction.pair)
            return lines >= _FEWEST_OLD_LINES and self._is_of_its_own_kind(direction, sources, targets)

        # Text in one language is learned too, and may far outweigh the pairs.
        texts = [(sources, targets)]
        if run.inputs.unlabelled and not run.inputs.corpus.stands_in:
            texts.append((list(spread_sample(run.inputs.unlabelled, _SENTENCES_FOR_NOVELTY)["text"]), []))
        if run.inputs.targets:
            texts.append((sources, list(spread_sample(run.inputs.targets, _SENTENCES_FOR_NOVELTY)["text"])))

        is_known_by_heart = memorised_as_it_came(run) >= MEMORISED
        return all(self._is_of_its_own_kind(direction, *text, is_known_by_heart) for text in texts)

    def _is_of_its_own_kind(
        self, direction: Direction, sources: list[str], targets: list[str], is_known_by_heart: bool = False
    ) -> bool:
        """Without `targets`, the model's translations stand for them."""
        # A tokenizer may serve more domains than its model does, so pairs that the model knows by heart pass too.
        if self.frequencies.novelty_of(sources) > _MOST_SOURCE_NOVELTY and not is_known_by_heart:
            return False

        targets = targets or self._translations(direction, sources[:_BLOCK_SOURCES], may_cache=False)
        if direction not in self._written:
            made_up = self._sources(direction, _CHECKED_SOURCES, [self.run.args.seed], may_be_real=False)
            self._written[direction] = self._translations(direction, made_up, may_cache=False)

        encode = Codec(self.old.model.config, self.old.tokenizer, direction).encode_targets
        written, wanted = (
            Counter(token for row in encode(texts) for token in row[:-1])
            for texts in (self._written[direction], targets)
        )
        most_novelty = _MOST_TARGET_NOVELTY_BY_HEART if is_known_by_heart else _MOST_TARGET_NOVELTY
        return novelty(written, wanted) <= most_novelty

    @property
    def pairs(self) -> list[str]:
        return [direction.pair for direction in (*self.taught, *self.others)]

    def corpus_for(self, tokens: float) -> Corpus | None:
        """For a training that learns so many tokens of its own text."""
        count = np.clip(_SHARE * tokens / _USES / _TOKENS_A_SOURCE, _FEWEST_SOURCES, _MOST_SOURCES)
        groups = [group for group in (self.taught, self.others) if group]
        counts = {direction: math.ceil(count / len(groups) / len(group)) for group in groups for direction in group}
        return self._corpus(counts, stream=0)

    def sample(self, count: int) -> Corpus | None:
        """About so many made-up pairs that no training has."""
        directions = [*self.taught, *self.others][:count]
        return self._corpus(dict.fromkeys(directions, count // len(directions)), stream=2)

    def agreement_of(self, model: PreTrainedModel) -> dict[str, float]:
        """The share of the old model's tokens that `model` would write too, on sources that it was not trained on."""
        checks = self._checks  # all processes share the making of them
        return ranks.on_first(lambda: {title: _predicted(model, corpus) for title, corpus in checks})

    def loops_added_by(self, model: PreTrainedModel) -> float:
        """On what share of the other pairs' sources `model` loops, less the old model's share.

        Agreement cannot show this: there the model continues the old model's words, and here its own.
        """
        corpus = dict(self._checks).get(self._title_of_others)
        if corpus is None:
            return 0.0
        take_turn(model, self.run.args.device)
        return ranks.on_first(lambda: _added_loops(model, corpus))

    @property
    def _title_of_others(self) -> str:
        return ", ".join(one.pair for one in self.others) if len(self.others) <= 3 else _OTHER_PAIRS

    @cached_property
    def _checks(self) -> list[tuple[str, Corpus]]:
        groups = {direction.pair: [direction] for direction in self.taught}
        if self.others:
            groups[self._title_of_others] = self.others

        checks = []
        for title, directions in groups.items():
            corpus = self._corpus(dict.fromkeys(directions, math.ceil(_CHECKED_SOURCES / len(directions))), stream=1)
            if corpus is not None:
                checks.append((title, corpus))
        return checks

    def _corpus(self, counts: Mapping[Direction, int], stream: int) -> Corpus | None:
        """In the student's ids. Each `stream` has other sources."""
        run = self.run
        config, tokenizer = run.inputs.corpus.parts[0].codec.config, run.inputs.tokenizer
        chain = FilterChain(run.texts.held_out)
        builder = CorpusBuilder(config, run.args.max_train_length, is_quiet=True)
        for place, (direction, count) in enumerate(counts.items()):
            sources = self._sources(
                direction, count, [run.args.seed, run.history.round.number, stream, place], stream == 0
            )
            pairs = chain.passing(zip(sources, self._translations(direction, sources), strict=True), PairOrigin.MADE_UP)
            text = as_dataset(pairs, direction)
            markers = run.args.corpus_settings().markers if direction in self.taught else None
            if len(text):
                codec = codec_for(config, tokenizer, direction.pair, markers)
                builder.add_text(codec, text, origin=PairOrigin.MADE_UP, spelled_only=True)
        return None if builder.is_empty else builder.finish()

    def _sources(self, direction: Direction, count: int, seed: Sequence[int], may_be_real: bool) -> list[str]:
        """Another pair is in most danger on the new text itself, so half of its sources are the user's."""
        real: list[str] = []
        if may_be_real and direction in self.others:
            for part in self.run.inputs.corpus.parts:
                if same_language(part.direction.source_lang, direction.source_lang) and not real:
                    real, _ = _training_text(self.run, part.pair)
            real = [real[row] for row in np.random.default_rng(seed).permutation(len(real))[: count // 2]]
        return real + self.frequencies.sources(count - len(real), direction.source_lang, self._languages, seed)

    @cached_property
    def _languages(self) -> list[str]:
        """Those whose pieces the tokenizer's source side has."""
        directions = [*self.taught, *self.others]
        targets = [] if is_marian(self.old.tokenizer) else [direction.target_lang for direction in directions]
        own = [part.direction.target_lang for part in self.run.inputs.corpus.parts] if targets else []
        codes = language_codes(self.old.tokenizer)
        return [*(direction.source_lang for direction in directions), *targets, *own, *codes]

    def _translations(self, direction: Direction, sources: list[str], may_cache: bool = True) -> list[str]:
        """A dry run writes nothing, so what it asks may not be cached."""
        codec = Codec(self.old.model.config, self.old.tokenizer, direction)
        cache = TranslationCache(self.run.folder.replay)

        def translate(texts: list[str]) -> list[str]:
            model = take_turn(self.old.model, self.run.args.device)
            return decoding.translate(model, codec, texts, max_length=_LONGEST_OUTPUT).texts

        if not may_cache:
            return translate(sources)
        blocks = [sources[start : start + _BLOCK_SOURCES] for start in range(0, len(sources), _BLOCK_SOURCES)]
        return [text for block in blocks for text in cache.translations([direction.pair, 0], translate, block)]


class RehearsalLoss:
    """Within one training. The old model's distributions are stored once, so it need not stay on the device."""

    def __init__(
        self,
        rehearsal: Rehearsal,
        made_up: Corpus,
        training_corpus: Corpus,
        student: PreTrainedModel,
        args: KATrainingArguments,
        folder: Path,
    ) -> None:
        self._corpus = made_up
        self._config = student.config
        # Adam would push down, at its full rate, every word that the new text does not use.
        self.rare_rows = _rare_rows(training_corpus, student)

        old = Teacher(*rehearsal.old, name="the model as it was")
        self._supervision = Supervision(student, made_up, old, Resources(), _distilling(args, folder))
        with making_room(student):
            self._supervision.prepare()
            rehearsal.old.model.cpu()

        lengths = training_corpus.labels.lengths
        by_count = args.per_device_train_batch_size and args.per_device_train_batch_size * lengths.mean()
        budget = _SHARE * (by_count or args.max_tokens or default_budget(int(lengths.sum())))
        sides = made_up.sources.lengths, made_up.labels.lengths, np.zeros(len(made_up))
        self._batches = Batches(
            *sides, budget=round(budget), seed=args.seed, rank=args.process_index, world=args.world_size
        )
        self._epoch: list[list[int]] = []

    def batch(self, number: int) -> Batch:
        """The `number`th of the training. Its `share` is that of one token in the loss."""
        epoch, place = divmod(number, len(self._batches))
        if not self._epoch or epoch != self._batches.epoch:
            self._batches.epoch = epoch
            self._epoch = list(self._batches)
        rows = np.array(self._epoch[place])

        share = np.full(len(rows), _WEIGHT / self._corpus.labels.lengths[rows].sum())
        return {
            **pad_batch(self._corpus.sources, self._corpus.labels, rows, self._config),
            "rows": rows,
            "share": share,
        }

    def __call__(self, model: torch.nn.Module, bare: PreTrainedModel, batch: Batch) -> Tensor:
        """The weighted KL on a batch, or on a part of it. `model` is `bare` as DDP wraps it."""
        labels = torch.as_tensor(batch["labels"])
        is_token = labels != IGNORE
        model.eval()  # dropout would keep it from matching the old model
        hidden = final_states(model, bare, **{name: torch.as_tensor(batch[name]) for name in MODEL_INPUTS})[is_token]
        model.train()

        weights = replace(self._supervision.weights, gold=0.0)
        guidance = self._supervision.guidance(np.asarray(batch["rows"]))
        total, _ = chunked_loss(hidden, output_head(bare), labels[is_token], guidance, weights)
        return float(batch["share"][0]) * total

    def close(self) -> None:
        self._supervision.close()


def rehearsal_seconds(speeds: Speeds, effort: Effort) -> float:
    pairs = _SHARE * effort.epochs * effort.pairs
    return pairs * (speeds.training_a_pair + speeds.translating_a_sentence / _USES)


def _old_model(run: Run) -> Student:
    """The latest student that was free to change. Holding each round to the last one would let small losses add up."""
    history = run.history
    if history.round.number == 1 and (run.new_pairs or not history.kept):
        return run.incoming or run.stored_student(history.kept[0])

    def was_free(stage: Stage) -> bool:
        if stage.kind == StageKind.TEACHER:  # a model from before it would pull back what the teacher taught
            return True
        rehearsed = stage.settings.get("rehearsed", [])
        return stage.is_trained and not set(history.rounds[stage.round - 1].pairs) <= set(rehearsed)

    earlier = [stage for stage in history.kept if stage.round < history.round.number] or history.kept[:1]
    start = max((place for place, stage in enumerate(earlier) if was_free(stage)), default=0)
    stored = next(stage for stage in [*earlier[start:], *history.kept] if run.folder.has_student(stage))
    if stored is not earlier[start]:
        logger.warning("Stage %d's student is gone, so a later one stands in as the old model.", earlier[start].index)
    return run.stored_student(stored)


def _training_text(run: Run, pair: str) -> tuple[list[str], list[str]]:
    """Some sources and some targets. A run without pairs has its unlabelled text, and the references of dev."""
    sample = run.inputs.corpus.sample(_SENTENCES_FOR_NOVELTY, seed=0)
    blocks = [block for part in sample.parts if part.pair == pair for block in sample.texts(part)]
    sources = [text for block in blocks for text in block.sources]
    if run.inputs.corpus.stands_in and run.inputs.unlabelled is not None:
        sources = run.inputs.unlabelled[:_SENTENCES_FOR_NOVELTY]["text"]
    return sources, [text for block in blocks for text in block.targets]


def _other_pairs(run: Run, old: Student, with_text: Sequence[Direction]) -> list[Direction]:
    """Those that the model's files name, and for a model with language codes a sample of all that it could have."""
    config, tokenizer = old.model.config, old.tokenizer
    names = {name for _, name in run.inputs.sets if pair_of(name) not in run.new_pairs} | set(run.texts.replay)
    scored = [
        codec_for(config, tokenizer, name, run.args.corpus_settings().markers).direction for name in sorted(names)
    ]
    known = other_directions(config, tokenizer, with_text, scored)

    random = np.random.default_rng([run.args.seed, run.history.round.number])
    codes = language_codes(tokenizer)
    if codes and not is_specialist(config):
        sources = [part.direction.source_lang for part in run.inputs.corpus.parts][:1]
        sources += random.choice(codes, _SOURCE_LANGUAGES_DRAWN).tolist()
        for _ in range(_MOST_OTHER_PAIRS - len(known)):
            with suppress(HfKaError):  # a code that names no language
                pair = pair_name(str(random.choice(sources)), str(random.choice(codes)))
                direction = codec_for(config, tokenizer, pair).direction
                is_new = not any(same_pair(direction, other) for other in (*with_text, *known))
                if is_new and not same_language(direction.source_lang, direction.target_lang):
                    known.append(direction)

    watched = [one for one in known if one in scored]
    rest = [known[place] for place in random.permutation(len(known)) if known[place] not in scored]
    return sorted([*watched, *rest[: max(_MOST_OTHER_PAIRS - len(watched), 0)]], key=known.index)


def _distilling(args: KATrainingArguments, folder: Path) -> KATrainingArguments:
    plain = {"detector": None, "learn_from": None, "divergence": "kl", "negatives": "teacher", "k_a": 1.0}
    weights = {"teacher_weight": 1.0, "store_weight": 0.0, "label_smoothing_factor": 0.0}
    store = {"store": "compact", "store_dir": None, "output_dir": str(folder)}
    return changed(args, method="kd", transfer="token", **plain, **weights, **store)


def _rare_rows(corpus: Corpus, student: PreTrainedModel) -> Tensor:
    rows = output_head(student).columns
    counts = np.bincount(corpus.labels.values, minlength=rows)
    if student.get_input_embeddings().weight is student.get_output_embeddings().weight:
        counts += np.bincount(corpus.sources.values, minlength=rows)
    return torch.from_numpy(np.flatnonzero(counts < _RARE))


def _predicted(model: PreTrainedModel, corpus: Corpus) -> float:
    """The share of the corpus's target tokens that are the model's first choice in their place.

    A model that has gone over to another language still continues a sentence that is begun for it. So if it would
    begin hardly any as the corpus does, that share counts instead.
    """
    first_word = len(corpus.parts[0].codec.encode_targets([""])[0]) - 1  # after any language code
    right = begun = 0
    for rows, logits, gold in forced(model, corpus.sources, corpus.labels):
        is_right = (logits.argmax(dim=-1) == gold).cpu().numpy()
        right += int(is_right.sum())
        begun += int(is_right[np.unique(rows, return_index=True)[1] + first_word].sum())
    return begun / len(corpus) if begun < _HARDLY_ANY * len(corpus) else right / len(corpus.labels.values)


def _added_loops(model: PreTrainedModel, corpus: Corpus) -> float:
    added = 0
    for part in corpus.parts:
        for _, sources, old_outputs in corpus.texts(part):
            outputs = decoding.translate(model, part.codec, sources, max_length=_LONGEST_OUTPUT).texts
            added += sum(map(loops, sources, outputs)) - sum(map(loops, sources, old_outputs))
    return added / len(corpus)

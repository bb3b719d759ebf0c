"""Keep what a model knows without its old data: replay its own behaviour, on sources that are made up.

This file chooses the pairs to rehearse, and makes their text. `rehearsal_loss.py` learns it, and `collapse.py` checks
the result. docs/rounds.md has the method.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.errors import HfKaError
from hf_ka.history.stage import Stage, StageKind
from hf_ka.languages import pair_name, pair_of, same_language
from hf_ka.models import decoding
from hf_ka.models.codec import Codec, codec_for
from hf_ka.models.directions import Direction, is_marian, is_specialist, language_codes
from hf_ka.models.known_pairs import other_directions, same_pair
from hf_ka.models.memory import take_turn
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.filters import FilterChain
from hf_ka.pairs.made_up import PieceFrequencies, novelty
from hf_ka.run.known_text import MEMORISED, memorised_as_it_came
from hf_ka.run.plan import Effort, Speeds
from hf_ka.run.run import Run, Student
from hf_ka.run.texts import rows_in, spread_sample
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

REHEARSED_SHARE = 0.4  # of a batch's tokens, on top of it
_USES = 2.5  # of each made-up source in a training. Making one costs about as much as learning it once
_FEWEST_SOURCES, _MOST_SOURCES = 160, 100_000
_TOKENS_A_SOURCE = 16
LONGEST_OUTPUT = 48  # tokens. A model may loop on nonsense
_BLOCK_SOURCES = 500

# Text is of the model's own kind if its sources are like the tokenizer's, and its targets like what the model writes.
_MOST_SOURCE_NOVELTY = 0.25
_MOST_TARGET_NOVELTY = 0.16
_MOST_TARGET_NOVELTY_BY_HEART = 0.22  # it parts the pairs that made a model from those that only tuned it
_SENTENCES_FOR_NOVELTY = 2000
_FEWEST_OLD_LINES = 1000  # that can stand in for made-up sources. Fewer leave most of the vocabulary unused
_MOST_OTHER_PAIRS = 24  # of a model that has more, so many are drawn anew in each round
_SOURCE_LANGUAGES_DRAWN = 3

_CHECKED_SOURCES = 200  # for each taught pair, and for the other pairs together
_TRIED_SOURCES = 10  # of each kind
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
        found = decoding.translate(model, codec, sources, max_length=LONGEST_OUTPUT)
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
        count = np.clip(REHEARSED_SHARE * tokens / _USES / _TOKENS_A_SOURCE, _FEWEST_SOURCES, _MOST_SOURCES)
        groups = [group for group in (self.taught, self.others) if group]
        counts = {direction: math.ceil(count / len(groups) / len(group)) for group in groups for direction in group}
        return self._corpus(counts, stream=0)

    def sample(self, count: int) -> Corpus | None:
        """About so many made-up pairs that no training has."""
        directions = [*self.taught, *self.others][:count]
        return self._corpus(dict.fromkeys(directions, count // len(directions)), stream=2)

    def seconds(self, speeds: Speeds, effort: Effort) -> float:
        pairs = REHEARSED_SHARE * effort.epochs * effort.pairs
        checked = _CHECKED_SOURCES * len(self.taught)
        if self.others:  # translated twice: by the old model, and by a candidate to count its loops
            checked += 2 * _CHECKED_SOURCES
        return pairs * speeds.training_a_pair + (pairs / _USES + checked) * speeds.translating_a_sentence

    @property
    def title_of_others(self) -> str:
        return ", ".join(one.pair for one in self.others) if len(self.others) <= 3 else _OTHER_PAIRS

    @cached_property
    def checks(self) -> dict[str, Corpus]:
        """Made-up pairs that no training has: of each taught pair, and of the other pairs together."""
        groups = {direction.pair: [direction] for direction in self.taught}
        if self.others:
            groups[self.title_of_others] = self.others

        checks = {}
        for title, directions in groups.items():
            corpus = self._corpus(dict.fromkeys(directions, math.ceil(_CHECKED_SOURCES / len(directions))), stream=1)
            if corpus is not None:
                checks[title] = corpus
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
            return decoding.translate(model, codec, texts, max_length=LONGEST_OUTPUT).texts

        if not may_cache:
            return translate(sources)
        blocks = [sources[start : start + _BLOCK_SOURCES] for start in range(0, len(sources), _BLOCK_SOURCES)]
        return [text for block in blocks for text in cache.translations([direction.pair, 0], translate, block)]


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

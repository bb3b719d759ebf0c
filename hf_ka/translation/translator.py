"""Translate texts sentence by sentence, and see to it that their placeholders come through."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import regex
from accelerate import PartialState
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.history.checksums import sound_copy_of
from hf_ka.history.origin import origin_of
from hf_ka.languages import pair_name
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer
from hf_ka.progress import progress
from hf_ka.terminal import get_logger
from hf_ka.translation.masking import STYLES, Masked, Speller, joined, mask
from hf_ka.translation.placeholders import Kind, Span, count_missing, has_same_placeholders
from hf_ka.translation.sentences import lay_out

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# What can go wrong with one text, and the warnings that name the texts to look at.

_MOST_NAMED = 50


class Problem(Enum):
    """Each value is what the user reads."""

    PLACEHOLDER = "The model lost a placeholder, so the words around it were translated piece by piece"
    CUT = "A sentence was too long for the model, and was translated in parts"
    UNTRANSLATED = "Words that the model cannot read, or for which it wrote nothing, were left as they were"
    BAD_BYTES = "Bytes that are not valid text were found, and a blank line was written. --encoding may help"


class ProblemLog:
    """The numbers of the lines, or of the texts, that had each problem."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self.numbers: dict[Problem, list[int]] = defaultdict(list)

    def add(self, number: int, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.numbers[problem].append(number)

    def warn(self, at_limit: int) -> None:
        """`at_limit` counts the model's outputs that reached the length limit."""
        for problem in Problem:
            if problem in self.numbers:
                logger.warning("%s: %s.", problem.value, self._named(self.numbers[problem]))
        if at_limit:
            logger.warning("%d translations reached the length limit. --max-length raises it.", at_limit)

    def _named(self, numbers: list[int]) -> str:
        if len(numbers) == 1:
            return f"1 {self._unit} ({self._unit} {numbers[0]})"

        named = ", ".join(map(str, numbers[:_MOST_NAMED]))
        more = ", ..." if len(numbers) > _MOST_NAMED else ""
        return f"{len(numbers):,} {self._unit}s ({self._unit}s {named}{more})"


def warn_of_problems(problems: Iterable[Iterable[Problem]], unit: str, first_number: int, at_limit: int) -> None:
    """Warn at once, given the problems of every text in order."""
    log = ProblemLog(unit)
    for number, of_one_text in enumerate(problems, first_number):
        log.add(number, of_one_text)
    log.warn(at_limit)


# ----------------------------------------------------------------------------------------------------------------------
# The translator.

# The most tokens that a model is shown at once. Models skip parts of longer sentences than they were trained on.
_SENTENCE_TOKENS = 200
# The same for a line that is not split, where the model has no limit of its own: attention takes quadratic memory.
_UNSPLIT_TOKENS = 1024

_LETTER = regex.compile(r"\p{L}")
_WORDS = regex.compile(r"\w(?:.*\w)?\p{M}*")


@dataclass(frozen=True)
class Translation:
    text: str
    problems: frozenset[Problem] = frozenset()


@dataclass(frozen=True)
class _Sentence:
    text: str
    spans: list[Span]  # to be carried over

    def between_spans(self) -> list[tuple[int, int]]:
        """The bounds of each run of words outside the spans, without the quotes and the spaces around it."""
        spans = joined(self.text, self.spans)
        starts = [0, *(span.end for span in spans)]
        ends = [*(span.start for span in spans), len(self.text)]

        runs = [_WORDS.search(self.text, start, end) for start, end in zip(starts, ends, strict=True)]
        return [run.span() for run in runs if run and _LETTER.search(run[0])]

    def is_kept_by(self, translation: str) -> bool:
        if not self.spans:
            return bool(translation)
        return count_missing(self.spans, translation) == 0 and has_same_placeholders(self.text, translation)


class TextTranslator:
    """One model in one direction, for text as users have it."""

    def __init__(
        self,
        model: PreTrainedModel,
        codec: Codec,
        *,
        split: bool = True,
        num_beams: int = 1,
        max_length: int | None = None,
    ) -> None:
        self.direction = codec.direction
        self.at_limit = 0  # outputs so far that reached the length limit
        # Few enough that results come often, and enough to fill the device's batches.
        self.block_size = 64 if model.device.type == "cpu" else 1024

        self._model = model
        self._codec = codec
        self._split = split
        self._num_beams = num_beams
        self._max_length = max_length
        self._speller = Speller(codec)
        self._styles = [style for style in STYLES if all(map(self._speller.can_copy, style.examples()))]

        positions = max_positions(model.config) or _UNSPLIT_TOKENS
        # A translation may be longer than its source, and has to fit the positions too.
        self._most_tokens = min(_SENTENCE_TOKENS, positions * 2 // 3) if split else positions

    def translate(self, texts: Sequence[str]) -> list[Translation]:
        """A translation for each text, with its line breaks, tabs and outer spaces as they were."""
        layouts = [lay_out(text, self.direction.source_lang, self._fits, split=self._split) for text in texts]
        translated = self._translate_sentences([sentence for layout in layouts for sentence in layout.sentences])

        translations = []
        for layout in layouts:
            sentences = [translated[sentence] for sentence in layout.sentences]
            problems = {problem for sentence in sentences for problem in sentence.problems}
            if layout.was_cut:
                problems.add(Problem.CUT)

            text = layout.join([sentence.text for sentence in sentences], self.direction.target_lang)
            translations.append(Translation(text, frozenset(problems)))
        return translations

    def translate_in_blocks(self, texts: Sequence[str]) -> list[Translation]:
        """The same for many texts, with a progress bar."""
        translations = []
        with progress(desc="Translated", total=len(texts), unit="text") as bar:
            for start in range(0, len(texts), self.block_size):
                block = texts[start : start + self.block_size]
                translations += self.translate(block)
                bar.update(len(block))
        return translations

    def _fits(self, sentence: str) -> bool:
        return len(self._codec.encode_sources([sentence])[0]) <= self._most_tokens

    def _translate_sentences(self, texts: Sequence[str]) -> dict[str, Translation]:
        """Try each way of masking in turn, on the sentences for which the ways before it failed."""
        sentences = [_Sentence(text, self._speller.spans_to_carry(text)) for text in dict.fromkeys(texts)]
        waiting = [sentence for sentence in sentences if sentence.between_spans()]
        attempts = {sentence.text: self._attempts(sentence) for sentence in waiting}

        done = {sentence.text: self._copy(sentence) for sentence in sentences if sentence.text not in attempts}
        for turn in range(len(STYLES) + 1):
            trying = [sentence for sentence in waiting if turn < len(attempts[sentence.text])]
            masks = [attempts[sentence.text][turn] for sentence in trying]
            outputs = self._decode([masked.text for masked in masks])

            for sentence, masked, output in zip(trying, masks, outputs, strict=True):
                restored = masked.restore(output)
                if restored is not None and sentence.is_kept_by(restored):
                    done[sentence.text] = Translation(restored)
            waiting = [sentence for sentence in waiting if sentence.text not in done]

        return done | self._translate_around_spans(waiting)

    def _copy(self, sentence: _Sentence) -> Translation:
        """A sentence with nothing to translate, or with no word that the model can read."""
        has_words = any(span.kind == Kind.CHARACTERS and _LETTER.search(span.text) for span in sentence.spans)
        return Translation(sentence.text, frozenset([Problem.UNTRANSLATED] if has_words else []))

    def _attempts(self, sentence: _Sentence) -> list[Masked]:
        """The ways to show a sentence to the model, the most natural first."""
        attempts = [mask(sentence.text, sentence.spans, style) for style in self._styles]

        # A model that was trained on such text does best on the placeholders themselves.
        if all(self._speller.can_copy(span.text) for span in sentence.spans):
            attempts.insert(0, Masked(sentence.text, []))
        return list({attempt.text: attempt for attempt in attempts}.values())

    def _translate_around_spans(self, sentences: Sequence[_Sentence]) -> dict[str, Translation]:
        """The last resort: the spans stay where they are, and the words between them are translated run by run."""
        runs = [sentence.text[start:end] for sentence in sentences for start, end in sentence.between_spans()]
        outputs = dict(zip(runs, self._decode(runs), strict=True))

        translations = {}
        for sentence in sentences:
            problems = {Problem.PLACEHOLDER} if sentence.spans else set()
            text = sentence.text
            for start, end in reversed(sentence.between_spans()):
                output = outputs[sentence.text[start:end]]
                if output:
                    text = text[:start] + output + text[end:]
                else:
                    problems.add(Problem.UNTRANSLATED)
            translations[sentence.text] = Translation(text, frozenset(problems))
        return translations

    def _decode(self, texts: Sequence[str]) -> list[str]:
        if not texts:
            return []

        plain = [self._speller.with_plain_punctuation(text) for text in texts]
        longest = max(map(len, self._codec.encode_sources(plain)))
        limit = generation_limit(self._model, self._max_length, longest)

        result = translate(self._model, self._codec, plain, num_beams=self._num_beams, max_length=limit)
        self.at_limit += result.at_limit
        return result.texts


# ----------------------------------------------------------------------------------------------------------------------
# Load a model to translate with, and work out its direction.


def load_on_device(
    source: ModelSource, tokenizer: TokenizerSource | None = None, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A model that is named goes to the best device. One that is loaded already stays where its owner put it."""
    if isinstance(source, str | Path):
        source = sound_copy_of(source)
    model, tokenizer = model_and_tokenizer(source, tokenizer, trust_remote_code)
    if model is not source:
        model = model.to(PartialState().device)
    return model, tokenizer


def choose_pair(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source_lang: str | None, target_lang: str | None
) -> str:
    """The languages that were given. The model fills in the rest, if only one of its directions fits."""
    recorded = origin_of(model).history.directions.values()
    known = [(direction["source_lang"], direction["target_lang"]) for direction in recorded]
    if not known:
        known = [(getattr(tokenizer, "source_lang", ""), getattr(tokenizer, "target_lang", ""))]

    fitting = [
        (source, target) for source, target in known if source_lang in (None, source) and target_lang in (None, target)
    ]
    if len(fitting) == 1:
        source_lang, target_lang = fitting[0]

    if not source_lang or not target_lang:
        raise HfKaError("The direction is unknown. Give --source-lang and --target-lang, such as en and de.")
    return pair_name(source_lang, target_lang)

"""Translate texts sentence by sentence, and see to it that their placeholders and a glossary's terms come through."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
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
from hf_ka.models.greedy import can_step
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer
from hf_ka.models.steering import FIRM, GENTLE, Pressure, Steerer, Wish
from hf_ka.progress import progress
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.glossary import Glossary, Term
from hf_ka.translation.masking import STYLES, Masked, Speller, joined, mask
from hf_ka.translation.placeholders import Kind, Span, count_missing, has_same_placeholders
from hf_ka.translation.sentences import lay_out

# The most tokens that a model is shown at once. Models skip parts of longer sentences than they were trained on.
_SENTENCE_TOKENS = 200
# The same for a line that is not split, where the model has no limit of its own: attention takes quadratic memory.
_UNSPLIT_TOKENS = 1024
_MOST_GROWTH = 1.5  # of a translation that is made again for the sake of a term

_LETTER = regex.compile(r"\p{L}")
_WORDS = regex.compile(r"\w(?:.*\w)?\p{M}*")


@dataclass(frozen=True)
class Translation:
    text: str
    doubts: Sequence[Doubt] = ()


@dataclass(frozen=True)
class _Sentence:
    text: str
    spans: tuple[Span, ...]  # to be carried over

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
        glossary: Glossary | None = None,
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
        self._glossary = glossary or Glossary([], self.direction.source_lang)
        self._steerer = Steerer(model, codec) if glossary and can_step(model) else None
        self._speller = Speller(codec)
        self._styles = [style for style in STYLES if all(map(self._speller.can_copy, style.examples()))]

        positions = max_positions(model.config) or _UNSPLIT_TOKENS
        # A translation may be longer than its source, and has to fit the positions too.
        self._most_tokens = min(_SENTENCE_TOKENS, positions * 2 // 3) if split else positions

    def translate(self, texts: Sequence[str]) -> list[Translation]:
        """A translation for each text, with its line breaks, tabs and outer spaces as they were."""
        layouts = [lay_out(text, self.direction.source_lang, self._fits, split=self._split) for text in texts]
        translated = self._translate_with_terms([sentence for layout in layouts for sentence in layout.sentences])

        translations = []
        for source, layout in zip(texts, layouts, strict=True):
            sentences = [translated[sentence] for sentence in layout.sentences]
            text = layout.join([sentence.text for sentence in sentences], self.direction.target_lang)

            doubts = [doubt for sentence in sentences for doubt in sentence.doubts]
            doubts += [Doubt(Problem.CUT)] if layout.was_cut else []
            doubts += [Doubt(Problem.TERM, str(term)) for term in self._glossary.missed(source, text)]
            translations.append(Translation(text, list(dict.fromkeys(doubts))))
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

    def _translate_with_terms(self, texts: Sequence[str]) -> dict[str, Translation]:
        """Try ever stronger means on the sentences whose translations lack a term."""
        texts = list(dict.fromkeys(texts))
        # The steered search is a greedy one, so a beam search gets its turn before it.
        first = GENTLE if self._num_beams == 1 else None
        best = dict(zip(texts, self._translate_sentences(list(map(self._sentence, texts)), first), strict=True))

        def lacking() -> dict[str, list[Term]]:
            missed = {text: self._glossary.missed(text, best[text].text) for text in texts}
            return {text: terms for text, terms in missed.items() if terms}

        def try_again(sentences: dict[str, _Sentence], pressure: Pressure) -> None:
            for text, new in zip(sentences, self._translate_sentences(list(sentences.values()), pressure), strict=True):
                if self._is_better(new, best[text], text):
                    best[text] = new

        if self._steerer and first is None:
            try_again({text: self._sentence(text) for text in lacking()}, GENTLE)

        # A term that the search cannot steer to is put into the source, for the model to copy.
        hard = {text: terms for text, terms in lacking().items() if any(term.is_translated for term in terms)}
        try_again({text: self._sentence(text, self._beyond_steering(hard[text])) for text in hard}, FIRM)
        return best

    def _is_better(self, new: Translation, old: Translation, source: str) -> bool:
        """A term is not worth a lost placeholder, or a sentence that runs on."""
        missed_by_new, missed_by_old = (self._glossary.missed(source, one.text) for one in (new, old))
        room = _MOST_GROWTH * len(old.text) + sum(len(max(term.accepted, key=len)) + 1 for term in missed_by_old)
        return len(missed_by_new) < len(missed_by_old) and len(new.doubts) <= len(old.doubts) and len(new.text) <= room

    def _beyond_steering(self, terms: Sequence[Term]) -> list[Term]:
        """Those whose targets the model cannot spell, or which it is not shown since it cannot read them."""
        if not self._steerer:
            return list(terms)
        return [term for term in terms if not self._spellable(term) or not self._speller.can_read(term.source)]

    def _spellable(self, term: Term) -> list[str]:
        return [target for target in term.targets if self._speller.can_copy(target)]

    def _sentence(self, text: str, replaced: Collection[Term] = ()) -> _Sentence:
        """The sentence with what has to be carried over. Each of the `replaced` terms gives way to its target."""
        text = self._glossary.with_targets(text, replaced)
        found = [one for one in self._glossary.find(text) if not one.term.targets]
        names = [Span(one.start, one.end, text[one.start : one.end], Kind.NAME) for one in found]

        def is_in_a_name(span: Span) -> bool:
            return any(span.start < name.end and name.start < span.end for name in names)

        spans = names + [span for span in self._speller.spans_to_carry(text) if not is_in_a_name(span)]
        return _Sentence(text, tuple(sorted(spans, key=lambda span: span.start)))

    def _translate_sentences(self, sentences: Sequence[_Sentence], pressure: Pressure | None) -> list[Translation]:
        """Try each way of masking in turn, on the sentences for which the ways before it failed."""
        waiting = [sentence for sentence in sentences if sentence.between_spans()]
        attempts = {sentence: self._attempts(sentence) for sentence in waiting}

        done = {sentence: self._copy(sentence) for sentence in sentences if sentence not in attempts}
        for turn in range(len(STYLES) + 1):
            trying = [sentence for sentence in waiting if turn < len(attempts[sentence])]
            masks = [attempts[sentence][turn] for sentence in trying]
            outputs = self._decode([masked.text for masked in masks], pressure)

            for sentence, masked, output in zip(trying, masks, outputs, strict=True):
                restored = masked.restore(output)
                if restored is not None and sentence.is_kept_by(restored):
                    done[sentence] = Translation(restored)
            waiting = [sentence for sentence in waiting if sentence not in done]

        done |= self._translate_around_spans(waiting, pressure)
        return [done[sentence] for sentence in sentences]

    def _copy(self, sentence: _Sentence) -> Translation:
        """A sentence with nothing to translate, or with no word that the model can read."""
        has_words = any(span.kind == Kind.CHARACTERS and _LETTER.search(span.text) for span in sentence.spans)
        return Translation(sentence.text, [Doubt(Problem.UNTRANSLATED)] if has_words else [])

    def _attempts(self, sentence: _Sentence) -> list[Masked]:
        """The ways to show a sentence to the model, the most natural first."""
        attempts = [mask(sentence.text, sentence.spans, style) for style in self._styles]

        # A model that was trained on such text does best on the placeholders themselves.
        if all(self._speller.can_copy(span.text) for span in sentence.spans):
            attempts.insert(0, Masked(sentence.text, []))
        return list({attempt.text: attempt for attempt in attempts}.values())

    def _translate_around_spans(
        self, sentences: Sequence[_Sentence], pressure: Pressure | None
    ) -> dict[_Sentence, Translation]:
        """The last resort: the spans stay where they are, and the words between them are translated run by run."""
        runs = [sentence.text[start:end] for sentence in sentences for start, end in sentence.between_spans()]
        outputs = dict(zip(runs, self._decode(runs, pressure), strict=True))

        translations = {}
        for sentence in sentences:
            doubts = [Doubt(Problem.PLACEHOLDER)] if sentence.spans else []
            text = sentence.text
            for start, end in reversed(sentence.between_spans()):
                output = outputs[sentence.text[start:end]]
                if output:
                    text = text[:start] + output + text[end:]
                else:
                    doubts.append(Doubt(Problem.UNTRANSLATED))
            translations[sentence] = Translation(text, doubts)
        return translations

    def _decode(self, texts: Sequence[str], pressure: Pressure | None) -> list[str]:
        if not texts:
            return []

        plain = [self._speller.with_plain_punctuation(text) for text in texts]
        longest = max(map(len, self._codec.encode_sources(plain)))
        limit = generation_limit(self._model, self._max_length, longest)

        wishes = [self._wishes(text, pressure) if pressure else [] for text in plain]
        if self._steerer and any(wishes):
            result = self._steerer.translate(plain, wishes, limit)
        else:
            result = translate(self._model, self._codec, plain, num_beams=self._num_beams, max_length=limit)
        self.at_limit += result.at_limit
        return result.texts

    def _wishes(self, text: str, pressure: Pressure) -> list[Wish]:
        """One for each term that has a target which the model can spell."""
        found = self._glossary.find(text)
        wishes = []
        for term in dict.fromkeys(one.term for one in found):
            places = [(one.start, one.end) for one in found if one.term == term]
            # A model copies a word readily. If it will not, the word has another sense here, as "set" in "set up".
            if phrases := self._spellable(term):
                wishes.append(Wish(places, phrases, pressure if term.is_translated else GENTLE))
        return wishes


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

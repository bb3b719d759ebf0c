"""Translate sentences, and try other ways where a placeholder or a term is lost, or a check fails."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import regex
from transformers import PreTrainedModel

from hf_ka.models.codec import Codec
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.greedy import can_step
from hf_ka.models.pieces import Pieces
from hf_ka.models.steering import FIRM, GENTLE, Pressure, Steerer, Wish
from hf_ka.translation.checks import check, without_loops
from hf_ka.translation.confidence import certainty_of, mean_certainty
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.glossary import Glossary, Term
from hf_ka.translation.lost_letters import LetterMender
from hf_ka.translation.masking import Speller, joined, ways_to_show
from hf_ka.translation.numbers import as_written_in, changed_numbers
from hf_ka.translation.placeholders import (
    Kind,
    Span,
    count_empty_pairs,
    count_missing,
    has_same_placeholders,
    outside_placeholders,
)
from hf_ka.translation.sentences import without_added_stop
from hf_ka.translation.units import swapped_units

_MOST_GROWTH = 1.5  # of a translation that is made again for the sake of a term
_SECOND_BEAMS = 3
# Another search may help against these. It finds the same unspellable words, and copies the same sentences.
_SEARCHED_AGAIN = {Problem.NUMBER, Problem.UNIT, Problem.LOOP, Problem.SHORT}

_LETTER = regex.compile(r"\p{L}")
_WORDS = regex.compile(r"\w(?:.*\w)?\p{M}*")


@dataclass(frozen=True)
class Draft:
    """A translation of a sentence."""

    text: str
    doubts: Sequence[Doubt] = ()
    certainty: float | None = None  # None if the model had no part in it

    @property
    def problems(self) -> set[Problem]:
        return {doubt.problem for doubt in self.doubts}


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
        if count_empty_pairs(translation) > count_empty_pairs(self.text):  # their words went elsewhere
            return False
        return count_missing(self.spans, translation) == 0 and has_same_placeholders(self.text, translation)


class SentenceTranslator:
    def __init__(
        self, model: PreTrainedModel, codec: Codec, glossary: Glossary, num_beams: int, max_length: int | None
    ) -> None:
        self.speller = Speller(codec)

        self._model = model
        self._codec = codec
        self._langs = codec.direction.source_lang, codec.direction.target_lang
        self._glossary = glossary
        self._num_beams = num_beams
        self._max_length = max_length
        self._steerer = Steerer(model, codec) if glossary.terms and can_step(model) else None
        self._pieces = Pieces(codec)
        self._mender = LetterMender(self._pieces, self.speller)

    def translate(self, texts: Sequence[str]) -> dict[str, Draft]:
        """By sentence. A translation that fails a check is made again, and the one with fewer doubts is kept."""
        best = {text: self._checked(text, draft) for text, draft in self._translate_with_terms(texts).items()}

        def try_again(sentences: dict[str, _Sentence], num_beams: int) -> None:
            # The steered search is a greedy one.
            drafts = self._translate_sentences(list(sentences.values()), GENTLE if num_beams == 1 else None, num_beams)
            for text, draft in zip(sentences, drafts, strict=True):
                new = self._checked(text, replace(draft, text=without_added_stop(text, draft.text)))
                missed_by_new, missed_by_old = (self._glossary.missed(text, one.text) for one in (new, best[text]))
                if new.problems < best[text].problems and len(missed_by_new) <= len(missed_by_old):
                    best[text] = new

        # A sentence that was put together piece by piece has failed in several ways already.
        doubted = {
            text: draft
            for text, draft in best.items()
            if draft.doubts and draft.certainty is not None and Problem.PLACEHOLDER not in draft.problems
        }
        reworded = {text: sentence for text, draft in doubted.items() if (sentence := self._reworded(text, draft))}
        try_again(reworded, self._num_beams)
        others = [text for text, draft in doubted.items() if text not in reworded and draft.problems & _SEARCHED_AGAIN]
        try_again({text: self._sentence(text) for text in others}, _SECOND_BEAMS if self._num_beams == 1 else 1)
        return best

    def _checked(self, source: str, draft: Draft) -> Draft:
        if draft.certainty is None:
            return draft

        draft = replace(draft, doubts=[*draft.doubts, *check(source, draft.text, *self._langs)])
        if Problem.LOOP not in draft.problems:
            return draft
        # A longer limit would only lengthen the loop.
        doubts = [doubt for doubt in draft.doubts if doubt.problem != Problem.LIMIT]
        text = outside_placeholders(draft.text, lambda words: without_loops(source, words))
        return replace(draft, text=text, doubts=doubts)

    def _reworded(self, source: str, draft: Draft) -> _Sentence | None:
        """The source in a form that leaves the model less room for the draft's mistake. None if there is none."""
        text = source
        for swap in reversed(swapped_units(source, draft.text, *self._langs)):
            text = text[: swap.start] + swap.right + text[swap.end :]

        if Problem.UNTRANSLATED in draft.problems:  # models copy what does not look like a sentence
            text = text[0].upper() + text[1:] if text.split()[0].isalpha() else text
            text += "." if text[-1].isalnum() else ""

        lost = changed_numbers(text, draft.text)[0] if Problem.NUMBER in draft.problems else []
        for number in reversed(lost):
            text = text[: number.start] + as_written_in(number.text, *self._langs) + text[number.end :]

        numbers = [Span(one.start, one.end, text[one.start : one.end], Kind.NUMBER) for one in lost]
        sentence = _Sentence(text, _merged(self._sentence(text).spans, numbers))
        return None if sentence == self._sentence(source) else sentence

    def _translate_with_terms(self, texts: Sequence[str]) -> dict[str, Draft]:
        """Try ever stronger means on the sentences whose translations lack a term."""
        texts = list(dict.fromkeys(texts))
        # The steered search is a greedy one, so a beam search gets its turn before it.
        first = GENTLE if self._num_beams == 1 else None
        drafts = self._translate_sentences(list(map(self._sentence, texts)), first, self._num_beams)
        best = dict(zip(texts, drafts, strict=True))

        def lacking() -> dict[str, list[Term]]:
            missed = {text: self._glossary.missed(text, best[text].text) for text in texts}
            return {text: terms for text, terms in missed.items() if terms}

        def try_again(sentences: dict[str, _Sentence], pressure: Pressure) -> None:
            drafts = self._translate_sentences(list(sentences.values()), pressure, self._num_beams)
            for text, new in zip(sentences, drafts, strict=True):
                if self._is_better(new, best[text], text):
                    best[text] = new

        if self._steerer and first is None:
            try_again({text: self._sentence(text) for text in lacking()}, GENTLE)

        # A term that the search cannot steer to is put into the source, for the model to copy.
        hard = {text: terms for text, terms in lacking().items() if any(term.is_translated for term in terms)}
        try_again({text: self._sentence(text, self._beyond_steering(hard[text])) for text in hard}, FIRM)
        return best

    def _is_better(self, new: Draft, old: Draft, source: str) -> bool:
        """A term is not worth a lost placeholder, or a sentence that runs on."""
        missed_by_new, missed_by_old = (self._glossary.missed(source, one.text) for one in (new, old))
        room = _MOST_GROWTH * len(old.text) + sum(len(max(term.accepted, key=len)) + 1 for term in missed_by_old)
        return len(missed_by_new) < len(missed_by_old) and len(new.doubts) <= len(old.doubts) and len(new.text) <= room

    def _beyond_steering(self, terms: Sequence[Term]) -> list[Term]:
        """Those whose targets the model cannot spell, or which it is not shown since it cannot read them."""
        if not self._steerer:
            return list(terms)
        return [term for term in terms if not self._spellable(term) or not self.speller.can_read(term.source)]

    def _spellable(self, term: Term) -> list[str]:
        return [target for target in term.targets if self.speller.can_copy(target)]

    def _sentence(self, text: str, replaced: Collection[Term] = ()) -> _Sentence:
        """The sentence with what has to be carried over. Each of the `replaced` terms gives way to its target."""
        text = self._glossary.with_targets(text, replaced)
        found = [one for one in self._glossary.find(text) if not one.term.targets]
        names = [Span(one.start, one.end, text[one.start : one.end], Kind.NAME) for one in found]
        return _Sentence(text, _merged(names, self.speller.spans_to_carry(text)))

    def _translate_sentences(
        self, sentences: Sequence[_Sentence], pressure: Pressure | None, num_beams: int
    ) -> list[Draft]:
        """Try each way of masking in turn, on the sentences for which the ways before it failed."""
        waiting = [sentence for sentence in sentences if sentence.between_spans()]
        ways = {sentence: ways_to_show(sentence.text, sentence.spans, self.speller) for sentence in waiting}

        done = {sentence: self._copy(sentence) for sentence in sentences if sentence not in ways}
        for turn in range(max(map(len, ways.values()), default=0)):
            trying = [sentence for sentence in waiting if turn < len(ways[sentence])]
            masks = [ways[sentence][turn] for sentence in trying]
            drafts = self._decode([masked.text for masked in masks], pressure, num_beams)

            for sentence, masked, draft in zip(trying, masks, drafts, strict=True):
                restored = masked.restore(draft.text)
                if restored is not None and sentence.is_kept_by(restored):
                    done[sentence] = replace(draft, text=restored)
            waiting = [sentence for sentence in waiting if sentence not in done]

        done |= self._translate_around_spans(waiting, pressure, num_beams)
        return [done[sentence] for sentence in sentences]

    def _copy(self, sentence: _Sentence) -> Draft:
        """A sentence with nothing to translate, or with no word that the model can read."""
        has_words = any(span.kind == Kind.CHARACTERS and _LETTER.search(span.text) for span in sentence.spans)
        return Draft(sentence.text, [Doubt(Problem.UNTRANSLATED)] if has_words else [])

    def _translate_around_spans(
        self, sentences: Sequence[_Sentence], pressure: Pressure | None, num_beams: int
    ) -> dict[_Sentence, Draft]:
        """The last resort: the spans stay where they are, and the words between them are translated run by run."""
        runs = [sentence.text[start:end] for sentence in sentences for start, end in sentence.between_spans()]
        drafts = dict(zip(runs, self._decode(runs, pressure, num_beams), strict=True))

        translations = {}
        for sentence in sentences:
            doubts = [Doubt(Problem.PLACEHOLDER)] if sentence.spans else []
            text = sentence.text
            parts = []
            for start, end in reversed(sentence.between_spans()):
                run = sentence.text[start:end]
                draft = drafts[run]
                doubts += draft.doubts if draft.text else [Doubt(Problem.UNTRANSLATED)]
                text = text[:start] + (without_added_stop(run, draft.text) or run) + text[end:]
                parts.append((draft.text, draft.certainty or 0.0))
            translations[sentence] = Draft(text, list(dict.fromkeys(doubts)), mean_certainty(parts))
        return translations

    def _decode(self, texts: Sequence[str], pressure: Pressure | None, num_beams: int) -> list[Draft]:
        if not texts:
            return []

        plain = [self.speller.with_plain_punctuation(text) for text in texts]
        longest = max(map(len, self._codec.encode_sources(plain)))
        limit = generation_limit(self._model, self._max_length, longest)

        wishes = [self._wishes(text, pressure) if pressure else [] for text in plain]
        if self._steerer and any(wishes):
            result = self._steerer.translate(plain, wishes, limit)
        else:
            result = translate(
                self._model, self._codec, plain, num_beams=num_beams, max_length=limit, with_outputs=True
            )

        drafts = []
        for written, output in zip(result.texts, result.outputs, strict=True):
            text, doubts = self._mender.mend(written, output.tokens)
            doubts += [Doubt(Problem.LIMIT)] if output.at_limit else []
            drafts.append(Draft(text, doubts, certainty_of(output, self._pieces)))
        return drafts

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


def _merged(spans: Sequence[Span], others: Sequence[Span]) -> tuple[Span, ...]:
    """From left to right, without those of the `others` that overlap one of the `spans`."""
    free = [other for other in others if not any(other.start < span.end and span.start < other.end for span in spans)]
    return tuple(sorted([*spans, *free], key=lambda span: span.start))

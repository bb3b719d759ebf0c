"""Translate whole texts: take each apart into sentences for the model, and put their translations together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from accelerate import PartialState
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.history.checksums import sound_copy_of
from hf_ka.history.origin import origin_of
from hf_ka.languages import pair_name
from hf_ka.models.codec import Codec, max_positions
from hf_ka.models.converted import load_converted
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer
from hf_ka.models.locating import is_converted
from hf_ka.progress import progress
from hf_ka.translation.capitals import in_capitals, in_ordinary_case, is_in_capitals
from hf_ka.translation.confidence import confidence_in, mean_certainty
from hf_ka.translation.doubts import Doubt, Problem, Translation
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.icu import branches_of, with_branches
from hf_ka.translation.sentence_translator import Draft, SentenceTranslator
from hf_ka.translation.sentences import TextLayout, lay_out
from hf_ka.translation.tidying import escaped_like, tidied

# The most tokens that a model is shown at once. Models skip parts of longer sentences than they were trained on.
_SENTENCE_TOKENS = 200
# The same for a line that is not split, where the model has no limit of its own: attention takes quadratic memory.
_UNSPLIT_TOKENS = 1024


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
        # Few enough that results come often, and enough to fill the device's batches.
        self.block_size = 64 if model.device.type == "cpu" else 1024

        self._codec = codec
        self._split = split
        self._glossary = glossary or Glossary([], self.direction.source_lang)
        self._sentences = SentenceTranslator(model, codec, self._glossary, num_beams, max_length)
        self.speller = self._sentences.speller

        positions = max_positions(model.config) or _UNSPLIT_TOKENS
        # A translation may be longer than its source, and has to fit the positions too.
        self._most_tokens = min(_SENTENCE_TOKENS, positions * 2 // 3) if split else positions

    def translate(self, texts: Sequence[str]) -> list[Translation]:
        """A translation for each text, with its line breaks, tabs and outer spaces as they were."""
        sources = [tidied(text) for text in texts]
        drafts = self._translate_texts(sources)

        translations = []
        for text, source in zip(texts, sources, strict=True):
            draft = drafts[source]
            if draft.certainty is None:  # it was copied
                confidence = 0.0 if draft.doubts else 1.0
            else:
                confidence = confidence_in(source, draft.text, draft.certainty, is_doubted=bool(draft.doubts))
            translations.append(Translation(escaped_like(text, draft.text), draft.doubts, confidence))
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

    def _translate_texts(self, texts: Sequence[str]) -> dict[str, Draft]:
        if not texts:
            return {}

        branches = self._translate_texts([branch for text in texts for branch in branches_of(text)])
        layouts = {text: lay_out(text, self.direction.source_lang, self._fits, split=self._split) for text in texts}
        sentences = self._translate_sentences([one for layout in layouts.values() for one in layout.sentences])
        return {text: self._put_together(text, layout, sentences, branches) for text, layout in layouts.items()}

    def _translate_sentences(self, sentences: Sequence[str]) -> dict[str, Draft]:
        recased = {one: in_ordinary_case(one, self.speller, self._glossary) for one in sentences if is_in_capitals(one)}
        shown = {sentence: recased.get(sentence, sentence) for sentence in sentences}
        by_shown = self._sentences.translate(list(shown.values()))

        drafts = {sentence: by_shown[ordinary] for sentence, ordinary in shown.items()}
        for sentence in recased:
            draft = drafts[sentence]
            drafts[sentence] = replace(draft, text=in_capitals(draft.text, sentence, self.direction.target_lang))
        return drafts

    def _put_together(
        self, source: str, layout: TextLayout, sentences: Mapping[str, Draft], branches: Mapping[str, Draft]
    ) -> Draft:
        own = [sentences[sentence] for sentence in layout.sentences]
        own_branches = {branch: branches[branch] for branch in branches_of(source)}
        text = layout.join([one.text for one in own], self.direction.target_lang)
        text = with_branches(source, text, {branch: one.text for branch, one in own_branches.items()})

        parts = [*own, *own_branches.values()]
        doubts = [doubt for one in parts for doubt in one.doubts] + ([Doubt(Problem.CUT)] if layout.was_cut else [])
        doubts += [Doubt(Problem.TERM, str(term)) for term in self._glossary.missed(source, text)]
        certainties = [(one.text, one.certainty) for one in parts if one.certainty is not None]
        return Draft(text, list(dict.fromkeys(doubts)), mean_certainty(certainties) if certainties else None)


# ----------------------------------------------------------------------------------------------------------------------
# Load a model to translate with, and work out its direction.


def load_on_device(
    source: ModelSource, tokenizer: TokenizerSource | None = None, trust_remote_code: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A model that is named goes to the best device. One that is loaded already stays where its owner put it."""
    if is_converted(source):
        return load_converted(source, tokenizer, PartialState().device, trust_remote_code)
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

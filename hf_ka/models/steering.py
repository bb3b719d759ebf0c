"""A search that has the model write given words where it translates given parts of the source.

It is greedy until the model's cross-attention rests on such a part. There the search forks: one draft goes on as the
model likes, and another writes the wanted words. A few tokens later the likelier draft wins, with a reward for each
part that it has the words for. The model writes all else, so it can still choose the article and the ending.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.models.codec import Codec
from hf_ka.models.decoding import Output, Translations, end_tokens, length_batches, pad_batch
from hf_ka.models.greedy import banned_tokens, first_token, forced_tokens
from hf_ka.models.memory import in_parts_that_fit
from hf_ka.models.pieces import Pieces
from hf_ka.models.states import frozen

_TOKEN_REWARD = 0.8  # so that a draft does not win by leaving words out
_SPARE_TOKENS = 10  # that a translation may have beyond twice its source's
_MOST_DRAFTS = 3  # of one sentence
_PATIENCE = 3  # tokens after the last fork, until only the best draft goes on
_SURE_START = 3  # letters. A shorter piece is likely for the sake of other words
_BATCH_TOKENS = 4096


class Pressure(NamedTuple):
    """How hard the search presses for a phrase."""

    reward: float  # the log-probability that a translation may give up for it
    least_attention: float  # the share on its place in the source at which the search forks
    off_the_spot: float  # what a fork costs, times the share of the attention that is elsewhere


GENTLE = Pressure(reward=12.0, least_attention=0.3, off_the_spot=6.0)
FIRM = Pressure(reward=25.0, least_attention=0.15, off_the_spot=12.0)


@dataclass(frozen=True)
class Wish:
    """Each of the `places` in a source is to be translated by one of the `phrases`."""

    places: Sequence[tuple[int, int]]  # the bounds of their characters
    phrases: Sequence[str]
    pressure: Pressure = GENTLE


@dataclass(frozen=True)
class _Draft:
    tokens: tuple[int, ...] = ()
    text: str = ""  # in the tokenizer's letters
    owed: str = ""  # the rest of the phrase that it is writing
    score: float = 0.0  # without the rewards for phrases
    probabilities: tuple[float, ...] = ()  # of the tokens


@dataclass(frozen=True)
class _Goal:
    """A wish, in the model's tokens and letters."""

    places: list[slice]
    phrases: Sequence[str]
    pressure: Pressure
    lowered: set[str]  # to look for in a draft

    def times_met(self, draft: _Draft) -> int:
        text = (draft.text + draft.owed).lower()
        return min(sum(map(text.count, self.lowered)), len(self.places))


@dataclass
class _Search:
    """The drafts of one sentence."""

    words: slice  # of the source's tokens: without the prefix and the end, where idle attention rests
    goals: list[_Goal]
    drafts: list[_Draft] = field(default_factory=lambda: [_Draft()])
    finished: list[_Draft] = field(default_factory=list)
    since_fork: int = 0

    def merit(self, draft: _Draft) -> float:
        rewards = sum(goal.pressure.reward * goal.times_met(draft) for goal in self.goals)
        # A draft that loops would earn the reward for a token without end.
        too_many = max(len(draft.tokens) - 2 * (self.words.stop - self.words.start) - _SPARE_TOKENS, 0)
        return draft.score + rewards - 2 * _TOKEN_REWARD * too_many


class Steerer:
    """For a model that `greedy.can_step` accepts."""

    def __init__(self, model: PreTrainedModel, codec: Codec) -> None:
        self._model = model
        self._codec = codec
        self._pieces = Pieces(codec)
        self._end_tokens = end_tokens(model)

    def translate(self, texts: Sequence[str], wishes: Sequence[Sequence[Wish]], limit: int) -> Translations:
        """A wish stays unmet where the model finds no good place for it."""
        sources = self._codec.encode_sources(texts)

        def search_rows(rows: Sequence[int]) -> list[_Draft]:
            searches = [self._begin(texts[row], sources[row], wishes[row]) for row in rows]
            self._search([sources[row] for row in rows], searches, limit)
            return [max(search.finished + search.drafts, key=search.merit) for search in searches]

        best: dict[int, _Draft] = {}
        batches = length_batches([len(source) for source in sources], _BATCH_TOKENS)
        with frozen(self._model), _showing_attention(self._model):
            for rows, found in in_parts_that_fit(search_rows, batches):
                best.update(zip(rows, found, strict=True))

        in_order = [best[row] for row in range(len(texts))]
        outputs = [Output(one.tokens, one.probabilities, at_limit=len(one.tokens) >= limit - 2) for one in in_order]
        translations = self._codec.decode_targets([output.tokens for output in outputs])
        return Translations(translations, sum(output.at_limit for output in outputs), outputs=outputs)

    def _begin(self, text: str, source: list[int], wishes: Sequence[Wish]) -> _Search:
        def tokens_before(position: int) -> int:
            """Not every tokenizer gives offsets."""
            return len(commonprefix([source, self._codec.encode_sources([text[:position].rstrip()])[0]]))

        goals = []
        for wish in wishes:
            bounds = [(tokens_before(start), tokens_before(end)) for start, end in wish.places]
            places = [slice(start, max(min(end, len(source) - 1), start + 1)) for start, end in bounds]
            lowered = {self._pieces.spelled(phrase)[1:].lower() for phrase in wish.phrases}
            # Förderpumpe must not count as Pumpe too.
            lowered = {one for one in lowered if not any(other in one for other in lowered - {one})}
            goals.append(_Goal(places, wish.phrases, wish.pressure, lowered))
        return _Search(slice(tokens_before(0), len(source) - 1), goals)

    def _search(self, sources: list[list[int]], searches: list[_Search], limit: int) -> None:
        """A row of the batch is a draft. The rows are those of the first search, then of the second, and so on."""
        model, start = self._model, self._codec.generation_start()
        banned = banned_tokens(model.generation_config)
        forced_at_step = forced_tokens(model.generation_config, limit, start)

        ids, mask = pad_batch(sources, self._codec.tokenizer.pad_token_id, model.device)
        states = model.get_encoder()(input_ids=ids, attention_mask=mask)[0]
        tokens = [first_token(model, start)] * len(sources)
        cache = None

        for step in range(1, limit):
            result = model(
                encoder_outputs=(states,),
                attention_mask=mask,
                decoder_input_ids=ids.new_tensor(tokens)[:, None],
                cache=cache,
                use_cache=True,
                output_attentions=True,
            )
            cache = result.cache
            logits = result.logits[:, -1].float()
            logits[:, banned] = -torch.inf
            scores = logits.log_softmax(1).cpu()
            # The upper layers look at the word that is being translated.
            upper = result.cross_attentions[len(result.cross_attentions) // 2 :]
            attention = torch.stack(upper).mean((0, 2))[:, -1].tolist()

            parents: list[int] = []
            first_row = 0
            for search in searches:
                rows = slice(first_row, first_row + len(search.drafts))
                own_parents = self._advance(search, scores[rows], attention[rows], forced_at_step.get(step))
                parents += [first_row + parent for parent in own_parents]
                first_row = rows.stop

            searches = [search for search in searches if search.drafts]
            if not searches:
                return
            if parents != list(range(len(tokens))):
                kept = ids.new_tensor(parents)
                states, mask = states[kept], mask[kept]
                cache.batch_select_indices(kept)
            tokens = [draft.tokens[-1] for search in searches for draft in search.drafts]

    def _advance(self, search: _Search, scores: Tensor, attention: list[list[float]], forced: int | None) -> list[int]:
        """Lengthen the drafts by a token. Returns, for each that goes on, the old one that it comes from."""
        search.since_fork += 1
        options: list[tuple[int, _Draft]] = []
        for parent, draft in enumerate(search.drafts):
            if draft.owed and forced is None:
                # Spelling is free: a rare word fits no worse than a common one.
                spelling = self._writing(draft, draft.owed, scores[parent], shortest=1)
                spelling = replace(spelling, score=draft.score, probabilities=(*draft.probabilities, 1.0))
                options.append((parent, spelling))
                continue

            free = self._with_token(draft, int(scores[parent].argmax()) if forced is None else forced, scores[parent])
            options.append((parent, free))
            forks = self._forks(search, draft, scores[parent], attention[parent]) if forced is None else []
            # Where the model begins a phrase of its own accord, the fork can wait until it leaves that phrase.
            forks = [fork for fork in forks if fork.tokens != free.tokens]
            if forks:
                options += [(parent, fork) for fork in sorted(forks, key=search.merit)[-2:]]
                search.since_fork = 0

        if any(draft.owed for _, draft in options):
            search.since_fork = 0
        options.sort(key=lambda option: search.merit(option[1]), reverse=True)
        options = options[: _MOST_DRAFTS if search.since_fork < _PATIENCE else 1]

        search.finished += [draft for _, draft in options if draft.tokens[-1] in self._end_tokens]
        going_on = [(parent, draft) for parent, draft in options if draft.tokens[-1] not in self._end_tokens]
        search.drafts = [draft for _, draft in going_on]
        return [parent for parent, _ in going_on]

    def _forks(self, search: _Search, draft: _Draft, scores: Tensor, attention: list[float]) -> list[_Draft]:
        """A draft for each phrase that could be written here."""
        forks = []
        for goal in search.goals:
            if goal.times_met(draft) == len(goal.places):
                continue
            share = max(sum(attention[place]) for place in goal.places) / (sum(attention[search.words]) or 1.0)
            share = min(share, 1.0)
            for phrase in goal.phrases:
                ways = [self._writing(draft, rest, scores, shortest=1) for rest in self._rests(phrase, draft)]
                if share >= goal.pressure.least_attention:
                    forms = self._forms(phrase, draft, likeliest=int(scores.argmax()))
                    ways += [self._writing(draft, form, scores, _SURE_START) for form in forms]
                if ways:
                    best = max(ways, key=lambda way: way.score)
                    forks.append(replace(best, score=best.score - goal.pressure.off_the_spot * (1 - share)))
        return forks

    def _forms(self, phrase: str, draft: _Draft, likeliest: int) -> list[str]:
        """How a phrase could be written after the draft: as a word of its own, or joined to the one before."""
        if not any(letter.isalnum() for letter in draft.text):
            spelled = self._pieces.spelled(phrase[0].upper() + phrase[1:] if phrase.islower() else phrase)
            return [spelled, spelled[1:]]

        spelled = self._pieces.spelled(phrase)
        space = spelled[0]
        if self._pieces.piece(likeliest).startswith(space):  # the model is done with its word, which may be an article
            return [spelled]
        ends_a_compound = draft.text[-1].isalpha() and phrase[1:].islower()
        joined = self._pieces.spelled(phrase.lower() if ends_a_compound else phrase)[1:]
        return [joined] if draft.text.endswith(space) else [spelled, joined]

    def _rests(self, phrase: str, draft: _Draft) -> list[str]:
        """What is missing of a phrase that the draft has begun."""
        spelled = self._pieces.spelled(phrase)[1:]
        text = draft.text.lower()
        lengths = range(len(spelled) - 1, _SURE_START - 1, -1)
        return [spelled[length:] for length in lengths if text.endswith(spelled[:length].lower())][:1]

    def _writing(self, draft: _Draft, text: str, scores: Tensor, shortest: int) -> _Draft:
        """The draft with the likeliest token that begins `text`."""
        tokens = [token for token in self._pieces.tokens_for(text, shortest) if token < len(scores)]
        if not tokens:  # the vocabulary has the letter only as a part of other pieces
            return replace(self._with_token(draft, int(scores.argmax()), scores), score=-torch.inf)
        token = tokens[int(scores[tokens].argmax())]
        return replace(self._with_token(draft, token, scores), owed=text[len(self._pieces.piece(token)) :])

    def _with_token(self, draft: _Draft, token: int, scores: Tensor) -> _Draft:
        log_probability = float(scores[token])
        score = draft.score + log_probability + _TOKEN_REWARD
        probabilities = (*draft.probabilities, math.exp(log_probability))
        return _Draft((*draft.tokens, token), draft.text + self._pieces.piece(token), "", score, probabilities)


@contextmanager
def _showing_attention(model: PreTrainedModel) -> Iterator[None]:
    """The fast kinds of attention do not give their weights."""
    usual = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(usual)

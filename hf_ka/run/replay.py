"""Which old text a round replays, and what share of the training each set gets. A glossary is mixed in likewise."""

from collections.abc import Mapping
from itertools import islice

from hf_ka.corpus.building import as_dataset
from hf_ka.corpus.corpus import PairOrigin
from hf_ka.history.verdict import some_of
from hf_ka.languages import pair_of
from hf_ka.models.codec import codec_for, codecs_for
from hf_ka.pairs.filters import FilterChain
from hf_ka.pairs.replayed import ReplaySet, sampled
from hf_ka.pairs.terms import term_pairs
from hf_ka.run.inputs import Inputs
from hf_ka.run.texts import rows_in
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.translation.glossary import Glossary

logger = get_logger(__name__)

_MOST_FOR_TERMS = 0.3  # of the training that is not replay
_MOST_SEARCHED = 20_000  # of the user's pairs, for sentences to put terms into


def plan_replay(inputs: Inputs, args: KATrainingArguments) -> list[ReplaySet]:
    """Each set that the user gave gets an equal part of the share, and the earlier domains one part between them."""
    texts = inputs.texts
    if texts.replay and not args.replay_share:
        logger.warning("replay_share is 0, so the text to replay is not used.")
    remembered = texts.remembered if args.protects() else {}
    if not args.replay_share or not (texts.replay or remembered):
        return []

    config, tokenizer = inputs.corpus.parts[0].codec.config, inputs.tokenizer
    markers = args.corpus_settings().markers
    codecs = codecs_for(config, tokenizer, [*inputs.corpus.pairs, *texts.replay], markers)
    part = args.replay_share / (len(texts.replay) + min(len(remembered), 1))

    sets = [ReplaySet(name, text, part, codecs[name]) for name, text in texts.replay.items()]
    for name, text in remembered.items():
        codec = codec_for(config, tokenizer, name, markers)
        sets.append(ReplaySet(name, text, part / len(remembered), codec, PairOrigin.REMEMBERED))

    # Made-up pairs lengthen a training, which then needs more to replay, or it would repeat a few sentences.
    own_pairs = len(inputs.corpus) if texts.train else 0
    made_up = max(len(inputs.unlabelled or ()), len(inputs.targets or ()))
    sets = sampled(sets, inputs.corpus, args.seed, growth=(own_pairs + made_up) / len(inputs.corpus))

    kinds = {False: "pairs", True: "sources for the model to translate"}
    titles = some_of([f"{one.name} ({len(one.text):,} {kinds[one.needs_translating]})" for one in sets])
    logger.info("Replayed text takes %.0f%% of the training: %s.", 100 * args.replay_share, printable(titles))
    return sets


def plan_terms(
    glossaries: Mapping[str, Glossary], inputs: Inputs, args: KATrainingArguments, room: float
) -> list[ReplaySet]:
    """`room` is the share of the training that replay leaves. As on replayed text, no teacher is asked on these."""
    texts = inputs.texts
    codecs = {part.pair: part.codec for part in inputs.corpus.parts if part.pair in glossaries}
    own_tokens = int(inputs.corpus.labels.lengths.sum())

    sets = []
    for pair, codec in codecs.items():
        own = [*texts.train.items(), *texts.remembered.items()]
        rows = (row for name, text in own if pair_of(name) == pair for row in rows_in(text, name))
        made = term_pairs(glossaries[pair], list(islice(rows, _MOST_SEARCHED)), args.seed)
        made = list(FilterChain(texts.held_out).passing(made, PairOrigin.GLOSSARY))
        if not made:
            continue

        # Each is seen once an epoch, or less often where they would crowd out the user's pairs.
        tokens = sum(map(len, codec.encode_targets([target for _, target in made])))
        share = room * min(tokens / (tokens + own_tokens), _MOST_FOR_TERMS) / len(codecs)
        sets.append(ReplaySet(pair, as_dataset(made, codec.direction), share, codec, PairOrigin.GLOSSARY))
        logger.info(
            "The glossary of %s gives %d pairs, which take %.0f%% of the training.", pair, len(made), 100 * share
        )
    return sets

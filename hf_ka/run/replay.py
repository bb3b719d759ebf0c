"""Which old text a round replays, and what share of the training each set gets."""

from hf_ka.corpus.corpus import PairOrigin
from hf_ka.history.verdict import some_of
from hf_ka.models.codec import codec_for, codecs_for
from hf_ka.pairs.replayed import ReplaySet, sampled
from hf_ka.run.inputs import Inputs
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)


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

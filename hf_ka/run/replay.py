"""Which old text a round replays, and what share of the training each set gets."""

from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.history.verdict import some_of
from hf_ka.languages import languages_of
from hf_ka.models.codec import codec_for, codecs_for
from hf_ka.models.directions import Direction
from hf_ka.models.known_pairs import other_directions, same_pair
from hf_ka.models.varieties import same_writing
from hf_ka.pairs.replayed import ReplaySet, sampled
from hf_ka.run.inputs import Inputs
from hf_ka.run.texts import Sets, Texts
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)


def other_pairs(config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, inputs: Inputs) -> list[Direction]:
    """Those that the model has, and that the round has no training text for."""
    trained = [part.direction for part in inputs.corpus.parts]
    return other_directions(config, tokenizer, trained, [eval_set.direction for eval_set in inputs.deciding])


def plan_replay(texts: Texts, inputs: Inputs, args: KATrainingArguments) -> list[ReplaySet]:
    """Each set that the user gave gets an equal part of the share, and the other pairs one part between them."""
    if texts.replay and not args.replay_share:
        logger.warning("replay_share is 0, so the text to replay is not used.")
    if not args.replay_share:
        return []

    config, tokenizer = inputs.corpus.parts[0].codec.config, inputs.tokenizer
    train = texts.train or dict.fromkeys(inputs.corpus.pairs, inputs.unlabelled)
    codecs = codecs_for(config, tokenizer, [*train, *texts.replay], args.corpus_settings().markers)
    given = [codecs[name].direction for name in texts.replay]

    by_default = []
    for other in other_pairs(config, tokenizer, inputs) if args.guard else []:
        sources = _training_text_in(other.source_lang, train)
        if sources is not None and not any(same_pair(other, direction) for direction in given):
            by_default.append((other.pair, sources))

    part = args.replay_share / max(len(given) + min(len(by_default), 1), 1)
    sets = [ReplaySet(name, text, part, codecs[name]) for name, text in texts.replay.items()]
    sets += [
        ReplaySet(pair, text, part / len(by_default), codec_for(config, tokenizer, pair)) for pair, text in by_default
    ]

    # Made-up pairs lengthen a training, which then needs more to replay, or it would repeat a few sentences.
    own_pairs = len(inputs.corpus) if texts.train else 0
    made_up = max(len(inputs.unlabelled or ()), len(inputs.targets or ()))
    sets = sampled(sets, inputs.corpus, args.seed, growth=(own_pairs + made_up) / len(inputs.corpus))

    if sets:
        kinds = {False: "pairs", True: "sources for the model to translate"}
        titles = [f"{one.name} ({len(one.text):,} {kinds[one.needs_translating]})" for one in sets]
        logger.info(
            "Replayed text takes %.0f%% of the training: %s.", 100 * args.replay_share, printable(some_of(titles))
        )
    return sets


def _training_text_in(language: str, train: Sets) -> Dataset | None:
    """One side of the first training set that has the language."""
    for name, text in train.items():
        if "text" in text.column_names:  # sources alone
            return text if same_writing(languages_of(name)[0], language) else None
        for side in languages_of(name):
            if same_writing(side, language):
                return text.flatten().select_columns(f"translation.{side}").rename_column(f"translation.{side}", "text")
    return None

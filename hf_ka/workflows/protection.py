"""How a run guards what its model already knows: what it replays, and which pairs nobody watches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.history.verdict import some_of
from hf_ka.languages import languages_of
from hf_ka.models.codec import Codec, Markers, codec_for, codecs_for
from hf_ka.models.directions import Direction, check_own_direction, language_codes
from hf_ka.models.known_pairs import other_directions, same_pair
from hf_ka.models.varieties import same_writing
from hf_ka.stages.context import RunContext
from hf_ka.stages.inputs import Inputs
from hf_ka.synthetic.cache import TranslationCache
from hf_ka.synthetic.replayed import IncomingModel, ReplaySet, sampled, with_replay
from hf_ka.terminal import get_logger, printable
from hf_ka.workflows.splits import Splits

logger = get_logger(__name__)


@dataclass(frozen=True)
class ProtectionSettings:
    share: float  # of the training, for replayed text
    by_default: bool  # whether the model's other pairs are replayed without being asked for
    markers: Markers
    seed: int
    max_length: int  # tokens a side


@dataclass(frozen=True)
class Protection:
    replay: list[ReplaySet]
    unwatched: list[str]  # the model's other pairs that have no dev or keep set
    settings: ProtectionSettings


def check_old_directions(
    config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, splits: Splits, markers: Markers
) -> None:
    """A slip such as de-en for en-de would watch nothing, and would fill the training with nonsense to replay."""
    for name in [*splits.keep, *splits.replay]:
        check_own_direction(config, tokenizer, codec_for(config, tokenizer, name, markers).direction)


def plan_protection(
    config: PretrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    splits: Splits,
    inputs: Inputs,
    settings: ProtectionSettings,
    made_up_pairs: int,
    unlabelled: Dataset | None = None,
) -> Protection:
    """`config` and `tokenizer` are those of the model as it came. Nothing is translated yet.

    `made_up_pairs` lengthen a training, which then needs more to replay, or it would repeat a few sentences.
    """
    own_pairs = len(inputs.corpus)
    if not splits.train:  # the unlabelled text takes the place of the training pairs
        own_pairs = 0
        splits = replace(splits, train=dict.fromkeys(inputs.corpus.pairs, unlabelled))
    growth = (own_pairs + made_up_pairs) / len(inputs.corpus)

    trained = [part.direction for part in inputs.corpus.parts]
    watched = [eval_set.direction for eval_set in inputs.deciding]
    others = other_directions(config, tokenizer, trained, watched)
    unwatched = [other.pair for other in others if not any(same_pair(other, one) for one in watched)]

    if splits.replay and not settings.share:
        logger.warning("replay_share is 0, so the text to replay is not used.")
    replay = _replay_sets(config, tokenizer, splits, inputs, others, settings) if settings.share else []
    protection = Protection(sampled(replay, inputs.corpus, settings.seed, growth), unwatched, settings)

    _announce(protection)
    if language_codes(tokenizer):
        logger.warning(
            "The model has codes for %d languages. Only the pairs that have a dev or keep set are watched: "
            "give each other pair that you need --keep PAIR=D and --replay PAIR=D.",
            len(language_codes(tokenizer)),
        )
    return protection


def replaying(context: RunContext, protection: Protection, load_incoming: Callable[[], PreTrainedModel]) -> RunContext:
    """The run, with the replayed text in its training corpus. The incoming model is loaded only to translate."""
    if not protection.replay:
        return context

    incoming = IncomingModel(cache(load_incoming), TranslationCache(context.run.path / "replay"))
    inputs = context.inputs
    corpus = with_replay(inputs.corpus, protection.replay, incoming, inputs.held_out, protection.settings.max_length)
    return replace(context, inputs=replace(inputs, widened_corpus=corpus))


def _replay_sets(
    config: PretrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    splits: Splits,
    inputs: Inputs,
    others: list[Direction],
    settings: ProtectionSettings,
) -> list[ReplaySet]:
    """Each set that the user gave gets an equal part of the share, and the other pairs one part between them."""
    student_config = inputs.corpus.parts[0].codec.config
    codecs = codecs_for(student_config, inputs.tokenizer, [*splits.train, *splits.replay], settings.markers)
    given = [codecs[name].direction for name in splits.replay]

    by_default = []
    if settings.by_default:
        without_text = [other for other in others if not any(same_pair(other, direction) for direction in given)]
        by_default = [other for other in without_text if _training_text_in(other.source_lang, splits) is not None]
    part = settings.share / max(len(given) + min(len(by_default), 1), 1)

    sets = []
    for name, text in splits.replay.items():
        sets.append(ReplaySet(name, text, part, codecs[name], codec_for(config, tokenizer, name, settings.markers)))
    for other in by_default:
        sources = _training_text_in(other.source_lang, splits)
        codec = codec_for(student_config, inputs.tokenizer, other.pair)
        sets.append(ReplaySet(other.pair, sources, part / len(by_default), codec, Codec(config, tokenizer, other)))
    return sets


def _training_text_in(language: str, splits: Splits) -> Dataset | None:
    """One side of the first training set that has the language."""
    for name, text in splits.train.items():
        if "text" in text.column_names:  # sources alone
            return text if same_writing(languages_of(name)[0], language) else None
        for side in languages_of(name):
            if same_writing(side, language):
                return text.flatten().select_columns(f"translation.{side}").rename_column(f"translation.{side}", "text")
    return None


def _announce(protection: Protection) -> None:
    if protection.replay:
        kinds = {False: "pairs", True: "sources for the model to translate"}
        sets = [f"{one.name} ({len(one.text):,} {kinds[one.needs_translating]})" for one in protection.replay]
        share = 100 * protection.settings.share
        logger.info("Replayed text takes %.0f%% of the training: %s.", share, printable(some_of(sets)))

    if protection.unwatched:
        logger.warning(
            "The model also translates %s, and nobody is watching: it may get worse there unseen. "
            "Give translated text for each pair that you need, as --keep %s=FILE, and old text to train on as "
            "--replay %s=FILE.",
            printable(some_of(protection.unwatched)),
            printable(protection.unwatched[0]),
            printable(protection.unwatched[0]),
        )

"""Train the incremental vocabulary, of the same kind and with the same normalisation as the old one."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import sentencepiece
from tokenizers import Tokenizer, models, trainers

from hf_ka.errors import HfKaError, first_line
from hf_ka.tokenization.segmenters import SPACE, Pieces, Segmenter
from hf_ka.tokenization.texts import Text

TRAINING_SENTENCES = 200_000
LONGEST = 16  # SentencePiece's own limit, in characters


def characters(segmenter: Segmenter, texts: Sequence[Text]) -> Pieces:
    """The new languages' characters, as improbable as the old vocabulary's rarest piece."""
    lowest = min(segmenter.pieces.scores.values())
    return Pieces(dict.fromkeys(sorted(set().union(*(text.characters for text in texts))), lowest))


def train_pieces(segmenter: Segmenter, texts: Sequence[Text], size: int, *, afresh: bool = False) -> Pieces:
    """About `size` pieces for these texts. Unless `afresh`, BPE goes on from the old merges, so that both apply."""
    if not texts:
        return Pieces()
    share = TRAINING_SENTENCES // len(texts)
    lines = [segmenter.words(line) for text in texts for line in islice(text.sample, share)]
    alphabet = characters(segmenter, texts)
    if afresh:
        alphabet = Pieces(dict.fromkeys(sorted(set().union(*map("".join, lines))), 0.0)) | alphabet
    if not segmenter.is_bpe:
        trained = _unigram(lines, size)
    else:
        split = list if afresh else segmenter.with_pieces(segmenter.pieces | alphabet).split
        words = Counter(chain.from_iterable(lines))
        spelled = [(split(word), count) for word, count in words.items()]
        taken = Pieces() if afresh else segmenter.pieces
        trained = _bpe(spelled, size - len(alphabet.scores), taken, segmenter.reserved)
    # Characters too rare for a row take their pieces with them.
    known = alphabet.scores.keys() | {piece for piece in segmenter.pieces.scores if len(piece) == 1}
    sound = {piece for piece in trained.scores if known.issuperset(piece)} - segmenter.reserved
    scores = {piece: score for piece, score in (trained | alphabet).scores.items() if piece in sound or piece in known}
    return Pieces(scores, [(left, right) for left, right in trained.merges if left + right in scores])


def _unigram(lines: Sequence[list[str]], size: int) -> Pieces:
    joined = ["".join(words) for words in lines]
    proto = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(line.replace(SPACE, " ") for line in joined),
            model_writer=proto,
            vocab_size=max(size, len(set().union(*joined)) + 1) + 3,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            max_sentence_length=1 << 16,
            num_threads=1,  # the order of its sums, and so the result, depends on the threads
            minloglevel=2,
        )
    except RuntimeError as error:
        raise HfKaError(f"No vocabulary can be trained on this text: {first_line(error)}. Give more text.") from error
    model = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    return Pieces(dict(sorted((model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model)))))


def _bpe(words: Sequence[tuple[list[str], int]], size: int, taken: Pieces, reserved: Iterable[str]) -> Pieces:
    """Learn merges over words that are already cut into pieces, each piece disguised as one character."""
    symbols = sorted({piece for pieces, _ in words for piece in pieces})
    disguise = {piece: chr(0x10000 + index) for index, piece in enumerate(symbols)}
    reveal = {ord(character): piece for piece, character in disguise.items()}
    learner = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=len(symbols) + max(size, 0), min_frequency=2, max_token_length=LONGEST, show_progress=False
    )
    learner.train_from_iterator((["".join(map(disguise.__getitem__, w))] * count for w, count in words), trainer)
    lowest = min(taken.scores.values(), default=0.0)
    barred, usable, learned = {*taken.scores, *reserved}, set(symbols), Pieces()
    for merge in json.loads(learner.to_str())["model"]["merges"]:
        left, right = (part.translate(reveal) for part in merge)
        # A second way to an old piece would change how old text is cut.
        if {left, right} <= usable and left + right not in barred and left + right not in usable:
            learned.merges.append((left, right))
            learned.scores[left + right] = lowest - len(learned.merges)
            usable.add(left + right)
    return learned

"""Train the candidate pieces, which the paper calls the incremental vocabulary.

They are of the same kind as the old pieces, Unigram or BPE, and have the same normalisation.
"""

import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import sentencepiece
from tokenizers import Tokenizer, models, trainers

from hf_ka.errors import HfKaError, first_line
from hf_ka.tokenization.segmenters import SPACE, Merge, Pieces, Segmenter
from hf_ka.tokenization.tables import PairSide, Table
from hf_ka.tokenization.texts import LanguageText

PIECES_PER_LANGUAGE = 4_000  # candidates, unless the user sets new_vocab_size
TRAINING_SENTENCES = 200_000  # of all languages together
MAX_PIECE_LENGTH = 16  # SentencePiece's own limit, in characters

_CONTROL_SYMBOLS = 3  # <unk>, <s> and </s>, which a trained SentencePiece model lists first
_FIRST_PLACEHOLDER = 0x10000  # the code points from here on have no gap for surrogates

_CountedWord = tuple[list[str], int]  # a word as pieces, and how often it occurs


@dataclass(frozen=True)
class PiecePool:
    """The pieces from which one segmenter's next vocabulary is chosen."""

    old: Pieces
    candidates: Pieces

    def union(self) -> Pieces:
        return self.old | self.candidates


def piece_pool(table: Table, side: PairSide, texts: Sequence[LanguageText], size: int | None) -> PiecePool:
    """The old pieces that a segmenter may keep, and about `size` candidates for its new languages.

    The characters that the other texts need are candidates too.
    """
    segmenter = table.segmenters[side]
    alphabet = _alphabet(segmenter, texts)
    lacking = alphabet.only(alphabet.scores.keys() - table.characters_of(side))

    new_texts = [text for text in texts if text.is_new]
    if not new_texts:
        return PiecePool(segmenter.pieces, lacking)

    characters = len(_alphabet(segmenter, new_texts).scores)
    if size is not None and size < characters:
        raise HfKaError(f"new_vocab_size is {size:,}, and the new text has {characters:,} characters. Raise it.")

    default_size = min(len(segmenter.names), PIECES_PER_LANGUAGE * len(new_texts))
    candidates = train_pieces(segmenter, new_texts, size or default_size)

    # Published Marian models have pieces that vocab.json lacks. New text must not fall into them.
    return PiecePool(segmenter.pieces.only(table.ids), candidates | lacking)


def train_pieces(segmenter: Segmenter, texts: Sequence[LanguageText], size: int, *, afresh: bool = False) -> Pieces:
    """About `size` pieces for these texts. Unless `afresh`, BPE goes on from the old merges, so that both apply."""
    if not texts:
        return Pieces()

    lines_per_text = TRAINING_SENTENCES // len(texts)
    sentences = [segmenter.words(line) for text in texts for line in text.sample[:lines_per_text]]

    alphabet = _alphabet(segmenter, texts)
    if afresh:
        every_character = _characters_in(chain.from_iterable(sentences))
        alphabet = Pieces(dict.fromkeys(sorted(every_character), 0.0)) | alphabet

    if segmenter.is_bpe:
        trained = _train_bpe(segmenter, sentences, alphabet, size, afresh=afresh)
    else:
        trained = _train_unigram(sentences, size)
    return _usable_pieces(trained, alphabet, segmenter)


def _characters_in(strings: Iterable[str]) -> set[str]:
    return set(chain.from_iterable(strings))


def _alphabet(segmenter: Segmenter, texts: Sequence[LanguageText]) -> Pieces:
    """The characters that the texts need, as improbable as the old vocabulary's rarest piece."""
    characters = {character for text in texts for character in text.characters}
    lowest_score = min(segmenter.pieces.scores.values())
    return Pieces(dict.fromkeys(sorted(characters), lowest_score))


def _usable_pieces(trained: Pieces, alphabet: Pieces, segmenter: Segmenter) -> Pieces:
    """The alphabet, and the trained pieces that are not reserved and have no character that is too rare for a row."""
    old_characters = {piece for piece in segmenter.pieces.scores if len(piece) == 1}
    characters = old_characters.union(alphabet.scores)
    spellable = {piece for piece in trained.scores if characters.issuperset(piece)}
    usable = characters | (spellable - segmenter.reserved)

    scores = {piece: score for piece, score in (trained | alphabet).scores.items() if piece in usable}
    merges = [(left, right) for left, right in trained.merges if left + right in scores]
    return Pieces(scores, merges)


def _train_unigram(sentences: Sequence[list[str]], size: int) -> Pieces:
    """Train SentencePiece on sentences that are normalised already."""
    lines = ["".join(words) for words in sentences]
    smallest_size = len(_characters_in(lines)) + 1

    serialized = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(line.replace(SPACE, " ") for line in lines),
            model_writer=serialized,
            vocab_size=max(size, smallest_size) + _CONTROL_SYMBOLS,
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

    model = sentencepiece.SentencePieceProcessor(model_proto=serialized.getvalue())
    scored = [(model.id_to_piece(index), model.get_score(index)) for index in range(_CONTROL_SYMBOLS, len(model))]
    return Pieces(dict(sorted(scored)))


def _train_bpe(
    segmenter: Segmenter, sentences: Sequence[list[str]], alphabet: Pieces, size: int, *, afresh: bool
) -> Pieces:
    """Learn merges from the words' characters if `afresh`, and otherwise from the pieces that the old merges give."""
    word_counts = Counter(chain.from_iterable(sentences))
    if afresh:
        old_pieces = Pieces()
        words = [(list(word), count) for word, count in word_counts.items()]
    else:
        old_pieces = segmenter.pieces
        with_alphabet = segmenter.with_pieces(old_pieces | alphabet)
        words = [(with_alphabet.split(word), count) for word, count in word_counts.items()]

    symbols = {piece for pieces, _ in words for piece in pieces}
    merges = _learn_merges(words, symbols, max(size - len(alphabet.scores), 0))

    # A second way to an old piece would change how old text is cut.
    taken = {*old_pieces.scores, *segmenter.reserved}
    reachable = set(symbols)
    lowest_old_score = min(old_pieces.scores.values(), default=0.0)
    learned = Pieces()
    for left, right in merges:
        merged = left + right
        if left in reachable and right in reachable and merged not in taken and merged not in reachable:
            learned.merges.append((left, right))
            learned.scores[merged] = lowest_old_score - len(learned.merges)
            reachable.add(merged)
    return learned


def _learn_merges(words: Sequence[_CountedWord], symbols: Collection[str], count: int) -> list[Merge]:
    """Up to `count` merges over words that are already cut into `symbols`.

    The trainer can only start from characters, so each symbol is shown to it as one placeholder character.
    """
    placeholders = {symbol: chr(_FIRST_PLACEHOLDER + index) for index, symbol in enumerate(sorted(symbols))}
    symbol_of_code_point = {ord(placeholder): symbol for symbol, placeholder in placeholders.items()}

    def as_placeholders(pieces: list[str]) -> str:
        return "".join(placeholders[piece] for piece in pieces)

    trainer = trainers.BpeTrainer(
        vocab_size=len(symbols) + count, min_frequency=2, max_token_length=MAX_PIECE_LENGTH, show_progress=False
    )
    tokenizer = Tokenizer(models.BPE())
    batches = ([as_placeholders(pieces)] * occurrences for pieces, occurrences in words)
    tokenizer.train_from_iterator(batches, trainer)

    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    return [(left.translate(symbol_of_code_point), right.translate(symbol_of_code_point)) for left, right in merges]

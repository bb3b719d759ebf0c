"""The segmenter of tokenizers that keep a SentencePiece file: Marian's and M2M100's."""

from collections.abc import Collection, Sequence
from functools import cached_property

from google.protobuf.message import Message
from sentencepiece import SentencePieceProcessor
from transformers.convert_slow_tokenizer import import_protobuf

from hf_ka.tokenization.vocabulary.segmenters import SPACE, Merge, Pieces, Segmenter

ModelProto = import_protobuf().ModelProto


class SentencePieceSegmenter(Segmenter):
    """`serialized` is the content of a SentencePiece model file."""

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self.proto = ModelProto.FromString(serialized)
        self._processor = SentencePieceProcessor(model_proto=serialized)

        self.is_bpe = self.proto.trainer_spec.model_type == self.proto.trainer_spec.BPE
        self.names = [entry.piece for entry in self.proto.pieces]
        self.reserved = {entry.piece for entry in self.proto.pieces if entry.type != entry.NORMAL}

        scores = {entry.piece: entry.score for entry in self.proto.pieces if entry.type == entry.NORMAL}
        merges = _implied_merges(scores) if self.is_bpe else []
        self.pieces = Pieces(scores, merges)
        self.charsmap = self.proto.normalizer_spec.precompiled_charsmap

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(texts), num_threads=1)

    def words(self, text: str) -> list[str]:
        before_first_space, *rest = self._processor.normalize(text).split(SPACE)
        words = [SPACE + word for word in rest]
        if before_first_space:
            words.insert(0, before_first_space)
        return words

    def split(self, word: str) -> list[str]:
        return self._verbatim_processor.encode(word, out_type=str)

    def with_pieces(self, pieces: Pieces) -> "SentencePieceSegmenter":
        proto = self._proto_to_edit()
        del proto.pieces[:]
        proto.pieces.extend(entry for entry in self.proto.pieces if entry.piece in self.reserved)
        for piece, score in pieces.scores.items():
            if piece not in self.reserved:
                proto.pieces.add(piece=piece, score=score)

        proto.trainer_spec.vocab_size = len(proto.pieces)
        return SentencePieceSegmenter(proto.SerializeToString())

    def with_charsmap(self, charsmap: bytes) -> "SentencePieceSegmenter":
        proto = self._proto_to_edit()
        proto.normalizer_spec.precompiled_charsmap = charsmap
        proto.normalizer_spec.name = "user_defined"
        return SentencePieceSegmenter(proto.SerializeToString())

    def _proto_to_edit(self) -> Message:
        proto = ModelProto.FromString(self.serialized)
        if hasattr(proto, "self_test_data"):  # segmentations that older versions check at every load
            proto.ClearField("self_test_data")
        return proto

    @cached_property
    def _verbatim_processor(self) -> SentencePieceProcessor:
        """The same model without its normalisation, for words that have been through it already."""
        proto = ModelProto.FromString(self.serialized)
        proto.normalizer_spec.precompiled_charsmap = b""
        proto.normalizer_spec.add_dummy_prefix = False
        proto.normalizer_spec.remove_extra_whitespaces = False
        return SentencePieceProcessor(model_proto=proto.SerializeToString())


def _implied_merges(pieces: Collection[str]) -> list[Merge]:
    """SentencePiece's BPE lists no merges: it joins any two neighbours that make a piece."""
    merges = []
    for piece in pieces:
        for cut in range(1, len(piece)):
            left, right = piece[:cut], piece[cut:]
            if left in pieces and right in pieces:
                merges.append((left, right))
    return merges

"""What the gate does with each token of one sentence."""

from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.corpus.building import CorpusBuilder
from hf_ka.data import load_parallel
from hf_ka.history.records import Action
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import Codec
from hf_ka.models.memory import input_device
from hf_ka.reporting.token_view import TokenRow, TokenView
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.buckets import Vocabulary
from hf_ka.soft_targets.outputs import teacher_outputs
from hf_ka.soft_targets.probe import probe
from hf_ka.teachers.loaded import LoadedTeacher


def token_view(
    student: PreTrainedModel,
    codec: Codec,
    teacher: LoadedTeacher,
    source: str,
    target: str,
    weights: Weights,
    top: int = 3,
) -> TokenView:
    text = load_parallel([(source, target)], codec.direction.source_lang, codec.direction.target_lang)
    corpus = CorpusBuilder(student.config, max_length=2**20).add_text(codec, text).finish()
    outputs = teacher_outputs(teacher, align_teacher(teacher, corpus, student), input_device(student))
    (found,) = probe(outputs, student)

    kl = (found.teacher.exp() * (found.teacher - found.student)).sum(1)
    _, hinge_slopes = weights.hinge(kl)
    slopes = hinge_slopes.masked_fill(found.beneficial, weights.k_a).tolist()
    teacher_probabilities = found.at_gold(found.teacher).exp().tolist()
    student_probabilities = found.at_gold(found.student).exp().tolist()

    names = _PieceNames(Vocabulary.of(codec.tokenizer, len(student.get_output_embeddings().weight)), outputs.anchors)
    rows = []
    for place, label in enumerate(corpus.labels[0]):
        covered = bool(found.covered[place])
        row = TokenRow(
            token=names.piece(label),
            action=_action(slopes[place]) if covered else Action.UNCOVERED,
            teacher_probability=teacher_probabilities[place] if covered else None,
            student_probability=student_probabilities[place],
            kl=float(kl[place]) if covered else None,
            teacher_candidates=names.likeliest(found.teacher[place], top) if covered else [],
            student_candidates=names.likeliest(found.student[place], top),
        )
        rows.append(row)
    return TokenView(source, target, teacher.name, rows)


def _action(slope: float) -> Action:
    """`slope` is that of the loss with respect to the KL."""
    if slope > 0:
        return Action.LEARN
    if slope < 0:
        return Action.AGAINST
    return Action.IGNORE


class _PieceNames:
    """Readable names for the student's rows, and across vocabularies for the buckets."""

    def __init__(self, vocabulary: Vocabulary, anchors: list[bytes]) -> None:
        self._texts = vocabulary.texts
        self._pieces = {row: piece for piece, row in vocabulary.ids.items()}
        self._anchors = anchors

    def piece(self, row: int) -> str:
        text = self._texts[row]
        return _readable(text) if text else self._pieces.get(row, f"<row {row}>")

    def likeliest(self, log_probs: Tensor, count: int) -> list[tuple[str, float]]:
        best = log_probs.topk(min(count, len(log_probs)))
        if self._anchors:
            names = [_readable(self._anchors[bucket]) for bucket in best.indices.tolist()]
        else:
            names = [self.piece(row) for row in best.indices.tolist()]
        return list(zip(names, best.values.exp().tolist(), strict=True))


def _readable(text: bytes) -> str:
    return text.decode(errors="backslashreplace").replace(" ", "▁")

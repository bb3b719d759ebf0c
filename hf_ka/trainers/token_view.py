"""What the gate does with each token of one sentence."""

from typing import Any

from torch import Tensor

from hf_ka.data import load_parallel
from hf_ka.errors import HfKaError
from hf_ka.languages import pair_name
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import Codec
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.reporting.token_view import TokenRow, TokenView
from hf_ka.tokenization.buckets import Vocabulary
from hf_ka.trainers.corpus import CorpusBuilder, student_codec
from hf_ka.trainers.lesson import teacher_lesson
from hf_ka.trainers.options import KAOptions
from hf_ka.trainers.probe import probe
from hf_ka.trainers.teacher import Teacher
from hf_ka.trainers.translators import Seq2SeqTranslator


def token_view(
    student: Any, codec: Codec, translator: Seq2SeqTranslator, source: str, target: str, weights: Weights, top: int = 3
) -> TokenView:
    text = load_parallel([(source, target)], codec.direction.source_lang, codec.direction.target_lang)
    corpus = CorpusBuilder(student.config, 2**20).add_text(codec, text).finish()
    lesson = teacher_lesson(translator, corpus, student, student.device)
    (found,) = probe(lesson, student)
    vocabulary = Vocabulary.of(codec.tokenizer, student.get_output_embeddings().weight.shape[0])
    pieces = {row: piece for piece, row in vocabulary.ids.items()}

    def show(text: bytes) -> str:
        return text.decode(errors="backslashreplace").replace(" ", "▁")

    def piece(row: int) -> str:
        return show(text) if (text := vocabulary.texts[row]) else pieces.get(row, f"<row {row}>")

    def candidates(log_probs: Tensor) -> list[tuple[str, float]]:
        best = log_probs.topk(min(top, len(log_probs)))
        names = [show(lesson.anchors[i]) if lesson.anchors else piece(i) for i in best.indices.tolist()]
        return list(zip(names, best.values.exp().tolist(), strict=True))

    kl = (found.teacher.exp() * (found.teacher - found.student)).sum(1)
    slopes = weights.hinge(kl)[1].masked_fill(found.beneficial, weights.k_a).tolist()
    q, p = (found.at_gold(side).exp().tolist() for side in (found.teacher, found.student))
    rows = []
    for i, label in enumerate(corpus.labels[0]):
        ours = candidates(found.student[i])
        if found.covered[i]:
            action = "learn" if slopes[i] > 0 else "against" if slopes[i] < 0 else "ignore"
            rows.append(TokenRow(piece(label), action, q[i], p[i], float(kl[i]), candidates(found.teacher[i]), ours))
        else:
            rows.append(TokenRow(piece(label), "uncovered", None, p[i], None, [], ours))
    return TokenView(source, target, translator.teacher.name, rows)


def view_tokens(
    student: Any,
    teacher: Any,
    source: str,
    target: str,
    *,
    source_lang: str,
    target_lang: str,
    tokenizer: Any = None,
    prefix: str | None = None,
    source_code: str | None = None,
    target_code: str | None = None,
    alpha: float = 0.1,
    top: int = 3,
) -> TokenView:
    """For each gold token: both models' `top` candidates, and whether the student would learn from the teacher,
    learn against it, or ignore it. Print the result, or let a notebook display it."""
    student, tokenizer = model_and_tokenizer(student, tokenizer)
    marks = KAOptions(prefix=prefix, source_code=source_code, target_code=target_code)
    codec = student_codec(student.config, tokenizer, pair_name(source_lang, target_lang), marks)
    teacher = Teacher.of(teacher)
    with teacher.loaded(student.device) as translator:
        if not isinstance(translator, Seq2SeqTranslator):
            raise HfKaError(f"The teacher {teacher.name} gives no logits, so it has no view of single tokens.")
        if denial := translator.denial(codec.direction):
            raise HfKaError(f"The teacher {teacher.name} cannot teach {codec.direction.pair}. {denial}")
        return token_view(student, codec, translator, source, target, Weights(alpha=alpha), top)

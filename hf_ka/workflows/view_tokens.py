"""Show what the gate does with each token of one sentence."""

from hf_ka.errors import HfKaError
from hf_ka.languages import pair_name
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import Markers, codec_for
from hf_ka.models.loading import ModelSource, TokenizerSource, model_and_tokenizer
from hf_ka.reporting.token_view import TokenView
from hf_ka.soft_targets.token_view import token_view
from hf_ka.teachers.teacher import Teacher, TeacherSource


def view_tokens(
    student: ModelSource,
    teacher: TeacherSource,
    source: str,
    target: str,
    *,
    source_lang: str,
    target_lang: str,
    tokenizer: TokenizerSource | None = None,
    prefix: str | None = None,
    source_code: str | None = None,
    target_code: str | None = None,
    alpha: float = 0.1,
    top: int = 3,
) -> TokenView:
    """For each gold token, whether the student would learn from the teacher, learn against it, or ignore it.

    Args:
        student: A Hub id, a folder or a model.
        teacher: Likewise, or a `Teacher`. It must give distributions.
        source: A sentence.
        target: Its reference translation.
        source_lang: Such as `en`.
        target_lang: Such as `de`.
        tokenizer: The student's, if it cannot be found from the model.
        prefix: Text before the student's source. Default: its family's rule.
        source_code: The student's code for the source language, where several would fit.
        target_code: Likewise for the target language.
        alpha: The margin of the hinge.
        top: How many of each model's likeliest tokens to show.

    Returns:
        A view with one of its `rows` for each token. Print it, or let a notebook display it.

    Example:
        >>> print(view_tokens(student, teacher, "A dog runs.", "Ein Hund rennt.", source_lang="en", target_lang="de"))
    """
    model, tokenizer = model_and_tokenizer(student, tokenizer)
    pair = pair_name(source_lang, target_lang)
    codec = codec_for(model.config, tokenizer, pair, Markers(prefix, source_code, target_code))

    with Teacher.of(teacher).loaded(model.device) as loaded:
        if not loaded.gives_distributions:
            raise HfKaError(f"The teacher {loaded.name} gives no logits, so it has no view of single tokens.")
        refusal = loaded.refusal(codec.direction)
        if refusal:
            raise HfKaError(f"The teacher {loaded.name} cannot teach {pair}. {refusal}")
        return token_view(model, codec, loaded, source, target, Weights(alpha=alpha), top)

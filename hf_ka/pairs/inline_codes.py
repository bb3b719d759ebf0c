"""Give a memory's pairs their variables and tags back, as `translate` will show them to the model."""

from hf_ka.translation.masking import STYLES, Speller, joined, mask
from hf_ka.translation.placeholders import find_placeholders


def as_shown(plain: tuple[str, str], coded: tuple[str, str], speller: Speller) -> tuple[str, str]:
    """With the codes themselves if the model can spell them, and else with the same stand-ins on both sides."""
    source, target = coded
    spans = find_placeholders(source)
    if all(speller.can_copy(span.text) for span in [*spans, *find_placeholders(target)]):
        return coded

    style = next((style for style in STYLES if all(map(speller.can_copy, style.examples()))), None)
    if style is None:
        return plain
    masked = mask(source, spans, style)
    masked_target = masked.applied_to(target, joined(target, find_placeholders(target)))
    return plain if masked_target is None else (masked.text, masked_target)

"""Give a memory's pairs their variables and tags back, as `translate` will show them to the model."""

from hf_ka.translation.masking import Speller, joined, ways_to_show
from hf_ka.translation.placeholders import find_placeholders


def as_shown(plain: tuple[str, str], coded: tuple[str, str], speller: Speller) -> tuple[str, str]:
    """With the codes themselves if the model can spell them, and else with the same stand-ins on both sides."""
    source, target = coded
    target_spans = find_placeholders(target)
    ways = ways_to_show(source, find_placeholders(source), speller)
    if not ways:
        return plain

    first = ways[0]
    if not first.stand_ins:
        return coded if all(speller.can_copy(span.text) for span in target_spans) else plain
    masked_target = first.applied_to(target, joined(target, target_spans))
    return plain if masked_target is None else (first.text, masked_target)

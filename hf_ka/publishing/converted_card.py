"""What is said of a CTranslate2 export: the tables that the terminal shows, and its card."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from hf_ka.history.facts import search_title
from hf_ka.history.history import History, runs_of
from hf_ka.models.codec import Codec
from hf_ka.models.converted import ConvertedModel
from hf_ka.publishing.card import languages_in, pair_in_words
from hf_ka.publishing.licenses import base_models, license_id, license_warnings, licensed_base
from hf_ka.publishing.markup import code, escape, license_text, link, table, text_table
from hf_ka.publishing.redaction import is_on_hub
from hf_ka.publishing.usage import literal, sample_text, source_settings
from hf_ka.terminal import format_table
from hf_ka.version import __version__

_TEMPLATE = Path(__file__).parent / "templates" / "converted_card.md"


@dataclass(frozen=True)
class ExportCheck:
    """An export beside the model that it came from."""

    quantization: str
    device: str
    num_beams: int
    bytes_before: int  # of the weights, in float32
    bytes_after: int
    speed_before: float  # sentences a second
    speed_after: float
    quality_rows: list[list[str]]  # a header, and then the figures of each set
    has_references: bool

    def size_rows(self) -> list[list[str]]:
        sizes = [f"{size / 1e6:,.1f}" for size in (self.bytes_before, self.bytes_after)]
        speeds = [f"{speed:,.1f}" for speed in (self.speed_before, self.speed_after)]
        search = f"{self.device}, {search_title(self.num_beams)}"
        return [
            ["Model", "Original", f"Export ({self.quantization})", "Ratio"],
            ["Weights, MB", *sizes, f"{self.bytes_after / self.bytes_before:.0%}"],
            [f"Sentences a second ({search})", *speeds, f"{self.speed_after / self.speed_before:.1f}x"],
        ]

    @property
    def note(self) -> str:
        if self.has_references:
            return "It was measured on no other text."
        return "Made-up sources show a broken conversion, and not a small loss. To measure one, export with --test."

    def __str__(self) -> str:
        tables = [format_table(rows, right=range(1, len(rows[0]))) for rows in (self.size_rows(), self.quality_rows)]
        return "\n\n".join([*tables, self.note])


def make_converted_card(
    model: ConvertedModel, codecs: Sequence[Codec], history: History, check: ExportCheck, name: str
) -> ModelCard:
    """`history` should have been through `public_history`. The code that it shows is for the first of the `codecs`."""
    by_pair = {codec.direction.pair: codec for codec in codecs}
    directions = [codec.direction for codec in by_pair.values()]
    bases = base_models(history)
    metadata = ModelCardData(
        language=languages_in(directions) or None,
        license=license_id(history),
        base_model=next((base["name"] for base in reversed(bases) if is_on_hub(base)), None),
        library_name="ctranslate2",
        pipeline_tag="translation",
        tags=["translation", "hf-ka", "ctranslate2"],
    )
    markers = [
        [escape(pair), ", ".join(map(code, _markers(model, codec))) or "nothing"] for pair, codec in by_pair.items()
    ]
    return ModelCard.from_template(
        metadata,
        template_path=str(_TEMPLATE),
        title=escape(name),
        pairs=list(map(pair_in_words, directions)),
        base=link(bases[-1]) if bases else "",
        base_license=license_text(licensed_base(history)),
        specialist=any(stage.shrinks for run in runs_of(history) for stage in run.kept),
        warnings=[escape(warning) for warning in license_warnings(history)],
        snippet=_snippet(model, codecs[0], name),
        markers=table([["Pair", "Set"], *markers]) if len(markers) > 1 else "",
        tables=[text_table(check.size_rows()), text_table(check.quality_rows)],
        note=check.note,
        version=__version__,
    )


def _markers(model: ConvertedModel, codec: Codec) -> list[str]:
    """The lines that select a direction."""
    target_prefix = model.target_prefix(codec.generation_start())
    return source_settings(codec.direction) + [f"target_prefix = [{literal(piece)}]" for piece in target_prefix]


def _snippet(model: ConvertedModel, codec: Codec, folder: str) -> str:
    """A script that decodes as the export was measured."""
    search = model.search_options(model.generation_config.num_beams, model.generation_config.max_length)
    options = ["target_prefix=[target_prefix]"] if model.target_prefix(codec.generation_start()) else []
    options += [f"{name}={literal(value)}" for name, value in search.items()]

    source = "prefix + text" if codec.direction.prefix else "text"
    encoding = f"tokenizer.convert_ids_to_tokens(tokenizer.encode({source}))"
    decoding = [
        "ids = tokenizer.convert_tokens_to_ids(result.hypotheses[0])",
        "print(tokenizer.decode(ids, skip_special_tokens=True))",
    ]
    if getattr(codec.tokenizer, "separate_vocabs", False):  # its ids mean other pieces on the way back
        encoding = f"tokenizer.tokenize({source}) + [tokenizer.eos_token]"
        decoding = ["print(tokenizer.convert_tokens_to_string(result.hypotheses[0]))"]

    lines = [
        "import ctranslate2",
        "from transformers import AutoTokenizer",
        "",
        f"tokenizer = AutoTokenizer.from_pretrained({literal(folder)})",
        f"translator = ctranslate2.Translator({literal(folder)})",
        "",
        *_markers(model, codec),
        f"text = {literal(sample_text(codec.direction))}",
        f"pieces = {encoding}",
        f"(result,) = translator.translate_batch([pieces], {', '.join(options)})",
        *decoding,
    ]
    return "\n".join(lines)

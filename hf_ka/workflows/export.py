"""Convert a model for CTranslate2, and keep the folder only if it translates as well as the model."""

import copy
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.timing import sentences_a_second
from hf_ka.files import JsonObject, atomic, write_json, write_text
from hf_ka.history.checksums import run_of
from hf_ka.history.history import FILENAME, History
from hf_ka.history.origin import origin_of
from hf_ka.history.records import direction_record
from hf_ka.history.shrinking import dropped_pairs
from hf_ka.history.verdict import interval
from hf_ka.languages import pair_of
from hf_ka.metrics import TITLES
from hf_ka.models.codec import Codec, Markers, codecs_for
from hf_ka.models.converted import ORIGINAL_CONFIG, ConvertedModel, import_ctranslate2, load_converted
from hf_ka.models.converting import convert
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.directions import declared_directions, record_direction
from hf_ka.models.locating import CONVERTED_WEIGHTS
from hf_ka.models.shipping import as_scored
from hf_ka.pairs.made_up import PieceFrequencies
from hf_ka.publishing.converted_card import ExportCheck, make_converted_card
from hf_ka.publishing.files import public_config
from hf_ka.publishing.redaction import public_history
from hf_ka.run.migration import memory_of
from hf_ka.run.texts import dataset_of
from hf_ka.trainers.options import KAOptions
from hf_ka.workflows.compare import CompareSettings, Contender, compare
from hf_ka.workflows.translate import beams_for

_MADE_UP_SOURCES = 200
_MOST_PAIRS = 4  # that are tried on made-up sources
_LONGEST_OUTPUT = 64  # tokens. A model may loop on nonsense
_LEAST_LIKENESS = 50.0  # chrF between the two models' outputs


@dataclass(frozen=True)
class ExportSettings:
    quantization: str = "float32"
    tolerance: float | None = None  # None for the run's
    num_beams: int | None = None  # None for the model's own
    max_length: int | None = None
    pair: str | None = None  # for a model whose files name none, or several
    markers: Markers = field(default_factory=Markers)


def export(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    output_dir: str | Path,
    texts: Mapping[str, Dataset],
    settings: ExportSettings,
) -> ExportCheck:
    """Both models are scored on the `texts`, which are by name. Without any they are compared on made-up sources."""
    folder = Path(output_dir).expanduser()
    _check_request(model, folder, settings)
    origin = origin_of(model)
    history = origin.history if origin.history.stages else History(student=origin.record)

    codecs = codecs_for(model.config, tokenizer, texts or _pairs(model, tokenizer, history, settings), settings.markers)
    sets = {name: EvalSet.of(codecs[name], text).without_long_pairs(name) for name, text in texts.items()}
    beams = beams_for(model, settings.num_beams)
    longest = max((one.longest_reference() for one in sets.values()), default=0)
    limit = generation_limit(model, settings.max_length, longest)
    history.directions |= {codec.direction.pair: direction_record(codec.direction) for codec in codecs.values()}

    with atomic(folder) as draft:
        _write(model, history, list(codecs.values()), beams, limit, settings.quantization, draft)
        # It is read back as a user would read it, so that the check covers every file.
        converted, own_tokenizer = load_converted(draft, None, model.device)
        if sets:
            quality, problem = _scored(model, converted, own_tokenizer, sets, history, settings)
        else:
            limit = min(limit, _LONGEST_OUTPUT)
            sets = _made_up_sets(model, codecs, limit, beams)
            quality, problem = _likened(converted, _read_by(own_tokenizer, sets), beams, limit)
        if problem:
            raise HfKaError(f"{problem} Nothing was written. {_remedy(settings.quantization, beams, bool(texts))}")

        check = ExportCheck(
            quantization=settings.quantization,
            device=model.device.type,
            num_beams=beams,
            bytes_before=sum(weight.nbytes for weight in model.parameters()),
            bytes_after=(draft / CONVERTED_WEIGHTS).stat().st_size,
            speed_before=sentences_a_second(model, sets.values(), beams, limit),
            speed_after=sentences_a_second(converted, _read_by(own_tokenizer, sets).values(), beams, limit),
            quality_rows=quality,
            has_references=bool(texts),
        )
        card = make_converted_card(converted, list(codecs.values()), public_history(history), check, folder.name)
        write_text(draft / "README.md", str(card))
        converted.engine.unload_model()
    return check


def _check_request(model: PreTrainedModel, folder: Path, settings: ExportSettings) -> None:
    if isinstance(model, ConvertedModel):
        raise HfKaError(f"{model.name_or_path} is a CTranslate2 folder already. Name the model that it came from.")
    if folder.exists() and (not folder.is_dir() or os.listdir(folder)):
        raise HfKaError(f"{folder} exists, and is not an empty folder. Name a new one, or delete it first.")
    if folder.is_symlink() or folder.resolve() == Path.cwd():
        raise HfKaError(f"{folder} cannot be replaced. Name a new folder inside it.")
    if settings.tolerance is not None and not settings.tolerance >= 0:
        raise HfKaError(f"tolerance must be at least 0, not {settings.tolerance}.")
    import_ctranslate2()


def held_out_text(name: str, pair: str | None) -> dict[str, Dataset]:
    """Of each domain that a run remembers its test set, or else its dev set. And its keep sets."""
    run = run_of(name)
    if run is None:
        return {}
    history = History.load(run / FILENAME)
    sets = memory_of(run, history).sets
    rows = sets["dev"] | sets["test"]
    rows |= {f"{own}/keep" if own in rows else own: kept for own, kept in sets["keep"].items()}
    gone = history.undone_pairs | dropped_pairs(history)
    wanted = [own for own in rows if rows[own] and pair_of(own) not in gone and pair in (None, pair_of(own))]
    return {own: dataset_of(rows[own], own) for own in wanted}


def _pairs(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, history: History, settings: ExportSettings
) -> list[str]:
    declared = [direction.pair for direction in declared_directions(model.config, tokenizer)]
    pairs = [settings.pair] if settings.pair else [pair for pair in history.directions if pair in declared] or declared
    if not pairs:
        raise HfKaError("The direction is unknown. Give --source-lang and --target-lang, such as en and de.")
    return pairs[:_MOST_PAIRS]


def _write(
    model: PreTrainedModel,
    history: History,
    codecs: list[Codec],
    num_beams: int,
    max_length: int,
    quantization: str,
    folder: Path,
) -> None:
    folder.mkdir()
    device = model.device
    convert(model.cpu(), codecs[0].tokenizer, folder, quantization)
    model.to(device)

    search, tokenizer = as_scored(model, codecs, num_beams, max_length)
    search.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    config = copy.deepcopy(model.config)
    for codec in codecs:
        record_direction(config, codec.direction)
    config.to_json_file(folder / ORIGINAL_CONFIG)
    write_json(folder / FILENAME, public_history(history).to_dict())

    for name in (ORIGINAL_CONFIG, "tokenizer_config.json"):
        write_json(folder / name, public_config(folder / name))


def _read_by(tokenizer: PreTrainedTokenizerBase, sets: Mapping[str, EvalSet]) -> dict[str, EvalSet]:
    return {name: replace(one, codec=replace(one.codec, tokenizer=tokenizer)) for name, one in sets.items()}


def _scored(
    model: PreTrainedModel,
    converted: ConvertedModel,
    tokenizer: PreTrainedTokenizerBase,
    sets: Mapping[str, EvalSet],
    history: History,
    settings: ExportSettings,
) -> tuple[list[list[str]], str]:
    """A table of both models' scores, and why the export fails, if it does."""
    search = CompareSettings(converted.generation_config.num_beams, converted.generation_config.max_length, examples=0)
    compared = compare(Contender(model, sets), Contender(converted, _read_by(tokenizer, sets)), search)

    # The tolerance of a run with a metric of its own is in other units.
    metric = history.metric if history.metric in TITLES else "bleu"
    of_run = cast(JsonObject, history.setup.get("settings", {})) if metric == history.metric else {}
    tolerance = settings.tolerance
    if tolerance is None:
        tolerance = float(cast(float, of_run.get("tolerance", KAOptions.tolerance)))

    rows = [["Set", "Metric", "Original", "Export", "Change", "95% interval", "Same lines"]]
    problem = ""
    for name, found in compared.sets.items():
        same = f"{found['sentences'] - found['changed']:,} of {found['sentences']:,}"
        for score in found["scores"]:
            title, spread = TITLES[score["metric"]], interval(score["low"], score["high"])
            figures = [f"{score['first']:.2f}", f"{score['second']:.2f}", f"{score['difference']:+.2f}"]
            rows.append([name, title, *figures, spread, same])
            if score["metric"] == metric and -score["difference"] > tolerance:
                problem = (
                    f"The export loses {-score['difference']:.2f} {title} on {name} (95% interval of the change: "
                    f"{spread}), more than the tolerance of {tolerance:g}."
                )
    return rows, problem


def _made_up_sets(
    model: PreTrainedModel, codecs: Mapping[str, Codec], max_length: int, num_beams: int
) -> dict[str, EvalSet]:
    """The model's own translations stand as the references."""
    directions = [codec.direction for codec in codecs.values()]
    languages = [language for one in directions for language in (one.source_lang, one.target_lang)]
    frequencies = PieceFrequencies(model, next(iter(codecs.values())).tokenizer)

    sets = {}
    for pair, codec in codecs.items():
        count = math.ceil(_MADE_UP_SOURCES / len(codecs))
        sources = frequencies.sources(count, codec.direction.source_lang, languages, seed=[0])
        outputs = translate(model, codec, sources, num_beams=num_beams, max_length=max_length).texts
        sets[pair] = EvalSet(codec, sources, outputs)
    return sets


def _likened(
    converted: ConvertedModel, sets: Mapping[str, EvalSet], num_beams: int, max_length: int
) -> tuple[list[list[str]], str]:
    """A table of how like the model's outputs the export's are, and why the export fails, if it does."""
    rows = [["Made-up sources", "Same lines", "chrF against the original"]]
    problem = ""
    for pair, one in sets.items():
        outputs = translate(converted, one.codec, one.sources, num_beams=num_beams, max_length=max_length).texts
        same = sum(ours == theirs for ours, theirs in zip(outputs, one.references, strict=True))
        likeness = one.scores(outputs, "chrf")["chrf"]
        rows.append([pair, f"{same:,} of {len(outputs):,}", f"{likeness:.1f}"])
        if likeness < _LEAST_LIKENESS and same < len(outputs):
            problem = f"The export writes something else in {pair}: its chrF against the original is {likeness:.1f}."
    return rows, problem


def _remedy(quantization: str, num_beams: int, has_references: bool) -> str:
    remedies = []
    if quantization != "float32":
        remedies.append("--quantization float32, which rounds nothing")
    if num_beams > 1:
        remedies.append("--num-beams 1, since the two libraries' beam searches differ")
    if has_references:
        remedies += ["a larger --test, if the interval includes 0", "a higher --tolerance"]
    else:
        remedies.append("--test, to measure the loss on real text")
    return f"Try {'; or '.join(remedies)}."

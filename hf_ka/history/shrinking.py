"""What is said of a model that was shrunk: its size and its speed, and what it is still for."""

from hf_ka.history.records import Shrinkage
from hf_ka.history.run import RunRecord


def shrinkage_in_round(history: RunRecord) -> Shrinkage | None:
    """If the round that the verdict judges has made the model smaller."""
    kept = [stage.settings["shrinkage"] for stage in history.students_of_round if "shrinkage" in stage.settings]
    return kept[-1] if kept else None


def size_rows(history: RunRecord) -> list[list[str]]:
    """A header, then the model as it came beside the smaller one. Nothing if it was not shrunk."""
    shrinkage = shrinkage_in_round(history) if history.kept else None
    if shrinkage is None:
        return []

    before, after = shrinkage["before"], shrinkage["after"]
    counts = {
        "Weights": (before["weights"], after["weights"]),
        "Pieces": (before["pieces"], after["pieces"]),
        "Decoder layers": (before["decoder_layers"], after["decoder_layers"]),
    }
    rows = [["Model", "Before", "After", "Ratio"]]
    rows += [[title, f"{old:,}", f"{new:,}", f"{new / old:.0%}"] for title, (old, new) in counts.items()]
    slow, fast = before["sentences_a_second"], after["sentences_a_second"]
    return [
        *rows,
        [f"Sentences a second ({shrinkage['device']})", f"{slow:,.1f}", f"{fast:,.1f}", f"{fast / slow:.1f}x"],
    ]


def dropped_pairs(history: RunRecord) -> set[str]:
    """Those that the model could translate before it was shrunk, and that no later round has taught it again."""
    dropped: set[str] = set()
    for stage in history.kept:
        if "shrinkage" in stage.settings:
            dropped.update(stage.settings["shrinkage"]["dropped_pairs"])
        elif dropped and stage.is_trained:
            dropped.difference_update(history.rounds[stage.round - 1].pairs)
    return dropped

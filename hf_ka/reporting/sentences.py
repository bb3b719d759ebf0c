"""The sentences that the best model translates otherwise than the model as it came."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hf_ka.history.examples import StageExamples
from hf_ka.history.run import RunRecord
from hf_ka.history.stage import Stage, StageKind
from hf_ka.metrics import sentence_chrf
from hf_ka.reporting.right_to_left import is_mostly_right_to_left
from hf_ka.reporting.stage_plots import is_student

_SHOWN_A_SET = 6

_Outputs = dict[tuple[str, str], str]  # by source and reference


@dataclass(frozen=True)
class ChangedSentence:
    source: str
    before: str
    after: str
    reference: str
    gain: float  # in chrF


@dataclass(frozen=True)
class SetSentences:
    """What became of the stored sentences of one set."""

    title: str
    is_old: bool
    is_added: bool  # a pair that the model as it came could not translate
    compared: int
    changed: list[ChangedSentence]  # from the largest gain to the largest loss
    source_is_right_to_left: bool
    target_is_right_to_left: bool

    @property
    def closer(self) -> int:
        return sum(sentence.gain > 0 for sentence in self.changed)

    @property
    def further(self) -> int:
        return sum(sentence.gain < 0 for sentence in self.changed)

    @property
    def shown(self) -> list[ChangedSentence]:
        """Both ends of the ranking and even steps between them, so that losses get their share of the room."""
        if len(self.changed) <= _SHOWN_A_SET:
            return self.changed
        step = (len(self.changed) - 1) / (_SHOWN_A_SET - 1)
        return [self.changed[round(number * step)] for number in range(_SHOWN_A_SET)]


def changed_sentences(history: RunRecord, examples: Mapping[int, StageExamples]) -> list[SetSentences]:
    """For each set that has sentences from both models: the new text first, and then the old."""
    if not history.kept:
        return []

    best = history.current
    old = {change["name"] for change in best.changes if change["split"] == "dev" and change.get("is_old")}
    found = []
    for split in ("dev", "keep"):
        scores = best.scores_on(split)
        for name in scores.pairs if scores else ():
            first = _first_scored(history, split, name)
            if first is best or first.index not in examples or best.index not in examples:
                continue

            before, after = _outputs_of_both(examples[first.index], examples[best.index], split, name)
            shared = [key for key in before if key in after]
            if not shared:
                continue

            sentences = SetSentences(
                title=f"{split} {name}",
                is_old=split == "keep" or name in old,
                is_added=first.kind == StageKind.SURGERY,
                compared=len(shared),
                changed=_ranked([key for key in shared if before[key] != after[key]], before, after),
                source_is_right_to_left=is_mostly_right_to_left([source for source, _ in shared]),
                target_is_right_to_left=is_mostly_right_to_left([reference for _, reference in shared]),
            )
            found.append(sentences)
    return sorted(found, key=lambda sentences: sentences.is_old)


def _first_scored(history: RunRecord, split: str, name: str) -> Stage:
    """The model as it came; for a pair that was added, the model after surgery."""
    for stage in filter(is_student, history.stages_of_round):
        scores = stage.scores_on(split)
        if scores and name in scores.pairs:
            return stage
    return history.current


def _outputs_of_both(first: StageExamples, best: StageExamples, split: str, name: str) -> tuple[_Outputs, _Outputs]:
    """A stage that was stored without samples has only a few dev sentences, and then those are compared."""
    if "samples" in first and "samples" in best:
        stored = [examples["samples"].get(split, []) for examples in (first, best)]
    else:
        stored = [examples.get("translations", []) if split == "dev" else [] for examples in (first, best)]

    before, after = (
        {(row["source"], row["reference"]): row["output"] for row in rows if row["pair"] == name} for rows in stored
    )
    return before, after


def _ranked(keys: Sequence[tuple[str, str]], before: _Outputs, after: _Outputs) -> list[ChangedSentence]:
    changed = []
    for key in keys:
        source, reference = key
        old_score, new_score = sentence_chrf([before[key], after[key]], [reference, reference])
        changed.append(ChangedSentence(source, before[key], after[key], reference, new_score - old_score))
    return sorted(changed, key=lambda sentence: -sentence.gain)

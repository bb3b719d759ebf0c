"""A run's rounds side by side: what each learned, and how every domain stood after it."""

from typing import NamedTuple

from hf_ka.history.run import Round, RoundFate, RunRecord
from hf_ka.history.stage import Stage, StageKind
from hf_ka.history.verdict import outcome_at
from hf_ka.metrics import metric_title

_BY_TRUST = ("test", "keep", "dev")


class DomainScores(NamedTuple):
    title: str
    split: str  # the most trustworthy that it has
    sentences: int
    scores: list[float | None]  # before round 1, and then after each round


def domain_scores(history: RunRecord) -> list[DomainScores]:
    """A domain that a round brings has a score from just before that round too."""
    ends = [_last_student(history, one) for one in history.rounds]
    openings = [next((stage for stage in history.stages if stage.round == one.number), None) for one in history.rounds]

    found: dict[tuple[str, bool], DomainScores] = {}
    for split in _BY_TRUST:
        scored = [stage.scores_on(split) for stage in ends if stage]
        sizes = {name: own.sentences for scores in scored if scores for name, own in scores.pairs.items()}
        for name, sentences in sizes.items():
            after = [None, *(_score(stage, split, name) for stage in ends)]
            before = [*(_score(stage, split, name) for stage in openings), None]
            scores = [ahead if own is None else own for own, ahead in zip(after, before, strict=True)]
            title = history.title_of(name, split)
            title += " (forgotten)" if history.title_of(name, split) in history.forgotten else ""
            found.setdefault((name, split == "keep"), DomainScores(title, split, sentences, scores))
    return sorted(
        found.values(), key=lambda one: next(place for place, score in enumerate(one.scores) if score is not None)
    )


def domain_rows(history: RunRecord) -> list[list[str]]:
    """A header, then a row for each domain."""
    rounds = [f"Round {one.number}" for one in history.rounds]
    rows = [["Domain", f"{metric_title(history.metric)} on", "Lines", "Start", *rounds]]
    for title, split, sentences, scores in domain_scores(history):
        rows.append([title, split, f"{sentences:,}", *("-" if score is None else f"{score:.2f}" for score in scores)])
    return rows


def round_rows(history: RunRecord) -> list[list[str]]:
    """A header, then a row for each round."""
    rows = [["Round", "Date", "Pairs learned", "Teachers", "Verdict"]]
    for one in history.rounds:
        sizes = ", ".join(f"{size:,} of {history.titles.get(name, name)}" for name, size in one.sizes.items())
        teachers = [stage.label for stage in history.kept if stage.round == one.number and stage.teacher]
        rows.append(
            [str(one.number), one.date or "unknown", sizes or "-", ", ".join(teachers) or "-", _fate(history, one)]
        )
    return rows


def _fate(history: RunRecord, one: Round) -> str:
    fate = history.fate_of(one.number)
    last = _last_student(history, one)
    if last is not None and last.changes and (fate == RoundFate.LEARNED or last.shrinks):
        return outcome_at(history, last).value
    if fate == RoundFate.REFUSED:
        return "nothing kept" if one.is_finished else "unfinished"
    return "rolled back" if fate == RoundFate.UNDONE else "not judged"


def _last_student(history: RunRecord, one: Round) -> Stage | None:
    """The stage that scored the model as the round left it. None for a round that was rolled back."""
    if history.fate_of(one.number) == RoundFate.UNDONE:
        return None
    own = [stage for stage in history.stages if stage.round == one.number]
    return next((stage for stage in reversed(own) if stage.kept or stage.kind == StageKind.INITIAL), None)


def _score(stage: Stage | None, split: str, name: str) -> float | None:
    scores = stage.scores_on(split) if stage else None
    return scores.pairs[name].score if scores and name in scores.pairs else None

"""Pick, among all the labels of a corpus, the one for each language."""

from collections.abc import Iterable, Sequence

from hf_ka.data.columns.labels import Fit, Side, fit, means, normalised
from hf_ka.data.job import Job
from hf_ka.data.report import Place, listed, option
from hf_ka.errors import HfKaError

# Columns in which each row says which languages its source and its target are in.
LANGUAGE_COLUMNS = [
    ("source_lang", "target_lang"),
    ("source_language", "target_language"),
    ("src_lang", "tgt_lang"),
    ("src_language", "tgt_language"),
    ("src_lang", "trg_lang"),
    ("src_language", "trg_language"),
]


def fits(label: str, job: Job) -> list[Fit | None]:
    """How well a label fits each of the job's languages."""
    if not job.is_parallel:
        return [fit(label, job.langs[0])]
    return [fit(label, lang, side) for lang, side in zip(job.langs, Side, strict=True)]


def names_a_language(label: str, job: Job) -> bool:
    """Whether a label means one of the job's languages by its code or its name, and not by a role such as `source`."""
    return any(rank is not None and rank < Fit.ROLE for rank in fits(label, job))


def pick(labels: Sequence[str], job: Job, *, remedy: str | None = None) -> list[int] | None:
    """The index of each language's label; None if one is absent, and an error if two fit equally well."""
    if job.columns:
        return _pick_by_name(labels, job)

    candidates = [_best_labels(labels, job, side) for side in range(len(job.langs))]
    if not all(candidates):
        return None

    if job.is_parallel:
        sources, targets = candidates
        _remove_taken(sources, targets)
        _remove_taken(targets, sources)
        if len(sources) == 1 and sources == targets:
            return None

    for lang, indices in zip(job.langs, candidates, strict=True):
        if len(indices) > 1:
            tied = listed([labels[index] for index in indices])
            remedy = remedy or f"Choose with {option('columns')}."
            raise HfKaError(f"In {job.report.name}, {lang or 'the text'!r} could be any of {tied}. {remedy}")
    return [indices[0] for indices in candidates]


def _best_labels(labels: Sequence[str], job: Job, side: int) -> list[int]:
    """The indices of the labels that fit one side best."""
    ranks = [fits(label, job)[side] for label in labels]
    best = min((rank for rank in ranks if rank is not None), default=None)
    if best is None:
        return []
    return [index for index, rank in enumerate(ranks) if rank == best]


def _remove_taken(settled: list[int], undecided: list[int]) -> None:
    """With en and en-GB asked for, en-GB's own column is no candidate for en."""
    if len(settled) == 1 and len(undecided) > 1 and settled[0] in undecided:
        undecided.remove(settled[0])


def _pick_by_name(labels: Sequence[str], job: Job) -> list[int] | None:
    picks = []
    for column in job.columns or ():
        found = [index for index, label in enumerate(labels) if label == column]
        if not found:
            found = [index for index, label in enumerate(labels) if normalised(label) == normalised(str(column))]
        if len(found) > 1:
            raise HfKaError(f"{job.report.name} has two columns named {column!r}. Rename one, or give their numbers.")
        picks += found

    return picks if len(picks) == len(job.langs) else None


def no_match(labels: Iterable[str], job: Job, what: str = "columns") -> HfKaError:
    """The error for a corpus whose labels are not those asked for."""
    wanted = " and ".join(repr(name or "text") for name in job.columns or job.langs)
    return HfKaError(
        f"{job.report.name} has nothing for {wanted}. Its {what} are {listed(list(labels))}. "
        f"Check the languages, or choose with {option('columns')}."
    )


def note_picks(labels: Sequence[str], job: Job, place: Place) -> None:
    """Record which labels were used, and remark on a region that is not the one asked for."""
    job.report.choose("columns", " -> ".join(labels))
    for label, lang in zip(labels, job.langs, strict=True):
        if not job.columns and fit(label, lang) is Fit.OTHER_REGION:
            job.report.remark(f"{label} is read as {lang}", place)


def language_columns(labels: Sequence[str], picks: Sequence[int], job: Job) -> list[int] | None:
    """Where `source` and `target` were picked, the columns that say which languages those hold."""
    if job.columns or not job.is_parallel:
        return None

    source_fit = fit(labels[picks[0]], job.langs[0], Side.SOURCE)
    if source_fit is None or source_fit < Fit.ROLE:
        return None

    names = [label.strip().casefold().replace(" ", "_") for label in labels]
    for source_name, target_name in LANGUAGE_COLUMNS:
        if source_name in names and target_name in names:
            return [names.index(source_name), names.index(target_name)]
    return None


def oriented(values: Sequence[object], stated: Sequence[object], job: Job) -> Sequence[object] | None:
    """A row's two values in the direction asked for; None if its `stated` languages are others."""
    first, second = map(str, stated)
    source_lang, target_lang = job.langs

    if means(first, source_lang) and means(second, target_lang):
        return values
    if means(second, source_lang) and means(first, target_lang):
        return values[::-1]
    return None

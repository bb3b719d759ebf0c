"""`method="auto"`: measure the teachers and the student, and plan the stage by the recipe that fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hf_ka import ranks
from hf_ka.errors import TeacherError
from hf_ka.history.records import MixtureMember, StageSettings
from hf_ka.models.memory import input_device
from hf_ka.pairs.taught import PairRequest
from hf_ka.run.known_text import memorised_as_it_came
from hf_ka.run.run import Run
from hf_ka.soft_targets.probe import LEAST_GAIN, fit_mixture
from hf_ka.soft_targets.store import StoreKind
from hf_ka.steps.recipes import Measurements, arguments_for, beams_for, recipe_for
from hf_ka.steps.screening import Findings, log_ratios_on
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.supervision import Resources

logger = get_logger(__name__)

_MOST_EARLIER_TEACHERS = 3  # in one mixture
_LEAST_EARLIER_WEIGHT = 0.1  # that is worth reading a further model for
_LEAST_WEIGHT = 0.01  # so that the student speaks wherever no teacher does
_WORD_SWAPS = 0.1


class Choice(NamedTuple):
    """How a stage learns from its teacher."""

    args: KATrainingArguments
    request: PairRequest
    resources: Resources
    facts: StageSettings

    def key(self) -> list[object]:
        """Checkpoints that were trained otherwise cannot be resumed."""
        earlier = [teacher.name for teacher in self.resources.earlier_teachers]
        weights = list(self.resources.mixture.values())
        return [earlier, self.facts.get("recipe"), weights, self.args.splices, self.args.learning_rate]


@dataclass(frozen=True)
class _Weighed:
    """A teacher, on the sample of dev."""

    name: str
    place: int | None  # among the earlier teachers; None for the stage's own
    size: float  # its parameters over the student's
    log_ratios: np.ndarray


def choose_recipe(run: Run, teacher: Teacher, findings: Findings, plain: Choice, earlier: Sequence[Teacher]) -> Choice:
    """`earlier` are the teachers that the round has trained with. They may join the mixture."""
    args, request, resources, _ = plain
    screening = findings.screening
    if args.store == StoreKind.LIVE:  # they would all be in memory at once
        earlier = []

    weighed = []
    if screening.log_ratios is not None and (screening.mixture_gain or 0) >= LEAST_GAIN:
        own = _Weighed(teacher.name, None, findings.relative_size, screening.log_ratios)
        weighed = _worth_mixing(own, ranks.on_first(lambda: _weigh(run, earlier, screening.pairs)))

    fitted = fit_mixture([one.log_ratios for one in weighed]) if weighed else None
    measured = Measurements(
        mixture_gains=bool(weighed),
        leads=bool(findings.leads),
        memorised=memorised_as_it_came(run),
        teacher_size=findings.relative_size,
        earlier_size=sum(one.size for one in weighed[1:]),
        taught_share=run.inputs.corpus.share_of(screening.pairs if weighed else findings.leads),
        has_adapters=bool(run.lora),
        student_weight=fitted.student if fitted else 0.0,
    )
    args = arguments_for(measured, args, run.inputs.corpus, len(request.unlabelled or ()))
    facts = StageSettings(recipe=recipe_for(measured).value, memorised=measured.memorised, splices=args.splices)
    request = replace(request, num_beams=beams_for(measured.teacher_size, measured.student_weight))
    if fitted is None:
        return Choice(args, request, resources, facts)

    if len(weighed) > 1 and args.store == "auto":
        args = changed(args, store=StoreKind.COMPACT.value)
    mixture: dict[Teacher | None, float] = {None: _rounded(fitted.student)}
    facts["mixture"] = []
    for one, weight in zip(weighed, map(_rounded, fitted.teachers), strict=True):
        mixture[teacher if one.place is None else earlier[one.place]] = weight
        facts["mixture"].append(MixtureMember(teacher=one.name, weight=weight))

    # The new sources need translations only as paths along which the mixture is read, so any member's will do.
    student_share = 0.0 if findings.leads == screening.pairs else round(fitted.student, 1)
    request = replace(request, trusted_pairs=screening.pairs, student_share=student_share, word_swaps=_WORD_SWAPS)
    return Choice(args, request, replace(resources, mixture=mixture), facts)


def _weigh(run: Run, earlier: Sequence[Teacher], pairs: Sequence[str]) -> list[_Weighed]:
    """Those that give distributions, and can still be loaded."""
    if not earlier:
        return []
    student = run.view_best()
    sample = run.inputs.dev_sample(pairs)
    assert sample is not None  # the stage's own teacher has been weighed on it

    weighed = []
    for place, teacher in enumerate(earlier):
        try:
            with blamed_on(teacher), teacher.loaded(input_device(student)) as loaded:
                if loaded.gives_distributions and not loaded.refusal_of_all(sample):
                    size = loaded.abilities.parameters / student.num_parameters()
                    weighed.append(_Weighed(teacher.name, place, size, log_ratios_on(sample, loaded, student)))
        except TeacherError as error:
            logger.warning("%s It is left out of the mixture.", error)
    return weighed


def _worth_mixing(own: _Weighed, earlier: Sequence[_Weighed]) -> list[_Weighed]:
    """The stage's own teacher, and then the earlier ones that still have something to add."""
    _, *weights = fit_mixture([one.log_ratios for one in (own, *earlier)]).teachers
    heaviest = sorted(range(len(earlier)), key=lambda place: -weights[place])[:_MOST_EARLIER_TEACHERS]
    return [own, *(earlier[place] for place in sorted(heaviest) if weights[place] >= _LEAST_EARLIER_WEIGHT)]


def _rounded(weight: float) -> float:
    """So that a stage that resumes on another machine finds the same weights."""
    return max(round(weight, 2), _LEAST_WEIGHT)

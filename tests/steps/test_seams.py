"""A new back end, filter, rule or step needs one definition and one row, as docs/architecture.md says."""

from contextlib import nullcontext

from hf_ka import accumulate
from hf_ka.corpus.corpus import PairOrigin
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.models.loading import load_model
from hf_ka.pairs.filters import FILTERS
from hf_ka.run.folder import RunFolder
from hf_ka.run.loop import perform
from hf_ka.run.plan import PlannedWork
from hf_ka.run.recording import FinishedStage, ScoredModel
from hf_ka.run.rounds import begin_round
from hf_ka.run.texts import GivenText
from hf_ka.steps.guard import RULES
from hf_ka.steps.score import Score
from hf_ka.teachers.backends.protocol import Backend, Translator
from hf_ka.teachers.teacher import BACKENDS
from tests.runs import QUICK, arguments, corpora, same_weights, trained_text
from tests.tiny import pairs, sentences


def run_with(table, row, folder, student, teachers, **settings):
    table.insert(-1, row)
    try:
        return accumulate(student, teachers, args=arguments(folder, **QUICK, **settings), **corpora(test=False))
    finally:
        table.remove(row)


class Phrasebook(Translator, Backend):
    def accepts(self, spec):
        return spec.model == "phrasebook"

    def fingerprint(self, spec):
        return None

    def load(self, spec, device):
        return nullcontext(self)

    def translate(self, direction, texts):
        known = dict(zip(sentences(direction.source_lang), sentences(direction.target_lang), strict=True))
        return [known.get(text, "") for text in texts]


def test_a_teacher_back_end(tmp_path, zoo):
    stage = run_with(BACKENDS, Phrasebook(), tmp_path, zoo.student, ["phrasebook"], adapt=False).history.stages[1]
    assert stage.screening["score"] > 99 and stage.settings["translations"]["better"] > 0


def test_a_filter(tmp_path, zoo, monkeypatch):
    seen = trained_text(monkeypatch)
    no_dogs = ("about dogs", lambda pair: "dog" in pair.original, tuple(PairOrigin))
    stage = run_with(FILTERS, no_dogs, tmp_path, zoo.student, [zoo.good], adapt=False).history.stages[1]
    assert {part.origin for part, _, _ in seen} == {"given", "spliced"}
    assert stage.steps and not any("dog" in source for _, source, _ in seen)


def test_a_rule(tmp_path, zoo):
    stage = run_with(RULES, lambda case: "Not today.", tmp_path, zoo.student, []).history.stages[1]
    assert stage.status == "refused" and stage.reason.startswith("Not today.")


def test_a_step_is_priced_committed_and_not_done_twice(tmp_path, zoo):
    class Borrow:
        def is_done(self, run):
            return any(stage.reason == "Borrowed." for stage in run.history.stages_of_round)

        def prepare(self, run):
            pass

        def cost(self, run, speeds):
            return [PlannedWork("borrow", seconds=7)]

        def perform(self, run):
            stage = Stage(run.folder.next_index(), StageKind.ADAPT, Status.KEPT, "Borrowed.")
            yield FinishedStage(stage, ScoredModel(load_model(zoo.good), run.inputs.sets, {}))

    def workflow(dry_run=False):
        with RunFolder(tmp_path, read_only=dry_run) as folder:
            run = begin_round(folder, arguments(tmp_path), zoo.student, None, GivenText(pairs(0, 96), pairs(300, 330)))
            return perform(run, [Score(), Borrow()])

    assert workflow(dry_run=True).plan.steps[-1].name == "borrow"
    assert same_weights(workflow().model, load_model(zoo.good)) and len(workflow().history.stages) == 2

"""A new kind at each seam needs one class and one row, as docs/architecture.md says."""

from collections import Counter
from contextlib import nullcontext

from hf_ka import accumulate
from hf_ka.models.loading import load_model
from hf_ka.stages.candidates.protocol import CandidateKind
from hf_ka.stages.candidates.table import CANDIDATE_KINDS
from hf_ka.stages.checks.protocol import Check
from hf_ka.stages.checks.table import CHECKS
from hf_ka.synthetic.protocol import MadePairs, PairSource
from hf_ka.synthetic.table import PAIR_SOURCES
from hf_ka.teachers.backends.protocol import Backend, Translator
from hf_ka.teachers.teacher import BACKENDS
from tests.runs import QUICK, arguments, corpora, same_weights
from tests.tiny import sentences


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


class Greetings(PairSource):
    def is_wanted(self, request):
        return True

    def make(self, request, materials, part):
        yield MadePairs([("the dog", "der Hund")], Counter(greeting=1))


def test_a_pair_source(tmp_path, zoo):
    stage = run_with(
        PAIR_SOURCES, Greetings(), tmp_path, zoo.student, [zoo.good], adapt=False, splices=0
    ).history.stages[1]
    assert stage.settings["translations"] == {"greeting": 1}


class Never(Check):
    def objection(self, evidence):
        return "Not today."


def test_a_check(tmp_path, zoo):
    stage = run_with(CHECKS, Never(), tmp_path, zoo.student, []).history.stages[1]
    assert stage.status == "refused" and stage.reason.startswith("Not today.")


def test_a_candidate(tmp_path, zoo):

    class Borrowed(CandidateKind):
        def propose(self, plan, earlier):
            yield plan.candidate("borrowed", lambda: load_model(zoo.good), earlier[0].record)

    result = run_with(CANDIDATE_KINDS, Borrowed(), tmp_path, zoo.student, [])
    assert same_weights(result.model, load_model(zoo.good))

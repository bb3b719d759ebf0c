"""The paper's variants against plain autograd, and the detectors against its tables."""

from dataclasses import replace

import pytest
import torch

from hf_ka.losses.chunked import TERMS, Guidance, chunked_loss
from hf_ka.losses.heads import Head
from hf_ka.losses.targets import Bucketed, Compact, Dense
from hf_ka.losses.variants import Inverse, Mixture, NoiseTarget
from hf_ka.losses.weights import Detector, Weights
from hf_ka.trainers.methods import DETECTORS
from tests.losses.cases import WEIGHTS, Case, log_probs

TRIVIAL = replace(WEIGHTS, detector=Detector(*DETECTORS["trivial"]))


def kl(log_a, log_b):
    return (log_a.exp() * (log_a - log_b)).sum(1)


def fast(case, guidance, weights=WEIGHTS):
    total = chunked_loss(case.hidden, Head(case.weight, case.bias), case.labels, guidance, weights, 10)[0]
    return total / len(case.labels)


def at_gold(case, log_q):
    return log_q.gather(1, case.labels[:, None])[:, 0]


def ckd(ahead, positive, negative):
    return 0.3 * torch.where(ahead, 1.5 * positive, 2.0 * (0.5 - negative).relu()).mean()


# The gold token is the first. In pairs, the teacher gives it more than the student and then less.
TOKENS = [
    # The student's distribution, and the teacher's.
    ([0.5, 0.3, 0.2], [0.8, 0.1, 0.1]),  # both are right
    ([0.8, 0.1, 0.1], [0.5, 0.3, 0.2]),
    ([0.1, 0.8, 0.1], [0.2, 0.5, 0.3]),  # neither
    ([0.2, 0.5, 0.3], [0.1, 0.8, 0.1]),
    ([0.4, 0.3, 0.3], [0.45, 0.5, 0.05]),  # only the student
    ([0.6, 0.2, 0.2], [0.1, 0.8, 0.1]),
    ([0.1, 0.8, 0.1], [0.6, 0.2, 0.2]),  # only the teacher
    ([0.45, 0.5, 0.05], [0.4, 0.3, 0.3]),
]
STUDENT, TEACHER = torch.tensor(TOKENS).log().unbind(1)
SIGNS = {1: "+", 0: "0", -1: "-"}
EXPECTED = {
    "token-ce": "+-+-+-+-",
    "token-entropy": "+--+++--",
    "sentence-ce": "+++-----",
    "trivial": "++++++++",
    "hard-label": "000000++",
    "hard-label-contrastive": "0000--++",
    "ce-in-ties": "+0+000++",
    "ce-in-ties-contrastive": "+-+---++",
    "hybrid-1": "+-+0--++",
    "hybrid-2": "+0+---++",
    "hybrid-3": "0-+---++",
}


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("name", DETECTORS)
def test_detectors_follow_the_paper(name, compact):
    gold = torch.zeros(8, dtype=torch.long)
    identity = Head(torch.eye(3))
    teacher = Compact.of(TEACHER.clone(), gold[:, None], 2) if compact else Dense(identity, TEACHER)
    # The teacher's ratios at the gold token multiply to 2 over the first sentence, and to 1/2 over the second.
    sentences = torch.tensor([0, 0, 0, 1, 1, 1, 1, 1]) if name == "sentence-ce" else None
    weights = Weights(teacher=1, alpha=10, detector=Detector(*DETECTORS[name]))
    guidance = Guidance(Mixture([teacher], torch.ones(1, 8, dtype=torch.bool), True), sentences=sentences)

    terms = dict(zip(TERMS, chunked_loss(STUDENT, identity, gold, guidance, weights, 2)[1], strict=True))
    signs = "".join(SIGNS[int(sign)] for sign in terms["beneficial"] - terms["against"])
    assert signs == EXPECTED[name]


@pytest.mark.parametrize("seed", range(3))
def test_an_ensemble_has_the_gradient_of_the_mean_distribution(seed):
    case = Case(seed, "cpu")
    everywhere = torch.ones(2, 37, dtype=torch.bool)
    mean = ((log_probs(case.teacher).exp() + log_probs(case.previous).exp()) / 2).log()
    ours = fast(case, Guidance(Mixture([case.teacher, case.previous], everywhere, best=False)), TRIVIAL)
    slow = case.cross_entropy() + 0.45 * kl(mean, case.logits().log_softmax(1)).mean()
    case.agree(ours - ours.detach(), slow - slow.detach())


@pytest.mark.parametrize("seed", range(3))
def test_a_selective_store_takes_the_best_model_that_covers_each_token(seed):
    case = Case(seed, "cpu")
    covered = torch.rand(2, 37) < 0.7
    one = log_probs(case.teacher)
    other = log_probs(case.previous)

    first = covered[0] & (~covered[1] | (at_gold(case, one) >= at_gold(case, other)))
    terms = kl(torch.where(first[:, None], one, other), case.logits().log_softmax(1)) * covered.any(0)
    ours = fast(case, Guidance(previous=Mixture([case.teacher, case.previous], covered, best=True)))
    case.agree(ours, case.cross_entropy() + 0.7 * terms.mean())


@pytest.mark.parametrize("seed", range(3))
def test_inverse_kl(seed):
    case = Case(seed, "cpu")
    log_p = case.logits().log_softmax(1)
    log_q = log_probs(case.teacher)
    slow = ckd(at_gold(case, log_q) >= at_gold(case, log_p), kl(log_p, log_q), kl(log_p, log_q))
    case.agree(fast(case, Guidance(Inverse(case.teacher))), case.cross_entropy() + slow)


def test_inverse_kl_over_buckets():
    case = Case(0, "cpu")
    buckets = torch.arange(50) % 7
    teacher = Dense(Head(torch.randn(7, 8)), torch.randn(37, 8))
    log_mass = torch.zeros(37, 7).index_add(1, buckets, case.logits().softmax(1)).log()
    ours = fast(case, Guidance(Bucketed(Inverse(teacher), buckets, 7)), TRIVIAL)
    case.agree(ours, case.cross_entropy() + 0.45 * kl(log_mass, log_probs(teacher)).mean())


@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("kind", ["uniform", "normal", "shuffled", "shuffled-attached"])
def test_noise_is_learned_against_in_the_teachers_place(kind, samples):
    case = Case(1, "cpu")
    log_p = case.logits().log_softmax(1)
    log_q = log_probs(case.teacher)
    weights = replace(WEIGHTS, alpha=4.0)

    def noise():
        if kind == "uniform":
            return torch.rand(37, 50).log_softmax(1)
        if kind == "normal":
            return torch.randn(37, 50).log_softmax(1)
        others = log_p[(torch.arange(37) + torch.randint(1, 37, (37,))) % 37]
        return others if kind == "shuffled-attached" else others.detach()

    torch.manual_seed(5)
    hinge = sum((4.0 - kl(noise(), log_p)).relu() for _ in range(samples)) / samples
    ahead = at_gold(case, log_q) >= at_gold(case, log_p)
    assert (hinge[~ahead] > 0).any()
    slow = case.cross_entropy() + 0.3 * torch.where(ahead, 1.5 * kl(log_q, log_p), 2.0 * hinge).mean()

    torch.manual_seed(5)
    case.agree(fast(case, Guidance(case.teacher, negatives=[NoiseTarget(kind)] * samples), weights), slow)

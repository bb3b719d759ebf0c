"""The closed-form gradients against plain autograd, on seeded random cases."""

import pytest
import torch

from hf_ka.losses import ka_loss
from hf_ka.losses.chunked import TERMS, Guidance, chunked_loss
from hf_ka.losses.heads import BucketHead, Buffers, Head
from hf_ka.losses.targets import Bucketed, Compact, Dense
from hf_ka.losses.weights import Weights

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
WEIGHTS = Weights(teacher=0.3, store=0.7, alpha=0.5, k_a=1.5, k_b=2.0, label_smoothing=0.1)


class Case:
    """A teacher near the student, so that tokens are learned from, learned against and ignored."""

    def __init__(self, seed, device, tokens=37, rows=50, width=8):
        torch.manual_seed(seed)
        self.hidden, self.weight, self.bias = (
            (torch.randn(shape) * 0.7).to(device).requires_grad_() for shape in ((tokens, width), (rows, width), rows)
        )
        self.labels = torch.randint(rows, (tokens,)).to(device)
        noise = torch.linspace(0.05, 1, tokens, device=device)[:, None]
        head = Head(self.weight.detach().clone(), self.bias.detach().clone())
        self.teacher, self.previous = (
            Dense(head, self.hidden.detach() + noise * torch.randn_like(self.hidden)) for _ in "qd"
        )

    def logits(self):
        return self.hidden @ self.weight.T + self.bias

    def fast(self, guidance, chunk=10):
        total, self.terms = chunked_loss(
            self.hidden, Head(self.weight, self.bias), self.labels, guidance, WEIGHTS, chunk
        )
        return total / len(self.labels)

    def agree(self, fast, slow, tolerance=1e-5):
        inputs = self.hidden, self.weight, self.bias
        for ours, theirs in zip(
            (fast, *torch.autograd.grad(3 * fast, inputs)), (slow, *torch.autograd.grad(3 * slow, inputs)), strict=True
        ):
            torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=10 * tolerance)

    def cross_entropy(self):
        return ka_loss(self.logits(), None, None, self.labels, teacher_weight=0, label_smoothing=0.1)

    def oracle(self):
        settings = {"teacher_weight": 0.3, "alpha": 0.5, "k_a": 1.5, "k_b": 2.0, "label_smoothing": 0.1}
        return ka_loss(self.logits(), log_probs(self.teacher), log_probs(self.previous), self.labels, **settings)


def log_probs(dense):
    return dense.log_probs(slice(None), Buffers(), "out").clone()


def contrast(q, p, gold):
    kl = (torch.xlogy(q, q) - torch.xlogy(q, p)).sum(1)
    beneficial = (q.gather(1, gold[:, None]) >= p.gather(1, gold[:, None]))[:, 0]
    return torch.where(beneficial, 1.5 * kl, 2.0 * (0.5 - kl).relu()), kl


def with_rest(probs, ids):
    top = probs.gather(1, ids)
    return torch.cat([top, 1 - top.sum(1, keepdim=True)], 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed, chunk", [(0, 1), (1, 10), (2, 37), (3, None)])
def test_dense_equals_the_oracle(seed, chunk, device):
    case = Case(seed, device)
    case.agree(case.fast(Guidance(case.teacher, case.previous), chunk), case.oracle())
    sums = dict(zip(TERMS, case.terms.sum(1).tolist(), strict=True))
    assert 0 < sums["against"] < sums["tokens"] - sums["beneficial"] < sums["tokens"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(3))
def test_compact_is_the_kl_over_its_entries_and_the_rest(seed, device):
    case = Case(seed, device)
    gold, p = case.labels[:, None], case.logits().softmax(1)
    targets, terms = [], []
    for dense in (case.teacher, case.previous):
        targets.append(Compact.of(log_probs(dense), gold, 5))
        ids = torch.cat([gold, targets[-1].ids], 1)
        terms.append(contrast(with_rest(log_probs(dense).exp(), ids), with_rest(p, ids), torch.zeros_like(case.labels)))
    case.agree(case.fast(Guidance(*targets)), case.cross_entropy() + (0.3 * terms[0][0] + 0.7 * terms[1][1]).mean())


def test_compact_with_every_entry_is_exact():
    case = Case(0, "cpu")
    targets = (Compact.of(log_probs(dense), case.labels[:, None], 49) for dense in (case.teacher, case.previous))
    case.agree(case.fast(Guidance(*targets)), case.oracle())


@pytest.mark.parametrize("rows", [200, 5003])
def test_compact_holds_the_true_top(rows):
    torch.manual_seed(0)
    log_q, gold = torch.randn(20, rows).mul(3).log_softmax(1), torch.randint(rows, (20, 1))
    log_q[0, -1] = 0  # in the columns past the last whole block
    found = Compact.of(log_q.clone(), gold, 30)
    assert torch.equal(found.ids, log_q.scatter(1, gold, -torch.inf).topk(30).indices)
    torch.testing.assert_close(
        found.rest + found.log_probs.exp().sum(1) + found.gold_log_prob.exp(), log_q.exp().sum(1)
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_buckets_equal_autograd(seed, compact, device):
    case, count = Case(seed, device), 12
    ours, theirs = (torch.randperm(50).to(device) % count for _ in "st")
    # Context 1 lies inside a token, where three of the teacher's pieces go on, in buckets 0, 0 and 5.
    tables = (torch.tensor(t, device=device) for t in ([0, 0, 3], [7, 8, 9], [0, 0, 5]))
    contexts, covered = (torch.arange(37, device=device) % 4 == 0).long(), torch.arange(37, device=device) % 5 > 0
    target = Dense(BucketHead(case.teacher.reader, theirs, count, *tables), case.teacher.states, contexts)

    def summed(probs, buckets):
        return probs @ torch.nn.functional.one_hot(buckets, count).float()

    full = log_probs(case.teacher).exp()
    inside = summed(full[:, 7:10], torch.tensor([0, 0, 5], device=device))
    q = torch.where(contexts[:, None] == 1, inside / inside.sum(1, keepdim=True), summed(full, theirs))
    p, gold = summed(case.logits().softmax(1), ours), ours[case.labels]
    if compact:
        target = Compact.of(log_probs(target), gold[:, None], 4)
        ids = torch.cat([gold[:, None], target.ids], 1)
        q, p, gold = with_rest(q, ids).clamp(min=0), with_rest(p, ids), torch.zeros_like(gold)
    fast = case.fast(Guidance(Bucketed(target, ours, count), None, covered))
    case.agree(fast, case.cross_entropy() + 0.3 * (contrast(q, p, gold)[0] * covered).mean())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_half_precision_sums_in_float32(precision, device):
    case = Case(0, device, tokens=300)
    with torch.autocast(device, precision):
        fast = case.fast(Guidance(None, case.previous))
    slow = ka_loss(case.logits(), None, log_probs(case.previous), case.labels, teacher_weight=0.3, label_smoothing=0.1)
    assert fast.dtype == torch.float32
    case.agree(fast, slow, tolerance=3e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_no_host_sync_in_the_chunk_loop():
    case = Case(0, "cuda")
    guidance = Guidance(Compact.of(log_probs(case.teacher), case.labels[:, None], 5), case.previous)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = case.fast(guidance)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_the_chunk_loop_reads_no_value_back():
    """On the meta device there are no values, so whatever would sync a GPU raises."""
    hidden, labels = torch.empty(37, 8, device="meta", requires_grad=True), torch.empty(37, device="meta").long()
    head, buckets = Head(torch.empty(50, 8, device="meta")), torch.empty(50, device="meta").long()
    compact = Compact(
        *(
            torch.empty(s, device="meta", dtype=t)
            for s, t in ((37, None), ((37, 5), torch.long), ((37, 5), None), (37, None))
        )
    )
    guidance = Guidance(Bucketed(compact, buckets, 12), Dense(head, hidden.detach()), labels > 0)
    assert chunked_loss(hidden, head, labels, guidance, WEIGHTS, 10)[1].shape == (len(TERMS), 37)

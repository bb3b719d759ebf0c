"""The closed-form gradients against plain autograd, on seeded random cases."""

import pytest
import torch

from hf_ka.losses import ka_loss
from hf_ka.losses.chunked import TERMS, Guidance, chunked_loss
from hf_ka.losses.heads import BucketHead, Head
from hf_ka.losses.targets import Bucketed, Compact, Dense
from tests.losses.cases import WEIGHTS, Case, log_probs

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def contrast(q, p, gold):
    """Eq. 7 with the settings of `WEIGHTS`, and the KL in it."""
    kl = (torch.xlogy(q, q) - torch.xlogy(q, p)).sum(1)
    beneficial = (q.gather(1, gold[:, None]) >= p.gather(1, gold[:, None]))[:, 0]
    return torch.where(beneficial, 1.5 * kl, 2.0 * (0.5 - kl).relu()), kl


def with_rest(probs, ids):
    """The probabilities of `ids`, and what they leave as one more outcome."""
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
    gold = case.labels[:, None]
    p = case.logits().softmax(1)

    def compact_and_terms(dense):
        compact = Compact.of(log_probs(dense), gold, 5)
        ids = torch.cat([gold, compact.ids], 1)
        q = log_probs(dense).exp()
        return compact, *contrast(with_rest(q, ids), with_rest(p, ids), torch.zeros_like(case.labels))

    teacher, ckd, _ = compact_and_terms(case.teacher)
    previous, _, store_kl = compact_and_terms(case.previous)
    case.agree(case.fast(Guidance(teacher, previous)), case.cross_entropy() + (0.3 * ckd + 0.7 * store_kl).mean())


def test_compact_with_every_entry_is_exact():
    case = Case(0, "cpu")
    targets = (Compact.of(log_probs(dense), case.labels[:, None], 49) for dense in (case.teacher, case.previous))
    case.agree(case.fast(Guidance(*targets)), case.oracle())


@pytest.mark.parametrize("rows", [200, 5003])
def test_compact_holds_the_true_top(rows):
    torch.manual_seed(0)
    log_q = torch.randn(20, rows).mul(3).log_softmax(1)
    gold = torch.randint(rows, (20, 1))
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
    case = Case(seed, device)
    count = 12
    ours = torch.randperm(50).to(device) % count
    theirs = torch.randperm(50).to(device) % count
    covered = torch.arange(37, device=device) % 5 > 0

    # Context 1 lies inside a token, where three of the teacher's pieces go on, in buckets 0, 0 and 5.
    tables = (torch.tensor(t, device=device) for t in ([0, 0, 3], [7, 8, 9], [0, 0, 5]))
    contexts = torch.where(torch.arange(37, device=device) % 4 == 0, 1, 0)
    target = Dense(BucketHead(case.teacher.reader, theirs, count, *tables), case.teacher.states, contexts)

    def summed(probs, buckets):
        return probs @ torch.nn.functional.one_hot(buckets, count).float()

    full = log_probs(case.teacher).exp()
    inside = summed(full[:, 7:10], torch.tensor([0, 0, 5], device=device))
    q = torch.where(contexts[:, None] == 1, inside / inside.sum(1, keepdim=True), summed(full, theirs))
    p = summed(case.logits().softmax(1), ours)
    gold = ours[case.labels]

    if compact:
        target = Compact.of(log_probs(target), gold[:, None], 4)
        ids = torch.cat([gold[:, None], target.ids], 1)
        q = with_rest(q, ids).clamp(min=0)
        p = with_rest(p, ids)
        gold = torch.zeros_like(gold)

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


@pytest.mark.cuda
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
    with torch.device("meta"):
        hidden = torch.empty(37, 8, requires_grad=True)
        labels = torch.empty(37).long()
        head = Head(torch.empty(50, 8))
        buckets = torch.empty(50).long()
        compact = Compact(torch.empty(37), torch.empty(37, 5).long(), torch.empty(37, 5), torch.empty(37))

    guidance = Guidance(Bucketed(compact, buckets, 12), Dense(head, hidden.detach()), labels > 0)
    assert chunked_loss(hidden, head, labels, guidance, WEIGHTS, 10)[1].shape == (len(TERMS), 37)

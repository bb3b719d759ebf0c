"""Seeded random batches on which the chunked loss is compared with plain autograd."""

import torch

from hf_ka.losses import ka_loss
from hf_ka.losses.chunked import chunked_loss
from hf_ka.losses.heads import Buffers, Head
from hf_ka.losses.targets import Dense
from hf_ka.losses.weights import Weights

WEIGHTS = Weights(teacher=0.3, store=0.7, alpha=0.5, k_a=1.5, k_b=2.0, label_smoothing=0.1)


class Case:
    """A teacher near the student, so that tokens are learned from, learned against and ignored."""

    def __init__(self, seed, device, tokens=37, rows=50, width=8):
        def parameter(*shape):
            return (torch.randn(shape) * 0.7).to(device).requires_grad_()

        torch.manual_seed(seed)
        self.hidden = parameter(tokens, width)
        self.weight = parameter(rows, width)
        self.bias = parameter(rows)
        self.labels = torch.randint(rows, (tokens,)).to(device)

        noise = torch.linspace(0.05, 1, tokens, device=device)[:, None]
        head = Head(self.weight.detach().clone(), self.bias.detach().clone())
        self.teacher = Dense(head, self.hidden.detach() + noise * torch.randn_like(self.hidden))
        self.previous = Dense(head, self.hidden.detach() + noise * torch.randn_like(self.hidden))

    def logits(self):
        return self.hidden @ self.weight.T + self.bias

    def fast(self, guidance, chunk=10):
        """The chunked loss, as a mean over the tokens. Its parts are left in `self.terms`."""
        head = Head(self.weight, self.bias)
        total, self.terms = chunked_loss(self.hidden, head, self.labels, guidance, WEIGHTS, chunk)
        return total / len(self.labels)

    def agree(self, fast, slow, tolerance=1e-5):
        """Assert that two losses have the same value and the same gradients."""
        inputs = self.hidden, self.weight, self.bias
        fast_results = [fast, *torch.autograd.grad(3 * fast, inputs)]
        slow_results = [slow, *torch.autograd.grad(3 * slow, inputs)]
        for ours, theirs in zip(fast_results, slow_results, strict=True):
            torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=10 * tolerance)

    def cross_entropy(self):
        return ka_loss(self.logits(), None, None, self.labels, teacher_weight=0, label_smoothing=0.1)

    def oracle(self):
        """The whole loss, by the plain implementation."""
        settings = {"teacher_weight": 0.3, "alpha": 0.5, "k_a": 1.5, "k_b": 2.0, "label_smoothing": 0.1}
        return ka_loss(self.logits(), log_probs(self.teacher), log_probs(self.previous), self.labels, **settings)


def log_probs(dense):
    return dense.log_probs(slice(None), Buffers(), "out").clone()

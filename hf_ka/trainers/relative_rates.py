"""Learning rates in proportion to each tensor's size, as Adafactor has them (Shazeer and Stern 2018).

T5 was pretrained that way. Its tensors differ in size a hundredfold, so a rate that is safe for the smallest
hardly moves the others.
"""

import torch

_LEAST_SIZE = 1e-3  # so that a tensor of zeros learns too


def make_rates_relative(optimizer: torch.optim.Optimizer) -> None:
    """Give each tensor a group of its own. The old groups stay, empty, since the Trainer logs the first one's rate."""
    for group in list(optimizer.param_groups):
        tensors = group["params"]
        group["params"] = []
        for tensor in tensors:
            size = tensor.detach().float().square().mean().sqrt().item()
            optimizer.add_param_group({**group, "params": [tensor], "lr": group["lr"] * max(size, _LEAST_SIZE)})

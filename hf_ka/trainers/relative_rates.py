"""Rates in proportion to each tensor's size, as in T5's pretraining with Adafactor (Shazeer and Stern 2018)."""

import torch

_LEAST_SIZE = 1e-3  # so that a tensor of zeros learns too


def root_mean_square(tensor: torch.Tensor) -> float:
    return (tensor.detach().float().square().sum() / tensor.numel()).sqrt().item()


def make_rates_relative(optimizer: torch.optim.Optimizer) -> None:
    """Each tensor gets a group of its own. The old groups stay, empty, since the Trainer logs the first one's rate."""
    for group in list(optimizer.param_groups):
        tensors = group["params"]
        group["params"] = []
        for tensor in tensors:
            size = max(root_mean_square(tensor), _LEAST_SIZE)
            optimizer.add_param_group({**group, "params": [tensor], "lr": group["lr"] * size})

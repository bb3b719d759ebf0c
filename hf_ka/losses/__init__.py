"""The loss of knowledge accumulation. This package knows tensors only."""

from hf_ka.losses.reference import ka_loss

__all__ = ["ka_loss"]

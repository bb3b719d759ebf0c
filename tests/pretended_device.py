"""A GPU's rules on a CPU: tensors claim to be on a device, and what that device would refuse raises `DeviceMistake`.

Torch turns the mode off during `backward`, so the code of hooks and of backward passes is not checked.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from accelerate.state import AcceleratorState, PartialState
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from transformers import TrainingArguments

CPU = torch.device("cpu")
_INDEXING = ("__getitem__", "__setitem__")
# These take tensors from two devices, or only look at them.
_MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "view_as", "expand_as")


class DeviceMistake(BaseException):
    """Not an `Exception`, which a run would blame on a teacher, and go on."""


def _is_on_device(tensor):
    """The mark is on the storage, so views and parameters share it."""
    return getattr(tensor.untyped_storage(), "is_on_device", False)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


class PretendedDevice(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.calls_on_device = set()  # the names of the functions, for a test to see that the work was done there

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = func.__name__
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name in _MAY_MIX:
            return func(*args, **kwargs)

        if kwargs.get("device") is not None:  # it makes a tensor, or copies one
            on_device = torch.device(kwargs["device"]).type == self.device.type
            result = func(*args, **{**kwargs, "device": CPU if on_device else kwargs["device"]})
            if args and result is args[0] and _is_on_device(result) != on_device:
                result = result.clone()
        else:
            on_device = self._check(name, args, kwargs)
            result = func(*args, **kwargs)

        if on_device:
            self.calls_on_device.add(name)
            self._mark(result, name)
        return result

    def _attribute(self, getter, tensor):
        value = getter(tensor)
        if not _is_on_device(tensor):
            return value
        name = getter.__self__.__name__
        self._mark(value, name)  # a gradient
        return {"device": self.device, "is_cpu": False}.get(name, value)

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name == "cpu":
            device, dtype = CPU, None
        elif args and isinstance(args[0], Tensor):
            device, dtype = self.device if _is_on_device(args[0]) else CPU, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)

        was_on_device = _is_on_device(tensor)
        on_device = was_on_device if device is None else device.type == self.device.type
        result = tensor.to(CPU if on_device else device, dtype, copy=copy or on_device != was_on_device)
        if on_device:
            self._mark(result, name)
        return result

    def _check(self, name, args, kwargs):
        """Whether the call runs on the device."""
        tensors = _tensors((args, kwargs))
        if not any(map(_is_on_device, tensors)):
            return False
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise DeviceMistake(f"numpy cannot read a tensor on {self.device}.")

        # A CPU's single numbers go with any tensor, and so do its indices. But it cannot take a device's in place.
        is_indexing = name in _INDEXING
        operands = _tensors([args[0], args[2:]]) if is_indexing else tensors
        is_in_place = is_indexing or (name.endswith("_") and not name.endswith("__") and isinstance(args[0], Tensor))
        is_mixed = any(one.dim() and not _is_on_device(one) for one in operands)
        if is_mixed or (is_in_place and not _is_on_device(args[0])):
            raise DeviceMistake(f"{name} got tensors on {self.device} and on the CPU.")
        return True

    def _mark(self, result, name):
        for tensor in _tensors(result):
            if tensor.dtype == torch.float64 and self.device.type == "mps":
                raise DeviceMistake(f"{name} made a float64 tensor, which MPS does not have.")
            tensor.untyped_storage().is_on_device = True


@contextmanager
def pretending(kind):
    """In the block, the Trainer and accelerate choose a device of this kind: `mps` or `cuda`."""
    mode = PretendedDevice(kind)
    chosen = property(lambda _: mode.device, lambda *_: None)
    chosen_once_set_up = property(lambda args: args._setup_devices and mode.device)
    with (
        mock.patch.object(TrainingArguments, "device", chosen_once_set_up),
        mock.patch.object(PartialState, "device", chosen, create=True),
        mock.patch.object(AcceleratorState, "device", chosen, create=True),
        mock.patch.object(torch.backends.mps, "is_macos_or_newer", return_value=True),  # torch 2.6 asks in autocast
        mock.patch("hf_ka.models.decoding.gpu_bytes", return_value=None),
        mode,
    ):
        try:
            yield mode
        finally:  # a state that was set up in the block has no device of its own
            AcceleratorState._reset_state(reset_partial_state=True)

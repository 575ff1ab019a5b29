"""Where tensors lie, found without asking PyTorch for a pointer that could write them.

`Tensor.data_ptr` and `Tensor.numpy` both ask for one, which `writes.py` takes for a possible write.
"""

import ctypes
from collections.abc import Callable, Collection, Mapping

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack


def address(tensor: torch.Tensor) -> int:
    """That of the first element."""
    return int(torch._C._data_address(tensor) + tensor.storage_offset() * tensor.element_size())


def extent(tensor: torch.Tensor) -> int:
    """How many elements lie from the first to the last, with the gaps between them."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0


def span(tensor: torch.Tensor) -> torch.Tensor:
    """A view of all those elements, in the order of memory."""
    return tensor.detach().as_strided((extent(tensor),), (1,))


def contents(tensor: torch.Tensor) -> np.ndarray:
    """The bytes of those elements, in a view that does not own them."""
    length = extent(tensor) * tensor.element_size()
    if length == 0:
        return np.empty(0, np.uint8)
    return np.frombuffer((ctypes.c_char * length).from_address(address(tensor)), np.uint8)


def copy(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides, gaps included: they decide whether `reshape` gives a view."""
    return span(tensor).clone().as_strided(tensor.shape, tensor.stride())


def any_overlap(tensors: Mapping[int, torch.Tensor], chosen: Collection[int]) -> bool:
    """Whether a chosen tensor's span meets another's. Storages that came from NumPy can overlap."""

    def meet(place: Callable[[torch.Tensor], tuple[int, int]]) -> bool:
        places = sorted((*place(x), key in chosen) for key, x in tensors.items() if x.numel())
        end = end_of_chosen = 0
        for start, length, is_chosen in places:
            if start < (end if is_chosen else end_of_chosen):
                return True
            end = max(end, start + length)
            end_of_chosen = max(end_of_chosen, start + length) if is_chosen else end_of_chosen
        return False

    # Whole storages are quicker to find, and seldom meet.
    storages_meet = meet(lambda x: (torch._C._data_address(x), x.untyped_storage().nbytes()))
    return storages_meet and meet(lambda x: (address(x), extent(x) * x.element_size()))


def borrow(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements under a new storage, as a NumPy view stops its storage from ever growing.

    This one does ask for a pointer that could write.
    """
    tensor = tensor.resolve_neg()
    if tensor.element_size() == 1:
        # The DLPack of PyTorch 2.9 lacks the 8-bit floats.
        return from_dlpack(to_dlpack(tensor.view(torch.uint8))).view(tensor.dtype)
    return from_dlpack(to_dlpack(tensor))

"""Notices writes to frozen weights.

PyTorch counts a tensor's writes in its version, but not those through `.data`, through NumPy, by
another process, or by batch norm to its statistics. What settles it is a checksum of the weight,
which takes about as long as a small batch does. So each storage is also marked as copy-on-write,
with no copy left to share it. PyTorch takes that mark off, and moves nothing, when it hands out a
pointer that could write. While the mark stays, the checksum is skipped.

Memory that PyTorch did not allocate cannot be marked, and a mark says nothing while NumPy holds a
view. Such weights are summed on every call, unless `mapped.py` can vouch for them. A pointer that
was kept from earlier escapes the mark too, so a sample of each weight is always compared.
"""

import math
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import _native
from . import mapped, memory

# The smallest weights are compared whole on each call, up to this many bytes in all.
WHOLE_BYTES = 128 << 10
# Of each other weight, about this many elements are compared.
SAMPLES = 64
# Summing more than this on each call takes over a millisecond, and earns a warning.
NOTICEABLE_BYTES = 32 << 20

# Those of the weights that are too large to compare whole, by position.
Checksums = dict[int, int]


class _Mark:
    """A storage's mark. Graphs share it, so one may renew it before another has seen it gone."""

    def __init__(self) -> None:
        self.renewals = 0
        self._is_possible = True

    def renew(self, weight: torch.Tensor) -> None:
        if torch._C._is_cow_tensor(weight) or not self._is_possible or _numpy_may_hold(weight):
            return
        self.renewals += 1
        try:
            torch._lazy_clone(weight.detach())
        except RuntimeError:
            self._is_possible = False

    def read(self, weight: torch.Tensor) -> int | None:
        """A number that is new after any write, or `None` if there is no mark."""
        return self.renewals if torch._C._is_cow_tensor(weight) else None


_marks: weakref.WeakKeyDictionary[torch.UntypedStorage, _Mark] = weakref.WeakKeyDictionary()


def _numpy_may_hold(weight: torch.Tensor) -> bool:
    """A NumPy view fixes the size of the storage, and holds one more tensor that lies in it."""

    def users(tensor: torch.Tensor) -> int:
        return int(torch._C._storage_Use_Count(tensor.untyped_storage()._cdata))

    is_fixed = not weight.untyped_storage().resizable()
    return is_fixed and users(weight) > users(torch.empty(0, device="cpu"))


@dataclass(slots=True)
class _Large:
    """A weight that is too large to compare whole."""

    position: int
    contents: np.ndarray
    mark: _Mark
    mapping: mapped.Mapping | None
    # Its stamp when the checksum last held.
    seen: object = None
    checksum: int | None = None

    def stamp(self, inputs: Sequence[Any]) -> object:
        """Something that is new after any write, or `None` if there is no such thing."""
        if self.mapping:
            return self.mapping.stamp(self.contents)
        return self.mark.read(inputs[self.position])


class Snapshot:
    """Notices changes to some weights, without keeping them alive."""

    def __init__(self, inputs: Sequence[Any], positions: list[int]) -> None:
        self._positions = sorted(positions, key=lambda position: inputs[position].nbytes)
        self._probes: list[np.ndarray] = []
        self._large: list[_Large] = []
        total, mappings = 0, mapped.private_mappings()
        for position in self._positions:
            weight = inputs[position]
            contents = memory.contents(weight)
            total += contents.nbytes
            if total <= WHOLE_BYTES:
                self._probes.append(contents)
            else:
                self._probes.append(_sample(contents, weight.element_size()))
                mark = _marks.setdefault(weight.untyped_storage(), _Mark())
                mapping = mapped.holding(mappings, contents)
                self._large.append(_Large(position, contents, mark, mapping))
        self._state = self._read(inputs)
        self.checksums: Checksums = {}
        for large, checksum in zip(self._large, _sum(inputs, self._large), strict=True):
            large.checksum = self.checksums[large.position] = checksum

    def warn_if_slow(self) -> None:
        summed_bytes = sum(x.contents.nbytes for x in self._large if x.seen is None)
        if summed_bytes > NOTICEABLE_BYTES:
            warnings.warn(
                f"Tensmith reads {summed_bytes >> 20} MB of weights on each call to see whether "
                "they have changed, since they are shared with NumPy or another process, or have "
                "been written in a mapped file. To save that time, compile `copy.deepcopy(model)`",
                stacklevel=2,
            )

    def changed(self, inputs: Sequence[Any]) -> list[int]:
        """The positions of the weights that differ. All must be at the same addresses as before."""
        changed = set()
        if (state := self._read(inputs)) != self._state:
            parts = zip(self._positions, *state, *self._state, strict=True)
            changed = {position for position, *both in parts if both[:2] != both[2:]}
        suspects = [x for x in self._large if x.seen is None or x.stamp(inputs) != x.seen]
        if suspects:
            pairs = zip(suspects, _sum(inputs, suspects), strict=True)
            changed |= {large.position for large, checksum in pairs if checksum != large.checksum}
        return list(changed)

    def _read(self, inputs: Sequence[Any]) -> tuple[list[int], list[bytes]]:
        versions = [inputs[position]._version for position in self._positions]
        return versions, list(map(np.ndarray.tobytes, self._probes))


def _sum(inputs: Sequence[Any], weights: list[_Large]) -> list[int]:
    """Marks the weights where that is possible, and gives their checksums as of then."""
    for large in weights:
        large.mark.renew(inputs[large.position])
    seen = [large.stamp(inputs) for large in weights]
    checksums = _native.checksums([large.contents for large in weights], torch.get_num_threads())
    # A weight that differs must stay a suspect, in case this call is interrupted.
    for large, stamp, checksum in zip(weights, seen, checksums, strict=True):
        large.seen = stamp if large.checksum in (None, checksum) else None
    return checksums


def _sample(contents: np.ndarray, element_size: int) -> np.ndarray:
    elements = contents.view(f"u{min(element_size, 8)}")
    step = max(len(elements) // SAMPLES, 1)
    # A step that divided the length of a row would stay in one column.
    while math.gcd(step, len(elements)) != 1:
        step += 1
    return elements[::step]

"""The samples of PyTorch's OpInfo database that have negative dims.

A sample does not say which of its arguments are dims, so every one with a negative integer is
taken. Most operators have none, so a few more are made for each: a dim is an integer that gives the
same results when the rank is taken from it.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from cases import Case
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

MOST_MADE_FOR_AN_OPERATOR = 3


class _Randomness(TorchDispatchMode):  # type: ignore[misc]
    """Watches each operator, since OpInfo puts the generator's state back after a sample."""

    was_drawn = False

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        state, result = torch.get_rng_state(), op(*args, **kwargs or {})
        self.was_drawn |= not torch.equal(state, torch.get_rng_state())
        return result


@dataclass
class Sample:
    """A call of an operator. `leaves` and `nesting` are its arguments."""

    operator: Any
    leaves: list[Any]
    nesting: pytree.TreeSpec

    def __str__(self) -> str:
        shown = [list(x.shape) if isinstance(x, Tensor) else x for x in self.leaves]
        return f"{self.operator.full_name}{pytree.tree_unflatten(shown, self.nesting)}"

    def tensors(self) -> list[Tensor]:
        return [x.detach().clone() for x in self.leaves if isinstance(x, Tensor)]

    def call(self, *tensors: Tensor) -> tuple[Any, ...]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, Tensor) else x for x in self.leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.nesting)
        return tuple(pytree.tree_leaves(self.operator.op(first, *args, **kwargs)))

    def exclusion(self) -> str | None:
        """Why it cannot be compared, if so."""
        with _Randomness() as randomness:
            values = [*self.leaves, *self.call(*self.tensors())]
        tensors = [x for x in values if isinstance(x, Tensor)]
        if randomness.was_drawn:
            return "random"
        if any(x.is_complex() or x.layout != torch.strided for x in tensors):
            return "complex or sparse"
        return None

    def case(self) -> Case:
        return Case(self.call, [self.tensors()])


def _is_negative(leaf: Any) -> bool:
    return type(leaf) is int and leaf < 0


def _gives(sample: Sample, expected: tuple[Any, ...]) -> bool:
    try:
        torch.testing.assert_close(sample.call(*sample.tensors()), expected, equal_nan=True)
    except Exception:  # noqa: BLE001 - operators raise many unrelated types
        return False
    return True


def _negated(sample: Sample) -> Iterator[Sample]:
    """The sample with all its dims negative, if it has any that matter."""
    first = sample.leaves[0] if sample.leaves else None
    if not isinstance(first, Tensor) or first.dim() < 2 or first.numel() < 2:
        return
    places = [at for at, x in enumerate(sample.leaves) if type(x) is int and 0 <= x <= first.dim()]
    if not places or sample.exclusion():
        return
    expected, changed = sample.call(*sample.tensors()), sample
    for at in places:
        # An operator that adds an axis counts back from one further.
        for rank in (first.dim(), first.dim() + 1):
            leaves = [*changed.leaves[:at], sample.leaves[at] - rank, *changed.leaves[at + 1 :]]
            other = Sample(sample.operator, leaves, sample.nesting)
            if leaves[at] < 0 and _gives(other, expected):
                changed = other
                break
    if changed is not sample:
        yield changed


def samples(are_made: bool) -> list[Sample]:
    """OpInfo's own samples with a negative integer, or those that are made from its others."""
    # It takes seconds to import.
    from torch.testing._internal.common_methods_invocations import op_db

    found: list[Sample] = []
    for operator in op_db:
        dtypes = sorted(
            operator.supported_dtypes("cpu"), key=lambda d: (d != torch.float32, str(d))
        )
        with warnings.catch_warnings(action="ignore"):
            given = operator.sample_inputs("cpu", dtypes[0]) if dtypes else []
            own = [
                Sample(operator, *pytree.tree_flatten((s.input, s.args, s.kwargs))) for s in given
            ]
            if are_made:
                made = (other for sample in reversed(own) for other in _negated(sample))
                found += islice(made, MOST_MADE_FOR_AN_OPERATOR)
            else:
                found += [sample for sample in own if any(map(_is_negative, sample.leaves))]
    return found

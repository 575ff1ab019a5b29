"""Gradients of compiled results, for callers who have not turned them off.

Most such callers have only forgotten `torch.no_grad()`, so the forward pass is the compiled one. If
a backward pass does come, it runs the graph again in eager PyTorch, on copies of the inputs as they
were, and differentiates that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import memory
from .fallback import Declined
from .graph import Graph, example


class Gradient:
    def __init__(self, graph: Graph, on_backward: Callable[[], None]) -> None:
        if graph.held:
            raise Declined("it needs gradients of fixed addresses; call it under `torch.no_grad()`")
        if any(node.kwargs.get("requires_grad") for node in graph.module.graph.nodes):
            raise Declined("it makes a tensor that requires a gradient")
        self.graph, self.on_backward = graph, on_backward
        self.wanted = wanted(graph)

    def attach(
        self, inputs: Sequence[Any], copies: Mapping[int, torch.Tensor], results: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        """The results, with a history that leads to `inputs`. Some of those have `copies` already."""
        with torch.enable_grad():
            kept = {
                position: _Kept(x, copies.get(position))
                for position, x in enumerate(inputs)
                if isinstance(x, torch.Tensor)
            }
            origins = [kept[at].origin if at in kept else x for at, x in enumerate(inputs)]
            wanted = [results[at] for at in self.wanted]
            tensors = iter(_Recompute.apply(self, kept, wanted, *origins))
        return tuple(next(tensors) if at in self.wanted else x for at, x in enumerate(results))


class _Kept:
    """What the backward pass needs of an input, which may change before it comes."""

    def __init__(self, tensor: torch.Tensor, copy: torch.Tensor | None) -> None:
        self._copy = memory.copy(tensor) if copy is None else copy
        # Where the gradient goes. A later change in place would give any but a leaf a new history.
        self.origin = tensor if tensor.is_leaf else tensor.clone()
        self._tensor, self._old_data = tensor, tensor.detach()
        self._version = None if tensor.is_inference() else tensor._version

    def as_it_was(self) -> torch.Tensor:
        # Differentiating up to a clone keeps the hooks of the input from running twice.
        stand_in = self.origin.clone()
        stand_in.data = memory.copy(self._copy)
        return stand_in

    def replay_writes(self, stand_in: torch.Tensor) -> None:
        """Repeats the writes that PyTorch does not count, since eager's backward pass sees those.

        Training with binarised or noisy weights relies on that: it restores `.data` in between.
        """
        if self._version is not None and self._version == self._tensor._version:
            memory.span(stand_in.data).copy_(memory.span(self._old_data))
            if not self._tensor.is_set_to(self._old_data):
                stand_in.data = self._tensor.data


def wanted(graph: Graph) -> list[int]:
    """The positions of the results that require a gradient."""
    return [
        position
        for position, fake in enumerate(map(example, graph.outputs))
        if getattr(fake, "requires_grad", False)
        # Under `no_grad`, a view of a parameter says that it requires one, but has no history.
        and (graph.is_grad_enabled or not fake._is_view() or fake.grad_fn is not None)
    ]


class _Recompute(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any, gradient: Gradient, kept: dict[int, _Kept], results: list[Any], *inputs: Any
    ) -> tuple[Any, ...]:
        ctx.gradient, ctx.kept, ctx.inputs = gradient, kept, inputs
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        gradient: Gradient = ctx.gradient
        graph = gradient.graph
        gradient.on_backward()
        with torch.enable_grad():
            kept = ctx.kept
            inputs = [kept[at].as_it_was() if at in kept else x for at, x in enumerate(ctx.inputs)]
        # A parameter may have stopped requiring a gradient since.
        needed = [x and inputs[at].requires_grad for at, x in enumerate(ctx.needs_input_grad[3:])]
        if not any(needed):
            return (None,) * len(ctx.needs_input_grad)
        autocast = torch.autocast("cpu", graph.autocast, enabled=graph.autocast is not None)
        with torch.set_grad_enabled(graph.is_grad_enabled), autocast:
            results = graph.module(*inputs)
        for position in kept:
            kept[position].replay_writes(inputs[position])
        pairs = zip(gradient.wanted, grads, strict=True)
        seeds = {at: grad for at, grad in pairs if grad is not None and results[at].requires_grad}
        found = iter(
            torch.autograd.grad(
                [results[at] for at in seeds],
                [x for x, is_needed in zip(inputs, needed, strict=True) if is_needed],
                list(seeds.values()),
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
        )
        return None, None, None, *(next(found) if is_needed else None for is_needed in needed)

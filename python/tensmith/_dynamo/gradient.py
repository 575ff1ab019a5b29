"""Gradients of compiled results, for callers who have not turned them off.

Most such callers have only forgotten `torch.no_grad()`, so the forward pass is the compiled one. If
a backward pass does come, it runs the graph again in eager PyTorch and differentiates that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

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
        self._weights = set(graph.weights())

    def attach(self, inputs: Sequence[Any], results: tuple[Any, ...]) -> tuple[Any, ...]:
        """The results, with a history that leads to `inputs`."""
        with torch.enable_grad():
            kept = [self._keep(position, x) for position, x in enumerate(inputs)]
            tensors = iter(_Recompute.apply(self, [results[at] for at in self.wanted], *kept))
        return tuple(next(tensors) if at in self.wanted else x for at, x in enumerate(results))

    def _keep(self, position: int, x: Any) -> Any:
        """A copy of an input that may change before the backward pass, or cannot be saved."""
        is_copied = isinstance(x, torch.Tensor) and (
            position not in self._weights or x.is_inference()
        )
        return x.clone() if is_copied else x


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
    def forward(ctx: Any, gradient: Gradient, results: list[Any], *inputs: Any) -> tuple[Any, ...]:
        ctx.gradient = gradient
        ctx.numbers = [None if isinstance(x, torch.Tensor) else x for x in inputs]
        ctx.save_for_backward(*[x if isinstance(x, torch.Tensor) else None for x in inputs])
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        gradient: Gradient = ctx.gradient
        graph, needed = gradient.graph, ctx.needs_input_grad[2:]
        gradient.on_backward()
        with torch.enable_grad():
            # Differentiating up to views keeps the hooks of the inputs from running twice.
            saved = zip(ctx.saved_tensors, ctx.numbers, strict=True)
            inputs = [number if x is None else x.view_as(x) for x, number in saved]
        autocast = torch.autocast("cpu", graph.autocast, enabled=graph.autocast is not None)
        with torch.set_grad_enabled(graph.is_grad_enabled), autocast:
            results = graph.module(*inputs)
        pairs = zip(gradient.wanted, grads, strict=True)
        seeds = {at: grad for at, grad in pairs if grad is not None}
        found = iter(
            torch.autograd.grad(
                [results[at] for at in seeds],
                [x for x, is_needed in zip(inputs, needed, strict=True) if is_needed],
                list(seeds.values()),
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
        )
        return None, None, *(next(found) if is_needed else None for is_needed in needed)

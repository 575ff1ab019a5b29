"""Runs one of Dynamo's graphs: compiled where that gives what eager PyTorch would, else eagerly."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._errors import Error
from .._operators import Operators
from . import building, cache, gradient, memory
from .building import Job
from .compiled import Compiled, Outgrown, Refused
from .fallback import Declined, warn_once
from .freezing import Compilations
from .graph import Graph
from .results import Results
from .writes import Checksums

# How often a graph is exported again because its program refused inputs that PyTorch takes.
MAX_RETRACES = 2


class Runner:
    """It compiles on the first call, when Dynamo has finished tracing and the exporter can."""

    def __init__(
        self, module: torch.fx.GraphModule, *, freeze: bool, caches: bool, operators: Operators
    ) -> None:
        self._graph = Graph(module)
        self._caches, self._operators = caches, operators
        self._weights = self._graph.weights() if freeze else []
        self._gradient: gradient.Gradient | None = None
        self._compilations: Compilations | None = None
        self._retraces = 0
        self._is_eager = False

    def call(self, *args: Any) -> Any:
        module = self._graph.module
        if self._is_eager:
            return module(*args)
        if forward_ad._current_level >= 0:
            warn_once(module, "forward-mode gradients are being computed")
            return module(*args)
        try:
            return self._run(args + self._graph.held)
        except Declined as declined:
            self._decline(str(declined))
            return module(*args)
        except Refused as refused:
            reason, is_outgrown = str(refused), isinstance(refused, Outgrown)
        # If the inputs are at fault, this raises the exception that the caller knows.
        results = module(*args)
        if is_outgrown and self._retraces < MAX_RETRACES:
            self._retraces += 1
            self._compilations = None
        else:
            warn_once(module, reason)
        return results

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        compiled = (self._compilations or self._prepare(inputs)).find(inputs)
        results = compiled(inputs)
        return (
            self._gradient.attach(inputs, compiled.copies, results) if self._gradient else results
        )

    def _prepare(self, inputs: Sequence[Any]) -> Compilations:
        graph = self._graph
        graph.check(inputs)
        results = Results(graph)
        needs_gradient = bool(gradient.wanted(graph))
        if needs_gradient:
            if results.share_memory:
                raise Declined(_with_gradients("a result shares memory with another or an input"))
            self._gradient = gradient.Gradient(graph, self._on_backward)

        def build(
            inputs: Sequence[Any], frozen: list[int], checksums: Checksums | None
        ) -> Compiled:
            job = Job(graph, results, inputs, frozen, self._operators)
            compiled = self._compile(job, checksums)
            for position in compiled.updates.values():
                has_history = graph.is_grad_enabled and graph.examples[position].requires_grad
                if needs_gradient or has_history:
                    name = graph.inputs[position].name
                    raise Declined(_with_gradients(f'"{name}" is changed in place'))
            if needs_gradient:
                compiled.copies = {at: memory.copy(inputs[at]) for at in compiled.frozen}
            return compiled

        self._compilations = Compilations(self._weights, build)
        return self._compilations

    def _compile(self, job: Job, checksums: Checksums | None) -> Compiled:
        try:
            if not self._caches or checksums is None:
                return Compiled(job, *building.build(job))
            # Once a model has refused some sizes, the same one must not be found again.
            return Compiled(job, *cache.find_or_build(job, checksums, self._retraces > 0))
        except Error as error:
            raise Declined(str(error)) from error

    def _on_backward(self) -> None:
        self._decline("it has been differentiated, and Tensmith compiles only inference")

    def _decline(self, reason: str) -> None:
        warn_once(self._graph.module, reason)
        self._is_eager, self._compilations = True, None


def _with_gradients(cause: str) -> str:
    return (
        f"gradients are on, and {cause}; for inference, call `model.eval()` and run the model "
        "under `torch.no_grad()`"
    )

"""One compilation of a graph: a model, and how the graph's inputs reach it."""

from collections.abc import Sequence
from typing import Any

import torch

import tensmith

from . import memory, pairs, trace
from .building import Binding, Job

# Results up to this size are copied, so that `resize_` and `out=` can grow them.
RESIZABLE_BYTES = 64 << 10


class Refused(Exception):
    """The model does not take this call's inputs. Nothing has been changed."""


class Outgrown(Refused):
    """A program exported with this call's inputs may take them, unless they are at fault."""


class Compiled:
    """Calling it with the graph's inputs gives the graph's results, and changes what it changes."""

    def __init__(self, job: Job, model: tensmith.Model, binding: Binding) -> None:
        self._model, self._results, self._given = model, job.results, binding.given
        self._unused = {x.name: trace.NOTHING for x in model.inputs if x.name not in self._given}
        # The results that are new values of inputs, with the positions of those.
        self.updates = {
            port.name: self._given[port.name.removesuffix("_updated")]
            for port in self._model.outputs
            if port.name.endswith("_updated")
        }
        # A frozen input that the graph changes has become an input again.
        self.frozen = [at for at in job.frozen if at not in self._given.values()]
        # Copies of the frozen inputs, if a backward pass may need them after they have changed.
        self.copies: dict[int, torch.Tensor] = {}
        self._baked, self._addresses_storage = binding.baked, binding.addresses_storage

    def __call__(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        if self._baked or self.updates or self._addresses_storage:
            self._check(inputs)
        if self._model.threads != (threads := torch.get_num_threads()):
            self._model.threads = threads
        feed = {name: _as_tensor(inputs[at]) for name, at in self._given.items()}
        try:
            computed = self._model.run(feed | self._unused)
        except tensmith.Error as error:
            raise Outgrown(str(error)) from error
        for name, position in self.updates.items():
            inputs[position].detach().copy_(pairs.join(computed.pop(name), inputs[position]))
        results = [x.clone() if x.nbytes <= RESIZABLE_BYTES else x for x in computed.values()]
        return self._results.arrange([*inputs, *results])

    def _check(self, inputs: Sequence[Any]) -> None:
        """Refuses what Dynamo's guards let in, but the program was not exported for."""
        if any(inputs[position] != value for position, value in self._baked):
            raise Outgrown("torch.export fixed the value of an integer argument")
        tensors = {at: x for at, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
        if self._addresses_storage and any(x.storage_offset() for x in tensors.values()):
            raise Refused("aten.as_strided has an offset, and an input is a window into a storage")
        if self.updates and memory.any_overlap(tensors, set(self.updates.values())):
            raise Refused("an input that is changed in place shares its memory with another")


def _as_tensor(value: torch.Tensor | int) -> torch.Tensor:
    is_tensor = isinstance(value, torch.Tensor)
    return memory.borrow(pairs.split(value)) if is_tensor else torch.tensor(value, device="cpu")

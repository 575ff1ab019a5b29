"""One compilation of a graph: a model, and how the graph's inputs reach it."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch._dynamo.convert_frame import compile_lock

import tensmith

from .. import _operators
from .._saving import save
from . import memory, pairs, trace
from .fallback import Declined
from .graph import Graph
from .results import Results

# Results up to this size are copied, so that `resize_` and `out=` can grow them.
RESIZABLE_BYTES = 64 << 10


class Refused(Exception):
    """The model does not take this call's inputs. Nothing has been changed."""


class Outgrown(Refused):
    """A program exported with this call's inputs may take them, unless they are at fault."""


class Compiled:
    """Calling it with the graph's inputs gives the graph's results, and changes what it changes."""

    def __init__(
        self,
        graph: Graph,
        results: Results,
        inputs: Sequence[Any],
        frozen: Collection[int],
        operators: _operators.Operators,
    ) -> None:
        try:
            with compile_lock:
                program, positions = trace.export(graph, results, inputs, frozen)
            # Dynamo may have cut the model into several graphs, each with some of the operators.
            if operators := _operators.called_by(program, operators):
                _operators.check_none_mutates(program)
            # Weights that change would each leave a copy of the model in the cache.
            self._model = tensmith.compile(save(program), operators=operators, cache=False)
        except Declined:
            raise
        except tensmith.Error as error:
            raise Declined(str(error)) from error
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise Declined(f"torch.export failed with {type(error).__name__}: {cause}") from error
        self._results = results
        names = [port.name for port in self._model.inputs]
        self._given = {name: positions.pop(name) for name in names if name in positions}
        self._unused = {name: trace.NOTHING for name in names if name not in self._given}
        # The results that are new values of inputs, with the positions of those.
        self.updates = {
            port.name: self._given[port.name.removesuffix("_updated")]
            for port in self._model.outputs
            if port.name.endswith("_updated")
        }
        # A frozen input that the graph changes has become an input again.
        self.frozen = [position for position in frozen if position not in self._given.values()]
        # Copies of the frozen inputs, if a backward pass may need them after they have changed.
        self.copies: dict[int, torch.Tensor] = {}
        self._baked = {at: inputs[at] for at in positions.values() if at not in frozen}
        self._addresses_storage = any(
            arguments.get("storage_offset") is not None for _, arguments in trace.calls(program)
        )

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
        if any(inputs[position] != value for position, value in self._baked.items()):
            raise Outgrown("torch.export fixed the value of an integer argument")
        tensors = {at: x for at, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
        if self._addresses_storage and any(x.storage_offset() for x in tensors.values()):
            raise Refused("aten.as_strided has an offset, and an input is a window into a storage")
        if self.updates and memory.any_overlap(tensors, set(self.updates.values())):
            raise Refused("an input that is changed in place shares its memory with another")


def _as_tensor(value: torch.Tensor | int) -> torch.Tensor:
    is_tensor = isinstance(value, torch.Tensor)
    return memory.borrow(pairs.split(value)) if is_tensor else torch.tensor(value, device="cpu")

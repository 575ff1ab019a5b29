"""Traces packed sequences, which `torch.export` alone does not.

It gives the packing a wrong shape, and the other operators read sizes from data as they are traced.
So each is traced as a stand-in that knows its results' shapes, and is then put back.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

_LIBRARY = torch.library.Library("tensmith", "FRAGMENT")
# By the function that Python calls.
_STAND_INS: dict[Any, Any] = {}
# By the stand-in.
_ORIGINALS: dict[Any, Any] = {}


def _define(original: Any, results: Callable[..., Any]) -> None:
    """A stand-in takes the number of sequences, and then the original's arguments."""
    name = original.overloadpacket.__name__
    arguments = str(original._schema).partition("(")[2].replace("int total", "SymInt total")
    _LIBRARY.define(f"{name}(SymInt batch, {arguments}")
    torch.library.register_fake(f"tensmith::{name}", results, lib=_LIBRARY)
    stand_in = getattr(torch.ops.tensmith, name).default
    _STAND_INS[getattr(torch, name)], _ORIGINALS[stand_in] = stand_in, original


def _packed(batch: int, padded: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    rows, steps = (torch.library.get_ctx().new_dynamic_size(min=1) for _ in range(2))
    return padded.new_empty(rows, *padded.shape[2:]), lengths.new_empty(steps)


def _padded(batch: int, data: Tensor, sizes: Tensor, batch_first: bool, _: Any, steps: int) -> Any:
    outer = (batch, steps) if batch_first else (steps, batch)
    return data.new_empty(*outer, *data.shape[1:]), sizes.new_empty(batch)


def _recurrent(batch: int, data: Tensor, sizes: Tensor, initial: Any, *options: Any) -> Any:
    states = [initial] if isinstance(initial, Tensor) else initial
    width = states[0].shape[2] * (2 if options[-1] else 1)
    return data.new_empty(data.shape[0], width), *(x.new_empty(x.shape) for x in states)


_define(torch.ops.aten._pack_padded_sequence.default, _packed)
_define(torch.ops.aten._pad_packed_sequence.default, _padded)
for _layer in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _define(getattr(torch.ops.aten, _layer).data, _recurrent)


def _has_symbols(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(x, torch.SymInt) for x in data)


class _StandingIn(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # The number of sequences of each `batch_sizes`. Tensors hash by identity.
        self._batches: dict[Tensor, int] = {}

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # This is how lengths from `tolist()` are packed. It would ask for their values.
        if function is torch.as_tensor and args and _has_symbols(args[0]):
            return torch._refs.tensor(*args, **(kwargs or {}))
        if kwargs or len(args) < 2:
            return function(*args, **(kwargs or {}))
        if function is torch._pack_padded_sequence:
            return self._pack(*args)
        if function in _STAND_INS and (batch := self._batch(args[1])) is not None:
            return _STAND_INS[function](batch, *args)
        # This is how a layer learns the size of its states.
        is_first = function is Tensor.__getitem__ and type(args[1]) is int and args[1] == 0
        if is_first and (batch := self._batch(args[0])) is not None:
            return batch
        return function(*args)

    def _batch(self, sizes: Any) -> int | None:
        return self._batches.get(sizes) if isinstance(sizes, Tensor) else None

    def _pack(self, padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
        batch, steps = padded.shape[:2] if batch_first else padded.shape[1::-1]
        data, sizes = _STAND_INS[torch._pack_padded_sequence](batch, padded, lengths, batch_first)
        # `pad_packed_sequence` compares it with `total_length`.
        torch._check(sizes.shape[0] <= steps)
        self._batches[sizes] = batch
        return data, sizes


def _unless_packed(check: Callable[..., None]) -> Callable[..., None]:
    """A layer's check of a packed input would fix the batch's size. The importer makes its own."""
    return lambda x, states, sizes: check(x, states, sizes) if sizes is None else None


@contextlib.contextmanager
def standing_in(module: nn.Module) -> Iterator[None]:
    """While `module` is traced. One with no recurrent layer is left alone."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.RNNBase)]
    with contextlib.ExitStack() as stack:
        for layer in layers:
            check = _unless_packed(layer.check_forward_args)
            stack.enter_context(mock.patch.object(layer, "check_forward_args", check))
        if layers:
            stack.enter_context(_StandingIn())
        yield


def put_back(program: ExportedProgram) -> None:
    """Replaces each stand-in by its original."""
    for module in program.graph_module.modules():
        nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else []
        stand_ins = [node for node in nodes if node.target in _ORIGINALS]
        for node in stand_ins:
            node.target, node.args = _ORIGINALS[node.target], node.args[1:]
        if stand_ins:
            module.recompile()

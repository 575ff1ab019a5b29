"""Exports an `nn.Module`, and finds what of its behaviour the program leaves out."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._pytree import tree_flatten, tree_map_only

from . import _export
from ._parameters import is_same

# Positional arguments, and keywords.
Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def example_call(module: torch.nn.Module, example_inputs: Any) -> Call:
    """The call for a tuple or list of arguments, a mapping of keywords, or one argument."""
    if example_inputs is None:
        raise TypeError(
            "an nn.Module is traced, so it needs example inputs: tensmith.compile(module, (x,))"
        )
    args, kwargs = (), {}
    if isinstance(example_inputs, Mapping):
        kwargs = dict(example_inputs)
    else:
        is_many = isinstance(example_inputs, tuple | list)
        args = tuple(example_inputs) if is_many else (example_inputs,)
    try:
        bound = inspect.signature(module.forward).bind(*args, **kwargs)
    except TypeError as cause:
        raise TypeError(
            f"`forward` does not take these example inputs ({cause}); if they are all one "
            "argument, put them in a tuple: tensmith.compile(module, (example,))"
        ) from None
    # The model's inputs then have the order of `forward`, even when it is loaded from a file.
    kwargs = {name: kwargs[name] for name in bound.arguments if name in kwargs} | kwargs
    call: Call = tree_map_only(np.ndarray | torch.Tensor, _own_tensor, (args, kwargs))
    return call


def _own_tensor(example: np.ndarray | torch.Tensor) -> torch.Tensor:
    """A tensor of its own: the exporter takes one that is passed twice for a single input."""
    if isinstance(example, torch.Tensor):
        return example.detach()
    return torch.tensor(example.copy(), device="cpu")


def export(module: torch.nn.Module, call: Call, dynamic_shapes: Any) -> ExportedProgram:
    """The program, after a warning for each way in which it will surprise."""
    _warn_if_training(module)
    with _python_changes(module) as changed:
        program = _export.export(module, *call, dynamic_shapes)
    if changed:
        warnings.warn(
            f"the module changes {', '.join(changed)} in Python, and a compiled model does not: "
            "every call is as the first. Return the new values, and pass them in again",
            stacklevel=4,
        )
    return program


def _warn_if_training(module: torch.nn.Module) -> None:
    for name, layer in module.named_modules():
        drops = isinstance(layer, _DropoutNd) and layer.p > 0
        tracks = isinstance(layer, _NormBase) and layer.track_running_stats
        if layer.training and (drops or tracks):
            warnings.warn(
                f"{type(layer).__name__} {name!r} is in training mode, and is compiled that way; "
                "call `model.eval()` first for inference",
                stacklevel=5,
            )
            return


@contextmanager
def _python_changes(module: torch.nn.Module) -> Iterator[list[str]]:
    """Lists what a call changes without an operator: a counter, say, or a list that it was given.

    It looks from hooks, since the exporter passes copies of the arguments and undoes assignments.
    """
    changed: list[str] = []
    before: dict[str, Any] = {}
    held: list[Any] = []

    def read(args: Any, kwargs: Any) -> dict[str, Any]:
        leaves, spec = tree_flatten((args, kwargs))
        # Holding the leaves keeps their ids from being used again.
        held.append(leaves)
        state = {"its arguments": [repr(spec), *map(id, leaves)]}
        for path, layer in module.named_modules(prefix="self"):
            for name, value in vars(layer).items():
                if isinstance(value, int | float | list):
                    state[f"`{path}.{name}`"] = [len(value) if isinstance(value, list) else value]
        return state

    def on_entry(_: Any, args: Any, kwargs: Any) -> None:
        before.update(read(args, kwargs))

    def on_exit(_: Any, args: Any, kwargs: Any, result: Any) -> None:
        after = read(args, kwargs)
        changed[:] = [name for name in before if not is_same(after.get(name), before[name])]

    with (
        module.register_forward_pre_hook(on_entry, with_kwargs=True),
        module.register_forward_hook(on_exit, with_kwargs=True),
    ):
        yield changed

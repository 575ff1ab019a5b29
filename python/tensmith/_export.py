"""Turns a PyTorch module or program into the bytes of a `.pt2` file."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._pytree import tree_map_only

from ._saving import save


def serialize(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any = None, dynamic_shapes: Any = None
) -> bytes:
    """The model as `torch.export.save` writes it."""
    return save(export(model, example_inputs, dynamic_shapes))


def export(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any, dynamic_shapes: Any
) -> ExportedProgram:
    """The model as a program.

    A module's `example_inputs` are a tuple or list of positional arguments, a mapping of keyword
    arguments, or its one argument.
    """
    if isinstance(model, ExportedProgram):
        if example_inputs is not None or dynamic_shapes is not None:
            raise TypeError(
                "an ExportedProgram takes no `example_inputs` or `dynamic_shapes`: "
                "it keeps those that it was exported with"
            )
        return model
    if example_inputs is None:
        raise TypeError(
            "an nn.Module is traced, so it needs example inputs: tensmith.compile(module, (x,))"
        )
    _warn_if_training(model)
    args, kwargs = (), {}
    if isinstance(example_inputs, Mapping):
        kwargs = dict(example_inputs)
    else:
        is_many = isinstance(example_inputs, tuple | list)
        args = tuple(example_inputs) if is_many else (example_inputs,)
    args, kwargs = tree_map_only(np.ndarray | torch.Tensor, _own_tensor, (args, kwargs))
    with torch.no_grad():
        return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)


def _own_tensor(example: np.ndarray | torch.Tensor) -> torch.Tensor:
    """A tensor of its own: the exporter takes one that is passed twice for a single input."""
    return example.detach() if isinstance(example, torch.Tensor) else torch.tensor(example.copy())


def _warn_if_training(module: torch.nn.Module) -> None:
    for name, layer in module.named_modules():
        drops = isinstance(layer, _DropoutNd) and layer.p > 0
        tracks = isinstance(layer, _NormBase) and layer.track_running_stats
        if layer.training and (drops or tracks):
            warnings.warn(
                f"{type(layer).__name__} {name!r} is in training mode, and is compiled that way; "
                "call `model.eval()` first for inference",
                stacklevel=4,
            )
            return

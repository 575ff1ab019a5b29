"""Turns a PyTorch module or program into the bytes of a `.pt2` file."""

import copy
import io
import operator
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.utils._pytree import tree_leaves, tree_map_only


def serialize(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any = None, dynamic_shapes: Any = None
) -> bytes:
    """The model as `torch.export.save` writes it."""
    program = copy.copy(export(model, example_inputs, dynamic_shapes))
    # They would be pickled into the file, and their values would defeat the compile cache.
    program._example_inputs = None
    file = io.BytesIO()
    with warnings.catch_warnings():
        # It says this of any weight that is not contiguous, and then saves it correctly.
        warnings.filterwarnings("ignore", "No complete tensor found")
        torch.export.save(program, file)
    return file.getvalue()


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
        program = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.nodes:
            # It holds addresses, which would give each export its own key in the compile cache.
            node.meta.pop("from_node", None)
        _expand_sums(graph_module)
    return program


def _expand_sums(module: torch.fx.GraphModule) -> None:
    """Writes sums of sizes as additions: the exporter makes `sym_sum`, but cannot save it."""
    for node in module.graph.find_nodes(op="call_function", target=torch.sym_sum):
        terms = tree_leaves(node.args)
        total = sum(term for term in terms if isinstance(term, int))
        *others, last = (term for term in terms if not isinstance(term, int))
        for term in others:
            values = torch.fx.map_arg((total, term), lambda operand: operand.meta["val"])
            with module.graph.inserting_before(node):
                total = module.graph.call_function(operator.add, (total, term))
            total.meta = node.meta | {"val": sum(values)}
        node.target, node.args = operator.add, (total, last)
        module.recompile()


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

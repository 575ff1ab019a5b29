"""Calls `torch.export` as inference needs it."""

from typing import Any

import torch
from torch.export import ExportedProgram

from . import _packed


def export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    """The module as a program, traced without gradients."""
    # The exporter fails on parameters that were made in inference mode, unless it is on.
    needs_mode = any(parameter.is_inference() for parameter in module.parameters())
    with torch.inference_mode(needs_mode), torch.no_grad(), _packed.standing_in(module):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    _packed.put_back(program)
    return program

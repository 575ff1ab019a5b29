"""Saves any program that `torch.export` can trace, which `torch.export.save` alone does not."""

import copy
import io
import math
import operator
import threading
import warnings
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize
from torch._export.serde.schema import Argument, SymIntArgument
from torch.export import ExportedProgram
from torch.fx import Node

# The exporter puts these functions of sizes in a graph, but its writer does not list them.
_UNLISTED = {math.ceil, math.floor, round, operator.abs, operator.not_, torch.sym_sum}
_write_argument = serialize.GraphModuleSerializer.serialize_input
_write_metadata = serialize.GraphModuleSerializer.serialize_metadata
# The writer is final and takes no hooks, so it is patched, for one save at a time.
_patching = threading.Lock()


def save(program: ExportedProgram) -> bytes:
    """The bytes of a `.pt2` file. `program` is not changed."""
    program = copy.copy(program)
    # They would be pickled into the file, and their values would defeat the compile cache.
    program._example_inputs = None
    program._state_dict = {name: _resolved(x) for name, x in program.state_dict.items()}
    program._constants = {name: _resolved(x) for name, x in program.constants.items()}
    file = io.BytesIO()
    with (
        _patching,
        mock.patch.object(serialize, "_SYM_OPS", serialize._SYM_OPS | _UNLISTED),
        # It only tests the writer, on a deep copy, and takes longer than all the writing.
        mock.patch.object(serialize, "canonicalize", lambda program, *_: program),
        mock.patch.multiple(
            serialize.GraphModuleSerializer, serialize_input=_argument, serialize_metadata=_metadata
        ),
        warnings.catch_warnings(),
    ):
        # It says this of any weight that is not contiguous, and then saves it correctly.
        warnings.filterwarnings("ignore", "No complete tensor found")
        # The graph does not always show it: integers are compared with a float in this dtype.
        extra = {"default_dtype": str(torch.get_default_dtype())}
        torch.export.save(program, file, extra_files=extra)
    return file.getvalue()


def _resolved(weight: Any) -> Any:
    """A file has a weight's storage, but not the flag that says to negate or conjugate it."""
    if not isinstance(weight, torch.Tensor) or not (weight.is_neg() or weight.is_conj()):
        return weight
    plain = weight.detach().resolve_neg().resolve_conj()
    is_parameter = isinstance(weight, torch.nn.Parameter)
    return torch.nn.Parameter(plain, weight.requires_grad) if is_parameter else plain


def _argument(writer: Any, value: Any, *args: Any, **kwargs: Any) -> Argument:
    """Also writes a list of tensors and integers, such as a loop carries. Names tell which is which."""
    is_list = isinstance(value, list | tuple)
    if is_list and {type(item) for item in value} == {Node, int}:
        items = [
            SymIntArgument.create(
                **{"as_int": item} if type(item) is int else {"as_name": item.name}
            )
            for item in value
        ]
        return Argument.create(as_sym_ints=items)
    return _write_argument(writer, value, *args, **kwargs)


def _metadata(writer: Any, node: Node) -> dict[str, str]:
    metadata: dict[str, str] = _write_metadata(writer, node)
    # It holds addresses, which would give each export its own key in the compile cache.
    metadata.pop("from_node", None)
    return metadata

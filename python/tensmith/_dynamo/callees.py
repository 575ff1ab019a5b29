"""Names the functions that a graph calls, if PyTorch's version settles what they do.

Dynamo also puts users' own functions in a graph, unread, and some of PyTorch's look things up in
tables of the process. Another process may mean something else by those, so they have no name here.
"""

import sys
import typing
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
import typing_extensions
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket

_MODULES = {
    "_operator",
    "builtins",
    "math",
    "torch",
    "torch._C._fft",
    "torch._C._linalg",
    "torch._C._nn",
    "torch._C._special",
    "torch._refs",
    "torch.amp.autocast_mode",
    "torch.autograd.grad_mode",
    "torch.functional",
    "torch.nn.functional",
}
_FUNCTIONS = {
    "torch._C._autograd._get_data_attr",
    "torch._C._log_api_usage_once",
    "torch._C._set_grad_enabled",
}
# Their bodies are graphs too.
_HIGHER_ORDER = {"cond", "map_impl", "scan", "tag_activation_checkpoint", "while_loop"}
_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"
# PyTorch's modules import from these, and one wraps the functions that are deprecated.
_TYPING_FILES = (typing.__file__, typing_extensions.__file__)


class Unsettled(Exception):
    """The graph depends on something that no key could stand for."""


def name(function: Any) -> str:
    if isinstance(function, OpOverloadPacket):
        return " | ".join(name(getattr(function, overload)) for overload in function.overloads())
    if isinstance(function, OpOverload):
        return _operator_name(function)
    if isinstance(function, HigherOrderOperator) and function.name() in _HIGHER_ORDER:
        return f"higher_order.{function.name()}"
    if function is torch.Size:
        return "torch.Size"
    is_native = type(function) is BuiltinFunctionType
    if is_native or (type(function) is FunctionType and _is_torchs(function)):
        module, own = function.__module__, function.__name__
        # Closures share their names.
        is_unique = is_native or getattr(sys.modules.get(module), own, None) is function
        if is_unique and (module in _MODULES or f"{module}.{own}" in _FUNCTIONS):
            return f"{module}.{own}{' (native)' if is_native else ''}"
    raise Unsettled(f"it calls {function!r}")


def check_none_is_patched() -> None:
    """PyTorch's functions call each other by name, so replacing one may change any."""
    for owner in (torch, torch.functional, torch.nn.functional, torch.Tensor):
        for own, value in list(vars(owner).items()):
            if type(value) is FunctionType and not _is_torchs(value):
                raise Unsettled(f"{owner.__name__}.{own} is not PyTorch's own")


def _operator_name(operator: OpOverload) -> str:
    """The importer or a definition gives an operator its meaning, unless tracing can open it."""
    if operator.namespace not in ("aten", "prims"):
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if operator.py_kernels or operator.has_kernel_for_dispatch_key(composite):
            raise Unsettled(f"{operator} is written in other operators")
    return str(operator._schema)


def _is_torchs(function: FunctionType) -> bool:
    # A wrapper copies the module and the name of what it wraps, but not its file.
    return function.__code__.co_filename.startswith((_TORCH_FOLDER, *_TYPING_FILES))

"""Names the functions that a graph calls, if PyTorch's version settles what they do.

Dynamo also puts users' own functions in a graph, unread, and some of PyTorch's look things up in
tables of the process. Another process may mean something else by those, so they have no name here.
"""

import functools
import sys
import typing
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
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
_TYPING_MODULES = {"collections.abc", "types", "typing", "typing_extensions"}
_NATIVE = {BuiltinFunctionType, MethodDescriptorType, OpOverload, OpOverloadPacket}
_MEMOISED = type(functools.cache(len))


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
    if is_native or _is_torchs(function):
        module, own = function.__module__, function.__name__
        # Closures share their names.
        is_unique = is_native or getattr(sys.modules.get(module), own, None) is function
        if is_unique and (module in _MODULES or f"{module}.{own}" in _FUNCTIONS):
            return f"{module}.{own}{' (native)' if is_native else ''}"
    raise Unsettled(f"it calls {function!r}")


def aliases() -> list[tuple[str, ...]]:
    """The names under which PyTorch has a function of another name or module, with those.

    PyTorch's functions call each other by name, so replacing one may change any. Raises `Unsettled`
    if a replacement is not PyTorch's own.
    """
    found = []
    for owner in (torch, torch.functional, torch.nn.functional, torch.Tensor):
        for own, value in list(vars(owner).items()):
            if not _is_function(value):
                continue
            if type(value) is _MEMOISED:
                value = value.__wrapped__
            if type(value) not in _NATIVE and not _is_torchs(value):
                raise Unsettled(f"{owner.__name__}.{own} is not PyTorch's own")
            origin = str(getattr(value, "__module__", None)), value.__name__
            if origin != (owner.__name__, own):
                found.append((owner.__name__, own, *origin))
    return sorted(found)


def _is_function(value: Any) -> bool:
    """Whether it can take a function's place. Classes and annotations are callable too."""
    kind = type(value)
    is_type = issubclass(kind, type) or kind.__module__ in _TYPING_MODULES
    return kind is functools.partialmethod or (callable(value) and not is_type)


def _operator_name(operator: OpOverload) -> str:
    """The importer or a definition gives an operator its meaning, unless tracing can open it."""
    if operator.namespace not in ("aten", "prims"):
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if operator.py_kernels or operator.has_kernel_for_dispatch_key(composite):
            raise Unsettled(f"{operator} is written in other operators")
    return str(operator._schema)


def _is_torchs(function: Any) -> bool:
    if type(function) is not FunctionType:
        return False
    # A wrapper copies the module and the name of what it wraps, but not its file.
    return function.__code__.co_filename.startswith((_TORCH_FOLDER, *_TYPING_FILES))

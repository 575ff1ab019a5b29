"""A package `onnxruntime` for a process that has none: its sessions, but none of its tools."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from . import _onnx_types, _session_errors

# The release whose interface this follows. Programs compare it with the least that they need.
_VERSION = "1.32.0"


class TypeHelper:
    """What Optimum's models import from onnxruntime's tools."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _onnx_types.dtype_of(_onnx_types.number_spelled(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, _onnx_types.dtype_of(_onnx_types.number_spelled(ort_type)).name)


def install() -> None:
    package = sys.modules["tensmith"]
    interface = {name: getattr(package, name) for name in package.__all__}
    errors = {
        name: type(name, (Exception,), {"__module__": _session_errors.MODULE})
        for name in _session_errors.NAMES
    }
    modules = {
        "onnxruntime": interface | {"__version__": _VERSION},
        "onnxruntime.capi": {},
        "onnxruntime.capi._pybind_state": interface | errors,
        "onnxruntime.capi.onnxruntime_inference_collection": interface,
        _session_errors.MODULE: interface | errors,
        "onnxruntime.transformers": {},
        "onnxruntime.transformers.io_binding_helper": {"TypeHelper": TypeHelper},
    }
    for name, contents in modules.items():
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(module).update(contents)
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], last, module)

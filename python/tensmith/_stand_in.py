"""A package `onnxruntime` for a process that has none: its sessions, but none of its tools."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import metadata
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


class _Release(metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: onnxruntime\nVersion: {_VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return path


class _ReleaseFinder(metadata.DistributionFinder):
    """Answers libraries that ask whether onnxruntime is installed. No list of packages shows it."""

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterable[metadata.Distribution]:
        return [_Release()] if getattr(context, "name", None) == "onnxruntime" else []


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
    sys.meta_path.append(_ReleaseFinder())

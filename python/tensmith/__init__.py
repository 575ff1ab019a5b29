"""A deep-learning compiler: a trained model in, one file of fast native code out.

>>> model = tensmith.compile("model.onnx")
>>> probabilities = model(pixels)
>>> model.save("model.tsm")

A script written for onnxruntime runs with `import tensmith as ort`, and a library after
`tensmith.replace_onnxruntime()`.
"""

import importlib as _importlib
import typing as _typing

from ._compile import compile
from ._devices import Device, devices
from ._errors import (
    DeadlineError,
    DeviceError,
    Error,
    FileError,
    InputError,
    MissingFileError,
    UnsupportedError,
)
from ._generation import Generation
from ._language import LanguageModel, Sequence
from ._model import Model, Port, load
from ._native import __version__
from ._replace import replace_onnxruntime
from ._session import InferenceSession
from ._session_binding import IOBinding
from ._session_functions import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._session_metadata import ModelMetadata, NodeArg
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session_values import OrtDevice, OrtValue, copy_tensors
from ._state import Session

__all__ = [
    "DeadlineError",
    "Device",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "Generation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "LanguageModel",
    "MissingFileError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "Port",
    "RunOptions",
    "Sequence",
    "Session",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "compile",
    "copy_tensors",
    "devices",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "load",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# Tracebacks and pickles then hold the public names, and the private modules stay free to change.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
del _name

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These import ONNX and Ray, so they wait until they are used.
        if name in ("backend", "ray"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

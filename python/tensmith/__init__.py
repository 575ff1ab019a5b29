"""A deep-learning compiler: a trained model in, one file of fast native code out.

>>> model = tensmith.compile("model.onnx")
>>> probabilities = model(pixels)
>>> model.save("model.tsm")

A script written for onnxruntime runs with `import tensmith as ort`.
"""

import importlib as _importlib
import typing as _typing

from ._compile import compile
from ._errors import (
    DeadlineError,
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
from ._session import InferenceSession, ModelMetadata, NodeArg
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._state import Session

__all__ = [
    "DeadlineError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "Generation",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "LanguageModel",
    "MissingFileError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Port",
    "RunOptions",
    "Sequence",
    "Session",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "compile",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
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

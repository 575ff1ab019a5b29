"""Lets a program that catches onnxruntime's exceptions catch a session's.

A program can name those only once their module is imported. From then on, an error of a session
is also of each class that onnxruntime raises for that kind of fault.
"""

import functools
import sys
from typing import Any

from ._errors import Error, FileError, InputError, UnsupportedError

MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"
NAMES = (
    *("Fail", "InvalidArgument", "NoSuchFile", "NoModel", "EngineError", "RuntimeException"),
    *("InvalidProtobuf", "ModelLoaded", "NotImplemented", "InvalidGraph", "EPFail", "NotFound"),
)

# For each of our classes onnxruntime's, or their names. The first row that suits counts.
_Kinds = dict[type[Error], tuple[str | type[Exception], ...]]
LOADING: _Kinds = {
    FileError: ("NoSuchFile", "Fail"),
    UnsupportedError: ("NotImplemented", "InvalidGraph", "Fail"),
    InputError: ("InvalidArgument", "Fail"),
    Error: ("InvalidProtobuf", "InvalidGraph", "InvalidArgument", "Fail"),
}
RUNNING: _Kinds = {
    # Sizes that do not agree are an input's fault to us, and an operator's to onnxruntime.
    Error: ("InvalidArgument", "RuntimeException", "Fail"),
}
BINDING: _Kinds = {Error: (RuntimeError,)}


def as_onnxruntime(error: Error, kinds: _Kinds) -> None:
    """Gives `error` the further classes, so that it can be raised again as it is."""
    module = sys.modules.get(MODULE)
    theirs = next(row for ours, row in kinds.items() if isinstance(error, ours))
    found = (getattr(module, kind, None) if isinstance(kind, str) else kind for kind in theirs)
    further = [kind for kind in found if kind and not isinstance(error, kind)]
    if further:
        bases: tuple[Any, ...] = (type(error), *further)
        error.__class__ = _joined(*bases)


@functools.cache
def _joined(ours: type[Error], *further: type) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:
        # The process that unpickles it may lack onnxruntime.
        return ours, error.args

    namespace = {"__module__": ours.__module__, "__doc__": ours.__doc__, "__reduce__": reduce}
    return type(ours.__name__, (ours, *further), namespace)

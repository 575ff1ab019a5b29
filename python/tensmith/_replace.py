"""Makes `onnxruntime` mean Tensmith, for every module but onnxruntime's own tools."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

# What makes or meets a session. The rest, such as the enums, suits both and stays onnxruntime's.
_REPLACED = (
    *("InferenceSession", "SessionOptions", "RunOptions", "IOBinding", "OrtValue", "OrtDevice"),
    *("copy_tensors", "get_available_providers", "get_device", "set_seed"),
)


def replace_onnxruntime() -> None:
    """From now on, whatever in this process makes an onnxruntime session gets one of Tensmith's.

    That holds for modules that are imported already, too. Sessions that exist stay onnxruntime's,
    and so do those of its own tools, such as its quantisers. It need not be installed.
    """
    tensmith = sys.modules["tensmith"]
    try:
        package = importlib.import_module("onnxruntime")
    except ModuleNotFoundError as missing:
        if missing.name != "onnxruntime":
            raise
        from . import _stand_in

        _stand_in.install()
        return
    if package.InferenceSession is tensmith.InferenceSession:
        return

    theirs = {name: getattr(package, name) for name in _REPLACED if hasattr(package, name)}
    replacement = _Replacement(os.path.join(package.__path__[0], ""), theirs)
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            replacement.apply(module)
    _rebase(theirs["InferenceSession"], tensmith.InferenceSession)


class _Replacement:
    def __init__(self, folder: str, theirs: dict[str, Any]) -> None:
        self._folder = folder
        # An id is only good while its object lives.
        self._theirs = theirs
        self._ours = {id(x): getattr(sys.modules["tensmith"], name) for name, x in theirs.items()}

    def _is_tool(self, names: dict[str, Any]) -> bool:
        """Whether these are the globals of a module of onnxruntime's, other than its ONNX backend.

        It goes by the file, since the tools import each other under top-level names.
        """
        file = str(names.get("__file__"))
        backend = os.path.join(self._folder, "backend", "")
        return file.startswith(self._folder) and not file.startswith(backend)

    def apply(self, module: ModuleType) -> None:
        # Asking a lazy module for any attribute would load it.
        names = object.__getattribute__(module, "__dict__")
        found = {name: self._ours[id(x)] for name, x in list(names.items()) if id(x) in self._ours}
        if not self._is_tool(names):
            # What `from onnxruntime import ...` has left there.
            names.update(found)
        elif found:
            self._answer_by_asker(module)

    def _answer_by_asker(self, module: ModuleType) -> None:
        """The tools need onnxruntime itself: they make sessions to have it rewrite a model's file."""
        own = type(module)

        def look_up(module: ModuleType, name: str) -> Any:
            value = own.__getattribute__(module, name)
            if id(value) in self._ours and not self._is_tool(sys._getframe(1).f_globals):
                return self._ours[id(value)]
            return value

        module.__class__ = type(own.__name__, (own,), {"__getattribute__": look_up})


def _rebase(theirs: type[object], ours: type[object]) -> None:
    """Moves the subclasses that are defined already."""
    for subclass in theirs.__subclasses__():
        family = [subclass]
        for member in family:
            family.extend(member.__subclasses__())
        # They would be left with methods that do not know their insides.
        if any(type(holder) in family for holder in gc.get_referrers(*family)):
            warnings.warn(
                f"Tensmith: {subclass.__qualname__} stays on onnxruntime, since it has sessions "
                "already; call replace_onnxruntime() before any is made",
                stacklevel=3,
            )
        else:
            subclass.__bases__ = tuple(ours if x is theirs else x for x in subclass.__bases__)

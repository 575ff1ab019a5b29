"""Why a graph is left to eager PyTorch, and the one warning that says so."""

import re
import warnings

import torch

_warned: set[tuple[int | None, str]] = set()


class Declined(Exception):
    """Tensmith cannot give what eager PyTorch would. The message says why."""


def warn_once(module: torch.fx.GraphModule, reason: str) -> None:
    """Warns, unless an earlier graph of the same function had this reason."""
    frame = getattr(module.meta.get("dynamo_compile_id"), "frame_id", None)
    # Quoted names of nodes change when Dynamo traces the function again, for other sizes.
    key = (frame, re.sub(r'"\w+"', "", reason))
    if key not in _warned:
        warnings.warn(f"Tensmith leaves a graph to eager PyTorch: {reason}", stacklevel=2)
        _warned.add(key)


def forget_warnings() -> None:
    _warned.clear()

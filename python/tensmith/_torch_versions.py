"""The least version of PyTorch, and what differs between the later ones."""

from typing import Any

import torch

from ._errors import UnsupportedError

LEAST = "2.9"


def check() -> None:
    """Call this before importing more of PyTorch, which an older one would fail at."""
    # The suffix lets in builds from source, such as 2.9.0a0.
    if torch.__version__ < f"{LEAST}.dev0":
        raise UnsupportedError(
            f"Tensmith needs PyTorch {LEAST} or newer, and this is {torch.__version__}; "
            f"run `pip install 'torch>={LEAST}'`"
        )


def children(spec: Any) -> list[Any]:
    """The specs one level below a pytree's `TreeSpec`."""
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)

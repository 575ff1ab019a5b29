"""Complex tensors pass into and out of a model as real ones, with a last axis for the two parts."""

from typing import Any

import torch


def is_complex(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_complex()


def split(value: Any) -> Any:
    """A complex tensor as pairs. Anything else stays as it is."""
    return torch.view_as_real(value.resolve_conj()) if is_complex(value) else value


def join(value: Any, like: Any) -> Any:
    """Undoes `split` for something that was `like` this."""
    return torch.view_as_complex(value) if is_complex(like) else value

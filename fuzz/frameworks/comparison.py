"""Whether Tensmith's results are a framework's, up to rounding."""

from itertools import repeat
from typing import Any

import numpy as np

# Other dtypes must be equal. onnxruntime computes some f64 operators in f32.
TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-5}

# What an element may be off by, besides its own share, as a share of the largest.
SHARED = 0.2


def largest(data: np.ndarray | list[np.ndarray]) -> float:
    """The largest finite magnitude in a tensor of floats, and 0 for anything else."""
    if isinstance(data, list) or data.dtype.name not in TOLERANCES:
        return 0
    return float(np.abs(data[np.isfinite(data)]).max(initial=0))


def difference(found: Any, expected: Any, scale: float = 1) -> str | None:
    """How two tensors, or two lists of values, differ. `scale` is the size of their operands."""
    if isinstance(found, list) or isinstance(expected, list):
        if len(found) != len(expected):
            return f"{len(found)} tensors, not {len(expected)}"
        return next(filter(None, map(difference, found, expected, repeat(scale))), None)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype}{list(found.shape)}, not {expected.dtype}{list(expected.shape)}"
    is_right = found == expected
    if share := TOLERANCES.get(expected.dtype.name):
        slack = share * SHARED * min(max(largest(expected), scale), 1000)
        wide = expected.astype(np.float64)
        is_right = np.isclose(found.astype(np.float64), wide, share, slack, equal_nan=True)
    wrong = np.flatnonzero(~is_right)
    if wrong.size == 0:
        return None
    first, kind = wrong[0], f"{expected.dtype}{list(expected.shape)}"
    pair = f"{found.flat[first]}, not {expected.flat[first]}"
    return f"{wrong.size} of {kind} differ; element {first} is {pair}"

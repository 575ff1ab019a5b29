"""Conversions for whatever is not already a dense NumPy array. The extension calls these."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

_NUMPY_NAMES = {
    "bool": "bool",
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
_ML_DTYPES_NAMES = {
    "bf16": "bfloat16",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4)},
    **{f"i{bits}": f"int{bits}" for bits in (2, 4)},
}
# Torch has these floats by the same names, but hands only their bits to NumPy or takes them from it.
_SHARED_AS_BITS = ("bf16", "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0")

# `dtype.isbuiltin` of the types that ml_dtypes adds.
_USER_DEFINED = 2


def dtype_named(name: str) -> np.dtype[Any]:
    """NumPy's dtype for one of Tensmith's, such as `f32`."""
    if name in _NUMPY_NAMES:
        return np.dtype(_NUMPY_NAMES[name])
    import ml_dtypes

    scalar: type[np.generic] = getattr(ml_dtypes, _ML_DTYPES_NAMES[name])
    return np.dtype(scalar)


def dense(name: str, value: Any, expected: np.dtype[Any]) -> NDArray[Any]:
    """The input `name` as a row-major array in native byte order, copied only if it is not one.

    An array keeps its dtype. Numbers and lists have none, and take the expected one.
    """
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(value, torch.Tensor):
            array = _from_torch(value)
        elif isinstance(value, (int, float, list, tuple, range, np.number, np.bool_)):
            array = _from_numbers(value, expected)
        elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            array = np.from_dlpack(value)
        else:
            array = np.asarray(value)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as cause:
        raise InputError(f"input `{name}`: {cause}") from cause
    if array.dtype.hasobject and not isinstance(value, np.ndarray):
        raise InputError(f"input `{name}`: expected an array, got a {type(value).__name__}")
    dtype = array.dtype
    return np.asarray(array, dtype if dtype.isnative else dtype.newbyteorder(), order="C")


def shape_and_strings(name: str, value: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape and the elements of the input `name`, which is to hold strings."""
    is_plain = isinstance(value, (str, bytes, list, tuple))
    try:
        array = np.asarray(value, object if is_plain else None)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise InputError(f"input `{name}`: {cause}") from cause
    if array.size and array.dtype.kind not in "OSTU":
        raise InputError(f"input `{name}`: expected strings, got {array.dtype} elements")
    items: list[Any] = array.ravel().tolist()
    if is_plain:
        for kind in set(map(type, items)):
            if not issubclass(kind, (str, bytes)):
                raise InputError(f"input `{name}`: expected strings, got {kind.__name__} objects")
    return array.shape, items


def encoded(name: str, item: Any) -> bytes:
    """An element of an array of objects that is not plain text.

    A number or `None`, by which a table marks a missing value, is spelled out as in onnxruntime.
    """
    if item is not None and not isinstance(item, (str, int, float, np.number, np.bool_)):
        raise InputError(f"input `{name}`: expected strings, got {type(item).__name__} objects")
    try:
        return str(item).encode("utf-8", "surrogateescape")
    except UnicodeError as cause:
        raise InputError(f"input `{name}`: {cause}") from cause


def keys_and_values(name: str, value: Any) -> tuple[list[Any], list[Any]]:
    """Those of a dict, or the keys and the rows of values of a list of dicts."""
    if isinstance(value, Mapping):
        return list(value), list(value.values())
    if isinstance(value, (list, tuple)) and value and all(isinstance(x, Mapping) for x in value):
        if any(row.keys() != value[0].keys() for row in value):
            raise InputError(f"input `{name}`: the dicts of a list must all have the same keys")
        return list(value[0]), [[row[key] for key in value[0]] for row in value]
    raise InputError(f"input `{name}`: expected a dict, got a {type(value).__name__}")


def token_list(value: Any) -> list[int]:
    """The integers of a 1-d array or a list."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as cause:
        raise InputError(f"input `tokens`: {cause}") from cause
    # An empty list has no dtype of its own.
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        found = "a str" if isinstance(value, str) else f"{array.dtype}{list(array.shape)}"
        raise InputError(f"input `tokens`: expected a 1-d array or a list of integers, got {found}")
    tokens: list[int] = array.tolist()
    return tokens


def _from_numbers(value: Any, expected: np.dtype[Any]) -> NDArray[Any]:
    """Rounds to a float type, but refuses to change an integer's or a boolean's value."""
    found = np.asarray(value)
    if found.dtype == expected:
        return found
    if found.dtype.kind not in "biuf" and found.dtype.isbuiltin != _USER_DEFINED:
        raise ValueError(f"expected {expected} numbers, got {found.dtype} elements")
    if "float" in expected.name:
        return found.astype(expected)
    if found.dtype.kind == "f":
        # NumPy rounds the integers in a list that also has a float, or both sides of 2**63.
        found = np.asarray(value, dtype=object)
    with np.errstate(invalid="ignore"):
        converted = found.astype(expected)
    if not np.array_equal(converted.astype(object), found.astype(object)):
        raise ValueError(f"expected {expected} numbers, got some that this type cannot hold")
    return converted


@functools.cache
def _torch_floats() -> dict[Any, str]:
    """Their names only, since importing ml_dtypes takes half a second that most models can spare."""
    torch = sys.modules["torch"]
    known = (name for name in _SHARED_AS_BITS if hasattr(torch, _ML_DTYPES_NAMES[name]))
    return {getattr(torch, _ML_DTYPES_NAMES[name]): name for name in known}


def _from_torch(tensor: Any) -> NDArray[Any]:
    # This is several times quicker than DLPack, and NumPy's DLPack has no narrow floats.
    if tensor.requires_grad:
        tensor = tensor.detach()
    tensor = tensor.resolve_neg()
    narrow = _torch_floats().get(tensor.dtype)
    if narrow is not None:
        tensor = tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}"))
    array: NDArray[Any] = tensor.numpy()
    return array if narrow is None else array.view(dtype_named(narrow))


def overlap(first: Any, second: Any) -> bool:
    """Whether two inputs have an element in common."""
    torch = sys.modules["torch"]
    first, second = (_from_torch(x) if isinstance(x, torch.Tensor) else x for x in (first, second))
    are_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return are_arrays and np.shares_memory(first, second)


def _to_torch(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_torch(element) for element in value]
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        return value
    torch = sys.modules["torch"]
    if value.dtype.isbuiltin != _USER_DEFINED:
        return torch.from_numpy(value)
    for torch_dtype, name in _torch_floats().items():
        if dtype_named(name) == value.dtype:
            return torch.from_numpy(value.view(f"i{value.itemsize}")).view(torch_dtype)
    return value


def mirror(inputs: dict[str, Any], outputs: list[Any]) -> list[Any]:
    """The outputs as torch tensors if an input is one, and else as they are."""
    torch = sys.modules.get("torch")
    if torch is not None:
        for value in inputs.values():
            first = value[0] if isinstance(value, (list, tuple)) and value else value
            if isinstance(first, torch.Tensor):
                return [_to_torch(output) for output in outputs]
    return outputs

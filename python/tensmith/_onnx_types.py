"""ONNX's types of elements, by its numbers and names and by NumPy's."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import InputError

if TYPE_CHECKING:
    import numpy as np

# NumPy's name for each `TensorProto.DataType`, from number 1 on.
_DTYPES = (
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
)
# Where ONNX's name is not NumPy's without its underscore.
_ELEMENT_NAMES = {
    "float32": "float",
    "float64": "double",
    "object": "string",
    "float8_e8m0fnu": "float8e8m0",
    "float4_e2m1fn": "float4e2m1",
}
_UNDER_A_BYTE = ("uint4", "int4", "float4_e2m1fn", "uint2", "int2")


def _name(dtype: np.dtype[Any]) -> str:
    name = "object" if dtype.kind in "SUT" else dtype.name
    if name not in _DTYPES:
        raise InputError(f"ONNX has no tensors of {dtype}")
    return name


def _spelled(name: str) -> str:
    return f"tensor({_ELEMENT_NAMES.get(name, name.replace('_', ''))})"


def type_of(dtype: np.dtype[Any]) -> str:
    """As onnxruntime spells it, such as `tensor(float)`."""
    return _spelled(_name(dtype))


def number_of(dtype: np.dtype[Any]) -> int:
    return _DTYPES.index(_name(dtype)) + 1


def number_spelled(spelled: str) -> int:
    """The number of a type such as `tensor(float)`."""
    return [_spelled(name) for name in _DTYPES].index(spelled) + 1


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """The dtype for one of ONNX's numbers, or for whatever NumPy takes for a dtype."""
    # `import tensmith` does without it.
    import numpy as np

    if element_type is None:
        raise TypeError("element_type must be a NumPy type or one of ONNX's numbers, not None")
    if isinstance(element_type, int):
        if not 1 <= element_type <= len(_DTYPES):
            raise InputError(f"ONNX has no element type {element_type}")
        name = _DTYPES[element_type - 1]
        element_type = np.sctypeDict.get(name) or getattr(import_module("ml_dtypes"), name)
    dtype: np.dtype[Any] = np.dtype(element_type)
    return dtype


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether its elements lie in memory as onnxruntime's do, which packs those under a byte."""
    return _name(dtype) not in (*_UNDER_A_BYTE, "object")

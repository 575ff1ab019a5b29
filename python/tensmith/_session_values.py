"""onnxruntime's `OrtValue` and `OrtDevice`, on NumPy's arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _onnx_types
from ._errors import InputError, UnsupportedError

if TYPE_CHECKING:
    import numpy as np


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UnsupportedError(f"Tensmith has no memory on {device_type!r}; choose 'cpu'")


class OrtDevice:
    """Where a value lies, which is always the CPU."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        """The CPU, if the name is `"cpu"`. Any other is refused."""
        check_device(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        """Always 0."""
        return 0

    def device_type(self) -> int:
        """0, which is onnxruntime's number for the CPU."""
        return 0

    def device_vendor_id(self) -> int:
        """0, for none."""
        return 0

    def device_mem_type(self) -> int:
        """0, for ordinary memory."""
        return 0


class OrtValue:
    """An input or an output of an `InferenceSession`. Make one with a class method."""

    def __init__(self, value: Any, spelled: str) -> None:
        self._value, self._type = value, spelled

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: np.ndarray,
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Shares the array's memory, if that is dense and in row-major order."""
        check_device(device_type)
        array = dense(numpy_obj)
        return cls(array, _onnx_types.type_of(array.dtype))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> OrtValue:
        """Takes the array's bits for elements of another type of the same size."""
        array, dtype = dense(data), _plain(_onnx_types.dtype_of(onnx_element_type))
        if array.itemsize != dtype.itemsize:
            raise InputError(f"an element of {dtype} is not the size of one of {array.dtype}")
        return cls.ortvalue_from_numpy(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Zeros. `element_type` is a NumPy type or one of ONNX's numbers."""
        import numpy as np

        check_device(device_type)
        return cls.ortvalue_from_numpy(np.zeros(_sizes(shape), _onnx_types.dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Shares the memory of a DLPack array or capsule on the CPU."""
        import numpy as np

        array = np.from_dlpack(data if hasattr(data, "__dlpack__") else _Capsule(data))
        if not array.flags.c_contiguous:
            raise InputError("an OrtValue can share only dense memory; make the array contiguous")
        # NumPy takes whatever comes by the first version of DLPack for read-only.
        shared = array_at(array.ctypes.data, array.dtype, array.shape, owner=array)
        is_writable = array.flags.writeable or not isinstance(data, np.ndarray)
        return cls.ortvalue_from_numpy(shared if is_writable else array)

    def _tensor(self) -> np.ndarray:
        if not self.is_tensor():
            held = self._type if self.has_value() else "nothing"
            raise InputError(f"the OrtValue holds {held}, and not a tensor")
        array: np.ndarray = self._value
        return array

    def numpy(self) -> np.ndarray:
        """The tensor, in the same memory."""
        return self._tensor().view()

    def data_ptr(self) -> int:
        """The address of the first element."""
        _plain(self._tensor().dtype)
        return self._tensor().ctypes.data

    def device_name(self) -> str:
        """Always `"cpu"`."""
        return "cpu"

    def shape(self) -> list[int]:
        """The tensor's dims."""
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """Such as `tensor(float)`."""
        return self._type

    def element_type(self) -> int:
        """ONNX's number for the type of the tensor's elements."""
        return _onnx_types.number_of(self._tensor().dtype)

    def tensor_size_in_bytes(self) -> int:
        """The size of the memory at `data_ptr`."""
        _plain(self._tensor().dtype)
        return self._tensor().nbytes

    def has_value(self) -> bool:
        """False for an empty optional, and for a bound output before the first run."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether it holds a tensor."""
        return hasattr(self._value, "__array__")

    def is_sparse_tensor(self) -> bool:
        """Always false."""
        return False

    def is_tensor_sequence(self) -> bool:
        """Whether it holds a sequence of tensors."""
        return self.has_value() and "seq(tensor(" in self._type

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        """Overwrites the elements with as many of the same type."""
        own, new = self._tensor(), data._tensor() if isinstance(data, OrtValue) else dense(data)
        if (new.dtype, new.size) != (own.dtype, own.size):
            raise InputError(f"cannot update {described(own)} from {described(new)}")
        own[...] = new.reshape(own.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        import numpy as np

        return np.array(self._tensor(), dtype) if copy else np.asarray(self._tensor(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()


class _Capsule:
    """A bare DLPack capsule, as NumPy takes it."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Overwrites each of `dst` with its counterpart in `src`."""
    if len(src) != len(dst):
        raise InputError(f"cannot copy {len(src)} tensors to {len(dst)}")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)


def content(value: Any) -> Any:
    """What an `OrtValue` holds, be it one of onnxruntime's own."""
    if isinstance(value, OrtValue):
        return value._value
    if type(value).__name__ != "OrtValue":
        raise TypeError(
            f"expected an OrtValue, got a {type(value).__name__}; use OrtValue.ortvalue_from_numpy"
        )
    return value.numpy()


def array_at(
    address: int, element_type: Any, shape: Sequence[int], owner: object = None
) -> np.ndarray:
    """The array in memory that the caller vouches for. It keeps `owner` alive."""
    import numpy as np

    dtype, sizes = _plain(_onnx_types.dtype_of(element_type)), _sizes(shape)
    length, address = math.prod(sizes) * dtype.itemsize, operator.index(address)
    if length == 0:
        return np.empty(sizes, dtype)
    if not 0 < address < address + length < 2**63:
        raise InputError(f"there can be no {dtype}{list(sizes)} at the address {address:#x}")
    interface = {"data": (address, False), "shape": (length,), "typestr": "|u1", "version": 3}
    memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return memory.view(dtype).reshape(sizes)


def dense(array: np.ndarray) -> np.ndarray:
    import numpy as np

    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array, got a {type(array).__name__}")
    dtype = array.dtype
    return np.asarray(array, dtype if dtype.isnative else dtype.newbyteorder(), order="C")


def described(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if any(size < 0 for size in sizes):
        raise InputError(f"a shape must hold integers of at least 0, not {list(sizes)}")
    return sizes


def _plain(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not _onnx_types.is_plain(dtype):
        raise UnsupportedError(
            f"Tensmith does not lay out {_onnx_types.type_of(dtype)} in memory as onnxruntime does; "
            "use OrtValue.ortvalue_from_numpy and OrtValue.numpy"
        )
    return dtype

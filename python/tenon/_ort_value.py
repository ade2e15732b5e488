"""ONNX Runtime's OrtValue: a handle on an array, or on whatever else a model gives."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tenon import _dtypes, _runtime
from tenon._errors import Error, InputError

ElementType = DTypeLike | int  # The int is ONNX's number.


class OrtValue:
    """It shares the memory of the array that it is made from, if that is dense."""

    __slots__ = ("__weakref__", "_value")

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise InputError(f"an OrtValue is made from an array, not a {type(numpy_obj).__name__}")
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Reads the same bits as another type of the same size, such as bfloat16."""
        dtype = plain_dtype(onnx_element_type)
        if data.itemsize != dtype.itemsize:
            raise InputError(f"the elements are {data.dtype}, and {dtype} has another size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_cpu(device_type)
        return cls(np.zeros(shape, plain_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """A present is made dense only now, since a run takes it back quickest as it was lent."""
        self._value = np.asarray(self._tensor(), order="C")
        return self._tensor()

    def _tensor(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise Error("this OrtValue holds no tensor")
        return self._value

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        source, own = np.asarray(data), self.numpy()
        if (source.dtype, source.size) != (own.dtype, own.size):
            raise InputError(
                f"the OrtValue holds {own.size} of {own.dtype}, not {source.size} of {source.dtype}"
            )
        own[...] = source.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return _dtypes.number_of(self._tensor().dtype)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({_dtypes.describe(self._tensor().dtype).onnx_name})"

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(x, np.ndarray) for x in self._value)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Error(f"Tenon runs on the CPU, and has no memory on the device {device_type!r}")


def plain_dtype(element_type: ElementType) -> np.dtype[Any]:
    """One whose elements lie in memory as they do for ONNX Runtime."""
    if not isinstance(element_type, int):
        dtype = np.dtype(element_type)
    elif element_type in _dtypes.TYPES:
        dtype = _dtypes.dtype_of(element_type)
    else:
        raise InputError(f"Tenon has no element type {element_type}")
    if dtype.hasobject or _dtypes.number_of(dtype) in _dtypes.NARROWER_THAN_A_BYTE:
        name = _dtypes.describe(dtype).onnx_name
        raise InputError(f"plain memory cannot hold the type {name}; give an array of it")
    return dtype


def array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    """A view of memory that the caller keeps alive."""
    dtype, extents = plain_dtype(element_type), tuple(map(operator.index, shape))
    size = math.prod(extents) * dtype.itemsize
    memory = _runtime.memory_at(operator.index(address), size) if size else None
    return np.ndarray(extents, dtype, memory)

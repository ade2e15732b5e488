"""Ports, and the values that the extension cannot bind as they are.

A value that has an element type must have the port's. Lists and numbers have none, and take it.
python/binding/inputs.c says what convert() must return.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tenon import _dtypes, _runtime
from tenon._errors import InputError
from tenon._ort_value import OrtValue

Array = NDArray[Any]
Kind = Literal["tensor", "sequence", "map"]
_KINDS: dict[int, Kind] = {1: "tensor", 2: "sequence", 3: "map"}


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    kind: Kind
    dtype: np.dtype[Any]
    """Of the tensor, the sequence's tensors or the map's values. Strings are `object`."""
    shape: tuple[int | str, ...] | None
    """Of a tensor. A symbolic axis is its name, or a formula such as "past + seq"."""
    key_dtype: np.dtype[Any] | None
    """Of a map, or of a sequence of maps."""
    optional: bool
    """Whether the value may be None."""
    has_default: bool
    cache_axis: int | None
    """The axis that grows, of a past or a present that the option `caches` has paired."""
    cache_partner: int | None = None
    """Of any such past, the index of its present among the outputs, and the other way round."""


def describe(
    name: str,
    kind: int,
    dtype: int,
    key_dtype: int,
    shape: tuple[int | str, ...] | None,
    optional: int,
    has_default: int,
    cache_axis: int,
    cache_partner: int,
) -> Port:
    keys = _dtypes.dtype_of(key_dtype) if key_dtype else None
    values = _dtypes.dtype_of(dtype)
    cache = (None if number < 0 else number for number in (cache_axis, cache_partner))
    return Port(name, _KINDS[kind], values, shape, keys, bool(optional), bool(has_default), *cache)


def convert(port: Port, value: Any) -> object:
    if isinstance(value, OrtValue):
        value = value._value
    try:
        if port.kind == "tensor":
            return _tensor(value, port.dtype, dense=False)
        if port.kind == "sequence":
            _demand(isinstance(value, list | tuple), value, "a list of tensors")
            return tuple(_tensor(element, port.dtype) for element in value)
        _demand(isinstance(value, Mapping), value, "a dict")
        assert port.key_dtype is not None
        return _column(list(value), port.key_dtype), _column(list(value.values()), port.dtype)
    except (TypeError, ValueError, OverflowError, BufferError) as error:
        raise InputError(f"input '{port.name}': {error}") from None


def _demand(condition: bool, value: object, wanted: str) -> None:
    if not condition:
        raise TypeError(f"the type is {type(value).__name__}, but the model takes {wanted}")


def _column(items: list[Any], dtype: np.dtype[Any]) -> object:
    if np.ndim(items) != 1:
        raise ValueError("each key and each value of a map must be one number or string")
    return _tensor(items, dtype)


def _tensor(value: Any, dtype: np.dtype[Any], dense: bool = True) -> object:
    if dtype.kind == "O":
        return np.asarray(value, dtype=object, order="C")
    if type(value) in (bool, int, float) or isinstance(value, list | tuple):
        array = _from_literal(value, dtype)
    else:
        array = _view(value, dtype)
    if array.dtype != dtype:
        if array.dtype.newbyteorder("=") != dtype:
            raise TypeError(f"the element type is {array.dtype}, but the model takes {dtype}")
        array = array.astype(dtype)
    if array.itemsize == 1:
        array = _as_runtime_holds(array)
    flags = array.flags
    can_be_read = flags.aligned and (flags.c_contiguous or not dense)
    return array if can_be_read else array.copy()


def _from_literal(value: Any, dtype: np.dtype[Any]) -> Array:
    """Floats are rounded to the type, and what it cannot hold is refused."""
    given = np.asarray(value)
    takes_floats = "float" in _dtypes.describe(dtype).numpy_name
    if given.dtype.kind == "f" and not takes_floats:
        # numpy finds no integer type for [1, 2**63], and floats would lose digits.
        given = np.asarray(value, dtype=object)
    elif given.dtype.kind not in "biuf" and given.dtype != dtype:
        raise TypeError(f"the elements are not all numbers that {dtype} can hold")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if takes_floats:
        is_kept = np.isfinite(array) == np.isfinite(given)
        if limit := _dtypes.SMALL_FLOAT_LIMITS.get(dtype.name):
            is_kept &= (given > -limit) & (given < limit)
    else:
        is_kept = (array if dtype == np.uint64 else array.astype(np.int64)) == given
    if not np.all(is_kept):
        raise ValueError(f"{dtype} cannot hold {given[~np.asarray(is_kept, bool)].flat[0]}")
    return array


def _view(value: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        if _dtypes.describe(dtype).dlpack_code is None:
            return np.from_dlpack(value)
        return np.from_dlpack(_Relabelled(value, dtype)).view(dtype)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    _demand(is_array, value, "a tensor")
    return np.asarray(value)


@dataclass
class _Relabelled:
    """A DLPack tensor of a type that numpy lacks, passed off as unsigned integers."""

    source: Any
    dtype: np.dtype[Any]

    def __dlpack__(self, **keywords: Any) -> Any:
        capsule = self.source.__dlpack__(**keywords)
        wanted = _dtypes.describe(self.dtype).dlpack_code, 8 * self.dtype.itemsize
        if _runtime.relabel_dlpack(capsule) != wanted:
            raise ValueError(f"the element type is not {self.dtype}, which the model takes")
        return capsule


def _as_runtime_holds(array: Array) -> Array:
    """For types narrower than their byte, whose spare bits numpy ignores and kernels do not."""
    name = _dtypes.describe(array.dtype).numpy_name
    if name == "bool":
        raw = array.view(np.uint8)
        return array if raw.max(initial=0) <= 1 else np.asarray(raw != 0)
    if name in ("int2", "int4", "uint2", "uint4"):
        return array.astype(np.int8)
    if name in _dtypes.SMALL_FLOAT_LIMITS:
        return array.astype(np.float32).astype(array.dtype)
    return array

"""The element types, under ONNX's numbers."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np


class ElementType(NamedTuple):
    onnx_name: str
    numpy_name: str
    dlpack_code: int | None = None  # Of those that numpy cannot import.


TYPES = {
    1: ElementType("float", "float32"),
    2: ElementType("uint8", "uint8"),
    3: ElementType("int8", "int8"),
    4: ElementType("uint16", "uint16"),
    5: ElementType("int16", "int16"),
    6: ElementType("int32", "int32"),
    7: ElementType("int64", "int64"),
    8: ElementType("string", "object"),
    9: ElementType("bool", "bool"),
    10: ElementType("float16", "float16"),
    11: ElementType("double", "float64"),
    12: ElementType("uint32", "uint32"),
    13: ElementType("uint64", "uint64"),
    16: ElementType("bfloat16", "bfloat16", 4),
    17: ElementType("float8e4m3fn", "float8_e4m3fn", 10),
    18: ElementType("float8e4m3fnuz", "float8_e4m3fnuz", 11),
    19: ElementType("float8e5m2", "float8_e5m2", 12),
    20: ElementType("float8e5m2fnuz", "float8_e5m2fnuz", 13),
    21: ElementType("uint4", "uint4"),
    22: ElementType("int4", "int4"),
    23: ElementType("float4e2m1", "float4_e2m1fn"),
    24: ElementType("float8e8m0", "float8_e8m0fnu", 14),
    25: ElementType("uint2", "uint2"),
    26: ElementType("int2", "int2"),
    27: ElementType("float6e2m3", "float6_e2m3fn"),
    28: ElementType("float6e3m2", "float6_e3m2fn"),
}
_FIRST_OF_ML_DTYPES = 16
# ONNX packs several of these into a byte, and numpy gives each its own.
NARROWER_THAN_A_BYTE = frozenset({21, 22, 23, 25, 26, 27, 28})
# The floats narrower than a byte have no infinity. These round past their largest value.
SMALL_FLOAT_LIMITS = {"float4_e2m1fn": 7, "float6_e2m3fn": 7.75, "float6_e3m2fn": 30}


def dtype_of(number: int) -> np.dtype[Any]:
    if number >= _FIRST_OF_ML_DTYPES:
        importlib.import_module("ml_dtypes")  # Teaches numpy the names.
    return np.dtype(TYPES[number].numpy_name)


@functools.cache
def number_of(dtype: np.dtype[Any]) -> int:
    for number, row in TYPES.items():
        if row.numpy_name == dtype.name:
            return number
    raise TypeError(f"Tenon has no element type {dtype}")


@functools.cache
def describe(dtype: np.dtype[Any]) -> ElementType:
    return TYPES[number_of(dtype)]

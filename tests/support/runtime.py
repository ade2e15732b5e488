"""libtenon_rt.so through ctypes, for what takes several calls in one context."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
from onnx import helper

from tests.support.command import BUILD, Array

ERROR_SIZE = 1024  # sizeof(tenon_error)
SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "tenon_model_open": (c_int, [c_char_p, c_void_p, POINTER(c_void_p), c_char_p]),
    "tenon_model_close": (None, [c_void_p]),
    "tenon_model_output_count": (c_int, [c_void_p]),
    "tenon_context_create": (c_int, [c_void_p, c_void_p, POINTER(c_void_p), c_char_p]),
    "tenon_context_destroy": (None, [c_void_p]),
    "tenon_model_workspace_bytes": (c_int64, [c_void_p, c_int]),
    "tenon_context_set_cancelled": (None, [c_void_p, c_int]),
    "tenon_context_set_seed": (None, [c_void_p, c_uint64]),
    "tenon_bind": (
        c_int,
        [c_void_p, c_char_p, c_int32, c_int, c_void_p, c_void_p, c_void_p, c_char_p],
    ),
    "tenon_unbind": (None, [c_void_p, c_int]),
    "tenon_model_find_input": (c_int, [c_void_p, c_char_p]),
    "tenon_model_input": (c_void_p, [c_void_p, c_int]),
    "tenon_port_cache_axis": (c_int, [c_void_p]),
    "tenon_context_rewind": (c_int, [c_void_p, c_int64, c_char_p]),
    "tenon_context_set_check_interval": (c_int, [c_void_p, c_int64, c_char_p]),
    "tenon_last_check": (c_int, [c_void_p, c_char_p]),
    "tenon_unbind_all": (None, [c_void_p]),
    "tenon_run": (c_int, [c_void_p, c_char_p]),
    "tenon_output": (c_void_p, [c_void_p, c_int]),
    "tenon_value_dtype": (c_int32, [c_void_p]),
    "tenon_value_rank": (c_int, [c_void_p]),
    "tenon_value_shape": (POINTER(c_int64), [c_void_p]),
    "tenon_value_data": (c_void_p, [c_void_p]),
}

onnx_type_of = cache(helper.np_dtype_to_tensor_dtype)
numpy_type_of = cache(helper.tensor_dtype_to_np_dtype)


class String(ctypes.Structure):
    _fields_ = (("bytes", c_char_p), ("size", c_size_t))


class TenonError(Exception):
    pass


@cache
def library(build: Path = BUILD) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(build / "libtenon_rt.so"))
    for name, (result, arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


class Session:
    """One artifact and one context. Use it in a `with` statement."""

    def __init__(
        self, artifact: Path, threads: int = 0, seed: int | None = None, build: Path = BUILD
    ) -> None:
        self._c = c = library(build)
        self._error = ctypes.create_string_buffer(ERROR_SIZE)
        self._model, self.context = c_void_p(), c_void_p()
        self._require(c.tenon_model_open(bytes(artifact), None, self._model, self._error))
        options = (c_size_t * 2)(ctypes.sizeof(c_size_t * 2), threads)  # The first two fields.
        self._require(c.tenon_context_create(self._model, options, self.context, self._error))
        if seed is not None:
            c.tenon_context_set_seed(self.context, seed)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self._c.tenon_context_destroy(self.context)
        self._c.tenon_model_close(self._model)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        self.bind(inputs)
        self._require(self._c.tenon_run(self.context, self._error))
        return self.outputs()

    def cache_axis(self, name: str) -> int:
        """Along which that input grows; -1 unless it is a past of --cache."""
        index = self._c.tenon_model_find_input(self._model, name.encode())
        return int(self._c.tenon_port_cache_axis(self._c.tenon_model_input(self._model, index)))

    def unbind(self, name: str) -> None:
        self._c.tenon_unbind(
            self.context, self._c.tenon_model_find_input(self._model, name.encode())
        )

    def rewind(self, length: int) -> None:
        self._require(self._c.tenon_context_rewind(self.context, length, self._error))

    def set_check_interval(self, runs: int) -> None:
        self._require(self._c.tenon_context_set_check_interval(self.context, runs, self._error))

    def require_last_check(self) -> None:
        self._require(self._c.tenon_last_check(self.context, self._error))

    def bind(self, inputs: Mapping[str, Array]) -> None:
        self._c.tenon_unbind_all(self.context)
        self._bound = {name: np.asarray(array, order="C") for name, array in inputs.items()}
        for name, array in self._bound.items():
            self._bind(name, array)

    def outputs(self) -> list[Array]:
        """Copies of the last run's."""
        return [self._output(k) for k in range(self._c.tenon_model_output_count(self._model))]

    def fixed_workspace_bytes(self) -> int:
        """On one thread; -1 where the model has none."""
        return int(self._c.tenon_model_workspace_bytes(self._model, 1))

    def _bind(self, name: str, array: Array) -> None:
        described = onnx_type_of(array.dtype), array.ndim, (c_int64 * array.ndim)(*array.shape)
        data: object = array.ctypes.data
        if array.dtype.hasobject:
            data = (String * array.size)(*(String(x, len(x)) for x in map(str.encode, array.flat)))
        self._require(
            self._c.tenon_bind(self.context, name.encode(), *described, None, data, self._error)
        )

    def _output(self, index: int) -> Array:
        c = self._c
        value = c.tenon_output(self.context, index)
        shape = c.tenon_value_shape(value)[: c.tenon_value_rank(value)]
        array = np.empty(shape, numpy_type_of(c.tenon_value_dtype(value)))
        if array.dtype.hasobject:
            strings = ctypes.cast(c.tenon_value_data(value), POINTER(String))[: array.size]
            array.flat[:] = [string.bytes.decode() for string in strings]
        elif array.size:
            ctypes.memmove(array.ctypes.data, c.tenon_value_data(value), array.nbytes)
        return array

    def _require(self, status: int) -> None:
        if status != 0:
            raise TenonError(self._error.value.decode(errors="replace"))

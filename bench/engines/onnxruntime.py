"""ONNX Runtime, through the C library in its wheel, with every graph optimization on.

Its outputs are allocated by the first call and written in place by the rest. It refuses that
where the file declares another shape, as onnxmltools does for labels; then each call allocates.
"""

from __future__ import annotations

import math
import statistics
from ctypes import (
    CFUNCTYPE,
    POINTER,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
    cast,
    create_string_buffer,
)
from itertools import pairwise
from typing import Any

import numpy as np

from bench.engines.engine import Engine, Files, copy_of, load_from_package
from bench.probes import time_c_call
from tests.support.command import Array
from tests.support.model_inputs import Inputs
from tests.support.runtime import numpy_type_of, onnx_type_of

# The wheel has no header. These are places in the table OrtApi, which only ever grows at its end.
API_VERSION = 1
SLOTS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "DisableTelemetryEvents": 6,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "SetInterOpNumThreads": 25,
    "SessionGetOutputCount": 31,
    "SessionGetOutputName": 37,
    "CreateTensorAsOrtValue": 48,
    "CreateTensorWithDataAsOrtValue": 49,
    "GetTensorMutableData": 51,
    "FillStringTensor": 52,
    "GetStringTensorDataLength": 53,
    "GetStringTensorContent": 54,
    "GetTensorElementType": 60,
    "GetDimensionsCount": 61,
    "GetDimensions": 62,
    "GetTensorTypeAndShape": 65,
    "CreateCpuMemoryInfo": 69,
    "GetAllocatorWithDefaultOptions": 78,
    "ReleaseValue": 96,
}
LOG_ERRORS, ENABLE_ALL = 3, 99


class OnnxRuntime(Engine):
    name = "ONNX Runtime"
    package = "onnxruntime"

    def __init__(self, files: Files, threads: int) -> None:
        library = load_from_package(self.package, "libonnxruntime.so*")
        library.OrtGetApiBase.restype = POINTER(CFUNCTYPE(POINTER(c_void_p), c_int))
        self._table = library.OrtGetApiBase()[0](API_VERSION)

        environment = self._create("CreateEnv", LOG_ERRORS, b"bench")
        self._require("DisableTelemetryEvents", environment)
        options = self._create("CreateSessionOptions")
        self._require("SetSessionGraphOptimizationLevel", options, ENABLE_ALL)
        self._require("SetIntraOpNumThreads", options, threads)
        self._require("SetInterOpNumThreads", options, 1)
        self._session = self._create("CreateSession", environment, bytes(files.onnx), options)
        self._memory = self._create("CreateCpuMemoryInfo", 0, 0)
        self._allocator = self._create("GetAllocatorWithDefaultOptions")
        count = self._create("SessionGetOutputCount", self._session).value or 0
        names = [
            self._create("SessionGetOutputName", self._session, k, self._allocator)
            for k in range(count)
        ]
        self._output_names = (c_void_p * count)(*names)
        self._outputs = (c_void_p * count)()
        self._in_place = True

    def bind(self, inputs: Inputs) -> None:
        self._release_outputs()
        names = (c_char_p * len(inputs))(*(name.encode() for name in inputs))
        values = (c_void_p * len(inputs))(*map(self._wrap, inputs.values()))
        wanted = self._output_names, len(self._outputs), self._outputs
        self._arguments = [self._session, None, names, values, len(inputs), *wanted]

    def time(self, repeats: int) -> float:
        if self._in_place:
            try:
                return self._time_runs(repeats)
            except RuntimeError:
                self._in_place = False
        return statistics.fmean(self._time_allocating_run() for _ in range(repeats))

    def _time_runs(self, repeats: int) -> float:
        return time_c_call(self._table[SLOTS["Run"]], self._arguments, repeats)

    def _time_allocating_run(self) -> float:
        self._release_outputs()
        try:
            return self._time_runs(1)
        except RuntimeError:
            self._require("Run", *self._arguments)  # For its message.
            raise

    def _release_outputs(self) -> None:
        for k, value in enumerate(self._outputs):
            self._call("ReleaseValue", value)
            self._outputs[k] = None

    def outputs(self) -> list[Array]:
        return [self._read(value) for value in self._outputs]

    def _wrap(self, array: Array) -> c_void_p:
        described = (c_int64 * array.ndim)(*array.shape), array.ndim, onnx_type_of(array.dtype)
        if array.dtype != object:
            data = array.ctypes.data, array.nbytes
            return self._create("CreateTensorWithDataAsOrtValue", self._memory, *data, *described)
        value = self._create("CreateTensorAsOrtValue", self._allocator, *described)
        strings = (c_char_p * array.size)(*(text.encode() for text in array.flat))
        self._require("FillStringTensor", value, strings, array.size)
        return value

    def _read(self, value: int | None) -> Array:
        description = self._create("GetTensorTypeAndShape", value)
        element_type, rank = c_int(), c_size_t()
        self._require("GetTensorElementType", description, byref(element_type))
        self._require("GetDimensionsCount", description, byref(rank))
        shape = (c_int64 * rank.value)()
        self._require("GetDimensions", description, shape, rank.value)
        dtype = numpy_type_of(element_type.value)
        if dtype.hasobject:
            return self._read_strings(value, math.prod(shape)).reshape(list(shape))
        return copy_of(self._create("GetTensorMutableData", value), dtype, list(shape))

    def _read_strings(self, value: int | None, count: int) -> Array:
        size = self._create("GetStringTensorDataLength", value).value or 0
        content, starts = create_string_buffer(size), (c_size_t * count)()
        self._require("GetStringTensorContent", value, content, size, starts, count)
        joined = content.raw
        return np.array([joined[a:b].decode() for a, b in pairwise([*starts, size])], object)

    def _call(self, name: str, *arguments: Any) -> Any:
        prototype = CFUNCTYPE(c_void_p, *[c_void_p] * len(arguments))
        return prototype(self._table[SLOTS[name]])(*arguments)

    def _require(self, name: str, *arguments: Any) -> None:
        if status := self._call(name, *arguments):
            raise RuntimeError(cast(self._call("GetErrorMessage", status), c_char_p).value)

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        created = c_void_p()
        self._require(name, *arguments, byref(created))
        return created

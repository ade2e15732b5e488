"""OpenVINO, through the C library in its wheel, set for latency and held to the row's precision."""

from __future__ import annotations

from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from bench.engines.engine import Engine, Files, copy_of, load_from_package
from bench.probes import time_c_call
from tests.support.command import Array
from tests.support.model_inputs import Inputs

# From ov_element_type_e.
TYPE_CODES: dict[np.dtype[Any], int] = {
    np.dtype(np.bool_): 1,
    np.dtype(np.float32): 4,
    np.dtype(np.int32): 9,
    np.dtype(np.int64): 10,
}
TYPES = {code: dtype for dtype, code in TYPE_CODES.items()}


class Shape(Structure):
    _fields_ = (("rank", c_int64), ("extents", POINTER(c_int64)))


class Range(Structure):
    _fields_ = (("least", c_int64), ("most", c_int64))


class PartialShape(Structure):
    _fields_ = (("rank", Range), ("extents", POINTER(Range)))


class OpenVino(Engine):
    name = "OpenVINO"
    package = "openvino"

    def __init__(self, files: Files, threads: int) -> None:
        self._c = load_from_package(self.package, "libopenvino_c.so*")
        self._c.ov_get_last_err_msg.restype = c_char_p
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": files.precision,
            "KV_CACHE_PRECISION": "f32",
            "INFERENCE_NUM_THREADS": str(threads),
            "ENABLE_HYPER_THREADING": "YES",  # Or it may take fewer threads than it is given.
        }
        self._settings = [word.encode() for setting in settings.items() for word in setting]
        self._core = self._create("ov_core_create")
        self._source = self._create("ov_core_read_model", self._core, bytes(files.onnx), None)
        self._request: c_void_p | None = None

    def _compile(self, inputs: Inputs) -> None:
        model, source, count = c_void_p(), (self._core, self._source, b"CPU"), len(self._settings)
        self._require(
            "ov_core_compile_model", *source, c_size_t(count), byref(model), *self._settings
        )
        self._request = self._create("ov_compiled_model_create_infer_request", model)
        self._output_count = c_size_t()
        self._require("ov_compiled_model_outputs_size", model, byref(self._output_count))

    def bind(self, inputs: Inputs) -> None:
        if not self._request:
            self._compile(inputs)
        for name, array in inputs.items():
            shape = Shape(array.ndim, (c_int64 * array.ndim)(*array.shape))
            described = TYPE_CODES[array.dtype], shape, c_void_p(array.ctypes.data)
            tensor = self._create("ov_tensor_create_from_host_ptr", *described)
            self._require("ov_infer_request_set_tensor", self._request, name.encode(), tensor)

    def time(self, repeats: int) -> float:
        return time_c_call(self._c.ov_infer_request_infer, [self._request], repeats)

    def outputs(self) -> list[Array]:
        return [self._read(k) for k in range(self._output_count.value)]

    def _read(self, index: int) -> Array:
        tensor = self._create(
            "ov_infer_request_get_output_tensor_by_index", self._request, c_size_t(index)
        )
        code, shape = c_int(), Shape()
        self._require("ov_tensor_get_element_type", tensor, byref(code))
        self._require("ov_tensor_get_shape", tensor, byref(shape))
        data = self._create("ov_tensor_data", tensor)
        return copy_of(data, TYPES[code.value], shape.extents[: shape.rank])

    def _require(self, name: str, *arguments: Any) -> None:
        if getattr(self._c, name)(*arguments) != 0:
            raise RuntimeError(self._c.ov_get_last_err_msg().decode(errors="replace"))

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        created = c_void_p()
        self._require(name, *arguments, byref(created))
        return created


class OpenVinoFixed(OpenVino):
    """Compiled for the shapes of the first inputs."""

    name = "OpenVINO, fixed"

    def _compile(self, inputs: Inputs) -> None:
        shapes = (PartialShape * len(inputs))()
        for shape, array in zip(shapes, inputs.values(), strict=True):
            shape.rank = Range(array.ndim, array.ndim)
            shape.extents = (Range * array.ndim)(*(Range(n, n) for n in array.shape))
        names = (c_char_p * len(inputs))(*(name.encode() for name in inputs))
        self._require("ov_model_reshape", self._source, names, shapes, c_size_t(len(inputs)))
        super()._compile(inputs)

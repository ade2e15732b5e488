"""ONNX Runtime's C API through ctypes: of Tenon's library, or of the one in ONNX Runtime's wheel.

Both are called by the places that ort/api.def gives, so a test of both checks those too.
"""

from __future__ import annotations

import ctypes
import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tests.support.command import BUILD, ROOT, Array

OURS = BUILD / "onnxruntime/libonnxruntime.so.1"
ROWS: list[tuple[str, str, str]] = re.findall(
    r"^TN_ORT(\w*)\((?:([^,()]+),\s+)?(\w+)", (ROOT / "ort/api.def").read_text(), re.MULTILINE
)
"""The kind, the result and the name."""
SLOTS = {name: slot for slot, (_, _, name) in enumerate(ROWS)}
TENSOR, SEQUENCE, MAP, OPTIONAL = 1, 2, 3, 6
FAIL, INVALID_ARGUMENT, NO_SUCH_FILE, INVALID_PROTOBUF, NOT_IMPLEMENTED = 1, 2, 3, 7, 9
STRING, ERRORS_ONLY, NEWEST_VERSION = 8, 3, 24

Word = ctypes.c_ssize_t
_Function = ctypes.CFUNCTYPE(Word)  # It takes any arguments.


def real_library() -> Path:
    spec = importlib.util.find_spec("onnxruntime")
    assert spec and spec.origin
    return next(Path(spec.origin).parent.glob("capi/libonnxruntime.so.*"))


class StatusError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def words(values: Sequence[int]) -> ctypes.Array[Word]:
    return (Word * len(values))(*values)


def texts(values: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*(text.encode() for text in values))


def _argument(value: Any) -> Any:
    if isinstance(value, str | Path):
        return str(value).encode()
    return Word(value) if isinstance(value, int) else value


class Api:
    """`api.Name(...)` raises on a failure. `api.get("Name", ...)` returns the last argument."""

    def __init__(self, path: Path) -> None:
        self.is_tenon = path != real_library()
        self.library = ctypes.CDLL(str(path))
        self.library.OrtGetApiBase.restype = ctypes.POINTER(Word)
        table = _Function(self.library.OrtGetApiBase()[0])(NEWEST_VERSION)
        self.table = ctypes.cast(table, ctypes.POINTER(Word))
        self.env = self.get("CreateEnv", ERRORS_ONLY, "test")
        self.DisableTelemetryEvents(self.env)
        self.allocator = self.get("GetAllocatorWithDefaultOptions")
        self.cpu = self.get("CreateCpuMemoryInfo", 0, 0)
        self._arrays: list[Array] = []

    def call(self, function: str | int, *arguments: Any) -> int:
        slot = SLOTS[function] if isinstance(function, str) else function
        return int(_Function(self.table[slot])(*map(_argument, arguments)))

    def check(self, status: int) -> None:
        if status:
            message = ctypes.string_at(self.call("GetErrorMessage", status)).decode()
            error = StatusError(self.call("GetErrorCode", status) & 0xFF, message)
            self.call("ReleaseStatus", status)
            raise error

    def _checked(self, name: str, *arguments: Any) -> None:
        self.check(self.call(name, *arguments))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        returns_nothing = name.startswith(("Release", "Clear"))
        return partial(self.call if returns_nothing else self._checked, name)

    def get(self, name: str, *arguments: Any) -> int:
        out = Word()
        self._checked(name, *arguments, ctypes.byref(out))
        return out.value

    def text(self, name: str, *arguments: Any) -> str | None:
        address = self.get(name, *arguments)
        if not address:
            return None
        text = ctypes.string_at(address).decode()
        self.AllocatorFree(self.allocator, address)
        return text

    # ---- Sessions

    def options(self, **settings: Any) -> int:
        options = self.get("CreateSessionOptions")
        for name, arguments in settings.items():
            self._checked(name, options, *arguments)
        return options

    def session(self, model: Path | bytes, **settings: Any) -> int:
        options = self.options(**settings)
        if isinstance(model, bytes):
            copy = ctypes.create_string_buffer(model)
            session = self.get("CreateSessionFromArray", self.env, copy, len(model), options)
            ctypes.memset(copy, 0, len(model))  # The host need not keep it.
        else:
            session = self.get("CreateSession", self.env, model, options)
        self.ReleaseSessionOptions(options)
        return session

    def run_values(
        self, session: int, inputs: Mapping[str, int], outputs: Mapping[str, int], options: int = 0
    ) -> list[int]:
        results = words([*outputs.values()])
        feed = texts([*inputs]), words([*inputs.values()]), len(inputs)
        self.Run(session, options, *feed, texts([*outputs]), len(outputs), results)
        return [*results]

    def run(self, session: int, inputs: Mapping[str, Any], *outputs: str, options: int = 0) -> Any:
        feed = {name: self.value(value) for name, value in inputs.items()}
        values = self.run_values(session, feed, dict.fromkeys(outputs, 0), options)
        results = [self.read(value) for value in values]
        for value in *feed.values(), *values:
            self.ReleaseValue(value)
        return results

    # ---- Values

    def view(self, array: Array, dtype: int = 0, shape: Sequence[int] | None = None) -> int:
        self._arrays.append(array)
        shape = array.shape if shape is None else shape
        dtype = dtype or helper.np_dtype_to_tensor_dtype(array.dtype)
        buffer = self.cpu, array.ctypes.data, array.nbytes
        return self.get("CreateTensorWithDataAsOrtValue", *buffer, words(shape), len(shape), dtype)

    def value(self, value: Any) -> int:
        """A list is a sequence, and a tuple the keys and values of a map."""
        if isinstance(value, list | tuple):
            parts = [self.value(part) for part in value]
            kind = SEQUENCE if isinstance(value, list) else MAP
            container = self.get("CreateValue", words(parts), len(parts), kind)
            for part in parts:
                self.ReleaseValue(part)
            return container
        if value.dtype.kind not in "OU":
            return self.view(value)
        shape = words(value.shape), value.ndim
        tensor = self.get("CreateTensorAsOrtValue", self.allocator, *shape, STRING)
        self.FillStringTensor(tensor, texts([*value.flat]), value.size)
        return tensor

    def shape(self, info: int) -> list[int | str]:
        rank = self.get("GetDimensionsCount", info)
        sizes, names = words([0] * rank), (ctypes.c_char_p * rank)()
        self.GetDimensions(info, sizes, rank)
        self.GetSymbolicDimensions(info, names, rank)
        return [(name or b"").decode() or size for name, size in zip(names, sizes, strict=True)]

    def layout(self, tensor: int) -> tuple[int, list[Any]]:
        info = self.get("GetTensorTypeAndShape", tensor)
        layout = self.get("GetTensorElementType", info), self.shape(info)
        self.ReleaseTensorTypeAndShapeInfo(info)
        return layout

    def read(self, value: int) -> Any:
        """As value() takes it, or None."""
        if not self.get("HasValue", value):
            return None
        if (kind := self.get("GetValueType", value)) != TENSOR:
            count = self.get("GetValueCount", value)
            parts = [self.get("GetValue", value, k, self.allocator) for k in range(count)]
            read = [self.read(part) for part in parts]
            for part in parts:
                self.ReleaseValue(part)
            return read if kind == SEQUENCE else tuple(read)
        dtype, shape = self.layout(value)
        if dtype != STRING:
            data = self.bytes_of(value)
            return np.frombuffer(data, helper.tensor_dtype_to_np_dtype(dtype)).reshape(shape)
        count, size = int(np.prod(shape)), self.get("GetStringTensorDataLength", value)
        content, starts = ctypes.create_string_buffer(size), words([0] * count)
        self.GetStringTensorContent(value, content, size, starts, count)
        ends = [*starts, size][1:]
        strings = [content.raw[a:b].decode() for a, b in zip(starts, ends, strict=True)]
        return np.array(strings, object).reshape(shape)

    def address(self, tensor: int) -> int:
        return self.get("GetTensorMutableData", tensor)

    def bytes_of(self, tensor: int) -> bytes:
        return ctypes.string_at(self.address(tensor), self.get("GetTensorSizeInBytes", tensor))

    def describe(self, info: int) -> Any:
        """Takes an OrtTypeInfo."""
        kind = self.get("GetOnnxTypeFromTypeInfo", info)
        result: tuple[Any, ...]
        if kind == TENSOR:
            tensor = self.get("CastTypeInfoToTensorInfo", info)
            result = self.get("GetTensorElementType", tensor), self.shape(tensor)
        elif kind == MAP:
            cast = self.get("CastTypeInfoToMapTypeInfo", info)
            values = self.describe(self.get("GetMapValueType", cast))
            result = "map", self.get("GetMapKeyType", cast), values
        elif kind == SEQUENCE:
            cast = self.get("CastTypeInfoToSequenceTypeInfo", info)
            result = "sequence", self.describe(self.get("GetSequenceElementType", cast))
        else:
            cast = self.get("CastTypeInfoToOptionalTypeInfo", info)
            result = "optional", self.describe(self.get("GetOptionalContainedTypeInfo", cast))
        self.ReleaseTypeInfo(info)
        return result

    def ports(self, session: int, role: str) -> dict[str | None, Any]:
        return {
            self.text(f"SessionGet{role}Name", session, k, self.allocator): self.describe(
                self.get(f"SessionGet{role}TypeInfo", session, k)
            )
            for k in range(self.get(f"SessionGet{role}Count", session))
        }

    def bound_outputs(self, binding: int) -> list[int]:
        array = Word()
        count = self.get("GetBoundOutputValues", binding, self.allocator, ctypes.byref(array))
        values = [*(Word * count).from_address(array.value)]
        self.AllocatorFree(self.allocator, array.value)
        return values

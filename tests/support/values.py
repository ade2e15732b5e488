"""Running models whose values are lists, dicts or None, as ONNX Runtime has them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import numpy_helper

from tests.support.command import Tenon, assert_close


def encode(value: Any, declared: onnx.TypeProto) -> bytes:
    if declared.HasField("optional_type"):
        return bytes(numpy_helper.from_optional(value).SerializeToString())
    if declared.HasField("sequence_type"):
        return bytes(numpy_helper.from_list(value).SerializeToString())
    return bytes(numpy_helper.from_array(value).SerializeToString())


def decode(data: bytes, declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def run_values(tenon: Tenon, model: Path, artifact: Path, inputs: dict[str, Any]) -> list[Any]:
    graph = onnx.load(model).graph
    words = []
    for port in graph.input:
        path = tenon.folder / f"{port.name}.pb"
        path.write_bytes(encode(inputs[port.name], port.type))
        words.append(f"{port.name}={path}")
    tenon.call("run", artifact, *words, "--format", "pb", "-o", "values")
    return [
        decode((tenon.folder / f"values/output_{k}.pb").read_bytes(), port.type)
        for k, port in enumerate(graph.output)
    ]


def assert_same_value(actual: Any, expected: Any) -> None:
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for element, wanted in zip(actual, expected, strict=True):
            assert_same_value(element, wanted)
    else:
        assert_close(actual, expected)


def assert_as_onnx_runtime(tenon: Tenon, model: Path, *cases: dict[str, Any]) -> None:
    """Compile once at each of the outer levels, and compare on every case."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    for level in 0, 3:
        artifact = tenon.compile(model, level)
        for inputs in cases:
            assert_same_value(run_values(tenon, model, artifact, inputs), session.run(None, inputs))

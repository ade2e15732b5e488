"""Sound inputs for each parser, from the other tests' files, for the fuzzer to start with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto

from tests.support.command import ROOT
from tests.support.onnx_suites import suite_folder

LARGEST = 8192


def small_files(pattern: str) -> Iterator[bytes]:
    return (p.read_bytes() for p in ROOT.glob(pattern) if p.stat().st_size <= LARGEST)


def with_constants(case: Path) -> onnx.ModelProto:
    """Shapes, axes and the like become initializers, where the fuzzer can change them."""
    model = onnx.load(case / "model.onnx")
    for k, port in reversed(list(enumerate(model.graph.input))[1:]):
        path = case / f"test_data_set_0/input_{k}.pb"
        if port.type.HasField("tensor_type") and path.stat().st_size < 100:
            tensor = onnx.load_tensor(path)
            if tensor.data_type in (TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT):
                values = onnx.numpy_helper.to_array(tensor)
                typed = onnx.helper.make_tensor(port.name, tensor.data_type, values.shape, values)
                model.graph.initializer.append(typed)
                del model.graph.input[k]
    for port in model.graph.output:  # The importer reads no more of them.
        if port.type.HasField("tensor_type"):
            port.ClearField("type")
    return model


def models() -> Iterator[bytes]:
    yield from small_files("tests/cases/**/model.onnx")
    for path in suite_folder("node").glob("*/model.onnx"):
        if "expanded" not in path.parent.name and path.stat().st_size <= LARGEST:
            yield with_constants(path.parent).SerializeToString()


def texts() -> Iterator[bytes]:
    for file in small_files("tests/**/*.tir"):
        yield from file.split(b"; expect:")


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": models,
    "text_ir": texts,
    "tensor_files": lambda: iter(()),
    "declarations": lambda: small_files("[et]*/**/*.ops"),
    "artifact": lambda: iter(()),
}

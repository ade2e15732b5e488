"""Weights that a session gets through its options, and not from the model's own files."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tenon._errors import CompileError
from tenon._origin import ExternalData
from tenon._ort_value import OrtValue
from tenon._session_options import SessionOptions

if TYPE_CHECKING:
    import onnx

_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_GIVEN = "the initializers that were given"  # The location of a file that exists only in memory.


def locate(model: Path | bytes, settings: SessionOptions) -> tuple[Path | bytes, ExternalData]:
    """The model to compile, and its `external_data`."""
    folder: str | Path | None = settings._entries.get(_FOLDER_ENTRY)
    files: dict[str, bytes | memoryview] = dict(settings._files)
    if settings._initializers:
        if isinstance(model, Path):
            folder, model = folder or model.parent, model.read_bytes()
        model, files[_GIVEN] = _redirect(model, settings._initializers)
    return model, [folder, files] if folder else files


def _redirect(content: bytes, values: Mapping[str, OrtValue]) -> tuple[bytes, bytes]:
    """The model with those initializers as external data, and the file that holds them."""
    import onnx

    model, data, missing = onnx.load_from_string(content), io.BytesIO(), set(values)
    for tensor in _initializers(model.graph):
        if tensor.name not in values:
            continue
        given = onnx.numpy_helper.from_array(values[tensor.name].numpy(), tensor.name)
        if (given.data_type, given.dims) != (tensor.data_type, tensor.dims):
            raise CompileError(f"initializer '{tensor.name}' is given with another type or shape")
        offset, length = data.tell(), data.write(given.raw_data)
        onnx.external_data_helper.set_external_data(given, _GIVEN, offset, length)
        given.ClearField("raw_data")
        tensor.CopyFrom(given)
        missing.discard(tensor.name)
    if missing:
        raise CompileError(f"the model has no initializer '{min(missing)}'")
    return model.SerializeToString(), data.getvalue()


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            for inner in attribute.g, *attribute.graphs:
                yield from _initializers(inner)

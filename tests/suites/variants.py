"""A case of the node suite, restated the way that exported models are written.

The suite fixes every dimension, and passes shapes and axes as inputs. Exporters do the opposite.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import onnx

from tests.tools.run_cases import numbered

# The inputs that give shapes, axes, pads, sizes or scales, under their names in ONNX's schemas.
SHAPE_LIKE_ANYWHERE = {
    *("axes", "axis", "pads", "repeats", "roi", "scales", "shape", "size", "sizes", "split"),
    *("block_shape", "image_shape", "output_shape"),
    *("dft_length", "frame_length", "frame_step", "num_mel_bins"),
}
SHAPE_LIKE_IN = {
    "ConstantOfShape": {"input"},
    "OneHot": {"depth"},
    "Range": {"start", "limit", "delta"},
    "Slice": {"starts", "ends", "steps"},
    "TopK": {"K"},
}


def shape_like_inputs(case: Path) -> set[str]:
    """A case that spells out an operator's function has the inputs of the case that calls it."""
    model = onnx.load(
        case.with_name(re.sub("_expanded(_ver[0-9]+)?$", "", case.name)) / "model.onnx"
    )
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    names = set()
    for node in model.graph.node:
        formals = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain).inputs
        wanted = SHAPE_LIKE_ANYWHERE | SHAPE_LIKE_IN.get(node.op_type, set())
        names |= {
            x for x, formal in zip(node.input, formals, strict=False) if formal.name in wanted
        }
    return names & {value.name for value in model.graph.input}


def dimensions(declared: onnx.TypeProto) -> Iterator[onnx.TensorShapeProto.Dimension]:
    kind = declared.WhichOneof("value")
    if kind == "tensor_type":
        yield from declared.tensor_type.shape.dim
    elif kind in ("sequence_type", "optional_type"):
        yield from dimensions(getattr(declared, kind).elem_type)


class Variant:
    """A case in which each dimension is a symbol of its own, but for the shape-like inputs'."""

    def __init__(self, case: Path) -> None:
        self._case = case
        self._model = onnx.load(case / "model.onnx")
        (data_set,) = case.glob("test_data_set_*")
        inputs = self._model.graph.input
        self._files = dict(zip((x.name for x in inputs), numbered(data_set, "input"), strict=True))
        self._outputs = numbered(data_set, "output")
        self.shape_like = shape_like_inputs(case)
        self.symbols: dict[str, tuple[onnx.TensorShapeProto.Dimension, int]] = {}
        for value in inputs:
            if value.name in self.shape_like:
                continue
            for axis, dimension in enumerate(dimensions(value.type)):
                if dimension.HasField("dim_value"):
                    name = f"{value.name}_{axis}"
                    self.symbols[name] = (dimension, dimension.dim_value)
                    dimension.dim_param = name

    def make_constants(self) -> None:
        """Turn the shape-like inputs into initializers."""
        graph = self._model.graph
        self._model.ir_version = max(self._model.ir_version, 4)  # Before, each is an input too.
        for value in [value for value in graph.input if value.name in self.shape_like]:
            graph.initializer.append(onnx.load_tensor(self._files.pop(value.name)))
            graph.initializer[-1].name = value.name
            graph.input.remove(value)

    def fix(self, symbol: str) -> None:
        """What `--dim SYMBOL=N` does, with the size that the case's data has."""
        dimension, size = self.symbols.pop(symbol)
        dimension.dim_value = size

    def save(self, folder: Path) -> None:
        onnx.save(self._model, folder / "model.onnx")
        if (self._case / "data.json").exists():
            (folder / "data.json").symlink_to(self._case / "data.json")
        data_set = folder / "test_data_set_0"
        data_set.mkdir()
        for k, path in enumerate(self._files.values()):
            (data_set / f"input_{k}.pb").symlink_to(path)
        for path in self._outputs:
            (data_set / path.name).symlink_to(path)

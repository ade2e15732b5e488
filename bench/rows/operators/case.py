"""A model of one operator or a few, written in a line, with inputs at any size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from tests.support.command import Array
from tests.support.model_inputs import Inputs, normal

Sizes = Mapping[str, int]  # Of the symbols.


@dataclass(frozen=True)
class Input:
    axes: str  # Such as "n,768".
    dtype: DTypeLike
    fill: Callable[[Generator, list[int], Sizes], ArrayLike]  # Given the shape.

    def dims(self) -> list[int | str]:
        return [int(axis) if axis.isdigit() else axis for axis in self.axes.split(",") if axis]

    def declare(self, name: str) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        return helper.make_tensor_value_info(name, element, self.dims())

    def make(self, rng: Generator, sizes: Sizes) -> Array:
        shape = [extent(dim, sizes) for dim in self.dims()]
        return np.asarray(self.fill(rng, shape, sizes), self.dtype)


def extent(dim: int | str, sizes: Sizes) -> int:
    return sizes[dim] if isinstance(dim, str) else dim


def reals(axes: str, low: float = -1, high: float = 1, dtype: DTypeLike = np.float32) -> Input:
    return Input(axes, dtype, lambda rng, shape, _: rng.uniform(low, high, shape))


def integers(axes: str, below: int | str = 100, dtype: DTypeLike = np.int64) -> Input:
    return Input(
        axes, dtype, lambda rng, shape, sizes: rng.integers(0, extent(below, sizes), shape)
    )


def pixels(axes: str) -> Input:
    return integers(axes, 256, np.uint8)


def mask(axes: str, share: float = 0.5) -> Input:
    return Input(axes, bool, lambda rng, shape, _: rng.random(shape) < share)


def size(symbol: str) -> Input:
    return Input("", np.int64, lambda _, __, sizes: sizes[symbol])


def texts(axes: str, words: int = 1, vocabulary: int = 5000) -> Input:
    def fill(rng: Generator, shape: list[int], _: Sizes) -> Array:
        picks = rng.integers(0, vocabulary, (math.prod(shape), words))
        return np.reshape([" ".join(f"Word{k}" for k in row) for row in picks], shape)

    return Input(axes, object, fill)


def boxes(axes: str, largest: int = 0) -> Input:
    """With sides of 10 to 70. With `largest`, the first is a square of that side."""

    def fill(rng: Generator, shape: list[int], _: Sizes) -> Array:
        corners = rng.uniform(0, 600, (*shape[:-1], 2))
        result = np.concatenate([corners, corners + rng.uniform(10, 70, corners.shape)], -1)
        if largest:
            result[0] = 0, 0, largest, largest
        return result

    return Input(axes, np.float32, fill)


def weights(*shape: int, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    return (normal(*shape, seed=seed) / math.sqrt(math.prod(shape[1:]))).astype(dtype)


def floats(values: ArrayLike) -> Array:
    return np.asarray(values, np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    nodes: list[onnx.NodeProto]
    sizes: Sizes
    inputs: dict[str, Input]
    constants: dict[str, Array]
    opset: int = 21

    def model(self) -> onnx.ModelProto:
        outputs = [name for node in self.nodes for name in node.output if name.startswith("y")]
        graph = helper.make_graph(
            self.nodes,
            self.name,
            [value.declare(name) for name, value in self.inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        versions = {"": self.opset, "ai.onnx.ml": 3, "com.microsoft": 1}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, scale: int) -> Inputs:
        """With the symbol n so many times larger."""
        rng, sizes = np.random.default_rng(0), {**self.sizes, "n": self.sizes["n"] * scale}
        return {name: value.make(rng, sizes) for name, value in self.inputs.items()}


def case(name: str, body: str | onnx.NodeProto, /, **named: Any) -> Case:
    """Integers in `named` size the symbols, Inputs are fed, and the rest are constants.

    `body` is a node, or nodes in ONNX's syntax. Values whose names start with y are the outputs.
    """
    if isinstance(body, str):
        nodes = list(onnx.parser.parse_graph(f"g () => () {{ {body} }}").node)
    else:
        nodes = [body]
    sizes = {key: value for key, value in named.items() if isinstance(value, int)}
    inputs = {key: value for key, value in named.items() if isinstance(value, Input)}
    constants = {key: np.asarray(named[key]) for key in named if key not in sizes | inputs}
    return Case(name, nodes, sizes, inputs, constants)


def microsoft(name: str, call: str, outputs: str = "y", /, **named: Any) -> Case:
    return case(name, f"{outputs} = com.microsoft.{call}", **named)
